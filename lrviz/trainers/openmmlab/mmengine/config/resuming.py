"""What a checkpoint makes of a config's settings, and where the two are at odds."""

import math
from collections.abc import Iterator

from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common import Origin, Reader, Resume
from lrviz.trainers.common.rules.continuity import NOTICEABLE
from lrviz.trainers.common.rules.kinds import checkpoint_overrides_key
from lrviz.trainers.openmmlab.config.resuming import NEW_SCHEDULE_ADVICE
from lrviz.trainers.openmmlab.mmengine.checkpoints.state import (
    GROUPS,
    STATES,
    as_saved,
    is_out_of_step,
)
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    LR,
    MOMENTUM,
    RATE,
    SCALING,
    SCHEDULERS,
    Restored,
    SchedulerEntry,
    Settings,
)
from lrviz.trainers.openmmlab.mmengine.curve.building import schedule_of, tracks
from lrviz.words import format_rate


def resumed(keys: Reader, own: Settings, resume: Resume[Settings]) -> Settings:
    start, first = resume.start(), resume.settings or own
    if not (first.optimizer and first.loop.iterations and own.optimizer):
        keys.report_unsupported("", "the launch that saved the checkpoint cannot be simulated")
        return own
    ours, theirs = (own.optimizer.name, *own.classes), (first.optimizer.name, *first.classes)
    is_alike = all(a == b for a, b in zip(ours, theirs, strict=False))
    is_alike = is_alike and (own.hook and own.hook.name) == (first.hook and first.hook.name)
    if not is_alike or first.loop.by_epoch != own.loop.by_epoch:
        message = "the checkpoint holds the state of another kind of optimizer, scheduler or loop"
        keys.report_unsupported(SCHEDULERS, message, NEW_SCHEDULE_ADVICE)
        return own
    restored = Restored(first, resume.checkpoint.epochs, start)
    is_read, saved = resume.checkpoint.origin is Origin.DISK, resume.checkpoint.saved
    restored = as_saved(restored, saved) if is_read else restored
    settings = own._replace(restored=restored)
    unfit = _unfit_additions(own, restored, saved.get(GROUPS)) if restored.has_optimizer else ()
    for entry in unfit:
        message = f"the checkpoint lacks what {entry.title} keeps in the optimizer"
        remedy, change = f"to add it, {NEW_SCHEDULE_ADVICE}", Proposal(starts_new_schedule=True)
        keys.reject(f"{entry.key}.type", message, remedy, blocks=False, proposal=change)
    # The state may be older than the config that was saved with it.
    may_differ = SCHEDULERS if is_read and (own.loop, own.hook) == (first.loop, first.hook) else ""
    is_whole = not is_read or saved.keys() >= ({GROUPS, STATES} if first.entries else {GROUPS})
    is_reshaped = own.classes != first.classes or own.loop != first.loop
    is_edited = is_reshaped or any(_changed_keys(own, first))
    if not is_whole and saved and is_edited:
        message = "the checkpoint has only part of the state, and it comes from other settings"
        keys.report_uncertain(
            SCHEDULERS, message, f"for the schedule as it is written, {NEW_SCHEDULE_ADVICE}"
        )
    elif is_out_of_step(restored, saved):
        message = "a scheduler in the checkpoint was added on an earlier resume"
        keys.report_uncertain(
            SCHEDULERS, message, f"for the schedule as it is written, {NEW_SCHEDULE_ADVICE}"
        )
    if is_whole and (key := next(_changed_keys(own, first), may_differ)):
        _report_override(keys, key, schedule_of(settings), schedule_of(own))
    return settings


def _unfit_additions(own: Settings, restored: Restored, saved: object) -> Iterator[SchedulerEntry]:
    """Two kinds keep values of their own in the optimizer, which the checkpoint wipes out."""
    first, loop = restored.first, own.loop
    held = {*saved[0]} if isinstance(saved, list) and saved and isinstance(saved[0], dict) else ()
    has_cycle = "max_lr" in held or any(entry.kind == "OneCycle" for entry in first.entries)
    has_betas = own.optimizer and own.optimizer.momentum_key == "betas"
    added = [entry for entry in own.entries if entry.position >= len(first.classes)]
    if has_betas and not ("momentum" in held or first.of(MOMENTUM)):
        yield from (entry for entry in added if entry.target == MOMENTUM)
    left = (loop.epochs or 0) - restored.epochs
    batches = (
        left * (loop.per_epoch or 0) if loop.by_epoch else (loop.extent or 0) - restored.iteration
    )
    for entry, track in zip(own.of(LR), tracks(own, LR, 1), strict=True):
        k = 0 if track.first else 1  # its tick 0 has passed, when it was built
        acts = k < track.ticks and track.first + k <= (left if track.by_epoch else batches)
        if entry in added and entry.kind == "OneCycle" and acts and not has_cycle:
            yield entry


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
                f"{where} the rate is {format_rate(got)}, where this config alone gives {format_rate(meant)}"
            )
            remedy = f"to change the schedule, {NEW_SCHEDULE_ADVICE}"
            problem = checkpoint_overrides_key(key, message, remedy)
            keys.report(problem._replace(proposal=Proposal(starts_new_schedule=True)))
            return
