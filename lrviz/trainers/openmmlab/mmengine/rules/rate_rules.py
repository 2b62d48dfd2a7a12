"""Rules on a scheduler's absolute rates, which do not follow the optimizer's."""

import math
import re
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from lrviz.findings import Label, Proposal
from lrviz.trainers.common import Plan, Problem, note, warning
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    LR,
    RATE,
    SCALING,
    SCHEDULERS,
    SchedulerEntry,
    Settings,
    settings_of,
)
from lrviz.words import format_rate, shorten


class _AbsoluteRate(NamedTuple):
    """A scheduler's eta_min or eta_max."""

    value: float
    entry: SchedulerEntry
    name: str


def peak_ignores_lr(plan: Plan[Settings]) -> Iterator[Problem]:
    """The schedule's peak does not follow the optimizer's `lr`.

    OneCycleLR takes its rates from `eta_max` alone. The cyclic schedules climb to an `eta_min` that
    the base file computes from its own variable. A new rate in a child config does not change it.

    Example:
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1))
        param_scheduler = [dict(type='OneCycleLR', eta_max=0.003)]

    Instead:
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.003))
        param_scheduler = [dict(type='OneCycleLR', eta_max=0.003)]
    """
    optimizer = settings_of(plan).optimizer
    if not (plan.root.find(RATE) and optimizer and optimizer.rate > 0):
        return
    for entry in settings_of(plan).of(LR):
        if entry.arguments.get("eta_max") and entry.begin <= 0:
            yield from _check_one_cycle_peak(plan, entry, optimizer.rate)
        else:
            yield from _check_inherited_target(plan, entry, optimizer.rate)


def _check_one_cycle_peak(
    plan: Plan[Settings], entry: SchedulerEntry, lr: float
) -> Iterator[Problem]:
    """Report if the optimizer's `lr` is neither the first rate nor the peak of a OneCycleLR."""
    peak = entry.arguments["eta_max"]
    if math.isclose(lr, peak) or math.isclose(lr, peak / entry.arguments["div_factor"]):
        return
    message = f"lr is never used: {entry.title} peaks at its eta_max, {format_rate(peak)}"
    related = plan.tree.label(f"{entry.key}.eta_max", "this sets the rate")
    yield warning(RATE, message, "change eta_max instead", related=related, on_curve=True)


def _check_inherited_target(
    plan: Plan[Settings], entry: SchedulerEntry, lr: float
) -> Iterator[Problem]:
    """Report an eta_min that another file computed from a rate which `lr` has since replaced."""
    lr_node = plan.root.find(RATE)
    target_node = plan.root.find(f"{entry.key}.eta_min")
    if not (lr_node and target_node) or target_node.span.source is lr_node.span.source:
        return
    target = entry.arguments.get("eta_min") or 0
    for name, variable, _ in target_node.made_from:
        old_lr = as_number(variable.value) if re.search("(?i)lr|rate", name) else None
        if old_lr and old_lr != lr and target > min(old_lr, lr):
            message = (
                f"lr is {format_rate(lr)}, but {entry.title} still goes to {format_rate(target)}, "
                f"which was made from {shorten(name)} = {format_rate(old_lr)}"
            )
            remedy = f"write the whole {SCHEDULERS} again for the new rate"
            related = Label(target_node.place, "this keeps the old value")
            yield warning(RATE, message, remedy, related=related, on_curve=True)


def scaling_misses_rate(plan: Plan[Settings]) -> Iterator[Problem]:
    """`auto_scale_lr` scales only the optimizer's `lr`, and not `eta_min` or `eta_max`.

    It is a warning where that rate is the schedule's peak, as in the cyclic schedules, and a note
    where it is a floor.

    Example:
        train_dataloader = dict(batch_size=4)
        auto_scale_lr = dict(enable=True, base_batch_size=48)
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.001))
        param_scheduler = [dict(type='CosineAnnealingLR', eta_min=0.01)]

    Instead:
        train_dataloader = dict(batch_size=4)
        auto_scale_lr = dict(enable=True, base_batch_size=48)
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.001))
        param_scheduler = [dict(type='CosineAnnealingLR', eta_min_ratio=10)]
    """
    settings = settings_of(plan)
    highest = _find_highest_absolute_rate(settings)
    scale = settings.scale
    if highest and settings.optimizer and scale != 1:
        value, entry, name = highest
        is_peak = name == "eta_max" or value > settings.optimizer.rate * min(1, scale)
        message = (
            f"auto_scale_lr multiplies lr by {scale:.4g}, but {name} stays {format_rate(value)}"
        )
        remedy, proposal = _propose_ratios(settings, entry) or ("scale it yourself", None)
        related = plan.tree.label(f"{SCALING}.enable", "switched on here")
        yield (warning if is_peak else note)(
            f"{entry.key}.{name}",
            message,
            remedy,
            proposal=proposal,
            related=related,
            on_curve=is_peak,
        )


def floor_erases_multiplier(plan: Plan[Settings]) -> Iterator[Problem]:
    """A scheduler's absolute rate takes a group far above the rate that `lr_mult` gave it.

    `eta_min` and `eta_max` are the same for all groups. In the cyclic schedules `eta_min` is the
    peak, so a backbone that should learn ten times slower reaches the full rate too.

    Example:
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.0001),
            paramwise_cfg=dict(custom_keys={'backbone': dict(lr_mult=0.1)}))
        param_scheduler = [dict(type='CosineAnnealingLR', eta_min=0.001)]

    Instead:
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.0001),
            paramwise_cfg=dict(custom_keys={'backbone': dict(lr_mult=0.1)}))
        param_scheduler = [dict(type='CosineAnnealingLR', eta_min_ratio=10)]
    """
    settings = settings_of(plan)
    highest = _find_highest_absolute_rate(settings)
    if not (highest and settings.optimizer and settings.groups.rates):
        return
    (value, entry, name) = highest
    base = settings.optimizer.rate
    group, group_rate = min(settings.groups.rates.items(), key=itemgetter(1))
    if group_rate < base and value > max(2 * group_rate, base / 20) * settings.scale:
        message = (
            f"{name} is the same for all groups, so {shorten(group)} goes from its own "
            f"{format_rate(group_rate * settings.scale)} to {format_rate(value)} like the rest"
        )
        remedy, proposal = _propose_ratios(settings, entry) or (
            "use cosines with eta_min_ratio",
            None,
        )
        yield warning(f"{entry.key}.{name}", message, remedy, proposal=proposal, on_curve=True)


def _find_highest_absolute_rate(settings: Settings) -> _AbsoluteRate | None:
    """Find the highest eta_min or eta_max among the schedulers of the rate."""
    rates = []
    for entry in settings.of(LR):
        for name in ("eta_min", "eta_max"):
            if value := entry.arguments.get(name):
                rates.append(_AbsoluteRate(value, entry, name))
    return max(rates, key=lambda rate: rate.value, default=None)


def _propose_ratios(settings: Settings, entry: SchedulerEntry) -> tuple[str, Proposal] | None:
    """Give a remedy that writes each cosine's eta_min as eta_min_ratio, in words and as data.

    None unless `entry`, which the words are about, is a cosine.
    """
    base = settings.optimizer.rate if settings.optimizer else 0
    if not base or "eta_min_ratio" not in entry.arguments:
        return None
    new_values: dict[str, float | None] = {}
    for other in settings.of(LR):
        if "eta_min_ratio" in other.arguments and other.arguments["eta_min"]:
            share = other.arguments["eta_min"] / base
            new_values[f"{other.key}.eta_min"] = None
            new_values[f"{other.key}.eta_min_ratio"] = float(f"{share:.6g}")
    ratio = new_values[f"{entry.key}.eta_min_ratio"]
    return f"write eta_min_ratio={ratio:g} in its place", Proposal(new_values)


RULES = (peak_ignores_lr, scaling_misses_rate, floor_erases_multiplier)
