"""How a hook's lengths and levels fit the run."""

import math

from lrviz.trainers.common import DecayFactor, Floor, Length, Milestones, Momentum, Reader, value_of
from lrviz.trainers.common.curve.onecycle import note_rise
from lrviz.trainers.openmmlab.mmcv.config.arguments import list_steps
from lrviz.trainers.openmmlab.mmcv.config.length import RunnerSection
from lrviz.trainers.openmmlab.mmcv.curve.building import Settings
from lrviz.trainers.openmmlab.mmcv.curve.policies import FLOOR, FLOOR_RATIO, UpdaterHook, get_policy
from lrviz.trainers.openmmlab.mmcv.rules import problems
from lrviz.words import format_count, format_number

# Steps that are meant as epochs are few, and all lie in the first hundredth of the iterations.
_MOST_EPOCHS = 1000
_EARLY_SHARE = 0.01


def check_fit(
    keys: Reader, hook: UpdaterHook, runner: RunnerSection, length: Length | None
) -> None:
    """Report a hook's steps, cycles or periods that do not fit the length of the run."""
    # The run's length in the hook's own unit.
    planned = length.total if length else None
    if hook.by_epoch:
        planned = value_of(runner.length)
    if hook.policy == "Step":
        _check_steps(keys, hook, runner, planned or None)
    elif hook.policy == "Exp":
        keys.note(DecayFactor(hook.config_key("gamma"), hook["gamma"]))
    if not planned or planned < 0:
        return
    the_run = f"the run's {format_count(planned, hook.unit)}"
    total_steps = hook.arguments.get("total_steps")
    if hook.arguments.get("cyclic_times", 0) > planned:
        keys.reject(
            hook.config_key("cyclic_times"), f"cyclic_times is more than {the_run}", "lower it"
        )
    elif total_steps is not None and total_steps < planned:
        message = f"total_steps is {format_number(total_steps)}, less than {the_run}"
        keys.reject(hook.config_key("total_steps"), message, "delete it: the default is the run")
    elif hook.arguments.get("pct_start", 0) * (total_steps or planned) == 1:
        keys.reject(hook.config_key("pct_start"), "pct_start comes to one iteration", "raise it")
    elif (end := get_policy(hook).end(hook, planned)) < planned:
        ends_here = keys.tree.label(runner.key, "the run ends here")
        keys.report(problems.policy_runs_out(hook, int(end))._replace(related=ends_here))


def note_levels(keys: Reader, settings: Settings) -> None:
    """Note the rates and the momenta that the hooks head for, so that the rules can judge them."""
    if settings.lr_hook:
        _note_rate_levels(keys, settings.lr_hook, settings)
    if settings.momentum_hook:
        _note_momentum_levels(keys, settings.momentum_hook, settings.momentum or 0)


def _note_rate_levels(keys: Reader, hook: UpdaterHook, settings: Settings) -> None:
    """Note the floor of the rate's hook, and the rise of its OneCycle policy."""
    if ratio := hook.arguments.get(FLOOR_RATIO):
        keys.note(Floor(hook.config_key("min_lr_ratio"), value=ratio, rate=1))
    if floor := hook.arguments.get(FLOOR):
        # All groups have the same floor, so it is compared with the lowest rate above 0.
        rates = {"": settings.lr}
        if floor <= settings.lr:
            rates |= settings.groups.rates
        lowest = min(rates, key=lambda group: rates[group] or math.inf)
        key = hook.config_key("min_lr")
        holds = hook.policy == "Step"
        keys.note(Floor(key, value=floor, rate=rates[lowest], holds=holds, group=lowest))
    if hook.policy == "OneCycle":
        first_rate = hook["max_lr"] / hook["div_factor"]
        note_rise(keys, hook.config_key("pct_start"), hook.config_key("div_factor"), first_rate)


def _note_momentum_levels(keys: Reader, hook: UpdaterHook, base: float) -> None:
    """Note each momentum that a hook's arguments set, directly or as a ratio of `base`."""
    for name in ("base_momentum", "max_momentum", FLOOR):
        keys.note(Momentum(hook.config_key(name), hook.arguments.get(name) or 0))
    for name in ("target_ratio", FLOOR_RATIO):
        if ratios := hook.arguments.get(name):
            highest = max(ratios) if isinstance(ratios, list) else ratios
            keys.note(Momentum(hook.config_key(name), highest * base))


def _check_steps(
    keys: Reader, hook: UpdaterHook, runner: RunnerSection, planned: int | None
) -> None:
    """Note the milestones and gamma of a Step policy, and report steps in a wrong order or unit.

    `planned` is the run's length in the hook's unit, or None if that is not known.
    """
    key = hook.config_key("step")
    steps = list_steps(hook["step"])
    is_list = isinstance(hook["step"], list)
    missed = [step for step in steps if planned and step >= planned]
    if planned:
        milestones = Milestones(
            key=key,
            written=steps,
            missed=missed,
            end=planned,
            end_key=runner.key,
            form=list if is_list else int,
            unit=hook.unit,
        )
        keys.note(milestones)
    if steps != sorted(steps):
        keys.report(problems.steps_out_of_order(key, steps))
    if hook.quantity != "lr" or missed == steps:
        return
    floor_key = hook.config_key("min_lr") if hook.arguments.get(FLOOR) else ""
    keys.note(DecayFactor(hook.config_key("gamma"), hook["gamma"], floor_key))
    # A guess at the most epochs that the run can have.
    epochs = (value_of(runner.length) or 0) * (1 if runner.by_epoch else _EARLY_SHARE)
    look_like_epochs = is_list and max(steps) < min(_MOST_EPOCHS, epochs)
    if look_like_epochs and not hook.by_epoch and hook["gamma"] < 1:
        keys.report(problems.steps_count_iterations(hook, keys.tree, has_epochs=runner.by_epoch))
