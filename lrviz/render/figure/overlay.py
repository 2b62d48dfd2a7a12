"""The figure of several runs."""

from collections.abc import Sequence
from pathlib import PurePath

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrviz.comparison import make_legend_labels, merge_remarks
from lrviz.render.figure.heading import Heading, LegendEntry, list_warnings
from lrviz.render.figure.panels import Panels, PlotContents, choose_rate_scale
from lrviz.render.figure.style import LineProperties, Style, choose_style
from lrviz.render.look import Look
from lrviz.render.scales import TimeScale
from lrviz.runs import Run


def draw_overlay(runs: Sequence[Run], look: Look, axes: Sequence[Axes]) -> Figure:
    """Draw several runs together, on the caller's `axes` or, if there are none, on a new page."""
    style = choose_style(look, axes, curve_count=len(runs))
    schedules = [run.schedule for run in runs]
    # One count of iterations serves all runs only if their epochs are equally long.
    has_equal_epochs = len({schedule.epochs for schedule in schedules}) == 1
    longest = max(schedules, key=lambda schedule: schedule.iterations)
    contents = PlotContents(
        schedules=schedules,
        time=TimeScale.spanning(schedules, look.choose_unit(schedules)),
        rates=choose_rate_scale([schedule.lr for schedule in schedules], look, axes),
        headroom_ems=2 if style.is_detailed else 0.9,
        counted_launches=[longest] if has_equal_epochs else [],
    )

    lines = _choose_lines(runs, style)
    panels = Panels(contents, _make_heading(runs, lines, look), look, style, axes)
    for run, line in zip(runs, lines, strict=True):
        panels.draw_schedule(run.schedule, line)
        if style.is_detailed and panels.is_own_figure:
            key_iterations = [point.iteration for point in run.key_points.values()]
            panels.circle_rates(run.schedule, key_iterations, radius_ems=0.4)
    panels.finish()
    return panels.figure


def _make_heading(runs: Sequence[Run], lines: Sequence[LineProperties], look: Look) -> Heading:
    """Make the title, the remarks and the legend for runs that are drawn with these lines."""
    names = look.choose_names(make_legend_labels(runs))
    legend = [
        LegendEntry(f"{name} (logged)" if run.logged else name, line)
        for run, name, line in zip(runs, names, lines, strict=True)
    ]
    files = {PurePath(run.path) for run in runs}
    title = files.pop().name if len(files) == 1 else f"{len(runs)} runs compared"

    sentences = []
    arithmetic = runs[0].arithmetic
    if arithmetic and all(run.arithmetic == arithmetic for run in runs):
        sentences.append(arithmetic)
    if "lr" in look.choose_columns([run.schedule for run in runs]):
        sentences.append("Circled: low_lr, lr_max and lr_end of each run")
    return Heading(
        title, remarks=sentences, warnings=merge_remarks(runs, list_warnings), legend=legend
    )


def _choose_lines(runs: Sequence[Run], style: Style) -> list[LineProperties]:
    """Choose each run's line. In a sweep of two keys, one sets the colour and one the dashes."""
    distinct_lines = [style.pick_line(index) for index in range(len(runs))]
    pairs = [run.swept for run in runs]
    # With several configs, a pair of values comes more than once.
    if any(len(pair) != 2 for pair in pairs) or len(set(pairs)) < len(pairs):
        return distinct_lines
    first_values = list(dict.fromkeys(first for first, _ in pairs))
    second_values = list(dict.fromkeys(second for _, second in pairs))
    if not 1 < len(first_values) <= len(style.colours.palette) or len(second_values) == 1:
        return distinct_lines
    lines = []
    for first, second in pairs:
        line = style.pick_line(second_values.index(second))
        line["color"] = style.pick_colour(first_values.index(first))
        lines.append(line)
    return lines
