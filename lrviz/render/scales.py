"""Where an iteration and a rate lie on their axes, in the figure and in the terminal's chart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lrviz.render.outline import outline
from lrviz.render.ticks import count_labels, log_ticks, round_ticks
from lrviz.schedule import Curve, Schedule
from lrviz.words import number

_MOST_DECADES = 16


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
            return [f"{number(round(tick * 100, 6))}%" for tick in ticks]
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
        choose = log_ticks if self.log else round_ticks
        return choose(bottom, top, (top - bottom) / parts)
