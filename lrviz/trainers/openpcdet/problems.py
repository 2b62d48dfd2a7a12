"""The problems that OpenPCDet alone has."""

from __future__ import annotations

import math
from typing import Any

from lrviz.findings import Proposal
from lrviz.trainers.common import Kind, Problem, Tree, crash, error, note, warning
from lrviz.trainers.openpcdet.code import Code
from lrviz.trainers.openpcdet.vocabulary import ONE_CYCLE
from lrviz.words import quoted, rate, short, to_type


@Kind
def unknown_optimizer(message: str, remedy: str, code: Code) -> Problem:
    """`OPTIMIZER` is none of `adam_onecycle`, `adam_cosineanneal`, `adam` and `sgd`.

    Case matters, and `adam_cosineanneal` exists only since May 2023. Inside a fork that has the
    optimizer, this is no error.

    Example:
        OPTIMIZATION: {OPTIMIZER: adamw}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle}
    """
    return crash(code.key("OPTIMIZER"), message, remedy, basis=code.basis)


@Kind
def broken_optimizer(optimizer: str, code: Code) -> Problem:
    """`adam` and `sgd` crash on every revision since 8a64de5 (8 May 2023).

    The loop passes the epoch to a scheduler that does not take it. Inside a checkout lrviz reads
    the loop; elsewhere it takes the newest revision unless `--trainer-version` says otherwise.
    The version 0.6.0 spans that date, so under it this is a warning.

    Example:
        OPTIMIZATION: {OPTIMIZER: sgd}

    Instead: --trainer-version 0.5.2
        OPTIMIZATION: {OPTIMIZER: sgd}
    """
    remedy = (
        f"use {ONE_CYCLE}, or drop cur_epoch from lr_scheduler.step() "
        "in tools/train_utils/train_utils.py"
    )
    if not (code.checkout or code.is_named):
        remedy += "; for an older trainer, pass --trainer-version 0.5.2"
    message = f"since May 2023 the training loop cannot step the scheduler of {optimizer}"
    return crash(
        code.key("OPTIMIZER"),
        message,
        remedy,
        when="at the first iteration",
        basis=code.basis,
        depends_on="yours is that recent" if code.version.is_span else "",
    )


@Kind
def broken_warmup(optimizer: str, value: Any, code: Code) -> Problem:
    """`LR_WARMUP` crashes `adam` and `sgd` on every revision since June 2020.

    Any true value does it, the quoted text `'False'` included.

    Example: --trainer-version 0.5.2
        OPTIMIZATION: {OPTIMIZER: adam, LR_WARMUP: true}

    Instead: --trainer-version 0.5.2
        OPTIMIZATION: {OPTIMIZER: adam, LR_WARMUP: false}
    """
    state = f"is the text {quoted(value)}, which means on" if isinstance(value, str) else "is on"
    message = f"LR_WARMUP {state}, and the warm-up of {optimizer} is broken upstream"
    remedy = f"write False, unquoted; for a warm-up, use {ONE_CYCLE} and PCT_START"
    change = Proposal({code.key("LR_WARMUP"): False})
    return crash(code.key("LR_WARMUP"), message, remedy, proposal=change, basis=code.basis)


@Kind
def gradients_clipped_away(limit: float, code: Code) -> Problem:
    """`GRAD_NORM_CLIP: 0` does not switch clipping off: it scales every gradient to nothing.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, GRAD_NORM_CLIP: 0}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, GRAD_NORM_CLIP: .inf}
    """
    name = code.key("GRAD_NORM_CLIP")
    effect = "scales every gradient to 0" if limit == 0 else "reverses every gradient"
    message = f"a GRAD_NORM_CLIP of {limit:g} {effect}"
    return error(name, message, "for no clipping, write .inf", proposal=Proposal({name: math.inf}))


@Kind
def floor_above_rate(floor: float, lr: float, tree: Tree, code: Code) -> Problem:
    """`LR_CLIP` is a floor, not a ceiling. At `LR` or above, it is the rate of the whole run.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam, LR: 0.003, LR_CLIP: 0.01}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam, LR: 0.003, LR_CLIP: 0.0000001}
    """
    message = f"LR_CLIP is a floor, and not below LR, so the whole run trains at {rate(floor)}"
    name, unused = code.key("LR_CLIP"), tree.label(code.key("LR"), "never used")
    lower = float(f"{lr / 1e4:.0e}")
    remedy, change = f"set it below LR, such as {to_type(lower)}", Proposal({name: lower})
    return warning(name, message, remedy, proposal=change, related=unused, on_curve=True)


@Kind
def fork_reads_key(name: str) -> Problem:
    """The checkout names a key that upstream does not know, or would ignore in this run.

    lrviz cannot tell what the fork does with it, so it neither calls it unused nor deletes it.
    """
    message = f"{short(name)} may be read by this checkout, unlike by upstream"
    return note(name, message, heading="keys that this checkout's code may read, unlike upstream's")


KINDS = (
    unknown_optimizer,
    broken_optimizer,
    broken_warmup,
    gradients_clipped_away,
    floor_above_rate,
    fork_reads_key,
)
