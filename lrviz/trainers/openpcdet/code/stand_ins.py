"""What the script reader reads in place of parts of OpenPCDet. lrviz never imports this file.

OptimWrapper always stands in for the checkout's. The rest does where a checkout lacks it.
"""

from typing import Any

from lrviz.workspace.tracing.stand_ins.loaders import DataLoader, DistributedSampler
from lrviz.workspace.tracing.stand_ins.optimizers import SGD, Adam
from lrviz.workspace.tracing.stand_ins.primitives import given, unknown


class OptimWrapper:
    """fastai's wrapper, through which a scheduler sets the rate and the momentum."""

    def __init__(self, opt: Any, *others: Any, **named: Any):
        self.opt = opt

    @classmethod
    def create(cls, opt_func: Any, lr: Any, *others: Any, **named: Any) -> "OptimWrapper":
        wrapper = cls(opt_func([{"lr": 0}]))
        wrapper.lr = lr
        return wrapper

    def __getattr__(self, name: str) -> Any:
        return getattr(self.opt, name)

    @property
    def lr(self) -> Any:
        return self.opt.param_groups[0]["lr"]

    @lr.setter
    def lr(self, value: Any) -> None:
        # A list has a rate for each group of layers.
        self.opt.param_groups[0]["lr"] = value[0] if isinstance(value, (list, tuple)) else value

    @property
    def mom(self) -> Any:
        group = self.opt.param_groups[0]
        return group["betas"][0] if "betas" in group else group["momentum"]

    @mom.setter
    def mom(self, value: Any) -> None:
        group = self.opt.param_groups[0]
        first = value[0] if isinstance(value, (list, tuple)) else value
        if "betas" in group:
            group["betas"] = (first, group["betas"][1])
        else:
            group["momentum"] = first


def build_dataloader(
    dataset_cfg: Any,
    class_names: Any,
    batch_size: Any,
    dist: Any = False,
    *others: Any,
    **named: Any,
) -> Any:
    dataset = unknown("the class of the dataset")(dataset_cfg=dataset_cfg)
    sampler = DistributedSampler(dataset) if dist else None
    return dataset, DataLoader(dataset, batch_size, sampler=sampler), sampler


def build_optimizer(model: Any, optim_cfg: Any) -> Any:
    if optim_cfg.OPTIMIZER == "sgd":
        return SGD([], optim_cfg.LR, optim_cfg.MOMENTUM)
    return OptimWrapper(Adam([], optim_cfg.LR))


def init_dist_pytorch(*others: Any, **named: Any) -> Any:
    return given("visible_gpus"), 0


def train_model(
    model: Any,
    optimizer: Any,
    train_loader: Any,
    model_func: Any,
    lr_scheduler: Any,
    optim_cfg: Any,
    start_epoch: int,
    total_epochs: int,
    start_iter: int,
    *others: Any,
    lr_warmup_scheduler: Any = None,
    **named: Any,
) -> None:
    iteration = start_iter
    for epoch in range(start_epoch, total_epochs):
        is_warming = lr_warmup_scheduler is not None and epoch < optim_cfg.WARMUP_EPOCH
        scheduler = lr_warmup_scheduler if is_warming else lr_scheduler
        for _ in range(len(train_loader)):
            try:
                scheduler.step(iteration)
            except TypeError:  # since May 2023 a scheduler may need the epoch too
                scheduler.step(iteration, epoch)
            optimizer.step()
            iteration += 1
