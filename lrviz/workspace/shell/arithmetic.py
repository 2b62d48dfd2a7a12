"""`$(( … ))`, on whole numbers. None stands for a value that is not known."""

import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from lrviz.workspace.shell.state import Shell

# Expands a word to its text. It is passed in, since words hold arithmetic and arithmetic words.
WordExpander = Callable[[Shell, Node], str]


def _divide(left: int, right: int) -> int:
    """Divide as bash does, which rounds toward zero."""
    quotient = abs(left) // abs(right)
    return quotient if left * right >= 0 else -quotient


def _take_remainder(left: int, right: int) -> int:
    """Take the remainder as bash does, which gives it the sign of the left side."""
    remainder = abs(left) % abs(right)
    return remainder if left >= 0 else -remainder


_INTEGER = re.compile(r"\s*-?(0|[1-9]\d{0,17})\s*")
_UNARY_OPERATORS: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "!": operator.not_,
}
_BINARY_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": _take_remainder,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_INCREMENTS = {"++": 1, "--": -1}


def parse_integer(text: object) -> int | None:
    """Read a decimal integer that fits bash's 64 bits. Anything else gives None, octal too."""
    return int(text) if isinstance(text, str) and _INTEGER.fullmatch(text) else None


def evaluate_arithmetic(shell: Shell, node: Node, expand: WordExpander) -> int | None:
    """Evaluate an arithmetic expression, and carry out its assignments.

    Returns None if the value is not known. `expand` gives the text of an operand such as `$N`.
    """
    shell.count_steps(node)
    operands = node.named_children
    symbol = next((shell.script.text(child) for child in node.children if not child.is_named), "")
    if node.type in ("variable_name", "word") and shell.script.text(node).isidentifier():
        return parse_integer(shell.get_variable(shell.script.text(node), node) or "0")
    if node.type in ("parenthesized_expression", "arithmetic_expansion", "compound_statement"):
        values = [evaluate_arithmetic(shell, operand, expand) for operand in operands]
        return values[-1] if values else 0
    if symbol in _INCREMENTS and len(operands) == 1:
        old = evaluate_arithmetic(shell, operands[0], expand)
        new = None if old is None else old + _INCREMENTS[symbol]
        _assign_number(shell, operands[0], new)
        return old if node.type == "postfix_expression" else new
    if node.type == "unary_expression" and symbol in _UNARY_OPERATORS:
        value = evaluate_arithmetic(shell, operands[0], expand)
        return None if value is None else int(_UNARY_OPERATORS[symbol](value))
    if node.type in ("binary_expression", "variable_assignment") and len(operands) == 2:
        left, right = operands
        return _evaluate_binary(shell, symbol, left, right, expand)
    if node.type.endswith("_expression"):
        return None
    return parse_integer(expand(shell, node))


def _evaluate_binary(
    shell: Shell, symbol: str, left: Node, right: Node, expand: WordExpander
) -> int | None:
    """Evaluate `left symbol right`, which may be an assignment such as `N += 2`.

    Returns None if the result is not known, as after a division by zero or an overflow.
    """
    if symbol == "=":
        value = evaluate_arithmetic(shell, right, expand)
        _assign_number(shell, left, value)
        return value
    is_assignment = symbol.endswith("=") and symbol not in _BINARY_OPERATORS
    operation = symbol.removesuffix("=") if is_assignment else symbol
    left_value = evaluate_arithmetic(shell, left, expand)
    right_value = evaluate_arithmetic(shell, right, expand)
    result = None
    if operation in _BINARY_OPERATORS and left_value is not None and right_value is not None:
        divides_by_zero = operation in ("/", "%") and right_value == 0
        if not divides_by_zero:
            exact = int(_BINARY_OPERATORS[operation](left_value, right_value))
            result = parse_integer(str(exact))  # None if it may overflow
    if is_assignment:
        _assign_number(shell, left, result)
    return result


def _assign_number(shell: Shell, variable: Node, value: int | None) -> None:
    shell.set_variable(shell.script.text(variable), format_result(shell, variable, value))


def format_result(shell: Shell, node: Node, value: int | None) -> str:
    """Write the result of the arithmetic at `node` as text: its digits, or a mark if unknown."""
    if value is None:
        return shell.mark_unknown(node, "this arithmetic", is_one_word=True)
    return str(value)
