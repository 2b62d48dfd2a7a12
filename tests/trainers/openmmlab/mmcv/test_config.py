"""mmcv 1.x, beyond the recorded cases. Expected values are worked out by hand from its formulas."""

import json
import math
import shutil
import struct
from pathlib import Path

import pytest
from support import DATA, cli, findings, rows, rules_by_key, said, write

from lrviz.config import read_document
from lrviz.trainers import recognise

BASE = """\
model = dict(type='RotatedRetinaNet')
data = dict(samples_per_gpu=2, train=dict(type='DOTADataset'))
optimizer = dict(type='SGD', lr=0.01, momentum=0.9)
optimizer_config = dict(grad_clip=None)
lr_config = dict(policy='step', warmup='linear', warmup_iters=5, warmup_ratio=0.1, step=[8, 11])
runner = dict(type='EpochBasedRunner', max_epochs=12)
"""
COCO = "model = dict(type='RetinaNet')\ndata = dict(train=dict(type='CocoDataset'))\n"
ITERATIONS = "runner = dict(_delete_=True, type='IterBasedRunner', max_iters=9000)\n"
RUNS = DATA / "runs/mmcv"


def child(text=""):
    write(BASE, "base.py")
    return write(f"_base_ = 'base.py'\n{text}\n", "config.py")


def rates(*args, column="lr"):
    return [float(row[column]) for row in rows(*args)]


def summary(*args):
    return json.loads(cli("plot", *args, "--format", "json").stdout)


def refusal(*args):
    result = cli("plot", *args, "-o", "-")
    assert result.exit_code == 2
    return said(result.stderr)


@pytest.mark.parametrize(
    ("text", "trainer"),
    [
        (BASE, "mmcv"),
        ("lr_config = dict(policy='step', step=[8])", "mmcv"),
        ("optimizer = dict(lr=0.1)\ntotal_epochs = 12", "mmcv"),
        (BASE + "train_cfg = dict(assigner=dict(type='MaxIoUAssigner'))", "mmcv"),
        (BASE + "param_scheduler = [dict(type='LinearLR')]", "mmcv"),
        (BASE + "train_dataloader = dict(dataset=dict(type='DOTADataset'))", "mmengine"),
        (BASE + "optim_wrapper = dict()\ntrain_cfg = dict(max_epochs=20)", "mmengine"),
        (BASE + "default_scope = 'mmdet'", "mmengine"),
        ("lr_config = dict(step=[16])\ntrain_cfg = dict(max_epochs=20)", "mmengine"),
        ("optimizer = dict(lr=1)\noptim_wrapper = dict(optimizer=optimizer)", "mmengine"),
        ("from mmengine import Runner\nrunner = Runner.from_cfg(1)", None),
    ],
)
def test_a_config_is_given_to_the_trainer_whose_keys_it_has(text, trainer):
    found = recognise(read_document(write(text, "config.py")))
    assert (found and found.name) == trainer


def test_the_stock_recipe_is_clean():
    assert findings(child(), "--samples", 100) == []


def test_an_excerpt_takes_its_length_from_total_epochs():
    text = "optimizer = dict(lr=0.5)\nlr_config = dict(policy='step', step=1)\ntotal_epochs = 2"
    path = write(text, "config.py")
    assert rates(path, "--samples", 5, "--batch-size", 4) == [0.5, 0.5, 0.05, 0.05]
    assert len(rates(path, "--samples", 5, "--batch-size", 4, "--epochs", 3)) == 6
    assert "--batch-size" in refusal(path, "--samples", 5)


def test_a_saved_config_gives_its_gpus():
    path = child("gpu_ids = range(0, 4)")
    assert summary(path, "--samples", 80)["iterations"] == 10 * 12
    assert summary(path, "--samples", 80, "--gpus", 1)["iterations"] == 40 * 12


def test_the_iteration_runner_needs_no_samples_and_has_no_epochs():
    path = child(ITERATIONS)
    assert summary(path)["iterations"] == 9000
    assert "runner.max_iters" in refusal(path, "--epochs", 3)
    assert "counts iterations" in refusal(path, "--resume-epoch", 3)


def test_total_iters_gives_the_length_in_early_mmsegmentation():
    lines = "del runner\ntotal_iters = 4\nlr_config = dict(policy='poly')"
    path = write(BASE.replace("RotatedRetinaNet", "EncoderDecoder") + lines, "config.py")
    assert rates(path) == pytest.approx([0.01, 0.0075, 0.005, 0.0025])


def test_groups_keep_the_absolute_floor():
    path = child(
        "optimizer = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))\n"
        "lr_config = dict(warmup=None, step=[1, 2], min_lr=5e-5)\nrunner = dict(max_epochs=3)"
    )
    assert rates(path, "--samples", 2) == pytest.approx([1e-2, 1e-3, 1e-4])
    assert rates(path, "--samples", 2, column="lr_backbone") == pytest.approx([1e-3, 1e-4, 5e-5])


def test_the_peak_of_a_long_warmup_lies_inside_it():
    # (1 - t/N) * (t/W) is highest at N/2, for any N; here a hundred million.
    path = child(
        "runner = dict(_delete_=True, type='IterBasedRunner', max_iters=10**8)\n"
        "lr_config = dict(_delete_=True, policy='poly', warmup='linear',"
        " warmup_iters=8 * 10**7, warmup_ratio=1e-15)"
    )
    peak = summary(path)["key_points"]["lr_max"]
    assert peak["iteration"] == pytest.approx(5e7, abs=3)
    assert peak["lr"] == pytest.approx(0.01 * 0.5 * 0.625)


@pytest.mark.parametrize(
    ("text", "options", "is_certain"),
    [
        ("", ["--samples", 100], True),
        (COCO, ["--samples", 100], False),
        (COCO + "data['train_dataloader'] = dict(shuffle=False)", ["--samples", 100], True),
        (COCO, ["--samples", 101], True),  # one group is odd, and the other even
        (COCO, ["--samples", 100, "--batch-size", 1], True),
    ],
)
def test_two_groups_of_images_may_take_a_batch_more(text, options, is_certain):
    messages = [f["message"] for f in findings(child(text), *options)]
    assert ["51 iterations" in message for message in messages] == [True] * (not is_certain)


def test_only_mmdetection_scales_the_rate():
    scaled = "auto_scale_lr = dict(enable=True, base_batch_size=16)\n"
    options = ("--samples", 101)
    assert max(rates(child(scaled), *options)) == 0.01
    assert rules_by_key("config.py", *options) == {"auto_scale_lr": "unused-key"}
    assert max(rates("config.py", *options, "--trainer-version", "mmdet")) == 0.00125
    neither = "model = dict(type='Mine')\ndata = dict(train=dict(type='Mine'))"
    assert rules_by_key(child(scaled + neither), *options) == {
        "auto_scale_lr.enable": "uncertain-schedule"
    }


def test_resume_from_names_its_epoch():
    table = rows(child("resume_from = 'work/epoch_10.pth'"), "--samples", 20)
    assert (table[0]["iteration"], len(table)) == ("100", 20)
    found = rules_by_key(child("resume_from = 'work/epoch_12.pth'"), "--samples", 20)
    assert found == {"resume_from": "trains-nothing"}
    found = rules_by_key(child("resume_from = 'work/latest.pth'"), "--samples", 20)
    assert found == {"resume_from": "uncertain-schedule"}


def test_a_resume_can_outrun_its_policy():
    path = child("lr_config = dict(_delete_=True, policy='poly', power=0.9, by_epoch=False)")
    options = ("--samples", 40, "--resume-epoch", 3, "--before", "batch-size=1")
    (crash,) = [found for found in findings(path, *options) if found["crash"]]
    assert (crash["rule"], crash["key"]) == ("policy-runs-out", "lr_config.policy")
    assert "after 241 iterations" in crash["message"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("runner = dict(max_epochs=10)", {"lr_config.step": "milestone-never-reached"}),
        (
            "lr_config = dict(warmup_by_epoch=True, warmup_iters=12)",
            {"lr_config.warmup_iters": "warmup-covers-run"},
        ),
        ("lr_config = dict(by_epoch=False)", {"lr_config.step": "steps-count-iterations"}),
        (ITERATIONS, {"lr_config.step": "steps-count-iterations"}),
        ("lr_config = dict(warmup=None)", {}),
        (
            "lr_config = dict(_delete_=True, policy='fixed', warmup_iters=5)",
            {"lr_config.warmup_iters": "unused-key"},
        ),
        (
            "lr_config = dict(_delete_=True, policy='OneCycle', max_lr=0.1)",
            {"optimizer.lr": "unused-key"},
        ),
        ("param_scheduler = [dict(type='LinearLR')]", {"param_scheduler": "unused-key"}),
        ("max_epochs = 24", {"max_epochs": "unknown-key"}),
        ("max_epochs = 14\nrunner = dict(max_epochs=max_epochs)", {}),
        ("data = dict(sample_per_gpu=8)", {"data.sample_per_gpu": "unknown-key"}),
        ("data = dict(batch_size=8)", {"data.batch_size": "unknown-key"}),
        ("data = dict(imgs_per_gpu=4)", {"data.samples_per_gpu": "unused-key"}),
        ("data = dict(imgs_per_gpu=2)", {}),
        ("optimizer = dict(momentum=9)", {"optimizer.momentum": "momentum-too-high"}),
        (
            "optimizer_config = dict(cumulative_iters=4)",
            {"optimizer_config.cumulative_iters": "invalid-value"},
        ),
        ("lr_confg = dict(step=[3])", {"lr_confg": "unknown-key"}),
        ("runner = dict(max_epochs=12.0)\ntotal_epochs = 12", {}),
        ("runner = dict(type='EpochBaseRunner')", {"runner.type": "invalid-value"}),
    ],
)
def test_each_fault_in_a_config_draws_its_rule_at_its_key(text, expected):
    assert rules_by_key(child(text), "--samples", 100) == expected


def test_adam_dies_wherever_a_warmup_takes_its_beta_to_one():
    path = child(
        "optimizer = dict(_delete_=True, type='AdamW', lr=0.001)\n"
        "momentum_config = dict(policy='OneCycle', pct_start=0.0, warmup='constant',"
        " warmup_iters=100, warmup_ratio=0.95)"
    )
    crashes = [found["key"] for found in findings(path, "--samples", 4) if found["crash"]]
    assert crashes == ["momentum_config.warmup_ratio"]  # at the last of its 24 iterations
    assert findings(path, "--samples", 400) == []


def test_a_variable_that_the_base_has_used_already_is_reported():
    write("lr = 0.01\n" + BASE.replace("lr=0.01", "lr=lr"), "base.py")
    path = write("_base_ = 'base.py'\nlr = 0.1", "config.py")
    assert rules_by_key(path, "--samples", 100) == {"lr": "consumed-variable"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lr_config = dict(policy='YOLOX')", "not one of mmcv's own"),
        ("runner = dict(type='MyRunner')", "not one of mmcv's own"),
        ("runner = dict(type='')", "not one of mmcv's own"),
        ("custom_hooks = [dict(type='ExpLrUpdaterHook', gamma=0.5)]", "custom_hooks"),
        ("optimizer = dict(_delete_=True, g=dict(type='SGD'))", "several optimizers"),
        ("lr_config = dict(_delete_=True, policy='OneCycle', max_lr=[1, 2])", "parameter group"),
        ("lr_config = dict(_delete_=True, policy='exp', gamma=9, by_epoch=False)", "overflows"),
        ("lr_config = dict(_delete_=True, policy='cyclic', cyclic_times=5000)", "1,000 cycles"),
        ("import os\nlr_config = dict(by_epoch=os.name)", "by_epoch"),
    ],
)
def test_says_what_it_cannot_simulate(text, cause):
    assert cause in refusal(child(text), "--samples", 1000)
    assert cli("audit", "config.py", "--samples", 1000).exit_code == 0


def test_a_missing_base_is_never_taken_for_a_constant_rate():
    whole = BASE.replace("lr_config", "other")
    path = write(f"_base_ = '../lost/schedule.py'\n{whole}", "config.py")
    assert "lr_config may be in the base" in refusal(path, "--samples", 10)
    write(f"_base_ = '../lost/runtime.py'\n{BASE}", path)
    assert math.isclose(rates(path, "--samples", 10)[-1], 1e-4)


def verify(*args):
    result = cli("verify", *args, "--format", "json")
    report = json.loads(result.stdout)
    return report["verdict"], report["checked"]


def copy_of(run, pattern="*"):
    Path("run").mkdir()
    return [Path(shutil.copy(path, "run")) for path in sorted((RUNS / run).glob(pattern))]


@pytest.mark.parametrize("pattern", ["*", "*.log", "*.json"])
@pytest.mark.parametrize("run", ["resumed", "iterations"])
def test_recorded_logs_verify(run, pattern):
    copy_of(run, pattern)
    assert verify("run") == ("match", 30)


def test_one_log_of_a_work_dir_is_verified_alone():
    assert verify(RUNS / "resumed/20240101_090000.log") == ("match", 24)


def test_a_resume_on_more_gpus_is_explained():
    text = said(cli("verify", RUNS / "resumed").stdout)
    assert "resume-changes-schedule" in text
    assert "(gpus 1)" in text


def test_a_log_that_left_its_config_is_a_mismatch():
    (log,) = copy_of("iterations", "*.log")
    log.write_text(log.read_text().replace("power=0.9", "power=0.8"))
    assert verify(log)[0] == "mismatch"


def test_a_resumed_json_log_is_not_held_to_the_checkpoints_config():
    _, resumed = copy_of("resumed", "*.json")
    resumed.write_text(resumed.read_text().replace('"lr": 0.00', '"lr": 0.01'))
    assert verify("run") == ("match", 24)


def test_a_log_without_its_config_has_nothing_to_compare():
    (log,) = copy_of("iterations", "*.log")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[-10:]))
    result = cli("verify", log)
    assert result.exit_code == 2
    assert "the config that it ran with is not in it" in said(result.stderr)


def write_log(rates, dump=BASE, form=".3e"):
    """The log of a run with 10 iterations per epoch, and a rate for the end of each."""
    entry = "2024-01-01 09:00:00,000 - mmdet - INFO - "
    lines = (
        f"{entry}Epoch [{n}][10/10]\tlr: {lr:{form}}, eta: 0\n" for n, lr in enumerate(rates, 1)
    )
    config = f"{entry}Config:\n{dump}\n" if dump else ""
    return write(config + "".join(lines), "run/20240101_090000.log")


STEPPED = [0.01] * 8 + [0.001] * 3 + [0.0001]


def test_a_constructors_factor_cannot_hide_a_missing_decay():
    own = "momentum=0.9, constructor='LayerDecay', paramwise_cfg=dict(layer_decay_rate=0.5)"
    dump = BASE.replace("momentum=0.9", own)
    assert verify(write_log([lr / 8 for lr in STEPPED], dump)) == ("match", 12)
    assert verify(write_log([0.01 / 8] * 12, dump))[0] == "mismatch"


def test_the_logged_group_may_be_one_that_is_not_drawn():
    groups = {f"part{n}": {"lr_mult": n / 20} for n in range(1, 11)}
    dump = BASE.replace("momentum=0.9", f"paramwise_cfg=dict(custom_keys={groups})")
    assert verify(write_log([lr / 2 for lr in STEPPED], dump)) == ("match", 12)


def test_mmdetection_1_logs_its_file_as_written_and_five_decimals():
    early = BASE.replace("samples_per", "imgs_per").replace("\nrunner", "\n\ntotal_epochs = 12\n# ")
    assert verify(write_log(STEPPED, early, ".5f")) == ("match", 12)
    assert verify(write_log([*STEPPED[:-1], math.nan], early, ".5f"))[0] == "mismatch"


def test_pasted_lines_are_held_to_the_config_beside_them():
    write(BASE, "run/retinanet.py")
    assert verify(write_log(STEPPED, dump="")) == ("match", 12)


def event(step, rate):
    """One record of an event file, with its checksums left at 0."""
    value = b"\x0a\x0dlearning_rate\x15" + struct.pack("<f", rate)
    data = b"\x09" + bytes(8) + bytes([0x10, step, 0x2A, len(value) + 2, 0x0A, len(value)]) + value
    return struct.pack("<QI", len(data), 0) + data + bytes(4)


def test_an_event_file_is_verified_against_the_saved_config():
    write(BASE, "run/retinanet.py")
    events = event(80, 0.01) + event(81, 0.001) + event(120, 0.0001)
    write(events, "run/tf_logs/events.out.tfevents.1.host")
    assert verify("run", "--samples", 20) == ("match", 3)
    assert verify("run", "--samples", 40)[0] == "mismatch"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lr_config = dict(gamma=0)", {"lr_config.gamma": "bad-decay-factor"}),
        ("lr_config = dict(gamma=10)", {"lr_config.gamma": "bad-decay-factor"}),
        ("lr_config = dict(gamma=[0.1])", {"lr_config.gamma": "wrong-type"}),
        (
            ITERATIONS + "lr_config = dict(by_epoch=True, gamma=[0.1])",
            {"lr_config.by_epoch": "policy-never-applied"},
        ),
        ("runner = dict(max_epochs=100)", {"lr_config.step": "decays-too-early"}),
        (
            "optimizer = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.01))))\n"
            "lr_config = dict(min_lr=0.0002)",
            {"lr_config.min_lr": "floor-above-rate"},
        ),
        (
            "lr_config = dict(_delete_=True, policy='CosineAnnealing', min_lr_ratio=10)",
            {"lr_config.min_lr_ratio": "floor-above-rate"},
        ),
        ("lr_config = dict(_delete_=True, policy='CosineAnnealing', min_lr_ratio=1)", {}),
    ],
)
def test_the_shared_rules_judge_decay_factors_and_floors(text, expected):
    assert rules_by_key(child(text), "--samples", 100) == expected


def test_a_batch_that_misfits_the_recipe_is_reported():
    write(BASE + "auto_scale_lr = dict(enable=False, base_batch_size=16)", "base.py")
    path = write("_base_ = 'base.py'", "config.py")
    assert findings(path, "--samples", 800) == findings(path, "--samples", 800, "--gpus", 8) == []
    (found,) = findings(path, "--samples", 800, "--gpus", 1)
    assert (found["rule"], "0.00125" in found["help"]) == ("batch-misfits-recipe", True)
    # A file with a rate of its own for 60 a GPU was never made for a total of 16.
    write("_base_ = 'base.py'\ndata = dict(samples_per_gpu=60)\noptimizer = dict(lr=0.1)", path)
    assert findings(path, "--samples", 8000, "--gpus", 1) == []
