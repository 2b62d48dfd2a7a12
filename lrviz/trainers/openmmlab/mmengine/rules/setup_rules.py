"""Rules on how a run's schedulers are set up, each taken alone."""

import math
from collections.abc import Iterator

from lrviz.findings import Proposal
from lrviz.trainers.common import Plan, Problem, error, note, warning
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    LR,
    MOMENTUM,
    YOLOV5,
    SchedulerEntry,
    Settings,
    settings_of,
)
from lrviz.trainers.openmmlab.mmengine.config.surroundings import HOOK
from lrviz.words import format_count, format_number, join_words, shorten


def scheduler_never_steps(plan: Plan[Settings]) -> Iterator[Problem]:
    """A scheduler takes no step after its first, or none at all.

    An iteration loop is one long epoch, so a scheduler that counts epochs never steps in it. Note
    that `by_epoch` is True by default. A scheduler may also begin only after the run's end, or
    `default_hooks` may have dropped the hook that steps them all. MMYOLO's scheduler hooks
    overwrite what a scheduler does to the rate.

    Example:
        train_cfg = dict(by_epoch=False, max_iters=90000)
        param_scheduler = [dict(type='MultiStepLR', milestones=[60000, 80000])]

    Instead:
        train_cfg = dict(by_epoch=False, max_iters=90000)
        param_scheduler = [dict(type='MultiStepLR', milestones=[60000, 80000], by_epoch=False)]
    """
    settings = settings_of(plan)
    if settings.entries and not settings.is_stepped:
        message = "without ParamSchedulerHook no scheduler is ever stepped"
        yield warning(HOOK, message, "delete this key, or param_scheduler", on_curve=True)
    yield from _check_beside_yolo_hook(plan)
    for entry in settings.entries:
        loop = plan.tree.label(settings.loop.key, "the run's length")
        if entry.ticks_by_epoch and not settings.loop.by_epoch:
            key = f"{entry.key}.by_epoch"
            message = f"{entry.title} counts epochs, so it never steps in an iteration loop"
            report = warning
            if entry.is_warmup:
                message += ": the warm-up never ends"
                report = error
            yield report(
                key,
                message,
                "set by_epoch=False, and give its numbers in iterations",
                proposal=Proposal({key: False}),
                related=loop,
                on_curve=True,
            )
        elif entry.horizon and entry.begin >= entry.horizon:
            message = (
                f"{entry.title} begins at {entry.unit} {format_number(entry.begin)}, "
                f"and the run ends at {format_number(entry.horizon)}"
            )
            remedy = "schedulers do not move with the run's length: change begin and end"
            yield warning(f"{entry.key}.begin", message, remedy, related=loop, on_curve=True)


def _check_beside_yolo_hook(plan: Plan[Settings]) -> Iterator[Problem]:
    """Report each scheduler that MMYOLO's hook overrules, and a loop that the hook cannot use."""
    settings = settings_of(plan)
    hook = settings.hook
    if hook is None:
        return
    if hook.name == YOLOV5 and not settings.loop.by_epoch:
        message = (
            f"{hook.name} lowers the rate after each epoch, "
            "which never happens in an iteration loop"
        )
        yield warning(f"{hook.key}.type", message, "use EpochBasedTrainLoop", on_curve=True)
    for entry in (*settings.overridden, *settings.of(LR)):
        effect = "has no effect"
        if entry not in settings.overridden:
            effect = "has no effect in the warm-up, and is undone after each epoch"
        yield warning(
            f"{entry.key}.type",
            f"{hook.name} sets the rate, so {entry.title} {effect}",
            f"delete it, or set {hook.key} to dict(_delete_=True, type='ParamSchedulerHook')",
            related=plan.tree.label(f"{hook.key}.type", "this sets the rate"),
            on_curve=True,
        )


def warmup_counts_epochs(plan: Plan[Settings]) -> Iterator[Problem]:
    """A warm-up's `end` counts epochs, and lies beyond the run. `by_epoch` is True by default.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        param_scheduler = [dict(type='LinearLR', start_factor=0.001, end=500)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        param_scheduler = [dict(type='LinearLR', start_factor=0.001, end=500, by_epoch=False)]
    """
    settings = settings_of(plan)
    for entry in settings.entries:
        end = entry.end
        horizon = entry.horizon
        if entry.is_warmup and entry.by_epoch and horizon and end and end > horizon:
            change = {f"{entry.key}.by_epoch": False}
            remedy = (
                f"shorten it or, if {format_number(end)} iterations are meant, set by_epoch=False"
            )
            if entry.converted:
                change[f"{entry.key}.convert_to_iter_based"] = False
                remedy += " without convert_to_iter_based"
            yield error(
                f"{entry.key}.end",
                f"the warm-up lasts {format_count(end, 'epoch')} "
                f"and the run only {format_number(horizon)}",
                remedy,
                effect="it never ends",
                proposal=Proposal(change),
                related=plan.tree.label(settings.loop.key, "the run ends here"),
            )


def factor_mistimed(plan: Plan[Settings]) -> Iterator[Problem]:
    """LinearLR and ConstantLR take their factor off on their last step, which is `end - 1`.

    So a scheduler that is one step long, such as a warm-up of one epoch, applies its factor and
    never removes it. A ConstantLR that should lower the run's last epochs misses the very last one.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        param_scheduler = [dict(type='LinearLR', start_factor=0.001, end=1)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        param_scheduler = [
            dict(type='LinearLR', start_factor=0.001, end=1, convert_to_iter_based=True)]
    """
    entries = settings_of(plan).entries
    is_reset = any(entry.kind in ("OneCycle", "CosineRestart") for entry in entries)
    for entry in entries:
        end = entry.end
        factor = entry.arguments.get("start_factor", entry.arguments.get("factor"))
        if factor in (None, entry.arguments.get("end_factor", 1)) or entry.converted or not end:
            continue
        if end - entry.begin == 1 and (entry.horizon is None or end < entry.horizon):
            yield from _report_single_step(entry, factor, is_reset=is_reset)
        elif entry.kind == "Constant" and entry.by_epoch and entry.horizon == end > entry.begin + 1:
            key = f"{entry.key}.end"
            message = f"{entry.title} removes its factor of {factor:.4g} for the last epoch"
            remedy = f"to keep it, set end={end + 1:.12g}"
            proposal = Proposal({key: int(end) + 1})
            yield warning(key, message, remedy, proposal=proposal, on_curve=True)


def _report_single_step(
    entry: SchedulerEntry, factor: float, *, is_reset: bool
) -> Iterator[Problem]:
    """Report a scheduler of one step, whose factor stays on the rate.

    `is_reset` says that another scheduler later sets the rate anew, which limits the harm.
    """
    key = f"{entry.key}.end"
    message = (
        f"{entry.title} is one {entry.unit} long, so it applies its factor of "
        f"{factor:.4g} and never removes it"
    )
    remedy = "lengthen it"
    proposal = None
    if entry.by_epoch:
        remedy = "add convert_to_iter_based=True"
        proposal = Proposal({f"{entry.key}.convert_to_iter_based": True})
    if entry.is_warmup and not is_reset:
        yield error(key, message, remedy, proposal=proposal)
    elif entry.kind == "Linear":
        yield warning(key, message, remedy, proposal=proposal, on_curve=True)


def milestone_misplaced(plan: Plan[Settings]) -> Iterator[Problem]:
    """A milestone of MultiStepLR never fires, or fires later than its number suggests.

    Milestones count from the scheduler's `begin`, not from the start of the run. One fires only
    if it is a whole number of steps and lies before `end`, which does not move with `max_epochs`.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=36)
        param_scheduler = [dict(type='MultiStepLR', milestones=[28, 34], end=24)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=36)
        param_scheduler = [dict(type='MultiStepLR', milestones=[28, 34], end=36)]
    """
    loop = settings_of(plan).loop
    for entry in settings_of(plan).entries:
        never_steps = entry.ticks_by_epoch and not loop.by_epoch
        if entry.arguments.get("milestones") and entry.end and not never_steps:
            yield from _check_milestones(plan, entry, entry.end)


def _check_milestones(plan: Plan[Settings], entry: SchedulerEntry, end: float) -> Iterator[Problem]:
    """Report a MultiStepLR's milestones if they lie past `end`, between steps, or after `begin`."""
    key = f"{entry.key}.milestones"
    steps = entry.arguments["milestones"]
    begin = entry.begin
    horizon = entry.horizon
    # Those beyond the run's end are milestone-never-reached's.
    due = [step for step in steps if begin or not horizon or step < horizon]
    stop = min(end, horizon or end)
    ticks_per_unit = settings_of(plan).loop.per_epoch if entry.converted else 1
    late = [step for step in due if begin + step >= stop]
    fractional = [step for step in due if ticks_per_unit and step * ticks_per_unit % 1]
    origin = f"milestones count from begin={format_number(begin)}"
    remedy, proposal = _propose_whole_run(entry)
    if late:
        what_ends = "run" if horizon and horizon <= end else "scheduler"
        message = f"the {what_ends} ends at {entry.unit} {format_number(stop)}"
        yield warning(
            key,
            f"{message} and {origin}" if begin else message,
            remedy,
            effect=_describe_lost(late, steps),
            proposal=proposal,
            related=plan.tree.label(f"{entry.key}.end", "the scheduler ends here"),
            on_curve=True,
        )
    elif fractional:
        unit = "iteration" if entry.converted else entry.unit
        message = f"milestones must fall on a whole {unit}, so {_describe_lost(fractional, steps)}"
        yield warning(key, message, "write whole numbers", on_curve=True)
    elif begin > 0:
        real_steps = shorten(join_words(format_number(begin + step) for step in steps))
        message = f"{origin}, so the rate drops after {entry.unit} {real_steps}"
        yield note(key, message, remedy, proposal=proposal)


def _propose_whole_run(entry: SchedulerEntry) -> tuple[str, Proposal | None]:
    """Give a remedy that makes a scheduler last from 0 to the run's end, in words and as data."""
    remedy = "move end to the end of the run, or delete it"
    new_values: dict[str, float] = {}
    if entry.begin:
        begin = format_number(entry.begin)
        remedy = f"if they count from the run's start, subtract {begin} or set begin=0"
        new_values[f"{entry.key}.begin"] = 0
    if entry.horizon and (entry.end or 0) < entry.horizon:
        new_values[f"{entry.key}.end"] = math.ceil(entry.horizon)
    return remedy, Proposal(new_values) if new_values else None


def _describe_lost(lost: list[float], milestones: list[float]) -> str:
    """Say that the `lost` milestones never fire, and whether any of the others is left."""
    verb = "never fires" if len(lost) == 1 else "never fire"
    clause = f"{shorten(join_words(map(format_number, lost)))} {verb}"
    return f"{clause}: no decay is left" if lost == milestones else clause


def cosine_rebounds(plan: Plan[Settings]) -> Iterator[Problem]:
    """A cosine goes on past its `T_max`, where it turns and climbs again.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=24)
        param_scheduler = [dict(type='CosineAnnealingLR', T_max=12)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=24)
        param_scheduler = [dict(type='CosineAnnealingLR', T_max=24)]
    """
    for entry in settings_of(plan).entries:
        period = entry.arguments.get("T_max")
        key = f"{entry.key}.T_max"
        if not (period and entry.end and entry.horizon):
            continue
        width = min(entry.end, entry.horizon) - entry.begin
        # By then it has come back by 1% of its height.
        if (width - 1 if entry.ticks_by_epoch else width) > 1.064 * period > 0:
            yield warning(
                key,
                f"{entry.title} runs for {format_count(width, entry.unit)} "
                f"and turns back after its T_max of {format_number(period)}",
                f"set T_max={width:.12g}, or end={entry.begin + period:.12g} to stay at eta_min",
                proposal=Proposal({key: width if width % 1 else int(width)}),
                on_curve=True,
            )


def momentum_reaches_one(plan: Plan[Settings]) -> Iterator[Problem]:
    """A momentum scheduler heads for 1, where the optimizer no longer takes in new gradients.

    `eta_min` is an absolute value. MMDetection3D's cyclic schedule gives it the ratios of mmcv 1.x,
    so Adam's β1 goes from 0.95 to 0.8947 and then to 1, where 0.85 and 0.95 were meant.

    Example:
        param_scheduler = [dict(type='CosineAnnealingMomentum', eta_min=1)]

    Instead:
        param_scheduler = [dict(type='CosineAnnealingMomentum', eta_min=0.95)]
    """
    optimizer = settings_of(plan).optimizer
    name = optimizer.momentum_name if optimizer else "momentum"
    start = optimizer.momentum if optimizer else None
    for entry in settings_of(plan).of(MOMENTUM):
        key = f"{entry.key}.eta_min"
        target = entry.arguments.get("eta_min") or 0
        if target >= 1:
            message = (
                f"eta_min is a value, not a ratio, so {name} heads for {format_number(target)}"
            )
            remedy = "write the momentum itself"
            change = None
            if start and target == 1:
                message += f", not back to {start:g}"
                remedy += f": eta_min={start:g}"
                change = Proposal({key: start})
            yield warning(key, message, remedy, proposal=change, on_curve=True)


RULES = (
    scheduler_never_steps,
    warmup_counts_epochs,
    factor_mistimed,
    milestone_misplaced,
    cosine_rebounds,
    momentum_reaches_one,
)
