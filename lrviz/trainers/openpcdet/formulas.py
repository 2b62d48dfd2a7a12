"""The schedules, in the trainer's order of arithmetic (tools/train_utils/optimization)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from lrviz.schedule import Constant, Cosine, Epochs, Goal, Phase, Shape, Stairs
from lrviz.trainers.common.onecycle import OPEN, MomentumCycle, OneCycle
from lrviz.trainers.common.steps import clipped_steps


class Timeline(NamedTuple):
    epochs: Epochs
    epoch_count: int
    total: int  # the iterations that the schedule is sized for
    start: int = 0


class Formula(Protocol):
    """An optimizer's settings. The phases are gapless, and run from iteration 0 to OPEN."""

    def rates(self, timeline: Timeline) -> list[Phase]: ...

    def momenta(self, timeline: Timeline) -> list[Phase]: ...


class Cycle(NamedTuple):
    cycle: OneCycle

    def rates(self, timeline: Timeline) -> list[Phase]:
        return self.cycle.phases(timeline.total, timeline.start)

    def momenta(self, timeline: Timeline) -> list[Phase]:
        return self.cycle.momentum.phases(timeline.total)


@dataclass(frozen=True)
class _FromAThird(Shape):
    lr: float
    length: float

    def at(self, t: Any) -> Any:
        return self.lr * (1 - (1 - t / self.length) * (1 - 0.33333333))


class CosineStairs(NamedTuple):
    lr: float
    warmup_iter: float
    momentum: MomentumCycle

    def rates(self, timeline: Timeline) -> list[Phase]:
        epochs, epoch_count = timeline.epochs, timeline.epoch_count
        warm = max(0, math.ceil(self.warmup_iter))
        ramp = _FromAThird(self.lr, self.warmup_iter)
        floor = Goal("LR / 1000", self.lr * 0.001)
        stairs = Stairs(Cosine(self.lr, floor.value, 0, epoch_count), *epochs)
        end, top = epochs.start_of(epoch_count), "= LR" if epochs.of(warm) == 0 else ""
        return [
            Phase("warm-up", 0, warm, ramp, "WARMUP_ITER", "= LR / 3", Goal("LR", self.lr)),
            Phase("annealing", warm, end, stairs, "LR, NUM_EPOCHS", top, floor),
        ]

    def momenta(self, timeline: Timeline) -> list[Phase]:
        return self.momentum.phases(timeline.total)


class StepDecay(NamedTuple):
    lr: float
    milestones: list[float]
    decay: float
    floor: float  # LR_CLIP as a share of LR
    momentum: float
    momentum_key: str

    def rates(self, timeline: Timeline) -> list[Phase]:
        length = timeline.total // timeline.epoch_count
        due = (math.ceil(epoch * length) for epoch in self.milestones)
        return clipped_steps(self.lr, due, self.decay, self.floor)

    def momenta(self, timeline: Timeline) -> list[Phase]:
        return [Phase("constant", 0, OPEN, Constant(self.momentum), self.momentum_key)]
