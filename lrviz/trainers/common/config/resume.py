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
        """The iteration count that the checkpoint holds."""
        if self.checkpoint.iteration is not None:
            return self.checkpoint.iteration
        if self.schedule is None:
            raise LrvizError("the first launch cannot be simulated", "check the --before values")
        require_checkpoint(self.schedule, self.checkpoint.epochs)
        return self.schedule.epochs.start_of(self.checkpoint.epochs)

    def epochs(self, length: int, start: int) -> Epochs:
        """Epochs of a new length, of which the first that is left begins at iteration `start`."""
        return Epochs(length, self.checkpoint.epochs * length - start)


def require_checkpoint(first: Schedule, finished: int) -> None:
    if finished > (epochs := first.epochs.of(first.stop)):
        raise LrvizError(
            f"the first launch has {format_count(epochs, 'epoch')}, "
            f"so it saves no checkpoint after epoch {finished}",
            "lower --resume-epoch, or give its length with --before epochs=N",
        )


def restore_from_checkpoint(keys: Reader, key: str, written: T, saved: T | None, afresh: str) -> T:
    """The checkpoint's value for a key, if it has one. Reports it where that undoes an edit."""
    if saved is None:
        return written
    if not _same(written, saved):
        keys.report(report_restored_key(key, written, saved, afresh))
    return saved


def report_restored_key(key: str, written: object, saved: object, afresh: str) -> Problem:
    """`afresh` says how to start from the checkpoint's weights alone."""
    old, new = (f"{v:g}" if isinstance(v, float) else v for v in (saved, written))
    message = f"the checkpoint puts {short_key(key)} back to {old}, so {new} is never used"
    return checkpoint_overrides_key(key, message, f"to change it, {afresh}")


def _same(one: Any, other: Any) -> bool:
    are_floats = isinstance(one, float) and isinstance(other, float)
    return math.isclose(one, other) if are_floats else bool(one == other)
