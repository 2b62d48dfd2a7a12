"""The formulas that phases follow.

`at` takes one iteration or a numpy array of them, so a formula is written once, and a summary or
an audit needs no numpy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_FRACTIONAL_TURNS = 1000


def cos(angle: Any) -> Any:
    if isinstance(angle, float):
        return math.cos(angle)
    import numpy as np

    return np.cos(angle)


class Shape:
    def at(self, t: Any) -> Any:
        raise NotImplementedError

    def turns(self, start: int, stop: int) -> Sequence[int]:
        """Iterations that cut the range into runs that only rise or only fall."""
        return ()

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        """Iterations after `start` where the value steps rather than glides."""
        return ()


@dataclass(frozen=True)
class Constant(Shape):
    value: float

    def at(self, t: Any) -> Any:
        return self.value


@dataclass(frozen=True)
class Linear(Shape):
    """From `first` at `origin` to `last` at `origin + length`."""

    first: float
    last: float
    origin: float
    length: float

    def at(self, t: Any) -> Any:
        return self.first + (self.last - self.first) * ((t - self.origin) / self.length)


@dataclass(frozen=True)
class Cosine(Shape):
    """Half a cosine from `first` at `origin` to `last` at `origin + length`; then it turns back."""

    first: float
    last: float
    origin: int
    length: float

    def at(self, t: Any) -> Any:
        wave = cos(math.pi * ((t - self.origin) / self.length)) + 1
        return self.last + (self.first - self.last) / 2 * wave

    def turns(self, start: int, stop: int) -> Sequence[int]:
        period = abs(self.length)
        if period % 1 == 0:
            return _multiples(start, stop, self.origin, int(period))
        # Such a wave turns between two iterations. Its first turns show how far it swings.
        first = math.ceil((start - self.origin) / period)
        points = (self.origin + k * period for k in range(first, first + _FRACTIONAL_TURNS))
        nearest = (t for point in points for t in (math.floor(point), math.ceil(point)))
        return [t for t in nearest if start < t < stop]


@dataclass(frozen=True)
class Stairs(Shape):
    """One value for every `width` iterations. `per_step`, given the step, must not turn."""

    per_step: Shape
    width: int
    shift: int = 0

    def at(self, t: Any) -> Any:
        return self.per_step.at((t + self.shift) // self.width)

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        return _multiples(start, stop, -self.shift, self.width)


@dataclass(frozen=True)
class Sawtooth(Shape):
    """A straight climb from `first` at `origin` to a target that steps, at `origin + length`."""

    first: float
    target: Stairs
    origin: int
    length: float

    def at(self, t: Any) -> Any:
        done = (t - self.origin) / self.length
        return self.first + (self.target.at(t) - self.first) * done

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        return self.target.jumps(start, stop)

    def turns(self, start: int, stop: int) -> Sequence[int]:
        return [t for jump in self.jumps(start, stop) for t in (jump - 1, jump)]


def _multiples(start: int, stop: int, origin: int, period: int) -> range:
    """Every origin + k·period after `start` and before `stop`."""
    return range(start + period - (start - origin) % period, stop, period)
