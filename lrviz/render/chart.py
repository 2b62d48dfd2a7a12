"""The rate as a chart of characters, for people who work over SSH."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import plotext

from lrviz.render.outline import outline
from lrviz.schedule import Schedule
from lrviz.words import number, rate

COLOURS = ("blue", "magenta", "green", "cyan", "red", "white")
_HEIGHT = 14


def chart(schedules: Sequence[Schedule], width: int, *, log: bool) -> str:
    by_epoch = all(schedule.by_epoch for schedule in schedules)
    lines = []
    for schedule in schedules:
        t, values = outline(schedule.lr)
        lines.append((schedule.epochs.position(t) if by_epoch else t, values))
    rates = np.concatenate([values for _, values in lines])
    positive = rates[rates > 0]
    log = log and len(positive) > 0
    if log:
        lines = [(x, np.log10(np.maximum(y, positive.min()))) for x, y in lines]
    low, high = (
        np.log10([positive.min(), positive.max()]) if log else (min(0, rates.min()), rates.max())
    )
    left, right = min(x[0] for x, _ in lines), max(x[-1] for x, _ in lines)

    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.theme("colorless").plot_size(width, _HEIGHT)
    for index, (x, y) in enumerate(lines):
        marker = plotext.marker("hd", plotext.pixel(COLOURS[index % len(COLOURS)]))
        # plotext fails on values near 0, so it gets shares of the range, and our own labels.
        shares = (y - low) / (high - low) if high > low else np.full(len(y), 0.5)
        figure.draw(figure.signal(x.tolist(), shares.tolist(), marker=marker).lines())
    levels = np.linspace(low, high, 3)
    labels = [rate(float(f"{10**level if log else level:.3g}")) for level in levels]
    figure.ruler("y").lim(0, 1).ticks([0, 0.5, 1], labels)
    marks = np.linspace(left, right, 5).tolist()
    figure.ruler("x").lim(left, right).ticks(marks, [number(round(mark, 1)) for mark in marks])
    figure.label("epoch" if by_epoch else "iteration", axis="x")
    text: str = figure.build().string()
    return text
