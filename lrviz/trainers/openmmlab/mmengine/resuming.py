"""What a checkpoint makes of a config's settings, and where the two are at odds."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from lrviz import limits
from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common import Length, Origin, Reader, Resume
from lrviz.trainers.common.continuity import NOTICEABLE
from lrviz.trainers.common.kinds import checkpoint_overrides_key
from lrviz.trainers.common.reader import as_number
from lrviz.trainers.openmmlab.mmengine.building import build, walk_of
from lrviz.trainers.openmmlab.mmengine.settings import (
    LR,
    MOMENTUM,
    RATE,
    SCALING,
    SCHEDULERS,
    WEIGHT_DECAY,
    Entry,
    Restored,
    Settings,
)
from lrviz.words import rate

AFRESH = "set load_from to the checkpoint in place of resuming, with a new --work-dir"
GROUPS, STATES = "param_groups", "param_schedulers"  # what Checkpoint.saved holds


def resumed(keys: Reader, own: Settings, length: Length, resume: Resume[Settings]) -> Settings:
    start, first = resume.start(), resume.settings or own
    if not (first.optimizer and first.loop.iterations and own.optimizer):
        keys.decline("", "the launch that saved the checkpoint cannot be simulated")
        return own
    ours, theirs = (own.optimizer.name, *own.classes), (first.optimizer.name, *first.classes)
    is_alike = all(a == b for a, b in zip(ours, theirs, strict=False))
    if not is_alike or first.loop.by_epoch != own.loop.by_epoch:
        message = "the checkpoint holds the state of another kind of optimizer, scheduler or loop"
        keys.decline(SCHEDULERS, message, AFRESH)
        return own
    restored = Restored(first, resume.checkpoint.epochs, start)
    is_read = resume.checkpoint.origin is Origin.DISK
    settings = own._replace(
        restored=_as_saved(restored, resume.checkpoint.saved) if is_read else restored
    )
    for key, title in _unfit_additions(settings, first):
        message = f"the checkpoint lacks what {title} keeps in the optimizer"
        remedy = f"to add it, {AFRESH}"
        keys.reject(f"{key}.type", message, remedy, blocks=False, proposal=Proposal(afresh=True))
    # The state may be older than the config that was saved with it.
    may_differ = SCHEDULERS if is_read and own.loop == first.loop else ""
    is_whole = not is_read or resume.checkpoint.saved.keys() == {GROUPS, STATES}
    if is_whole and (key := next(_changed_keys(own, first), may_differ)):
        _report_override(keys, key, build(settings, length, resume), build(own, length, None))
    return settings


def _as_saved(restored: Restored, saved: Mapping[str, Any]) -> Restored:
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
    if base and rates and not any(math.isclose(base * scale, each) for each in rates):
        scale = max(rates) / max(base, *first.groups.rates.values(), 0)
    first = first._replace(entries=entries, classes=first.classes[: len(states)], scale=scale)
    return restored._replace(first=first, has_optimizer=GROUPS in saved, values=values)


def _values(group: Mapping[str, Any]) -> Iterator[tuple[str, float, float]]:
    for target in (LR, MOMENTUM, WEIGHT_DECAY):
        now = as_number(group.get(target))
        if now is not None and (initial := as_number(group.get(f"initial_{target}", now))):
            yield target, initial, now


def _in_state(entry: Entry, state: object, restored: Restored) -> Entry:
    """A scheduler as its state_dict has it: in its own ticks, counted from when it was built."""
    if not isinstance(state, dict):
        return entry
    begin, end, steps = (as_number(state.get(name)) for name in ("begin", "end", "_global_step"))
    if begin is None or steps is None:
        return entry
    by_epoch = bool(state.get("by_epoch"))
    late = (restored.epochs if by_epoch else restored.iteration) - steps
    late = late if late > 1 else 0  # a checkpoint can be saved ahead of the last step
    return entry._replace(
        by_epoch=by_epoch,
        converted=False,
        begin=begin + late,
        end=(end or limits.ITERATIONS) + late,
        arguments={name: _saved(state.get(name), own) for name, own in entry.arguments.items()},
    )


def _saved(value: Any, written: Any) -> Any:
    if not isinstance(written, list):
        return written if as_number(value) is None or isinstance(written, bool) else value
    counted = next(iter(getattr(value, "args", ())), None)  # milestones are held in a Counter
    if isinstance(counted, dict) and all(type(n) is int for n in counted.values()):
        value = list(islice(Counter(counted).elements(), limits.MILESTONES))
    is_numbers = isinstance(value, list) and None not in map(as_number, value)
    return value if is_numbers else written


def _unfit_additions(own: Settings, first: Settings) -> Iterator[tuple[str, str]]:
    """Two kinds keep values of their own in the optimizer, which the checkpoint wipes out."""
    walk = walk_of(own, LR, 1)[0]
    in_force, stop = (
        {t.position: t for t in walk.tracks},
        walk.epochs.start_of(own.loop.epochs or 0),
    )
    has_betas = own.optimizer and own.optimizer.momentum_key == "betas"
    has_cycle = any(entry.kind == "OneCycle" for entry in first.entries)
    for entry in own.entries:
        if entry.target == MOMENTUM:
            fails = has_betas and not first.of(MOMENTUM)
        else:  # its tick 0 has passed, when it was built, if it begins at 0
            track, k = in_force.get(entry.position), 1 if entry.begin <= 0 else 0
            acts = track and k < track.ticks and walk.iteration_of(track, k) <= stop
            fails = entry.kind == "OneCycle" and not has_cycle and acts
        if fails and entry.position >= len(first.classes):
            yield entry.key, entry.title


def _changed_keys(own: Settings, first: Settings) -> Iterator[str]:
    if own.optimizer and first.optimizer and own.optimizer.rate != first.optimizer.rate:
        yield RATE
    for new, old in zip(own.entries, first.entries, strict=False):
        values = {**new.arguments, "begin": new.begin, "end": new.end}
        saved = {**old.arguments, "begin": old.begin, "end": old.end}
        yield from (f"{new.key}.{name}" for name in values if values[name] != saved.get(name))
        if (new.by_epoch, new.converted) != (old.by_epoch, old.converted):
            yield f"{new.key}.by_epoch"
    if own.scale != first.scale:
        yield SCALING


def _report_override(keys: Reader, key: str, real: object, written: object) -> None:
    if not (isinstance(real, Schedule) and isinstance(written, Schedule)):
        return
    shift = real.epochs.shift
    corners = {t for t, _ in real.lr.corners()} | {t - shift for t, _ in written.lr.corners()}
    for t in sorted(t for t in corners if real.start <= t < real.stop):
        got, meant = real.lr.at(t), written.lr.at(t + shift)
        if not math.isclose(got, meant, rel_tol=NOTICEABLE):
            where = f"in epoch {real.epochs.of(t)}" if real.by_epoch else f"at iteration {t:,}"
            message = (
                "the checkpoint restores the first launch's rate and schedulers: "
                f"{where} the rate is {rate(got)}, where this config alone gives {rate(meant)}"
            )
            remedy = f"to change the schedule, {AFRESH}"
            problem = checkpoint_overrides_key(key, message, remedy)
            keys.report(problem._replace(proposal=Proposal(afresh=True)))
            return
