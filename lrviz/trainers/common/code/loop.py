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
    terms_in,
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
        message = f"{place}: {sentence}" if place else sentence
        return cls(message, is_crash)

    @classmethod
    def of(cls, value: Any, needed_by: str, near: Place | None) -> Gap:
        """Explain a value that is not known. `needed_by` is what depends on it: "the rate"."""
        unknown = explain(value) or Unknown("the size of a second dataset", near)
        place = unknown.place or near
        if isinstance(unknown, Error):
            return cls.at(
                place, f"this line raises {unknown.kind} ({unknown.message})", is_crash=True
            )
        return cls.at(place, f"{needed_by} depends on {unknown.what}, which lrviz cannot follow")


class TrainingLoop:
    """A loop over batches and one over epochs, in terms of the trace's inputs."""

    def __init__(self, step: Event, trace: Trace, other_optimizer: Place | None):
        self.step = step
        self.other_optimizer = other_optimizer  # where it steps one with another rate
        sizing = set(terms_in(step.loops[-1].count))
        loaders = (event.value for event in trace.find("loader"))
        self.loader = next((each for each in loaders if _is_among(each["batches"], sizing)), None)
        self.rounds: dict[Term, Term] = {}  # of a single loop, in terms of epoch and batch
        if len(step.loops) == 2:
            self.epochs, self.batches = step.loops
        else:
            self._split_into_epochs(step.loops[0])
        variables = (term for term in sizing if isinstance(term, Variable))
        self.sizes = [each for each in variables if isinstance(each.about, Unknown)]
        roots = (step.value["lr"], step.value["momentum"], self.epochs.count, self.batches.count)
        ends = (self.epochs.early_exit, self.batches.early_exit)
        self.inputs = _list_inputs(*roots, *ends)

    def _split_into_epochs(self, loop: Loop) -> None:
        """Take one pass through the loader as an epoch of a loop over all iterations."""
        place = loop.place
        unknown = Unknown("how this loop divides into epochs", place)
        batches = self.loader["batches"] if self.loader else unknown
        rest = compute(operator.mod, [loop.count, batches], place)
        epochs = compute(operator.floordiv, [loop.count, batches], place)
        count = rest if isinstance(rest, Unknown) else choose(rest, unknown, epochs, place)
        self.epochs = Loop(count, None, place)
        self.epochs.early_exit = loop.early_exit
        self.batches = Loop(batches, loop.source, place)
        done = Operation(operator.mul, (self.epochs.round, batches), place)
        self.rounds[loop.round] = Operation(operator.add, (done, self.batches.round), place)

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
        """Those that shape the rate, beside the run's length."""
        sizing = set(_list_inputs(self.epochs.count, self.batches.count))
        names = _list_inputs(self.step.value["lr"])
        return [name for name in names if isinstance(name, Key) and name not in sizing]

    @property
    def data_sections(self) -> set[str]:
        """The top-level sections of the config that its dataset was made from."""
        dataset = self.sizes[0].about if self.sizes else None
        call = dataset.call if isinstance(dataset, Foreign) else None
        given = [*call.arguments, *call.keywords.values()] if call else []
        paths = [each.path for each in given if isinstance(each, Section)]
        names = (term.name for term in terms_in(*given) if isinstance(term, Input))
        paths += [name.path for name in names if isinstance(name, Key)]
        return {path[0] for path in paths if path}


def _is_among(value: Any, terms: set[Term]) -> bool:
    return isinstance(value, Term) and value in terms


def name_keys(inputs: Iterable[Hashable]) -> list[str]:
    """The item of a list goes by the list's name."""
    paths = (each.path for each in inputs if isinstance(each, Key))
    names = (".".join(name for name in path if not name.isdecimal()) for path in paths)
    return list(dict.fromkeys(names))


def _list_inputs(*values: Any) -> list[Hashable]:
    return list(dict.fromkeys(term.name for term in terms_in(*values) if isinstance(term, Input)))


def find_loop(trace: Trace, rate_key: str = "") -> TrainingLoop | Gap | None:
    """Find where a script steps the optimizer that takes its rate from this key of the config.

    None if lrviz has seen no step at all.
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
        if _are_exclusive(first, other):
            return Gap.at(other.place, "the script steps one of two optimizers, by a condition")
    loop = TrainingLoop(first, trace, rivals[0].place if rivals else None)
    if len(loop.sizes) > 1:
        return Gap.at(loop.batches.place, "the length of an epoch depends on several datasets")
    return loop


def _select_steps(steps: list[Event], rate_key: str) -> list[Event]:
    """Leave out the optimizers that belong to other sections of the config."""
    if len({step.value["optimizer"] for step in steps}) == 1:
        return steps
    users = (step for step in steps if rate_key in name_keys(_list_inputs(step.value["lr"])))
    optimizers = {step.value["optimizer"] for step in users}
    return [step for step in steps if step.value["optimizer"] in optimizers] or steps


def _are_exclusive(first: Event, other: Event) -> bool:
    """Tell whether the second step may happen instead of the first."""
    shared = {(each.condition, each.holds) for each in other.assumptions}
    return any((each.condition, each.holds) not in shared for each in first.assumptions)


def _raise_a_little(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_raise_a_little, value))
    if type(value) is float:
        return value * 1.01
    return value + 1 if type(value) is int else value


class LoopRates:
    """A loop with numbers for its inputs. It takes the round of each loop, counted from 0."""

    def __init__(self, loop: TrainingLoop, read_input: ReadInput, samples: int):
        self._loop = loop
        self._read_input = read_input
        sizes = dict.fromkeys(loop.sizes, samples)
        rounds = {each: Solver(read_input, sizes).solve(term) for each, term in loop.rounds.items()}
        self._bound: dict[Any, Any] = {**sizes, **rounds}
        solver = Solver(read_input, self._bound)
        self._epochs = solver.solve(loop.epochs.count)
        self._batches = solver.solve(loop.batches.count)
        self._lr = solver.solve(loop.step.value["lr"])
        self._momentum = solver.solve(loop.step.value["momentum"])
        self._exits = [(each, solver.solve(each.early_exit)) for each in loop.step.loops]
        self.is_adam = loop.step.value["is_adam"] is True
        self.place = str(loop.step.place)
        # For callers, since an audit asks the same of many configs.
        self.results: dict[Hashable, Any] = {}

    def count_epochs(self) -> int | Gap:
        if isinstance(self._epochs, Term):
            return Gap.of(self._epochs, "the number of epochs", self._loop.epochs.place)
        return int(self._epochs)

    def count_batches(self, epoch: int) -> int | Gap:
        batches = self._solver(epoch, 0).solve(self._batches)
        if isinstance(batches, Term):
            return Gap.of(batches, "the length of an epoch", self._loop.batches.place)
        return int(batches)

    def find_early_exit(self) -> Gap | None:
        """Find a `break` or a `return` that can cut a loop short."""
        for loop, condition in self._exits:
            if isinstance(condition, Term) or condition:
                place = getattr(condition, "place", None) or loop.place
                return Gap.at(place, "this line can end the training loop early")
        return None

    def at(self, epoch: int, batch: int) -> tuple[float | Gap, float | None, Any]:
        """Give the rate, the momentum, and the turns that their formulas take to get there."""
        solver = self._solver(epoch, batch)
        lr, momentum = solver.solve(self._lr), solver.solve(self._momentum)
        if isinstance(lr, int):  # it may be too large for a float
            lr = compute(float, [lr], self._loop.step.place)
        if not isinstance(lr, float):
            lr = Gap.of(lr, "the rate", self._loop.step.place)
        return lr, momentum if isinstance(momentum, int | float) else None, solver.list_turns()

    def tabulate(self, counts: Sequence[int]) -> tuple[NDArray[Any], NDArray[Any] | None] | Gap:
        """Give the rate and the momentum at each iteration, for epochs of these lengths."""
        if sum(counts) > limits.FOLLOWED_ITERATIONS:
            most = format_count(limits.FOLLOWED_ITERATIONS, "iteration")
            return Gap(f"lrviz follows a fork's own schedule for {most} at most")
        import numpy as np

        from lrviz.workspace.tracing.arrays import ArraySolver

        epochs = np.repeat(np.arange(len(counts), dtype=float), counts)
        batches = np.arange(len(epochs), dtype=float) - np.repeat(
            np.cumsum(counts) - counts, counts
        )
        lr, momentum = np.empty(len(epochs)), np.empty(len(epochs))
        for start in range(0, len(epochs), _CHUNK):
            part = slice(start, start + _CHUNK)
            bound = {self._loop.epochs.round: epochs[part], self._loop.batches.round: batches[part]}
            solver = ArraySolver(bound)
            lr[part] = solver.solve(self._lr)
            momentum[part] = solver.solve(self._momentum)
        has_holes = np.isnan(lr).any() or (self._momentum is not None and np.isnan(momentum).any())
        if has_holes and not self._loop.rounds:
            lr, momentum = self._step_through(counts, lr, momentum)
        for t in np.flatnonzero(~np.isfinite(lr))[:1]:
            rate = self.at(int(epochs[t]), int(batches[t]))[0]
            return rate if isinstance(rate, Gap) else Gap.at(self._loop.step.place, _NOT_A_NUMBER)
        return lr, momentum if np.isfinite(momentum).all() else None

    def find_causes(self, points: Sequence[tuple[int, int]]) -> list[dict[str, Any]]:
        """For each (epoch, batch), find the keys whose values bear on the rate there."""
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
        inputs = (each for each in terms_in(self._loop.step.value["lr"]) if type(each) is Input)
        return {each: _raise_a_little(value) for each in inputs if each.name == key}

    def _step_through(self, counts: Sequence[int], *tables: NDArray[Any]) -> list[NDArray[Any]]:
        """Fill in the values that depend on all iterations before, as under accumulation."""
        import numpy as np

        from lrviz.workspace.tracing.recurrences import NestedLoops

        step = self._loop.step
        values = step.value["lr"], step.value["momentum"]
        loops = NestedLoops(step.loops, values, self._read_input, self._bound)
        pairs = zip(tables, loops.tabulate(counts), strict=True)
        return [np.where(np.isnan(table), stepped, table) for table, stepped in pairs]

    def _solver(self, epoch: int, batch: int) -> Solver:
        rounds = {self._loop.epochs.round: epoch, self._loop.batches.round: batch}
        return Solver(lambda name: math.nan, rounds)
