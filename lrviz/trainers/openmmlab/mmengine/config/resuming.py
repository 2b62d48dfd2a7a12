"""What a checkpoint makes of a config's settings, and where the two are at odds."""

import math
from collections.abc import Collection, Iterator

from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common import Checkpoint, Origin, Reader, Resume
from lrviz.trainers.common.rules.continuity import NOTICEABLE
from lrviz.trainers.common.rules.kinds import checkpoint_overrides_key
from lrviz.trainers.openmmlab.config.resuming import NEW_SCHEDULE_ADVICE
from lrviz.trainers.openmmlab.mmengine.checkpoints.state import (
    GROUPS,
    STATES,
    apply_saved_state,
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
from lrviz.trainers.openmmlab.mmengine.curve.building import build_schedule, list_tracks
from lrviz.words import format_rate


def apply_resume(keys: Reader, written: Settings, resume: Resume[Settings]) -> Settings:
    """Add a checkpoint's state to the config's settings, and report where the two disagree."""
    start = resume.start()
    first = resume.settings or written
    if not (first.optimizer and first.loop.iterations and written.optimizer):
        keys.report_unsupported("", "the launch that saved the checkpoint cannot be simulated")
        return written
    if not _has_same_classes(written, first):
        message = "the checkpoint holds the state of another kind of optimizer, scheduler or loop"
        keys.report_unsupported(SCHEDULERS, message, NEW_SCHEDULE_ADVICE)
        return written
    checkpoint = resume.checkpoint
    restored = Restored(first, checkpoint.epochs, start)
    if checkpoint.origin is Origin.DISK:
        restored = apply_saved_state(restored, checkpoint.saved)
    if restored.has_optimizer:
        for entry in _find_unfit_additions(written, restored, checkpoint.saved.get(GROUPS)):
            message = f"the checkpoint lacks what {entry.title} keeps in the optimizer"
            remedy = f"to add it, {NEW_SCHEDULE_ADVICE}"
            proposal = Proposal(starts_new_schedule=True)
            keys.reject(f"{entry.key}.type", message, remedy, blocks=False, proposal=proposal)
    _compare_with_checkpoint(keys, written, first, restored, checkpoint)
    return written._replace(restored=restored)


def _has_same_classes(one: Settings, other: Settings) -> bool:
    """Tell whether two launches have the same kinds of optimizer, schedulers, hook and loop.

    One of them may have further schedulers at the end of its list.
    """
    if not (one.optimizer and other.optimizer) or one.optimizer.name != other.optimizer.name:
        return False
    if any(left != right for left, right in zip(one.classes, other.classes, strict=False)):
        return False
    hook_names = {settings.hook.name if settings.hook else None for settings in (one, other)}
    return len(hook_names) == 1 and one.loop.by_epoch == other.loop.by_epoch


def _compare_with_checkpoint(
    keys: Reader, written: Settings, first: Settings, restored: Restored, checkpoint: Checkpoint
) -> None:
    """Report a checkpoint whose state makes the curve uncertain, or overrides the config.

    `written` is what this launch's config says, and `first` what the first launch's said.
    """
    is_read = checkpoint.origin is Origin.DISK
    needed_state = {GROUPS, STATES} if first.entries else {GROUPS}
    has_whole_state = not is_read or checkpoint.saved.keys() >= needed_state
    changed_key = next(_find_changed_keys(written, first), "")
    is_edited = changed_key or written.classes != first.classes or written.loop != first.loop
    remedy = f"for the schedule as it is written, {NEW_SCHEDULE_ADVICE}"
    if not has_whole_state and checkpoint.saved and is_edited:
        message = "the checkpoint has only part of the state, and it comes from other settings"
        keys.report_uncertain(SCHEDULERS, message, remedy)
    elif is_out_of_step(restored, checkpoint.saved):
        message = "a scheduler in the checkpoint was added on an earlier resume"
        keys.report_uncertain(SCHEDULERS, message, remedy)

    if not changed_key and is_read and (written.loop, written.hook) == (first.loop, first.hook):
        changed_key = SCHEDULERS  # the state may be older than the config that was saved with it
    if has_whole_state and changed_key:
        resumed = build_schedule(written._replace(restored=restored))
        as_written = build_schedule(written)
        if isinstance(resumed, Schedule) and isinstance(as_written, Schedule):
            _report_override(keys, changed_key, resumed, as_written)


def _find_unfit_additions(
    written: Settings, restored: Restored, saved_groups: object
) -> Iterator[SchedulerEntry]:
    """Find the schedulers that crash because they were added on this resume.

    A momentum scheduler under Adam, and OneCycleLR, keep values of their own in the optimizer's
    groups. Loading the checkpoint wipes those out.
    """
    first = restored.first
    loop = written.loop
    saved_names: Collection[str] = ()
    if isinstance(saved_groups, list) and saved_groups and isinstance(saved_groups[0], dict):
        saved_names = saved_groups[0]
    added = [entry for entry in written.entries if entry.position >= len(first.classes)]

    has_betas = written.optimizer and written.optimizer.momentum_key == "betas"
    if has_betas and not ("momentum" in saved_names or first.of(MOMENTUM)):
        yield from (entry for entry in added if entry.target == MOMENTUM)

    had_cycle = "max_lr" in saved_names or any(entry.kind == "OneCycle" for entry in first.entries)
    epochs_left = (loop.epochs or 0) - restored.epochs
    if loop.by_epoch:
        iterations_left = epochs_left * (loop.per_epoch or 0)
    else:
        iterations_left = (loop.extent or 0) - restored.iteration
    for entry, track in zip(written.of(LR), list_tracks(written, LR, 1), strict=True):
        next_tick = 0 if track.first else 1  # one that begins at 0 ticked when it was built
        steps_left = epochs_left if track.by_epoch else iterations_left
        will_step = next_tick < track.ticks and track.first + next_tick <= steps_left
        if entry in added and entry.kind == "OneCycle" and will_step and not had_cycle:
            yield entry


def _find_changed_keys(written: Settings, first: Settings) -> Iterator[str]:
    """Give the keys of the rate and the schedulers that differ from the first launch's."""
    if written.optimizer and first.optimizer and written.optimizer.rate != first.optimizer.rate:
        yield RATE
    for new, old in zip(written.entries, first.entries, strict=False):
        new_values = {**new.arguments, "begin": new.begin, "end": new.end}
        old_values = {**old.arguments, "begin": old.begin, "end": old.end}
        for name, value in new_values.items():
            if value != old_values.get(name):
                yield f"{new.key}.{name}"
        if (new.by_epoch, new.converted) != (old.by_epoch, old.converted):
            yield f"{new.key}.by_epoch"
    if written.scale != first.scale:
        yield SCALING


def _report_override(keys: Reader, key: str, resumed: Schedule, as_written: Schedule) -> None:
    """Warn at `key` of the first place where the resumed rate is not what the config gives."""
    shift = resumed.epochs.shift
    corners = {iteration for iteration, _ in resumed.lr.corners()}
    corners |= {iteration - shift for iteration, _ in as_written.lr.corners()}
    for iteration in sorted(corners):
        if not resumed.start <= iteration < resumed.stop:
            continue
        real_rate = resumed.lr.at(iteration)
        written_rate = as_written.lr.at(iteration + shift)
        if math.isclose(real_rate, written_rate, rel_tol=NOTICEABLE):
            continue
        where = f"at iteration {iteration:,}"
        if resumed.by_epoch:
            where = f"in epoch {resumed.epochs.of(iteration)}"
        message = (
            "the checkpoint restores the first launch's rate and schedulers: "
            f"{where} the rate is {format_rate(real_rate)}, "
            f"where this config alone gives {format_rate(written_rate)}"
        )
        remedy = f"to change the schedule, {NEW_SCHEDULE_ADVICE}"
        problem = checkpoint_overrides_key(key, message, remedy)
        keys.report(problem._replace(proposal=Proposal(starts_new_schedule=True)))
        return
