"""The toy trainer's schedule."""

from typing import NamedTuple

from lrviz.schedule import Curve, Epochs, Linear, Phase, Schedule
from lrviz.trainers.common import Length, Resume


class Settings(NamedTuple):
    lr: float


def build(settings: Settings, length: Length, resume: Resume[Settings] | None) -> Schedule:
    # The toy's checkpoint holds only the number of finished epochs.
    start = resume.checkpoint.epochs * length.per_epoch if resume else 0
    line = Linear(first=settings.lr, last=0.0, origin=0, length=length.total)
    decay = Phase("decay", 0, length.total, line, keys="lr", first="= lr")
    lr = Curve.of([decay], start, length.total)
    return Schedule(lr, momentum=None, epochs=Epochs(length.per_epoch))
