"""From the settings to the curves: a warm-up, then a decay that steps at each epoch."""

from typing import NamedTuple

from lrviz.schedule import (
    WARM_UP,
    Constant,
    Cosine,
    Curve,
    Epochs,
    Goal,
    Linear,
    Phase,
    Sawtooth,
    Schedule,
    Shape,
    Stairs,
)
from lrviz.trainers.common import Length, Resume
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.releases import Release, is_during
from lrviz.trainers.ultralytics.vocabulary import ADAMS

AUTO_MOMENTUM = 0.9  # with which `optimizer: auto` builds its optimizer
WARMUP_FLOOR = 100  # the fewest iterations that older releases warm up for
HEAD_FACTOR = 3  # MuSGD gives the head this multiple of the rate
_VERY_LONG_EPOCH = 10**9  # iterations, with which no warm-up is rounded down to nothing


class Batch(NamedTuple):
    """The batch size over all GPUs."""

    total: int  # as written
    gpus: int
    source: str  # where the number comes from, for the reader

    @property
    def real(self) -> int:
        """The images in one step. What does not divide among the GPUs is lost."""
        return self.total - self.total % self.gpus


class Pick(NamedTuple):
    """The optimizer and the base rate that `optimizer: auto` decides on."""

    optimizer: str
    rate: float
    is_long: bool  # the run has more than 10,000 optimizer steps


class ParameterGroup(NamedTuple):
    """How the rate of one kind of parameter differs from that of the others."""

    first_rate: float  # at which its warm-up starts
    factor: int  # its multiple of the base rate


class Settings(NamedTuple):
    """The release, and the keys that set the curve."""

    release: Release
    epochs: int
    nbs: int
    optimizer: str
    lr0: float
    lrf: float
    cos_lr: bool
    momentum: float
    warmup_epochs: float
    warmup_momentum: float
    warmup_bias_lr: float
    batch: Batch | None = None
    pick: Pick | None = None  # None under auto too, while the size of the data is unknown

    @property
    def effective_optimizer(self) -> str:
        """The optimizer that trains: auto's pick if that is known, or else the key's value."""
        return self.pick.optimizer if self.pick else self.optimizer

    @property
    def rate(self) -> float:
        """The base learning rate: auto's pick if there is one, or else `lr0`."""
        return self.pick.rate if self.pick else self.lr0

    @property
    def lag(self) -> int:
        """The epochs by which the decay comes late."""
        return 1 if self.release < releases.DECAY_ON_TIME else 0

    @property
    def has_warmup(self) -> bool:
        """Whether the run warms up at all, provided that its epochs are long enough."""
        return self.count_warmup_iterations(_VERY_LONG_EPOCH) > 0

    def restarts_after(self, finished: int) -> bool:
        """Tell whether a resume after so many finished epochs trains the whole run again."""
        return finished >= self.epochs and is_during(self.release, releases.FINISHED_RUN_RESTARTS)

    def count_warmup_iterations(self, per_epoch: int) -> int:
        """Return the length of the warm-up in iterations, for epochs of `per_epoch` iterations."""
        if self.release >= releases.NO_WARMUP_FLOOR:
            return max(0, round(min(self.warmup_epochs, self.epochs - 1) * per_epoch))
        if self.warmup_epochs <= 0 and self.release >= releases.WARMUP_OPTIONAL:
            return 0
        return max(round(self.warmup_epochs * per_epoch), WARMUP_FLOOR)

    def find_last_warmup_iteration(self, per_epoch: int) -> int:
        """Return the last iteration at which the warm-up sets the rate, or -1 without a warm-up."""
        warmup = self.count_warmup_iterations(per_epoch)
        if warmup and not is_during(self.release, releases.WARMUP_STOPS_SHORT):
            return warmup
        return warmup - 1

    def groups(self) -> dict[str, ParameterGroup]:
        """Return the kinds of parameter that have their own curve, by name. "" is the weights."""
        bias_rate = 0 if self.optimizer == "auto" else self.warmup_bias_lr
        if self.effective_optimizer != "MuSGD":
            return {"": ParameterGroup(0, 1), "bias": ParameterGroup(bias_rate, 1)}
        body_bias_rate = bias_rate if self.release >= releases.BIASES_THIRD else 0
        groups = {
            "": ParameterGroup(0.0, 1),
            "bias": ParameterGroup(body_bias_rate, 1),
            "head": ParameterGroup(0.0, HEAD_FACTOR),
        }
        if bias_rate:
            groups["head_bias"] = ParameterGroup(bias_rate, HEAD_FACTOR)
        return groups

    def make_decay(self, rate: float, delay: int = 0) -> Shape:
        """Return the rate by epoch, falling from `rate` to `rate * lrf`, `delay` epochs late."""
        shape = Cosine if self.cos_lr else Linear
        return shape(rate, rate * self.lrf, delay, self.epochs)


def build(settings: Settings, length: Length, resume: Resume[Settings] | None) -> Schedule:
    """Make the curves of one launch: the rate of each parameter group, and the momentum.

    After a resume with another epoch length, the trainer counts iteration t as t + epochs.shift.
    """
    start = resume.start() if resume else 0
    epochs = resume.epochs(length.per_epoch, start) if resume else Epochs(length.per_epoch)
    stop = epochs.start_of(settings.epochs)
    earlier = resume.schedule if resume else None
    if start + epochs.shift <= settings.find_last_warmup_iteration(epochs.length):
        earlier = None  # the warm-up overwrites what the checkpoint holds

    curves = {}
    for name, group in settings.groups().items():
        phases = _make_rate_phases(settings, epochs, group.first_rate, settings.rate * group.factor)
        if earlier and is_during(settings.release, releases.RESUME_REPEATS_RATE):
            # The first resumed epoch runs at the rate of the epoch before it.
            saved_rate = earlier.groups.get(name, earlier.lr).at(start - 1)
            epoch_end = start + epochs.length
            decay = phases[-1]
            repeated = Phase("decay", start, epoch_end, Constant(saved_rate), keys=decay.keys)
            phases = [repeated, decay.within(epoch_end, stop)]
        curves[name] = Curve.of(phases, start, stop)

    saved_momentum = earlier.momentum.at(start - 1) if earlier and earlier.momentum else None
    weights_curve = curves.pop("")
    return Schedule(
        lr=weights_curve,
        momentum=_make_momentum_curve(settings, epochs, saved_momentum).within(start, stop),
        epochs=epochs,
        momentum_name="Adam β1" if settings.effective_optimizer in ADAMS else "momentum",
        groups=curves,
        group_keys={name: _name_group_key(name, settings) for name in curves},
    )


def _name_group_key(group: str, settings: Settings) -> str:
    """Say what makes a group's rate differ from that of the weights."""
    first_rate, factor = settings.groups()[group]
    keys = []
    if factor != 1:
        keys.append(f"MuSGD, which gives the head {factor} times the rate")
    if "bias" in group and settings.optimizer == "auto":
        keys.append("optimizer: auto, which replaces warmup_bias_lr with 0")
    elif "bias" in group and first_rate == settings.warmup_bias_lr:
        keys.append("warmup_bias_lr")
    return " and ".join(keys)


def _make_rate_phases(
    settings: Settings, epochs: Epochs, first_rate: float, base_rate: float
) -> list[Phase]:
    """Return one group's phases: the warm-up, the rest of its last epoch, and the decay.

    The warm-up goes from `first_rate` towards the decayed `base_rate` of the current epoch.
    """
    run_start = -epochs.shift
    run_stop = epochs.start_of(settings.epochs)
    warmup = settings.count_warmup_iterations(epochs.length)
    warmup_stop = run_start + warmup
    last_warm = run_start + settings.find_last_warmup_iteration(epochs.length)

    target = Stairs(settings.make_decay(base_rate), epochs.length, epochs.shift)
    ramp = Sawtooth(first_rate, target, run_start, warmup)
    decay = Stairs(settings.make_decay(base_rate, settings.lag), epochs.length, epochs.shift)
    # What the warm-up set last stays for the rest of that epoch.
    stops_short = warmup > 0 and last_warm < warmup_stop
    held_rate = ramp.at(last_warm) if stops_short else target.at(warmup_stop)
    held_epoch = epochs.of(last_warm if warmup else warmup_stop)
    held_stop = epochs.start_of(held_epoch + 1)

    base_name = "auto's rate" if settings.pick else "lr0"
    keys = "optimizer, lrf, cos_lr" if settings.pick else "lr0, lrf, cos_lr"

    def explain(rate: float) -> str:
        """Write a rate as a multiple of the base rate, such as "= lr0 × 0.97"."""
        if not base_rate:
            return ""
        return f"= {base_name} × {rate / base_rate:.4g}".removesuffix(" × 1")

    peak = explain(ramp.at(warmup_stop - 1)) if warmup else ""
    floor = Goal(f"{base_name} × lrf", base_rate * settings.lrf)
    decay_first = explain(decay.at(held_stop))
    held = Constant(held_rate)
    return [
        Phase(WARM_UP, run_start, warmup_stop, ramp, keys="warmup_epochs", last=peak),
        Phase("decay", warmup_stop, held_stop, held, keys=keys, first=explain(held_rate)),
        Phase("decay", held_stop, run_stop, decay, keys=keys, first=decay_first, last=floor),
    ]


def _make_momentum_curve(settings: Settings, epochs: Epochs, saved: float | None) -> Curve:
    """Return the momentum over the whole run: constant, or a warm-up and then constant.

    `saved` is the checkpoint's momentum for a run that resumes after its warm-up, or else None.
    """
    run_start = -epochs.shift
    run_stop = epochs.start_of(settings.epochs)
    warmup = settings.count_warmup_iterations(epochs.length)
    key = "optimizer" if settings.pick else "momentum"
    if saved is not None:
        return Curve.constant(saved, run_start, run_stop, key)
    if settings.effective_optimizer in ADAMS or not warmup:
        initial = AUTO_MOMENTUM if settings.pick else settings.momentum
        return Curve.constant(initial, run_start, run_stop, key)

    ramp = Linear(settings.warmup_momentum, settings.momentum, run_start, warmup)
    warmup_stop = run_start + warmup
    last_warm = run_start + settings.find_last_warmup_iteration(epochs.length)
    final = settings.momentum if last_warm == warmup_stop else ramp.at(last_warm)
    phases = (
        Phase(WARM_UP, run_start, warmup_stop, ramp, keys="warmup_momentum"),
        Phase("constant", warmup_stop, run_stop, Constant(final), keys="momentum"),
    )
    return Curve.of(phases, run_start, run_stop)
