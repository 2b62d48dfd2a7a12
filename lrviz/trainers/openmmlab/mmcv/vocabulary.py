"""The keys that mmcv 1.x and the train scripts around it read, and how its configs are known."""

from lrviz.config import Node, language_of

LR_CONFIG, MOMENTUM_CONFIG = "lr_config", "momentum_config"
OPTIMIZER, RUNNER, TRAIN, SCALING = "optimizer", "runner", "data.train", "auto_scale_lr"
EPOCHS, ITERS, TOTAL = "runner.max_epochs", "runner.max_iters", "total_epochs"
LR, BATCH = "optimizer.lr", "data.samples_per_gpu"
ACCUMULATION = "optimizer_config.cumulative_iters"
# In the order in which they win.
BATCHES = ("data.imgs_per_gpu", BATCH, "data.train_dataloader.samples_per_gpu")

# MMEngine's keys, each with the one that does its job here.
NEWER_KEYS = {
    "param_scheduler": LR_CONFIG,
    "optim_wrapper": OPTIMIZER,
    "train_dataloader": "data",
    "train_cfg.max_epochs": EPOCHS,
    "train_cfg.max_iters": ITERS,
}
# What a user would not paste into a working config from MMEngine's manual, to change its schedule.
_NEWER_FRAME = ("default_scope", "default_hooks", "train_dataloader.dataset")
_NEWER_SIGNS = (*NEWER_KEYS, *_NEWER_FRAME, "train_cfg.by_epoch", "train_cfg.type")
_SIGNS = ("runner", "optimizer", "optimizer_config", MOMENTUM_CONFIG, "log_config", TRAIN)


def batch_key(root: Node) -> str:
    return next(filter(root.find, BATCHES), BATCH)


def is_yaml(root: Node) -> bool:
    return language_of(root.span.source) == "yaml"


def recognises(root: Node) -> bool:
    if is_yaml(root):
        signs = ("lr_config.policy", "optimizer_config.grad_clip")
        return any(map(root.find, signs)) or (LR_CONFIG in root.entries and bool(root.find(LR)))
    if not any(root.find(key) for key in _NEWER_SIGNS):
        sections = (root.find(key) for key in _SIGNS)
        has_section = any(node and isinstance(node.value, dict | list) for node in sections)
        return has_section or LR_CONFIG in root.entries or TOTAL in root.entries
    # With keys of both trainers, it must be whole as one of mmcv's, and only partly MMEngine's.
    is_whole = all(root.find(key) for key in (LR_CONFIG, OPTIMIZER, TRAIN))
    is_ported = root.find("optim_wrapper") and root.find("train_cfg")
    return is_whole and not is_ported and not any(root.find(key) for key in _NEWER_FRAME)
