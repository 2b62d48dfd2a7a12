"""The config as pprint wrote it. It holds `array(...)` values, so it is no Python literal."""

import re

from lrviz import limits
from lrviz.config import Document, Node, literal_or_text, located
from lrviz.source import Source, Span

_TEXT = r"""u?(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_TOKEN = re.compile(rf"u?'(?P<key>[^'\\\n]*)': |{_TEXT}|[][(){{}},]")


def read_dump(source: Source) -> Document:
    """The keys up to the dump's end, or up to where other output broke into it."""
    start = source.text.index("{")
    place = Span(source, start, start + 1)
    sections: list[dict[str, Node]] = [{}]
    root = Node(sections[0], place)
    key: Span | None = None
    depth = 0  # of brackets inside a value
    for token in _TOKEN.finditer(source.text, start + 1):
        text = token[0]
        if token["key"] is not None and not depth:
            key, name = Span(source, token.start(), token.end()), token["key"]
        elif text == "{" and key and not depth and len(sections) < limits.NESTING:
            sections.append({})
            sections[-2][name], key = Node(sections[-1], key, key), None
        elif text in "([{":
            depth += 1
        elif text in ")]}" and depth:
            depth -= 1
        elif text in ",}" and not depth:
            if key:
                span = Span(source, key.end, token.start())
                value = located(literal_or_text(span.text), span).value
                sections[-1][name], key = Node(value, span, key), None
            if text == "}" and sections.pop() is root.value:
                break
    return Document(source, root)
