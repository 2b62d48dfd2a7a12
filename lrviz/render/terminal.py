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

STDOUT = "-"  # as a name for -o
_MIN_WIDTH = 40
_MAX_WIDTH = 100
_MIN_LAST_COLUMN_WIDTH = 20  # the narrowest that a table's last column is wrapped to
_COLUMN_GAP = "  "
# An option with its value, and an operator with its number and that number's noun.
_KEPT_TOGETHER = r"--[a-z_-]+ (?:[\dA-Z]|\S+=)|[=×÷] \d+(?:,\d+)*(?: [a-z])?"
_UNBREAKABLE_SPACE = "\0"  # no printable text has it
_TO_ASCII = {"÷": "/", "×": "x", "→": ">", "·": "-", "…": "...", "β": "beta", "─": "-", "━": "-"}


def prepare_streams() -> None:
    """Make the standard streams safe to use, even if they are closed or cannot encode all text.

    An ASCII or cp1252 stream gets plain substitutes for the characters that it lacks.
    """
    codecs.register_error("lrviz-plain", _substitute_ascii)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by the shell, as with >&-
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="lrviz-plain")


def _substitute_ascii(error: UnicodeError) -> tuple[str, int]:
    """Handle an encoding error: return ASCII for the characters at fault, and where to go on."""
    assert isinstance(error, UnicodeEncodeError)
    characters = error.object[error.start : error.end]
    # ascii() gives an escape such as \u5b66, between quotes.
    substitutes = (_TO_ASCII.get(char) or ascii(char)[1:-1] for char in characters)
    return "".join(substitutes), error.end


def measure_width() -> int:
    """Return the number of columns to print in: the terminal's, kept between 40 and 100."""
    import shutil

    return max(_MIN_WIDTH, min(shutil.get_terminal_size().columns, _MAX_WIDTH))


def can_show_chart(*, err: bool = False, even_if_piped: bool = False) -> bool:
    """Tell whether standard output, or with `err` standard error, is a terminal that takes UTF."""
    stream = sys.stderr if err else sys.stdout
    has_block_characters = (stream.encoding or "").lower().startswith("utf")
    return has_block_characters and (even_if_piped or stream.isatty())


def wrap(text: str, prefix: str = "", indent: str = "", unbroken: Iterable[str] = ()) -> list[str]:
    """Make a text safe to print, and break it into lines that fit the terminal.

    The first line starts with `prefix`, and the others with `indent`. No line break falls inside
    a path, or inside one of the `unbroken` phrases.
    """
    # GitHub takes a line that starts with :: for a command.
    text = re.sub(r"(?<!\S)::", r"\\::", make_printable(text))
    if len(prefix) + len(text) <= measure_width():
        return [prefix + text]
    import textwrap

    for phrase in (*unbroken, *re.findall(_KEPT_TOGETHER, text)):
        text = text.replace(phrase, phrase.replace(" ", _UNBREAKABLE_SPACE))
    lines = textwrap.wrap(
        text,
        measure_width(),
        initial_indent=prefix,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace(_UNBREAKABLE_SPACE, " ") for line in lines]


def wrap_hanging(
    text: str, indent: str = "", unbroken: Iterable[str] = (), **click_style: Any
) -> list[str]:
    """Wrap a text at `indent`, with its later lines two columns further in.

    No line break falls inside an `unbroken` phrase. Other keywords go to `click.style`.
    """
    lines = wrap(text, indent, f"{indent}  ", unbroken)
    return [click.style(line, **click_style) for line in lines] if click_style else lines


def wrap_after_tag(tag: str, text: str, indent: str = "  ", **click_style: Any) -> list[str]:
    """Wrap a text that follows a tag such as "error: ". The keywords style only the tag."""
    first, *others = wrap(text, tag, indent)
    return [click.style(tag, **click_style) + first[len(tag) :], *others]


def list_written_files(outputs: Sequence[str]) -> list[str]:
    """Return the lines "Wrote a.png and b.csv", or none if only standard output was written."""
    names = [name for name in dict.fromkeys(outputs) if name != STDOUT]
    return wrap(f"Wrote {join_words(names)}", unbroken=names) if names else []


def format_table(
    rows: Sequence[Sequence[str]], right_aligned: Collection[int] = (), *, has_header: bool = False
) -> Iterator[str]:
    """Yield the lines of a table. `right_aligned` has the indices of such columns.

    Columns that do not fit the terminal make a further table, which repeats the first column.
    """
    if not rows:
        return
    widths = [max(map(count_cells, column)) for column in zip(*rows, strict=True)]
    # A long name gets a line of its own, to leave the room to its numbers.
    has_name_lines = widths[0] > measure_width() / 3 and len(_group_columns(widths)) > 1
    if has_name_lines:
        widths[0] = 0
    for table_index, columns in enumerate(_group_columns(widths)):
        is_further_table = table_index > 0
        if is_further_table:
            yield ""
        for row_index, row in enumerate(rows):
            if is_further_table and not any(row[column] for column in columns):
                continue
            is_header = has_header and row_index == 0
            name, *values = row
            if has_name_lines and not is_header:
                yield f"  {name}"
            cells = ["", *values] if has_name_lines else row
            for line in _format_row(cells, [0, *columns], widths, right_aligned):
                yield click.style(line, dim=True) if is_header else line


def _format_row(
    row: Sequence[str],
    shown_columns: Sequence[int],
    widths: Sequence[int],
    right_aligned: Collection[int],
) -> list[str]:
    """Pad some of a row's cells to their columns' widths. Only the last cell is wrapped."""
    line = ""
    further_lines: list[str] = []
    for column in shown_columns:
        cell = row[column]
        padding = " " * (widths[column] - count_cells(cell))
        line += _COLUMN_GAP
        if column in right_aligned:
            line += padding + cell
            continue
        if column == len(row) - 1:
            indent = " " * count_cells(line)
            first_line, *further_lines = wrap(cell, indent, indent)
            cell = first_line[len(indent) :]
        line += cell + padding
    return [line.rstrip(), *further_lines]


def _group_columns(widths: Sequence[int]) -> list[list[int]]:
    """Split the indices of the columns after the first into groups that each fit beside it.

    Empty columns are left out. The last column can be wrapped, so it needs less than its width.
    """
    needed = [*widths[:-1], min(widths[-1], _MIN_LAST_COLUMN_WIDTH)]
    groups: list[list[int]] = [[]]
    for column in range(1, len(needed)):
        if not needed[column]:
            continue
        table_width = sum(len(_COLUMN_GAP) + needed[index] for index in (0, *groups[-1], column))
        if groups[-1] and table_width > measure_width():
            groups.append([])
        groups[-1].append(column)
    return groups


def count_cells(text: str) -> int:
    """Count the terminal columns that a text fills: two for a wide letter, none for a colour."""
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in click.unstyle(text))


def echo(lines: Iterable[str], *, err: bool = False) -> None:
    """Print lines to standard output, or with `err` to standard error.

    Their colours stay only on a terminal that wants them.
    """
    stream = sys.stderr if err else sys.stdout
    text = "".join(f"{line}\n" for line in lines)
    refuses_colour = bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"
    stream.write(text if stream.isatty() and not refuses_colour else click.unstyle(text))
    stream.flush()
