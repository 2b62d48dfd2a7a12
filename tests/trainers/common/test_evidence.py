"""A crash is an error only where the evidence carries it."""

import pytest
from support import cli, findings, openpcdet, said, write

import lrviz


def finding_on(key, *args):
    return next(found for found in findings(*args) if found["key"] == f"OPTIMIZATION.{key}")


@pytest.mark.parametrize(
    ("extra", "args", "severity"),
    [
        ({}, [], "error"),
        ({"PCT_STRAT": 0.1}, [], "error"),  # a typo is no evidence of a fork
        ({"FREEZE_BACKBONE": False}, [], "warning"),
        ({"SCHEDULER": "cosine"}, [], "warning"),
        ({"FREEZE_BACKBONE": False}, ["--trainer-version", "8cacccec"], "error"),
        ({}, ["--trainer-version", "0.6.0"], "warning"),
        ({}, ["--trainer-version", "0.6.0+8caccce"], "error"),
    ],
)
def test_a_stock_crash_is_only_a_warning_with_evidence_of_other_code(extra, args, severity):
    found = finding_on("OPTIMIZER", write(openpcdet(OPTIMIZER="adam", **extra)), *args)
    assert (found["severity"], found["crash"]) == (severity, severity == "error")
    assert "May 2023" in found["message"]


def test_a_warning_says_on_what_it_depends_and_proposes_no_edit():
    config = write(openpcdet(OPTIMIZER="adam", LR_CLIP="1e-7", SCHEDULER="cosine"))
    found = next(f for f in lrviz.audit(config) if f.key == "OPTIMIZATION.LR_CLIP")
    assert (found.severity, found.fix, found.proposal) == ("warning", None, None)
    assert "SCHEDULER is a fork's key" in found.message


def test_text_for_the_rate_is_an_error_whatever_else_a_fork_adds():
    assert finding_on("LR", write(openpcdet(LR="3e-3", FREEZE_BACKBONE=False)))["crash"]


def test_a_model_that_stock_lacks_is_evidence_of_a_fork():
    text = openpcdet(OPTIMIZER="adam").replace("PointPillar", "VoxelFPN")
    assert finding_on("OPTIMIZER", write(text))["severity"] == "warning"


def test_a_crash_in_the_checkouts_own_code_is_an_error_despite_fork_keys():
    write("lr_scheduler.step(it, epoch)\nFREEZE_BACKBONE", "tools/train_utils/train_utils.py")
    config = write(openpcdet(OPTIMIZER="adam", FREEZE_BACKBONE=False), "tools/cfgs/m.yaml")
    assert finding_on("OPTIMIZER", config)["crash"]


@pytest.mark.parametrize("name", ["EVAL_BATCH_SIZE_PER_GPU", "WEIGHT_DECAY_BN", "PCT_STRAT"])
def test_no_hint_renames_a_key_to_one_that_is_there(name):
    assert "did you mean" not in said(cli("audit", write(openpcdet(**{name: 1}))).stdout)


def test_no_optimizer_is_offered_that_this_version_crashes_on():
    config = write(openpcdet(OPTIMIZER="lion"))
    assert "sgd" not in finding_on("OPTIMIZER", config)["help"]
    assert "sgd" in finding_on("OPTIMIZER", config, "--trainer-version", "0.5.2")["help"]
