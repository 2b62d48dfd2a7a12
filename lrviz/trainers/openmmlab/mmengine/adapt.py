"""MMEngine's keys by their role in `adapt`."""

from collections.abc import Iterator, Mapping
from typing import Any

from lrviz.config import Node
from lrviz.trainers.common import Plan
from lrviz.trainers.common.adapt import (
    AccumulationKeys,
    BatchKeys,
    EditingRules,
    LengthKeys,
    RateKeys,
    Recipe,
    RepeatedDecay,
    Timing,
    as_count,
)
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.openmmlab.adapt import (
    add_intended_hardware,
    find_interval_timings,
    find_side_timings,
    is_adaptive,
    list_item_keys,
)
from lrviz.trainers.openmmlab.mmengine.config.mmyolo import find_hook_key
from lrviz.trainers.openmmlab.mmengine.config.settings import YoloHook, settings_of

_BATCH_KEY = "train_dataloader.batch_size"
_OPTIMIZER_KEY = "optim_wrapper.optimizer"
_ITERATIONS_KEY = "train_cfg.max_iters"
_INTERVAL_KEYS = ("train_cfg.val_interval", "default_hooks.checkpoint.interval")


def read_recipe(plan: Plan[Any]) -> Recipe:
    """Group the keys of an MMEngine config by their role."""
    root = plan.root
    schedulers = {key: root.find(key) or root for key in list_item_keys(root, "param_scheduler")}
    fresh_start: dict[str, Any] = {}
    # Without load_from, `resume` finds only an earlier run of the new config itself.
    if root.get("resume") and root.get("load_from"):
        fresh_start = {"resume": False, "load_from": None}
    recipe = Recipe(
        batch=BatchKeys(key=_BATCH_KEY, size=as_count(root.get(_BATCH_KEY, 1))),
        rates=_read_rates(root, schedulers),
        length=_read_length(plan, schedulers),
        accumulation=AccumulationKeys(key="optim_wrapper.accumulative_counts"),
        editing=EditingRules(fresh_start=fresh_start),
    )
    return add_intended_hardware(recipe, plan)


def _read_rates(root: Node, schedulers: Mapping[str, Node]) -> RateKeys:
    """Find the keys that may hold a rate. `schedulers` has the config's, by their dotted keys."""
    keys = [f"{_OPTIMIZER_KEY}.lr"]
    for key, scheduler in schedulers.items():
        if str(scheduler.get("type")).endswith("LR") or scheduler.get("param_name") == "lr":
            keys += (f"{key}.eta_max", f"{key}.eta_min")
    return RateKeys(keys=keys, is_adaptive=is_adaptive(root, _OPTIMIZER_KEY))


def _read_length(plan: Plan[Any], schedulers: Mapping[str, Node]) -> LengthKeys:
    """Find the keys that hold the run's length, and those that must change with it.

    `schedulers` has the items of `param_scheduler`, by their dotted keys.
    """
    root = plan.root
    by_epoch = root.get(_ITERATIONS_KEY) is None
    epoch_keys = ["train_cfg.max_epochs"] if by_epoch else []
    timings = [] if by_epoch else [Timing(_ITERATIONS_KEY, by_epoch=False)]
    timings += find_side_timings(root, "train_cfg", by_epoch=by_epoch)
    timings += find_interval_timings(root, epoch_keys, _INTERVAL_KEYS)
    if root.get("train_cfg.val_begin") != 1:
        timings.append(Timing("train_cfg.val_begin", by_epoch=by_epoch))
    if hook := settings_of(plan).hook:
        timings += _find_hook_timings(hook)
    # A scheduler may end within an epoch only if the next can begin there.
    allows_fractions = not any(map(_steps_by_epoch, schedulers.values()))
    decays = []
    for key, scheduler in schedulers.items():
        timings += _find_scheduler_timings(key, scheduler, allows_fractions=allows_fractions)
        if decay := _find_repeated_decay(key, scheduler):
            decays.append(decay)
    return LengthKeys(
        epoch_keys=epoch_keys,
        iterations_key="" if by_epoch else _ITERATIONS_KEY,
        timings=timings,
        decays=decays,
    )


def _find_hook_timings(hook: YoloHook) -> Iterator[Timing]:
    """Yield the keys of an MMYOLO scheduler hook that hold lengths."""
    yield Timing(find_hook_key(hook, "epochs"))
    yield Timing(find_hook_key(hook, "warmup_epochs"), allows_fractions=True)
    yield Timing(find_hook_key(hook, "shortest_warmup"), by_epoch=False)


def _is_written_in_epochs(scheduler: Node) -> bool:
    return bool(scheduler.get("by_epoch", True))


def _steps_by_epoch(scheduler: Node) -> bool:
    """Tell whether a scheduler changes the rate once an epoch, and not in every iteration."""
    return _is_written_in_epochs(scheduler) and not scheduler.get("convert_to_iter_based")


def _find_scheduler_timings(
    key: str, scheduler: Node, *, allows_fractions: bool
) -> Iterator[Timing]:
    """Yield the keys that may hold points or lengths, for the scheduler at the dotted `key`.

    With `allows_fractions`, the scheduler may begin and end within an epoch.
    """
    by_epoch = _is_written_in_epochs(scheduler)
    begin = as_number(scheduler.get("begin")) or 0
    for name in ("begin", "end"):
        yield Timing(f"{key}.{name}", by_epoch=by_epoch, allows_fractions=allows_fractions)
    yield Timing(f"{key}.T_max", by_epoch=by_epoch, origin=begin, allows_fractions=allows_fractions)
    for name in ("milestones", "step_size", "total_steps"):
        yield Timing(f"{key}.{name}", by_epoch=by_epoch, origin=begin)
    yield Timing(f"{key}.periods", by_epoch=by_epoch, origin=begin, is_consecutive=True)


def _find_repeated_decay(key: str, scheduler: Node) -> RepeatedDecay | None:
    """Describe `gamma` of the exponential or step scheduler at `key`. Return None for others."""
    by_epoch = _is_written_in_epochs(scheduler)
    decay = RepeatedDecay(
        key=f"{key}.gamma",
        by_epoch=by_epoch,
        last_iteration=None if by_epoch else as_number(scheduler.get("end")),
    )
    if str(scheduler.get("type")).startswith("Exponential"):
        return decay._replace(by_epoch=_steps_by_epoch(scheduler))
    if step_size := as_number(scheduler.get("step_size")):
        return decay._replace(interval=step_size)
    return None
