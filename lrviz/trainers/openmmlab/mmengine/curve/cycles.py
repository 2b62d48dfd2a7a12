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
    """Half a cosine wave, from tick `origin` down to `target` after `period` ticks."""

    target: float
    origin: float
    period: float

    def _compute_height(self, k: Any) -> Any:
        """Give the wave's height at tick `k`: 2 at its origin, and 0 a period later."""
        return 1 + cos(math.pi * (k - self.origin) / self.period)

    def apply_tick(self, x: float, k: int) -> float:
        return float(
            self._compute_height(k) / self._compute_height(k - 1) * (x - self.target) + self.target
        )

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return blend(x, self.target, self._compute_height(k) / self._compute_height(start))


@dataclass(frozen=True)
class _Cosines(Scheduler):
    """The base of the cosine schedulers, whose floor is a value or a share of the base."""

    eta_min: float | None = field(default=None, kw_only=True)
    eta_min_ratio: float | None = field(default=None, kw_only=True)

    @property
    def target(self) -> float:
        """The value that the cosine heads for."""
        if self.eta_min_ratio is None:
            return self.eta_min or 0.0
        return self.base * self.eta_min_ratio

    def _label_with_floor(self, name: str, key: str) -> PhaseLabels:
        """Label a phase that heads for the floor. `key` sets its length."""
        if self.eta_min_ratio is None:
            return PhaseLabels(name, f"{key}, eta_min", last=Goal("eta_min", self.target))
        return PhaseLabels(
            name, f"{key}, eta_min_ratio", last=Goal("lr × eta_min_ratio", self.target)
        )


@dataclass(frozen=True)
class CosineAnnealing(_Cosines):
    """CosineAnnealingLR: falls to the floor in T_max steps, and then climbs again."""

    T_max: float | None = None
    divisor = "T_max"

    @cached_property
    def _half(self) -> _HalfCosine:
        return _HalfCosine(self.target, 0, self.T_max or self.width)

    def apply_tick(self, x: float, k: int) -> float:
        period = self._half.period
        if k == 0:
            return x
        if (k - 1 - period) % (2 * period) == 0:  # the first step up from the floor
            return x + (self.base - self.target) * (1 - math.cos(math.pi / period)) / 2
        return self._half.apply_tick(x, k)

    def list_events(self, k: int) -> Iterable[float]:
        period = abs(self._half.period)
        if period < 2:
            return (k + 1,)
        halves = k // period
        turns = (math.floor(half * period) for half in (halves, halves + 1) if half)
        # A fractional turn may fall a rounding error to either side of a tick.
        delays = (1, 2) if period % 1 else (1,)
        return [turn + delay for turn in turns for delay in delays]

    def find_glide(self, k: int) -> Glide:
        return self._half

    def label_phase(self, x: float, k: int) -> PhaseLabels:
        if (k - 1) // abs(self._half.period) % 2 and k:
            return PhaseLabels("rebound", "T_max")
        name = WARM_UP if self.target > x else "annealing"
        return self._label_with_floor(name, "T_max" if self.T_max else "end")


@dataclass(frozen=True)
class CosineRestart(_Cosines):
    """CosineRestartLR: one cosine for each period, each from its weight times the base."""

    periods: Sequence[float]
    restart_weights: Sequence[float] = (1.0,)
    divisor = "periods"

    @cached_property
    def _ends(self) -> list[float]:
        """The tick at which each period ends."""
        return list(accumulate(self.periods))

    def list_events(self, k: int) -> Iterable[float]:
        cycle = bisect_right(self._ends, k)
        return self._ends[cycle : cycle + 1]

    def find_glide(self, k: int) -> _HalfCosine | None:
        cycle = bisect_right(self._ends, k)
        if cycle == len(self.periods):
            return None
        return _HalfCosine(self.target, self._ends[cycle - 1] if cycle else 0, self.periods[cycle])

    def apply_tick(self, x: float, k: int) -> float:
        half = self.find_glide(k)
        if half and k == half.origin:
            return self.base * self.restart_weights[bisect_right(self._ends, k)]
        return half.apply_tick(x, k) if half else x

    def label_phase(self, x: float, k: int) -> PhaseLabels | None:
        cycle = bisect_right(self._ends, k) + 1
        return (
            self._label_with_floor(f"cycle {cycle}", "periods")
            if cycle <= len(self.periods)
            else None
        )


@dataclass(frozen=True)
class _Leg(Glide):
    """A part of OneCycle, which pays no heed to x."""

    shape: Shape
    end: float
    labels: PhaseLabels

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return self.shape.at(k)


class TooManySteps(ArithmeticError):
    """OneCycleLR is stepped past its total_steps."""


@dataclass(frozen=True)
class OneCycle(Scheduler):
    """OneCycleLR: climbs to eta_max, then anneals. It replaces the value, and does not edit it."""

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
        """The rise, the fall back if there are three phases, and the final annealing."""
        low_lr = self.eta_max / self.div_factor
        peak = Goal("eta_max", self.eta_max)
        rise = PhaseLabels(WARM_UP, "pct_start, div_factor", "= eta_max / div_factor", peak)
        # Each knot is the rate that a leg ends at, its last tick, and its labels.
        knots = [(self.eta_max, self.pct_start * self.steps - 1, rise)]
        if self.three_phase:
            descent = PhaseLabels("descent", "three_phase", "from eta_max")
            knots.append((low_lr, 2 * self.pct_start * self.steps - 2, descent))
        fall = PhaseLabels("annealing", "final_div_factor", last="= low_lr / final_div_factor")
        knots.append((low_lr / self.final_div_factor, self.steps - 1, fall))

        shape: Any = schedule.Cosine if self.anneal_strategy == "cos" else schedule.Linear
        legs = []
        first_rate = low_lr
        origin = 0.0
        for last_rate, end, labels in knots:
            legs.append(_Leg(shape(first_rate, last_rate, origin, end - origin), end, labels))
            first_rate = last_rate
            origin = end
        return legs

    def find_glide(self, k: int) -> _Leg:
        return next((leg for leg in self._legs if k <= leg.end), self._legs[-1])

    def apply_tick(self, x: float, k: int) -> float:
        if k > self.steps:
            raise TooManySteps
        return float(self.find_glide(k).shape.at(k))

    def list_events(self, k: int) -> Iterable[float]:
        return [math.floor(end) + 1 for end in (*(leg.end for leg in self._legs), self.steps)]

    def label_phase(self, x: float, k: int) -> PhaseLabels:
        return self.find_glide(k).labels
