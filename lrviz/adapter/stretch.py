"""How the points of a recipe's run map to those of the new one."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

from lrviz.adapter.sizes import Size
from lrviz.trainers.common.adapt import Timing

_SHORTEST_WARMUP = 2  # iterations: one at the starting rate, and one at the full rate


class Stretch(NamedTuple):
    """Maps epochs and iterations of the recipe's run (old) to those of the adapted run (new)."""

    old: Size
    new: Size
    old_iterations: int
    new_iterations: int
    warmup_iterations: float  # of the old run

    def move_values(self, values: list[float], timing: Timing) -> list[float]:
        """Map the numbers that a key holds to the new run. `timing` says how the key counts.

        A length is mapped by way of the point where it ends, so that rounding leaves no gaps.
        """

        def move(point: float) -> float:
            if timing.by_epoch:
                return self.move_epoch(point, allows_fractions=timing.allows_fractions)
            return self.move_iteration(point)

        new_origin = move(timing.origin)
        ends = accumulate(values) if timing.is_consecutive else values
        moved = [move(timing.origin + end) - new_origin for end in ends]
        if timing.is_consecutive:
            moved = [end - start for start, end in pairwise([0, *moved])]
        return [round(value, 6) if value % 1 else int(value) for value in moved]

    def explain_move(self, values: list[float], timing: Timing) -> str:
        """Tell the user what a key's numbers keep in the new run: their samples or their share."""
        same_samples = [round(value * self.old.batch / self.new.batch) for value in values]
        if not timing.by_epoch and self.move_values(values, timing) == same_samples:
            return f"the same samples: × {self.old.batch}/{self.new.batch}"
        return "the same share of the run"

    def move_epoch(self, epoch: float, *, allows_fractions: bool = False) -> float:
        """Map an epoch of the old run to the one at the same share of the new run.

        A whole epoch stays whole. With `allows_fractions`, it may become a fraction where
        rounding would push it to the start or the end of the run.
        """
        old_epochs = self.old.epochs
        new_epochs = self.new.epochs
        if not (old_epochs and new_epochs) or old_epochs == new_epochs or epoch <= 0:
            return epoch
        exact = epoch * new_epochs / old_epochs
        # What came before the end of the run still does.
        latest = new_epochs - 1 if epoch < old_epochs else math.inf
        rounded = _round_half_up(exact)
        if epoch % 1 or (allows_fractions and not 1 <= rounded <= latest):
            return float(f"{exact:.4g}")
        return max(1, min(rounded, latest))

    def move_iteration(self, iteration: float) -> int:
        """Map an iteration of the old run to the one at the same share of the new run.

        A point of the warm-up keeps its number of samples instead, if that comes no later.
        """
        same_share = iteration * self.new_iterations / self.old_iterations
        if iteration > self.warmup_iterations:
            return _round_half_up(same_share)
        same_samples = round(iteration * self.old.batch / self.new.batch)
        # A difference of less than one iteration comes only of rounding an epoch.
        moved = same_samples if same_samples < same_share + 1 else math.floor(same_share)
        return _round_half_up(max(min(iteration, _SHORTEST_WARMUP), moved))


def _round_half_up(number: float) -> int:
    return math.floor(number + 0.5)
