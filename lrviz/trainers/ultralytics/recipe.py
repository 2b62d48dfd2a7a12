"""From the settings to the curves: what `auto` picks, how long the warm-up is, and the phases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lrviz.schedule import Constant, Cosine, Curve, Epochs, Linear, Phase, Schedule, Shape, Stairs
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.releases import Release, during
from lrviz.trainers.ultralytics.vocabulary import ADAMS

CLIFF = 10_000  # optimizer steps, above which auto picks another optimizer
LONG_RATE = 0.01
AUTO_MOMENTUM = 0.9
WARMUP_FLOOR = 100
HEAD_FACTOR = 3


def short_rate(classes: int) -> float:
    return round(0.002 * 5 / (4 + classes), 6)


def auto_optimizer(release: Release, is_long: bool) -> str:
    if is_long:
        return "MuSGD" if release >= releases.MUSGD_FOR_LONG_RUNS else "SGD"
    return "MuSGD" if during(release, releases.MUSGD_FOR_SHORT_RUNS) else "AdamW"


class Settings(NamedTuple):
    """The keys that set the curve, all of which a checkpoint restores."""

    epochs: int
    nbs: int
    optimizer: str
    lr0: float
    lrf: float
    cos_lr: bool
    momentum: float
    warmup_epochs: float
    warmup_momentum: float
    warmup_bias_lr: float

    def steps(self, samples: int, batch: int) -> int:
        """The length of the run as auto reckons it."""
        return -(-samples // max(batch, self.nbs)) * self.epochs

    def warmup(self, release: Release, length: int) -> int:
        """In iterations, given those of an epoch."""
        if release >= releases.NO_WARMUP_FLOOR:
            return max(0, round(min(self.warmup_epochs, self.epochs - 1) * length))
        if self.warmup_epochs <= 0 and release >= releases.WARMUP_OPTIONAL:
            return 0
        return max(round(self.warmup_epochs * length), WARMUP_FLOOR)

    def groups(self, release: Release, optimizer: str) -> dict[str, tuple[float, int]]:
        """Where each kind of parameter starts its warm-up, and its multiple of the rate."""
        bias = 0 if self.optimizer == "auto" else self.warmup_bias_lr
        if optimizer != "MuSGD":
            return {"": (0, 1), "bias": (bias, 1)}
        slow_bias = bias if release >= releases.BIASES_THIRD else 0
        groups = {"": (0.0, 1), "bias": (slow_bias, 1), "head": (0.0, HEAD_FACTOR)}
        return groups | ({"head_bias": (bias, HEAD_FACTOR)} if bias else {})

    def decay(self, rate: float, delay: int = 0) -> Shape:
        """The rate of each epoch."""
        return (Cosine if self.cos_lr else Linear)(rate, rate * self.lrf, delay, self.epochs)


@dataclass(frozen=True)
class Sawtooth(Shape):
    """A straight climb from `first`, over `length` iterations, to a target that steps."""

    first: float
    target: Stairs
    length: int

    def at(self, t: Any) -> Any:
        done = (t + self.target.shift) / self.length
        return self.first + (self.target.at(t) - self.first) * done

    def jumps(self, start: int, stop: int) -> Sequence[int]:
        return self.target.jumps(start, stop)

    def turns(self, start: int, stop: int) -> Sequence[int]:
        return [t for jump in self.jumps(start, stop) for t in (jump - 1, jump)]


class Recipe(NamedTuple):
    """A launch with everything decided. The trainer counts iteration t as t + epochs.shift."""

    release: Release
    settings: Settings
    optimizer: str
    rate: float
    epochs: Epochs

    @property
    def is_auto(self) -> bool:
        return self.settings.optimizer == "auto"

    @property
    def warmup(self) -> int:
        return self.settings.warmup(self.release, self.epochs.length)

    @property
    def last_warm(self) -> int:
        """The last iteration at which the warm-up sets anything."""
        stops_short = during(self.release, releases.WARMUP_STOPS_SHORT) or not self.warmup
        return self.warmup - stops_short - self.epochs.shift

    def schedule(self, start: int = 0, saved: Schedule | None = None) -> Schedule:
        """`saved` is the launch that wrote the checkpoint, up to `start`."""
        stop = self.epochs.start_of(self.settings.epochs)
        curves = {}
        for name, (first, factor) in self.settings.groups(self.release, self.optimizer).items():
            phases = self._phases(first, self.rate * factor, stop)
            repeats = during(self.release, releases.RESUME_REPEATS_RATE) and start > self.last_warm
            if saved and repeats:
                value, end = saved.groups.get(name, saved.lr).at(start - 1), self._epoch_end(start)
                held = Phase("decay", start, end, Constant(value), phases[-1].keys)
                phases = [held, phases[-1].within(end, stop)]
            curves[name] = Curve.of(phases, start, stop)
        name = "Adam β1" if self.optimizer in ADAMS else "momentum"
        return Schedule(
            curves.pop(""), self._momentum(start, stop, saved), self.epochs, name, curves
        )

    def _epoch_end(self, t: int) -> int:
        return self.epochs.start_of(self.epochs.of(t) + 1)

    def _phases(self, first: float, rate: float, stop: int) -> list[Phase]:
        settings, (length, shift) = self.settings, self.epochs
        lag = int(self.release < releases.DECAY_ON_TIME)
        target = Stairs(settings.decay(rate), length, shift)
        climb = Sawtooth(first, target, self.warmup)
        top, last = self.warmup - shift, self.last_warm
        # What the warm-up set last stays for the rest of that epoch.
        held = climb.at(last) if self.warmup and last < top else target.at(top)
        end = self._epoch_end(last if self.warmup else top)
        base = "auto's rate" if self.is_auto else "lr0"
        keys = f"{'optimizer' if self.is_auto else 'lr0'}, lrf, cos_lr"
        stairs = Stairs(settings.decay(rate, lag), length, shift)

        def origin(value: float) -> str:
            return f"= {base} × {value / rate:.4g}".removesuffix(" × 1") if rate else ""

        summit = origin(climb.at(top - 1)) if self.warmup else ""
        return [
            Phase("warm-up", -shift, top, climb, "warmup_epochs", last=summit),
            Phase("decay", top, end, Constant(held), keys, origin(held)),
            Phase("decay", end, stop, stairs, keys, origin(stairs.at(end)), f"→ {base} × lrf"),
        ]

    def _momentum(self, start: int, stop: int, saved: Schedule | None) -> Curve:
        settings, shift = self.settings, self.epochs.shift
        key = "optimizer" if self.is_auto else "momentum"
        if saved and saved.momentum and start > self.last_warm:
            return Curve.constant(saved.momentum.at(start - 1), start, stop, key)
        if self.optimizer in ADAMS or not self.warmup:
            value = AUTO_MOMENTUM if self.is_auto else settings.momentum
            return Curve.constant(value, start, stop, key)
        climb = Linear(settings.warmup_momentum, settings.momentum, -shift, self.warmup)
        top = self.warmup - shift
        held = settings.momentum if self.last_warm == top else climb.at(self.last_warm)
        phases = (
            Phase("warm-up", -shift, top, climb, "warmup_momentum"),
            Phase("constant", top, stop, Constant(held), "momentum"),
        )
        return Curve.of(phases, start, stop)
