"""Rules on the schedule as a whole."""

import math
from collections.abc import Iterator
from typing import Any

from lrviz.findings import Proposal
from lrviz.trainers.common.config.facts import Clipping, DecayFactor, Floor, Momentum, Rate, Warmup
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem, error, warning
from lrviz.words import format_number, format_proposal, format_rate, round_proposal, short_key


def rate_not_positive(plan: Plan[Any]) -> Iterator[Problem]:
    """The rate is 0, so nothing is learned, or negative, so the loss is driven up.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR: 0}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR: 0.003}
    """
    base, warmup = plan.fact(Rate), plan.fact(Warmup)
    if base and base.value <= 0:
        state = (
            f"is {format_number(base.value)}"
            if plan.root.find(base.key)
            else "is missing, and so 0"
        )
        effect = "nothing is learned" if base.value == 0 else "training drives the loss up"
        yield error(base.key, f"{short_key(base.key)} {state}: {effect}", "set it above 0")
    elif warmup and warmup.rate < 0:
        message = f"the warm-up starts at {format_rate(warmup.rate)}: training drives the loss up"
        yield error(warmup.rate_key, message, "set it above 0")
    elif base and plan.schedule:
        lowest, highest = plan.schedule.lr.bounds()
        if lowest < -1e-9 * abs(highest) or highest == 0:
            what = f"goes down to {format_rate(lowest)}" if lowest else "is 0 throughout"
            remedy = f"check the factors that the schedule applies to {short_key(base.key)}"
            yield error(base.key, f"the rate {what}", remedy)


def momentum_too_high(plan: Plan[Any]) -> Iterator[Problem]:
    """The momentum is 1 or more, so old gradients never fade and training diverges or stalls.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, MOMS: [95, 85]}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, MOMS: [0.95, 0.85]}
    """
    for key, value in plan.facts_of(Momentum):
        if value >= 1:
            message = f"the momentum reaches {value:g}, so old gradients never fade"
            yield error(key, message, "keep it below 1; 0.85 to 0.95 is usual")


def gradients_clipped_away(plan: Plan[Any]) -> Iterator[Problem]:
    """A limit of 0 on the gradients' norm does not switch clipping off: it scales them to nothing.

    The key is `GRAD_NORM_CLIP` or, in OpenMMLab's configs, `max_norm`.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, GRAD_NORM_CLIP: 0}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, GRAD_NORM_CLIP: .inf}
    """
    for key, limit, switch in plan.facts_of(Clipping):
        if limit <= 0:
            effect = "scales every gradient to 0" if limit == 0 else "reverses every gradient"
            off = f"set {short_key(switch)} to None" if switch else "write .inf"
            change = Proposal({switch: None} if switch else {key: math.inf})
            message = f"a {short_key(key)} of {limit:g} {effect}"
            yield error(key, message, f"for no clipping, {off}", proposal=change)


def bad_decay_factor(plan: Plan[Any]) -> Iterator[Problem]:
    """The decay factor multiplies the rate: above 1 it raises it, and 0 ends the training.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam, DECAY_STEP_LIST: [35], LR_DECAY: 10}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam, DECAY_STEP_LIST: [35], LR_DECAY: 0.1}
    """
    for key, factor, floor in plan.facts_of(DecayFactor):
        state = f"{short_key(key)} is {factor:g}"
        if factor > 1:
            inverse = round_proposal(1 / factor)
            message = f"{state}, so the rate rises at each milestone"
            remedy = f"to divide by {factor:g}, write {inverse:g}"
            yield warning(key, message, remedy, proposal=Proposal({key: inverse}), on_curve=True)
        elif factor <= 0:
            effect = (
                f"falls to {short_key(floor) or 0}" if floor or not factor else "turns negative"
            )
            message = f"{state}, so the rate {effect} at the first milestone"
            remedy = "0.1 is usual; for no decay, write 1"
            yield error(key, message, remedy, proposal=Proposal({key: 0.1}))


def floor_above_rate(plan: Plan[Any]) -> Iterator[Problem]:
    """The rate at which a decay ends is above the one that it starts from, so there is no decay.

    `LR_CLIP`, `min_lr` and `eta_min` are floors, not ceilings, and they are absolute: they follow
    neither an edited rate, nor `auto_scale_lr`, nor the `lr_mult` of a group.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam, LR: 0.003, LR_CLIP: 0.01}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam, LR: 0.003, LR_CLIP: 0.0000001}
    """
    base = plan.fact(Rate)
    for key, floor, start, holds, group in plan.facts_of(Floor):
        if start > 0 and (floor >= start if holds else floor > start):
            whose = f"{group}'s rate" if group else "the rate"
            effect = "is held at it" if holds else "climbs to it"
            level = (
                whose
                if floor == start
                else f"{format_number(round_proposal(floor / start))} times {whose}"
            )
            lower = round_proposal(start / (1e4 if holds else 100))
            yield warning(
                key,
                f"{short_key(key)} puts the floor at {level}, which {effect}",
                f"set it lower, such as {format_proposal(lower)}",
                proposal=Proposal({key: lower}),
                related=plan.tree.label(base.key if base else "", "the rate"),
                on_curve=True,
            )


def warmup_above_rate(plan: Plan[Any]) -> Iterator[Problem]:
    """The warm-up starts above the rate that it is meant to lead up to.

    Example:
        TRAIN: {lr: 0.0001, lr_step: '4', warmup: true, warmup_lr: 0.00125, warmup_step: 500}

    Instead:
        TRAIN: {lr: 0.0001, lr_step: '4', warmup: true, warmup_lr: 0.00001, warmup_step: 500}
    """
    base, warmup = plan.fact(Rate), plan.fact(Warmup)
    if base and warmup and warmup.rate > base.value > 0:
        name, ratio = short_key(base.key), format_number(round_proposal(warmup.rate / base.value))
        message = f"the warm-up starts at {format_rate(warmup.rate)}, {ratio} times {name}"
        # The key is the warm-up's rate itself, or else divides the base rate.
        is_divisor = as_number(plan.root.get(warmup.rate_key)) not in (None, warmup.rate)
        value = 10.0 if is_divisor else round_proposal(base.value / 10)
        remedy = f"to start at a tenth of {name}, set {short_key(warmup.rate_key)} to {format_proposal(value)}"
        change = Proposal({warmup.rate_key: value})
        target = plan.tree.label(base.key, "the rate that it leads to")
        yield warning(
            warmup.rate_key, message, remedy, proposal=change, related=target, on_curve=True
        )


RULES = (
    rate_not_positive,
    momentum_too_high,
    gradients_clipped_away,
    bad_decay_factor,
    floor_above_rate,
    warmup_above_rate,
)
