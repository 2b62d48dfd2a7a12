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

    An iteration loop is one long epoch, so a scheduler that counts epochs stands still in it, and
    `by_epoch` is True by default. A scheduler may also begin only after the run's end, or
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
    yield from _overruled_by_hook(plan)
    for entry in settings.entries:
        loop = plan.tree.label(settings.loop.key, "the run's length")
        if entry.ticks_by_epoch and not settings.loop.by_epoch:
            key = f"{entry.key}.by_epoch"
            yield (error if entry.is_warmup else warning)(
                key,
                f"{entry.title} counts epochs, so it never steps in an iteration loop"
                + (": the warm-up never ends" if entry.is_warmup else ""),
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
            remedy = "schedulers do not move with the run's length: set begin and end anew"
            yield warning(f"{entry.key}.begin", message, remedy, related=loop, on_curve=True)


def _overruled_by_hook(plan: Plan[Settings]) -> Iterator[Problem]:
    settings = settings_of(plan)
    hook = settings.hook
    if hook is None:
        return
    if hook.name == YOLOV5 and not settings.loop.by_epoch:
        message = f"{hook.name} lowers the rate after each epoch, so never in an iteration loop"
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
        end, horizon = entry.end, entry.horizon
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
                f"the warm-up lasts {format_count(end, 'epoch')} and the run only {format_number(horizon)}",
                remedy,
                effect="it never ends",
                proposal=Proposal(change),
                related=plan.tree.label(settings.loop.key, "the run ends here"),
            )


def factor_mistimed(plan: Plan[Settings]) -> Iterator[Problem]:
    """LinearLR and ConstantLR take their factor off on their last step, which is `end - 1`.

    So one that is a single step long, such as a warm-up of one epoch, applies its factor and never
    removes it. And a ConstantLR that is to lower the run's last epochs leaves out the very last.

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
        end, horizon, given = entry.end, entry.horizon, entry.arguments
        factor, key = given.get("start_factor", given.get("factor")), f"{entry.key}.end"
        if factor in (None, given.get("end_factor", 1)) or entry.converted or not end:
            continue
        if end - entry.begin == 1 and (horizon is None or end < horizon):
            message = (
                f"{entry.title} is one {entry.unit} long, so it applies its factor of "
                f"{factor:.4g} and never removes it"
            )
            remedy, change = "lengthen it", None
            if entry.by_epoch:
                remedy = "add convert_to_iter_based=True"
                change = Proposal({f"{entry.key}.convert_to_iter_based": True})
            if entry.is_warmup and not is_reset:
                yield error(key, message, remedy, proposal=change)
            elif entry.kind == "Linear":
                yield warning(key, message, remedy, proposal=change, on_curve=True)
        elif entry.kind == "Constant" and entry.by_epoch and horizon == end > entry.begin + 1:
            message = f"{entry.title} removes its factor of {factor:.4g} for the last epoch"
            remedy, change = f"to keep it, set end={end + 1:.12g}", Proposal({key: int(end) + 1})
            yield warning(key, message, remedy, proposal=change, on_curve=True)


def milestone_misplaced(plan: Plan[Settings]) -> Iterator[Problem]:
    """A milestone of MultiStepLR never fires, or fires later than it reads.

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
        steps, key = entry.arguments.get("milestones"), f"{entry.key}.milestones"
        horizon, end, begin = entry.horizon, entry.end, entry.begin
        if not (steps and end) or (entry.ticks_by_epoch and not loop.by_epoch):
            continue
        # Those beyond the run's end are milestone-never-reached's.
        due = [step for step in steps if begin or not horizon or step < horizon]
        stop, scale = min(end, horizon or end), loop.per_epoch if entry.converted else 1
        shifted = f"milestones count from begin={format_number(begin)}"
        remedy, change = _realigned(entry)
        if late := [step for step in due if begin + step >= stop]:
            whose = "run" if horizon and horizon <= end else "scheduler"
            message = f"the {whose} ends at {entry.unit} {format_number(stop)}"
            yield warning(
                key,
                f"{message} and {shifted}" if begin else message,
                remedy,
                effect=_never(late, steps),
                proposal=change,
                related=plan.tree.label(f"{entry.key}.end", "the scheduler ends here"),
                on_curve=True,
            )
        elif scale and (odd := [step for step in due if step * scale % 1]):
            unit = "iteration" if entry.converted else entry.unit
            message = f"milestones must fall on a whole {unit}, so {_never(odd, steps)}"
            yield warning(key, message, "write whole numbers", on_curve=True)
        elif begin > 0:
            real = shorten(join_words(format_number(begin + step) for step in steps))
            message = f"{shifted}, so the rate drops after {entry.unit} {real}"
            yield note(key, message, remedy, proposal=change)


def _realigned(entry: SchedulerEntry) -> tuple[str, Proposal | None]:
    change: dict[str, float] = {f"{entry.key}.begin": 0} if entry.begin else {}
    if entry.horizon and (entry.end or 0) < entry.horizon:
        change[f"{entry.key}.end"] = math.ceil(entry.horizon)
    remedy = "move end to the end of the run, or delete it"
    if entry.begin:
        remedy = f"if they count from the run's start, subtract {format_number(entry.begin)} or set begin=0"
    return remedy, Proposal(change) if change else None


def _never(lost: list[float], steps: list[float]) -> str:
    verb = "never fires" if len(lost) == 1 else "never fire"
    said = f"{shorten(join_words(map(format_number, lost)))} {verb}"
    return f"{said}: no decay is left" if lost == steps else said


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
        period, key = entry.arguments.get("T_max"), f"{entry.key}.T_max"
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

    `eta_min` is an absolute value. The stock cyclic recipe gives it the ratios of mmcv 1.x, so
    Adam's β1 goes from 0.95 to 0.8947 and then to 1, where 0.85 and 0.95 were meant.

    Example:
        param_scheduler = [dict(type='CosineAnnealingMomentum', eta_min=1)]

    Instead:
        param_scheduler = [dict(type='CosineAnnealingMomentum', eta_min=0.95)]
    """
    optimizer = settings_of(plan).optimizer
    name, start = (optimizer.momentum_name, optimizer.momentum) if optimizer else ("momentum", None)
    for entry in settings_of(plan).of(MOMENTUM):
        key, target = f"{entry.key}.eta_min", entry.arguments.get("eta_min") or 0
        if target >= 1:
            message = (
                f"eta_min is a value and no ratio, so {name} heads for {format_number(target)}"
            )
            remedy, change = "write the momentum itself", None
            if start and target == 1:
                message += f", not back to {start:g}"
                remedy, change = f"{remedy}: eta_min={start:g}", Proposal({key: start})
            yield warning(key, message, remedy, proposal=change, on_curve=True)


RULES = (
    scheduler_never_steps,
    warmup_counts_epochs,
    factor_mistimed,
    milestone_misplaced,
    cosine_rebounds,
    momentum_reaches_one,
)
