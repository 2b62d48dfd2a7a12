"""What else in a config or its checkout bears on the schedule, or looks as if it did."""

import re

from lrviz.findings import Proposal
from lrviz.trainers.common import Given, OtherCode, Reader, UnknownKey, UnusedKey, value_of
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.loading import list_unread_entries, may_be_inherited
from lrviz.trainers.openmmlab.config.optimizers import read_scale
from lrviz.trainers.openmmlab.config.other_code import report_custom_hook
from lrviz.trainers.openmmlab.config.sections import (
    find_intended_key,
    is_set,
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
    find_batch_key,
)
from lrviz.words import short_key, shorten

_SECTIONS = (LR_CONFIG, MOMENTUM_CONFIG, OPTIMIZER, RUNNER, SCALING)
_ALIASES = {"lr_cfg": LR_CONFIG, "lr_scheduler": LR_CONFIG, "momentum_cfg": MOMENTUM_CONFIG}


def asks_for_scaling(keys: Reader, script: MmcvScript) -> bool:
    """Tell whether auto_scale_lr will scale the rate. Note it if it is enabled in vain."""
    enable_key = f"{SCALING}.enable"
    base_batch_key = f"{SCALING}.base_batch_size"
    if script.scales is False:
        # A script that scales in its own way has edited the rate already.
        if keys.root.get(enable_key) is True and SCALING not in script.traits.training.keys_read:
            reason = f"in {script.title or 'this run'}, whose train script never scales the rate"
            keys.note(UnusedKey(SCALING, reason, "", "scale optimizer.lr yourself", prunable=False))
        return False
    if not read_section(keys, SCALING, required=False):
        return False
    if not read_switch(keys, enable_key, default=False):
        return False
    if not is_set(keys, base_batch_key) and not may_be_inherited(keys, base_batch_key):
        instead = "add base_batch_size, the total batch that lr was chosen for"
        keys.note(UnusedKey(enable_key, "without base_batch_size", instead=instead))
        return False
    return True


def read_scaling(keys: Reader, script: MmcvScript, lr: float, batch: Given[int] | None) -> float:
    """Return the factor by which auto_scale_lr multiplies `lr` at this total batch.

    The curve is marked as uncertain if the script may not scale at all.
    """
    scale = read_scale(keys, lr, value_of(batch))
    if scale != 1 and script.scales is None:
        message = "MMDetection's train script scales the rate, as drawn, and others do not"
        keys.report_uncertain(
            f"{SCALING}.enable", message, "pass --trainer-version mmdet or mmrotate"
        )
    return scale


def check_surroundings(keys: Reader, script: MmcvScript) -> None:
    """Report the other code, hooks and unused keys that bear on the schedule, or seem to."""
    _note_popped_keys(keys, script.traits)
    _check_accumulation(keys, script.traits)
    _check_custom_hooks(keys, script)
    _note_unused_batch_keys(keys, script.traits)
    _note_unused_keys(keys, script)
    _note_misnamed_keys(keys, script)


def _check_accumulation(keys: Reader, traits: Traits) -> None:
    """Report cumulative_iters where optimizer_config lacks the type of hook that takes it."""
    type_key = "optimizer_config.type"
    hook = "GradientCumulativeOptimizerHook"
    is_untyped = keys.root.find(ACCUMULATION) and not keys.root.find(type_key)
    if is_untyped and not keys.tree.partial and not traits.setup.accumulates:
        message = "OptimizerHook takes no cumulative_iters"
        proposal = Proposal({type_key: hook})
        keys.reject(ACCUMULATION, message, f"add type='{hook}'", blocks=False, proposal=proposal)


def _check_custom_hooks(keys: Reader, script: MmcvScript) -> None:
    """Report each hook in custom_hooks that sets the schedule, or may change it."""
    hooks = keys.root.find("custom_hooks")
    if hooks is None:
        return
    for index, hook in hooks.entries.items():
        key = f"custom_hooks.{index}"
        name = shorten(type_of(hook))
        hook_class = script.traits.find_class(name)
        lineage = " ".join(hook_class.lineage) if hook_class else name
        if re.search(r"(Lr|Momentum)UpdaterHook\b", lineage):
            keys.report_unsupported(key, f"{name} sets the schedule from custom_hooks")
        else:
            report_custom_hook(keys, key, name, hook_class)


def _note_popped_keys(keys: Reader, traits: Traits) -> None:
    """Note the schedule's keys that the checkout's script may take out with `pop`."""
    for name in traits.setup.popped_names - {"type"}:
        taken = [f"{section}.{name}" for section in (OPTIMIZER, LR_CONFIG, MOMENTUM_CONFIG, RUNNER)]
        if any(map(keys.root.find, taken)):
            keys.note(OtherCode(f"this checkout takes {name} out", taken))


def _note_unused_batch_keys(keys: Reader, traits: Traits) -> None:
    """Note the keys in `data` that look as if they set the batch, and do not.

    That section takes any key in silence.
    """
    key = find_batch_key(keys.root)
    batch = keys.root.get(key)
    if key != BATCH and keys.root.get(BATCH, batch) != batch:
        reason = f"beside {short_key(key)}"
        instead = f"set {short_key(key)}"
        keys.note(UnusedKey(BATCH, reason, key, instead, prunable=False))
    data = keys.root.find("data")
    if data is None:
        return
    for name in data.entries:
        is_typo = find_intended_key(name, [short_key(key)])
        is_foreign = name == "batch_size" and keys.root.find(key)
        if (is_typo or is_foreign) and not traits.reads("data", name):
            keys.note(UnknownKey(f"data.{name}", key))


def _note_unused_keys(keys: Reader, script: MmcvScript) -> None:
    """Note MMEngine's keys, and the sections that this script never passes on, as unused."""
    for key, mmcv_key in NEWER_KEYS.items():
        if is_set(keys, key) and key not in keys.tree.document.names_read:
            instead = f"it is MMEngine's; write the same in {mmcv_key}, and delete it"
            keys.note(UnusedKey(key, "in mmcv 1.x", instead=instead, prunable=False))
    if not script.reads_runner and keys.root.get(EPOCHS) != keys.root.get(TOTAL):
        keys.note(UnusedKey(RUNNER, f"in {script.title}", "", f"set {TOTAL}", prunable=False))
    if not script.reads_momentum and is_set(keys, MOMENTUM_CONFIG):
        keys.note(UnusedKey(MOMENTUM_CONFIG, f"in {script.title}"))


def _note_misnamed_keys(keys: Reader, script: MmcvScript) -> None:
    """Note the top-level keys that seem to be meant for the run's length or a known section."""
    length_key = EPOCHS if script.reads_runner and keys.root.find(RUNNER) else TOTAL
    for name, node in list_unread_entries(keys):
        # The command's reader reports a key that only the command has added.
        is_bare_length = name == "max_epochs" and keys.tree.document.root.find(name)
        if is_bare_length and node.value != keys.root.get(length_key, node.value):
            keys.note(UnknownKey(name, length_key))
        elif isinstance(node.value, dict):
            intended = _ALIASES.get(name) or find_intended_key(name, _SECTIONS)
            if intended:
                keys.note(UnknownKey(name, intended))
