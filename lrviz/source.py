"""A text and places in it. Every value and every message points at one."""

from __future__ import annotations

import io
import os
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

OVERRIDE = "--set"  # the name of a source that is an override's text


class Source:
    """A file's text, or an option's. `path` is None where no file holds it."""

    def __init__(self, name: str, text: str, path: Path | None = None, encoding: str = "utf-8"):
        self.name = name
        self.text = text
        self.path = path
        self.encoding = encoding

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    @property
    def is_override(self) -> bool:
        """Whether this is the text of a `--set` option."""
        return self.path is None and self.name == OVERRIDE

    @cached_property
    def real_path(self) -> str:
        """The file's path with links resolved; empty if no file holds the text."""
        return os.path.realpath(self.path) if self.path else ""

    @cached_property
    def line_starts(self) -> Sequence[int]:
        """The offset at which each line begins, with an empty last line after a final line end."""
        lines = io.StringIO(self.text + " ", newline="")  # so that a last line begins, if empty
        boundaries = array("I", accumulate(map(len, lines), initial=0))
        return boundaries[:-1]  # the last one is the end of the text

    def line(self, number: int) -> Span:
        """Return the span of a line, counted from 1, with its line end."""
        starts = self.line_starts
        stop = starts[number] if number < len(starts) else len(self.text)
        return Span(self, starts[number - 1], stop)

    def whole(self) -> Span:
        return Span(self, 0, len(self.text))


class Span(NamedTuple):
    """The characters `start` to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        """The number of the line on which it starts, counted from 1."""
        return bisect_right(self.source.line_starts, self.start)

    @property
    def column(self) -> int:
        """The column at which it starts, counted from 1."""
        return self.start - self.source.line_starts[self.line - 1] + 1

    def part(self, start: int, end: int) -> Span:
        """Return the span of `self.text[start:end]`."""
        return Span(self.source, self.start + start, self.start + end)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class Edit(NamedTuple):
    """A new text for a span."""

    span: Span
    text: str
