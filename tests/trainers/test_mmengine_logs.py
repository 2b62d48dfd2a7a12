"""`verify` on what the real MMEngine 0.10.7 wrote."""

import shutil
from pathlib import Path

import pytest
from support import DATA

import lrviz

RUNS = DATA / "runs/mmengine"
FIRST, SECOND = (path.name for path in sorted((RUNS / "resumed").iterdir()))


@pytest.fixture
def run():
    return Path(shutil.copytree(RUNS / "recorded-warmup-multistep", "run"))


@pytest.fixture
def work_dir():
    return Path(shutil.copytree(RUNS / "resumed", "work_dir"))


def outcome(path):
    verified = lrviz.verify(path)
    return verified.verdict, verified.checked


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize("name", ["", "train.log", "scalars.json"])
def test_the_folder_or_any_file_of_it_gives_the_whole_launch(run, name):
    assert outcome(run / name) == ("match", 72)


@pytest.mark.parametrize(
    ("gone", "left"), [("scalars.json", "train.log"), ("train.log", "scalars.json")]
)
def test_either_file_is_enough(run, gone, left):
    (run / gone).unlink()
    assert outcome(run / left) == ("match", 36)


def test_scalars_without_a_config_say_what_is_lacking(run):
    shutil.copy(run / "scalars.json", ".")
    with pytest.raises(lrviz.LrvizError, match="the config that it ran with"):
        lrviz.verify("scalars.json")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("train.log", "1.1532e-03", "1.1533e-03"), ("scalars.json", "0.00115319865", "0.00115319965")],
)
def test_one_value_off_is_a_mismatch(run, name, old, new):
    edit(run / name, old, new)
    verified = lrviz.verify(run)
    assert (verified.differing, verified.first_mismatch.divergence.iteration) == (1, 19)


def test_launches_of_a_work_dir_are_joined(work_dir):
    verified = lrviz.verify(work_dir)
    assert (verified.verdict, [each.checked for each in verified.outcomes]) == ("match", [96, 24])
    assert [finding.rule for finding in verified.findings] == [
        "resume-changes-schedule",
        "checkpoint-overrides-key",
        "floor-erases-multiplier",
    ]
    assert verified.unfinished is None


@pytest.mark.parametrize("name", ["", f"{SECOND}.log", "vis_data", "vis_data/scalars.json"])
def test_one_launch_still_takes_its_checkpoint_from_the_one_before(work_dir, name):
    assert outcome(work_dir / SECOND / name) == ("match", 24)


def test_a_resume_without_the_first_log_is_taken_to_have_had_its_config(work_dir):
    shutil.rmtree(work_dir / FIRST)
    assert "checkpoint may hold another" in lrviz.verify(work_dir).first_mismatch.cause
    edit(work_dir / SECOND / f"{SECOND}.log", "lr=0.002", "lr=0.001")
    assert outcome(work_dir) == ("match", 24)


def test_captured_output_of_two_launches(work_dir):
    text = "".join(path.read_text() for path in sorted(work_dir.glob("*/*.log")))
    Path("nohup.out").write_text(text.replace(" INFO ", " \x1b[4m\x1b[97mINFO\x1b[0m "))
    assert outcome("nohup.out") == ("match", 60)


def test_an_iteration_loop_whose_base_lr_is_not_scaled():
    assert outcome(RUNS / "iterations") == ("match", 16)


def test_scalars_that_a_later_launch_appended_are_not_this_ones(run):
    with open(run / "scalars.json", "a") as file:
        file.write('{"lr": 0.5, "data_time": 0.1, "loss": NaN, "step": 10}\n{"lr": 0.')
    assert outcome(run) == ("match", 72)


def test_a_launch_that_has_logged_nothing_yet(run):
    log = (run / "train.log").read_text()
    Path("new.log").write_text(log[: log.index("Epoch(train)")])
    assert outcome("new.log") == ("no-data", 0)
