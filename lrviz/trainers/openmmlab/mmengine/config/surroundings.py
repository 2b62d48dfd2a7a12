"""What else in a config or its checkout bears on the schedule, or looks as if it did."""

import re

from lrviz.trainers.common import OtherCode, Reader, UnknownKey, UnusedKey
from lrviz.trainers.common.rules.kinds import report_changed_code
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.loading import list_unread_entries
from lrviz.trainers.openmmlab.config.other_code import report_custom_hook
from lrviz.trainers.openmmlab.config.sections import (
    check_arguments,
    find_intended_key,
    is_set,
    type_of,
)
from lrviz.trainers.openmmlab.mmengine.config import mmyolo
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    EPOCHS,
    LOADER,
    LOOP,
    OPTIMIZER,
    SCALING,
    SCHEDULERS,
    WRAPPER,
    YoloHook,
)
from lrviz.words import find_intended_name, join_words, short_key, shorten

HOOK = "default_hooks.param_scheduler"
_STEPPER = "ParamSchedulerHook"

# The keys of mmcv 1.x, and where MMEngine has the same.
_LEFTOVERS = {
    "lr_config": SCHEDULERS,
    "momentum_config": SCHEDULERS,
    "optimizer": OPTIMIZER,
    "optimizer_config": f"{WRAPPER}.clip_grad",
    "runner": LOOP,
    "total_epochs": EPOCHS,
    "data": LOADER,
    "resume_from": "load_from, with resume=True",
}
_TOP = (SCHEDULERS, WRAPPER, LOOP, SCALING)
_ALIASES = {"lr_scheduler": SCHEDULERS, "optimizer_wrapper": WRAPPER}
_SCALING = ("enable", "base_batch_size")
_RUNNERS = ("Runner", "FlexibleRunner")
_RUNNER_STEPS = re.compile(r"train$|scale_lr|resume|param_scheduler|build_(train_loop|dataloader)")


def read_hooks(keys: Reader, traits: Traits) -> tuple[bool, YoloHook | None]:
    """Tell whether any hook steps the schedulers, and read MMYOLO's if the config has one."""
    stepping_keys = [] if keys.root.find(HOOK) else [HOOK]  # Runner adds the stock hook
    mmyolo_keys = []
    for section in ("default_hooks", "custom_hooks"):
        hooks = keys.root.find(section)
        if not hooks:
            continue
        for place, hook in hooks.entries.items():
            key = f"{section}.{place}"
            name = type_of(hook)
            if mmyolo.find_stock_hook(traits, name):
                mmyolo_keys.append(key)
                stepping_keys.append(key)
            elif _check_hook(keys, traits, key, name) or (key == HOOK and hook.value is not None):
                stepping_keys.append(key)
    if len(mmyolo_keys) > 1:
        keys.report_unsupported(mmyolo_keys[-1], "two hooks set the rate", "keep only one of them")
    elif len(stepping_keys) > 1 and keys.root.get(SCHEDULERS):
        message = f"a second {_STEPPER} may step each scheduler twice"
        keys.report_uncertain(stepping_keys[-1], message)
    yolo_hook = mmyolo.read_hook(keys, mmyolo_keys[0], traits) if mmyolo_keys else None
    return bool(stepping_keys), yolo_hook


def _check_hook(keys: Reader, traits: Traits, key: str, name: str) -> bool:
    """Tell whether a hook steps the schedulers as the stock one does, and report other effects."""
    if not name:
        return False
    if name == _STEPPER:
        # A child of MMYOLO's configs inherits the other hook's arguments.
        check_arguments(keys, key, ["priority"])
        return True
    definition = traits.find_class(name, [_STEPPER])
    replaces_stock = key == HOOK or _STEPPER in (definition.lineage if definition else name)
    if replaces_stock and definition:
        acts_in_training = any("after_train_" in method for method in definition.methods)
        if not (definition.sets_rate or acts_in_training):
            return definition.base == _STEPPER
    if replaces_stock:
        message = f"the scheduler hook {shorten(name)} has its own formula"
        keys.report_unsupported(key, message, "to see its rates, run lrviz plot on the run's log")
    elif name == "EarlyStoppingHook":
        keys.report_uncertain(key, f"{name} may end the run sooner")
    else:
        report_custom_hook(keys, key, name, definition)
    return False


def find_other_code(keys: Reader, traits: Traits) -> None:
    """Note the evidence that the config is not run by MMEngine's stock Runner and script."""
    name = str(keys.root.get("runner_type", "Runner")).rpartition(".")[2]
    name = traits.training.runner_class or name
    definition = traits.find_class(name, _RUNNERS)
    changed_methods = list(filter(_RUNNER_STEPS.search, definition.methods)) if definition else []
    stock_class = definition.base if definition else name
    if changed_methods:
        keys.note(OtherCode(f"it is for {name}"))
        keys.report(report_changed_code(f"{name} has its own {join_words(changed_methods)}"))
    elif stock_class not in _RUNNERS:
        keys.note(OtherCode(f"it is for {shorten(name)}"))
        keys.report_uncertain(
            "runner_type", f"lrviz assumes that {shorten(name)} steps as Runner does"
        )
    if traits.lacks_runner:
        keys.note(OtherCode(f"{traits.script_name} has no Runner"))
        keys.report(report_changed_code(f"{traits.script_name} does not start MMEngine's Runner"))
    if popped_names := traits.setup.popped_names - {"type"}:
        for key, _ in keys.root.walk():
            if short_key(key) in popped_names:
                keys.note(OtherCode("this checkout's script takes it out", [key]))


def find_dead_keys(keys: Reader, traits: Traits) -> None:
    """Note the keys that MMEngine never reads: leftovers of mmcv 1.x, and typos of its own."""
    for name, node in list_unread_entries(keys):
        successor = _LEFTOVERS.get(name, "")
        # A dumped config no longer shows that the wrapper was made from this variable.
        if name == "optimizer" and keys.root.get(name) == keys.root.get(successor):
            continue
        intended = ""
        if name not in _TOP and isinstance(node.value, dict | list):
            intended = _ALIASES.get(name) or find_intended_key(name, _TOP)
        if not (successor or intended) or name in traits.training.keys_read:
            continue
        if successor and is_set(keys, name):
            _note_leftover(keys, name, successor)
        elif intended:
            keys.note(UnknownKey(name, intended))
    scaling = keys.root.find(SCALING)
    for name in scaling.entries if scaling else ():
        if name not in _SCALING and (intended := find_intended_name(name, _SCALING)):
            keys.note(UnknownKey(f"{SCALING}.{name}", f"{SCALING}.{intended}"))


def _note_leftover(keys: Reader, key: str, successor: str) -> None:
    """Note a key of mmcv 1.x as unused, and point to the key that does its job in MMEngine."""
    remedy = f"only mmcv 1.x reads it: move its settings to {successor}"
    if is_set(keys, successor):
        remedy = f"only mmcv 1.x reads it; this run follows {successor}, so edit that instead"
    keys.note(UnusedKey(key, "in MMEngine", instead=remedy, prunable=False))
