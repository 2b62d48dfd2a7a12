"""The figure of one run, with its parameter groups and, if it resumes, its first launch."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrviz.render.figure.heading import Heading, LegendEntry, warnings
from lrviz.render.figure.labels import annotate
from lrviz.render.figure.sheet import PlotContents, Sheet, frame_scales
from lrviz.render.figure.style import Style, style_for
from lrviz.render.look import Look
from lrviz.runs import Run
from lrviz.schedule import Curve, Schedule
from lrviz.words import format_rate

_TALLEST_GROUP = 3.5  # times the main rate; a taller group would flatten it


def draw_run(run: Run, look: Look, axes: Sequence[Axes]) -> Figure:
    schedule = run.schedule
    first = run.first_launch
    unbroken = run.unbroken
    style = style_for(look, axes, colours=1 + len(schedule.groups))
    shown = [schedule, unbroken] if unbroken else [schedule]
    tallest = math.inf if look.log else _TALLEST_GROUP * schedule.lr.bounds()[1]
    curves = [s.lr for s in shown]
    curves += (group for group in schedule.groups.values() if group.bounds()[1] <= tallest)
    launches = [first, schedule] if first else run.launches
    headroom = 6.8 if style.detailed else 3.4
    frame = PlotContents(
        shown, *frame_scales(shown, curves, look, axes, schedule), headroom, launches
    )

    main: dict[str, Any] = {**style.stroke(0), "zorder": 3}
    before: dict[str, Any] = {"color": style.grey, "linewidth": style.line * 0.7}
    rates = _alike(frame, schedule)
    groups = [*_group_entries(frame, schedule, rates, style)]
    usual = next(iter(rates)) if schedule.groups else ""
    (name,) = look.names(["resumed" if first else usual])
    if run.logged:
        name = f"{name} (logged)" if name else "logged"
    legend = [LegendEntry(name, main)] if name else []
    resume_line = {"color": style.grey, "linewidth": style.line * 0.5, "linestyle": (0, (1, 2))}
    if len(run.launches) > 1:
        legend.append(LegendEntry("resume", resume_line))
    if first and unbroken:
        legend.insert(0, LegendEntry("first launch", before))
        if frame.shows((unbroken, unbroken.lr), [(s, s.lr) for s in launches]):
            legend.append(LegendEntry("unbroken run", style.not_run))
    legend += (entry for entry, _ in groups)

    sheet = Sheet(frame, _heading(run, legend), look, style, axes)
    if first and unbroken:
        sheet.draw(unbroken, **style.not_run, zorder=2.1)
        sheet.draw(first, **before, zorder=2.2)
        if sheet.rate:
            left_off, (x, y) = sheet.at(first, first.stop - 1), sheet.at(schedule, schedule.start)
            jump = [left_off[0], x, x], [left_off[1], left_off[1], y]
            sheet.add(sheet.rate, *jump, **before, linestyle=":")
    for launch in run.launches[1:]:
        for panel in sheet.panels.values():
            panel.axvline(sheet.time.of(launch, launch.start), zorder=1.55, **resume_line)
    sheet.draw(schedule, **main)
    for entry, curve in groups:
        if entry.line:
            sheet.trace(schedule, curve, **entry.line)
    sheet.finish()
    if sheet.rate and sheet.is_alone:
        annotate(sheet, sheet.rate, schedule, first)
    return sheet.figure


def _alike(frame: PlotContents, schedule: Schedule) -> dict[str, Curve]:
    """The main rate and those that differ, each under the names of the groups that have it."""
    found = [(schedule.lr, ["weights"])]
    for name, curve in schedule.groups.items():
        for other, names in found:
            if not frame.shows((schedule, curve), [(schedule, other)], anywhere=True):
                names.append(name)
                break
        else:
            found.append((curve, [name]))
    return {", ".join(names): curve for curve, names in found}


def _group_entries(
    frame: PlotContents, schedule: Schedule, rates: dict[str, Curve], style: Style
) -> Iterator[tuple[LegendEntry, Curve]]:
    """Each group lies under the lines before it, so where two coincide only one is seen."""
    lines = [(schedule, curve) for curve in rates.values()]
    for index, (name, curve) in list(enumerate(rates.items()))[1:]:
        peak = curve.bounds()[1]
        aside = f"peak {format_rate(peak)}" + (
            ", off the scale" if frame.rates.share(peak) > 1.1 else ""
        )
        line = {
            **style.stroke(index),
            "linewidth": style.line * 0.65,
            "gapcolor": style.ground,
            "zorder": 2.9 - index / 1000,
        }
        if frame.shows(lines[index], lines[:index]):
            yield LegendEntry(f"{name} ({aside})" if style.detailed else name, line), curve
        else:
            hint = "; a log axis shows it" if style.detailed and not frame.rates.log else ""
            yield LegendEntry(f"{name}: {aside}{hint}", None), curve


def _heading(run: Run, legend: list[LegendEntry]) -> Heading:
    lines = [line for line in (run.arithmetic, *run.history) if line]
    name = os.path.basename(os.path.abspath(run.path)) if run.name == run.path else run.name
    return Heading(name, run.trainer.title, lines, warnings(run), legend, run.mode)
