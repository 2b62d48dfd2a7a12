"""Names the slip of typing or pasting behind a YAML error or an odd value."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from lrviz import limits
from lrviz.errors import LrvizError, MalformedError
from lrviz.source import Source, Span

if TYPE_CHECKING:
    import yaml


class Slip(NamedTuple):
    pattern: str
    cause: str
    remedy: str

    @property
    def advice(self) -> str:
        return f"it has {self.cause}: {self.remedy}"

    def error(self, span: Span) -> MalformedError:
        return MalformedError(f"this line has {self.cause}", self.remedy, span)


_ODD_SPACE = Slip(
    "[\xa0\u2000-\u200b\u202f\u3000\ufeff]+",
    "a non-breaking or other special space, as pasted from a web page",
    "replace every such space with an ordinary one",
)
FENCE = Slip("^ *```", "a Markdown code fence", "delete the line")
_LOOKALIKES = (
    _ODD_SPACE,
    Slip("：", "a full-width colon '：'", "type an ASCII ':' and a space"),
    Slip("[，、]", "a full-width comma '，'", "type an ASCII ','"),
    Slip("[‘’“”]", "a curly quote", "type a straight ' instead"),
    Slip("[【】［］（）。．]", "a full-width bracket or dot", "type the ASCII character"),
    Slip("[−–—](?=[0-9])", "a typographic dash", "type an ASCII '-'"),
    Slip("\ufffd|[\udc80-\udcff]+", "text that is not UTF-8", "retype it in ASCII"),
)
_IN_A_LINE = (
    Slip(r"\t+", "a tab, which YAML does not accept here", "replace it with spaces"),
    *_LOOKALIKES,
    FENCE,
    Slip(r"^ *\w+:[^\s:/]", "a key with no space after its colon", "put a space after ':'"),
    Slip(r"^ *\w+ *= *\S", "'=' where YAML needs ':'", "write KEY: value"),
)
_IN_A_VALUE = (
    *_LOOKALIKES,
    Slip(r"\S#", "a '#' with no space before it, so no comment starts", "put a space before '#'"),
    Slip(r"^-?0,\d+$|^\[ *0,\d+, +0,\d+ *]$", "a decimal comma", "write the number with a dot"),
    Slip(r"^-?\d+,\d+$", "a comma", "write one number, with a dot for decimals"),
    Slip(r"[\w.][,;]$", "a stray comma or semicolon at its end", "delete it"),
)


def in_value(text: str) -> Slip | None:
    """The slip that turned a number, a list or a name into other text."""
    return next((slip for slip in _IN_A_VALUE if re.search(slip.pattern, text)), None)


def check_key(key: Span) -> None:
    """Special spaces are no indentation to YAML: it takes them as part of the key."""
    if match := re.search(f"^{_ODD_SPACE.pattern}|{_ODD_SPACE.pattern}$", key.text):
        raise _ODD_SPACE.error(key.part(*match.span()))


def too_deep(span: Span) -> LrvizError:
    remedy = "write the value out, and see that it does not hold itself"
    return LrvizError(f"nested deeper than the limit of {limits.NESTING} levels", remedy, span)


def not_a_mapping(root: Span) -> MalformedError:
    return _in_lines(root.source, [root.line]) or MalformedError(
        "this is not a config: it holds no 'key: value' lines", span=root
    )


def conflict(source: Source) -> MalformedError | None:
    marker = re.search(r"(?m)^(<{7}|={7}|>{7})( .*)?\r?$", source.text)
    if marker is None:
        return None
    return MalformedError(
        "the file has merge-conflict markers",
        "keep one side of the conflict and delete the markers",
        Span(source, *marker.span(1)),
    )


def syntax_error(source: Source, error: yaml.MarkedYAMLError) -> LrvizError:
    problem, context = (
        Span(source, mark.index, mark.index + 1) if mark else None
        for mark in (error.problem_mark, error.context_mark)
    )
    problem = problem or Span(source, 0, 0)
    context = context or problem
    # The parser often stumbles one line after the slip.
    suspects = [problem.line, _line_above(problem), context.line]
    return conflict(source) or _in_lines(source, suspects) or _structural(error, problem, context)


def _structural(error: yaml.MarkedYAMLError, problem: Span, context: Span) -> LrvizError:
    said = f"{error.context} {error.problem}"
    if "nesting" in said:  # libyaml reads ahead, and may meet its own limit before we meet ours
        return too_deep(problem)
    if "flow" in said:
        return MalformedError(
            "this bracket is not closed, or a comma is missing inside it",
            f"check the list or mapping from here to line {problem.line}",
            context,
        )
    if "quoted scalar" in said:
        return MalformedError("this quote is not closed, or holds a bad escape", "mend it", context)
    if "simple key" in said:
        return MalformedError("this line is not 'key: value'", "add the ':' or a '#'", context)
    if re.search("while parsing a block|are not allowed|document start", said):
        line = problem.source.line(problem.line)
        code = line.text.rstrip()
        return MalformedError(
            "this line's indentation does not fit the lines above it",
            "line it up with the keys of its section, or restore a missing 'key:' line above it",
            line.part(len(code) - len(code.lstrip()), len(code)),
        )
    return MalformedError(f"this is not valid YAML: {error.problem}", span=problem)


def _line_above(span: Span) -> int:
    above = range(span.line - 1, 0, -1)
    return next((n for n in above if _code(span.source.line(n)).strip(" \r\n")), span.line)


def _code(line: Span) -> str:
    return re.sub(r"(?s)(^|[ \t\xa0])#.*", r"\1", line.text)


def _in_lines(source: Source, numbers: Iterable[int]) -> MalformedError | None:
    for line in map(source.line, numbers):
        for slip in _IN_A_LINE:
            if match := re.search(slip.pattern, _code(line)):
                return slip.error(line.part(*match.span()))
    return None
