"""Makes a schedule of the rates in a log, for a launch that lrviz cannot simulate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lrviz.schedule import Curve, Epochs, Phase, Schedule, Shape
from lrviz.trainers.common.logs import LoggedLaunch, LoggedRates

_LARGEST = 1e100  # a rate above this cannot be placed on an axis


@dataclass(frozen=True, eq=False)
class LoggedPoints(Shape):
    """Straight lines from one logged rate to the next."""

    iterations: NDArray[np.int64]  # ascending, each once
    values: NDArray[np.float64]

    def at(self, t: Any) -> Any:
        return np.interp(t, self.iterations, self.values)

    def turns(self, start: int, stop: int) -> Sequence[int]:
        """Only where it is first lowest and first highest, which is all that key points need."""
        inside = (start <= self.iterations) & (self.iterations < stop)
        if not inside.any():
            return ()
        iterations = self.iterations[inside]
        values = self.values[inside]
        return [int(iterations[values.argmin()]), int(iterations[values.argmax()])]


def read_logged_schedule(launch: LoggedLaunch) -> tuple[Schedule, NDArray[np.int64]] | None:
    """Return the logged rates as a schedule, with the iterations that they were logged at."""
    by_group: dict[str, list[LoggedRates]] = {}
    for rates in launch.rates:
        by_group.setdefault(rates.group, []).append(rates)
    merged = {group: _merge(rates) for group, rates in by_group.items()}
    points = {group: each for group, each in merged.items() if len(each.iterations)}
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
        groups={group: make_curve(each) for group, each in points.items()},
        by_epoch=epochs is not None,
    )
    return schedule, main.iterations


def _merge(blocks: Sequence[LoggedRates]) -> LoggedPoints:
    """Keep one rate for each iteration: the one that was logged with the most digits."""
    # Without its config, MMEngine's base_lr and lr cannot be told into groups, and may differ.
    names = {block.name for block in blocks}
    if names >= {"base_lr", "lr"}:
        blocks = [block for block in blocks if block.name == "base_lr"]
    iterations = np.concatenate([np.asarray(block.iterations, np.int64) for block in blocks])
    values = np.concatenate([np.asarray(block.values, float) for block in blocks])
    margins = np.concatenate([b.precision.margin(np.asarray(b.values, float)) for b in blocks])
    order = np.lexsort((margins, iterations))
    order = order[(np.abs(values[order]) < _LARGEST) & (iterations[order] >= 0)]
    unique, first_places = np.unique(iterations[order], return_index=True)
    return LoggedPoints(unique, values[order][first_places])
