"""Rows of the trainers' crash tables and script variants that no recorded case covers."""

import pytest
from support import cli, dota, findings, openpcdet, rows, rules_by_key, write

OLD = "--trainer-version 0.5.2"


@pytest.mark.parametrize(
    ("text", "options", "key", "when"),
    [
        (openpcdet(OPTIMIZER="adam_cosineanneal", WARMUP_ITER=5), OLD, "OPTIMIZER", "at start"),
        (openpcdet(OPTIMIZER="adam_cosineanneal", WARMUP_ITER="5e2"), "", "WARMUP_ITER", ""),
        (openpcdet(OPTIMIZER="adam", LR_DECAY=None), OLD, "LR_DECAY", "in epoch 35"),
        (openpcdet(OPTIMIZER="adam", LR_WARMUP=None), OLD, "LR_WARMUP", "at start"),
        (openpcdet(OPTIMIZER="adam", LR=0), OLD, "LR", "at start"),
        (openpcdet(PCT_START="4e-1"), "", "PCT_START", "at start"),
        (openpcdet(DIV_FACTOR="1e1"), "", "DIV_FACTOR", "at start"),
        (openpcdet(DECAY_STEP_LIST=""), "", "DECAY_STEP_LIST", "at start"),
        (openpcdet(BATCH_SIZE_PER_GPU=0), "", "BATCH_SIZE_PER_GPU", "at start"),
        (openpcdet(BATCH_SIZE_PER_GPU=4.0), "", "BATCH_SIZE_PER_GPU", "at start"),
        (openpcdet(), "--gpus 2 --batch-size 5", "BATCH_SIZE_PER_GPU", "at start"),
        (dota(gpus="'0,1,'"), "", "gpus", "at start"),
        (dota(gpus="''"), "", "gpus", "at start"),
        (dota(END2END="false"), "", "END2END", "at start"),
        (dota(lr_step="'45;52'"), "", "lr_step", "at start"),
        (dota(lr_step=""), "", "lr_step", "at start"),
        (dota(lr=""), "", "lr", "at start"),
        (dota(begin_epoch="'0'"), "", "begin_epoch", "at start"),
        (dota(end_epoch=""), "", "end_epoch", "at start"),
        (dota(RESUME="'false'"), "", "RESUME", "at start"),
        (dota(wd=""), "", "wd", "at the first update"),
        (dota(top="default: {frequent: 0}\n"), "", "frequent", "at the second batch"),
    ],
)
def test_a_crash_is_reported_with_its_key_and_its_time(text, options, key, when):
    (crash,) = (f for f in findings(write(text), "--samples", 100, *options.split()) if f["crash"])
    assert crash["key"].rpartition(".")[2] == key
    assert crash["message"].endswith(when)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (openpcdet(OPTIMIZER="adam", LR_DECAY=None, NUM_EPOCHS=30), OLD),
        (openpcdet(DECAY_STEP_LIST="'35,45'", GRAD_NORM_CLIP=".inf"), ""),
        (openpcdet(NUM_EPOCHS=0), ""),
        (dota(wd="1e-4"), "--gpus 4"),
        (dota(momentum="", warmup_step=""), ""),
        (dota(symbol="resnet_v1_101_fcis", top="MASK_SIZE: 21\n"), ""),
        (dota(symbol="resnet_v1_101_deeplab", BATCH_IMAGES=None, END2END=None), ""),
    ],
)
def test_an_odd_config_that_the_trainer_accepts_is_no_crash(text, options):
    assert not any(f["crash"] for f in findings(write(text), "--samples", 100, *options.split()))


def test_the_remedy_for_resuming_past_the_last_milestone_draws_no_new_finding():
    config = write(dota(lr_step="'45,52,61'", warmup="false", warmup_lr=None, warmup_step=None))
    found = findings(config, "--samples", 100, "--resume-epoch", 55)
    assert [finding["rule"] for finding in found] == ["first-launch-assumed"]


def test_batch_size_and_gpus_must_agree_with_one_image_a_device():
    result = cli("plot", write(dota()), "--samples", 100, "--gpus", 2, "--batch-size", 4)
    assert result.exit_code == 2
    assert "one image per device" in result.stderr


def test_fcis_always_decays_by_a_tenth():
    table = rows(write(dota(symbol="resnet_v1_101_fcis", lr_factor=0.5)), "--samples", 100)
    assert float(table[4500]["lr"]) == pytest.approx(0.00005)


def test_alternate_training_is_four_runs_each_with_its_own_warm_up():
    stages = {"rpn1": 0.1, "rfcn1": 0.2, "rpn2": 0.3, "rfcn2": 0.4}
    keys = [f"{s}_lr: {lr}, {s}_lr_step: '1', {s}_epoch: 2" for s, lr in stages.items()]
    block = f"{{RPN_BATCH_IMAGES: 1, RCNN_BATCH_IMAGES: 1, {', '.join(keys)}}}"
    table = rows(write(dota(END2END="false", ALTERNATE=block, warmup_step=2)), "--samples", 2)
    expected = [value for lr in stages.values() for value in (0.00005, lr, lr / 10, lr / 10)]
    assert [float(row["lr"]) for row in table] == pytest.approx(expected)


@pytest.mark.parametrize(("steps", "is_reported"), [("'4,6'", True), ("'7,9'", False)])
def test_decays_that_two_images_a_device_delay_are_reported_if_too_early(steps, is_reported):
    # The script counts twice the iterations: 8 and 12 of 20 are early, 14 and 18 as usual.
    keys = {"BATCH_IMAGES": 2, "END2END": "false", "end_epoch": 20, "warmup": "false"}
    config = write(dota(top="dataset: {proposal: rpn}\n", lr_step=steps, **keys))
    rules = rules_by_key(config, "--samples", 100)
    assert (rules.get("TRAIN.lr_step") == "milestone-misplaced") == is_reported
