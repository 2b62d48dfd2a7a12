"""The flat warm-up and step decay of lib/utils/lr_scheduler.py, as train_end2end.py sets it up."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from lrviz.schedule import WARM_UP, Constant, Curve, Epochs, Phase, Schedule
from lrviz.trainers.common import Length, Resume
from lrviz.trainers.dota.vocabulary import key


class Loader(NamedTuple):
    devices: int
    batch: int  # over all devices
    copies: int  # of each sample: 2 with FLIP
    samples: int | None

    def images(self, per_epoch: int) -> int:
        """Where only an epoch's length is known, those that fill its batches."""
        return self.samples * self.copies if self.samples else per_epoch * self.batch


class SchedulerRun(NamedTuple):
    """One run of the scheduler. Its iterations count from 0, whatever epoch it begins at."""

    prefix: str  # of its keys
    milestones: list[float]
    begin: int
    end: int

    @property
    def steps_key(self) -> str:
        return key(f"{self.prefix}lr_step")

    @property
    def ahead(self) -> list[float]:
        return [epoch for epoch in self.milestones if epoch > self.begin]

    def decays(self, images: int, devices: int) -> list[int]:
        # Not whole epochs: the script forgets the dropped batch and BATCH_IMAGES here.
        return [int((epoch - self.begin) * images / devices) for epoch in self.ahead]


class Settings(NamedTuple):
    stages: Sequence[SchedulerRun]
    rates: Sequence[float]  # one for each stage
    factor: float
    warmup: int  # iterations
    warmup_lr: float
    momentum: float
    loader: Loader

    def rate_at_start(self, number: int = 0) -> float:
        stage = self.stages[number]
        return self.rates[number] * self.factor ** (len(stage.milestones) - len(stage.ahead))


def build(settings: Settings, length: Length, resume: Resume[Settings] | None) -> Schedule:
    """The checkpoint holds nothing of the schedule: begin_epoch alone moves it."""
    start = stop = settings.stages[0].begin * length.per_epoch
    phases: list[Phase] = []
    for number, stage in enumerate(settings.stages):
        first, stop = stop, stop + (stage.end - stage.begin) * length.per_epoch
        decays = stage.decays(settings.loader.images(length.per_epoch), settings.loader.devices)
        bounds = [first, *(first + decay for decay in sorted(decays)), stop]
        phases += Curve.of(_phases(settings, number, bounds), first, stop).phases
    momentum = Curve.constant(max(0, settings.momentum), start, stop, "momentum")
    return Schedule(Curve(tuple(phases)), momentum, Epochs(length.per_epoch))


def _phases(settings: Settings, number: int, bounds: Sequence[int]) -> Iterator[Phase]:
    stage, warm = settings.stages[number], bounds[0] + settings.warmup
    level = Constant(settings.warmup_lr)
    yield Phase(WARM_UP, bounds[0], warm, level, "warmup_step", "= warmup_lr")
    prefix = stage.prefix.rpartition(".")[2]
    title, lr, value = prefix.replace("_", " "), f"{prefix}lr", settings.rate_at_start(number)
    for decays, (start, stop) in enumerate(
        pairwise(bounds), len(stage.milestones) - len(stage.ahead)
    ):
        name, keys, origin = title.strip() or "base rate", lr, f"= {lr}"
        if decays:
            power = f"^{decays}" if decays > 1 else ""
            name, keys = f"{title}decay {decays}", f"{lr}_step"
            origin += f" × {settings.factor:g}{power}"
        yield Phase(name, max(start, warm), stop, Constant(value), keys, origin)
        value *= settings.factor
