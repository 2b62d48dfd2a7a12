"""The figure of a verified run: its logged rates over the simulation, launch by launch."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrviz.errors import LrvizError
from lrviz.render.figure.heading import Heading, LegendEntry, on_curve
from lrviz.render.figure.notes import Note, Pen
from lrviz.render.figure.placement import LabelTarget, Spot
from lrviz.render.figure.sheet import PlotContents, Sheet, frame_scales
from lrviz.render.figure.style import RED, StyledText, style_for
from lrviz.render.look import Look
from lrviz.render.verdict import conclusion, particulars
from lrviz.schedule import Curve, Schedule
from lrviz.trainers.common.logs import LoggedRates
from lrviz.verifier import LaunchOutcome, Verification

_MOST_NAMED = 6
_FEW_DOTS = 20
_MARGIN = 0.4  # ems between a launch's line and its label
_DOT_PITCH = 0.42  # ems; closer dots would hide the line below them


def draw_verification(result: Verification, look: Look, axes: Sequence[Axes]) -> Figure:
    simulated = [(n, o, o.schedule) for n, o in enumerate(result.outcomes, 1) if o.schedule]
    shown = [each for each in simulated if each[1].trained] or simulated[-1:]
    if look.panels and "lr" not in look.panels:
        raise LrvizError("the figure of verify shows the logged rates", "add lr to --panels")
    if not look.panels:  # only the rate is logged, so by default only it is drawn
        shown = [
            (number, outcome, replace(schedule, momentum=None, weight_decay=None))
            for number, outcome, schedule in shown
        ]
    if not shown:
        raise LrvizError("no launch of this run can be simulated, so there is nothing to draw")
    style = style_for(look, axes, colours=len(shown))
    schedules = [schedule for _, _, schedule in shown]
    done = [_done(outcome, schedule) for _, outcome, schedule in shown]
    # Launches that go back over the same epochs have no one count of iterations.
    counts = _counted(done) if not any(o.launch.by_epoch for _, o, _ in shown) else []
    if counts:
        counts[-1] = schedules[-1].within(counts[-1].start, schedules[-1].stop)
    curves = [curve for _, outcome, schedule in shown for curve in _curves(outcome, schedule)]
    scales = frame_scales(schedules, curves, look, axes, schedules[-1])
    frame = PlotContents(schedules, *scales, 2.5, counts)

    width = style.line
    lines = [
        {"color": style.colour(n), "linewidth": width * 1.6, "alpha": 0.5}
        for n in range(len(shown))
    ]
    group = {"linewidth": width * 0.6, "linestyle": (0, (5, 2))}
    logged = {"color": style.ink, "marker": "o", "markersize": width * 1.3, "markeredgewidth": 0}
    off = {"color": RED, "marker": "x", "markersize": width * 2.5, "markeredgewidth": width / 2}

    names = [f"{number}: {os.path.basename(outcome.launch.name)}" for number, outcome, _ in shown]
    if len(shown) > 1 and len(look.label) == 1:
        names = [f"{look.label[0]}, launch {number}" for number, _, _ in shown]
    else:
        names = [*look.names(names if len(shown) > 1 else ["simulated"])]
    legend = [LegendEntry(*pair) for pair in zip(names, lines, strict=True)][-_MOST_NAMED:]
    if any(frame.shows((s, s.lr), [(part, part.lr) for part in done]) for s in schedules):
        legend.append(LegendEntry("simulated, not run", style.not_run))
    if any(_groups(outcome) for _, outcome, _ in shown):
        legend.append(LegendEntry("other parameter groups", lines[-1] | group))
    if result.checked:
        legend.append(LegendEntry("logged", logged | {"linestyle": ""}))
    if result.first_mismatch:
        legend.append(LegendEntry("logged, and differs", off | {"linestyle": ""}))

    sheet = Sheet(frame, _heading(result, legend), look, style, axes)
    assert sheet.rate
    _draw_not_run(sheet, schedules, done)
    starts: dict[float, list[int]] = {}
    for (number, outcome, schedule), part, line in zip(shown, done, lines, strict=True):
        sheet.draw(part, **line, zorder=3)
        for name in _groups(outcome):
            sheet.trace(schedule, part.groups[name], **line | group)
        for agreeing, marks, gid in ((True, logged, "logged"), (False, off, "differing")):
            for x, y in _dots(sheet, sheet.rate, outcome, schedule, agreeing):
                is_rare = (result.checked if agreeing else len(x)) < _FEW_DOTS
                size = {"markersize": width * 3} if is_rare else {}
                sheet.add(sheet.rate, x, y, linestyle="", zorder=4, gid=gid, **marks | size)
        starts.setdefault(sheet.time.of(schedule, schedule.start), []).append(number)
    sheet.finish()
    if len(shown) > 1:
        _mark_launches(Pen(sheet.rate, style), starts)
    return sheet.figure


def _draw_not_run(sheet: Sheet, schedules: Sequence[Schedule], done: Sequence[Schedule]) -> None:
    """Draw what each launch left undone. Two dashed lines on one curve would look solid."""
    for index, (schedule, part) in enumerate(zip(schedules, done, strict=True)):
        if part.stop == schedule.stop:
            continue
        rest = schedule.lr.within(part.stop - 1, schedule.stop)
        later = [(each, each.lr) for each in schedules[index + 1 :]]
        if sheet.frame.shows((schedule, rest), later, anywhere=True):
            # Where two lines share only a stretch, the gaps of the upper one hide the lower one.
            sheet.trace(schedule, rest, **sheet.style.not_run, gapcolor=sheet.style.ground)


def _dots(
    sheet: Sheet, axes: Axes, outcome: LaunchOutcome, schedule: Schedule, agreeing: bool
) -> Iterator[tuple[Any, Any]]:
    """The logged rates of each group, thinned to what can be told apart."""
    pitch = (sheet.time.right - sheet.time.left) * _DOT_PITCH / sheet.ems(axes)[0]
    for group in ("", *_groups(outcome)):
        if parts := [part for part in _points(outcome, agreeing) if part.group == group]:
            x = sheet.time.of(schedule, np.concatenate([part.iterations for part in parts]))
            y = sheet.rates.drawn(np.concatenate([part.values for part in parts]))
            _, apart = np.unique(np.round(x / pitch), return_index=True)
            yield x[apart], y[apart]


def _mark_launches(pen: Pen, starts: dict[float, list[int]]) -> None:
    """Draw a line where launches start, and name them between that line and the next."""
    width, height = pen.size
    dotted: dict[str, Any] = {"linewidth": pen.style.em * 0.07, "linestyle": (0, (2, 2))}
    places = sorted(starts)
    edges = [*pen.ems([(x, 1) for x in places])[:, 0], width]
    unnamed: list[int] = []  # launches without room share the label of the next
    taken = 0.0
    for x, (left, right) in zip(places, pairwise(edges), strict=True):
        pen.axes.axvline(x, color=pen.style.grey, zorder=1.55, gid="launch", **dotted)
        unnamed += starts[x]
        label = _name_launches(pen, unnamed, right - left)
        is_before_line = not label and x == places[-1]
        if is_before_line:
            label = _name_launches(pen, unnamed, left - taken)
        if not label:
            continue
        size = pen.measure(label)
        start = left - _MARGIN - size[0] if is_before_line else left + _MARGIN
        spot = Spot(np.array([start, height - _MARGIN - size[1]]), size)
        pen.write(Note(label, spot, LabelTarget(left, height, height)))
        taken = start + size[0]
        unnamed = []


def _name_launches(pen: Pen, numbers: Sequence[int], room: float) -> list[StyledText]:
    """Choose the fullest label that fits into `room` ems, or none."""
    bare = ", ".join(map(str, sorted(numbers)))
    texts = [f"launch {bare}", bare]
    if len(numbers) > 1:
        texts = [f"launches {bare}", bare, f"{len(numbers)} launches"]
    labels = ([StyledText(text, pen.style.grey, 0.85)] for text in texts)
    return next((label for label in labels if pen.measure(label)[0] + 1.5 * _MARGIN <= room), [])


def _heading(result: Verification, legend: Sequence[LegendEntry]) -> Heading:
    said = [f"{result.verdict}: {conclusion(result)}", *particulars(result, with_file=False)]
    name = os.path.basename(os.path.abspath(result.name))
    return Heading(name, result.trainer.title, said, on_curve(result.findings), legend)


def _done(outcome: LaunchOutcome, schedule: Schedule) -> Schedule:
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


def _points(outcome: LaunchOutcome, agreeing: bool) -> list[LoggedRates]:
    """An implied rate is worth a mark only where it is wrong."""
    parts = outcome.tally.sample(agreeing=agreeing) if outcome.tally else []
    return [part for part in parts if not (part.implied and agreeing)]


def _groups(outcome: LaunchOutcome) -> list[str]:
    parts = (*_points(outcome, True), *_points(outcome, False))
    return sorted({part.group for part in parts if part.group})


def _curves(outcome: LaunchOutcome, schedule: Schedule) -> list[Curve]:
    """What the axis has to hold."""
    off = [v for part in _points(outcome, False) for v in part.values if abs(v) < 1e100]
    extremes = (Curve.constant(float(v), 0, 1) for v in ((min(off), max(off)) if off else ()))
    return [schedule.lr, *(schedule.groups[name] for name in _groups(outcome)), *extremes]
