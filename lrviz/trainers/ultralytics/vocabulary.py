"""The trainer's keys: their defaults, and the releases that have them."""

import os
import re
from collections.abc import Collection
from typing import Any

from lrviz.config import Document, Node
from lrviz.trainers.ultralytics.config.releases import NEWEST, OLDEST, Release, Releases
from lrviz.words import find_intended_name


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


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
SIZING: dict[str, Any] = {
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
_FROM_THE_START = words("""
    task mode model data epochs patience batch imgsz save save_period cache device workers project
    name exist_ok pretrained optimizer verbose seed deterministic single_cls rect cos_lr resume amp
    close_mosaic overlap_mask mask_ratio dropout val split save_json conf iou max_det dnn plots
    source show save_txt save_conf save_crop show_labels show_conf vid_stride line_width visualize
    augment agnostic_nms classes retina_masks format optimize dynamic simplify opset workspace nms
    lr0 lrf momentum weight_decay warmup_epochs warmup_momentum warmup_bias_lr box cls dfl pose kobj
    nbs hsv_h hsv_s hsv_v degrees translate scale shear perspective flipud fliplr mosaic mixup
    copy_paste cfg tracker save_dir hide_labels hide_conf line_thickness
""")
KNOWN = _FROM_THE_START | {*ADDED, *DROPPED}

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
_MEANT = {other: key for key, others in _SYNONYMS.items() for other in others.split()}
# Those whose value would be another one too.
OTHER_VALUES = words("final_lr lr_final min_lr scheduler lr_scheduler warmup gpus early_stopping")

_COMPLETE = 70  # keys: every release has more, and few people write so many

TASKS = words("detect segment pose obb classify semantic depth")
_SHORT_TASKS = {"cls": "classify", "seg": "segment", "sem": "semantic"}
_PUBLISHED = re.compile(
    r"(yolo(e-)?v?\d+[a-z]?6?u?(-[a-z0-9]+)*|yolo_nas_[sml]|rtdetr-[lx]|FastSAM-[sx])\.pt"
)

# The data files that come with the trainer, and what is known of them without a download.
CLASSES = {
    "coco": 80, "coco8": 80, "coco8-seg": 80, "coco128": 80, "coco128-seg": 80, "coco-pose": 1,
    "coco8-pose": 1, "dota8": 15, "DOTAv1": 15, "DOTAv1.5": 16, "VisDrone": 10, "VOC": 20,
    "xView": 60,
}  # fmt: skip
IMAGES = {
    "coco": 118_287, "coco8": 4, "coco8-seg": 4, "coco128": 128, "coco128-seg": 128,
    "coco8-pose": 4, "dota8": 4, "DOTAv1": 1411, "DOTAv1.5": 1411, "VisDrone": 6471, "VOC": 16_551,
}  # fmt: skip
SHIPPED = CLASSES.keys() | words("""
    Argoverse DOTAv2 GlobalWheat2020 HomeObjects-3K ImageNet Objects365 SKU-110K TT100K ade20k lvis
    african-wildlife brain-tumor carparts-seg cityscapes cityscapes8 coco12-formats coco8-grayscale
    coco8-multispectral construction-ppe crack-seg dog-pose dota128 dota8-multispectral kitti
    hand-keypoints medical-pills open-images-v7 package-seg signature tiger-pose depth8 nyu-depth
    depth-arkitscenes depth-diode depth-hypersim depth-kitti depth-sunrgbd depth-tartanair
    depth-vkitti2
""")


def stem(written: str) -> str:
    return written.removesuffix(".yaml")


def is_yaml(name: object) -> bool:
    return isinstance(name, str) and name.endswith((".yaml", ".yml"))


def is_empty(value: object) -> bool:
    return value is None or value == "None"


def resume_in(root: Node) -> Any:
    """True, a path, or something false."""
    return None if is_empty(root.get("resume")) else root.get("resume")


def devices_in(device: object) -> int:
    """`0,1`, `[0, 1]` and `cuda:0,1` are two; `cpu` and an empty value are one."""
    return max(1, len(re.findall(r"\d+", str(device)))) if isinstance(device, str | list) else 1


def is_published(model: str) -> bool:
    """Whether the trainer would download these weights."""
    return bool(_PUBLISHED.fullmatch(os.path.basename(model)))


def task_of(root: Node) -> str:
    """The model decides it, whatever `task` says, and its name usually tells."""
    name = os.path.basename(str(root.get("model")))
    if found := re.search(r"-(cls|seg|sem|depth|pose|obb)\b", name):
        return _SHORT_TASKS.get(found[1], found[1])
    return "detect" if name.startswith("yolo") and is_published(name) else str(root.get("task", ""))


def accepted_by(release: Release) -> set[str]:
    later = (key for key, added in ADDED.items() if added > release)
    gone = (key for key in _REFUSED_ONCE_DROPPED if DROPPED[key] <= release)
    return {*KNOWN} - {*later, *gone}


def meant_by(name: str) -> str:
    return _MEANT.get(name.lower().replace("-", "_")) or find_intended_name(name, sorted(KNOWN))


def is_record(document: Document) -> bool:
    """Whether the trainer wrote the file, into a run's folder."""
    file, names = document.source.name, document.root.entries
    is_args = file.endswith("args.yaml") and is_complete(names)
    return is_args or ("save_dir" in names and is_yaml(file))


def is_complete(names: Collection[str]) -> bool:
    """Whether the file lists every key, as a run's args.yaml and a copy of the defaults do."""
    return len(KNOWN.intersection(names)) >= _COMPLETE


def releases_for(names: Collection[str]) -> Releases:
    """The releases that a file's keys point to. What it lacks tells only if it is complete."""
    if not is_complete(names):
        return Releases(max((ADDED.get(name, OLDEST) for name in names), default=OLDEST), NEWEST)

    def misfits(stretch: Releases) -> int:
        has = {key for key in (*ADDED, *DROPPED) if ADDED.get(key, OLDEST) <= stretch.last}
        has -= {key for key, dropped in DROPPED.items() if dropped <= stretch.last}
        has -= {"augmentations"}  # it is listed only where it is used
        return len(has.symmetric_difference(n for n in names if n in ADDED or n in DROPPED))

    cuts = {*_ADDED, *_DROPPED} - {ADDED["augmentations"]}
    return min(Releases(OLDEST, NEWEST).split(cuts), key=misfits)
