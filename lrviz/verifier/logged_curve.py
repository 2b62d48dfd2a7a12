"""Makes a schedule of the rates in a log, for a launch that lrviz cannot simulate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lrviz.schedule import Curve, Epochs, Phase, Schedule, Shape
from lrviz.trainers.common.logs import LoggedLaunch, LoggedRates

_LARGEST_RATE = 1e100  # a rate above this cannot be placed on an axis


@dataclass(frozen=True, eq=False)
class LoggedPoints(Shape):
    """Straight lines from one logged rate to the next."""

    iterations: NDArray[np.int64]  # ascending, each once
    values: NDArray[np.float64]

    def at(self, t: Any) -> Any:
        return np.interp(t, self.iterations, self.values)

    def turns(self, start: int, stop: int) -> Sequence[int]:
        """Return the iterations from `start` to `stop` with the lowest and the highest rate.

        Logged rates may turn anywhere, but these two are all that the key points need.
        """
        inside = (start <= self.iterations) & (self.iterations < stop)
        if not inside.any():
            return ()
        iterations = self.iterations[inside]
        values = self.values[inside]
        return [int(iterations[values.argmin()]), int(iterations[values.argmax()])]


def read_logged_schedule(launch: LoggedLaunch) -> tuple[Schedule, NDArray[np.int64]] | None:
    """Return the logged rates as a schedule, with the iterations that they were logged at.

    Return None if the launch has logged no rate that can be drawn.
    """
    by_group: dict[str, list[LoggedRates]] = {}
    for rates in launch.rates:
        by_group.setdefault(rates.group, []).append(rates)
    merged = {group: _merge_blocks(blocks) for group, blocks in by_group.items()}
    points = {group: shape for group, shape in merged.items() if len(shape.iterations)}
    if not points:
        return None
    # Some trainers log only one group, which need not be the one with the optimizer's own rate.
    main = points.pop("" if "" in points else next(iter(points)))
    start = int(main.iterations[0])
    stop = int(main.iterations[-1]) + 1

    def make_curve(shape: LoggedPoints) -> Curve:
        return Curve((Phase("logged", start, stop, shape),))

    simulated = launch.plan.schedule if launch.plan else None
    epochs = launch.epochs
    if simulated and simulated.by_epoch:
        epochs = simulated.epochs
    schedule = Schedule(
        lr=make_curve(main),
        momentum=None,
        epochs=epochs or Epochs(stop),
        groups={group: make_curve(shape) for group, shape in points.items()},
        by_epoch=epochs is not None,
    )
    return schedule, main.iterations


def _merge_blocks(blocks: Sequence[LoggedRates]) -> LoggedPoints:
    """Keep one rate for each iteration: the one that was logged with the most digits."""
    # Without its config, MMEngine's base_lr and lr cannot be told into groups, and may differ.
    names = {block.name for block in blocks}
    if names >= {"base_lr", "lr"}:
        blocks = [block for block in blocks if block.name == "base_lr"]
    iterations = np.concatenate([np.asarray(block.iterations, np.int64) for block in blocks])
    values = np.concatenate([np.asarray(block.values, float) for block in blocks])
    margins = np.concatenate(
        [block.precision.compute_margins(np.asarray(block.values, float)) for block in blocks]
    )
    order = np.lexsort((margins, iterations))  # by iteration, and then the most precise first
    is_drawable = (np.abs(values[order]) < _LARGEST_RATE) & (iterations[order] >= 0)
    order = order[is_drawable]
    unique, first_places = np.unique(iterations[order], return_index=True)
    return LoggedPoints(unique, values[order][first_places])
