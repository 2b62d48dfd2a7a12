"""`--fix`, `--prune` and `--diff`."""

import codecs
import os
import resource
import subprocess
from pathlib import Path

import pytest
from support import SAMPLES, cli, dota, openpcdet, process, rules_by_key, said, write

from lrviz.auditor import fixes
from lrviz.render import repairs
from lrviz.source import Edit

DEAD = ("MOMENTUM", "LR_DECAY", "LR_CLIP", "LR_WARMUP", "WARMUP_EPOCH")
BROKEN = openpcdet(LR="3e-3")
FIXED = openpcdet(LR="3.0e-3")
MMCV = (SAMPLES / "mmcv_step.py").read_text()


def lean(**changes):
    """A config without a dead key."""
    return openpcdet(**dict.fromkeys(DEAD) | {"DECAY_STEP_LIST": "[]"} | changes)


def comment_out(text, *names):
    for name in names:
        text = text.replace(f"  {name}:", f"  # {name}:")
    return text


def pruned_config(**changes):
    return comment_out(openpcdet(DECAY_STEP_LIST="[]  # was [35, 45]", **changes), *DEAD)


def audit_and_read(content, options, name="config.yaml"):
    """Write and audit a file, and return its content. A second audit must change nothing."""
    cli("audit", write(content, name), *options.split())
    once = Path(name).read_bytes()
    cli("audit", name, *options.split())
    assert Path(name).read_bytes() == once
    return once if isinstance(content, bytes) else once.decode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (openpcdet(LR="3e-3  # peak"), openpcdet(LR="3.0e-3  # peak")),
        (openpcdet(WEIGHT_DECAY="1e-2"), openpcdet()),
        (openpcdet(NUM_EPOCHS="100.0"), openpcdet()),
        (dota(lr_step=45), dota(lr_step="'45'")),
        (dota(lr_step="[45, 52]", gpus=0), dota()),
        (dota(lr_step="045"), dota(lr_step="'045'")),
        (dota(lr="5e-4", warmup="no"), dota(lr="5.0e-4", warmup="no")),
    ],
)
def test_fix_rewrites_plain_values_and_drops_no_key(before, after):
    assert audit_and_read(before, "--fix") == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (openpcdet(), pruned_config()),
        (BROKEN, pruned_config(LR="3e-3")),
        (lean() + "  LR_DECAY: 0.1  # why", lean() + "  # LR_DECAY: 0.1  # why"),
        (lean() + '  "LR_DECAY": 0.1\n', lean() + '  # "LR_DECAY": 0.1\n'),
        (lean() + "  LR_DECAY: 0.1\n" * 3, lean() + "  # LR_DECAY: 0.1\n" * 3),
        (
            lean() + "  LR_DECAY:  # why\n    - 1\n  # next\n",
            lean() + "  # LR_DECAY:  # why\n  #   - 1\n  # next\n",
        ),
        (
            lean(DECAY_STEP_LIST=None) + "  DECAY_STEP_LIST:\n  - 35\n  - 45\n",
            lean(DECAY_STEP_LIST=None)
            + "  # DECAY_STEP_LIST:\n  # - 35\n  # - 45\n  DECAY_STEP_LIST: []\n",
        ),
        (dota(warmup="no"), comment_out(dota(warmup="no"), "warmup_lr", "warmup_step")),
        (
            "TRAIN: {lr: 0.1, warmup: no, warmup_lr: 0.01, lr_step: '4',\n"
            "  end_epoch: 8, warmup_step: 9}\n",
            "# warmup_lr: 0.01\nTRAIN: {lr: 0.1, warmup: no, lr_step: '4',\n"
            "  # warmup_step: 9\n  end_epoch: 8, }\n",
        ),
    ],
)
def test_prune_keeps_every_value_in_a_comment(before, after):
    assert audit_and_read(before, "--prune") == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("    warmup_iters=500,\n    step=[8])\n", "    # warmup_iters=500,\n    step=[8])\n"),
        ("    warmup_iters=500, step=[8])\n", "    # warmup_iters=500\n    step=[8])\n"),
        ("    step=[8], warmup_iters=500)\n", "    # warmup_iters=500\n    step=[8], )\n"),
        (
            "    step=[8],\n    warmup_iters=500)\n",
            "    step=[8],\n    # warmup_iters=500\n    )\n",
        ),
    ],
)
def test_prune_comments_out_a_python_keyword_and_keeps_the_call_valid(before, after):
    head = MMCV + "lr_config = dict(\n    policy='step',\n    warmup=None,\n"
    assert audit_and_read(head + before, "--prune", "config.py") == head + after


def test_a_value_of_several_lines_keeps_its_line_ends():
    before = lean() + "  LR_CLIP:\n  - 1\n"
    after = lean() + "  # LR_CLIP:\n  # - 1\n"
    assert audit_and_read(before.replace("\n", "\r\n"), "--prune") == after.replace("\n", "\r\n")


def test_a_pruned_file_passes_strict():
    result = cli("audit", write(BROKEN), "--fix", "--prune", "--samples", 100, "--strict")
    assert (result.exit_code, result.stdout) == (0, "1 config checked: nothing to report.\n")
    assert said(result.stderr).startswith("Fixed config.yaml: LR. Pruned config.yaml: MOMENTUM,")


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("gbk"),
        lambda text: text.rstrip().encode(),
    ],
)
def test_every_other_byte_stays(encode):
    comment = "#  学习率\n"
    assert audit_and_read(encode(comment + BROKEN), "--fix --prune") == encode(
        comment + pruned_config(LR="3.0e-3")
    )


@pytest.mark.parametrize(
    ("text", "options"),
    [
        pytest.param(lean(LOSS_SCALE_FP16=32), "", id="a flag can switch it on"),
        pytest.param(openpcdet(EMA_EPOCH=3), "", id="a fork may read it"),
        pytest.param(lean(PCT_STRAT=0.1), "", id="a typo shows an intent"),
        pytest.param(dota(warmup_step="1e3"), "", id="the curve would change"),
        pytest.param(dota(lr_step="45:52"), "", id="read in base 60"),
        pytest.param(dota(warmup=None, Warmup="true"), "", id="dead by a typo"),
        pytest.param(openpcdet(OPTIMIZER="adam"), "", id="dead by an optimizer that crashes"),
        pytest.param(dota(gpus=4), "", id="ambiguous"),
        pytest.param(dota(), "--set TRAIN.warmup=false", id="dead by an option"),
        pytest.param(dota(warmup="false"), "--set TRAIN.warmup=true", id="alive by an option"),
        pytest.param(lean(BETAS="[0.9, 0.99]"), "--trainer-version 0.5.2", id="version"),
        pytest.param(openpcdet(), "--ignore unused-key", id="ignored"),
        pytest.param(openpcdet(OPTIMIZER="adamw", LR="3e-3"), "", id="no curve to prove it by"),
        pytest.param(lean(MOMENTUM="&m 0.9") + "OTHER: *m\n", "", id="a used anchor"),
        pytest.param(
            "SHARED: &shared\n  MOMENTUM: 0.9\n" + lean(**{"<<": "*shared"}),
            "",
            id="merged from an anchor",
        ),
    ],
)
def test_a_key_is_left_alone_unless_its_edit_is_sure_to_be_safe(text, options):
    assert "can fix" not in said(cli("audit", write(text), *options.split()).stdout)
    assert audit_and_read(text, f"--fix --prune {options}") == text


def test_a_schedule_written_for_another_trainer_is_kept():
    text = MMCV + "param_scheduler = [dict(type='StepLR')]\n"
    assert "param_scheduler" in rules_by_key(write(text, "config.py"))
    assert audit_and_read(text, "--fix --prune", "config.py") == text


def test_prune_changes_only_named_files_and_no_base_in_use():
    for name in ("cfgs/base.yaml", "cfgs/other.yaml", "cfgs/mine.yaml"):
        write(openpcdet(), name)
    write("_BASE_CONFIG_: cfgs/base.yaml\nOPTIMIZATION: {LR: 0.1}\n", "cfgs/child.yaml")
    assert cli("audit", "--prune").exit_code == cli("audit", "cfgs", "--prune").exit_code == 2
    cli("audit", "cfgs/child.yaml", "--prune")
    result = cli("audit", "cfgs/base.yaml", "cfgs/mine.yaml", "cfgs", "--prune")
    assert "Did not edit cfgs/base.yaml: other configs may need its keys" in said(result.stderr)
    assert [p.name for p in Path("cfgs").iterdir() if "#" in p.read_text()] == ["mine.yaml"]


@pytest.mark.parametrize(
    "beside",
    [
        "train_20240102-070039.log",
        "log_train_20210102-070039.txt",
        "DOTA_2018-05-01-12-30.log",
        "20220622_170326.log.json",
        "20230622_170326/vis_data/scalars.json",
        "latest.pth",
    ],
)
@pytest.mark.parametrize("args", ["--fix", "run/config.yaml --fix --prune", "link.yaml --fix"])
def test_the_record_of_a_run_never_changes(beside, args):
    write("", f"run/{beside}")
    Path("link.yaml").symlink_to(write(BROKEN, "run/config.yaml"))
    assert "the record of a run" in said(cli("audit", *args.split()).stderr)
    assert Path("run/config.yaml").read_text() == BROKEN


def test_ultralytics_record_is_told_by_its_name_and_its_results():
    text = "model: yolov8n.pt\noptimizer: auto\nlr0: 0.003\n"
    write("", "results.csv")
    assert audit_and_read(text, "--prune", "args.yaml") == text
    assert audit_and_read(text, "--prune", "mine.yaml") == text.replace("lr0", "# lr0")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("output/pp/pp.yaml", BROKEN, FIXED),
        ("a.yaml", "TRAIN: {lr: 1e-3, lr_step: '4', end_epoch: 8}\n", "lr: 1.0e-3"),
    ],
)
def test_a_file_that_may_be_no_config_is_fixed_only_by_name(name, before, after):
    write(before, name)
    assert "can fix" not in said(cli("audit").stdout)
    assert "name it" in said(cli("audit", "--fix").stderr)
    assert Path(name).read_text() == before
    assert after in audit_and_read(before, "--fix", name)


def test_a_read_only_file_stops_no_other_and_is_not_counted():
    for name in "abc":
        write(BROKEN, f"{name}.yaml")
    Path("b.yaml").chmod(0o444)
    assert "--fix can fix 2;" in said(cli("audit").stdout)
    result = cli("audit", "--fix")
    assert (result.exit_code, "Did not edit b.yaml: it is read-only" in result.stderr) == (1, True)
    assert [Path(f"{name}.yaml").read_text() for name in "abc"] == [FIXED, BROKEN, FIXED]


def test_a_file_that_changed_since_it_was_read_is_skipped(monkeypatch):
    def replacing(paths, real=repairs.replacing, **options):
        write(BROKEN + "# saved by an editor\n", "a.yaml")
        return real(paths, **options)

    monkeypatch.setattr(repairs, "replacing", replacing)
    result = cli("audit", write(BROKEN, "a.yaml"), write(BROKEN, "b.yaml"), "--fix")
    assert (result.exit_code, "a.yaml has changed since it was read" in result.stderr) == (2, True)
    assert Path("a.yaml").read_text() == BROKEN + "# saved by an editor\n"
    assert Path("b.yaml").read_text() == FIXED


def test_a_fixed_file_is_a_new_one_with_the_old_mode_and_owner():
    Path(write(BROKEN)).chmod(0o640)
    if os.geteuid() == 0:
        os.chown("config.yaml", 1234, 5678)
    Path("link.yaml").symlink_to("config.yaml")
    os.utime("config.yaml", (0, 0))
    before = os.stat("config.yaml")
    with open("config.yaml") as old_file:
        assert cli("audit", "link.yaml", "--fix").exit_code == 0
        assert old_file.read() == BROKEN  # so no kill could have left half of it
    after = os.stat("config.yaml")
    assert Path("config.yaml").read_text() == FIXED
    assert Path("link.yaml").is_symlink()
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o100640, before.st_uid, before.st_gid)
    assert after.st_mtime > 0


def test_a_file_with_a_hard_link_is_left_alone_and_offered_as_a_diff():
    os.link(write(BROKEN), "twin.txt")
    assert "can fix" not in cli("audit").stdout
    result = cli("audit", "--fix")
    assert "would break its hard link. Add --diff" in said(result.stderr)
    assert (result.exit_code, Path("config.yaml").read_text()) == (1, BROKEN)
    assert "+  LR: 3.0e-3" in cli("audit", "--fix", "--diff").stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only the superuser can make another user's file")
def test_a_file_whose_owner_cannot_be_kept_is_left_alone(monkeypatch):
    def refuse(*args):
        raise PermissionError

    os.chown(write(BROKEN), 1234, 5678)
    monkeypatch.setattr(os, "chown", refuse)  # as on a network disk that distrusts the superuser
    result = cli("audit", "--fix")
    assert "another owner or group. Add --diff" in said(result.stderr)
    assert (os.listdir(), Path("config.yaml").read_text()) == (["config.yaml"], BROKEN)


@pytest.mark.parametrize(
    ("key", "new_value", "text"),
    [
        pytest.param("OPTIMIZATION.LR", "0.5", lean(LR="3e-3"), id="another curve"),
        pytest.param(
            "OPTIMIZATION.LR", "3.0e-3\nEXTRA: 1", lean(LR=None) + "  LR: 3e-3\n", id="another key"
        ),
    ],
)
def test_the_proof_refuses_a_harmful_edit(monkeypatch, key, new_value, text):
    def propose_harm(document, options, selection):
        yield key, [Edit(document.root.find(key).span, new_value)]

    monkeypatch.setattr(fixes, "_propose_fixes", propose_harm)
    result = cli("audit", write(text), "--fix")
    assert "lrviz could not prove that any edit is safe" in said(result.stderr)
    assert Path("config.yaml").read_text() == text


def test_fix_writes_more_files_than_may_be_open_at_once():
    names = [write(BROKEN, f"{index}.yaml") for index in range(40)]
    limit = (resource.RLIMIT_NOFILE, (20, 20))
    assert process("audit", "--fix", preexec_fn=lambda: resource.setrlimit(*limit)).returncode == 0
    assert {Path(name).read_text() for name in names} == {FIXED}


def test_a_write_that_fails_leaves_the_old_text():
    limit = (resource.RLIMIT_FSIZE, (len(BROKEN) + 5,) * 2)
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    args = ("audit", write(BROKEN), "--prune")
    result = process(*args, env=env, preexec_fn=lambda: resource.setrlimit(*limit))
    assert (result.returncode, Path("config.yaml").read_text()) == (2, BROKEN)
    assert b"cannot write config.yaml" in result.stderr


@pytest.mark.parametrize(
    ("options", "after"),
    [
        ("", FIXED),
        ("--fix", FIXED),
        ("--prune", pruned_config(LR="3e-3")),
        ("--fix --prune", pruned_config(LR="3.0e-3")),
    ],
)
def test_diff_changes_nothing_and_applies_as_a_patch(options, after):
    diff = cli("audit", write(BROKEN.rstrip()), "--diff", *options.split()).stdout_bytes
    assert Path("config.yaml").read_text() == BROKEN.rstrip()
    subprocess.run(["git", "apply", "-p0"], input=diff, check=True)
    assert Path("config.yaml").read_text() == after.rstrip()


def test_the_diff_of_a_file_with_a_byte_order_mark_applies():
    text = "\ufeffTRAIN:\n  lr: 0.1\n  lr_step: {}\n  end_epoch: 9\n"
    diff = cli("audit", write(text.format(4)), "--diff").stdout_bytes
    subprocess.run(["git", "apply", "-p0"], input=diff, check=True)
    assert Path("config.yaml").read_text(encoding="utf-8") == text.format("'4'")


def test_prune_says_why_it_leaves_the_keys_of_a_forks_config():
    result = cli("audit", write(openpcdet(SCHEDULER="cosine")), "--prune")
    assert "a fork or a flag may still use its ignored keys" in " ".join(result.output.split())


WITHOUT_WARMUP = MMCV + "lr_config = dict(policy='step', warmup=None, warmup_iters=500, step=[8])\n"
SWITCH_ON = "\nlr_config = dict(warmup='linear')\n"


@pytest.mark.parametrize(
    ("child", "text"),
    [
        ("configs/a/child.py", "_base_ = './base.py'" + SWITCH_ON),
        ("configs/b/child.py", "_base_ = [\n    '../a/base.py',  # the recipe\n]" + SWITCH_ON),
        ("projects/child.py", "_base_ = '../configs/a/base.py'" + SWITCH_ON),
        ("configs/a/child.py", "with read_base():\n    from .base import *" + SWITCH_ON),
        ("configs/a/child.py", "_base_ = './alias.py'" + SWITCH_ON),
        ("configs/a/child.py", "import os\n_base_ = os.environ['RECIPE']" + SWITCH_ON),
        ("configs/a/child.py", "_base_ = './base.py'\nlr_config = dict("),
        ("configs/child.py", "_base_ = 'moved/base.py'" + SWITCH_ON),
    ],
)
@pytest.mark.parametrize("folder", [".", "configs/a"])
def test_prune_leaves_a_file_that_another_config_may_build_on(monkeypatch, child, text, folder):
    base = Path(write(WITHOUT_WARMUP, "configs/a/base.py")).absolute()
    Path("configs/a/alias.py").symlink_to("base.py")
    write(text, child)
    monkeypatch.chdir(folder)
    result = cli("audit", os.path.relpath(base), "--prune")
    assert "child.py" in result.stderr
    assert base.read_text() == WITHOUT_WARMUP


def test_a_config_that_builds_on_a_namesake_does_not_stop_a_prune():
    write(WITHOUT_WARMUP, "b/base.py")
    write("_base_ = './base.py'" + SWITCH_ON, "b/child.py")
    assert "# warmup_iters=500" in audit_and_read(WITHOUT_WARMUP, "--prune", "a/base.py")


def test_prune_finds_an_openpcdet_child_from_any_folder(monkeypatch):
    write(openpcdet(), "tools/cfgs/a/base.yaml")
    write(
        "_BASE_CONFIG_: cfgs/a/base.yaml\nOPTIMIZATION: {OPTIMIZER: sgd}\n", "tools/cfgs/b/c.yaml"
    )
    monkeypatch.chdir("tools/cfgs/a")
    assert "c.yaml inherits from it" in said(cli("audit", "base.yaml", "--prune").stderr)
    assert Path("base.yaml").read_text() == openpcdet()


SCRIPT = """\
import argparse
from ultralytics import YOLO
parser = argparse.ArgumentParser()
parser.add_argument("--optimizer", default="auto")
args = parser.parse_args()
YOLO("yolo11n.pt").train(
    data="coco8.yaml",
    lr0=0.002,
    {})
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train.py", SCRIPT.format("optimizer=args.optimizer")),
        ("train.py", SCRIPT.format("**vars(args)")),
        ("train.py", SCRIPT.format("epochs=50")),
        ("cfg.yaml", "model: yolov8n.pt\nepochs: 50\nlr0: 0.002\n"),
        ("cfg.yaml", dota(warmup=None)),
        ("cfg.py", MMCV + "lr_config = dict(policy='step', warmup_iters=500, step=[8])\n"),
    ],
)
def test_prune_keeps_a_key_that_is_dead_only_under_a_default(name, text):
    assert "unused-key" in cli("audit", write(text, name)).stdout
    assert audit_and_read(text, "--prune", name) == text


def test_prune_takes_a_rate_that_the_script_itself_makes_dead():
    text = SCRIPT.format('optimizer="auto"')
    assert audit_and_read(text, "--prune", "train.py") == text.replace("lr0", "# lr0")
