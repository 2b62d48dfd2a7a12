from torch import nn


def build_network(model_cfg, cfg):
    if model_cfg.NAME != "PointPillar":
        raise NotImplementedError
    return nn.Linear(4, len(cfg.CLASS_NAMES))
