"""The figure of several runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from matplotlib.figure import Figure

from lrviz.comparison import legends
from lrviz.render.figure.heading import Heading
from lrviz.render.figure.sheet import Sheet
from lrviz.render.figure.style import PALETTE
from lrviz.simulation import Simulation

# Runs often share a stretch of curve; with dashes the one below still shows.
_DASHES = ("-", (0, (5, 2)), (0, (1.5, 1.5)), (0, (6, 1.5, 1.5, 1.5)))


def draw_overlay(simulations: Sequence[Simulation], log: bool) -> Figure:
    schedules = [simulation.schedule for simulation in simulations]
    styles: list[dict[str, Any]] = [
        {"color": PALETTE[index % len(PALETTE)], "linestyle": _DASHES[index % len(_DASHES)]}
        for index in range(len(simulations))
    ]
    files = {PurePath(s.plan.document.source.name) for s in simulations}
    title = files.pop().name if len(files) == 1 else f"{len(simulations)} runs compared"
    arithmetic = {simulation.plan.arithmetic for simulation in simulations}
    lines = [*arithmetic] * (len(arithmetic) == 1) + [
        "Circled: low_lr, lr_max and lr_end of each run"
    ]
    warnings = [f"{s.name}: {text}" for s in simulations for text in s.reservations()]
    legend = list(zip(legends(simulations), styles, strict=True))
    in_step = len({schedule.epochs for schedule in schedules}) == 1
    sheet = Sheet(Heading(title, lines, warnings[:4], legend), schedules, log, top_axis=in_step)
    sheet.scale_rate([schedule.lr for schedule in schedules], headroom=0.08)
    if in_step:
        sheet.count_iterations([max(schedules, key=lambda schedule: schedule.iterations)])
    for simulation, style in zip(simulations, styles, strict=True):
        sheet.draw(simulation.schedule, **style)
        points = simulation.key_points.values()
        sheet.circle([sheet.at(simulation.schedule, point.iteration) for point in points], size=8)
    return sheet.figure
