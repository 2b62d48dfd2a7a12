"""What tools/train_rcnn.py does with a config. Its batch and its epochs are options."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.schedule import Cosine, Curve, Epochs, Goal, Phase, Schedule
from lrviz.trainers.common import (
    DecayFactor,
    Launch,
    Length,
    Milestones,
    Momentum,
    Rate,
    Reader,
    Reading,
    Resume,
    UnusedKey,
    Warmup,
)
from lrviz.trainers.common.kinds import changed_code, trains_nothing
from lrviz.trainers.common.length import has_epochs_left, one_epoch
from lrviz.trainers.common.onecycle import OPEN, CycleKeys, OneCycle, read_one_cycle
from lrviz.trainers.common.reader import as_text
from lrviz.trainers.common.resume import restored
from lrviz.trainers.common.steps import clipped_steps
from lrviz.trainers.pointrcnn.loading import (
    DEFAULTS,
    SCRIPT,
    check_merge,
    checkout_of,
    defaults_for,
    key,
)
from lrviz.words import listed, quoted
from lrviz.workspace import syntax
from lrviz.workspace.checkout import Checkout

_VERSION = "1d0dee9"
_SIZE_HELP = "pass the launch's --batch-size and --epochs, which the config does not hold"
_SAMPLES_HELP = (
    "pass --samples N, which the trainer logs as 'filter TRAIN results: N / …', "
    "and the launch's --batch-size and --epochs"
)
# Of create_scheduler and OneCycle: see syntax.checksum.
_STOCK_CODE = {
    (SCRIPT, "create_scheduler"): 0x0F5171B2,
    ("tools/train_utils/learning_schedules_fastai.py", "OneCycle"): 0x2586C748,
}
# As in tools/cfgs/default.yaml.
_SHIPPED = {
    **DEFAULTS,
    "DECAY_STEP_LIST": [100, 150, 180, 200],
    "LR_WARMUP": True,
    "WARMUP_EPOCH": 1,
}


class StepDecay(NamedTuple):
    lr: float
    milestones: list[float]
    decay: float
    floor: float  # LR_CLIP as a share of LR
    momentum: float
    warmup_epochs: int  # the scheduler is not stepped before they are over
    warmup_from: float | None  # None if the rate just waits


Settings = OneCycle | StepDecay


class _Context(NamedTuple):
    defaults: Mapping[str, Any]  # by dotted key
    lr: float | None
    length: Length | None
    resume: Resume[Settings] | None


def read(keys: Reader, launch: Launch, resume: Resume[Settings] | None) -> Reading[Settings]:
    if launch.trainer_version and not launch.trainer_version.value.startswith(_VERSION):
        raise LrvizError(f"PointRCNN has one version that lrviz knows, {_VERSION}", "leave it out")
    checkout = checkout_of(keys.tree, launch)
    version = "this checkout" if checkout else _VERSION
    defaults = {key(name): value for name, value in defaults_for(checkout).items()}
    check_merge(keys, checkout)
    length = _read_length(keys, launch)
    name = keys.read(key("OPTIMIZER"), "an optimizer's name", as_text, defaults[key("OPTIMIZER")])
    if name not in MODES:
        if name is not None and checkout and repr(name) in checkout.text(SCRIPT):
            keys.decline(key("OPTIMIZER"), f"{quoted(name)} is this fork's own optimizer")
        elif name is not None:
            keys.reject(
                key("OPTIMIZER"),
                f"there is no optimizer {quoted(name)}",
                f"use {listed(MODES, 'or')}",
            )
        return Reading(version, length=length)
    lr = keys.number(key("LR"), defaults[key("LR")])
    if lr is not None:
        keys.note(Rate(key("LR"), lr))
    settings = MODES[name](keys, _Context(defaults, lr, length, resume))
    for dead in DEFAULTS:
        if key(dead) not in keys.used and dead not in ("WEIGHT_DECAY", "GRAD_NORM_CLIP"):
            stock = keys.root.get(key(dead)) in (_SHIPPED[dead], DEFAULTS[dead])
            keys.note(UnusedKey(key(dead), f"under {name}", key("OPTIMIZER"), stock=stock))
    if checkout and (changed := _changed(checkout)):
        keys.report(changed_code(listed(changed)))
    return Reading(version, name, settings, length)


def _read_length(keys: Reader, launch: Launch) -> Length | None:
    batch, epochs = launch.batch_size, launch.epochs
    epoch = one_epoch(keys, launch, batch, _SAMPLES_HELP, rounded_down="rounded down: drop_last")
    if launch.samples and not (batch and epochs):
        keys.decline("", "PointRCNN takes its batch and its epochs from the command", _SIZE_HELP)
    if not (epoch and epochs and has_epochs_left(keys, launch, "", epochs, "raise --epochs")):
        return None
    if not epoch.per_epoch:
        keys.report(trains_nothing("", "an epoch has no whole batch", "lower --batch-size"))
    return epoch.times(epochs)


def _one_cycle(keys: Reader, run: _Context) -> Settings | None:
    names = CycleKeys(*map(key, ("LR", "DIV_FACTOR", "PCT_START", "MOMS")))
    return read_one_cycle(
        keys, names, run.lr, run.length.total if run.length else None, run.defaults
    )


def _sgd(keys: Reader, run: _Context) -> Settings | None:
    momentum = keys.number(key("MOMENTUM"), run.defaults[key("MOMENTUM")])
    if momentum is None:
        return None
    keys.note(Momentum(key("MOMENTUM"), momentum))
    return _step_decay(keys, run, momentum)


def _step_decay(keys: Reader, run: _Context, momentum: float = 0.9) -> Settings | None:
    def number(name: str) -> float | None:
        return keys.number(key(name), run.defaults[key(name)])

    steps = keys.numbers(key("DECAY_STEP_LIST"), None, run.defaults[key("DECAY_STEP_LIST")])
    lr, decay, floor, wait = run.lr, number("LR_DECAY"), number("LR_CLIP"), number("WARMUP_EPOCH")
    warms_up = keys.switch(key("LR_WARMUP"), run.defaults[key("LR_WARMUP")])
    low = number("WARMUP_MIN") if warms_up else None
    if lr is not None and lr <= 0:
        keys.reject(key("LR"), f"LR is {lr:g}", "set it above 0")
    if warms_up and wait == 0:
        keys.reject(key("WARMUP_EPOCH"), "the warm-up has no length", "set LR_WARMUP to False")
    if not lr or steps is None or decay is None or floor is None or wait is None:
        return None
    keys.note(DecayFactor(key("LR_DECAY"), decay, key("LR_CLIP")))
    if run.length and keys.root.find(key("DECAY_STEP_LIST")):
        due = [math.ceil(step) for step in steps]  # the scheduler is stepped once an epoch
        missed = [epoch for epoch in due if epoch >= run.length.epochs]
        keys.note(Milestones(key("DECAY_STEP_LIST"), due, missed, run.length.epochs))
    if run.length and low is not None and not run.resume:
        keys.note(Warmup(key("WARMUP_EPOCH"), wait * run.length.per_epoch, key("WARMUP_MIN"), low))
    share, saved = floor / lr, run.resume.settings if run.resume else None
    if run.resume and low is None and run.resume.checkpoint.epochs < wait:
        keys.doubt(key("WARMUP_EPOCH"), "until WARMUP_EPOCH a resumed run may be two epochs ahead")
    if isinstance(saved, StepDecay):
        remedy = "to change it, start anew without --ckpt"
        lr = restored(keys, key("LR"), lr, saved.lr, remedy)
        momentum = restored(keys, key("MOMENTUM"), momentum, saved.momentum, remedy)
    return StepDecay(lr, steps, decay, share, momentum, max(0, math.ceil(wait)), low)


MODES: dict[str, Callable[[Reader, _Context], Settings | None]] = {
    "adam_onecycle": _one_cycle,
    "adam": _step_decay,
    "sgd": _sgd,
}


def _changed(checkout: Checkout) -> list[str]:
    found = {place: syntax.checksum_of(checkout, *place) for place in _STOCK_CODE}
    return [place[1] for place, stock in _STOCK_CODE.items() if found[place] != stock]


def build(settings: Settings, length: Length, resume: Resume[Settings] | None) -> Schedule:
    start = resume.start() if resume else 0
    epochs = resume.epochs(length.per_epoch, start) if resume else Epochs(length.per_epoch)
    stop = epochs.start_of(length.epochs)
    if isinstance(settings, OneCycle):
        lr = Curve.of(settings.phases(length.total, start), start, stop)
        momentum = Curve.of(settings.momentum.phases(length.total), start, stop)
        return Schedule(lr, momentum, epochs, "Adam β1")
    lr = Curve.of(_stepped(settings, epochs), start, stop)
    return Schedule(lr, Curve.constant(settings.momentum, start, stop), epochs)


def _stepped(settings: StepDecay, epochs: Epochs) -> list[Phase]:
    lr, milestones, decay, floor, _, wait, low = settings
    # A decay waits for the warm-up's epochs, unless it is due from the start.
    due = (max(math.ceil(epoch), wait) if epoch > 0 else 0 for epoch in milestones)
    steps = clipped_steps(lr, [epochs.start_of(epoch) for epoch in due], decay, floor)
    if low is None or not wait:
        return steps
    warm = max(0, epochs.start_of(wait))
    ramp = Cosine(low, lr, 0, wait * epochs.length)
    keys = "WARMUP_MIN, WARMUP_EPOCH"
    warmup = Phase("warm-up", 0, warm, ramp, keys, "= WARMUP_MIN", Goal("LR", lr))
    return [warmup, *Curve.of(steps, warm, OPEN).phases]
