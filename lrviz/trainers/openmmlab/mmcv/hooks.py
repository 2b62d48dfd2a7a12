"""Reads `lr_config` and `momentum_config`, each of which becomes the arguments of a hook."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lrviz.config import Node
from lrviz.config.tree import Tuple
from lrviz.trainers.common import Ignored, Remark, nearest
from lrviz.trainers.common.keys import as_text
from lrviz.trainers.common.run import check_milestones, short
from lrviz.trainers.openmmlab.mmcv.vocabulary import ALIASES, ONLY_BY_ITERATION, POLICIES
from lrviz.trainers.openmmlab.run import OpenMMLabRun
from lrviz.trainers.openmmlab.sections import is_set, read_section, read_switch, surplus_keys
from lrviz.words import listed, number, quoted

_WARMUPS = ("linear", "constant", "exp")
_COMMON = ("policy", "by_epoch", "warmup", "warmup_iters", "warmup_ratio")
_COUNTS = ("cyclic_times", "total_steps")
_FLOATS = ("start_percent", "pct_start", "base_momentum", "max_momentum")


@dataclass
class Hook:
    key: str
    quantity: str  # "lr" or "momentum"
    policy: str
    by_epoch: bool
    arguments: dict[str, Any]
    warmup: str = ""
    warmup_iters: int = 0
    warmup_ratio: float = 1.0
    warmup_by_epoch: bool = False

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def key_of(self, name: str) -> str:
        return f"{self.key}.{name.format(self.quantity)}"

    def warmup_length(self, epoch_length: int) -> int:
        return self.warmup_iters * (epoch_length if self.warmup_by_epoch else 1)

    @property
    def unit(self) -> str:
        return "epoch" if self.by_epoch else "iteration"


def read_hook(run: OpenMMLabRun, key: str, *, by_epoch: bool) -> Hook | None:
    """`by_epoch` is the default that the runner gives. None if there is no hook to follow."""
    quantity = key.removesuffix("_config")
    section = read_section(run, key, required=False)
    policy = _read_policy(run, key, quantity) if section else ""
    if section is None or not policy:
        return None
    defaults = POLICIES[quantity][policy]
    accepted = [*_COMMON, *(name.format(quantity) for name in defaults)]
    accepted += ["warmup_by_epoch"] * (quantity == "lr")
    callee = f"the {section.get('policy')} policy"
    run.surplus += (s._replace(callee=callee) for s in surplus_keys(key, section, accepted))

    by_epoch = read_switch(run, f"{key}.by_epoch", by_epoch and policy not in ONLY_BY_ITERATION)
    if by_epoch and policy in ONLY_BY_ITERATION:
        message = f"{callee} counts iterations only"
        run.reject(f"{key}.by_epoch", message, "set by_epoch to False", blocks=False)
        by_epoch = False
    hook, blocked = Hook(key, quantity, policy, by_epoch, {}), len(run.keys.blocking)
    for name, default in defaults.items():
        hook.arguments[name] = _read_argument(run, hook.key_of(name), default)
    _read_warmup(run, hook)
    if len(run.keys.blocking) == blocked:
        for name, message, remedy in _faults(hook):
            run.reject(hook.key_of(name), message, remedy)
    return hook if len(run.keys.blocking) == blocked else None


def _read_policy(run: OpenMMLabRun, section: str, quantity: str) -> str:
    key, known = f"{section}.policy", POLICIES[quantity]
    written = run.keys.read(key, "a policy's name", as_text)
    if written is None:
        return ""
    name: str = written.title() if written == written.lower() else written
    if name in known:
        return name
    bare = written.lower().removesuffix("lr")
    meant = ALIASES.get(bare) or nearest(bare, known)
    if meant in known and not run.root.find("custom_imports"):
        run.reject(key, f"there is no policy {quoted(written)}", f"write '{meant}'", blocks=False)
        return meant
    message = f"the policy {quoted(written)} is not one of mmcv's own, so its curve is not known"
    run.obstacles.append(Remark(key, message, f"mmcv has {listed(known)}"))
    return ""


def _read_argument(run: OpenMMLabRun, key: str, default: Any) -> Any:
    name, node = short(key), run.root.find(key)
    if default is not ... and (node is None or (node.value is None and default is None)):
        run.keys.used.append(key)
        return default
    if name == "three_phase":
        return read_switch(run, key, False)
    if name == "anneal_strategy":
        return run.keys.read(key, "'cos' or 'linear'", as_text)
    if name in ("step", "periods", "restart_weights", "target_ratio"):
        return _read_several(run, key, node)
    if name in ("max_lr", "base_momentum", "max_momentum") and node and node.entries:
        _beyond_reach(run, key, f"{name} is set for each parameter group, which takes the model")
        return None
    if name == "total_steps":
        return run.keys.integer(key)
    value = read_count(run, key) if name in _COUNTS else run.keys.number(key)
    if name in _FLOATS and node and isinstance(node.value, int):
        run.reject(key, f"{name} must be a float", f"write {value}", blocks=False)
    if name == "gamma" and (value or 0) < 0:
        _beyond_reach(run, key, "gamma is negative, so the value changes its sign")
    return value


def read_count(run: OpenMMLabRun, key: str) -> int | None:
    """A count that the trainer takes as a float too."""
    value = run.keys.number(key)
    if not value.is_integer() and not math.isnan(value):
        _beyond_reach(run, key, f"{short(key)} is {number(value)}, and lrviz follows whole counts")
    return int(value) if value.is_integer() else None


def _beyond_reach(run: OpenMMLabRun, key: str, message: str) -> None:
    run.obstacles.append(Remark(key, message))
    run.keys.blocking.append(key)


def _read_several(run: OpenMMLabRun, key: str, node: Node | None) -> Any:
    name, keys = short(key), run.keys
    is_single = node is not None and not isinstance(node.value, list)
    if name == "step" and is_single:
        return keys.integer(key)
    is_ratio = name == "target_ratio"
    values = [keys.number(key)] if is_ratio and is_single else keys.numbers(key)
    if values is None or node is None:
        return None
    check_milestones(values)
    # An override cannot say whether it is a tuple or a list.
    is_written = not node.span.source.is_override
    if is_ratio and not values:
        run.reject(key, "target_ratio is empty", "write a pair such as (10, 1e-4)")
        return None
    if is_ratio:
        if isinstance(node.value, int) or (type(node.value) is list and is_written):
            remedy = f"write {tuple(node.plain()) if node.entries else values[0]}"
            run.reject(key, "target_ratio must be a tuple or a float", remedy, blocks=False)
        return [*values, values[0] / 1e5] if len(values) == 1 else values
    if name == "restart_weights":
        return values
    whole = [int(value) for value in values]
    has_floats = any(isinstance(item.value, float) for item in node.value)
    if name == "step" and (has_floats or isinstance(node.value, Tuple)):
        message = "step must be a list of whole numbers, in square brackets"
        run.reject(key, message, f"write {whole}", blocks=whole != values)
    elif name == "periods" and (whole != values or min(whole, default=1) < 1):
        _beyond_reach(run, key, "lrviz follows only periods that are whole and above 0")
    return whole


def _read_warmup(run: OpenMMLabRun, hook: Hook) -> None:
    keys, key = run.keys, hook.key_of("warmup")
    length_key, ratio_key = hook.key_of("warmup_iters"), hook.key_of("warmup_ratio")
    is_rate = hook.quantity == "lr"
    hook.warmup_by_epoch = is_rate and read_switch(run, hook.key_of("warmup_by_epoch"), False)
    if not is_set(run, key):
        if is_rate and run.root.find(length_key):
            keys.integer(length_key, needed=False)  # its type is checked all the same
        if not run.document.may_inherit(key):
            run.ignored += _idle_warmup_keys(run, hook)
        return
    kind = keys.read(key, f"{listed(map(repr, _WARMUPS))} or None", as_text)
    if kind is not None and kind not in _WARMUPS:
        meant = nearest(kind, _WARMUPS)
        remedy = f"write '{meant}'" if meant else f"use {listed(map(repr, _WARMUPS))} or None"
        run.reject(key, f"there is no warm-up {quoted(kind)}", remedy, blocks=not meant)
        kind = meant
    length = keys.integer(length_key) if is_rate else read_count(run, length_key)
    ratio = keys.number(ratio_key, 0.1 if is_rate else 0.9)
    if length is not None and length < 1:
        remedy = "for no warm-up, set warmup=None"
        run.reject(length_key, f"warmup_iters is {length}", remedy, blocks=False)
    if ratio <= 0 or ratio > 1:
        remedy = "it is a share of the rate: take one above 0 and up to 1, such as 0.001"
        run.reject(ratio_key, f"warmup_ratio is {number(ratio)}", remedy)
    hook.warmup, hook.warmup_iters, hook.warmup_ratio = kind, max(length or 0, 0), ratio


def _idle_warmup_keys(run: OpenMMLabRun, hook: Hook) -> Iterator[Ignored]:
    switch = run.root.find(hook.key_of("warmup"))
    for key in map(hook.key_of, ("warmup_iters", "warmup_ratio")):
        node = run.root.find(key)
        # A child that switches its base's warm-up off means just that.
        if node and (switch is None or switch.span.source is node.span.source):
            instead = "for a warm-up, set warmup='linear'"
            yield Ignored(key, "without warmup", hook.key_of("warmup"), instead)


def _faults(hook: Hook) -> Iterator[tuple[str, str, str]]:
    """The arguments that the hook's constructor refuses: (name, what is wrong, remedy)."""
    given, floor = hook.arguments, f"min_{hook.quantity}"
    if "min_{}_ratio" in given and (given["min_{}"] is None) == (given["min_{}_ratio"] is None):
        if given["min_{}"] is None:
            yield floor, f"{hook.policy} has neither {floor} nor {floor}_ratio", f"add {floor}=0"
        else:
            yield floor, f"{floor} and {floor}_ratio are both set", "set one of them to None"
    steps = given.get("step", [])
    if min(steps if isinstance(steps, list) else [steps], default=1) < 1:
        yield "step", "step has a value below 1", "take steps from 1 on"
    if "periods" in given and len(given["periods"]) != len(given["restart_weights"]):
        message = "restart_weights and periods differ in length"
        yield "restart_weights", message, "give one weight for each period"
    if len(given.get("target_ratio", (1, 1))) != 2:
        yield "target_ratio", "target_ratio does not have two values", "write (peak, end)"
    if given.get("anneal_strategy", "cos") not in ("cos", "linear"):
        yield "anneal_strategy", "anneal_strategy is not known", "write 'cos' or 'linear'"
    for name in ("start_percent", "pct_start", "step_ratio_up"):
        share = given.get(name, 0)
        if not 0 <= share <= 1 or (share == 1 and name == "step_ratio_up"):
            yield name, f"{name} is {number(share)}", "it is a share: take one from 0 to below 1"
    if hook.policy == "Cyclic" and hook.quantity == "lr" and not 0 < given["gamma"] <= 1:
        yield "gamma", f"gamma is {number(given['gamma'])}", "take one above 0 and up to 1"
    for name in ("cyclic_times", "div_factor", "final_div_factor"):
        if given.get(name) == 0 or (name in _COUNTS and given.get(name, 1) < 0):
            yield name, f"{name} is {number(given[name])}", "set it above 0"
