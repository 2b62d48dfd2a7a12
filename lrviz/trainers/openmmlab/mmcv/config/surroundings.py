"""What else in a config or its checkout bears on the schedule, or looks as if it did."""

import re

from lrviz.findings import Proposal
from lrviz.trainers.common import Given, OtherCode, Reader, UnknownKey, UnusedKey, value_of
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.loading import may_be_inherited, unread_names
from lrviz.trainers.openmmlab.config.optimizers import read_scale
from lrviz.trainers.openmmlab.config.other_code import report_custom_hook
from lrviz.trainers.openmmlab.config.sections import (
    is_set,
    misspelt,
    read_section,
    read_switch,
    type_of,
)
from lrviz.trainers.openmmlab.mmcv.config.scripts import MmcvScript
from lrviz.trainers.openmmlab.mmcv.vocabulary import (
    ACCUMULATION,
    BATCH,
    EPOCHS,
    LR_CONFIG,
    MOMENTUM_CONFIG,
    NEWER_KEYS,
    OPTIMIZER,
    RUNNER,
    SCALING,
    TOTAL,
    batch_key,
)
from lrviz.words import short_key, shorten

_TOP = (LR_CONFIG, MOMENTUM_CONFIG, OPTIMIZER, RUNNER, SCALING)
_ALIASES = {"lr_cfg": LR_CONFIG, "lr_scheduler": LR_CONFIG, "momentum_cfg": MOMENTUM_CONFIG}


def asks_for_scaling(keys: Reader, script: MmcvScript) -> bool:
    enable, key = f"{SCALING}.enable", f"{SCALING}.base_batch_size"
    if script.scales is False:
        # A script that scales in its own way has edited the rate already.
        if keys.root.get(enable) is True and SCALING not in script.traits.training.keys_read:
            reason = f"in {script.title or 'this run'}, whose train script never scales the rate"
            keys.note(UnusedKey(SCALING, reason, "", "scale optimizer.lr yourself", prunable=False))
        return False
    if not (read_section(keys, SCALING, required=False) and read_switch(keys, enable, False)):
        return False
    if not is_set(keys, key) and not may_be_inherited(keys, key):
        instead = "add base_batch_size, the total batch that lr was chosen for"
        keys.note(UnusedKey(enable, "without base_batch_size", instead=instead))
        return False
    return True


def read_scaling(keys: Reader, script: MmcvScript, lr: float, batch: Given[int] | None) -> float:
    scale = read_scale(keys, lr, value_of(batch))
    if scale != 1 and script.scales is None:
        message = "MMDetection's train script scales the rate, as drawn, and others do not"
        keys.report_uncertain(
            f"{SCALING}.enable", message, "pass --trainer-version mmdet or mmrotate"
        )
    return scale


def check(keys: Reader, script: MmcvScript) -> None:
    _find_other_code(keys, script.traits)
    _check_accumulation(keys, script.traits)
    _find_other_hooks(keys, script)
    _find_dead_batches(keys, script.traits)
    _find_dead_keys(keys, script)


def _check_accumulation(keys: Reader, traits: Traits) -> None:
    kind, hook = "optimizer_config.type", "GradientCumulativeOptimizerHook"
    is_untyped = keys.root.find(ACCUMULATION) and not keys.root.find(kind)
    if is_untyped and not keys.tree.partial and not traits.setup.accumulates:
        message, change = "OptimizerHook takes no cumulative_iters", Proposal({kind: hook})
        keys.reject(ACCUMULATION, message, f"add type='{hook}'", blocks=False, proposal=change)


def _find_other_hooks(keys: Reader, script: MmcvScript) -> None:
    hooks = keys.root.find("custom_hooks")
    for index, hook in hooks.entries.items() if hooks else ():
        name, key = shorten(type_of(hook)), f"custom_hooks.{index}"
        own = script.traits.find_class(name)
        if re.search(r"(Lr|Momentum)UpdaterHook\b", " ".join(own.lineage) if own else name):
            keys.report_unsupported(key, f"{name} sets the schedule from custom_hooks")
        else:
            report_custom_hook(keys, key, name, own)


def _find_other_code(keys: Reader, traits: Traits) -> None:
    """Where the checkout's script takes keys out of a section."""
    for name in traits.setup.popped_names - {"type"}:
        taken = [f"{section}.{name}" for section in (OPTIMIZER, LR_CONFIG, MOMENTUM_CONFIG, RUNNER)]
        if any(map(keys.root.find, taken)):
            keys.note(OtherCode(f"this checkout takes {name} out", taken))


def _find_dead_batches(keys: Reader, traits: Traits) -> None:
    """`data` takes any key without a word."""
    data, key = keys.root.find("data"), batch_key(keys.root)
    if key != BATCH and keys.root.get(BATCH, keys.root.get(key)) != keys.root.get(key):
        reason, instead = f"beside {short_key(key)}", f"set {short_key(key)}"
        keys.note(UnusedKey(BATCH, reason, key, instead, prunable=False))
    for name in data.entries if data else ():
        is_alike = misspelt(name, [short_key(key)]) or (
            name == "batch_size" and keys.root.find(key)
        )
        if is_alike and not traits.reads("data", name):
            keys.note(UnknownKey(f"data.{name}", key))


def _find_dead_keys(keys: Reader, script: MmcvScript) -> None:
    for key, own in NEWER_KEYS.items():
        if is_set(keys, key) and key not in keys.tree.document.names_read:
            instead = f"it is MMEngine's; write the same in {own}, and delete it"
            keys.note(UnusedKey(key, "in mmcv 1.x", instead=instead, prunable=False))
    if not script.reads_runner and keys.root.get(EPOCHS) != keys.root.get(TOTAL):
        keys.note(UnusedKey(RUNNER, f"in {script.title}", "", f"set {TOTAL}", prunable=False))
    if not script.reads_momentum and is_set(keys, MOMENTUM_CONFIG):
        keys.note(UnusedKey(MOMENTUM_CONFIG, f"in {script.title}"))
    length = EPOCHS if script.reads_runner and keys.root.find(RUNNER) else TOTAL
    for name, node in unread_names(keys):
        is_written = keys.tree.document.root.find(name)  # else the command's reader reports it
        if name == "max_epochs" and is_written and node.value != keys.root.get(length, node.value):
            keys.note(UnknownKey(name, length))
        elif isinstance(node.value, dict) and (meant := _ALIASES.get(name) or misspelt(name, _TOP)):
            keys.note(UnknownKey(name, meant))
