"""What the writers of both formats share: edits of a text, and how a value is spelled."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from lrviz.config.overrides import with_overrides
from lrviz.config.tree import Node, locate_value
from lrviz.source import Edit, Source, Span
from lrviz.words import format_literal, format_proposal


def splice_edits(source: Source, edits: Iterable[Edit]) -> Source:
    """Return a copy of the source with the edits made.

    Of two edits that overlap, only the first is made. New lines end as the file's do.
    """
    first_line_end = re.search(r"\r\n?|\n", source.text)
    newline = first_line_end[0] if first_line_end else "\n"
    pieces = []
    copied_up_to = 0
    for span, text in sorted(edits, key=lambda edit: edit.span.start):
        if span.start >= copied_up_to:
            pieces.append(source.text[copied_up_to : span.start])
            pieces.append(text.replace("\n", newline))
            copied_up_to = span.end
    pieces.append(source.text[copied_up_to:])
    return Source(source.name, "".join(pieces), source.path, source.encoding)


def insert_lines_below(span: Span, lines: list[str]) -> Edit:
    """Make the edit that adds lines below the one on which `span` ends."""
    last_character = Span(span.source, max(span.end - 1, 0), span.end)
    line = span.source.line(last_character.line)
    missing_line_end = "" if line.text.endswith(("\n", "\r")) else "\n"
    return Edit(Span(span.source, line.end, line.end), missing_line_end + "\n".join(lines) + "\n")


def insert_into_brackets(span: Span, entries: list[str]) -> Edit:
    """Make the edit that adds entries to the `dict(…)`, `{…}` or call at `span`.

    They go first, where no comment can hide them, and on lines of their own if the others do.
    """
    opening = re.search(r"[({]", span.text)
    start = opening.end() if opening else 0
    rest = span.text[start:]
    if line_break := re.match(r"[ \t]*(?:#.*)?\r?\n(?P<indent>[ \t]+)", rest):
        start += line_break.end()
        text = "".join(f"{entry},\n{line_break['indent']}" for entry in entries)
    else:
        has_other_entries = bool(rest[:-1].strip())  # the last character is the closing bracket
        text = ", ".join(entries) + (", " if has_other_entries else "")
    return Edit(span.part(start, start), text)


def format_number_like(value: float, old: str = "") -> str:
    """Write a float so that YAML reads a number, with an exponent if the `old` text had one."""
    if re.fullmatch(r"[\d.]+[eE][-+]?\d+", old):
        return format_literal(value)
    return format_proposal(value)


def group_by_section(
    root: Node, values: Mapping[str, Any], is_editable: Callable[[str], bool]
) -> dict[str, dict[str, Node]]:
    """Group new values of dotted keys by the deepest section that the file can add them to.

    `is_editable` tells that of a section's dotted key. The result maps such keys, or "" for the
    top level, to the entries to add there. A base's list cannot be changed in part, so it is
    stated again in full.
    """
    changed = with_overrides(root, values)
    sections: dict[str, dict[str, Node]] = {}
    for key in values:
        names = key.split(".")
        paths = [".".join(names[:depth]) for depth in range(len(names) + 1)]  # "", "a", "a.b"
        deepest = max(
            depth for depth, path in enumerate(paths[:-1]) if not path or is_editable(path)
        )
        entries = sections.setdefault(paths[deepest], {})
        for name, path in zip(names[deepest:], paths[deepest + 1 :], strict=True):
            node = changed.find(path) or locate_value(None, root.span)
            if path == key or isinstance(node.value, list):
                entries[name] = node
                break
            entries = entries.setdefault(name, Node({}, node.span)).value
    return sections
