"""The streams: their width, their colours and the characters that they can take."""

import codecs
import io
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any
from unicodedata import east_asian_width

import click

from lrviz.words import join_words, make_printable

STDOUT = "-"
_WIDEST = 100
_FOLDED = 20  # the narrowest that a table's last column is folded to
# An option with its value, and a sign with its number and that number's noun.
_KEPT_TOGETHER = r"--[a-z_-]+ (?:[\dA-Z]|\S+=)|[=×÷] \d+(?:,\d+)*(?: [a-z])?"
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
    import shutil

    return max(40, min(shutil.get_terminal_size().columns, _WIDEST))


def takes_chart(*, err: bool = False, asked: bool = False) -> bool:
    """Whether a stream is a terminal, or was asked for a chart, and has the block characters."""
    stream = sys.stderr if err else sys.stdout
    return (asked or stream.isatty()) and (stream.encoding or "").lower().startswith("utf")


def wrapped(text: str, first: str = "", rest: str = "", whole: Iterable[str] = ()) -> list[str]:
    """Users' text, safe to print and folded to the terminal.

    Paths stay on one line, as does whatever `whole` names.
    """
    # GitHub takes a line that starts with :: for a command.
    text = re.sub(r"(?<!\S)::", r"\\::", make_printable(text))
    if len(first) + len(text) <= width():
        return [first + text]
    import textwrap

    for part in (*whole, *re.findall(_KEPT_TOGETHER, text)):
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


def said(text: str, indent: str = "", whole: Iterable[str] = (), **look: Any) -> list[str]:
    """Folded under a hanging indent, and in click's style if `look` gives one."""
    lines = wrapped(text, indent, f"{indent}  ", whole)
    return [click.style(line, **look) for line in lines] if look else lines


def tagged(tag: str, text: str, rest: str = "  ", **look: Any) -> list[str]:
    """Folded, after a tag which alone is styled."""
    first, *others = wrapped(text, tag, rest)
    return [click.style(tag, **look) + first[len(tag) :], *others]


def wrote(paths: Sequence[str]) -> list[str]:
    """The lines that name the files among a command's outputs."""
    names = [name for name in dict.fromkeys(paths) if name != STDOUT]
    return wrapped(f"Wrote {join_words(names)}", whole=names) if names else []


def table(
    rows: Sequence[Sequence[str]], right: Collection[int] = (), *, has_header: bool = False
) -> Iterator[str]:
    """Columns that do not fit make a further table, in which the first names the rows again."""
    if not rows:
        return
    widths = [max(map(cells, column)) for column in zip(*rows, strict=True)]
    # A long name gets a line of its own, to leave the room to its numbers.
    is_headed = widths[0] > width() / 3 and len(_bands(widths)) > 1
    if is_headed:
        widths[0] = 0
    for later, band in enumerate(_bands(widths)):
        if later:
            yield ""
        for number, (name, *rest) in enumerate(rows):
            row, is_header = ["" if is_headed else name, *rest], has_header and not number
            if later and not any(row[index] for index in band):
                continue
            if is_headed and not is_header:
                yield f"  {name}"
            for line in _row(row, [0, *band], widths, right):
                yield click.style(line, dim=True) if is_header else line


def _row(
    row: Sequence[str], columns: Sequence[int], widths: Sequence[int], right: Collection[int]
) -> list[str]:
    """Only the last column is folded, between words."""
    line, rest = "", list[str]()
    for index in columns:
        cell, padding = row[index], " " * (widths[index] - cells(row[index]))
        if index == len(row) - 1 and index not in right:
            indent = " " * (cells(line) + 2)
            first, *rest = wrapped(cell, indent, indent)
            cell = first[len(indent) :]
        line += f"  {padding}{cell}" if index in right else f"  {cell}{padding}"
    return [line.rstrip(), *rest]


def _bands(widths: Sequence[int]) -> list[list[int]]:
    """The further columns that hold anything, in groups that each fit beside the first."""
    needs = [*widths[:-1], min(widths[-1], _FOLDED)]
    bands: list[list[int]] = [[]]
    for index in (index for index in range(1, len(needs)) if needs[index]):
        if bands[-1] and sum(2 + needs[each] for each in (0, *bands[-1], index)) > width():
            bands.append([])
        bands[-1].append(index)
    return bands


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
