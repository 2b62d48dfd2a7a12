"""Reads `lr_config` and `momentum_config`, each of which becomes the arguments of a hook."""

from dataclasses import replace
from typing import Any

from lrviz.config import Node
from lrviz.findings import Proposal
from lrviz.trainers.common import DecayFactor, OtherCode, Reader, UnusedKey
from lrviz.trainers.common.config.reader import as_text
from lrviz.trainers.common.rules.kinds import report_changed_code
from lrviz.trainers.openmmlab.config.loading import may_be_inherited
from lrviz.trainers.openmmlab.config.sections import (
    check_arguments,
    is_set,
    read_section,
    read_switch,
    reject_with_fix,
)
from lrviz.trainers.openmmlab.mmcv.config.arguments import (
    find_refused_arguments,
    read_argument,
    read_count,
)
from lrviz.trainers.openmmlab.mmcv.config.scripts import MmcvScript
from lrviz.trainers.openmmlab.mmcv.curve.policies import (
    EARLY_POLICIES,
    FLOOR,
    FLOOR_RATIO,
    POLICIES,
    Policy,
    UpdaterHook,
)
from lrviz.trainers.openmmlab.mmcv.rules.problems import policy_never_applied
from lrviz.words import find_intended_name, format_number, join_words, quote_value

_WARMUPS = ("linear", "constant", "exp")
_DEFAULT_WARMUP_RATIOS = {"lr": 0.1, "momentum": 0.9}
_COMMON_ARGUMENTS = ("policy", "by_epoch", "warmup", "warmup_iters", "warmup_ratio")
# The constructor only stores these, so a hook that never acts takes any value.
_UNCHECKED_ARGUMENTS = ("gamma", "power", FLOOR, FLOOR_RATIO)
# What people write for a policy, from torch's names and from mmcv 0.x.
_ALIASES = {
    "cosine": "CosineAnnealing",
    "multistep": "Step",
    "constant": "Fixed",
    "linear": "LinearAnnealing",
}
# Older releases have these, and a config without `runner` may be for one.
_RENAMED = {"Cosine": "mmcv is 0.4.4 or later", "CosineAnealing": "mmcv is 1.0.3 or later"}


def read_hook(
    keys: Reader, quantity: str, script: MmcvScript, *, has_epochs: bool
) -> UpdaterHook | None:
    """Read and check the hook for `quantity`, which is "lr" or "momentum".

    `has_epochs` is False under IterBasedRunner. Return None if there is no hook, if it is faulty,
    or if it waits for an epoch under a runner that has none.
    """
    if quantity == "momentum" and not script.reads_momentum:
        return None
    earlier_problems = len(keys.problems)
    section = read_section(keys, f"{quantity}_config", required=False)
    name = _read_policy_name(keys, quantity, script) if section else None
    if section is None or name is None:
        return None
    is_mmcv_0 = script.is_mmcv_0 and name in EARLY_POLICIES
    policy = EARLY_POLICIES[name] if is_mmcv_0 else POLICIES[quantity][name]
    _check_argument_names(keys, section, quantity, policy, is_mmcv_0=is_mmcv_0)
    by_epoch = _read_by_epoch(keys, section, quantity, policy, has_epochs=has_epochs)
    hook = UpdaterHook(quantity=quantity, policy=name, by_epoch=by_epoch, arguments={})
    is_active = has_epochs or not by_epoch
    hook = replace(hook, arguments=_read_arguments(keys, hook, policy, is_active=is_active))
    hook = _read_warmup(keys, hook, has_epochs)
    if any(problem.blocks for problem in keys.problems[earlier_problems:]):
        return None
    refused = list(find_refused_arguments(hook))
    for argument in refused:
        keys.reject(hook.config_key(argument.name), argument.message, argument.remedy)
    if not is_active and (hook.policy != "Fixed" or hook.warmup):
        keys.report(policy_never_applied(hook, keys.tree))
    return hook if is_active and not refused else None


def _describe_policy(section: Node) -> str:
    """Name a hook's policy for a message, as the config spells it."""
    return f"the {section.get('policy')} policy"


def _check_argument_names(
    keys: Reader, section: Node, quantity: str, policy: Policy, *, is_mmcv_0: bool
) -> None:
    """Report the keys in the section of `quantity`, "lr" or "momentum", that its policy lacks.

    They crash a hook of mmcv 1.x. One of mmcv 0.x ignores them.
    """
    key = f"{quantity}_config"
    accepted = [*_COMMON_ARGUMENTS, *(name.format(quantity) for name in policy.arguments)]
    if quantity == "lr" or is_mmcv_0:
        accepted.append("warmup_by_epoch")
    if is_mmcv_0:
        for name in section.entries.keys() - set(accepted):
            keys.note(UnusedKey(f"{key}.{name}", f"under {_describe_policy(section)} of mmcv 0.x"))
    else:
        check_arguments(keys, key, accepted, _describe_policy(section))


def _read_by_epoch(
    keys: Reader, section: Node, quantity: str, policy: Policy, *, has_epochs: bool
) -> bool:
    """Read whether the hook for `quantity` counts epochs. Report it if its policy cannot."""
    key = f"{quantity}_config.by_epoch"
    # The iteration runner changes the default for the rate, and not for momentum.
    default = policy.counts_epochs and (has_epochs or quantity != "lr")
    by_epoch = read_switch(keys, key, default)
    if by_epoch and not policy.counts_epochs:
        reject_with_fix(keys, key, f"{_describe_policy(section)} counts iterations only", fix=False)
        return False
    return by_epoch


def _read_arguments(
    keys: Reader, hook: UpdaterHook, policy: Policy, *, is_active: bool
) -> dict[str, Any]:
    """Read the arguments of a hook's policy, by name.

    A hook that is not active never computes a value, so some of its arguments may be anything.
    """
    arguments = {}
    for name, default in policy.arguments.items():
        if is_active or name not in _UNCHECKED_ARGUMENTS:
            arguments[name] = read_argument(keys, hook.config_key(name), default)
        else:
            arguments[name] = keys.root.get(hook.config_key(name))
    decays_rate = is_active and hook.quantity == "lr" and hook.policy in ("Step", "Exp")
    if decays_rate and (arguments["gamma"] or 0) < 0:
        # No curve is drawn, but the rules should still report this factor.
        keys.note(DecayFactor(hook.config_key("gamma"), arguments["gamma"]))
    return arguments


def _read_policy_name(keys: Reader, quantity: str, script: MmcvScript) -> str | None:
    """Read the policy of `quantity`, "lr" or "momentum", and return its name in mmcv's classes.

    A typo is reported and corrected. Return None for a policy that lrviz cannot simulate.
    """
    key = f"{quantity}_config.policy"
    written = keys.read(key, "a policy's name", as_text)
    if written is None:
        return None
    name: str = written.title() if written == written.lower() else written
    if script.is_mmcv_0 and name in EARLY_POLICIES:
        return name
    custom_class = script.traits.find_class(f"{name}{quantity.title()}UpdaterHook")
    if name not in POLICIES[quantity]:
        if custom_class is None:
            return _correct_policy_name(keys, quantity, written, name, script)
        message = (
            f"the policy {quote_value(written)} is this checkout's own, in {custom_class.file}"
        )
        keys.report_unsupported(key, message)
        return None
    if custom_class:
        keys.note(OtherCode("this checkout has its own hook", [f"{quantity}_config"]))
        keys.report(report_changed_code(f"the {name} policy, in {custom_class.file}"))
    elif script.is_mmcv_0:
        message = f"there is no policy {quote_value(written)}"
        remedy = "mmcv 0.x has 'step' and 'cosine'"
        keys.reject(key, message, remedy, blocks=False, depends_on="mmcv is 0.4.3 or older")
    return name


def _correct_policy_name(
    keys: Reader, quantity: str, written: str, name: str, script: MmcvScript
) -> str | None:
    """Report a policy that mmcv lacks, and return the one that was intended, or else None.

    `written` is the config's spelling, and `name` is what mmcv looks its class up by.
    """
    key = f"{quantity}_config.policy"
    known = POLICIES[quantity]
    stem = written.lower().removesuffix("lr")
    intended = _ALIASES.get(stem) or find_intended_name(stem, known)
    may_be_imported = not script.traits.has_checkout and keys.root.find("custom_imports")
    if intended in known and not may_be_imported:
        is_recent = script.reads_runner and keys.root.find("runner")
        condition = "" if is_recent else _RENAMED.get(name, "")
        message = f"there is no policy {quote_value(written)}"
        reject_with_fix(keys, key, message, intended, depends_on=condition)
        return intended
    message = (
        f"the policy {quote_value(written)} is not one of mmcv's own, so its curve is not known"
    )
    keys.report_unsupported(key, message, f"mmcv has {join_words(known)}")
    return None


def _read_warmup(keys: Reader, hook: UpdaterHook, has_epochs: bool) -> UpdaterHook:
    """Read and check a hook's warm-up keys, and return a copy of the hook with their values.

    `has_epochs` is False under IterBasedRunner.
    """
    key = hook.config_key("warmup")
    length_key = hook.config_key("warmup_iters")
    ratio_key = hook.config_key("warmup_ratio")
    unit_key = hook.config_key("warmup_by_epoch")
    is_rate = hook.quantity == "lr"
    by_epoch = is_rate and read_switch(keys, unit_key, default=False)
    if by_epoch and not has_epochs:
        message = "IterBasedRunner has no epochs for warmup_by_epoch to count"
        keys.reject(unit_key, message, "give warmup_iters in iterations")
    if not is_set(keys, key):
        if is_rate and keys.root.find(length_key):
            keys.integer(length_key, needed=False)  # its type is checked all the same
        _note_unused_warmup_keys(keys, hook)
        return hook
    kind = _read_warmup_kind(keys, key)
    length = keys.integer(length_key) if is_rate else read_count(keys, length_key)
    ratio = keys.number(ratio_key, _DEFAULT_WARMUP_RATIOS[hook.quantity])
    if length is not None and length < 1:
        message = f"warmup_iters is {length}"
        remedy = "for no warm-up, set warmup=None"
        keys.reject(length_key, message, remedy, blocks=False, proposal=Proposal({key: None}))
    if ratio is not None and not 0 < ratio <= 1:
        remedy = "it is a share of the rate: take one above 0 and up to 1, such as 0.001"
        keys.reject(ratio_key, f"warmup_ratio is {format_number(ratio)}", remedy)
    return replace(
        hook,
        warmup=kind or "",
        warmup_iters=max(length or 0, 0),
        warmup_ratio=ratio or 1,
        warmup_by_epoch=by_epoch,
    )


def _note_unused_warmup_keys(keys: Reader, hook: UpdaterHook) -> None:
    """Note that warmup_iters and warmup_ratio have no effect, in a hook that has no warm-up."""
    switch_key = hook.config_key("warmup")
    if may_be_inherited(keys, switch_key):
        return
    switch = keys.root.find(switch_key)
    for key in (hook.config_key("warmup_iters"), hook.config_key("warmup_ratio")):
        # A child that switches its base's warm-up off means just that.
        if switch is None or switch.span.source is keys.tree.place(key).source:
            keys.note(UnusedKey(key, "without warmup", switch_key, "for one, set warmup='linear'"))


def _read_warmup_kind(keys: Reader, key: str) -> str | None:
    """Read `warmup` at `key`. Report and correct a typo; give '' or None for other faults."""
    choices = join_words(map(repr, (*_WARMUPS, None)), "or")
    written: str | None = keys.read(key, choices, as_text)
    if written is None or written in _WARMUPS:
        return written
    message = f"there is no warm-up {quote_value(written)}"
    intended = find_intended_name(written, _WARMUPS)
    if intended:
        reject_with_fix(keys, key, message, intended)
    else:
        keys.reject(key, message, f"use {choices}")
    return intended
