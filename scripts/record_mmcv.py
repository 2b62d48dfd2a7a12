"""Records what the real mmcv runner does: tests/data/cases/mmcv.jsonl and tests/data/runs/mmcv/.

Run it in an environment that has torch, mmcv==1.7.2 and, without its dependencies, mmdet==2.28.2.
"""

import copy
import json
import logging
import math
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "crosscheck"))
import real_mmcv

DATA = Path(__file__).parent.parent / "tests/data"
BASE = """\
model = dict(type='RotatedRetinaNet')
data = dict(samples_per_gpu=2, workers_per_gpu=2, train=dict(type='DOTADataset'))
optimizer = dict(type='SGD', lr=0.0025, momentum=0.9, weight_decay=0.0001)
optimizer_config = dict(grad_clip=None)
lr_config = dict(policy='step', warmup='linear', warmup_iters=50, warmup_ratio=1 / 3, step=[8, 11])
runner = dict(type='EpochBasedRunner', max_epochs=12)
checkpoint_config = dict(interval=1)
log_config = dict(interval=10, hooks=[dict(type='TextLoggerHook')])
"""
ITERATIONS = "runner = dict(_delete_=True, type='IterBasedRunner', max_iters=300)\n"
ADAMW = "optimizer = dict(_delete_=True, type='AdamW', lr=0.001, betas=(0.95, 0.99))\n"
SCALED = "auto_scale_lr = dict(enable=True, base_batch_size=16)\n"
COCO = "model = dict(type='RetinaNet')\ndata = dict(train=dict(type='CocoDataset'))\n"


def policy(name, arguments=""):
    return f"lr_config = dict(_delete_=True, policy='{name}', {arguments})\n"


def momentum(name, arguments=""):
    return f"momentum_config = dict(policy='{name}', {arguments})\n"


COSINE = policy("CosineAnnealing", "by_epoch=False, min_lr_ratio=0.01")
WARM = "warmup='linear', warmup_iters=70, warmup_ratio=0.001"
# A child of BASE, and how it is launched. `before` is the first launch of a resumed run.
RUNS = {
    "step-1x": ("", {}),
    "step-odd-samples-three-gpus": ("", {"samples": 101, "gpus": 3}),
    "step-every-three-floor": ("lr_config = dict(step=3, gamma=0.5, min_lr=0.0005)", {}),
    "step-every-iterations": (policy("step", "step=7, gamma=0.9, by_epoch=False"), {}),
    "step-out-of-order": ("lr_config = dict(step=[9, 4, 10])", {}),
    "step-inside-constant-warmup": ("lr_config = dict(warmup='constant', step=[1, 5])", {}),
    "warmup-by-epoch-exp": (
        "lr_config = dict(warmup='exp', warmup_iters=2, warmup_by_epoch=True)",
        {},
    ),
    "warmup-off": ("lr_config = dict(warmup=None)", {}),
    "cosine-by-epoch": (policy("CosineAnnealing", f"min_lr=1e-5, {WARM}"), {}),
    "cosine-by-iteration": (policy("CosineAnnealing", f"min_lr=0, by_epoch=False, {WARM}"), {}),
    "flat-cosine": (policy("FlatCosineAnnealing", "start_percent=0.625, min_lr_ratio=0.1"), {}),
    "linear-annealing": (policy("LinearAnnealing", "min_lr=1e-4, by_epoch=False"), {}),
    "restarts": (policy("CosineRestart", "periods=[5, 9], restart_weights=[1, 0.5], min_lr=0"), {}),
    "poly-by-epoch": (policy("poly", f"power=0.9, min_lr=1e-4, {WARM}"), {}),
    "exp": (policy("exp", "gamma=0.8"), {}),
    "inv": (policy("inv", "gamma=0.01, power=0.75, by_epoch=False"), {}),
    "fixed": (policy("fixed", WARM), {}),
    "no-hook": ("lr_config = None", {}),
    "cyclic-adamw": (ADAMW + policy("cyclic", "target_ratio=(10, 1e-4)") + momentum("cyclic"), {}),
    "cyclic-seven-shrinking": (policy("cyclic", "cyclic_times=7, gamma=0.5, target_ratio=4.0"), {}),
    "cyclic-no-rise": (policy("cyclic", "cyclic_times=3, gamma=0.5, step_ratio_up=0"), {}),
    "one-cycle": (policy("OneCycle", "max_lr=0.01") + momentum("OneCycle"), {}),
    "one-cycle-three-phase": (
        policy("OneCycle", "max_lr=0.01, three_phase=True, anneal_strategy='linear'")
        + momentum("OneCycle", "three_phase=True"),
        {},
    ),
    "momentum-cosine-warmup": (
        momentum("CosineAnnealing", "min_momentum=0.8, warmup='linear', warmup_iters=40"),
        {},
    ),
    "momentum-step": (momentum("step", "step=[4, 6], gamma=0.9, min_momentum=0.75"), {}),
    "iterations-poly": (ITERATIONS + policy("poly", f"power=0.9, {WARM}"), {}),
    "iterations-inherit-epoch-steps": (ITERATIONS, {}),
    "iterations-by-epoch-is-inert": (
        ITERATIONS + "lr_config = dict(by_epoch=True)\n" + momentum("step", "step=2"),
        {},
    ),
    "repeat": (
        "data = dict(train=dict(_delete_=True, type='RepeatDataset', times=3,"
        " dataset=dict(type='DOTADataset')))",
        {"samples": 25, "gpus": 2},
    ),
    "imgs-per-gpu-wins": ("data = dict(imgs_per_gpu=8)", {}),
    "scaling-ignored-by-mmrotate": (SCALED, {"gpus": 2}),
    "scaling-by-mmdet": (COCO + SCALED, {"gpus": 2, "scales_lr": True}),
    "resume": ("", {"resume": 1}),
    "resume-edited-lr": (
        "optimizer = dict(lr=0.01)",
        {"resume": 5, "before": {"optimizer.lr": 0.02}},
    ),
    "resume-longer-cosine": (COSINE, {"resume": 6, "before": {"runner.max_epochs": 6}}),
    "resume-more-gpus": (COSINE, {"gpus": 4, "resume": 5, "before": {"gpus": 1}}),
    "resume-larger-batch": (COSINE, {"resume": 8, "before": {"data.samples_per_gpu": 1}}),
}
# The key that is to blame comes first.
CRASHES = {
    "cosine-inherits-step": (
        "lr_config.step",
        "lr_config = dict(policy='CosineAnnealing', min_lr=0)",
    ),
    "cosine-without-floor": ("lr_config.min_lr", policy("CosineAnnealing")),
    "cosine-lower-case": ("lr_config.policy", policy("cosine", "min_lr=0")),
    "step-tuple": ("lr_config.step", "lr_config = dict(step=(8, 11))"),
    "step-float": ("lr_config.step", "lr_config = dict(step=[12 * 2 / 3, 11])"),
    "warmup-float": ("lr_config.warmup_iters", "lr_config = dict(warmup_iters=1e2)"),
    "warmup-zero": ("lr_config.warmup_iters", "lr_config = dict(warmup_iters=0)"),
    "warmup-ratio-zero": ("lr_config.warmup_ratio", "lr_config = dict(warmup_ratio=0)"),
    "warmup-unknown": ("lr_config.warmup", "lr_config = dict(warmup='cosine')"),
    "target-ratio-list": ("lr_config.target_ratio", policy("cyclic", "target_ratio=[10, 1e-4]")),
    "cyclic-by-epoch": ("lr_config.by_epoch", policy("cyclic", "by_epoch=True")),
    "periods-run-out": ("lr_config.periods", policy("CosineRestart", "periods=[10], min_lr=0")),
    "total-steps-too-few": (
        "lr_config.total_steps",
        policy("OneCycle", "max_lr=1, total_steps=99"),
    ),
    "total-epochs-differs": ("total_epochs", "total_epochs = 24"),
    "both-lengths": ("runner.max_epochs", "runner = dict(type='IterBasedRunner', max_iters=300)"),
    "iterations-warmup-by-epoch": (
        "lr_config.warmup_by_epoch",
        ITERATIONS + "lr_config = dict(warmup_by_epoch=True)",
    ),
    "adamw-inherits-momentum": ("optimizer.momentum", "optimizer = dict(type='AdamW', lr=0.0001)"),
    "momentum-on-adagrad": (
        "momentum_config",
        "optimizer = dict(_delete_=True, type='Adagrad', lr=0.01)\n" + momentum("cyclic"),
    ),
    "beta-warmed-to-one": (
        "momentum_config.warmup_ratio",
        ADAMW + momentum("cyclic", "warmup='linear', warmup_iters=9, warmup_ratio=0.95"),
    ),
    "batch-twice": (
        "data.train_dataloader.samples_per_gpu",
        "data = dict(train_dataloader=dict(samples_per_gpu=4))",
    ),
    "bare-base-name": ("optimizer.lr", "optimizer = dict(lr=optimizer['lr'] * 2)"),
    "dict-over-list": ("lr_config.step", "lr_config = dict(step=dict(first=8))"),
    "base-attribute": ("", "optimizer = dict(lr=_base_.optimizer.lr * 2)"),
}


def load(files, folder):
    for name, text in files.items():
        (folder / name).write_text(text)
    return real_mmcv.load(folder / "config.py")


def first_launch(cfg, folder, samples, gpus, before, **more):
    cfg = copy.deepcopy(cfg)
    cfg.merge_from_dict({key: value for key, value in before.items() if key != "gpus"})
    real_mmcv.launch(cfg, samples, before.get("gpus", gpus), work_dir=str(folder), **more)


def record(name, child, folder, key=None, samples=60, gpus=1, resume=0, before=(), **more):
    files = {"base.py": BASE, "config.py": f"_base_ = './base.py'\n{child.strip()}\n"}
    args = ["--samples", str(samples), "--gpus", str(gpus)]
    case = {"name": f"mmcv-{name}", "files": files, "config": "config.py", "args": args}
    try:
        cfg = load(files, folder)
        if resume:
            first_launch(cfg, folder, samples, gpus, dict(before))
            cfg.resume_from = str(folder / f"epoch_{resume}.pth")
            args += ["--resume-epoch", str(resume)]
            args += [word for name in before for word in ("--before", f"{name}={before[name]}")]
        rows = real_mmcv.launch(cfg, samples, gpus, **more)
    except Exception as error:
        if key is None:
            raise
        return case | {"crash": {"key": key, "error": f"{type(error).__name__}: {error}"[:160]}}
    if key is not None:
        raise SystemExit(f"{name} did not crash")
    picked = {0, 1, 49, 50, 69, 70, len(rows) - 1, *range(0, len(rows), len(rows) // 12)}
    return case | {
        "first_iteration": rows[0][0],
        "iterations": len(rows),
        "points": [row[:3] for index, row in enumerate(rows) if index in picked],
        "lr_sum": math.fsum(row[1] for row in rows),
        "momentum_sum": math.fsum(row[2] for row in rows),
        "clean": True,
    }


def logged(cfg, folder, name, gpus=1):
    """One launch that writes its logs as the train script's logger does."""
    logger, handler = logging.getLogger("mmrotate"), logging.FileHandler(folder / f"{name}.log")
    handler.setFormatter(logging.Formatter("%(asctime)s - %(name)s - %(levelname)s - %(message)s"))
    handler.addFilter(lambda entry: not str(entry.msg).startswith(("Start running", "Hooks will")))
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    real_mmcv.launch(cfg, 130, gpus, work_dir=str(folder), logger=logger, name=name)


def record_logs(folder):
    groups = "optimizer = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))\n"
    short = "runner = dict(max_epochs=4)\n"
    for name, child in (
        ("resumed", short + policy("CosineAnnealing", f"by_epoch=False, min_lr=0, {WARM}")),
        ("iterations", ITERATIONS + policy("poly", f"power=0.9, {WARM}") + groups),
    ):
        child += "checkpoint_config = dict(interval=100)\n" * (name == "iterations")
        work_dir, target = folder / name, DATA / "runs/mmcv" / name
        work_dir.mkdir()
        cfg = load({"base.py": BASE, "config.py": f"_base_ = './base.py'\n{child}"}, folder)
        logged(cfg, work_dir, "20240101_090000")
        if name == "resumed":
            cfg.resume_from = str(work_dir / "epoch_2.pth")
            logged(cfg, work_dir, "20240102_090000", gpus=2)
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir(parents=True)
        for log in work_dir.glob("*.log*"):
            (target / log.name).write_text(log.read_text().replace(str(folder), "work_dirs"))


def main():
    launches = [(name, child, how) for name, (child, how) in RUNS.items()]
    launches += [(f"crash-{n}", child, {"key": key}) for n, (key, child) in CRASHES.items()]
    with open(DATA / "cases/mmcv.jsonl", "w") as out:
        for name, child, how in launches:
            with tempfile.TemporaryDirectory() as folder:
                print(json.dumps(record(name, child, Path(folder), **how)), file=out)
    with tempfile.TemporaryDirectory() as folder:
        record_logs(Path(folder))


if __name__ == "__main__":
    main()
