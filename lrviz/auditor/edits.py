"""The edits that take a dead key out of use, and keep its value in a comment."""

import re

from lrviz.config import Node
from lrviz.source import Edit, Span

_TO_VALUE = re.compile(r"\s*[:=]\s*(#.*\s*)*")
_LINE_END = re.compile(r"[ \t]*,?[ \t]*(#.*)?[\r\n]*")


def pruning(node: Node, *, must_stay: bool) -> list[Edit]:
    """No edit where the value stands apart from its key, or has no empty kind to leave."""
    key, value = node.key_span, node.span
    source = value.source
    if key is None or key.source is not source:
        return []
    if not _TO_VALUE.fullmatch(source.text, key.end, value.start):
        return []
    entry = Span(source, key.start, value.end)
    first, last = source.line(key.line), source.line(Span(source, value.end, value.end).line)
    lead, rest = source.text[first.start : key.start], source.text[value.end : last.end]
    has_own_lines = not lead.strip() and _LINE_END.fullmatch(rest)
    indent = lead[: len(lead) - len(lead.lstrip())]
    # The marks stand in one column, so that an editor can take them off again.
    comment = "# " + re.sub(rf"(?:\r\n?|\n)([ \t]{{0,{len(indent)}}})", r"\n\1# ", entry.text)
    above = Edit(first.part(0, 0), f"{indent}{comment}\n")
    if not must_stay:
        if has_own_lines:
            return [Edit(entry, comment)]
        comma = re.match(r" *, *", rest)
        return [above, Edit(entry._replace(end=entry.end + (comma.end() if comma else 0)), "")]
    if not node.entries:
        return []
    empty = "[]" if isinstance(node.value, list) else "{}"
    if has_own_lines and first == last and not rest.lstrip().startswith(","):
        return [Edit(value, f"{empty}  # was {value.text}")]
    if value.line == key.line:
        return [above, Edit(value, empty)]
    return [above, Edit(entry, f"{key.text}: {empty}")]  # YAML's block style
