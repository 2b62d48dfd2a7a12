"""Solves a term for all iterations of a run at once."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from lrviz.workspace.tracing import arithmetic
from lrviz.workspace.tracing.solving import look_up
from lrviz.workspace.tracing.terms import Choice, Operation, Term, pack, pack_list


def _extreme(of_two: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *values: reduce(of_two, values if len(values) > 1 else values[0])


def _is(values: Any, constant: bool | None) -> Any:
    """An array holds numbers, so none is None. It does not show whether a 1 was True."""
    return np.full(np.shape(values), False if constant is None else math.nan)


def _is_instance(values: Any, kind: type) -> Any:
    """Nor does it show whether a whole number was an int."""
    return np.full(np.shape(values), math.nan if kind in (bool, int, float) else False)


_ON_ARRAYS: dict[Any, Any] = {
    **{getattr(math, name): getattr(np, name) for name in arithmetic.MATH_FUNCTIONS},
    **{function: function for function in (*arithmetic.OPERATORS.values(), abs, pack)},
    arithmetic.add_up: sum,
    **{function: function for function in (arithmetic.count_reached, arithmetic.count_passed)},
    operator.mul: operator.mul,
    operator.is_: _is,
    isinstance: _is_instance,
    bool: lambda values: np.not_equal(values, 0),
    arithmetic.interpolate: np.interp,
    arithmetic.clip: np.clip,
    arithmetic.power: np.float_power,
    math.pow: np.float_power,
    any: lambda values: np.sign(sum(map(np.abs, values))),
    all: lambda values: np.sign(math.prod(map(np.abs, values))),
    min: _extreme(np.minimum),
    max: _extreme(np.maximum),
    int: np.trunc,
    float: lambda values: values * 1.0,
    operator.not_: np.logical_not,
    pack_list: pack,
    look_up: lambda values, index: np.take(values, index.astype(int), mode="clip"),
}


class ArraySolver:
    """`bound` has an array of floats for each variable. Whatever is unknown comes out as NaN."""

    def __init__(self, bound: Mapping[Any, Any]):
        self.solved = dict(bound)

    def solve(self, value: Any) -> Any:
        # A branch may divide by zero at the iterations that take the other one.
        with np.errstate(all="ignore"):
            try:
                return np.asarray(self._solve(value), dtype=float)
            except (*arithmetic.ERRORS, RecursionError):
                return np.asarray(math.nan)

    def solve_unbound(self, term: Term) -> Any:
        return math.nan

    def _solve(self, value: Any) -> Any:
        if not isinstance(value, Term):
            return value
        if value not in self.solved:
            self.solved[value] = self._solve_term(value)
        return self.solved[value]

    def _solve_term(self, term: Term) -> Any:
        if isinstance(term, Operation):
            return _apply(term.function, [self._solve(each) for each in term.arguments])
        if isinstance(term, Choice):
            return pick(*map(self._solve, term.parts))
        return self.solve_unbound(term)


def pick(condition: Any, if_true: Any, if_false: Any) -> Any:
    condition = np.asarray(condition, dtype=float)
    return np.where(np.isnan(condition), math.nan, np.where(condition, if_true, if_false))


def _apply(function: Callable[..., Any], arguments: list[Any]) -> Any:
    if _takes_arrays(function, arguments):
        result = _ON_ARRAYS[function](*arguments)
    else:
        result = _apply_to_each(function, arguments)
    if isinstance(result, np.ndarray | np.bool_) and result.dtype == bool:
        # A comparison with an unknown value is unknown, not false.
        total = sum(each for each in arguments if isinstance(each, np.ndarray | float))
        return np.where(np.isnan(total), math.nan, result)
    return result


def _takes_arrays(function: Callable[..., Any], arguments: list[Any]) -> bool:
    if function in (arithmetic.count_reached, arithmetic.count_passed):
        return arithmetic.is_sorted(arguments[0])
    return function in _ON_ARRAYS and not (function is math.log and len(arguments) > 1)


def _apply_to_each(function: Callable[..., Any], arguments: list[Any]) -> Any:
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    if not arrays:
        return math.nan

    def apply_to_row(row: Any) -> Any:
        if np.isnan(row).any():
            return math.nan
        numbers = iter(int(each) if each.is_integer() else each for each in row.tolist())
        given = [next(numbers) if isinstance(each, np.ndarray) else each for each in arguments]
        try:
            return float(function(*given))
        except arithmetic.ERRORS:
            return math.nan

    # Most such functions see only the epoch, so there are few distinct rows.
    table = np.stack(np.broadcast_arrays(*arrays), axis=-1).reshape(-1, len(arrays))
    rows, positions = np.unique(table, axis=0, return_inverse=True)
    return np.array([apply_to_row(row) for row in rows])[positions.ravel()]
