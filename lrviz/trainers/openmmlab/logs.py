"""What the logs of both trainers have in common."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lrviz.schedule import Schedule
from lrviz.trainers.common.logs import Numbers, Rates


def iterations_of(epochs: Numbers, steps: Numbers, schedule: Schedule | None) -> Numbers:
    """Both count from 1. Beside an epoch of 0, or without epochs, a step counts over the run."""
    iterations: NDArray[np.int64] = np.asarray(steps, np.int64) - 1
    if schedule and schedule.by_epoch:
        length, shift = schedule.epochs
        iterations += np.where(epochs, (np.asarray(epochs) - 1) * length - shift, 0)
    return iterations


def agreeing(rates: Rates, schedule: Schedule | None) -> int:
    return int(rates.agree(schedule).sum()) if schedule else 0


def of_likeliest_group(rates: Rates, schedule: Schedule | None) -> Rates:
    """The log has the rate of the model's first parameter, and does not name its group."""
    groups = ("", *schedule.groups) if schedule else ("",)
    return max((rates._replace(group=g) for g in groups), key=lambda r: agreeing(r, schedule))


def group_inferred(rates: Rates) -> list[str]:
    said = f"the logged lr is that of the group {rates.group}, from its values"
    return [said] if rates.group else []
