"""The values of OPTIMIZER. Each is one row of MODES, and one function that reads its keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lrviz.trainers.common import DecayFactor, Length, Milestones, Momentum, Reader, Warmup
from lrviz.trainers.common.kinds import cycle_never_falls
from lrviz.trainers.common.onecycle import CycleKeys, read_momentum_cycle, read_one_cycle
from lrviz.trainers.common.reader import Flaw, as_number
from lrviz.trainers.common.resume import restored
from lrviz.trainers.openpcdet import problems
from lrviz.trainers.openpcdet.code import Code
from lrviz.trainers.openpcdet.formulas import CosineStairs, Cycle, Formula, StepDecay
from lrviz.trainers.openpcdet.vocabulary import AFRESH, COSINE, ONE_CYCLE
from lrviz.words import short

_ADAM_BETA = 0.9


class Context(NamedTuple):
    """What is known of a run by the time that its optimizer's own keys are read."""

    optimizer: str
    code: Code
    lr: float | None
    epochs: int | None
    length: Length | None
    total: int | None  # the iterations that the schedule is sized for
    is_resumed: bool
    saved: Formula | None  # of the launch that wrote the checkpoint

    def key(self, name: str) -> str:
        return self.code.key(name)

    @property
    def cycle_keys(self) -> CycleKeys:
        return CycleKeys(*map(self.key, ("LR", "DIV_FACTOR", "PCT_START", "MOMS")))


class Mode(NamedTuple):
    read: Callable[[Reader, Context], Formula | None]  # None if a key that it needs is unusable
    momentum_name: str = "Adam β1"
    definitions: tuple[str, ...] = ()  # upstream's code behind it, to compare a checkout's with
    instead: Mapping[str, str] = {}  # by the purpose of a key that it ignores: what does that job
    is_stepped: bool = False  # by torch's LambdaLR, which the newest loop crashes on


def _one_cycle(keys: Reader, run: Context) -> Formula | None:
    _read_fastai_keys(keys, run)
    cycle = read_one_cycle(keys, run.cycle_keys, run.lr, run.total)
    return Cycle(cycle) if cycle else None


def _cosine(keys: Reader, run: Context) -> Formula | None:
    _read_fastai_keys(keys, run)
    momentum = read_momentum_cycle(keys, run.cycle_keys, run.total)
    if momentum and momentum.pct_start >= 1:
        keys.report(cycle_never_falls(run.key("PCT_START"), momentum.pct_start, moves_rate=False))
    warmup = keys.number(run.key("WARMUP_ITER"))
    if warmup is not None and not run.is_resumed:  # else it began in the first launch
        keys.note(Warmup(run.key("WARMUP_ITER"), warmup))
    if run.lr is None or warmup is None or momentum is None:
        return None
    return CosineStairs(run.lr, warmup, momentum)


def _adam(keys: Reader, run: Context) -> Formula | None:
    return _step_decay(keys, run, _ADAM_BETA, "")


def _sgd(keys: Reader, run: Context) -> Formula | None:
    momentum = keys.number(run.key("MOMENTUM"))
    if momentum is not None:
        keys.note(Momentum(run.key("MOMENTUM"), momentum))
        _refuse_negative(keys, run.key("MOMENTUM"))
    return _step_decay(keys, run, momentum, "MOMENTUM")


_NO_WARMUP = f"adam and sgd have no working warm-up; {ONE_CYCLE} has one, set by PCT_START"
MODES = {
    ONE_CYCLE: Mode(
        _one_cycle,
        definitions=("LRSchedulerStep", "annealing_cos", "OneCycle"),
        instead={
            "momentum": "MOMS sets the momentum",
            "warm-up": "PCT_START sets the warm-up, as a share of the run",
            "decay": "the rate falls along a cosine, from PCT_START of the run to its end",
            "floor": "the rate heads for LR / DIV_FACTOR / 1e4",
        },
    ),
    COSINE: Mode(
        _cosine,
        definitions=("annealing_cos", "linear_warmup", "CosineAnnealing"),
        instead={
            "momentum": "MOMS sets the momentum",
            "warm-up": "WARMUP_ITER sets the warm-up, in iterations",
            "decay": "the rate falls along a cosine, one step every epoch",
            "floor": "the rate heads for LR / 1000",
            "start": "the warm-up always starts at LR / 3",
        },
    ),
    "adam": Mode(
        _adam,
        instead={"momentum": "adam always runs with β1 = 0.9", "warm-up": _NO_WARMUP},
        is_stepped=True,
    ),
    "sgd": Mode(
        _sgd,
        "momentum",
        instead={"momentum": "MOMENTUM sets the momentum", "warm-up": _NO_WARMUP},
        is_stepped=True,
    ),
}


def _read_fastai_keys(keys: Reader, run: Context) -> None:
    keys.read(run.key("DECAY_STEP_LIST"), "a list, even if empty", _as_iterable, needed=False)
    if run.code.version.has_betas and keys.root.find(run.key("BETAS")):
        betas = keys.numbers(run.key("BETAS"), 2, needed=False) or ()
        if not all(0 <= beta < 1 for beta in betas):
            remedy = "Adam takes values from 0 to just below 1"
            keys.reject(run.key("BETAS"), "BETAS is out of range", remedy, blocks=False)


def _as_iterable(value: Any) -> tuple[Any, Flaw | None]:
    """The trainer multiplies each item by a count, which text survives too."""
    iterable = isinstance(value, list | str | dict)
    works = iterable and all(isinstance(item, int | float | str | list) for item in value)
    return (value, None) if works else (None, Flaw.TYPE)


def _step_decay(
    keys: Reader, run: Context, momentum: float | None, momentum_key: str
) -> Formula | None:
    lr, code = run.lr, run.code
    if code.version.crashes_stepped:
        keys.report(problems.broken_optimizer(run.optimizer, code))
    switch = run.key("LR_WARMUP")
    if keys.switch(switch):
        if code.mends_warmup:
            keys.doubt(switch, "this checkout has a warm-up of its own, which is not drawn")
        else:
            keys.report(problems.broken_warmup(run.optimizer, keys.root.get(switch), code))
    _refuse_negative(keys, run.key("WEIGHT_DECAY"))
    if lr is not None and lr <= 0:
        keys.reject(run.key("LR"), f"LR is {lr:g}", "set it above 0")
    milestones, decay = _read_decays(keys, run)
    floor = keys.number(run.key("LR_CLIP"))
    if lr and floor and floor >= lr > 0:
        keys.report(problems.floor_above_rate(floor, lr, keys.tree, code))
    if not lr or momentum is None or decay is None or floor is None:
        return None
    share = floor / lr
    if isinstance(run.saved, StepDecay):  # torch takes the optimizer's settings from the checkpoint
        remedy = f"to change it, {AFRESH}"
        lr = restored(keys, run.key("LR"), lr, run.saved.lr, remedy)
        momentum = restored(keys, run.key("MOMENTUM"), momentum, run.saved.momentum, remedy)
    return StepDecay(lr, milestones, decay, share, momentum, momentum_key)


def _read_decays(keys: Reader, run: Context) -> tuple[list[float], float | None]:
    """The milestones, and the factor, which the trainer reads only at the first of them."""
    steps = keys.numbers(run.key("DECAY_STEP_LIST")) or []
    if run.length and run.total:
        per_epoch = run.total // run.length.epochs
        missed = [step for step in steps if step * per_epoch > run.length.total - 1]
    else:
        missed = [step for step in steps if run.epochs and step >= run.epochs]
    keys.note(
        Milestones(
            run.key("DECAY_STEP_LIST"), steps, missed, run.epochs or 0, run.key("NUM_EPOCHS")
        )
    )
    if len(missed) == len(steps):
        return steps, 1.0
    when = f"at the first milestone, in epoch {max(0, min(steps)):g}"
    decay = keys.number(run.key("LR_DECAY"), when=when)
    if decay is not None:
        keys.note(DecayFactor(run.key("LR_DECAY"), decay, run.key("LR_CLIP")))
    return steps, decay


def _refuse_negative(keys: Reader, name: str) -> None:
    if (as_number(keys.root.get(name)) or 0) < 0:
        keys.reject(name, f"{short(name)} is negative", "set it to 0 or more", blocks=False)
