"""The flat warm-up and step decay of lib/utils/lr_scheduler.py, as train_end2end.py sets it up."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from lrviz.schedule import WARM_UP, Constant, Curve, Epochs, Phase, Schedule
from lrviz.trainers.common import Length, Resume
from lrviz.trainers.dota.vocabulary import key


class Loader(NamedTuple):
    """The sizes of the data loader."""

    devices: int
    batch: int  # over all devices
    copies: int  # of each sample: 2 with FLIP
    samples: int | None

    def count_images(self, per_epoch: int) -> int:
        """Count an epoch's images, flipped ones included.

        If the samples are not known, count those that fill `per_epoch` batches.
        """
        return self.samples * self.copies if self.samples else per_epoch * self.batch


class SchedulerRun(NamedTuple):
    """One run of the scheduler. Its iterations count from 0, whatever epoch it begins at."""

    prefix: str  # of its keys
    milestones: list[float]  # the epochs of lr_step
    begin: int  # the epochs that are finished at its start
    end: int  # and at its end

    @property
    def steps_key(self) -> str:
        """The dotted key that lists the milestones."""
        return key(f"{self.prefix}lr_step")

    @property
    def ahead(self) -> list[float]:
        """The milestones that lie after the epoch at which the run begins."""
        return [epoch for epoch in self.milestones if epoch > self.begin]

    @property
    def passed_decays(self) -> int:
        """The number of milestones that have applied before the run begins."""
        return len(self.milestones) - len(self.ahead)

    def decays(self, images: int, devices: int) -> list[int]:
        """Return the iteration of each milestone ahead, for an epoch of this many images.

        They need not fall on whole epochs: the script forgets the dropped batch and BATCH_IMAGES.
        """
        return [int((epoch - self.begin) * images / devices) for epoch in self.ahead]


class Settings(NamedTuple):
    """What `build` needs of a config."""

    stages: Sequence[SchedulerRun]  # one, or the four of alternate training
    rates: Sequence[float]  # one for each stage
    factor: float  # by which each milestone multiplies the rate
    warmup: int  # iterations
    warmup_lr: float
    momentum: float
    loader: Loader

    def compute_start_rate(self, stage_index: int = 0) -> float:
        """Return a stage's rate after the decays that lie before its start, without the warm-up."""
        return self.rates[stage_index] * self.factor ** self.stages[stage_index].passed_decays


def build(settings: Settings, length: Length, resume: Resume[Settings] | None) -> Schedule:
    """Make the schedule of one launch, with its stages one after the other.

    `resume` is not used. A checkpoint holds nothing of the schedule: begin_epoch alone moves it.
    """
    images = settings.loader.count_images(length.per_epoch)
    start = settings.stages[0].begin * length.per_epoch
    stop = start
    phases: list[Phase] = []
    for stage_index, stage in enumerate(settings.stages):
        stage_start = stop
        stop = stage_start + (stage.end - stage.begin) * length.per_epoch
        decays = sorted(stage.decays(images, settings.loader.devices))
        bounds = [stage_start, *(stage_start + decay for decay in decays), stop]
        phases += Curve.of(_make_phases(settings, stage_index, bounds), stage_start, stop).phases
    momentum = Curve.constant(max(0, settings.momentum), start, stop, "momentum")
    return Schedule(Curve(tuple(phases)), momentum, Epochs(length.per_epoch))


def _make_phases(settings: Settings, stage_index: int, bounds: Sequence[int]) -> Iterator[Phase]:
    """Yield a stage's flat warm-up, and then a constant phase between each two `bounds`.

    The bounds are iterations: the stage's start, its decays and its end. The warm-up covers the
    phases that begin inside it, so some may be empty.
    """
    stage = settings.stages[stage_index]
    warmup_end = bounds[0] + settings.warmup
    warmup_rate = Constant(settings.warmup_lr)
    yield Phase(WARM_UP, bounds[0], warmup_end, warmup_rate, "warmup_step", "= warmup_lr")
    prefix = stage.prefix.rpartition(".")[2]  # "rpn1_" in alternate training, else ""
    title = prefix.replace("_", " ")
    lr_key = f"{prefix}lr"
    rate = settings.compute_start_rate(stage_index)
    for decay_count, (start, stop) in enumerate(pairwise(bounds), start=stage.passed_decays):
        if decay_count:
            power = f"^{decay_count}" if decay_count > 1 else ""
            name = f"{title}decay {decay_count}"
            keys = f"{lr_key}_step"
            origin = f"= {lr_key} × {settings.factor:g}{power}"
        else:
            name = title.strip() or "base rate"
            keys = lr_key
            origin = f"= {lr_key}"
        yield Phase(name, max(start, warmup_end), stop, Constant(rate), keys, origin)
        rate *= settings.factor
