"""The real mmcv 1.7 runner on a one-layer model, set up as MMRotate's train script does it.

MMDetection 2.x cannot be imported without compiled operators, so its loader, samplers and config
helpers are taken out of its installed files. Several GPUs are rank 0 of a simulated group.
"""

import ast
import copy
import importlib.util
import itertools
import logging
import math
import sys
import types
import warnings
from functools import cache, partial
from pathlib import Path
from unittest import mock

import mmcv
import numpy as np
import torch
from mmcv.utils import TORCH_VERSION, digit_version

# The runner imports torchvision for its model zoo, which nothing here uses.
sys.modules.setdefault("torchvision", types.ModuleType("torchvision"))
from mmcv.runner import Hook, build_optimizer, build_runner  # noqa: E402

_MMDET_FILES = (
    "apis/train.py",
    "datasets/builder.py",
    "datasets/dataset_wrappers.py",
    "datasets/samplers/group_sampler.py",
    "datasets/samplers/infinite_sampler.py",
    "utils/compat_config.py",
)
_MMDET_NAMES = (
    "DistributedGroupSampler GroupSampler InfiniteGroupBatchSampler RepeatDataset auto_scale_lr "
    "build_dataloader compat_cfg compat_imgs_per_gpu compat_loader_args compat_runner_args"
)


@cache
def _mmdet():
    names = {
        **{module.__name__: module for module in (copy, itertools, math, torch, warnings)},
        "np": np,
        "partial": partial,
        "ConfigDict": mmcv.ConfigDict,
        "DataLoader": torch.utils.data.DataLoader,
        "Sampler": torch.utils.data.Sampler,
        "TORCH_VERSION": TORCH_VERSION,
        "digit_version": digit_version,
        "collate": lambda batch, samples_per_gpu: batch,
        "sync_random_seed": lambda seed: seed,
        "worker_init_fn": lambda *args, **named: None,
    }
    package = Path(importlib.util.find_spec("mmdet").origin).parent
    for path in _MMDET_FILES:
        for node in ast.parse((package / path).read_text()).body:
            if getattr(node, "name", "?") in _MMDET_NAMES.split():
                node.decorator_list = []
                exec(compile(ast.Module([node], []), path, "exec"), names)
    return names


class _Images:
    CLASSES = PALETTE = None

    def __init__(self, count, wide):
        self.flag = (np.arange(count) < wide).astype(np.uint8)

    def __len__(self):
        return len(self.flag)

    def __getitem__(self, index):
        return index


class _Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = torch.nn.Linear(1, 1, bias=False)
        self.head = torch.nn.Linear(1, 1, bias=False)

    def train_step(self, batch, optimizer):
        loss = (self.backbone.weight + self.head.weight).sum() * 0
        return {"loss": loss, "log_vars": {"loss": 0.0}, "num_samples": 1}


class _Recorder(Hook):
    """Notes what the head's group, and then the backbone's, hold for each batch."""

    def __init__(self):
        self.rows = []

    def after_train_iter(self, runner):
        first, last = runner.optimizer.param_groups[0], runner.optimizer.param_groups[-1]
        momentum = last["betas"][0] if "betas" in last else last.get("momentum")
        self.rows.append((runner.iter, last["lr"], momentum, first["lr"]))


def _dataset(section, samples, wide):
    kind = section.get("type") if isinstance(section, dict) else None
    if kind == "RepeatDataset":
        return _mmdet()[kind](_dataset(section["dataset"], samples, wide), section["times"])
    if kind == "MultiImageMixDataset":
        return _dataset(section["dataset"], samples, wide)
    return _Images(samples, wide)


def load(path):
    return mmcv.Config.fromfile(str(path), import_custom_modules=False)


def launch(cfg, samples, gpus, *, wide=0, scales_lr=False, work_dir=None, logger=None, name="run"):
    """Rows of (iteration, lr, momentum, the backbone's lr).

    `wide` images are in the sampler's second group. `scales_lr` is MMDetection's train script in
    place of MMRotate's. Only with a `work_dir` are checkpoints and logs written.
    """
    mmdet, logger = _mmdet(), logger or logging.getLogger("real_mmcv")
    mmdet["get_dist_info"] = lambda: (0, gpus)
    cfg = copy.deepcopy(cfg)
    cfg.gpu_ids = range(gpus)
    meta = {"config": cfg.pretty_text} if work_dir else None
    if meta:
        logger.info(f"Config:\n{meta['config']}")
    for split in ("val", "test"):
        cfg.data.setdefault(split, {})
    with warnings.catch_warnings(), mock.patch("time.sleep"):
        warnings.simplefilter("ignore")
        cfg = mmdet["compat_cfg"](cfg)
        loading = {"samples_per_gpu": 2, **cfg.data.train_dataloader, "workers_per_gpu": 0}
        loading |= {"persistent_workers": False, "runner_type": cfg.runner["type"], "seed": 0}
        dataset = _dataset(cfg.data.train, samples, wide)
        loader = mmdet["build_dataloader"](dataset, dist=gpus > 1, **loading)
        if scales_lr:
            mmdet["auto_scale_lr"](cfg, gpus > 1, logger)
        model, recorder = _Model(), _Recorder()
        parts = {"model": model, "optimizer": build_optimizer(model, cfg.optimizer), "meta": meta}
        runner = build_runner(cfg.runner, {**parts, "work_dir": work_dir, "logger": logger})
        runner.timestamp, runner._world_size = name, gpus
        outputs = (cfg.checkpoint_config, cfg.log_config) if work_dir else (None, None)
        hooks = (cfg.lr_config, cfg.optimizer_config, *outputs, cfg.get("momentum_config"))
        runner.register_training_hooks(*hooks)
        runner.register_hook(recorder)
        if cfg.get("resume_from"):
            with mock.patch("torch.load", partial(torch.load, weights_only=False)):
                runner.resume(cfg.resume_from, map_location="cpu")
        runner.run([loader], [("train", 1)])
    return recorder.rows


def train(cfg, samples, gpus):
    return [(lr, momentum) for _, lr, momentum, _ in launch(cfg, samples, gpus)]


def random_config(rng):
    by_epoch = rng.random() < 0.75
    extent = rng.randint(1, 14) if by_epoch else rng.randint(1, 300)
    runner = {"type": "EpochBasedRunner", "max_epochs": extent}
    if not by_epoch:
        runner = {"type": "IterBasedRunner", "max_iters": extent}
    optimizer = rng.choice([{"type": "SGD", "momentum": 0.9}, {"type": "AdamW"}])
    images = {"type": "DOTADataset"}
    repeated = {"type": "RepeatDataset", "times": rng.randint(1, 3), "dataset": images}
    keys = {
        "model": {"type": "RotatedRetinaNet"},
        "data": {"samples_per_gpu": rng.randint(1, 4), "train": rng.choice([images, repeated])},
        "optimizer": {**optimizer, "lr": rng.choice([0.0001, 0.0025, 0.02])},
        "optimizer_config": {"grad_clip": None},
        "runner": runner,
        "lr_config": _random_hook(rng, "lr", extent),
    }
    if rng.random() < 0.5:
        keys["momentum_config"] = _random_hook(rng, "momentum", extent)
    return "".join(f"{name} = {value!r}\n" for name, value in keys.items())


def _random_hook(rng, name, extent):
    share, how = rng.choice([0.0, 0.1, 0.3, 0.4, 0.75]), rng.choice(["cos", "linear"])
    floor = rng.choice([{f"min_{name}": 1e-5}, {f"min_{name}_ratio": 0.01}, {f"min_{name}": 0}])
    steps = rng.choice([rng.randint(1, 5), [rng.randint(1, extent + 2) for _ in range(3)]])
    cycle = {"pct_start": share, "anneal_strategy": how, "three_phase": rng.random() < 0.3}
    policies = {
        "step": {"step": steps, "gamma": 0.5, f"min_{name}": rng.choice([None, 0.0003])},
        "CosineAnnealing": floor,
        "LinearAnnealing": floor,
        "cyclic": {
            "target_ratio": rng.choice([(10, 1e-4), 4.0] if name == "lr" else [(0.9, 1)]),
            "cyclic_times": rng.randint(1, 4),
            "step_ratio_up": share,
            "anneal_strategy": how,
            "gamma": rng.choice([1, 0.5]),
        },
        "OneCycle": cycle,
    }
    if name == "lr":
        periods = [rng.randint(1, extent), rng.choice([extent, 2000])]
        policies |= {
            "fixed": {},
            "exp": {"gamma": 0.97},
            "inv": {"gamma": 0.1, "power": 0.75},
            "poly": {"power": rng.choice([0.9, 1, 2]), "min_lr": rng.choice([0, 1e-5])},
            "FlatCosineAnnealing": {"start_percent": share, **floor},
            "CosineRestart": {"periods": periods, "restart_weights": [1, 0.5], **floor},
            "OneCycle": {"max_lr": 0.01, **cycle},
        }
    policy = rng.choice(list(policies))
    hook = {"policy": policy, **policies[policy]}
    if policy not in ("cyclic", "OneCycle") and rng.random() < 0.5:
        hook["by_epoch"] = rng.random() < 0.3
    if rng.random() < 0.6:
        hook["warmup"] = rng.choice(["linear", "constant", "exp"])
        hook["warmup_iters"] = rng.choice([1, 3, 20, 100])
        hook["warmup_ratio"] = rng.choice([0.001, 1 / 3]) if name == "lr" else 0.95
        if name == "lr" and rng.random() < 0.2:
            hook["warmup_by_epoch"] = True
    return hook
