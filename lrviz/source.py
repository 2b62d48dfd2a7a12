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
        return self.path is None and self.name == OVERRIDE

    @cached_property
    def real_path(self) -> str:
        return os.path.realpath(self.path) if self.path else ""

    @cached_property
    def line_starts(self) -> Sequence[int]:
        lines = io.StringIO(self.text + " ", newline="")  # so that a last line begins, if empty
        return array("I", accumulate(map(len, lines), initial=0))[:-1]

    def line(self, number: int) -> Span:
        """Line `number`, counted from 1, with its line end."""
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
        return bisect_right(self.source.line_starts, self.start)

    @property
    def column(self) -> int:
        return self.start - self.source.line_starts[self.line - 1] + 1

    def part(self, start: int, end: int) -> Span:
        """The characters `start` to `end` of this span's text."""
        return Span(self.source, self.start + start, self.start + end)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class Edit(NamedTuple):
    """A new text for a span."""

    span: Span
    text: str
