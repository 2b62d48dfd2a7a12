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
    terms_in,
)

_LONGEST_CHAIN = 4  # of variables in one loop, each of which is computed from the next
_TURNING = (remainder, operator.eq, operator.ne, min, max, clip)


def look_up(values: tuple[Any, ...], index: Any) -> Any:
    """The function of an Operation that stands for a value which was stepped through."""
    return values[index]


class Solver:
    """Solves terms for one set of inputs. `bound` has a number or a term for some variables."""

    def __init__(
        self, read_input: Callable[[Hashable], Any], bound: Mapping[Any, Any] | None = None
    ):
        self._read_input = read_input
        self._bound = dict(bound or {})
        self._solved: dict[Term, Any] = dict(self._bound)
        self._open: frozenset[Carried] = frozenset()  # whose recurrence is being solved
        self._steps = [0]  # shared with the solvers that it nests
        self._outer: tuple[Solver, Variable] | None = None  # and the round that it has left open

    def solve(self, value: Any) -> Any:
        self._steps[0] = 0
        try:
            return self._solve(value)
        except (TooLarge, RecursionError):
            return Unknown("a computation of this length", getattr(value, "place", None))

    def _solve(self, value: Any) -> Any:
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
        self._steps[0] += steps
        if self._steps[0] > limits.SOLVER_STEPS:
            raise TooLarge

    def _nest(self, bound: Mapping[Any, Any]) -> Solver:
        """Make a solver for a part of the work, which counts against the same limit."""
        inner = Solver(self._read_input, bound)
        inner._steps = self._steps
        return inner

    def _list_terms(self, value: Any) -> set[Term]:
        terms = set(terms_in(value))
        self._spend(len(terms) // 2)
        return terms

    def list_turns(self) -> dict[Term, Any]:
        """Give the side of each comparison that solving has met, and of each min, max and %.

        Between two points with the same turns, a formula of a loop's rounds has no kink or jump.
        """
        turns: dict[Term, Any] = {}
        for term in self._solved:
            if type(term) is not Choice and getattr(term, "function", None) not in _TURNING:
                continue
            values = [
                self._solved.get(part, part) if isinstance(part, Term) else part
                for part in term.parts
            ]
            if type(term) is Choice:
                turns[term] = bool(values[0])
            elif type(term) is Operation and all(isinstance(each, int | float) for each in values):
                if term.function is remainder:
                    turns[term] = values[0] // (values[1] or 1)
                elif term.function in (operator.eq, operator.ne):
                    turns[term] = (values[0] > values[1]) - (values[0] < values[1])
                else:
                    turns[term] = values.index(self._solved[term])
        return turns

    def _solve_term(self, term: Term) -> Any:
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
            return choose(
                condition, self._solve(term.if_true), self._solve(term.if_false), term.place
            )
        if isinstance(term, Input):
            return self._read_input(term.name)
        if type(term) is Carried:
            return self._solve_carried(term, self._solve(term.round))
        if type(term) is Final:
            # An earlier loop is solved once, and not again for each later loop that uses it.
            if self._outer and self._outer[1] not in self._list_terms(term):
                return self._outer[0]._solve(term)
            return self._solve_carried(term.carried, self._solve(term.rounds))
        return term

    def _solve_carried(self, carried: Carried, rounds: Any) -> Any:
        """Give what a variable holds after some rounds of its loop, without going through them."""
        initial = self._solve(carried.initial)
        if rounds == 0:
            return initial
        unsolved = Unknown("how this loop changes a value from round to round", carried.place)
        # Variables that all depend on each other would be tried in every order.
        chain = [each for each in self._open if each.round is carried.round]
        if carried in self._open or len(chain) >= _LONGEST_CHAIN:
            return unsolved
        previous = Variable()
        round_before = Variable(carried.round.about)
        # What is bound for the same loop holds for another round.
        bound = {
            k: v for k, v in self._bound.items() if getattr(k, "round", 0) is not carried.round
        }
        inner = self._nest({**bound, carried: previous, carried.round: round_before})
        inner._open = self._open | {carried}
        inner._outer = (self, carried.round)
        update = inner._solve(carried.update)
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
                    return compute(look_up, [values, rounds], carried.place)
            if increase is not None:
                total = compute(operator.mul, [increase, rounds], carried.place)
                return compute(operator.add, [initial, total], carried.place)
        # The last round has set it anew, at least on the branches that do not use `previous`.
        last = compute(operator.sub, [rounds, 1], carried.place)
        update = _keep_idle(update, previous, round_before, initial)
        after_last = self._nest({round_before: last, previous: unsolved})._solve(update)
        is_first = compute(operator.le, [rounds, 0], carried.place)
        return choose(is_first, initial, after_last, carried.place)

    def _find_periodic_increase(self, update: Any, previous: Variable, initial: Any) -> int | None:
        """Solve `it += length - it % length`, by which a loop skips the batches before a resume.

        If the first round adds a multiple of `length`, the remainder stays, and so does the step.
        """
        if getattr(update, "function", None) is not operator.add or type(initial) is not int:
            return None
        first, added = update.arguments
        parts = list(terms_in(added))
        users = [term for term in parts if any(part is previous for part in term.parts)]
        is_periodic = all(getattr(term, "function", None) is remainder for term in users)
        if first is not previous or added is previous or not is_periodic:
            return None
        if any(type(term) is not Operation and term is not previous for term in parts):
            return None
        increase = self._nest({previous: initial})._solve(added)
        periods = [term.parts[1] for term in users]
        if type(increase) is int and all(
            type(each) is int and increase % each == 0 for each in periods
        ):
            return increase
        return None

    def _step_through(
        self, update: Term, previous: Variable, round: Variable, initial: Any, count: Any
    ) -> tuple[Any, ...]:
        """List the value before each round, or none if the loop depends on one around it."""
        if not isinstance(count, int) or count > limits.SCRIPT_ROUNDS:
            return ()
        values = [initial]
        for index in range(count):
            value = self._nest({previous: values[-1], round: index})._solve(update)
            if isinstance(value, Term):
                return ()
            values.append(value)
        return () if isinstance(initial, Term) else tuple(values)


def compute(function: Callable[..., Any], arguments: list[Any], place: Place | None) -> Any:
    """Apply a pure function, as far as its arguments are known."""
    is_known = True
    for argument in arguments:
        if isinstance(argument, Term):
            if isinstance(argument, Unknown):
                return argument.derived()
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
    if not isinstance(value, Operation | Choice):
        return False
    is_same_function = getattr(value, "function", None) is getattr(term, "function", None)
    return is_same_function and is_same(value.parts, term.parts)


def _is_count(value: Any) -> bool:
    """Tell whether a value only adds and multiplies rounds and sizes, so it is not negative."""
    return _may_be_count(value) and all(
        _may_be_count(part) for term in terms_in(value) for part in term.parts
    )


def _may_be_count(value: Any) -> bool:
    if type(value) is Operation:
        return value.function in (operator.add, operator.mul)
    if type(value) is Variable:
        return value.about is not None
    return type(value) is int and value >= 0


def _keep_idle(update: Any, previous: Variable, round: Variable, initial: Any) -> Any:
    """Put the initial value in each branch that all rounds take, and that changes nothing."""
    if update is previous:
        return initial
    if type(update) is not Choice:
        return update
    parts = terms_in(update.condition)
    if any(term in (previous, round) or isinstance(term, Unknown) for term in parts):
        return update
    if_true = _keep_idle(update.if_true, previous, round, initial)
    if_false = _keep_idle(update.if_false, previous, round, initial)
    return choose(update.condition, if_true, if_false, update.place)


def _find_increase(update: Any, previous: Variable) -> int | None:
    """Find the whole number that an update adds to the previous value, if it does just that."""
    if update is previous:
        return 0
    if getattr(update, "function", None) is not operator.add:
        return None
    for one, other in (update.arguments, reversed(update.arguments)):
        if type(other) is int and (increase := _find_increase(one, previous)) is not None:
            return increase + other
    return None


def _find_common_difference(values: tuple[Any, ...]) -> int | None:
    if len(values) < 2 or any(type(value) is not int for value in values):
        return None
    differences = set(map(operator.sub, values[1:], values))
    return int(differences.pop()) if len(differences) == 1 else None
