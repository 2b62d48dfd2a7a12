"""Holds one launch's rates against its schedule, in memory that does not grow with them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lrviz.schedule import Schedule
from lrviz.trainers.common.logs import LoggedRates

_KEPT = 1000


class Divergence(NamedTuple):
    iteration: int
    logged: float
    simulated: float | None  # None outside the simulated run
    file: str
    line: int | None
    group: str
    implied: bool  # the log does not print this value here


class ThinnedRates:
    """Every so-manieth rate of a stream, between _KEPT and twice that if it has so many."""

    def __init__(self) -> None:
        self.parts: list[LoggedRates] = []
        self._stride = 1
        self._seen = 0

    def add(self, rates: LoggedRates) -> None:
        self._seen += len(rates.values)
        while self._seen > 2 * _KEPT * self._stride:
            self._stride *= 2
            self.parts = [part.part(np.arange(0, len(part.values), 2)) for part in self.parts]
        if len(rates.values):
            self.parts.append(rates.part(np.arange(0, len(rates.values), self._stride)))

    def __iter__(self) -> Iterator[LoggedRates]:
        return iter(self.parts)


class Tally:
    def __init__(self, schedule: Schedule):
        self.schedule = schedule
        self.checked = self.differing = 0
        self.first: Divergence | None = None
        self.last_differing = -1
        self.reached: int | None = None
        # Each file and group apart, so that a sparse one is not thinned along with a dense one.
        self._samples: dict[tuple[bool, bool, str, str], ThinnedRates] = {}

    def add(self, rates: LoggedRates) -> None:
        if not len(rates.values):
            return
        simulated = rates.simulated(self.schedule)
        agree = rates.agree_with(simulated)
        right, wrong = rates.part(agree), rates.part(~agree)
        for agrees, part in ((True, right), (False, wrong)):
            place = (agrees, rates.implied, rates.file, rates.group)
            self._samples.setdefault(place, ThinnedRates()).add(part)
        self.checked += 0 if rates.implied else len(rates.values)
        self.reached = max(self.reached or 0, int(np.max(rates.iterations)))
        if len(wrong.values):
            self.differing += 0 if rates.implied else len(wrong.values)
            self.last_differing = max(self.last_differing, int(np.max(wrong.iterations)))
            self._note_first(wrong, simulated[~agree])

    def _note_first(self, wrong: LoggedRates, simulated: np.ndarray) -> None:
        at = int(np.argmin(wrong.iterations))
        found = Divergence(
            int(wrong.iterations[at]),
            float(wrong.values[at]),
            None if np.isnan(simulated[at]) else float(simulated[at]),
            wrong.file,
            int(wrong.lines[at]) if len(wrong.lines) else None,
            wrong.group,
            wrong.implied,
        )
        if self.first is None or _rank(found) < _rank(self.first):
            self.first = found

    def sample(self, *, agreeing: bool) -> list[LoggedRates]:
        return [
            r for (agrees, *_), kept in self._samples.items() if agrees == agreeing for r in kept
        ]


def _rank(divergence: Divergence) -> tuple[int, bool]:
    return divergence.iteration, divergence.implied
