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
    """One value of OPTIMIZER: how its keys are read, and what to say of those that it ignores."""

    read: Callable[[Reader, Context, Traits], Formula | None]  # None if a needed key is unusable
    own_keys: tuple[str, ...] = ()  # those that it adds to the vocabulary
    instead: Mapping[str, str] = {}  # by the purpose of a key that it ignores: what does that job
    is_stepped: bool = False  # by torch's LambdaLR, which the newest loop crashes on
    is_adaptive: bool = True  # one of the Adams, whose rate goes with the root of the batch


def _one_cycle(keys: Reader, run: Context, traits: Traits) -> Formula | None:
    """Read the keys of adam_onecycle. Return its formula, or None if a key is unusable."""
    _read_betas(keys, run, traits)
    return read_one_cycle(keys, run)


@dataclass(frozen=True, repr=False)
class _WarmupFromThird(Shape):
    """A linear warm-up from a third of `lr` at iteration 0 to `lr` at iteration `length`."""

    lr: float
    length: float

    def at(self, t: Any) -> Any:
        """Return the rate at iteration `t`, which may be an array. The third is upstream's."""
        return self.lr * (1 - (1 - t / self.length) * (1 - 0.33333333))


def _cosine(keys: Reader, run: Context, traits: Traits) -> Formula | None:
    """Read the keys of adam_cosineanneal. Return its formula, or None if a key is unusable.

    The rate warms up by iteration, and then falls along a cosine by epoch. PCT_START shapes only
    the cycle of the momentum.
    """
    _read_betas(keys, run, traits)
    pct_start, momenta = read_momentum_cycle(keys, run)
    if pct_start and pct_start >= 1:
        keys.report(cycle_never_falls(run.key("PCT_START"), pct_start, moves_rate=False))
    lr = run.lr
    warmup = keys.number(run.key("WARMUP_ITER"))
    if warmup is not None and run.resumed_after is None:  # else it began in the first launch
        keys.note(Warmup(run.key("WARMUP_ITER"), warmup))
    if lr is None or warmup is None or pct_start is None:
        return None
    return Formula(partial(_make_cosine_phases, lr, warmup), momenta)


def _make_cosine_phases(lr: float, warmup_iterations: float, timeline: Timeline) -> list[Phase]:
    """Make the phases of adam_cosineanneal: a warm-up to `lr`, then one step down every epoch."""
    epochs = timeline.epochs
    warmup_end = max(0, math.ceil(warmup_iterations))
    run_end = epochs.start_of(timeline.epoch_count)
    ramp = _WarmupFromThird(lr, warmup_iterations)
    floor = Goal("LR / 1000", lr * 0.001)
    cosine = Cosine(lr, floor.value, 0, timeline.epoch_count)
    stairs = Stairs(cosine, epochs.length, epochs.shift)
    # The cosine counts from epoch 0, so a longer warm-up hands over below LR.
    first_origin = "= LR" if epochs.of(warmup_end) == 0 else ""
    return [
        Phase(WARM_UP, 0, warmup_end, ramp, "WARMUP_ITER", "= LR / 3", Goal("LR", lr)),
        Phase("annealing", warmup_end, run_end, stairs, "LR, NUM_EPOCHS", first_origin, floor),
    ]


def _step_decay(keys: Reader, run: Context, traits: Traits, *, is_sgd: bool) -> Formula | None:
    """Read the keys of adam or sgd. Return their step decay, or None if a key is unusable."""
    optimizer = "sgd" if is_sgd else "adam"
    warmup_key = run.key("LR_WARMUP")
    # A misspelled name crashes sooner.
    if traits.crashes_stepped and keys.root.get(run.key("OPTIMIZER")) == optimizer:
        keys.report(rules.broken_optimizer(run.key("OPTIMIZER"), optimizer, traits))
    if keys.switch(warmup_key) and traits.crashes_on_warmup:
        keys.report(rules.broken_warmup(warmup_key, optimizer, keys.root.get(warmup_key), traits))
    milestones, factor = _read_decays(keys, run)

    def list_decay_iterations(timeline: Timeline) -> list[int]:
        """Turn the milestones from epochs into iterations."""
        per_epoch = timeline.total // timeline.epoch_count
        return [math.ceil(epoch * per_epoch) for epoch in milestones]

    return read_step_decay(keys, run, factor, list_decay_iterations, is_sgd=is_sgd)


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


def find_intended_key(name: str) -> str:
    """Return the known key that a name is a typo or a synonym of, or "" if there is none."""
    return SYNONYMS.get(name.upper()) or find_intended_name(name, KNOWN)


def _read_betas(keys: Reader, run: Context, traits: Traits) -> None:
    """Check Adam's BETAS, if the config has that key and this version of the trainer reads it."""
    if traits.version.has_betas and keys.root.find(run.key("BETAS")):
        betas = keys.numbers(run.key("BETAS"), 2, needed=False) or ()
        if not all(0 <= beta < 1 for beta in betas):
            remedy = "Adam takes values from 0 to just below 1"
            keys.reject(run.key("BETAS"), "BETAS is out of range", remedy, blocks=False)


def _read_decays(keys: Reader, run: Context) -> tuple[list[float], float | None]:
    """Return the epochs of DECAY_STEP_LIST and the factor LR_DECAY, which is None if unusable.

    The trainer reads the factor only at the first milestone. If the run reaches none, it is 1.
    """
    key = run.key("DECAY_STEP_LIST")
    milestones = keys.numbers(key) or []
    if run.length and run.total:
        per_epoch = run.total // run.length.epochs
        last_iteration = run.length.total - 1
        missed = [epoch for epoch in milestones if epoch * per_epoch > last_iteration]
    else:
        missed = [epoch for epoch in milestones if run.epochs and epoch >= run.epochs]
    keys.note(Milestones(key, milestones, missed, run.epochs or 0, run.key("NUM_EPOCHS")))
    if len(missed) == len(milestones):
        return milestones, 1.0
    when = f"at the first milestone, in epoch {max(0, min(milestones)):g}"
    factor = keys.number(run.key("LR_DECAY"), when=when)
    if factor is not None:
        keys.note(DecayFactor(run.key("LR_DECAY"), factor, run.key("LR_CLIP")))
    return milestones, factor
