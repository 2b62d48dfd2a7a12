"""Names the slip of typing or pasting behind a Python syntax error."""

import re

from lrviz.config.typos import FENCE, Slip, conflict, in_value
from lrviz.errors import MalformedError
from lrviz.source import Span

_CLOSE = "close it, or look for a stray bracket"
_ALIGN = "start each setting at the left margin, and indent blocks with spaces only"
# By what the parser says.
_DIAGNOSES = (
    Slip("was never closed|unexpected EOF", "a bracket that is never closed", _CLOSE),
    Slip("unmatched|does not match", "a closing bracket with no opening one", _CLOSE),
    Slip("unterminated", "a quote that is never closed", "close it"),
    Slip("indent|tabs", "an indentation that does not fit the lines above it", _ALIGN),
    Slip("forgot a comma", "a value with no comma after it", "add the ','"),
    Slip("leading zeros", "a number with a leading zero", "write 0.003 or 3, not 0,003 or 03"),
    Slip("unicodeescape", "a backslash that starts an escape", "write paths with '/'"),
)
# By how the line looks.
_IN_A_LINE = (
    FENCE,
    Slip(r"= *0,\d+", "a decimal comma", "write the number with a dot"),
    Slip(
        r""""\{\{ *_base_\.[\w.]+ *\}\}|\{\{ *_base_\.[\w.]+ *\}\}[^"\s,)]*\"""",
        "a {{_base_.x}} placeholder inside quotes",
        "write _base_.x with no quotes or braces, and join texts with +",
    ),
)


def syntax_error(said: str, at: Span) -> MalformedError:
    if markers := conflict(at.source):
        return markers
    line = at.source.line(at.line)
    if odd := re.search(r"invalid .*character.*U\+([0-9A-F]+)", said):
        character = chr(int(odd[1], 16))
        column = max(line.text.find(character, max(at.column - 2, 0)), 0)
        stray = Slip("", f"the character U+{odd[1]}", "delete it, or retype it in ASCII")
        return (in_value(f"{character}0") or stray).error(line.part(column, column + 1))
    for slip in _IN_A_LINE:
        if match := re.search(slip.pattern, line.text.partition("#")[0][:1000]):
            return slip.error(line.part(*match.span()))
    for slip in _DIAGNOSES:
        if re.search(slip.pattern, said):
            return slip.error(at)
    remedy = "check the commas and brackets here and in the line above"
    return MalformedError(f"this is not valid Python: {said}", remedy, at)
