"""The axes of the panels: their limits, their ticks and how those are spelled."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, Locator, NullLocator

from lrviz.render.scales import RateScale, TimeScale, count_labels, round_ticks
from lrviz.schedule import Schedule
from lrviz.words import format_rate

_DIGIT = 0.6  # the width of a character of a tick's label. All lengths are in ems


class Ruling(NamedTuple):
    limits: tuple[float, float]
    choose: Callable[[float, float], Sequence[float]]  # the ticks between two limits
    spell: Callable[[Sequence[float]], list[str]] = lambda ticks: [*map(format_rate, ticks)]

    def labels(self) -> list[str]:
        return self.spell(self.choose(*self.limits))

    def rule(self, axis: Axis) -> None:
        axis.set(major_locator=Ticks(self.choose), major_formatter=TickLabels(self.spell))
        axis.set_minor_locator(NullLocator())
        axis.axes.set(**{"xlim" if axis is axis.axes.xaxis else "ylim": self.limits})


def rate_ruling(rates: RateScale, height: float, headroom: float) -> Ruling:
    foot, head = min(1.5 / height, max(0.06, 0.9 / height)), min(headroom / height, 0.36)
    span = (rates.top - rates.bottom) / (1 - foot - head)
    parts = min(max(10 if rates.log else 8, height / 6), height / 1.5)
    level: Callable[[float], float] = np.log10 if rates.log else float
    return Ruling(
        (rates.rate(rates.bottom - foot * span), rates.rate(rates.top + head * span)),
        lambda low, high: rates.ticks(level(low), level(high), parts),
    )


def span_ruling(low: float, high: float, height: float, holds_name: bool) -> Ruling:
    """For momentum or weight decay, with room at the top if the panel's name is written there."""
    foot = max(0.55, height / 7)
    head = 1.6 if holds_name else foot
    if low == high:
        below = foot / height if holds_name else 0.5
        limits, ticks = (low - below, low + 1 - below), [low]
    else:
        per_em = (high - low) / (height - head - foot)
        limits = low - foot * per_em, high + head * per_em
        ticks = round_ticks(low, high, max((high - low) / 4, per_em * 1.15))
        ticks = ticks if len(ticks) > 1 else [low, high]
    spell = format_rate if 0 < abs(high) < 0.01 else "{:.4g}".format
    return Ruling(limits, lambda *_: ticks, lambda ticks: [*map(spell, ticks)])


def time_ruling(time: TimeScale, width: float, short: bool) -> Ruling:
    margin = (time.right - time.left) * max(0.025, 0.9 / width)
    return Ruling(
        (time.left - margin, time.right + margin),
        lambda left, right: time.ticks(left, right, width / _DIGIT, short=short),
        lambda ticks: time.labels(ticks, short=short),
    )


def iteration_ruling(launches: Sequence[Schedule], width: float) -> Ruling:
    """Iterations along an axis of epochs, through launches whose epochs may differ in length."""
    knots = [(t, s.epochs.position(t)) for s in launches for t in (s.start, s.stop)]
    iterations, epochs = np.array(knots, dtype=float).T

    def choose(left: float, right: float) -> list[float]:
        first, last = np.interp([left, right], epochs, iterations)
        counts = round_ticks(first, last, max(1, (last - first) / min(8, width / 5.5)))
        ticks: list[float] = []
        for x in np.interp(counts, iterations, epochs):
            if not ticks or x - ticks[-1] > (right - left) * 5 / width:
                ticks.append(x)
        return ticks

    def spell(ticks: Sequence[float]) -> list[str]:
        return count_labels(np.interp(ticks, epochs, iterations).round().tolist(), short=width < 40)

    return Ruling((epochs[0], epochs[-1]), choose, spell)


class Ticks(Locator):
    """Chosen anew for each view, so that a window can be zoomed."""

    def __init__(self, choose: Callable[[float, float], Sequence[float]]):
        self.choose = choose

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        return self.choose(*sorted(self.axis.get_view_interval()))


class TickLabels(Formatter):
    def __init__(self, spell: Callable[[Sequence[float]], list[str]]):
        self.spell = spell

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.spell([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        return self.spell(values)
