"""`verify` on what the real MMEngine 0.10.7 wrote."""

import gzip
import re
import shutil
import struct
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
    assert verified.unfinished_launch is None


@pytest.mark.parametrize("name", ["", f"{SECOND}.log", "vis_data", "vis_data/scalars.json"])
def test_one_launch_still_takes_its_checkpoint_from_the_one_before(work_dir, name):
    assert outcome(work_dir / SECOND / name) == ("match", 24)


def test_a_resume_without_the_first_log_is_taken_to_have_had_its_config(work_dir):
    shutil.rmtree(work_dir / FIRST)
    assert "checkpoint may hold another" in lrviz.verify(work_dir).first_mismatch.cause
    edit(work_dir / SECOND / f"{SECOND}.log", "lr=0.002", "lr=0.001")
    assert outcome(work_dir) == ("match", 24)


def test_captured_output_of_two_launches_is_split(work_dir):
    text = "".join(path.read_text() for path in sorted(work_dir.glob("*/*.log")))
    Path("nohup.out").write_text(text.replace(" INFO ", " \x1b[4m\x1b[97mINFO\x1b[0m "))
    assert outcome("nohup.out") == ("match", 60)


def test_an_iteration_loop_may_log_an_unscaled_base_lr():
    assert outcome(RUNS / "iterations") == ("match", 16)


def test_scalars_that_a_later_launch_appended_are_not_this_ones(run):
    with open(run / "scalars.json", "a") as file:
        file.write('{"lr": 0.5, "data_time": 0.1, "loss": NaN, "step": 10}\n{"lr": 0.')
    assert outcome(run) == ("match", 72)


def test_a_launch_may_have_logged_nothing_yet(run):
    log = (run / "train.log").read_text()
    Path("new.log").write_text(log[: log.index("Epoch(train)")])
    assert outcome("new.log") == ("no-data", 0)


HEAD = """\
2027/01/02 08:00:00 - mmengine - INFO - Config:
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01), {})
param_scheduler = [dict(type='MultiStepLR', milestones=[2])]
train_cfg = dict(by_epoch=True, max_epochs=3)
train_dataloader = dict(batch_size=2, dataset=dict(type='X'))

"""
ENTRY = "2027/01/02 08:00:01 - mmengine - INFO - "
LAYERS = "constructor='LayerDecayConstructor', paramwise_cfg=dict(layer_decay_rate=0.5)"


def log(*rates, wrapper="", head=HEAD):
    """One rate for each epoch of 20 iterations."""
    lines = (f"{ENTRY}Epoch(train) [{n}][10/20]  lr: {r}  eta: 0\n" for n, r in enumerate(rates, 1))
    Path("a.log").write_text(head.format(wrapper) + "".join(lines))
    return "a.log"


@pytest.mark.parametrize(
    ("rates", "verdict"),
    [
        (("0.01", "0.01", "0.001"), "match"),
        (("0.01", "0.01", "0.002"), "mismatch"),
        (("1.0000e-02", "nan", "1.0000e-03"), "mismatch"),
    ],
)
def test_a_log_may_have_plain_decimals_and_nan(rates, verdict):
    assert outcome(log(*rates)) == (verdict, 3)


def test_a_constructors_factor_is_stated_and_hides_no_missing_decay():
    verified = lrviz.verify(log("1.2500e-03", "1.2500e-03", "1.2500e-04", wrapper=LAYERS))
    assert verified.verdict == "match"
    assert "0.5^3 times the base rate" in " ".join(verified.outcomes[0].launch.inferred)
    assert outcome(log(*["1.2500e-03"] * 3, wrapper=LAYERS)) == ("mismatch", 3)


def test_the_logged_group_may_be_one_that_is_not_drawn():
    groups = {f"layer{n}": {"lr_mult": n} for n in range(2, 14)}
    wrapper = f"paramwise_cfg=dict(custom_keys={groups})"
    assert outcome(log("1.3000e-01", "1.3000e-01", "1.3000e-02", wrapper=wrapper)) == ("match", 3)


def test_pasted_lines_need_a_config_beside_them():
    path = log("1.0000e-02", "1.0000e-02", head="")
    with pytest.raises(lrviz.LrvizError, match="the config that it ran with"):
        lrviz.verify(path)
    Path("mine.py").write_text(HEAD.format("").partition("\n")[2])
    assert outcome(path) == ("match", 2)


def test_an_evaluation_is_named_as_such():
    Path("test.log").write_text(f"{HEAD.format('')}{ENTRY}Epoch(test) [5/5]  coco/mAP: 0.4\n")
    with pytest.raises(lrviz.LrvizError, match="evaluation"):
        lrviz.verify("test.log")


def test_the_last_validation_finishes_a_run(run):
    (run / "train.log").unlink()
    assert lrviz.verify(run).unfinished_launch
    with open(run / "scalars.json", "a") as file:
        file.write('{"coco/mAP": 0.4, "data_time": 0.1, "step": 6}\n')
    assert lrviz.verify(run).unfinished_launch is None


def test_a_log_may_be_gzipped_and_have_a_prefix_on_each_line(run):
    text = re.sub("(?m)^(?=.|\n)", "[rank0]:", (run / "train.log").read_text())
    Path("train.log.gz").write_bytes(gzip.compress(text.encode()))
    assert outcome("train.log.gz") == ("match", 36)


def test_an_event_file_is_verified_against_the_config_beside_it():
    def record(step, rate):
        value = b"\x0a\x02lr\x15" + struct.pack("<f", rate)
        event = b"\x09" + bytes(8) + bytes([0x10, step, 0x2A, 11, 0x0A, 9]) + value
        return struct.pack("<QI", len(event), 0) + event + bytes(4)

    Path("vis_data").mkdir()
    Path("vis_data/config.py").write_text(HEAD.format("").partition("\n")[2])
    Path("vis_data/events.out.tfevents.1.host").write_bytes(record(40, 0.01) + record(41, 0.001))
    verified = lrviz.verify(".", samples=40)
    assert (verified.verdict, verified.checked) == ("match", 2)
