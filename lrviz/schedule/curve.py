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
WARM_UP = "warm-up"
OVERRUN = "overrun"


class Goal(NamedTuple):
    """The value that a phase heads for. Its last iteration may come a step before it."""

    formula: str  # "low_lr / 1e4"
    value: float

    def origin(self, reached: float) -> str:
        """Explain the value that a phase has `reached`: it equals the goal, or heads for it."""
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
        """Say where the value at iteration `t` comes from, such as "= LR".

        That is known only at the phase's two ends, or all along a constant. Elsewhere it is empty.
        """
        if t == self.start or isinstance(self.shape, Constant):
            return self.first
        if t != self.stop - 1:
            return ""
        return self.last.origin(self.at(t)) if isinstance(self.last, Goal) else self.last

    def bends(self) -> list[int]:
        """List the iterations between which the phase only rises or only falls, and its ends."""
        turns = thin_out(self.shape.turns(self.start, self.stop), _MOST_TURNS)
        return sorted({self.start, *turns, self.stop - 1})

    def within(self, start: int, stop: int) -> Phase:
        """Cut the phase to the iterations `start` to `stop - 1`.

        An end that is cut off loses the text that explains its value.
        """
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
    """One quantity, such as the rate, over a run: phases in order and without gaps."""

    phases: tuple[Phase, ...]

    @classmethod
    def of(cls, phases: Iterable[Phase], start: int, stop: int) -> Curve:
        """Make a curve of the parts of gapless, ordered phases in `start` to `stop - 1`."""
        parts = (phase.within(start, stop) for phase in phases)
        return cls(tuple(part for part in parts if part.start < part.stop))

    @classmethod
    def constant(cls, value: float, start: int, stop: int, keys: str = "") -> Curve:
        """Make a curve that stays at one value. `keys` names the config keys that set it."""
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
        return self.phases[self._find_phase_index(t)]

    def at(self, t: int) -> float:
        return self.phase_at(t).at(t)

    def sample(self, iterations: NDArray[np.int64]) -> NDArray[np.float64]:
        """Compute the values at sorted iterations. One that lies outside the curve gives NaN."""
        import numpy as np

        values = np.full(len(iterations), np.nan)
        if len(iterations):
            first = self._find_phase_index(iterations[0])
            last = self._find_phase_index(iterations[-1])
            for phase in self.phases[first : last + 1]:
                part = slice(*iterations.searchsorted([phase.start, phase.stop]))
                values[part] = phase.shape.at(iterations[part])
        return values

    def corners(self) -> Iterator[tuple[int, float]]:
        """Yield (iteration, value) wherever the curve can be highest or lowest."""
        return ((t, phase.at(t)) for phase in self.phases for t in phase.bends())

    def bounds(self) -> tuple[float, float]:
        """Return the lowest and the highest value."""
        values = [value for _, value in self.corners()]
        return min(values), max(values)

    def peak(self) -> int:
        """Return the iteration at which the highest value is first reached."""
        iterations, values = zip(*self.corners(), strict=True)
        highest = max(values)
        index = values.index(highest)
        top: int = iterations[index]
        if index == 0:
            return top
        # Rounding can bring the highest value about early, on the climb from the corner before.
        climb = range(iterations[index - 1] + 1, top)
        return climb.start + bisect_left(climb, highest, key=self.at)

    def stages(self) -> list[Stage]:
        """Join neighbouring phases of one name into stages."""
        stages = []
        for name, group in groupby(self.phases, lambda phase: phase.name):
            phases = list(group)
            first = phases[0]
            stages.append(
                Stage(name=name, start=first.start, stop=phases[-1].stop, keys=first.keys)
            )
        return stages

    def drops(self) -> list[int]:
        """List the iterations at which one constant value gives way to a lower one."""
        return [
            after.start
            for before, after in pairwise(self.phases)
            if isinstance(before.shape, Constant)
            and isinstance(after.shape, Constant)
            and after.shape.value < before.shape.value
        ]

    def _find_phase_index(self, t: int) -> int:
        """Return the index of the phase that holds iteration `t`, or of the nearest one."""
        return max(0, bisect_right(self.phases, t, key=lambda phase: phase.start) - 1)


def thin_out(items: Sequence[int], most: int) -> Sequence[int]:
    """Pick evenly spaced items, about `most` of them and never more than twice as many."""
    stride = len(items) // most
    if stride % 2 == 0:
        stride += 1  # an odd stride keeps both the crests and the troughs of a wave
    return items[::stride]
