"""A whole run: its curves, its epochs and its key points."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lrviz.schedule.curve import Curve


class Epochs(NamedTuple):
    """Iterations to epochs. `shift` is not 0 after a resume that changed their length."""

    length: int
    shift: int = 0
    # In a run that is joined from several launches, how the iterations before `since` count.
    earlier: Epochs | None = None
    since: int = 0

    def of(self, t: Any) -> Any:
        """Return the number of finished epochs at an iteration, or at an array of them."""
        epoch = (t + self.shift) // self.length
        if self.earlier is None:
            return epoch
        return _choose(t < self.since, self.earlier.of(t), epoch)

    def position(self, t: Any) -> Any:
        """Return iteration `t` in epochs, with the fraction: 2.5 is half way through the third."""
        position = (t + self.shift) / self.length
        if self.earlier is None:
            return position
        return _choose(t < self.since, self.earlier.position(t), position)

    def start_of(self, epoch: int) -> int:
        """Return the first iteration of an epoch, counted from 0."""
        return epoch * self.length - self.shift


def _choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Work as `numpy.where` does, on plain numbers too, without importing numpy."""
    return condition * if_true + (1 - condition) * if_false


class KeyPoint(NamedTuple):
    iteration: int
    epoch: int
    lr: float
    origin: str  # "= LR / DIV_FACTOR", or empty


@dataclass(frozen=True)
class Schedule:
    """The curves of a run, and how its iterations fall into epochs."""

    lr: Curve
    momentum: Curve | None
    epochs: Epochs
    momentum_name: str = "momentum"
    groups: Mapping[str, Curve] = field(default_factory=dict)  # further parameter groups' rates
    by_epoch: bool = True  # False for a loop that counts only iterations
    weight_decay: Curve | None = None  # None where no scheduler moves it
    group_keys: Mapping[str, str] = field(default_factory=dict)  # what makes each group differ

    @property
    def start(self) -> int:
        return self.lr.start

    @property
    def stop(self) -> int:
        return self.lr.stop

    @property
    def iterations(self) -> int:
        return self.stop - self.start

    @property
    def columns(self) -> dict[str, Curve | None]:
        """Every curve by the name of its CSV column."""
        groups = {f"lr_{name}": curve for name, curve in self.groups.items()}
        decay = {"weight_decay": self.weight_decay} if self.weight_decay else {}
        return {"lr": self.lr, "momentum": self.momentum, **groups, **decay}

    def within(self, start: int, stop: int) -> Schedule:
        """Cut every curve to the iterations `start` to `stop - 1`."""
        return replace(
            self,
            lr=self.lr.within(start, stop),
            momentum=self.momentum.within(start, stop) if self.momentum else None,
            weight_decay=self.weight_decay.within(start, stop) if self.weight_decay else None,
            groups={name: curve.within(start, stop) for name, curve in self.groups.items()},
        )

    def point(self, t: int) -> KeyPoint:
        """Return the rate at iteration `t`, with its epoch and where the value comes from."""
        phase = self.lr.phase_at(t)
        return KeyPoint(
            iteration=t, epoch=self.epochs.of(t), lr=phase.at(t), origin=phase.origin(t)
        )

    def key_points(self) -> dict[str, KeyPoint]:
        """Return the first, the highest and the last rate, as low_lr, lr_max and lr_end."""
        iterations = {"low_lr": self.start, "lr_max": self.lr.peak(), "lr_end": self.stop - 1}
        return {name: self.point(t) for name, t in iterations.items()}
