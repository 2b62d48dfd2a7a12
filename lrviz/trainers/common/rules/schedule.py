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

_ROUNDING_SHARE = 1e-9  # of the peak rate: a rate may fall this far below 0 by a rounding error


def rate_not_positive(plan: Plan[Any]) -> Iterator[Problem]:
    """The rate is 0, so nothing is learned, or negative, so the loss goes up.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR: 0}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR: 0.003}
    """
    rate = plan.fact(Rate)
    warmup = plan.fact(Warmup)
    if rate and rate.value <= 0:
        is_written = plan.root.find(rate.key)
        state = f"is {format_number(rate.value)}" if is_written else "is missing, and so 0"
        effect = "nothing is learned" if rate.value == 0 else "training makes the loss go up"
        yield error(rate.key, f"{short_key(rate.key)} {state}: {effect}", "set it above 0")
    elif warmup and warmup.rate < 0:
        message = f"the warm-up starts at {format_rate(warmup.rate)}: training makes the loss go up"
        yield error(warmup.rate_key, message, "set it above 0")
    elif rate and plan.schedule:
        lowest, highest = plan.schedule.lr.bounds()
        if lowest < -_ROUNDING_SHARE * abs(highest) or highest == 0:
            state = f"goes down to {format_rate(lowest)}" if lowest else "is 0 throughout"
            remedy = f"check the factors that the schedule applies to {short_key(rate.key)}"
            yield error(rate.key, f"the rate {state}", remedy)


def momentum_too_high(plan: Plan[Any]) -> Iterator[Problem]:
    """The momentum is 1 or more, so old gradients pile up, and training diverges or stalls.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, MOMS: [95, 85]}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, MOMS: [0.95, 0.85]}
    """
    for key, value in plan.facts_of(Momentum):
        if value >= 1:
            message = f"the momentum reaches {value:g}, so old gradients never lose their weight"
            yield error(key, message, "keep it below 1; 0.85 to 0.95 is usual")


def gradients_clipped_away(plan: Plan[Any]) -> Iterator[Problem]:
    """A limit of 0 on the gradients' norm does not switch clipping off. It sets them all to 0.

    The key is `GRAD_NORM_CLIP` or, in OpenMMLab's configs, `max_norm`.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, GRAD_NORM_CLIP: 0}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, GRAD_NORM_CLIP: .inf}
    """
    for clipping in plan.facts_of(Clipping):
        limit = clipping.value
        if limit <= 0:
            effect = "scales every gradient to 0" if limit == 0 else "reverses every gradient"
            message = f"a {short_key(clipping.key)} of {limit:g} {effect}"
            if clipping.switch:
                remedy = f"for no clipping, set {short_key(clipping.switch)} to None"
                proposal = Proposal({clipping.switch: None})
            else:
                remedy = "for no clipping, write .inf"
                proposal = Proposal({clipping.key: math.inf})
            yield error(clipping.key, message, remedy, proposal=proposal)


def bad_decay_factor(plan: Plan[Any]) -> Iterator[Problem]:
    """The decay factor multiplies the rate. Above 1 it raises the rate, and at 0 learning stops.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam, DECAY_STEP_LIST: [35], LR_DECAY: 10}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam, DECAY_STEP_LIST: [35], LR_DECAY: 0.1}
    """
    for key, factor, floor_key in plan.facts_of(DecayFactor):
        state = f"{short_key(key)} is {factor:g}"
        if factor > 1:
            inverse = round_proposal(1 / factor)
            message = f"{state}, so the rate rises at each milestone"
            remedy = f"to divide by {factor:g}, write {inverse:g}"
            yield warning(key, message, remedy, proposal=Proposal({key: inverse}), on_curve=True)
        elif factor <= 0:
            if floor_key:
                effect = f"falls to {short_key(floor_key)}"
            elif factor == 0:
                effect = "falls to 0"
            else:
                effect = "turns negative"
            message = f"{state}, so the rate {effect} at the first milestone"
            remedy = "0.1 is usual; for no decay, write 1"
            yield error(key, message, remedy, proposal=Proposal({key: 0.1}))


def floor_above_rate(plan: Plan[Any]) -> Iterator[Problem]:
    """The minimum rate is above the rate that the decay starts from, so there is no decay.

    `LR_CLIP`, `min_lr` and `eta_min` are lower limits, and they are absolute values. They do not
    change with the rate, with `auto_scale_lr` or with a group's `lr_mult`.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam, LR: 0.003, LR_CLIP: 0.01}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam, LR: 0.003, LR_CLIP: 0.0000001}
    """
    rate = plan.fact(Rate)
    for floor in plan.facts_of(Floor):
        prevents_decay = floor.value >= floor.rate if floor.holds else floor.value > floor.rate
        if not (floor.rate > 0 and prevents_decay):
            continue
        level = f"{floor.group}'s rate" if floor.group else "the rate"
        if floor.value != floor.rate:
            level = f"{format_number(round_proposal(floor.value / floor.rate))} times {level}"
        effect = "is held at it" if floor.holds else "climbs to it"
        # A floor that holds the rate is usually far below it, and the end of a decay less far.
        lower_floor = round_proposal(floor.rate / (1e4 if floor.holds else 100))
        yield warning(
            floor.key,
            f"{short_key(floor.key)} puts the floor at {level}, which {effect}",
            f"set it lower, such as {format_proposal(lower_floor)}",
            proposal=Proposal({floor.key: lower_floor}),
            related=plan.tree.label(rate.key if rate else "", "the rate"),
            on_curve=True,
        )


def warmup_above_rate(plan: Plan[Any]) -> Iterator[Problem]:
    """The warm-up starts above the rate that it is meant to lead up to.

    Example:
        TRAIN: {lr: 0.0001, lr_step: '4', warmup: true, warmup_lr: 0.00125, warmup_step: 500}

    Instead:
        TRAIN: {lr: 0.0001, lr_step: '4', warmup: true, warmup_lr: 0.00001, warmup_step: 500}
    """
    rate = plan.fact(Rate)
    warmup = plan.fact(Warmup)
    if not (rate and warmup and warmup.rate > rate.value > 0):
        return
    rate_name = short_key(rate.key)
    ratio = format_number(round_proposal(warmup.rate / rate.value))
    # The key is the warm-up's rate itself, or else divides the base rate.
    is_divisor = as_number(plan.root.get(warmup.rate_key)) not in (None, warmup.rate)
    new_value = 10.0 if is_divisor else round_proposal(rate.value / 10)
    edit = f"set {short_key(warmup.rate_key)} to {format_proposal(new_value)}"
    yield warning(
        warmup.rate_key,
        f"the warm-up starts at {format_rate(warmup.rate)}, {ratio} times {rate_name}",
        f"to start at a tenth of {rate_name}, {edit}",
        proposal=Proposal({warmup.rate_key: new_value}),
        related=plan.tree.label(rate.key, "the rate that it leads to"),
        on_curve=True,
    )


RULES = (
    rate_not_positive,
    momentum_too_high,
    gradients_clipped_away,
    bad_decay_factor,
    floor_above_rate,
    warmup_above_rate,
)
