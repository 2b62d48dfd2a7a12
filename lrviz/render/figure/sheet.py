"""The page that every figure is drawn on: its heading, its two panels and their axes."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Affine2D

from lrviz.render.outline import outline
from lrviz.schedule import Curve, Schedule
from lrviz.words import number, printable, rate

INK, GREY, FAINT, RED, AMBER = "#1c2430", "#5b6573", "#b4bcc7", "#d1242f", "#a35200"
PALETTE = (
    *("#1f5fbf", "#e07b00", "#1a8f5a", "#8a3ffc", "#c2185b"),
    *("#0097a7", "#795548", "#827717", "#455a64", "#ef5da8"),
)

# In inches.
_WIDTH, _LEFT, _RIGHT, _BOTTOM = 10.0, 0.95, 0.3, 0.58
_RATE_HEIGHT, _MOMENTUM_HEIGHT, _GAP, _TOP_AXIS, _LINE = 3.5, 1.05, 0.14, 0.52, 0.21
_ROOM = _WIDTH - _LEFT - _RIGHT
_MOST_DECADES = 16
_CJK_FONTS = ("Noto Sans CJK", "Source Han Sans", "WenQuanYi", "Microsoft YaHei", "PingFang")


class Heading(NamedTuple):
    title: str
    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()
    legend: Sequence[tuple[str, dict[str, Any]]] = ()  # a name and the style of its line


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
        self.figure = NotebookFigure(figsize=(_WIDTH, 1), dpi=100, facecolor="white")
        FigureCanvasAgg(self.figure)
        self._inches = Affine2D()  # to shares of the page, once its height is known
        names = dict.fromkeys(s.momentum_name for s in schedules if s.momentum)
        lower = _MOMENTUM_HEIGHT + _GAP if names else 0
        upper = _TOP_AXIS if top_axis and self.by_epoch else _GAP
        height = self._write_heading(heading, _BOTTOM + lower + _RATE_HEIGHT + upper)
        self.rate = self._panel(_BOTTOM + lower, _RATE_HEIGHT, height, "learning rate")
        self.momentum = None
        if names:
            name = next(iter(names)) if len(names) == 1 else "momentum"
            self.momentum = self._panel(_BOTTOM, _MOMENTUM_HEIGHT, height, name, self.rate)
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
        shown = np.where(values > self.ceiling, np.nan, self.y(values))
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
        self.ceiling = high + abs(high) * 1e-6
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

    def _panel(
        self, bottom: float, height: float, page: float, name: str, twin: Axes | None = None
    ) -> Axes:
        box = (_LEFT / _WIDTH, bottom / page, _ROOM / _WIDTH, height / page)
        axes = self.figure.add_axes(box, sharex=twin, facecolor="white", autoscale_on=False)
        axes.set_ylabel(name, color=INK)
        axes.yaxis.set_label_coords(-0.66 / _ROOM, 0.5)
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
            (_LEFT + _ROOM / 2) / _WIDTH,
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

    def _write_heading(self, heading: Heading, y: float) -> float:
        """Writes upwards from `y`, and gives the height of the page."""
        names = [_fitted(name, 104) for name, _ in heading.legend]
        columns = max(1, 112 // (max(map(len, names), default=0) + 8))
        for index, (name, (_, style)) in enumerate(zip(names, heading.legend, strict=True)):
            rows = -(-len(names) // columns)
            x = _LEFT + index % columns * (max(map(len, names)) + 8) * _ROOM / 112
            at = y + (rows - 1 - index // columns) * _LINE + 0.05
            key = {"linewidth": 2, **style, "transform": self._inches + self.figure.transFigure}
            self.figure.add_artist(
                Line2D([x, x + 0.16, x + 0.32], [at + 0.045] * 3, markevery=[1], **key)
            )
            self._write(x + 0.4, at, name, 9, INK)
        y += -(-len(names) // columns) * _LINE + 0.06 * bool(names)
        lines = [(text, GREY) for text in heading.lines] + [(t, AMBER) for t in heading.warnings]
        for text, colour in reversed(lines):
            for line in reversed(textwrap.wrap(printable(text), 118, max_lines=3)):
                self._write(_LEFT, y + 0.04, line, 9.5, colour)
                y += _LINE
        self._write(_LEFT, y + 0.08, _fitted(heading.title, 72), 13, INK, "bold")
        self.figure.set_figheight(round(y + 0.42, 2))
        self._inches.scale(*(1 / self.figure.get_size_inches()))
        return self.figure.get_figheight()

    def _write(
        self, x: float, y: float, text: str, size: float, colour: str, weight: str = "normal"
    ) -> None:
        written = self.figure.text(x, y, text, size=size, color=colour, weight=weight)
        written.set_transform(self._inches + self.figure.transFigure)
        if any(ord(char) > 0x2E7F for char in text):
            installed = (f.name for f in fontManager.ttflist if f.name.startswith(_CJK_FONTS))
            written.set_fontfamily(["DejaVu Sans", *sorted(set(installed))[:1]])
        # Wide letters can outrun the count of characters that the text was cut to.
        room = (_WIDTH - 0.1 - x) * self.figure.dpi
        if len(text) * size > room / 2 and (width := written.get_window_extent().width) > room:
            written.set_fontsize(size * room / width * 0.97)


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


def _fitted(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else f"{text[: length // 3]}…{text[-length * 2 // 3 + 1 :]}"
