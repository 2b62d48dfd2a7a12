"""`[ … ]`, `test` and `[[ … ]]`. The last is called the extended test here."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence

from tree_sitter import Node

from lrviz.workspace.command import has_unknown
from lrviz.workspace.shell.arithmetic import parse_integer
from lrviz.workspace.shell.patterns import match_pattern
from lrviz.workspace.shell.state import Shell, Success
from lrviz.workspace.shell.words import expand_pattern, expand_text, expand_words

_NUMBER_TESTS: dict[str, Callable[[int, int], bool]] = {
    "-eq": operator.eq,
    "-ne": operator.ne,
    "-lt": operator.lt,
    "-le": operator.le,
    "-gt": operator.gt,
    "-ge": operator.ge,
}
_FILE_TESTS: dict[str, Callable[[str], bool]] = {
    "-e": os.path.exists,
    "-f": os.path.isfile,
    "-d": os.path.isdir,
    "-s": lambda path: os.path.exists(path) and os.path.getsize(path) > 0,
    "-x": lambda path: os.access(path, os.X_OK),
    "-r": lambda path: os.access(path, os.R_OK),
}
_TEXT_TESTS = ("=", "==", "!=")


def run_test(shell: Shell, node: Node) -> Success:
    """Evaluate a `[ … ]` or `[[ … ]]` command. Returns None if its result is not known."""
    opening_bracket = node.children[0]
    parts = [part for child in node.children[1:-1] for part in _flatten_expression(child)]
    if opening_bracket.type != "[[":
        return evaluate_test(shell, expand_words(shell, parts), is_extended=False)
    if shell.record.is_dash:
        return False  # it has no such command
    words: list[str] = []
    for part in parts:
        is_pattern = bool(words) and words[-1] in _TEXT_TESTS
        words.append(expand_pattern(shell, [part]) if is_pattern else expand_text(shell, part))
    return evaluate_test(shell, words, is_extended=True)


def _flatten_expression(node: Node) -> Iterator[Node]:
    """Yield an expression's words and operators in order, since `test` ignores their grouping."""
    if node.type.endswith("_expression") and node.type != "brace_expression":
        for child in node.children:
            yield from _flatten_expression(child)
    else:
        yield node


def evaluate_test(shell: Shell, words: Sequence[str], *, is_extended: bool) -> Success:
    """Evaluate the expanded words of a test: of `[[ … ]]` if `is_extended`, else of `[ … ]`.

    Returns None if the result is not known.
    """
    if "(" in words:
        return None
    or_word = "||" if is_extended else "-o"
    and_word = "&&" if is_extended else "-a"
    for connective in (or_word, and_word):  # `or` binds less tightly, so it is split first
        if connective in words[1:-1]:
            position = words.index(connective, 1)
            sides = (words[:position], words[position + 1 :])
            if not is_extended and not all(map(_is_well_formed, sides)):
                return None
            results = [evaluate_test(shell, side, is_extended=is_extended) for side in sides]
            return (
                _combine_with_or(results) if connective == or_word else _combine_with_and(results)
            )
    is_comparison = len(words) == 3 and (words[1] in _TEXT_TESTS or words[1] in _NUMBER_TESTS)
    if len(words) > 1 and words[0] == "!" and not is_comparison:
        negated = evaluate_test(shell, words[1:], is_extended=is_extended)
        if negated is None or not _is_well_formed(words[1:]):
            return None
        return not negated
    if any(map(has_unknown, words)):
        return None
    if is_comparison:
        left, symbol, right = words
        return _evaluate_comparison(shell, left, symbol, right, is_extended=is_extended)
    if len(words) == 2 and words[0].startswith("-"):
        flag, operand = words
        return _evaluate_unary_test(shell, flag, operand)
    if len(words) < 2:
        return any(words)  # a lone word is true unless it is empty
    if is_extended or len(words) == 3:
        return None  # an operator that lrviz does not know
    return False  # `[` fails on any other words


def _combine_with_or(results: Sequence[Success]) -> Success:
    """Tell whether any result is true. Returns None if that rests on one which is not known."""
    if True in results:
        return True
    return None if None in results else False


def _combine_with_and(results: Sequence[Success]) -> Success:
    """Tell whether all results are true. Returns None if that rests on one which is not known."""
    if False in results:
        return False
    return None if None in results else True


def _is_well_formed(words: Sequence[str]) -> bool:
    """Tell whether these words are one simple test that `[` is sure to accept.

    A malformed test fails as a whole, even if it is negated or joined to a true one.
    """
    if len(words) == 3:
        left, symbol, right = words
        if symbol in _NUMBER_TESTS:
            return parse_integer(left) is not None and parse_integer(right) is not None
        return symbol in _TEXT_TESTS
    if len(words) == 2:
        return words[0] in (*_FILE_TESTS, "-z", "-n", "!")
    return len(words) == 1


def _evaluate_comparison(
    shell: Shell, left: str, symbol: str, right: str, *, is_extended: bool
) -> Success:
    """Compare two numbers or two texts. Returns None if the result is not known.

    In `[[ … ]]`, which `is_extended` stands for, the right text is a pattern.
    """
    if symbol in _NUMBER_TESTS:
        left_number = parse_integer(left)
        right_number = parse_integer(right)
        if left_number is not None and right_number is not None:
            return _NUMBER_TESTS[symbol](left_number, right_number)
        # `[[` takes its operands for arithmetic, and `[` takes more digits than lrviz, such as 08.
        if is_extended or (left + right).strip("+-").isdecimal():
            return None
        return False
    if symbol == "==" and shell.record.is_dash:
        return False  # it has no such operator
    is_equal = match_pattern(left, right) if is_extended else left == right
    if is_equal is None:
        return None
    return not is_equal if symbol == "!=" else is_equal


def _evaluate_unary_test(shell: Shell, flag: str, operand: str) -> Success:
    """Evaluate a test such as `-z TEXT` or `-f PATH`. Returns None if the result is not known."""
    if flag == "-z":
        return not operand
    if flag == "-n":
        return bool(operand)
    if flag in _NUMBER_TESTS:
        return False  # its left side was empty
    path = os.path.normpath(shell.folder / operand)
    if flag not in _FILE_TESTS or has_unknown(path):
        return None
    if not operand:
        return False
    if _FILE_TESTS[flag](path):
        return True
    return None if shell.record.may_have_made_files else False
