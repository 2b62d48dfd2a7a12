"""A later launch of a script sees the checkpoints that the earlier ones will have written."""

import json

import pytest
from support import cli, write

# 100 samples in batches of 10: an epoch has 10 iterations.
MMENGINE = """\
train_dataloader = dict(batch_size=10, dataset=dict(type="CocoDataset"))
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="SGD", lr=0.02))
param_scheduler = [dict(type="MultiStepLR", by_epoch=True, milestones=[8, 11], gamma=0.1)]
default_hooks = dict(checkpoint=dict(type="CheckpointHook", interval=5))
"""
MMCV = """\
data = dict(samples_per_gpu=10, train=dict(type="CocoDataset"))
optimizer = dict(type="SGD", lr=0.02)
optimizer_config = dict(grad_clip=None)
lr_config = dict(policy="step", step=[8, 11])
runner = dict(type="EpochBasedRunner", max_epochs=12)
checkpoint_config = dict(interval=5)
"""
MMCV_BY_ITERATION = MMCV.replace('EpochBasedRunner", max_epochs', 'IterBasedRunner", max_iters')
TRAIN = "python tools/train.py config.py"
YOLO = "yolo train data=data.yaml epochs=12 batch=10 optimizer=SGD"
MMENGINE_RATE = "--cfg-options optim_wrapper.optimizer.lr"
MMCV_RATE = "--cfg-options optimizer.lr"


def check(config, *lines):
    write(config, "config.py")
    write("\n".join(lines) + "\n", "job.sh")
    options = ("--samples", 100, "--torch", "2.1", "--format", "json")
    return json.loads(cli("check", *options, "bash", "job.sh").stdout)


def sweep(config, launch):
    return check(config, "for lr in 0.01 0.02; do", f"{launch}=$lr", "done")


def errors(report):
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def overwritings(report):
    return [finding for finding in report["findings"] if "overwrites" in finding["message"]]


@pytest.mark.parametrize(
    ("config", "flags", "checkpoint"),
    [
        (MMENGINE, f"--resume {MMENGINE_RATE}", "epoch_12.pth"),
        (MMCV, f"--auto-resume {MMCV_RATE}", "latest.pth"),
        (MMCV_BY_ITERATION, f"--auto-resume {MMCV_RATE}", "latest.pth"),
    ],
)
def test_a_resuming_sweep_trains_only_its_first_value(config, flags, checkpoint):
    report = sweep(config, f"{TRAIN} {flags}")
    (error,) = errors(report)
    assert error["rule"] == "trains-nothing"
    assert f"work_dirs/config/{checkpoint}" in error["message"]
    assert error["help"] == "give each launch its own --work-dir"
    assert "trains nothing (launch 2 of 2)." in report["verdict"]


@pytest.mark.parametrize(
    ("config", "flags"),
    [(MMENGINE, f"--resume {MMENGINE_RATE}"), (MMCV, f"--auto-resume {MMCV_RATE}")],
)
def test_a_sweep_with_a_folder_for_each_value_trains_them_all(config, flags):
    report = sweep(config, f"{TRAIN} --work-dir out/$lr {flags}")
    assert "2 launches train 240 iterations in all." in report["verdict"]
    assert not overwritings(report)


@pytest.mark.parametrize(
    ("config", "launch", "folder"),
    [
        (MMENGINE, f"{TRAIN} {MMENGINE_RATE}", "work_dirs/config"),
        (MMCV, f"{TRAIN} {MMCV_RATE}", "work_dirs/config"),
        ("", f"{YOLO} model=yolo11n.pt exist_ok=True lr0", "runs/detect/train"),
    ],
)
def test_a_sweep_in_one_folder_overwrites_its_checkpoints(config, launch, folder):
    (warning,) = overwritings(sweep(config, launch))
    assert warning["message"].endswith(f"an earlier one saves in {folder}")


def test_ultralytics_numbers_the_folders_of_a_sweep():
    assert not overwritings(sweep("", f"{YOLO} model=yolo11n.pt lr0"))


@pytest.mark.parametrize(
    ("config", "name", "is_saved"),
    [
        (MMENGINE, "epoch_12.pth", True),
        (MMENGINE, "epoch_10.pth", True),
        (MMENGINE, "epoch_11.pth", False),
        (MMENGINE, "latest.pth", False),
        (MMENGINE.replace("interval=5", "interval=4, max_keep_ckpts=2"), "epoch_4.pth", False),
        (MMCV, "latest.pth", True),
        (MMCV, "epoch_12.pth", True),
        (MMCV, "epoch_24.pth", False),
        (MMCV_BY_ITERATION, "iter_12.pth", True),
    ],
)
def test_a_second_stage_loads_the_weights_of_the_first(config, name, is_saved):
    second = f"{TRAIN} --work-dir two --cfg-options load_from=one/{name}"
    report = check(config, f"{TRAIN} --work-dir one", second)
    expected = [] if is_saved else ["unusable-checkpoint"]
    assert [finding["rule"] for finding in errors(report)] == expected


@pytest.mark.parametrize(("config", "flag"), [(MMENGINE, "--resume"), (MMCV, "--resume-from")])
def test_a_second_stage_resumes_a_checkpoint_of_the_first(config, flag):
    second = f"{TRAIN} --work-dir two {flag} one/epoch_10.pth"
    report = check(config, f"{TRAIN} --work-dir one", second)
    assert "2 launches train 140 iterations in all." in report["verdict"]


@pytest.mark.parametrize(
    ("naming", "folder", "is_saved"),
    [
        ("", "runs/detect/train", True),
        ("name=one", "runs/detect/one", True),
        ("project=out name=one", "out/one", True),
        ("name=one", "runs/detect/train", False),
    ],
)
def test_a_second_stage_starts_from_the_best_weights_of_the_first(naming, folder, is_saved):
    first = f"{YOLO} model=yolo11n.pt {naming}"
    report = check("", first, f"{YOLO} model={folder}/weights/best.pt")
    assert bool(errors(report)) != is_saved


def test_the_finished_run_of_an_earlier_launch_cannot_be_resumed():
    second = "yolo train resume model=runs/detect/train/weights/last.pt"
    report = check("", f"{YOLO} model=yolo11n.pt", second)
    assert any("finished" in finding["message"] for finding in report["findings"])


def test_a_second_stage_may_load_the_best_weights_of_the_first():
    weights = "work_dirs/config/best_coco_bbox_mAP_epoch_9.pth"
    assert not errors(
        check(MMENGINE, TRAIN, f"{TRAIN} --work-dir b --cfg-options load_from={weights}")
    )


@pytest.mark.parametrize(
    "first", [f"{TRAIN} --cfg-options $(cat more)", f"if ping a; then {TRAIN}; fi"]
)
@pytest.mark.parametrize("flag", ["--resume ", "--cfg-options load_from="])
def test_the_checkpoint_of_an_unknown_launch_is_no_stop(first, flag):
    report = check(MMENGINE, first, f"{TRAIN} --work-dir b {flag}work_dirs/config/epoch_5.pth")
    assert not report["launches"][1]["verdict"].startswith("Stop")
