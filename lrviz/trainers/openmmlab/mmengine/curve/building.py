"""From a run's settings to its curves, also across a resume."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.schedule import Curve, Epochs, Schedule
from lrviz.trainers.common import Kind, Length, Problem, Resume, crash
from lrviz.trainers.common.rules.kinds import cannot_simulate, invalid_value
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    LR,
    MOMENTUM,
    SCHEDULERS,
    WEIGHT_DECAY,
    YOLOV5,
    SchedulerEntry,
    Settings,
    TrainLoop,
    YoloHook,
)
from lrviz.trainers.openmmlab.mmengine.curve import cycles, mmyolo, schedulers
from lrviz.trainers.openmmlab.mmengine.curve.schedulers import Poly
from lrviz.trainers.openmmlab.mmengine.curve.stepping import (
    MOST_TABULATED,
    Breakdown,
    TooIntricate,
    Track,
    Walk,
)
from lrviz.words import format_count

# By MMEngine's name for the class, without its ending such as LR or Momentum.
KINDS: dict[str, type[schedulers.Scheduler]] = {
    "Linear": schedulers.LinearScheduler,
    "Constant": schedulers.ConstantScheduler,
    "QuadraticWarmup": schedulers.QuadraticWarmup,
    "Step": schedulers.StepScheduler,
    "MultiStep": schedulers.MultiStep,
    "Exponential": schedulers.Exponential,
    "Poly": schedulers.Poly,
    "CosineAnnealing": cycles.CosineAnnealing,
    "CosineRestart": cycles.CosineRestart,
    "OneCycle": cycles.OneCycle,
}
_DURATIONS = ("T_max", "step_size", "milestones", "periods", "total_steps")


class _Value(NamedTuple):
    """One value of one parameter group."""

    target: str
    base: float  # in the first launch's config
    is_bias: bool = False  # of the group that YOLOv5's hook warms up from above


def build(settings: Settings, _: Length, resume: Resume[Settings] | None) -> Schedule | Problem:
    """Build the run's schedule. Without `resume`, a resumed run gives its first launch's.

    The settings hold their own length, since a checkpoint's schedulers keep the one they had.
    """
    if settings.restored and not resume:
        return build_schedule(settings.restored.first)
    return build_schedule(settings)


def build_schedule(settings: Settings) -> Schedule | Problem:
    """Build the curves of all values and parameter groups, or say why there are none."""
    origin = settings.origin
    optimizer = origin.optimizer
    if optimizer is None:
        return cannot_simulate("", "the config does not name its rate")
    try:
        bases = _list_drawn_bases(settings)
        curves = {target: build_curve(settings, target, base) for target, base in bases.items()}
        groups = {
            name: build_curve(settings, LR, rate) for name, rate in origin.groups.drawn.items()
        }
        group_keys = dict(origin.groups.keys)
        if settings.hook and settings.hook.has_biases:
            group_keys["bias"] = "the hook's warmup_bias_lr"
            groups["bias"] = build_curve(settings, LR, optimizer.rate, is_bias=True)
    except Breakdown as breakdown:
        return _describe_breakdown(settings, breakdown)
    except mmyolo.EmptyPhase as empty:
        message = f"the hook divides by the length of its {empty.name}, which has no iterations"
        when = _describe_moment(empty.iteration)
        return invalid_value(empty.key, message, "set it higher", when=when)
    except TooIntricate:
        message = f"the schedulers overlap or turn for more than {MOST_TABULATED:,} iterations"
        return cannot_simulate(SCHEDULERS, message, "check --samples and each by_epoch")
    return Schedule(
        lr=curves[LR],
        momentum=curves.get(MOMENTUM),
        epochs=_lay_out_epochs(settings),
        momentum_name=optimizer.momentum_name,
        groups=groups,
        by_epoch=settings.loop.by_epoch,
        weight_decay=curves.get(WEIGHT_DECAY),
        group_keys=group_keys,
    )


def _list_bases(settings: Settings) -> dict[str, float]:
    """Give the rate, the momentum and the weight decay that the optimizer is built with."""
    bases: dict[str, float | None] = {}
    if settings.optimizer:
        bases[LR] = settings.optimizer.rate
        bases[MOMENTUM] = settings.optimizer.momentum
    bases[WEIGHT_DECAY] = settings.weight_decay
    return {target: base for target, base in bases.items() if base is not None}


def _list_drawn_bases(settings: Settings) -> dict[str, float]:
    """Give the first launch's starting values, with the weight decay only if that is scheduled."""
    bases = _list_bases(settings.origin)
    if not (settings.moves_decay or settings.origin.moves_decay):
        bases.pop(WEIGHT_DECAY, None)
    return bases


def build_curve(settings: Settings, target: str, base: float, *, is_bias: bool = False) -> Curve:
    """Build this launch's curve of a rate, momentum or weight decay that started at `base`."""
    start = settings.restored.iteration if settings.restored else 0
    iterations = range(start, _find_stop(settings))
    return _build_part(settings, _Value(target, base, is_bias), iterations)


def _build_part(settings: Settings, value: _Value, iterations: range) -> Curve:
    """Build a value's curve over some iterations, the first of which is the launch's first."""
    hook = _find_hook(settings, value.target)
    first_value = _find_first_value(settings, value)
    if hook is None:
        walk = _make_walk(settings, value.target, value.base)
        return walk.curve(iterations.start, iterations.stop, first_value)
    per_epoch = settings.loop.per_epoch or 1
    if hook.name != YOLOV5:
        base = _apply_scale(settings.origin, LR, value.base)
        return mmyolo.build_ppyoloe_rate(hook, base, per_epoch, iterations)
    if value.target == MOMENTUM:
        warmup = hook.warmup(per_epoch)
        return mmyolo.build_yolov5_momentum(hook, value.base, warmup, iterations, first_value)
    return _make_yolov5_rate(settings, hook, value).curve(iterations, first_value)


def _find_hook(settings: Settings, target: str) -> YoloHook | None:
    """Find MMYOLO's hook if it sets this value. YOLOv5's moves a momentum, but not Adam's betas."""
    hook = settings.hook
    if hook and hook.name == YOLOV5 and target == MOMENTUM:
        optimizer = settings.optimizer
        return hook if optimizer and optimizer.momentum_key == "momentum" else None
    return hook if target == LR else None


def _make_yolov5_rate(settings: Settings, hook: YoloHook, value: _Value) -> mmyolo.Yolov5Rate:
    """Set up the rate of one parameter group under YOLOv5's hook."""
    return mmyolo.Yolov5Rate(
        hook,
        base=_apply_scale(settings.origin, LR, value.base),
        first=hook.warmup_bias_lr if value.is_bias else 0.0,
        warmup=hook.warmup(settings.loop.per_epoch or 1),
        walk=_make_walk(settings, LR, value.base),
    )


def check_final_step(settings: Settings) -> Iterator[Problem]:
    """Report a scheduler that crashes on its step after the last batch. The curve stays whole."""
    try:
        for target, base in _list_drawn_bases(settings).items():
            _make_walk(settings, target, base).step(base, _find_stop(settings))
    except Breakdown as breakdown:
        # Past its range PolyLR gives a complex rate, which only a further batch would die of.
        is_complex = (
            isinstance(breakdown.track.scheduler, Poly) and type(breakdown.cause) is ValueError
        )
        if not is_complex and isinstance(build_schedule(settings), Schedule):
            yield _describe_breakdown(settings, breakdown)._replace(blocks=False)


def _find_stop(settings: Settings) -> int:
    """Give the iteration after the run's last."""
    return _lay_out_epochs(settings).start_of(settings.loop.epochs or 0)


def _lay_out_epochs(settings: Settings) -> Epochs:
    """Give the epochs' length, and their shift if the first launch had epochs of another length."""
    loop = settings.loop
    restored = settings.restored
    length = (loop.per_epoch if loop.by_epoch else loop.extent) or 1
    if restored and loop.by_epoch:
        return Epochs(length, restored.epochs * length - restored.iteration)
    return Epochs(length)


def _make_walk(settings: Settings, target: str, base: float) -> Walk:
    """Collect the schedulers that edit a value in this launch, with those of its checkpoint.

    Runner.resume replaces the optimizer's state and, position by position, all settings of the
    schedulers. Only one that the first launch did not have keeps its own, and counts from there.
    """
    scaled = _apply_scale(settings, target, base)
    restored = settings.restored
    if restored is None:
        return Walk(list(list_tracks(settings, target, scaled)), _lay_out_epochs(settings), scaled)
    earlier = _make_walk(restored.first, target, base)
    tracks = [track for track in earlier.tracks if track.position < len(settings.classes)]
    # A new scheduler is built from this config's starting value.
    new_base = _list_bases(settings).get(target)
    old_base = _list_bases(settings.origin).get(target)
    ratio = new_base / old_base if new_base is not None and old_base else 1
    for track in list_tracks(settings, target, scaled * ratio):
        if track.position >= len(restored.first.classes):
            finished = restored.epochs if track.by_epoch else restored.iteration
            tracks.append(track._replace(first=track.first + finished))
    return Walk(tracks, _lay_out_epochs(settings), earlier.base)


def _find_first_value(settings: Settings, value: _Value) -> float:
    """Give what the optimizer holds for the launch's first batch.

    After a resume that is the checkpoint's value or, if that was not read, the first launch's.
    """
    scaled = _apply_scale(settings, value.target, value.base)
    restored = settings.restored
    if not (restored and restored.has_optimizer):  # as the schedulers' construction leaves it
        tracks = list(list_tracks(settings, value.target, scaled))
        return Walk(tracks, Epochs(1), scaled).step(scaled, 0)
    first = restored.first
    earlier = _make_walk(first, value.target, value.base)
    saved_values = [
        saved.current
        for saved in restored.values
        if saved.target == value.target and math.isclose(saved.initial, earlier.base)
    ]
    if saved_values:
        return saved_values[-1] if value.is_bias else saved_values[0]
    start = restored.iteration
    earlier_start = min(first.restored.iteration, start) if first.restored else 0
    if not first.loop.by_epoch:  # its one epoch ends after the last checkpoint is saved
        earlier = replace(earlier, epochs=Epochs(start + 1))
    hook = _find_hook(first, value.target)
    try:
        if hook and earlier_start < start:
            return _find_value_left_by_hook(first, hook, value, range(earlier_start, start))
        return earlier.curve(earlier_start, start + 1, _find_first_value(first, value)).at(start)
    except (Breakdown, mmyolo.EmptyPhase):
        raise LrvizError("the first launch crashes before it saves that checkpoint") from None


def _find_value_left_by_hook(
    settings: Settings, hook: YoloHook, value: _Value, iterations: range
) -> float:
    """Give the value that a launch with MMYOLO's hook saves after these iterations."""
    trained = _build_part(settings, value, iterations)
    if hook.name != YOLOV5 or value.target != LR:
        return trained.at(iterations.stop - 1)
    epochs = _lay_out_epochs(settings)
    ends_epoch = settings.loop.by_epoch and epochs.position(iterations.stop) % 1 == 0
    return _make_yolov5_rate(settings, hook, value).find_rate_after(trained, ends_epoch=ends_epoch)


def _apply_scale(settings: Settings, target: str, base: float) -> float:
    """Multiply a rate by auto_scale_lr's factor. A momentum or a weight decay stays as it is."""
    return base * settings.scale if target == LR else base


def list_tracks(settings: Settings, target: str, base: float) -> Iterator[Track]:
    """Build each scheduler that edits `target`, with the steps on which it acts.

    `base` is the value before any of them has touched it.
    """
    for entry in settings.of(target):
        begin, end = find_tick_range(entry, settings.loop)
        arguments = dict(entry.arguments)
        for name in _DURATIONS:
            if entry.converted and arguments.get(name):
                per_epoch = settings.loop.per_epoch or 1
                arguments[name] = _convert_to_iterations(arguments[name], per_epoch)
        scheduler = KINDS[entry.kind](end - begin, base, **arguments)
        first = max(0, math.ceil(begin))
        ticks = max(0, math.ceil(end) - first)
        if not settings.is_stepped:  # it still takes the step of its construction
            ticks = 0 if first else 1
        yield Track(entry.position, scheduler, entry.ticks_by_epoch, first, ticks)
        if entry.kind == "OneCycle":  # it replaces initial_lr, where later schedulers find the base
            base = arguments["eta_max"] / arguments["div_factor"]


def _convert_to_iterations(epochs: float | list[float], per_epoch: int) -> float | list[float]:
    if isinstance(epochs, list):
        return [epoch * per_epoch for epoch in epochs]
    return epochs * per_epoch


def find_tick_range(entry: SchedulerEntry, loop: TrainLoop) -> tuple[float, float]:
    """Give a scheduler's `begin` and `end` in its own steps, after any convert_to_iter_based."""
    ticks_per_unit = (loop.per_epoch or 1) if entry.converted else 1
    begin = entry.begin * ticks_per_unit
    end = (entry.end or 0) * ticks_per_unit
    is_rounded = entry.converted and entry.kind != "QuadraticWarmup"
    return (int(begin), int(end)) if is_rounded else (begin, end)


def _describe_breakdown(settings: Settings, breakdown: Breakdown) -> Problem:
    """Turn a scheduler's exception into a problem at the argument that has caused it."""
    cause = breakdown.cause
    entries = (*settings.origin.entries, *settings.entries)
    entry = next(entry for entry in entries if entry.position == breakdown.track.position)
    if isinstance(cause, OverflowError):
        return cannot_simulate(entry.key, f"{entry.title} overflows", "check its factors")
    if isinstance(cause, ZeroDivisionError) or entry.arguments.get("power", 1) < 0:
        argument = KINDS[entry.kind].divisor
    elif isinstance(cause, cycles.TooManySteps):
        argument = "total_steps"
    else:
        argument = "end"
    return scheduler_breaks_down(entry, argument, _describe_moment(breakdown.iteration))


def _describe_moment(iteration: int) -> str:
    """Say when a crash at this iteration comes, to complete "the trainer crashes …"."""
    return f"after {format_count(iteration, 'iteration')}" if iteration else "at start"


@Kind
def scheduler_breaks_down(entry: SchedulerEntry, argument: str, when: str) -> Problem:
    """A scheduler raises an error while the run is under way.

    The scheduler divides by `start_factor` on its second step, and by `factor` on its last, so
    neither may be 0. OneCycleLR refuses to step past `total_steps`.

    Example:
        train_cfg = dict(by_epoch=False, max_iters=9000)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [dict(type='LinearLR', start_factor=0, by_epoch=False, end=500)]

    Instead:
        train_cfg = dict(by_epoch=False, max_iters=9000)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [dict(type='LinearLR', start_factor=0.001, by_epoch=False, end=500)]
    """
    key = f"{entry.key}.{argument}"
    fault = f"divides by zero with this {argument}"
    remedy = "change it a little"
    proposal = None
    if argument == "total_steps":
        fault = "steps past its total_steps"
        remedy = "delete it, or set end to the same"
        proposal = Proposal({key: None})
    elif argument == "end":
        fault = "leaves its formula's range"
        remedy = "make begin and end whole numbers"
    elif argument == "power":
        remedy = "set it above 0"
    elif entry.arguments.get(argument) == 0:
        fault = f"divides by its {argument} of 0"
        remedy = "set it above 0"
        if argument.endswith("factor"):
            remedy += ", such as 0.001"
            proposal = Proposal({key: 0.001})
    return crash(key, f"{entry.title} {fault}", remedy, when=when, proposal=proposal)


def foresee_breakdowns(settings: Settings) -> Iterator[Problem]:
    """Report the schedulers' crashes that show in their arguments alone.

    This is for a run that cannot be stepped through, as without --samples.
    """
    if not settings.is_stepped:
        return
    for entry in settings.entries:
        if entry.reach <= 0 or (entry.ticks_by_epoch and not settings.loop.by_epoch):
            continue  # it takes no step
        arguments = entry.arguments
        is_sized = bool(entry.end and entry.horizon)
        ends_within_run = entry.end and entry.horizon and entry.end <= entry.horizon
        has_last_step = entry.converted or entry.reach % 1 == 0
        if arguments.get("start_factor") == 0 and (entry.begin == 0 or is_sized):
            yield scheduler_breaks_down(entry, "start_factor", "on its next step")
        elif arguments.get("factor") == 0 and ends_within_run and has_last_step:
            yield scheduler_breaks_down(entry, "factor", "on its last step")
        elif is_sized and entry.reach > (arguments.get("total_steps") or math.inf):
            yield scheduler_breaks_down(entry, "total_steps", "there")
