"""`[ … ]`, `test` and `[[ … ]]`."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence

from tree_sitter import Node

from lrviz.workspace.command import has_unknown
from lrviz.workspace.shell.arithmetic import as_whole
from lrviz.workspace.shell.state import Shell, Success
from lrviz.workspace.shell.words import expand_pattern, expand_text, expand_words, matches

_ON_NUMBERS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_ON_FILES: dict[str, Callable[[str], bool]] = {
    "-e": os.path.exists,
    "-f": os.path.isfile,
    "-d": os.path.isdir,
    "-s": lambda path: os.path.exists(path) and os.path.getsize(path) > 0,
    "-x": lambda path: os.access(path, os.X_OK),
    "-r": lambda path: os.access(path, os.R_OK),
}
_EQUALS = ("=", "==", "!=")


def run_test(shell: Shell, node: Node) -> Success:
    parts = [leaf for child in node.children[1:-1] for leaf in _flatten(child)]
    if node.children[0].type != "[[":
        return test_words(shell, expand_words(shell, parts))
    if shell.log.is_dash:
        return False  # it has no such command
    words: list[str] = []
    for part in parts:
        is_pattern = bool(words) and words[-1] in _EQUALS
        words.append(expand_pattern(shell, [part]) if is_pattern else expand_text(shell, part))
    return _evaluate(shell, words, is_extended=True)


def _flatten(node: Node) -> Iterator[Node]:
    """The parser's grouping is not that of `test`, which sees only words."""
    if node.type.endswith("_expression") and node.type != "brace_expression":
        for child in node.children:
            yield from _flatten(child)
    else:
        yield node


def test_words(shell: Shell, words: Sequence[str]) -> Success:
    return _evaluate(shell, words, is_extended=False)


def _evaluate(shell: Shell, words: Sequence[str], *, is_extended: bool) -> Success:
    if "(" in words:
        return None
    # Of the two, `or` binds less tightly.
    joiners = (("||", True), ("&&", False)) if is_extended else (("-o", True), ("-a", False))
    for joiner, settles in joiners:
        if joiner in words[1:-1]:
            at = words.index(joiner, 1)
            sides = [
                _evaluate(shell, side, is_extended=is_extended)
                for side in (words[:at], words[at + 1 :])
            ]
            if not is_extended and not all(map(_is_well_formed, (words[:at], words[at + 1 :]))):
                return None
            if settles in sides:
                return settles
            return None if None in sides else not settles
    if len(words) > 1 and words[0] == "!" and not (len(words) == 3 and _is_binary(words[1])):
        inner = _evaluate(shell, words[1:], is_extended=is_extended)
        return None if inner is None or not _is_well_formed(words[1:]) else not inner
    if any(map(has_unknown, words)):
        return None
    if len(words) == 3 and _is_binary(words[1]):
        return _compare(shell, *words, is_extended=is_extended)
    if len(words) == 2 and words[0].startswith("-"):
        return _ask(shell, *words)
    if len(words) < 2:
        return bool(words and words[0])
    return None if is_extended or len(words) == 3 else False


def _is_binary(word: str) -> bool:
    return word in _EQUALS or word in _ON_NUMBERS


def _is_well_formed(words: Sequence[str]) -> bool:
    """A malformed test fails as a whole, whatever stands around it."""
    if len(words) == 3 and words[1] in _ON_NUMBERS:
        return as_whole(words[0]) is not None and as_whole(words[2]) is not None
    if len(words) == 2:
        return words[0] in (*_ON_FILES, "-z", "-n", "!")
    return len(words) == 1 or (len(words) == 3 and words[1] in _EQUALS)


def _compare(shell: Shell, left: str, symbol: str, right: str, *, is_extended: bool) -> Success:
    if symbol in _ON_NUMBERS:
        numbers = as_whole(left), as_whole(right)
        if None not in numbers:
            return bool(_ON_NUMBERS[symbol](*numbers))
        return None if is_extended or (left + right).strip("+-").isdecimal() else False
    if symbol == "==" and shell.log.is_dash:
        return False
    is_equal = matches(left, right) if is_extended else left == right
    return None if is_equal is None else is_equal != (symbol == "!=")


def _ask(shell: Shell, question: str, word: str) -> Success:
    if question in ("-z", "-n"):
        return bool(word) == (question == "-n")
    if question in _ON_NUMBERS:
        return False  # its left side was empty
    path = os.path.normpath(shell.folder / word)
    if question not in _ON_FILES or has_unknown(path):
        return None
    if word and _ON_FILES[question](path):
        return True
    # A program that has run by now may have made the file.
    return None if word and (shell.log.started or shell.log.changed_files) else False
