"""The formulas of mmcv's hooks that `lrviz.schedule` does not have."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from lrviz.schedule import Cosine, Shape
from lrviz.schedule.curve import thin_out
from lrviz.trainers.common.config.length import divide_up

_PROBES = 32
_MOST_STAIRS = 2000


def safe_power(base: Any, exponent: Any) -> Any:
    """Return `base ** exponent`, or infinity where Python would raise an error.

    The run is then refused as overflowing.
    """
    try:
        return base**exponent
    except ArithmeticError:
        return math.inf


@dataclass(frozen=True)
class Geometric(Shape):
    """base × gamma^t, but never below `floor`."""

    base: float
    gamma: float
    floor: float = -math.inf

    def at(self, t: Any) -> Any:
        """Return the value at step `t`, which is an int or an array of steps."""
        value = self.base * safe_power(self.gamma, t)
        return max(value, self.floor) if isinstance(t, int) else value.clip(self.floor)


@dataclass(frozen=True)
class Polynomial(Shape):
    """(base - floor) × (1 - t / length)^exponent + floor."""

    base: float
    floor: float
    exponent: float
    length: int

    def at(self, t: Any) -> Any:
        """Return the value at step `t`, falling from `base` at 0 to `floor` at `length`."""
        factor = safe_power(1 - t / self.length, self.exponent)
        return (self.base - self.floor) * factor + self.floor

    def turns(self, start: int, stop: int) -> Sequence[int]:
        """List the steps between `start` and `stop` at which the curve may turn: its end."""
        return [self.length] if start < self.length < stop else []


@dataclass(frozen=True)
class Inverse(Shape):
    """base × (1 + gamma × t)^-exponent."""

    base: float
    gamma: float
    exponent: float

    def at(self, t: Any) -> Any:
        return self.base * safe_power(1 + self.gamma * t, -self.exponent)


class HalfCosine(Cosine):
    """A cosine whose ends may lie between two iterations."""

    def turns(self, start: int, stop: int) -> Sequence[int]:
        """List the iterations between `start` and `stop` on both sides of each peak and trough."""
        first = math.floor((start - self.origin) / self.length)
        last = math.ceil((stop - self.origin) / self.length)
        turns = []
        for half_waves in thin_out(range(first, last), _MOST_STAIRS):
            extreme = self.origin + half_waves * self.length
            turns += [t for t in (math.floor(extreme), math.ceil(extreme)) if start < t < stop]
        return turns


@dataclass(frozen=True)
class WarmedUp(Shape):
    """The policy's value times a factor that rises to 1. Momentum is divided by it instead."""

    regular: Shape  # the policy's value without the warm-up
    kind: str  # "linear", "exp" or "constant"
    ratio: float  # the factor at iteration 0
    length: int
    divides: bool

    def at(self, t: Any) -> Any:
        """Return the warmed-up value at iteration `t`, which is an int or an array."""
        share_left = 1 - t / self.length
        if self.kind == "linear":
            factor = 1 - share_left * (1 - self.ratio)
        elif self.kind == "exp":
            factor = self.ratio**share_left
        else:
            factor = self.ratio
        if self.divides:
            # A ratio below 1e-16 is lost beside 1, so the factor can be 0.
            return self.regular.at(t) / (factor + 1e-300)
        return self.regular.at(t) * factor

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        return self.regular.jumps(start, stop)

    def turns(self, start: int, stop: int) -> Sequence[int]:
        """List the iterations between `start` and `stop` at which the curve may turn."""
        if stairs := thin_out(self.jumps(start, stop), _MOST_STAIRS):
            return [t for jump in stairs for t in (jump - 1, jump)]
        return list(self._search_extremes(start, stop))

    def _search_extremes(self, start: int, stop: int) -> Iterator[int]:
        """Yield the peaks and troughs between `start` and `stop`, found by probing the curve.

        A rise times a fall has no closed form for them.
        """
        spacing = divide_up(stop - start, _PROBES)
        candidates = {*range(start, stop, spacing), start + 1, stop - 2, stop - 1}
        probes = sorted(t for t in candidates if start <= t < stop)
        for (low, middle), (_, high) in pairwise(pairwise(probes)):  # each three in a row
            rises_before = self.at(middle) > self.at(low)
            rises_after = self.at(high) > self.at(middle)
            if rises_before != rises_after:
                yield self._narrow_extreme(low, high, sign=1 if rises_before else -1)

    def _narrow_extreme(self, low: int, high: int, sign: int) -> int:
        """Find the iteration of the one extreme from `low` to `high`, by ternary search.

        `sign` is 1 for a peak and -1 for a trough.
        """
        while high - low > 2:
            third = (high - low) // 3
            if sign * self.at(low + third) < sign * self.at(high - third):
                low += third
            else:
                high -= third
        return max(range(low, high + 1), key=lambda t: sign * self.at(t))
