"""Steps through two nested loops, for the values that no formula of their rounds gives.

Such are a counter that goes up under a condition, and a rate that is set only now and then.
"""

import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from lrviz.workspace.tracing.arithmetic import multiply
from lrviz.workspace.tracing.arrays import ArraySolver, choose_elements
from lrviz.workspace.tracing.interpreter import Loop
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import (
    Carried,
    Choice,
    Final,
    Operation,
    Term,
    Variable,
    walk_terms,
)


class _Recurrence(NamedTuple):
    """A value that a loop carries: before the first round, and at the end of any round."""

    initial: Any
    update: Any


class _LinearUpdate(NamedTuple):
    """An update of the form `factor * variable + addition`. Each part has a number per round."""

    factor: Any
    addition: Any


class NestedLoops:
    """Some values inside a loop inside a loop. Each value that the loops carry is a variable."""

    def __init__(
        self,
        loops: Sequence[Loop],
        values: Sequence[Any],
        read_input: Callable[[Hashable], Any],
        bound: Mapping[Any, Any],
    ):
        """Put the inputs and the `bound` variables into `values`, and into what the loops carry.

        `loops` holds the outer loop and the inner one.
        """
        outer_loop, inner_loop = loops
        self.outer_round = outer_loop.round
        self.inner_round = inner_loop.round
        terms = list(walk_terms(*values))
        rounds = (self.outer_round, self.inner_round)
        carried = [term for term in terms if type(term) is Carried and term.round in rounds]
        finals = [term for term in terms if type(term) is Final and term.carried in carried]
        variables = {term: Variable() for term in (*carried, *finals)}
        solver = Solver(read_input, {**bound, **variables})
        self.values = [solver.solve(value) for value in values]
        # From the variable for a value after its loop, to the variable for it inside the loop.
        self.finals = {variables[final]: variables[final.carried] for final in finals}
        self.outer: dict[Term, _Recurrence] = {}
        self.inner: dict[Term, _Recurrence] = {}
        for term in carried:
            recurrences = self.outer if term.round is self.outer_round else self.inner
            recurrence = _Recurrence(solver.solve(term.initial), solver.solve(term.update))
            recurrences[variables[term]] = recurrence

    def tabulate(self, counts: Sequence[int]) -> list[Any]:
        """Give one array for each value, with its number in every round, or NaN if unknown.

        `counts` has the length of the inner loop in each round of the outer one.
        """
        state = {
            variable: np.atleast_1d(ArraySolver({}).solve(recurrence.initial))
            for variable, recurrence in self.outer.items()
        }
        tables: list[list[Any]] = [[] for _ in self.values]
        for index, count in enumerate(counts):
            solver = _InnerLoop(self, state, index, count)
            for table, value in zip(tables, self.values, strict=True):
                table.append(np.broadcast_to(solver.solve(value), count))
            state = {
                variable: np.atleast_1d(solver.solve(recurrence.update))
                for variable, recurrence in self.outer.items()
            }
        return [np.concatenate(table) for table in tables]


class _InnerLoop(ArraySolver):
    """Solves terms for all rounds of the inner loop, in one round of the outer loop."""

    def __init__(self, loops: NestedLoops, state: Mapping[Term, Any], index: int, count: int):
        """Set up the outer loop's round `index`, in which the inner loop has `count` rounds.

        `state` has what the outer loop carries into this round.
        """
        rounds = {
            loops.outer_round: np.array([float(index)]),
            loops.inner_round: np.arange(count, dtype=float),
        }
        super().__init__({**state, **rounds})
        self._loops = loops
        self._count = count
        self._histories: dict[Term, Any] = {}

    def solve_unbound(self, term: Term) -> Any:
        """Give a variable that the inner loop carries, in each round or after the last.

        Any other term is NaN.
        """
        if term in self._loops.inner:
            return self._step_through(term)[:-1]
        if term in self._loops.finals:
            return self._step_through(self._loops.finals[term])[-1:]
        return math.nan

    def _step_through(self, variable: Term) -> Any:
        """Give an array of what a carried variable holds before each round, and after the last."""
        if variable in self._histories:
            return self._histories[variable]
        # It stays unknown for another variable on which it depends in turn.
        self._histories[variable] = np.full(self._count + 1, math.nan)
        initial, update = self._loops.inner[variable]
        solved_before = dict(self.solved)
        linear = self._linearise(update, variable)
        factors = np.broadcast_to(linear.factor, self._count).tolist()
        additions = np.broadcast_to(linear.addition, self._count).tolist()
        changes = zip(factors, additions, strict=True)
        history = accumulate(changes, _apply_change, initial=self.solve(initial).item())
        self._histories[variable] = np.fromiter(history, float)
        self.solved = solved_before  # drops what was solved without the variable
        return self._histories[variable]

    def _linearise(self, update: Any, variable: Term) -> _LinearUpdate:
        """Write the term `update` as `factor * variable + addition`, for all rounds at once.

        In the rounds for which that is not possible, the addition is NaN.
        """
        if update is variable:
            return _LinearUpdate(factor=1.0, addition=0.0)
        if variable not in walk_terms(update):
            return _LinearUpdate(factor=0.0, addition=self.solve(update))
        if type(update) is Choice and variable not in walk_terms(update.condition):
            condition = self.solve(update.condition)
            if_true = self._linearise(update.if_true, variable)
            if_false = self._linearise(update.if_false, variable)
            return _LinearUpdate(
                factor=choose_elements(condition, if_true.factor, if_false.factor),
                addition=choose_elements(condition, if_true.addition, if_false.addition),
            )
        uses_variable = [variable in walk_terms(part) for part in update.parts]
        if type(update) is Operation and uses_variable in ([True, False], [False, True]):
            factor, addition = self._linearise(update.parts[uses_variable.index(True)], variable)
            operand = self.solve(update.parts[uses_variable.index(False)])
            if update.function is operator.add:
                return _LinearUpdate(factor, addition + operand)
            if update.function is multiply:
                return _LinearUpdate(factor * operand, addition * operand)
        # The rounds that set it anew are known without it.
        return _LinearUpdate(factor=0.0, addition=self.solve(update))


def _apply_change(value: float, change: tuple[float, float]) -> float:
    """Give `factor * value + addition`, for one round's `change` of (factor, addition)."""
    factor, addition = change
    # A value that is set anew is known, even if the one before it was not.
    return factor * value + addition if factor else addition
