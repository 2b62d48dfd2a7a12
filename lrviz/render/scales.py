"""Where an iteration and a rate lie on their axes, in the figure and in the terminal's chart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lrviz.render.outline import outline
from lrviz.schedule import Curve, Schedule
from lrviz.words import format_number

_MOST_DECADES = 16
_UNITS = ((1e12, "T"), (1e9, "G"), (1e6, "M"))


class TimeScale(NamedTuple):
    unit: str
    left: float = 0
    right: float = 0
    last_epoch: float | None = None  # of launches that make up one run; else each has its own

    @classmethod
    def across(cls, schedules: Sequence[Schedule], unit: str, last: Schedule | None) -> TimeScale:
        """`last` is the launch that ends the run, where the schedules are launches of one."""
        scale = cls(unit, last_epoch=last.epochs.position(last.stop) if last else None)
        ends = [scale.of(s, t) for s in schedules for t in (s.start, s.stop)]
        return scale._replace(left=min(ends), right=max(ends))

    @property
    def name(self) -> str:
        return "share of the run" if self.unit == "progress" else self.unit

    def of(self, schedule: Schedule, t: Any) -> Any:
        if self.unit == "iteration":
            return t
        epoch = schedule.epochs.position(t)
        if self.unit == "epoch":
            return epoch
        return epoch / (self.last_epoch or schedule.epochs.position(schedule.stop))

    def ticks(self, left: float, right: float, characters: float, *, short: bool) -> list[float]:
        """As many as have room on an axis that is so many characters long."""
        least = 0 if self.unit == "progress" else 1
        for parts in range(10, 1, -1):
            ticks = round_ticks(left, right, max(least, (right - left) / parts))
            widest = max(map(len, self.labels(ticks, short=short)), default=0)
            if len(ticks) < 2 or (ticks[1] - ticks[0]) / (right - left) * characters > widest + 2:
                break
        return ticks

    def labels(self, ticks: Sequence[float], *, short: bool) -> list[str]:
        if self.unit == "progress":
            return [f"{format_number(round(tick * 100, 6))}%" for tick in ticks]
        return count_labels(ticks, short=short)


class RateScale(NamedTuple):
    """A height is a rate or, on a log axis, its logarithm."""

    log: bool
    bottom: float
    top: float

    @classmethod
    def around(cls, curves: Sequence[Curve], log: bool) -> RateScale:
        lows, highs = zip(*(curve.bounds() for curve in curves), strict=True)
        low, high = min(lows), max(highs)
        if not (log and high > 0):
            bottom, top = min(low, 0), max(high, 0)
            return cls(False, bottom, top if top - bottom > 1e-280 else 1e-3)
        values = np.concatenate([outline(curve)[1] for curve in curves])
        smallest = max(values[values > 0].min(), high / 10**_MOST_DECADES, 1e-300)
        floor = smallest / 2 if low <= 0 else smallest
        top = math.log10(max(high, floor))
        return cls(True, min(math.log10(floor), top - 1), top)

    def height(self, rates: Any) -> Any:
        return np.log10(self.drawn(rates)) if self.log else rates

    def rate(self, height: float) -> float:
        return 10**height if self.log else height

    def drawn(self, rates: Any) -> Any:
        """A log axis has no place for 0, which sits at its floor."""
        return np.maximum(rates, 10**self.bottom) if self.log else rates

    def share(self, rates: Any) -> Any:
        return (self.height(rates) - self.bottom) / (self.top - self.bottom)

    def ticks(self, bottom: float, top: float, parts: float) -> list[float]:
        """The rates that cut the room between two heights into at most so many parts."""
        choose = _log_ticks if self.log else round_ticks
        return choose(bottom, top, (top - bottom) / parts)


def round_ticks(low: float, high: float, apart: float) -> list[float]:
    """The multiples of 1, 2 or 5 times a power of ten that are at least `apart` apart."""
    power = math.floor(math.log10(apart))
    digit = next(d for d in (1, 2, 5, 10) if d * 10.0**power >= apart * 0.999)
    step = digit * 10.0**power
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return [float(f"{n * digit}e{power}") for n in multiples]


def _log_ticks(low: float, high: float, apart: float) -> list[float]:
    """Rates for a log axis, whose measures are given in decades."""
    digits = (1, 3) if high - low < 3.5 and apart < 0.47 else (1,)
    powers = (p for p in range(math.floor(low), math.ceil(high) + 1) if p % math.ceil(apart) == 0)
    return [float(f"{d}e{p}") for p in powers for d in digits if low <= p + math.log10(d) <= high]


def count_labels(ticks: Sequence[float], *, short: bool = False) -> list[str]:
    """All in one unit: 0.8M and 1M, never 800,000 and 1M. Short labels have thousands as k."""
    largest = max(map(abs, ticks), default=0)
    size, unit = next((pair for pair in _UNITS if largest >= pair[0]), (1, ""))
    if short and 1e4 <= largest < 1e6:
        size, unit = 1e3, "k"
    return [f"{tick / size:.7g}{unit}" if unit and tick else format_number(tick) for tick in ticks]
