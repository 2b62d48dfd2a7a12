"""The figure of several runs."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrviz.comparison import legends, remarks
from lrviz.render.figure.heading import Heading, LegendEntry, warnings
from lrviz.render.figure.sheet import PlotContents, Sheet, frame_scales
from lrviz.render.figure.style import Style, style_for
from lrviz.render.look import Look
from lrviz.runs import Run


def draw_overlay(runs: Sequence[Run], look: Look, axes: Sequence[Axes]) -> Figure:
    style = style_for(look, axes, colours=len(runs))
    schedules = [run.schedule for run in runs]
    in_step = len({schedule.epochs for schedule in schedules}) == 1
    longest = [max(schedules, key=lambda schedule: schedule.iterations)] if in_step else []
    scales = frame_scales(schedules, [schedule.lr for schedule in schedules], look, axes)
    frame = PlotContents(schedules, *scales, 2 if style.detailed else 0.9, longest)

    lines = _choose_lines(runs, style)
    names = look.names(legends(runs))
    legend = [
        LegendEntry(f"{name} (logged)" if run.logged else name, line)
        for run, name, line in zip(runs, names, lines, strict=True)
    ]
    files = {PurePath(run.path) for run in runs}
    title = files.pop().name if len(files) == 1 else f"{len(runs)} runs compared"
    arithmetic = {run.arithmetic for run in runs}
    notes = [*filter(None, arithmetic)] if len(arithmetic) == 1 else []
    if "lr" in look.columns(schedules):
        notes.append("Circled: low_lr, lr_max and lr_end of each run")
    alerts = remarks(runs, warnings)
    sheet = Sheet(frame, Heading(title, "", notes, alerts, legend), look, style, axes)
    for run, line in zip(runs, lines, strict=True):
        sheet.draw(run.schedule, **line)
        if style.detailed and sheet.is_own:
            points = run.key_points.values()
            sheet.circle([sheet.at(run.schedule, p.iteration) for p in points], radius=0.4)
    sheet.finish()
    return sheet.figure


def _choose_lines(runs: Sequence[Run], style: Style) -> list[dict[str, Any]]:
    """In a sweep of two keys, the first sets the colour and the second the dashes."""
    one_each = [style.stroke(index) for index in range(len(runs))]
    pairs = [run.swept for run in runs]
    # With several configs, a pair of values comes more than once.
    if any(len(pair) != 2 for pair in pairs) or len(set(pairs)) < len(pairs):
        return one_each
    colours = [*dict.fromkeys(first for first, _ in pairs)]
    dashes = [*dict.fromkeys(second for _, second in pairs)]
    if not 1 < len(colours) <= len(style.palette) or len(dashes) == 1:
        return one_each
    return [
        style.stroke(dashes.index(second)) | {"color": style.colour(colours.index(first))}
        for first, second in pairs
    ]
