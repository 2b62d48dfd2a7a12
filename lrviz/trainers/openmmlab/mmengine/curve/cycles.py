"""The schedulers that can turn: the cosines and OneCycle. `schedulers` explains the methods."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

from lrviz import schedule
from lrviz.schedule import WARM_UP, Goal, Shape, cos
from lrviz.trainers.openmmlab.mmengine.curve.schedulers import Glide, PhaseLabels, Scheduler, blend


@dataclass(frozen=True)
class _HalfCosine(Glide):
    target: float
    origin: float
    period: float

    def _wave(self, k: Any) -> Any:
        return 1 + cos(math.pi * (k - self.origin) / self.period)

    def tick(self, x: float, k: int) -> float:
        return float(self._wave(k) / self._wave(k - 1) * (x - self.target) + self.target)

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return blend(x, self.target, self._wave(k) / self._wave(start))


@dataclass(frozen=True)
class _Cosines(Scheduler):
    eta_min: float | None = field(default=None, kw_only=True)
    eta_min_ratio: float | None = field(default=None, kw_only=True)

    @property
    def target(self) -> float:
        return self.eta_min or 0.0 if self.eta_min_ratio is None else self.base * self.eta_min_ratio

    def _caption(self, name: str, key: str) -> PhaseLabels:
        if self.eta_min_ratio is None:
            return PhaseLabels(name, f"{key}, eta_min", last=Goal("eta_min", self.target))
        return PhaseLabels(
            name, f"{key}, eta_min_ratio", last=Goal("lr × eta_min_ratio", self.target)
        )


@dataclass(frozen=True)
class CosineAnnealing(_Cosines):
    T_max: float | None = None
    divisor = "T_max"

    @cached_property
    def _half(self) -> _HalfCosine:
        return _HalfCosine(self.target, 0, self.T_max or self.width)

    def tick(self, x: float, k: int) -> float:
        period = self._half.period
        if k == 0:
            return x
        if (k - 1 - period) % (2 * period) == 0:
            return x + (self.base - self.target) * (1 - math.cos(math.pi / period)) / 2
        return self._half.tick(x, k)

    def events(self, k: int) -> Iterable[float]:
        period = abs(self._half.period)
        if period < 2:
            return (k + 1,)
        turns = (math.floor(n * period) for n in (k // period, k // period + 1) if n)
        # A fractional turn may fall a rounding error to either side of a tick.
        return [turn + late for turn in turns for late in ((1, 2) if period % 1 else (1,))]

    def glide(self, k: int) -> Glide:
        return self._half

    def caption(self, x: float, k: int) -> PhaseLabels:
        if (k - 1) // abs(self._half.period) % 2 and k:
            return PhaseLabels("rebound", "T_max")
        name = WARM_UP if self.target > x else "annealing"
        return self._caption(name, "T_max" if self.T_max else "end")


@dataclass(frozen=True)
class CosineRestart(_Cosines):
    periods: Sequence[float]
    restart_weights: Sequence[float] = (1.0,)
    divisor = "periods"

    @cached_property
    def _ends(self) -> list[float]:
        return list(accumulate(self.periods))

    def events(self, k: int) -> Iterable[float]:
        cycle = bisect_right(self._ends, k)
        return self._ends[cycle : cycle + 1]

    def glide(self, k: int) -> _HalfCosine | None:
        cycle = bisect_right(self._ends, k)
        if cycle == len(self.periods):
            return None
        return _HalfCosine(self.target, self._ends[cycle - 1] if cycle else 0, self.periods[cycle])

    def tick(self, x: float, k: int) -> float:
        half = self.glide(k)
        if half and k == half.origin:
            return self.base * self.restart_weights[bisect_right(self._ends, k)]
        return half.tick(x, k) if half else x

    def caption(self, x: float, k: int) -> PhaseLabels | None:
        cycle = bisect_right(self._ends, k) + 1
        return self._caption(f"cycle {cycle}", "periods") if cycle <= len(self.periods) else None


@dataclass(frozen=True)
class _Leg(Glide):
    """A part of OneCycle, which pays no heed to x."""

    shape: Shape
    end: float
    caption: PhaseLabels

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return self.shape.at(k)


class TooManySteps(ArithmeticError):
    pass


@dataclass(frozen=True)
class OneCycle(Scheduler):
    eta_max: float = 0.0
    total_steps: float | None = None
    pct_start: float = 0.3
    anneal_strategy: str = "cos"
    div_factor: float = 25.0
    final_div_factor: float = 1e4
    three_phase: bool = False
    divisor = "pct_start"

    @property
    def steps(self) -> float:
        return self.total_steps or self.width

    @cached_property
    def _legs(self) -> list[_Leg]:
        top, low = self.eta_max, self.eta_max / self.div_factor
        start, peak = "= eta_max / div_factor", self.pct_start * self.steps - 1
        knots = [
            (top, peak, PhaseLabels(WARM_UP, "pct_start, div_factor", start, Goal("eta_max", top)))
        ]
        if self.three_phase:
            turn = 2 * self.pct_start * self.steps - 2
            knots.append((low, turn, PhaseLabels("descent", "three_phase", "from eta_max")))
        fall = PhaseLabels("annealing", "final_div_factor", last="= low_lr / final_div_factor")
        knots.append((low / self.final_div_factor, self.steps - 1, fall))
        form: Any = schedule.Cosine if self.anneal_strategy == "cos" else schedule.Linear
        legs, level, origin = [], low, 0.0
        for target, end, caption in knots:
            legs.append(_Leg(form(level, target, origin, end - origin), end, caption))
            level, origin = target, end
        return legs

    def glide(self, k: int) -> _Leg:
        return next((leg for leg in self._legs if k <= leg.end), self._legs[-1])

    def tick(self, x: float, k: int) -> float:
        if k > self.steps:
            raise TooManySteps
        return float(self.glide(k).shape.at(k))

    def events(self, k: int) -> Iterable[float]:
        return [math.floor(end) + 1 for end in (*(leg.end for leg in self._legs), self.steps)]

    def caption(self, x: float, k: int) -> PhaseLabels:
        return self.glide(k).caption
