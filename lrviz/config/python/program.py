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

from lrviz.config.python.typos import explain_syntax_error
from lrviz.config.tree import Quirk
from lrviz.config.typos import make_nesting_error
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


def parse_config_program(source: Source) -> Program:
    """Parse a config, with its `{{…}}` placeholders filled in as the trainer's loader does."""
    fillings = tuple(_choose_filling(match, source) for match in _find_placeholders(source))
    return _make_program(source, fillings)


def parse_as_written(source: Source) -> Program:
    """Parse a Python file as it is written, leaving any `{{…}}` in place."""
    return _make_program(source, _list_placeholder_texts(source))


@lru_cache(maxsize=256)
def parse_script(source: Source) -> Program:
    """Parse a training script or one of its modules, which may be written for Python 2."""
    try:
        return parse_as_written(source)
    except LrvizError as error:
        try:
            return Python2Program(source, _list_placeholder_texts(source))
        except LrvizError:
            raise error from None


@lru_cache(maxsize=256)
def _find_placeholders(source: Source) -> list[re.Match[str]]:
    return list(re.finditer(_PLACEHOLDER, source.text)) if "{{" in source.text else []


def _list_placeholder_texts(source: Source) -> tuple[str, ...]:
    return tuple(match[0] for match in _find_placeholders(source))


def _choose_filling(match: re.Match[str], source: Source) -> str:
    """Return the code that replaces one placeholder: of a base's key, a file name or a variable."""
    if match["base"]:  # a string until the file has run, as it is to the trainer
        return f'"{{{{{match["base"]}}}}}"'
    if match["file"]:
        folder, name = os.path.split(os.path.abspath(source.name))
        stem, suffix = os.path.splitext(name)
        parts = {"fileDirname": folder, "fileBasename": name, "fileExtname": suffix}
        # These characters would end or break the string that the placeholder stands in.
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
        """Parse the source, with one text of `fillings` in the place of each `{{…}}`."""
        self.source = source
        self.quirks: dict[Quirk, Span] = {}
        self._filling_ends: list[int] = []  # offsets in the parsed code
        self._placeholders: list[Span] = []  # what each filling replaces in the file
        code = self._make_parsable(self._fill_placeholders(fillings))
        self._code = source if code == source.text else Source(source.name, code)
        self._is_verbatim = not fillings and self._code.text.isascii()
        self._byte_offsets: dict[int, list[int]] = {}
        self.body = self._parse().body

    def span(self, node: Any) -> Span:
        """Return the place in the file of a syntax node."""
        if self._is_verbatim:
            starts = self._code.line_starts
            start = starts[node.lineno - 1] + node.col_offset
            end = starts[node.end_lineno - 1] + node.end_col_offset
            return tuple.__new__(Span, (self.source, start, end))  # twice as quick as Span(...)
        start = self._locate(node.lineno, node.col_offset)
        return Span(self.source, start, self._locate(node.end_lineno, node.end_col_offset))

    def _locate(self, line_number: int, byte_column: int) -> int:
        """Convert a line and a column in UTF-8 bytes, as in `ast`, to an offset in the file."""
        line = self._code.line(line_number)
        if line_number not in self._byte_offsets:
            sizes = (len(character.encode()) for character in line.text)
            self._byte_offsets[line_number] = list(accumulate(sizes))
        column = bisect_right(self._byte_offsets[line_number], byte_column)
        return self._to_file_offset(line.start + column)

    def _to_file_offset(self, offset: int) -> int:
        """Convert an offset in the code, whose placeholders are filled in, to one in the file."""
        fillings_before = bisect_right(self._filling_ends, offset)
        if fillings_before:
            last = fillings_before - 1
            offset += self._placeholders[last].end - self._filling_ends[last]
        return min(offset, len(self.source.text))

    def _fill_placeholders(self, fillings: tuple[str, ...]) -> str:
        """Return the file's text with each placeholder replaced, and record where each stood."""
        text = self.source.text
        pieces = []
        copied_up_to = 0
        code_length = 0
        for match, filling in zip(_find_placeholders(self.source), fillings, strict=True):
            piece = text[copied_up_to : match.start()] + filling
            pieces.append(piece)
            copied_up_to = match.end()
            code_length += len(piece)
            self._filling_ends.append(code_length)
            self._placeholders.append(Span(self.source, *match.span()))
        return "".join(pieces) + text[copied_up_to:]

    def _make_parsable(self, code: str) -> str:
        """Replace undecoded bytes and lone carriage returns, and note quirks of the encoding."""
        source = self.source
        if source.encoding != "utf-8":
            quirk = Quirk.BOM if source.encoding == "utf-8-sig" else Quirk.UTF16
            self.quirks[quirk] = Span(source, 0, 0)
        if not source.text.isascii():
            undecoded = re.search(_UNDECODED, source.text)
            if undecoded:
                self.quirks[Quirk.NOT_UTF8] = Span(source, *undecoded.span())
        if not code.isascii():
            code = re.sub(_UNDECODED, "\ufffd", code)
        return re.sub("\r(?!\n)", "\n", code)

    def _parse(self) -> ast.Module:
        """Parse the code. If it is not valid, raise a LrvizError that points into the file."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # such as for the backslashes of a Windows path
                return ast.parse(self._code.text)
        except SyntaxError as error:
            if "too many" in error.msg or "too complex" in error.msg:
                raise make_nesting_error(Span(self.source, 0, 0)) from None
            raise explain_syntax_error(error.msg, self._locate_error(error)) from None
        except (RecursionError, MemoryError):
            raise make_nesting_error(Span(self.source, 0, 0)) from None

    def _locate_error(self, error: SyntaxError) -> Span:
        """Return the character of the file that a syntax error points at, or the nearest one."""
        line_number = min(max(error.lineno or 1, 1), len(self._code.line_starts))
        line = self._code.line(line_number)
        column = max((error.offset or 1) - 1, 0)
        start = self._to_file_offset(min(line.start + column, line.end))
        return Span(self.source, start, start + 1)


class Python2Program(Program):
    """A Python 2 file, respelled for `ast`.

    Its lines are exact. Its columns are not, after a tab or a respelled word.
    """

    def span(self, node: Any) -> Span:
        """Return the place in the file of a syntax node, keeping each column within its line."""
        first = self.source.line(min(node.lineno, len(self.source.line_starts)))
        last = self.source.line(min(node.end_lineno, len(self.source.line_starts)))
        start = first.start + min(node.col_offset, len(first.text.rstrip()))
        end = last.start + min(node.end_col_offset, len(last.text.rstrip()))
        return Span(self.source, start, end)

    def _make_parsable(self, code: str) -> str:
        from lrviz.config.python.python2 import respell

        return respell(super()._make_parsable(code))


_make_program = lru_cache(maxsize=256)(Program)
