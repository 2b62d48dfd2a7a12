"""The panels that every figure is drawn on: lrviz's own, or the caller's axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lrviz.errors import LrvizError
from lrviz.render.figure.axes import (
    NARROW_AXIS_EMS,
    AxisLayout,
    TickFormatter,
    TickLocator,
    lay_out_iteration_axis,
    lay_out_rate_axis,
    lay_out_time_axis,
    lay_out_value_axis,
)
from lrviz.render.figure.heading import Heading
from lrviz.render.figure.page import PanelNeeds, lay_out_page
from lrviz.render.figure.style import POINTS_PER_INCH, LineProperties, Style, StyledText
from lrviz.render.look import Look
from lrviz.render.outline import sample_outline
from lrviz.render.scales import RateScale, TimeScale
from lrviz.schedule import Curve, Schedule
from lrviz.words import join_words, make_printable

# As fractions of the rates' range.
OFF_THE_SCALE = 1.1
_MIN_VISIBLE_DISTANCE = 0.004

_COMPARED_POINTS = 1000

PlottedCurve = tuple[Schedule, Curve]  # a rate, with the schedule whose epochs place it in time


class PlotContents(NamedTuple):
    """What is to be drawn, and on which scales."""

    schedules: Sequence[Schedule]
    time: TimeScale
    rates: RateScale
    headroom_ems: float  # kept free for labels above the rates
    counted_launches: Sequence[Schedule] = ()  # whose iterations are counted along the top

    def is_visible(self, line: PlottedCurve, covering: Sequence[PlottedCurve]) -> bool:
        """Tell whether a stretch of a line is on the scale, and hidden by no covering line."""
        return self._count_uncovered_points(line, covering, ceiling=OFF_THE_SCALE) > 2

    def differs_from_all(self, line: PlottedCurve, others: Sequence[PlottedCurve]) -> bool:
        """Tell whether a line lies apart from all the others anywhere, even off the scale."""
        return self._count_uncovered_points(line, others, ceiling=np.inf) > 0

    def _count_uncovered_points(
        self, line: PlottedCurve, others: Sequence[PlottedCurve], ceiling: float
    ) -> int:
        """Sample a line across the x axis, and count the points that no other line comes close to.

        Only points below `ceiling` count, which is a fraction of the rates' range.
        """
        x = np.linspace(self.time.left, self.time.right, _COMPARED_POINTS + 2)[1:-1]

        def sample_heights(schedule: Schedule, curve: Curve) -> Any:
            iterations, rates = sample_outline(curve)
            curve_x = self.time.locate(schedule, iterations)
            return np.interp(x, curve_x, self.rates.to_fraction(rates), left=np.inf, right=np.inf)

        heights = sample_heights(*line)
        is_uncovered = heights < ceiling
        for other in others:
            distances = abs(heights[is_uncovered] - sample_heights(*other)[is_uncovered])
            is_uncovered[is_uncovered] = distances > _MIN_VISIBLE_DISTANCE
        return int(is_uncovered.sum())


def choose_rate_scale(curves: Sequence[Curve], look: Look, axes: Sequence[Axes]) -> RateScale:
    """Make a scale that holds the curves: logarithmic if `--log` or the caller's axes say so."""
    has_log_axes = bool(axes) and axes[0].get_yscale() == "log"
    return RateScale.spanning(curves, is_log=look.log or has_log_axes)


class Panels:
    """The axes of a figure, with their scales set, ready to be drawn on."""

    def __init__(
        self,
        contents: PlotContents,
        heading: Heading,
        look: Look,
        style: Style,
        axes: Sequence[Axes] = (),
    ):
        """Prepare the caller's `axes` for the contents, or make a new page if there are none."""
        columns = look.choose_columns(contents.schedules)
        # Without --panels, the caller may give axes for only the first few.
        if axes and len(axes) != len(look.panels or columns[: len(axes)]):
            raise LrvizError(f"ax holds {len(axes)} axes, and the panels are {join_words(columns)}")
        quantities = [_Quantity.of_column(contents, column) for column in columns]

        self.is_own_figure = not axes
        has_top_axis = False
        if self.is_own_figure:
            page = lay_out_page(heading, _list_needs(contents, quantities, style), look, style)
            axes = page.panels
            style = page.style
            has_top_axis = page.has_top_axis
        elif look.title is not None:
            axes[0].set_title(make_printable(look.title), parse_math=False)

        self.contents = contents
        self.time = contents.time
        self.rates = contents.rates
        self.style = style
        self.by_column = dict(zip(columns, axes, strict=False))
        self.rate_axes = self.by_column.get("lr")
        self._legend_labels = [entry.label for entry in heading.legend]
        self._undrawn_entries = list(heading.legend)

        # A run that joins an earlier one makes an overlay, in which labels would be ambiguous.
        earlier_artists = self.rate_axes.get_children() if self.rate_axes else []
        self.has_earlier_run = any(artist.get_gid() == "rate" for artist in earlier_artists)
        for artist in earlier_artists:
            if artist.get_gid() in ("key-points", "note", "leader"):
                artist.remove()

        for quantity, panel in zip(quantities, axes, strict=False):
            self._set_scales(quantity, panel)
        axes[-1].set_xlabel(axes[-1].get_xlabel() or self.time.name)
        if has_top_axis:
            self._add_iteration_axis(axes)

    @property
    def figure(self) -> Figure:
        """The top-level figure that holds the panels, also where they are in a subfigure."""
        parent: Any = next(iter(self.by_column.values())).figure
        root: Figure = parent.figure
        return root

    def measure_panel(self, axes: Axes) -> Any:
        """Return a panel's width and height in ems. A caller's counts as at least 3 ems high."""
        size = np.array(axes.bbox.size) / axes.figure.dpi * POINTS_PER_INCH / self.style.em
        return size if self.is_own_figure else np.maximum(size, (0, 3))

    def locate_rate(self, schedule: Schedule, iteration: int) -> tuple[float, float]:
        """Return the point, in data coordinates, where an iteration's rate is drawn."""
        y = float(self.rates.clip_to_floor(schedule.lr.at(iteration)))
        return self.time.locate(schedule, iteration), y

    def draw_rate(self, schedule: Schedule, curve: Curve, line: LineProperties) -> None:
        """Draw one of a schedule's rates on the rate's panel, if the figure has that panel.

        What is far above the scale is left out, but for the stroke that comes down from there.
        """
        if not self.rate_axes:
            return
        iterations, rates = sample_outline(curve)
        _, height = self.measure_panel(self.rate_axes)
        _, axis_top = lay_out_rate_axis(self.rates, height, self.contents.headroom_ems).limits
        # Half way up the headroom.
        ceiling = self.rates.to_rate((self.rates.top + self.rates.to_height(axis_top)) / 2)
        # A point is kept if it or one of its two neighbours is below the ceiling.
        is_kept = np.convolve(rates <= ceiling, np.ones(3))[1:-1] > 0
        y = np.where(is_kept, np.minimum(self.rates.clip_to_floor(rates), ceiling), np.nan)
        x = self.time.locate(schedule, iterations)
        self.add_line(self.rate_axes, x, y, line | {"gid": "rate"})

    def draw_schedule(self, schedule: Schedule, line: LineProperties) -> None:
        """Draw the schedule's rate, momentum and weight decay, each on its panel if it has one."""
        self.draw_rate(schedule, schedule.lr, line)
        for column, panel in self.by_column.items():
            if column != "lr" and (curve := schedule.columns.get(column)):
                iterations, values = sample_outline(curve)
                self.add_line(panel, self.time.locate(schedule, iterations), values, line)

    def circle_rates(self, schedule: Schedule, iterations: list[int], radius_ems: float) -> None:
        """Draw a ring around the rate at each of these iterations, if the rate has a panel."""
        if not self.rate_axes:
            return
        diameter_points = 2 * radius_ems * self.style.em
        rings = {
            "linestyle": "",
            "marker": "o",
            "color": self.style.colours.accent,
            "markersize": diameter_points,
            "markerfacecolor": "none",
            "markeredgewidth": diameter_points / 6.5,
            "zorder": 4,
            "gid": "key-points",
        }
        centres = [self.locate_rate(schedule, iteration) for iteration in iterations]
        x, y = zip(*centres, strict=True)
        self.add_line(self.rate_axes, x, y, rings)

    def add_line(self, axes: Axes, x: Any, y: Any, line: LineProperties) -> None:
        """Draw a line through the points. The first to match a legend's entry gets its label."""
        line = {"linewidth": self.style.line_width, **line}
        drawn = axes.add_line(Line2D(x, y, solid_joinstyle="miter", solid_capstyle="butt", **line))
        for entry in self._undrawn_entries:
            if entry.line and entry.line.items() <= line.items():
                drawn.set_label(entry.label)
                self._undrawn_entries.remove(entry)
                break

    def finish(self) -> None:
        """Give the caller's axes their limits, a legend of matplotlib's kind and their layout."""
        if self.is_own_figure:
            return
        for panel in self.by_column.values():
            panel.autoscale_view()
        first_panel = next(iter(self.by_column.values()))
        for entry in self._undrawn_entries:
            line = entry.line or {"linestyle": ""}
            first_panel.add_line(Line2D([], [], label=entry.label, **line))
        if self._legend_labels:
            legend = first_panel.legend()
            legend.set_in_layout(False)  # or a wide one would squeeze the axes under their labels
            for text in legend.get_texts():
                # Only the caller's own labels may hold formulas.
                text.set_parse_math(text.get_text() not in self._legend_labels)
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)

    def _set_scales(self, quantity: _Quantity, axes: Axes) -> None:
        """Give a panel the name, the limits and the ticks for the quantity that it shows.

        The caller's axes keep their own ticks, and limits that hold what else is in them.
        """
        width, height = self.measure_panel(axes)
        is_rate = axes is self.rate_axes
        y_layout = quantity.lay_out_axis(height, self.style)
        short_labels = not self.style.is_detailed or width < NARROW_AXIS_EMS
        x_layout = lay_out_time_axis(self.time, width, short_labels=short_labels)
        if is_rate and self.rates.is_log:
            axes.set_yscale("log")
        axes.set_ylabel(axes.get_ylabel() or quantity.name)
        if not self.is_own_figure:
            axes.xaxis.set_major_formatter(TickFormatter(x_layout.format_ticks))
            if is_rate:
                axes.yaxis.set_major_formatter(TickFormatter(y_layout.format_ticks))
                _, top = y_layout.limits
                axes.update_datalim([(self.time.left, top)])
            return

        y_layout.apply_to(axes.yaxis)
        x_layout.apply_to(axes.xaxis)
        if not quantity.is_name_too_long(height, self.style):
            return
        if is_rate:
            axes.set_ylabel("rate")
        else:  # the name moves into the panel's top left corner
            font_points = self.style.to_font_points(0.85)
            axes.yaxis.label.set(rotation=0, ha="left", va="top", size=font_points)
            axes.yaxis.set_label_coords(0.025 + 0.2 / width, 1 - 0.3 / height)

    def _add_iteration_axis(self, panels: Sequence[Axes]) -> None:
        """Count iterations above the first panel, with minor ticks: new axes cost far more."""
        first = panels[0]
        width, height = self.measure_panel(first)
        layout = lay_out_iteration_axis(self.contents.counted_launches, width)
        first.xaxis.remove_overlapping_locs = False
        first.xaxis.set_minor_locator(TickLocator(layout.choose_ticks))
        first.xaxis.set_minor_formatter(TickFormatter(layout.format_ticks))
        for panel in panels:
            panel.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        first.tick_params(axis="x", which="minor", top=True, labeltop=True)
        name = StyledText("iteration", self.style.colours.muted, size=1)
        text = self.style.make_text(name, 0.5, 1 + 2.3 / height, align="center")
        text.set_transform(first.transAxes)
        self.figure.add_artist(text)


class _Quantity(NamedTuple):
    """What one panel shows: the learning rate, the momentum or the weight decay."""

    contents: PlotContents
    name: str
    bounds: tuple[float, float] | None = None  # None for the rate, whose scale is in `contents`

    @classmethod
    def of_column(cls, contents: PlotContents, column: str) -> _Quantity:
        """Name the quantity in a column such as "momentum", and find its range over all runs."""
        if column == "lr":
            return cls(contents, "learning rate")
        schedules = contents.schedules
        name = column.replace("_", " ")
        momentum_names = {schedule.momentum_name for schedule in schedules if schedule.momentum}
        if column == "momentum" and len(momentum_names) == 1:
            name = momentum_names.pop()
        curves = filter(None, (schedule.columns.get(column) for schedule in schedules))
        lows, highs = zip(*(curve.bounds() for curve in curves), strict=True)
        low = min(lows)
        high = max(highs)
        can_be_told_apart = high - low > 1e-3 * abs(high)
        return cls(contents, name, bounds=(low if can_be_told_apart else high, high))

    @property
    def is_strip(self) -> bool:
        """Whether a slim panel will do, because this is a constant other than the rate."""
        if self.bounds is None:
            return False
        low, high = self.bounds
        return low == high

    def lay_out_axis(self, height_ems: float, style: Style) -> AxisLayout:
        """Choose the limits and the ticks of the y axis, for a panel of this height."""
        if self.bounds is None:
            return lay_out_rate_axis(self.contents.rates, height_ems, self.contents.headroom_ems)
        low, high = self.bounds
        has_name_inside = self.is_name_too_long(height_ems, style)
        return lay_out_value_axis(low, high, height_ems, has_name_inside=has_name_inside)

    def is_name_too_long(self, height_ems: float, style: Style) -> bool:
        """Tell whether the name is too long to stand upright beside a panel of this height."""
        return style.measure_width(StyledText(self.name, size=1)) > height_ems + 0.6


def _list_needs(
    contents: PlotContents, quantities: Sequence[_Quantity], style: Style
) -> PanelNeeds:
    """Collect what the page must know of the panels, one for each quantity, to lay them out."""

    def list_tick_labels(heights: Sequence[float]) -> list[str]:
        labels = []
        for quantity, height in zip(quantities, heights, strict=True):
            labels += quantity.lay_out_axis(height, style).list_tick_labels()
        return labels

    can_count_iterations = contents.time.unit == "epoch" and bool(contents.counted_launches)
    return PanelNeeds(
        is_strip=[quantity.is_strip for quantity in quantities],
        list_tick_labels=list_tick_labels,
        wants_top_axis=style.is_detailed and can_count_iterations,
    )
