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
    SchedulerEntry,
)

GROUPS, STATES = "param_groups", "param_schedulers"  # what Checkpoint.saved holds


def as_saved(restored: Restored, saved: Mapping[str, Any]) -> Restored:
    """With the state in the file, which an earlier resume may have taken from another config."""
    first, states = restored.first, saved.get(STATES, ())
    entries = [
        _in_state(e, states[e.position], restored)
        for e in first.entries
        if e.position < len(states)
    ]
    groups = [group for group in saved.get(GROUPS, ()) if isinstance(group, dict)]
    values = [value for group in groups for value in _values(group)]
    rates, scale = [initial for target, initial, _ in values if target == LR], first.scale
    base = first.optimizer.rate if first.optimizer else 0
    if any("max_lr" in group for group in groups):
        # OneCycle has replaced initial_lr, so only the order of the groups' rates is left.
        starts = sorted({base, *first.groups.rates.values()})
        nows = sorted({now for target, _, now in values if target == LR})
        nows = nows * len(starts) if len(nows) == 1 else nows
        paired = zip(starts, nows, strict=True) if len(nows) == len(starts) else ()
        values = [each for each in values if each[0] != LR]
        values += ((LR, start * scale, now) for start, now in paired)
    elif base and rates:
        scale = _scale_of(rates, [base, *first.groups.rates.values()], scale)
    first = first._replace(entries=entries, classes=first.classes[: len(states)], scale=scale)
    return restored._replace(first=first, has_optimizer=GROUPS in saved, values=values)


def _scale_of(saved: Sequence[float], written: Sequence[float], scale: float) -> float:
    """What the groups' written rates, the base first, were multiplied by to give the saved ones."""

    def explains(factor: float) -> bool:
        return all(any(math.isclose(rate * factor, each) for rate in written) for each in saved)

    by_highest = max(saved) / max(*written, 0)
    has_base = any(math.isclose(written[0] * scale, each) for each in saved)
    return scale if has_base and (explains(scale) or not explains(by_highest)) else by_highest


def is_out_of_step(restored: Restored, saved: Mapping[str, Any]) -> bool:
    """Whether a scheduler has taken other steps than the run, as one added on a resume has."""
    states = (state for state in saved.get(STATES, ()) if isinstance(state, dict))
    lags = {(bool(state.get("by_epoch")), _lag(state, restored)) for state in states}
    return any(abs(lag) > 1 for _, lag in lags) or len(lags) > len({unit for unit, _ in lags})


def _lag(state: Mapping[str, Any], restored: Restored) -> float:
    """A checkpoint can be saved ahead of the last step, so a lag of 1 is none."""
    done = restored.epochs if state.get("by_epoch") else restored.iteration
    steps = as_number(state.get("_global_step"))
    return 0 if steps is None else done - steps


def _values(group: Mapping[str, Any]) -> Iterator[tuple[str, float, float]]:
    for target in (LR, MOMENTUM, WEIGHT_DECAY):
        now = as_number(group.get(target))
        initial = as_number(group.get(f"initial_{target}", now))
        if now is not None and initial is not None:
            yield target, initial, now


def _in_state(entry: SchedulerEntry, state: object, restored: Restored) -> SchedulerEntry:
    """A scheduler as its state_dict has it: in its own ticks, counted from when it was built."""
    if not isinstance(state, dict):
        return entry
    begin, end, steps = (as_number(state.get(name)) for name in ("begin", "end", "_global_step"))
    if begin is None or steps is None:
        return entry
    by_epoch, written = bool(state.get("by_epoch")), dict(entry.arguments)
    if "eta_min_ratio" in written.keys() & state.keys():  # only the state says which is in use
        written |= {"eta_min": None, "eta_min_ratio": None}
    late = lag if (lag := _lag(state, restored)) > 1 else 0
    return entry._replace(
        by_epoch=by_epoch,
        converted=False,
        begin=begin + late,
        end=(end or limits.ITERATIONS) + late,
        arguments={name: _saved(state.get(name), own) for name, own in written.items()},
    )


def _saved(value: Any, written: Any) -> Any:
    if not isinstance(written, list):
        number = None if isinstance(written, bool | str) else as_number(value)
        return written if number is None else number
    counted = next(iter(getattr(value, "args", ())), None)  # milestones are held in a Counter
    if isinstance(counted, dict) and all(type(n) is int for n in counted.values()):
        value = list(islice(Counter(counted).elements(), limits.MILESTONES))
    numbers = list(map(as_number, value)) if isinstance(value, list) else [None]
    return written if None in numbers else numbers
