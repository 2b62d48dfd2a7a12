"""What else in a config bears on its schedule, or looks as if it did."""

from __future__ import annotations

import re

from lrviz.trainers.common import Reader, UnknownKey, UnusedKey
from lrviz.trainers.openmmlab.loading import unread_names
from lrviz.trainers.openmmlab.sections import is_set, misspelt, type_of
from lrviz.words import nearest, shortened

HOOK = "default_hooks.param_scheduler"

# The keys of mmcv 1.x, and where MMEngine has the same.
_LEFTOVERS = {
    "lr_config": "param_scheduler",
    "momentum_config": "param_scheduler",
    "optimizer": "optim_wrapper.optimizer",
    "optimizer_config": "optim_wrapper.clip_grad",
    "runner": "train_cfg",
    "total_epochs": "train_cfg.max_epochs",
    "data": "train_dataloader",
    "resume_from": "load_from, with resume=True",
}
_TOP = ("param_scheduler", "optim_wrapper", "train_cfg", "auto_scale_lr")
_ALIASES = {"lr_scheduler": "param_scheduler", "optimizer_wrapper": "optim_wrapper"}
_SCALING = ("enable", "base_batch_size")


def read_hooks(keys: Reader) -> bool:
    """Whether any hook steps the schedulers."""
    hook, customs = keys.root.find(HOOK), keys.root.find("custom_hooks")
    custom = (
        {f"custom_hooks.{i}": type_of(n) for i, n in customs.entries.items()} if customs else {}
    )
    if (name := type_of(hook)) not in ("", "ParamSchedulerHook"):
        keys.decline(HOOK, f"{shortened(name)} sets the rate by rules of its own")
    for key, name in custom.items():
        if re.search("Lr|LR|LearningRate|(?<!^Param)Scheduler", name):
            keys.doubt(key, f"{shortened(name)} may change the rate")
        elif name == "EarlyStoppingHook":
            keys.doubt(key, f"{name} may end the run sooner")
    if keys.root.get("runner_type", "Runner") != "Runner":
        keys.doubt("runner_type", "this runner is taken to step as Runner does")
    return not hook or hook.value is not None or "ParamSchedulerHook" in custom.values()


def find_dead_keys(keys: Reader) -> None:
    for name, node in unread_names(keys):
        # A dumped config no longer shows that the wrapper was made from this variable.
        if name == "optimizer" and keys.root.get(name) == keys.root.get(_LEFTOVERS[name]):
            continue
        if name in _LEFTOVERS and is_set(keys, name):
            own = _LEFTOVERS[name]
            instead = f"only mmcv 1.x reads it: move what it says to {own}"
            if is_set(keys, own):
                instead = f"only mmcv 1.x reads it, and this run follows {own}: edit that instead"
            keys.note(UnusedKey(name, "in MMEngine", instead=instead, prunable=False))
        elif name not in _TOP and isinstance(node.value, dict | list):
            meant = _ALIASES.get(name) or misspelt(name, _TOP)
            if meant:
                keys.note(UnknownKey(name, meant))
    scaling = keys.root.find("auto_scale_lr")
    for name in scaling.entries if scaling else ():
        if name not in _SCALING and (meant := nearest(name, _SCALING)):
            keys.note(UnknownKey(f"auto_scale_lr.{name}", f"auto_scale_lr.{meant}"))
