"""MMEngine's keys by their role in `adapt`."""

from collections.abc import Iterator
from typing import Any

from lrviz.config import Node
from lrviz.trainers.common import Plan
from lrviz.trainers.common.adapt import Recipe, Timing, whole_number
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.openmmlab.adapt import (
    intervals,
    is_adaptive,
    items_of,
    side_timings,
    with_made_for,
)
from lrviz.trainers.openmmlab.mmengine.config.mmyolo import key_of
from lrviz.trainers.openmmlab.mmengine.config.settings import YoloHook, settings_of

_BATCH, _OPTIMIZER = "train_dataloader.batch_size", "optim_wrapper.optimizer"
_ITERATIONS, _CHECKPOINTS = "train_cfg.max_iters", "default_hooks.checkpoint.interval"


def recipe_of(plan: Plan[Any]) -> Recipe:
    root = plan.root
    by_epoch = root.get(_ITERATIONS) is None
    epochs = ["train_cfg.max_epochs"] if by_epoch else []
    timings = [] if by_epoch else [Timing(_ITERATIONS, by_epoch=False)]
    timings += side_timings(root, "train_cfg", by_epoch=by_epoch)
    timings += intervals(root, epochs, "train_cfg.val_interval", _CHECKPOINTS)
    if root.get("train_cfg.val_begin") != 1:
        timings.append(Timing("train_cfg.val_begin", by_epoch))
    timings += _hook_timings(settings_of(plan).hook)
    rates, decays = [f"{_OPTIMIZER}.lr"], []
    schedulers = {key: root.find(key) or root for key in items_of(root, "param_scheduler")}
    # One may end within an epoch only if the next can begin there.
    fractional = not any(map(_steps_by_epoch, schedulers.values()))
    for key, entry in schedulers.items():
        kind, counts_epochs = str(entry.get("type")), bool(entry.get("by_epoch", True))
        timings += _timings(key, entry, counts_epochs, fractional)
        if kind.endswith("LR") or entry.get("param_name") == "lr":
            rates += (f"{key}.eta_max", f"{key}.eta_min")
        until = None if counts_epochs else as_number(entry.get("end"))
        if kind.startswith("Exponential"):
            decays.append(Timing(f"{key}.gamma", _steps_by_epoch(entry), until=until))
        elif every := as_number(entry.get("step_size")):
            decays.append(Timing(f"{key}.gamma", counts_epochs, until=until, every=every))
    resumes = root.get("resume") and root.get("load_from")  # else, only its own earlier run
    recipe = Recipe(
        _BATCH,
        whole_number(root.get(_BATCH, 1)),
        epochs,
        rates,
        is_adaptive(root, _OPTIMIZER),
        timings,
        iterations_key="" if by_epoch else _ITERATIONS,
        decays=decays,
        accumulation_key="optim_wrapper.accumulative_counts",
        afresh={"resume": False, "load_from": None} if resumes else {},
    )
    return with_made_for(recipe, plan)


def _hook_timings(hook: YoloHook | None) -> Iterator[Timing]:
    if hook:
        yield Timing(key_of(hook, "epochs"))
        yield Timing(key_of(hook, "warmup_epochs"), fractional=True)
        yield Timing(key_of(hook, "shortest_warmup"), by_epoch=False)


def _steps_by_epoch(entry: Node) -> bool:
    return bool(entry.get("by_epoch", True)) and not entry.get("convert_to_iter_based")


def _timings(key: str, entry: Node, by_epoch: bool, fractional: bool) -> Iterator[Timing]:
    begin = as_number(entry.get("begin")) or 0
    for name in ("begin", "end"):
        yield Timing(f"{key}.{name}", by_epoch, fractional=fractional)
    yield Timing(f"{key}.T_max", by_epoch, begin, fractional)
    for name in ("milestones", "step_size", "total_steps"):
        yield Timing(f"{key}.{name}", by_epoch, begin)
    yield Timing(f"{key}.periods", by_epoch, begin, in_a_row=True)
