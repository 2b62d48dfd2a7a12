"""Composes schedulers as ParamSchedulerHook does, into phases.

All schedulers edit one value: once each when they are built, then after every batch those that
count iterations, and after every epoch those that count epochs, always in the list's order. The
walk takes each event tick by tick, and crosses the stretch to the next in closed form. Only where
several schedulers move the value on every iteration does it need a table.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from lrviz.schedule import WARM_UP, Constant, Curve, Epochs, Phase, Shape, Stairs
from lrviz.schedule.table import ValueTable
from lrviz.trainers.openmmlab.mmengine.curve.schedulers import (
    Glide,
    PhaseLabels,
    Scheduler,
    StepScheduler,
)

MOST_TABULATED = 5_000_000  # iterations
# Events that go on this often are cheaper to step through than to give a phase each.
_FEW_PHASES, _MOST_PHASES, _DENSE = 500, 4_000, 50
_CROWD = 8  # more schedulers than this at once make one table, and no phase for each event
_SHORT = 40_000  # so many ticks take less time than numpy takes to load
_CHUNK = 1 << 14

_Filler = Callable[[float, int, int], "array[float]"]


class Track(NamedTuple):
    """A scheduler and when it acts."""

    position: int  # in the config's list
    scheduler: Scheduler
    by_epoch: bool
    first: int  # the count of epochs or iterations at its tick 0
    ticks: int


@dataclass
class Breakdown(Exception):
    """A scheduler raises an error on the way to an iteration."""

    track: Track
    iteration: int
    cause: Exception


class TooIntricate(Exception):
    pass


@dataclass(frozen=True)
class _Glided(Shape):
    glide: Glide
    value: float
    start: int  # the tick that left `value`
    first: int  # the count at tick 0

    def at(self, t: Any) -> Any:
        return self.glide.move(self.value, self.start, t - self.first)

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        if isinstance(self.glide, StepScheduler) and self.glide.period > 1:
            return Stairs(self, self.glide.period, -self.first).jumps(start, stop)
        return ()


@dataclass
class Walk:
    tracks: Sequence[Track]
    epochs: Epochs
    base: float
    _tabulated: int = field(default=0, init=False)

    @cached_property
    def _ordered(self) -> list[Track]:
        return sorted(self.tracks, key=lambda track: track.by_epoch)

    def curve(self, start: int, stop: int, x: float) -> Curve:
        """The iterations `start` to `stop - 1`, the first of which has the value `x`."""
        phases: list[Phase] = []
        t = start
        while t < stop:
            if len(phases) > min(_MOST_PHASES, max(_FEW_PHASES, (t - start) // _DENSE)):
                rest = self._table(x, t, stop, self._stepped)
                return Curve((*phases, Phase("and so on", t, stop, rest)))
            phase = self._phase(x, t, stop)
            if phases and isinstance(phase.shape, Constant) and phases[-1].shape == phase.shape:
                phase = phases.pop()._replace(stop=phase.stop)
            phases.append(phase)
            t = phase.stop
            if t < stop:
                x = self.step(phase.at(t - 1), t)
        return Curve(tuple(phases))

    def step(self, x: float, t: int) -> float:
        """The value of iteration `t`, given that of the one before."""
        epoch, batches = divmod(t + self.epochs.shift, self.epochs.length)
        for track in self._ordered if t else self.tracks:
            if track.by_epoch and batches:
                break
            if 0 <= (k := (epoch if track.by_epoch else t) - track.first) < track.ticks:
                try:
                    x = track.scheduler.tick(x, k)
                except (ArithmeticError, ValueError) as error:
                    raise Breakdown(track, t, error) from None
        return x

    def _tick(self, track: Track, t: int) -> int:
        return int(self.epochs.of(t) if track.by_epoch else t) - track.first

    def _iteration_of(self, track: Track, k: int) -> int:
        return self.epochs.start_of(track.first + k) if track.by_epoch else track.first + k

    def _acting(self, t: int) -> Iterator[tuple[Track, int]]:
        ticks = ((track, self._tick(track, t)) for track in self.tracks)
        return ((track, k) for track, k in ticks if 0 <= k < track.ticks)

    def _next_event(self, track: Track, t: int) -> float:
        k = self._tick(track, t)
        if k >= track.ticks:
            return math.inf
        events = [track.ticks, *map(math.ceil, track.scheduler.events(k))] if k >= 0 else [0]
        return self._iteration_of(track, min(event for event in events if event > k))

    def _phase(self, x: float, t: int, stop: int) -> Phase:
        if len(list(self._acting(t))) > _CROWD and stop - t <= MOST_TABULATED - self._tabulated:
            return Phase("overlap", t, stop, self._table(x, t, stop, self._scanned))
        end, shape = self._stretch(x, t, stop)
        name, keys, first, last = self._caption(x, t, end)
        return Phase(name, t, end, shape, keys, first, last)

    def _stretch(self, x: float, t: int, stop: int) -> tuple[int, Shape]:
        """Where the stretch from `t` ends, and its shape."""
        end = int(min([stop, *(self._next_event(track, t) for track in self.tracks)]))
        moving = self._moving(t, end)
        if len(moving) > 1 and any(track.by_epoch for track, _, _ in moving):
            end = self.epochs.start_of(self.epochs.of(t) + 1)
            moving = self._moving(t, end)
        if not moving:
            return end, Constant(x)
        if len(moving) > 1:
            is_short = (end - t) * len(self.tracks) <= _SHORT
            return end, self._table(x, t, end, self._stepped if is_short else self._scanned)
        track, k, glide = moving[0]
        try:
            shape: Shape = _Glided(glide, x, k, track.first)
            shape = (
                Stairs(shape, self.epochs.length, self.epochs.shift) if track.by_epoch else shape
            )
            if shape.at(t) != x:  # another scheduler's edit, which the next tick overwrites
                return self._iteration_of(track, k + 1), Constant(x)
            is_flat = math.isclose(shape.at(end - 1), x, rel_tol=1e-15)
            return end, Constant(x) if is_flat else shape
        except ZeroDivisionError:
            # Taken one tick at a time, the error shows where the trainer meets it.
            return self._iteration_of(track, k + 1), Constant(x)
        except OverflowError as error:
            raise Breakdown(track, end - 1, error) from None

    def _moving(self, t: int, end: int) -> list[tuple[Track, int, Glide]]:
        return [
            (track, k, glide)
            for track, k in self._acting(t)
            if self._tick(track, end - 1) > k and (glide := track.scheduler.glide(k))
        ]

    def _table(self, x: float, start: int, stop: int, fill: _Filler) -> ValueTable:
        self._tabulated += stop - start
        if self._tabulated > MOST_TABULATED:
            raise TooIntricate
        values = array("d", [x])
        for t in range(start + 1, stop, _CHUNK):
            values += fill(values[-1], t, min(t + _CHUNK, stop))
        return ValueTable(start, values)

    def _stepped(self, x: float, start: int, stop: int) -> array[float]:
        """The values of `start` to `stop - 1`, given the one before."""
        return array("d", [x := self.step(x, t) for t in range(start, stop)])

    def _scanned(self, x: float, start: int, stop: int) -> array[float]:
        """The same, faster: each iteration maps x to a·x + b, composed in doubling spans."""
        import numpy as np

        images = np.repeat([[1.0], [0.0]], stop - start, axis=1)  # of x = 1 and of x = 0
        try:
            with np.errstate(all="raise", under="ignore"):
                for track in self._ordered:
                    self._map(track, images, start, stop)
                a, b = images[0] - images[1], images[1]
                for span in (1 << power for power in range(len(a).bit_length())):
                    b[span:] += a[span:] * b[:-span]
                    a[span:] = a[span:] * a[:-span]
                return array("d", (a * x + b).tobytes())
        except (ArithmeticError, ValueError):
            return self._stepped(x, start, stop)  # which meets the error where the trainer does

    def _map(self, track: Track, images: Any, start: int, stop: int) -> None:
        """Applies one scheduler's ticks, each to the column of its iteration."""
        import numpy as np

        t = start - 1
        while t < stop:
            k, event = self._tick(track, t), int(min(stop, self._next_event(track, t)))
            if 0 <= k < track.ticks and (glide := track.scheduler.glide(k)):
                ticks = np.arange(k + 1, self._tick(track, event - 1) + 1)
                stride = self.epochs.length if track.by_epoch else 1
                part = images[:, self._iteration_of(track, k + 1) - start : event - start : stride]
                part[:] = glide.move(part, ticks - 1, ticks)
            t, k = event, self._tick(track, event)
            if t < stop and k < track.ticks:
                column = images[:, t - start]
                column[:] = [track.scheduler.tick(x, k) for x in column.tolist()]

    def _caption(self, x: float, t: int, end: int) -> PhaseLabels:
        captions = ((track.scheduler.caption(x, k), track, k) for track, k in self._acting(t))
        named = [(caption, track, k) for caption, track, k in captions if caption]
        at_base = "= lr" if math.isclose(x, self.base) else ""
        if not named:
            return PhaseLabels("base rate", "lr", at_base) if at_base else PhaseLabels("hold", "")
        gliding = [entry for entry in named if entry[1].scheduler.glide(entry[2])]
        caption, track, k = next((n for n in named if n[0].name == WARM_UP), (gliding or named)[0])
        runs_out = self._next_event(track, t) <= end and len(gliding) == 1
        return PhaseLabels(
            caption.name,
            caption.keys,
            at_base or (caption.first if k == 0 or not gliding else ""),
            caption.last if runs_out else "",
        )
