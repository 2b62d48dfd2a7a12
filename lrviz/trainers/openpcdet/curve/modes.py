"""The values of OPTIMIZER. Each is one row of MODES, and one function that reads its keys.

The formulas keep the order of arithmetic in tools/train_utils/optimization.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from lrviz.schedule import WARM_UP, Cosine, Goal, Phase, Shape, Stairs
from lrviz.trainers.common import DecayFactor, Milestones, Reader, Warmup
from lrviz.trainers.common.curve.formula import Context, Formula, Timeline
from lrviz.trainers.common.curve.onecycle import read_momentum_cycle, read_one_cycle
from lrviz.trainers.common.curve.steps import read_step_decay
from lrviz.trainers.common.rules.kinds import cycle_never_falls
from lrviz.trainers.openpcdet import rules
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.vocabulary import ALWAYS_READ, COSINE, ONE_CYCLE, STOCK, SYNONYMS
from lrviz.words import find_intended_name


class Mode(NamedTuple):
    read: Callable[[Reader, Context, Traits], Formula | None]  # None if a needed key is unusable
    own_keys: tuple[str, ...] = ()  # those that it adds to the vocabulary
    instead: Mapping[str, str] = {}  # by the purpose of a key that it ignores: what does that job
    is_stepped: bool = False  # by torch's LambdaLR, which the newest loop crashes on
    is_adaptive: bool = True  # one of the Adams, whose rate goes with the root of the batch


def _one_cycle(keys: Reader, run: Context, traits: Traits) -> Formula | None:
    _read_betas(keys, run, traits)
    return read_one_cycle(keys, run)


@dataclass(frozen=True)
class _FromAThird(Shape):
    lr: float
    length: float

    def at(self, t: Any) -> Any:
        return self.lr * (1 - (1 - t / self.length) * (1 - 0.33333333))


def _cosine(keys: Reader, run: Context, traits: Traits) -> Formula | None:
    _read_betas(keys, run, traits)
    share, momenta = read_momentum_cycle(keys, run)
    if share and share >= 1:
        keys.report(cycle_never_falls(run.key("PCT_START"), share, moves_rate=False))
    lr, warmup = run.lr, keys.number(run.key("WARMUP_ITER"))
    if warmup is not None and run.resumed_after is None:  # else it began in the first launch
        keys.note(Warmup(run.key("WARMUP_ITER"), warmup))
    if lr is None or warmup is None or share is None:
        return None

    def rates(timeline: Timeline) -> list[Phase]:
        epochs, epoch_count = timeline.epochs, timeline.epoch_count
        warm, ramp = max(0, math.ceil(warmup)), _FromAThird(lr, warmup)
        floor = Goal("LR / 1000", lr * 0.001)
        stairs = Stairs(Cosine(lr, floor.value, 0, epoch_count), epochs.length, epochs.shift)
        end, top = epochs.start_of(epoch_count), "= LR" if epochs.of(warm) == 0 else ""
        return [
            Phase(WARM_UP, 0, warm, ramp, "WARMUP_ITER", "= LR / 3", Goal("LR", lr)),
            Phase("annealing", warm, end, stairs, "LR, NUM_EPOCHS", top, floor),
        ]

    return Formula(rates, momenta)


def _step_decay(keys: Reader, run: Context, traits: Traits, *, is_sgd: bool) -> Formula | None:
    optimizer, switch = "sgd" if is_sgd else "adam", run.key("LR_WARMUP")
    # A misspelled name crashes sooner.
    if traits.crashes_stepped and keys.root.get(run.key("OPTIMIZER")) == optimizer:
        keys.report(rules.broken_optimizer(run.key("OPTIMIZER"), optimizer, traits))
    if keys.switch(switch) and traits.crashes_on_warmup:
        keys.report(rules.broken_warmup(switch, optimizer, keys.root.get(switch), traits))
    milestones, decay = _read_decays(keys, run)

    def due(timeline: Timeline) -> list[int]:
        return [math.ceil(epoch * (timeline.total // timeline.epoch_count)) for epoch in milestones]

    return read_step_decay(keys, run, decay, due, is_sgd=is_sgd)


_NO_WARMUP = f"adam and sgd have no working warm-up; {ONE_CYCLE} has one, set by PCT_START"

MODES = {
    ONE_CYCLE: Mode(
        _one_cycle,
        instead={
            "momentum": "MOMS sets the momentum",
            "warm-up": "PCT_START sets the warm-up, as a share of the run",
            "decay": "the rate falls along a cosine, from PCT_START of the run to its end",
            "floor": "the rate heads for LR / DIV_FACTOR / 1e4",
        },
    ),
    COSINE: Mode(
        _cosine,
        own_keys=("WARMUP_ITER",),
        instead={
            "momentum": "MOMS sets the momentum",
            "warm-up": "WARMUP_ITER sets the warm-up, in iterations",
            "decay": "the rate falls along a cosine, one step every epoch",
            "floor": "the rate heads for LR / 1000",
            "start": "the warm-up always starts at LR / 3",
        },
    ),
    "adam": Mode(
        partial(_step_decay, is_sgd=False),
        instead={"momentum": "adam always runs with β1 = 0.9", "warm-up": _NO_WARMUP},
        is_stepped=True,
    ),
    "sgd": Mode(
        partial(_step_decay, is_sgd=True),
        instead={"momentum": "MOMENTUM sets the momentum", "warm-up": _NO_WARMUP},
        is_stepped=True,
        is_adaptive=False,
    ),
}


OPTIONAL = (*STOCK, *(name for mode in MODES.values() for name in mode.own_keys))
KNOWN = (*ALWAYS_READ, *OPTIONAL)


def meant_by(name: str) -> str:
    """The known key that another is a misspelling or a synonym of, or ''."""
    return SYNONYMS.get(name.upper()) or find_intended_name(name, KNOWN)


def _read_betas(keys: Reader, run: Context, traits: Traits) -> None:
    if traits.version.has_betas and keys.root.find(run.key("BETAS")):
        betas = keys.numbers(run.key("BETAS"), 2, needed=False) or ()
        if not all(0 <= beta < 1 for beta in betas):
            remedy = "Adam takes values from 0 to just below 1"
            keys.reject(run.key("BETAS"), "BETAS is out of range", remedy, blocks=False)


def _read_decays(keys: Reader, run: Context) -> tuple[list[float], float | None]:
    """The milestones, and the factor, which the trainer reads only at the first of them."""
    steps = keys.numbers(key := run.key("DECAY_STEP_LIST")) or []
    if run.length and run.total:
        per_epoch = run.total // run.length.epochs
        missed = [step for step in steps if step * per_epoch > run.length.total - 1]
    else:
        missed = [step for step in steps if run.epochs and step >= run.epochs]
    keys.note(Milestones(key, steps, missed, run.epochs or 0, run.key("NUM_EPOCHS")))
    if len(missed) == len(steps):
        return steps, 1.0
    when = f"at the first milestone, in epoch {max(0, min(steps)):g}"
    decay = keys.number(run.key("LR_DECAY"), when=when)
    if decay is not None:
        keys.note(DecayFactor(run.key("LR_DECAY"), decay, run.key("LR_CLIP")))
    return steps, decay
