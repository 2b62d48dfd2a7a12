"""What `check` prints. 100 samples in batches of 10 make epochs of 10 iterations."""

import json

import pytest
from support import cli, process, said, write

import lrviz

CONFIG = """\
train_dataloader = dict(batch_size=10, dataset=dict(type="MyFrames"))
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="SGD", lr=0.02))
param_scheduler = [dict(type="MultiStepLR", by_epoch=True, milestones=[8, 11], gamma=0.1)]
"""
TRAIN = ("python", "tools/train.py", "config.py")
# The stock script is assumed, with a warning.
KNOWN = ("--samples", 100, "--torch", "2.1", "--ignore", "misleading-command")


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(CONFIG, "config.py")


def list_statuses(*words):
    report = json.loads(cli("check", "--format", "json", *words).stdout)
    return {name: part["status"] for name, part in report["parts"].items()}


def test_a_clean_launch_fits_a_screen_and_verbose_shows_the_rest():
    short, long = (cli("check", *flags, *KNOWN, *TRAIN).stdout for flags in ([], ["-v"]))
    assert len(short.splitlines()) <= 16
    assert "low_lr 2e-2, lr_max 2e-2, lr_end 2e-4" in said(short)
    assert ("key point" in short, "key point" in long) == (False, True)


def test_data_that_lrviz_cannot_read_is_not_called_ok():
    assert list_statuses(*KNOWN, *TRAIN) == {
        "command": "ok",
        "config": "ok",
        "data": "unchecked",
        "start": "ok",
        "schedule": "ok",
    }
    last_line = cli("check", *KNOWN, *TRAIN).stdout.splitlines()[-1]
    assert last_line.startswith("Go: this trains 120 iterations")
    assert last_line.endswith("Not checked: the data and the model.")


def test_a_stop_gives_its_reason():
    words = (*KNOWN, *TRAIN, "--resume", "epoch_3.pth")
    assert list_statuses(*words)["start"] == "error"
    last_line = cli("check", *words).stdout.splitlines()[-1]
    assert last_line.startswith("Stop")
    assert "epoch_3.pth" in last_line


def test_strict_names_the_warning_and_ignore_accepts_it():
    checked = lrviz.check(TRAIN, samples=100, torch="2.1")
    assert checked.verdict(strict=True).startswith("Stop, under --strict: there is no tools/train")
    accepted = lrviz.check(TRAIN, samples=100, torch="2.1", ignore=["misleading-command"])
    assert accepted.status(strict=True) == 0


def test_ignore_refuses_a_rule_that_does_not_exist():
    assert cli("check", "--ignore", "misleading-comand", *KNOWN, *TRAIN).exit_code == 2


def test_one_command_fixes_two_warnings():
    write(CONFIG + "auto_scale_lr = dict(enable=False, base_batch_size=40)\n", "config.py")
    words = ("torchrun", "--nproc_per_node", 2, *TRAIN[1:])
    output = cli("check", *KNOWN[:4], *words).stdout
    assert output.count("Corrected command") == 1
    # Two GPUs take half of the recipe's batch.
    assert "--launcher pytorch" in output.partition("Corrected command")[2]
    assert "optimizer.lr=0.01 " in output.partition("Corrected command")[2]


def test_a_sweep_has_a_row_for_each_launch_and_says_a_shared_fault_once():
    launch = f"{' '.join(TRAIN)} --work-dir $n --cfg-options train_cfg.max_epochs=$n"
    write(f"for n in 12 24; do {launch}; done\n", "sweep.sh")
    output = said(cli("check", *KNOWN[:4], "bash", "sweep.sh").stdout)
    assert "1 go 120 2e-2 --work-dir 12 train_cfg.max_epochs=12" in output
    assert "2 go 240 2e-2 --work-dir 24 train_cfg.max_epochs=24" in output
    assert output.count("warning[misleading-command]") == 1


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--strict"], 2)])
def test_run_starts_what_it_cannot_check_unless_it_is_strict(tmp_path, flags, status):
    ran = process("check", "--run", *flags, "touch", "started")
    assert (ran.returncode, (tmp_path / "started").exists()) == (status, status == 0)
    assert (b"could not check" in ran.stdout) == (status == 0)


@pytest.mark.parametrize("launcher", [("env", "-C"), ("srun", "--chdir")])
def test_a_launchers_missing_folder_is_named(launcher):
    result = cli("check", *KNOWN, *launcher, "nowhere", *TRAIN)
    assert result.exit_code == 2
    assert "nowhere, which is not a folder here" in said(result.output)
