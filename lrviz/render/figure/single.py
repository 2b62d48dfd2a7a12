"""The figure of one run: its phases, its key points and its decays."""

from __future__ import annotations

import math
from itertools import cycle
from pathlib import PurePath
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator
from matplotlib.transforms import Bbox

from lrviz.render.figure.heading import Heading
from lrviz.render.figure.placement import Placer, Point
from lrviz.render.figure.sheet import Sheet
from lrviz.render.figure.style import FAINT, GREY, INK, PALETTE, RED
from lrviz.render.outline import outline
from lrviz.schedule import KeyPoint, Schedule, Stage
from lrviz.simulation import Simulation
from lrviz.words import count, number, printable, rate, shortened

_MAIN: dict[str, Any] = {"color": PALETTE[0], "zorder": 3}
_FIRST_LAUNCH = {"color": GREY}
_UNBROKEN = {"color": FAINT, "linestyle": (0, (4, 3)), "linewidth": 1.4}
_SHADES = ("#1f5fbf", "#8b97a8")
_WARM_SHADE = "#f5a524"
_STRIP = 0.075  # the top of the panel, where phases are named
_TOO_SHORT = 0.015  # a warm-up below this share of the axis gets a close-up
_TALLEST_GROUP = 3.5  # times the main rate; a taller group would flatten it
_MOST_SHADED, _MOST_DECAYS, _ROOMY_DECAYS = 40, 40, 5


def draw_run(simulation: Simulation, log: bool) -> Figure:
    schedule, first, unbroken = simulation.schedule, simulation.first_launch, simulation.unbroken
    shown = [schedule, unbroken] if unbroken else [schedule]
    tallest = math.inf if log else _TALLEST_GROUP * schedule.lr.bounds()[1]
    groups = {
        name: {"color": colour, "linewidth": 1.3, "linestyle": (0, (3, 3)), "zorder": 3.5}
        for name, colour in zip(schedule.groups, cycle(PALETTE[1:]))
    }
    sheet = Sheet(_heading(simulation, groups, tallest), shown, log)
    fitting = (c for c in schedule.groups.values() if c.bounds()[1] <= tallest)
    sheet.scale_rate([*(s.lr for s in shown), *fitting], headroom=0.27)
    sheet.count_iterations([first, schedule] if first else [schedule])
    if first and unbroken:
        sheet.draw(unbroken, **_UNBROKEN)
        sheet.draw(first, **_FIRST_LAUNCH)
    for name, style in groups.items():
        sheet.trace(schedule, schedule.groups[name], **style)
    sheet.draw(schedule, **_MAIN)
    _Annotator(sheet, schedule).annotate(simulation.key_points)
    return sheet.figure


def _heading(simulation: Simulation, groups: dict[str, dict[str, Any]], tallest: float) -> Heading:
    plan, schedule = simulation.plan, simulation.schedule
    legend: list[tuple[str, dict[str, Any]]] = []
    lines = [plan.arithmetic]
    if simulation.first_launch:
        lines.append(simulation.resumption)
        legend = [("first launch", _FIRST_LAUNCH), ("resumed", _MAIN), ("unbroken run", _UNBROKEN)]
    elif groups:
        legend = [("weights", _MAIN)]
    for name, style in groups.items():
        peak = schedule.groups[name].bounds()[1]
        aside = ", off the scale; a log axis shows it" * (peak > tallest)
        legend.append((f"{name} (peak {rate(peak)}{aside})", style))
    title = f"{PurePath(simulation.name).name} · {plan.trainer.title}, {plan.reading.mode}"
    return Heading(title, lines, list(simulation.reservations()), legend)


class _Annotator:
    def __init__(self, sheet: Sheet, schedule: Schedule):
        self.sheet, self.schedule, self.axes = sheet, schedule, sheet.rate
        self.placer = Placer(sheet.rate)

    def annotate(self, key_points: dict[str, KeyPoint]) -> None:
        stages = self.schedule.lr.stages()
        unnamed = self._shade(stages if len(stages) <= _MOST_SHADED else stages[:1])
        self._circle([self._at(point.iteration) for point in key_points.values()])
        drops = self.schedule.lr.drops()
        by_iteration: dict[int, list[str]] = {}
        for name, point in key_points.items():
            by_iteration.setdefault(point.iteration, []).append(name)
        *earlier, last = by_iteration.values()
        for names in earlier:
            self._label_key_point(names, key_points[names[0]])
        # Decays crowd the end of a run. They get the near places, and lr_end a way up past them.
        x, y = self.placer.pixels(self._at(key_points["lr_end"].iteration))
        with self.placer.keeping_clear(Bbox([[x, y], [x, self.axes.bbox.y1]])):
            for t in drops[:_MOST_DECAYS]:
                self._label_decay(t, is_roomy=len(drops) <= _ROOMY_DECAYS)
        self._label_key_point(last, key_points[last[0]])
        for stage in unnamed:  # a numbered decay is told by the label of its step
            is_short_start = stage is stages[0] and self._share(stage) < _TOO_SHORT
            if not (is_short_start and self._close_up(stage)) and "decay " not in stage.name:
                middle = self._at((stage.start + stage.stop - 1) // 2)
                self.placer.label([middle], [_line(stage.name, GREY, style="italic")], reach=170)

    def _at(self, t: int) -> Point:
        return self.sheet.at(self.schedule, t)

    def _step(self, t: int, since: int) -> list[Point]:
        """The vertical line at `t` that spans the change since an earlier iteration."""
        x, y = self._at(t)
        return [(x, y), (x, self._at(since)[1])]

    def _share(self, stage: Stage) -> float:
        left, right = self.axes.get_xlim()
        start, stop = (self.sheet.x(self.schedule, t) for t in (stage.start, stage.stop))
        return float((stop - start) / (right - left))

    def _shade(self, stages: list[Stage]) -> list[Stage]:
        """Shades and names the stages, and gives those too narrow for their names."""
        unnamed, frame = [], self.axes.bbox
        for stage, shade in zip(stages, cycle(_SHADES)):
            start, stop = (self.sheet.x(self.schedule, t) for t in (stage.start, stage.stop))
            colour = (
                _WARM_SHADE
                if stage.name == "warm-up"
                else RED
                if stage.name == "overrun"
                else shade
            )
            for axes in filter(None, (self.axes, self.sheet.momentum)):
                band = Rectangle((start, 0), stop - start, 1, color=colour, alpha=0.08, linewidth=0)
                band.set(transform=axes.get_xaxis_transform(), zorder=0)
                axes.add_artist(band)
            name = Text(
                (start + stop) / 2,
                1 - _STRIP / 2 - 0.008,
                figure=self.axes.figure,
                **_line(stage.name, GREY, style="italic"),
            )
            name.set(transform=self.axes.get_xaxis_transform(), ha="center", va="center")
            if name.get_window_extent().width + 2 < self._share(stage) * frame.width:
                self.axes.add_artist(name)
            else:
                unnamed.append(stage)
        self.placer.reserve(Bbox([[frame.x0, frame.y1 - _STRIP * frame.height], frame.p1]))
        return unnamed

    def _circle(self, points: list[Point]) -> None:
        self.sheet.circle(points, size=11)
        for point in points:
            centre = self.placer.pixels(point)
            self.placer.reserve(Bbox([centre - 9, centre + 9]), is_text=False)

    def _label_key_point(self, names: list[str], point: KeyPoint) -> None:
        where = (
            f"iteration {point.iteration:,}" + f", epoch {point.epoch:,}" * self.schedule.by_epoch
        )
        lines = [
            _line(" = ".join([*names, rate(point.lr)]), RED, 9.5, weight="bold"),
            *[_line(point.origin, INK, 8.5)] * bool(point.origin),
            _line(where, GREY, 8.5),
        ]
        self.placer.label([self._at(point.iteration)], lines)

    def _label_decay(self, t: int, is_roomy: bool) -> None:
        value = rate(self.schedule.lr.at(t))
        epoch = f"epoch {number(round(self.schedule.epochs.position(t), 2))}"
        when = [*[epoch] * self.schedule.by_epoch, f"iteration {t:,}"]
        if is_roomy:
            lines = [_line(f"drops to {value}", INK), *(_line(text, GREY, 8.5) for text in when)]
        else:
            lines = [_line(value, INK, 8), _line(when[0], GREY, 7.5)]
        self.placer.label(self._step(t, t - 1), lines, reach=280)

    def _close_up(self, stage: Stage) -> bool:
        """An inset of a first stage that is too short to be seen, and of what follows it."""
        length = stage.stop - stage.start
        t, values = outline(self.schedule.lr.within(stage.start, stage.stop + length))
        if values.min() == values.max():
            return False
        box = self.placer.place(
            self._step(min(stage.stop, self.schedule.stop - 1), stage.start), 180, 118
        )
        if box is None:
            return False
        # The caption and the tick labels lie inside the reserved box too.
        inner = Bbox([box.p0 + (5, 19), box.p1 - (5, 19)])  # noqa: RUF005
        inset = self.axes.inset_axes(inner.transformed(self.axes.transAxes.inverted()).bounds)
        inset.add_line(Line2D(t, values, linewidth=1.6, solid_joinstyle="miter", **_MAIN))
        inset.axvspan(stage.start, stage.stop, color=_WARM_SHADE, alpha=0.12, linewidth=0)
        low, high = min(0, values.min()), max(values.max(), 1e-280)
        inset.set(xlim=(t[0], t[-1]), ylim=(low - (high - low) * 0.1, high + (high - low) * 0.15))
        inset.xaxis.set_major_locator(FixedLocator([stage.stop]))
        inset.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"iteration {number(x)}"))
        inset.yaxis.set_major_locator(NullLocator())
        inset.tick_params(color=FAINT, labelcolor=GREY, labelsize=8, length=2, pad=2)
        inset.spines[:].set_color(FAINT)
        caption = _line(f"{stage.name}: {count(length, 'iteration')}", GREY, 8, style="italic")
        inset.add_artist(
            Text(0.5, 1.08, ha="center", transform=inset.transAxes, clip_on=False, **caption)
        )
        return True


def _line(text: str, colour: str, size: float = 9, **font: str) -> dict[str, Any]:
    return {
        "text": shortened(printable(text), 64),
        "color": colour,
        "size": size,
        "zorder": 5,
        **font,
    }
