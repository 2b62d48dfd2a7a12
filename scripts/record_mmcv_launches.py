"""Records launches of MMDetection 2.28.2's own train script: tests/data/launches/mmcv/.

Run it where scripts/record_mmcv.py runs, with pycocotools installed too. The script trains a
one-layer model on the CPU. Several GPUs are rank 0 of a simulated group.
"""

import contextlib
import json
import math
import os
import random
import runpy
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch

# MMDetection imports compiled operators and other packages that no schedule depends on.
_ABSENT = (
    "mmcv._ext scipy scipy.optimize terminaltables "
    "torchvision torchvision.models torchvision.ops torchvision.ops.boxes"
)
sys.modules.update({name: mock.MagicMock(__path__=[]) for name in _ABSENT.split()})
os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"

import mmdet.apis  # noqa: E402

TARGET = Path(__file__).parent.parent / "tests/data/launches/mmcv"
BASE = """\
model = dict(type='RetinaNet', backbone=dict())
data = dict(
    samples_per_gpu=4,
    workers_per_gpu=0,
    train=dict(type='CocoDataset', data_root='data', ann_file='train.json',
               classes=('forklift', 'person'), pipeline=[]),
    val=dict(),
    test=dict())
optimizer = dict(type='SGD', lr=0.02, momentum=0.9)
optimizer_config = dict(grad_clip=None)
lr_config = dict(policy='CosineAnnealing', by_epoch=False, min_lr=0,
                 warmup='linear', warmup_iters=10, warmup_ratio=0.1)
runner = dict(type='EpochBasedRunner', max_epochs=6)
auto_scale_lr = dict(enable=False, base_batch_size=4)
checkpoint_config = dict(interval=3)
log_config = dict(interval=1000, hooks=[])
dist_params = dict()
log_level = 'ERROR'
load_from = None
resume_from = None
workflow = [('train', 1)]
"""
ITERATIONS = """\
_base_ = 'epochs.py'
runner = dict(_delete_=True, type='IterBasedRunner', max_iters=60)
checkpoint_config = dict(interval=30, by_epoch=False)
"""
ONE, TWO = "python tools/train.py epochs.py", "bash tools/dist_train.sh epochs.py 2"
HALF, AUTO = "--resume-from saved/epoch_3.pth", "--work-dir saved --auto-resume"
COMMANDS = {
    "filters-and-groups": ONE,
    "empty-images-stay": f"{ONE} --cfg-options data.train.filter_empty_gt=False",
    "one-class": f"{ONE} --cfg-options data.train.classes=[person] data.samples_per_gpu=3",
    "scaled-on-two-gpus": f"{TWO} --auto-scale-lr",
    "gpus-flag-is-ignored": f"{ONE} --gpus 4",
    "nothing-to-resume": f"{ONE} --auto-resume",
    "resume": f"{ONE} {HALF}",
    "resume-in-the-config": f"{ONE} --cfg-options resume_from=saved/epoch_3.pth",
    "resume-on-two-gpus": f"{TWO} {HALF}",
    "resume-larger-batch": f"{ONE} {HALF} --cfg-options data.samples_per_gpu=8",
    "resume-edited-rate": f"{ONE} {HALF} --cfg-options optimizer.lr=0.001",
    "resume-highest-number": f"{ONE} {AUTO} --cfg-options runner.max_epochs=8",
    "resume-finished": f"{ONE} --resume-from saved/epoch_6.pth",
    "resume-iterations": "python tools/train.py iterations.py --resume-from stepped/iter_30.pth",
    "crash-no-checkpoint": f"{ONE} --resume-from saved/epoch_4.pth",
    "crash-no-annotations": f"{ONE} --cfg-options data.train.ann_file=val.json",
    "crash-class-without-comma": f"{ONE} --cfg-options data.train.classes=person",
    "crash-no-class-matches": f"{ONE} --cfg-options data.train.classes=[pallet]",
}


def annotations():
    """Wide, tall, square and tiny images, some without a box of the two classes."""
    rng = random.Random(0)
    sizes = [(640, 480)] * 4 + [(480, 640), (500, 500), (640, 31)]
    images = [dict(zip(("width", "height"), rng.choice(sizes), strict=True)) for _ in range(60)]
    boxes = [{"image_id": rng.randrange(60), "category_id": rng.randint(1, 3)} for _ in range(140)]
    return {
        "images": [{"id": n, "file_name": f"{n}.jpg", **image} for n, image in enumerate(images)],
        "annotations": [{"id": n, **box} for n, box in enumerate(boxes)],
        "categories": [
            {"id": n, "name": c} for n, c in enumerate(("person", "forklift", "cone"), 1)
        ],
    }


class Model(torch.nn.Linear):
    def __init__(self, rows):
        super().__init__(1, 1)
        self.rows = rows

    def init_weights(self):
        pass

    def train_step(self, batch, optimizer):
        self.rows.append(optimizer.param_groups[0]["lr"])
        return {"loss": self.weight.sum() * 0}


def launch(command):
    """The iteration that it starts from, its dataset's length, and each iteration's rate."""
    _, _, config, *words = shlex.split(command)
    gpus = int(words.pop(0)) if command.startswith("bash") else 1
    words += ["--no-validate", *(["--launcher", "pytorch"] if gpus > 1 else [])]
    rows, seen, train = [], {}, mmdet.apis.train_detector

    def watched(model, datasets, *args, **named):
        seen["samples"] = len(datasets[0])
        train(model, datasets, *args, **named)

    def before_run(hook, runner):
        seen["first_iteration"] = runner.iter

    ranks = ("mmcv.runner", "mmcv.runner.base_runner", "mmdet.apis.train", "mmdet.datasets.builder")
    patches = {
        **{f"{module}.get_dist_info": lambda: (0, gpus) for module in ranks},
        **{f"mmdet.apis.train.build_{how}": lambda model, *_, **__: model for how in ("dp", "ddp")},
        "mmdet.datasets.samplers.infinite_sampler.sync_random_seed": lambda seed: seed,
        "mmdet.datasets.custom.CustomDataset.__getitem__": lambda dataset, index: 0,
        "mmdet.models.build_detector": lambda *args, **named: Model(rows),
        "mmdet.apis.train_detector": watched,
        "mmdet.apis.init_random_seed": lambda *args, **named: 0,
        "mmdet.utils.collect_env": dict,
        "mmcv.runner.init_dist": lambda *args, **named: None,
        "mmcv.runner.hooks.IterTimerHook.before_run": before_run,
        "torch.cuda.current_device": lambda: 0,
        "torch.UntypedStorage.cuda": lambda storage, device: storage,
        "time.sleep": lambda seconds: None,
        "sys.argv": ["train.py", config, *words],
    }
    with contextlib.ExitStack() as stack:
        for name, replacement in patches.items():
            stack.enter_context(mock.patch(name, replacement))
        runpy.run_path(f"{mmdet.__path__[0]}/.mim/tools/train.py", run_name="__main__")
    return seen, rows


def record(name, command):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(shutil.copytree(TARGET, f"{folder}/workspace"))
        try:
            seen, rows = launch(command)
        except Exception as error:
            if not name.startswith("crash"):
                raise
            return {"crash": f"{type(error).__name__}: {error}"[:100]}
        finally:
            os.chdir(TARGET)
    ends = {"first_lr": rows[0], "last_lr": rows[-1], "lr_sum": math.fsum(rows)} if rows else {}
    return {**seen, "iterations": len(rows), **ends}


def write_workspace():
    Path("data").mkdir()
    Path("data/train.json").write_text(json.dumps(annotations()))
    Path("epochs.py").write_text(BASE)
    Path("iterations.py").write_text(ITERATIONS)
    for config, folder in (("epochs.py", "saved"), ("iterations.py", "stepped")):
        launch(f"python tools/train.py {config} --work-dir {folder}")
        for path in Path(folder).iterdir():
            if path.name not in ("epoch_3.pth", "epoch_6.pth", "iter_30.pth"):
                path.unlink()


def main():
    shutil.rmtree(TARGET, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:  # a checkpoint holds its predecessor's path
        os.chdir(folder)
        write_workspace()
        os.chdir(shutil.copytree(folder, TARGET))
    cases = [{"name": n, "command": c, **record(n, c)} for n, c in COMMANDS.items()]
    Path("cases.jsonl").write_text("".join(f"{json.dumps(case)}\n" for case in cases))


if __name__ == "__main__":
    main()
