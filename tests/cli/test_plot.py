"""`lrviz plot`: the numbers, the summary and the files."""

import csv
import json
import os
import shlex
from pathlib import Path

import pytest
from support import ROOT, SAMPLES, cli, dota, openpcdet, rows, said, write

ONE_CYCLE = SAMPLES / "openpcdet_onecycle.yaml"
STEP = SAMPLES / "dota_step.yaml"


def summary(*args):
    result = cli("plot", *args, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*args):
    before = set(os.listdir())
    result = cli("plot", *args)
    assert (result.exit_code, result.stdout, set(os.listdir())) == (2, "", before)
    return said(result.stderr)


def test_the_one_cycle_sample_gives_its_three_key_points():
    data = summary(ONE_CYCLE, "--samples", 100)
    points = {name: (p["iteration"], p["lr"]) for name, p in data["key_points"].items()}
    assert data["iterations"] == 2000
    assert points == {
        "low_lr": (0, pytest.approx(3e-4, rel=1e-12)),
        "lr_max": (600, pytest.approx(3e-3, rel=1e-12)),
        "lr_end": (1999, pytest.approx(3.378e-8, rel=2e-4)),
    }
    assert not os.listdir()


def test_dota_recipe_as_an_excerpt_is_not_doubled_or_blamed():
    data = summary(STEP, "--samples", 1000, "--batch-size", 4)
    phases = [(phase["start"], phase["stop"]) for phase in data["phases"]]
    assert phases == [(0, 999), (999, 11250), (11250, 13000), (13000, 15000)]
    assert data["findings"] == []


@pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_each_sample_runs_with_the_command_in_its_header(sample, monkeypatch):
    program, command, *args = shlex.split(sample.read_text().splitlines()[1].lstrip("# "))
    monkeypatch.chdir(ROOT)
    result = cli(command, *args, *["--no-file"] * (command == "plot"))
    assert (program, result.exit_code) == ("lrviz", int(command == "audit"))
    assert ("error[" in result.stdout) == (command == "audit")


@pytest.mark.parametrize(
    "text",
    [
        "LR: 0.003\nDIV_FACTOR: 10\nPCT_START: 0.3\nMOMS: [0.95, 0.85]\n",
        "    OPTIMIZER: adam_onecycle\n    LR: 0.003\n    DIV_FACTOR: 10\n"
        "    PCT_START: 0.3\n    MOMS: [0.95, 0.85]\n",
        "{LR: 0.003, DIV_FACTOR: 10, PCT_START: 0.3, MOMS: [0.95, 0.85]}",
    ],
)
def test_bare_keys_give_the_whole_configs_curve(text):
    options = (write(text), "--samples", 100, "--batch-size", 5, "--epochs", 100)
    assert rows(*options) == rows(ONE_CYCLE, "--samples", 100)
    assert cli("audit", *options).exit_code == 0
    for key in ("LR", "OPTIMIZATION.LR"):
        peak = summary(*options, "--set", f"{key}=1e-2")["key_points"]["lr_max"]["lr"]
        assert peak == pytest.approx(0.01)


def test_summary_shows_the_arithmetic_and_the_ignored_keys_within_80_columns():
    result = cli("plot", write(openpcdet(), "my model.yaml"), "--samples", 100)
    assert "100 samples ÷ 5 per batch = 20 iterations × 100 epochs = 2,000" in result.stdout
    for words in ("3.378e-8", "LR / DIV_FACTOR", "WARMUP_EPOCH", "DECAY_STEP_LIST (must stay"):
        assert words in said(result.stdout)
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert "\x1b" not in result.stdout
    assert "Wrote my model_lr.png" in result.stdout
    assert Path("my model_lr.png").read_bytes().startswith(b"\x89PNG")


def test_an_excerpt_without_momentum_still_has_a_rate():
    excerpt = write("{LR: 0.003, DIV_FACTOR: 10, PCT_START: 0.3}")
    row = rows(excerpt, "--samples", 100, "--batch-size", 5, "--epochs", 100)[600]
    assert (float(row["lr"]), row["momentum"]) == (pytest.approx(0.003), "")


def test_no_file_writes_nothing():
    assert cli("plot", ONE_CYCLE, "--samples", 100, "--no-file").exit_code == 0
    assert not os.listdir()


def test_the_extension_picks_the_format_of_an_output():
    starts = {"a.PNG": b"\x89PNG", "a.svg": b"<?xml", "a.pdf": b"%PDF", "a.csv": b"iteration,"}
    cli("plot", ONE_CYCLE, "--samples", 100, *(part for name in starts for part in ("-o", name)))
    assert {n: Path(n).read_bytes()[: len(starts[n])] for n in os.listdir()} == starts


def test_the_csv_has_four_columns_and_whole_iterations_and_epochs():
    result = cli("plot", STEP, "--samples", 1000, "--batch-size", 4, "-o", "-")
    header, *table = csv.reader(result.stdout.splitlines())
    assert header == ["iteration", "epoch", "lr", "momentum"]
    assert [table[t][:2] for t in (0, 249, 250)] == [["0", "0"], ["249", "0"], ["250", "1"]]
    assert float(table[-1][2]) == 0.0005 * 0.1 * 0.1
    assert "lr_max" in result.stderr


@pytest.mark.parametrize(
    ("data", "hint"),
    [
        ("DATASET: KittiDataset", "--samples 3712"),
        ("_BASE_CONFIG_: cfgs/dataset_configs/kitti_dataset.yaml", "--samples 3712"),
        ("DATASET: NuScenesDataset", "--samples 123580"),
        ("{DATASET: NuScenesDataset, BALANCED_RESAMPLING: false}", "--samples 28130"),
        ("{DATASET: NuScenesDataset, INFO_PATH: {}}", "--samples 28130"),
        ("{DATASET: WaymoDataset, SAMPLED_INTERVAL: {train: 5}}", "--samples 31617"),
        ("{DATASET: NuScenesDataset, VERSION: v1.0-mini}", "--samples N"),
        ("{DATASET: KittiDataset, INFO_PATH: {train: [a.pkl, b.pkl]}}", "--samples N"),
        ("DATASET: CustomDataset", "--samples N"),
    ],
)
def test_samples_are_asked_for_and_never_assumed(data, hint):
    assert hint in refusal(write(openpcdet().replace("DATASET: KittiDataset", data)))


def test_a_plain_intent_is_drawn_with_its_error():
    data = summary(write(openpcdet(LR="3e-3")), "--samples", 100)
    assert data["key_points"]["lr_max"]["lr"] == pytest.approx(0.003)
    assert [f["key"] for f in data["findings"] if f["crash"]] == ["OPTIMIZATION.LR"]


def test_a_forks_scheduler_key_makes_the_curve_uncertain_everywhere():
    config = write(openpcdet(SCHEDULER="cosine"))
    assert summary(config, "--samples", 100)["certain"] is False
    result = cli("plot", config, "--samples", 100, "-o", "a.svg")
    assert "Not certain" in result.stdout
    assert "Not certain" in Path("a.svg").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (openpcdet(OPTIMIZER="adamw"), "no optimizer 'adamw'"),
        (openpcdet(OPTIMIZER="adamW", SCHEDULER="STEP"), "a fork's optimizer"),
        (dota(symbol="mobilenetv2_e2e"), "SNIPER"),
        (dota(begin_epoch=60), "trains nothing"),
        (openpcdet(NUM_EPOCHS=""), "NUM_EPOCHS is empty"),
        (openpcdet(NUM_EPOCHS=None), "--epochs N"),
        ("OPTIMIZATION: {A: {OPTIMIZER: adam}, B: {OPTIMIZER: sgd}}", "--section A or B"),
        ("DATA_PATH: a\nDATA_PROCESSOR: []", "dataset's config"),
    ],
)
def test_what_cannot_be_known_is_not_drawn(text, cause):
    assert cause in refusal(write(text), "--samples", 100)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--samples 0", "--samples takes a whole number"),
        ("--samples many", "'many' is not a valid integer"),
        ("--gpus -2", "--gpus takes a whole number"),
        ("--gpus 4 --batch-size 6", "does not divide among 4"),
        ("--set LR", "is not KEY=VALUE"),
        ("--set OPTIMIZATION.LR.x=1", "a value, not a section"),
        ("--set OPTIMIZATION.MOMS.2=1", "no item '2'"),
        ("--set OPTIMIZATION.MOMS=[1,", "bracket is not closed"),
        ("--resume-epoch 5 --before batchsize=4", "did you mean batch-size?"),
        ("--resume-epoch 5 --before lr=0.1", "did you mean OPTIMIZATION.LR?"),
        ("--set OPTIMIZATION.DIV_FACTOR=010", "may be read as octal"),
        ("--before gpus=2", "add --resume-epoch"),
        ("--resume-epoch 5 --before gpus=two", "--gpus takes a whole number"),
        ("--resume-epoch 50 --before epochs=20", "no checkpoint after epoch 50"),
        ("--resume-epoch 100", "trains nothing"),
        ("--trainer caffe", "no trainer 'caffe'"),
        ("--trainer-version 9", "not a version of OpenPCDet"),
        ("-o a.png -o a.jpg", "end it in .png, .svg, .pdf or .csv"),
        ("-o a.png -o missing/a.csv", "its folder does not exist"),
        ("-o .", "it is a folder"),
        ("-o - --format json", "both need standard output"),
        ("--samples 1000000000 -o a.png -o a.csv", "limit of 200,000,000 rows"),
        ("--samples 1000000000000000", "longer than 1e+15 iterations"),
    ],
)
def test_a_bad_option_gets_one_message_and_no_output(options, cause):
    samples = () if "--samples" in options else ("--samples", 100)
    assert cause in refusal(ONE_CYCLE, *samples, *options.split())


def test_an_input_is_never_replaced():
    config = write(openpcdet())
    Path("link.csv").symlink_to(config)
    assert "is an input" in refusal(config, "--samples", 100, "-o", "link.csv")
    assert Path(config).read_text() == openpcdet()


def test_an_existing_output_keeps_its_mode_and_its_link():
    Path(write("old", "real.csv")).chmod(0o640)
    Path("link.csv").symlink_to("real.csv")
    cli("plot", ONE_CYCLE, "--samples", 100, "-o", "link.csv")
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").read_text().startswith("iteration,")
    assert Path("real.csv").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("text", "samples", "origin"),
    [
        (openpcdet(), 100, "heading for low_lr / 1e4 = 3e-8"),
        (openpcdet(), 100_000, "= low_lr / 1e4"),
        (
            openpcdet(OPTIMIZER="adam_cosineanneal", WARMUP_ITER=9),
            100,
            "heading for LR / 1000 = 3e-6",
        ),
        ("{epochs: 20, optimizer: SGD, lr0: 0.01, lrf: 0.1}", 1000, "heading for lr0 × lrf = 1e-3"),
    ],
)
def test_an_origin_agrees_with_its_number(text, samples, origin):
    assert summary(write(text), "--samples", samples)["key_points"]["lr_end"]["origin"] == origin
