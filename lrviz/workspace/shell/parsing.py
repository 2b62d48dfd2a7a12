"""From a script's text to its syntax tree, and from the tree's nodes back to the text."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.source import Source, Span

# The parser takes the last `$` of `a/$B/$C.py` for text, unless a brace follows the name.
# The marks inside `${…}` and `$((…))` are operators, and have to stay.
_MARK_AFTER_NAME = re.compile(r"(?<=[\w/.=-])(?<!:[-=])(\$\w+)[-./,:](?![^{\n]{0,200}(\}|\)\)))")
_CONTINUATION = re.compile(rb"(\\\n)+")


@cache
def _make_parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


class Script:
    def __init__(self, source: Source, stands_for: Span | None = None):
        """`stands_for` is the word that names a script which is assumed, and is not a file here."""
        if len(source.text) > limits.SHELL_CHARACTERS:
            most = f"{limits.SHELL_CHARACTERS:,} characters"
            raise LrvizError(
                f"{source.name} is longer than the {most} that lrviz reads of a script"
            )
        self.source = source
        self.stands_for = stands_for
        # Windows line ends are reported, and then the script is read as it was meant.
        text = source.text.replace("\\\r\n", " \\\n").replace("\r", " ")
        # The parser refuses a backslash that ends the last line, and bash ignores it.
        text = re.sub(r"(?<!\\)\\(?=\n\s*\Z)", " ", text)
        # One byte for each character keeps the offsets of the two the same.
        self._bytes = text.encode("ascii", "replace")
        self._text = text
        placeholders = _MARK_AFTER_NAME.sub(r"\1{", re.sub(r"[^\x00-\x7f]", "x", text))
        self.root = _make_parser().parse(placeholders.encode()).root_node

    def text(self, node: Node) -> str:
        return self._text[node.start_byte : node.end_byte]

    def between(self, start: int, end: int) -> str:
        return self._text[start:end]

    def span(self, node: Node) -> Span:
        if self.stands_for:
            return self.stands_for
        line = self.text(node).partition("\n")[0]
        return Span(self.source, node.start_byte, node.start_byte + len(line))

    def group_words(self, nodes: Iterable[Node]) -> Iterator[list[Node]]:
        """Join the nodes of each word. The parser splits one at a backslash before a line end."""
        word: list[Node] = []
        for node in nodes:
            gap = self._bytes[word[-1].end_byte : node.start_byte] if word else b" "
            if word and gap and not _CONTINUATION.fullmatch(gap):
                yield word
                word = []
            word.append(node)
        if word:
            yield word

    def find_carriage_return(self) -> Span | None:
        """Find a Windows line end on a line of code, where bash takes it for a part of a word."""
        for line in re.finditer(r"(?m)^(.*)\r$", self.source.text):
            if not re.search(r"(^|\s)#", line[1]):
                return Span(self.source, line.start(), line.end(1))
        return None


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (part := pending.pop())
        pending += reversed(part.children)
