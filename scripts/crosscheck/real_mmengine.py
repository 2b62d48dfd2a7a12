"""The real MMEngine Runner, with a model and a dataset that do nothing.

MMDetection cannot be imported without compiled operators, so its scheduler and its batch sampler
are loaded from their own files, and so are MMYOLO's hooks and constructors.
Several GPUs are rank 0 of a simulated group.
"""

import copy
import io
import os
import runpy
import sys
import tempfile
import warnings
from contextlib import nullcontext, redirect_stdout
from unittest import mock

import torch
from mmengine import Config, registry
from mmengine.dataset import BaseDataset
from mmengine.model import BaseModel
from mmengine.runner import Runner
from packages import unpacked

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"

_STAND_INS = {
    "mmdet": mock.Mock(),
    "mmdet.registry": registry,
    "mmdet.datasets.samplers.track_img_sampler": mock.Mock(),
    "mmyolo.registry": registry,
    "mmyolo.models.dense_heads.yolov7_head": mock.Mock(ImplicitA=(), ImplicitM=()),
}
_OF_MMYOLO = (
    "hooks/yolov5_param_scheduler_hook.py",
    "hooks/ppyoloe_param_scheduler_hook.py",
    "optimizers/yolov5_optim_constructor.py",
    "optimizers/yolov7_optim_wrapper_constructor.py",
)
_YOLO_CONSTRUCTORS = ("YOLOv5OptimizerConstructor", "YOLOv7OptimWrapperConstructor")
with mock.patch.dict(sys.modules, _STAND_INS):
    for _file in ("engine/schedulers/quadratic_warmup.py", "datasets/samplers/batch_sampler.py"):
        runpy.run_path(str(unpacked("mmdet", "3.3.0") / _file))
    for _file in _OF_MMYOLO:
        runpy.run_path(str(unpacked("mmyolo", "0.6.0") / "engine" / _file))

# What does not bear on the schedule needs the real model, and is left out.
_KEPT = ("train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler", "auto_scale_lr")


@registry.DATASETS.register_module()
class Samples(BaseDataset):
    def __init__(self, count):
        self.count = count
        super().__init__(serialize_data=False)

    def load_data_list(self):
        return [{"width": index % 3, "height": 1} for index in range(self.count)]


class _Model(BaseModel):
    """One plain parameter, a bias, and one more for each custom key."""

    def __init__(self, custom_keys, watches_decay):
        super().__init__()
        self.rows, self.watches_decay = [], watches_decay
        self._ = torch.nn.Parameter(torch.zeros(1))
        self.bias = torch.nn.Parameter(torch.zeros(1))
        for key in custom_keys:
            module = self
            for name in f"_{len(self._modules)}{key}_".split("."):
                module.add_module(name, child := torch.nn.Module())
                module = child
            module._ = torch.nn.Parameter(torch.zeros(1))

    def forward(self):
        raise NotImplementedError

    def train_step(self, batch, optim_wrapper):
        groups = optim_wrapper.optimizer.param_groups
        momentum = groups[0]["betas"][0] if "betas" in groups[0] else groups[0].get("momentum")
        momentum = groups[0]["weight_decay"] if self.watches_decay else momentum
        others = (float(group["lr"]) for group in groups[1:])
        self.rows.append((float(groups[0]["lr"]), momentum, *others))
        return {}


def load(path):
    return Config.fromfile(str(path), import_custom_modules=False)


def completed(cfg):
    """A config that has only mmcv's `data`, with the loader that it means. Else None."""
    if "train_dataloader" in cfg or "data" not in cfg:
        return None
    loader = {"batch_size": cfg.data.samples_per_gpu, "sampler": {"type": "DefaultSampler"}}
    return Config({**cfg, "train_dataloader": {**loader, "dataset": cfg.data.train}})


def _dataset(section, samples):
    kind = section["type"].rpartition(".")[2]
    if kind == "RepeatDataset":
        return {**section, "type": kind, "dataset": _dataset(section["dataset"], samples)}
    if kind == "MultiImageMixDataset":
        return _dataset(section["dataset"], samples)
    return {"type": "Samples", "count": samples}


def _runnable(cfg, samples):
    parts = {key: copy.deepcopy(cfg[key]) for key in _KEPT if key in cfg}
    if "train_dataloader" not in parts:
        return parts
    loader, wrapper = parts["train_dataloader"], parts["optim_wrapper"]
    loader.update(num_workers=0, persistent_workers=False)
    loader["dataset"] = _dataset(loader["dataset"], samples)
    loader.pop("collate_fn", None)
    if wrapper.get("constructor") not in _YOLO_CONSTRUCTORS and wrapper.pop("constructor", None):
        wrapper.pop("paramwise_cfg", None)
    if wrapper.get("type") == "AmpOptimWrapper":  # needs a GPU
        wrapper["type"] = "OptimWrapper"
        wrapper.pop("loss_scale", None)
    schedulers = parts.get("param_scheduler")
    for section in (loader.get("batch_sampler"), *(schedulers if type(schedulers) is list else ())):
        if section:
            section["type"] = section["type"].removeprefix("mmdet.")
    return parts


def train(cfg, samples, gpus, *, work_dir=None, saving=None, resume=None, logs=False):
    """Rows of (lr, momentum, further groups' rates...). A `work_dir` gets checkpoints.

    The weight decay stands in place of the momentum where a scheduler moves it.
    """
    parts = _runnable(cfg, samples)
    custom_keys = (parts["optim_wrapper"].get("paramwise_cfg") or {}).get("custom_keys", ())
    model = _Model(custom_keys, "weight_decay" in str(parts.get("param_scheduler")))
    hooks = {} if logs else {"logger": None, "timer": None}
    hooks["checkpoint"] = {"type": "CheckpointHook", **(saving or {"interval": 1})}
    if stepper := cfg.get("default_hooks", {}).get("param_scheduler"):
        hooks["param_scheduler"] = dict(stepper)
    if not work_dir:
        hooks["checkpoint"] = None
    with (
        tempfile.TemporaryDirectory() as scratch,
        warnings.catch_warnings(),
        redirect_stdout(io.StringIO()),
        mock.patch("time.sleep"),  # an iteration loop waits two seconds between passes
        mock.patch("mmengine.dataset.sampler.get_dist_info", lambda: (0, gpus)),
        mock.patch("mmengine.runner.runner.get_dist_info", lambda: (0, gpus)),
        mock.patch("mmengine.runner.runner.get_world_size", lambda: gpus),
        nullcontext() if logs else mock.patch.object(Runner, "_log_env"),
    ):
        warnings.simplefilter("ignore")
        Runner(
            model,
            work_dir or scratch,
            **parts,
            default_hooks=hooks,
            load_from=resume,
            resume=bool(resume),
            log_level="INFO" if logs else "ERROR",
            experiment_name=os.path.basename(scratch),
            cfg=cfg if work_dir else None,
        ).train()
    return model.rows


def random_config(rng):
    return _as_config(_random_keys(rng))


def _random_keys(rng):
    by_epoch = rng.random() < 0.8
    extent = rng.randint(1, 14) if by_epoch else rng.randint(1, 300)
    loop = {"by_epoch": by_epoch, "max_epochs" if by_epoch else "max_iters": extent}
    images = {"type": "DOTADataset"}
    repeated = {"type": "RepeatDataset", "times": rng.randint(1, 3), "dataset": images}
    is_infinite = not by_epoch and rng.random() < 0.7
    loader = {
        "batch_size": rng.randint(1, 4),
        "sampler": {"type": "InfiniteSampler" if is_infinite else "DefaultSampler"},
        "dataset": rng.choice([images, repeated]),
        **_sometimes(rng, 0.15, drop_last=True),
        **_sometimes(rng, 0.15, batch_sampler={"type": "AspectRatioBatchSampler"}),
    }
    kind = rng.choices(["SGD", "AdamW", "RMSprop", "Adagrad"], [8, 8, 1, 1])[0]
    optimizer = {"type": kind, "lr": rng.choice([0.0001, 0.0025, 0.02])}
    optimizer |= _sometimes(rng, 0.9 if kind == "SGD" else 0.02, momentum=0.9)
    optimizer |= _sometimes(rng, 0.5 if kind == "AdamW" else 0.01, betas=(0.95, 0.99))
    optimizer |= _sometimes(rng, 0.5, weight_decay=0.05)
    groups = {"custom_keys": {"backbone": {"lr_mult": rng.choice([0, 0.1])}}, "bias_lr_mult": 2}
    schedulers = [_scheduler(rng, extent if by_epoch else 4) for _ in range(rng.randint(1, 4))]
    return {
        "model": {"type": "RetinaNet"},
        "train_cfg": loop,
        "train_dataloader": loader,
        "optim_wrapper": {"optimizer": optimizer, **_sometimes(rng, 0.2, paramwise_cfg=groups)},
        "param_scheduler": schedulers,
        **_sometimes(rng, 0.2, auto_scale_lr={"enable": True, "base_batch_size": 16}),
    }


def random_yolo_config(rng):
    """A config with one of MMYOLO's scheduler hooks, at times beside ordinary schedulers."""
    keys = _random_keys(rng)
    epochs = keys["train_cfg"].get("max_epochs", 4)
    decay = rng.choice([epochs, epochs, epochs * 1.2, rng.randint(1, 16)])
    shortest = rng.choice([0, 5, 12, 23, 24, 40, 1000])
    yolov5 = {
        "type": "YOLOv5ParamSchedulerHook",
        "scheduler_type": rng.choice(["linear", "cosine"]),
        "lr_factor": rng.choice([0.01, 0.2]),
        "max_epochs": decay,
        "warmup_mim_iter": shortest,
        **_sometimes(rng, 0.3, warmup_bias_lr=0.05, warmup_momentum=0.6),
    }
    ppyoloe = {
        "type": "PPYOLOEParamSchedulerHook",
        "total_epochs": decay,
        "warmup_min_iter": shortest,
        **_sometimes(rng, 0.5, start_factor=0.1, min_lr_ratio=0.05),
    }
    hook = rng.choice([yolov5, yolov5, ppyoloe])
    hook |= _sometimes(rng, 0.8, warmup_epochs=rng.choice([0, 0.5, 1, 2.3]))
    keys["default_hooks"] = {"param_scheduler": hook}
    keys["optim_wrapper"].pop("paramwise_cfg", None)
    keys["optim_wrapper"] |= _sometimes(rng, 0.97, type="OptimWrapper")
    keys["optim_wrapper"] |= _sometimes(rng, 0.7, constructor=rng.choice(_YOLO_CONSTRUCTORS))
    keys["param_scheduler"] = keys["param_scheduler"][:2] if rng.random() < 0.3 else None
    return _as_config(keys)


def _as_config(keys):
    return "".join(f"{name} = {value!r}\n" for name, value in keys.items())


def _sometimes(rng, chance, **keys):
    return keys if rng.random() < chance else {}


def _scheduler(rng, epochs):
    by_epoch = rng.random() < 0.6
    most = epochs if by_epoch else 120

    def span():
        return rng.randint(1, most + 1) + rng.choice([0] * 10 + [0.5, 0.4])

    def share():
        return rng.choices([0.001, 0.1, 1 / 3, 1, 0, 1.5], [10, 10, 10, 4, 1, 0.3])[0]

    floors = [{"eta_min": 0}, {"eta_min": 1e-5}, {"eta_min": 0.03}, {"eta_min_ratio": 0.05}]
    floor = rng.choices([*floors, {}, floors[1] | floors[3]], [5, 5, 5, 5, 2, 0.3])[0]
    cycles = rng.randint(1, 3)
    kinds = {
        "Linear": {
            "start_factor": share(),
            **_sometimes(rng, 0.3, end_factor=rng.choice([0, 0.2])),
        },
        "Constant": {"factor": share()},
        "Step": {"step_size": rng.choice([1, 2, 2.5, span()]), "gamma": 0.9},
        "MultiStep": {"milestones": [span() - 1 for _ in range(3)], "gamma": 0.5},
        "Exponential": {"gamma": 0.98},
        "Poly": {"power": rng.choice([0.9, 1, 2]), "eta_min": rng.choice([0, 1e-5])},
        "CosineAnnealing": {**_sometimes(rng, 0.6, T_max=span()), **floor},
        "CosineRestart": {
            "periods": [span() for _ in range(cycles)],
            "restart_weights": [1, 0.5, 0.25][: cycles - (rng.random() < 0.03)],
            **floor,
        },
        "QuadraticWarmup": {},
        "OneCycle": {
            "eta_max": 0.01,
            "pct_start": rng.choice([0.1, 0.25, 0.4, 0.6]),
            "anneal_strategy": rng.choice(["cos", "linear"]),
            "three_phase": rng.random() < 0.3,
            **_sometimes(rng, 0.3, total_steps=span()),
        },
    }
    kind, begin = rng.choice(list(kinds)), rng.choice([0, 0, (span() - 1) / rng.choice([1, 2])])
    edits = rng.choices(["LR", "Momentum", "ParamScheduler"], [15, 4, 1])[0]
    edits = "LR" if kind == "OneCycle" else edits
    return {
        "type": kind + edits,
        **({"param_name": "weight_decay"} if edits == "ParamScheduler" else {}),
        **kinds[kind],
        "by_epoch": by_epoch,
        "begin": begin,
        **_sometimes(rng, 0.6, end=begin + span()),
        **_sometimes(rng, 0.5 if by_epoch else 0.02, convert_to_iter_based=True),
    }
