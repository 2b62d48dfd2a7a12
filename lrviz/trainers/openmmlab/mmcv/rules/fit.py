"""How a hook's lengths and levels fit the run."""

import math

from lrviz.trainers.common import DecayFactor, Floor, Length, Milestones, Momentum, Reader, value_of
from lrviz.trainers.common.curve.onecycle import note_rise
from lrviz.trainers.openmmlab.mmcv.config.arguments import steps_in
from lrviz.trainers.openmmlab.mmcv.config.length import Runner
from lrviz.trainers.openmmlab.mmcv.curve.building import Settings
from lrviz.trainers.openmmlab.mmcv.curve.policies import UpdaterHook, policy_of
from lrviz.trainers.openmmlab.mmcv.rules import problems
from lrviz.words import format_count, format_number

# Steps that are meant as epochs are few, and all lie in the first hundredth of the iterations.
_MOST_EPOCHS, _EARLY = 1000, 0.01


def check_fit(keys: Reader, hook: UpdaterHook, runner: Runner, length: Length | None) -> None:
    planned = value_of(runner.extent) if hook.by_epoch else length and length.total
    if hook.policy == "Step":
        _check_steps(keys, hook, runner, planned or None)
    elif hook.policy == "Exp":
        keys.note(DecayFactor(hook.key_of("gamma"), hook["gamma"]))
    if not planned or planned < 0:
        return
    whole, steps = (
        f"the run's {format_count(planned, hook.unit)}",
        hook.arguments.get("total_steps"),
    )
    if hook.arguments.get("cyclic_times", 0) > planned:
        keys.reject(hook.key_of("cyclic_times"), f"cyclic_times is more than {whole}", "lower it")
    elif steps is not None and steps < planned:
        message = f"total_steps is {format_number(steps)}, less than {whole}"
        keys.reject(hook.key_of("total_steps"), message, "delete it: the default is the run")
    elif hook.arguments.get("pct_start", 0) * (steps or planned) == 1:
        keys.reject(hook.key_of("pct_start"), "pct_start comes to one iteration", "raise it")
    elif (end := policy_of(hook).end(hook, planned)) < planned:
        ends_here = keys.tree.label(runner.key, "the run ends here")
        keys.report(problems.policy_runs_out(hook, int(end))._replace(related=ends_here))


def note_levels(keys: Reader, settings: Settings) -> None:
    """The rate and the momentum that the hooks head for."""
    if hook := settings.lr_hook:
        if ratio := hook.arguments.get("min_{}_ratio"):
            keys.note(Floor(hook.key_of("min_lr_ratio"), ratio, 1))
        if floor := hook.arguments.get("min_{}"):
            starts = {"": settings.lr, **(settings.groups.rates if floor <= settings.lr else {})}
            group = min(starts, key=lambda name: starts[name] or math.inf)
            holds = hook.policy == "Step"
            keys.note(Floor(hook.key_of("min_lr"), floor, starts[group], holds, group))
        if hook.policy == "OneCycle":
            note_rise(
                keys,
                hook.key_of("pct_start"),
                hook.key_of("div_factor"),
                hook["max_lr"] / hook["div_factor"],
            )
    if hook := settings.momentum_hook:
        for name in ("base_momentum", "max_momentum", "min_{}"):
            keys.note(Momentum(hook.key_of(name), hook.arguments.get(name) or 0))
        for name in ("target_ratio", "min_{}_ratio"):
            if ratios := hook.arguments.get(name):
                top = max(ratios) if isinstance(ratios, list) else ratios
                keys.note(Momentum(hook.key_of(name), top * (settings.momentum or 0)))


def _check_steps(keys: Reader, hook: UpdaterHook, runner: Runner, planned: int | None) -> None:
    key, steps = hook.key_of("step"), steps_in(hook["step"])
    is_list = isinstance(hook["step"], list)
    missed = [step for step in steps if planned and step >= planned]
    if planned:
        form = list if is_list else int
        keys.note(Milestones(key, steps, missed, planned, runner.key, form, hook.unit))
    if steps != sorted(steps):
        keys.report(problems.steps_out_of_order(key, steps))
    if hook.quantity != "lr" or missed == steps:
        return
    floor = hook.key_of("min_lr") if hook.arguments.get("min_{}") else ""
    keys.note(DecayFactor(hook.key_of("gamma"), hook["gamma"], floor))
    early = (value_of(runner.extent) or 0) * (1 if runner.by_epoch else _EARLY)
    look_like_epochs = is_list and max(steps) < min(_MOST_EPOCHS, early)
    if look_like_epochs and not hook.by_epoch and hook["gamma"] < 1:
        keys.report(problems.steps_count_iterations(hook, keys.tree, has_epochs=runner.by_epoch))
