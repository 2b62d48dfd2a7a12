"""What must hold for any config. Seeded, so that a failure can be repeated."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import cli, dota, openpcdet, write

import lrviz

quickly = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

ODD = st.sampled_from(
    [
        *(None, "", "0", "-1", "1", "2.5", "0.5", "010", "1e3", "3e-3", "1.0e-320", "1.0e+14"),
        *(".nan", ".inf", "true", "'false'", "x", "0,5", "[]", "[1]", "[2, 1]", "[x, ~]", "{a: 1}"),
        *("'3,1'", "'1,'", "'-2,4'", "'inf'", "sgd", "adam", "adam_cosineanneal", "!x 1"),
    ]
)
OPENPCDET_KEYS = [line.split(":")[0].strip() for line in openpcdet().splitlines()[5:]]
DOTA_KEYS = [line.split(":")[0].strip() for line in dota().splitlines()[3:]]


def odd(make, keys, **fixed):
    """Make a strategy for the configs of `make` in which up to three of `keys` have odd values."""
    changes = st.dictionaries(st.sampled_from(keys), ODD, max_size=3)
    return changes.map(lambda changed: make(**fixed | changed))


ODD_CONFIGS = st.one_of(
    odd(openpcdet, [*OPENPCDET_KEYS, "BETAS", "USE_AMP", "_BASE_CONFIG_"]),
    odd(openpcdet, OPENPCDET_KEYS, OPTIMIZER="sgd"),
    odd(openpcdet, [*OPENPCDET_KEYS, "WARMUP_ITER"], OPTIMIZER="adam_cosineanneal", WARMUP_ITER=9),
    odd(dota, [*DOTA_KEYS, "gpus", "symbol", "wd", "momentum", "ALTERNATE"]),
)
RATES = st.sampled_from([0.0001, 0.003, 0.5])
MILESTONES = st.lists(st.integers(2, 240).map(lambda n: n / 8), min_size=1, max_size=4, unique=True)
OPENPCDET_CONFIGS = st.builds(
    openpcdet,
    OPTIMIZER=st.sampled_from(["adam_onecycle", "adam_cosineanneal", "adam", "sgd"]),
    NUM_EPOCHS=st.integers(6, 30),
    LR=RATES,
    PCT_START=st.sampled_from([0.2, 0.29, 0.9, 1, 1.5]),
    DIV_FACTOR=st.sampled_from([0.5, 1, 10]),
    WARMUP_ITER=st.integers(0, 300),
    DECAY_STEP_LIST=MILESTONES,
    LR_DECAY=st.sampled_from([0.1, 2]),
)
DOTA_CONFIGS = st.builds(
    dota,
    lr=RATES,
    lr_step=MILESTONES.map(lambda steps: repr(",".join(map(str, sorted(steps))))),
    warmup=st.booleans(),
    warmup_lr=RATES,
    warmup_step=st.integers(0, 300),
    end_epoch=st.integers(6, 30),
)
SAMPLE_COUNTS = st.integers(1, 200)


@quickly
@given(ODD_CONFIGS, st.sampled_from(["", "--resume-epoch 2", "--resume-epoch 3 --before gpus=2"]))
def test_any_config_simulates_or_is_refused_cleanly(text, options):
    args = (write(text), "--samples", 40, *options.split(), "--format", "json")
    plotted = cli("plot", *args)
    audited = cli("audit", *args)
    assert audited.exit_code in (0, 1, 2)
    if plotted.exit_code == 0:
        assert json.loads(plotted.stdout)["iterations"] > 0
    else:
        assert (plotted.exit_code, plotted.stdout) == (2, "")
        assert "number of training samples" not in plotted.stderr


@quickly
@given(OPENPCDET_CONFIGS | DOTA_CONFIGS, SAMPLE_COUNTS, st.sampled_from([None, 1, 7]))
def test_key_points_agree_with_every_row(text, samples, earlier_samples):
    resume = (
        {"resume_epoch": 4, "before": {"samples": earlier_samples * samples}}
        if earlier_samples
        else {}
    )
    run = lrviz.simulate(write(text), samples=samples, **resume)
    low, peak, end = run.key_points.values()
    assert (low.iteration, end.iteration) == (run.iteration[0], run.iteration[-1])
    assert [low.lr, peak.lr, end.lr] == pytest.approx(
        [run.lr[0], run.lr.max(), run.lr[-1]], rel=1e-12
    )
    assert run.lr[: peak.iteration - low.iteration].max(initial=-1) < peak.lr
    assert run.lr[peak.iteration - low.iteration] == pytest.approx(peak.lr, rel=1e-12)


@quickly
@given(OPENPCDET_CONFIGS, SAMPLE_COUNTS, st.integers(1, 5))
def test_an_unchanged_resume_is_the_tail_of_the_whole_run(text, samples, epoch):
    whole = lrviz.simulate(write(text), samples=samples)
    resumed = lrviz.simulate("config.yaml", samples=samples, resume_epoch=epoch)
    tail = whole.epoch >= epoch
    for column in ("iteration", "epoch", "lr", "momentum"):
        np.testing.assert_array_equal(getattr(resumed, column), getattr(whole, column)[tail])


def curve(config):
    """Return a config's schedule, or the message with which lrviz refuses it."""
    try:
        return lrviz.simulate(config, samples=37).schedule
    except lrviz.LrvizError as error:
        return error.message


@quickly
@given(ODD_CONFIGS | OPENPCDET_CONFIGS | DOTA_CONFIGS)
def test_fix_never_changes_the_curve_and_settles_at_once(text):
    before = curve(write(text))
    cli("audit", "config.yaml", "--fix", "--prune")
    once = Path("config.yaml").read_text()
    cli("audit", "config.yaml", "--fix", "--prune")
    assert (curve("config.yaml"), Path("config.yaml").read_text()) == (before, once)
