"""The streams: their width, their colours and the characters that they can take."""

from __future__ import annotations

import codecs
import io
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable

import click

from lrviz.words import printable

_WIDEST = 100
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


def wrapped(text: str, first: str = "", rest: str = "") -> list[str]:
    """Users' text, safe to print and folded to the terminal. Paths and options stay whole."""
    # GitHub takes a line that starts with :: for a command.
    text = re.sub(r"(?<!\S)::", r"\\::", printable(text))
    if len(first) + len(text) <= width():
        return [first + text]
    glued = text.replace("--samples ", "--samples\0")
    lines = textwrap.wrap(
        glued,
        width(),
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def echo(lines: Iterable[str], *, err: bool = False) -> None:
    """Prints lines styled with click; the colours stay only on a terminal that wants them."""
    stream = sys.stderr if err else sys.stdout
    text = "".join(f"{line}\n" for line in lines)
    plain = not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    stream.write(click.unstyle(text) if plain else text)
    stream.flush()
