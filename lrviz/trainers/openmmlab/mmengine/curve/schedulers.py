"""The schedulers of mmengine/optim/scheduler/param_scheduler.py, as of 0.10.7.

A class has its arguments and their defaults as fields. It edits the value x that the optimizer
holds, once on each of its ticks k = 0, 1, …. `apply_tick` does that in the trainer's order of
arithmetic. Between a scheduler's events its ticks telescope, and `find_glide` gives the closed
form that crosses any number of them at once.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from lrviz.schedule import WARM_UP, Goal

_MOST_DECAYS = 40  # a StepLR with more is one staircase, not a phase for each


class Glide:
    """A closed form for the value over many ticks of one scheduler."""

    def move(self, x: Any, start: Any, k: Any) -> Any:
        """Give the value after tick `k`, if it was `x` after tick `start`. Each may be an array."""
        raise NotImplementedError


class PhaseLabels(NamedTuple):
    """The name of a phase, its keys, and where its first and last values come from."""

    name: str
    keys: str
    first: str = ""
    last: str | Goal = ""


@dataclass(frozen=True)
class Scheduler:
    """The base of MMEngine's schedulers, each of which edits one value of the optimizer."""

    width: float  # end - begin, in ticks
    base: float  # x before any scheduler touched it
    divisor: ClassVar[str] = "end"  # the argument that a division by zero comes from

    def apply_tick(self, x: float, k: int) -> float:
        """Give the value after step number `k` of the scheduler, if it was `x` before."""
        raise NotImplementedError

    def list_events(self, k: int) -> Iterable[float]:
        """List ticks that no closed form may cross. The first one after `k` is among them."""
        return ()

    def find_glide(self, k: int) -> Glide | None:
        """Give the monotonic closed form from tick `k` to the next event. None if x holds."""
        return self if isinstance(self, Glide) else None

    def label_phase(self, x: float, k: int) -> PhaseLabels | None:
        """Label the phase that starts at tick `k` with the value `x`. None if it has no effect."""
        return None


@dataclass(frozen=True)
class LinearScheduler(Scheduler, Glide):
    """LinearLR: multiplies the value by a factor that goes from start_factor to end_factor."""

    start_factor: float = 1.0 / 3
    end_factor: float = 1.0
    divisor = "start_factor"

    def _compute_level(self, k: Any) -> Any:
        """Give the factor after tick `k`, times the ramp's number of steps."""
        return (self.width - 1) * self.start_factor + k * (self.end_factor - self.start_factor)

    def apply_tick(self, x: float, k: int) -> float:
        if k == 0:
            return x * self.start_factor
        return x * (1.0 + (self.end_factor - self.start_factor) / float(self._compute_level(k - 1)))

    def list_events(self, k: int) -> Iterable[float]:
        # A ramp to 0 ends on the trainer's own rounding error, which only `apply_tick` repeats.
        return () if self.end_factor else (self.width - 1,)

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return x * (self._compute_level(k) / self._compute_level(start))

    def label_phase(self, x: float, k: int) -> PhaseLabels | None:
        if self.start_factor == self.end_factor:
            return None
        name = WARM_UP if self.start_factor < self.end_factor else "linear decay"
        keys = "start_factor" if self.end_factor == 1 else "start_factor, end_factor"
        if not math.isclose(x, self.base * self.start_factor):
            return PhaseLabels(name, keys)  # another scheduler has changed the value too
        last = "= lr" if self.end_factor == 1 else "= lr × end_factor"
        return PhaseLabels(name, keys, "= lr × start_factor", last)


@dataclass(frozen=True)
class ConstantScheduler(Scheduler):
    """ConstantLR: applies a factor on its first step, and takes it off on its last."""

    factor: float = 1.0 / 3
    divisor = "factor"

    def apply_tick(self, x: float, k: int) -> float:
        if k == 0:
            return x * self.factor
        return x * (1.0 / self.factor) if k == self.width - 1 else x

    def list_events(self, k: int) -> Iterable[float]:
        return (self.width - 1,)

    def label_phase(self, x: float, k: int) -> PhaseLabels | None:
        if self.factor == 1 or 0 < k >= self.width - 1:
            return None
        first = "= lr × factor" if math.isclose(x, self.base * self.factor) else ""
        return PhaseLabels(WARM_UP if first else "lowered", "factor", first)


@dataclass(frozen=True)
class MultiStep(Scheduler):
    """MultiStepLR: multiplies the value by gamma at each milestone."""

    milestones: Sequence[float]
    gamma: float = 0.1

    @cached_property
    def _counts(self) -> Counter[float]:
        return Counter(self.milestones)

    @cached_property
    def _firing(self) -> list[float]:
        """The milestones that a step can hit, in order."""
        return sorted(step for step in self.milestones if step % 1 == 0 and step >= 0)

    def apply_tick(self, x: float, k: int) -> float:
        return x * self.gamma ** self._counts[k]

    def list_events(self, k: int) -> Iterable[float]:
        passed = bisect_right(self._firing, k)
        return self._firing[passed : passed + 1]

    def label_phase(self, x: float, k: int) -> PhaseLabels | None:
        return _label_decay(self.base, self.gamma, x, bisect_right(self._firing, k), "milestones")


@dataclass(frozen=True)
class StepScheduler(Scheduler, Glide):
    """StepLR: multiplies the value by gamma every step_size steps."""

    step_size: float
    gamma: float = 0.1
    divisor = "step_size"

    @cached_property
    def period(self) -> int:
        """The least whole multiple of step_size: only those ticks leave no remainder."""
        return min(abs(self.step_size.as_integer_ratio()[0]), 2**62) or 1

    @property
    def _is_staircase(self) -> bool:
        """Whether it has too many decays to give each a phase of its own."""
        return self.width > _MOST_DECAYS * self.period and self.gamma > 0 and self.step_size != 0

    def apply_tick(self, x: float, k: int) -> float:
        return x if k == 0 or k % self.step_size != 0 else x * self.gamma

    def list_events(self, k: int) -> Iterable[float]:
        return () if self._is_staircase else ((k // self.period + 1) * self.period,)

    def find_glide(self, k: int) -> Glide | None:
        return self if self._is_staircase else None

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return x * self.gamma ** (k // self.period - start // self.period)

    def label_phase(self, x: float, k: int) -> PhaseLabels | None:
        if self._is_staircase:
            return PhaseLabels("step decay", "step_size, gamma")
        return _label_decay(self.base, self.gamma, x, k // self.period, "step_size")


def _label_decay(base: float, gamma: float, x: float, decays: int, key: str) -> PhaseLabels | None:
    """Label the phase after so many decays by `gamma`, in which the value is `x`.

    None before the first decay. The formula is named only if it gives `x` from `base`.
    """
    if not decays:
        return None
    origin = f"= lr × gamma^{decays}" if decays > 1 else "= lr × gamma"
    is_true = abs(gamma) <= 1 and math.isclose(x, base * gamma**decays)
    return PhaseLabels(f"decay {decays}", f"{key}, gamma", origin if is_true else "")


@dataclass(frozen=True)
class Exponential(Scheduler, Glide):
    """ExponentialLR: multiplies the value by gamma on every step."""

    gamma: float

    def apply_tick(self, x: float, k: int) -> float:
        return x * self.gamma if k else x

    def list_events(self, k: int) -> Iterable[float]:
        return (k + 1,) if self.gamma < 0 else ()

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return x * self.gamma ** (k - start)

    def label_phase(self, x: float, k: int) -> PhaseLabels:
        return PhaseLabels("exponential decay", "gamma")


@dataclass(frozen=True)
class Poly(Scheduler, Glide):
    """PolyLR: lowers the value to eta_min along a power of the steps that are left."""

    eta_min: float = 0.0
    power: float = 1.0
    divisor = "power"

    def apply_tick(self, x: float, k: int) -> float:
        if k == 0:
            return x
        return (x - self.eta_min) * math.pow(1 - 1 / (self.width - k), self.power) + self.eta_min

    def list_events(self, k: int) -> Iterable[float]:
        # With a fractional width the last tick can lie beyond the formula's range.
        return (self.width - 1,) if self.width % 1 else ()

    def move(self, x: Any, start: Any, k: Any) -> Any:
        last = self.width - 1
        return blend(x, self.eta_min, ((last - k) / (last - start)) ** self.power)

    def label_phase(self, x: float, k: int) -> PhaseLabels:
        return PhaseLabels("poly decay", "power, eta_min", last="= eta_min")


def blend(x: Any, target: float, share: Any) -> Any:
    """Mix `x` with `target`. It gives exactly `x` at a share of 1, and exactly `target` at 0."""
    return x * share + target * (1 - share)


@dataclass(frozen=True)
class QuadraticWarmup(Scheduler, Glide):
    """MMDetection's warm-up along a parabola: mmdet/engine/schedulers/quadratic_warmup.py."""

    def apply_tick(self, x: float, k: int) -> float:
        return (x if k else 0) + self.base * (2 * k + 1) / self.width**2

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return x + self.base * (k - start) * (k + start + 2.0) / self.width**2

    def label_phase(self, x: float, k: int) -> PhaseLabels:
        if math.isclose(x, self.apply_tick(0, 0)):
            return PhaseLabels(WARM_UP, "end", "= lr / steps²", "= lr")
        return PhaseLabels(WARM_UP, "end")  # another scheduler has changed the value too
