"""The last steps of expanding a word: its `~`, its braces, its splitting and its globs.

They work on the word's pieces, since each step leaves alone what was quoted.
"""

import glob
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from tree_sitter import Node

from lrviz import limits
from lrviz.workspace.command import has_unknown
from lrviz.workspace.shell.arithmetic import parse_integer
from lrviz.workspace.shell.state import Shell

_BRACES = re.compile(
    r"\{(?:(?P<first>-?\d{1,4})\.\.(?P<last>-?\d{1,4})|(?P<items>[^{},]*(?:,[^{},]*)+))\}"
)
_ANY_BRACES = re.compile(r"\{.*(,|\.\.).*\}")
_DEFAULT_SEPARATORS = " \t\n"  # the value of IFS


class PieceKind(Enum):
    """Where a piece of a word comes from, which decides what the shell still does with it."""

    QUOTED = auto()  # it stays as it is
    LITERAL = auto()  # written without quotes: its ~, braces and globs are expanded
    EXPANDED = auto()  # the value of an unquoted $…: it is split, and its globs are expanded
    WORD_BREAK = auto()  # between the items of "$@" or of an array


class Piece(NamedTuple):
    """A part of a word, after its variables and substitutions have been expanded."""

    text: str
    kind: PieceKind


def join_pieces(pieces: Iterable[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def join_as_pattern(pieces: Iterable[Piece]) -> str:
    """Join pieces into a glob pattern, in which the quoted characters stand for themselves."""
    return "".join(glob.escape(text) if kind is PieceKind.QUOTED else text for text, kind in pieces)


def expand_home(shell: Shell, node: Node, pieces: list[Piece]) -> list[Piece]:
    """Replace an unquoted `~` or `~/` at the start of a word by the home folder."""
    if not pieces:
        return pieces
    first = pieces[0]
    if not (first.kind is PieceKind.LITERAL and re.match("~(/|$)", first.text)):
        return pieces
    home = "".join(shell.get_variable("HOME", node) or "~")
    after_tilde = Piece(first.text.removeprefix("~"), PieceKind.LITERAL)
    return [Piece(home, PieceKind.QUOTED), after_tilde, *pieces[1:]]


def expand_braces(shell: Shell, node: Node, pieces: list[Piece]) -> Iterator[list[Piece]]:
    """Yield the pieces of each word that unquoted `{a,b}` and `{1..3}` make of a word.

    Braces that lrviz cannot expand make the whole word unknown.
    """
    pieces = _merge_literal_pieces(pieces)
    if shell.record.is_dash:  # it has no brace expansion
        yield pieces
        return
    for index, (text, kind) in enumerate(pieces):
        braces = _BRACES.search(text) if kind is PieceKind.LITERAL else None
        if braces is None:
            continue
        alternatives = _list_alternatives(braces)
        if alternatives is None:
            yield [Piece(shell.mark_unknown(node, "these braces"), PieceKind.QUOTED)]
            return
        for alternative in alternatives:
            shell.count_steps(node)
            expanded = Piece(text[: braces.start()] + alternative + text[braces.end() :], kind)
            yield from expand_braces(shell, node, [*pieces[:index], expanded, *pieces[index + 1 :]])
        return
    # Braces that are left hold a variable or a quote, as in {a,$B}.
    outline = "".join(text if kind is PieceKind.LITERAL else "x" for text, kind in pieces)
    if _ANY_BRACES.search(outline):
        pieces = [Piece(shell.mark_unknown(node, "these braces"), PieceKind.QUOTED)]
    yield pieces


def _merge_literal_pieces(pieces: list[Piece]) -> list[Piece]:
    """Join neighbouring unquoted pieces, since the parser may split a word inside its braces."""
    merged: list[Piece] = []
    for piece in pieces:
        if merged and piece.kind is PieceKind.LITERAL and merged[-1].kind is PieceKind.LITERAL:
            merged[-1] = Piece(merged[-1].text + piece.text, PieceKind.LITERAL)
        else:
            merged.append(piece)
    return merged


def _list_alternatives(braces: re.Match[str]) -> list[str] | None:
    """List the texts that `{a,b}` or `{1..3}` stands for. Returns None for a range like {01..3}."""
    if braces["items"] is not None:
        return braces["items"].split(",")
    first = parse_integer(braces["first"])
    last = parse_integer(braces["last"])
    if first is None or last is None:
        return None
    step = 1 if first <= last else -1
    return [str(number) for number in range(first, last + step, step)]


def split_fields(shell: Shell, node: Node, pieces: list[Piece]) -> list[list[Piece]]:
    """Split a word at the blanks in its unquoted variables, and return each new word's pieces.

    A value that a changed IFS would split becomes unknown. An empty word stays only if quoted.
    """
    separators = shell.variables.get("IFS", _DEFAULT_SEPARATORS)
    fields: list[list[Piece]] = [[]]
    for piece in pieces:
        if piece.kind is PieceKind.WORD_BREAK:
            fields.append([])
        elif piece.kind is PieceKind.EXPANDED and separators == _DEFAULT_SEPARATORS:
            for index, part in enumerate(re.split(r"[ \t\n]+", piece.text)):
                if index > 0:
                    fields.append([])
                if part:
                    fields[-1].append(Piece(part, PieceKind.EXPANDED))
        elif piece.kind is PieceKind.EXPANDED and any(char in piece.text for char in separators):
            fields[-1].append(Piece(shell.mark_unknown(node, "splitting by IFS"), PieceKind.QUOTED))
        elif piece.text or piece.kind is PieceKind.QUOTED:
            fields[-1].append(piece)
    return [field for field in fields if field]


def expand_glob(shell: Shell, pieces: list[Piece]) -> list[str]:
    """List the files that a word's unquoted glob matches. Without any, list the word itself."""
    text = join_pieces(pieces)
    is_glob = any(kind is not PieceKind.QUOTED and glob.has_magic(part) for part, kind in pieces)
    is_switched_off = "f" in shell.options  # noglob
    if not is_glob or is_switched_off or has_unknown(text) or text.count("/") > limits.NESTING:
        return [text]
    return sorted(glob.glob(join_as_pattern(pieces), root_dir=shell.folder)) or [text]
