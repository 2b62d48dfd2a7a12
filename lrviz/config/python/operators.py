"""Python's operators and pure functions on plain values, refused where the result would be huge."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from lrviz.config.python.values import (
    ConfigCodeError,
    Heap,
    InheritedDict,
    Opaque,
    check_bits,
    check_size,
)
from lrviz.config.tree import Node, Tuple, UnknownValue
from lrviz.source import Span
from lrviz.words import shorten

Pure = Callable[..., Any]
_FIELD = re.compile(r"%[-+#*.(\d ]*|\{[^}]*")


def computed(pure: Pure, *args: Any, **named: Any) -> Any:
    try:
        return pure(*args, **named)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ConfigCodeError(
            f"this raises {type(error).__name__}: {shorten(str(error), 100)}"
        ) from None


def operation(operator: ast.AST) -> Pure:
    if type(operator) not in _OPERATORS:
        raise Opaque("lrviz does not evaluate this operator")
    return _OPERATORS[type(operator)]


def operate(heap: Heap, operator: ast.AST, span: Span, left: Node, right: Node) -> Node:
    apply, values = operation(operator), [heap.value(left), heap.value(right)]
    if unknown := next((value for value in values if isinstance(value, UnknownValue)), None):
        if any(isinstance(value, list | dict) for value in values):
            raise Opaque(unknown.reason)  # the result may share their items
        return Node(UnknownValue(unknown.reason), span)
    kinds = {type(value) for value in values}
    if InheritedDict in kinds and isinstance(operator, ast.BitOr):
        raise Opaque("lrviz does not evaluate | on a base's dict, which merges deeply")
    joins = isinstance(operator, ast.Add) and kinds in ({list}, {Tuple})
    repeats = isinstance(operator, ast.Mult) and kinds in ({list, int}, {Tuple, int})
    if joins or repeats or (isinstance(operator, ast.BitOr) and kinds == {dict}):
        items = computed(apply, *values)  # of nodes, which so keep their places
        check_size(len(items))
        heap.spend(len(items))
        return Node(Tuple(items) if Tuple in kinds else items, span)
    return heap.located(computed(apply, heap.plain(left), heap.plain(right)), span)


def _multiply(left: Any, right: Any) -> Any:
    for text, times in ((left, right), (right, left)):
        if isinstance(text, str | list | tuple) and isinstance(times, int):
            check_size(len(text) * times)
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int):
        check_bits(max(base.bit_length() - 1, 0) * exponent)
    return base**exponent


def _shift(number: Any, bits: Any) -> Any:
    check_bits(bits)
    return number << bits


def _modulo(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        _check_template(left, right)
    return left % right


def _round(number: Any, ndigits: Any = None) -> Any:
    if isinstance(ndigits, int):
        check_bits(abs(ndigits))
    return round(number, ndigits)


def _check_template(template: str, values: Any) -> None:
    """A field's width can ask for gigabytes, and its name can reach into an object."""
    fields = _FIELD.findall(template)
    if any(re.search(r"[*(]|.\{|^\{[^:]*[.\[]", field) for field in fields):
        raise Opaque("its format is not a simple one")
    widths = (float(width) for field in fields for width in re.findall(r"\d+", field))
    check_size(sum(widths) + len(fields) * len(repr(values)))


def format_text(template: str, /, *args: Any, **named: Any) -> str:
    _check_template(template, (args, named))
    return template.format(*args, **named)


def _replace(text: str, old: Any, new: Any, *count: Any) -> str:
    check_size(text.count(old) * len(new))
    return text.replace(old, new, *count)


def _join(text: str, parts: Any) -> str:
    check_size(len(text) * len(parts))
    return text.join(parts)


def _sum(items: Any, /, start: Any = 0) -> Any:
    if isinstance(start, list | tuple):
        check_size(len(items) ** 2)
    return sum(items, start)


_OPERATORS: dict[type[ast.AST], Pure] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _modulo,
    ast.Pow: _power,
    ast.LShift: _shift,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,  # typed for a power
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_BUILT_IN: tuple[Pure, ...] = (abs, all, any, bool, divmod, float, int, max, min, range, sorted)
_MATH = ("ceil", "cos", "exp", "floor", "log", "log2", "log10", "pow", "sin", "sqrt")
FUNCTIONS: dict[str, Pure] = {
    **{f"builtins.{pure.__name__}": pure for pure in _BUILT_IN},
    **{f"math.{name}": getattr(math, name) for name in _MATH},
    "builtins.round": _round,
    "builtins.str": str,
    "builtins.sum": _sum,
}
NUMPY_PI = float(str(math.pi))  # an object of its own, since a lazy config may use only math's
CONSTANTS = {"math.pi": math.pi, "math.e": math.e, "math.inf": math.inf, "numpy.pi": NUMPY_PI}
_TEXT = ("endswith", "lower", "lstrip", "rsplit", "rstrip", "split", "startswith", "strip", "upper")
TEXT_METHODS: dict[str, Pure] = {
    **{name: getattr(str, name) for name in _TEXT},
    "format": format_text,
    "join": _join,
    "replace": _replace,
}
