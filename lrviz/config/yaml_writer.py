"""The edits that give a YAML file's keys new values."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from lrviz.config.splicing import (
    format_number_like,
    group_by_section,
    insert_into_brackets,
    insert_lines_below,
)
from lrviz.config.tree import Document, Node
from lrviz.source import Edit, Span

_ALIAS = re.compile(r" *:\s+(\*[\w-]+)")
_NEVER_WRAP = 10**9  # as a line's width


def _format_value(value: Any, old: str = "") -> str:
    """Write a value as YAML on one line, with the quotes or the exponent of the `old` text."""
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, dict):
        entries = (f"{name}: {_format_value(item)}" for name, item in value.items())
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, float):
        return format_number_like(value, old)
    style = old[0] if isinstance(value, str) and old.startswith(("'", '"')) else None
    # A scalar on its own would be dumped with an end-of-document marker.
    in_a_list = yaml.safe_dump(
        [value], default_style=style, default_flow_style=True, allow_unicode=True, width=_NEVER_WRAP
    )
    return in_a_list.strip()[1:-1]


def _edit_values(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    """Yield an edit for each dotted key of `values` whose value is written in this file.

    An alias stands at its anchor, and so the anchor's value changes.
    """
    for key, value in values.items():
        node = root.find(key)
        if node is None or node.span.source is not document.source:
            continue
        span = node.span
        key_span = node.key_span
        anchor = re.match(r"(&\S+\s*)?", span.text)
        old = span.part(anchor.end() if anchor else 0, len(span.text))
        is_block_list = old.text.startswith("- ") and old == span
        if not old.text:
            yield Edit(old, f" {_format_value(value)}")
        elif is_block_list and key_span and key_span.end < span.start:
            # The new value moves up to the line of its key.
            yield Edit(Span(span.source, key_span.end, span.end), f": {_format_value(value)}")
        else:
            yield Edit(old, _format_value(value, old.text))


def _replace_aliases(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    """For each dotted key of `values` that is written `key: *alias`, put its value there."""
    source = document.source
    for key, value in values.items():
        node = root.find(key)
        if node is None or node.key_span is None or node.key_span.source is not source:
            continue
        if alias := _ALIAS.match(source.text, node.key_span.end):
            yield Edit(Span(source, *alias.span(1)), _format_value(value))


def add_missing_keys(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    """Yield edits that add each dotted key to the deepest of its sections that the file has.

    `root` holds the document's keys as the trainer sees them.
    """
    # By place and not by key: an excerpt's keys stand in a section that the file does not name.
    sections_by_span = {
        node.span: node for _, node in document.root.walk() if isinstance(node.value, dict)
    }

    def find_written_section(key: str) -> Node | None:
        node = root.find(key) if key else document.root
        if node is None or node.span.source is not document.source:
            return None
        if not (isinstance(node.value, dict) and node.value):
            return None
        return sections_by_span.get(node.span, document.root)

    sections = group_by_section(root, values, lambda key: find_written_section(key) is not None)
    for key in sorted(sections, key=len, reverse=True):  # an inner one may end on the same line
        section = find_written_section(key) or document.root
        entries = {name: node.plain() for name, node in sections[key].items()}
        yield _add_entries(section.span, entries)


def _add_entries(mapping: Span, entries: Mapping[str, Any]) -> Edit:
    """Make the edit that adds entries to a mapping, inside its braces or below its last line."""
    if re.match(r"(&\S+\s*)?\{", mapping.text):
        texts = [f"{name}: {_format_value(value)}" for name, value in entries.items()]
        return insert_into_brackets(mapping, texts)
    anchor = re.match(r"(&\S+(\s|#.*)*)?", mapping.text)
    first_key = mapping.part(anchor.end() if anchor else 0, 0)
    indent = " " * (first_key.column - 1)
    return insert_lines_below(mapping, list(_format_block(entries, indent)))


def _format_block(entries: Mapping[str, Any], indent: str) -> Iterator[str]:
    """Yield the lines of a mapping in YAML's block style."""
    for name, value in entries.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{name}:"
            yield from _format_block(value, f"{indent}    ")
        else:
            yield f"{indent}{name}: {_format_value(value)}"


ATTEMPTS = (_edit_values, _replace_aliases)
