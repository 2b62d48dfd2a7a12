"""Solves a term for all iterations of a run at once."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from lrviz.workspace.tracing import arithmetic
from lrviz.workspace.tracing.solving import look_up_round
from lrviz.workspace.tracing.terms import Choice, Operation, Term, pack, pack_list


def _make_extreme(of_two: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Make `min` or `max` for arrays, from numpy's function of two arrays.

    Like Python's, the result takes several values, or one sequence of them.
    """
    return lambda *values: reduce(of_two, values if len(values) > 1 else values[0])


def _is_identical(values: Any, constant: bool | None) -> Any:
    """Give `value is constant` for each number of an array: False for None, and else NaN.

    An array does not show whether a 1 was True, so that answer is unknown.
    """
    return np.full(np.shape(values), False if constant is None else math.nan)


def _is_instance(values: Any, kind: type) -> Any:
    """Give `isinstance(value, kind)` for each number of an array: False, or NaN for unknown.

    An array does not show whether a number was a bool, an int or a float.
    """
    return np.full(np.shape(values), math.nan if kind in (bool, int, float) else False)


# By a function of single values: the one that does the same for whole arrays.
_ON_ARRAYS: dict[Any, Any] = {
    **{getattr(math, name): getattr(np, name) for name in arithmetic.MATH_FUNCTIONS},
    **{function: function for function in (*arithmetic.OPERATORS.values(), abs, pack)},
    arithmetic.add_up: sum,
    **{function: function for function in (arithmetic.count_reached, arithmetic.count_passed)},
    operator.mul: operator.mul,
    operator.is_: _is_identical,
    isinstance: _is_instance,
    bool: lambda values: np.not_equal(values, 0),
    arithmetic.interpolate: np.interp,
    arithmetic.clip: np.clip,
    arithmetic.power: np.float_power,
    math.pow: np.float_power,
    any: lambda values: np.sign(sum(map(np.abs, values))),
    all: lambda values: np.sign(math.prod(map(np.abs, values))),
    min: _make_extreme(np.minimum),
    max: _make_extreme(np.maximum),
    int: np.trunc,
    float: lambda values: values * 1.0,
    operator.not_: np.logical_not,
    pack_list: pack,
    look_up_round: lambda values, index: np.take(values, index.astype(int), mode="clip"),
}


class ArraySolver:
    """Solves terms for many points at once. `bound` has an array of floats for each variable."""

    def __init__(self, bound: Mapping[Any, Any]):
        self.solved = dict(bound)

    def solve(self, value: Any) -> Any:
        """Compute a value as an array of floats, with NaN wherever it is not known."""
        # A branch may divide by zero at the iterations that take the other one.
        with np.errstate(all="ignore"):
            try:
                return np.asarray(self._solve(value), dtype=float)
            except (*arithmetic.ERRORS, RecursionError):
                return np.asarray(math.nan)

    def solve_unbound(self, term: Term) -> Any:
        """Give the values of a term that is no formula and is not bound: NaN, for unknown."""
        return math.nan

    def _solve(self, value: Any) -> Any:
        """Give the array for a term, which is computed only once. Other values stay."""
        if not isinstance(value, Term):
            return value
        if value not in self.solved:
            self.solved[value] = self._solve_term(value)
        return self.solved[value]

    def _solve_term(self, term: Term) -> Any:
        """Compute the array for a term from those of its parts."""
        if isinstance(term, Operation):
            return _apply(term.function, [self._solve(argument) for argument in term.arguments])
        if isinstance(term, Choice):
            return choose_elements(*map(self._solve, term.parts))
        return self.solve_unbound(term)


def choose_elements(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two arrays, element by element. The result is NaN where the condition is."""
    condition = np.asarray(condition, dtype=float)
    return np.where(np.isnan(condition), math.nan, np.where(condition, if_true, if_false))


def _apply(function: Callable[..., Any], arguments: list[Any]) -> Any:
    """Apply a pure function to arguments of which some are arrays. Truth values become floats."""
    if _takes_arrays(function, arguments):
        result = _ON_ARRAYS[function](*arguments)
    else:
        result = _apply_to_each(function, arguments)
    if isinstance(result, np.ndarray | np.bool_) and result.dtype == bool:
        # A comparison with an unknown value is unknown, not false.
        total = sum(argument for argument in arguments if isinstance(argument, np.ndarray | float))
        return np.where(np.isnan(total), math.nan, result)
    return result


def _takes_arrays(function: Callable[..., Any], arguments: list[Any]) -> bool:
    """Tell whether a function has a version for whole arrays that fits these arguments."""
    if function in (arithmetic.count_reached, arithmetic.count_passed):
        milestones = arguments[0]
        return arithmetic.is_sorted(milestones)
    if function is math.log and len(arguments) > 1:
        return False  # numpy's takes no base
    return function in _ON_ARRAYS


def _apply_to_each(function: Callable[..., Any], arguments: list[Any]) -> Any:
    """Apply a function of single values to each element of the arrays among its arguments.

    The result is NaN where an element is, or where the function raises an exception.
    """
    arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
    if not arrays:
        return math.nan

    def apply_to_row(row: Any) -> Any:
        if np.isnan(row).any():
            return math.nan
        numbers = (int(number) if number.is_integer() else number for number in row.tolist())
        row_arguments = [
            next(numbers) if isinstance(argument, np.ndarray) else argument
            for argument in arguments
        ]
        try:
            return float(function(*row_arguments))
        except arithmetic.ERRORS:
            return math.nan

    # Most such functions see only the epoch, so there are few distinct rows.
    table = np.stack(np.broadcast_arrays(*arrays), axis=-1).reshape(-1, len(arrays))
    rows, positions = np.unique(table, axis=0, return_inverse=True)
    return np.array([apply_to_row(row) for row in rows])[positions.ravel()]
