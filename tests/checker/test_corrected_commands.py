"""A corrected command must work when it is pasted, and `--run` must start what was checked."""

import itertools
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli, openpcdet, process, said, write

# The test runs this script of its own, which prints what it was given.
SCRIPT = """\
import argparse, json, os
parser = argparse.ArgumentParser(description="train")
parser.add_argument("--cfg_file")
parser.add_argument("--extra_tag", default="default")
parser.add_argument("--epochs", type=int)
sizes = parser.add_mutually_exclusive_group()
sizes.add_argument("--batch_size", type=int)
sizes.add_argument("--auto_batch", action="store_true")
parser.add_argument("--set", dest="set_cfgs", nargs=argparse.REMAINDER)
print(json.dumps({"run": os.environ.get("RUN_NAME"), **vars(parser.parse_args())}))
"""
PIECES = [*"ab1 '\"$`\\*?!#~&|;<>(){}=,\t\n", "学习率", "实验 一", "\u3000", "é", "$HOME"]
CHECK = ("check", "--samples", 100, "--torch", "2.1")
TRAIN = ("python", "train.py", "--cfg_file", "config.yaml")


@pytest.fixture(autouse=True)
def checkout():
    write(SCRIPT, "train.py")
    write(openpcdet())


def printed_commands(result):
    lines = result.stdout.split("\n")
    pairs = itertools.pairwise(lines)
    return [line.removeprefix("  ") for above, line in pairs if above.startswith("Corrected")]


def paste_into_bash(line):
    """What the script gets when real bash reads the line."""
    Path("python").unlink(missing_ok=True)
    Path("python").symlink_to(sys.executable)
    shell = subprocess.run(["bash", "-c", f"PATH=.:$PATH\n{line}"], capture_output=True, text=True)
    assert shell.stderr == "", line
    return json.loads(shell.stdout)


@pytest.mark.parametrize("seed", range(60))
def test_bash_and_the_script_read_a_corrected_command_as_meant(seed):
    choices = random.Random(seed)

    def text():
        return "".join(choices.choices(PIECES, k=choices.randint(1, 5)))

    name = text()
    tag = text()
    config = write(openpcdet(), f"{text()}.yaml")
    launcher = choices.choice([[], ["env"]])
    flags = [
        ["--cfg_file", config],
        choices.choice([["--extra_tag", tag], [f"--extra_tag={tag}"]]),
        choices.choice([["--batch-size", "4"], ["--batch-size=4"], ["--batchsize", "4"]]),
    ]
    choices.shuffle(flags)
    words = [word for flag in flags for word in flag]
    result = cli(*CHECK, *launcher, f"RUN_NAME={name}", "python", "train.py", *words)
    (line,) = set(printed_commands(result))
    received = paste_into_bash(line)
    assert (received["run"], received["extra_tag"]) == (name, tag)
    assert (received["cfg_file"], received["batch_size"]) == (config, 4)


def test_no_command_is_offered_that_joins_mutually_exclusive_flags():
    result = cli(*CHECK, *TRAIN, "--auto_batch", "--batch-size", 4)
    assert (result.exit_code, printed_commands(result)) == (1, [])


def test_mutually_exclusive_flags_are_a_stop():
    result = cli(*CHECK, *TRAIN, "--auto_batch", "--batch_size", 4)
    assert (result.exit_code, "not allowed with" in said(result.stdout)) == (1, True)


def test_a_typo_is_corrected_before_other_errors():
    write(openpcdet(PCT_START=30.0))  # an error that a command can fix too
    result = cli(*CHECK, "--format", "json", *TRAIN, "--epohcs", 70)
    answer = json.loads(result.stdout)
    assert answer["findings"][0]["rule"] == "refused-command"
    assert "--epochs 70 --set OPTIMIZATION.PCT_START 0.3" in answer["findings"][0]["command"]


@pytest.mark.parametrize(
    ("typed", "intended"),
    [
        (
            "python train.py --samples 9 --cfg_file config.yaml",
            "--samples 9 python train.py --cfg_file config.yaml",
        ),
        (
            "python train.py --cfg_file config.yaml --samples=9 --strict",
            "--samples=9 --strict python train.py --cfg_file config.yaml",
        ),
        (
            "python train.py --cfg_file config.yaml --set MODEL.NAME X --samples 9",
            "--samples 9 python train.py --cfg_file config.yaml --set MODEL.NAME X",
        ),
        ("yolo train data=d.yaml --samples 9", "--samples 9 yolo train data=d.yaml"),
    ],
)
def test_an_option_of_lrviz_after_the_command_is_moved_before_it(typed, intended):
    result = cli("check", "--torch", "2.1", *typed.split())
    assert (result.exit_code, printed_commands(result)) == (
        2,
        [f"lrviz check --torch 2.1 {intended}"],
    )


def test_a_script_may_have_a_flag_of_the_same_name():
    write(SCRIPT.replace("--epochs", "--samples"), "train.py")
    assert "option of lrviz" not in said(cli("check", *TRAIN, "--samples", 9).stdout)


@pytest.mark.parametrize(
    "option", ["--epochs 20", "--batch-size 2", "--gpus 2", "--set LR=0.1", "--resume-epoch 1"]
)
def test_run_refuses_an_option_that_the_trainer_would_not_get(option):
    result = process(*CHECK, "--run", *option.split(), sys.executable, *TRAIN[1:], text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert option.split()[0] in result.stderr
