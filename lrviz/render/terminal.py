"""The streams: their width, their colours and the characters that they can take."""

from __future__ import annotations

import codecs
import io
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from unicodedata import east_asian_width

import click

from lrviz.words import printable

_WIDEST = 100
_FOLDED = 20  # the narrowest that a table's last column is folded to
_LONG_NAME = 12
_PLAIN = {"÷": "/", "×": "x", "→": ">", "·": "-", "…": "...", "β": "beta", "─": "-", "━": "-"}


def prepare_streams() -> None:
    """An ASCII or cp1252 stream gets plain stand-ins for the characters that it lacks."""
    codecs.register_error("lrviz-plain", _stand_in)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by the shell, as with >&-
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="lrviz-plain")


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_PLAIN.get(char) or ascii(char)[1:-1] for char in lacking), error.end


def width() -> int:
    return max(40, min(shutil.get_terminal_size().columns, _WIDEST))


def takes_chart(*, err: bool = False, asked: bool = False) -> bool:
    """Whether a stream is a terminal, or was asked for a chart, and has the block characters."""
    stream = sys.stderr if err else sys.stdout
    return (asked or stream.isatty()) and (stream.encoding or "").lower().startswith("utf")


def wrapped(text: str, first: str = "", rest: str = "", whole: Iterable[str] = ()) -> list[str]:
    """Users' text, safe to print and folded to the terminal.

    Paths stay on one line, as do an option and its value, and whatever `whole` names.
    """
    # GitHub takes a line that starts with :: for a command.
    text = re.sub(r"(?<!\S)::", r"\\::", printable(text))
    if len(first) + len(text) <= width():
        return [first + text]
    for part in (*whole, *re.findall(r"--[a-z_-]+ (?:[\dA-Z]|\S+=)", text)):
        text = text.replace(part, part.replace(" ", "\0"))
    lines = textwrap.wrap(
        text,
        width(),
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def table(
    rows: Sequence[Sequence[str]], right: Collection[int] = (), *, has_header: bool = False
) -> Iterator[str]:
    """Columns that do not fit go on to a further line. Only the last is folded, between words."""
    widths = [max(map(cells, column)) for column in zip(*rows, strict=True)]
    needs = [*widths[:-1], *(min(room, _FOLDED) for room in widths[-1:])]
    needed = sum(2 + need for need in needs if need)
    # A long name gets a line of its own, if that keeps its numbers together.
    is_headed = needed > width() >= needed - needs[0] and needs[0] > _LONG_NAME
    for number, row in enumerate(rows):
        lines, used = [""], 0
        for index, (cell, room) in enumerate(zip(row, widths, strict=True)):
            is_last = index == len(row) - 1
            is_full = used + 2 + needs[index] > width()
            if used and (is_full or (is_headed and index == 1)):
                lines.append("  ")
                used = 2
            padding = " " * (room - cells(cell))
            if is_last and cell and index not in right:
                indent = " " * (used + 2)
                head, *rest = wrapped(cell, indent, indent)
                lines[-1:] = [lines[-1] + head[used:], *rest]
            elif room:
                lines[-1] += f"  {padding}{cell}" if index in right else f"  {cell}{padding}"
                used += 2 + room
        for line in filter(None, map(str.rstrip, lines)):
            yield click.style(line, dim=True) if has_header and not number else line


def cells(text: str) -> int:
    """How wide a text is on a terminal."""
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in click.unstyle(text))


def echo(lines: Iterable[str], *, err: bool = False) -> None:
    """Prints lines styled with click; the colours stay only on a terminal that wants them."""
    stream = sys.stderr if err else sys.stdout
    text = "".join(f"{line}\n" for line in lines)
    plain = not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    stream.write(click.unstyle(text) if plain else text)
    stream.flush()
