"""The figure of one run, with its parameter groups and, if it resumes, its first launch."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrviz.render.figure.heading import Heading, LegendEntry, list_warnings
from lrviz.render.figure.labels import annotate
from lrviz.render.figure.panels import OFF_THE_SCALE, Panels, PlotContents, choose_rate_scale
from lrviz.render.figure.style import LineProperties, Style, choose_style
from lrviz.render.look import Look
from lrviz.render.scales import TimeScale
from lrviz.runs import Run
from lrviz.schedule import Curve, Schedule
from lrviz.words import format_rate

_TALLEST_GROUP = 3.5  # times the main rate; a taller group would flatten it


class _GroupRate(NamedTuple):
    """The rate of some parameter groups, and how it is drawn and named."""

    curve: Curve
    legend_entry: LegendEntry


def draw_run(run: Run, look: Look, axes: Sequence[Axes]) -> Figure:
    """Draw one run with its labels, on the caller's `axes` or, if there are none, on a new page."""
    schedule = run.schedule
    style = choose_style(look, axes, curve_count=1 + len(schedule.groups))
    contents = _gather_contents(run, look, style, axes)
    rates_by_name = _merge_equal_rates(contents, schedule)
    groups = _style_group_rates(contents, schedule, rates_by_name, style)

    main_line = style.pick_line(0) | {"zorder": 3}
    main_name = _name_main_line(run, look, main_groups=next(iter(rates_by_name)))
    legend = _make_legend(run, contents, LegendEntry(main_name, main_line), style)
    legend += [group.legend_entry for group in groups]

    panels = Panels(contents, _make_heading(run, legend), look, style, axes)
    _draw_first_launch(panels, run, style)
    for launch in run.launches[1:]:
        x = panels.time.locate(launch, launch.start)
        for panel in panels.by_column.values():
            panel.axvline(x, zorder=1.55, **_make_resume_line(style))
    panels.draw_schedule(schedule, main_line)
    for group in groups:
        if group.legend_entry.line:
            panels.draw_rate(schedule, group.curve, group.legend_entry.line)
    panels.finish()
    if panels.rate_axes and not panels.has_earlier_run:
        annotate(panels, panels.rate_axes, schedule, run.first_launch)
    return panels.figure


def _gather_contents(run: Run, look: Look, style: Style, axes: Sequence[Axes]) -> PlotContents:
    """Choose scales that hold the run, the run without its resume, and all but very tall groups."""
    schedule = run.schedule
    unbroken = run.unbroken
    first_launch = run.first_launch
    schedules = [schedule, unbroken] if unbroken else [schedule]
    curves = [shown.lr for shown in schedules]
    _, main_peak = schedule.lr.bounds()
    tallest = math.inf if look.log else _TALLEST_GROUP * main_peak
    for group in schedule.groups.values():
        _, peak = group.bounds()
        if peak <= tallest:
            curves.append(group)
    return PlotContents(
        schedules=schedules,
        time=TimeScale.spanning(schedules, look.choose_unit(schedules), last_launch=schedule),
        rates=choose_rate_scale(curves, look, axes),
        headroom_ems=6.8 if style.is_detailed else 3.4,
        counted_launches=[first_launch, schedule] if first_launch else run.launches,
    )


def _make_first_launch_line(style: Style) -> LineProperties:
    """Make the thin grey line for what was trained before a simulated resume."""
    return {"color": style.colours.muted, "linewidth": style.line_width * 0.7}


def _make_resume_line(style: Style) -> LineProperties:
    """Make the dotted vertical line that marks where a logged run was resumed."""
    width = style.line_width * 0.5
    return {"color": style.colours.muted, "linewidth": width, "linestyle": (0, (1, 2))}


def _name_main_line(run: Run, look: Look, main_groups: str) -> str:
    """Return the legend's name for the run's own rate, or "" if it needs none.

    `main_groups` names the parameter groups that have this rate, such as "weights, bias".
    """
    if run.first_launch:
        default = "resumed"
    elif run.schedule.groups:
        default = main_groups
    else:
        default = ""
    (name,) = look.choose_names([default])
    if not run.logged:
        return name
    return f"{name} (logged)" if name else "logged"


def _make_legend(
    run: Run, contents: PlotContents, main_entry: LegendEntry, style: Style
) -> list[LegendEntry]:
    """List the legend's entries for the main line, if it has a name, and for any resume."""
    legend = [main_entry] if main_entry.name else []
    if len(run.launches) > 1:
        legend.append(LegendEntry("resume", _make_resume_line(style)))
    unbroken = run.unbroken
    if run.first_launch and unbroken:
        legend.insert(0, LegendEntry("first launch", _make_first_launch_line(style)))
        trained = [(launch, launch.lr) for launch in contents.counted_launches]
        if contents.is_visible((unbroken, unbroken.lr), covering=trained):
            legend.append(LegendEntry("unbroken run", style.not_run_line))
    return legend


def _draw_first_launch(panels: Panels, run: Run, style: Style) -> None:
    """For a simulated resume, draw what came before it, and what would have come without it."""
    first_launch = run.first_launch
    unbroken = run.unbroken
    if not (first_launch and unbroken):
        return
    line = _make_first_launch_line(style)
    panels.draw_schedule(unbroken, style.not_run_line | {"zorder": 2.1})
    panels.draw_schedule(first_launch, line | {"zorder": 2.2})
    if panels.rate_axes:
        # A dotted step joins the last rate of the first launch to the first of the second.
        last_x, last_y = panels.locate_rate(first_launch, first_launch.stop - 1)
        next_x, next_y = panels.locate_rate(run.schedule, run.schedule.start)
        x = [last_x, next_x, next_x]
        y = [last_y, last_y, next_y]
        panels.add_line(panels.rate_axes, x, y, line | {"linestyle": ":"})


def _merge_equal_rates(contents: PlotContents, schedule: Schedule) -> dict[str, Curve]:
    """Return the rates that look different, the main one first.

    Each is keyed by the names of the parameter groups that have it, such as "weights, bias".
    """
    distinct = [(schedule.lr, ["weights"])]
    for name, curve in schedule.groups.items():
        for earlier_curve, names in distinct:
            if not contents.differs_from_all((schedule, curve), [(schedule, earlier_curve)]):
                names.append(name)
                break
        else:
            distinct.append((curve, [name]))
    return {", ".join(names): curve for curve, names in distinct}


def _style_group_rates(
    contents: PlotContents, schedule: Schedule, rates_by_name: dict[str, Curve], style: Style
) -> list[_GroupRate]:
    """Choose a line and a legend's entry for each rate after the first, which is the main one.

    Each lies under those before it. One that would not be seen gets an entry without a line.
    """
    plotted = [(schedule, curve) for curve in rates_by_name.values()]
    groups = []
    for index, name in enumerate(list(rates_by_name)[1:], start=1):
        curve = rates_by_name[name]
        _, peak = curve.bounds()
        remark = f"peak {format_rate(peak)}"
        if contents.rates.to_fraction(peak) > OFF_THE_SCALE:
            remark += ", off the scale"
        if contents.is_visible(plotted[index], covering=plotted[:index]):
            line = style.pick_line(index) | {
                "linewidth": style.line_width * 0.65,
                "gapcolor": style.colours.panel,
                "zorder": 2.9 - index / 1000,
            }
            entry = LegendEntry(f"{name} ({remark})" if style.is_detailed else name, line)
        else:
            if style.is_detailed and not contents.rates.is_log:
                remark += "; a log axis shows it"
            entry = LegendEntry(f"{name}: {remark}", None)
        groups.append(_GroupRate(curve, entry))
    return groups


def _make_heading(run: Run, legend: list[LegendEntry]) -> Heading:
    """Collect the words above a run's panels. A run named by its path shows only the last part."""
    name = os.path.basename(os.path.abspath(run.path)) if run.name == run.path else run.name
    return Heading(
        name=name,
        trainer=run.trainer.title,
        mode=run.mode,
        remarks=[remark for remark in (run.arithmetic, *run.history) if remark],
        warnings=list_warnings(run),
        legend=legend,
    )
