"""The keys of the OPTIMIZATION section, and what to say when a run ignores one."""

from typing import Any

SECTION = "OPTIMIZATION"
BASE = "_BASE_CONFIG_"
TOP_LEVEL = ("CLASS_NAMES", "DATA_CONFIG", "MODEL", "HOOK", SECTION, BASE)
MERGED = "merge_all_iters_to_one_epoch"  # a flag of the script
# Without a new tag the trainer finds the old checkpoints, and resumes from them after all.
NEW_SCHEDULE_ADVICE = "pass the checkpoint as --pretrained_model, with a new --extra_tag"

ONE_CYCLE = "adam_onecycle"
COSINE = "adam_cosineanneal"
DETECTORS = (
    *("BevFusion", "CaDDN", "CenterPoint", "MPPNet", "MPPNetE2E", "PartA2Net", "PillarNet"),
    *("PointPillar", "PointRCNN", "PVRCNN", "PVRCNNPlusPlus", "SECONDNet", "SECONDNetIoU"),
    *("TransFusion", "VoxelNeXt", "VoxelRCNN"),
)

# The keys that some runs ignore, with the values they have in the configs that OpenPCDet ships.
STOCK: dict[str, tuple[Any, ...]] = {
    "MOMENTUM": (0.9,),
    "MOMS": ([0.95, 0.85], [0.9, 0.8052631]),
    "BETAS": (),
    "PCT_START": (0.4, 0.1),
    "DIV_FACTOR": (10, 100),
    "DECAY_STEP_LIST": ([35, 45], []),
    "LR_DECAY": (0.1,),
    "LR_CLIP": (1e-7,),
    "LR_WARMUP": (False,),
    "WARMUP_EPOCH": (1,),
    "USE_AMP": (False,),
    "LOSS_SCALE_FP16": (32,),
}
ALWAYS_READ = (
    "OPTIMIZER",
    "LR",
    "WEIGHT_DECAY",
    "GRAD_NORM_CLIP",
    "BATCH_SIZE_PER_GPU",
    "NUM_EPOCHS",
)

# What other trainers call the same things.
SYNONYMS = {
    "EPOCHS": "NUM_EPOCHS",
    "MAX_EPOCHS": "NUM_EPOCHS",
    "BATCH_SIZE": "BATCH_SIZE_PER_GPU",
    "LEARNING_RATE": "LR",
    "BASE_LR": "LR",
    "LR_MAX": "LR",
    "MAX_LR": "LR",
    "MILESTONES": "DECAY_STEP_LIST",
}

# What a user wants of each key. `Mode.instead` names the key that does that job in a mode.
PURPOSE = {
    **dict.fromkeys(("MOMENTUM", "MOMS", "BETAS"), "momentum"),
    **dict.fromkeys(("LR_WARMUP", "WARMUP_EPOCH", "WARMUP_ITER", "PCT_START"), "warm-up"),
    **dict.fromkeys(("DECAY_STEP_LIST", "LR_DECAY"), "decay"),
    "LR_CLIP": "floor",
    "DIV_FACTOR": "start",
}


def key(name: str) -> str:
    """Return the dotted key of a name in the OPTIMIZATION section."""
    return f"{SECTION}.{name}"
