"""What else in a config or its checkout bears on the schedule, or looks as if it did."""

import re

from lrviz.trainers.common import OtherCode, Reader, UnknownKey, UnusedKey
from lrviz.trainers.common.rules.kinds import changed_code
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.loading import unread_names
from lrviz.trainers.openmmlab.config.other_code import report_custom_hook
from lrviz.trainers.openmmlab.config.sections import check_arguments, is_set, misspelt, type_of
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

HOOK, _STEPPER = "default_hooks.param_scheduler", "ParamSchedulerHook"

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
    default = keys.root.find(HOOK)
    steppers = [] if default else [HOOK]
    of_mmyolo = []
    for section in ("default_hooks", "custom_hooks"):
        hooks = keys.root.find(section)
        for place, hook in hooks.entries.items() if hooks else ():
            key, name = f"{section}.{place}", type_of(hook)
            if mmyolo.find_stock_hook(traits, name):
                of_mmyolo.append(key)
                steppers.append(key)
            elif _steps(keys, traits, key, name) or (key == HOOK and hook.value is not None):
                steppers.append(key)
    if len(of_mmyolo) > 1:
        keys.report_unsupported(of_mmyolo[-1], "two hooks set the rate", "keep only one of them")
    elif len(steppers) > 1 and keys.root.get(SCHEDULERS):
        keys.report_uncertain(steppers[-1], f"a second {_STEPPER} may step each scheduler twice")
    return bool(steppers), mmyolo.read_hook(keys, of_mmyolo[0], traits) if of_mmyolo else None


def _steps(keys: Reader, traits: Traits, key: str, name: str) -> bool:
    """Whether a hook steps the schedulers as the stock one does. Reports what else it may do."""
    if name == _STEPPER:  # a child of MMYOLO's configs inherits the other hook's arguments
        check_arguments(keys, key, ["priority"])
    if name in ("", _STEPPER):
        return bool(name)
    own = traits.find_class(name, [_STEPPER])
    shown = shorten(name)
    replaces = key == HOOK or _STEPPER in (own.lineage if own else name)
    if replaces and own and not (own.sets_rate or "after_train_" in " ".join(own.methods)):
        return own.base == _STEPPER
    if replaces:
        remedy = "the log has the rates that it sets"
        keys.report_unsupported(key, f"the scheduler hook {shown} has rules of its own", remedy)
    elif name == "EarlyStoppingHook":
        keys.report_uncertain(key, f"{name} may end the run sooner")
    else:
        report_custom_hook(keys, key, name, own)
    return False


def find_other_code(keys: Reader, traits: Traits) -> None:
    """A runner of the config's own, and what the checkout's script does to the schedule's keys."""
    name = str(keys.root.get("runner_type", "Runner")).rpartition(".")[2]
    name = traits.training.runner_class or name
    own = traits.find_class(name, _RUNNERS)
    changed = list(filter(_RUNNER_STEPS.search, own.methods)) if own else []
    if own and changed:
        keys.note(OtherCode(f"it is for {name}"))
        keys.report(changed_code(f"{name} has its own {join_words(changed)}"))
    elif (own.base if own else name) not in _RUNNERS:
        keys.note(OtherCode(f"it is for {shorten(name)}"))
        keys.report_uncertain("runner_type", f"{shorten(name)} is taken to step as Runner does")
    if traits.lacks_runner:
        keys.note(OtherCode(f"{traits.script_name} has no Runner"))
        keys.report(changed_code(f"{traits.script_name} does not start MMEngine's Runner"))
    if popped := traits.setup.popped_names - {"type"}:
        taken = [key for key, _ in keys.root.walk() if short_key(key) in popped]
        keys.note(*(OtherCode("this checkout's script takes it out", [key]) for key in taken))


def find_dead_keys(keys: Reader, traits: Traits) -> None:
    for name, node in unread_names(keys):
        own = _LEFTOVERS.get(name, "")
        # A dumped config no longer shows that the wrapper was made from this variable.
        if name == "optimizer" and keys.root.get(name) == keys.root.get(own):
            continue
        is_section = name not in _TOP and isinstance(node.value, dict | list)
        meant = (_ALIASES.get(name) or misspelt(name, _TOP)) if is_section else ""
        if not (own or meant) or name in traits.training.keys_read:
            continue
        if own and is_set(keys, name):
            instead = f"only mmcv 1.x reads it: move what it says to {own}"
            if is_set(keys, own):
                instead = f"only mmcv 1.x reads it; this run follows {own}, so edit that instead"
            keys.note(UnusedKey(name, "in MMEngine", instead=instead, prunable=False))
        elif meant:
            keys.note(UnknownKey(name, meant))
    scaling = keys.root.find(SCALING)
    for name in scaling.entries if scaling else ():
        if name not in _SCALING and (meant := find_intended_name(name, _SCALING)):
            keys.note(UnknownKey(f"{SCALING}.{name}", f"{SCALING}.{meant}"))
