"""How the points of a recipe's run map to those of the new one."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

from lrviz.adapter.sizes import Size
from lrviz.trainers.common.adapt import Timing


class Stretch(NamedTuple):
    old: Size
    new: Size
    old_iterations: int
    new_iterations: int
    warmup: float  # the iterations of the old run's

    def moved(self, values: list[float], timing: Timing) -> list[float]:
        """By way of the points where they end, so that rounding leaves no gap between lengths."""
        start = self.point(timing.since, timing)
        ends = accumulate(values) if timing.in_a_row else values
        points = [self.point(timing.since + end, timing) - start for end in ends]
        if timing.in_a_row:
            points = [b - a for a, b in pairwise([0, *points])]
        return [round(point, 6) if point % 1 else int(point) for point in points]

    def reason(self, values: list[float], timing: Timing) -> str:
        same_samples = [round(value * self.old.batch / self.new.batch) for value in values]
        if not timing.by_epoch and self.moved(values, timing) == same_samples:
            return f"the same samples: × {self.old.batch}/{self.new.batch}"
        return "the same share of the run"

    def point(self, at: float, timing: Timing) -> float:
        if not timing.by_epoch:
            return math.floor(self._iteration(at) + 0.5)
        old, new = self.old.epochs, self.new.epochs
        if not (old and new) or old == new or at <= 0:
            return at
        share = at * new / old
        last = new - 1 if at < old else math.inf  # what came before the end still does
        whole = math.floor(share + 0.5)
        if at % 1 or (timing.fractional and not 1 <= whole <= last):
            return float(f"{share:.4g}")
        return max(1, min(whole, last))

    def _iteration(self, at: float) -> float:
        share = at * self.new_iterations / self.old_iterations
        if at > self.warmup:
            return share
        same_samples = round(at * self.old.batch / self.new.batch)
        # Less than one iteration comes only of rounding an epoch.
        return max(min(at, 2), same_samples if same_samples < share + 1 else math.floor(share))
