"""Going on from a checkpoint: where the count resumes, and what the checkpoint puts back."""

import math
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from lrviz.errors import LrvizError
from lrviz.schedule import Epochs, Schedule
from lrviz.trainers.common.config.reader import Reader
from lrviz.trainers.common.launch import Checkpoint
from lrviz.trainers.common.problem import Problem
from lrviz.trainers.common.rules.kinds import checkpoint_overrides_key
from lrviz.words import format_count, short_key

S = TypeVar("S")
T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Resume(Generic[S]):
    """A checkpoint and, as far as they are known, the settings and the curve that led to it."""

    checkpoint: Checkpoint
    settings: S | None = None
    schedule: Schedule | None = None

    def start(self) -> int:
        """Return the iteration at which the run resumes: as saved, or as the first launch gives."""
        if self.checkpoint.iteration is not None:
            return self.checkpoint.iteration
        if self.schedule is None:
            raise LrvizError("the first launch cannot be simulated", "check the --before values")
        require_checkpoint(self.schedule, self.checkpoint.epochs)
        return self.schedule.epochs.start_of(self.checkpoint.epochs)

    def epochs(self, length: int, start: int) -> Epochs:
        """Lay out epochs of `length` iterations, so that the next one begins at `start`."""
        return Epochs(length, self.checkpoint.epochs * length - start)


def require_checkpoint(first_schedule: Schedule, finished: int) -> None:
    """Raise LrvizError if the first launch is too short to have finished this many epochs."""
    epochs = first_schedule.epochs.of(first_schedule.stop)
    if finished > epochs:
        raise LrvizError(
            f"the first launch has {format_count(epochs, 'epoch')}, "
            f"so it saves no checkpoint after epoch {finished}",
            "lower --resume-epoch, or give its length with --before epochs=N",
        )


def restore_from_checkpoint(
    keys: Reader, key: str, written: T, saved: T | None, new_schedule_advice: str
) -> T:
    """Return a key's value as `saved` in the checkpoint, or else as `written` in the config.

    Reports it if the two differ, since the checkpoint then undoes an edit. `new_schedule_advice`
    tells the user how to load only the weights.
    """
    if saved is None:
        return written
    if not _is_same_value(written, saved):
        keys.report(report_restored_key(key, written, saved, new_schedule_advice))
    return saved


def report_restored_key(
    key: str, written: object, saved: object, new_schedule_advice: str
) -> Problem:
    """Word the warning that a checkpoint's `saved` value replaces the one `written` in the config.

    `new_schedule_advice` tells the user how to load only the weights.
    """
    old = f"{saved:g}" if isinstance(saved, float) else saved
    new = f"{written:g}" if isinstance(written, float) else written
    message = f"the checkpoint resets {short_key(key)} to {old}, so {new} is never used"
    return checkpoint_overrides_key(key, message, f"to change it, {new_schedule_advice}")


def _is_same_value(first: Any, second: Any) -> bool:
    """Tell whether two values are equal. Floats may differ by a rounding error."""
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second)
    return bool(first == second)
