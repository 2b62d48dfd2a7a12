"""From the hooks to the curves of a run."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from lrviz import limits
from lrviz.schedule import WARM_UP, Constant, Curve, Epochs, Phase, Schedule, Shape, Stairs
from lrviz.trainers.common import Length, Problem, Resume
from lrviz.trainers.common.rules.kinds import cannot_simulate
from lrviz.trainers.openmmlab.config.optimizers import Groups, OptimizerSection
from lrviz.trainers.openmmlab.config.resuming import GPUS
from lrviz.trainers.openmmlab.mmcv.curve.policies import HookLength, UpdaterHook, get_policy
from lrviz.trainers.openmmlab.mmcv.curve.shapes import WarmedUp
from lrviz.trainers.openmmlab.mmcv.rules.problems import policy_runs_out


class Settings(NamedTuple):
    """All that mmcv's schedule depends on, but for the run's length."""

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
    """Make the curves of the rate, its groups and the momentum, or return why a hook has none."""
    start = resume.start() if resume else 0
    epochs = Epochs(length.per_epoch)
    if resume and length.by_epoch:
        start = _rescale_start(resume, settings.gpus)
        epochs = resume.epochs(length.per_epoch, start)
    run = range(start, epochs.start_of(length.epochs))
    for hook in (settings.lr_hook, settings.momentum_hook):
        if hook and (problem := _check_hook_lasts(hook, length.total, run)):
            return problem
    make_curve = partial(build_hook_curve, length, epochs, run)
    lr = make_curve(settings.lr_hook, settings.lr)
    momentum = None
    if settings.momentum is not None:
        momentum = make_curve(settings.momentum_hook, settings.momentum)
    group_rates = settings.groups.drawn
    return Schedule(
        lr=lr,
        momentum=momentum,
        epochs=epochs,
        momentum_name=settings.optimizer.momentum_name,
        groups={name: make_curve(settings.lr_hook, base) for name, base in group_rates.items()},
        by_epoch=length.by_epoch,
        group_keys=settings.groups.keys,
    )


def _rescale_start(resume: Resume[Settings], gpus: int | None) -> int:
    """Return the iteration at which a run on `gpus` GPUs resumes.

    The runner rescales the saved count for another number of GPUs, though not for another batch
    on each.
    """
    saved_gpus = resume.checkpoint.saved.get(GPUS)
    if resume.checkpoint.iteration is None and resume.settings:
        saved_gpus = resume.settings.gpus
    if saved_gpus and gpus:
        return int(resume.start() * saved_gpus / gpus)
    return resume.start()


def _check_hook_lasts(hook: UpdaterHook, planned: int, run: range) -> Problem | None:
    """Return why a hook that is sized for `planned` iterations has no curve over `run`, if so.

    Its policy may end too early, or have too many cycles. A hook that counts epochs passes.
    """
    if hook.by_epoch:
        return None
    end = get_policy(hook).end(hook, planned)
    if end < run.stop:
        return policy_runs_out(hook, int(max(end, run.start)))
    cycles = hook.arguments.get("cyclic_times", 0) * max(1, run.stop // planned)
    if cycles > limits.CYCLES:
        message = f"the run has more than the limit of {limits.CYCLES:,} cycles"
        return cannot_simulate(hook.config_key("cyclic_times"), message)
    return None


def build_hook_curve(
    length: Length, epochs: Epochs, run: range, hook: UpdaterHook | None, base: float
) -> Curve:
    """Make the curve that a hook gives the starting value `base`, over the iterations in `run`.

    Without a hook the value is constant.
    """
    if hook is None:
        return Curve.constant(base, run.start, run.stop)
    list_phases = get_policy(hook).phases
    if hook.by_epoch:
        in_epochs = list_phases(hook, base, HookLength(length.epochs, reached=length.epochs))
        phases: Iterable[Phase] = (_convert_to_iterations(phase, epochs) for phase in in_epochs)
    else:
        phases = list_phases(hook, base, HookLength(length.total, reached=run.stop))
    regular = Curve.of(phases, run.start, run.stop)
    warmup_length = hook.warmup_length(epochs.length)
    in_warmup = regular.within(0, warmup_length).phases
    warmup = [_apply_warmup(hook, phase, warmup_length) for phase in in_warmup]
    return Curve((*warmup, *regular.within(warmup_length, run.stop).phases))


def _convert_to_iterations(phase: Phase, epochs: Epochs) -> Phase:
    """Turn a phase over epochs into one over iterations, which is constant within each epoch."""
    shape = phase.shape
    if not isinstance(shape, Constant):
        shape = Stairs(shape, epochs.length, epochs.shift)
    start = epochs.start_of(phase.start)
    stop = epochs.start_of(phase.stop)
    return phase._replace(start=start, stop=stop, shape=shape)


def _apply_warmup(hook: UpdaterHook, phase: Phase, length: int) -> Phase:
    """Return a policy's phase as it is under the hook's warm-up of `length` iterations."""
    divides = hook.quantity != "lr"
    shape: Shape = WarmedUp(
        regular=phase.shape,
        kind=hook.warmup,
        ratio=hook.warmup_ratio,
        length=length,
        divides=divides,
    )
    if hook.warmup == "constant" and isinstance(phase.shape, Constant):
        shape = Constant(shape.at(phase.start))
    first = ""  # where the first value comes from
    if phase.start == 0 and phase.first:
        first = f"{phase.first} {'÷' if divides else '×'} warmup_ratio"
    keys = "warmup_iters, warmup_ratio"
    return Phase(WARM_UP, phase.start, phase.stop, shape, keys=keys, first=first)
