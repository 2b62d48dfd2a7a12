"""From the hooks to the curves of a run."""

from functools import partial
from typing import NamedTuple

from lrviz import limits
from lrviz.schedule import WARM_UP, Constant, Curve, Epochs, Phase, Schedule, Shape, Stairs
from lrviz.trainers.common import Length, Problem, Resume
from lrviz.trainers.common.rules.kinds import cannot_simulate
from lrviz.trainers.openmmlab.config.optimizers import Groups, OptimizerSection
from lrviz.trainers.openmmlab.config.resuming import GPUS
from lrviz.trainers.openmmlab.mmcv.curve.policies import Count, UpdaterHook, policy_of
from lrviz.trainers.openmmlab.mmcv.curve.shapes import Warmed
from lrviz.trainers.openmmlab.mmcv.rules.problems import policy_runs_out


class Settings(NamedTuple):
    lr: float  # these three are what the hooks multiply, and what a checkpoint restores
    momentum: float | None
    groups: Groups
    lr_hook: UpdaterHook | None
    momentum_hook: UpdaterHook | None
    optimizer: OptimizerSection  # as written
    gpus: int | None  # None under mmcv 0.x, whose resume takes no account of them


def build(
    settings: Settings, length: Length, resume: Resume[Settings] | None
) -> Schedule | Problem:
    start, epochs = resume.start() if resume else 0, Epochs(length.per_epoch)
    if resume and length.by_epoch:
        # The runner rescales the count for other GPUs, though not for another batch on each.
        before = resume.checkpoint.saved.get(GPUS)
        if resume.checkpoint.iteration is None and resume.settings:
            before = resume.settings.gpus
        if before and settings.gpus:
            start = int(start * before / settings.gpus)
        epochs = resume.epochs(length.per_epoch, start)
    stop = epochs.start_of(length.epochs)
    for hook in (settings.lr_hook, settings.momentum_hook):
        if hook is None or hook.by_epoch:
            continue
        if (end := policy_of(hook).end(hook, length.total)) < stop:
            return policy_runs_out(hook, int(max(end, start)))
        if hook.arguments.get("cyclic_times", 0) * max(1, stop // length.total) > limits.CYCLES:
            message = f"the run has more than the limit of {limits.CYCLES:,} cycles"
            return cannot_simulate(hook.key_of("cyclic_times"), message)
    curve = partial(curve_of, length, epochs, range(start, stop))
    return Schedule(
        curve(settings.lr_hook, settings.lr),
        None if settings.momentum is None else curve(settings.momentum_hook, settings.momentum),
        epochs,
        settings.optimizer.momentum_name,
        {name: curve(settings.lr_hook, base) for name, base in settings.groups.drawn.items()},
        length.by_epoch,
        group_keys=settings.groups.keys,
    )


def curve_of(
    length: Length, epochs: Epochs, run: range, hook: UpdaterHook | None, base: float
) -> Curve:
    """What a hook makes of one starting value over the iterations of this launch."""
    if hook is None:
        return Curve.constant(base, run.start, run.stop)
    count = Count(length.epochs, length.epochs) if hook.by_epoch else Count(length.total, run.stop)
    phases = policy_of(hook).phases(hook, base, count)
    spread = (_over_epochs(phase, epochs) if hook.by_epoch else phase for phase in phases)
    regular, warm = Curve.of(spread, run.start, run.stop), hook.warmup_length(epochs.length)
    warmed = [_warmed(hook, phase, warm) for phase in regular.within(0, warm).phases]
    return Curve((*warmed, *regular.within(warm, run.stop).phases))


def _over_epochs(phase: Phase, epochs: Epochs) -> Phase:
    shape = (
        phase.shape
        if isinstance(phase.shape, Constant)
        else Stairs(phase.shape, epochs.length, epochs.shift)
    )
    start, stop = epochs.start_of(phase.start), epochs.start_of(phase.stop)
    return phase._replace(start=start, stop=stop, shape=shape)


def _warmed(hook: UpdaterHook, phase: Phase, length: int) -> Phase:
    divides = hook.quantity != "lr"
    shape: Shape = Warmed(phase.shape, hook.warmup, hook.warmup_ratio, length, divides)
    if hook.warmup == "constant" and isinstance(phase.shape, Constant):
        shape = Constant(shape.at(phase.start))
    first = f"{phase.first} {'÷' if divides else '×'} warmup_ratio"
    first = first if phase.start == 0 and phase.first else ""
    return Phase(WARM_UP, phase.start, phase.stop, shape, "warmup_iters, warmup_ratio", first)
