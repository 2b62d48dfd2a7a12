"""The three schedules, in the trainer's order of arithmetic (tools/train_utils/optimization)."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from lrviz.limits import ITERATIONS
from lrviz.schedule import Constant, Cosine, Epochs, Phase, Shape, Stairs

# The formulas hold for any iteration: a resumed run can go past the end that they were sized for.
_OPEN = 4 * ITERATIONS


class Size(NamedTuple):
    epochs: Epochs
    epoch_count: int
    total: int  # the iterations that the schedule is sized for


class OneCycle(NamedTuple):
    lr: float
    div_factor: float
    pct_start: float

    def phases(self, size: Size) -> list[Phase]:
        low = self.lr / self.div_factor
        peak = int(self.pct_start * size.total)
        rise = Cosine(low, self.lr, 0, peak)
        fall = Cosine(self.lr, low / 1e4, peak, size.total - peak or 1)
        end = max(peak, size.total)
        return [
            Phase("warm-up", 0, peak, rise, "PCT_START, DIV_FACTOR", "= LR / DIV_FACTOR", "→ LR"),
            Phase("annealing", peak, end, fall, "LR, DIV_FACTOR", "= LR", "→ low_lr / 1e4"),
            Phase("overrun", end, _OPEN, fall),
        ]


def momentum_cycle(moms: list[float], pct_start: float, size: Size) -> list[Phase]:
    turn = int(pct_start * size.total)
    return [
        Phase("down", 0, turn, Cosine(moms[0], moms[1], 0, turn), "MOMS"),
        Phase("up", turn, _OPEN, Cosine(moms[1], moms[0], turn, size.total - turn or 1), "MOMS"),
    ]


@dataclass(frozen=True)
class _FromAThird(Shape):
    lr: float
    length: float

    def at(self, t: Any) -> Any:
        return self.lr * (1 - (1 - t / self.length) * (1 - 0.33333333))


class CosineStairs(NamedTuple):
    lr: float
    warmup_iter: float

    def phases(self, size: Size) -> list[Phase]:
        warm = max(0, math.ceil(self.warmup_iter))
        ramp = _FromAThird(self.lr, self.warmup_iter)
        stairs = Stairs(Cosine(self.lr, self.lr * 0.001, 0, size.epoch_count), *size.epochs)
        end = size.epochs.start_of(size.epoch_count)
        top = "= LR" if size.epochs.of(warm) == 0 else ""
        return [
            Phase("warm-up", 0, warm, ramp, "WARMUP_ITER", "= LR / 3", "→ LR"),
            Phase("annealing", warm, end, stairs, "LR, NUM_EPOCHS", top, "→ LR / 1000"),
        ]


class StepDecay(NamedTuple):
    lr: float
    milestones: list[float]
    decay: float
    floor: float  # LR_CLIP as a share of LR

    def phases(self, size: Size) -> list[Phase]:
        length = size.total // size.epoch_count
        starts = Counter(max(0, math.ceil(epoch * length)) for epoch in self.milestones)
        edges = sorted({0, _OPEN, *(start for start in starts if start < _OPEN)})
        phases, factor, decays = [], 1.0, 0
        for start, stop in pairwise(edges):
            for _ in range(starts[start]):
                factor, decays = factor * self.decay, decays + 1
            name, keys, origin = "base rate", "LR", "= LR"
            if self.floor > factor:
                name, keys, origin = "floor", "LR_CLIP", "= LR_CLIP"
            elif decays:
                name, keys = f"decay {decays}", "DECAY_STEP_LIST, LR_DECAY"
                origin = "= LR × LR_DECAY" + (f"^{decays}" if decays > 1 else "")
            value = Constant(self.lr * max(factor, self.floor))
            phases.append(Phase(name, start, stop, value, keys, origin))
        return phases
