"""The figure of a verified run: its logged rates over the simulation, launch by launch."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lrviz.errors import LrvizError
from lrviz.render.figure import house_style
from lrviz.render.figure.heading import Heading
from lrviz.render.figure.sheet import Sheet
from lrviz.render.figure.style import FAINT, GREY, INK, PALETTE, RED
from lrviz.render.verdict import conclusion, particulars
from lrviz.schedule import Curve, Schedule
from lrviz.trainers.common.logs import Rates
from lrviz.verifier import Outcome, Verification

_LOGGED: dict[str, Any] = {"color": INK, "marker": "o", "markersize": 2.6, "markeredgewidth": 0}
_OFF: dict[str, Any] = {"color": RED, "marker": "x", "markersize": 5, "markeredgewidth": 1.1}
_NOT_RUN: dict[str, Any] = {"color": FAINT, "linestyle": (0, (4, 3)), "linewidth": 1.4}
_GROUP: dict[str, Any] = {"linewidth": 1.2, "linestyle": (0, (5, 2))}
_MOST_NAMED = 6
_FEW_DOTS = 20
_DOTS = 150  # across the panel; more would hide the line below them


def draw_verification(result: Verification, log: bool) -> Figure:
    simulated = [(n, o, o.schedule) for n, o in enumerate(result.outcomes, 1) if o.schedule]
    # Momentum is not logged, so it is not drawn.
    shown = [
        (number, outcome, replace(schedule, momentum=None))
        for number, outcome, schedule in [s for s in simulated if s[1].trained] or simulated[-1:]
    ]
    if not shown:
        raise LrvizError("no launch of this run can be simulated, so there is nothing to draw")
    with house_style():
        return _Drawing(result, shown, log).sheet.figure


class _Drawing:
    def __init__(
        self, result: Verification, shown: Sequence[tuple[int, Outcome, Schedule]], log: bool
    ):
        self.result = result
        schedules = [schedule for _, _, schedule in shown]
        styles = [
            {"color": c, "linewidth": 3.2, "alpha": 0.5} for c, _ in zip(cycle(PALETTE), shown)
        ]
        done = [_done(outcome, schedule) for _, outcome, schedule in shown]
        # Launches that go back over the same epochs have no one count of iterations.
        counts = _counted(done) if not any(o.launch.by_epoch for _, o, _ in shown) else []
        heading = _heading(result, shown, styles, done != schedules)
        self.sheet = sheet = Sheet(heading, schedules, log, top_axis=bool(counts))
        curves = [curve for _, outcome, schedule in shown for curve in _curves(outcome, schedule)]
        sheet.scale_rate(curves, headroom=0.1)
        if counts:
            sheet.count_iterations(
                [*counts[:-1], schedules[-1].within(counts[-1].start, schedules[-1].stop)]
            )
        starts: dict[float, list[int]] = {}
        for (number, outcome, schedule), part, style in zip(shown, done, styles, strict=True):
            if part.stop < schedule.stop:
                sheet.trace(schedule, schedule.lr.within(part.stop - 1, schedule.stop), **_NOT_RUN)
            sheet.trace(schedule, part.lr, **style, zorder=3)
            for name in _groups(outcome):
                sheet.trace(schedule, part.groups[name], **{**style, **_GROUP})
            self._scatter(outcome, schedule)
            starts.setdefault(sheet.x(schedule, schedule.start), []).append(number)
        if len(shown) > 1:
            self._mark_launches(starts)

    def _scatter(self, outcome: Outcome, schedule: Schedule) -> None:
        sheet = self.sheet
        left, right = sheet.rate.get_xlim()
        for agreeing, style, name in ((True, _LOGGED, "logged"), (False, _OFF, "differing")):
            for group in ("", *_groups(outcome)):
                parts = [part for part in _points(outcome, agreeing) if part.group == group]
                if not parts:
                    continue
                x = sheet.x(schedule, np.concatenate([part.iterations for part in parts]))
                y = sheet.y(np.concatenate([part.values for part in parts]))
                _, apart = np.unique(np.round(x / (right - left) * _DOTS), return_index=True)
                is_rare = (self.result.checked if agreeing else len(apart)) < _FEW_DOTS
                size: dict[str, Any] = {"markersize": 6} if is_rare else {}
                sheet.rate.add_line(
                    Line2D(x[apart], y[apart], linestyle="", zorder=4, gid=name, **style | size)
                )

    def _mark_launches(self, starts: dict[float, list[int]]) -> None:
        axes = self.sheet.rate
        left, right = axes.get_xlim()
        labelled = -math.inf
        for x, numbers in sorted(starts.items()):
            axes.axvline(x, color=GREY, linewidth=0.7, linestyle=(0, (2, 2)), gid="launch")
            if x - labelled > (right - left) * 0.07:
                labelled, several = x, len(numbers) > 1
                text = f"launch {numbers[0]}" if not several else f"{len(numbers)} launches"
                at = axes.get_xaxis_transform()
                axes.text(x, 0.975, f" {text}", transform=at, color=GREY, size=8.5, va="top")


def _heading(
    result: Verification,
    shown: Sequence[tuple[int, Outcome, Schedule]],
    styles: Sequence[dict[str, Any]],
    has_rest: bool,
) -> Heading:
    names = [f"{number}: {os.path.basename(outcome.launch.name)}" for number, outcome, _ in shown]
    legend = list(zip(names if len(shown) > 1 else ["simulated"], styles, strict=True))
    legend = legend[-_MOST_NAMED:] + [("simulated, not run", _NOT_RUN)] * has_rest
    if any(_groups(outcome) for _, outcome, _ in shown):
        legend.append(("other parameter groups", {**styles[-1], **_GROUP}))
    legend += [("logged", {**_LOGGED, "linestyle": ""})] * bool(result.checked)
    legend += [("logged, and differs", {**_OFF, "linestyle": ""})] * bool(result.first_mismatch)
    title = f"{os.path.basename(os.path.abspath(result.name))} · {result.trainer.title}"
    said = [f"{result.verdict}: {conclusion(result)}", *particulars(result, with_file=False)]
    resumes = [f.message for f in result.findings if f.rule.startswith("resume-")]
    return Heading(title, said, [f"{m[0].upper()}{m[1:]}." for m in resumes[-3:]], legend)


def _done(outcome: Outcome, schedule: Schedule) -> Schedule:
    reached = schedule.stop if outcome.reached is None else outcome.reached
    return schedule.within(schedule.start, min(max(schedule.start, reached) + 1, schedule.stop))


def _counted(done: Sequence[Schedule]) -> list[Schedule]:
    """Each launch up to where the next goes on, or nothing if one does not follow the other."""
    parts = []
    for part, following in pairwise(done):
        if not part.start < following.start <= part.stop:
            return []
        parts.append(part.within(part.start, following.start))
    return [*parts, done[-1]]


def _points(outcome: Outcome, agreeing: bool) -> list[Rates]:
    """An implied rate is worth a mark only where it is wrong."""
    parts = outcome.tally.sample(agreeing=agreeing) if outcome.tally else []
    return [part for part in parts if not (part.implied and agreeing)]


def _groups(outcome: Outcome) -> list[str]:
    parts = (*_points(outcome, True), *_points(outcome, False))
    return sorted({part.group for part in parts if part.group})


def _curves(outcome: Outcome, schedule: Schedule) -> list[Curve]:
    """What the axis has to hold."""
    off = [v for part in _points(outcome, False) for v in part.values if abs(v) < 1e100]
    extremes = (Curve.constant(float(v), 0, 1) for v in ((min(off), max(off)) if off else ()))
    return [schedule.lr, *(schedule.groups[name] for name in _groups(outcome)), *extremes]
