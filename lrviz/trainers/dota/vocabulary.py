"""The family's keys."""

from enum import Enum, auto

SECTION = "TRAIN"
# The runs of alternate training, by the prefix of their keys.
ALTERNATE_STAGES = tuple(f"ALTERNATE.{stage}_" for stage in ("rpn1", "rfcn1", "rpn2", "rfcn2"))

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
# Those of WarmupMultiFactorScheduler in their order, with their defaults.
SCHEDULER_ARGUMENTS = {"step": None, "factor": 1, "warmup": False, "warmup_lr": 0, "warmup_step": 0}
TRAIN_KEYS = (*SCHEDULE_KEYS, *_OTHER_KEYS)
# In upstream's configs, yet read by none of its scripts.
NEVER_READ = (
    "RESIZE_TO_FIX_SIZE",
    "TRAIN.RPN_POSITIVE_WEIGHT",
    "TRAIN.RRoI_SCORE_THRESH",
    *(f"TRAIN.ALTERNATE.rpn3_{name}" for name in ("lr", "lr_step", "epoch")),
    "network.RCNN_FEAT_STRIDE",
    *(f"TEST.PROPOSAL_{name}" for name in ("MIN_SIZE", "NMS_THRESH", "PRE_NMS_TOP_N")),
)


class Purpose(Enum):
    """What a script trains."""

    END_TO_END = auto()
    SECOND_STAGE = auto()
    ALTERNATE = auto()


def key(name: str) -> str:
    """Return the dotted key of a name in the TRAIN section."""
    return f"{SECTION}.{name}"
