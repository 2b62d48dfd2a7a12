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
_DOLLAR_INSIDE_WORD = re.compile(r"(?<=[^\s$\\])\$(?=\w)")
_CONTINUATION = re.compile(r"(\\\n)+")
_LAST_BACKSLASH = re.compile(r"(?<!\\)\\(?=\n\s*\Z)")
# A here-document without a command.
_BLOCK_COMMENT = re.compile(r"""(?m)^<< ?['"]?(\w+)['"]? *\n(?:.*\n){0,500}?\1$""")


@cache
def _make_parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _blank_misread_text(text: str) -> str:
    """Put blanks in the place of what the parser misreads, so that every offset stays the same."""
    # Windows line ends are reported, and then the script is read as its author intended.
    text = text.replace("\\\r\n", " \\\n").replace("\r", " ")
    text = _LAST_BACKSLASH.sub(" ", text)
    return _BLOCK_COMMENT.sub(lambda comment: re.sub(r".", " ", comment[0]), text)


def _encode_for_parser(text: str) -> bytes:
    """Encode a shell script for tree-sitter, with one byte for each character.

    A node's byte offsets are then offsets into `text`. Each character that the parser would
    misread is replaced by one plain character.
    """

    def mask_escaped_blank(escape: re.Match[str]) -> str:
        return "\\x" if escape[1].isspace() else escape[0]

    text = _DOLLAR_INSIDE_WORD.sub("_", text)
    # The parser drops an escaped blank that begins a word.
    text = re.sub(r"\\(.)", mask_escaped_blank, text)
    return re.sub(r"[^\x00-\x7f]", "x", text).encode()


class ShellScript:
    """A shell script's text and its syntax tree."""

    def __init__(self, source: Source, stands_for: Span | None = None):
        """Parse a script. Raises LrvizError if it is too long.

        For a script that is not a file here, such as an assumed one or the text of `bash -c`,
        `stands_for` is the place in the command at which all of its lines are reported.
        """
        if len(source.text) > limits.SHELL_CHARACTERS:
            most = f"{limits.SHELL_CHARACTERS:,} characters"
            raise LrvizError(
                f"{source.name} is longer than the {most} that lrviz reads of a script"
            )
        self.source = source
        self.stands_for = stands_for
        self._text = _blank_misread_text(source.text)
        self.root = _make_parser().parse(_encode_for_parser(self._text)).root_node

    def text(self, node: Node) -> str:
        return self._text[node.start_byte : node.end_byte]

    def between(self, start: int, end: int) -> str:
        """Return the script's text from one offset up to another."""
        return self._text[start:end]

    def span(self, node: Node) -> Span:
        """Locate a node's first line, or the word of the command that stands for the script."""
        if self.stands_for:
            return self.stands_for
        line = self.text(node).partition("\n")[0]
        return Span(self.source, node.start_byte, node.start_byte + len(line))

    def group_words(self, nodes: Iterable[Node]) -> Iterator[list[Node]]:
        """Group nodes by the word that they belong to.

        The parser splits a word at a backslash before a line end, and the shell does not.
        """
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
    """Yield a node and all nodes below it, in the order of the text."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending += reversed(current.children)


def list_parts(node: Node) -> list[Node]:
    """List a node's named children, without its comments."""
    return [child for child in node.named_children if child.type != "comment"]
