"""What the writers of both formats share: edits of a text, and how a value is spelled."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from lrviz.config.overrides import with_overrides
from lrviz.config.tree import Node, located
from lrviz.source import Edit, Source, Span
from lrviz.words import format_literal, format_proposal


def spliced(source: Source, edits: Iterable[Edit]) -> Source:
    """Of two edits of one place the first counts. New lines end as the file's do."""
    newline = re.search(r"\r\n?|\n", source.text)
    pieces, done = [], 0
    for span, text in sorted(edits, key=lambda edit: edit.span.start):
        if span.start >= done:
            own = text.replace("\n", newline[0] if newline else "\n")
            pieces += [source.text[done : span.start], own]
            done = span.end
    return Source(source.name, "".join(pieces) + source.text[done:], source.path, source.encoding)


def after_line(at: Span, lines: list[str]) -> Edit:
    """New lines below the one on which `at` ends."""
    line = at.source.line(Span(at.source, max(at.end - 1, 0), at.end).line)
    start = "" if line.text.endswith(("\n", "\r")) else "\n"
    return Edit(Span(at.source, line.end, line.end), start + "\n".join(lines) + "\n")


def into_brackets(whole: Span, entries: list[str]) -> Edit:
    """New entries at the front of `dict(…)`, `{…}` or a call, where no comment can hide them."""
    opening = re.search(r"[({]", whole.text)
    start = opening.end() if opening else 0
    rest = whole.text[start:]
    if indent := re.match(r"[ \t]*(?:#.*)?\r?\n([ \t]+)", rest):
        start += indent.end()
        text = "".join(f"{entry},\n{indent[1]}" for entry in entries)
    else:
        text = ", ".join(entries) + (", " if rest[:-1].strip() else "")
    return Edit(whole.part(start, start), text)


def number_like(value: float, old: str = "") -> str:
    """With an exponent if the old text had one, and always so that YAML reads a number."""
    return (
        format_literal(value)
        if re.fullmatch(r"[\d.]+[eE][-+]?\d+", old)
        else format_proposal(value)
    )


def by_section(
    root: Node, values: Mapping[str, Any], is_own: Callable[[str], bool]
) -> dict[str, dict[str, Node]]:
    """What to add to the deepest section that the file itself has, by that section's key.

    A base's list cannot be changed in part, so it is stated again in full.
    """
    changed = with_overrides(root, values)
    sections: dict[str, dict[str, Node]] = {}
    for key in values:
        names = key.split(".")
        paths = [".".join(names[:depth]) for depth in range(len(names) + 1)]
        own = max(depth for depth, path in enumerate(paths[:-1]) if not path or is_own(path))
        entries = sections.setdefault(paths[own], {})
        for name, path in zip(names[own:], paths[own + 1 :], strict=True):
            node = changed.find(path) or located(None, root.span)
            if path == key or isinstance(node.value, list):
                entries[name] = node
                break
            entries = entries.setdefault(name, Node({}, node.span)).value
    return sections
