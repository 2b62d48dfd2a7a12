"""Puts numbers into terms. What is left is a number, a simpler term, or an unknown value."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from lrviz import limits
from lrviz.workspace.tracing.arithmetic import ERRORS, TooLarge, clip, is_too_large, remainder
from lrviz.workspace.tracing.terms import (
    Carried,
    Choice,
    Error,
    Final,
    Input,
    Operation,
    Place,
    Term,
    Unknown,
    Variable,
    choose,
    is_same,
    walk_terms,
)

_LONGEST_CHAIN = 4  # of variables in one loop, each of which is computed from the next
# The functions that can give a formula a kink or a jump.
_TURNING = (remainder, operator.eq, operator.ne, min, max, clip)


def look_up_round(values: tuple[Any, ...], index: Any) -> Any:
    """Give a variable's value in the round `index`, from its `values` in all rounds of a loop."""
    return values[index]


class Solver:
    """Solves terms for one set of inputs, which `read_input` gives by their names.

    `bound` has a number or a term for some variables.
    """

    def __init__(
        self, read_input: Callable[[Hashable], Any], bound: Mapping[Any, Any] | None = None
    ):
        self._read_input = read_input
        self._bound = dict(bound or {})
        self._solved: dict[Term, Any] = dict(self._bound)
        self._open: frozenset[Carried] = frozenset()  # whose recurrence is being solved
        self._steps = [0]  # in a list, to be shared with the solvers that it nests
        self._outer: tuple[Solver, Variable] | None = None  # and the round that it has left open

    def solve(self, value: Any) -> Any:
        """Put the inputs and the bound variables into a value, and compute as far as possible.

        The result is a plain value or a simpler term. It is unknown if the work is too much.
        """
        self._steps[0] = 0
        try:
            return self._solve(value)
        except (TooLarge, RecursionError):
            return Unknown("a computation of this length", getattr(value, "place", None))

    def _solve(self, value: Any) -> Any:
        """Solve a value within the current limit on work. Each term is solved only once."""
        if not isinstance(value, Term):
            return value
        if value in self._solved:
            return self._solved[value]
        self._spend(1)
        solved = self._solve_term(value)
        # A copy of a term that has not changed would double the work with each loop.
        if type(solved) is type(value) and _is_copy(solved, value):
            solved = value
        self._solved[value] = solved
        return solved

    def _spend(self, steps: int) -> None:
        """Count work against the limit for one formula, and raise TooLarge past it."""
        self._steps[0] += steps
        if self._steps[0] > limits.SOLVER_STEPS:
            raise TooLarge

    def _nest(self, bound: Mapping[Any, Any]) -> Solver:
        """Make a solver for a part of the work, which counts against the same limit."""
        inner = Solver(self._read_input, bound)
        inner._steps = self._steps
        return inner

    def _list_terms(self, value: Any) -> set[Term]:
        """Give all terms that a value is made of, and count the work of finding them."""
        terms = set(walk_terms(value))
        self._spend(len(terms) // 2)
        return terms

    def list_turns(self) -> dict[Term, Any]:
        """Give the side that solving has taken at each choice, equality test, min, max and %.

        Between two points with the same turns, a formula of a loop's rounds has no kink or jump.
        """
        turns: dict[Term, Any] = {}
        for term, result in self._solved.items():
            if type(term) is Choice:
                turns[term] = bool(self._get_solved(term.condition))
            elif type(term) is Operation and term.function in _TURNING:
                operands = [self._get_solved(argument) for argument in term.arguments]
                if all(isinstance(operand, int | float) for operand in operands):
                    turns[term] = _identify_piece(term.function, operands, result)
        return turns

    def _get_solved(self, value: Any) -> Any:
        """Give what a term has been solved to. A term not yet met, or a plain value, stays."""
        return self._solved.get(value, value) if isinstance(value, Term) else value

    def _solve_term(self, term: Term) -> Any:
        """Solve the parts of a term, and compute it from them. An unbound variable stays."""
        if type(term) is Operation:
            arguments = [*map(self._solve, term.arguments)]
            # A one-cycle asks `step >= 0`. The other branch would tie each rate to the last.
            if term.function is operator.ge and arguments[1] == 0 and _is_count(arguments[0]):
                return True
            return compute(term.function, arguments, term.place)
        if type(term) is Choice:
            condition = self._solve(term.condition)
            if not isinstance(condition, Term):
                return self._solve(term.if_true if condition else term.if_false)
            if_true = self._solve(term.if_true)
            if_false = self._solve(term.if_false)
            return choose(condition, if_true, if_false, term.place)
        if isinstance(term, Input):
            return self._read_input(term.name)
        if type(term) is Carried:
            return self._solve_carried(term, self._solve(term.round))
        if type(term) is Final:
            # An earlier loop is solved once, and not again for each later loop that uses it.
            if self._outer:
                outer_solver, open_round = self._outer
                if open_round not in self._list_terms(term):
                    return outer_solver._solve(term)
            return self._solve_carried(term.carried, self._solve(term.rounds))
        return term

    def _solve_carried(self, carried: Carried, rounds: Any) -> Any:
        """Give what a variable holds after `rounds` rounds of its loop, as a formula if possible.

        The result is unknown if the variable depends on its past in a way that cannot be solved.
        """
        initial = self._solve(carried.initial)
        if rounds == 0:
            return initial
        unsolved = Unknown("how this loop changes a value from round to round", carried.place)
        # Variables that all depend on each other would be tried in every order.
        chain = [other for other in self._open if other.round is carried.round]
        if carried in self._open or len(chain) >= _LONGEST_CHAIN:
            return unsolved
        previous = Variable()
        round_before = Variable(carried.round.about)
        update = self._nest_for_round(carried, previous, round_before)._solve(carried.update)
        if update is previous:
            return initial
        if previous in self._list_terms(update):
            increase = _find_increase(update, previous)
            if increase is None:
                increase = self._find_periodic_increase(update, previous, initial)
            if increase is None:
                count = self._solve(carried.round.about.count)
                values = self._step_through(update, previous, round_before, initial, count)
                increase = _find_common_difference(values)
                if values and increase is None:
                    return compute(look_up_round, [values, rounds], carried.place)
            if increase is not None:
                total = compute(operator.mul, [increase, rounds], carried.place)
                return compute(operator.add, [initial, total], carried.place)
        # The last round has set it anew, at least on the branches that do not use `previous`.
        last_round = compute(operator.sub, [rounds, 1], carried.place)
        update = _fill_idle_branches(update, previous, round_before, initial)
        after_last = self._nest({round_before: last_round, previous: unsolved})._solve(update)
        is_first = compute(operator.le, [rounds, 0], carried.place)
        return choose(is_first, initial, after_last, carried.place)

    def _nest_for_round(self, carried: Carried, previous: Variable, round: Variable) -> Solver:
        """Make a solver for any one `round` of a loop, at whose start `carried` is `previous`."""
        # What is bound for the same loop holds for another round.
        bound = {
            term: value
            for term, value in self._bound.items()
            if getattr(term, "round", None) is not carried.round
        }
        inner = self._nest({**bound, carried: previous, carried.round: round})
        inner._open = self._open | {carried}
        inner._outer = (self, carried.round)
        return inner

    def _find_periodic_increase(self, update: Any, previous: Variable, initial: Any) -> int | None:
        """Find what each round adds in an update such as `it += length - it % length`, or None.

        `update` is the new value in terms of the `previous` one, which starts at `initial`. If the
        first round adds a multiple of `length`, the remainder stays, and so does the increase.
        Loops skip the batches before a resume in this way.
        """
        if getattr(update, "function", None) is not operator.add or type(initial) is not int:
            return None
        base, added = update.arguments
        if base is not previous or added is previous:
            return None
        terms = list(walk_terms(added))
        if any(type(term) is not Operation and term is not previous for term in terms):
            return None
        users = [term for term in terms if any(part is previous for part in term.parts)]
        if any(getattr(term, "function", None) is not remainder for term in users):
            return None
        increase = self._nest({previous: initial})._solve(added)
        if type(increase) is not int:
            return None
        for term in users:
            _, period = term.parts
            if type(period) is not int or increase % period != 0:
                return None
        return increase

    def _step_through(
        self, update: Term, previous: Variable, round: Variable, initial: Any, count: Any
    ) -> tuple[Any, ...]:
        """List a variable's value before each of a loop's `count` rounds, and after the last.

        `update` gives the next value from the `previous` one and the `round`. The result is empty
        if the loop is too long, or if a value is not known, as when it depends on an outer loop.
        """
        if not isinstance(count, int) or count > limits.SCRIPT_ROUNDS:
            return ()
        values = [initial]
        for index in range(count):
            value = self._nest({previous: values[-1], round: index})._solve(update)
            if isinstance(value, Term):
                return ()
            values.append(value)
        return () if isinstance(initial, Term) else tuple(values)


def _identify_piece(function: Callable[..., Any], operands: list[Any], result: Any) -> Any:
    """Give a number for the piece of a piecewise function in which its operands lie.

    That is the period for %, the sign of the difference for == and !=, and the index of the
    operand that is the `result` for min, max and clip.
    """
    if function is remainder:
        dividend, divisor = operands
        return dividend // (divisor or 1)
    if function in (operator.eq, operator.ne):
        left, right = operands
        return (left > right) - (left < right)
    return operands.index(result)


def compute(function: Callable[..., Any], arguments: list[Any], place: Place | None) -> Any:
    """Apply a pure function, as far as its arguments are known.

    The result is unknown if an argument is, and an Operation if one is another term. An exception
    gives an Error, and a result that is too large is unknown.
    """
    is_known = True
    for argument in arguments:
        if isinstance(argument, Term):
            if isinstance(argument, Unknown):
                return argument.derive()
            is_known = False
    if not is_known:
        return Operation(function, tuple(arguments), place)
    try:
        result = function(*arguments)
    except (TooLarge, MemoryError):  # the parser of ast.literal_eval raises the second
        return Unknown("a value of this size", place)
    except ERRORS as error:
        return Error(type(error).__name__, str(error), place)
    if type(result) is complex:
        return Unknown("a complex number", place)
    return Unknown("a value of this size", place) if is_too_large(result) else result


def _is_copy(value: Any, term: Term) -> bool:
    """Tell whether `value` is an operation or a choice that is made up just as `term` is."""
    if not isinstance(value, Operation | Choice):
        return False
    is_same_function = getattr(value, "function", None) is getattr(term, "function", None)
    return is_same_function and is_same(value.parts, term.parts)


def _is_count(value: Any) -> bool:
    """Tell whether a value only adds and multiplies rounds and sizes, so it is not negative."""
    return _may_be_count(value) and all(
        _may_be_count(part) for term in walk_terms(value) for part in term.parts
    )


def _may_be_count(value: Any) -> bool:
    """Tell whether a value is a sum, a product, a round, a size or an integer from 0 up."""
    if type(value) is Operation:
        return value.function in (operator.add, operator.mul)
    if type(value) is Variable:
        return value.about is not None
    return type(value) is int and value >= 0


def _fill_idle_branches(update: Any, previous: Variable, round: Variable, initial: Any) -> Any:
    """Put a variable's `initial` value in the branches of its `update` that never change it.

    Such a branch gives the `previous` value, and its conditions are the same in every `round`.
    """
    if update is previous:
        return initial
    if type(update) is not Choice:
        return update
    parts = walk_terms(update.condition)
    if any(term in (previous, round) or isinstance(term, Unknown) for term in parts):
        return update
    if_true = _fill_idle_branches(update.if_true, previous, round, initial)
    if_false = _fill_idle_branches(update.if_false, previous, round, initial)
    return choose(update.condition, if_true, if_false, update.place)


def _find_increase(update: Any, previous: Variable) -> int | None:
    """Find the integer that `update` adds to `previous`. None if it does anything else."""
    if update is previous:
        return 0
    if getattr(update, "function", None) is not operator.add:
        return None
    for operand, constant in (update.arguments, reversed(update.arguments)):
        if type(constant) is int:
            increase = _find_increase(operand, previous)
            if increase is not None:
                return increase + constant
    return None


def _find_common_difference(values: tuple[Any, ...]) -> int | None:
    """Find the step between integers that are evenly spaced. None for any other values."""
    if len(values) < 2 or any(type(value) is not int for value in values):
        return None
    differences = set(map(operator.sub, values[1:], values))
    return int(differences.pop()) if len(differences) == 1 else None
