"""The figure of a verified run: its logged rates over the simulation, launch by launch."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrviz.errors import LrvizError
from lrviz.render.figure.heading import Heading, LegendEntry, describe_curve_findings
from lrviz.render.figure.panels import Panels, PlotContents, choose_rate_scale
from lrviz.render.figure.placement import LabelBox, LabelTarget
from lrviz.render.figure.style import RED, LineProperties, Style, StyledText, choose_style
from lrviz.render.figure.writing import LabelWriter, PlacedLabel
from lrviz.render.look import Look
from lrviz.render.scales import TimeScale
from lrviz.render.verdict import list_verdict_details, state_conclusion
from lrviz.schedule import Curve, Schedule
from lrviz.trainers.common.logs import LoggedRates
from lrviz.verifier import LaunchOutcome, Verification

_MAX_LAUNCHES_IN_LEGEND = 6
_FEW_DOTS = 20  # fewer are drawn larger
_LABEL_MARGIN_EMS = 0.4  # between a launch's line and its label
_DOT_SPACING_EMS = 0.42  # closer dots would hide the line below them
_LARGEST_DRAWN_RATE = 1e100


class _DrawnLaunch(NamedTuple):
    """A launch that the figure shows."""

    number: int  # among all launches of the run, from 1
    outcome: LaunchOutcome
    schedule: Schedule

    @property
    def trained_part(self) -> Schedule:
        """The schedule, up to the last iteration that the log shows."""
        start = self.schedule.start
        stop = self.schedule.stop
        if self.outcome.last_iteration is not None:
            stop = min(max(start, self.outcome.last_iteration) + 1, stop)
        return self.schedule.within(start, stop)


class _VerificationLines(NamedTuple):
    """The kinds of line and marker in the figure of a verified run."""

    launches: list[LineProperties]  # one for each launch
    group_changes: LineProperties  # turn a launch's line into that of a further parameter group
    agreeing: LineProperties
    differing: LineProperties
    large_marker_size: float


def draw_verification(result: Verification, look: Look, axes: Sequence[Axes]) -> Figure:
    """Draw a run's logged rates over its simulation, on the caller's `axes` or on a new page."""
    launches = _select_launches(result, look)
    style = choose_style(look, axes, curve_count=len(launches))
    contents = _gather_contents(launches, look, axes)
    lines = _choose_lines(style, len(launches))
    legend = _name_launch_lines(launches, lines, look)
    legend += _explain_other_lines(result, launches, contents, lines, style)

    panels = Panels(contents, _make_heading(result, legend), look, style, axes)
    assert panels.rate_axes
    _draw_untrained_parts(panels, launches)
    for launch, line in zip(launches, lines.launches, strict=True):
        trained = launch.trained_part
        panels.draw_schedule(trained, line | {"zorder": 3})
        for group in _list_logged_groups(launch.outcome):
            panels.draw_rate(launch.schedule, trained.groups[group], line | lines.group_changes)
        _draw_logged_rates(panels, panels.rate_axes, launch, lines, checked_in_run=result.checked)
    panels.finish()
    if len(launches) > 1:
        _mark_launches(LabelWriter(panels.rate_axes, style), panels.time, launches)
    return panels.figure


def _select_launches(result: Verification, look: Look) -> list[_DrawnLaunch]:
    """Pick the simulated launches that trained, or else the last that could be simulated."""
    if look.panels and "lr" not in look.panels:
        raise LrvizError("the figure of verify shows the logged rates", "add lr to --panels")
    simulated = []
    for number, outcome in enumerate(result.outcomes, start=1):
        schedule = outcome.schedule
        if not schedule:
            continue
        if not look.panels:  # only the rate is logged, so by default only it is drawn
            schedule = replace(schedule, momentum=None, weight_decay=None)
        simulated.append(_DrawnLaunch(number, outcome, schedule))
    if not simulated:
        raise LrvizError("no launch of this run can be simulated, so there is nothing to draw")
    return [launch for launch in simulated if launch.outcome.has_trained] or simulated[-1:]


def _gather_contents(
    launches: Sequence[_DrawnLaunch], look: Look, axes: Sequence[Axes]
) -> PlotContents:
    """Choose scales that hold the launches' schedules and their logged rates."""
    schedules = [launch.schedule for launch in launches]
    curves = [curve for launch in launches for curve in _list_curves_to_fit(launch)]
    return PlotContents(
        schedules=schedules,
        time=TimeScale.spanning(schedules, look.choose_unit(schedules), last_launch=schedules[-1]),
        rates=choose_rate_scale(curves, look, axes),
        headroom_ems=2.5,
        counted_launches=_chain_launches(launches),
    )


def _list_curves_to_fit(launch: _DrawnLaunch) -> list[Curve]:
    """List what the rate's axis must hold: the simulated rates, and logged ones that differ."""
    schedule = launch.schedule
    curves = [schedule.lr]
    curves += [schedule.groups[group] for group in _list_logged_groups(launch.outcome)]
    differing = [
        rate
        for series in _select_logged_rates(launch.outcome, agreeing=False)
        for rate in series.values
        if abs(rate) < _LARGEST_DRAWN_RATE
    ]
    if differing:
        curves += [Curve.constant(float(rate), 0, 1) for rate in (min(differing), max(differing))]
    return curves


def _chain_launches(launches: Sequence[_DrawnLaunch]) -> list[Schedule]:
    """Cut each launch's schedule where the next starts, so that iterations count through them.

    Return [] if there is no one count: a log has only epochs, or a launch does not follow on
    from the one before it.
    """
    if any(launch.outcome.launch.by_epoch for launch in launches):
        return []
    chain = []
    for part, following in pairwise(launch.trained_part for launch in launches):
        if not part.start < following.start <= part.stop:
            return []
        chain.append(part.within(part.start, following.start))
    return [*chain, launches[-1].schedule]


def _choose_lines(style: Style, launch_count: int) -> _VerificationLines:
    """Choose wide pale lines for the simulation, and dots and crosses for the logged rates."""
    width = style.line_width
    return _VerificationLines(
        launches=[
            {"color": style.pick_colour(index), "linewidth": width * 1.6, "alpha": 0.5}
            for index in range(launch_count)
        ],
        group_changes={"linewidth": width * 0.6, "linestyle": (0, (5, 2))},
        agreeing={
            "linestyle": "",
            "color": style.colours.text,
            "marker": "o",
            "markersize": width * 1.3,
            "markeredgewidth": 0,
        },
        differing={
            "linestyle": "",
            "color": RED,
            "marker": "x",
            "markersize": width * 2.5,
            "markeredgewidth": width / 2,
        },
        large_marker_size=width * 3,
    )


def _name_launch_lines(
    launches: Sequence[_DrawnLaunch], lines: _VerificationLines, look: Look
) -> list[LegendEntry]:
    """Make the legend's entries for the last few launches, named by `--label` or by their logs."""
    if len(launches) == 1:
        names = look.choose_names(["simulated"])
    elif len(look.label) == 1:
        names = [f"{look.label[0]}, launch {launch.number}" for launch in launches]
    else:
        default_names = [
            f"{launch.number}: {os.path.basename(launch.outcome.launch.name)}"
            for launch in launches
        ]
        names = look.choose_names(default_names)
    entries = [LegendEntry(name, line) for name, line in zip(names, lines.launches, strict=True)]
    return entries[-_MAX_LAUNCHES_IN_LEGEND:]


def _explain_other_lines(
    result: Verification,
    launches: Sequence[_DrawnLaunch],
    contents: PlotContents,
    lines: _VerificationLines,
    style: Style,
) -> list[LegendEntry]:
    """Make a legend's entry for each kind of mark that the figure has besides the launches."""
    legend = []
    trained_parts = [launch.trained_part for launch in launches]
    # A plotted line is a schedule with one of its curves.
    trained_lines = [(part, part.lr) for part in trained_parts]
    planned_lines = [(whole, whole.lr) for whole in contents.schedules]
    if any(contents.is_visible(line, covering=trained_lines) for line in planned_lines):
        legend.append(LegendEntry("simulated, not run", style.not_run_line))
    if any(_list_logged_groups(launch.outcome) for launch in launches):
        # The groups have their launch's line style, with a few changes. The last launch's will do.
        group_line = lines.launches[-1] | lines.group_changes
        legend.append(LegendEntry("other parameter groups", group_line))
    if result.checked:
        legend.append(LegendEntry("logged", lines.agreeing))
    if result.first_mismatch:
        legend.append(LegendEntry("logged, and differs", lines.differing))
    return legend


def _make_heading(result: Verification, legend: Sequence[LegendEntry]) -> Heading:
    """Collect the words above the panels: the run's name, the verdict and the warnings."""
    verdict = f"{result.verdict}: {state_conclusion(result)}"
    return Heading(
        name=os.path.basename(os.path.abspath(result.name)),
        trainer=result.trainer.title,
        remarks=[verdict, *list_verdict_details(result, with_file=False)],
        warnings=describe_curve_findings(result.findings),
        legend=legend,
    )


def _draw_untrained_parts(panels: Panels, launches: Sequence[_DrawnLaunch]) -> None:
    """Draw what each launch left undone as a dashed line, unless a later launch has that curve.

    Two dashed lines on one curve would look solid.
    """
    # Where two lines share only a stretch, the gaps of the upper one hide the lower one.
    line = panels.style.not_run_line | {"gapcolor": panels.style.colours.panel}
    for index, launch in enumerate(launches):
        schedule = launch.schedule
        trained_stop = launch.trained_part.stop
        if trained_stop == schedule.stop:
            continue
        untrained = schedule.lr.within(trained_stop - 1, schedule.stop)
        later_curves = [(later.schedule, later.schedule.lr) for later in launches[index + 1 :]]
        if panels.contents.differs_from_all((schedule, untrained), later_curves):
            panels.draw_rate(schedule, untrained, line)


def _draw_logged_rates(
    panels: Panels, axes: Axes, launch: _DrawnLaunch, lines: _VerificationLines, checked_in_run: int
) -> None:
    """Draw dots for a launch's rates that agree with the simulation, and crosses for the others.

    Marks are larger where there are few. `checked_in_run` counts the rates of all launches.
    """

    def draw_marks(x: Any, y: Any, marks: LineProperties, count: int) -> None:
        if count < _FEW_DOTS:
            marks = marks | {"markersize": lines.large_marker_size}
        panels.add_line(axes, x, y, marks | {"zorder": 4})

    for x, y in _thin_logged_rates(panels, axes, launch, agreeing=True):
        draw_marks(x, y, lines.agreeing | {"gid": "logged"}, count=checked_in_run)
    for x, y in _thin_logged_rates(panels, axes, launch, agreeing=False):
        draw_marks(x, y, lines.differing | {"gid": "differing"}, count=len(x))


def _thin_logged_rates(
    panels: Panels, axes: Axes, launch: _DrawnLaunch, *, agreeing: bool
) -> Iterator[tuple[Any, Any]]:
    """Yield the x and y of each parameter group's logged rates, thinned so that marks stay apart.

    `agreeing` picks the rates that agree with the simulation, or else those that differ.
    """
    width_ems, _ = panels.measure_panel(axes)
    spacing = (panels.time.right - panels.time.left) * _DOT_SPACING_EMS / width_ems
    logged = _select_logged_rates(launch.outcome, agreeing=agreeing)
    main_group = ""
    for group in (main_group, *_list_logged_groups(launch.outcome)):
        of_group = [series for series in logged if series.group == group]
        if not of_group:
            continue
        iterations = np.concatenate([series.iterations for series in of_group])
        rates = np.concatenate([series.values for series in of_group])
        x = panels.time.locate(launch.schedule, iterations)
        y = panels.rates.clip_to_floor(rates)
        _, kept = np.unique(np.round(x / spacing), return_index=True)
        yield x[kept], y[kept]


def _select_logged_rates(outcome: LaunchOutcome, *, agreeing: bool) -> list[LoggedRates]:
    """Return a sample of a launch's rates that agree with the simulation, or of those that differ.

    A rate that the log only implies is worth a mark only where it differs.
    """
    sampled = outcome.tally.sample(agreeing=agreeing) if outcome.tally else []
    return [series for series in sampled if not (series.implied and agreeing)]


def _list_logged_groups(outcome: LaunchOutcome) -> list[str]:
    """List the parameter groups, besides the main one, whose rates a launch has logged."""
    logged = _select_logged_rates(outcome, agreeing=True)
    logged += _select_logged_rates(outcome, agreeing=False)
    return sorted({series.group for series in logged if series.group})


def _mark_launches(writer: LabelWriter, time: TimeScale, launches: Sequence[_DrawnLaunch]) -> None:
    """Draw a dotted line where launches start, and name them between that line and the next."""
    numbers_by_start: dict[float, list[int]] = {}
    for launch in launches:
        x = time.locate(launch.schedule, launch.schedule.start)
        numbers_by_start.setdefault(x, []).append(launch.number)
    starts = sorted(numbers_by_start)
    edges_ems = [left for left, _ in writer.data_to_ems([(x, 1) for x in starts])]
    edges_ems.append(writer.panel_width)

    style = writer.style
    top = writer.panel_height
    dotted: LineProperties = {"linewidth": style.em * 0.07, "linestyle": (0, (2, 2))}
    unnamed: list[int] = []  # launches without room share the label of the next
    last_label_end = 0.0
    for x, (left, right) in zip(starts, pairwise(edges_ems), strict=True):
        writer.axes.axvline(x, color=style.colours.muted, zorder=1.55, gid="launch", **dotted)
        unnamed += numbers_by_start[x]
        caption = _fit_launch_caption(writer, unnamed, right - left)
        is_before_line = not caption and x == starts[-1]
        if is_before_line:
            caption = _fit_launch_caption(writer, unnamed, left - last_label_end)
        if not caption:
            continue
        size = writer.measure(caption)
        width, height = size
        start = left - _LABEL_MARGIN_EMS - width if is_before_line else left + _LABEL_MARGIN_EMS
        box = LabelBox(np.array([start, top - _LABEL_MARGIN_EMS - height]), size)
        writer.write(PlacedLabel(caption, box, LabelTarget(left, top, top)))
        last_label_end = start + width
        unnamed = []


def _fit_launch_caption(
    writer: LabelWriter, numbers: Sequence[int], room_ems: float
) -> list[StyledText]:
    """Return the fullest one-line label for the launches with these numbers that fits, or []."""
    listed = ", ".join(map(str, sorted(numbers)))
    texts = [f"launch {listed}", listed]
    if len(numbers) > 1:
        texts = [f"launches {listed}", listed, f"{len(numbers)} launches"]
    for text in texts:
        line = StyledText(text, writer.style.colours.muted, 0.85)
        if writer.style.measure_width(line) + 1.5 * _LABEL_MARGIN_EMS <= room_ems:
            return [line]
    return []
