"""What every trainer owes its users. A new trainer needs a row in EXAMPLES, and no new test."""

import json
import shlex
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
from support import ROOT, cli, det3d, dota, openpcdet, said, write

import lrviz
from lrviz import trainers
from lrviz.trainers import TRAINERS, TrainerRow, has_job


class Example(NamedTuple):
    file: str
    text: str
    rate_key: str
    rate: float
    sizes: tuple = ()  # the options that it needs beside --samples
    has_total_batch: bool = False  # its batch is that of all GPUs together


MMCV = """\
data = dict(samples_per_gpu=5, train=dict(type='CocoDataset'))
optimizer = dict(type='SGD', lr=0.02, momentum=0.9)
lr_config = dict(policy='step', step=[8, 11])
runner = dict(type='EpochBasedRunner', max_epochs=12)
"""
MMENGINE = """\
train_dataloader = dict(batch_size=5, sampler=dict(type='DefaultSampler'), dataset=dict())
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=12)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.02, momentum=0.9))
param_scheduler = [dict(type='MultiStepLR', milestones=[8, 11])]
"""
POINTRCNN = "TRAIN: {OPTIMIZER: adam_onecycle, LR: 0.002, MOMS: [0.95, 0.85], PCT_START: 0.4}"
YOLO = "model: yolo11n.pt\noptimizer: SGD\nlr0: 0.01\nbatch: 5\nepochs: 12\nwarmup_epochs: 0\n"
TOY = "toy: {lr: 0.1, batch: 4, epochs: 10}\n"

EXAMPLES = {
    "openpcdet": Example("a.yaml", openpcdet(), "OPTIMIZATION.LR", 0.003),
    "pointrcnn": Example(
        "a.yaml",
        POINTRCNN,
        "TRAIN.LR",
        0.002,
        sizes=(("--batch-size", 5), ("--epochs", 12)),
        has_total_batch=True,
    ),
    "dota": Example("a.yaml", dota(warmup="false"), "TRAIN.lr", 0.0005),
    "ultralytics": Example("a.yaml", YOLO, "lr0", 0.01, has_total_batch=True),
    "det3d": Example("a.py", det3d(batch=5), "lr_config.lr_max", 0.003),
    "mmcv": Example("a.py", MMCV, "optimizer.lr", 0.02),
    "mmengine": Example("a.py", MMENGINE, "optim_wrapper.optimizer.lr", 0.02),
    "toy": Example("a.yaml", TOY, "toy.lr", 0.1),
}
LAUNCHES = {
    "openpcdet": "python train.py --cfg_file {}",
    "pointrcnn": "python train_rcnn.py --cfg_file {} --train_mode rpn --batch_size 5 --epochs 12",
    "dota": "python train_end2end.py --cfg {}",
    "ultralytics": "yolo train cfg={} model=yolo11n.pt",
    "det3d": "python tools/train.py {}",
    "mmcv": "python tools/train.py {}",
    "mmengine": "python tools/train.py {}",
}
JOBS = {"code", "config", "curve", "rules", "command", "data", "checkpoints", "logs", "adapt"}

every_trainer = pytest.mark.parametrize("name", EXAMPLES)


@pytest.fixture(autouse=True)
def toy_trainer(monkeypatch):
    """Register the folder `toy` beside this file, as a row of the table registers any trainer."""
    monkeypatch.setattr(trainers, "__path__", [*trainers.__path__, str(Path(__file__).parent)])
    monkeypatch.setitem(
        TRAINERS, "toy", TrainerRow("toy", "yaml", pattern=r"\ntoy:", sure_pattern="toy:")
    )


def run(command, name, *options):
    example = EXAMPLES[name]
    config = write(example.text, example.file)
    sizes = [("--samples", 200), *example.sizes]
    defaults = [word for size in sizes if size[0] not in options for word in size]
    return cli(command, config, *defaults, *options)


def plot(name, *options):
    result = run("plot", name, *options, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_every_trainer_has_an_example():
    assert EXAMPLES.keys() == TRAINERS.keys()
    assert set(LAUNCHES) == set(trainers.list_trainers_with_job("command"))


@every_trainer
def test_a_folder_holds_only_the_jobs_of_the_layout(name):
    folder = Path(trainers.import_package(name).__file__).parent
    modules = {path.stem for path in folder.iterdir() if not path.name.startswith("__")}
    assert modules - JOBS - {"vocabulary", "stock"} == set()
    assert {"config", "curve"} <= modules


@every_trainer
def test_a_config_is_recognised_alone_and_in_a_folder(name):
    assert plot(name)["trainer"] == name
    assert "1 config" in cli("audit", ".").output


@every_trainer
def test_set_changes_the_curve(name):
    example = EXAMPLES[name]
    doubled = plot(name, "--set", f"{example.rate_key}={2 * example.rate}")
    assert plot(name)["key_points"]["lr_max"]["lr"] == pytest.approx(example.rate)
    assert doubled["key_points"]["lr_max"]["lr"] == pytest.approx(2 * example.rate)


@every_trainer
def test_set_refuses_a_key_that_nothing_reads(name):
    result = run("plot", name, "--set", "no_such_key=1")
    assert result.exit_code == 2
    assert "no_such_key" in result.stderr


@every_trainer
def test_a_resume_draws_only_the_epochs_that_are_left(name):
    whole = plot(name, "--epochs", 10)
    resumed = plot(name, "--epochs", 10, "--resume-epoch", 4)
    assert resumed["iterations"] == whole["iterations"] * 6 // 10


@every_trainer
@pytest.mark.parametrize("option", ["--samples", "--gpus", "--batch-size", "--epochs"])
def test_a_size_changes_the_length(name, option):
    is_changed = (
        plot(name, option, 5 if option == "--gpus" else 20)["iterations"]
        != plot(name)["iterations"]
    )
    shares_its_batch = option == "--gpus" and EXAMPLES[name].has_total_batch
    assert is_changed != shares_its_batch


@every_trainer
def test_a_missing_sample_count_is_asked_for(name):
    example = EXAMPLES[name]
    result = cli("plot", write(example.text, example.file))
    assert result.exit_code == 2
    assert "--samples" in result.stderr


@every_trainer
def test_adapt_works_or_says_that_it_cannot(name):
    suffix = Path(EXAMPLES[name].file).suffix
    before = ("--before", "epochs=12", "--before", "batch-size=5") if name == "pointrcnn" else ()
    result = run("adapt", name, *before, "--epochs", 24, "-o", f"new{suffix}")
    if has_job(name, "adapt"):
        assert Path(f"new{suffix}").exists(), result.output
    else:
        assert result.exit_code == 2
        assert "does not adapt" in said(result.stderr)


def _list_numbers(report):
    points = {name: point["lr"] for name, point in report["key_points"].items()}
    return report["iterations"], points, report["certain"]


@pytest.mark.parametrize("name", LAUNCHES)
def test_plot_audit_check_and_adapt_agree_on_one_launch(name):
    example = EXAMPLES[name]
    plotted = plot(name)
    sizes = [word for size in example.sizes for word in size]
    command = shlex.split(LAUNCHES[name].format(example.file))
    checked = json.loads(cli("check", "--samples", 200, "--format", "json", *command).stdout)
    assert _list_numbers(checked) == _list_numbers(plotted)

    audited = json.loads(
        cli("audit", example.file, "--samples", 200, *sizes, "--format", "json").stdout
    )
    assert list_alarms(audited) == list_alarms(plotted)
    # Stock keys without effect are only notes in check.
    assert list_alarms(plotted) <= {(each["rule"], each["key"]) for each in checked["findings"]}

    # To its own launch, a recipe adapts without a change.
    before = ("--before", "epochs=12", "--before", "batch-size=5") if example.sizes else ()
    new = f"new{Path(example.file).suffix}"
    run("adapt", name, *before, "--before", "samples=200", "-o", new)
    adapted = json.loads(cli("plot", new, "--samples", 200, *sizes, "--format", "json").stdout)
    assert _list_numbers(adapted) == _list_numbers(plotted)


def list_alarms(report):
    return {
        (each["rule"], each["key"]) for each in report["findings"] if each["severity"] != "note"
    }


def test_a_typo_in_the_toys_config_is_named():
    result = cli("audit", write(TOY.replace("epochs", "epocs")))
    assert "did you mean epochs?" in said(result.output)


def test_the_toys_rate_is_judged_without_a_sample_count():
    assert cli("audit", write(TOY.replace("0.1", "-0.1"))).exit_code == 1


def test_the_toy_draws_its_line():
    # 200 samples in batches of 4 are 50 iterations, for 10 epochs.
    simulation = lrviz.simulate(write(TOY), samples=200)
    assert simulation.lr[[0, 250, 499]] == pytest.approx([0.1, 0.05, 0.1 / 500])


@pytest.mark.parametrize("option", [("--classes", 3), ("--trainer-version", "2.0")])
def test_an_option_that_a_trainer_never_reads_is_reported(option):
    (finding,) = plot("toy", *option)["findings"]
    assert finding["rule"] == "unused-option"
    assert option[0] in finding["message"]


def test_a_build_that_forgets_the_resume_gives_no_curve(monkeypatch):
    toy = trainers.import_package("toy")
    build = toy.TRAINER.build
    forgetful = replace(
        toy.TRAINER, build=lambda settings, length, _: build(settings, length, None)
    )
    monkeypatch.setattr(toy, "TRAINER", forgetful)
    result = run("plot", "toy", "--resume-epoch", 4)
    assert result.exit_code == 2
    assert "does not follow a resume" in said(result.stderr)


def test_check_says_that_it_cannot_read_the_toys_command():
    result = cli("check", "python", "train.py", write(TOY))
    assert result.exit_code == 2
    assert "does not read the command line of Toy" in said(result.output)


def test_the_architecture_page_shows_the_toy_as_it_is():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    for path in (Path(__file__).parent / "toy").glob("*.py"):
        code = path.read_text(encoding="utf-8")
        assert f"```python\n{code}```" in page, path.name
