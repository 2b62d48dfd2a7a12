"""Python's operators and pure functions on plain values, refused where the result would be huge."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from lrviz.config.python.values import (
    CannotEvaluate,
    ConfigCodeError,
    Heap,
    InheritedDict,
    check_bits,
    check_size,
)
from lrviz.config.tree import Node, Tuple, UnknownValue
from lrviz.source import Span
from lrviz.words import shorten

PureFunction = Callable[..., Any]
_FORMAT_FIELD = re.compile(r"%[-+#*.(\d ]*|\{[^}]*")
# A field with a computed width, a lookup by name, a field inside it, or an attribute or index.
_COMPLEX_FIELD = r"[*(]|.\{|^\{[^:]*[.\[]"


def call_checked(function: PureFunction, *args: Any, **named: Any) -> Any:
    """Call a function, and turn an error that it raises into a ConfigCodeError."""
    try:
        return function(*args, **named)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ConfigCodeError(
            f"this raises {type(error).__name__}: {shorten(str(error), 100)}"
        ) from None


def get_operator_function(operator: ast.AST) -> PureFunction:
    """Return the function that computes an operator, or raise CannotEvaluate."""
    if type(operator) not in _OPERATORS:
        raise CannotEvaluate("lrviz does not evaluate this operator")
    return _OPERATORS[type(operator)]


def apply_binary_operator(
    heap: Heap, operator: ast.AST, span: Span, left: Node, right: Node
) -> Node:
    """Compute `left operator right` as a node at `span`. An unknown operand makes it unknown."""
    function = get_operator_function(operator)
    values = [heap.current_value(left), heap.current_value(right)]
    unknown = next((value for value in values if isinstance(value, UnknownValue)), None)
    if unknown:
        if any(isinstance(value, list | dict) for value in values):
            raise CannotEvaluate(unknown.reason)  # the result may share their items
        return Node(UnknownValue(unknown.reason), span)
    types = {type(value) for value in values}
    if InheritedDict in types and isinstance(operator, ast.BitOr):
        raise CannotEvaluate("lrviz does not evaluate | on a base's dict, which merges deeply")
    joins_lists = isinstance(operator, ast.Add) and types in ({list}, {Tuple})
    repeats_list = isinstance(operator, ast.Mult) and types in ({list, int}, {Tuple, int})
    joins_dicts = isinstance(operator, ast.BitOr) and types == {dict}
    if joins_lists or repeats_list or joins_dicts:
        items = call_checked(function, *values)  # of nodes, which so keep their places
        check_size(len(items))
        heap.spend(len(items))
        return Node(Tuple(items) if Tuple in types else items, span)
    result = call_checked(function, heap.to_plain(left), heap.to_plain(right))
    return heap.to_node(result, span)


def _multiply(left: Any, right: Any) -> Any:
    """Compute `left * right`, unless it repeats a text or a list beyond the size limit."""
    for sequence, times in ((left, right), (right, left)):
        if isinstance(sequence, str | list | tuple) and isinstance(times, int):
            check_size(len(sequence) * times)
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    """Compute `base ** exponent`, unless that is an integer beyond the size limit."""
    if isinstance(base, int) and isinstance(exponent, int):
        check_bits(max(base.bit_length() - 1, 0) * exponent)
    return base**exponent


def _shift(number: Any, bits: Any) -> Any:
    check_bits(bits)
    return number << bits


def _modulo(left: Any, right: Any) -> Any:
    """Compute `left % right`: a remainder, or a formatted text within the size limit."""
    if isinstance(left, str):
        _check_template(left, right)
    return left % right


def _round(number: Any, ndigits: Any = None) -> Any:
    """Round a number, unless `ndigits` is so large that Python would compute a huge power."""
    if isinstance(ndigits, int):
        check_bits(abs(ndigits))
    return round(number, ndigits)


def _check_template(template: str, values: Any) -> None:
    """Raise CannotEvaluate unless it is safe to format `values` with a % or {} template.

    A field's width can ask for gigabytes, and its name can reach into an object.
    """
    fields = _FORMAT_FIELD.findall(template)
    if any(re.search(_COMPLEX_FIELD, field) for field in fields):
        raise CannotEvaluate("its format is not a simple one")
    widths = (float(width) for field in fields for width in re.findall(r"\d+", field))
    check_size(sum(widths) + len(fields) * len(repr(values)))


def format_text(template: str, /, *args: Any, **named: Any) -> str:
    """Compute `template.format(…)`, unless the template is unsafe or the result huge."""
    _check_template(template, (args, named))
    return template.format(*args, **named)


def _replace(text: str, old: Any, new: Any, *count: Any) -> str:
    """Compute `text.replace(…)`, unless the result would pass the size limit."""
    check_size(text.count(old) * len(new))
    return text.replace(old, new, *count)


def _join(text: str, parts: Any) -> str:
    """Compute `text.join(parts)`, unless the separators would pass the size limit."""
    check_size(len(text) * len(parts))
    return text.join(parts)


def _sum(items: Any, /, start: Any = 0) -> Any:
    """Compute `sum(…)`, unless it joins too many lists, which takes quadratic time."""
    if isinstance(start, list | tuple):
        check_size(len(items) ** 2)
    return sum(items, start)


_OPERATORS: dict[type[ast.AST], PureFunction] = {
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
_BUILT_IN: tuple[PureFunction, ...] = (
    abs,
    all,
    any,
    bool,
    divmod,
    float,
    int,
    max,
    min,
    range,
    sorted,
)
_MATH = ("ceil", "cos", "exp", "floor", "log", "log2", "log10", "pow", "sin", "sqrt")
FUNCTIONS: dict[str, PureFunction] = {
    **{f"builtins.{pure.__name__}": pure for pure in _BUILT_IN},
    **{f"math.{name}": getattr(math, name) for name in _MATH},
    "builtins.round": _round,
    "builtins.str": str,
    "builtins.sum": _sum,
}
NUMPY_PI = float(str(math.pi))  # an object of its own, since a lazy config may use only math's
CONSTANTS = {"math.pi": math.pi, "math.e": math.e, "math.inf": math.inf, "numpy.pi": NUMPY_PI}
_TEXT_METHOD_NAMES = (
    "endswith",
    "lower",
    "lstrip",
    "rsplit",
    "rstrip",
    "split",
    "startswith",
    "strip",
    "upper",
)
TEXT_METHODS: dict[str, PureFunction] = {
    **{name: getattr(str, name) for name in _TEXT_METHOD_NAMES},
    "format": format_text,
    "join": _join,
    "replace": _replace,
}
