"""The axes of the panels: their limits, their ticks and the ticks' labels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, Locator, NullLocator

from lrviz.render.scales import RateScale, TimeScale, choose_round_ticks, format_counts
from lrviz.schedule import Schedule
from lrviz.words import format_rate

NARROW_AXIS_EMS = 40  # below this width, tick labels write thousands as k
_DIGIT_WIDTH_EMS = 0.6


def _format_rates(ticks: Sequence[float]) -> list[str]:
    return [format_rate(tick) for tick in ticks]


class AxisLayout(NamedTuple):
    """The limits of one axis, and how its ticks are chosen and labelled."""

    limits: tuple[float, float]
    choose_ticks: Callable[[float, float], Sequence[float]]  # between the two limits in view
    format_ticks: Callable[[Sequence[float]], list[str]] = _format_rates

    def list_tick_labels(self) -> list[str]:
        """List the labels that the axis has when all of it is in view."""
        return self.format_ticks(self.choose_ticks(*self.limits))

    def apply_to(self, axis: Axis) -> None:
        """Give a matplotlib axis these limits and major ticks, and no minor ticks."""
        axis.set_major_locator(TickLocator(self.choose_ticks))
        axis.set_major_formatter(TickFormatter(self.format_ticks))
        axis.set_minor_locator(NullLocator())
        if axis is axis.axes.xaxis:
            axis.axes.set_xlim(self.limits)
        else:
            axis.axes.set_ylim(self.limits)


def lay_out_rate_axis(rates: RateScale, height_ems: float, headroom_ems: float) -> AxisLayout:
    """Lay out the learning rate's axis, with `headroom_ems` kept free for labels at its top."""
    # Both margins are fractions of the panel. The lower is 6%, kept between 0.9 and 1.5 ems.
    lower_margin = min(1.5 / height_ems, max(0.06, 0.9 / height_ems))
    upper_margin = min(headroom_ems / height_ems, 0.36)
    axis_length = (rates.top - rates.bottom) / (1 - lower_margin - upper_margin)
    lowest = rates.to_rate(rates.bottom - lower_margin * axis_length)
    highest = rates.to_rate(rates.top + upper_margin * axis_length)

    # A tall panel gets a tick every 6 ems, and no panel has ticks closer than 1.5 ems.
    usual_intervals = 10 if rates.is_log else 8
    max_intervals = min(max(usual_intervals, height_ems / 6), height_ems / 1.5)
    to_height: Callable[[float], float] = np.log10 if rates.is_log else float

    def choose_ticks(low: float, high: float) -> list[float]:
        return rates.choose_ticks(to_height(low), to_height(high), max_intervals)

    return AxisLayout((lowest, highest), choose_ticks)


def lay_out_value_axis(
    low: float, high: float, height_ems: float, *, has_name_inside: bool
) -> AxisLayout:
    """Lay out the axis of a momentum or weight decay that ranges from `low` to `high`.

    `has_name_inside` keeps room at the top of the panel for the quantity's name.
    """
    lower_margin_ems = max(0.55, height_ems / 7)
    upper_margin_ems = 1.6 if has_name_inside else lower_margin_ems
    if low == high:
        # A constant has no range, so its axis is 1 long.
        fraction_below = lower_margin_ems / height_ems if has_name_inside else 0.5
        limits = (low - fraction_below, low + 1 - fraction_below)
        ticks = [low]
    else:
        value_per_em = (high - low) / (height_ems - upper_margin_ems - lower_margin_ems)
        limits = (low - lower_margin_ems * value_per_em, high + upper_margin_ems * value_per_em)
        min_spacing = max((high - low) / 4, value_per_em * 1.15)
        ticks = choose_round_ticks(low, high, min_spacing)
        if len(ticks) < 2:
            ticks = [low, high]
    format_value = format_rate if 0 < abs(high) < 0.01 else "{:.4g}".format
    return AxisLayout(
        limits,
        choose_ticks=lambda *_: ticks,
        format_ticks=lambda values: [format_value(value) for value in values],
    )


def lay_out_time_axis(time: TimeScale, width_ems: float, *, short_labels: bool) -> AxisLayout:
    """Lay out the x axis, with a margin of 2.5% or 0.9 ems at each end, whichever is more."""
    margin = (time.right - time.left) * max(0.025, 0.9 / width_ems)

    def choose_ticks(left: float, right: float) -> list[float]:
        return time.choose_ticks(left, right, width_ems / _DIGIT_WIDTH_EMS, short=short_labels)

    def format_ticks(ticks: Sequence[float]) -> list[str]:
        return time.format_ticks(ticks, short=short_labels)

    return AxisLayout((time.left - margin, time.right + margin), choose_ticks, format_ticks)


def lay_out_iteration_axis(launches: Sequence[Schedule], width_ems: float) -> AxisLayout:
    """Lay out ticks that count iterations along an axis whose coordinates are epochs.

    The launches follow each other, and their epochs may differ in length.
    """
    boundaries = [
        (iteration, launch.epochs.position(iteration))
        for launch in launches
        for iteration in (launch.start, launch.stop)
    ]
    iterations, epochs = np.array(boundaries, dtype=float).T

    def choose_ticks(left: float, right: float) -> list[float]:
        first, last = np.interp([left, right], epochs, iterations)
        max_intervals = min(8, width_ems / 5.5)
        round_iterations = choose_round_ticks(first, last, max(1, (last - first) / max_intervals))
        # Where epochs are long, round counts crowd together. Keep those that are 5 ems apart.
        min_spacing = (right - left) * 5 / width_ems
        ticks: list[float] = []
        for epoch in np.interp(round_iterations, iterations, epochs):
            if not ticks or epoch - ticks[-1] > min_spacing:
                ticks.append(epoch)
        return ticks

    def format_ticks(ticks: Sequence[float]) -> list[str]:
        counts = np.interp(ticks, epochs, iterations).round().tolist()
        return format_counts(counts, short=width_ems < NARROW_AXIS_EMS)

    return AxisLayout((epochs[0], epochs[-1]), choose_ticks, format_ticks)


class TickLocator(Locator):
    """Chooses the ticks again for each view, so that a window can be zoomed."""

    def __init__(self, choose_ticks: Callable[[float, float], Sequence[float]]):
        self.choose_ticks = choose_ticks

    def __call__(self) -> Sequence[float]:
        """Return the positions of the ticks between the limits that are in view."""
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        return self.choose_ticks(low, high)


class TickFormatter(Formatter):
    """Labels all ticks of an axis together, so that they can share one unit."""

    def __init__(self, format_all: Callable[[Sequence[float]], list[str]]):
        self.format_all = format_all

    def __call__(self, x: float, pos: int | None = None) -> str:
        """Label the single value `x`. matplotlib also passes the tick's index, which is unused."""
        return self.format_all([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        return self.format_all(values)
