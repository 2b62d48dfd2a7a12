"""From a config's text to its syntax tree, with the `{{…}}` placeholders filled in."""

from __future__ import annotations

import ast
import os
import re
import warnings
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from typing import Any

from lrviz.config.python.typos import syntax_error
from lrviz.config.tree import Quirk
from lrviz.config.typos import too_deep
from lrviz.errors import LrvizError
from lrviz.source import Source, Span

FROM_ENVIRONMENT = "__environment__"  # stands for a value that only the trainer's shell has
_PLACEHOLDER = (
    r"\{\{(?:\s*(?:(?P<base>_base_\.[\w.]{1,200})"
    r"|(?P<file>fileDirname|fileBasename|fileBasenameNoExtension|fileExtname))\s*"
    r"""|['"]?\s*\$(?P<variable>\w+)\s*:\s{0,9}(?P<default>\S{0,300}?)\s{0,9}['"]?)\}\}"""
)
# Nothing else is taken from the environment, so that no config can have a secret printed.
_PLAIN_SETTING = r"-?(\d{1,9}\.?\d*|\.\d+)([eE][-+]?\d+)?|True|False|None"
_UNDECODED = "[\udc80-\udcff]"


def program_of(source: Source) -> Program:
    return _program(source, tuple(_filling(match, source) for match in _placeholders(source)))


def unfilled(source: Source) -> Program:
    return _program(source, tuple(match[0] for match in _placeholders(source)))


@lru_cache(maxsize=256)
def parse_script(source: Source) -> Program:
    """Parse a training script or one of its modules, which may be written for Python 2."""
    try:
        return unfilled(source)
    except LrvizError as error:
        try:
            return Python2Program(source, tuple(match[0] for match in _placeholders(source)))
        except LrvizError:
            raise error from None


@lru_cache(maxsize=256)
def _placeholders(source: Source) -> list[re.Match[str]]:
    return list(re.finditer(_PLACEHOLDER, source.text)) if "{{" in source.text else []


def _filling(match: re.Match[str], source: Source) -> str:
    if match["base"]:  # a string until the file has run, as it is to the trainer
        return f'"{{{{{match["base"]}}}}}"'
    if match["file"]:
        folder, name = os.path.split(os.path.abspath(source.name))
        stem, suffix = os.path.splitext(name)
        parts = {"fileDirname": folder, "fileBasename": name, "fileExtname": suffix}
        return re.sub(r"""[\\'"{}\r\n]""", "/", parts.get(match["file"], stem))
    if re.search(r"[][()+*?^$]", match["default"]):
        return match[0]  # MMEngine takes the default for a pattern, which then does not match
    setting = os.environ.get(match["variable"])
    if setting is None:
        return match["default"] or FROM_ENVIRONMENT
    return setting if re.fullmatch(_PLAIN_SETTING, setting) else FROM_ENVIRONMENT


class Program:
    """A syntax tree, and the way back from its nodes to the characters of the file."""

    def __init__(self, source: Source, fillings: tuple[str, ...]):
        self.source = source
        self.quirks: dict[Quirk, Span] = {}
        self._ends: list[int] = []  # of each filling in the code, and its placeholder in the file
        self._placeholders: list[Span] = []
        code = self._readable(self._filled(fillings))
        self._code = source if code == source.text else Source(source.name, code)
        self._is_verbatim = not fillings and self._code.text.isascii()
        self._byte_offsets: dict[int, list[int]] = {}
        self.body = self._parsed().body

    def span(self, node: Any) -> Span:
        if self._is_verbatim:
            starts = self._code.line_starts
            start = starts[node.lineno - 1] + node.col_offset
            end = starts[node.end_lineno - 1] + node.end_col_offset
            return tuple.__new__(Span, (self.source, start, end))  # twice as quick as Span(...)
        start = self._offset(node.lineno, node.col_offset)
        return Span(self.source, start, self._offset(node.end_lineno, node.end_col_offset))

    def _offset(self, number: int, column: int) -> int:
        """`ast` counts a line's UTF-8 bytes, and a span counts characters."""
        line = self._code.line(number)
        if number not in self._byte_offsets:
            self._byte_offsets[number] = list(accumulate(len(c.encode()) for c in line.text))
        return self._in_file(line.start + bisect_right(self._byte_offsets[number], column))

    def _in_file(self, offset: int) -> int:
        before = bisect_right(self._ends, offset)
        if before:
            offset += self._placeholders[before - 1].end - self._ends[before - 1]
        return min(offset, len(self.source.text))

    def _filled(self, fillings: tuple[str, ...]) -> str:
        text, pieces, done, length = self.source.text, [], 0, 0
        for match, filling in zip(_placeholders(self.source), fillings, strict=True):
            pieces.append(text[done : match.start()] + filling)
            done, length = match.end(), length + len(pieces[-1])
            self._ends.append(length)
            self._placeholders.append(Span(self.source, *match.span()))
        return "".join(pieces) + text[done:]

    def _readable(self, code: str) -> str:
        source = self.source
        if source.encoding != "utf-8":
            quirk = Quirk.BOM if source.encoding == "utf-8-sig" else Quirk.UTF16
            self.quirks[quirk] = Span(source, 0, 0)
        if not source.text.isascii() and (odd := re.search(_UNDECODED, source.text)):
            self.quirks[Quirk.NOT_UTF8] = Span(source, *odd.span())
        code = code if code.isascii() else re.sub(_UNDECODED, "\ufffd", code)
        return re.sub("\r(?!\n)", "\n", code)

    def _parsed(self) -> ast.Module:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # such as for the backslashes of a Windows path
                return ast.parse(self._code.text)
        except SyntaxError as error:
            if "too many" in error.msg or "too complex" in error.msg:
                raise too_deep(Span(self.source, 0, 0)) from None
            line = self._code.line(min(max(error.lineno or 1, 1), len(self._code.line_starts)))
            at = self._in_file(min(line.start + max((error.offset or 1) - 1, 0), line.end))
            raise syntax_error(error.msg, Span(self.source, at, at + 1)) from None
        except (RecursionError, MemoryError):
            raise too_deep(Span(self.source, 0, 0)) from None


class Python2Program(Program):
    """Its lines are exact. Its columns are not, after a tab or a respelled word."""

    def span(self, node: Any) -> Span:
        first = self.source.line(min(node.lineno, len(self.source.line_starts)))
        last = self.source.line(min(node.end_lineno, len(self.source.line_starts)))
        start = first.start + min(node.col_offset, len(first.text.rstrip()))
        end = last.start + min(node.end_col_offset, len(last.text.rstrip()))
        return Span(self.source, start, end)

    def _readable(self, code: str) -> str:
        from lrviz.config.python.python2 import respell

        return respell(super()._readable(code))


_program = lru_cache(maxsize=256)(Program)
