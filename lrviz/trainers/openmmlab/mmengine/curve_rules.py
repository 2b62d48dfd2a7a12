"""Rules on how a run's schedulers fit each other, the run and its optimizer."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from itertools import combinations

from lrviz.findings import Label, Proposal
from lrviz.trainers.common import Origin, Plan, Problem, note, warning
from lrviz.trainers.common.continuity import NOTICEABLE
from lrviz.trainers.common.reader import as_number
from lrviz.trainers.openmmlab.mmengine.building import tracks
from lrviz.trainers.openmmlab.mmengine.settings import (
    LR,
    RATE,
    SCALING,
    SCHEDULERS,
    Entry,
    Settings,
    settings_of,
)
from lrviz.words import number, rate, shortened

_SMOOTH = ("CosineAnnealing", "Poly", "OneCycle", "Linear")


def schedule_misfits_run(plan: Plan[Settings]) -> Iterator[Problem]:
    """The schedulers are sized for another length than the run's. They do not follow `max_epochs`.

    Reported are a run of which a third or more comes after the last scheduler's `end`, and one
    that stops with a tenth or more of a smooth decay still to come.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=24)
        param_scheduler = [dict(type='MultiStepLR', milestones=[8, 11], end=12)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=24)
        param_scheduler = [dict(type='MultiStepLR', milestones=[16, 22], end=24)]
    """
    decays = [entry for entry in settings_of(plan).of(LR) if not entry.is_warmup]
    known = [(entry.end, entry.horizon, entry) for entry in decays if entry.end and entry.horizon]
    if not known or len(known) < len(decays):
        return
    length = plan.tree.label(settings_of(plan).loop.key, "the run's length")
    remedy = f"restate the whole {SCHEDULERS} for this length"
    end, horizon, entry = max(known, key=lambda each: each[0] / each[1])
    if end <= horizon * 2 / 3 and not _loses_milestones(entry, end):
        message = (
            f"the last scheduler ends at {entry.unit} {number(end)} of {number(horizon)}, "
            "and the rate stands still from there"
        )
        yield warning(f"{entry.key}.end", message, remedy, related=length, on_curve=True)
    for end, horizon, entry in known:
        width = entry.arguments.get("T_max") or entry.arguments.get("total_steps")
        goal = min(end, entry.begin + width) if width else end
        if entry.kind in _SMOOTH and 0 < horizon - entry.begin <= 0.9 * (goal - entry.begin):
            message = (
                f"the run ends at {entry.unit} {number(horizon)}, "
                f"and {entry.title} is sized to end at {number(goal)}"
            )
            if plan.schedule:
                message += f": the last rate is {rate(plan.schedule.lr.at(plan.schedule.stop - 1))}"
            yield warning(f"{entry.key}.end", message, remedy, related=length, on_curve=True)
            return


def _loses_milestones(entry: Entry, end: float) -> bool:
    return any(entry.begin + step >= end for step in entry.arguments.get("milestones", ()))


def overlap_compounds(plan: Plan[Settings]) -> Iterator[Problem]:
    """Schedulers that act at once drive the rate above anything that the config names.

    Each edits the rate that the one before has left. A warm-up multiplies it a little on every
    step, and so also multiplies what another scheduler has put there, such as a restart.

    Example:
        train_cfg = dict(by_epoch=False, max_iters=1000)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [
            dict(type='LinearLR', start_factor=0.2, by_epoch=False, end=100),
            dict(type='CosineRestartLR', periods=[1000], eta_min=0, by_epoch=False)]

    Instead:
        train_cfg = dict(by_epoch=False, max_iters=1000)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [
            dict(type='LinearLR', start_factor=0.2, by_epoch=False, end=100),
            dict(type='CosineRestartLR', periods=[900], eta_min=0, by_epoch=False, begin=100)]
    """
    settings = settings_of(plan)
    entries = settings.of(LR)
    rises = any(entry.arguments.get("gamma", 1) > 1 for entry in entries)
    if len(entries) < 2 or not (plan.schedule and settings.optimizer) or plan.is_resumed or rises:
        return
    base = settings.optimizer.rate * settings.scale
    named = max([base, *(level for entry in entries for level in _levels(entry, base))])
    peak = plan.schedule.lr.bounds()[1]
    if not peak > named * (1 + 5 * NOTICEABLE) > 0:
        return
    epoch = plan.schedule.epochs.length
    spans = [
        (t.first * scale, (t.first + t.ticks) * scale, entry)
        for t, entry in zip(tracks(settings, LR, base), entries, strict=True)
        for scale in [epoch if t.by_epoch else 1]
    ]
    for (start, stop, one), (other_start, other_stop, other) in combinations(spans, 2):
        if start < other_stop and other_start < stop:
            message = (
                f"{other.title} overlaps {one.title}, and the rate reaches {rate(peak)}: "
                f"{peak / named:.3g} times the highest that the config names"
            )
            remedy = "let one begin where the other ends"
            related = plan.tree.label(f"{one.key}.type", "this acts at the same time")
            yield warning(f"{other.key}.begin", message, remedy, related=related, on_curve=True)
            return


def _levels(entry: Entry, base: float) -> Iterator[float]:
    given = entry.arguments
    yield from (given.get(name) or 0 for name in ("eta_min", "eta_max"))
    shares = (given.get("eta_min_ratio") or 0, *given.get("restart_weights", ()))
    yield from (base * share for share in shares)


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
                message = f"lr is never used: {entry.title} peaks at its eta_max, {rate(top)}"
                peak = plan.tree.label(f"{entry.key}.eta_max", "this sets the rate")
                yield warning(RATE, message, "change eta_max instead", related=peak, on_curve=True)
        elif target and target.span.source is not node.span.source:
            level = entry.arguments["eta_min"] or 0
            for name, held, _ in target.made_from:
                old = as_number(held.value) if re.search("(?i)lr|rate", name) else None
                if old and old != written and level > min(old, written):
                    message = (
                        f"lr is {rate(written)}, but {entry.title} still heads for {rate(level)}, "
                        f"which was made from {shortened(name)} = {rate(old)}"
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
        message = f"auto_scale_lr multiplies lr by {scale:.4g}, but {name} stays {rate(value)}"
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
            f"{name} is the same for all groups, so {shortened(group)} goes from its own "
            f"{rate(own * settings.scale)} to {rate(value)} like the rest"
        )
        remedy, change = _as_ratios(settings, entry) or ("use cosines with eta_min_ratio", None)
        yield warning(f"{entry.key}.{name}", message, remedy, proposal=change, on_curve=True)


def _highest_absolute(settings: Settings) -> tuple[float, Entry, str] | None:
    levels = [
        (value, entry, name)
        for entry in settings.of(LR)
        for name in ("eta_min", "eta_max")
        if (value := entry.arguments.get(name))
    ]
    return max(levels, key=lambda level: level[0], default=None)


def _as_ratios(settings: Settings, entry: Entry) -> tuple[str, Proposal] | None:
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


def checkpoint_needs_full_load(plan: Plan[Settings]) -> Iterator[Problem]:
    """Under torch 2.6 or later, MMEngine 0.10.7 fails to load a checkpoint to resume from.

    `torch.load` then refuses everything but weights, and the checkpoint holds more. Only
    `lrviz check` sees which torch will be used, so this is a note.

    Example: --resume-epoch 6
        train_cfg = dict(by_epoch=True, max_epochs=12)

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=12)
    """
    checkpoint = plan.launch.checkpoint
    if checkpoint and checkpoint.epochs and checkpoint.origin is Origin.OPTION:
        message = "under torch 2.6 or later, resuming fails with an UnpicklingError"
        remedy = "if you trust the checkpoint, set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"
        yield note("", message, remedy)


RULES = (
    schedule_misfits_run,
    overlap_compounds,
    peak_ignores_lr,
    scaling_misses_rate,
    floor_erases_multiplier,
    checkpoint_needs_full_load,
)
