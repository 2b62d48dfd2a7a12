"""Records what Det3D and MMDetection 1.x do: tests/data/cases/det3d.jsonl and mmdet1.jsonl.

usage: record_forerunners.py CENTERPOINT_CHECKOUT S2ANET_CHECKOUT

Run it in an environment that has torch and mmcv==0.2.14. Each checkout's own `train_detector`
trains a one-layer model on the CPU. Several GPUs are rank 0 of a simulated group.
"""

import ast
import collections.abc
import json
import logging
import math
import re
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch

# Neither was written for this Python, and their imports reach compiled operators.
collections.Iterable = collections.abc.Iterable
for absent in (
    "torchvision",
    "torchvision.models",
    "terminaltables",
    "requests",
    "spconv",
    "mmcv._ext",
):
    sys.modules.setdefault(absent, mock.MagicMock(__path__=[]))

CASES = Path(__file__).parent.parent / "tests/data/cases"
COMMON = """\
optimizer_config = dict(grad_clip=None)
checkpoint_config = dict(interval=1)
log_config = dict(interval=1000, hooks=[])
log_level = 'ERROR'
load_from = None
resume_from = None
workflow = [('train', 1)]
total_epochs = 6
"""
DET3D = f"""\
model = dict(type='PointPillars')
data = dict(samples_per_gpu=2, workers_per_gpu=0, train=dict(type='WaymoDataset'))
optimizer = dict(type='adam', amsgrad=0.0, wd=0.01, fixed_wd=True, moving_average=False)
lr_config = dict(type='one_cycle', lr_max=0.003, moms=[0.95, 0.85], div_factor=10.0, pct_start=0.4)
{COMMON}"""
MMDET_1 = f"""\
model = dict(type='S2ANetDetector')
data = dict(imgs_per_gpu=2, workers_per_gpu=0, train=dict(type='DotaDataset'))
optimizer = dict(type='SGD', lr=0.01, momentum=0.9, weight_decay=0.0001)
lr_config = dict(policy='step', warmup='linear', warmup_iters=20, warmup_ratio=1 / 3, step=[4, 5])
{COMMON}"""
COSINE = "lr_config = dict(policy='cosine', by_epoch=False, target_lr=1e-4)"
# A last line for the config, and how it is launched. `key` is to blame for a crash.
DET3D_RUNS = {
    "one-cycle": ("", {}),
    "odd-samples-three-gpus": ("", {"samples": 101, "gpus": 3}),
    "short-warmup": ("lr_config['pct_start'] = 0.05", {}),
    "optimizer-lr-is-ignored": ("optimizer['lr'] = 0.1", {}),
    "resume": ("", {"resume": 2}),
    "resume-more-gpus": ("", {"resume": 3, "gpus": 2, "before": {"gpus": 1}}),
    "resume-edited-rate": ("", {"resume": 3, "before": {"lr_config.lr_max": 0.001}}),
    "resume-longer": ("", {"resume": 4, "before": {"total_epochs": 4}}),
    "crash-no-warmup": ("lr_config['pct_start'] = 0.0", {"key": "lr_config.pct_start"}),
    "crash-no-divisor": ("lr_config['div_factor'] = 0", {"key": "lr_config.div_factor"}),
    "crash-coupled-decay": ("optimizer['fixed_wd'] = False", {"key": "optimizer.fixed_wd"}),
    "crash-no-decay": ("del optimizer['wd']", {"key": "optimizer.wd"}),
}
MMDET_1_RUNS = {
    "step": ("", {"samples": 101, "gpus": 2}),
    "groups": ("optimizer['paramwise_options'] = dict(bias_lr_mult=2.0)", {}),
    "cosine": (COSINE, {}),
    "cosine-to-zero": ("lr_config = dict(policy='cosine')", {}),
    "cosine-inherits-step": ("lr_config['policy'] = 'cosine'", {}),
    "step-has-no-floor": ("lr_config['min_lr'] = 0.005", {}),
    "poly": ("lr_config = dict(policy='poly', power=0.9, min_lr=1e-4)", {}),
    "later-keys-are-ignored": (
        "momentum_config = dict(policy='cyclic')\n"
        "runner = dict(type='EpochBasedRunner', max_epochs=24)",
        {"version": "mmdet1"},
    ),
    "resume-more-gpus": (COSINE, {"resume": 3, "gpus": 2, "before": {"gpus": 1}}),
    "resume-edited-rate": ("", {"resume": 3, "before": {"optimizer.lr": 0.02}}),
}


class Frames:
    def __init__(self, count):
        self.flag = np.zeros(count, np.uint8)

    def __len__(self):
        return len(self.flag)

    def __getitem__(self, index):
        return index


def definitions(names, *paths):
    """Adds the files' functions and classes to `names`, without running their imports."""
    for path in paths:
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                exec(compile(ast.Module([node], []), path, "exec"), names)


def stand_ins(gpus):
    samplers = torch.utils.data
    return {
        "torch": torch,
        "nn": torch.nn,
        "np": np,
        "math": math,
        "re": re,
        "partial": partial,
        "Sampler": samplers.Sampler,
        "_DistributedSampler": samplers.DistributedSampler,
        "DataLoader": lambda *args, **named: samplers.DataLoader(*args, **named),
        "get_dist_info": lambda: (0, gpus),
        "collate_kitti": list,
        "collate": lambda batch, samples_per_gpu: batch,
        "DistSamplerSeedHook": lambda: None,
    }


def recording(runner, rows):
    """The real runner, which notes the first group's values in place of a forward pass."""

    class Recording(runner):
        def __init__(self, model, _, *more):
            super().__init__(model, self.batch_processor_inline, *more)

        def batch_processor_inline(self, model, *args, **named):
            group = self.optimizer.param_groups[0]
            momentum = group["betas"][0] if "betas" in group else group["momentum"]
            rows.append([float(group["lr"]), float(momentum)])
            return {"loss": sum(each.sum() for each in model.parameters()) * 0}

        def register_hook(self, hook, *args, **named):
            if hook is not None:
                super().register_hook(hook, *args, **named)

        def resume(self, checkpoint):
            with mock.patch("torch.load", partial(torch.load, weights_only=False)):
                super().resume(checkpoint, map_location="cpu")

    return Recording


def det3d(checkout, gpus, rows):
    sys.path.insert(0, str(checkout))
    from det3d.solver import fastai_optim, learning_schedules_fastai
    from det3d.torchie import Config, trainer

    trainer.checkpoint.find_all_spconv_keys = lambda model: set()
    names = stand_ins(gpus) | {"lsf": learning_schedules_fastai}
    files = ("datasets/loader/sampler", "datasets/loader/build_loader", "builder")
    definitions(names, *(checkout / f"det3d/{f}.py" for f in (*files, "torchie/apis/train")))
    names["OptimWrapper"], names["Trainer"] = (
        fastai_optim.OptimWrapper,
        recording(trainer.Trainer, rows),
    )
    names["DistOptimizerHook"] = trainer.OptimizerHook
    names["DistributedDataParallel"] = lambda model, **named: model
    names["apex"] = mock.Mock(**{"parallel.convert_syncbn_model": lambda model: model})
    return Config, names["train_detector"]


def mmdet_1(checkout, gpus, rows):
    from mmcv import Config, runner

    names = stand_ins(gpus) | {"obj_from_dict": runner.obj_from_dict}
    files = ("datasets/loader/sampler", "datasets/loader/build_loader", "apis/train")
    definitions(names, *(checkout / f"mmdet/{name}.py" for name in files))
    names["Runner"], names["DistOptimizerHook"] = (
        recording(runner.Runner, rows),
        runner.OptimizerHook,
    )
    for wrapper in ("MMDataParallel", "MMDistributedDataParallel"):
        names[wrapper] = lambda model, **named: model
    return Config, names["train_detector"]


def train(trainer, text, folder, samples, gpus, changes):
    rows, keys = [], {"work_dir": folder, "local_rank": 0, "gpus": 1}
    exec(text, {}, keys)
    for key, value in changes.items():
        section, _, name = key.rpartition(".")
        (keys[section] if section else keys)[name] = value
    config, train_detector = trainer(gpus, rows)
    model = torch.nn.Sequential(torch.nn.Linear(1, 1))
    model.cuda = lambda *device: model
    with mock.patch("time.sleep"):
        train_detector(model, Frames(samples), config(keys), gpus > 1, logger=logging.getLogger())
    return rows


def record(trainer, text, samples=60, gpus=1, resume=0, before=(), key=None, version=None):
    args, before, changes = ["--samples", str(samples), "--gpus", str(gpus)], dict(before), {}
    args += ["--trainer-version", version] if version else []
    case = {"files": {"config.py": text}, "config": "config.py", "args": args}
    with tempfile.TemporaryDirectory() as folder:
        first = 0
        if resume:
            args += ["--resume-epoch", str(resume)]
            args += [word for name in before for word in ("--before", f"{name}={before[name]}")]
            train(trainer, text, folder, samples, before.pop("gpus", gpus), before)
            changes["resume_from"] = f"{folder}/epoch_{resume}.pth"
            first = torch.load(changes["resume_from"], weights_only=False)["meta"]["iter"]
        try:
            rows = train(trainer, text, folder, samples, gpus, changes)
        except Exception as error:
            if key is None:
                raise
            return case | {"crash": {"key": key, "error": f"{type(error).__name__}: {error}"}}
    assert key is None, f"{key} did not crash"
    if resume and trainer.func is det3d:  # its scheduler counts from the epoch, not the checkpoint
        first = resume * len(rows) // (6 - resume)
    picked = {0, 1, 19, 20, len(rows) - 1, *range(0, len(rows), len(rows) // 10)}
    return case | {
        "first_iteration": first,
        "iterations": len(rows),
        "points": [[first + at, *row] for at, row in enumerate(rows) if at in picked],
        "lr_sum": math.fsum(row[0] for row in rows),
        "momentum_sum": math.fsum(row[1] for row in rows),
        "clean": True,
    }


def main(centerpoint, s2anet):
    for name, trainer, base, runs in (
        ("det3d", partial(det3d, Path(centerpoint)), DET3D, DET3D_RUNS),
        ("mmdet1", partial(mmdet_1, Path(s2anet)), MMDET_1, MMDET_1_RUNS),
    ):
        with open(CASES / f"{name}.jsonl", "w") as out:
            for title, (line, how) in runs.items():
                case = record(trainer, f"{base}{line}\n", **how)
                print(json.dumps({"name": f"{name}-{title}", **case}), file=out)


if __name__ == "__main__":
    main(*sys.argv[1:])
