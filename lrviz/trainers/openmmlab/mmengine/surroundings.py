"""What else in a config bears on its schedule, or looks as if it did."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from lrviz.trainers.common import Remark, Stranger, nearest
from lrviz.trainers.openmmlab.sections import is_set, misspelt, type_of
from lrviz.words import shortened

if TYPE_CHECKING:
    from lrviz.trainers.openmmlab.mmengine.run import MMEngineRun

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


def read(run: MMEngineRun) -> None:
    _read_hooks(run)
    _find_dead_keys(run)


def _read_hooks(run: MMEngineRun) -> None:
    hook, customs = run.root.find(HOOK), run.root.find("custom_hooks")
    custom = (
        {f"custom_hooks.{i}": type_of(n) for i, n in customs.entries.items()} if customs else {}
    )
    if hook and hook.value is None:
        run.is_stepped = "ParamSchedulerHook" in custom.values()
    elif hook and (name := type_of(hook)) not in ("", "ParamSchedulerHook"):
        run.obstacles.append(Remark(HOOK, f"{shortened(name)} sets the rate by rules of its own"))
    for key, name in custom.items():
        if re.search("Lr|LR|LearningRate|(?<!^Param)Scheduler", name):
            run.doubts.append(Remark(key, f"{shortened(name)} may change the rate"))
        elif name == "EarlyStoppingHook":
            run.doubts.append(Remark(key, f"{name} may end the run sooner"))
    if run.root.get("runner_type", "Runner") != "Runner":
        run.doubts.append(Remark("runner_type", "this runner is taken to step as Runner does"))


def _find_dead_keys(run: MMEngineRun) -> None:
    for name, node in run.unread_names():
        # A dumped config no longer shows that the wrapper was made from this variable.
        if name == "optimizer" and run.root.get(name) == run.root.get(_LEFTOVERS[name]):
            continue
        if name in _LEFTOVERS and is_set(run, name):
            instead = f"only mmcv 1.x reads it: move what it says to {_LEFTOVERS[name]}"
            run.ignore_others(name, "in MMEngine", instead)
        elif name not in _TOP and isinstance(node.value, dict | list):
            meant = _ALIASES.get(name) or misspelt(name, _TOP)
            if meant:
                run.strangers.append(Stranger(name, meant))
    scaling = run.root.find("auto_scale_lr")
    for name in scaling.entries if scaling else ():
        if name not in _SCALING and (meant := nearest(name, _SCALING)):
            run.strangers.append(Stranger(f"auto_scale_lr.{name}", f"auto_scale_lr.{meant}"))
