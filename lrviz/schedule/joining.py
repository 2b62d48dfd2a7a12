"""Joins the launches of a run that was resumed into one schedule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lrviz.schedule.curve import Curve
from lrviz.schedule.shapes import Constant, Shape
from lrviz.schedule.timeline import Epochs, Schedule


@dataclass(frozen=True)
class Delayed(Shape):
    """Another shape, `delay` iterations later."""

    shape: Shape
    delay: int

    def at(self, t: Any) -> Any:
        return self.shape.at(t - self.delay)

    def turns(self, start: int, stop: int) -> Sequence[int]:
        return [t + self.delay for t in self.shape.turns(start - self.delay, stop - self.delay)]

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        return [t + self.delay for t in self.shape.jumps(start - self.delay, stop - self.delay)]


def join(first: Schedule, second: Schedule) -> Schedule:
    """Return `first` followed by `second`, with the curves that both have.

    The iterations count on without a break. Some trainers count anew when the batch changes.
    """
    delay = first.stop - second.start

    def join_curves(before: Curve, after: Curve) -> Curve:
        return Curve((*before.phases, *_delay(after, delay).phases))

    def join_if_both(before: Curve | None, after: Curve | None) -> Curve | None:
        return join_curves(before, after) if before and after else None

    epochs = Epochs(second.epochs.length, second.epochs.shift - delay)
    if epochs != first.epochs:
        epochs = epochs._replace(earlier=first.epochs, since=first.stop)
    shared_groups = [name for name in second.groups if name in first.groups]
    return replace(
        second,
        lr=join_curves(first.lr, second.lr),
        momentum=join_if_both(first.momentum, second.momentum),
        weight_decay=join_if_both(first.weight_decay, second.weight_decay),
        groups={
            name: join_curves(first.groups[name], second.groups[name]) for name in shared_groups
        },
        epochs=epochs,
        by_epoch=first.by_epoch and second.by_epoch,
    )


def _delay(curve: Curve, delay: int) -> Curve:
    """Shift a curve to `delay` iterations later."""
    if not delay:
        return curve
    phases = []
    for phase in curve.phases:
        # A constant stays one, since the steps of a decay are found by that type.
        shape = phase.shape if isinstance(phase.shape, Constant) else Delayed(phase.shape, delay)
        phases.append(
            phase._replace(start=phase.start + delay, stop=phase.stop + delay, shape=shape)
        )
    return Curve(tuple(phases))
