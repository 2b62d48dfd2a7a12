"""What can be amiss with mmcv's hooks, beyond their arguments."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from lrviz.findings import Proposal
from lrviz.trainers.common import Kind, Plan, Problem, Tree, crash, warning
from lrviz.trainers.openmmlab.mmcv.curve.policies import UpdaterHook
from lrviz.words import format_count, format_rate, shorten


@Kind
def policy_runs_out(hook: UpdaterHook, end: int) -> Problem:
    """The run goes on past the last point for which its policy has a value.

    CosineRestart ends with its `periods`. OneCycle, and Poly with a fractional `power`, end with
    the iterations that they were sized for, which a run can pass if it resumes with a larger batch.

    Example:
        lr_config = dict(policy='CosineRestart', periods=[4, 4], restart_weights=[1, 1], min_lr=0)
        runner = dict(type='EpochBasedRunner', max_epochs=12)

    Instead:
        lr_config = dict(policy='CosineRestart', periods=[6, 6], restart_weights=[1, 1], min_lr=0)
        runner = dict(type='EpochBasedRunner', max_epochs=12)
    """
    if "periods" in hook.arguments:
        argument = "periods"
        message = "the periods end before the run does"
        remedy = f"they count {hook.unit}s: add some"
    else:
        argument = "policy"
        message = f"the resumed run passes the end of its {hook.policy} policy"
        remedy = "resume with the first launch's samples_per_gpu and data"
    when = f"after {format_count(end, hook.unit)}"
    return crash(hook.config_key(argument), message, remedy, when=when, blocks=True)


@Kind
def policy_never_applied(hook: UpdaterHook, tree: Tree) -> Problem:
    """A policy counts epochs, but IterBasedRunner has no epochs, so the policy never acts.

    Its warm-up is skipped too. That runner makes `by_epoch=False` the default of `lr_config`, and
    not of `momentum_config`.

    Example:
        lr_config = dict(policy='poly', power=0.9, by_epoch=True)
        runner = dict(type='IterBasedRunner', max_iters=40000)

    Instead:
        lr_config = dict(policy='poly', power=0.9, by_epoch=False)
        runner = dict(type='IterBasedRunner', max_iters=40000)
    """
    return warning(
        hook.config_key("by_epoch"),
        f"{hook.quantity}_config counts epochs, so {hook.quantity} stays constant, with no warm-up",
        "set by_epoch=False, and give its lengths in iterations",
        proposal=Proposal({hook.config_key("by_epoch"): False}),
        related=tree.label("runner.type", "this runner has no epochs"),
        on_curve=True,
    )


@Kind
def steps_count_iterations(hook: UpdaterHook, tree: Tree, *, has_epochs: bool) -> Problem:
    """Steps that look like epochs are counted in iterations, so the rate decays at once.

    IterBasedRunner makes `by_epoch=False` the default, even for a `step` that comes from a base.

    Example:
        lr_config = dict(policy='step', step=[8, 11])
        runner = dict(type='IterBasedRunner', max_iters=90000)

    Instead:
        lr_config = dict(policy='step', step=[60000, 80000])
        runner = dict(type='IterBasedRunner', max_iters=90000)
    """
    steps = hook["step"]
    unit_key = hook.config_key("by_epoch")
    return warning(
        hook.config_key("step"),
        f"step counts iterations here, so from iteration {max(steps)} on "
        f"the rate is {format_rate(hook['gamma'] ** len(steps))} times lr",
        "set by_epoch=True" if has_epochs else "give the steps in iterations",
        proposal=Proposal({unit_key: True}) if has_epochs else None,
        related=tree.label(unit_key if has_epochs else "runner.type", "because of this"),
        on_curve=True,
    )


@Kind
def steps_out_of_order(key: str, steps: list[int]) -> Problem:
    """A step is smaller than one before it, and takes effect only together with that one.

    Example:
        lr_config = dict(policy='step', step=[11, 8])

    Instead:
        lr_config = dict(policy='step', step=[8, 11])
    """
    previous, step = next((previous, step) for previous, step in pairwise(steps) if step < previous)
    message = f"the decay at {step} waits for the one at {previous} before it"
    remedy = f"write {shorten(str(sorted(steps)))}"
    return warning(key, message, remedy, proposal=Proposal({key: sorted(steps)}), on_curve=True)


def warmup_saturates_momentum(plan: Plan[Any]) -> Iterator[Problem]:
    """A warm-up of `momentum_config` takes the momentum to 1 or more.

    It divides the momentum by `warmup_ratio`, whose default of 0.9 is the usual momentum itself.
    At exactly 1, Adam divides by zero.

    Example:
        optimizer = dict(type='SGD', lr=0.01, momentum=0.9)
        momentum_config = dict(policy='cyclic', warmup='linear', warmup_iters=500)

    Instead:
        optimizer = dict(type='SGD', lr=0.01, momentum=0.9)
        momentum_config = dict(policy='cyclic', warmup='linear', warmup_iters=500, warmup_ratio=1)
    """
    settings = plan.reading.settings
    schedule = plan.schedule
    hook = settings.momentum_hook if settings else None
    if not (settings and hook and hook.warmup) or settings.momentum is None:
        return
    base = hook.arguments.get("max_momentum", settings.momentum)
    if schedule and schedule.momentum:
        momenta = [value for _, value in schedule.momentum.within(0, hook.warmup_iters).corners()]
    else:  # without a curve, only the first value of a run from scratch is known
        momenta = [] if plan.is_resumed else [base / hook.warmup_ratio]
    highest = max(momenta, default=0)
    if highest >= 1:
        key = hook.config_key("warmup_ratio")
        message = f"the warm-up takes {settings.optimizer.momentum_name} to {highest:.4g}"
        remedy = f"momentum is divided by warmup_ratio: take one above {base:g}, or no warm-up"
        proposal = Proposal({hook.config_key("warmup"): None})
        is_exact = schedule or hook.policy != "OneCycle"
        if is_exact and 1 in momenta and settings.optimizer.name in ("Adam", "AdamW", "Adamax"):
            yield crash(key, message, remedy, when="when it is 1", proposal=proposal)
        else:
            message += ", where old gradients never lose their weight"
            yield warning(key, message, remedy, proposal=proposal)


RULES = (
    policy_runs_out,
    policy_never_applied,
    steps_count_iterations,
    steps_out_of_order,
    warmup_saturates_momentum,
)
