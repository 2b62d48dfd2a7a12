"""mmcv's keys by their role in `adapt`."""

from collections.abc import Iterator
from typing import Any

from lrviz.config import Node
from lrviz.trainers.common import Plan
from lrviz.trainers.common.adapt import (
    AccumulationKeys,
    BatchKeys,
    LengthKeys,
    RateKeys,
    Recipe,
    RepeatedDecay,
    Timing,
    as_count,
)
from lrviz.trainers.openmmlab.adapt import (
    add_intended_hardware,
    find_interval_timings,
    find_side_timings,
    is_adaptive,
)
from lrviz.trainers.openmmlab.config.resuming import find_iterations_key
from lrviz.trainers.openmmlab.mmcv.vocabulary import EPOCHS, TOTAL, find_batch_key

_RATE_KEYS = ("optimizer.lr", "lr_config.max_lr", "lr_config.min_lr")
_INTERVAL_KEYS = ("evaluation.interval", "checkpoint_config.interval")


def read_recipe(plan: Plan[Any]) -> Recipe:
    """Group the keys of an mmcv config by their role."""
    root = plan.root
    recipe = Recipe(
        batch=BatchKeys(key=find_batch_key(root), size=as_count(root.get(find_batch_key(root)))),
        rates=RateKeys(keys=_RATE_KEYS, is_adaptive=is_adaptive(root, "optimizer")),
        length=_read_length(root),
        accumulation=_read_accumulation(root),
    )
    return add_intended_hardware(recipe, plan)


def _read_length(root: Node) -> LengthKeys:
    """Find the keys that hold the run's length, and those that must change with it."""
    max_iterations_key = find_iterations_key(root)
    by_epoch = not max_iterations_key
    epoch_keys = [key for key in (EPOCHS, TOTAL) if by_epoch and root.get(key) is not None]
    timings = [
        *_find_hook_timings(root, "lr_config"),
        *_find_hook_timings(root, "momentum_config"),
        *find_side_timings(root, "evaluation", by_epoch=by_epoch),
        *find_interval_timings(root, epoch_keys, _INTERVAL_KEYS),
    ]
    if not by_epoch:
        timings.append(Timing(max_iterations_key, by_epoch=False))
    return LengthKeys(
        epoch_keys=epoch_keys,
        iterations_key=max_iterations_key,
        timings=timings,
        decays=_find_repeated_decays(root),
    )


def _find_repeated_decays(root: Node) -> list[RepeatedDecay]:
    """List `lr_config.gamma` if it applies at even intervals, and not at listed milestones."""
    interval = as_count(root.get("lr_config.step")) or 0
    policy = str(root.get("lr_config.policy")).lower()
    if not interval and policy not in ("exp", "inv"):
        return []
    decay = RepeatedDecay(
        key="lr_config.gamma",
        by_epoch=_counts_epochs(root, "lr_config"),
        interval=interval,
        is_slope=policy == "inv",
    )
    return [decay]


def _read_accumulation(root: Node) -> AccumulationKeys:
    """Find the keys by which this config could accumulate gradients, if it can."""
    # Under fp16 the train script makes its own hook, and MMDetection 1.x has no other.
    if not root.find("runner") or root.get("fp16") is not None:
        return AccumulationKeys()
    type_key = "optimizer_config.type"
    required_edits = {} if root.find(type_key) else {type_key: "GradientCumulativeOptimizerHook"}
    return AccumulationKeys(key="optimizer_config.cumulative_iters", required_edits=required_edits)


def _counts_epochs(root: Node, hook_key: str) -> bool:
    """Tell whether the hook `lr_config` or `momentum_config` counts epochs, not iterations."""
    # The runner that counts iterations gives lr_config another default.
    default = hook_key != "lr_config" or not find_iterations_key(root)
    return bool(root.get(f"{hook_key}.by_epoch", default))


def _find_hook_timings(root: Node, hook_key: str) -> Iterator[Timing]:
    """Yield the keys under `lr_config` or `momentum_config` that may hold points or lengths."""
    by_epoch = _counts_epochs(root, hook_key)
    yield Timing(f"{hook_key}.step", by_epoch=by_epoch)
    yield Timing(f"{hook_key}.periods", by_epoch=by_epoch, is_consecutive=True)
    yield Timing(f"{hook_key}.total_steps", by_epoch=False)
    yield Timing(f"{hook_key}.num_last_epochs")
    if root.get(f"{hook_key}.warmup"):
        warms_up_by_epoch = bool(root.get(f"{hook_key}.warmup_by_epoch"))
        yield Timing(f"{hook_key}.warmup_iters", by_epoch=warms_up_by_epoch)
