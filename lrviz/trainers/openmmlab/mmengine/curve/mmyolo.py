"""The curves of MMYOLO's scheduler hooks, as in mmyolo/engine/hooks/ at commit 8c4d9dc503.

Both hooks count the warm-up in the runner's iterations, and include its last one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lrviz.schedule import (
    OVERRUN,
    WARM_UP,
    Constant,
    Cosine,
    Curve,
    Goal,
    Linear,
    Phase,
    Sawtooth,
    Shape,
    Stairs,
)
from lrviz.trainers.openmmlab.mmengine.config.settings import YoloHook
from lrviz.trainers.openmmlab.mmengine.curve.stepping import TooIntricate, Walk

_DECAY = "decay"
_YOLOV5_KEYS = "scheduler_type, lr_factor, max_epochs"
_MOST_WALKED_EPOCHS = 10_000


@dataclass
class EmptyPhase(Exception):
    """A hook divides by the length of a phase that has no iterations."""

    key: str  # that would lengthen it
    name: str
    iteration: int


@dataclass(frozen=True)
class _TurningStairs(Stairs):
    """Stairs that may turn at any step."""

    def turns(self, start: int, stop: int) -> Sequence[int]:
        return self.jumps(start, stop)


def build_ppyoloe_rate(hook: YoloHook, base: float, per_epoch: int, iterations: range) -> Curve:
    """Build the rate under PPYOLOE's hook: a linear warm-up to `base`, then a cosine."""
    start = iterations.start
    stop = iterations.stop
    warmup = hook.warmup(per_epoch)
    end = hook.epochs * per_epoch
    if warmup == 0 == start:
        raise EmptyPhase(f"{hook.key}.warmup_min_iter", "warm-up", 0)
    if warmup == end < stop - 1:
        raise EmptyPhase(f"{hook.key}.total_epochs", "decay", max(start, warmup + 1))
    climb = Linear(base * hook.start_factor, base, 0, warmup)
    wave = Cosine(base, base * hook.floor, warmup, end - warmup)
    overrun = max(warmup, math.floor(end)) + 1
    floor = Goal("lr × min_lr_ratio", wave.last)
    keys = "warmup_epochs, warmup_min_iter"
    phases = (
        Phase(WARM_UP, 0, warmup + 1, climb, keys, "= lr × start_factor", "= lr"),
        Phase(_DECAY, warmup + 1, min(overrun, stop), wave, "total_epochs", last=floor),
        Phase(OVERRUN, overrun, stop, wave, "total_epochs"),
    )
    return Curve.of(phases, start, stop)


def build_yolov5_momentum(
    hook: YoloHook, base: float, warmup: int, iterations: range, held: float
) -> Curve:
    """Build the momentum under YOLOv5's hook, which climbs to `base` in `warmup` iterations.

    `held` is the optimizer's momentum at the launch's start. It stays if the warm-up is over.
    """
    last = base if iterations.start <= warmup else held
    climb = Linear(hook.warmup_momentum, base, 0, warmup)
    phases = (
        Phase(WARM_UP, 0, warmup, climb, "warmup_momentum"),
        Phase("constant", warmup, iterations.stop, Constant(last), "momentum"),
    )
    return Curve.of(phases, iterations.start, iterations.stop)


@dataclass(frozen=True)
class Yolov5Rate:
    """The rate of one parameter group under YOLOv5ParamSchedulerHook.

    The warm-up heads for the rate of the current epoch. After it, the hook sets the rate only at
    an epoch's end, and to that of the finished epoch, so the decay is one epoch late.
    """

    hook: YoloHook
    base: float
    first: float  # at the start of the warm-up
    warmup: int
    walk: Walk  # the schedulers that are stepped after each batch, and the run's epochs

    def curve(self, iterations: range, held: float) -> Curve:
        """Give the rate over these iterations. `held` is the optimizer's before the first."""
        start = iterations.start
        stop = iterations.stop
        phases = []
        if start <= self.warmup:
            phases = self._build_warmup()
            held = self.walk.step(phases[-1].at(self.warmup), self.warmup + 1)
        decay_start = max(start, self.warmup + 1)
        return Curve.of([*phases, *self._build_decay(decay_start, stop, held)], start, stop)

    def find_rate_after(self, curve: Curve, *, ends_epoch: bool) -> float:
        """Give the rate that the optimizer holds after the curve's last batch."""
        last = curve.stop - 1
        if ends_epoch and last > self.warmup:
            return float(self._make_epoch_rates().at(self.walk.epochs.of(last)))
        return self.walk.step(curve.at(last), curve.stop)

    def _make_epoch_rates(self, delay: int = 0) -> Shape:
        """Give the decay as a function of the epoch, starting `delay` epochs late."""
        shape = Cosine if self.hook.is_cosine else Linear
        return shape(self.base, self.base * self.hook.floor, delay, self.hook.epochs)

    def _build_warmup(self) -> list[Phase]:
        """Build the climb towards each epoch's rate, and the iteration that reaches it."""
        target = Stairs(self._make_epoch_rates(), self.walk.epochs.length, self.walk.epochs.shift)
        climb = Sawtooth(self.first, target, 0, self.warmup)
        top = target.at(self.warmup)
        keys = "warmup_epochs, warmup_mim_iter"
        return [
            Phase(WARM_UP, 0, self.warmup, climb, keys),
            Phase(
                _DECAY,
                self.warmup,
                self.warmup + 1,
                Constant(top),
                _YOLOV5_KEYS,
                self._describe_rate(top),
            ),
        ]

    def _build_decay(self, start: int, stop: int, held: float) -> Iterator[Phase]:
        """Build the stairs after the warm-up. `held` is the optimizer's rate at `start`."""
        epochs = self.walk.epochs
        stairs = Stairs(self._make_epoch_rates(delay=1), epochs.length, epochs.shift)
        # An epoch is walked if the hook has not set its first rate, or if a scheduler acts in it.
        acts_until = max((track.first + track.ticks for track in self.walk.tracks), default=0)
        walked_until = min(stop, max(start + 1, acts_until))
        if walked_until - start > _MOST_WALKED_EPOCHS * epochs.length:
            raise TooIntricate
        while start < walked_until:
            end = min(stop, epochs.start_of(epochs.of(start) + 1))
            for phase in self.walk.curve(start, end, held).phases:
                origin = self._describe_rate(phase.at(phase.start))
                yield Phase(_DECAY, phase.start, phase.stop, phase.shape, _YOLOV5_KEYS, origin)
            start = end
            held = stairs.at(end)
        overrun = max(start, epochs.start_of(math.floor(self.hook.epochs) + 2))
        floor = Goal("lr × lr_factor", self.base * self.hook.floor)
        yield Phase(
            _DECAY,
            start,
            min(overrun, stop),
            stairs,
            _YOLOV5_KEYS,
            self._describe_rate(held),
            floor,
        )
        yield Phase(
            OVERRUN,
            overrun,
            stop,
            _TurningStairs(stairs.per_step, epochs.length, epochs.shift),
            "max_epochs",
        )

    def _describe_rate(self, value: float) -> str:
        """Say where a rate comes from, as a multiple of the base rate."""
        return f"= lr × {value / self.base:.4g}".removesuffix(" × 1") if self.base else ""
