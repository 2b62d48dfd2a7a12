"""`plot` of finished runs, `verify` of several, and what `verify` explains.

Expected rates are read from the recorded logs here, with patterns of the test's own.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import DATA, SAMPLES, cli, openpcdet, rows, said, write

import lrviz

RUNS = DATA / "runs"
ONE_CYCLE = RUNS / "openpcdet/head-onecycle"
RESUMED = RUNS / "openpcdet/head-resumed-larger-batch"


def logged_lines(folder):
    """Map each logged iteration of an OpenPCDet run to its epoch and rate; later logs win."""
    lines = {}
    for log in sorted(Path(folder).glob("train_*.log")):
        pattern = r"Train: +(\d+)/.*?LR: (\S+) .*?Acc_iter (\d+)"
        for epoch, rate, done in re.findall(pattern, log.read_text()):
            lines[int(done) - 1] = (int(epoch) - 1, float(rate))
    return lines


def legend_of(figure):
    return [artist.get_text() for artist in figure.artists if hasattr(artist, "get_text")]


def test_a_resumed_run_has_a_row_for_every_iteration_of_both_launches():
    table = rows(RESUMED)
    assert [int(row["iteration"]) for row in table] == list(range(225))
    for iteration, (epoch, rate) in logged_lines(RESUMED).items():
        assert int(table[iteration]["epoch"]) == epoch
        assert float(table[iteration]["lr"]) == pytest.approx(rate, rel=5e-4)


def test_iterations_count_on_where_the_trainer_counts_anew():
    run = lrviz.simulate(RUNS / "mmcv/resumed")
    # Two epochs of 65 on one GPU, then two of 33 on two.
    assert run.iteration.tolist() == list(range(2 * 65 + 2 * 33))
    assert np.bincount(run.epoch).tolist() == [65, 65, 33, 33]
    assert run.lr[130] == pytest.approx(1.188e-3, rel=5e-4)


def test_a_launch_that_started_over_replaces_the_one_before(recorded):
    run = recorded("openpcdet/head-onecycle", "*.log")
    (log,) = run.files("*.log")
    later = log.read_text().replace("2027-01-02", "2027-01-03")
    write(later, "run/train_20270103-070039.log")
    assert len(rows("run")) == 378


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [("adam_onecycle", "ranger_flat"), (r"\.LR: 0.003", ".LR: 0.001"), (r".*cfg\..*\n", "")],
    ids=["unknown schedule", "rates differ", "no config"],
)
def test_without_a_simulation_the_logged_rates_are_drawn(recorded, pattern, replacement):
    run = recorded("openpcdet/head-resumed-larger-batch", "*.log")
    run.sub(pattern, replacement)
    table = rows("run")
    found = {int(row["iteration"]): (int(row["epoch"]), float(row["lr"])) for row in table}
    assert found == logged_lines(RESUMED)
    assert "These are the logged rates" in said(cli("plot", "run", "--no-file").stdout)
    assert json.loads(cli("plot", "run", "--format", "json").stdout)["logged"]


def test_logged_rates_are_called_so_in_every_style(recorded):
    recorded("openpcdet/head-onecycle").sub("adam_onecycle", "ranger_flat")
    logged = lrviz.simulate("run")
    assert logged.logged
    assert len(logged.lr) == 378  # the event file has them all
    assert "logged" in legend_of(lrviz.figure(logged, style="paper"))
    both = lrviz.figure(logged, lrviz.simulate(ONE_CYCLE), style="paper", label=["a", "b"])
    assert legend_of(both) == ["a (logged)", "b"]


def test_a_table_without_its_settings_is_drawn_by_epoch(recorded):
    recorded("ultralytics/recorded-8.0-sgd", "results.csv")
    lines = Path("run/results.csv").read_text().splitlines()[1:]
    weights = [float(line.split(",")[-2]) for line in lines]
    assert lrviz.simulate("run").lr.tolist() == weights
    assert "rely on the epochs only" in said(cli("plot", "run", "--no-file").stdout)


def test_an_unknown_scheduler_keeps_the_epochs_of_its_log(recorded):
    run = recorded("mmengine/recorded-warmup-multistep", "*.log")
    run.sub("MultiStepLR", "OwnLR", "*.log")
    steps = re.findall(r"train\) *\[(\d+)\]\[ *(\d+)/65", run.files("*.log")[0].read_text())
    expected = [(int(epoch) - 1) * 65 + int(step) - 1 for epoch, step in steps]
    assert lrviz.simulate("run").iteration.tolist() == expected


def test_runs_and_configs_mix_and_only_configs_are_swept():
    config = SAMPLES / "dota_step.yaml"
    runs = lrviz.compare(ONE_CYCLE, config, samples=[None, 100], sweep={"gpus": [1, 2]})
    assert [(run.name, run.iterations) for run in runs] == [
        ("head-onecycle", 378),
        ("dota_step.yaml, gpus=1", 6000),
        ("dota_step.yaml, gpus=2", 3000),
    ]
    assert "needs a config" in said(cli("plot", ONE_CYCLE, "--sweep", "gpus=1,2").stderr)


def test_a_picture_never_replaces_a_log(recorded):
    run = recorded("openpcdet/head-onecycle")
    Path("run.png").symlink_to(run.files("*.log")[0])
    assert "is an input" in cli("plot", "run", "-o", "run.png").stderr


def test_several_runs_come_in_order_of_path_with_the_worst_status(recorded):
    recorded("openpcdet/head-4-gpus").sub(r"\.LR: 0.003", ".LR: 0.001")
    shutil.copytree(ONE_CYCLE, "good")
    result = cli("verify", "run", "good", "--format", "json")
    verdicts = [(run["run"], run["verdict"]) for run in json.loads(result.stdout)["runs"]]
    assert verdicts == [("good", "match"), ("run", "mismatch")]
    assert result.exit_code == 1
    result = cli("verify", ".", "absent")
    assert "3 runs: 1 not-checked, 1 match and 1 mismatch." in result.stdout
    assert result.exit_code == 2
    assert [each.verdict for each in lrviz.verify(["."])] == ["match", "mismatch"]


def test_verify_writes_the_table_that_plot_writes():
    assert cli("verify", RESUMED, "-o", "-").stdout == cli("plot", RESUMED, "-o", "-").stdout
    cli("verify", RESUMED, ONE_CYCLE, "--label", "a", "--label", "b", "-o", "both.csv")
    names = [line.rpartition(",")[2] for line in Path("both.csv").read_text().splitlines()[1:]]
    assert names == ["a"] * 378 + ["b"] * 225


def changed_keys(run, config):
    result = cli("verify", run, "--config", config, "--format", "json")
    changes = json.loads(result.stdout)["changed_keys"]
    assert result.exit_code == bool(changes)
    return {each["key"]: (each["in_run"], each["in_file"]) for each in changes}


def test_config_names_the_schedules_keys_that_differ_and_no_others():
    run = RUNS / "mmengine/recorded-warmup-multistep"
    text = (run / "config.py").read_text()
    assert changed_keys(run, write(text + "work_dir = 'other'\nseed = 3\n", "same.py")) == {}
    edited = write(text.replace("gamma=0.1", "gamma=0.5"), "edited.py")
    assert changed_keys(run, edited) == {"param_scheduler.1.gamma": ("0.1", "0.5")}


def test_a_key_that_the_optimizer_ignores_does_not_differ():
    text = openpcdet(BATCH_SIZE_PER_GPU=4, NUM_EPOCHS=6, PCT_START=0.4, DECAY_STEP_LIST=[])
    assert changed_keys(ONE_CYCLE, write(text)) == {}


def test_a_folder_named_like_an_event_file_is_read_as_a_folder():
    shutil.copytree(RUNS / "mmcv/iterations", "with_tfevents")
    assert lrviz.verify("with_tfevents").verdict == "match"


def test_a_key_that_is_left_at_its_default_does_not_differ():
    text = "epochs: 12\nbatch: 2\noptimizer: SGD\nlr0: 0.002\n"
    run = RUNS / "ultralytics/recorded-8.0-sgd"
    assert changed_keys(run, write(text)) == {"lrf": ("0.2", "None")}


def test_config_of_another_trainer_is_refused():
    result = cli("verify", ONE_CYCLE, "--config", SAMPLES / "dota_step.yaml")
    assert "is not a config of OpenPCDet" in said(result.stderr)


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("openpcdet/head-onecycle", "config: the copy in this log"),
        ("openpcdet/head-onecycle", "The log rounds each rate to 4 digits."),
        ("ultralytics/recorded-8.0-sgd", "config: args.yaml"),
        ("ultralytics/recorded-8.0-sgd", "lr/pg0: the biases; lr/pg1 and lr/pg2: the weights."),
        ("ultralytics/recorded-obb-auto", "lr/pg0 and lr/pg1: the weights; lr/pg2: the biases."),
        ("mmengine/mmyolo", "base_lr trains no parameter"),
        ("mmcv/resumed", "lr is the rate of the first parameter group"),
    ],
)
def test_verify_explains_what_the_log_holds(name, sentence):
    assert sentence in said(cli("verify", RUNS / name).stdout)


@pytest.mark.parametrize(
    ("rate", "cause"),
    [
        (0.00075, "The run has 4 GPUs"),
        (0.006, "That is 8 ÷ 16"),
        (0.03, "a parameter group"),
        (0.0021, "overridden at the launch"),
    ],
)
def test_a_constant_ratio_gets_its_likely_cause(rate, cause):
    result = cli("verify", RUNS / "openpcdet/head-4-gpus", "--set", f"LR={rate}")
    assert cause in said(result.stdout)


def test_the_trainers_own_epoch_stands_beside_ours_only_where_it_differs():
    assert "5 (log: 6)" in cli("plot", ONE_CYCLE, "--no-file").stdout
    assert "log:" not in cli("plot", RUNS / "openpcdet/2022-11-onecycle", "--no-file").stdout
