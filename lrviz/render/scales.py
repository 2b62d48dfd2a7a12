"""Where an iteration and a rate lie on their axes, in the figure and in the terminal's chart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lrviz.render.outline import sample_outline
from lrviz.schedule import Curve, Schedule
from lrviz.words import format_number

_MAX_DECADES = 16
_SMALLEST_LINEAR_RANGE = 1e-280  # matplotlib cannot draw a shorter axis
_SMALLEST_LOG_RATE = 1e-300
_COUNT_UNITS = ((1e12, "T"), (1e9, "G"), (1e6, "M"))


class TimeScale(NamedTuple):
    """The x axis: what it counts, and where the curves begin and end on it."""

    unit: str  # "epoch", "iteration" or "progress"
    left: float = 0
    right: float = 0
    last_epoch: float | None = None  # where progress is 100%; if None, at each schedule's own end

    @classmethod
    def spanning(
        cls, schedules: Sequence[Schedule], unit: str, last_launch: Schedule | None = None
    ) -> TimeScale:
        """Make a scale that holds the schedules.

        If they are launches of one run, `last_launch` is the one whose end is 100% progress.
        """
        last_epoch = last_launch.epochs.position(last_launch.stop) if last_launch else None
        scale = cls(unit, last_epoch=last_epoch)
        starts = [scale.locate(schedule, schedule.start) for schedule in schedules]
        stops = [scale.locate(schedule, schedule.stop) for schedule in schedules]
        return scale._replace(left=min(starts + stops), right=max(starts + stops))

    @property
    def name(self) -> str:
        """The label of the axis."""
        return "share of the run" if self.unit == "progress" else self.unit

    def locate(self, schedule: Schedule, iteration: Any) -> Any:
        """Return the x of a schedule's iteration, or of each in an array of iterations."""
        if self.unit == "iteration":
            return iteration
        epoch = schedule.epochs.position(iteration)
        if self.unit == "epoch":
            return epoch
        return epoch / (self.last_epoch or schedule.epochs.position(schedule.stop))

    def choose_ticks(
        self, left: float, right: float, width_chars: float, *, short: bool
    ) -> list[float]:
        """Return as many round ticks between two limits as have room for their labels.

        The axis is `width_chars` characters long. `short` labels write thousands as k.
        """
        min_spacing = 0 if self.unit == "progress" else 1
        for intervals in range(10, 1, -1):
            ticks = choose_round_ticks(left, right, max(min_spacing, (right - left) / intervals))
            if len(ticks) < 2:
                break
            spacing_chars = (ticks[1] - ticks[0]) / (right - left) * width_chars
            longest_label = max(map(len, self.format_ticks(ticks, short=short)))
            if spacing_chars > longest_label + 2:
                break
        return ticks

    def format_ticks(self, ticks: Sequence[float], *, short: bool) -> list[str]:
        """Label the ticks as percentages or as counts. `short` labels write thousands as k."""
        if self.unit == "progress":
            return [f"{format_number(round(tick * 100, 6))}%" for tick in ticks]
        return format_counts(ticks, short=short)


class RateScale(NamedTuple):
    """The range of the rates, as heights. A height is a rate or, on a log axis, its log10."""

    is_log: bool
    bottom: float
    top: float

    @classmethod
    def spanning(cls, curves: Sequence[Curve], *, is_log: bool) -> RateScale:
        """Make a scale that holds the curves. A linear one includes 0.

        A log scale covers at least one decade, and becomes linear if no rate is positive.
        """
        lows, highs = zip(*(curve.bounds() for curve in curves), strict=True)
        lowest = min(lows)
        highest = max(highs)
        if not (is_log and highest > 0):
            bottom = min(lowest, 0)
            top = max(highest, 0)
            has_range = top - bottom > _SMALLEST_LINEAR_RANGE
            return cls(is_log=False, bottom=bottom, top=top if has_range else 1e-3)
        rates = np.concatenate([sample_outline(curve).values for curve in curves])
        smallest = max(rates[rates > 0].min(), highest / 10**_MAX_DECADES, _SMALLEST_LOG_RATE)
        floor = smallest / 2 if lowest <= 0 else smallest  # 0 is drawn below every other rate
        top = math.log10(max(highest, floor))
        return cls(is_log=True, bottom=min(math.log10(floor), top - 1), top=top)

    def to_height(self, rates: Any) -> Any:
        """Return the log10 of a rate or an array on a log scale, and else the rate itself."""
        return np.log10(self.clip_to_floor(rates)) if self.is_log else rates

    def to_rate(self, height: float) -> float:
        """Return the rate at a height, which on a log scale is its log10."""
        return 10**height if self.is_log else height

    def to_fraction(self, rates: Any) -> Any:
        """Return how far up the scale a rate or an array is: 0 at the bottom and 1 at the top."""
        return (self.to_height(rates) - self.bottom) / (self.top - self.bottom)

    def clip_to_floor(self, rates: Any) -> Any:
        """On a log scale, raise a rate or an array to the lowest rate shown, as 0 has no place."""
        return np.maximum(rates, 10**self.bottom) if self.is_log else rates

    def choose_ticks(self, bottom: float, top: float, max_intervals: float) -> list[float]:
        """Return round rates between two heights, which on a log scale are log10s of rates."""
        min_spacing = (top - bottom) / max_intervals
        if self.is_log:
            return _choose_log_ticks(bottom, top, min_spacing)
        return choose_round_ticks(bottom, top, min_spacing)


def choose_round_ticks(low: float, high: float, min_spacing: float) -> list[float]:
    """Return the ticks from `low` to `high`, at steps of 1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(min_spacing))
    # Both tolerances allow for rounding: in the spacing, and in a limit that lies on a tick.
    digit = next(digit for digit in (1, 2, 5, 10) if digit * 10.0**power >= min_spacing * 0.999)
    step = digit * 10.0**power
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    # Parsed from text, 3e-1 is 0.3, where 3 * 0.1 is not.
    return [float(f"{multiple * digit}e{power}") for multiple in multiples]


def _choose_log_ticks(low: float, high: float, min_spacing: float) -> list[float]:
    """Return powers of ten, and on a short axis three times those. The arguments are log10s."""
    has_room_for_threes = high - low < 3.5 and min_spacing < 0.47  # log10(3) is 0.477
    digits = (1, 3) if has_room_for_threes else (1,)
    ticks = []
    for power in range(math.floor(low), math.ceil(high) + 1):
        if power % math.ceil(min_spacing) != 0:
            continue
        for digit in digits:
            if low <= power + math.log10(digit) <= high:
                ticks.append(float(f"{digit}e{power}"))
    return ticks


def format_counts(counts: Sequence[float], *, short: bool = False) -> list[str]:
    """Write counts in one unit: 0.8M and 1M, never 800,000 and 1M. `short` also allows 20k."""
    largest = max(map(abs, counts), default=0)
    for size, unit in _COUNT_UNITS:
        if largest >= size:
            return _format_in_unit(counts, size, unit)
    if short and largest >= 1e4:
        return _format_in_unit(counts, 1e3, "k")
    return [format_number(count) for count in counts]


def _format_in_unit(counts: Sequence[float], unit_size: float, suffix: str) -> list[str]:
    return [f"{count / unit_size:.7g}{suffix}" if count else "0" for count in counts]
