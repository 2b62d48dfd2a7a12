import json
import math
from pathlib import Path

import pytest
from support import SAMPLES, cli, dota, findings, openpcdet, rows, said, write

POINTPILLAR = openpcdet(BATCH_SIZE_PER_GPU=4, NUM_EPOCHS=80, PCT_START=0.4)
SGD = openpcdet(OPTIMIZER="sgd", NUM_EPOCHS=10, DECAY_STEP_LIST="[8]")


def resume_findings(*args):
    return {f["rule"]: f for f in findings(*args) if f["rule"].startswith("resume-")}


def test_doubling_the_batch_gives_the_rates_of_a_real_log():
    options = "--samples 3712 --batch-size 8 --resume-epoch 26 --before batch-size=4".split()  # noqa: SIM905
    first, *_, last = rows(write(POINTPILLAR), *options)
    assert (first["iteration"], first["epoch"]) == ("24128", "26")
    assert (last["iteration"], last["epoch"]) == ("49183", "79")
    assert [f"{float(row['lr']):.3e}" for row in (first, last)] == ["1.888e-03", "1.696e-03"]
    message = resume_findings("config.yaml", *options)["resume-changes-schedule"]["message"]
    assert "12,064 iterations past the end" in message
    assert "1.696e-3" in message


@pytest.mark.parametrize(("version", "count"), [("8cacccec", 95 * 13 - 9), ("0.5.2", 95 * 13)])
def test_newer_trainers_shorten_the_first_epoch_by_the_checkpoints_remainder(version, count):
    # Five epochs of 20 iterations leave off at 100, which is 9 into an epoch of 13.
    options = ("--batch-size", 8, "--resume-epoch", 5, "--before", "batch-size=5")
    table = rows(write(openpcdet()), "--samples", 100, *options, "--trainer-version", version)
    assert (int(table[0]["iteration"]), len(table)) == (100, count)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--epochs 200 --resume-epoch 100 --before epochs=100", "jumps from 3.378e-8"),
        ("--batch-size 2 --resume-epoch 50 --before batch-size=5", "1,500 iterations before"),
        ("--resume-epoch 50 --before OPTIMIZATION.LR=0.001", "(3-fold)"),
    ],
)
def test_a_changed_resume_says_what_happens(options, words):
    found = resume_findings(write(openpcdet()), "--samples", 100, *options.split())
    assert words in found["resume-changes-schedule"]["message"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (openpcdet(), ""),
        (openpcdet(), "--before batch-size=5"),
        (openpcdet(), "--gpus 5 --batch-size 5 --before gpus=1"),
        (SGD, "--epochs 20 --before epochs=10"),
        (dota(warmup="false"), "--before gpus=4"),
    ],
)
def test_a_resume_that_stays_on_its_curve_is_not_reported(text, options):
    assert not resume_findings(write(text), "--samples", 100, "--resume-epoch", 5, *options.split())


def test_the_checkpoints_rate_and_momentum_win_under_sgd():
    before = ("--before", "OPTIMIZATION.LR=0.02", "--before", "OPTIMIZATION.MOMENTUM=0.5")
    options = (write(SGD), "--samples", 100, "--resume-epoch", 5, *before)
    first = rows(*options)[0]
    assert (float(first["lr"]), float(first["momentum"])) == (0.02, 0.5)
    overridden = {f["key"] for f in findings(*options) if f["rule"] == "checkpoint-overrides-key"}
    assert overridden == {"OPTIMIZATION.LR", "OPTIMIZATION.MOMENTUM"}


def test_a_key_given_for_the_first_launch_beats_this_launchs_option():
    options = (write(POINTPILLAR), "--samples", 100, "--batch-size", 8, "--resume-epoch", 26)
    assert rows(*options, "--before", "OPTIMIZATION.BATCH_SIZE_PER_GPU=4")[0]["iteration"] == "650"


def test_dota_replays_its_warm_up():
    found = resume_findings(write(dota()), "--samples", 1000, "--resume-epoch", 20)
    assert list(found) == ["resume-replays-warmup"]
    assert "999 iterations at 5e-5" in found["resume-replays-warmup"]["message"]


def test_configs_of_different_trainers_share_a_csv_and_a_table():
    both = (write(openpcdet(), "a.yaml"), write(dota(), "b.yaml"), "--samples", 100)
    table = rows(*both)
    assert list(table[0]) == ["iteration", "epoch", "lr", "momentum", "run"]
    assert [row["run"] for row in table] == ["a.yaml"] * 2000 + ["b.yaml"] * 6000
    shown = said(cli("plot", *both).stdout)
    assert "a.yaml 2,000 3e-4 3e-3 3.378e-8 600" in shown
    assert Path("a_vs_b_lr.png").exists()


def test_the_legend_names_only_what_differs():
    configs = (write(openpcdet(), "x/cfg.yaml"), write(openpcdet(LR=0.01), "y/cfg.yaml"))
    cli("plot", *configs, "--samples", 100, "-o", "a.svg")
    picture = Path("a.svg").read_text()
    assert ">x/cfg.yaml: LR=0.003<" in picture
    assert ">y/cfg.yaml: LR=0.01<" in picture


@pytest.mark.parametrize(
    ("sweep", "names", "iterations"),
    [
        ("gpus=1,4", ["gpus=1", "gpus=4"], [2000, 500]),
        ("batch-size=10,50", ["batch-size=10", "batch-size=50"], [1000, 200]),
        ("OPTIMIZATION.MOMS=[0.9,0.8],[1,0]", ["MOMS=[0.9, 0.8]", "MOMS=[1, 0]"], [2000, 2000]),
    ],
)
def test_a_sweep_gives_a_named_run_for_each_value(sweep, names, iterations):
    result = cli("plot", write(openpcdet()), "--samples", 100, "--sweep", sweep, "--format", "json")
    data = json.loads(result.stdout)
    assert [(run["name"], run["iterations"]) for run in data["runs"]] == [
        *zip(names, iterations, strict=True)
    ]
    assert "sweep-without-effect" not in {finding["rule"] for finding in data["findings"]}


def test_a_swept_rate_may_be_an_exponent():
    table = rows(write(openpcdet()), "--samples", 100, "--sweep", "OPTIMIZATION.LR=1e-3,1e-2")
    assert math.isclose(float(table[2600]["lr"]), 0.01)


@pytest.mark.parametrize("key", ["OPTIMIZATION.LR_DECAY", "OPTIMIZATION.WEIGHT_DECAY", "LR_CLIP"])
def test_a_sweep_without_effect_says_so(key):
    result = cli(
        "plot", write(openpcdet()), "--samples", 100, "--sweep", f"{key}=0.1,0.5", "--no-file"
    )
    assert f"the sweep over {key} has no effect" in said(result.stdout)


def test_a_sweep_without_effect_is_seen_in_a_stepped_schedule_too():
    overlap = (
        "[{type: LinearLR, by_epoch: false, end: 500}, {type: CosineAnnealingLR, by_epoch: false}]"
    )
    options = (
        "--samples",
        1000,
        "--set",
        f"param_scheduler={overlap}",
        "--sweep",
        "optim_wrapper.optimizer.betas.1=0.9,0.99",
    )
    result = cli("plot", SAMPLES / "mmengine_cyclic.py", *options, "--no-file")
    assert "betas.1 has no effect" in said(result.stdout)


def test_an_empty_cyclic_ratio_is_a_crash():
    policy = "lr_config={policy: cyclic, target_ratio: []}"
    found = findings(SAMPLES / "mmcv_step.py", "--set", policy)
    assert [f["key"] for f in found if f["crash"]] == ["lr_config.target_ratio"]


COSINE = """\
max_epochs = {}
train_dataloader = dict(batch_size=1, dataset=dict(type='X'))
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=2e-4))
param_scheduler = dict(type='CosineAnnealingLR', eta_min=2e-5, T_max={})
train_cfg = dict(by_epoch=True, max_epochs={})
"""
RESUME = ("--samples", 10, "--resume-epoch", 2, "--before", "epochs=2")


def test_before_epochs_follows_the_configs_variable():
    config = write(COSINE.format(4, "max_epochs", "max_epochs"), "a.py")
    # The first launch's cosine of 2 epochs ended half way down, and the checkpoint holds that.
    assert [float(row["lr"]) for row in rows(config, *RESUME)] == pytest.approx([1.1e-4] * 20)


def test_before_epochs_names_a_variable_that_it_cannot_set():
    config = write(COSINE.format(2, "2 * max_epochs", "2 * max_epochs"), "a.py")
    result = cli("plot", config, *RESUME, "--no-file")
    assert (result.exit_code, "--before max_epochs=N" in said(result.stderr)) == (2, True)


def test_in_a_comparison_a_finding_names_the_runs_that_it_is_about():
    config = write(openpcdet(OPTIMIZER="sgd"))
    result = cli("plot", config, "--samples", 100, "--sweep", "epochs=40,100", "--no-file")
    (line,) = [part for part in said(result.stdout).split("warning") if "never-reached" in part]
    assert "(epochs=40)" in line
