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
from lrviz.workspace.tracing.arrays import ArraySolver, pick
from lrviz.workspace.tracing.interpreter import Loop
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import (
    Carried,
    Choice,
    Final,
    Operation,
    Term,
    Variable,
    terms_in,
)


class _Recurrence(NamedTuple):
    initial: Any
    update: Any


class NestedLoops:
    """Some values inside a loop inside a loop. Each value that the loops carry is a variable."""

    def __init__(
        self,
        loops: Sequence[Loop],
        values: Sequence[Any],
        read_input: Callable[[Hashable], Any],
        bound: Mapping[Any, Any],
    ):
        self.outer_round, self.inner_round = (loop.round for loop in loops)
        terms = list(terms_in(*values))
        rounds = self.outer_round, self.inner_round
        carried = [each for each in terms if type(each) is Carried and each.round in rounds]
        finals = [each for each in terms if type(each) is Final and each.carried in carried]
        variables = {each: Variable() for each in (*carried, *finals)}
        solver = Solver(read_input, {**bound, **variables})
        self.values = [solver.solve(value) for value in values]
        self.finals = {variables[each]: variables[each.carried] for each in finals}
        self.outer: dict[Term, _Recurrence] = {}
        self.inner: dict[Term, _Recurrence] = {}
        for each in carried:
            recurrences = self.outer if each.round is self.outer_round else self.inner
            recurrence = _Recurrence(solver.solve(each.initial), solver.solve(each.update))
            recurrences[variables[each]] = recurrence

    def tabulate(self, counts: Sequence[int]) -> list[Any]:
        """Give each value in every round, or NaN. `counts` has the length of each inner loop."""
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
        rounds = {
            loops.outer_round: np.array([float(index)]),
            loops.inner_round: np.arange(count, dtype=float),
        }
        super().__init__({**state, **rounds})
        self._loops = loops
        self._count = count
        self._histories: dict[Term, Any] = {}

    def solve_unbound(self, term: Term) -> Any:
        if term in self._loops.inner:
            return self._step_through(term)[:-1]
        if term in self._loops.finals:
            return self._step_through(self._loops.finals[term])[-1:]
        return math.nan

    def _step_through(self, variable: Term) -> Any:
        """Give what a variable holds before each round, and after the last."""
        if variable not in self._histories:
            # It stays unknown for another variable on which it depends in turn.
            self._histories[variable] = np.full(self._count + 1, math.nan)
            initial, update = self._loops.inner[variable]
            solved = dict(self.solved)
            factors, additions = (
                np.broadcast_to(part, self._count).tolist()
                for part in self._split(update, variable)
            )
            changes = zip(factors, additions, strict=True)
            history = accumulate(changes, _change, initial=self.solve(initial).item())
            self._histories[variable] = np.fromiter(history, float)
            self.solved = solved  # drops what was solved without the variable
        return self._histories[variable]

    def _split(self, update: Any, variable: Term) -> tuple[Any, Any]:
        """Write an update as `factor * variable + addition`, where that is possible."""
        if update is variable:
            return 1.0, 0.0
        if variable not in terms_in(update):
            return 0.0, self.solve(update)
        uses = [variable in terms_in(part) for part in update.parts]
        if type(update) is Choice and not uses[0]:
            condition = self.solve(update.condition)
            if_true = self._split(update.if_true, variable)
            if_false = self._split(update.if_false, variable)
            factor = pick(condition, if_true[0], if_false[0])
            return factor, pick(condition, if_true[1], if_false[1])
        if type(update) is Operation and sorted(uses) == [False, True]:
            factor, addition = self._split(update.parts[uses.index(True)], variable)
            other = self.solve(update.parts[uses.index(False)])
            if update.function is operator.add:
                return factor, addition + other
            if update.function is multiply:
                return factor * other, addition * other
        # The rounds that set it anew are known without it.
        return 0.0, self.solve(update)


def _change(value: float, change: tuple[float, float]) -> float:
    factor, addition = change
    # A value that is set anew is known, even if the one before it was not.
    return factor * value + addition if factor else addition
