"""MMEngine's keys by their role in `adapt`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lrviz.config import Node
from lrviz.trainers.common import Plan
from lrviz.trainers.common.reader import as_number
from lrviz.trainers.common.recipe import Recipe, Timing, whole_number
from lrviz.trainers.openmmlab.adapting import is_adaptive, scaling_keys, side_timings

_BATCH, _OPTIMIZER = "train_dataloader.batch_size", "optim_wrapper.optimizer"
_ITERATIONS = "train_cfg.max_iters"


def recipe_of(plan: Plan[Any]) -> Recipe:
    root = plan.root
    by_epoch = root.get(_ITERATIONS) is None
    timings = list(side_timings(root, "train_cfg", by_epoch=by_epoch))
    if root.get("train_cfg.val_begin") != 1:
        timings.append(Timing("train_cfg.val_begin", by_epoch))
    if not by_epoch:
        intervals = (_ITERATIONS, "train_cfg.val_interval", "default_hooks.checkpoint.interval")
        timings += (Timing(key, by_epoch=False) for key in intervals)
    rates, decays = [f"{_OPTIMIZER}.lr"], []
    for key, entry in _schedulers(root):
        kind, counts_epochs = str(entry.get("type")), bool(entry.get("by_epoch", True))
        timings += _timings(key, entry, counts_epochs)
        if kind.endswith("LR") or entry.get("param_name") == "lr":
            rates += (f"{key}.eta_max", f"{key}.eta_min")
        if kind.startswith("Exponential"):
            is_per_epoch = counts_epochs and not entry.get("convert_to_iter_based")
            until = None if counts_epochs else as_number(entry.get("end"))
            decays.append(Timing(f"{key}.gamma", is_per_epoch, until=until))
    return Recipe(
        _BATCH,
        whole_number(root.get(_BATCH, 1)),
        ["train_cfg.max_epochs"] if by_epoch else [],
        rates,
        is_adaptive(root, _OPTIMIZER),
        timings,
        iterations_key="" if by_epoch else _ITERATIONS,
        decays=decays,
        accumulation_key="optim_wrapper.accumulative_counts",
        **scaling_keys(plan.tree, _BATCH, rates[0]),
    )


def _schedulers(root: Node) -> list[tuple[str, Node]]:
    key = "param_scheduler"
    node = root.find(key)
    if node is None or isinstance(node.value, dict):
        return [(key, node)] if node else []
    return [(f"{key}.{index}", entry) for index, entry in node.entries.items()]


def _timings(key: str, entry: Node, by_epoch: bool) -> Iterator[Timing]:
    begin = as_number(entry.get("begin")) or 0
    fractional = bool(entry.get("convert_to_iter_based"))
    for name in ("begin", "end"):
        yield Timing(f"{key}.{name}", by_epoch, fractional=fractional)
    yield Timing(f"{key}.T_max", by_epoch, begin, fractional)
    for name in ("milestones", "step_size", "total_steps"):
        yield Timing(f"{key}.{name}", by_epoch, begin)
    yield Timing(f"{key}.periods", by_epoch, begin, in_a_row=True)
