"""What lrviz reports of MMYOLO's hooks. Their curves are among the recorded cases."""

import pickle
import zipfile

import pytest
from support import DATA, findings, rows, write

import lrviz
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.stock import format_checksum, read_stock
from lrviz.workspace.syntax import compute_definition_checksum

HOOK = "default_hooks.param_scheduler"
YOLOV5 = """\
model = dict(type='YOLODetector')
train_dataloader = dict(batch_size=4, sampler=dict(type='DefaultSampler'), dataset=dict(type='D'))
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=10)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='SGD', lr=0.01, momentum=0.937, batch_size_per_gpu=4),
    constructor='YOLOv5OptimizerConstructor')
param_scheduler = None
default_hooks = dict(param_scheduler=dict(
    type='YOLOv5ParamSchedulerHook', max_epochs=10, warmup_epochs=2, warmup_mim_iter=25))
"""
PPYOLOE = YOLOV5.replace("YOLOv5Param", "PPYOLOEParam").replace("_mim_", "_min_")
PPYOLOE = PPYOLOE.replace("max_epochs=10, ", "total_epochs=12, ")
MISFIT = "schedule-misfits-run"
UNCERTAIN = "uncertain-schedule"


def audit(config, *options):
    found = findings(write(config, "configs/a.py"), "--samples", 40, *options)
    return {each["rule"]: f"{each['key']}: {each['message']}; {each['help']}" for each in found}


def checkout(code):
    write("from mmengine.runner import Runner", "tools/train.py")
    write(code, "mmyolo/hooks.py")


@pytest.mark.parametrize("config", [YOLOV5, PPYOLOE], ids=["YOLOv5", "PPYOLOE"])
def test_a_sound_config_has_no_finding(config):
    assert audit(config) == {}


@pytest.mark.parametrize(
    ("config", "epochs", "remedy"),
    [
        (YOLOV5, 8, "max_epochs to 8"),
        (YOLOV5, 11, "max_epochs to 11"),
        (PPYOLOE, 5, "total_epochs to 6"),
        (PPYOLOE, 20, "total_epochs to 24"),
    ],
)
def test_a_decay_of_another_length_than_the_run_is_reported(config, epochs, remedy):
    said = audit(config, "--epochs", epochs)
    assert said.keys() - {"warmup-covers-run"} == {MISFIT}
    assert said[MISFIT].endswith(f"set {HOOK}.{remedy}")


def test_a_line_past_its_end_turns_negative():
    # 0.01 × (1 - 0.99 × 18 / 10), in epoch 19.
    assert "-7.82e-3" in audit(YOLOV5, "--epochs", 20)["rate-not-positive"]
    without_samples = findings("configs/a.py", "--epochs", 20)
    assert any("turns negative" in each["message"] for each in without_samples)


def test_the_default_warmup_outlasts_a_small_run():
    said = audit(YOLOV5.replace(", warmup_mim_iter=25", ""))["warmup-covers-run"]
    assert said.startswith(f"{HOOK}.warmup_mim_iter: the warm-up lasts 1,000 iterations")


@pytest.mark.parametrize(
    ("config", "scheduler", "rule", "words"),
    [
        (YOLOV5, "'MultiStepLR', milestones=[50]", "scheduler-never-steps", "has no effect;"),
        (YOLOV5, "'PolyLR', by_epoch=False", "scheduler-never-steps", "undone after each epoch"),
        (PPYOLOE, "'PolyLR', by_epoch=False", "scheduler-never-steps", "has no effect;"),
        (PPYOLOE, "'OneCycleLR', eta_max=0.01", "cannot-simulate", "OneCycleLR beside"),
    ],
)
def test_a_scheduler_beside_the_hook_is_reported(config, scheduler, rule, words):
    assert words in audit(config.replace("= None", f"= [dict(type={scheduler})]"))[rule]


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("    type='OptimWrapper',\n", "", "optim_wrapper.type"),
        ("'SGD'", "'AdamW'", "optim_wrapper.optimizer.momentum"),
        ("max_epochs=10, ", "max_epochs=0, ", f"{HOOK}.max_epochs"),
    ],
)
def test_a_setting_that_crashes_mmyolo_is_reported(old, new, key):
    found = findings(write(YOLOV5.replace(old, new), "a.py"))
    assert [each["key"] for each in found if each["crash"]] == [key]


def test_a_hook_is_certain_only_while_it_has_the_stock_checksum(monkeypatch, tmp_path):
    name = "PPYOLOEParamSchedulerHook"
    checkout(f"class {name}(ParamSchedulerHook):\n    priority = 9\n")
    assert f"({name})" in audit(PPYOLOE)[UNCERTAIN]
    own = compute_definition_checksum(Checkout(tmp_path), "mmyolo/hooks.py", name)
    monkeypatch.setitem(read_stock("openmmlab"), name, {format_checksum(own): "a test"})
    assert audit(PPYOLOE) == {}


@pytest.mark.parametrize(("body", "rules"), [("pass", []), ("def before_train(s): 0", [UNCERTAIN])])
def test_a_subclass_follows_the_hook_that_it_extends(body, rules):
    checkout(f"class Own(YOLOv5ParamSchedulerHook):\n    {body}\n")
    assert [*audit(YOLOV5.replace("YOLOv5ParamSchedulerHook", "Own"))] == rules
    assert float(rows("configs/a.py", "--samples", 40)[5]["lr"]) == pytest.approx(0.01 * 5 / 25)


def test_an_edited_constructor_may_have_no_group_of_biases():
    checkout("class YOLOv5OptimizerConstructor:\n    pass\n")
    assert "lr_bias" not in rows(write(YOLOV5, "configs/a.py"), "--samples", 40)[0]


def test_a_checkpoint_needs_no_state_of_schedulers_that_the_run_lacks():
    group = {"lr": 0.00604, "initial_lr": 0.01, "momentum": 0.937, "initial_momentum": 0.937}
    contents = {
        "meta": {"epoch": 5, "iter": 50, "cfg": YOLOV5},
        "message_hub": {"runtime_info": {"max_epochs": 10, "max_iters": 100}},
        "optimizer": {"param_groups": [group] * 3},
    }
    with zipfile.ZipFile("epoch_5.pth", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(contents, 2))
    command = f"python tools/train.py {write(YOLOV5, 'a.py')} --resume epoch_5.pth"
    answer = lrviz.check(command, samples=40, torch="2.1")
    assert {each.rule for each in answer.findings} == {"misleading-command", "unchecked-data"}
    assert list(answer.simulation.lr[[0, -1]]) == pytest.approx([0.00604, 0.00208])


def test_the_logged_base_rate_does_not_follow_the_hook():
    log = next((DATA / "runs/mmengine/mmyolo").glob("*.log"))
    verified = lrviz.verify(log)
    assert (verified.verdict, verified.checked) == ("match", 10)
