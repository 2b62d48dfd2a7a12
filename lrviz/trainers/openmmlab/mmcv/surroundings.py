"""What else in a config bears on its schedule, or looks as if it did."""

from __future__ import annotations

import re

from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Reader, UnknownKey, UnusedKey, value_of
from lrviz.trainers.openmmlab.loading import may_be_inherited, unread_names
from lrviz.trainers.openmmlab.mmcv.vocabulary import (
    EPOCHS,
    LR_CONFIG,
    MMROTATE_DATASETS,
    MOMENTUM_CONFIG,
    NEWER_KEYS,
    SCALING,
    dataset_of,
)
from lrviz.trainers.openmmlab.optimizers import read_scale
from lrviz.trainers.openmmlab.sections import is_set, misspelt, read_section, read_switch, type_of
from lrviz.words import quoted, shortened

MMROTATE, MMDET = "mmrotate", "mmdet"
SCRIPTS = {MMROTATE: "MMRotate 0.3.4", MMDET: "MMDetection 2.28"}
_ROTATED = "Rotated|Oriented|GlidingVertex|R3Det|ReDet|RoITransformer|S2ANet"
_MMDET_DATASETS = "Cityscapes|Coco|DeepFashion|LVIS|Objects365|OpenImages|VOC|WIDERFace"
_TOP = (LR_CONFIG, MOMENTUM_CONFIG, "optimizer", "runner", SCALING)
_ALIASES = {"lr_cfg": LR_CONFIG, "lr_scheduler": LR_CONFIG, "momentum_cfg": MOMENTUM_CONFIG}


def script_of(keys: Reader, launch: Launch) -> str:
    """Whose train script starts the runner. Empty if nothing shows it."""
    if given := value_of(launch.trainer_version):
        if given.lower() not in SCRIPTS:
            message = f"--trainer-version takes {MMROTATE} or {MMDET} here, not {quoted(given)}"
            raise LrvizError(message, "it names the train script; the runner is mmcv 1.7's")
        return given.lower()
    dataset, model = dataset_of(keys.root), type_of(keys.root.find("model"))
    if dataset in MMROTATE_DATASETS or re.match(_ROTATED, model) or keys.root.find("angle_version"):
        return MMROTATE
    return MMDET if re.match(_MMDET_DATASETS, dataset) else ""


def asks_for_scaling(keys: Reader, script: str) -> bool:
    enable, key = f"{SCALING}.enable", f"{SCALING}.base_batch_size"
    if script == MMROTATE:
        if keys.root.get(enable) is True:
            reason = f"in {SCRIPTS[script]}, whose train script never scales the rate"
            keys.note(UnusedKey(SCALING, reason, "", "scale optimizer.lr yourself", prunable=False))
        return False
    if not (read_section(keys, SCALING, required=False) and read_switch(keys, enable, False)):
        return False
    if not is_set(keys, key) and not may_be_inherited(keys, key):
        instead = "add base_batch_size, the total batch that lr was chosen for"
        keys.note(UnusedKey(enable, "without base_batch_size", instead=instead))
        return False
    return True


def read_scaling(keys: Reader, script: str, lr: float, batch: int | None) -> float:
    scale = read_scale(keys, lr, batch)
    if scale != 1 and not script:
        message = "MMDetection's train script scales the rate, as drawn, and MMRotate's does not"
        keys.doubt(f"{SCALING}.enable", message, f"pass --trainer-version {MMDET} or {MMROTATE}")
    return scale


def find_other_hooks(keys: Reader) -> None:
    hooks = keys.root.find("custom_hooks")
    for index, hook in hooks.entries.items() if hooks else ():
        name, key = shortened(type_of(hook)), f"custom_hooks.{index}"
        if re.search("(Lr|Momentum)UpdaterHook$", name):
            keys.decline(key, f"{name} sets the schedule from custom_hooks")
        elif re.search("Lr|LR|LearningRate|Scheduler", name):
            keys.doubt(key, f"{name} may change the rate")


def find_dead_keys(keys: Reader) -> None:
    for key, own in NEWER_KEYS.items():
        if is_set(keys, key) and key not in keys.tree.document.names_read:
            instead = f"it is MMEngine's; write the same in {own}, and delete it"
            keys.note(UnusedKey(key, "in mmcv 1.x", instead=instead, prunable=False))
    for name, node in unread_names(keys):
        if name == "max_epochs" and node.value != keys.root.get(EPOCHS, node.value):
            keys.note(UnknownKey(name, EPOCHS))
        elif isinstance(node.value, dict) and (meant := _ALIASES.get(name) or misspelt(name, _TOP)):
            keys.note(UnknownKey(name, meant))
