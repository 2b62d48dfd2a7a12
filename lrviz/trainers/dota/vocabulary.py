"""The family's keys and training scripts. A config does not name its script, but shows signs."""

from __future__ import annotations

from typing import NamedTuple

from lrviz.config import Node

SECTION = "TRAIN"

TOP_LEVEL = """MXNET_VERSION output_path symbol gpus CLASS_AGNOSTIC SCALES default network dataset
    TRAIN TEST RESIZE_TO_FIX_SIZE TEST_SCALES""".split()  # noqa: SIM905
SCHEDULE_KEYS = """lr lr_step lr_factor warmup warmup_lr warmup_step momentum wd begin_epoch
    end_epoch""".split()  # noqa: SIM905
_OTHER_KEYS = """model_prefix RESUME FLIP SHUFFLE ENABLE_OHEM BATCH_IMAGES ALTERNATE END2END
    ASPECT_GROUPING BATCH_ROIS BATCH_ROIS_OHEM FG_FRACTION FG_THRESH BG_THRESH_HI BG_THRESH_LO
    BBOX_REGRESSION_THRESH BBOX_WEIGHTS BBOX_NORMALIZATION_PRECOMPUTED BBOX_MEANS BBOX_STDS
    CXX_PROPOSAL RPN_BATCH_SIZE RPN_FG_FRACTION RPN_POSITIVE_OVERLAP RPN_NEGATIVE_OVERLAP
    RPN_CLOBBER_POSITIVES RPN_BBOX_WEIGHTS RPN_POSITIVE_WEIGHT RPN_NMS_THRESH RPN_PRE_NMS_TOP_N
    RPN_POST_NMS_TOP_N RPN_MIN_SIZE ENABLE_CROP CROP_HEIGHT CROP_WIDTH RRoI_BATCH_ROIS
    RRoI_BATCH_ROIS_OHEM RRoI_BBOX_MEANS RRoI_BBOX_STDS RRoI_ENABLE_OHEM RRoI_FG_FRACTION
    RRoI_FG_THRESH RRoI_MIN_SIZE RRoI_NMS_THRESH RRoI_PRE_NMS_TOP_N RRoI_POST_NMS_TOP_N
    RRoI_SCORE_THRESH MIN_OFFSET MAX_OFFSET LEARN_NMS""".split()  # noqa: SIM905
TRAIN_KEYS = (*SCHEDULE_KEYS, *_OTHER_KEYS)
# What other trainers call the same things.
SYNONYMS = {
    "weight_decay": "wd",
    "learning_rate": "lr",
    "base_lr": "lr",
    "lr_decay": "lr_factor",
    "gamma": "lr_factor",
    "milestones": "lr_step",
    "epochs": "end_epoch",
    "num_epoch": "end_epoch",
    "start_epoch": "begin_epoch",
    "warmup_iters": "warmup_step",
    "batch_size": "BATCH_IMAGES",
}
# In upstream's configs, yet read by none of its scripts.
NEVER_READ = (
    "RESIZE_TO_FIX_SIZE",
    "TRAIN.RPN_POSITIVE_WEIGHT",
    "TRAIN.RRoI_SCORE_THRESH",
    *(f"TRAIN.ALTERNATE.rpn3_{name}" for name in ("lr", "lr_step", "epoch")),
    "network.RCNN_FEAT_STRIDE",
    *(f"TEST.PROPOSAL_{name}" for name in ("MIN_SIZE", "NMS_THRESH", "PRE_NMS_TOP_N")),
)
ALTERNATE_STAGES = ("rpn1", "rfcn1", "rpn2", "rfcn2")


class Script(NamedTuple):
    title: str
    default_batch: int = 2
    single_image: bool = True  # its loader takes one image a device
    fixed_factor: bool = False  # it decays by 0.1 whatever lr_factor says
    top_level: tuple[str, ...] = ()
    never_read: tuple[str, ...] = ()
    relative: bool = False  # a kindred project, with further keys of its own


END_TO_END = Script("end-to-end script")
FPN = Script("FPN script", never_read=("TRAIN.CXX_PROPOSAL", "TEST.CXX_PROPOSAL"))
DEEPLAB = Script("DeepLab script", 1, fixed_factor=True, never_read=("TRAIN.ENABLE_OHEM",))
FCIS = Script(
    "FCIS script", fixed_factor=True, top_level=("MASK_SIZE", "BINARY_THRESH"), relative=True
)
SECOND_STAGE = Script("second-stage script", single_image=False)
ALTERNATE = Script("alternate R-FCN script", single_image=False)
SNIPER = Script("SNIPER script", single_image=False, relative=True)


def key(name: str) -> str:
    return f"{SECTION}.{name}"


def recognises(root: Node) -> bool:
    train = next((node for name, node in root.entries.items() if name.upper() == SECTION), None)
    if train and (root.find("MXNET_VERSION") or root.find("symbol")):
        return True
    return _holds_schedule(train or root)


def is_bare(root: Node) -> bool:
    """Whether the file holds the section's keys without the section."""
    return root.entries.keys().isdisjoint((SECTION, "symbol")) and _holds_schedule(root)


def _holds_schedule(node: Node) -> bool:
    # Other MXNet-style projects share some of these names, but write them all in capitals.
    names = node.entries.keys()
    return "lr_step" in names or len(names & {"warmup_lr", "warmup_step", "end_epoch"}) > 1


def script_of(root: Node, is_excerpt: bool) -> Script:
    symbol, train = str(root.get("symbol", "")).lower(), root.find(SECTION)
    names = train.entries.keys() if train else set()
    if symbol.endswith("_e2e") or not names.isdisjoint(("CPP_CHIPS", "VALID_RANGES")):
        return SNIPER
    if "deeplab" in symbol or ("ENABLE_CROP" in names and "END2END" not in names):
        return DEEPLAB
    if "fcis" in symbol or root.find("MASK_SIZE"):
        return FCIS
    if "fpn" in symbol or isinstance(root.get("network.RPN_FEAT_STRIDE"), list):
        return FPN
    if root.get(key("END2END"), is_excerpt):
        return END_TO_END
    if root.get(key("ALTERNATE.rpn1_epoch")):
        return ALTERNATE
    # The second-stage scripts read dataset.proposal, which has no default.
    return SECOND_STAGE if is_excerpt or root.find("dataset.proposal") else END_TO_END
