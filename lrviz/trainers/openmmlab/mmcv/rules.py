"""Rules for mmcv 1.x."""

from __future__ import annotations

import math
from collections.abc import Iterator

from lrviz.findings import Finding
from lrviz.trainers.openmmlab.mmcv.hooks import Hook
from lrviz.trainers.openmmlab.mmcv.run import MMCVRun
from lrviz.words import count, number, rate, shortened

# Steps that are meant as epochs are few, and all lie in the first hundredth of the iterations.
_MOST_EPOCHS, _EARLY = 1000, 0.01


def _hooks(run: MMCVRun) -> list[Hook]:
    return [hook for hook in (run.lr_hook, run.momentum_hook) if hook]


def policy_runs_out(run: MMCVRun) -> Iterator[Finding]:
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
    if not run.exhausted:
        return
    hook, at = run.exhausted
    when = f"after {count(at, hook.unit)}"
    if "periods" in hook.arguments:
        message, remedy = (
            "the periods end before the run does",
            f"they count {hook.unit}s: add some",
        )
        end = run.label(run.runner.key, "the run ends here")
        yield run.crash(hook.key_of("periods"), message, remedy, when=when, related=end)
    else:
        message = f"the resumed run passes the end of its {hook.policy} policy"
        remedy = "resume with the first launch's samples_per_gpu and data"
        yield run.crash(hook.key_of("policy"), message, remedy, when=when)


def policy_never_applied(run: MMCVRun) -> Iterator[Finding]:
    """A policy counts epochs under IterBasedRunner, which begins none, so it never acts.

    Its warm-up is skipped too. That runner makes `by_epoch=False` the default of `lr_config`, and
    not of `momentum_config`.

    Example:
        lr_config = dict(policy='poly', power=0.9, by_epoch=True)
        runner = dict(type='IterBasedRunner', max_iters=40000)

    Instead:
        lr_config = dict(policy='poly', power=0.9, by_epoch=False)
        runner = dict(type='IterBasedRunner', max_iters=40000)
    """
    for hook in run.inert:
        if hook.policy != "Fixed" or hook.warmup:
            message = (
                f"{hook.key} counts epochs, so {hook.quantity} stays constant, with no warm-up"
            )
            remedy = "set by_epoch=False, and give its lengths in iterations"
            runner = run.label("runner.type", "this runner has no epochs")
            yield run.finding("warning", hook.key_of("by_epoch"), message, remedy, related=runner)


def steps_count_iterations(run: MMCVRun) -> Iterator[Finding]:
    """Steps that look like epochs are counted in iterations, so the rate decays at once.

    IterBasedRunner makes `by_epoch=False` the default, also for a `step` that a base wrote.

    Example:
        lr_config = dict(policy='step', step=[8, 11])
        runner = dict(type='IterBasedRunner', max_iters=90000)

    Instead:
        lr_config = dict(policy='step', step=[60000, 80000])
        runner = dict(type='IterBasedRunner', max_iters=90000)
    """
    hook = run.lr_hook
    if hook is None or hook.by_epoch or hook.policy != "Step" or not hook["gamma"] < 1:
        return
    steps, epochs = hook["step"], run.runner.extent if run.runner.by_epoch else None
    if not (isinstance(steps, list) and steps):
        return
    if max(steps) < min(_MOST_EPOCHS, epochs or _EARLY * (run.max_iters or 0)):
        message = (
            f"step counts iterations here, so from iteration {max(steps)} on "
            f"the rate is {rate(hook['gamma'] ** len(steps))} times lr"
        )
        remedy = "give the steps in iterations" + ", or set by_epoch=True" * run.runner.by_epoch
        cause = hook.key_of("by_epoch") if run.runner.by_epoch else "runner.type"
        related = run.label(cause, "because of this")
        yield run.finding("warning", hook.key_of("step"), message, remedy, related=related)


def steps_out_of_order(run: MMCVRun) -> Iterator[Finding]:
    """A step is smaller than one before it, and takes effect only together with that one.

    Example:
        lr_config = dict(policy='step', step=[11, 8])

    Instead:
        lr_config = dict(policy='step', step=[8, 11])
    """
    for hook in _hooks(run):
        steps = hook.arguments.get("step")
        if isinstance(steps, list) and steps != sorted(steps):
            at = next(n for n in range(1, len(steps)) if steps[n] < steps[n - 1])
            message = f"the decay at {steps[at]} waits for the one at {steps[at - 1]} before it"
            remedy = f"write {shortened(str(sorted(steps)))}"
            yield run.finding("warning", hook.key_of("step"), message, remedy)


def floor_above_rate(run: MMCVRun) -> Iterator[Finding]:
    """`min_lr` is above the rate, so the policy raises the rate instead of lowering it.

    It is an absolute value: it follows neither an edited `lr` nor `auto_scale_lr`.

    Example:
        optimizer = dict(type='AdamW', lr=0.0001)
        lr_config = dict(policy='CosineAnnealing', min_lr=0.001)

    Instead:
        optimizer = dict(type='AdamW', lr=0.0001)
        lr_config = dict(policy='CosineAnnealing', min_lr_ratio=0.001)
    """
    hook, base = run.lr_hook, run.bases.lr
    floor = hook.arguments.get("min_{}") if hook else None
    if hook and floor and floor > base > 0:
        effect = "is held at it" if hook.policy == "Step" else "climbs to it"
        message = f"min_lr is {number(floor / base)} times the rate of {rate(base)}, which {effect}"
        remedy = "lower it" + ", or use min_lr_ratio" * ("min_{}_ratio" in hook.arguments)
        related = run.label(run.rate_key, "the rate")
        yield run.finding("warning", hook.key_of("min_lr"), message, remedy, related=related)


def warmup_saturates_momentum(run: MMCVRun) -> Iterator[Finding]:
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
    hook, base, name = run.momentum_hook, run.bases.momentum, run.optimizer.momentum_name
    if hook is None or not hook.warmup or base is None or run.idle:
        return
    base = hook.arguments.get("max_momentum", base)
    values = [] if run.is_resumed else [base / hook.warmup_ratio]
    if run.schedule and run.schedule.momentum:
        values = [
            value for _, value in run.schedule.momentum.within(0, hook.warmup_iters).corners()
        ]
    if (top := max(values, default=0)) >= 1:
        key, message = hook.key_of("warmup_ratio"), f"the warm-up takes {name} to {top:.4g}"
        remedy = f"momentum is divided by warmup_ratio: take one above {base:g}, or no warm-up"
        is_sure = run.schedule or hook.policy != "OneCycle"
        if is_sure and 1 in values and run.optimizer.name in ("Adam", "AdamW", "Adamax"):
            yield run.crash(key, message, remedy, when="when it is 1")
        else:
            yield run.finding("warning", key, f"{message}, where old gradients never fade", remedy)


def checkpoint_overrides_key(run: MMCVRun) -> Iterator[Finding]:
    """A resumed run takes `lr` and momentum from the checkpoint, whatever the config now says.

    The policy does come from the config, so edited steps take effect.

    Example: --samples 100 --batch-size 2 --resume-epoch 6 --before optimizer.lr=0.01
        optimizer = dict(type='SGD', lr=0.001, momentum=0.9)
        lr_config = dict(policy='step', step=[8, 11])
        runner = dict(type='EpochBasedRunner', max_epochs=12)

    Instead: --samples 100 --batch-size 2 --resume-epoch 6 --before lr_config.step=[9]
        optimizer = dict(type='SGD', lr=0.01, momentum=0.9)
        lr_config = dict(policy='step', step=[8, 11])
        runner = dict(type='EpochBasedRunner', max_epochs=12)
    """
    for name, written, held in (
        ("lr", run.written.lr, run.bases.lr),
        (run.optimizer.momentum_key, run.written.momentum, run.bases.momentum),
    ):
        if run.schedule and name and written and held and not math.isclose(written, held):
            message = f"the checkpoint restores {name} to {held:g}, so {written:g} is never used"
            remedy = "to change it, load only the weights: load_from in place of resume_from"
            yield run.finding("warning", f"optimizer.{name}", message, remedy)


RULES = (
    policy_runs_out,
    policy_never_applied,
    steps_count_iterations,
    steps_out_of_order,
    floor_above_rate,
    warmup_saturates_momentum,
    checkpoint_overrides_key,
)
