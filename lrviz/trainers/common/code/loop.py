"""A script's own training loop over torch's optimizers: its length, and the rate at each step."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lrviz import limits
from lrviz.words import format_count
from lrviz.workspace.tracing.interpreter import Event, Loop
from lrviz.workspace.tracing.objects import ITEMS, Foreign, List, Section
from lrviz.workspace.tracing.sections import Key
from lrviz.workspace.tracing.solving import Solver, compute
from lrviz.workspace.tracing.terms import (
    Error,
    Input,
    Operation,
    Place,
    Term,
    Unknown,
    Variable,
    choose,
    explain,
    is_same,
    walk_terms,
)
from lrviz.workspace.tracing.tracer import Trace

if TYPE_CHECKING:
    from numpy.typing import NDArray

ReadInput = Callable[[Hashable], Any]
_CHUNK = 1 << 15  # iterations at a time, so that the arrays stay in the processor's cache
_NOT_A_NUMBER = "lrviz cannot compute the rate of this step"


class Gap(NamedTuple):
    """Why lrviz does not know what a script does."""

    message: str  # begins with the file and the line
    is_crash: bool = False  # the line raises an exception

    @classmethod
    def at(cls, place: Place | None, sentence: str, *, is_crash: bool = False) -> Gap:
        """Make a gap whose message is `sentence`, after the file and the line if they are known."""
        message = f"{place}: {sentence}" if place else sentence
        return cls(message, is_crash)

    @classmethod
    def of(cls, value: Any, needed_by: str, near: Place | None) -> Gap:
        """Make a gap that explains why a value is not known.

        `needed_by` is what depends on the value, such as "the rate". `near` is the line to blame if
        the cause has none.
        """
        unknown = explain(value) or Unknown("the size of a second dataset", near)
        place = unknown.place or near
        if isinstance(unknown, Error):
            sentence = f"this line raises {unknown.kind} ({unknown.message})"
            return cls.at(place, sentence, is_crash=True)
        return cls.at(place, f"{needed_by} depends on {unknown.what}, which lrviz cannot follow")


class TrainingLoop:
    """A loop over batches and one over epochs, in terms of the trace's inputs."""

    def __init__(self, step: Event, trace: Trace, other_optimizer: Place | None):
        """Describe the one or two loops around `step`, the event of an optimizer's step.

        `other_optimizer` is where the script steps an optimizer with another rate, if it does.
        """
        self.step = step
        self.other_optimizer = other_optimizer
        length_terms = set(walk_terms(step.loops[-1].count))
        self.loader = _find_loader(trace, length_terms)
        self.rounds: dict[Term, Term] = {}  # of a single loop, in terms of epoch and batch
        if len(step.loops) == 2:
            self.epochs, self.batches = step.loops
        else:
            self._split_into_epochs(step.loops[0])
        variables = (term for term in length_terms if isinstance(term, Variable))
        # The sizes of the datasets that the length of an epoch depends on.
        self.sizes = [variable for variable in variables if isinstance(variable.about, Unknown)]
        self.inputs = _list_inputs(
            step.value["lr"],
            step.value["momentum"],
            self.epochs.count,
            self.batches.count,
            self.epochs.early_exit,
            self.batches.early_exit,
        )

    def _split_into_epochs(self, loop: Loop) -> None:
        """Set `epochs` and `batches` from a single loop over all iterations.

        One pass through the loader is an epoch. The number of epochs is unknown unless it is whole.
        """
        place = loop.place
        unknown = Unknown("how this loop divides into epochs", place)
        batches = self.loader["batches"] if self.loader else unknown
        leftover = compute(operator.mod, [loop.count, batches], place)
        whole_epochs = compute(operator.floordiv, [loop.count, batches], place)
        if isinstance(leftover, Unknown):
            epoch_count = leftover
        else:
            epoch_count = choose(leftover, unknown, whole_epochs, place)
        self.epochs = Loop(epoch_count, None, place)
        self.epochs.early_exit = loop.early_exit
        self.batches = Loop(batches, loop.source, place)
        epoch_start = Operation(operator.mul, (self.epochs.round, batches), place)
        self.rounds[loop.round] = Operation(operator.add, (epoch_start, self.batches.round), place)

    @property
    def groups(self) -> int:
        """The number of the optimizer's parameter groups, or 1 if that is not known."""
        groups = self.step.value["optimizer"].attributes.entries.get("param_groups")
        items = groups.entries.get(ITEMS) if isinstance(groups, List) else None
        return len(items) if isinstance(items, tuple) else 1

    @property
    def keys(self) -> list[str]:
        """The config's keys whose values the schedule is made of."""
        return name_keys(self.inputs)

    @property
    def rate_inputs(self) -> list[Key]:
        """The config's keys that the rate depends on, but for those that set the run's length."""
        length_inputs = set(_list_inputs(self.epochs.count, self.batches.count))
        names = _list_inputs(self.step.value["lr"])
        return [name for name in names if isinstance(name, Key) and name not in length_inputs]

    @property
    def data_sections(self) -> set[str]:
        """The top-level sections of the config that its dataset was made from."""
        dataset = self.sizes[0].about if self.sizes else None
        if not isinstance(dataset, Foreign) or dataset.call is None:
            return set()
        arguments = [*dataset.call.arguments, *dataset.call.keywords.values()]
        paths = [argument.path for argument in arguments if isinstance(argument, Section)]
        paths += [name.path for name in _list_inputs(*arguments) if isinstance(name, Key)]
        return {path[0] for path in paths if path}


def _find_loader(trace: Trace, length_terms: set[Term]) -> Any:
    """Find the data loader whose number of batches is among the terms of a loop's length.

    Give the values that it has recorded, by name, or None if there is no such loader.
    """
    for event in trace.find("loader"):
        batches = event.value["batches"]
        if isinstance(batches, Term) and batches in length_terms:
            return event.value
    return None


def name_keys(inputs: Iterable[Hashable]) -> list[str]:
    """List the dotted names of the config's keys among some inputs, each once.

    The item of a list goes by the list's name.
    """
    paths = (key.path for key in inputs if isinstance(key, Key))
    names = (".".join(part for part in path if not part.isdecimal()) for path in paths)
    return list(dict.fromkeys(names))


def _list_inputs(*values: Any) -> list[Hashable]:
    """List the names of the inputs that the values depend on, each once."""
    return list(dict.fromkeys(term.name for term in walk_terms(*values) if isinstance(term, Input)))


def find_loop(trace: Trace, rate_key: str = "") -> TrainingLoop | Gap | None:
    """Find the loop that steps the optimizer whose rate comes from the config's `rate_key`.

    The result is a Gap if lrviz cannot follow that loop, and None if it has seen no step at all.
    """
    all_steps = [event for event in trace.find("step") if not event.is_fallback]
    if not all_steps:
        return None
    steps = _select_steps(all_steps, rate_key)
    first = steps[0]
    if len(first.loops) not in (1, 2):
        sentence = "lrviz follows only a loop over iterations, or over epochs and their batches"
        return Gap.at(first.loops[0].place if first.loops else first.place, sentence)
    for other in steps[1:]:
        if other.loops != first.loops:
            return Gap.at(other.place, "the script trains in more than one loop")
    rivals = [step for step in all_steps if not is_same(step.value["lr"], first.value["lr"])]
    for other in rivals:
        if other.value["optimizer"] is first.value["optimizer"]:
            return Gap.at(other.place, "the script steps its optimizer twice, at different rates")
        if _may_happen_without(other, first):
            return Gap.at(other.place, "the script steps one of two optimizers, by a condition")
    loop = TrainingLoop(first, trace, rivals[0].place if rivals else None)
    if len(loop.sizes) > 1:
        return Gap.at(loop.batches.place, "the length of an epoch depends on several datasets")
    return loop


def _select_steps(steps: list[Event], rate_key: str) -> list[Event]:
    """Keep the steps of the optimizers whose rate depends on the config's `rate_key`.

    If there is only one optimizer, or none uses that key, keep all steps.
    """
    if len({step.value["optimizer"] for step in steps}) == 1:
        return steps
    steps_with_key = (
        step for step in steps if rate_key in name_keys(_list_inputs(step.value["lr"]))
    )
    optimizers = {step.value["optimizer"] for step in steps_with_key}
    return [step for step in steps if step.value["optimizer"] in optimizers] or steps


def _may_happen_without(other: Event, first: Event) -> bool:
    """Tell whether `other` may happen without `first`, which lies in a branch that it does not."""
    other_branches = {(branch.condition, branch.holds) for branch in other.assumptions}
    return any(
        (branch.condition, branch.holds) not in other_branches for branch in first.assumptions
    )


def _raise_a_little(value: Any) -> Any:
    """Raise a float by 1%, an integer by 1, and each number of a list likewise."""
    if isinstance(value, list | tuple):
        return type(value)(map(_raise_a_little, value))
    if type(value) is float:
        return value * 1.01
    return value + 1 if type(value) is int else value


class LoopRates:
    """The lengths and rates of a training loop, for given inputs and a number of samples.

    Its methods take the epoch and the batch as the rounds of the two loops, counted from 0.
    """

    def __init__(self, loop: TrainingLoop, read_input: ReadInput, samples: int):
        self._loop = loop
        self._read_input = read_input
        sizes = dict.fromkeys(loop.sizes, samples)
        rounds = {
            variable: Solver(read_input, sizes).solve(formula)
            for variable, formula in loop.rounds.items()
        }
        self._bound: dict[Any, Any] = {**sizes, **rounds}
        solver = Solver(read_input, self._bound)
        self._epochs = solver.solve(loop.epochs.count)
        self._batches = solver.solve(loop.batches.count)
        self._lr = solver.solve(loop.step.value["lr"])
        self._momentum = solver.solve(loop.step.value["momentum"])
        self._exits = [(level, solver.solve(level.early_exit)) for level in loop.step.loops]
        self.is_adam = loop.step.value["is_adam"] is True
        self.place = str(loop.step.place)
        # For callers, since an audit asks the same of many configs.
        self.results: dict[Hashable, Any] = {}

    def count_epochs(self) -> int | Gap:
        """Give the number of epochs, or why it is not known."""
        if isinstance(self._epochs, Term):
            return Gap.of(self._epochs, "the number of epochs", self._loop.epochs.place)
        return int(self._epochs)

    def count_batches(self, epoch: int) -> int | Gap:
        """Give the number of batches in an epoch, or why it is not known."""
        batches = self._make_solver(epoch, 0).solve(self._batches)
        if isinstance(batches, Term):
            return Gap.of(batches, "the length of an epoch", self._loop.batches.place)
        return int(batches)

    def find_early_exit(self) -> Gap | None:
        """Find a `break` or a `return` that can cut a loop short. None if there is none."""
        for loop, condition in self._exits:
            if isinstance(condition, Term) or condition:
                place = getattr(condition, "place", None) or loop.place
                return Gap.at(place, "this line can end the training loop early")
        return None

    def at(self, epoch: int, batch: int) -> tuple[float | Gap, float | None, Any]:
        """Give the rate, the momentum and the turns of their formulas at one batch of an epoch.

        An unknown rate is a Gap, and an unknown momentum is None. The turns are the sides taken at
        each condition: between two points with equal turns, the formulas have no kink or jump.
        """
        solver = self._make_solver(epoch, batch)
        lr = solver.solve(self._lr)
        momentum = solver.solve(self._momentum)
        if isinstance(lr, int):  # it may be too large for a float
            lr = compute(float, [lr], self._loop.step.place)
        if not isinstance(lr, float):
            lr = Gap.of(lr, "the rate", self._loop.step.place)
        if not isinstance(momentum, int | float):
            momentum = None
        return lr, momentum, solver.list_turns()

    def tabulate(self, counts: Sequence[int]) -> tuple[NDArray[Any], NDArray[Any] | None] | Gap:
        """Give the rate and the momentum at each iteration, for epochs of the lengths `counts`.

        The momentum is None unless all of it is known. If any rate is not known, give why.
        """
        if sum(counts) > limits.FOLLOWED_ITERATIONS:
            most = format_count(limits.FOLLOWED_ITERATIONS, "iteration")
            return Gap(f"lrviz follows a fork's own schedule for {most} at most")
        import numpy as np

        epochs = np.repeat(np.arange(len(counts), dtype=float), counts)
        epoch_starts = np.cumsum(counts) - counts
        batches = np.arange(len(epochs), dtype=float) - np.repeat(epoch_starts, counts)
        lr, momentum = self._solve_formulas(epochs, batches)
        has_holes = np.isnan(lr).any() or (self._momentum is not None and np.isnan(momentum).any())
        if has_holes and not self._loop.rounds:
            lr, momentum = self._step_through(counts, lr, momentum)
        unknown_iterations = np.flatnonzero(~np.isfinite(lr))
        if len(unknown_iterations):
            first = unknown_iterations[0]
            rate, _, _ = self.at(int(epochs[first]), int(batches[first]))
            return rate if isinstance(rate, Gap) else Gap.at(self._loop.step.place, _NOT_A_NUMBER)
        if not np.isfinite(momentum).all():
            return lr, None
        return lr, momentum

    def _solve_formulas(
        self, epochs: NDArray[Any], batches: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Give the rate and the momentum at each (epoch, batch), or NaN where no formula does."""
        import numpy as np

        from lrviz.workspace.tracing.arrays import ArraySolver

        lr = np.empty(len(epochs))
        momentum = np.empty(len(epochs))
        for start in range(0, len(epochs), _CHUNK):
            part = slice(start, start + _CHUNK)
            bound = {self._loop.epochs.round: epochs[part], self._loop.batches.round: batches[part]}
            solver = ArraySolver(bound)
            lr[part] = solver.solve(self._lr)
            momentum[part] = solver.solve(self._momentum)
        return lr, momentum

    def find_causes(self, points: Sequence[tuple[int, int]]) -> list[dict[str, Any]]:
        """For each (epoch, batch), give the config's keys that bear on the rate there.

        Each key comes with its value. A key bears on the rate if a small change to it moves the
        rate.
        """
        import numpy as np

        from lrviz.workspace.tracing.arrays import ArraySolver

        rounds = self._loop.epochs.round, self._loop.batches.round
        bound = dict(zip(rounds, np.array(points, dtype=float).T, strict=True))
        usual = ArraySolver(bound).solve(self._lr)
        causes: list[dict[str, Any]] = [{} for _ in points]
        for key in self._loop.rate_inputs:
            value = self._read_input(key)
            if type(value) not in (int, float, list, tuple):
                continue
            solver = Solver(self._read_input, {**self._bound, **self._nudge(key, value)})
            nudged = ArraySolver(bound).solve(solver.solve(self._loop.step.value["lr"]))
            # An unknown rate is unequal to any, so each key may bear on it.
            for index in np.flatnonzero(np.broadcast_to(nudged != usual, len(points))):
                causes[index][name_keys([key])[0]] = value
        return causes

    def _nudge(self, key: Key, value: Any) -> dict[Term, Any]:
        """Map each input of the rate that stands for `key` to a little more than its `value`."""
        inputs = (term for term in walk_terms(self._loop.step.value["lr"]) if type(term) is Input)
        return {term: _raise_a_little(value) for term in inputs if term.name == key}

    def _step_through(self, counts: Sequence[int], *tables: NDArray[Any]) -> list[NDArray[Any]]:
        """Fill the NaNs in the tables of rate and momentum, by going through each iteration.

        Such values depend on all iterations before, as under gradient accumulation. `counts` has
        the length of each epoch.
        """
        import numpy as np

        from lrviz.workspace.tracing.recurrences import NestedLoops

        step = self._loop.step
        values = step.value["lr"], step.value["momentum"]
        loops = NestedLoops(step.loops, values, self._read_input, self._bound)
        pairs = zip(tables, loops.tabulate(counts), strict=True)
        return [np.where(np.isnan(table), stepped, table) for table, stepped in pairs]

    def _make_solver(self, epoch: int, batch: int) -> Solver:
        """Make a solver in which the counters of the two loops are `epoch` and `batch`.

        The config's values are already in the formulas, so any other input is unknown, which is
        NaN.
        """
        rounds = {self._loop.epochs.round: epoch, self._loop.batches.round: batch}
        return Solver(lambda name: math.nan, rounds)
