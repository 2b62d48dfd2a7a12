"""The rate as a chart of characters, for people who work over SSH."""

from __future__ import annotations

from collections.abc import Sequence

import plotext

from lrviz.render.look import Look
from lrviz.render.outline import outline
from lrviz.render.scales import RateScale, TimeScale
from lrviz.schedule import Schedule
from lrviz.simulation import Simulation
from lrviz.words import rate

COLOURS = ("blue", "magenta", "green", "cyan", "yellow", "white")
_KEY_POINT = "●"
_ROWS = 11  # inside the frame


def chart(simulations: Sequence[Simulation], width: int, look: Look) -> list[str]:
    runs = [simulation.schedule for simulation in simulations]
    first = simulations[0].first_launch if len(runs) == 1 else None
    shown = [first, *runs] if first else runs
    time = TimeScale.across(shown, look.unit(shown), runs[0] if first else None)
    rates = RateScale.around([schedule.lr for schedule in shown], look.log)

    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.theme("colorless").plot_size(width, _ROWS + 4)

    # plotext fails on values near 0, so it gets shares of the range, and our own labels.
    def draw(schedule: Schedule, symbol: str, colour: str) -> None:
        t, values = outline(schedule.lr)
        x, y = time.of(schedule, t).tolist(), rates.share(values).tolist()
        marker = plotext.marker(symbol, plotext.pixel(colour))
        figure.draw(figure.signal(x, y, marker=marker).lines())

    keys = [time.name]
    if first:
        keys.append("··· first launch")
        draw(first, "·", "default")
    for index, schedule in enumerate(runs):
        draw(schedule, "hd", COLOURS[index % len(COLOURS)])
    if len(runs) == 1:
        keys.append(f"{_KEY_POINT} key points")
        points = runs[0].key_points().values()
        x = [time.of(runs[0], point.iteration) for point in points]
        y = [float(rates.share(point.lr)) for point in points]
        figure.draw(figure.signal(x, y, marker=plotext.marker(_KEY_POINT, plotext.pixel("red"))))

    levels = rates.ticks(rates.bottom, rates.top + (rates.top - rates.bottom) / 50, _ROWS // 2)
    heights = [min(1, float(rates.share(level))) for level in levels]
    figure.ruler("y").lim(0, 1).ticks(heights, [*map(rate, levels)])
    marks = time.ticks(time.left, time.right, characters=width * 0.6, short=True)
    figure.ruler("x").lim(time.left, time.right).ticks(marks, time.labels(marks, short=True))
    figure.label("   ".join(keys), axis="x")
    text: str = figure.build().string()
    return text.rstrip().splitlines()
