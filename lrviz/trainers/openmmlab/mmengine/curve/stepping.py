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
_FEW_PHASES = 500
_MOST_PHASES = 4_000
_DENSE = 50  # iterations for each phase
_CROWD = 8  # more schedulers than this at once make one table, and no phase for each event
_SHORT = 40_000  # so many ticks take less time than numpy takes to load
_CHUNK = 1 << 14

# Gives the values of the iterations from a start to a stop, given the value before them.
_Filler = Callable[[float, int, int], "array[float]"]


class Track(NamedTuple):
    """A scheduler and when it acts."""

    position: int  # in the config's list
    scheduler: Scheduler
    by_epoch: bool
    first: int  # the count of epochs or iterations at its tick 0
    ticks: int


class _Mover(NamedTuple):
    """A scheduler that changes the value on each of its ticks, from `tick` on."""

    track: Track
    tick: int
    glide: Glide


class _Labelled(NamedTuple):
    """A scheduler's labels for the phase that starts at one of its ticks."""

    labels: PhaseLabels
    track: Track
    tick: int


@dataclass
class Breakdown(Exception):
    """A scheduler raises an error on the way to an iteration."""

    track: Track
    iteration: int
    cause: Exception


class TooIntricate(Exception):
    """The curve would need a table of more than MOST_TABULATED iterations."""


@dataclass(frozen=True)
class _Glided(Shape):
    """A scheduler's closed form as a shape over the run's epochs or iterations."""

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
    """Steps one value of the optimizer through all the schedulers that edit it."""

    tracks: Sequence[Track]
    epochs: Epochs
    base: float  # the value before any scheduler touched it
    _tabulated: int = field(default=0, init=False)  # iterations that have gone into tables

    @cached_property
    def _in_step_order(self) -> list[Track]:
        """The schedulers that are stepped after a batch, then those stepped after an epoch."""
        return sorted(self.tracks, key=lambda track: track.by_epoch)

    def curve(self, start: int, stop: int, value: float) -> Curve:
        """Build the curve of the iterations `start` to `stop - 1`. The first has `value`."""
        phases: list[Phase] = []
        iteration = start
        while iteration < stop:
            most_phases = min(_MOST_PHASES, max(_FEW_PHASES, (iteration - start) // _DENSE))
            if len(phases) > most_phases:
                rest = self._tabulate(value, iteration, stop, self._fill_by_stepping)
                return Curve((*phases, Phase("and so on", iteration, stop, rest)))
            phase = self._build_phase(value, iteration, stop)
            if phases and isinstance(phase.shape, Constant) and phases[-1].shape == phase.shape:
                phase = phases.pop()._replace(stop=phase.stop)
            phases.append(phase)
            iteration = phase.stop
            if iteration < stop:
                value = self.step(phase.at(iteration - 1), iteration)
        return Curve(tuple(phases))

    def step(self, value: float, iteration: int) -> float:
        """Give the value at an iteration, given the one before. Raise Breakdown on a crash."""
        epoch, batch_in_epoch = divmod(iteration + self.epochs.shift, self.epochs.length)
        # Iteration 0 has the ticks of the schedulers' construction, in the config's order.
        for track in self._in_step_order if iteration else self.tracks:
            if track.by_epoch and batch_in_epoch:
                break
            tick = (epoch if track.by_epoch else iteration) - track.first
            if 0 <= tick < track.ticks:
                try:
                    value = track.scheduler.apply_tick(value, tick)
                except (ArithmeticError, ValueError) as error:
                    raise Breakdown(track, iteration, error) from None
        return value

    def _find_tick(self, track: Track, iteration: int) -> int:
        """Give a scheduler's latest tick at an iteration: negative before it begins."""
        return int(self.epochs.of(iteration) if track.by_epoch else iteration) - track.first

    def _find_iteration(self, track: Track, tick: int) -> int:
        """Give the first iteration that a scheduler's tick has an effect on."""
        return self.epochs.start_of(track.first + tick) if track.by_epoch else track.first + tick

    def _list_active(self, iteration: int) -> Iterator[tuple[Track, int]]:
        """Give each scheduler that has begun and not ended at an iteration, with its tick."""
        for track in self.tracks:
            tick = self._find_tick(track, iteration)
            if 0 <= tick < track.ticks:
                yield track, tick

    def _find_next_event(self, track: Track, iteration: int) -> float:
        """Find the next iteration at which a scheduler begins, jumps, turns or ends; else inf."""
        tick = self._find_tick(track, iteration)
        if tick >= track.ticks:
            return math.inf
        if tick < 0:
            return self._find_iteration(track, 0)
        events = [track.ticks, *map(math.ceil, track.scheduler.list_events(tick))]
        return self._find_iteration(track, min(event for event in events if event > tick))

    def _build_phase(self, value: float, start: int, stop: int) -> Phase:
        """Build the phase that has `value` at `start`, and lasts to the next event or `stop`."""
        is_crowded = len(list(self._list_active(start))) > _CROWD
        if is_crowded and stop - start <= MOST_TABULATED - self._tabulated:
            table = self._tabulate(value, start, stop, self._fill_by_scanning)
            return Phase("overlap", start, stop, table)
        end, shape = self._find_shape(value, start, stop)
        labels = self._label_phase(value, start, end)
        return Phase(labels.name, start, end, shape, labels.keys, labels.first, labels.last)

    def _find_shape(self, value: float, start: int, stop: int) -> tuple[int, Shape]:
        """Find the iteration up to which one shape gives the value from `start`, and that shape."""
        end = int(min([stop, *(self._find_next_event(track, start) for track in self.tracks)]))
        movers = self._list_movers(start, end)
        if len(movers) > 1 and any(mover.track.by_epoch for mover in movers):
            end = self.epochs.start_of(self.epochs.of(start) + 1)
            movers = self._list_movers(start, end)
        if not movers:
            return end, Constant(value)
        if len(movers) == 1:
            return self._follow_mover(movers[0], value, start, end)
        is_short = (end - start) * len(self.tracks) <= _SHORT
        fill = self._fill_by_stepping if is_short else self._fill_by_scanning
        return end, self._tabulate(value, start, end, fill)

    def _follow_mover(self, mover: _Mover, value: float, start: int, end: int) -> tuple[int, Shape]:
        """Give the end and the shape of a stretch in which one scheduler alone moves the value.

        Where its closed form does not hold, the stretch lasts only to its next tick.
        """
        track = mover.track
        one_tick = self._find_iteration(track, mover.tick + 1), Constant(value)
        try:
            shape: Shape = _Glided(mover.glide, value, mover.tick, track.first)
            if track.by_epoch:
                shape = Stairs(shape, self.epochs.length, self.epochs.shift)
            if shape.at(start) != value:  # another scheduler's edit, which the next tick overwrites
                return one_tick
            is_flat = math.isclose(shape.at(end - 1), value, rel_tol=1e-15)
            return end, Constant(value) if is_flat else shape
        except ZeroDivisionError:
            # Taken one tick at a time, the error shows where the trainer meets it.
            return one_tick
        except OverflowError as error:
            raise Breakdown(track, end - 1, error) from None

    def _list_movers(self, start: int, end: int) -> list[_Mover]:
        """List the schedulers that tick again between `start` and `end`, and change the value."""
        movers = []
        for track, tick in self._list_active(start):
            if self._find_tick(track, end - 1) <= tick:
                continue
            if glide := track.scheduler.find_glide(tick):
                movers.append(_Mover(track, tick, glide))
        return movers

    def _tabulate(self, value: float, start: int, stop: int, fill: _Filler) -> ValueTable:
        """Compute the value of each iteration from `start`, which has `value`, to `stop - 1`."""
        self._tabulated += stop - start
        if self._tabulated > MOST_TABULATED:
            raise TooIntricate
        values = array("d", [value])
        for chunk_start in range(start + 1, stop, _CHUNK):
            values += fill(values[-1], chunk_start, min(chunk_start + _CHUNK, stop))
        return ValueTable(start, values)

    def _fill_by_stepping(self, value: float, start: int, stop: int) -> array[float]:
        """Step to the values of the iterations `start` to `stop - 1`, given the one before."""
        values = array("d")
        for iteration in range(start, stop):
            value = self.step(value, iteration)
            values.append(value)
        return values

    def _fill_by_scanning(self, value: float, start: int, stop: int) -> array[float]:
        """Compute the values of `start` to `stop - 1` with numpy, given the one before.

        Each iteration maps x to slope·x + offset. A prefix scan composes those maps.
        """
        import numpy as np

        # What each iteration makes of x = 1, in the first row, and of x = 0.
        images = np.repeat([[1.0], [0.0]], stop - start, axis=1)
        try:
            with np.errstate(all="raise", under="ignore"):
                for track in self._in_step_order:
                    self._apply_to_columns(track, images, start, stop)
                slopes = images[0] - images[1]
                offsets = images[1]
                for power in range(len(slopes).bit_length()):
                    stride = 1 << power
                    offsets[stride:] += slopes[stride:] * offsets[:-stride]
                    slopes[stride:] = slopes[stride:] * slopes[:-stride]
                return array("d", (slopes * value + offsets).tobytes())
        except (ArithmeticError, ValueError):
            # Stepping meets the error where the trainer does.
            return self._fill_by_stepping(value, start, stop)

    def _apply_to_columns(self, track: Track, images: Any, start: int, stop: int) -> None:
        """Apply one scheduler's ticks in place to an array with a column for each iteration."""
        import numpy as np

        iteration = start - 1
        while iteration < stop:
            tick = self._find_tick(track, iteration)
            event = int(min(stop, self._find_next_event(track, iteration)))
            glide = track.scheduler.find_glide(tick) if 0 <= tick < track.ticks else None
            if glide:  # all ticks before the event at once
                ticks = np.arange(tick + 1, self._find_tick(track, event - 1) + 1)
                stride = self.epochs.length if track.by_epoch else 1
                first_column = self._find_iteration(track, tick + 1) - start
                columns = images[:, first_column : event - start : stride]
                columns[:] = glide.move(columns, ticks - 1, ticks)
            iteration = event
            tick = self._find_tick(track, event)
            if event < stop and tick < track.ticks:
                column = images[:, event - start]
                column[:] = [track.scheduler.apply_tick(value, tick) for value in column.tolist()]

    def _label_phase(self, value: float, start: int, end: int) -> PhaseLabels:
        """Label a phase after the scheduler that shapes it most.

        That is a warm-up, or else one that moves the value, or else the first that has a label.
        """
        labelled = []
        for track, tick in self._list_active(start):
            if labels := track.scheduler.label_phase(value, tick):
                labelled.append(_Labelled(labels, track, tick))
        at_base = "= lr" if math.isclose(value, self.base) else ""
        if not labelled:
            return PhaseLabels("base rate", "lr", at_base) if at_base else PhaseLabels("hold", "")
        warming = [each for each in labelled if each.labels.name == WARM_UP]
        moving = [each for each in labelled if each.track.scheduler.find_glide(each.tick)]
        labels, track, tick = (warming or moving or labelled)[0]
        starts_here = tick == 0 or not moving
        ends_here = self._find_next_event(track, start) <= end and len(moving) == 1
        return PhaseLabels(
            name=labels.name,
            keys=labels.keys,
            first=at_base or (labels.first if starts_here else ""),
            last=labels.last if ends_here else "",
        )
