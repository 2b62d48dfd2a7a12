"""The keys that mmcv 1.x and the train scripts around it read, and how its configs are known."""

from __future__ import annotations

from typing import Any

from lrviz.config import Node
from lrviz.trainers.openmmlab.sections import type_of

LR_CONFIG, MOMENTUM_CONFIG = "lr_config", "momentum_config"
OPTIMIZER, RUNNER, DATA, SCALING = "optimizer", "runner", "data", "auto_scale_lr"
EPOCH_RUNNER, ITER_RUNNER = "EpochBasedRunner", "IterBasedRunner"

# MMEngine's keys, each with the one that does its job here.
NEWER_KEYS = {
    "param_scheduler": LR_CONFIG,
    "optim_wrapper": OPTIMIZER,
    "train_dataloader": DATA,
    "train_cfg.max_epochs": "runner.max_epochs",
    "train_cfg.max_iters": "runner.max_iters",
}
# What a user would not paste into a working config from MMEngine's manual, to change its schedule.
_NEWER_FRAME = ("default_scope", "default_hooks", "train_dataloader.dataset")
_NEWER_SIGNS = (*NEWER_KEYS, *_NEWER_FRAME, "train_cfg.by_epoch", "train_cfg.type")
_SIGNS = ("runner", "optimizer", "optimizer_config", MOMENTUM_CONFIG, "log_config", "data.train")

# Each policy's arguments with their defaults. `...` is required, and {} is lr or momentum.
_FLOORS = {"min_{}": None, "min_{}_ratio": None}
_CYCLES = {"cyclic_times": 1, "step_ratio_up": 0.4, "anneal_strategy": "cos", "gamma": 1.0}
_ONE_CYCLE = {"pct_start": 0.3, "anneal_strategy": "cos", "three_phase": False}
POLICIES: dict[str, dict[str, dict[str, Any]]] = {
    "lr": {
        "Fixed": {},
        "Step": {"step": ..., "gamma": 0.1, "min_{}": None},
        "Exp": {"gamma": ...},
        "Poly": {"power": 1.0, "min_{}": 0.0},
        "Inv": {"gamma": ..., "power": 1.0},
        "CosineAnnealing": _FLOORS,
        "FlatCosineAnnealing": {"start_percent": 0.75, **_FLOORS},
        "LinearAnnealing": _FLOORS,
        "CosineRestart": {"periods": ..., "restart_weights": [1.0], **_FLOORS},
        "Cyclic": {"target_ratio": [10.0, 1e-4], **_CYCLES},
        "OneCycle": {
            "max_lr": ...,
            "total_steps": None,
            "div_factor": 25.0,
            "final_div_factor": 1e4,
            **_ONE_CYCLE,
        },
    },
    "momentum": {
        "Step": {"step": ..., "gamma": 0.5, "min_{}": None},
        "CosineAnnealing": _FLOORS,
        "LinearAnnealing": _FLOORS,
        "Cyclic": {"target_ratio": [0.85 / 0.95, 1.0], **_CYCLES},
        "OneCycle": {"base_momentum": 0.85, "max_momentum": 0.95, **_ONE_CYCLE},
    },
}
ONLY_BY_ITERATION = ("Cyclic", "OneCycle")
# What people write for a policy, from torch's names and from mmcv 0.x.
ALIASES = {
    "cosine": "CosineAnnealing",
    "multistep": "Step",
    "constant": "Fixed",
    "linear": "LinearAnnealing",
}

MMROTATE_DATASETS = ("DOTADataset", "SARDataset", "HRSCDataset")
# These put all images into one group of the sampler, whatever their shape.
UNGROUPED_DATASETS = ("DOTADataset", "SARDataset")


def recognises(root: Node) -> bool:
    if not any(root.find(key) for key in _NEWER_SIGNS):
        sections = (root.find(key) for key in _SIGNS)
        has_section = any(node and isinstance(node.value, dict | list) for node in sections)
        return has_section or LR_CONFIG in root.entries or "total_epochs" in root.entries
    # With keys of both trainers, it must be whole as one of mmcv's, and only partly MMEngine's.
    is_whole = all(root.find(key) for key in (LR_CONFIG, OPTIMIZER, "data.train"))
    is_ported = root.find("optim_wrapper") and root.find("train_cfg")
    return is_whole and not is_ported and not any(root.find(key) for key in _NEWER_FRAME)


def dataset_of(root: Node) -> str:
    """The class of the training data inside its wrappers; of several, the first one's."""
    node, name = root.find(f"{DATA}.train"), ""
    while node:
        name = type_of(node)
        node = node.find("dataset") or node.find("datasets") or node.find("0")
    return name
