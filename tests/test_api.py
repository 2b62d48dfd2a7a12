import doctest
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, SAMPLES, dota, openpcdet, rows, write

import lrviz


def test_arrays_read_back_from_the_csv_to_the_same_floats():
    run = lrviz.simulate(lrviz.load(write(openpcdet())), samples=np.int64(100))
    table = rows("config.yaml", "--samples", 100)
    for column in ("iteration", "epoch", "lr", "momentum"):
        assert getattr(run, column).tolist() == [float(row[column]) for row in table]


def test_set_takes_python_values_and_leaves_the_loaded_config_alone():
    config = lrviz.load(Path(write(dota())))
    changed = lrviz.simulate(
        config, samples=1000, set={"TRAIN.lr_step": "30", "TRAIN.lr": np.float64(0.01)}
    )
    assert changed.lr[[29_999, 30_000]].tolist() == pytest.approx([0.01, 0.001])
    assert lrviz.simulate(config, samples=1000).lr[30_000] == 0.0005


def test_an_edited_file_is_read_anew():
    peaks = [lrviz.simulate(write(dota(lr=lr)), samples=100).lr.max() for lr in (0.1, 0.2)]
    assert peaks == [0.1, 0.2]


def test_audit_returns_findings_with_their_rule_and_place():
    (found,) = lrviz.audit(write(dota(lr_step=45)), samples=100)
    assert (found.rule, found.file, found.line, found.crash) == (
        "wrong-type",
        "config.yaml",
        5,
        True,
    )


def test_errors_carry_place_and_remedy():
    with pytest.raises(lrviz.LrvizError, match=r"(?s)config.yaml:9:3: .*decimal comma.*help: "):
        lrviz.simulate(write(openpcdet(LR="0,003")), samples=100)


def test_a_run_can_be_saved_and_shown_in_a_notebook():
    run = lrviz.simulate(write(dota()), samples=100)
    lrviz.save(run, Path("a.csv"), "a.pdf")
    assert len(Path("a.csv").read_text().splitlines()) == 6001
    assert lrviz.figure(run)._repr_png_().startswith(b"\x89PNG")


def test_the_example_in_the_package_docstring_passes(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert doctest.testmod(lrviz) == (0, 3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda path: lrviz.figure(path), "takes a simulated run"),
        (lambda path: lrviz.save([path], "a.png"), "takes a simulated run"),
        (lambda path: lrviz.save(lrviz.simulate(path, samples=100)), "nothing to save"),
        (lambda path: lrviz.compare(path, samples=100, sweep={"gpus": 4}), "a list of values"),
    ],
)
def test_a_wrong_argument_raises_an_error_that_names_the_mistake(call, cause):
    with pytest.raises(lrviz.LrvizError, match=cause):
        call(str(SAMPLES / "dota_step.yaml"))


def test_one_rule_needs_no_list():
    found = lrviz.audit(SAMPLES / "typical_mistakes.yaml", select="number-as-text")
    assert [finding.key for finding in found] == ["OPTIMIZATION.LR"]


def test_a_table_tells_apart_runs_that_were_simulated_one_by_one():
    runs = (lrviz.simulate(SAMPLES / "dota_step.yaml", samples=100, gpus=n) for n in (1, 4))
    lrviz.save(runs, "a.csv")
    names = {line.rpartition(",")[2] for line in Path("a.csv").read_text().splitlines()}
    assert names == {"run", "gpus=1", "gpus=4"}
