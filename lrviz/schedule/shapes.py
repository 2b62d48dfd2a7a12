"""The formulas that phases follow.

`at` takes one iteration or a numpy array of them, so a formula is written once, and a summary or
an audit needs no numpy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_FRACTIONAL_TURNS = 1000  # that are looked at, of a wave whose period is no whole number


def cos(angle: Any) -> Any:
    """Compute the cosine of a float or of an array, importing numpy only for an array."""
    if isinstance(angle, float):
        return math.cos(angle)
    import numpy as np

    return np.cos(angle)


class Shape:
    """A formula for the value at each iteration."""

    def at(self, t: Any) -> Any:
        """Compute the value at iteration `t`, or the values at an array of iterations."""
        raise NotImplementedError

    def turns(self, start: int, stop: int) -> Sequence[int]:
        """List the iterations that cut `start` to `stop` into runs that only rise or only fall."""
        return ()

    def __repr__(self) -> str:
        # One for all shapes, since generating one for each would slow the start of every command.
        return f"{type(self).__name__}({vars(self)})"

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        """List the iterations between `start` and `stop` at which the value makes a sudden step."""
        return ()


@dataclass(frozen=True, repr=False)
class Constant(Shape):
    value: float

    def at(self, t: Any) -> Any:
        return self.value


@dataclass(frozen=True, repr=False)
class Linear(Shape):
    """From `first` at `origin` to `last` at `origin + length`."""

    first: float
    last: float
    origin: float
    length: float

    def at(self, t: Any) -> Any:
        return self.first + (self.last - self.first) * ((t - self.origin) / self.length)


@dataclass(frozen=True, repr=False)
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
        """List the iterations between `start` and `stop` at a crest or a trough of the wave."""
        period = abs(self.length)
        if period % 1 == 0:
            return _list_periodic_points(start, stop, self.origin, int(period))
        # Such a wave turns between two iterations. Its first turns show how far it swings.
        first = math.ceil((start - self.origin) / period)
        points = (self.origin + k * period for k in range(first, first + _FRACTIONAL_TURNS))
        nearest = (t for point in points for t in (math.floor(point), math.ceil(point)))
        return [t for t in nearest if start < t < stop]


@dataclass(frozen=True, repr=False)
class Stairs(Shape):
    """One value for every `width` iterations. `per_step`, given the step, must not turn."""

    per_step: Shape
    width: int
    shift: int = 0

    def at(self, t: Any) -> Any:
        return self.per_step.at((t + self.shift) // self.width)

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        return _list_periodic_points(start, stop, -self.shift, self.width)


@dataclass(frozen=True, repr=False)
class Sawtooth(Shape):
    """A straight climb from `first` at `origin` to a target that steps, at `origin + length`."""

    first: float
    target: Stairs
    origin: int
    length: float

    def at(self, t: Any) -> Any:
        progress = (t - self.origin) / self.length
        return self.first + (self.target.at(t) - self.first) * progress

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        return self.target.jumps(start, stop)

    def turns(self, start: int, stop: int) -> Sequence[int]:
        """List the iterations on both sides of each step of the target."""
        return [t for jump in self.jumps(start, stop) for t in (jump - 1, jump)]


def _list_periodic_points(start: int, stop: int, origin: int, period: int) -> range:
    """List every origin + k·period that lies after `start` and before `stop`."""
    return range(start + period - (start - origin) % period, stop, period)
