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
from lrviz.trainers.ultralytics.config.releases import Release, during
from lrviz.trainers.ultralytics.vocabulary import ADAMS

AUTO_MOMENTUM = 0.9
WARMUP_FLOOR = 100
HEAD_FACTOR = 3


class Batch(NamedTuple):
    total: int  # as written. What does not divide among the GPUs is lost
    gpus: int
    source: str

    @property
    def real(self) -> int:
        return self.total - self.total % self.gpus


class Pick(NamedTuple):
    """What `optimizer: auto` decides on."""

    optimizer: str
    rate: float
    is_long: bool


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
    def chosen(self) -> str:
        return self.pick.optimizer if self.pick else self.optimizer

    @property
    def rate(self) -> float:
        return self.pick.rate if self.pick else self.lr0

    @property
    def lag(self) -> int:
        """The epochs by which the decay comes late."""
        return 1 if self.release < releases.DECAY_ON_TIME else 0

    @property
    def has_warmup(self) -> bool:
        """For epochs of some length."""
        return self.warmup(10**9) > 0

    def restarts_after(self, finished: int) -> bool:
        """Tell whether a resume after so many finished epochs trains the whole run again."""
        return finished >= self.epochs and during(self.release, releases.FINISHED_RUN_RESTARTS)

    def warmup(self, length: int) -> int:
        """In iterations, given those of an epoch."""
        if self.release >= releases.NO_WARMUP_FLOOR:
            return max(0, round(min(self.warmup_epochs, self.epochs - 1) * length))
        if self.warmup_epochs <= 0 and self.release >= releases.WARMUP_OPTIONAL:
            return 0
        return max(round(self.warmup_epochs * length), WARMUP_FLOOR)

    def last_warm(self, length: int) -> int:
        """The last iteration at which the warm-up sets anything."""
        warmup = self.warmup(length)
        is_whole = warmup and not during(self.release, releases.WARMUP_STOPS_SHORT)
        return warmup if is_whole else warmup - 1

    def groups(self) -> dict[str, tuple[float, int]]:
        """Where each kind of parameter starts its warm-up, and its multiple of the rate."""
        bias = 0 if self.optimizer == "auto" else self.warmup_bias_lr
        if self.chosen != "MuSGD":
            return {"": (0, 1), "bias": (bias, 1)}
        slow_bias = bias if self.release >= releases.BIASES_THIRD else 0
        groups = {"": (0.0, 1), "bias": (slow_bias, 1), "head": (0.0, HEAD_FACTOR)}
        return groups | ({"head_bias": (bias, HEAD_FACTOR)} if bias else {})

    def decay(self, rate: float, delay: int = 0) -> Shape:
        """The rate of each epoch."""
        return (Cosine if self.cos_lr else Linear)(rate, rate * self.lrf, delay, self.epochs)


def build(settings: Settings, length: Length, resume: Resume[Settings] | None) -> Schedule:
    """The trainer counts iteration t as t + epochs.shift."""
    start, saved = (resume.start(), resume.schedule) if resume else (0, None)
    epochs = resume.epochs(length.per_epoch, start) if resume else Epochs(length.per_epoch)
    stop = epochs.start_of(settings.epochs)
    if start + epochs.shift <= settings.last_warm(epochs.length):
        saved = None  # the warm-up overwrites what the checkpoint holds
    curves = {}
    for name, (first, factor) in settings.groups().items():
        phases = _phases(settings, epochs, first, settings.rate * factor)
        if saved and during(settings.release, releases.RESUME_REPEATS_RATE):
            value, end = saved.groups.get(name, saved.lr).at(start - 1), start + epochs.length
            held = Phase("decay", start, end, Constant(value), phases[-1].keys)
            phases = [held, phases[-1].within(end, stop)]
        curves[name] = Curve.of(phases, start, stop)
    kept = saved.momentum.at(start - 1) if saved and saved.momentum else None
    momentum = _momentum(settings, epochs, kept).within(start, stop)
    name = "Adam β1" if settings.chosen in ADAMS else "momentum"
    return Schedule(
        lr=curves.pop(""),
        momentum=momentum,
        epochs=epochs,
        momentum_name=name,
        groups=curves,
        group_keys={group: _name_group_key(group, settings) for group in curves},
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


def _phases(settings: Settings, epochs: Epochs, first: float, rate: float) -> list[Phase]:
    length = epochs.length
    shift = epochs.shift
    warmup, stop = settings.warmup(length), epochs.start_of(settings.epochs)
    target = Stairs(settings.decay(rate), length, shift)
    stairs = Stairs(settings.decay(rate, settings.lag), length, shift)
    climb = Sawtooth(first, target, -shift, warmup)
    top, last = warmup - shift, settings.last_warm(length) - shift
    # What the warm-up set last stays for the rest of that epoch.
    held = climb.at(last) if warmup and last < top else target.at(top)
    end = epochs.start_of(epochs.of(last if warmup else top) + 1)
    base, key = ("auto's rate", "optimizer") if settings.pick else ("lr0", "lr0")
    keys = f"{key}, lrf, cos_lr"

    def origin(value: float) -> str:
        return f"= {base} × {value / rate:.4g}".removesuffix(" × 1") if rate else ""

    summit = origin(climb.at(top - 1)) if warmup else ""
    floor = Goal(f"{base} × lrf", rate * settings.lrf)
    return [
        Phase(WARM_UP, -shift, top, climb, "warmup_epochs", last=summit),
        Phase("decay", top, end, Constant(held), keys, origin(held)),
        Phase("decay", end, stop, stairs, keys, origin(stairs.at(end)), floor),
    ]


def _momentum(settings: Settings, epochs: Epochs, kept: float | None) -> Curve:
    """`kept` is the checkpoint's, where nothing sets it anew."""
    length = epochs.length
    shift = epochs.shift
    warmup, stop = settings.warmup(length), epochs.start_of(settings.epochs)
    if kept is not None or settings.chosen in ADAMS or not warmup:
        own = AUTO_MOMENTUM if settings.pick else settings.momentum
        key = "optimizer" if settings.pick else "momentum"
        return Curve.constant(own if kept is None else kept, -shift, stop, key)
    climb = Linear(settings.warmup_momentum, settings.momentum, -shift, warmup)
    top, last = warmup - shift, settings.last_warm(length) - shift
    held = settings.momentum if last == top else climb.at(last)
    phases = (
        Phase(WARM_UP, -shift, top, climb, "warmup_momentum"),
        Phase("constant", top, stop, Constant(held), "momentum"),
    )
    return Curve.of(phases, -shift, stop)
