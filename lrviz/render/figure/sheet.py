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
    Ruling,
    TickLabels,
    Ticks,
    iteration_ruling,
    rate_ruling,
    span_ruling,
    time_ruling,
)
from lrviz.render.figure.heading import Heading
from lrviz.render.figure.page import Needs, lay_out
from lrviz.render.figure.style import Style, StyledText
from lrviz.render.look import Look
from lrviz.render.outline import outline
from lrviz.render.scales import RateScale, TimeScale
from lrviz.schedule import Curve, Schedule
from lrviz.words import join_words, make_printable

PlottedCurve = tuple[Schedule, Curve]


class PlotContents(NamedTuple):
    """What is to be drawn, and on which scales."""

    schedules: Sequence[Schedule]
    time: TimeScale
    rates: RateScale
    headroom: float  # above the rates, in ems
    launches: Sequence[Schedule] = ()  # whose iterations are counted along the top

    def shows(
        self, line: PlottedCurve, over: Sequence[PlottedCurve], *, anywhere: bool = False
    ) -> bool:
        """Whether any of a line lies clear of the others: on the scale, or else `anywhere`."""

        def traced(schedule: Schedule, curve: Curve) -> Any:
            t, values = outline(curve)
            return np.interp(x, self.time.of(schedule, t), self.rates.share(values), np.inf, np.inf)

        x = np.linspace(self.time.left, self.time.right, 1002)[1:-1]
        own = traced(*line)
        seen = own < (np.inf if anywhere else 1.1)
        for other in over:
            seen[seen] = abs(own[seen] - traced(*other)[seen]) > 0.004
        return bool(seen.sum() > (0 if anywhere else 2))


def frame_scales(
    schedules: Sequence[Schedule],
    curves: Sequence[Curve],
    look: Look,
    axes: Sequence[Axes],
    last: Schedule | None = None,
) -> tuple[TimeScale, RateScale]:
    log = look.log or any(ax.get_yscale() == "log" for ax in axes[:1])
    return TimeScale.across(schedules, look.unit(schedules), last), RateScale.around(curves, log)


class Sheet:
    """Panels with their scales set, ready to be drawn on."""

    def __init__(
        self,
        frame: PlotContents,
        heading: Heading,
        look: Look,
        style: Style,
        axes: Sequence[Axes] = (),
    ):
        self.frame, self.time, self.rates = frame, frame.time, frame.rates
        self.is_own = not axes
        self._names = [entry.label for entry in heading.legend]
        self._unlisted = [*heading.legend]  # the entries whose line is still to be drawn
        columns = look.columns(frame.schedules)
        if axes and len(axes) != len(look.panels or columns[: len(axes)]):
            raise LrvizError(f"ax holds {len(axes)} axes, and the panels are {join_words(columns)}")
        quantities = [_Quantity.of(frame, column) for column in columns]
        page = None
        if self.is_own:
            page = lay_out(heading, _needs(frame, quantities, style), look, style)
            axes, style = page.panels, page.style
        elif look.title is not None:
            axes[0].set_title(make_printable(look.title), parse_math=False)
        self.style = style
        self.panels = dict(zip(columns, axes, strict=False))
        self.rate = self.panels.get("lr")
        # A run that joins an earlier one makes an overlay, in which labels would be ambiguous.
        earlier = self.rate.get_children() if self.rate else []
        self.is_alone = not any(artist.get_gid() == "rate" for artist in earlier)
        for artist in earlier:
            if artist.get_gid() in ("key-points", "note", "leader"):
                artist.remove()
        for quantity, panel in zip(quantities, axes, strict=False):
            self._scale(quantity, panel)
        axes[-1].set_xlabel(axes[-1].get_xlabel() or self.time.name)
        if page and page.has_top_axis:
            self._count_iterations(axes)

    @property
    def figure(self) -> Figure:
        figure: Any = next(iter(self.panels.values())).figure
        root: Figure = figure.figure  # that of a subfigure, too
        return root

    def ems(self, axes: Axes) -> Any:
        """A panel's width and height."""
        size = np.array(axes.bbox.size) / axes.figure.dpi * 72 / self.style.em
        return size if self.is_own else np.maximum(size, (0, 3))  # a caller's may be any height

    def at(self, schedule: Schedule, t: int) -> tuple[float, float]:
        """Where an iteration's rate is drawn."""
        return self.time.of(schedule, t), float(self.rates.drawn(schedule.lr.at(t)))

    def trace(self, schedule: Schedule, curve: Curve, **line: Any) -> None:
        """A rate. What is far off the scale is left out, but for the stroke down from there."""
        if self.rate:
            t, values = outline(curve)
            ruling = rate_ruling(self.rates, self.ems(self.rate)[1], self.frame.headroom)
            ceiling = self.rates.rate((self.rates.top + self.rates.height(ruling.limits[1])) / 2)
            is_near = np.convolve(values <= ceiling, np.ones(3))[1:-1] > 0
            shown = np.where(is_near, np.minimum(self.rates.drawn(values), ceiling), np.nan)
            self.add(self.rate, self.time.of(schedule, t), shown, gid="rate", **line)

    def draw(self, schedule: Schedule, **line: Any) -> None:
        """Each panel's curve."""
        self.trace(schedule, schedule.lr, **line)
        for name, panel in self.panels.items():
            if name != "lr" and (curve := schedule.columns.get(name)):
                t, values = outline(curve)
                self.add(panel, self.time.of(schedule, t), values, **line)

    def circle(self, points: Sequence[tuple[float, float]], radius: float) -> None:
        if self.rate:
            size = 2 * radius * self.style.em
            ring = {"markersize": size, "markerfacecolor": "none", "markeredgewidth": size / 6.5}
            marks = {"linestyle": "", "marker": "o", "color": self.style.accent, **ring}
            self.add(self.rate, *zip(*points, strict=True), zorder=4, gid="key-points", **marks)

    def add(self, axes: Axes, x: Any, y: Any, **line: Any) -> None:
        line = {"linewidth": self.style.line, **line}
        drawn = axes.add_line(Line2D(x, y, solid_joinstyle="miter", solid_capstyle="butt", **line))
        for entry in self._unlisted:
            if entry.line and entry.line.items() <= line.items():
                drawn.set_label(entry.label)
                self._unlisted.remove(entry)
                break

    def finish(self) -> None:
        """Gives the caller's axes their limits, a legend of matplotlib's kind and their layout."""
        if self.is_own:
            return
        first = next(iter(self.panels.values()))
        for panel in self.panels.values():
            panel.autoscale_view()
        for entry in self._unlisted:
            first.add_line(Line2D([], [], label=entry.label, **entry.line or {"linestyle": ""}))
        if self._names:
            legend = first.legend()
            legend.set_in_layout(False)  # or a wide one would squeeze the axes under their labels
            for text in legend.get_texts():
                text.set_parse_math(text.get_text() not in self._names)
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)

    def _scale(self, quantity: _Quantity, axes: Axes) -> None:
        """The caller's axes keep their own ticks, and limits that hold what else is in them."""
        (width, height), style = self.ems(axes), self.style
        up = quantity.ruling(height, style)
        along = time_ruling(self.time, width, short=not style.detailed or width < 40)
        if axes is self.rate and self.rates.log:
            axes.set_yscale("log")
        axes.set_ylabel(axes.get_ylabel() or quantity.name)
        if not self.is_own:
            axes.xaxis.set_major_formatter(TickLabels(along.spell))
            if axes is self.rate:
                axes.yaxis.set_major_formatter(TickLabels(up.spell))
                axes.update_datalim([(self.time.left, up.limits[1])])
            return
        up.rule(axes.yaxis)
        along.rule(axes.xaxis)
        if quantity.is_low(height, style) and axes is self.rate:
            axes.set_ylabel("rate")
        elif quantity.is_low(height, style):
            axes.yaxis.label.set(rotation=0, ha="left", va="top", size=style.points(0.85))
            axes.yaxis.set_label_coords(0.025 + 0.2 / width, 1 - 0.3 / height)

    def _count_iterations(self, panels: Sequence[Axes]) -> None:
        """As minor ticks along the top, which cost far less than axes of their own."""
        first = panels[0]
        width, height = self.ems(first)
        ruling = iteration_ruling(self.frame.launches, width)
        first.xaxis.remove_overlapping_locs = False
        first.xaxis.set(
            minor_locator=Ticks(ruling.choose), minor_formatter=TickLabels(ruling.spell)
        )
        for panel in panels:
            panel.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        first.tick_params(axis="x", which="minor", top=True, labeltop=True)
        name, place = StyledText("iteration", self.style.grey, 1), (0.5, 1 + 2.3 / height)
        self.figure.add_artist(
            self.style.text(name, *place, transform=first.transAxes, ha="center")
        )


class _Quantity(NamedTuple):
    """What one panel shows."""

    frame: PlotContents
    name: str
    span: tuple[float, float] | None = None  # its lowest and highest value; the rate has a scale

    @classmethod
    def of(cls, frame: PlotContents, column: str) -> _Quantity:
        if column == "lr":
            return cls(frame, "learning rate")
        names = {schedule.momentum_name for schedule in frame.schedules if schedule.momentum}
        name = names.pop() if column == "momentum" and len(names) == 1 else column.replace("_", " ")
        bounds = [curve.bounds() for s in frame.schedules if (curve := s.columns.get(column))]
        low, high = min(low for low, _ in bounds), max(high for _, high in bounds)
        can_be_told_apart = high - low > 1e-3 * abs(high)
        return cls(frame, name, (low if can_be_told_apart else high, high))

    def ruling(self, height: float, style: Style) -> Ruling:
        if self.span is None:
            return rate_ruling(self.frame.rates, height, self.frame.headroom)
        return span_ruling(*self.span, height, self.is_low(height, style))

    def is_low(self, height: float, style: Style) -> bool:
        """Whether the name is too long to stand beside a panel of this height."""
        return style.length(StyledText(self.name, "", 1)) > height + 0.6


def _needs(frame: PlotContents, quantities: Sequence[_Quantity], style: Style) -> Needs:
    def tick_labels(heights: Sequence[float]) -> list[str]:
        pairs = zip(quantities, heights, strict=True)
        return [text for each, height in pairs for text in each.ruling(height, style).labels()]

    strips = [each.span is not None and each.span[0] == each.span[1] for each in quantities]
    counts = style.detailed and frame.time.unit == "epoch" and bool(frame.launches)
    return Needs(strips, tick_labels, counts)
