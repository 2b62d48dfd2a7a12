"""What else in a config bears on its schedule, or looks as if it did."""

from __future__ import annotations

import re

from lrviz.errors import LrvizError
from lrviz.trainers.common import Ignored, Remark, Stranger, Term
from lrviz.trainers.openmmlab.mmcv.vocabulary import (
    LR_CONFIG,
    MMROTATE_DATASETS,
    MOMENTUM_CONFIG,
    NEWER_KEYS,
    SCALING,
    dataset_of,
)
from lrviz.trainers.openmmlab.run import OpenMMLabRun
from lrviz.trainers.openmmlab.sections import is_set, misspelt, read_section, read_switch, type_of
from lrviz.words import quoted, shortened

MMROTATE, MMDET = "mmrotate", "mmdet"
SCRIPTS = {MMROTATE: "MMRotate 0.3.4", MMDET: "MMDetection 2.28"}
_ROTATED = "Rotated|Oriented|GlidingVertex|R3Det|ReDet|RoITransformer|S2ANet"
_MMDET_DATASETS = "Cityscapes|Coco|DeepFashion|LVIS|Objects365|OpenImages|VOC|WIDERFace"
_TOP = (LR_CONFIG, MOMENTUM_CONFIG, "optimizer", "runner", SCALING)
_ALIASES = {"lr_cfg": LR_CONFIG, "lr_scheduler": LR_CONFIG, "momentum_cfg": MOMENTUM_CONFIG}


def script_of(run: OpenMMLabRun) -> str:
    """Whose train script starts the runner. Empty if nothing shows it."""
    if given := run.options.trainer_version:
        if given.lower() not in SCRIPTS:
            message = f"--trainer-version takes {MMROTATE} or {MMDET} here, not {quoted(given)}"
            raise LrvizError(message, "it names the train script; the runner is mmcv 1.7's")
        return given.lower()
    dataset, model = dataset_of(run.root), type_of(run.root.find("model"))
    if dataset in MMROTATE_DATASETS or re.match(_ROTATED, model) or run.root.find("angle_version"):
        return MMROTATE
    return MMDET if re.match(_MMDET_DATASETS, dataset) else ""


def asks_for_scaling(run: OpenMMLabRun, script: str) -> bool:
    enable, key = f"{SCALING}.enable", f"{SCALING}.base_batch_size"
    if script == MMROTATE:
        if run.root.get(enable) is True:
            reason = f"in {SCRIPTS[script]}, whose train script never scales the rate"
            run.ignore_others(SCALING, reason, "scale optimizer.lr yourself")
        return False
    if not (read_section(run, SCALING, required=False) and read_switch(run, enable, False)):
        return False
    if not is_set(run, key) and not run.document.may_inherit(key):
        instead = "add base_batch_size, the total batch that lr was chosen for"
        run.ignored.append(Ignored(enable, "without base_batch_size", instead=instead))
        return False
    return True


def read_scale(run: OpenMMLabRun, script: str, batch: Term | None) -> float:
    scale = run.read_scale(batch.value if batch else None)
    if scale != 1 and not script:
        message = "MMDetection's train script scales the rate, as drawn, and MMRotate's does not"
        remedy = f"pass --trainer-version {MMDET} or {MMROTATE}"
        run.doubts.append(Remark(f"{SCALING}.enable", message, remedy))
    return scale


def find_other_hooks(run: OpenMMLabRun) -> None:
    hooks = run.root.find("custom_hooks")
    for index, hook in hooks.entries.items() if hooks else ():
        name, key = shortened(type_of(hook)), f"custom_hooks.{index}"
        if re.search("(Lr|Momentum)UpdaterHook$", name):
            run.obstacles.append(Remark(key, f"{name} sets the schedule from custom_hooks"))
        elif re.search("Lr|LR|LearningRate|Scheduler", name):
            run.doubts.append(Remark(key, f"{name} may change the rate"))


def find_dead_keys(run: OpenMMLabRun) -> None:
    for key, own in NEWER_KEYS.items():
        if is_set(run, key) and key not in run.document.names_read:
            instead = f"it is MMEngine's; write the same in {own}, and delete it"
            run.ignore_others(key, "in mmcv 1.x", instead)
    for name, node in run.unread_names():
        if name == "max_epochs" and node.value != run.root.get("runner.max_epochs", node.value):
            run.strangers.append(Stranger(name, "runner.max_epochs"))
        elif isinstance(node.value, dict) and (meant := _ALIASES.get(name) or misspelt(name, _TOP)):
            run.strangers.append(Stranger(name, meant))
