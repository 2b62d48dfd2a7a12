"""What tools/train.py does with a config."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from lrviz.config import slips
from lrviz.schedule import Curve, Epochs, Schedule
from lrviz.trainers.common import (
    Detail,
    Launch,
    Length,
    Rate,
    Reader,
    Reading,
    Resume,
    Term,
    value_of,
)
from lrviz.trainers.common.length import one_epoch, read_batch, read_epochs
from lrviz.trainers.common.reader import Flaw, as_is, as_text
from lrviz.trainers.openpcdet import forks, problems, unused
from lrviz.trainers.openpcdet.datasets import samples_help
from lrviz.trainers.openpcdet.formulas import Formula, Timeline
from lrviz.trainers.openpcdet.modes import MODES, Context
from lrviz.trainers.openpcdet.versions import Code, code_for
from lrviz.trainers.openpcdet.vocabulary import COSINE, ONE_CYCLE, SECTION, key
from lrviz.words import listed, nearest, quoted

MERGED = "merge_all_iters_to_one_epoch"  # a key of Launch.flags


class Settings(NamedTuple):
    formula: Formula
    momentum_name: str
    total: int  # the iterations that the schedule is sized for
    resumes_mid_epoch: bool


def read(keys: Reader, launch: Launch, resume: Resume[Settings] | None) -> Reading[Settings]:
    code = code_for(keys.tree, launch)
    if obstacle := forks.obstacle(keys.root):
        keys.report(obstacle)
        return Reading(code.label)
    section = keys.read(SECTION, "a section of keys", _as_section)
    unused.note_unknown_keys(keys, code)
    if section is None:
        return Reading(code.label)
    epochs, length, total = _read_length(keys, launch)
    optimizer = _read_optimizer(keys, code)
    if optimizer is None:
        return Reading(code.label, length=length)
    mode, lr = MODES[optimizer], _read_shared_keys(keys, code)
    saved = resume.settings.formula if resume and resume.settings else None
    formula = mode.read(
        keys, Context(optimizer, code, lr, epochs, length, total, bool(resume), saved)
    )
    unused.note_unused_keys(keys, code, optimizer)
    forks.report_doubts(keys, code, optimizer)
    if formula is None or total is None:
        return Reading(code.label, optimizer, length=length)
    settings = Settings(formula, mode.momentum_name, total, code.version.resumes_mid_epoch)
    return Reading(code.label, optimizer, settings, length)


def build(settings: Settings, length: Length, resume: Resume[Settings] | None) -> Schedule:
    start, epochs = 0, Epochs(length.per_epoch)
    if resume:
        start = resume.start()
        skipped = start % length.per_epoch if settings.resumes_mid_epoch else 0
        epochs = resume.epochs(length.per_epoch, start - skipped)
    timeline, stop = Timeline(epochs, length.epochs, settings.total), epochs.start_of(length.epochs)
    lr = Curve.of(settings.formula.rates(timeline), start, stop)
    momenta = settings.formula.momenta(timeline)
    momentum = Curve.of(momenta, start, stop) if momenta else None
    return Schedule(lr, momentum, epochs, settings.momentum_name)


def _read_length(keys: Reader, launch: Launch) -> tuple[int | None, Length | None, int | None]:
    """The epochs, the run's length, and the iterations that its schedule is sized for."""
    batch = read_batch(keys, launch, key("BATCH_SIZE_PER_GPU"), value_of(launch.gpus) or 1)
    epochs = read_epochs(keys, launch, key("NUM_EPOCHS"))
    epoch = one_epoch(keys, launch, batch, samples_help(keys.root.find("DATA_CONFIG")))
    if epoch is None or epochs is None:
        return value_of(epochs), None, None
    if not (launch.flags.get(MERGED) and launch.samples and batch):
        length = epoch.times(epochs)
        return epochs.value, length, length.total
    # The loader holds all epochs at once, and the scheduler takes that for one epoch.
    batches = -(-launch.samples.value * epochs.value // batch.value)
    each, total = max(1, batches // epochs.value), batches * epochs.value
    terms = [*epoch.terms[:-1], Term("=", each, "iterations", f"--{MERGED}")]
    keys.note(
        Detail(
            f"With --{MERGED} the schedule is sized for {total:,} iterations, "
            f"so the run gets through 1/{epochs.value} of it"
        )
    )
    return epochs.value, Length(each, terms=terms).times(epochs), total


def _read_optimizer(keys: Reader, code: Code) -> str | None:
    """The name that is meant, if it is one of upstream's."""
    name, present = key("OPTIMIZER"), keys.root.value[SECTION].entries.keys()
    if keys.tree.partial and "OPTIMIZER" not in present and {"DIV_FACTOR", "PCT_START"} <= present:
        keys.read(name, "a name", as_text, needed=False)
        keys.doubt(name, f"there is no OPTIMIZER here; this is the curve of {ONE_CYCLE}")
        return ONE_CYCLE
    written: str | None = keys.read(name, "an optimizer's name", as_text)
    if written is None or written in MODES:
        return written
    spelled = written.strip().lower()
    meant = spelled if spelled in MODES else None
    if not written:
        keys.reject(name, "OPTIMIZER is empty", f"write {ONE_CYCLE}")
    elif foreign := forks.own_optimizer(code, written, is_misspelled=bool(meant)):
        keys.report(foreign)
        return None
    else:
        message = f"there is no optimizer {quoted(written)}"
        problem = problems.unknown_optimizer(message, _respelled(written, meant), code)
        keys.report(problem._replace(blocks=not meant))
    return meant


def _respelled(written: str, meant: str | None) -> str:
    if slip := slips.in_value(written):
        return slip.advice
    if similar := meant or nearest(written, (ONE_CYCLE, COSINE)):
        return f"did you mean {similar}?"
    return f"use {listed(MODES, 'or')}; for a fork's own, audit inside that checkout"


def _read_shared_keys(keys: Reader, code: Code) -> float | None:
    """Those that every optimizer reads. Gives the rate."""
    lr = keys.number(key("LR"))
    if lr is not None:
        keys.note(Rate(key("LR"), lr))
    keys.number(key("WEIGHT_DECAY"), needed=False)
    if keys.root.get(key("GRAD_NORM_CLIP")) != math.inf:
        limit = keys.number(key("GRAD_NORM_CLIP"), needed=False, accepts_text=True)
        if limit is not None and limit <= 0:
            keys.report(problems.gradients_clipped_away(limit))
    if code.version.has_amp and keys.switch(key("USE_AMP"), False):
        keys.read(key("LOSS_SCALE_FP16"), "a number", as_is, 2.0**16)
    return lr


def _as_section(value: Any) -> tuple[Any, Flaw | None]:
    return (value, None) if isinstance(value, dict) else (None, Flaw.TYPE)
