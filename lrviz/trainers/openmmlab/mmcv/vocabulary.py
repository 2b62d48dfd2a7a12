"""The keys that mmcv 1.x and the train scripts around it read, and how its configs are known."""

from lrviz.config import Node, detect_language

LR_CONFIG = "lr_config"
MOMENTUM_CONFIG = "momentum_config"
OPTIMIZER = "optimizer"
RUNNER = "runner"
TRAIN = "data.train"
SCALING = "auto_scale_lr"
EPOCHS = "runner.max_epochs"
ITERS = "runner.max_iters"
TOTAL = "total_epochs"
LR = "optimizer.lr"
BATCH = "data.samples_per_gpu"
LOADER_BATCH = "data.train_dataloader.samples_per_gpu"
ACCUMULATION = "optimizer_config.cumulative_iters"
# In the order in which they win.
BATCHES = ("data.imgs_per_gpu", BATCH, LOADER_BATCH)

# MMEngine's keys, each with the one that does its job here.
NEWER_KEYS = {
    "param_scheduler": LR_CONFIG,
    "optim_wrapper": OPTIMIZER,
    "train_dataloader": "data",
    "train_cfg.max_epochs": EPOCHS,
    "train_cfg.max_iters": ITERS,
}
# What a user would not paste into a working config from MMEngine's manual, to change its schedule.
_MMENGINE_ONLY_KEYS = ("default_scope", "default_hooks", "train_dataloader.dataset")
_MMENGINE_KEYS = (*NEWER_KEYS, *_MMENGINE_ONLY_KEYS, "train_cfg.by_epoch", "train_cfg.type")
_MMCV_SECTIONS = ("runner", "optimizer", "optimizer_config", MOMENTUM_CONFIG, "log_config", TRAIN)


def find_batch_key(root: Node) -> str:
    """Return the key that gives this config's batch on each GPU, or the usual one if none does."""
    return next(filter(root.find, BATCHES), BATCH)


def is_yaml(root: Node) -> bool:
    return detect_language(root.span.source) == "yaml"


def recognises(root: Node) -> bool:
    """Tell whether a config is for mmcv's runner, and not for MMEngine or another trainer."""
    if is_yaml(root):
        typical_keys = ("lr_config.policy", "optimizer_config.grad_clip")
        return any(map(root.find, typical_keys)) or (
            LR_CONFIG in root.entries and bool(root.find(LR))
        )
    if not any(root.find(key) for key in _MMENGINE_KEYS):
        sections = (root.find(key) for key in _MMCV_SECTIONS)
        has_section = any(node and isinstance(node.value, dict | list) for node in sections)
        return has_section or LR_CONFIG in root.entries or TOTAL in root.entries
    # With keys of both trainers, it must be whole as one of mmcv's, and only partly MMEngine's.
    is_whole = all(root.find(key) for key in (LR_CONFIG, OPTIMIZER, TRAIN))
    is_ported = root.find("optim_wrapper") and root.find("train_cfg")
    return is_whole and not is_ported and not any(root.find(key) for key in _MMENGINE_ONLY_KEYS)
