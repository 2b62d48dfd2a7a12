"""Training that a launch would lose: its unsaved end, or the progress that is on the disk."""

import os
import pickle
import zipfile
from pathlib import Path

import pytest
from support import corrected_command, det3d, openpcdet, write

import lrviz

# 100 samples in batches of 10: an epoch has 10 iterations.
CONFIGS = {
    "cfgs/a.yaml": openpcdet(BATCH_SIZE_PER_GPU=10, NUM_EPOCHS=12),
    "rcnn.yaml": "TRAIN: {OPTIMIZER: adam_onecycle, PCT_START: 0.4, BNM_CLIP: 0.01}",
    "engine.py": """\
train_dataloader = dict(batch_size=10, dataset=dict(type="CocoDataset"))
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="SGD", lr=0.02))
default_hooks = dict(checkpoint=dict(type="CheckpointHook", interval=5))
""",
    "cv.py": """\
data = dict(samples_per_gpu=10, train=dict(type="CocoDataset"))
optimizer = dict(type="SGD", lr=0.02)
optimizer_config = dict(grad_clip=None)
lr_config = dict(policy="step", step=[8, 11])
total_epochs = 12
checkpoint_config = dict(interval=5)
""",
    "point.py": det3d(10) + "checkpoint_config = dict(interval=4)\nwork_dir = 'out'\n",
}
PCDET = "python train.py --cfg_file cfgs/a.yaml"
PCDET_FOLDER = "../output/a/default/ckpt"
RCNN = "python train_rcnn.py --cfg_file rcnn.yaml --train_mode rpn --batch_size 10 --output_dir out"
MMENGINE = "python train.py engine.py --work-dir out"
MMCV = "python train.py cv.py --work-dir out"
DET3D = "python train.py point.py"
YOLO = "yolo train model=yolo11n.pt data=d.yaml epochs=12 batch=10 optimizer=SGD"
HOOK = "default_hooks.checkpoint"
UNSAVED = "last-epochs-unsaved"
START = "unexpected-start"


@pytest.fixture(autouse=True)
def in_tools(own_folder, monkeypatch):
    Path("tools").mkdir()
    monkeypatch.chdir("tools")
    monkeypatch.setenv("YOLO_CONFIG_DIR", "settings")
    for name, text in CONFIGS.items():
        write(text, name)


def find(rule, command, **options):
    findings = lrviz.check(command, samples=100, torch="2.1", **options).findings
    return next((finding for finding in findings if finding.rule == rule), None)


def save(path, epochs, **more):
    """Write a checkpoint with the entries that each of the trainers looks for."""
    group = {"param_groups": [{"lr": 0.02, "initial_lr": 0.02, "momentum": 0.9}]}
    contents = {"epoch": epochs, "it": 10 * epochs, "model_state": {}, "optimizer_state": group}
    contents |= {"meta": {"epoch": epochs, "iter": 10 * epochs}, "optimizer": group}
    write(b"", path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps({**contents, "message_hub": {}, **more}))
    return path


def save_yolo(path, epoch):
    arguments = {"model": "yolo11n.pt", "data": "d.yaml", "epochs": 12, "batch": 10, "lr0": 0.01}
    return save(path, epoch, train_args={**arguments, "optimizer": "SGD"}, version="8.4.190")


@pytest.mark.parametrize(
    ("command", "version", "lost", "fix"),
    [
        (f"{PCDET} --ckpt_save_interval 5", None, "last 2 epochs", "--ckpt_save_interval 4"),
        (f"{PCDET} --ckpt_save_interval 20", None, "no epoch", "--ckpt_save_interval 12"),
        (f"{RCNN} --epochs 11", None, "last epoch is", "--ckpt_save_interval 1"),
        (f"{MMENGINE} --cfg-options {HOOK}.save_last=False", None, "last 2", "save_last=True"),
        (f"{MMCV} --cfg-options checkpoint_config.save_last=0", None, "last 2", "save_last=True"),
        (MMCV, "mmdet1", "last 2 epochs", "checkpoint_config.interval=4"),
    ],
)
def test_an_unsaved_end_gets_a_command_that_saves_it(command, version, lost, fix):
    finding = find(UNSAVED, command, trainer_version=version)
    assert lost in finding.message
    assert fix in corrected_command(finding)
    assert find(UNSAVED, corrected_command(finding), trainer_version=version) is None


def test_det3d_is_told_the_interval_to_write():
    assert "checkpoint_config.interval to 3" in find(UNSAVED, DET3D).help


@pytest.mark.parametrize(
    "command",
    [
        PCDET,
        f"{RCNN} --epochs 200",
        MMENGINE,
        MMCV,
        f"{MMENGINE} --cfg-options {HOOK}.save_last=False {HOOK}.save_best=auto",
        f"{MMENGINE} --cfg-options {HOOK}.save_last=False {HOOK}.save_begin=2",
    ],
)
def test_a_saved_end_is_not_reported(command):
    assert find(UNSAVED, command) is None


@pytest.mark.parametrize(("more", "is_lost"), [("and rank == 0", True), ("or epoch > 9", False)])
def test_a_fork_may_save_its_last_epochs_anyway(more, is_lost):
    write("from train_utils.train_utils import train_model\n", "train.py")
    loop = f"def train_model():\n if epoch % ckpt_save_interval == 0 {more}:\n  save_checkpoint()\n"
    write(loop, "train_utils/train_utils.py")
    assert bool(find(UNSAVED, f"{PCDET} --ckpt_save_interval 5")) == is_lost


@pytest.mark.parametrize(("epoch", "is_absent"), [(10, False), (12, True)])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            f"{PCDET} --ckpt_save_interval 5",
            f"{PCDET} --extra_tag b --pretrained_model {PCDET_FOLDER}",
        ),
        (f"{RCNN} --epochs 12", f"{RCNN}2 --epochs 5 --rpn_ckpt out/ckpt"),
    ],
)
def test_a_later_launch_sees_only_the_saved_epochs(first, second, epoch, is_absent):
    write(f"{first}\n{second}/checkpoint_epoch_{epoch}.pth\n", "job.sh")
    assert bool(find("unusable-checkpoint", "bash job.sh")) == is_absent


@pytest.mark.parametrize(
    ("command", "path"),
    [
        (f"{PCDET} --ckpt", f"{PCDET_FOLDER}/checkpoint_epoch_%d.pth"),
        (f"{RCNN} --epochs 15 --ckpt", "out/ckpt/checkpoint_epoch_%d.pth"),
        (f"{MMENGINE} --resume", "out/epoch_%d.pth"),
        (f"{MMCV} --resume-from", "out/epoch_%d.pth"),
        (f"{DET3D} --resume_from", "out/epoch_%d.pth"),
    ],
)
def test_a_later_checkpoint_is_offered_unless_it_is_damaged(command, path):
    early = save(path % 2, 2)
    late = save(path % 4, 4)
    write("cut off", path % 5)
    findings = lrviz.check(f"{command} {early}", samples=100, torch="2.1").findings
    (finding,) = (finding for finding in findings if "2 epochs further" in finding.message)
    assert f"{command} {late}" in corrected_command(finding)
    after = lrviz.check(f"{command} {late}", samples=100, torch="2.1").findings
    assert not any("further" in finding.message for finding in after)


def test_the_newest_file_may_not_be_the_furthest():
    late = save(f"{PCDET_FOLDER}/latest_model.pth", 2, it=27)
    save(f"{PCDET_FOLDER}/checkpoint_epoch_2.pth", 2)
    os.utime(late, (1, 1))
    assert "latest_model.pth beside it is 7 iterations further" in find(START, PCDET).message


def test_a_branch_into_another_folder_is_a_note():
    early = save("old/epoch_2.pth", 2)
    save("old/epoch_4.pth", 4)
    assert find(START, f"{MMCV} --resume-from {early}").severity == "note"


@pytest.mark.parametrize(
    ("command", "flag", "other_folder"),
    [
        (MMENGINE, "--resume", "--work-dir out_2"),
        (MMCV, "--resume-from", "--work-dir out_2"),
        (DET3D, "--resume_from", "--work_dir out_2"),
    ],
)
def test_only_an_unfinished_run_is_offered_for_a_resume(command, flag, other_folder):
    save("out/epoch_4.pth", 4)
    finding = find(START, command)
    assert "stopped after 4 epochs" in finding.message
    assert finding.help.startswith(f"to resume from there, add {flag}")
    save("out/epoch_12.pth", 12)
    assert corrected_command(find(START, command)).endswith(other_folder)


def test_an_interrupted_yolo_run_is_known_by_its_settings():
    last = save_yolo("runs/detect/train2/weights/last.pt", 3)
    for command in (YOLO, f"yolo train model={last} data=d.yaml"):
        finding = find(START, command)
        assert "stopped after 4 epochs" in finding.message
        assert {f"model={last}", "resume=True"} <= set(finding.proposal.words)
    for change in ("lr0=0.002", "name=other", "epochs=20", f"model={last} data=other.yaml"):
        assert find(START, f"{YOLO} {change}") is None
    save_yolo(last, -1)
    assert find(START, YOLO) is None


def test_yolo_offers_last_in_place_of_an_earlier_checkpoint():
    last = save_yolo("runs/detect/train/weights/last.pt", 7)
    best = save_yolo("runs/detect/train/weights/best.pt", 3)
    assert f"model={last}" in find(START, f"yolo train resume model={best}").proposal.words


@pytest.mark.parametrize(("epochs", "is_long"), [(5, True), (6, False), (100, False)])
def test_three_epochs_of_warmup_are_long_only_in_a_very_short_run(epochs, is_long):
    finding = find("warmup-covers-run", f"{YOLO} epochs={epochs}")
    assert bool(finding) == is_long
    assert not finding or "warmup_epochs=1" in finding.proposal.words
