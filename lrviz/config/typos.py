"""Names the typing or pasting mistake behind a YAML error or an odd value."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from lrviz import limits
from lrviz.errors import LrvizError, MalformedError
from lrviz.source import Source, Span

if TYPE_CHECKING:
    import yaml


class Typo(NamedTuple):
    """A common mistake of typing or pasting."""

    pattern: str  # a regular expression that finds it
    cause: str  # completes "this line has …"
    remedy: str

    @property
    def advice(self) -> str:
        return f"it has {self.cause}: {self.remedy}"

    def make_error(self, span: Span) -> MalformedError:
        return MalformedError(f"this line has {self.cause}", self.remedy, span)


_ODD_SPACE = Typo(
    "[\xa0\u2000-\u200b\u202f\u3000\ufeff]+",
    "a non-breaking or other special space, as pasted from a web page",
    "replace every such space with an ordinary one",
)
FENCE = Typo("^ *```", "a Markdown code fence", "delete the line")
_LOOKALIKES = (
    _ODD_SPACE,
    Typo("：", "a full-width colon '：'", "type an ASCII ':' and a space"),
    Typo("[，、]", "a full-width comma '，'", "type an ASCII ','"),
    Typo("[‘’“”]", "a curly quote", "type a straight ' instead"),
    Typo("[【】［］（）。．]", "a full-width bracket or dot", "type the ASCII character"),
    Typo("[−–—](?=[0-9])", "a typographic dash", "type an ASCII '-'"),
    Typo("\ufffd|[\udc80-\udcff]+", "text that is not UTF-8", "retype it in ASCII"),
)
_IN_A_LINE = (
    Typo(r"\t+", "a tab, which YAML does not accept here", "replace it with spaces"),
    *_LOOKALIKES,
    FENCE,
    Typo(r"^ *\w+:[^\s:/]", "a key with no space after its colon", "put a space after ':'"),
    Typo(r"^ *\w+ *= *\S", "'=' where YAML needs ':'", "write KEY: value"),
)
_IN_A_VALUE = (
    *_LOOKALIKES,
    Typo(r"\S#", "a '#' with no space before it, so no comment starts", "put a space before '#'"),
    Typo(r"^-?0,\d+$|^\[ *0,\d+, +0,\d+ *]$", "a decimal comma", "write the number with a dot"),
    Typo(r"^-?\d+,\d+$", "a comma", "write one number, with a dot for decimals"),
    Typo(r"[\w.][,;]$", "a stray comma or semicolon at its end", "delete it"),
)


def find_typo_in_value(text: str) -> Typo | None:
    """Find the typo that turned a number, a list or a name into this text, or return None."""
    return next((typo for typo in _IN_A_VALUE if re.search(typo.pattern, text)), None)


def check_key(key: Span) -> None:
    """Raise MalformedError if a key starts or ends with a special space.

    Such spaces are no indentation to YAML: it takes them as part of the key.
    """
    if match := re.search(f"^{_ODD_SPACE.pattern}|{_ODD_SPACE.pattern}$", key.text):
        raise _ODD_SPACE.make_error(key.part(*match.span()))


def make_nesting_error(span: Span) -> LrvizError:
    """Make the error for a value that is nested beyond the limit."""
    remedy = "write the value in full, and check that it does not contain itself"
    return LrvizError(f"nested deeper than the limit of {limits.NESTING} levels", remedy, span)


def explain_missing_mapping(root: Span) -> MalformedError:
    """Make the error for a YAML file whose top value, at `root`, is no mapping."""
    return _find_typo_in_lines(root.source, [root.line]) or MalformedError(
        "this is not a config: it holds no 'key: value' lines", span=root
    )


def find_conflict_markers(source: Source) -> MalformedError | None:
    """Return an error at the file's first merge-conflict marker, or None if it has none."""
    marker = re.search(r"(?m)^(<{7}|={7}|>{7})( .*)?\r?$", source.text)
    if marker is None:
        return None
    return MalformedError(
        "the file has merge-conflict markers",
        "keep one side of the conflict and delete the markers",
        Span(source, *marker.span(1)),
    )


def explain_yaml_error(source: Source, error: yaml.MarkedYAMLError) -> LrvizError:
    """Turn the YAML parser's error into one that names the likely mistake."""
    problem = Span(source, 0, 0)
    if mark := error.problem_mark:
        problem = Span(source, mark.index, mark.index + 1)
    context = problem
    if mark := error.context_mark:
        context = Span(source, mark.index, mark.index + 1)
    # The parser often stumbles one line after the typo.
    suspect_lines = [problem.line, _find_code_line_above(problem), context.line]
    return (
        find_conflict_markers(source)
        or _find_typo_in_lines(source, suspect_lines)
        or _explain_parser_error(error, problem, context)
    )


def _explain_parser_error(error: yaml.MarkedYAMLError, problem: Span, context: Span) -> LrvizError:
    """Reword the YAML parser's own message.

    `problem` is where the parser stopped, and `context` is where the construct began.
    """
    parser_message = f"{error.context} {error.problem}"
    # libyaml reads ahead, and may meet its own limit before we meet ours.
    if "nesting" in parser_message:
        return make_nesting_error(problem)
    if "flow" in parser_message:
        return MalformedError(
            "this bracket is not closed, or a comma is missing inside it",
            f"check the list or mapping from here to line {problem.line}",
            context,
        )
    if "quoted scalar" in parser_message:
        return MalformedError(
            "this quote is not closed, or holds a bad escape",
            "close the quote, or correct the backslash",
            context,
        )
    if "simple key" in parser_message:
        return MalformedError("this line is not 'key: value'", "add the ':' or a '#'", context)
    if re.search("while parsing a block|are not allowed|document start", parser_message):
        line = problem.source.line(problem.line)
        code = line.text.rstrip()
        return MalformedError(
            "this line's indentation does not fit the lines above it",
            "line it up with the keys of its section, or restore a missing 'key:' line above it",
            line.part(len(code) - len(code.lstrip()), len(code)),
        )
    return MalformedError(f"this is not valid YAML: {error.problem}", span=problem)


def _find_code_line_above(span: Span) -> int:
    """Return the number of the nearest line above that holds code, or else the span's own."""
    for number in range(span.line - 1, 0, -1):
        if _strip_comment(span.source.line(number)).strip(" \r\n"):
            return number
    return span.line


def _strip_comment(line: Span) -> str:
    return re.sub(r"(?s)(^|[ \t\xa0])#.*", r"\1", line.text)


def _find_typo_in_lines(source: Source, numbers: Iterable[int]) -> MalformedError | None:
    """Return an error for the first known typo in the lines with these numbers, or None."""
    for line in map(source.line, numbers):
        for typo in _IN_A_LINE:
            if match := re.search(typo.pattern, _strip_comment(line)):
                return typo.make_error(line.part(*match.span()))
    return None
