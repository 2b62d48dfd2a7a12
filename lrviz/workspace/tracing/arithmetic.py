"""The pure functions that lrviz computes for a script, with bounds on the size of their results."""

import ast
import bisect
import math
import operator
import os
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from lrviz import limits


class TooLarge(Exception):
    """The result would be too large to compute."""


# What computing with known values can raise.
ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, SyntaxError)
_WIDE_FIELD = re.compile(r"\d{4}|\*")  # a width of 1000 or more, or one that an argument gives


def multiply(left: Any, right: Any) -> Any:
    """Give `left * right`. Raise TooLarge if that repeats a text or a list too often."""
    for sequence, times in ((left, right), (right, left)):
        is_repeat = isinstance(sequence, str | list | tuple) and isinstance(times, int)
        if is_repeat and len(sequence) * times > limits.COMPUTED_ITEMS:
            raise TooLarge
    return left * right


def power(base: Any, exponent: Any) -> Any:
    """Give `base ** exponent`. Raise TooLarge if that is a huge integer."""
    is_whole = isinstance(base, int) and isinstance(exponent, int)
    if is_whole and base.bit_length() * exponent > limits.COMPUTED_BITS:
        raise TooLarge
    return base**exponent


def _shift_left(number: Any, bits: Any) -> Any:
    """Give `number << bits`. Raise TooLarge if that is a huge integer."""
    if bits > limits.COMPUTED_BITS:
        raise TooLarge
    return number << bits


def remainder(left: Any, right: Any) -> Any:
    """Give `left % right`. Raise TooLarge if `left` is a format with a very wide field."""
    if isinstance(left, str):
        _refuse_wide_fields(re.findall(r"%[^a-zA-Z%]*", left))
    return left % right


def format_value(value: Any, specification: str = "") -> str:
    """Give `format(value, specification)`. Raise TooLarge for a very wide field."""
    _refuse_wide_fields([specification])
    return format(value, specification)


def format_text(text: str, /, *values: Any, **named: Any) -> str:
    """Give `text.format(…)`. Raise TooLarge for a field that is very wide, or is not safe."""
    fields = re.findall(r"\{([^{}]*)", text)
    # A field such as {0.__class__} would reach into lrviz's own objects.
    if any(re.match(r"[^:!]*[.\[]", field) for field in fields):
        raise TooLarge
    # In {:>{}}, an argument gives the width.
    if re.search(r"\{[^{}]+\{", text):
        raise TooLarge
    _refuse_wide_fields(fields)
    return text.format(*values, **named)


def _refuse_wide_fields(fields: list[str]) -> None:
    """Raise TooLarge if any of these format fields may ask for a very wide text."""
    if any(map(_WIDE_FIELD.search, fields)):
        raise TooLarge


def _replace(text: str, old: str, new: str, most: int = -1) -> str:
    """Give `text.replace(old, new, most)`. Raise TooLarge if the result is very long."""
    if (text.count(old) + 1) * len(new) > limits.COMPUTED_ITEMS:
        raise TooLarge
    return text.replace(old, new, most)


def _join(separator: str, parts: Any) -> str:
    """Give `separator.join(parts)`. Raise TooLarge if the result is very long."""
    if len(separator) * len(parts) + sum(map(len, parts)) > limits.COMPUTED_ITEMS:
        raise TooLarge
    return separator.join(parts)


def add_up(items: Any, start: Any = 0) -> Any:
    """Give `sum(items, start)`. Raise TooLarge if that joins lists into a very long one."""
    if isinstance(start, list | tuple) and sum(map(len, items)) > limits.COMPUTED_ITEMS:
        raise TooLarge
    return sum(items, start)


def _round(number: Any, digits: int | None = None) -> Any:
    """Give `round(number, digits)`. Raise TooLarge for so many digits that it would take long."""
    if digits is not None and abs(digits) > limits.COMPUTED_BITS:
        raise TooLarge
    return round(number, digits)


def contains(item: Any, container: Any) -> bool:
    return item in container


def join_texts(*parts: str) -> str:
    return "".join(parts)


def clip(value: Any, low: Any, high: Any) -> Any:
    return min(max(value, low), high)


def is_sorted(items: Any) -> bool:
    return list(items) == sorted(items)


def count_reached(milestones: Any, value: Any) -> Any:
    """Count the milestones up to and including `value`, as `bisect_right` does.

    If the milestones are sorted, `value` may also be an array.
    """
    if not is_sorted(milestones):
        return bisect.bisect_right(milestones, value)
    return sum(value >= milestone for milestone in milestones)


def count_passed(milestones: Any, value: Any) -> Any:
    """Count the milestones below `value`, as `bisect_left` does.

    If the milestones are sorted, `value` may also be an array.
    """
    if not is_sorted(milestones):
        return bisect.bisect_left(milestones, value)
    return sum(value > milestone for milestone in milestones)


def interpolate(value: Any, edges: Any, levels: Any) -> Any:
    """Give `numpy.interp(value, edges, levels)`, as a plain float for a single value."""
    import numpy as np

    result = np.interp(value, edges, levels)
    return result if result.ndim else float(result)


def is_too_large(value: Any) -> bool:
    """Tell whether an integer, a text or a sequence is past the limit for computed values."""
    if isinstance(value, int):
        return value.bit_length() > limits.COMPUTED_BITS
    return isinstance(value, str | list | tuple) and len(value) > limits.COMPUTED_ITEMS


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: remainder,
    ast.Pow: power,
    ast.LShift: _shift_left,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

_FLOAT_FUNCTIONS = ("cos", "sin", "tanh", "exp", "log", "log2", "log10", "sqrt")
# numpy's floor and ceil give floats, where those of math give integers.
MATH_FUNCTIONS = (*_FLOAT_FUNCTIONS, "floor", "ceil")
_OS_PATH_FUNCTIONS = "join basename dirname normpath split splitext isabs"
_BUILTINS = (int, float, str, repr, abs, min, max, sorted, any, all, divmod)
# By the dotted name under which a script calls them.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"builtins.{function.__name__}": function for function in _BUILTINS},
    "builtins.sum": add_up,
    "builtins.round": _round,
    "builtins.pow": power,
    "builtins.format": format_value,
    **{f"math.{name}": getattr(math, name) for name in (*MATH_FUNCTIONS, "pow", "fabs")},
    **{f"numpy.{name}": getattr(math, name) for name in _FLOAT_FUNCTIONS},
    "numpy.floor": lambda value: value // 1.0,
    "numpy.ceil": lambda value: -(-value // 1.0),
    "numpy.power": power,
    "numpy.abs": abs,
    "numpy.minimum": min,
    "numpy.maximum": max,
    "numpy.clip": clip,
    "numpy.interp": interpolate,
    "bisect.bisect": count_reached,
    "bisect.bisect_right": count_reached,
    "bisect.bisect_left": count_passed,
    **{f"os.path.{name}": getattr(os.path, name) for name in _OS_PATH_FUNCTIONS.split()},
    "os.fspath": os.fspath,
    "pathlib.Path": PurePath,
    "pathlib.PurePath": PurePath,
    "ast.literal_eval": ast.literal_eval,
}
# The functions whose result is a number. + and * also join lists, but a script's lists
# are never terms.
NUMERIC = {*OPERATORS.values(), int, float, abs, _round, clip}
NUMERIC |= {function for name, function in FUNCTIONS.items() if name.startswith("math.")}
# The functions whose result may be one of the objects that they are given.
SELECTING = {operator.getitem, operator.add, multiply, min, max, sorted, add_up}
CONSTANTS: dict[str, Any] = {
    "math.pi": math.pi,
    "math.e": math.e,
    "math.inf": math.inf,
    "numpy.pi": math.pi,
    "numpy.inf": math.inf,
    "os.sep": os.sep,
    "os.path.sep": os.sep,
    "os.name": os.name,
    "argparse.REMAINDER": "...",
    "argparse.SUPPRESS": "==SUPPRESS==",
    "typing.TYPE_CHECKING": False,
}

_TEXT_METHODS = (
    "lower upper strip lstrip rstrip split rsplit splitlines startswith endswith partition "
    "rpartition find rfind isdigit removeprefix removesuffix title capitalize"
)
_PATH_METHODS = "joinpath with_name with_suffix as_posix is_absolute relative_to"
# The methods of texts and paths.
METHODS: dict[str, Callable[..., Any]] = {
    **{name: getattr(str, name) for name in _TEXT_METHODS.split()},
    **{name: getattr(PurePath, name) for name in _PATH_METHODS.split()},
    "format": format_text,
    "replace": _replace,
    "join": _join,
    "count": lambda sequence, item: sequence.count(item),
    "index": lambda sequence, item: sequence.index(item),
}
PATH_PARTS: dict[str, Callable[[PurePath], Any]] = {
    **{name: operator.attrgetter(name) for name in ("name", "stem", "suffix", "parent", "parts")},
    "parents": lambda path: tuple(path.parents),
}
