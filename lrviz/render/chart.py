"""The rate as a chart of characters, for people who work over SSH."""

from collections.abc import Sequence
from itertools import cycle
from string import ascii_uppercase

import plotext

from lrviz.render.look import Look
from lrviz.render.outline import sample_outline
from lrviz.render.scales import RateScale, TimeScale
from lrviz.runs import Run
from lrviz.schedule import Schedule
from lrviz.words import format_rate

COLOURS = ("blue", "magenta", "green", "cyan", "yellow", "white")
LETTERS = ascii_uppercase
_ROWS = 15  # four of them hold the frame and the labels
_MAX_RATE_INTERVALS = 6
_FINE_BLOCKS = "hd"  # plotext's marker with four dots to a character


def draw_chart(runs: Sequence[Run], width: int, look: Look) -> list[str]:
    """Return the lines of a chart of the runs' rates and key points, `width` characters wide."""
    schedules = [run.schedule for run in runs]
    is_single = len(runs) == 1
    first_launch = runs[0].first_launch if is_single else None
    shown = [first_launch, *schedules] if first_launch else schedules
    last_launch = schedules[0] if first_launch else None
    time = TimeScale.spanning(shown, look.choose_unit(shown), last_launch)
    rates = RateScale.spanning([schedule.lr for schedule in shown], is_log=look.log)

    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.theme("colorless").plot_size(width, _ROWS)

    legend = [time.name, "● key points" if is_single else "letters: each run's key points"]
    if first_launch:
        legend.append("··· first launch")
        _draw_curve(first_launch, time, rates, symbol="·", colour="default")
    for schedule, colour in zip(schedules, cycle(COLOURS)):
        _draw_curve(schedule, time, rates, symbol=_FINE_BLOCKS, colour=colour)
    # Where there are no colours, its letter tells a run from the others.
    marks = [("●", "red")] if is_single else zip(LETTERS, cycle(COLOURS))
    for schedule, (symbol, colour) in zip(schedules, marks, strict=False):
        _mark_key_points(schedule, time, rates, symbol=symbol, colour=colour)

    _label_axes(time, rates, width)
    figure.label("   ".join(legend), axis="x")
    text: str = figure.build().string()
    return text.rstrip().splitlines()


def _draw_curve(
    schedule: Schedule, time: TimeScale, rates: RateScale, *, symbol: str, colour: str
) -> None:
    """Draw a schedule's rate on plotext's figure, as fractions of the scale from 0 to 1."""
    iterations, values = sample_outline(schedule.lr)
    x = time.locate(schedule, iterations).tolist()
    y = rates.to_fraction(values).tolist()  # plotext fails on values near 0
    marker = plotext.marker(symbol, plotext.pixel(colour))
    plotext.figure.draw(plotext.figure.signal(x, y, marker=marker).lines())


def _mark_key_points(
    schedule: Schedule, time: TimeScale, rates: RateScale, *, symbol: str, colour: str
) -> None:
    """Put a symbol on plotext's figure at each of a schedule's key points."""
    points = schedule.key_points().values()
    x = [time.locate(schedule, point.iteration) for point in points]
    y = [float(rates.to_fraction(point.lr)) for point in points]
    marker = plotext.marker(symbol, plotext.pixel(colour))
    plotext.figure.draw(plotext.figure.signal(x, y, marker=marker))


def _label_axes(time: TimeScale, rates: RateScale, width: int) -> None:
    """Set the limits and the ticks of plotext's figure, which is `width` characters wide."""
    # A round rate just above the peak still gets a tick, in the top row.
    highest_tick = rates.top + (rates.top - rates.bottom) / 50
    rate_ticks = rates.choose_ticks(rates.bottom, highest_tick, _MAX_RATE_INTERVALS)
    fractions = [min(1, float(rates.to_fraction(rate))) for rate in rate_ticks]
    plotext.figure.ruler("y").lim(0, 1).ticks(fractions, [format_rate(rate) for rate in rate_ticks])

    time_ticks = time.choose_ticks(time.left, time.right, width_chars=width * 0.6, short=True)
    labels = time.format_ticks(time_ticks, short=True)
    plotext.figure.ruler("x").lim(time.left, time.right).ticks(time_ticks, labels)
