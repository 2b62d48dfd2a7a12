"""Reads `lr_config` and `momentum_config`, each of which becomes the arguments of a hook."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from lrviz.config.tree import Tuple
from lrviz.findings import Proposal
from lrviz.trainers.common import OtherCode, Reader, UnusedKey
from lrviz.trainers.common.kinds import changed_code
from lrviz.trainers.common.length import check_milestones
from lrviz.trainers.common.reader import as_text
from lrviz.trainers.openmmlab.checkout import Code
from lrviz.trainers.openmmlab.loading import may_be_inherited
from lrviz.trainers.openmmlab.mmcv.policies import EARLY_POLICIES, POLICIES, Hook
from lrviz.trainers.openmmlab.mmcv.problems import policy_never_applied
from lrviz.trainers.openmmlab.mmcv.scripts import Script
from lrviz.trainers.openmmlab.sections import check_arguments, is_set, read_section, read_switch
from lrviz.words import listed, nearest, number, quoted, short

_WARMUPS = ("linear", "constant", "exp")
_COMMON = ("policy", "by_epoch", "warmup", "warmup_iters", "warmup_ratio")
_FLOATS = ("start_percent", "pct_start", "base_momentum", "max_momentum")
# The constructor only stores these, so a hook that never acts takes any value.
_UNCHECKED = ("gamma", "power", "min_{}", "min_{}_ratio")
# What people write for a policy, from torch's names and from mmcv 0.x.
_ALIASES = {
    "cosine": "CosineAnnealing",
    "multistep": "Step",
    "constant": "Fixed",
    "linear": "LinearAnnealing",
}
# Older releases have these, and a config without `runner` may be for one.
_RENAMED = {"Cosine": "mmcv is 0.4.4 or later", "CosineAnealing": "mmcv is 1.0.3 or later"}
_SHARE, _POSITIVE = "it is a share: take one from 0 to below 1", "set it above 0"
# What the constructors accept, and the remedy.
_RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "step": (lambda step: min(steps_in(step), default=1) > 0, "take steps from 1 on"),
    "target_ratio": (lambda ratios: len(ratios) == 2, "write a pair (peak, end)"),
    "anneal_strategy": (lambda how: how in ("cos", "linear"), "write 'cos' or 'linear'"),
    "start_percent": (lambda share: 0 <= share <= 1, _SHARE),
    "pct_start": (lambda share: 0 <= share <= 1, _SHARE),
    "step_ratio_up": (lambda share: 0 <= share < 1, _SHARE),
    "cyclic_times": (lambda times: times > 0, _POSITIVE),
    "div_factor": (bool, _POSITIVE),
    "final_div_factor": (bool, _POSITIVE),
}


def steps_in(step: int | list[int]) -> list[int]:
    return step if isinstance(step, list) else [step]


def read_hook(
    keys: Reader, quantity: str, script: Script, code: Code | None, *, has_epochs: bool
) -> Hook | None:
    """None if there is no hook to follow, or it waits for an epoch under a runner that has none."""
    key, reported = f"{quantity}_config", len(keys.problems)
    section = read_section(keys, key, required=False)
    name = _read_policy(keys, quantity, script, code) if section else None
    if section is None or name is None:
        return None
    is_rate, is_early = quantity == "lr", script.is_early and name in EARLY_POLICIES
    policy = EARLY_POLICIES[name] if is_early else POLICIES[quantity][name]
    callee = f"the {section.get('policy')} policy"
    accepted = [*_COMMON, *(argument.format(quantity) for argument in policy.arguments)]
    if is_early:  # its hooks swallow whatever they do not know
        unused = section.entries.keys() - {*accepted, "warmup_by_epoch"}
        keys.note(*(UnusedKey(f"{key}.{each}", f"under {callee} of mmcv 0.x") for each in unused))
    else:
        check_arguments(keys, key, [*accepted, "warmup_by_epoch"] if is_rate else accepted, callee)
    # The iteration runner changes the default for the rate, and not for momentum.
    default = policy.counts_epochs and (has_epochs or not is_rate)
    by_epoch = read_switch(keys, f"{key}.by_epoch", default)
    if by_epoch and not policy.counts_epochs:
        _mend(keys, f"{key}.by_epoch", f"{callee} counts iterations only", False)
    hook = Hook(quantity, name, by_epoch and policy.counts_epochs, {})
    acts = has_epochs or not hook.by_epoch
    arguments = {
        argument: _read_argument(keys, hook.key_of(argument), default)
        if acts or argument not in _UNCHECKED
        else keys.root.get(hook.key_of(argument))
        for argument, default in policy.arguments.items()
    }
    hook = _with_warmup(keys, replace(hook, arguments=arguments), has_epochs)
    if any(problem.blocks for problem in keys.problems[reported:]):
        return None
    faults = list(_faults(hook))
    for argument, message, remedy in faults:
        keys.reject(hook.key_of(argument), message, remedy)
    if not acts and (hook.policy != "Fixed" or hook.warmup):
        keys.report(policy_never_applied(hook, keys.tree))
    return hook if acts and not faults else None


def _mend(keys: Reader, key: str, message: str, meant: Any, depends_on: str = "") -> None:
    """A value that the trainer dies on, where it is plain what was meant."""
    change, remedy = Proposal({key: meant}), f"write {meant!r}"
    keys.reject(key, message, remedy, blocks=False, proposal=change, depends_on=depends_on)


def _read_policy(keys: Reader, quantity: str, script: Script, code: Code | None) -> str | None:
    key, known = f"{quantity}_config.policy", POLICIES[quantity]
    written = keys.read(key, "a policy's name", as_text)
    if written is None:
        return None
    name: str = written.title() if written == written.lower() else written
    own = code.defines(f"{name}{quantity.title()}UpdaterHook") if code else None
    if script.is_early and name in EARLY_POLICIES:
        return name
    if own and name in known:
        keys.note(OtherCode("this checkout has its own hook", [f"{quantity}_config"]))
        keys.report(changed_code(f"the {name} policy, in {own.file}"))
    elif own:
        keys.decline(key, f"the policy {quoted(written)} is this checkout's own, in {own.file}")
        return None
    elif script.is_early and name in known:
        message, remedy = (
            f"there is no policy {quoted(written)}",
            "mmcv 0.x has 'step' and 'cosine'",
        )
        keys.reject(key, message, remedy, blocks=False, depends_on="mmcv is 0.4.3 or older")
    if name in known:
        return name
    bare = written.lower().removesuffix("lr")
    meant = _ALIASES.get(bare) or nearest(bare, known)
    if meant in known and (code or not keys.root.find("custom_imports")):
        renamed = "" if keys.root.find("runner") else _RENAMED.get(name, "")
        _mend(keys, key, f"there is no policy {quoted(written)}", meant, renamed)
        return meant
    message = f"the policy {quoted(written)} is not one of mmcv's own, so its curve is not known"
    keys.decline(key, message, f"mmcv has {listed(known)}")
    return None


def _read_argument(keys: Reader, key: str, default: Any) -> Any:
    name, node = short(key), keys.root.find(key)
    if default is not ... and (node is None or (node.value is None and default is None)):
        keys.used.append(key)
        return default
    if name in _READERS:
        return _READERS[name](keys, key)
    if name in ("max_lr", "base_momentum", "max_momentum") and node and node.entries:
        keys.decline(key, f"{name} is set for each parameter group, which takes the model")
        return None
    value = keys.number(key)
    if name in _FLOATS and node and isinstance(node.value, int):
        _mend(keys, key, f"{name} must be a float", value)
    if name == "gamma" and (value or 0) < 0:
        keys.decline(key, "gamma is negative, so the value changes its sign")
    return value


def read_count(keys: Reader, key: str) -> int | None:
    """A count that the trainer takes as a float too."""
    value = keys.number(key)
    if value is not None and not value.is_integer():
        keys.decline(key, f"{short(key)} is {number(value)}, and lrviz follows whole counts")
        return None
    return None if value is None else int(value)


def _read_step(keys: Reader, key: str) -> int | list[int] | None:
    node = keys.root.find(key)
    if node and not isinstance(node.value, list):
        return keys.integer(key)
    steps = keys.numbers(key)
    if steps is None or node is None:
        return None
    check_milestones(steps)
    whole = [int(step) for step in steps]
    if isinstance(node.value, Tuple) or any(isinstance(step, float) for step in node.plain()):
        message, change = "step must be a list of whole numbers", Proposal({key: whole})
        keys.reject(key, message, f"write {whole}", blocks=whole != steps, proposal=change)
    return whole


def _read_periods(keys: Reader, key: str) -> list[int]:
    periods = keys.numbers(key) or []
    check_milestones(periods)
    if any(period < 1 or period % 1 for period in periods):
        keys.decline(key, "lrviz follows only periods that are whole and above 0")
    return [int(period) for period in periods]


def _read_ratios(keys: Reader, key: str) -> list[float] | None:
    node: Any = keys.root.find(key)
    ratios = keys.numbers(key) if isinstance(node.value, list) else keys.number(key)
    # An override cannot say whether it is a tuple or a list.
    is_list = type(node.value) is list and not node.span.source.is_override
    if ratios and (is_list or isinstance(node.value, int)):
        meant = tuple(node.plain()) if is_list else ratios
        _mend(keys, key, "target_ratio must be a tuple or a float", meant)
    ratios = [ratios] if isinstance(ratios, float) else ratios
    return [*ratios, ratios[0] / 1e5] if ratios and len(ratios) == 1 else ratios


_READERS: dict[str, Callable[[Reader, str], Any]] = {
    "step": _read_step,
    "periods": _read_periods,
    "target_ratio": _read_ratios,
    "restart_weights": Reader.numbers,
    "total_steps": Reader.integer,
    "cyclic_times": read_count,
    "three_phase": lambda keys, key: read_switch(keys, key, False),
    "anneal_strategy": lambda keys, key: keys.read(key, "'cos' or 'linear'", as_text),
}


def _with_warmup(keys: Reader, hook: Hook, has_epochs: bool) -> Hook:
    names = ("warmup", "warmup_iters", "warmup_ratio", "warmup_by_epoch")
    key, length_key, ratio_key, unit_key = map(hook.key_of, names)
    is_rate = hook.quantity == "lr"
    by_epoch = is_rate and read_switch(keys, unit_key, False)
    if by_epoch and not has_epochs:
        message = "IterBasedRunner has no epochs for warmup_by_epoch to count"
        keys.reject(unit_key, message, "give warmup_iters in iterations")
    if not is_set(keys, key):
        if is_rate and keys.root.find(length_key):
            keys.integer(length_key, needed=False)  # its type is checked all the same
        switch = keys.root.find(key)
        for idle in () if may_be_inherited(keys, key) else (length_key, ratio_key):
            # A child that switches its base's warm-up off means just that.
            if switch is None or switch.span.source is keys.tree.place(idle).source:
                keys.note(UnusedKey(idle, "without warmup", key, "for one, set warmup='linear'"))
        return hook
    choices = f"{listed(map(repr, _WARMUPS))} or None"
    kind = keys.read(key, choices, as_text)
    if kind is not None and kind not in _WARMUPS:
        message, kind = f"there is no warm-up {quoted(kind)}", nearest(kind, _WARMUPS)
        if kind:
            _mend(keys, key, message, kind)
        else:
            keys.reject(key, message, f"use {choices}")
    length = keys.integer(length_key) if is_rate else read_count(keys, length_key)
    ratio = keys.number(ratio_key, 0.1 if is_rate else 0.9)
    if length is not None and length < 1:
        remedy, change = "for no warm-up, set warmup=None", Proposal({key: None})
        keys.reject(length_key, f"warmup_iters is {length}", remedy, blocks=False, proposal=change)
    if ratio is not None and not 0 < ratio <= 1:
        remedy = "it is a share of the rate: take one above 0 and up to 1, such as 0.001"
        keys.reject(ratio_key, f"warmup_ratio is {number(ratio)}", remedy)
    length, ratio = max(length or 0, 0), ratio or 1
    return replace(
        hook, warmup=kind, warmup_iters=length, warmup_ratio=ratio, warmup_by_epoch=by_epoch
    )


def _faults(hook: Hook) -> Iterator[tuple[str, str, str]]:
    """The arguments that the hook's constructor refuses: (name, what is wrong, remedy)."""
    given, floor = hook.arguments, f"min_{hook.quantity}"
    for name, (accepts, remedy) in _RANGES.items():
        if name in given and not accepts(given[name]):
            yield name, f"{name} is {quoted(given[name]).removesuffix('.0')}", remedy
    if "min_{}_ratio" in given and (given["min_{}"] is None) == (given["min_{}_ratio"] is None):
        if given["min_{}"] is None:
            yield floor, f"{hook.policy} has neither {floor} nor {floor}_ratio", f"add {floor}=0"
        else:
            yield floor, f"{floor} and {floor}_ratio are both set", "set one of them to None"
    if "periods" in given and len(given["periods"]) != len(given["restart_weights"]):
        message = "restart_weights and periods differ in length"
        yield "restart_weights", message, "give one weight for each period"
    if hook.policy == "Cyclic" and hook.quantity == "lr" and not 0 < given["gamma"] <= 1:
        yield "gamma", f"gamma is {number(given['gamma'])}", "take one above 0 and up to 1"
