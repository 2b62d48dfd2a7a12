"""The trainer's keys: their defaults, and the releases that have them."""

import os
import re
from collections.abc import Collection
from typing import Any

from lrviz.config import Document, Node
from lrviz.trainers.ultralytics.config.releases import NEWEST, OLDEST, Release, Releases
from lrviz.words import find_intended_name


def split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The keys that set the curve, with their defaults.
DEFAULTS: dict[str, Any] = {
    "epochs": 100,
    "batch": 16,
    "nbs": 64,
    "optimizer": "auto",
    "lr0": 0.01,
    "lrf": 0.01,
    "cos_lr": False,
    "momentum": 0.937,
    "warmup_epochs": 3,
    "warmup_momentum": 0.8,
    "warmup_bias_lr": 0.1,
}
# The other keys that the curve can depend on, with their defaults.
SIZING_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("data", "device", "time")),
    "fraction": 1,
    "single_cls": False,
    "compile": False,
    "task": "detect",
}
ADAMS = ("Adam", "AdamW", "Adamax", "NAdam", "RAdam")
OPTIMIZERS = ("auto", "SGD", "MuSGD", "RMSProp", *ADAMS)

_ADDED = {
    Release(0, 110): "fraction profile",
    Release(0, 154): "freeze",
    Release(0, 164): "stream_buffer",
    Release(0, 218): "show_boxes",
    Release(0, 219): "save_frames",
    Release(0, 228): "time",
    Release(0, 229): "embed",
    Release(0, 233): "auto_augment erasing crop_fraction",
    Release(0, 235): "multi_scale",
    Release(1, 33): "bgr",
    Release(3, 0): "copy_paste_mode",
    Release(3, 119): "cutmix",
    Release(3, 196): "compile",
    Release(3, 226): "augmentations",
    Release(4, 0): "rle angle",
    Release(4, 8): "end2end",
    Release(4, 37): "cls_pw",
    Release(4, 77): "dis distill_model",
    Release(4, 80): "quantize",
    Release(4, 91): "cls_remap",
    Release(4, 104): "dlog dgrad dlam",
    Release(4, 105): "channels_last",
}
_DROPPED = {
    Release(0, 100): "image_weights fl_gamma",
    Release(0, 135): "v5loader",
    Release(0, 218): "boxes",
    Release(3, 38): "label_smoothing",
    Release(3, 105): "save_hybrid",
    Release(3, 108): "crop_fraction",
    Release(4, 80): "half int8",
    Release(4, 142): "end2end",
    Release(4, 164): "keras",
}
ADDED = {key: release for release, keys in _ADDED.items() for key in keys.split()}
DROPPED = {key: release for release, keys in _DROPPED.items() for key in keys.split()}
# The other dropped keys are still let through.
_REFUSED_ONCE_DROPPED = ("image_weights", "fl_gamma", "v5loader")
_FROM_THE_START = split_words("""
    task mode model data epochs patience batch imgsz save save_period cache device workers project
    name exist_ok pretrained optimizer verbose seed deterministic single_cls rect cos_lr resume amp
    close_mosaic overlap_mask mask_ratio dropout val split save_json conf iou max_det dnn plots
    source show save_txt save_conf save_crop show_labels show_conf vid_stride line_width visualize
    augment agnostic_nms classes retina_masks format optimize dynamic simplify opset workspace nms
    lr0 lrf momentum weight_decay warmup_epochs warmup_momentum warmup_bias_lr box cls dfl pose kobj
    nbs hsv_h hsv_s hsv_v degrees translate scale shear perspective flipud fliplr mosaic mixup
    copy_paste cfg tracker save_dir hide_labels hide_conf line_thickness
""")
KNOWN_KEYS = _FROM_THE_START | {*ADDED, *DROPPED}

# What other trainers call a key.
_SYNONYMS = {
    "lr0": "lr learning_rate base_lr init_lr initial_lr lro",
    "lrf": "final_lr lr_final min_lr lr1",
    "cos_lr": "cosine cosine_lr scheduler lr_scheduler",
    "epochs": "num_epochs max_epochs n_epochs",
    "batch": "batch_size batchsize bs",
    "imgsz": "img img_size imgsize image_size",
    "warmup_epochs": "warmup",
    "optimizer": "opt optim",
    "workers": "num_workers",
    "patience": "early_stopping",
    "device": "gpus devices",
}
_KEY_BY_SYNONYM = {other: key for key, others in _SYNONYMS.items() for other in others.split()}
# Renaming one of these is not enough: the trainer's own key needs another value.
SYNONYMS_WITH_OTHER_VALUES = split_words(
    "final_lr lr_final min_lr scheduler lr_scheduler warmup gpus early_stopping"
)

_FEWEST_KEYS_OF_FULL_LIST = 70  # every release has more, and few people write so many

TASKS = split_words("detect segment pose obb classify semantic depth")
_SHORT_TASKS = {"cls": "classify", "seg": "segment", "sem": "semantic"}
_PUBLISHED = re.compile(
    r"(yolo(e-)?v?\d+[a-z]?6?u?(-[a-z0-9]+)*|yolo_nas_[sml]|rtdetr-[lx]|FastSAM-[sx])\.pt"
)

# The data files that come with the trainer, and what is known of them without a download.
CLASS_COUNTS = {
    "coco": 80, "coco8": 80, "coco8-seg": 80, "coco128": 80, "coco128-seg": 80, "coco-pose": 1,
    "coco8-pose": 1, "dota8": 15, "DOTAv1": 15, "DOTAv1.5": 16, "VisDrone": 10, "VOC": 20,
    "xView": 60,
}  # fmt: skip
IMAGE_COUNTS = {
    "coco": 118_287, "coco8": 4, "coco8-seg": 4, "coco128": 128, "coco128-seg": 128,
    "coco8-pose": 4, "dota8": 4, "DOTAv1": 1411, "DOTAv1.5": 1411, "VisDrone": 6471, "VOC": 16_551,
}  # fmt: skip
SHIPPED_DATASETS = CLASS_COUNTS.keys() | split_words("""
    Argoverse DOTAv2 GlobalWheat2020 HomeObjects-3K ImageNet Objects365 SKU-110K TT100K ade20k lvis
    african-wildlife brain-tumor carparts-seg cityscapes cityscapes8 coco12-formats coco8-grayscale
    coco8-multispectral construction-ppe crack-seg dog-pose dota128 dota8-multispectral kitti
    hand-keypoints medical-pills open-images-v7 package-seg signature tiger-pose depth8 nyu-depth
    depth-arkitscenes depth-diode depth-hypersim depth-kitti depth-sunrgbd depth-tartanair
    depth-vkitti2
""")


def strip_yaml_suffix(name: str) -> str:
    return name.removesuffix(".yaml")


def is_yaml(name: object) -> bool:
    return isinstance(name, str) and name.endswith((".yaml", ".yml"))


def is_empty(value: object) -> bool:
    """Tell whether the trainer reads a value as None, which it does for the text "None" too."""
    return value is None or value == "None"


def read_resume(root: Node) -> Any:
    """Return a config's `resume`: True, a checkpoint's path, or a false value for a new run."""
    resume = root.get("resume")
    return None if is_empty(resume) else resume


def count_devices(device: object) -> int:
    """Count the devices in a value of `device`.

    `0,1`, `[0, 1]` and `cuda:0,1` are two. `cpu` and an empty value are one.
    """
    if not isinstance(device, str | list):
        return 1
    return max(1, len(re.findall(r"\d+", str(device))))


def is_published(model: str) -> bool:
    """Tell whether a file is named like the weights that the trainer downloads: yolo11n.pt."""
    return bool(_PUBLISHED.fullmatch(os.path.basename(model)))


def find_task(root: Node) -> str:
    """Return a config's task, such as "detect", or "" if it is not known.

    The model decides it, whatever the key `task` says, so the model's name is asked first.
    """
    name = os.path.basename(str(root.get("model")))
    if match := re.search(r"-(cls|seg|sem|depth|pose|obb)\b", name):
        suffix = match[1]
        return _SHORT_TASKS.get(suffix, suffix)
    if name.startswith("yolo") and is_published(name):
        return "detect"
    return str(root.get("task", ""))


def list_accepted_keys(release: Release) -> set[str]:
    """List the keys that a stock release lets through."""
    added_later = {key for key, added in ADDED.items() if added > release}
    refused = {key for key in _REFUSED_ONCE_DROPPED if DROPPED[key] <= release}
    return set(KNOWN_KEYS) - added_later - refused


def find_intended_key(name: str) -> str:
    """Return the trainer's key of which a name is a synonym or a typo, or "" if there is none."""
    by_synonym = _KEY_BY_SYNONYM.get(name.lower().replace("-", "_"))
    return by_synonym or find_intended_name(name, sorted(KNOWN_KEYS))


def is_written_by_run(document: Document) -> bool:
    """Tell whether the trainer itself wrote the file, as the args.yaml in a run's folder."""
    file = document.source.name
    keys = document.root.entries
    if file.endswith("args.yaml") and lists_every_key(keys):
        return True
    return "save_dir" in keys and is_yaml(file)


def lists_every_key(names: Collection[str]) -> bool:
    """Tell whether these are about all keys, as in a run's args.yaml or a copy of the defaults."""
    return len(KNOWN_KEYS.intersection(names)) >= _FEWEST_KEYS_OF_FULL_LIST


def infer_releases(keys: Collection[str]) -> Releases:
    """Infer the releases that a file was written for from the keys that it has.

    A key that it lacks is evidence only if the file lists every key.
    """
    if not lists_every_key(keys):
        oldest = max((ADDED.get(key, OLDEST) for key in keys), default=OLDEST)
        return Releases(oldest, NEWEST)
    versioned_keys = {key for key in keys if key in ADDED or key in DROPPED}

    def count_mismatches(candidates: Releases) -> int:
        return len(versioned_keys ^ _list_versioned_keys(candidates.last))

    changes = {*_ADDED, *_DROPPED} - {ADDED["augmentations"]}
    return min(Releases(OLDEST, NEWEST).split(changes), key=count_mismatches)


def _list_versioned_keys(release: Release) -> set[str]:
    """Of the keys that only some releases have, list those in this release's args.yaml."""
    keys = {key for key in (*ADDED, *DROPPED) if ADDED.get(key, OLDEST) <= release}
    keys -= {key for key, dropped in DROPPED.items() if dropped <= release}
    return keys - {"augmentations"}  # it is listed only where it is used
