"""The figure of several runs."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrviz.comparison import legends, remarks
from lrviz.render.figure.heading import Entry, Heading, warnings
from lrviz.render.figure.sheet import Frame, Sheet, frame_scales
from lrviz.render.figure.style import Style, style_for
from lrviz.render.look import Look
from lrviz.simulation import Simulation


def draw_overlay(simulations: Sequence[Simulation], look: Look, axes: Sequence[Axes]) -> Figure:
    style = style_for(look, axes, colours=len(simulations))
    schedules = [simulation.schedule for simulation in simulations]
    in_step = len({schedule.epochs for schedule in schedules}) == 1
    longest = [max(schedules, key=lambda schedule: schedule.iterations)] if in_step else []
    scales = frame_scales(schedules, [schedule.lr for schedule in schedules], look, axes)
    frame = Frame(schedules, *scales, 2 if style.detailed else 0.9, longest)

    lines = _choose_lines(simulations, style)
    names = look.names(legends(simulations))
    legend = [Entry(*pair) for pair in zip(names, lines, strict=True)]
    files = {PurePath(s.plan.document.source.name) for s in simulations}
    title = files.pop().name if len(files) == 1 else f"{len(simulations)} runs compared"
    arithmetic = {simulation.plan.arithmetic for simulation in simulations}
    notes = [*arithmetic] if len(arithmetic) == 1 else []
    if "lr" in look.columns(schedules):
        notes.append("Circled: low_lr, lr_max and lr_end of each run")
    alerts = remarks(simulations, warnings)
    sheet = Sheet(frame, Heading(title, "", notes, alerts, legend), look, style, axes)
    for simulation, line in zip(simulations, lines, strict=True):
        sheet.draw(simulation.schedule, **line)
        if style.detailed and sheet.is_own:
            points = simulation.key_points.values()
            sheet.circle([sheet.at(simulation.schedule, p.iteration) for p in points], radius=0.4)
    sheet.finish()
    return sheet.figure


def _choose_lines(simulations: Sequence[Simulation], style: Style) -> list[dict[str, Any]]:
    """In a sweep of two keys, the first sets the colour and the second the dashes."""
    one_each = [style.stroke(index) for index in range(len(simulations))]
    pairs = [simulation.swept for simulation in simulations]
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
