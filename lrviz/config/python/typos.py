"""Names the typing or pasting mistake behind a Python syntax error."""

import re

from lrviz.config.typos import FENCE, Typo, find_conflict_markers, find_typo_in_value
from lrviz.errors import MalformedError
from lrviz.source import Span

_CLOSE_BRACKET = "close it, or look for a stray bracket"
_ALIGN = "start each setting at the left margin, and indent blocks with spaces only"
_LONGEST_SEARCH = 1000  # characters of a line
_BY_PARSER_MESSAGE = (
    Typo("was never closed|unexpected EOF", "a bracket that is never closed", _CLOSE_BRACKET),
    Typo("unmatched|does not match", "a closing bracket with no opening one", _CLOSE_BRACKET),
    Typo("unterminated", "a quote that is never closed", "close it"),
    Typo("indent|tabs", "an indentation that does not fit the lines above it", _ALIGN),
    Typo("forgot a comma", "a value with no comma after it", "add the ','"),
    Typo("leading zeros", "a number with a leading zero", "write 0.003 or 3, not 0,003 or 03"),
    Typo("unicodeescape", "a backslash that starts an escape", "write paths with '/'"),
)
_BY_LINE_TEXT = (
    FENCE,
    Typo(r"= *0,\d+", "a decimal comma", "write the number with a dot"),
    Typo(
        r""""\{\{ *_base_\.[\w.]+ *\}\}|\{\{ *_base_\.[\w.]+ *\}\}[^"\s,)]*\"""",
        "a {{_base_.x}} placeholder inside quotes",
        "write _base_.x with no quotes or braces, and join texts with +",
    ),
)


def explain_syntax_error(parser_message: str, span: Span) -> MalformedError:
    """Turn Python's message on a syntax error at `span` into an error that names the typo."""
    if conflict := find_conflict_markers(span.source):
        return conflict
    line = span.source.line(span.line)
    if invalid := re.search(r"invalid .*character.*U\+([0-9A-F]+)", parser_message):
        return _explain_character(invalid[1], line, span.column)
    code = line.text.partition("#")[0][:_LONGEST_SEARCH]
    for typo in _BY_LINE_TEXT:
        if match := re.search(typo.pattern, code):
            return typo.make_error(line.part(*match.span()))
    for typo in _BY_PARSER_MESSAGE:
        if re.search(typo.pattern, parser_message):
            return typo.make_error(span)
    remedy = "check the commas and brackets here and in the line above"
    return MalformedError(f"this is not valid Python: {parser_message}", remedy, span)


def _explain_character(hex_code: str, line: Span, column: int) -> MalformedError:
    """Make the error for the character U+`hex_code`, which Python refuses near `column`."""
    character = chr(int(hex_code, 16))
    # Columns count from 1, and the parser may point just past the character.
    index = max(line.text.find(character, max(column - 2, 0)), 0)
    typo = find_typo_in_value(f"{character}0")  # a dash is a known typo only before a digit
    if typo is None:
        typo = Typo("", f"the character U+{hex_code}", "delete it, or retype it in ASCII")
    return typo.make_error(line.part(index, index + 1))
