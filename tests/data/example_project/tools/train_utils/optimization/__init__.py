import math

from torch import optim


def blend(first, last, share):
    return last + (first - last) * (1 + math.cos(math.pi * share)) / 2


class OneCycle:
    def __init__(self, optimizer, total, cfg):
        self.optimizer = optimizer
        self.total = total
        self.cfg = cfg

    def step(self, it):
        low_lr = self.cfg.LR / self.cfg.DIV_FACTOR
        peak_at = int(self.cfg.PCT_START * self.total)
        high_beta, low_beta = self.cfg.MOMS
        if it < peak_at:
            lr = blend(low_lr, self.cfg.LR, it / peak_at)
            beta = blend(high_beta, low_beta, it / peak_at)
        else:
            share = (it - peak_at) / (self.total - peak_at)
            lr = blend(self.cfg.LR, low_lr / 1e4, share)
            beta = blend(low_beta, high_beta, share)
        for group in self.optimizer.param_groups:
            group["lr"] = lr
            group["betas"] = (beta, 0.99)


def build_optimizer(model, cfg):
    if cfg.OPTIMIZER == "adam_onecycle":
        return optim.AdamW(model.parameters(), lr=cfg.LR, weight_decay=cfg.WEIGHT_DECAY)
    raise NotImplementedError


def build_scheduler(optimizer, per_epoch, epochs, cfg):
    return OneCycle(optimizer, per_epoch * epochs, cfg)
