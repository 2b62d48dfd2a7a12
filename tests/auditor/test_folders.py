"""A folder's audit passes nothing that it did not check."""

import os
from pathlib import Path

import pytest
from support import SAMPLES, cli, dota, findings, openpcdet, said, write

import lrviz
from lrviz.trainers import TRAINERS

CRASHES = openpcdet(LR="3e-3")
MMCV = (SAMPLES / "mmcv_step.py").read_text()
PADDING = f"# {'x' * 97}\n" * 22_000


def files_with(rule, *args):
    return [found["file"] for found in findings(*args) if found["rule"] == rule]


@pytest.mark.parametrize(
    "options", ["", "--ignore not-checked", "--format sarif", "--fix", "--diff"]
)
def test_an_audit_that_checked_nothing_fails(options):
    write("on: push", "workflow.yaml")
    result = cli("audit", *options.split())
    assert result.exit_code == 2
    assert "no training config was found in this folder" in said(result.stderr)


def test_the_api_does_not_call_an_empty_folder_clean():
    assert [(found.rule, found.severity) for found in lrviz.audit()] == [("not-checked", "error")]


def test_configs_of_another_trainer_are_named_and_counted():
    write(CRASHES, "a.yaml")
    assert cli("audit", "--trainer", "dota").exit_code == 2
    write(dota(), "b.yaml")
    result = cli("audit", "--trainer", "dota")
    assert result.exit_code == 0
    assert "a config of OpenPCDet was not checked --> a.yaml" in said(result.stdout)
    assert "1 file could not be checked" in said(result.stdout)


@pytest.mark.parametrize("options", ["", "--trainer dota", "--trainer mmcv", "--trainer mmengine"])
def test_other_programs_files_are_no_configs(options):
    write("TRAIN:\n  lr: 0.01\n  begin_epoch: 0\n  end_epoch: 9\n  lr_step: [6]\n", "pose.yaml")
    write("runner = Runner()\nprint 'done'\n", "old_script.py")
    write("model = Net()\noptimizer = dict(lr=1)\n", "script.py")
    assert [found["rule"] for found in findings(*options.split())] == ["not-checked"]


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize(
    ("name", "text"),
    [("train.py", "import net\noptimizer = net.adam()\n"), ("compose.yml", "services: {web: 1}")],
)
def test_naming_the_trainer_does_not_pass_a_file_that_is_no_config(trainer, name, text):
    assert cli("audit", write(text, name), "--trainer", trainer).exit_code == 2


def test_links_are_followed_once_and_a_file_goes_by_its_own_name():
    write(CRASHES, "elsewhere/far.yaml")
    write(CRASHES, "cfgs/z/near.yaml")
    write(CRASHES, "beside.yaml")
    links = {"more": "../elsewhere", "a": "z", "z/loop": "..", "up": "..", "self": "self"}
    for name, target in links.items():
        Path("cfgs", name).symlink_to(target)
    Path("elsewhere/back").symlink_to("../cfgs")
    assert files_with("number-as-text", "cfgs") == ["cfgs/z/near.yaml", "cfgs/more/far.yaml"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("big.yaml", PADDING + openpcdet(), id="too large"),
        pytest.param("cut.yaml", openpcdet() + "\0" * 100, id="zeroed by a crash"),
        pytest.param("child.py", "_base_ = ['./gone.py']\nseed = 1\n", id="a lost base"),
        pytest.param("typo.py", MMCV + "x = dict(\n", id="a syntax error"),
    ],
)
def test_a_config_that_cannot_be_read_is_named_and_counted(name, content):
    write(dota())
    write(content, name)
    result = cli("audit")
    assert result.exit_code == 2
    assert name in result.stderr
    assert "1 file could not be checked" in said(result.stdout)
    excused = cli("audit", "--ignore", "unreadable-file")
    assert excused.exit_code == 0
    assert name in excused.stdout
    assert "1 file could not be checked" in said(excused.stdout)


def test_a_base_in_a_package_that_is_not_here_is_no_error():
    write(dota())
    write("_base_ = ['mmrazor::nas/supernet.py']\nseed = 1\n", "child.py")
    assert (cli("audit").exit_code, files_with("not-checked")) == (0, ["child.py"])


def test_configs_of_unsupported_trainers_are_named_and_not_checked():
    write("lr0: 0.01\nlrf: 0.1\nmomentum: 0.937\nobj: 1.0\nanchor_t: 4.0\n", "hyp.yaml")
    write("max_epochs: 20\noptimizer: {type: AdamW}\nlr_config: {policy: cyclic}\n", "bev.yaml")
    assert files_with("cannot-simulate") == ["bev.yaml", "hyp.yaml"]
    assert cli("audit").exit_code == 2
    write(dota())
    assert "1 config checked: 1 note. 2 files could not be checked." in said(cli("audit").stdout)


def test_a_config_whose_code_fails_or_hides_its_keys_is_known_by_its_base():
    write((SAMPLES / "mmengine_cyclic.py").read_text(), "base.py")
    write("_base_ = ['./base.py']\n_base_.absent[0]['scale'] = 24\n", "fails.py")
    write("_base_ = ['./base.py']\nimport mine\nmine.patch(_base_)\n", "hides.py")
    assert [found["file"] for found in findings() if found["crash"]] == ["fails.py"]
    assert "hides.py" in files_with("cannot-simulate")


def test_large_and_binary_files_of_other_programs_are_passed_over():
    write(dota())
    write(PADDING + "poses: []\n", "big.yaml")
    write(b"\0\1\2", "blob.yml")
    os.mkfifo("pipe.yaml")
    assert cli("audit").exit_code == 0


def test_a_link_to_nothing_and_a_closed_folder_are_named(monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("closed"):  # rights do not bind the superuser
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    write(dota())
    write(CRASHES, "closed/a.yaml")
    Path("gone.yaml").symlink_to("nowhere.yaml")
    monkeypatch.setattr(os, "scandir", scandir)
    assert files_with("unreadable-file") == ["gone.yaml", "closed"]


def test_a_broken_base_is_reported_once_and_its_users_are_named():
    write("lr_config = dict(\n", "_base_/schedule.py")
    for name in "ab":
        write("_base_ = ['./_base_/schedule.py']\n", f"{name}.py")
    assert files_with("unreadable-file") == ["_base_/schedule.py"]
    assert files_with("not-checked") == ["a.py", "b.py"]


def test_a_fragment_is_judged_through_its_users():
    write("optimizer = dict(type='SGD', lr=-1)\n", "_base_/overridden.py")
    write("optimizer_config = dict(grad_clip=None)\ntotal_epochs = 0\n", "_base_/unused.py")
    write("_base_ = ['./_base_/overridden.py']\n" + MMCV, "a.py")
    result = cli("audit", "--samples", 1000, "--strict")
    assert result.exit_code == 0
    assert files_with("not-checked") == ["_base_/unused.py"]
    assert cli("audit", "a.py", "_base_/overridden.py").exit_code == 0
    write("_base_ = ['./_base_/overridden.py']\n" + MMCV.replace("lr=", "eps="), "a.py")
    assert "_base_/overridden.py" in [f["file"] for f in findings() if f["severity"] == "error"]


@pytest.mark.parametrize("path", ["_base_/schedule.py", "_base_"])
def test_a_fragment_alone_is_judged_by_its_own_values(path):
    write("lr_config = dict(policy='step', step=[8])\n", "_base_/schedule.py")
    assert said(cli("audit", path).stdout) == "1 fragment checked: nothing to report."
    write("lr_config = dict(policy='stepp', step=[8])\n", "_base_/schedule.py")
    assert [found["key"] for found in findings(path)] == ["lr_config.policy"]


def test_a_schedule_that_cannot_be_simulated_is_named_and_counted():
    write(dota())
    write(openpcdet(OPTIMIZER="lion", LION_BETA=0.9), "fork.yaml")
    shown = said(cli("audit", "--samples", 100).stdout)
    assert "--> fork.yaml" in shown
    assert "1 schedule could not be simulated" in shown
