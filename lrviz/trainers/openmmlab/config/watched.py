"""The keys whose edit by a training script can change the schedule. * stands for any name."""

_OPTIMIZER = ("type", "lr", "momentum", "betas")
_DATASET = ("times", "indices", "load_interval", "dataset.indices", "dataset.load_interval")

MMCV_KEYS = (
    *(f"optimizer.{name}" for name in _OPTIMIZER),
    *("optimizer.paramwise_cfg", "optimizer.paramwise_options", "optimizer.constructor"),
    *("lr_config", "momentum_config", "custom_hooks.*.type", "auto_scale_lr"),
    *("runner.type", "runner.max_epochs", "runner.max_iters", "total_epochs", "total_iters"),
    *("data.samples_per_gpu", "data.imgs_per_gpu", "data.train_dataloader.samples_per_gpu"),
    *(f"data.train.{name}" for name in _DATASET),
)
DET3D_KEYS = (
    *("lr_config", "total_epochs", "data.samples_per_gpu"),
    *(f"data.train.{name}" for name in _DATASET),
)
MMENGINE_KEYS = (
    *(f"optim_wrapper.optimizer.{name}" for name in _OPTIMIZER),
    *("optim_wrapper.paramwise_cfg", "optim_wrapper.constructor"),
    *("optim_wrapper.accumulative_counts", "auto_scale_lr", "runner_type"),
    *("param_scheduler", "default_hooks.param_scheduler", "custom_hooks.*.type"),
    *(f"train_cfg.{name}" for name in ("type", "by_epoch", "max_epochs", "max_iters")),
    *(f"train_dataloader.{name}" for name in ("batch_size", "drop_last", "num_batch_per_epoch")),
    *("train_dataloader.sampler.type", "train_dataloader.batch_sampler.drop_last"),
    *(f"train_dataloader.dataset.{name}" for name in _DATASET),
)
