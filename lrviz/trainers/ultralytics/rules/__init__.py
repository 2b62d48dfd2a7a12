"""Rules on what Ultralytics makes of sound values."""

from collections.abc import Iterator

from lrviz.findings import Proposal
from lrviz.trainers.common import Plan, Problem, Warmup, error, note, warning
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.curve import WARMUP_FLOOR, Settings
from lrviz.trainers.ultralytics.vocabulary import ADAMS, DEFAULTS
from lrviz.words import format_count, format_number, format_rate

_NOTABLE_STRETCH_FACTOR = 1.5  # a warm-up of this many times its written length is worth a warning
_HIGH_BIAS_RATIO = 50  # of warmup_bias_lr to lr0, from which it is noted
_EXTREME_BIAS_RATIO = 1000  # and from which it is a warning
_HIGH_ADAM_RATE = 0.01
_STOCK_PATIENCE = (50, 100)


def warmup_resized(plan: Plan[Settings]) -> Iterator[Problem]:
    """The warm-up is not as long as `warmup_epochs` says.

    Before 8.4.103 it lasts at least 100 iterations, which on a small dataset can be the whole run.
    Since then it ends one epoch before the run does, at the latest.

    Example: --samples 40 --trainer-version 8.3.253
        {epochs: 30, batch: 16, optimizer: SGD, warmup_epochs: 3}

    Instead: --samples 40 --trainer-version 8.3.253
        {epochs: 30, batch: 16, optimizer: SGD, warmup_epochs: 0}
    """
    settings = plan.reading.settings
    if settings is None:
        return
    if settings.release >= releases.NO_WARMUP_FLOOR:
        yield from _report_shortened_warmup(plan, settings)
    else:
        yield from _report_stretched_warmup(plan, settings)


def _report_shortened_warmup(plan: Plan[Settings], settings: Settings) -> Iterator[Problem]:
    """Report a written `warmup_epochs` that newer releases cut to end before the last epoch."""
    written = settings.warmup_epochs
    longest = settings.epochs - 1
    if 0 < longest < written and plan.root.find("warmup_epochs"):
        message = (
            f"warmup_epochs is {format_number(written)}, which is cut to {longest:,}: "
            "all of the run but its last epoch is warm-up"
        )
        report = warning if written > DEFAULTS["warmup_epochs"] else note
        yield report("warmup_epochs", message, "shorten it, or train longer")


def _report_stretched_warmup(plan: Plan[Settings], settings: Settings) -> Iterator[Problem]:
    """Report a short warm-up that older releases of Ultralytics stretch to 100 iterations."""
    key = "warmup_epochs"
    written = settings.warmup_epochs
    length = plan.reading.length
    warmup = plan.fact(Warmup)
    if not (length and warmup and written * length.per_epoch < WARMUP_FLOOR == warmup.iterations):
        return
    message = f"this release warms up for at least {WARMUP_FLOOR} iterations"
    remedy = f"update to {releases.NO_WARMUP_FLOOR} or later, or lower the batch"
    proposal = None
    if settings.release >= releases.WARMUP_OPTIONAL:
        remedy += "; warmup_epochs: 0 switches it off"
        proposal = Proposal({key: 0})
    span = plan.tree.place(key if plan.root.find(key) else "epochs")
    if length.total <= WARMUP_FLOOR:
        message += f" and the run has only {length.total}, so the warm-up never ends"
        yield error(key, message, remedy, span=span, proposal=proposal)
    elif _NOTABLE_STRETCH_FACTOR * written * length.per_epoch < WARMUP_FLOOR:
        message += f": {WARMUP_FLOOR / length.per_epoch:.3g} epochs, not {format_number(written)}"
        yield warning(key, message, remedy, span=span, proposal=proposal, on_curve=True)


def bias_rate_high(plan: Plan[Settings]) -> Iterator[Problem]:
    """The biases start at `warmup_bias_lr`, whose default of 0.1 is made for SGD at 0.01.

    `optimizer: auto` sets it to 0. Naming an optimizer keeps it, however low `lr0` is. This is
    reported if it is at least 50 times `lr0`. For Adam and its variants, it is reported if it is
    above both `lr0` and 0.01.

    Example:
        {epochs: 50, optimizer: AdamW, lr0: 0.001}

    Instead:
        {epochs: 50, optimizer: AdamW, lr0: 0.001, warmup_bias_lr: 0.0}
    """
    key = "warmup_bias_lr"
    settings = plan.reading.settings
    if not settings or settings.optimizer == "auto" or settings.lr0 <= 0 or plan.is_resumed:
        return
    bias_rate = settings.warmup_bias_lr
    ratio = bias_rate / settings.lr0
    is_high_for_adam = settings.optimizer in ADAMS and ratio > 1 and bias_rate > _HIGH_ADAM_RATE
    if (ratio >= _HIGH_BIAS_RATIO or is_high_for_adam) and settings.has_warmup:
        report = warning if ratio >= _EXTREME_BIAS_RATIO else note
        written_key = next(filter(plan.root.find, (key, "lr0")), "optimizer")
        yield report(
            key,
            f"under {settings.optimizer} the biases start at {format_rate(bias_rate)} "
            f"(warmup_bias_lr), {format_number(round(ratio, 1))} times lr0",
            "set warmup_bias_lr to 0, as auto does",
            span=plan.tree.place(written_key),
            proposal=Proposal({key: 0.0}),
        )


def lrf_written_as_rate(plan: Plan[Settings]) -> Iterator[Problem]:
    """`lrf` looks like the final rate, but it is a factor: the run ends near `lr0` × `lrf`.

    It is reported when it equals a `lr0` below 0.01, or is at most 0.001 and lies between `lr0`
    and a hundredth of it.

    Example:
        {epochs: 50, optimizer: SGD, lr0: 0.005, lrf: 0.005}

    Instead:
        {epochs: 50, optimizer: SGD, lr0: 0.005, lrf: 1.0}
    """
    settings = plan.reading.settings
    if not settings or settings.optimizer == "auto" or settings.lr0 <= 0 or plan.is_resumed:
        return
    lr0 = settings.lr0
    lrf = settings.lrf
    share = float(f"{lrf / lr0:.4g}")  # the factor with which the run would end at `lrf`
    repeats_lr0 = lrf == lr0 and lr0 < 0.01
    is_like_final_rate = lrf <= 0.001 and 0.01 <= share < 1
    if repeats_lr0 or is_like_final_rate:
        aim = "to keep the rate constant" if share == 1 else f"to end near {format_rate(lrf)}"
        yield warning(
            "lrf",
            f"lrf multiplies lr0, so the rate falls towards {format_rate(lr0 * lrf)}, "
            f"not {format_rate(lrf)}",
            f"{aim}, write lrf: {share:g}",
            proposal=Proposal({"lrf": share}),
            on_curve=True,
        )


def may_stop_early(plan: Plan[Settings]) -> Iterator[Problem]:
    """`patience` can end the run before its rate has decayed: the curve is cut, not compressed.

    The trainer's own default is not reported.

    Example:
        {epochs: 300, imgsz: 1024, patience: 20}

    Instead:
        {epochs: 300, imgsz: 1024, patience: 0}
    """
    settings = plan.reading.settings
    patience = as_number(plan.root.get("patience")) or 0
    if settings and 0 < patience < settings.epochs / 2 and patience not in _STOCK_PATIENCE:
        share_of_base = settings.make_decay(rate=1).at(int(patience))
        message = (
            f"the run can stop after {format_count(patience + 1, 'epoch')} of {settings.epochs:,}, "
            f"with the rate still at {share_of_base:.0%} of its base"
        )
        proposal = Proposal({"patience": 0})
        yield note("patience", message, "0 switches early stopping off", proposal=proposal)


RULES = (warmup_resized, bias_rate_high, lrf_written_as_rate, may_stop_early)
