"""One quantity over a run. Nothing here visits every iteration unless it is asked for them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

from lrviz.schedule.shapes import Constant, Shape
from lrviz.words import format_rate

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# A run that turns more often than this is searched at evenly spread turns.
_MOST_TURNS = 20_000
# The phases that mean the same under every trainer. An overrun lies past the schedule's end.
WARM_UP, OVERRUN = "warm-up", "overrun"


class Goal(NamedTuple):
    """The value that a phase heads for. Its last iteration may come a step before it."""

    formula: str  # "low_lr / 1e4"
    value: float

    def origin(self, reached: float) -> str:
        if format_rate(reached) == format_rate(self.value):
            return f"= {self.formula}"
        return f"heading for {self.formula} = {format_rate(self.value)}"


class Phase(NamedTuple):
    """The iterations `start` to `stop - 1`, which follow one shape."""

    name: str
    start: int
    stop: int
    shape: Shape
    keys: str = ""  # the config keys that set it
    first: str = ""  # where its first value comes from: "= LR / DIV_FACTOR"
    last: str | Goal = ""  # and its last

    def at(self, t: int) -> float:
        return float(self.shape.at(t))

    def origin(self, t: int) -> str:
        if t == self.start or isinstance(self.shape, Constant):
            return self.first
        if t != self.stop - 1:
            return ""
        return self.last.origin(self.at(t)) if isinstance(self.last, Goal) else self.last

    def bends(self) -> list[int]:
        """Iterations between which the phase only rises or only falls."""
        turns = thinned(self.shape.turns(self.start, self.stop), _MOST_TURNS)
        return sorted({self.start, *turns, self.stop - 1})

    def within(self, start: int, stop: int) -> Phase:
        keeps_first = start <= self.start or isinstance(self.shape, Constant)
        return self._replace(
            start=max(start, self.start),
            stop=min(stop, self.stop),
            first=self.first if keeps_first else "",
            last=self.last if stop >= self.stop else "",
        )


class Stage(NamedTuple):
    """Neighbouring phases of one name, as people are shown them."""

    name: str
    start: int
    stop: int
    keys: str


@dataclass(frozen=True)
class Curve:
    phases: tuple[Phase, ...]

    @classmethod
    def of(cls, phases: Iterable[Phase], start: int, stop: int) -> Curve:
        """The parts of gapless, ordered phases that lie in `start` to `stop - 1`."""
        parts = (phase.within(start, stop) for phase in phases)
        return cls(tuple(part for part in parts if part.start < part.stop))

    @classmethod
    def constant(cls, value: float, start: int, stop: int, keys: str = "") -> Curve:
        return cls.of([Phase("constant", start, stop, Constant(value), keys)], start, stop)

    @property
    def start(self) -> int:
        return self.phases[0].start

    @property
    def stop(self) -> int:
        return self.phases[-1].stop

    def within(self, start: int, stop: int) -> Curve:
        return Curve.of(self.phases, start, stop)

    def phase_at(self, t: int) -> Phase:
        return self.phases[self._index(t)]

    def at(self, t: int) -> float:
        return self.phase_at(t).at(t)

    def sample(self, iterations: NDArray[np.int64]) -> NDArray[np.float64]:
        """The values at sorted iterations of the run."""
        import numpy as np

        values = np.full(len(iterations), np.nan)
        if len(iterations):
            touched = self.phases[self._index(iterations[0]) : self._index(iterations[-1]) + 1]
            for phase in touched:
                part = slice(*iterations.searchsorted([phase.start, phase.stop]))
                values[part] = phase.shape.at(iterations[part])
        return values

    def corners(self) -> Iterator[tuple[int, float]]:
        """(iteration, value) wherever the curve can be highest or lowest."""
        return ((t, phase.at(t)) for phase in self.phases for t in phase.bends())

    def bounds(self) -> tuple[float, float]:
        values = [value for _, value in self.corners()]
        return min(values), max(values)

    def peak(self) -> int:
        """The iteration at which the highest value is first reached."""
        corners = list(self.corners())
        top = max(range(len(corners)), key=lambda index: corners[index][1])
        at, highest = corners[top]
        climb = range(corners[top - 1][0] + 1 if top else at, at)
        return climb.start + bisect_left(climb, highest, key=self.at)

    def stages(self) -> list[Stage]:
        groups = (list(group) for _, group in groupby(self.phases, lambda phase: phase.name))
        return [Stage(g[0].name, g[0].start, g[-1].stop, g[0].keys) for g in groups]

    def drops(self) -> list[int]:
        """The iterations at which one constant value gives way to a lower one."""
        return [
            after.start
            for before, after in pairwise(self.phases)
            if isinstance(before.shape, Constant)
            and isinstance(after.shape, Constant)
            and after.shape.value < before.shape.value
        ]

    def _index(self, t: int) -> int:
        return max(0, bisect_right(self.phases, t, key=lambda phase: phase.start) - 1)


def thinned(items: Sequence[int], most: int) -> Sequence[int]:
    # An odd stride keeps both the crests and the troughs of a wave.
    return items[:: len(items) // most | 1]
