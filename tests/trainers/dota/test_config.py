"""Whose YAML a file is, and what can be claimed of it in a fork."""

import pytest
from support import cli, dota, findings, rows, write

CONFIG = "experiments/rcnn/cfgs/a.yaml"
SET_UP = """
    batch_size = len(ctx)
    lr_iters = [int(epoch * len(roidb) / batch_size) for epoch in lr_epoch_diff]
    lr_scheduler = WarmupMultiFactorScheduler(lr_iters, lr_factor, config.TRAIN.warmup)
"""


def checkout(set_up=SET_UP, loader="assert len(roidb) == 1, 'Single batch only'"):
    defaults = "".join(f"config.{name} = 0\n" for name in ("symbol", "gpus", "dataset", "TRAIN"))
    write(f"{defaults}raise ValueError\n", "rcnn/config/config.py")
    write(dota(), "rcnn/symbols/resnet_v1_101_rcnn.py")
    write(f"print 'Python 2'{set_up}", "rcnn/train_end2end.py")
    write(loader, "lib/rpn/rpn.py")


def claims(text, name="config.yaml"):
    found = findings(write(text, name), "--samples", 100)
    return {(f["rule"], f["severity"]) for f in found if f["rule"] != "unknown-key"}


@pytest.mark.parametrize(
    "text",
    [
        "TRAIN: {lr: 0.01, begin_epoch: 0, end_epoch: 100, lr_step: [60, 90], optimizer: adam}",
        "MODEL: {NAME: pose_net}\nTRAIN: {lr: 0.01, end_epoch: 100, lr_step: [60, 90]}",
        "{lr: 0.01, lr_step: '90,120', arch: dla_34, task: ctdet, num_epochs: 140, head_conv: 64}",
    ],
)
def test_another_programs_yaml(text):
    result = cli("plot", write(text), "--samples", 100)
    assert (result.exit_code, "is not a training config" in result.stderr) == (2, True)
    forced = cli("audit", "config.yaml", "--trainer", "dota")
    assert (forced.exit_code, "crash" in forced.output) == (2, False)


@pytest.mark.parametrize(
    "text",
    [
        "TRAIN: {lr: 0.01, end_epoch: 100, lr_step: [60, 90]}",
        "TRAIN: {lr: 0.01, end_epoch: 100, lr_step: [60, 90], END2END: true, my_loss: 1}",
        "{lr: 0.01, end_epoch: 100, lr_step: '60,90', my_loss: 1}",
    ],
)
def test_an_excerpt_is_still_recognised(text):
    assert cli("plot", write(text), "--samples", 100, "--no-file").exit_code == 0


def test_an_fpns_second_stage_trains_without_end2end():
    config = dota("resnet_v1_101_rcnn_fpn", top="dataset: {proposal: rpn}\n", END2END="false")
    assert claims(config) == {("second-stage-only", "note")}


def test_a_forks_key_makes_a_crash_a_warning():
    assert claims(dota(BATCH_IMAGES=2)) == {("script-mismatch", "error")}
    assert claims(dota(BATCH_IMAGES=2, MIXUP=1)) == {("script-mismatch", "warning")}
    assert claims(dota(lr="5e-4", MIXUP=1)) == {("number-as-text", "error")}


def test_the_checkouts_loader_decides_on_larger_batches():
    checkout()
    assert claims(dota(BATCH_IMAGES=2), CONFIG) == {("script-mismatch", "error")}
    checkout(loader="# assert len(roidb) == 1, 'Single batch only'")
    assert claims(dota(BATCH_IMAGES=2), CONFIG) == {
        ("script-mismatch", "warning"),
        ("uncertain-schedule", "note"),
    }
    assert claims(dota(), CONFIG) == set()


@pytest.mark.parametrize(
    ("old", "new"), [("/ batch_size", "/ input_batch_size"), ("WarmupMultiFactor", "Cosine")]
)
def test_a_script_that_sets_its_scheduler_up_differently(old, new):
    checkout(SET_UP.replace(old, new))
    assert claims(dota(), CONFIG) == {("uncertain-schedule", "note")}


def test_a_scheduler_that_only_python_2_can_read_is_not_upstreams():
    checkout()
    write("class WarmupMultiFactorScheduler:\n    print 'lr'\n", "lib/utils/lr_scheduler.py")
    assert claims(dota(), CONFIG) == {("uncertain-schedule", "note")}


def test_a_demos_config_names_no_symbol():
    checkout()
    text = dota(top="dataset: {}\n").partition("\n")[2]
    assert claims(text, CONFIG) == {("script-mismatch", "warning")}


def test_a_trainer_version_means_nothing():
    result = cli("plot", write(dota()), "--samples", 100, "--trainer-version", "1.0")
    assert (result.exit_code, "--trainer-version" in result.stderr) == (2, True)


@pytest.mark.parametrize(("line", "decayed"), [("0.1", 0.00005), ("cfg.TRAIN.lr_factor", 0.00025)])
@pytest.mark.parametrize("folder", ["rcnn", "another_name"])
def test_the_checkouts_script_says_whether_lr_factor_counts(line, decayed, folder):
    checkout(f"{SET_UP}    lr_factor = {line}\n")
    config = write(dota("resnet_v1_101_fcis", lr_factor=0.5), CONFIG.replace("rcnn", folder))
    assert float(rows(config, "--samples", 100)[4500]["lr"]) == pytest.approx(decayed)
