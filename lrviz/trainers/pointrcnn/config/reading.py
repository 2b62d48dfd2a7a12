"""What tools/train_rcnn.py does with a config. Its batch and its epochs are options."""

import math
from collections.abc import Callable
from functools import partial

from lrviz.trainers.common import (
    DecayFactor,
    Launch,
    Length,
    Milestones,
    Rate,
    Reader,
    Reading,
    Resume,
    UnusedKey,
    Warmup,
)
from lrviz.trainers.common.config.length import has_epochs_left, one_epoch
from lrviz.trainers.common.config.reader import as_text
from lrviz.trainers.common.curve.formula import Context, Formula, Timeline, read_clipping
from lrviz.trainers.common.curve.onecycle import read_one_cycle
from lrviz.trainers.common.curve.steps import read_step_decay
from lrviz.trainers.common.launch import require_version
from lrviz.trainers.common.rules.kinds import report_changed_code, unknown_optimizer
from lrviz.trainers.pointrcnn.code.traits import Traits
from lrviz.trainers.pointrcnn.config.loading import DEFAULTS, check_merge, key, merge_defaults
from lrviz.trainers.pointrcnn.curve import add_warmup
from lrviz.words import join_words, quote_value

NEW_SCHEDULE_ADVICE = "pass it as --rpn_ckpt in place of --ckpt, with a new --output_dir"
_VERSION = "1d0dee9"
_SIZE_HELP = "pass the launch's --batch-size and --epochs, which the config does not hold"
_SAMPLES_HELP = (
    "pass --samples N, which the trainer logs as 'filter TRAIN results: N / …', "
    "and the launch's --batch-size and --epochs"
)
# As in tools/cfgs/default.yaml.
_SHIPPED = {
    **DEFAULTS,
    "DECAY_STEP_LIST": [100, 150, 180, 200],
    "LR_WARMUP": True,
    "WARMUP_EPOCH": 1,
}


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Formula] | None
) -> Reading[Formula]:
    """Read the schedule's formula and the run's length. Problems are reported to `keys`."""
    require_version(launch, "PointRCNN", _VERSION)
    version = "this checkout" if traits.root else _VERSION
    defaults = {key(name): value for name, value in merge_defaults(traits).items()}
    check_merge(keys, traits)
    length = _read_length(keys, launch)
    optimizer = keys.read(
        key("OPTIMIZER"), "an optimizer's name", as_text, defaults[key("OPTIMIZER")]
    )
    if optimizer not in MODES:
        if optimizer is not None:
            _report_unknown_optimizer(keys, traits, optimizer)
        return Reading(version, length=length)
    lr = keys.number(key("LR"), defaults[key("LR")])
    if lr is not None:
        keys.note(Rate(key("LR"), lr))
    read_clipping(keys, key("GRAD_NORM_CLIP"), defaults[key("GRAD_NORM_CLIP")])
    run = Context(
        key=key,
        lr=lr,
        length=length,
        total=length.total if length else None,
        defaults=defaults,
        resumed_after=resume.checkpoint.epochs if resume else None,
        saved=resume.settings if resume else None,
        new_schedule_advice=NEW_SCHEDULE_ADVICE,
    )
    formula = MODES[optimizer](keys, run)
    _note_unused_keys(keys, optimizer)
    if traits.root:
        _compare_script(keys, traits, optimizer, run)
    return Reading(version=version, mode=optimizer, settings=formula, length=length)


def _report_unknown_optimizer(keys: Reader, traits: Traits, optimizer: str) -> None:
    """Report an optimizer that upstream lacks: as the fork's own if that trains, or as a crash."""
    if traits.goes_on_to_train:
        message = f"{quote_value(optimizer)} is this fork's own optimizer"
        keys.report_unsupported(key("OPTIMIZER"), message)
        return
    message = f"there is no optimizer {quote_value(optimizer)}"
    keys.report(unknown_optimizer(key("OPTIMIZER"), message, f"use {join_words(MODES, 'or')}"))


def _note_unused_keys(keys: Reader, optimizer: str) -> None:
    """Note the schedule's keys that the reading of this optimizer has not used."""
    for name in DEFAULTS:
        if key(name) in keys.used or name in ("WEIGHT_DECAY", "GRAD_NORM_CLIP"):
            continue
        is_stock = keys.root.get(key(name)) in (_SHIPPED[name], DEFAULTS[name])
        reason = f"under {optimizer}"
        keys.note(UnusedKey(key(name), reason, because=key("OPTIMIZER"), stock=is_stock))


def _compare_script(keys: Reader, traits: Traits, optimizer: str, run: Context) -> None:
    """Report a script that gives another curve than upstream's would, from scratch."""
    from_scratch = run._replace(resumed_after=None, saved=None)
    quiet = Reader(keys.tree)  # what it finds has been reported
    stock = MODES[optimizer](quiet, from_scratch)
    if stock is None or any(problem.crash for problem in quiet.problems):
        return
    if difference := traits.find_difference(stock, has_wrapper=optimizer == "adam_onecycle"):
        keys.report(report_changed_code(difference))


def _read_length(keys: Reader, launch: Launch) -> Length | None:
    """Work out the run's length from the launch's samples, batch and epochs. None if one lacks."""
    batch = launch.batch_size
    epochs = launch.epochs
    epoch = one_epoch(keys, launch, batch, _SAMPLES_HELP, rounded_down="rounded down: drop_last")
    if launch.samples and not (batch and epochs) and not keys.is_blocked:
        message = "PointRCNN takes its batch and its epochs from the command"
        keys.report_unsupported("", message, _SIZE_HELP)
    if epoch and epochs and has_epochs_left(keys, launch, "", epochs, "raise --epochs"):
        return epoch.times(epochs)
    return None


def _read_step_mode(keys: Reader, run: Context, *, is_sgd: bool) -> Formula | None:
    """Read the step decay of `adam` or `sgd`, and its warm-up. None if a key is unusable."""
    milestones = _read_milestones(keys, run)
    factor = _read_number(keys, run, "LR_DECAY")
    if factor is not None:
        keys.note(DecayFactor(key("LR_DECAY"), factor, key("LR_CLIP")))
    written_warmup = _read_number(keys, run, "WARMUP_EPOCH")
    warmup_epochs = max(0, math.ceil(written_warmup or 0))

    def list_decay_iterations(timeline: Timeline) -> list[int]:
        # The scheduler is not stepped before WARMUP_EPOCH, even without LR_WARMUP.
        epochs = [max(epoch, warmup_epochs) if epoch > 0 else 0 for epoch in milestones]
        return [timeline.epochs.start_of(epoch) for epoch in epochs]

    formula = read_step_decay(keys, run, factor, list_decay_iterations, is_sgd=is_sgd)
    if not keys.switch(key("LR_WARMUP"), run.defaults[key("LR_WARMUP")]):
        if run.resumed_after is not None and run.resumed_after < warmup_epochs:
            message = "until WARMUP_EPOCH a resumed run may be two epochs ahead"
            keys.report_uncertain(key("WARMUP_EPOCH"), message)
        return formula

    first_rate = _read_number(keys, run, "WARMUP_MIN")
    if written_warmup == 0:
        keys.reject(key("WARMUP_EPOCH"), "the warm-up has no length", "set LR_WARMUP to False")
    if formula is None or first_rate is None or not warmup_epochs:
        return formula
    if run.length and run.resumed_after is None:
        iterations = warmup_epochs * run.length.per_epoch
        rate_key = key("WARMUP_MIN")
        keys.note(Warmup(key("WARMUP_EPOCH"), iterations, rate_key=rate_key, rate=first_rate))
    return add_warmup(formula, warmup_epochs, first_rate)


def _read_milestones(keys: Reader, run: Context) -> list[int]:
    """Return the epochs of DECAY_STEP_LIST, and note those that the run does not reach."""
    steps_key = key("DECAY_STEP_LIST")
    steps = keys.numbers(steps_key, None, run.defaults[steps_key]) or []
    epochs = [math.ceil(step) for step in steps]  # the scheduler is stepped once an epoch
    if run.length and keys.root.find(steps_key):
        missed = [epoch for epoch in epochs if epoch >= run.length.epochs]
        keys.note(Milestones(steps_key, written=epochs, missed=missed, end=run.length.epochs))
    return epochs


def _read_number(keys: Reader, run: Context, name: str) -> float | None:
    """Read a number of TRAIN, or its default. None if it has the wrong type."""
    return keys.number(key(name), run.defaults[key(name)])


MODES: dict[str, Callable[[Reader, Context], Formula | None]] = {
    "adam_onecycle": read_one_cycle,
    "adam": partial(_read_step_mode, is_sgd=False),
    "sgd": partial(_read_step_mode, is_sgd=True),
}
