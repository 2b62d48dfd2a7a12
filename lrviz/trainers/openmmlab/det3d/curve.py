"""Det3D's schedule: fastai's one-cycle over the whole run."""

from lrviz.schedule import Epochs, Schedule
from lrviz.trainers.common import Length, Resume
from lrviz.trainers.common.curve.formula import Formula, Timeline


def build(cycle: Formula, length: Length, resume: Resume[Formula] | None) -> Schedule:
    """Lay the one-cycle over the run. A resumed run starts after the checkpoint's epochs.

    The scheduler is told epoch × length + step, so a checkpoint's own count plays no part.
    """
    start = resume.checkpoint.epochs * length.per_epoch if resume else 0
    timeline = Timeline(Epochs(length.per_epoch), length.epochs, length.total, start)
    return cycle.schedule(timeline)
