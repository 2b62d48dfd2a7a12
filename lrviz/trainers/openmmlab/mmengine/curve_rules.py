"""Rules on how a run's schedulers fit each other, the run and its checkpoint."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from itertools import combinations

from lrviz.findings import Finding, Label
from lrviz.trainers.common.keys import as_number
from lrviz.trainers.common.resume_rules import NOTICEABLE, resume_changes_schedule
from lrviz.trainers.openmmlab.mmengine.building import fresh_walks
from lrviz.trainers.openmmlab.mmengine.entries import LR, SECTION, Entry
from lrviz.trainers.openmmlab.mmengine.run import OPTIMIZER, SCALING, WRAPPER, MMEngineRun
from lrviz.trainers.openmmlab.mmengine.stepping import Breakdown, TooIntricate
from lrviz.words import number, rate, shortened

_SMOOTH = ("CosineAnnealing", "Poly", "OneCycle", "Linear")


def schedule_misfits_run(run: MMEngineRun) -> Iterator[Finding]:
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
    decays = [entry for entry in run.entries if entry.target == LR and not entry.is_warmup]
    sized = [(run.end_of(entry), run.horizon(entry), entry) for entry in decays]
    known = [(end, horizon, entry) for end, horizon, entry in sized if end and horizon]
    if not known or len(known) < len(sized):
        return
    length = run.label(run.loop.key, "the run's length")
    remedy = f"restate the whole {SECTION} for this length"
    end, horizon, entry = max(known, key=lambda each: each[0] / each[1])
    if end <= horizon * 2 / 3 and not _loses_milestones(entry, end):
        message = (
            f"the last scheduler ends at {entry.unit} {number(end)} of {number(horizon)}, "
            "and the rate stands still from there"
        )
        yield run.finding("warning", f"{entry.key}.end", message, remedy, related=length)
    for end, horizon, entry in known:
        width = entry.arguments.get("T_max") or entry.arguments.get("total_steps")
        goal = min(end, entry.begin + width) if width else end
        if entry.kind in _SMOOTH and 0 < horizon - entry.begin <= 0.9 * (goal - entry.begin):
            message = (
                f"the run ends at {entry.unit} {number(horizon)}, "
                f"and {entry.title} is sized to end at {number(goal)}"
            )
            if run.schedule:
                message += f": the last rate is {rate(run.schedule.lr.at(run.schedule.stop - 1))}"
            yield run.finding("warning", f"{entry.key}.end", message, remedy, related=length)
            return


def _loses_milestones(entry: Entry, end: float) -> bool:
    return any(entry.begin + step >= end for step in entry.arguments.get("milestones", ()))


def overlap_compounds(run: MMEngineRun) -> Iterator[Finding]:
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
    entries = [entry for entry in run.entries if entry.target == LR]
    if not run.schedule or run.is_resumed or any(e.arguments.get("gamma", 1) > 1 for e in entries):
        return
    base = run.walks[LR].base
    named = max([base, *(level for entry in entries for level in _levels(entry, base))])
    peak = run.schedule.lr.bounds()[1]
    if not peak > named * (1 + 5 * NOTICEABLE) > 0:
        return
    epoch = run.schedule.epochs.length
    spans = [
        (t.first * scale, (t.first + t.ticks) * scale, entry)
        for t, entry in zip(run.walks[LR].tracks, entries, strict=False)
        for scale in [epoch if t.by_epoch else 1]
    ]
    for (start, stop, one), (other_start, other_stop, other) in combinations(spans, 2):
        if start < other_stop and other_start < stop:
            message = (
                f"{other.title} overlaps {one.title}, and the rate reaches {rate(peak)}: "
                f"{peak / named:.3g} times the highest that the config names"
            )
            remedy = "let one begin where the other ends"
            related = run.label(f"{one.key}.type", "this acts at the same time")
            yield run.finding("warning", f"{other.key}.begin", message, remedy, related=related)
            return


def _levels(entry: Entry, base: float) -> Iterator[float]:
    given = entry.arguments
    yield from (given.get(name) or 0 for name in ("eta_min", "eta_max"))
    shares = (given.get("eta_min_ratio") or 0, *given.get("restart_weights", ()))
    yield from (base * share for share in shares)


def peak_ignores_lr(run: MMEngineRun) -> Iterator[Finding]:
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
    key, written = f"{OPTIMIZER}.lr", run.optimizer.rate
    node = run.root.find(key)
    if node is None or not written > 0:
        return
    for entry in run.entries:
        top, target = entry.arguments.get("eta_max"), run.root.find(f"{entry.key}.eta_min")
        if top and entry.begin <= 0:
            if not any(
                math.isclose(written, r) for r in (top, top / entry.arguments["div_factor"])
            ):
                message = f"lr is never used: {entry.title} peaks at its eta_max, {rate(top)}"
                peak = run.label(f"{entry.key}.eta_max", "this sets the rate")
                yield run.finding("warning", key, message, "change eta_max instead", related=peak)
        elif target and entry.target == LR and target.span.source is not node.span.source:
            level = entry.arguments["eta_min"] or 0
            for name, held, _ in target.made_from:
                old = as_number(held.value) if re.search("(?i)lr|rate", name) else None
                if old and old != written and level > min(old, written):
                    message = (
                        f"lr is {rate(written)}, but {entry.title} still heads for {rate(level)}, "
                        f"which was made from {shortened(name)} = {rate(old)}"
                    )
                    remedy = f"restate the whole {SECTION} for the new rate"
                    peak = Label(target.place, "this does not follow")
                    yield run.finding("warning", key, message, remedy, related=peak)


def scaling_misses_rate(run: MMEngineRun) -> Iterator[Finding]:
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
    levels = [
        (value, entry, name)
        for entry in run.entries
        for name in ("eta_min", "eta_max")
        if entry.target == LR and (value := entry.arguments.get(name))
    ]
    if levels and run.scale != 1:
        value, entry, name = max(levels, key=lambda level: level[0])
        is_peak = name == "eta_max" or value > run.optimizer.rate * min(1, run.scale)
        message = f"auto_scale_lr multiplies lr by {run.scale:.4g}, but {name} stays {rate(value)}"
        remedy = "use eta_min_ratio" if "eta_min_ratio" in entry.arguments else "scale it yourself"
        related = run.label(f"{SCALING}.enable", "switched on here")
        key = f"{entry.key}.{name}"
        yield run.finding("warning" if is_peak else "note", key, message, remedy, related=related)


def checkpoint_overrides_key(run: MMEngineRun) -> Iterator[Finding]:
    """A resumed run takes its rate and all its schedulers' settings from the checkpoint.

    An edited `lr`, new milestones and the `end` that a longer run implies are all overridden.

    Example: --samples 100 --batch-size 2 --resume-epoch 6 --before epochs=12
        train_cfg = dict(by_epoch=True, max_epochs=24)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [dict(type='CosineAnnealingLR')]

    Instead: --samples 100 --batch-size 2 --resume-epoch 6
        train_cfg = dict(by_epoch=True, max_epochs=24)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [dict(type='CosineAnnealingLR')]
    """
    if not (run.schedule and run.is_resumed and run.before):
        return
    edited = [key for key in run.before if key.startswith((WRAPPER, SECTION, SCALING))]
    if not edited and any(resume_changes_schedule(run)):
        return
    real, walk = run.schedule, fresh_walks(run)[LR]
    try:
        written = walk.curve(0, run.ends["iteration"])
    except (Breakdown, TooIntricate):
        return
    shift = real.epochs.shift
    corners = {t for t, _ in real.lr.corners()} | {t - shift for t, _ in written.corners()}
    for t in sorted(t for t in corners if real.start <= t < real.stop):
        got, meant = real.lr.at(t), written.at(t + shift)
        if not math.isclose(got, meant, rel_tol=NOTICEABLE):
            where = f"in epoch {real.epochs.of(t)}" if real.by_epoch else f"at iteration {t:,}"
            message = (
                "the checkpoint restores the first launch's rate and schedulers: "
                f"{where} the rate is {rate(got)}, where this config alone gives {rate(meant)}"
            )
            remedy = "to change the schedule, load only the weights: load_from with resume=False"
            yield run.finding("warning", edited[0] if edited else SECTION, message, remedy)
            return


def checkpoint_needs_full_load(run: MMEngineRun) -> Iterator[Finding]:
    """Under torch 2.6 or later, MMEngine 0.10.7 fails to load a checkpoint to resume from.

    `torch.load` then refuses everything but weights, and the checkpoint holds more. lrviz cannot
    see which torch will be used, so this is a note.

    Example: --resume-epoch 6
        train_cfg = dict(by_epoch=True, max_epochs=12)

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=12)
    """
    if not run.history and (run.resumed_at or run.root.get("resume") is True):
        message = "under torch 2.6 or later, resuming fails with an UnpicklingError"
        remedy = "if you trust the checkpoint, set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"
        yield run.finding("note", "resume" if run.root.find("resume") else "", message, remedy)


RULES = (
    schedule_misfits_run,
    overlap_compounds,
    peak_ignores_lr,
    scaling_misses_rate,
    checkpoint_overrides_key,
    checkpoint_needs_full_load,
)
