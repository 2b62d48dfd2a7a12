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
    """The settings hold their length, since a checkpoint's schedulers keep the one they had.

    Without `resume`, those of a resumed run give the course that its first launch had planned.
    """
    return schedule_of(settings.restored.first if settings.restored and not resume else settings)


def schedule_of(settings: Settings) -> Schedule | Problem:
    origin, optimizer = settings.origin, settings.origin.optimizer
    if optimizer is None:
        return cannot_simulate("", "the config does not name its rate")
    try:
        curves = {
            target: curve(settings, target, base) for target, base in _drawn(settings).items()
        }
        groups = {name: curve(settings, LR, rate) for name, rate in origin.groups.drawn.items()}
        group_keys = dict(origin.groups.keys)
        if settings.hook and settings.hook.has_biases:
            group_keys["bias"] = "the hook's warmup_bias_lr"
            groups["bias"] = curve(settings, LR, optimizer.rate, is_bias=True)
    except Breakdown as breakdown:
        return _problem(settings, breakdown)
    except mmyolo.EmptyPhase as empty:
        message = f"the hook divides by the length of its {empty.name}, which has no iterations"
        return invalid_value(empty.key, message, "set it higher", when=_when(empty.iteration))
    except TooIntricate:
        message = f"the schedulers overlap or turn for more than {MOST_TABULATED:,} iterations"
        return cannot_simulate(SCHEDULERS, message, "check --samples and each by_epoch")
    return Schedule(
        curves[LR],
        curves.get(MOMENTUM),
        _epochs(settings),
        optimizer.momentum_name,
        groups,
        settings.loop.by_epoch,
        weight_decay=curves.get(WEIGHT_DECAY),
        group_keys=group_keys,
    )


def _bases(settings: Settings) -> dict[str, float]:
    """What the optimizer starts with."""
    optimizer = settings.optimizer
    own = {LR: optimizer.rate, MOMENTUM: optimizer.momentum} if optimizer else {}
    bases = {**own, WEIGHT_DECAY: settings.weight_decay}
    return {target: base for target, base in bases.items() if base is not None}


def _drawn(settings: Settings) -> dict[str, float]:
    """The first launch's bases of the values that have a curve."""
    is_moved = settings.moves_decay or settings.origin.moves_decay
    bases = _bases(settings.origin).items()
    return {target: base for target, base in bases if is_moved or target != WEIGHT_DECAY}


def curve(settings: Settings, target: str, base: float, *, is_bias: bool = False) -> Curve:
    """The course of a value for which the first launch's config has `base`."""
    start = settings.restored.iteration if settings.restored else 0
    return _curve(settings, _Value(target, base, is_bias), range(start, _stop(settings)))


def _curve(settings: Settings, value: _Value, span: range) -> Curve:
    """Give the value over some iterations, from the launch's first on."""
    hook, held = _hook_for(settings, value.target), _first_value(settings, value)
    if hook is None:
        return _walk(settings, value.target, value.base).curve(span.start, span.stop, held)
    length = settings.loop.per_epoch or 1
    if hook.name != YOLOV5:
        return mmyolo.ppyoloe_rate(hook, _scaled(settings.origin, LR, value.base), length, span)
    if value.target == MOMENTUM:
        return mmyolo.yolov5_momentum(hook, value.base, hook.warmup(length), span, held)
    return _yolov5_rate(settings, hook, value).curve(span, held)


def _hook_for(settings: Settings, target: str) -> YoloHook | None:
    """Find the hook that sets this value. YOLOv5's moves a momentum, but not Adam's betas."""
    hook, optimizer = settings.hook, settings.optimizer
    if hook and hook.name == YOLOV5 and target == MOMENTUM:
        return hook if optimizer and optimizer.momentum_key == "momentum" else None
    return hook if target == LR else None


def _yolov5_rate(settings: Settings, hook: YoloHook, value: _Value) -> mmyolo.Yolov5Rate:
    return mmyolo.Yolov5Rate(
        hook,
        base=_scaled(settings.origin, LR, value.base),
        first=hook.warmup_bias_lr if value.is_bias else 0.0,
        warmup=hook.warmup(settings.loop.per_epoch or 1),
        walk=_walk(settings, LR, value.base),
    )


def last_breakdown(settings: Settings) -> Iterator[Problem]:
    """The schedulers tick after the last batch too. A crash there leaves the curve whole."""
    try:
        for target, base in _drawn(settings).items():
            _walk(settings, target, base).step(base, _stop(settings))
    except Breakdown as breakdown:
        # Past its range PolyLR gives a complex rate, which only a further batch would die of.
        is_complex = (
            isinstance(breakdown.track.scheduler, Poly) and type(breakdown.cause) is ValueError
        )
        if not is_complex and isinstance(schedule_of(settings), Schedule):
            yield _problem(settings, breakdown)._replace(blocks=False)


def _stop(settings: Settings) -> int:
    return _epochs(settings).start_of(settings.loop.epochs or 0)


def _epochs(settings: Settings) -> Epochs:
    loop, restored = settings.loop, settings.restored
    length = (loop.per_epoch if loop.by_epoch else loop.extent) or 1
    if restored and loop.by_epoch:
        return Epochs(length, restored.epochs * length - restored.iteration)
    return Epochs(length)


def _walk(settings: Settings, target: str, base: float) -> Walk:
    """The schedulers in force.

    Runner.resume replaces the optimizer's state and, position by position, all settings of the
    schedulers. Only one that the first launch did not have keeps its own, and counts from there.
    """
    scaled, restored = _scaled(settings, target, base), settings.restored
    if restored is None:
        return Walk(list(tracks(settings, target, scaled)), _epochs(settings), scaled)
    earlier = _walk(restored.first, target, base)
    kept = [track for track in earlier.tracks if track.position < len(settings.classes)]
    # A new scheduler is built from this config's starting value.
    own, old = _bases(settings).get(target), _bases(settings.origin).get(target)
    rebased = own / old if own is not None and old else 1
    added = [
        track._replace(
            first=track.first + (restored.epochs if track.by_epoch else restored.iteration)
        )
        for track in tracks(settings, target, scaled * rebased)
        if track.position >= len(restored.first.classes)
    ]
    return Walk(kept + added, _epochs(settings), earlier.base)


def _first_value(settings: Settings, value: _Value) -> float:
    """What the optimizer holds for the launch's first batch."""
    target, base, is_bias = value
    scaled, restored = _scaled(settings, target, base), settings.restored
    if not (restored and restored.has_optimizer):  # as the schedulers' construction leaves it
        return Walk(list(tracks(settings, target, scaled)), Epochs(1), scaled).step(scaled, 0)
    first, start = restored.first, restored.iteration
    earlier = _walk(first, target, base)
    saved = [
        now
        for name, initial, now in restored.values
        if name == target and math.isclose(initial, earlier.base)
    ]
    if saved:
        return saved[-1] if is_bias else saved[0]
    began = min(first.restored.iteration, start) if first.restored else 0
    if not first.loop.by_epoch:  # its one epoch ends after the last checkpoint is saved
        earlier = replace(earlier, epochs=Epochs(start + 1))
    try:
        if (hook := _hook_for(first, target)) and began < start:
            return _left_by_hook(first, hook, value, range(began, start))
        return earlier.curve(began, start + 1, _first_value(first, value)).at(start)
    except (Breakdown, mmyolo.EmptyPhase):
        raise LrvizError("the first launch crashes before it saves that checkpoint") from None


def _left_by_hook(settings: Settings, hook: YoloHook, value: _Value, span: range) -> float:
    """Give the value that a launch with this hook saves after these iterations."""
    course = _curve(settings, value, span)
    if hook.name != YOLOV5 or value.target != LR:
        return course.at(span.stop - 1)
    ends_epoch = settings.loop.by_epoch and _epochs(settings).position(span.stop) % 1 == 0
    return _yolov5_rate(settings, hook, value).left_by(course, ends_epoch=ends_epoch)


def _scaled(settings: Settings, target: str, base: float) -> float:
    return base * settings.scale if target == LR else base


def tracks(settings: Settings, target: str, base: float) -> Iterator[Track]:
    for entry in settings.of(target):
        begin, end = span(entry, settings.loop)
        arguments = dict(entry.arguments)
        for name in _DURATIONS if entry.converted else ():
            if value := arguments.get(name):
                arguments[name] = _in_iterations(value, settings.loop.per_epoch or 1)
        scheduler = KINDS[entry.kind](end - begin, base, **arguments)
        first = max(0, math.ceil(begin))
        ticks = max(0, math.ceil(end) - first)
        if not settings.is_stepped:  # it still takes the step of its construction
            ticks = 0 if first else 1
        yield Track(entry.position, scheduler, entry.ticks_by_epoch, first, ticks)
        if entry.kind == "OneCycle":  # it replaces initial_lr, where later schedulers find the base
            base = arguments["eta_max"] / arguments["div_factor"]


def _in_iterations(epochs: float | list[float], length: int) -> float | list[float]:
    return [each * length for each in epochs] if isinstance(epochs, list) else epochs * length


def span(entry: SchedulerEntry, loop: TrainLoop) -> tuple[float, float]:
    """`begin` and `end` in the scheduler's ticks."""
    length = loop.per_epoch or 1 if entry.converted else 1
    begin, end = entry.begin * length, (entry.end or 0) * length
    is_rounded = entry.converted and entry.kind != "QuadraticWarmup"
    return (int(begin), int(end)) if is_rounded else (begin, end)


def _problem(settings: Settings, breakdown: Breakdown) -> Problem:
    position, cause = breakdown.track.position, breakdown.cause
    entries = (*settings.origin.entries, *settings.entries)
    entry = next(entry for entry in entries if entry.position == position)
    if isinstance(cause, OverflowError):
        return cannot_simulate(entry.key, f"{entry.title} overflows", "check its factors")
    name = "total_steps" if isinstance(cause, cycles.TooManySteps) else "end"
    if isinstance(cause, ZeroDivisionError) or entry.arguments.get("power", 1) < 0:
        name = KINDS[entry.kind].divisor
    return scheduler_breaks_down(entry, name, _when(breakdown.iteration))


def _when(iteration: int) -> str:
    return f"after {format_count(iteration, 'iteration')}" if iteration else "at start"


@Kind
def scheduler_breaks_down(entry: SchedulerEntry, name: str, when: str) -> Problem:
    """A scheduler raises an error while the run is under way.

    A `start_factor` of 0 is divided by on the scheduler's second step, and a `factor` of 0 on its
    last. OneCycleLR refuses to step past `total_steps`.

    Example:
        train_cfg = dict(by_epoch=False, max_iters=9000)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [dict(type='LinearLR', start_factor=0, by_epoch=False, end=500)]

    Instead:
        train_cfg = dict(by_epoch=False, max_iters=9000)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [dict(type='LinearLR', start_factor=0.001, by_epoch=False, end=500)]
    """
    key, change = f"{entry.key}.{name}", None
    fault, remedy = f"divides by zero with this {name}", "change it a little"
    if name == "total_steps":
        fault, remedy = "steps past its total_steps", "delete it, or set end to the same"
        change = Proposal({key: None})
    elif name == "end":
        fault, remedy = "leaves its formula's range", "make begin and end whole numbers"
    elif name == "power":
        remedy = "set it above 0"
    elif entry.arguments.get(name) == 0:
        fault, remedy = f"divides by its {name} of 0", "set it above 0"
        if name.endswith("factor"):
            remedy, change = f"{remedy}, such as 0.001", Proposal({key: 0.001})
    return crash(key, f"{entry.title} {fault}", remedy, when=when, proposal=change)


def foreseen_breakdowns(settings: Settings) -> Iterator[Problem]:
    """The plain cases, for a run that cannot be stepped through, as without --samples."""
    for entry in settings.entries if settings.is_stepped else ():
        given, end, horizon = entry.arguments, entry.end, entry.horizon
        is_sized = bool(end and horizon)
        has_last_step = entry.converted or entry.reach % 1 == 0
        if entry.reach <= 0 or (entry.ticks_by_epoch and not settings.loop.by_epoch):
            continue
        if given.get("start_factor") == 0 and (entry.begin == 0 or is_sized):
            yield scheduler_breaks_down(entry, "start_factor", "on its next step")
        elif given.get("factor") == 0 and end and horizon and end <= horizon and has_last_step:
            yield scheduler_breaks_down(entry, "factor", "on its last step")
        elif is_sized and entry.reach > (given.get("total_steps") or math.inf):
            yield scheduler_breaks_down(entry, "total_steps", "there")
