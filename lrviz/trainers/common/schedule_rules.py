"""Rules on the schedule as a whole, shared by all trainers."""

from __future__ import annotations

from collections.abc import Iterator

from lrviz.findings import Finding
from lrviz.trainers.common.facts import Milestones
from lrviz.trainers.common.keys import Flaw
from lrviz.trainers.common.run import Run, short
from lrviz.words import count, listed, number, rate, shortened

# Stock step recipes put their last decay about this far into the run.
_LAST_DECAY = 0.87


def trains_nothing(run: Run) -> Iterator[Finding]:
    """The run has no iterations. The trainer starts, and ends without an error.

    Example:
        TRAIN: {lr_step: '10', begin_epoch: 7, end_epoch: 7}

    Instead:
        TRAIN: {lr_step: '10', begin_epoch: 7, end_epoch: 12}
    """
    if run.idle:
        key, cause, remedy = run.idle
        remedy = run.typo_remedy(key) or remedy
        yield run.finding("error", key, f"{cause}, so the run trains nothing", remedy)


def rate_not_positive(run: Run) -> Iterator[Finding]:
    """The rate is 0, so nothing is learned, or negative, so the loss is driven up.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR: 0}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR: 0.003}
    """
    name = short(run.rate_key)
    if run.rate <= 0:
        state = f"is {number(run.rate)}" if run.root.find(run.rate_key) else "is missing, and so 0"
        effect = "nothing is learned" if run.rate == 0 else "training drives the loss up"
        remedy = run.typo_remedy(run.rate_key) or "set it above 0"
        yield run.finding("error", run.rate_key, f"{name} {state}: {effect}", remedy)
    elif run.warmup and run.warmup.rate < 0:
        message = f"the warm-up starts at {rate(run.warmup.rate)}: training drives the loss up"
        yield run.finding("error", run.warmup.rate_key, message, "set it above 0")
    elif run.schedule:
        lowest, highest = run.schedule.lr.bounds()
        if lowest < -1e-9 * abs(highest) or highest == 0:
            what = f"goes down to {rate(lowest)}" if lowest else "is 0 throughout"
            remedy = f"check the factors that the schedule applies to {name}"
            yield run.finding("error", run.rate_key, f"the rate {what}", remedy)


def momentum_too_high(run: Run) -> Iterator[Finding]:
    """The momentum is 1 or more, so old gradients never fade and training diverges or stalls.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, MOMS: [95, 85]}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, MOMS: [0.95, 0.85]}
    """
    key, value = run.highest_momentum
    if value >= 1:
        message = f"{short(key)} takes the momentum to {value:g}, where old gradients never fade"
        yield run.finding("error", key, message, "keep it below 1; 0.85 to 0.95 is usual")


def milestone_never_reached(run: Run) -> Iterator[Finding]:
    """A decay is set for a point that the run does not get to.

    It usually follows from shortening a run: milestones do not move with its length. The remedy
    gives milestones in the same proportions, with the last at 87% of the run.

    Example:
        TRAIN: {lr_step: '45,52', end_epoch: 12}

    Instead:
        TRAIN: {lr_step: '9,10', end_epoch: 12}
    """
    for steps in run.milestones:
        if steps.missed and not run.idle:
            missed = shortened(listed(map(number, steps.missed)))
            plural = "s" if len(steps.missed) > 1 else ""
            message = (
                f"the run ends after {count(steps.end, steps.unit)}, "
                f"before the decay{plural} at {missed}"
            )
            if len(steps.missed) == len(steps.written):
                message += ": the rate never drops"
            end = run.label(steps.end_key, "the run ends here")
            yield run.finding("warning", steps.key, message, _rescaled(steps), related=end)


def _rescaled(steps: Milestones) -> str:
    scale = steps.end * _LAST_DECAY / max(*steps.written, steps.end * _LAST_DECAY, 1e-9)
    only_whole = all(isinstance(step, int) for step in steps.written)
    for digits in range(1 if only_whole else 4):
        moved = [round(step * scale, digits) for step in sorted(steps.written)]
        if len(set(moved)) == len(set(steps.written)) and 0 < moved[0] <= moved[-1] < steps.end:
            break
    if only_whole:
        moved = sorted({min(max(step, 1), max(steps.end - 1, 1)) for step in moved})
    written = steps.template.format(shortened(",".join(f"{step:.10g}" for step in moved)))
    return f"rescaled to this run, {short(steps.key)} would be {written}"


def warmup_covers_run(run: Run) -> Iterator[Finding]:
    """The warm-up is as long as the run, so the configured rate is never used.

    Example: --samples 50
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8, warmup: true, warmup_step: 1000}

    Instead: --samples 50
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8, warmup: true, warmup_step: 20}
    """
    if run.warmup and run.schedule and run.warmup.iterations >= run.schedule.iterations:
        length = run.schedule.iterations
        message = (
            f"the warm-up lasts {count(run.warmup.iterations, 'iteration')} "
            f"and the run only {number(length)}, so it never ends"
        )
        remedy = f"shorten it: {count(max(1, length // 20), 'iteration')} would be 5% of the run"
        yield run.finding("error", run.warmup.key, message, remedy)


def warmup_above_rate(run: Run) -> Iterator[Finding]:
    """The warm-up starts above the rate that it is meant to lead up to.

    Example:
        TRAIN: {lr: 0.0001, lr_step: '4', warmup: true, warmup_lr: 0.00125, warmup_step: 500}

    Instead:
        TRAIN: {lr: 0.0001, lr_step: '4', warmup: true, warmup_lr: 0.00001, warmup_step: 500}
    """
    if run.warmup and run.warmup.rate > run.rate > 0:
        name = short(run.rate_key)
        message = (
            f"the warm-up starts at {rate(run.warmup.rate)}, "
            f"{run.warmup.rate / run.rate:.3g} times {name}"
        )
        remedy = f"start below {name}, for example at a tenth of it"
        target = run.label(run.rate_key, "the rate that it leads to")
        yield run.finding("warning", run.warmup.rate_key, message, remedy, related=target)


def cannot_simulate(run: Run) -> Iterator[Finding]:
    """The schedule depends on something that lrviz cannot know, so `plot` draws nothing.

    The run itself may be fine. Examples are a fork's own optimizer and SNIPER's chips.

    Example:
        symbol: resnet_mx_101_e2e
        TRAIN: {lr_step: '5.33', CPP_CHIPS: true}
    """
    for remark in run.obstacles:
        yield run.finding("note", *remark)
    for fault in run.keys.faults:
        if fault.flaw is Flaw.UNKNOWN and fault.key in run.keys.blocking:
            message = f"{short(fault.key)} cannot be known without running code"
            yield run.finding("note", fault.key, message, f"pass --set {fault.key}=VALUE")


def uncertain_schedule(run: Run) -> Iterator[Finding]:
    """The real curve may differ from the one that lrviz draws.

    The config or its checkout shows signs of another schedule, or the run depends on something
    that is decided while it trains. The figure and the summary carry the same reservation.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, SCHEDULER: cosine}
    """
    for remark in run.doubts:
        yield run.finding("note", *remark)


def needs_samples(run: Run) -> Iterator[Finding]:
    """Without `--samples`, the checks that count iterations were skipped.

    Example:
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8}

    Instead: --samples 9873
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8}
    """
    if run.needs_samples and run.options.samples is None and not run.obstacles:
        message = "the checks that count iterations need the number of training samples"
        yield run.finding("note", "", message, run.samples_help)


RULES = (
    trains_nothing,
    rate_not_positive,
    momentum_too_high,
    milestone_never_reached,
    warmup_covers_run,
    warmup_above_rate,
    cannot_simulate,
    uncertain_schedule,
    needs_samples,
)
