"""The text that takes a dead key out of use, and keeps its value in a comment."""

from __future__ import annotations

import re

from lrviz.config import Node
from lrviz.findings import Edit
from lrviz.source import Span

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
    newline = first.text[len(first.text.rstrip("\r\n")) :] or "\n"
    above = Edit(first._replace(end=first.start), indent + _commented(entry, indent) + newline)
    if not must_stay:
        if has_own_lines:
            return [Edit(entry, _commented(entry, indent))]
        return [above, Edit(_with_comma(entry, lead, rest), "")]
    if not (node.entries and isinstance(node.value, list | dict)):
        return []
    empty = "[]" if isinstance(node.value, list) else "{}"
    if has_own_lines and first == last and not rest.lstrip().startswith(","):
        return [Edit(value, f"{empty}  # was {value.text}")]
    if value.line == key.line:
        return [above, Edit(value, empty)]
    return [above, Edit(entry, f"{key.text}: {empty}")]  # YAML's block style


def _commented(entry: Span, indent: str) -> str:
    """The marks stand in one column, so that an editor can take them off again."""
    return "# " + re.sub(rf"(\r\n?|\n)([ \t]{{0,{len(indent)}}})", r"\1\2# ", entry.text)


def _with_comma(entry: Span, lead: str, rest: str) -> Span:
    """An entry among others on its line, with the comma that goes when it does."""
    if after := re.match(r" *, *(?=[^\s#])", rest):
        return entry._replace(end=entry.end + after.end())
    if before := re.search(r", *$", lead):
        return entry._replace(start=entry.start - len(before[0]))
    return entry._replace(end=entry.end + 1) if rest.startswith(",") else entry


def applied(text: str, edits: list[Edit]) -> str:
    """Where two removals overlap, as over the comma between them, both are made."""
    parts, at = [], 0
    for span, new in sorted(edits, key=lambda edit: (edit.span.start, edit.span.end)):
        parts += [text[at : span.start], new]
        at = max(at, span.end)
    return "".join(parts) + text[at:]
