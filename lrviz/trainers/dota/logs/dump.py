"""The config as pprint wrote it. It holds `array(...)` values, so it is no Python literal."""

import re

from lrviz import limits
from lrviz.config import Document, Node, literal_or_text, locate_value
from lrviz.source import Source, Span

_TEXT = r"""u?(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_TOKEN = re.compile(rf"u?'(?P<key>[^'\\\n]*)': |{_TEXT}|[][(){{}},]")


def read_dump(source: Source) -> Document:
    """Parse a printed dict into a config, up to its end or to where other output broke into it."""
    start = source.text.index("{")
    open_sections: list[dict[str, Node]] = [{}]  # from the outermost to the current one
    root = Node(open_sections[0], Span(source, start, start + 1))
    key: Span | None = None  # the one whose value is being read
    depth = 0  # of brackets inside that value
    for token in _TOKEN.finditer(source.text, start + 1):
        text = token[0]
        if token["key"] is not None and not depth:
            key = Span(source, token.start(), token.end())
            name = token["key"]
        elif text == "{" and key and not depth and len(open_sections) < limits.NESTING:
            section: dict[str, Node] = {}
            open_sections[-1][name] = Node(section, key, key)
            open_sections.append(section)
            key = None
        elif text in "([{":
            depth += 1
        elif text in ")]}" and depth:
            depth -= 1
        elif text in ",}" and not depth:
            if key:
                open_sections[-1][name] = _read_value(key, end=token.start())
                key = None
            if text == "}":
                open_sections.pop()
            if not open_sections:
                break
    return Document(source, root)


def _read_value(key: Span, end: int) -> Node:
    """Read the value between its key and the offset `end`. One that is no literal stays text."""
    span = Span(key.source, key.end, end)
    return Node(locate_value(literal_or_text(span.text), span).value, span, key)
