"""Rules on how a run's schedulers are set up, each taken alone."""

from __future__ import annotations

from collections.abc import Iterator

from lrviz.findings import Finding, Severity
from lrviz.trainers.common.run import short
from lrviz.trainers.openmmlab.mmengine.cycles import TooManySteps
from lrviz.trainers.openmmlab.mmengine.entries import MOMENTUM, Entry
from lrviz.trainers.openmmlab.mmengine.length import SAMPLER
from lrviz.trainers.openmmlab.mmengine.run import MMEngineRun
from lrviz.trainers.openmmlab.mmengine.surroundings import HOOK
from lrviz.words import count, listed, number, shortened


def scheduler_breaks_down(run: MMEngineRun) -> Iterator[Finding]:
    """A scheduler raises an error while the run is under way.

    A `start_factor` of 0 is divided by on the scheduler's second step, and a `factor` of 0 on its
    last. OneCycleLR refuses to step past `total_steps`.

    Example:
        train_cfg = dict(by_epoch=False, max_iters=9000)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [dict(type='LinearLR', start_factor=0, by_epoch=False, end=500)]

    Instead:
        train_cfg = dict(by_epoch=False, max_iters=9000)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
        param_scheduler = [dict(type='LinearLR', start_factor=0.001, by_epoch=False, end=500)]
    """
    if run.breakdown:
        key, title, iteration, cause = run.breakdown
        when = f"after {count(iteration, 'iteration')}" if iteration else "at start"
        yield _broken(run, key, title, when, isinstance(cause, TooManySteps))
    elif run.schedule is None and not run.before:
        for entry in run.entries:
            if found := _foreseen(run, entry):
                yield found


def _broken(run: MMEngineRun, key: str, title: str, when: str, overruns: bool) -> Finding:
    name, value = short(key), run.root.get(key)
    message, remedy = f"{title} divides by zero with this {name}", "change it a little"
    if overruns:
        message, remedy = f"{title} steps past its total_steps", "delete it, or set end to the same"
    elif value == 0:
        message, remedy = f"{title} divides by its {name} of 0", "set it above 0"
        remedy += ", such as 0.001" * name.endswith("factor")
    elif name == "end":
        message, remedy = f"{title} leaves its formula's range", "make begin and end whole numbers"
    return run.crash(key, message, remedy, when=when)


def _foreseen(run: MMEngineRun, entry: Entry) -> Finding | None:
    """The plain cases, for a run that cannot be stepped through, as without --samples."""
    end, horizon, given = run.end_of(entry), run.horizon(entry), entry.arguments
    if not run.is_stepped or (end and end - entry.begin <= 1 and not entry.converted):
        return None
    reach = min(end - 1, horizon) - entry.begin if end and horizon else None
    if given.get("start_factor") == 0 and (entry.begin == 0 or (reach or 0) > 0):
        if horizon or not entry.ticks_by_epoch or run.loop.by_epoch:
            return _broken(run, f"{entry.key}.start_factor", entry.title, "on its next step", False)
    elif given.get("factor") == 0 and end and horizon and end <= horizon:
        return _broken(run, f"{entry.key}.factor", entry.title, "on its last step", False)
    elif reach and reach > (given.get("total_steps") or reach):
        return _broken(run, f"{entry.key}.total_steps", entry.title, "there", True)
    return None


def epoch_never_ends(run: MMEngineRun) -> Iterator[Finding]:
    """An epoch loop draws from an InfiniteSampler, so its first epoch goes on for ever.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        train_dataloader = dict(sampler=dict(type='InfiniteSampler'))

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        train_dataloader = dict(sampler=dict(type='DefaultSampler'))
    """
    if run.is_endless:
        message = "an InfiniteSampler never runs out, so the first epoch never ends"
        remedy = "use DefaultSampler, or IterBasedTrainLoop"
        loop = run.label(run.loop.key, "the loop counts epochs")
        yield run.finding("error", SAMPLER, message, remedy, related=loop)


def scheduler_never_steps(run: MMEngineRun) -> Iterator[Finding]:
    """A scheduler takes no step after its first, or none at all.

    An iteration loop is one long epoch, so a scheduler that counts epochs stands still in it, and
    `by_epoch` is True by default. A scheduler may also begin only after the run's end, or
    `default_hooks` may have dropped the hook that steps them all.

    Example:
        train_cfg = dict(by_epoch=False, max_iters=90000)
        param_scheduler = [dict(type='MultiStepLR', milestones=[60000, 80000])]

    Instead:
        train_cfg = dict(by_epoch=False, max_iters=90000)
        param_scheduler = [dict(type='MultiStepLR', milestones=[60000, 80000], by_epoch=False)]
    """
    if run.entries and not run.is_stepped:
        message = "without ParamSchedulerHook no scheduler is ever stepped"
        yield run.finding("warning", HOOK, message, "delete this key, or param_scheduler")
    for entry in run.entries:
        horizon, loop = run.horizon(entry), run.label(run.loop.key, "the run's length")
        if entry.ticks_by_epoch and not run.loop.by_epoch:
            message = f"{entry.title} counts epochs, so it never steps in an iteration loop"
            message += ": the warm-up never ends" * entry.is_warmup
            remedy = "set by_epoch=False, and give its numbers in iterations"
            severity: Severity = "error" if entry.is_warmup else "warning"
            yield run.finding(severity, f"{entry.key}.by_epoch", message, remedy, related=loop)
        elif horizon and entry.begin >= horizon:
            message = (
                f"{entry.title} begins at {entry.unit} {number(entry.begin)}, "
                f"and the run ends at {number(horizon)}"
            )
            remedy = "schedulers do not move with the run's length: set begin and end anew"
            yield run.finding("warning", f"{entry.key}.begin", message, remedy, related=loop)


def warmup_counts_epochs(run: MMEngineRun) -> Iterator[Finding]:
    """A warm-up's `end` counts epochs, and lies beyond the run. `by_epoch` is True by default.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        param_scheduler = [dict(type='LinearLR', start_factor=0.001, end=500)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        param_scheduler = [dict(type='LinearLR', start_factor=0.001, end=500, by_epoch=False)]
    """
    for entry in run.entries:
        horizon = run.horizon(entry)
        if entry.is_warmup and entry.by_epoch and horizon and entry.end and entry.end > horizon:
            message = (
                f"the warm-up lasts {count(entry.end, 'epoch')} "
                f"and the run only {number(horizon)}, so it never ends"
            )
            remedy = (
                f"shorten it or, if {number(entry.end)} iterations are meant, set by_epoch=False"
            )
            remedy += " without convert_to_iter_based" * entry.converted
            end = run.label(run.loop.key, "the run ends here")
            yield run.finding("error", f"{entry.key}.end", message, remedy, related=end)


def factor_mistimed(run: MMEngineRun) -> Iterator[Finding]:
    """LinearLR and ConstantLR take their factor off on their last step, which is `end - 1`.

    So one that is a single step long, such as a warm-up of one epoch, applies its factor and never
    removes it. And a ConstantLR that is to lower the run's last epochs leaves out the very last.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        param_scheduler = [dict(type='LinearLR', start_factor=0.001, end=1)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        param_scheduler = [
            dict(type='LinearLR', start_factor=0.001, end=1, convert_to_iter_based=True)]
    """
    for entry in run.entries:
        end, horizon, given = run.end_of(entry), run.horizon(entry), entry.arguments
        factor, key = given.get("start_factor", given.get("factor")), f"{entry.key}.end"
        if factor in (None, given.get("end_factor", 1)) or entry.converted or not end:
            continue
        if end - entry.begin == 1 and (horizon is None or end < horizon):
            is_reset = any(other.kind in ("OneCycle", "CosineRestart") for other in run.entries)
            message = (
                f"{entry.title} is one {entry.unit} long, so it applies its factor of "
                f"{factor:.4g} and never removes it"
            )
            remedy = "add convert_to_iter_based=True" if entry.by_epoch else "lengthen it"
            if entry.is_warmup and not is_reset:
                yield run.finding("error", key, message, remedy)
            elif entry.kind == "Linear":
                yield run.finding("warning", key, message, remedy)
        elif entry.kind == "Constant" and entry.by_epoch and horizon == end > entry.begin + 1:
            message = f"{entry.title} removes its factor of {factor:.4g} for the last epoch"
            yield run.finding("warning", key, message, f"to keep it, set end={end + 1:.12g}")


def milestone_misplaced(run: MMEngineRun) -> Iterator[Finding]:
    """A milestone of MultiStepLR never fires, or fires later than it reads.

    Milestones count from the scheduler's `begin`, not from the start of the run. One fires only
    if it is a whole number of steps and lies before `end`, which does not move with `max_epochs`.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=36)
        param_scheduler = [dict(type='MultiStepLR', milestones=[28, 34], end=24)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=36)
        param_scheduler = [dict(type='MultiStepLR', milestones=[28, 34], end=36)]
    """
    for entry in run.entries:
        steps, key = entry.arguments.get("milestones"), f"{entry.key}.milestones"
        horizon, end, begin = run.horizon(entry), run.end_of(entry), entry.begin
        if not (steps and end) or (entry.ticks_by_epoch and not run.loop.by_epoch):
            continue
        # Those beyond the run's end are milestone-never-reached's.
        due = [step for step in steps if begin or not horizon or step < horizon]
        scale = run.length if entry.converted else 1
        shifted = f"milestones count from begin={number(begin)}"
        earlier = f"if they are meant from the run's start, subtract {number(begin)} or set begin=0"
        if late := [step for step in due if begin + step >= min(end, horizon or end)]:
            whose = "scheduler" if end < (horizon or end + 1) else "run"
            message = f"the {whose} ends at {entry.unit} {number(min(end, horizon or end))}"
            message += f" and {shifted}" * bool(begin) + f", so {_never(late, steps)}"
            remedy = earlier if begin else "move end to the end of the run, or delete it"
            related = run.label(f"{entry.key}.end", "the scheduler ends here")
            yield run.finding("warning", key, message, remedy, related=related)
        elif scale and (odd := [step for step in due if step * scale % 1]):
            unit = "iteration" if entry.converted else entry.unit
            message = f"milestones must fall on a whole {unit}, so {_never(odd, steps)}"
            yield run.finding("warning", key, message, "write whole numbers")
        elif begin > 0:
            real = shortened(listed(number(begin + step) for step in steps))
            message = f"{shifted}, so the rate drops after {entry.unit} {real}"
            yield run.finding("note", key, message, earlier)


def _never(lost: list[float], steps: list[float]) -> str:
    verb = "never fires" if len(lost) == 1 else "never fire"
    return f"{shortened(listed(map(number, lost)))} {verb}" + ": no decay is left" * (lost == steps)


def cosine_rebounds(run: MMEngineRun) -> Iterator[Finding]:
    """A cosine goes on past its `T_max`, where it turns and climbs again.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=24)
        param_scheduler = [dict(type='CosineAnnealingLR', T_max=12)]

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=24)
        param_scheduler = [dict(type='CosineAnnealingLR', T_max=24)]
    """
    for entry in run.entries:
        period, end, horizon = entry.arguments.get("T_max"), run.end_of(entry), run.horizon(entry)
        if not (period and end and horizon):
            continue
        width = min(end, horizon) - entry.begin
        # By then it has come back by 1% of its height.
        if width - entry.ticks_by_epoch > 1.064 * period > 0:
            message = (
                f"{entry.title} runs for {count(width, entry.unit)} "
                f"and turns back after its T_max of {number(period)}"
            )
            remedy = (
                f"set T_max={width:.12g}, or end={entry.begin + period:.12g} to stay at eta_min"
            )
            yield run.finding("warning", f"{entry.key}.T_max", message, remedy)


def momentum_reaches_one(run: MMEngineRun) -> Iterator[Finding]:
    """A momentum scheduler heads for 1, where the optimizer no longer takes in new gradients.

    `eta_min` is an absolute value. The stock cyclic recipe gives it the ratios of mmcv 1.x, so
    Adam's β1 goes from 0.95 to 0.8947 and then to 1, where 0.85 and 0.95 were meant.

    Example:
        param_scheduler = [dict(type='CosineAnnealingMomentum', eta_min=1)]

    Instead:
        param_scheduler = [dict(type='CosineAnnealingMomentum', eta_min=0.95)]
    """
    for entry in run.entries:
        target = entry.arguments.get("eta_min") or 0
        if entry.target == MOMENTUM and target >= 1:
            name, start = run.optimizer.momentum_name, run.optimizer.momentum
            message = f"eta_min is a value and no ratio, so {name} heads for {number(target)}"
            message += f", not back to {start:g}" if start and target == 1 else ""
            remedy = "write the momentum itself" + ", or use eta_min_ratio" * (entry.kind != "Poly")
            yield run.finding("warning", f"{entry.key}.eta_min", message, remedy)


RULES = (
    scheduler_breaks_down,
    epoch_never_ends,
    scheduler_never_steps,
    warmup_counts_epochs,
    factor_mistimed,
    milestone_misplaced,
    cosine_rebounds,
    momentum_reaches_one,
)
