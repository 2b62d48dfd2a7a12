"""What stands above the panels: the title, the arithmetic, any warnings and the legend."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D

from lrviz.render.figure.style import AMBER, GREY, INK, LEFT, ROOM, WIDTH
from lrviz.words import printable

_LINE = 0.21  # inches
_COLUMNS = 112  # characters of small type across the panels
_KEY = 8  # of them, for a legend's sample of line
_CJK_FONTS = ("Noto Sans CJK", "Source Han Sans", "WenQuanYi", "Microsoft YaHei", "PingFang")

Legend = Sequence[tuple[str, dict[str, Any]]]  # a name and the style of its line


class Heading(NamedTuple):
    title: str
    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()
    legend: Legend = ()

    def write(self, figure: Figure, y: float) -> None:
        """Writes upwards from `y` inches, and makes the page as tall as that takes."""
        pen = _Pen(figure)
        y += pen.legend(self.legend, y) if self.legend else 0
        lines = [(text, GREY) for text in self.lines] + [(text, AMBER) for text in self.warnings]
        for text, colour in reversed(lines):
            for line in reversed(textwrap.wrap(printable(text), 118, max_lines=3)):
                pen.write(LEFT, y + 0.04, line, size=9.5, color=colour)
                y += _LINE
        pen.write(LEFT, y + 0.08, _fitted(self.title, 72), size=13, color=INK, weight="bold")
        figure.set_figheight(round(y + 0.42, 2))
        pen.inches.scale(*(1 / figure.get_size_inches()))


class _Pen:
    def __init__(self, figure: Figure):
        self.figure = figure
        self.inches = Affine2D()  # to shares of the page, once its height is known
        self.transform = self.inches + figure.transFigure

    def legend(self, entries: Legend, y: float) -> float:
        """Gives the height that it takes."""
        names = [_fitted(name, _COLUMNS - _KEY) for name, _ in entries]
        widest = max(map(len, names)) + _KEY
        across = _COLUMNS // widest
        rows = -(-len(names) // across)
        for index, (name, (_, style)) in enumerate(zip(names, entries, strict=True)):
            x = LEFT + index % across * widest * ROOM / _COLUMNS
            at = y + (rows - 1 - index // across) * _LINE + 0.05
            key = {"linewidth": 2, **style, "transform": self.transform, "markevery": [1]}
            self.figure.add_artist(Line2D([x, x + 0.16, x + 0.32], [at + 0.045] * 3, **key))
            self.write(x + 0.4, at, name, size=9, color=INK)
        return rows * _LINE + 0.06

    def write(self, x: float, y: float, text: str, size: float, **style: Any) -> None:
        written = self.figure.text(x, y, text, size=size, transform=self.transform, **style)
        if any(ord(char) > 0x2E7F for char in text):
            installed = (f.name for f in fontManager.ttflist if f.name.startswith(_CJK_FONTS))
            written.set_fontfamily(["DejaVu Sans", *sorted(set(installed))[:1]])
        # Wide letters can outrun the count of characters that the text was cut to.
        room = (WIDTH - 0.1 - x) * self.figure.dpi
        if len(text) * size > room / 2 and (width := written.get_window_extent().width) > room:
            written.set_fontsize(size * room / width * 0.9)


def _fitted(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else f"{text[: length // 3]}…{text[-length * 2 // 3 + 1 :]}"
