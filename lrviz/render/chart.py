"""The rate as a chart of characters, for people who work over SSH."""

from collections.abc import Sequence
from itertools import cycle
from string import ascii_uppercase

import plotext

from lrviz.render.look import Look
from lrviz.render.outline import outline
from lrviz.render.scales import RateScale, TimeScale
from lrviz.runs import Run
from lrviz.schedule import Schedule
from lrviz.words import format_rate

COLOURS = ("blue", "magenta", "green", "cyan", "yellow", "white")
LETTERS = ascii_uppercase
_ROWS = 11  # inside the frame
_MOST_LEVELS = 6  # between its ticks


def chart(simulations: Sequence[Run], width: int, look: Look) -> list[str]:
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

    keys = [time.name, "● key points" if len(runs) == 1 else "letters: each run's key points"]
    if first:
        keys.append("··· first launch")
        draw(first, "·", "default")
    for schedule, colour in zip(runs, cycle(COLOURS)):
        draw(schedule, "hd", colour)
    # Where there are no colours, its letter tells a run from the others.
    marks = [("●", "red")] if len(runs) == 1 else zip(LETTERS, cycle(COLOURS))
    for schedule, (symbol, colour) in zip(runs, marks, strict=False):
        points = schedule.key_points().values()
        x = [time.of(schedule, point.iteration) for point in points]
        y = [float(rates.share(point.lr)) for point in points]
        figure.draw(figure.signal(x, y, marker=plotext.marker(symbol, plotext.pixel(colour))))

    levels = rates.ticks(rates.bottom, rates.top + (rates.top - rates.bottom) / 50, _MOST_LEVELS)
    heights = [min(1, float(rates.share(level))) for level in levels]
    figure.ruler("y").lim(0, 1).ticks(heights, [*map(format_rate, levels)])
    ticks = time.ticks(time.left, time.right, characters=width * 0.6, short=True)
    figure.ruler("x").lim(time.left, time.right).ticks(ticks, time.labels(ticks, short=True))
    figure.label("   ".join(keys), axis="x")
    text: str = figure.build().string()
    return text.rstrip().splitlines()
