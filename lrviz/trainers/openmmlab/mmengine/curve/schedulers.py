"""The schedulers of mmengine/optim/scheduler/param_scheduler.py, as of 0.10.7.

A class has its arguments and their defaults as fields. It edits the value x that the optimizer
holds, once on each of its ticks k = 0, 1, ….
`tick` does that in the trainer's order of arithmetic. Between a scheduler's events its ticks
telescope, and `glide` gives the closed form that crosses any number of them at once.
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
    def move(self, x: Any, start: Any, k: Any) -> Any:
        """The value after tick `k`, if it was `x` after tick `start`. Each may be an array."""
        raise NotImplementedError


class PhaseLabels(NamedTuple):
    """What a phase says of itself: see Phase."""

    name: str
    keys: str
    first: str = ""
    last: str | Goal = ""


@dataclass(frozen=True)
class Scheduler:
    width: float  # end - begin, in ticks
    base: float  # x before any scheduler touched it
    divisor: ClassVar[str] = "end"  # the argument that a division by zero comes from

    def tick(self, x: float, k: int) -> float:
        raise NotImplementedError

    def events(self, k: int) -> Iterable[float]:
        """Ticks that no glide may cross; the first after `k` is among them."""
        return ()

    def glide(self, k: int) -> Glide | None:
        """What follows tick `k` up to the next event, one way only. None if x holds."""
        return self if isinstance(self, Glide) else None

    def caption(self, x: float, k: int) -> PhaseLabels | None:
        """None if the scheduler does not shape the stretch that starts at tick `k`."""
        return None


@dataclass(frozen=True)
class LinearScheduler(Scheduler, Glide):
    start_factor: float = 1.0 / 3
    end_factor: float = 1.0
    divisor = "start_factor"

    def _level(self, k: Any) -> Any:
        return (self.width - 1) * self.start_factor + k * (self.end_factor - self.start_factor)

    def tick(self, x: float, k: int) -> float:
        if k == 0:
            return x * self.start_factor
        return x * (1.0 + (self.end_factor - self.start_factor) / float(self._level(k - 1)))

    def events(self, k: int) -> Iterable[float]:
        # A ramp to 0 ends on the trainer's own rounding error, which only `tick` repeats.
        return () if self.end_factor else (self.width - 1,)

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return x * (self._level(k) / self._level(start))

    def caption(self, x: float, k: int) -> PhaseLabels | None:
        if self.start_factor == self.end_factor:
            return None
        name = WARM_UP if self.start_factor < self.end_factor else "linear decay"
        first = "= lr × start_factor" if math.isclose(x, self.base * self.start_factor) else ""
        last = "" if not first else "= lr" if self.end_factor == 1 else "= lr × end_factor"
        keys = "start_factor" if self.end_factor == 1 else "start_factor, end_factor"
        return PhaseLabels(name, keys, first, last)


@dataclass(frozen=True)
class ConstantScheduler(Scheduler):
    factor: float = 1.0 / 3
    divisor = "factor"

    def tick(self, x: float, k: int) -> float:
        if k == 0:
            return x * self.factor
        return x * (1.0 / self.factor) if k == self.width - 1 else x

    def events(self, k: int) -> Iterable[float]:
        return (self.width - 1,)

    def caption(self, x: float, k: int) -> PhaseLabels | None:
        if self.factor == 1 or 0 < k >= self.width - 1:
            return None
        first = "= lr × factor" if math.isclose(x, self.base * self.factor) else ""
        return PhaseLabels(WARM_UP if first else "lowered", "factor", first)


@dataclass(frozen=True)
class MultiStep(Scheduler):
    milestones: Sequence[float]
    gamma: float = 0.1

    @cached_property
    def _counts(self) -> Counter[float]:
        return Counter(self.milestones)

    @cached_property
    def _firing(self) -> list[float]:
        return sorted(step for step in self.milestones if step % 1 == 0 and step >= 0)

    def tick(self, x: float, k: int) -> float:
        return x * self.gamma ** self._counts[k]

    def events(self, k: int) -> Iterable[float]:
        passed = bisect_right(self._firing, k)
        return self._firing[passed : passed + 1]

    def caption(self, x: float, k: int) -> PhaseLabels | None:
        return _decay(self.base, self.gamma, x, bisect_right(self._firing, k), "milestones")


@dataclass(frozen=True)
class StepScheduler(Scheduler, Glide):
    step_size: float
    gamma: float = 0.1
    divisor = "step_size"

    @cached_property
    def period(self) -> int:
        """The least whole multiple of step_size: only those ticks leave no remainder."""
        return min(abs(self.step_size.as_integer_ratio()[0]), 2**62) or 1

    @property
    def _is_staircase(self) -> bool:
        return self.width > _MOST_DECAYS * self.period and self.gamma > 0 and self.step_size != 0

    def tick(self, x: float, k: int) -> float:
        return x if k == 0 or k % self.step_size != 0 else x * self.gamma

    def events(self, k: int) -> Iterable[float]:
        return () if self._is_staircase else ((k // self.period + 1) * self.period,)

    def glide(self, k: int) -> Glide | None:
        return self if self._is_staircase else None

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return x * self.gamma ** (k // self.period - start // self.period)

    def caption(self, x: float, k: int) -> PhaseLabels | None:
        if self._is_staircase:
            return PhaseLabels("step decay", "step_size, gamma")
        return _decay(self.base, self.gamma, x, k // self.period, "step_size")


def _decay(base: float, gamma: float, x: float, decays: int, key: str) -> PhaseLabels | None:
    if not decays:
        return None
    origin = f"= lr × gamma^{decays}" if decays > 1 else "= lr × gamma"
    is_true = abs(gamma) <= 1 and math.isclose(x, base * gamma**decays)
    return PhaseLabels(f"decay {decays}", f"{key}, gamma", origin if is_true else "")


@dataclass(frozen=True)
class Exponential(Scheduler, Glide):
    gamma: float

    def tick(self, x: float, k: int) -> float:
        return x * self.gamma if k else x

    def events(self, k: int) -> Iterable[float]:
        return (k + 1,) if self.gamma < 0 else ()

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return x * self.gamma ** (k - start)

    def caption(self, x: float, k: int) -> PhaseLabels:
        return PhaseLabels("exponential decay", "gamma")


@dataclass(frozen=True)
class Poly(Scheduler, Glide):
    eta_min: float = 0.0
    power: float = 1.0
    divisor = "power"

    def tick(self, x: float, k: int) -> float:
        if k == 0:
            return x
        return (x - self.eta_min) * math.pow(1 - 1 / (self.width - k), self.power) + self.eta_min

    def events(self, k: int) -> Iterable[float]:
        # With a fractional width the last tick can lie beyond the formula's range.
        return (self.width - 1,) if self.width % 1 else ()

    def move(self, x: Any, start: Any, k: Any) -> Any:
        last = self.width - 1
        return blend(x, self.eta_min, ((last - k) / (last - start)) ** self.power)

    def caption(self, x: float, k: int) -> PhaseLabels:
        return PhaseLabels("poly decay", "power, eta_min", last="= eta_min")


def blend(x: Any, target: float, share: Any) -> Any:
    """Exactly `x` at a share of 1, and exactly `target` at 0."""
    return x * share + target * (1 - share)


@dataclass(frozen=True)
class QuadraticWarmup(Scheduler, Glide):
    """mmdet/engine/schedulers/quadratic_warmup.py."""

    def tick(self, x: float, k: int) -> float:
        return (x if k else 0) + self.base * (2 * k + 1) / self.width**2

    def move(self, x: Any, start: Any, k: Any) -> Any:
        return x + self.base * (k - start) * (k + start + 2.0) / self.width**2

    def caption(self, x: float, k: int) -> PhaseLabels:
        is_alone = math.isclose(x, self.tick(0, 0))
        return PhaseLabels(WARM_UP, "end", *(("= lr / steps²", "= lr") if is_alone else ()))
