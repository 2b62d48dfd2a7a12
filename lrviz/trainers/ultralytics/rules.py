"""Rules that hold for Ultralytics alone."""

from __future__ import annotations

from collections.abc import Iterator

from lrviz.findings import Finding
from lrviz.trainers.common.keys import as_number
from lrviz.trainers.ultralytics import auto, releases
from lrviz.trainers.ultralytics.recipe import CLIFF, WARMUP_FLOOR
from lrviz.trainers.ultralytics.run import UltralyticsRun
from lrviz.trainers.ultralytics.vocabulary import ADAMS
from lrviz.words import count, number, rate, shortened

_NEAR_CLIFF = 0.1
_STRETCHED = 1.5  # times the written length
_ADAM_CEILING = 0.01
_STOCK_PATIENCE = (50, 100)


def refused_key(run: UltralyticsRun) -> Iterator[Finding]:
    """The release does not have this key, and stops at it.

    It is only a note where a fork or a script seems to read the file: in a run's `args.yaml`, or
    if it resembles no known key and stands in a full list of keys or beside another such. Naming
    the trainer or its version makes it an error again. A checkout's `default.yaml` adds keys.

    Example:
        {epochs: 50, imgsz: 1024, optimizer: SGD, lr: 0.005}

    Instead:
        {epochs: 50, imgsz: 1024, optimizer: SGD, lr0: 0.005}
    """
    for key, message, remedy in run.refused:
        yield run.crash(key, message, remedy or "delete it")
    for key in run.foreign:
        message = f"stock Ultralytics stops at {shortened(key)}; a fork or a script may read it"
        gist = "keys that stock Ultralytics stops at, and a fork or a script may read"
        yield run.finding("note", key, message, gist=gist)


def warmup_resized(run: UltralyticsRun) -> Iterator[Finding]:
    """The warm-up is not as long as `warmup_epochs` says.

    Before 8.4.103 it lasts at least 100 iterations, which on a small dataset can be the whole run.
    Since then it ends one epoch before the run does, at the latest.

    Example: --samples 40 --trainer-version 8.3.253
        {epochs: 30, batch: 16, optimizer: SGD, warmup_epochs: 3}

    Instead: --samples 40 --trainer-version 8.3.253
        {epochs: 30, batch: 16, optimizer: SGD, warmup_epochs: 0}
    """
    if not (settings := run.settings):
        return
    written, epochs = settings.warmup_epochs, settings.epochs
    if run.release >= releases.NO_WARMUP_FLOOR:
        if written > epochs - 1 > 0 and run.root.find("warmup_epochs"):
            message = (
                f"warmup_epochs is {number(written)}, which is cut to {epochs - 1:,}: "
                "all of the run but its last epoch is warm-up"
            )
            remedy = "shorten it, or train longer"
            yield run.finding(
                "warning" if written > 3 else "note", "warmup_epochs", message, remedy
            )
    elif run.warmup and run.warmup.iterations == WARMUP_FLOOR > written * run.length:
        total = run.length * epochs
        message = f"this release warms up for at least {WARMUP_FLOOR} iterations"
        remedy = f"update to {releases.NO_WARMUP_FLOOR} or later, or lower the batch"
        if run.release >= releases.WARMUP_OPTIONAL:
            remedy += "; warmup_epochs: 0 switches it off"
        if total <= WARMUP_FLOOR:
            message += f" and the run has only {total}, so the warm-up never ends"
            yield run.finding("error", "warmup_epochs", message, remedy)
        elif _STRETCHED * written * run.length < WARMUP_FLOOR:
            message += f": {WARMUP_FLOOR / run.length:.3g} epochs, not {number(written)}"
            yield run.finding("warning", "warmup_epochs", message, remedy)


def bias_rate_high(run: UltralyticsRun) -> Iterator[Finding]:
    """The biases start at `warmup_bias_lr`, whose default of 0.1 is made for SGD.

    `optimizer: auto` sets it to 0. Naming an Adam keeps it, far above that optimizer's usual rates.

    Example:
        {epochs: 50, optimizer: AdamW, lr0: 0.001}

    Instead:
        {epochs: 50, optimizer: AdamW, lr0: 0.001, warmup_bias_lr: 0.0}
    """
    settings = run.settings
    if not settings or any(ignored.key == "warmup_bias_lr" for ignored in run.ignored):
        return
    start = settings.warmup_bias_lr
    if settings.optimizer in ADAMS and start > max(_ADAM_CEILING, run.rate) and run.rate > 0:
        message = (
            f"under {run.optimizer} the biases start at {rate(start)}, "
            f"{number(round(start / run.rate, 1))} times lr0"
        )
        place = run.place("warmup_bias_lr" if run.root.find("warmup_bias_lr") else "optimizer")
        remedy = "set warmup_bias_lr to 0, as auto does"
        yield run.finding("note", "warmup_bias_lr", message, remedy, span=place)


def auto_near_cliff(run: UltralyticsRun) -> Iterator[Finding]:
    """The run is within 10% of the 10,000 steps at which `optimizer: auto` changes its choice.

    A few more images or epochs then change the optimizer, and with 15 classes the rate 19-fold.

    Example: --samples 6400 --classes 15
        {epochs: 100, batch: 16, optimizer: auto}

    Instead: --samples 6400 --classes 15
        {epochs: 100, batch: 16, optimizer: SGD}
    """
    if run.settings and run.is_long is not None and not run.resumed_at:
        steps = run.settings.steps(run.images, run.batch)
        if abs(steps - CLIFF) <= _NEAR_CLIFF * CLIFF:
            other = auto.other_side(run, run.settings)
            message = f"auto picks {run.optimizer} for these {steps:,} steps; {other}"
            remedy = "to keep runs comparable, set optimizer and lr0"
            yield run.finding("note", "optimizer", message, remedy)


def may_stop_early(run: UltralyticsRun) -> Iterator[Finding]:
    """`patience` can end the run before its rate has decayed: the curve is cut, not compressed.

    The trainer's own default is not reported.

    Example:
        {epochs: 300, imgsz: 1024, patience: 20}

    Instead:
        {epochs: 300, imgsz: 1024, patience: 0}
    """
    patience = as_number(run.root.get("patience")) or 0
    if run.settings and 0 < patience < run.settings.epochs / 2 and patience not in _STOCK_PATIENCE:
        share = run.settings.decay(1).at(int(patience))
        message = (
            f"the run can stop after {count(patience + 1, 'epoch')} of {run.settings.epochs:,}, "
            f"with the rate still at {share:.0%} of its base"
        )
        yield run.finding("note", "patience", message, "0 switches early stopping off")


def checkpoint_overrides_key(run: UltralyticsRun) -> Iterator[Finding]:
    """A resumed run takes `epochs`, `lr0` and the rest of its schedule from the checkpoint.

    Of the keys that shape the curve, only `batch` and `device` can change.

    Example: --samples 640 --resume-epoch 30 --before epochs=50
        {epochs: 100, batch: 16, optimizer: SGD}

    Instead: --samples 640 --resume-epoch 30 --before batch=32
        {epochs: 100, batch: 16, optimizer: SGD}
    """
    if run.settings and run.written:
        for key, old, new in zip(run.settings._fields, run.settings, run.written, strict=True):
            if old != new:
                message = f"the checkpoint puts {key} back to {old}, so {new} is never used"
                remedy = "to change it, start anew with the checkpoint as the model, without resume"
                yield run.finding("warning", key, message, remedy)


RULES = (
    refused_key,
    warmup_resized,
    bias_rate_high,
    auto_near_cliff,
    may_stop_early,
    checkpoint_overrides_key,
)
