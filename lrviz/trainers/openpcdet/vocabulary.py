"""The keys of the OPTIMIZATION section, and what to say when a run ignores one."""

from __future__ import annotations

from typing import Any

SECTION = "OPTIMIZATION"
BASE = "_BASE_CONFIG_"

ONE_CYCLE = "adam_onecycle"
COSINE = "adam_cosineanneal"
STEPPED = ("adam", "sgd")
OPTIMIZERS = (ONE_CYCLE, COSINE, *STEPPED)

# The keys that some runs ignore, with the values they have in the configs that OpenPCDet ships.
STOCK: dict[str, tuple[Any, ...]] = {
    "MOMENTUM": (0.9,),
    "MOMS": ([0.95, 0.85], [0.9, 0.8052631]),
    "BETAS": (),
    "PCT_START": (0.4, 0.1),
    "DIV_FACTOR": (10, 100),
    "WARMUP_ITER": (),
    "DECAY_STEP_LIST": ([35, 45], []),
    "LR_DECAY": (0.1,),
    "LR_CLIP": (1e-7,),
    "LR_WARMUP": (False,),
    "WARMUP_EPOCH": (1,),
    "USE_AMP": (False,),
    "LOSS_SCALE_FP16": (32,),
}
KNOWN = (
    *("OPTIMIZER", "LR", "WEIGHT_DECAY", "GRAD_NORM_CLIP", "BATCH_SIZE_PER_GPU", "NUM_EPOCHS"),
    *STOCK,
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

_PURPOSE = {
    **dict.fromkeys(("MOMENTUM", "MOMS", "BETAS"), "momentum"),
    **dict.fromkeys(("LR_WARMUP", "WARMUP_EPOCH", "WARMUP_ITER", "PCT_START"), "warm-up"),
    **dict.fromkeys(("DECAY_STEP_LIST", "LR_DECAY"), "decay"),
    "LR_CLIP": "floor",
    "DIV_FACTOR": "start",
}
_NO_WARMUP = f"adam and sgd have no working warm-up; {ONE_CYCLE} has one, set by PCT_START"
_INSTEAD = {
    ONE_CYCLE: {
        "momentum": "MOMS sets the momentum",
        "warm-up": "PCT_START sets the warm-up, as a share of the run",
        "decay": "the rate falls along a cosine, from PCT_START of the run to its end",
        "floor": "the rate heads for LR / DIV_FACTOR / 1e4",
    },
    COSINE: {
        "momentum": "MOMS sets the momentum",
        "warm-up": "WARMUP_ITER sets the warm-up, in iterations",
        "decay": "the rate falls along a cosine, one step every epoch",
        "floor": "the rate heads for LR / 1000",
        "start": "the warm-up always starts at LR / 3",
    },
    "adam": {"momentum": "adam always runs with β1 = 0.9", "warm-up": _NO_WARMUP},
    "sgd": {"momentum": "MOMENTUM sets the momentum", "warm-up": _NO_WARMUP},
}


def key(name: str) -> str:
    return f"{SECTION}.{name}"


def instead_of(name: str, optimizer: str) -> str:
    """What does, under this optimizer, the job that a dead key was meant for."""
    return _INSTEAD[optimizer].get(_PURPOSE.get(name, ""), "")
