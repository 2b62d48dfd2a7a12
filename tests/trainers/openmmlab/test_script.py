"""What a training script does to the config between loading it and training with it."""

import json
import shlex

import pytest
from support import cli, det3d, findings, said, write

import lrviz
from lrviz.config import read_source
from lrviz.config.python.loading import read_python
from lrviz.trainers.common import Launch
from lrviz.trainers.openmmlab.code.training import SavedConfig
from lrviz.trainers.openmmlab.mmcv import TRAINER

START = """\
import argparse
import torch
from {config} import Config, DictAction
parser = argparse.ArgumentParser()
parser.add_argument('config')
parser.add_argument('--launcher', default='none')
parser.add_argument('--cfg-options', nargs='+', action=DictAction)
parser.add_argument('--quick', action='store_true')
args = parser.parse_args()
cfg = Config.fromfile(args.config)
{edit}
if args.cfg_options is not None:
    cfg.merge_from_dict(args.cfg_options)
"""
EDITED_LINE = "tools/train.py:11"
MMENGINE = """\
model = dict(type='RetinaNet')
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=12)
train_dataloader = dict(batch_size=2, sampler=dict(type='DefaultSampler'), dataset=dict(type='X'))
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
param_scheduler = [dict(type='MultiStepLR', milestones=[2])]
"""
MMCV = """\
model = dict(type='VoxelNet')
data = dict(samples_per_gpu=2, train=dict(type='KittiDataset'))
optimizer = dict(type='SGD', lr=0.01, momentum=0.9)
optimizer_config = dict(grad_clip=None)
lr_config = dict(policy='step', step=[2])
runner = dict(type='EpochBasedRunner', max_epochs=12)
workflow = [('train', 1)]
"""
SETUP = """\
import copy
from mmcv.runner import build_optimizer, build_runner, get_dist_info
from mmdet.datasets import build_dataloader

def train_detector(model, dataset, cfg):
    cfg = copy.deepcopy(cfg)
    batch = cfg.data.pop('samples_per_gpu')
    {edit}
    optimizer = build_optimizer(model, cfg.optimizer)
    runner = build_runner(cfg.runner, default_args=dict(optimizer=optimizer))
    runner.register_training_hooks(cfg.lr_config, None, None, None, cfg.get('momentum_config'))
    runner.run([build_dataloader(dataset, samples_per_gpu=batch)], cfg.workflow)
"""
RATE = "cfg.optim_wrapper.optimizer.lr"


def with_mmengine(edit, after="", name="tools/train.py"):
    end = f"from mmengine.runner import Runner\nrunner = Runner.from_cfg(cfg)\n{after}\n"
    write(START.format(config="mmengine", edit=edit) + end + "runner.train()\n", name)
    return write(MMENGINE, "configs/a.py")


def with_mmcv(edit="", setup=None, more=""):
    end = "from mmdet.apis.train import train_detector\ntrain_detector(None, None, cfg)\n"
    write(START.format(config="mmcv", edit=edit) + end, "tools/train.py")
    if setup is not None:
        write(SETUP.format(edit=setup), "mmdet/apis/train.py")
    return write(MMCV + more, "configs/a.py")


def summarise(result):
    answer = json.loads(result.stdout)
    return (
        answer["iterations"],
        pytest.approx(answer["key_points"]["lr_max"]["lr"]),
        answer["certain"],
    )


def plot(config, *options):
    """Give the iterations, the peak and the certainty of a run on 40 samples."""
    return summarise(cli("plot", config, "--samples", 40, "--format", "json", *options))


def check(command):
    options = ("--samples", 40, "--torch", "1.13", "--format", "json")
    return summarise(cli("check", *options, *shlex.split(command)))


def list_uncertainties(config):
    found = findings(config, "--samples", 40)
    return " ".join(each["message"] for each in found if each["rule"] == "uncertain-schedule")


@pytest.mark.parametrize(
    ("edit", "iterations", "peak"),
    [
        (f"{RATE} *= 4", 240, 0.04),
        ("cfg.train_cfg.max_epochs = 3", 60, 0.01),
        ("cfg['train_dataloader']['batch_size'] = 8", 60, 0.01),
        ("cfg.merge_from_dict({'train_cfg.max_epochs': 5})", 100, 0.01),
        ("cfg.optim_wrapper.optimizer = dict(type='AdamW', lr=1e-4)", 240, 1e-4),
        (f"{RATE} = 0.001 * cfg.train_dataloader.batch_size", 240, 0.002),
        ("cfg.param_scheduler.append(dict(type='ConstantLR', factor=0.5, end=4))", 240, 0.005),
        (f"if cfg.model.type == 'RetinaNet': {RATE} = 0.5", 240, 0.5),
        (f"if 'fp16' not in cfg: {RATE} = 0.5", 240, 0.5),
    ],
)
def test_a_known_edit_is_drawn_and_named(edit, iterations, peak):
    config = with_mmengine(edit)
    assert plot(config) == check(f"python tools/train.py {config}") == (iterations, peak, True)
    assert f"{EDITED_LINE} sets" in said(cli("plot", config, "--samples", 40).stdout)


@pytest.mark.parametrize(
    "edit",
    [
        "cfg.model.depth = torch.cuda.device_count()",
        "cfg.train_dataloader.num_workers = torch.cuda.device_count()",
        f"if args.quick: {RATE} = 1",
        f"if cfg.model.type == 'YOLOX': {RATE} = 1",
        f"print({RATE})",
        f"{RATE} = 0.01",
        "if torch.__version__ == '1.8.1': cfg.optim_wrapper.optimizer.type = 'FixedSGD'",
    ],
)
def test_an_edit_that_leaves_the_schedule_alone_is_not_mentioned(edit):
    config = with_mmengine(edit)
    assert plot(config) == (240, 0.01, True)
    assert "train.py" not in cli("plot", config, "--samples", 40).stdout


@pytest.mark.parametrize(
    "edit",
    [
        f"{RATE} *= torch.cuda.device_count()",
        "if torch.cuda.is_available(): cfg.train_cfg.max_epochs = 3",
        "import tuner; tuner.tune(cfg)",
        "import json; cfg.merge_from_dict(json.load(open(args.config + '.json')))",
    ],
)
def test_an_unknown_edit_is_uncertain_and_named(edit):
    config = with_mmengine(edit)
    assert plot(config) == (240, 0.01, False)
    assert EDITED_LINE in list_uncertainties(config)


@pytest.mark.parametrize(
    ("after", "is_certain"),
    [
        (f"{RATE} = 1", True),  # the Runner has a copy by then
        ("for group in runner.optim_wrapper.param_groups: group['lr'] = 1", False),
        ("runner.train_loop._max_epochs = 3", False),
        ("Runner.from_cfg(cfg).train()", False),
        ("Runner.from_cfg(cfg).test()", True),
    ],
)
def test_code_after_the_runner_is_built_can_make_the_curve_uncertain(after, is_certain):
    assert plot(with_mmengine("", after)) == (240, 0.01, is_certain)


def test_the_command_chooses_the_script_and_its_branch():
    config = with_mmengine("")
    with_mmengine("if args.quick: cfg.train_cfg.max_epochs = 4", name="tools/fit.py")
    assert check(f"python tools/fit.py {config} --quick") == (80, 0.01, True)
    assert check(f"python tools/fit.py {config}") == (240, 0.01, True)
    assert check(f"python tools/train.py {config} --quick") == (240, 0.01, True)


def test_the_options_undo_an_edit_that_comes_before_them():
    command = f"python tools/train.py {with_mmengine('cfg.train_cfg.max_epochs = 3')}"
    assert check(f"{command} --cfg-options train_cfg.max_epochs=5") == (100, 0.01, True)


def test_a_rate_that_the_script_computes_follows_the_gpus_and_the_batch():
    size = "cfg.train_dataloader.batch_size * torch.distributed.get_world_size()"
    config = with_mmengine(f"{RATE} *= {size} / 16")
    assert plot(config, "--gpus", 4) == (60, 0.005, True)
    assert plot(config, "--gpus", 2, "--batch-size", 20) == (24, 0.0125, True)


def test_each_config_of_an_audit_takes_its_own_branch():
    with_mmengine(f"if cfg.model.type == 'YOLOX': {RATE} *= torch.cuda.device_count()")
    write(MMENGINE.replace("RetinaNet", "YOLOX"), "configs/b.py")
    found = findings("configs", "--samples", 40)
    assert [each["file"] for each in found] == ["configs/b.py"]


def test_adapt_does_not_write_a_key_that_the_script_changes():
    with pytest.raises(lrviz.LrvizError, match=EDITED_LINE):
        lrviz.adapt(with_mmengine(f"{RATE} *= 4"), epochs=24, samples=40)


@pytest.mark.parametrize(
    ("edit", "setup", "expected"),
    [
        ("", "pass", (240, 0.01, True)),
        ("cfg.optimizer['lr'] /= 2", None, (240, 0.005, True)),
        ("cfg.optimizer['lr'] /= 2", "cfg.optimizer.lr /= 2", (240, 0.0025, True)),
        ("", "batch *= 2", (120, 0.01, True)),
        ("", "cfg.runner.max_epochs += 1", (260, 0.01, True)),
        ("", "cfg.lr_config = dict(policy='step', step=[2], gamma=2.0)", (240, 0.02, True)),
        ("", "batch = len(dataset.scenes)", (240, 0.01, False)),
    ],
)
def test_mmcv_is_followed_through_the_checkouts_own_setup(edit, setup, expected):
    assert plot(with_mmcv(edit, setup)) == expected


@pytest.mark.parametrize(("power", "peak"), [("1", 0.04), ("0.5", 0.02)])
def test_a_checkout_scales_the_rate_in_its_own_way(power, peak):
    ratio = "batch * get_dist_info()[1] / cfg.auto_scale_lr.base_batch_size"
    more = "auto_scale_lr = dict(enable=True, base_batch_size=2)"
    config = with_mmcv("", f"cfg.optimizer.lr *= ({ratio}) ** {power}", more)
    assert plot(config, "--gpus", 4) == (60, peak, True)
    assert findings(config, "--samples", 40, "--gpus", 4) == []


def test_an_edit_of_the_epochs_does_not_clash_with_total_epochs():
    config = with_mmcv("", "cfg.runner.max_epochs = 6", "total_epochs = 12")
    assert plot(config) == (120, 0.01, True)
    assert findings(config, "--samples", 40) == []


DET3D_END = """\
from det3d.datasets import build_dataloader
from det3d.solver.learning_schedules_fastai import OneCycle
from det3d.torchie.trainer import Trainer
loader = build_dataloader(None, cfg.data.samples_per_gpu)
cycle = cfg.lr_config
steps = %s
scheduler = OneCycle(None, steps, cycle.lr_max, cycle.moms, cycle.div_factor, cycle.pct_start)
trainer = Trainer(scheduler)
trainer.register_training_hooks(None)
trainer.run([loader], None, cfg.total_epochs)
"""


@pytest.mark.parametrize(
    ("steps", "is_certain"),
    [("len(loader) * cfg.total_epochs", True), ("len(loader) * cfg.total_epochs // 2", False)],
)
def test_det3ds_curve_is_certain_only_if_its_cycle_is_sized_for_the_run(steps, is_certain):
    start = START.format(config="det3d.torchie", edit="cfg.lr_config.lr_max = 0.5")
    write(start + DET3D_END % steps, "tools/train.py")
    assert plot(write(det3d(batch=2), "configs/a.py"))[1:] == (0.5, is_certain)


STEPPING = """\
class Trainer:
    def train(self, data_loader, epoch):
        self.length = len(data_loader)
        base_step = epoch * self.length
        for i, data_batch in enumerate(data_loader):
            global_step = base_step + i
            if self.lr_scheduler is not None:
                self.lr_scheduler.step(global_step)
            print(data_batch)
"""


@pytest.mark.parametrize(
    ("old", "new", "is_certain"),
    [("print", "log", True), ("+ i", "+ 2 * i", False), ("is not None", "and i % 2", False)],
)
def test_det3ds_curve_is_certain_only_if_its_cycle_is_stepped_as_upstream(old, new, is_certain):
    write("from det3d.torchie import Config", "tools/train.py")
    write(STEPPING.replace(old, new), "det3d/torchie/trainer/trainer.py")
    assert plot(write(det3d(batch=2), "configs/a.py"))[2] == is_certain


def test_a_config_that_the_script_has_saved_is_not_edited_twice():
    edit = "cfg.optimizer.lr *= 2; cfg.dump('saved.py')"
    document = read_python(read_source(with_mmcv(edit, "cfg.optimizer.lr *= 3")))
    launches = Launch(), Launch(records=[SavedConfig()])
    rates = [TRAINER.load_tree(document, each).root.get("optimizer.lr") for each in launches]
    assert rates == pytest.approx([0.06, 0.03])


@pytest.mark.parametrize(
    ("edit", "iterations"),
    [("torch.distributed.init_process_group('nccl')", 10 * 12), ("pass", 40 * 12)],
)
def test_a_script_without_the_launcher_flag_may_join_the_processes_itself(edit, iterations):
    config = with_mmengine(edit)
    flag = "parser.add_argument('--launcher', default='none')\n"
    write(read_source("tools/train.py").text.replace(flag, ""), "tools/train.py")
    command = f"torchrun --nproc_per_node 4 tools/train.py {config}"
    assert lrviz.check(command, samples=80, torch="2.1").plan.schedule.iterations == iterations
