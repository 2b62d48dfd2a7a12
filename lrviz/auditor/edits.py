"""The edits that take a dead key out of use, and keep its value in a comment."""

import re
from typing import NamedTuple

from lrviz.config import Node
from lrviz.source import Edit, Span

_TO_VALUE = re.compile(r"\s*[:=]\s*(#.*\s*)*")
_LINE_END = re.compile(r"[ \t]*,?[ \t]*(#.*)?[\r\n]*")


class _Entry(NamedTuple):
    """A `key: value` or `key=value` in a file, and the text around it."""

    key: Span
    value: Span
    first_line: Span
    last_line: Span

    @property
    def span(self) -> Span:
        return Span(self.key.source, self.key.start, self.value.end)

    @property
    def before(self) -> str:
        """The text between the start of the first line and the key."""
        return self.key.source.text[self.first_line.start : self.key.start]

    @property
    def after(self) -> str:
        """The text between the value and the end of its last line."""
        return self.key.source.text[self.value.end : self.last_line.end]

    @property
    def indent(self) -> str:
        return self.before.removesuffix(self.before.lstrip())

    @property
    def has_own_lines(self) -> bool:
        """Whether its lines hold nothing else but a comma and a comment."""
        return not self.before.strip() and _LINE_END.fullmatch(self.after) is not None


def prune_key(node: Node, *, must_stay: bool) -> list[Edit]:
    """Make the edits that turn a key and its value into a comment.

    With `must_stay` the trainer still needs the key, so it is left with an empty list or dict.
    There are no edits if the value stands apart from its key, or there is nothing to empty.
    """
    entry = _locate_entry(node)
    if entry is None:
        return []
    if not must_stay:
        return _comment_out(entry)
    if not node.entries:
        return []
    return _empty_value(entry, "[]" if isinstance(node.value, list) else "{}")


def _locate_entry(node: Node) -> _Entry | None:
    """Find the text of a node with its key. Return None unless the value follows the key."""
    key = node.key_span
    value = node.span
    source = value.source
    if key is None or key.source is not source:
        return None
    if not _TO_VALUE.fullmatch(source.text, key.end, value.start):
        return None
    last_line = source.line(Span(source, value.end, value.end).line)
    return _Entry(key=key, value=value, first_line=source.line(key.line), last_line=last_line)


def _comment_out(entry: _Entry) -> list[Edit]:
    """Turn an entry into a comment: in place, or above a line that it shares with other code."""
    if entry.has_own_lines:
        return [Edit(entry.span, _format_as_comment(entry))]
    deleted = entry.span
    if comma := re.match(r" *, *", entry.after):
        deleted = deleted._replace(end=deleted.end + comma.end())
    return [_copy_to_comment_above(entry), Edit(deleted, "")]


def _empty_value(entry: _Entry, empty: str) -> list[Edit]:
    """Replace an entry's value by `empty`, "[]" or "{}", and keep the old one in a comment."""
    is_one_line = entry.first_line == entry.last_line
    if entry.has_own_lines and is_one_line and not entry.after.lstrip().startswith(","):
        return [Edit(entry.value, f"{empty}  # was {entry.value.text}")]
    comment = _copy_to_comment_above(entry)
    if entry.value.line == entry.key.line:
        return [comment, Edit(entry.value, empty)]
    return [comment, Edit(entry.span, f"{entry.key.text}: {empty}")]  # YAML's block style


def _copy_to_comment_above(entry: _Entry) -> Edit:
    return Edit(entry.first_line.part(0, 0), f"{entry.indent}{_format_as_comment(entry)}\n")


def _format_as_comment(entry: _Entry) -> str:
    """Put "# " before each line of an entry, in one column, so that an editor can undo it."""
    line_start = rf"(?:\r\n?|\n)([ \t]{{0,{len(entry.indent)}}})"
    return "# " + re.sub(line_start, r"\n\1# ", entry.span.text)
