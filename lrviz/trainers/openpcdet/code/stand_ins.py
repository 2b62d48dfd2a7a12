"""What the script reader reads where a checkout lacks a part. lrviz never imports this file."""

from typing import Any

from lrviz.trainers.common.code.fastai import OptimWrapper
from lrviz.workspace.tracing.stand_ins.loaders import DataLoader, DistributedSampler
from lrviz.workspace.tracing.stand_ins.optimizers import SGD, Adam
from lrviz.workspace.tracing.stand_ins.primitives import given, unknown


def build_dataloader(
    dataset_cfg: Any,
    class_names: Any,
    batch_size: Any,
    dist: Any = False,
    *others: Any,
    **named: Any,
) -> Any:
    """Stand in for upstream's function. Return the dataset, its loader and its sampler."""
    dataset = unknown("the class of the dataset")(dataset_cfg=dataset_cfg)
    sampler = DistributedSampler(dataset) if dist else None
    return dataset, DataLoader(dataset, batch_size, sampler=sampler), sampler


def build_optimizer(model: Any, optim_cfg: Any) -> Any:
    """Stand in for upstream's function, with only the rate and the momentum."""
    if optim_cfg.OPTIMIZER == "sgd":
        return SGD([], optim_cfg.LR, optim_cfg.MOMENTUM)
    return OptimWrapper(Adam([], optim_cfg.LR))


def init_dist_pytorch(*others: Any, **named: Any) -> Any:
    """Stand in for upstream's function. Return the number of GPUs and the first process's rank."""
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
    """Stand in for upstream's loop, with only its steps of the scheduler and the optimizer."""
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
