"""Rules on how a run's schedulers fit each other, the run and its checkpoint."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common import Origin, Plan, Problem, note, warning
from lrviz.trainers.common.rules.continuity import NOTICEABLE
from lrviz.trainers.openmmlab.mmengine.config.mmyolo import find_hook_key
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    LR,
    SCHEDULERS,
    YOLOV5,
    SchedulerEntry,
    Settings,
    YoloHook,
    settings_of,
)
from lrviz.trainers.openmmlab.mmengine.curve.building import list_tracks
from lrviz.words import (
    format_count,
    format_number,
    format_rate,
    join_words,
    round_proposal,
    short_key,
)

_SMOOTH = ("CosineAnnealing", "Poly", "OneCycle", "Linear")
_PPYOLOE_STRETCH = 1.2  # its recipe stops before the cosine has reached its end
_LENGTHS = ("begin", "end", "T_max", "total_steps", "step_size", "milestones", "periods")


class _Decay(NamedTuple):
    """A scheduler that is no warm-up, with its end and the run's, in its own unit."""

    entry: SchedulerEntry
    end: float
    horizon: float


def schedule_misfits_run(plan: Plan[Settings]) -> Iterator[Problem]:
    """The schedulers are sized for another length than the run's. They do not follow `max_epochs`.

    This is reported in three cases. A third or more of the run comes after the last scheduler's
    `end`. The run stops while a tenth or more of a smooth decay is still to come. Or an exponential
    decay reaches a hundredth in the first half of the run. MMYOLO's scheduler hooks have a length
    of their own too: `max_epochs` should be the run's, and `total_epochs` 1.2 times that.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=24)
        param_scheduler = [dict(type='MultiStepLR', milestones=[8, 11], end=12)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=24)
        param_scheduler = [dict(type='MultiStepLR', milestones=[16, 22], end=24)]
    """
    if hook := settings_of(plan).hook:
        yield from _check_hook_length(plan, hook)
        return
    decays = []
    for entry in settings_of(plan).of(LR):
        if entry.is_warmup:
            continue
        if not (entry.end and entry.horizon):
            return  # without its length, nothing can be said of the whole
        decays.append(_Decay(entry, entry.end, entry.horizon))
    if decays:
        last = max(decays, key=lambda decay: decay.end / decay.horizon)
        yield from _check_early_end(plan, last)
        yield from _check_unfinished_decay(plan, decays)


def _check_early_end(plan: Plan[Settings], last: _Decay) -> Iterator[Problem]:
    """Report if the last scheduler has done all its work long before the run ends."""
    entry, end, horizon = last
    # Milestones that it loses are milestone-misplaced's.
    steps = entry.arguments.get("milestones", ())
    if entry.ends_early and all(entry.begin + step < end for step in steps):
        message = (
            f"the last scheduler ends at {entry.unit} {format_number(end)} "
            f"of {format_number(horizon)}, and the rate stays constant after that"
        )
        yield _propose_resizing(plan, entry, message, horizon / end)
    elif entry.kind == "Exponential" and 0 < entry.arguments["gamma"] < 1:
        yield from _check_exponential_decay(entry, horizon)


def _check_unfinished_decay(plan: Plan[Settings], decays: list[_Decay]) -> Iterator[Problem]:
    """Report the first smooth decay that has a tenth or more still to come when the run ends."""
    for entry, end, horizon in decays:
        width = entry.arguments.get("T_max") or entry.arguments.get("total_steps")
        goal = min(end, entry.begin + width) if width else end
        if entry.kind in _SMOOTH and 0 < horizon - entry.begin <= 0.9 * (goal - entry.begin):
            message = (
                f"the run ends at {entry.unit} {format_number(horizon)}, "
                f"and {entry.title} is sized to end at {format_number(goal)}"
            )
            if plan.schedule:
                message += _describe_last_rate(plan.schedule)
            later_ends = (decay.end for decay in decays if decay.entry.begin >= goal)
            planned_length = max(goal, *later_ends, 0)
            yield _propose_resizing(plan, entry, message, horizon / planned_length)
            return


def _describe_last_rate(schedule: Schedule) -> str:
    """Give a clause with the run's last rate, to end a message with."""
    return f": the last rate is {format_rate(schedule.lr.at(schedule.stop - 1))}"


def _check_hook_length(plan: Plan[Settings], hook: YoloHook) -> Iterator[Problem]:
    """Report if the decay of MMYOLO's hook is sized for another number of epochs than the run's."""
    loop = settings_of(plan).loop
    if not (loop.by_epoch and loop.extent):
        return
    key = find_hook_key(hook, "epochs")
    epochs = loop.extent
    fitting = epochs if hook.name == YOLOV5 else int(epochs * _PPYOLOE_STRETCH)
    longest = fitting if hook.name == YOLOV5 else fitting / 0.9
    if epochs <= hook.epochs <= longest:
        return
    decay_epochs = format_number(hook.epochs)
    message = f"the run has {format_count(epochs, 'epoch')}, and the hook's decay {decay_epochs}"
    if plan.schedule:
        message += _describe_last_rate(plan.schedule)
    # YOLOv5's decay is one epoch late, so the last epoch has the rate of the last but one.
    elif hook.is_cosine and epochs - 2 > hook.epochs:
        message += ": the rate climbs again"
    elif not hook.is_cosine and (epochs - 2) * (1 - hook.floor) > hook.epochs:
        message += ": the rate turns negative"
    yield warning(
        key,
        message,
        f"set {key} to {fitting}",
        proposal=Proposal({key: fitting}),
        related=plan.tree.label(loop.key, "the run's length"),
        on_curve=True,
    )


def _check_exponential_decay(entry: SchedulerEntry, horizon: float) -> Iterator[Problem]:
    """Report an ExponentialLR that is down to a hundredth before half of the run's `horizon`."""
    hundredth_at = entry.begin + math.ceil(math.log(0.01, entry.arguments["gamma"]))
    if hundredth_at < horizon / 2 and not entry.converted:
        key = f"{entry.key}.gamma"
        gamma = float(f"{0.01 ** (1 / entry.reach):.9g}")
        message = (
            f"gamma applies on every {entry.unit}, so the rate is down to a hundredth "
            f"by {entry.unit} {format_number(hundredth_at)} of {format_number(horizon)}"
        )
        remedy = f"set gamma={gamma} to get there at the end"
        yield warning(key, message, remedy, proposal=Proposal({key: gamma}), on_curve=True)


def _propose_resizing(
    plan: Plan[Settings], entry: SchedulerEntry, message: str, scale: float
) -> Problem:
    """Warn at a scheduler's end, and propose to multiply all lengths in its unit by `scale`."""
    new_values: dict[str, Any] = {}
    for other in settings_of(plan).entries:
        if other.unit == entry.unit:
            new_values |= _scale_lengths(plan, other, scale)
    remedy = f"write the whole {SCHEDULERS} again for this length"
    assignments = [
        f"{short_key(key)}={value}"
        for key, value in new_values.items()
        if key.startswith(f"{entry.key}.")
    ]
    proposal = None
    if assignments and not plan.find_new_error_keys(Proposal(new_values)):
        remedy += f", with {join_words(assignments)} in {entry.title}"
        proposal = Proposal(new_values, starts_new_schedule=plan.is_resumed)
    if plan.is_resumed:
        remedy += f"; the checkpoint would undo that edit, so {plan.trainer.new_schedule_advice}"
    return warning(
        f"{entry.key}.end",
        message,
        remedy,
        proposal=proposal,
        related=plan.tree.label(settings_of(plan).loop.key, "the run's length"),
        on_curve=True,
    )


def _scale_lengths(plan: Plan[Settings], entry: SchedulerEntry, scale: float) -> dict[str, Any]:
    """Give a scheduler's written lengths by key, as they would be in a run `scale` times longer."""

    def scale_length(name: str, length: float) -> int:
        if name in ("begin", "end"):
            return round(length * scale)
        # The others count from `begin`, so the point that they mark is scaled.
        return round((entry.begin + length) * scale) - round(entry.begin * scale)

    lengths = {"begin": entry.begin, "end": entry.end, **entry.arguments}
    new_values: dict[str, Any] = {}
    for name in _LENGTHS:
        key = f"{entry.key}.{name}"
        value = lengths.get(name)
        if not (value and plan.root.find(key)):
            continue
        if isinstance(value, list):
            new_values[key] = [scale_length(name, item) for item in value]
        else:
            new_values[key] = scale_length(name, value)
    return new_values


def overlap_compounds(plan: Plan[Settings]) -> Iterator[Problem]:
    """Schedulers that act at the same time raise the rate above every value in the config.

    Each edits the rate that the one before has left. A warm-up multiplies it a little on every
    step, and so also multiplies what another scheduler has put there, such as a restart.

    Example:
        train_cfg = dict(by_epoch=False, max_iters=1000)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [
            dict(type='LinearLR', start_factor=0.2, by_epoch=False, end=100),
            dict(type='CosineRestartLR', periods=[1000], eta_min=0, by_epoch=False)]

    Instead:
        train_cfg = dict(by_epoch=False, max_iters=1000)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [
            dict(type='LinearLR', start_factor=0.2, by_epoch=False, end=100),
            dict(type='CosineRestartLR', periods=[900], eta_min=0, by_epoch=False, begin=100)]
    """
    settings = settings_of(plan)
    entries = settings.of(LR)
    rises = any(entry.arguments.get("gamma", 1) > 1 for entry in entries)
    if len(entries) < 2 or not (plan.schedule and settings.optimizer) or plan.is_resumed or rises:
        return
    base = settings.optimizer.rate * settings.scale
    highest_named = max([base, *(rate for entry in entries for rate in _list_rates(entry, base))])
    _, peak = plan.schedule.lr.bounds()
    if not peak > highest_named * (1 + 5 * NOTICEABLE) > 0:
        return
    if overlap := _find_overlap(settings, base, plan.schedule.epochs.length):
        earlier, later = overlap
        factor = format_number(round_proposal(peak / highest_named))
        message = (
            f"{later.title} overlaps {earlier.title}, and the rate reaches {format_rate(peak)}: "
            f"{factor} times the highest that the config names"
        )
        remedy = "let one begin where the other ends"
        related = plan.tree.label(f"{earlier.key}.type", "this acts at the same time")
        yield warning(f"{later.key}.begin", message, remedy, related=related, on_curve=True)


def _find_overlap(
    settings: Settings, base: float, per_epoch: int
) -> tuple[SchedulerEntry, SchedulerEntry] | None:
    """Find the first two schedulers of the rate that act on the same iterations."""
    spans = []
    for track, entry in zip(list_tracks(settings, LR, base), settings.of(LR), strict=True):
        stride = per_epoch if track.by_epoch else 1
        spans.append((track.first * stride, (track.first + track.ticks) * stride, entry))
    for (start, stop, earlier), (later_start, later_stop, later) in combinations(spans, 2):
        if start < later_stop and later_start < stop:
            return earlier, later
    return None


def _list_rates(entry: SchedulerEntry, base: float) -> Iterator[float]:
    """Give the rates that a scheduler's arguments name, as values or as shares of `base`."""
    arguments = entry.arguments
    yield arguments.get("eta_min") or 0
    yield arguments.get("eta_max") or 0
    yield base * (arguments.get("eta_min_ratio") or 0)
    yield from (base * weight for weight in arguments.get("restart_weights", ()))


def checkpoint_needs_full_load(plan: Plan[Settings]) -> Iterator[Problem]:
    """Under torch 2.6 or later, MMEngine 0.10.7 fails to load a checkpoint to resume from.

    `torch.load` then refuses everything but weights, and the checkpoint holds more. Only
    `lrviz check` sees which torch will be used, so this is a note.

    Example: --resume-epoch 6
        train_cfg = dict(by_epoch=True, max_epochs=12)

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=12)
    """
    checkpoint = plan.launch.checkpoint
    if checkpoint and checkpoint.epochs and checkpoint.origin is Origin.OPTION:
        message = "under torch 2.6 or later, resuming fails with an UnpicklingError"
        remedy = "if you trust the checkpoint, set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"
        yield note("", message, remedy)


RULES = (schedule_misfits_run, overlap_compounds, checkpoint_needs_full_load)
