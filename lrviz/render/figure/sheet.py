"""The page that every figure is drawn on: its two panels and their axes."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator

from lrviz.render.figure.heading import Heading
from lrviz.render.figure.style import FAINT, GREY, INK, LEFT, RED, ROOM, WIDTH
from lrviz.render.outline import outline
from lrviz.schedule import Curve, Schedule
from lrviz.words import number, rate

# In inches.
_BOTTOM, _RATE_HEIGHT, _MOMENTUM_HEIGHT, _GAP, _TOP_AXIS = 0.58, 3.5, 1.05, 0.14, 0.52
_MOST_DECADES = 16


class NotebookFigure(Figure):
    """Shows itself in a notebook even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


class Sheet:
    """Rate above, momentum below. The x unit is epochs, unless a run counts only iterations."""

    def __init__(
        self, heading: Heading, schedules: Sequence[Schedule], log: bool, top_axis: bool = True
    ):
        self.by_epoch = all(schedule.by_epoch for schedule in schedules)
        self.log = log and any(schedule.lr.bounds()[1] > 0 for schedule in schedules)
        self.floor, self.ceiling = -math.inf, math.inf
        self.figure = NotebookFigure(figsize=(WIDTH, 1), dpi=100, facecolor="white")
        FigureCanvasAgg(self.figure)
        names = dict.fromkeys(s.momentum_name for s in schedules if s.momentum)
        lower = _MOMENTUM_HEIGHT + _GAP if names else 0
        upper = _TOP_AXIS if top_axis and self.by_epoch else _GAP
        heading.write(self.figure, _BOTTOM + lower + _RATE_HEIGHT + upper)
        self.rate = self._panel(_BOTTOM + lower, _RATE_HEIGHT, "learning rate")
        self.momentum = None
        if names:
            name = next(iter(names)) if len(names) == 1 else "momentum"
            self.momentum = self._panel(_BOTTOM, _MOMENTUM_HEIGHT, name, self.rate)
            self.rate.tick_params(axis="x", bottom=False, labelbottom=False)
            self._scale_momentum(self.momentum, [s.momentum for s in schedules if s.momentum])
        self._scale_x(schedules)

    def x(self, schedule: Schedule, t: Any) -> Any:
        return schedule.epochs.position(t) if self.by_epoch else t

    def y(self, values: Any) -> Any:
        """Rates as drawn: a log axis has no place for 0, which sits at its floor."""
        return np.maximum(values, self.floor)

    def trace(self, schedule: Schedule, curve: Curve, **style: Any) -> Line2D:
        t, values = outline(curve)
        # What lies above the ceiling is left out, but for the stroke that comes down from there.
        is_near = np.convolve(values <= self.ceiling, np.ones(3))[1:-1] > 0
        shown = np.where(is_near, np.minimum(self.y(values), self.ceiling), np.nan)
        return self._line(self.rate, self.x(schedule, t), shown, style)

    def draw(self, schedule: Schedule, **style: Any) -> None:
        """The rate and the momentum."""
        self.trace(schedule, schedule.lr, **style)
        if self.momentum and schedule.momentum:
            t, values = outline(schedule.momentum)
            self._line(self.momentum, self.x(schedule, t), values, style)

    def circle(self, points: Sequence[tuple[float, float]], size: float) -> None:
        x, y = zip(*points, strict=True)
        rings = Line2D(x, y, linestyle="", color=RED, zorder=4, gid="key-points", marker="o")
        rings.set(markersize=size, markerfacecolor="none", markeredgewidth=size / 6.5)
        self.rate.add_line(rings)

    def at(self, schedule: Schedule, t: int) -> tuple[float, float]:
        """Where an iteration's rate is drawn."""
        return self.x(schedule, t), float(self.y(schedule.lr.at(t)))

    def scale_rate(self, curves: Sequence[Curve], headroom: float) -> None:
        """Fits the axis to the curves, and leaves a share of the panel free above them."""
        low, high = min(c.bounds()[0] for c in curves), max(c.bounds()[1] for c in curves)
        axis, foot = self.rate.yaxis, 0.06
        if self.log:
            values = np.concatenate([outline(curve)[1] for curve in curves])
            smallest = max(values[values > 0].min(), high / 10**_MOST_DECADES, 1e-300)
            self.floor = smallest / 2 if low <= 0 else smallest
            bottom, top = math.log10(self.floor), math.log10(max(high, self.floor))
            bottom = min(bottom, top - 1)
            self.rate.set_yscale("log")
            axis.set_major_locator(LogLocator(subs=(1, 3) if top - bottom < 2.5 else (1,)))
            axis.set_minor_locator(NullLocator())
        else:
            bottom, top = min(low, 0), max(high, 0)
            top = top if top - bottom > 1e-280 else 1e-3
            axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        span = (top - bottom) / (1 - foot - headroom)
        limits = bottom - foot * span, top + headroom * span
        self.rate.set_ylim(*((10**limit for limit in limits) if self.log else limits))
        ceiling = top + headroom * span * 0.7  # a curve that was not fitted leaves the panel here
        self.ceiling = 10**ceiling if self.log else ceiling
        axis.set_major_formatter(FuncFormatter(lambda value, _: rate(value)))

    def count_iterations(self, launches: Sequence[Schedule]) -> None:
        """Iterations along the top, through launches that may differ in their epochs' length."""
        if not self.by_epoch:
            return
        knots = [(t, self.x(launch, t)) for launch in launches for t in (launch.start, launch.stop)]
        locator = _IterationTicks(*np.array(knots, dtype=float).T)
        axis = self.rate.xaxis
        axis.remove_overlapping_locs = False
        axis.set_minor_locator(locator)
        axis.set_minor_formatter(FuncFormatter(lambda x, _: _count(round(locator.iteration(x)))))
        self.rate.tick_params(
            axis="x", which="minor", top=True, labeltop=True, bottom=False, length=3.5
        )
        if self.momentum:
            self.momentum.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        self.rate.tick_params(axis="x", which="minor", labelbottom=False)
        axis.set_label_text("iteration", color=GREY)
        axis.set_label_position("top")
        axis.set_label_coords(0.5, 1 + 0.29 / _RATE_HEIGHT)

    def _line(self, axes: Axes, x: Any, y: Any, style: dict[str, Any]) -> Line2D:
        style = {"linewidth": 2, "solid_joinstyle": "miter", "solid_capstyle": "butt", **style}
        return axes.add_line(Line2D(x, y, **style))

    def _panel(self, bottom: float, height: float, name: str, twin: Axes | None = None) -> Axes:
        page = self.figure.get_figheight()
        box = (LEFT / WIDTH, bottom / page, ROOM / WIDTH, height / page)
        axes = self.figure.add_axes(box, sharex=twin, facecolor="white", autoscale_on=False)
        axes.set_ylabel(name, color=INK)
        axes.yaxis.set_label_coords(-0.66 / ROOM, 0.5)
        axes.tick_params(which="both", color=FAINT, labelcolor=GREY, labelsize=9, direction="out")
        axes.grid(axis="y", color="#e4e8ee", linewidth=0.7, linestyle="-")
        axes.set_axisbelow(True)
        axes.spines[:].set_color(FAINT)
        return axes

    def _scale_x(self, schedules: Sequence[Schedule]) -> None:
        left = min(self.x(schedule, schedule.start) for schedule in schedules)
        right = max(self.x(schedule, schedule.stop) for schedule in schedules)
        axes, margin = self.momentum or self.rate, (right - left) * 0.025
        axes.set_xlim(left - margin, right + margin)
        axes.xaxis.set_major_locator(MaxNLocator(10, steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: _count(x)))
        axes.xaxis.set_minor_locator(NullLocator())
        name = "epoch" if self.by_epoch else "iteration"
        self.figure.text(
            (LEFT + ROOM / 2) / WIDTH,
            0.16 / self.figure.get_figheight(),
            name,
            color=INK,
            ha="center",
        )

    def _scale_momentum(self, axes: Axes, curves: Sequence[Curve]) -> None:
        low, high = min(c.bounds()[0] for c in curves), max(c.bounds()[1] for c in curves)
        margin = (high - low) * 0.2 if high - low > 1e-4 * abs(high) else max(0.07, abs(high) / 13)
        axes.set_ylim(low - margin, high + margin)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.5g}"))


class _IterationTicks(Locator):
    """Round iteration counts at their places on an axis of epochs."""

    def __init__(self, iterations: Any, epochs: Any):
        self.iterations, self.epochs = iterations, epochs

    def iteration(self, epoch: float) -> float:
        return float(np.interp(epoch, self.epochs, self.iterations))

    def __call__(self) -> Any:
        assert self.axis is not None
        left, right = self.axis.get_view_interval()
        first, last = self.iteration(left), self.iteration(right)
        counts = np.array(
            MaxNLocator(8, steps=[1, 2, 5, 10], integer=True).tick_values(first, last)
        )
        ticks: list[float] = []
        for x in np.interp(
            counts[(first <= counts) & (counts <= last)], self.iterations, self.epochs
        ):
            if not ticks or x - ticks[-1] > (right - left) * 0.085:
                ticks.append(x)
        return ticks


def _count(value: float) -> str:
    for size, unit in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if abs(value) >= size:
            return f"{value / size:.7g}{unit}"
    return number(value)
