"""Reads `lr_config` and `momentum_config`, each of which becomes the arguments of a hook."""

from dataclasses import replace

from lrviz.findings import Proposal
from lrviz.trainers.common import DecayFactor, OtherCode, Reader, UnusedKey
from lrviz.trainers.common.config.reader import as_text
from lrviz.trainers.common.rules.kinds import changed_code
from lrviz.trainers.openmmlab.config.loading import may_be_inherited
from lrviz.trainers.openmmlab.config.sections import (
    check_arguments,
    is_set,
    read_section,
    read_switch,
    reject_with_fix,
)
from lrviz.trainers.openmmlab.mmcv.config.arguments import faults_of, read_argument, read_count
from lrviz.trainers.openmmlab.mmcv.config.scripts import MmcvScript
from lrviz.trainers.openmmlab.mmcv.curve.policies import EARLY_POLICIES, POLICIES, UpdaterHook
from lrviz.trainers.openmmlab.mmcv.rules.problems import policy_never_applied
from lrviz.words import find_intended_name, format_number, join_words, quote_value

_WARMUPS = ("linear", "constant", "exp")
_COMMON = ("policy", "by_epoch", "warmup", "warmup_iters", "warmup_ratio")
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


def read_hook(
    keys: Reader, quantity: str, script: MmcvScript, *, has_epochs: bool
) -> UpdaterHook | None:
    """None if there is no hook to follow, or it waits for an epoch under a runner that has none."""
    if quantity == "momentum" and not script.reads_momentum:
        return None
    key, reported = f"{quantity}_config", len(keys.problems)
    section = read_section(keys, key, required=False)
    name = _read_policy(keys, quantity, script) if section else None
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
        reject_with_fix(keys, f"{key}.by_epoch", f"{callee} counts iterations only", False)
    hook = UpdaterHook(quantity, name, by_epoch and policy.counts_epochs, {})
    acts = has_epochs or not hook.by_epoch
    arguments = {
        argument: read_argument(keys, hook.key_of(argument), default)
        if acts or argument not in _UNCHECKED
        else keys.root.get(hook.key_of(argument))
        for argument, default in policy.arguments.items()
    }
    if is_rate and name in ("Step", "Exp") and acts and (arguments["gamma"] or 0) < 0:
        keys.note(DecayFactor(hook.key_of("gamma"), arguments["gamma"]))  # though no curve is drawn
    hook = _with_warmup(keys, replace(hook, arguments=arguments), has_epochs)
    if any(problem.blocks for problem in keys.problems[reported:]):
        return None
    faults = list(faults_of(hook))
    for argument, message, remedy in faults:
        keys.reject(hook.key_of(argument), message, remedy)
    if not acts and (hook.policy != "Fixed" or hook.warmup):
        keys.report(policy_never_applied(hook, keys.tree))
    return hook if acts and not faults else None


def _read_policy(keys: Reader, quantity: str, script: MmcvScript) -> str | None:
    key, known = f"{quantity}_config.policy", POLICIES[quantity]
    written = keys.read(key, "a policy's name", as_text)
    if written is None:
        return None
    name: str = written.title() if written == written.lower() else written
    absent = f"there is no policy {quote_value(written)}"
    own = script.traits.find_class(f"{name}{quantity.title()}UpdaterHook")
    if script.is_early and name in EARLY_POLICIES:
        return name
    if own and name in known:
        keys.note(OtherCode("this checkout has its own hook", [f"{quantity}_config"]))
        keys.report(changed_code(f"the {name} policy, in {own.file}"))
    elif own:
        keys.report_unsupported(
            key, f"the policy {quote_value(written)} is this checkout's own, in {own.file}"
        )
        return None
    elif script.is_early and name in known:
        remedy = "mmcv 0.x has 'step' and 'cosine'"
        keys.reject(key, absent, remedy, blocks=False, depends_on="mmcv is 0.4.3 or older")
    if name in known:
        return name
    bare = written.lower().removesuffix("lr")
    meant = _ALIASES.get(bare) or find_intended_name(bare, known)
    if meant in known and (script.traits.has_checkout or not keys.root.find("custom_imports")):
        renamed = "" if script.reads_runner and keys.root.find("runner") else _RENAMED.get(name, "")
        reject_with_fix(keys, key, absent, meant, renamed)
        return meant
    message = (
        f"the policy {quote_value(written)} is not one of mmcv's own, so its curve is not known"
    )
    keys.report_unsupported(key, message, f"mmcv has {join_words(known)}")
    return None


def _with_warmup(keys: Reader, hook: UpdaterHook, has_epochs: bool) -> UpdaterHook:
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
    choices = join_words(map(repr, (*_WARMUPS, None)), "or")
    kind = keys.read(key, choices, as_text)
    if kind is not None and kind not in _WARMUPS:
        message, kind = (
            f"there is no warm-up {quote_value(kind)}",
            find_intended_name(kind, _WARMUPS),
        )
        if kind:
            reject_with_fix(keys, key, message, kind)
        else:
            keys.reject(key, message, f"use {choices}")
    length = keys.integer(length_key) if is_rate else read_count(keys, length_key)
    ratio = keys.number(ratio_key, 0.1 if is_rate else 0.9)
    if length is not None and length < 1:
        remedy, change = "for no warm-up, set warmup=None", Proposal({key: None})
        keys.reject(length_key, f"warmup_iters is {length}", remedy, blocks=False, proposal=change)
    if ratio is not None and not 0 < ratio <= 1:
        remedy = "it is a share of the rate: take one above 0 and up to 1, such as 0.001"
        keys.reject(ratio_key, f"warmup_ratio is {format_number(ratio)}", remedy)
    length, ratio = max(length or 0, 0), ratio or 1
    return replace(
        hook, warmup=kind, warmup_iters=length, warmup_ratio=ratio, warmup_by_epoch=by_epoch
    )
