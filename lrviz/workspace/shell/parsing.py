"""From a script's text to its syntax tree, and from the tree's nodes back to the text."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.source import Source, Span

# The parser misreads many a `$NAME` inside a word, such as the last one of `a/$B/$C.py`.
# It is shown a plain word instead, and `words.py` finds the variable in the text.
_INNER_VARIABLE = re.compile(r"(?<=[^\s$\\])\$(?=\w)")
_CONTINUATION = re.compile(r"(\\\n)+")
_LAST_BACKSLASH = re.compile(r"(?<!\\)\\(?=\n\s*\Z)")
# A here-document without a command.
_BLOCK_COMMENT = re.compile(r"""(?m)^<< ?['"]?(\w+)['"]? *\n(?:.*\n){0,500}?\1$""")


@cache
def _make_parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _prepare(text: str) -> str:
    """Put blanks in the place of what the parser misreads, so that every offset stays."""
    # Windows line ends are reported, and then the script is read as it was meant.
    text = text.replace("\\\r\n", " \\\n").replace("\r", " ")
    text = _LAST_BACKSLASH.sub(" ", text)
    return _BLOCK_COMMENT.sub(lambda found: re.sub(r".", " ", found[0]), text)


def _mask(text: str) -> bytes:
    """Show the parser plain letters where it would misread a word, one byte for each character."""
    text = _INNER_VARIABLE.sub("_", text)
    # It drops an escaped blank that begins a word.
    text = re.sub(r"\\.", lambda escape: "\\x" if escape[0][1].isspace() else escape[0], text)
    return re.sub(r"[^\x00-\x7f]", "x", text).encode()


class ShellScript:
    def __init__(self, source: Source, stands_for: Span | None = None):
        """`stands_for` is the word that names a script which is assumed, and is not a file here."""
        if len(source.text) > limits.SHELL_CHARACTERS:
            most = f"{limits.SHELL_CHARACTERS:,} characters"
            raise LrvizError(
                f"{source.name} is longer than the {most} that lrviz reads of a script"
            )
        self.source = source
        self.stands_for = stands_for
        self._text = _prepare(source.text)
        self.root = _make_parser().parse(_mask(self._text)).root_node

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
            gap = self.between(word[-1].end_byte, node.start_byte) if word else ""
            if gap and not _CONTINUATION.fullmatch(gap):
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
