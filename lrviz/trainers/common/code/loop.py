"""A script's own training loop over torch's optimizers: its length, and the rate at each step."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lrviz.workspace.tracing.objects import Foreign, Section
from lrviz.workspace.tracing.run import Event
from lrviz.workspace.tracing.sections import Key
from lrviz.workspace.tracing.solving import Solver, compute
from lrviz.workspace.tracing.terms import (
    Error,
    Input,
    Place,
    Term,
    Unknown,
    Variable,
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
    """A loop over batches inside a loop over epochs, in terms of the trace's inputs."""

    def __init__(self, step: Event, trace: Trace):
        self.step = step
        self.epochs, self.batches = step.loops
        sizing = set(terms_in(self.batches.count))
        loaders = (event.value for event in trace.find("loader"))
        self.loader = next((each for each in loaders if _is_among(each["batches"], sizing)), None)
        variables = (term for term in sizing if isinstance(term, Variable))
        self.sizes = [each for each in variables if isinstance(each.about, Unknown)]
        roots = (step.value["lr"], step.value["momentum"], self.epochs.count, self.batches.count)
        ends = (self.epochs.early_exit, self.batches.early_exit)
        inputs = (term.name for term in terms_in(*roots, *ends) if isinstance(term, Input))
        self.inputs = list(dict.fromkeys(inputs))

    @property
    def keys(self) -> list[str]:
        """The config's keys whose values the schedule is made of."""
        return _name_keys(self.inputs)

    @property
    def rate_keys(self) -> list[str]:
        """Those of them that shape the rate, beside the run's length."""
        sizing = set(terms_in(self.epochs.count, self.batches.count))
        own = (term for term in terms_in(self.step.value["lr"]) if term not in sizing)
        return _name_keys(term.name for term in own if isinstance(term, Input))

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


def _name_keys(inputs: Iterable[Hashable]) -> list[str]:
    """The item of a list goes by the list's name."""
    paths = (each.path for each in inputs if isinstance(each, Key))
    names = (".".join(name for name in path if not name.isdecimal()) for path in paths)
    return list(dict.fromkeys(names))


def find_loop(trace: Trace) -> TrainingLoop | Gap | None:
    """Find where a script steps its optimizer. None if lrviz has seen no step at all."""
    steps = [event for event in trace.find("step") if not event.is_fallback]
    if not steps:
        return None
    first = steps[0]
    if len(first.loops) != 2:
        sentence = "lrviz follows only a loop over batches inside a loop over epochs"
        return Gap.at(first.loops[0].place if first.loops else first.place, sentence)
    for other in steps[1:]:
        if other.loops != first.loops:
            return Gap.at(other.place, "the script trains in more than one loop")
        if other.value["optimizer"] is not first.value["optimizer"]:
            if not is_same(other.value["lr"], first.value["lr"]):
                return Gap.at(other.place, "the script steps a second optimizer, with its own rate")
        elif not is_same(other.value["lr"], first.value["lr"]):
            return Gap.at(other.place, "the script steps its optimizer twice, at different rates")
    loop = TrainingLoop(first, trace)
    if len(loop.sizes) > 1:
        return Gap.at(loop.batches.place, "the length of an epoch depends on several datasets")
    return loop


class Rates:
    """A loop with numbers for its inputs. It takes the round of each loop, counted from 0."""

    def __init__(self, loop: TrainingLoop, read_input: ReadInput, samples: int):
        self._loop = loop
        solver = Solver(read_input, dict.fromkeys(loop.sizes, samples))
        self._epochs = solver.solve(loop.epochs.count)
        self._batches = solver.solve(loop.batches.count)
        self._lr = solver.solve(loop.step.value["lr"])
        self._momentum = solver.solve(loop.step.value["momentum"])
        self._exits = [(each, solver.solve(each.early_exit)) for each in loop.step.loops]
        self.is_adam = loop.step.value["is_adam"] is True
        self.place = str(loop.step.place)
        self.matches: dict[Hashable, bool] = {}  # by schedule, since an audit asks many times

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
        import numpy as np

        from lrviz.workspace.tracing.arrays import solve_arrays

        epochs = np.repeat(np.arange(len(counts), dtype=float), counts)
        batches = np.arange(len(epochs), dtype=float) - np.repeat(
            np.cumsum(counts) - counts, counts
        )
        lr, momentum = np.empty(len(epochs)), np.empty(len(epochs))
        for start in range(0, len(epochs), _CHUNK):
            part = slice(start, start + _CHUNK)
            bound = {self._loop.epochs.round: epochs[part], self._loop.batches.round: batches[part]}
            lr[part] = solve_arrays(self._lr, bound)
            momentum[part] = solve_arrays(self._momentum, bound)
        for t in np.flatnonzero(~np.isfinite(lr))[:1]:
            rate = self.at(int(epochs[t]), int(batches[t]))[0]
            return rate if isinstance(rate, Gap) else Gap.at(self._loop.step.place, _NOT_A_NUMBER)
        return lr, momentum if np.isfinite(momentum).all() else None

    def _solver(self, epoch: int, batch: int) -> Solver:
        rounds = {self._loop.epochs.round: epoch, self._loop.batches.round: batch}
        return Solver(lambda name: math.nan, rounds)
