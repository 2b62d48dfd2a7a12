"""The problems that any trainer may report while it reads a launch."""

import re
from typing import Any

from lrviz.config import Node, typos
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common.problem import (
    AT_START,
    Basis,
    Kind,
    Problem,
    crash,
    error,
    note,
    warning,
)
from lrviz.words import format_literal, quote_value, short_key, shorten


@Kind
def missing_key(key: str, expected: str) -> Problem:
    """A key that the trainer reads is absent.

    In an excerpt, or when a base file cannot be found, this is only a note: the key may be in the
    part that lrviz has not seen.

    Example:
        OPTIMIZATION: {OPTIMIZER: sgd, LR: 0.01}
        MODEL: {}

    Instead:
        OPTIMIZATION: {OPTIMIZER: sgd, LR: 0.01, MOMENTUM: 0.9, WEIGHT_DECAY: 0.01,
          BATCH_SIZE_PER_GPU: 4, NUM_EPOCHS: 80, DECAY_STEP_LIST: [35, 45], LR_DECAY: 0.1,
          LR_CLIP: 0.0000001, LR_WARMUP: false, GRAD_NORM_CLIP: 10}
        MODEL: {}
    """
    return crash(key, f"{short_key(key)} is missing", f"add {short_key(key)} with {expected}")


@Kind
def number_as_text(key: str, node: Node, expected: str, intended: Any) -> Problem:
    """The trainer reads this number as text.

    PyYAML reads an exponent as a number only if it has a dot and a sign. `3.0e-3` is a number, but
    `3e-3` and `1.0e3` are text. lrviz draws the curve for the number, and `--fix` rewrites the
    number.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR: 3e-3}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR: 3.0e-3}
    """
    remedy = f"write {format_literal(intended)}"
    if typo := typos.find_typo_in_value(node.span.text):
        remedy = typo.advice
    elif re.fullmatch(r"[^'\"]*\de[^'\"]*", node.span.text, re.IGNORECASE):  # unquoted, as 3e-3
        remedy += ": in YAML an exponent needs a dot before it, and a sign"
    message = f"{short_key(key)} is read as text, not as {expected}"
    proposal = Proposal({key: intended}, keeps_curve=True)
    return crash(key, message, remedy, proposal=proposal, basis=Basis.VALUE)


@Kind
def wrong_type(key: str, node: Node, expected: str, intended: Any) -> Problem:
    """A value has the wrong type.

    The message names the typo if lrviz recognises it: an empty value, a decimal comma,
    a full-width comma, or a `#` with no space before it.

    Example:
        OPTIMIZATION:
          OPTIMIZER: adam_onecycle
          LR: 0,003

    Instead:
        OPTIMIZATION:
          OPTIMIZER: adam_onecycle
          LR: 0.003
    """
    message = f"{short_key(key)} must be {expected}, not {quote_value(node.plain())}"
    remedy = f"write {expected}"
    proposal = None
    if intended is not None:
        remedy = f"write {shorten(format_literal(intended))}"
        proposal = Proposal({key: intended}, keeps_curve=True)
    elif node.value is None:
        message = f"{short_key(key)} is empty"
    elif typo := typos.find_typo_in_value(node.span.text):
        message = f"{short_key(key)} has {typo.cause}, and is not {expected}"
        remedy = typo.remedy
    return crash(key, message, remedy, proposal=proposal, basis=Basis.VALUE)


@Kind
def invalid_value(
    key: str,
    message: str,
    remedy: str = "",
    *,
    when: str = AT_START,
    depends_on: str = "",
    proposal: Proposal | None = None,
    blocks: bool = True,
) -> Problem:
    """A value is outside what the trainer accepts, or is `.nan`, `.inf` or beyond 1e15.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, DIV_FACTOR: 0}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, DIV_FACTOR: 10}
    """
    return crash(
        key, message, remedy, when=when, depends_on=depends_on, proposal=proposal, blocks=blocks
    )


@Kind
def unknown_optimizer(
    key: str,
    message: str,
    remedy: str,
    *,
    basis: Basis = Basis.STOCK,
    proposal: Proposal | None = None,
    blocks: bool = True,
) -> Problem:
    """The trainer, in this version, has no optimizer of that name.

    The name is case-sensitive, except in Ultralytics since 8.3.26. OpenPCDet has `adam_onecycle`,
    `adam`, `sgd` and, since May 2023, `adam_cosineanneal`. If your fork adds the optimizer, audit
    the config inside the fork, and there is no error.

    Example:
        OPTIMIZATION: {OPTIMIZER: adamw}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle}
    """
    return crash(key, message, remedy, basis=basis, proposal=proposal, blocks=blocks)


@Kind
def refused_key(
    key: str, message: str, remedy: str, *, basis: Basis = Basis.STOCK, deletes_key: bool = False
) -> Problem:
    """The trainer crashes on a key that it does not know. Ultralytics and PointRCNN do this.

    This is only a warning if the file seems to be for a fork. That is so in a run's `args.yaml`. It
    is also so for a key that resembles no known key, if the file lists all the keys or has a second
    such key. With `--trainer-version` it is always an error. Keys in your checkout's own defaults
    are accepted.

    Example:
        {epochs: 50, imgsz: 1024, optimizer: SGD, lr: 0.005}

    Instead:
        {epochs: 50, imgsz: 1024, optimizer: SGD, lr0: 0.005}
    """
    return crash(key, message, remedy, basis=basis, deletes_key=deletes_key)


@Kind
def text_switch(key: str, value: str) -> Problem:
    """An on/off key has a text value. Any text means on, even `'false'`, `None` or `flase`.

    Example:
        TRAIN: {lr_step: '4,6', warmup: 'false'}

    Instead:
        TRAIN: {lr_step: '4,6', warmup: false}
    """
    message = f"{short_key(key)} is the text {quote_value(value)}, which switches it on"
    if typo := typos.find_typo_in_value(value):
        return warning(key, message, typo.advice)
    return warning(key, message, "write False, unquoted", proposal=Proposal({key: False}))


@Kind
def trains_nothing(
    key: str, cause: str, remedy: str, *, proposal: Proposal | None = None, span: Span | None = None
) -> Problem:
    """The run has no iterations. The trainer starts, and ends without an error.

    Example:
        TRAIN: {lr_step: '10', begin_epoch: 7, end_epoch: 7}

    Instead:
        TRAIN: {lr_step: '10', begin_epoch: 7, end_epoch: 12}
    """
    return error(
        key,
        cause,
        remedy,
        effect="the run trains nothing",
        blocks=True,
        proposal=proposal,
        span=span,
    )


@Kind
def cycle_never_falls(key: str, share: float, *, moves_rate: bool) -> Problem:
    """A one-cycle's `PCT_START` is the share spent warming up. At 1 or more the rate only rises.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_START: 40}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_START: 0.4}
    """
    is_percentage = 2 <= share < 100
    advice = f"for {share:g}%, write {share / 100:g}" if is_percentage else "0.4 is usual"
    message = f"{short_key(key)} is {share:g}"
    remedy = f"it is a share between 0 and 1: {advice}"
    proposal = Proposal({key: share / 100 if is_percentage else 0.4})
    if moves_rate:
        effect = "the warm-up never ends and the rate never falls"
        return error(key, message, remedy, effect=effect, proposal=proposal)
    return warning(key, message, remedy, effect="the momentum never rises again", proposal=proposal)


@Kind
def cannot_simulate(key: str, message: str, remedy: str = "") -> Problem:
    """The schedule depends on something that lrviz cannot know, so `plot` draws nothing.

    The run itself may be fine. Examples are a fork's own optimizer and SNIPER's chips.

    Example:
        symbol: resnet_mx_101_e2e
        TRAIN: {lr_step: '5.33', CPP_CHIPS: true}
    """
    return note(key, message, remedy, blocks=True)


@Kind
def uncertain_schedule(key: str, message: str, remedy: str = "", *, minor: bool = False) -> Problem:
    """The real curve may differ from the one that lrviz draws.

    Something in the config or the checkout suggests another schedule, or the run depends on
    something that is decided during training. The figure and the summary say so too. To test the
    curve, train briefly and run `lrviz verify`.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, SCHEDULER: cosine}
    """
    return note(key, message, remedy, on_curve=not minor)


def report_changed_code(changed_part: str) -> Problem:
    """Report that the curve is uncertain, as the checkout has changed this part of its code."""
    message = f"this checkout has changed the schedule code ({changed_part})"
    remedy = (
        "lrviz draws the original trainer's curve; to test it, run `lrviz verify` on a short run"
    )
    return uncertain_schedule("", message, remedy)


@Kind
def needs_samples(remedy: str) -> Problem:
    """Without `--samples`, the checks that count iterations were skipped.

    Example:
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8}

    Instead: --samples 9873
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8}
    """
    message = "the checks that count iterations were skipped, because --samples was not given"
    return note("", message, remedy, blocks=True)


@Kind
def checkpoint_overrides_key(key: str, message: str, remedy: str) -> Problem:
    """A resumed run takes a setting from its checkpoint, whatever the config now says.

    OpenPCDet restores `LR` and `MOMENTUM` under `adam` and `sgd`, and mmcv the rate and the
    momentum. MMEngine restores all its schedulers' settings too, and Ultralytics every setting of
    the curve except `batch` and `device`.

    Example: --samples 100 --resume-epoch 5 --before OPTIMIZATION.LR=0.01
        OPTIMIZATION: {OPTIMIZER: adam, BATCH_SIZE_PER_GPU: 4, NUM_EPOCHS: 12, LR: 0.001,
          DECAY_STEP_LIST: [8], LR_DECAY: 0.1, LR_CLIP: 0.0000001}
    """
    return warning(key, message, remedy, on_curve=True)


@Kind
def resume_restarted(message: str, span: Span | None = None) -> Problem:
    """A checkpoint fails to load, and training begins again at iteration 0.

    OpenPCDet's automatic resume hides the error. The usual causes are a changed model, and torch
    2.6 or later, whose `torch.load` refuses the optimizer's state by default. The new launch then
    overwrites the checkpoints. A config alone cannot show this, so `audit` does not report it.
    """
    remedy = (
        "copy the checkpoints before they are overwritten, and name one on the trainer's command "
        "line to see the error; with torch 2.6 or later, set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"
    )
    return warning("", message, remedy, span=span, on_curve=True)


KINDS = (
    missing_key,
    number_as_text,
    wrong_type,
    invalid_value,
    unknown_optimizer,
    refused_key,
    text_switch,
    trains_nothing,
    cycle_never_falls,
    cannot_simulate,
    uncertain_schedule,
    needs_samples,
    checkpoint_overrides_key,
    resume_restarted,
)
