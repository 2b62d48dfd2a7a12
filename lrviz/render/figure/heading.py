"""What stands above the panels: the title, the arithmetic, any warnings and the legend."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from lrviz.findings import Finding
from lrviz.render.figure.style import AMBER, Style, StyledText
from lrviz.runs import Run
from lrviz.words import make_printable

_MOST_WARNINGS = 4
_KEY, _GAP = 2.3, 1.4  # a legend's sample of line, and the room between its columns


class LegendEntry(NamedTuple):
    name: str
    line: dict[str, Any] | None  # None where there is no line to be seen

    @property
    def label(self) -> str:
        """For matplotlib's legend, which skips a label that starts with an underscore."""
        return re.sub("^_", "\u200b_", make_printable(self.name))


class Block(NamedTuple):
    """Artists whose places are in ems from the top left corner, downwards."""

    artists: list[Artist]
    width: float
    height: float


class Heading(NamedTuple):
    name: str  # of the run; it gives way where the title is too long
    trainer: str = ""  # which does not
    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()
    legend: Sequence[LegendEntry] = ()
    mode: str = ""  # ends the title, if there is room

    def layouts(self, title: str | None, style: Style, room: float) -> Iterator[Block]:
        """Ever leaner, for a page that is too low for the whole."""
        bold = StyledText(
            make_printable(title or ""), style.ink, 1.3 if style.detailed else 1.1, "bold"
        )
        titles = _wrapped(bold, style, room, 3)
        if title is None and style.titled:
            titles = [self._title(bold, style, room)]
        if not style.detailed:
            yield self._layout(titles, style, room)
            return
        lines = [StyledText(make_printable(text), style.grey, 0.95) for text in self.lines]
        alerts = [StyledText(make_printable(text), AMBER, 0.95) for text in self.warnings]
        if (more := len(alerts) - _MOST_WARNINGS + 1) > 1:
            alerts[-more:] = [StyledText(f"And {more} more: see the summary.", AMBER, 0.95)]
        for notes, most in ((lines + alerts, 3), (alerts, 3), (alerts, 1), (alerts[:1], 1)):
            rows = [row for note in notes for row in _wrapped(note, style, room, most)]
            yield self._layout(titles + rows, style, room)

    def _title(self, bold: StyledText, style: Style, room: float) -> StyledText:
        name, end = make_printable(self.name), f" · {self.trainer}" if self.trainer else ""
        whole = bold._replace(text=f"{name}{end}, {make_printable(self.mode)}")
        if self.mode and style.length(whole) <= room:
            return whole
        left = room - style.length(bold._replace(text=end))
        return bold._replace(text=_fitted(bold._replace(text=name), style, left).text + end)

    def _layout(self, rows: Sequence[StyledText], style: Style, room: float) -> Block:
        artists: list[Artist] = []
        y = 0.0
        for row in rows:
            step = style.leading(row) * (1.3 if style.detailed else 1.1)
            artists.append(style.text(row, 0, y + step * 0.65))
            y += step
        width = max(map(style.length, rows), default=0)
        if not self.legend:
            return Block(artists, width, y)
        legend = _legend(self.legend, style, room, y + 0.1)
        return Block(artists + legend.artists, max(width, legend.width), y + legend.height + 0.2)


def warnings(run: Run) -> list[str]:
    """The reservations, which have the errors and the doubts, and then the warnings."""
    doubts = {doubt.rule for doubt in run.plan.uncertainties} if run.plan else set()
    rest = (f for f in run.findings if f.severity == "warning" and f.rule not in doubts)
    return [*run.reservations(minor=False), *on_curve(rest)]


def on_curve(findings: Iterable[Finding]) -> list[str]:
    return [*dict.fromkeys(f"{f.severity.title()}: {f.message}." for f in findings if f.on_curve)]


def _legend(entries: Sequence[LegendEntry], style: Style, room: float, top: float) -> Block:
    """In as few rows as hold it."""
    indents = [_KEY + 0.5 if entry.line else 0 for entry in entries]
    names = [
        _fitted(StyledText(make_printable(entry.name), style.ink), style, room - indent)
        for entry, indent in zip(entries, indents, strict=True)
    ]
    widths = [style.length(n) + indent + _GAP for n, indent in zip(names, indents, strict=True)]
    for rows in range(1, len(names) + 1):
        across = -(-len(names) // rows)
        lefts = [0, *accumulate(max(widths[column::across]) for column in range(across))]
        if lefts[-1] - _GAP <= room:
            break
    step = style.leading(names[0]) * (1.4 if style.detailed else 1.15)
    artists: list[Artist] = []
    for index, (name, entry) in enumerate(zip(names, entries, strict=True)):
        x, y = lefts[index % across], top + (index // across + 0.5) * step
        artists.append(style.text(name, x + indents[index], y + 0.3))
        if entry.line:
            key = Line2D([x, x + _KEY / 2, x + _KEY], [y] * 3, linewidth=style.line)
            key.set(**entry.line | {"markevery": [1], "solid_capstyle": "butt"})
            artists.append(key)
    return Block(artists, lefts[-1] - _GAP, rows * step)


def _wrapped(words: StyledText, style: Style, room: float, most: int) -> list[StyledText]:
    rows: list[StyledText] = []
    rest = words.text.split()
    while rest:
        whole = words._replace(text=" ".join(rest))
        if len(rows) + 1 == most or style.length(whole) <= room:
            return [*rows, _fitted(whole, style, room, head=1)]
        ends = accumulate(style.length(words._replace(text=f"{word} ")) for word in rest)
        taken = max(1, sum(end <= room for end in ends))
        rows.append(_fitted(words._replace(text=" ".join(rest[:taken])), style, room))
        rest = rest[taken:]
    return rows


def _fitted(words: StyledText, style: Style, room: float, head: float = 0.4) -> StyledText:
    """Cut to the room. `head` is the share of what stays that comes before the cut."""

    def keeping(length: int) -> StyledText:
        text, front = words.text, round(length * head)
        return words._replace(text=f"{text[:front]}…{text[len(text) - length + front :]}")

    if style.length(words) <= room:
        return words
    lengths = range(1, len(words.text))
    return keeping(bisect_left(lengths, room, key=lambda length: style.length(keeping(length))))
