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
from lrviz.trainers.common.rules.kinds import changed_code, unknown_optimizer
from lrviz.trainers.pointrcnn.code.traits import Traits
from lrviz.trainers.pointrcnn.config.loading import DEFAULTS, check_merge, defaults_for, key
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
    require_version(launch, "PointRCNN", _VERSION)
    version = "this checkout" if traits.root else _VERSION
    defaults = {key(name): value for name, value in defaults_for(traits).items()}
    check_merge(keys, traits)
    length = _read_length(keys, launch)
    name = keys.read(key("OPTIMIZER"), "an optimizer's name", as_text, defaults[key("OPTIMIZER")])
    if name not in MODES:
        if name is not None and traits.goes_on_to_train:
            keys.report_unsupported(
                key("OPTIMIZER"), f"{quote_value(name)} is this fork's own optimizer"
            )
        elif name is not None:
            message, remedy = (
                f"there is no optimizer {quote_value(name)}",
                f"use {join_words(MODES, 'or')}",
            )
            keys.report(unknown_optimizer(key("OPTIMIZER"), message, remedy))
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
    formula = MODES[name](keys, run)
    for dead in DEFAULTS:
        if key(dead) not in keys.used and dead not in ("WEIGHT_DECAY", "GRAD_NORM_CLIP"):
            stock = keys.root.get(key(dead)) in (_SHIPPED[dead], DEFAULTS[dead])
            keys.note(UnusedKey(key(dead), f"under {name}", key("OPTIMIZER"), stock=stock))
    if traits.root:
        _compare_script(keys, traits, name, run)
    return Reading(version, name, formula, length)


def _compare_script(keys: Reader, traits: Traits, optimizer: str, run: Context) -> None:
    """Report a script that gives another curve than upstream's would, from scratch."""
    from_scratch = run._replace(resumed_after=None, saved=None)
    quiet = Reader(keys.tree)  # what it finds has been reported
    stock = MODES[optimizer](quiet, from_scratch)
    if stock is None or any(problem.crash for problem in quiet.problems):
        return
    if difference := traits.find_difference(stock, has_wrapper=optimizer == "adam_onecycle"):
        keys.report(changed_code(difference))


def _read_length(keys: Reader, launch: Launch) -> Length | None:
    batch, epochs = launch.batch_size, launch.epochs
    epoch = one_epoch(keys, launch, batch, _SAMPLES_HELP, rounded_down="rounded down: drop_last")
    if launch.samples and not (batch and epochs) and not keys.is_blocked:
        keys.report_unsupported(
            "", "PointRCNN takes its batch and its epochs from the command", _SIZE_HELP
        )
    if not (epoch and epochs and has_epochs_left(keys, launch, "", epochs, "raise --epochs")):
        return None
    return epoch.times(epochs)


def _step_decay(keys: Reader, run: Context, *, is_sgd: bool) -> Formula | None:
    def number(name: str) -> float | None:
        return keys.number(key(name), run.defaults[key(name)])

    steps = keys.numbers(key("DECAY_STEP_LIST"), None, run.defaults[key("DECAY_STEP_LIST")]) or []
    due = [math.ceil(step) for step in steps]  # the scheduler is stepped once an epoch
    if run.length and keys.root.find(key("DECAY_STEP_LIST")):
        missed = [epoch for epoch in due if epoch >= run.length.epochs]
        keys.note(Milestones(key("DECAY_STEP_LIST"), due, missed, run.length.epochs))
    if (decay := number("LR_DECAY")) is not None:
        keys.note(DecayFactor(key("LR_DECAY"), decay, key("LR_CLIP")))
    written = number("WARMUP_EPOCH")
    wait = max(0, math.ceil(written or 0))  # nor is it stepped before these epochs are over

    def iterations(timeline: Timeline) -> list[int]:
        return [timeline.epochs.start_of(max(epoch, wait) if epoch > 0 else 0) for epoch in due]

    formula = read_step_decay(keys, run, decay, iterations, is_sgd=is_sgd)
    if not keys.switch(key("LR_WARMUP"), run.defaults[key("LR_WARMUP")]):
        if run.resumed_after is not None and run.resumed_after < wait:
            message = "until WARMUP_EPOCH a resumed run may be two epochs ahead"
            keys.report_uncertain(key("WARMUP_EPOCH"), message)
        return formula
    low = number("WARMUP_MIN")
    if written == 0:
        keys.reject(key("WARMUP_EPOCH"), "the warm-up has no length", "set LR_WARMUP to False")
    if formula is None or low is None or not wait:
        return formula
    if run.length and run.resumed_after is None:
        keys.note(Warmup(key("WARMUP_EPOCH"), wait * run.length.per_epoch, key("WARMUP_MIN"), low))
    return add_warmup(formula, wait, low)


MODES: dict[str, Callable[[Reader, Context], Formula | None]] = {
    "adam_onecycle": read_one_cycle,
    "adam": partial(_step_decay, is_sgd=False),
    "sgd": partial(_step_decay, is_sgd=True),
}
