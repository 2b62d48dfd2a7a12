"""Rules on how a run's schedulers fit each other, the run and its checkpoint."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

from lrviz.findings import Proposal
from lrviz.trainers.common import Origin, Plan, Problem, note, warning
from lrviz.trainers.common.rules.continuity import NOTICEABLE
from lrviz.trainers.openmmlab.mmengine.config.mmyolo import key_of
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    LR,
    SCHEDULERS,
    YOLOV5,
    SchedulerEntry,
    Settings,
    YoloHook,
    settings_of,
)
from lrviz.trainers.openmmlab.mmengine.curve.building import tracks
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


def schedule_misfits_run(plan: Plan[Settings]) -> Iterator[Problem]:
    """The schedulers are sized for another length than the run's. They do not follow `max_epochs`.

    Reported are a run of which a third or more comes after the last scheduler's `end`, one
    that stops with a tenth or more of a smooth decay still to come, and one in whose first half an
    exponential decay gets to a hundredth. MMYOLO's scheduler hooks have a length of their own
    too: `max_epochs` should be the run's, and `total_epochs` 1.2 times that.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=24)
        param_scheduler = [dict(type='MultiStepLR', milestones=[8, 11], end=12)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=24)
        param_scheduler = [dict(type='MultiStepLR', milestones=[16, 22], end=24)]
    """
    if hook := settings_of(plan).hook:
        yield from _hook_misfits_run(plan, hook)
        return
    decays = [entry for entry in settings_of(plan).of(LR) if not entry.is_warmup]
    known = [(entry.end, entry.horizon, entry) for entry in decays if entry.end and entry.horizon]
    if not known or len(known) < len(decays):
        return
    end, horizon, entry = max(known, key=lambda each: each[0] / each[1])
    # Milestones that it loses are milestone-misplaced's.
    steps = entry.arguments.get("milestones", ())
    if entry.ends_early and all(entry.begin + step < end for step in steps):
        message = (
            f"the last scheduler ends at {entry.unit} {format_number(end)} of {format_number(horizon)}, "
            "and the rate stands still from there"
        )
        yield _resized(plan, entry, message, horizon / end)
    elif entry.kind == "Exponential" and 0 < entry.arguments["gamma"] < 1:
        yield from _dies_out(entry, horizon)
    for end, horizon, entry in known:
        width = entry.arguments.get("T_max") or entry.arguments.get("total_steps")
        goal = min(end, entry.begin + width) if width else end
        if entry.kind in _SMOOTH and 0 < horizon - entry.begin <= 0.9 * (goal - entry.begin):
            message = (
                f"the run ends at {entry.unit} {format_number(horizon)}, "
                f"and {entry.title} is sized to end at {format_number(goal)}"
            )
            if plan.schedule:
                message += (
                    f": the last rate is {format_rate(plan.schedule.lr.at(plan.schedule.stop - 1))}"
                )
            planned = max(goal, *(other.end or 0 for other in decays if other.begin >= goal), 0)
            yield _resized(plan, entry, message, horizon / planned)
            return


def _hook_misfits_run(plan: Plan[Settings], hook: YoloHook) -> Iterator[Problem]:
    loop = settings_of(plan).loop
    if not (loop.by_epoch and loop.extent):
        return
    key, epochs = key_of(hook, "epochs"), loop.extent
    fitting = epochs if hook.name == YOLOV5 else int(epochs * _PPYOLOE_STRETCH)
    longest = fitting if hook.name == YOLOV5 else fitting / 0.9
    if epochs <= hook.epochs <= longest:
        return
    message = f"the run has {format_count(epochs, 'epoch')}, and the hook's decay {format_number(hook.epochs)}"
    if plan.schedule:
        message += f": the last rate is {format_rate(plan.schedule.lr.at(plan.schedule.stop - 1))}"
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


def _dies_out(entry: SchedulerEntry, horizon: float) -> Iterator[Problem]:
    since = entry.begin + math.ceil(math.log(0.01, entry.arguments["gamma"]))
    if since < horizon / 2 and not entry.converted:
        key, gamma = f"{entry.key}.gamma", float(f"{0.01 ** (1 / entry.reach):.9g}")
        message = (
            f"gamma applies on every {entry.unit}, so the rate is down to a hundredth "
            f"by {entry.unit} {format_number(since)} of {format_number(horizon)}"
        )
        remedy = f"set gamma={gamma} to get there at the end"
        yield warning(key, message, remedy, proposal=Proposal({key: gamma}), on_curve=True)


def _resized(plan: Plan[Settings], last: SchedulerEntry, message: str, scale: float) -> Problem:
    """With every length in the unit of `last` at the share of the run that it had."""
    change: dict[str, Any] = {}
    for entry in settings_of(plan).entries:
        begin = round(entry.begin * scale)
        lengths = {"begin": entry.begin, "end": entry.end, **entry.arguments}
        for name in _LENGTHS if entry.unit == last.unit else ():
            key, value = f"{entry.key}.{name}", lengths.get(name)
            if value and plan.root.find(key):
                origin, shift = (0, 0) if name in ("begin", "end") else (entry.begin, begin)
                moved = [round((origin + each) * scale) - shift for each in _as_list(value)]
                change[key] = moved if isinstance(value, list) else moved[0]
    remedy = f"restate the whole {SCHEDULERS} for this length"
    own = [f"{short_key(k)}={value}" for k, value in change.items() if k.startswith(f"{last.key}.")]
    is_sound = own and not plan.broken_by(Proposal(change))
    if is_sound:
        remedy += f", with {join_words(own)} in {last.title}"
    if plan.is_resumed:
        remedy += f"; the checkpoint would undo that edit, so {plan.trainer.new_schedule_advice}"
    return warning(
        f"{last.key}.end",
        message,
        remedy,
        proposal=Proposal(change, starts_new_schedule=plan.is_resumed) if is_sound else None,
        related=plan.tree.label(settings_of(plan).loop.key, "the run's length"),
        on_curve=True,
    )


def _as_list(value: Any) -> list[float]:
    return value if isinstance(value, list) else [value]


def overlap_compounds(plan: Plan[Settings]) -> Iterator[Problem]:
    """Schedulers that act at once drive the rate above anything that the config names.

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
    named = max([base, *(level for entry in entries for level in _levels(entry, base))])
    peak = plan.schedule.lr.bounds()[1]
    if not peak > named * (1 + 5 * NOTICEABLE) > 0:
        return
    spans = []
    for track, entry in zip(tracks(settings, LR, base), entries, strict=True):
        stride = plan.schedule.epochs.length if track.by_epoch else 1
        spans.append((track.first * stride, (track.first + track.ticks) * stride, entry))
    for (start, stop, one), (other_start, other_stop, other) in combinations(spans, 2):
        if start < other_stop and other_start < stop:
            message = (
                f"{other.title} overlaps {one.title}, and the rate reaches {format_rate(peak)}: "
                f"{format_number(round_proposal(peak / named))} times the highest that the config names"
            )
            remedy = "let one begin where the other ends"
            related = plan.tree.label(f"{one.key}.type", "this acts at the same time")
            yield warning(f"{other.key}.begin", message, remedy, related=related, on_curve=True)
            return


def _levels(entry: SchedulerEntry, base: float) -> Iterator[float]:
    given = entry.arguments
    yield from (given.get(name) or 0 for name in ("eta_min", "eta_max"))
    shares = (given.get("eta_min_ratio") or 0, *given.get("restart_weights", ()))
    yield from (base * share for share in shares)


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
