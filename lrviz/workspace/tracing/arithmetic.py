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
_WIDE_FIELD = re.compile(r"\d{4}|\*")


def multiply(left: Any, right: Any) -> Any:
    for sequence, times in ((left, right), (right, left)):
        is_repeat = isinstance(sequence, str | list | tuple) and isinstance(times, int)
        if is_repeat and len(sequence) * times > limits.COMPUTED_ITEMS:
            raise TooLarge
    return left * right


def power(base: Any, exponent: Any) -> Any:
    is_whole = isinstance(base, int) and isinstance(exponent, int)
    if is_whole and base.bit_length() * exponent > limits.COMPUTED_BITS:
        raise TooLarge
    return base**exponent


def _shift_left(number: Any, bits: Any) -> Any:
    if bits > limits.COMPUTED_BITS:
        raise TooLarge
    return number << bits


def remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        _check_fields(re.findall(r"%[^a-zA-Z%]*", left))
    return left % right


def format_value(value: Any, specification: str = "") -> str:
    _check_fields([specification])
    return format(value, specification)


def format_text(text: str, /, *values: Any, **named: Any) -> str:
    fields = re.findall(r"\{([^{}]*)", text)
    # A field such as {0.__class__} would reach into lrviz's own objects.
    if any(re.match(r"[^:!]*[.\[]", field) for field in fields):
        raise TooLarge
    # In {:>{}}, an argument gives the width.
    if re.search(r"\{[^{}]+\{", text):
        raise TooLarge
    _check_fields(fields)
    return text.format(*values, **named)


def _check_fields(fields: list[str]) -> None:
    if any(map(_WIDE_FIELD.search, fields)):
        raise TooLarge


def _replace(text: str, old: str, new: str, most: int = -1) -> str:
    if (text.count(old) + 1) * len(new) > limits.COMPUTED_ITEMS:
        raise TooLarge
    return text.replace(old, new, most)


def _join(separator: str, parts: Any) -> str:
    if len(separator) * len(parts) + sum(map(len, parts)) > limits.COMPUTED_ITEMS:
        raise TooLarge
    return separator.join(parts)


def add_up(items: Any, start: Any = 0) -> Any:
    if isinstance(start, list | tuple) and sum(map(len, items)) > limits.COMPUTED_ITEMS:
        raise TooLarge
    return sum(items, start)


def _round(number: Any, digits: int | None = None) -> Any:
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
    """`bisect_right`, which on a sorted list also takes an array of values."""
    if not is_sorted(milestones):
        return bisect.bisect_right(milestones, value)
    return sum(value >= milestone for milestone in milestones)


def count_passed(milestones: Any, value: Any) -> Any:
    """`bisect_left`, likewise."""
    if not is_sorted(milestones):
        return bisect.bisect_left(milestones, value)
    return sum(value > milestone for milestone in milestones)


def interpolate(value: Any, edges: Any, levels: Any) -> Any:
    """`numpy.interp`."""
    import numpy as np

    result = np.interp(value, edges, levels)
    return result if result.ndim else float(result)


def is_too_large(value: Any) -> bool:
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

MATH_FUNCTIONS = ("cos", "sin", "tanh", "exp", "log", "log2", "log10", "sqrt", "floor", "ceil")
_PATH_TEXT = "join basename dirname normpath split splitext isabs"
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"builtins.{each.__name__}": each for each in (int, float, str, repr, abs, min, max)},
    **{f"builtins.{each.__name__}": each for each in (sorted, any, all, divmod)},
    "builtins.sum": add_up,
    "builtins.round": _round,
    "builtins.pow": power,
    "builtins.format": format_value,
    **{f"math.{name}": getattr(math, name) for name in (*MATH_FUNCTIONS, "pow", "fabs")},
    **{f"numpy.{name}": getattr(math, name) for name in MATH_FUNCTIONS[:-2]},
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
    **{f"os.path.{name}": getattr(os.path, name) for name in _PATH_TEXT.split()},
    "os.fspath": os.fspath,
    "pathlib.Path": PurePath,
    "pathlib.PurePath": PurePath,
    "ast.literal_eval": ast.literal_eval,
}
# + and * also join lists, but a script's lists are never terms.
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
