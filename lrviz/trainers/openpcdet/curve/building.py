"""The schedule of one launch, from the formula that its optimizer's keys give."""

from typing import NamedTuple

from lrviz.schedule import Epochs, Schedule
from lrviz.trainers.common import Length, Resume
from lrviz.trainers.common.curve.formula import Formula, Timeline


class Settings(NamedTuple):
    """What `build` needs of an OpenPCDet config."""

    formula: Formula
    total: int  # the iterations that the schedule is sized for
    resumes_mid_epoch: bool  # the loop skips the batches that the checkpoint has behind it


def build(settings: Settings, length: Length, resume: Resume[Settings] | None) -> Schedule:
    """Make the schedule of one launch. A resumed one begins at its checkpoint's iteration."""
    start = 0
    epochs = Epochs(length.per_epoch)
    if resume:
        start = resume.start()
        skipped_batches = start % length.per_epoch if settings.resumes_mid_epoch else 0
        epochs = resume.epochs(length.per_epoch, start - skipped_batches)
    timeline = Timeline(epochs=epochs, epoch_count=length.epochs, total=settings.total, start=start)
    return settings.formula.schedule(timeline)
