"""The formulas of mmcv's hooks that `lrviz.schedule` does not have."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from lrviz.schedule import Cosine, Shape
from lrviz.schedule.curve import thinned

_PROBES = 32
_MOST_STAIRS = 2000


def power(base: Any, exponent: Any) -> Any:
    """Infinite where Python would raise, so that the run is refused as overflowing."""
    try:
        return base**exponent
    except ArithmeticError:
        return math.inf


@dataclass(frozen=True)
class Geometric(Shape):
    base: float
    gamma: float
    floor: float = -math.inf

    def at(self, t: Any) -> Any:
        value = self.base * power(self.gamma, t)
        return max(value, self.floor) if isinstance(t, int) else value.clip(self.floor)


@dataclass(frozen=True)
class Polynomial(Shape):
    base: float
    floor: float
    exponent: float
    length: int

    def at(self, t: Any) -> Any:
        return (self.base - self.floor) * power(1 - t / self.length, self.exponent) + self.floor

    def turns(self, start: int, stop: int) -> Sequence[int]:
        return [self.length] if start < self.length < stop else []


@dataclass(frozen=True)
class Inverse(Shape):
    base: float
    gamma: float
    exponent: float

    def at(self, t: Any) -> Any:
        return self.base * power(1 + self.gamma * t, -self.exponent)


class HalfCosine(Cosine):
    """A cosine whose ends may lie between two iterations."""

    def turns(self, start: int, stop: int) -> Sequence[int]:
        first = math.floor((start - self.origin) / self.length)
        last = math.ceil((stop - self.origin) / self.length)
        ends = (self.origin + k * self.length for k in thinned(range(first, last), _MOST_STAIRS))
        return [t for end in ends for t in (math.floor(end), math.ceil(end)) if start < t < stop]


@dataclass(frozen=True)
class Warmed(Shape):
    """The policy's value times a factor that rises to 1. Momentum is divided by it instead."""

    regular: Shape
    kind: str
    ratio: float
    length: int
    divides: bool

    def at(self, t: Any) -> Any:
        left = 1 - t / self.length
        if self.kind == "linear":
            factor = 1 - left * (1 - self.ratio)
        else:
            factor = self.ratio**left if self.kind == "exp" else self.ratio
        # A ratio below 1e-16 is lost beside 1.
        return (
            self.regular.at(t) / (factor + 1e-300) if self.divides else self.regular.at(t) * factor
        )

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        return self.regular.jumps(start, stop)

    def turns(self, start: int, stop: int) -> Sequence[int]:
        if stairs := thinned(self.jumps(start, stop), _MOST_STAIRS):
            return [t for jump in stairs for t in (jump - 1, jump)]
        return list(self._extremes(start, stop))

    def _extremes(self, start: int, stop: int) -> Iterator[int]:
        """A rise times a fall has no closed form for its turns, so they are searched for."""
        spread = range(start, stop, -((start - stop) // _PROBES))
        probes = sorted(t for t in {*spread, start + 1, stop - 2, stop - 1} if start <= t < stop)
        for (low, middle), (_, high) in pairwise(pairwise(probes)):
            rises = self.at(middle) > self.at(low)
            if rises != (self.at(high) > self.at(middle)):
                yield self._turn(low, high, 1 if rises else -1)

    def _turn(self, low: int, high: int, sign: int) -> int:
        while high - low > 2:
            third = (high - low) // 3
            if sign * self.at(low + third) < sign * self.at(high - third):
                low += third
            else:
                high -= third
        return max(range(low, high + 1), key=lambda t: sign * self.at(t))
