"""No --set, --sweep or --before is accepted and then ignored."""

import pytest
from support import SAMPLES, cli, dota, findings, openpcdet, said, write

import lrviz


@pytest.mark.parametrize(
    ("args", "hint"),
    [
        (["--set", "lr=0.01"], "OPTIMIZATION.LR"),
        (["--set", "OPTIMISATION.LR=0.01"], "OPTIMIZATION.LR"),
        (["--set", "OPTIMIZATION.PCT_STRAT=0.1"], "OPTIMIZATION.PCT_START"),
        (["--set", "OPTIMIZATION.WARMUP_ITER=50"], "PCT_START sets the warm-up"),
        (["--set", "learning_rate=0.1"], "OPTIMIZATION.LR"),
        (["--set", "epochs=5"], "--epochs"),
        (["--set", "LR=0.1", "--set", "OPTIMIZATION.LR=0.2"], "twice"),
        (["--sweep", "pct_start=0.1,0.2"], "OPTIMIZATION.PCT_START"),
        (["--resume-epoch", 3, "--before", "gpu=4"], "gpus"),
        (["--resume-epoch", 3, "--before", "lr=0.1"], "OPTIMIZATION.LR"),
    ],
)
def test_a_key_that_nothing_reads_is_refused(args, hint):
    result = cli("plot", write(openpcdet()), "--samples", 100, "--no-file", *args)
    assert result.exit_code == 2
    assert hint in said(result.stderr)


def test_an_audit_without_samples_refuses_an_unread_key_too():
    assert cli("audit", write(openpcdet()), "--set", "lr=0.01").exit_code == 2


@pytest.mark.parametrize("text", [openpcdet(), openpcdet(LR=None), dota(warmup="false")])
def test_a_short_name_means_the_one_key_that_has_it(text):
    name = "LR" if "OPTIMIZATION" in text else "lr"
    run = lrviz.simulate(write(text), samples=100, set={name: 0.02})
    assert run.key_points["lr_max"].lr == pytest.approx(0.02)


def test_a_short_name_works_in_a_sweep_and_in_before():
    config = write(openpcdet())
    runs = lrviz.compare(config, samples=100, sweep={"PCT_START": [0.1, 0.5]})
    assert [run.key_points["lr_max"].iteration for run in runs] == [200, 1000]
    resumed = lrviz.simulate(config, samples=100, resume_epoch=30, before={"LR": 0.03})
    assert any("from 3e-2 to 3e-3" in finding.message for finding in resumed.findings)


def test_a_key_that_the_file_has_may_be_set_even_if_it_is_dead():
    assert cli("audit", write(openpcdet()), "--set", "MODEL.NAME=Other").exit_code == 0


def test_an_option_without_effect_is_named():
    config = SAMPLES / "dota_step.yaml"
    found = findings(config, "--samples", 1000, "--classes", 3)
    assert [f["message"] for f in found if f["rule"] == "unused-option"] == [
        "--classes has no effect on this curve"
    ]
