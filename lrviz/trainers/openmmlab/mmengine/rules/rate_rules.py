"""Rules on a scheduler's absolute rates, which do not follow the optimizer's."""

import math
import re
from collections.abc import Iterator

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


def peak_ignores_lr(plan: Plan[Settings]) -> Iterator[Problem]:
    """The schedule's peak does not follow the optimizer's `lr`.

    OneCycleLR takes its rates from `eta_max` alone. The cyclic recipes climb to an `eta_min` that
    their base has worked out from its own variable, whatever rate a child gives the optimizer.

    Example:
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1))
        param_scheduler = [dict(type='OneCycleLR', eta_max=0.003)]

    Instead:
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.003))
        param_scheduler = [dict(type='OneCycleLR', eta_max=0.003)]
    """
    optimizer, node = settings_of(plan).optimizer, plan.root.find(RATE)
    if not (node and optimizer and optimizer.rate > 0):
        return
    written = optimizer.rate
    for entry in settings_of(plan).of(LR):
        top, target = entry.arguments.get("eta_max"), plan.root.find(f"{entry.key}.eta_min")
        if top and entry.begin <= 0:
            if not any(
                math.isclose(written, r) for r in (top, top / entry.arguments["div_factor"])
            ):
                message = (
                    f"lr is never used: {entry.title} peaks at its eta_max, {format_rate(top)}"
                )
                peak = plan.tree.label(f"{entry.key}.eta_max", "this sets the rate")
                yield warning(RATE, message, "change eta_max instead", related=peak, on_curve=True)
        elif target and target.span.source is not node.span.source:
            level = entry.arguments.get("eta_min") or 0
            for name, held, _ in target.made_from:
                old = as_number(held.value) if re.search("(?i)lr|rate", name) else None
                if old and old != written and level > min(old, written):
                    message = (
                        f"lr is {format_rate(written)}, but {entry.title} still heads for {format_rate(level)}, "
                        f"which was made from {shorten(name)} = {format_rate(old)}"
                    )
                    remedy = f"restate the whole {SCHEDULERS} for the new rate"
                    peak = Label(target.place, "this does not follow")
                    yield warning(RATE, message, remedy, related=peak, on_curve=True)


def scaling_misses_rate(plan: Plan[Settings]) -> Iterator[Problem]:
    """`auto_scale_lr` scales only the optimizer's `lr`, and not `eta_min` or `eta_max`.

    It is a warning where that rate is the schedule's peak, as in the cyclic recipes, and a note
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
    highest = _highest_absolute(settings)
    if highest and settings.optimizer and (scale := settings.scale) != 1:
        value, entry, name = highest
        is_peak = name == "eta_max" or value > settings.optimizer.rate * min(1, scale)
        message = (
            f"auto_scale_lr multiplies lr by {scale:.4g}, but {name} stays {format_rate(value)}"
        )
        remedy, change = _as_ratios(settings, entry) or ("scale it yourself", None)
        related = plan.tree.label(f"{SCALING}.enable", "switched on here")
        yield (warning if is_peak else note)(
            f"{entry.key}.{name}",
            message,
            remedy,
            proposal=change,
            related=related,
            on_curve=is_peak,
        )


def floor_erases_multiplier(plan: Plan[Settings]) -> Iterator[Problem]:
    """A scheduler's absolute rate takes a group far above the rate that `lr_mult` gave it.

    `eta_min` and `eta_max` are the same for all groups. In the cyclic recipes `eta_min` is the
    peak, so a backbone that was to learn ten times slower gets there too.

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
    highest = _highest_absolute(settings)
    if not (highest and settings.optimizer and settings.groups.rates):
        return
    (value, entry, name), base = highest, settings.optimizer.rate
    group, own = min(settings.groups.rates.items(), key=lambda each: each[1])
    if own < base and value > max(2 * own, base / 20) * settings.scale:
        message = (
            f"{name} is the same for all groups, so {shorten(group)} goes from its own "
            f"{format_rate(own * settings.scale)} to {format_rate(value)} like the rest"
        )
        remedy, change = _as_ratios(settings, entry) or ("use cosines with eta_min_ratio", None)
        yield warning(f"{entry.key}.{name}", message, remedy, proposal=change, on_curve=True)


def _highest_absolute(settings: Settings) -> tuple[float, SchedulerEntry, str] | None:
    levels = [
        (value, entry, name)
        for entry in settings.of(LR)
        for name in ("eta_min", "eta_max")
        if (value := entry.arguments.get(name))
    ]
    return max(levels, key=lambda level: level[0], default=None)


def _as_ratios(settings: Settings, entry: SchedulerEntry) -> tuple[str, Proposal] | None:
    """Each cosine's eta_min as a share of the rate, if `entry` is a cosine."""
    base = settings.optimizer.rate if settings.optimizer else 0
    if not base or "eta_min_ratio" not in entry.arguments:
        return None
    change: dict[str, float | None] = {}
    for each in settings.of(LR):
        if "eta_min_ratio" in each.arguments and (floor := each.arguments["eta_min"]):
            change[f"{each.key}.eta_min"] = None
            change[f"{each.key}.eta_min_ratio"] = float(f"{floor / base:.6g}")
    ratio = change[f"{entry.key}.eta_min_ratio"]
    return f"write eta_min_ratio={ratio:g} in its place", Proposal(change)


RULES = (peak_ignores_lr, scaling_misses_rate, floor_erases_multiplier)
