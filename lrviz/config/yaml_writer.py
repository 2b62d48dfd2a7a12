"""The edits that give a YAML file's keys new values."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from lrviz.config.splicing import after_line, by_section, into_brackets, number_like
from lrviz.config.tree import Document, Node
from lrviz.source import Edit, Span

_ALIAS = re.compile(r" *:\s+(\*[\w-]+)")


def spelled(value: Any, old: str = "") -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {spelled(item)}" for name, item in value.items()) + "}"
    if isinstance(value, float):
        return number_like(value, old)
    style = old[0] if isinstance(value, str) and old.startswith(("'", '"')) else None
    in_a_list = yaml.safe_dump(
        [value], default_style=style, default_flow_style=True, allow_unicode=True, width=10**9
    )
    return in_a_list.strip()[1:-1]


def _origins(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    """An alias stands at its anchor, and so the anchor's value changes."""
    for key, value in values.items():
        node = root.find(key)
        if node is None or node.span.source is not document.source:
            continue
        span, name = node.span, node.key_span
        anchor = re.match(r"(&\S+\s*)?", span.text)
        old = span.part(anchor.end() if anchor else 0, len(span.text))
        if not old.text:
            yield Edit(old, f" {spelled(value)}")
        elif name and old.text.startswith("- ") and old == span and name.end < span.start:
            yield Edit(Span(span.source, name.end, span.end), f": {spelled(value)}")
        else:
            yield Edit(old, spelled(value, old.text))


def _aliases(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    source = document.source
    for key, value in values.items():
        node = root.find(key)
        name = node and node.key_span
        if name and name.source is source and (alias := _ALIAS.match(source.text, name.end)):
            yield Edit(Span(source, *alias.span(1)), spelled(value))


def additions(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    # By identity of place: an excerpt's keys stand in a section that the file does not name.
    own = {node.span: node for _, node in document.root.walk() if isinstance(node.value, dict)}

    def written(key: str) -> Node | None:
        node = root.find(key) if key else document.root
        if node is None or node.span.source is not document.source or not node.entries:
            return None
        return own.get(node.span, document.root) if isinstance(node.value, dict) else None

    sections = by_section(root, values, lambda key: written(key) is not None)
    for key in sorted(sections, key=len, reverse=True):  # an inner one may end on the same line
        span = (written(key) or document.root).span
        entries = {name: node.plain() for name, node in sections[key].items()}
        if re.match(r"(&\S+\s*)?\{", span.text):
            yield into_brackets(span, [f"{name}: {spelled(v)}" for name, v in entries.items()])
        else:
            anchor = re.match(r"(&\S+(\s|#.*)*)?", span.text)
            first = span.part(anchor.end() if anchor else 0, 0)
            yield after_line(span, list(_block(entries, " " * (first.column - 1))))


def _block(entries: Mapping[str, Any], indent: str) -> Iterator[str]:
    for name, value in entries.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{name}:"
            yield from _block(value, f"{indent}    ")
        else:
            yield f"{indent}{name}: {spelled(value)}"


ATTEMPTS = (_origins, _aliases)
