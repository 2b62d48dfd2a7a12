"""`$(( … ))`, on whole numbers. None stands for a value that is not known."""

import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from lrviz.workspace.shell.state import Shell

_WHOLE = re.compile(r"\s*-?(0|[1-9]\d{0,17})\s*")
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    # bash rounds toward zero.
    "/": lambda left, right: abs(left) // abs(right) * (1 if left * right >= 0 else -1),
    "%": lambda left, right: abs(left) % abs(right) * (1 if left >= 0 else -1),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
Expand = Callable[[Shell, Node], str]


def as_whole(text: object) -> int | None:
    return int(text) if isinstance(text, str) and _WHOLE.fullmatch(text) else None


def compute(shell: Shell, node: Node, expand: Expand) -> int | None:
    shell.spend(node)
    parts = node.named_children
    symbols = [shell.script.text(child) for child in node.children if not child.is_named]
    symbol = symbols[0] if symbols else ""
    if node.type in ("variable_name", "word") and shell.script.text(node).isidentifier():
        return as_whole(shell.get(shell.script.text(node), node) or "0")
    if node.type in ("parenthesized_expression", "arithmetic_expansion", "compound_statement"):
        values = [compute(shell, part, expand) for part in parts]
        return values[-1] if values else 0
    if symbol in ("++", "--") and len(parts) == 1:
        old = compute(shell, parts[0], expand)
        new = _assign(shell, parts[0], None if old is None else old + (1 if symbol == "++" else -1))
        return old if node.type == "postfix_expression" else new
    if node.type == "unary_expression" and symbol in ("-", "+", "!"):
        value = compute(shell, parts[0], expand)
        return None if value is None else {"-": -value, "+": value, "!": int(not value)}[symbol]
    if node.type in ("binary_expression", "variable_assignment") and len(parts) == 2:
        return _combine(shell, symbol, parts[0], parts[1], expand)
    if node.type.endswith("_expression"):
        return None
    return as_whole(expand(shell, node))


def _combine(shell: Shell, symbol: str, left: Node, right: Node, expand: Expand) -> int | None:
    if symbol == "=":
        return _assign(shell, left, compute(shell, right, expand))
    is_assignment = symbol.endswith("=") and symbol not in _OPERATORS
    function = _OPERATORS.get(symbol[:-1] if is_assignment else symbol)
    one, other = compute(shell, left, expand), compute(shell, right, expand)
    result = None
    if function and one is not None and other is not None and (other or symbol[0] not in "/%"):
        result = as_whole(str(int(function(one, other))))
    return _assign(shell, left, result) if is_assignment else result


def _assign(shell: Shell, target: Node, value: int | None) -> int | None:
    text = shell.unknown(target, "this arithmetic") if value is None else str(value)
    shell.set(shell.script.text(target), text)
    return value
