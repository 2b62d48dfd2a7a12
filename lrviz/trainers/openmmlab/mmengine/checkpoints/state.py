"""The state of the optimizer and the schedulers in a checkpoint, as settings."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from lrviz import limits
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    LR,
    MOMENTUM,
    WEIGHT_DECAY,
    Restored,
    SavedValue,
    SchedulerEntry,
    Settings,
)

# The two entries of Checkpoint.saved.
GROUPS = "param_groups"
STATES = "param_schedulers"


def apply_saved_state(restored: Restored, saved: Mapping[str, Any]) -> Restored:
    """Correct the first launch's settings by the optimizer's and schedulers' state in the file.

    The two can differ, since an earlier resume may have taken that state from another config.
    """
    first = restored.first
    states = saved.get(STATES, ())
    entries = [
        _apply_scheduler_state(entry, states[entry.position], restored)
        for entry in first.entries
        if entry.position < len(states)
    ]
    groups = [group for group in saved.get(GROUPS, ()) if isinstance(group, dict)]
    values = [value for group in groups for value in _read_group(group)]
    initial_rates = [value.initial for value in values if value.target == LR]
    base = first.optimizer.rate if first.optimizer else 0
    scale = first.scale
    if any("max_lr" in group for group in groups):
        values = _recover_initial_rates(values, first, base)
    elif base and initial_rates:
        scale = _infer_scale(initial_rates, [base, *first.groups.rates.values()], scale)
    first = first._replace(entries=entries, classes=first.classes[: len(states)], scale=scale)
    return restored._replace(first=first, has_optimizer=GROUPS in saved, values=values)


def _recover_initial_rates(
    values: Sequence[SavedValue], first: Settings, base: float
) -> list[SavedValue]:
    """Pair the saved rates with the config's initial ones by size, or drop them if they do not fit.

    OneCycleLR has replaced each group's initial_lr, so only the order of the rates is left.
    """
    recovered = [value for value in values if value.target != LR]
    initial_rates = sorted({base, *first.groups.rates.values()})
    current_rates = sorted({value.current for value in values if value.target == LR})
    if len(current_rates) == 1:
        current_rates *= len(initial_rates)
    if len(current_rates) == len(initial_rates):
        for initial, current in zip(initial_rates, current_rates, strict=True):
            recovered.append(SavedValue(LR, initial * first.scale, current))
    return recovered


def _infer_scale(saved: Sequence[float], written: Sequence[float], assumed: float) -> float:
    """Find the factor that takes the config's rates to the checkpoint's initial rates.

    `written` has the base rate first. The `assumed` factor stays unless another fits better.
    """

    def explains(factor: float) -> bool:
        scaled = [rate * factor for rate in written]
        return all(any(math.isclose(rate, initial) for rate in scaled) for initial in saved)

    ratio_of_highest = max(saved) / max(*written, 0)
    has_base = any(math.isclose(written[0] * assumed, initial) for initial in saved)
    if has_base and (explains(assumed) or not explains(ratio_of_highest)):
        return assumed
    return ratio_of_highest


def is_out_of_step(restored: Restored, saved: Mapping[str, Any]) -> bool:
    """Tell whether a saved scheduler has taken other steps than the run, or than its like.

    That is so for one that was added on an earlier resume.
    """
    states = (state for state in saved.get(STATES, ()) if isinstance(state, dict))
    lags = {(bool(state.get("by_epoch")), _count_lag(state, restored)) for state in states}
    units = {by_epoch for by_epoch, _ in lags}
    return any(abs(lag) > 1 for _, lag in lags) or len(lags) > len(units)


def _count_lag(state: Mapping[str, Any], restored: Restored) -> float:
    """Count the steps by which a scheduler's saved state is behind the run.

    A checkpoint can be saved ahead of the scheduler's last step, so a lag of 1 is normal.
    """
    finished = restored.epochs if state.get("by_epoch") else restored.iteration
    steps = as_number(state.get("_global_step"))
    return 0 if steps is None else finished - steps


def _read_group(group: Mapping[str, Any]) -> Iterator[SavedValue]:
    """Give the rate, the momentum and the weight decay of a saved parameter group."""
    for target in (LR, MOMENTUM, WEIGHT_DECAY):
        current = as_number(group.get(target))
        initial = as_number(group.get(f"initial_{target}", current))
        if current is not None and initial is not None:
            yield SavedValue(target, initial, current)


def _apply_scheduler_state(
    entry: SchedulerEntry, state: object, restored: Restored
) -> SchedulerEntry:
    """Replace a scheduler's settings by those of its state_dict, where that can be read.

    The state counts in the scheduler's own ticks, from when it was built.
    """
    if not isinstance(state, dict):
        return entry
    begin = as_number(state.get("begin"))
    end = as_number(state.get("end"))
    if begin is None or as_number(state.get("_global_step")) is None:
        return entry
    arguments = dict(entry.arguments)
    if "eta_min_ratio" in arguments and "eta_min_ratio" in state:
        arguments |= {"eta_min": None, "eta_min_ratio": None}  # only the state says which is in use
    for name, written in arguments.items():
        arguments[name] = _read_saved_argument(state.get(name), written)
    lag = _count_lag(state, restored)
    delay = lag if lag > 1 else 0
    return entry._replace(
        by_epoch=bool(state.get("by_epoch")),
        converted=False,
        begin=begin + delay,
        end=(end or limits.ITERATIONS) + delay,
        arguments=arguments,
    )


def _read_saved_argument(saved: Any, written: Any) -> Any:
    """Give a scheduler's saved number or list of numbers, or else the config's `written` value."""
    if isinstance(written, bool | str):
        return written
    if not isinstance(written, list):
        number = as_number(saved)
        return written if number is None else number
    # Milestones are pickled as Counter({milestone: how often}).
    counts = next(iter(getattr(saved, "args", ())), None)
    if isinstance(counts, dict) and all(type(count) is int for count in counts.values()):
        saved = list(islice(Counter(counts).elements(), limits.MILESTONES))
    if not isinstance(saved, list):
        return written
    numbers = list(map(as_number, saved))
    return written if None in numbers else numbers
