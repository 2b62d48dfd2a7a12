"""The problems that OpenPCDet alone has."""

from typing import Any

from lrviz.findings import Proposal
from lrviz.trainers.common import Kind, Problem, crash, note
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.vocabulary import ONE_CYCLE
from lrviz.words import quote_value, short_key


@Kind
def broken_optimizer(key: str, optimizer: str, traits: Traits) -> Problem:
    """`adam` and `sgd` crash on every revision since 8a64de5 (8 May 2023).

    The loop passes the epoch to a scheduler that does not take it. Inside a checkout, lrviz reads
    the loop. Elsewhere it assumes the newest revision, unless you pass `--trainer-version`. Version
    0.6.0 covers revisions before and after that date, so for it this is a warning.

    Example:
        OPTIMIZATION: {OPTIMIZER: sgd}

    Instead: --trainer-version 0.5.2
        OPTIMIZATION: {OPTIMIZER: sgd}
    """
    remedy = (
        f"use {ONE_CYCLE}, or drop cur_epoch from lr_scheduler.step() "
        "in tools/train_utils/train_utils.py"
    )
    if not (traits.has_checkout or traits.is_named):
        remedy += "; for an older trainer, pass --trainer-version 0.5.2"
    message = f"since May 2023 the training loop cannot step the scheduler of {optimizer}"
    return crash(
        key,
        message,
        remedy,
        when="at the first iteration",
        basis=traits.basis,
        depends_on="your version is that recent" if traits.version.is_span else "",
    )


@Kind
def broken_warmup(key: str, optimizer: str, value: Any, traits: Traits) -> Problem:
    """`LR_WARMUP` crashes `adam` and `sgd` on every revision since June 2020.

    Any true value causes the crash, even the quoted text `'False'`.

    Example: --trainer-version 0.5.2
        OPTIMIZATION: {OPTIMIZER: adam, LR_WARMUP: true}

    Instead: --trainer-version 0.5.2
        OPTIMIZATION: {OPTIMIZER: adam, LR_WARMUP: false}
    """
    state = "is on"
    if isinstance(value, str):
        state = f"is the text {quote_value(value)}, which means on"
    message = f"LR_WARMUP {state}, and the warm-up of {optimizer} is broken in OpenPCDet"
    remedy = f"write False, unquoted; for a warm-up, use {ONE_CYCLE} and PCT_START"
    change = Proposal({key: False})
    return crash(key, message, remedy, proposal=change, basis=traits.basis)


@Kind
def fork_reads_key(name: str) -> Problem:
    """Your checkout's code names a key that the original OpenPCDet would ignore in this run.

    lrviz cannot tell what the fork does with it, so it neither calls it unused nor deletes it.
    """
    message = (
        f"{short_key(name)} is ignored by the original OpenPCDet, but this checkout may read it"
    )
    return note(
        name,
        message,
        heading="keys that the original OpenPCDet ignores, but this checkout may read",
    )


KINDS = (broken_optimizer, broken_warmup, fork_reads_key)
