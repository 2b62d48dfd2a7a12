"""Rules on what Ultralytics makes of sound values."""

from collections.abc import Iterator

from lrviz.findings import Proposal
from lrviz.trainers.common import Plan, Problem, Warmup, error, note, warning
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.curve import WARMUP_FLOOR, Settings
from lrviz.trainers.ultralytics.vocabulary import ADAMS
from lrviz.words import format_count, format_number, format_rate

_STRETCHED = 1.5  # times the written length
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
    settings, length, warmup = plan.reading.settings, plan.reading.length, plan.fact(Warmup)
    if settings is None:
        return
    key, written, epochs = "warmup_epochs", settings.warmup_epochs, settings.epochs
    if settings.release >= releases.NO_WARMUP_FLOOR:
        if written > epochs - 1 > 0 and plan.root.find(key):
            message = (
                f"warmup_epochs is {format_number(written)}, which is cut to {epochs - 1:,}: "
                "all of the run but its last epoch is warm-up"
            )
            yield (warning if written > 3 else note)(key, message, "shorten it, or train longer")
    elif length and warmup and warmup.iterations == WARMUP_FLOOR > written * length.per_epoch:
        message = f"this release warms up for at least {WARMUP_FLOOR} iterations"
        remedy, change = f"update to {releases.NO_WARMUP_FLOOR} or later, or lower the batch", None
        if settings.release >= releases.WARMUP_OPTIONAL:
            remedy, change = f"{remedy}; warmup_epochs: 0 switches it off", Proposal({key: 0})
        span = plan.tree.place(key if plan.root.find(key) else "epochs")
        if length.total <= WARMUP_FLOOR:
            message += f" and the run has only {length.total}, so the warm-up never ends"
            yield error(key, message, remedy, span=span, proposal=change)
        elif _STRETCHED * written * length.per_epoch < WARMUP_FLOOR:
            message += (
                f": {WARMUP_FLOOR / length.per_epoch:.3g} epochs, not {format_number(written)}"
            )
            yield warning(key, message, remedy, span=span, proposal=change, on_curve=True)


def bias_rate_high(plan: Plan[Settings]) -> Iterator[Problem]:
    """The biases start at `warmup_bias_lr`, whose default of 0.1 is made for SGD at 0.01.

    `optimizer: auto` sets it to 0. Naming an optimizer keeps it, however low `lr0` is. It is
    reported from 50 times `lr0`, and under an Adam wherever it is above both `lr0` and 0.01.

    Example:
        {epochs: 50, optimizer: AdamW, lr0: 0.001}

    Instead:
        {epochs: 50, optimizer: AdamW, lr0: 0.001, warmup_bias_lr: 0.0}
    """
    settings, key = plan.reading.settings, "warmup_bias_lr"
    if not settings or settings.optimizer == "auto" or settings.lr0 <= 0 or plan.is_resumed:
        return
    start, ratio = settings.warmup_bias_lr, settings.warmup_bias_lr / settings.lr0
    is_high = ratio >= 50 or (settings.optimizer in ADAMS and ratio > 1 and start > 0.01)
    if is_high and settings.has_warmup:
        yield (warning if ratio >= 1000 else note)(
            key,
            f"under {settings.optimizer} the biases start at {format_rate(start)} (warmup_bias_lr), "
            f"{format_number(round(ratio, 1))} times lr0",
            "set warmup_bias_lr to 0, as auto does",
            span=plan.tree.place(next(filter(plan.root.find, (key, "lr0")), "optimizer")),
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
    lr0, lrf = settings.lr0, settings.lrf
    share = float(f"{lrf / lr0:.4g}")
    if lrf == lr0 < 0.01 or (lrf <= 0.001 and 0.01 <= share < 1):
        aim = "to keep the rate constant" if share == 1 else f"to end near {format_rate(lrf)}"
        yield warning(
            "lrf",
            f"lrf multiplies lr0, so the rate falls towards {format_rate(lr0 * lrf)}, not {format_rate(lrf)}",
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
    settings, patience = plan.reading.settings, as_number(plan.root.get("patience")) or 0
    if settings and 0 < patience < settings.epochs / 2 and patience not in _STOCK_PATIENCE:
        message = (
            f"the run can stop after {format_count(patience + 1, 'epoch')} of {settings.epochs:,}, "
            f"with the rate still at {settings.decay(1).at(int(patience)):.0%} of its base"
        )
        change = Proposal({"patience": 0})
        yield note("patience", message, "0 switches early stopping off", proposal=change)


RULES = (warmup_resized, bias_rate_high, lrf_written_as_rate, may_stop_early)
