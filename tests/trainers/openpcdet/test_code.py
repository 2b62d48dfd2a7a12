"""Forks of OpenPCDet. The checkouts here are made up, with just the lines that matter."""

import zlib
from pathlib import Path

import pytest
from support import cli, findings, openpcdet, said, write

import lrviz
from lrviz.workspace import syntax
from lrviz.workspace.checkout import Checkout

LOOP = "tools/train_utils/train_utils.py"
BUILDERS = "tools/train_utils/optimization/__init__.py"
SKIPS = "start_it = it % n\nrange(start_it, n)\n"
CONFIG = "tools/cfgs/model.yaml"


def list_uncertainties(*args):
    return [f["message"] for f in findings(*args) if f["rule"] == "uncertain-schedule"]


def test_a_checksum_is_of_the_syntax_alone():
    write('def f(x):\n    """Doubles."""\n    return (x  # as given\n      * 2)\n', "a.py")
    words = "FunctionDef 'f' arguments arg 'x' Return BinOp Name 'x' Load Mult Constant 2"
    assert syntax.compute_definition_checksum(Checkout(Path()), "a.py", "f") == zlib.crc32(
        words.encode()
    )


@pytest.mark.parametrize(
    ("loop", "last"),
    [
        # 3 epochs of 5 iterations are done, and 7 of 10 are left; 15 % 10 of them are skipped.
        ("start_it = accumulated_iter % total_it_each_epoch", 15 + 70 - 5 - 1),
        ("accumulated_iter = start_iter", 15 + 70 - 1),
        ("# start_it = accumulated_iter % total_it_each_epoch", 15 + 70 - 1),
    ],
)
def test_the_loop_decides_where_a_resumed_epoch_begins(loop, last):
    write(f"{loop}\nfor _ in range(start_it, n): lr_scheduler.step(accumulated_iter)", LOOP)
    config = write(openpcdet(NUM_EPOCHS=10), CONFIG)
    run = lrviz.simulate(config, samples=50, resume_epoch=3, before={"gpus": 2})
    assert run.key_points["lr_end"].iteration == last


@pytest.mark.parametrize(
    ("code", "behaves_as"),
    [
        ("s.scheduler.step(it)", "v0.5.2"),
        (f"{SKIPS}scheduler.step(it)", "97a4e42"),
        (f"{SKIPS}scheduler.step(it)\nUSE_AMP", "ad9c25c"),
        (f"{SKIPS}scheduler.step(it)\nUSE_AMP, BETAS", "c5dfdd7"),
        (
            f"{SKIPS}scheduler.step(it, e)\nUSE_AMP, BETAS, adam_cosineanneal",
            "8cacccec",
        ),
    ],
)
def test_a_checkouts_code_shows_which_version_it_behaves_as(code, behaves_as):
    write(code, LOOP)
    output = cli("plot", write(openpcdet(), CONFIG), "--samples", 50, "--no-file").stdout
    assert f"behaves as {behaves_as}" in said(output)


def test_a_second_dataset_gives_one_warning_that_the_curve_is_uncertain():
    config = write("DATA_CONFIG_TAR: {DATASET: Other}\n" + openpcdet())
    assert ["DATA_CONFIG_TAR" in message for message in list_uncertainties(config)] == [True]
    assert "DATA_CONFIG_TAR" in cli("plot", config).stderr


CYCLE = "OPTIMIZER: adam_onecycle, MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10"
SECTIONS = f"""
OPTIMIZATION:
  PRETRAIN: {{BATCH_SIZE_PER_GPU: 4, NUM_EPOCHS: 80, LR: 0.003, {CYCLE}}}
  SEMI:
    LD_BATCH_SIZE_PER_GPU: 2
    NUM_EPOCHS: 25
    STUDENT: {{LR: 0.001, {CYCLE}}}
"""


@pytest.mark.parametrize(
    ("section", "iterations", "peak"),
    [("PRETRAIN", 800, 0.003), ("OPTIMIZATION.PRETRAIN", 800, 0.003), ("STUDENT", 500, 0.001)],
)
def test_section_picks_one_optimizer(section, iterations, peak):
    run = lrviz.simulate(write(SECTIONS), samples=40, section=section)
    assert (run.iterations, run.key_points["lr_max"].lr) == (iterations, pytest.approx(peak))


def test_a_section_has_to_be_named_and_to_exist():
    config = write(SECTIONS)
    assert "--section PRETRAIN or SEMI.STUDENT" in said(cli("plot", config, "--samples", 4).stderr)
    assert cli("plot", config, "--samples", 4, "--section", "TEACHER").exit_code == 2
    assert cli("plot", write(openpcdet()), "--samples", 4, "--section", "PRETRAIN").exit_code == 2


@pytest.mark.parametrize(
    ("data", "frames", "length"),
    [("NuScenesDataset", 28130, "123580"), ("WaymoDataset", 158081, "31617")],
)
def test_the_count_before_resampling_is_not_taken_for_the_length(data, frames, length):
    config = write(openpcdet().replace("KittiDataset", data))
    refused = cli("plot", config, "--samples", frames, "--no-file")
    assert refused.exit_code == 2
    assert f"--samples {length}" in said(refused.stderr)
    assert cli("plot", config, "--samples", length, "--no-file").exit_code == 0


def test_a_flat_cycle_is_a_constant_rate_by_choice():
    assert cli("audit", write(openpcdet(PCT_START=1.0, DIV_FACTOR=1))).exit_code == 0
    assert cli("audit", write(openpcdet(PCT_START=1.0))).exit_code == 1


def test_the_trainers_copy_of_a_config_finds_its_base_in_tools():
    write("lr_scheduler.step(accumulated_iter)\n", LOOP)
    write("DATA_PATH: data\n", "tools/cfgs/data.yaml")
    copy = write(f"_BASE_CONFIG_: cfgs/data.yaml\n{openpcdet()}", "output/model/default/model.yaml")
    assert "base-not-found" not in {finding["rule"] for finding in findings(copy)}


@pytest.mark.parametrize(
    ("warms", "finished", "is_uncertain"), [(False, 2, True), (False, 3, False), (True, 2, False)]
)
def test_pointrcnn_is_uncertain_if_resumed_before_its_scheduler_is_stepped(
    warms, finished, is_uncertain
):
    path = write(f"TRAIN: {{OPTIMIZER: adam, LR: 0.002, WARMUP_EPOCH: 3, LR_WARMUP: {warms}}}")
    sizes = ("--samples", 40, "--batch-size", 4, "--epochs", 10, "--resume-epoch", finished)
    found = findings(path, "--trainer", "pointrcnn", *sizes)
    assert any("two epochs ahead" in finding["message"] for finding in found) == is_uncertain


def test_pointrcnn_is_pruned_though_its_sizes_are_not_in_the_file():
    config = write(
        "TRAIN:\n  OPTIMIZER: adam_onecycle\n  PCT_START: 0.4\n  DIV_FACTOR: 10.0\n  LR_CLIP: 0.1\n"
    )
    cli("audit", config, "--prune")
    assert "# LR_CLIP: 0.1" in Path(config).read_text()
