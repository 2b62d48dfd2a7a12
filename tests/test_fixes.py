"""`--fix` and `--diff`."""

import codecs
import subprocess
from pathlib import Path

import pytest
from support import SAMPLES, cli, dota, openpcdet, rules_by_key, write

DEAD = dict.fromkeys(("MOMENTUM", "LR_DECAY", "LR_CLIP", "LR_WARMUP", "WARMUP_EPOCH"))


def fixed(content, *options, name="config.yaml"):
    """The file after --fix; a second run must change nothing."""
    cli("audit", write(content, name), "--fix", *options)
    once = Path(name).read_bytes()
    cli("audit", name, "--fix", *options)
    assert Path(name).read_bytes() == once
    return once if isinstance(content, bytes) else once.decode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (openpcdet(), openpcdet(**DEAD)),
        (openpcdet(LR="3e-3  # peak", **DEAD), openpcdet(LR="3.0e-3  # peak", **DEAD)),
        (openpcdet(WEIGHT_DECAY="1e-2", **DEAD), openpcdet(**DEAD)),
        (openpcdet(NUM_EPOCHS="100.0", **DEAD), openpcdet(**DEAD)),
        (openpcdet(**DEAD) + "  LR_DECAY: 0.1\n  LR_DECAY: 0.2\n", openpcdet(**DEAD)),
        (openpcdet(**DEAD) + "  LR_DECAY: 0.1  # why\n", openpcdet(**DEAD) + "  # why\n"),
        (openpcdet(**DEAD) + "  LR_DECAY:\n  - 1\n  # next\n", openpcdet(**DEAD) + "  # next\n"),
        (dota(lr_step=45), dota(lr_step="'45'")),
        (dota(lr_step="[45, 52]", gpus=0), dota()),
        (dota(lr_step="045"), dota(lr_step="'045'")),
        (dota(lr="5e-4"), dota(lr="5.0e-4")),
        (dota(warmup="no"), dota(warmup="no", warmup_lr=None, warmup_step=None)),
    ],
)
def test_safe_edits(before, after):
    assert fixed(before) == after


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("gbk"),
        lambda text: text.rstrip().encode(),
    ],
)
def test_every_other_byte_stays(encode):
    comment = "# 学习率\n"
    before, after = openpcdet(LR="3e-3"), openpcdet(LR="3.0e-3", **DEAD)
    assert fixed(encode(comment + before)) == encode(comment + after)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        pytest.param(openpcdet(**DEAD), "", id="required"),
        pytest.param(openpcdet(LOSS_SCALE_FP16=32, **DEAD), "", id="a flag can switch it on"),
        pytest.param(openpcdet(EMA_EPOCH=3), "", id="a fork may read it"),
        pytest.param(openpcdet(PCT_STRAT=0.1, **DEAD), "", id="a typo shows an intent"),
        pytest.param(dota(warmup_step="1e3"), "", id="the curve would change"),
        pytest.param(dota(lr_step="45:52"), "", id="read in base 60"),
        pytest.param(dota(warmup=None, Warmup="true"), "", id="dead by a typo"),
        pytest.param(openpcdet(OPTIMIZER="adam"), "", id="dead by an optimizer that crashes"),
        pytest.param(dota(gpus=4), "", id="ambiguous"),
        pytest.param(dota(), "--set TRAIN.warmup=false", id="dead by an option"),
        pytest.param(dota(warmup="false"), "--set TRAIN.warmup=true", id="alive by an option"),
        pytest.param(
            openpcdet(BETAS="[0.9, 0.99]", **DEAD), "--trainer-version 0.5.2", id="version"
        ),
        pytest.param(openpcdet(), "--ignore unused-key", id="ignored"),
        pytest.param(openpcdet(OPTIMIZER="adamw", LR="3e-3"), "", id="no curve to prove it by"),
        pytest.param(
            openpcdet(**DEAD | {"MOMENTUM": "&m 0.9"}) + "OTHER: *m\n", "", id="a used anchor"
        ),
        pytest.param(
            "SHARED: &shared\n  MOMENTUM: 0.9\n" + openpcdet(**DEAD | {"<<": "*shared"}),
            "",
            id="merged from an anchor",
        ),
    ],
)
def test_what_is_left_alone(text, options):
    assert fixed(text, *options.split()) == text


@pytest.mark.parametrize("target", ["cfgs/base.yaml", "exp/child.yaml", "cfgs", "."])
def test_a_base_loses_no_key(target):
    write(openpcdet(), "cfgs/base.yaml")
    write("_BASE_CONFIG_: cfgs/base.yaml\nOPTIMIZATION: {OPTIMIZER: sgd}\n", "exp/child.yaml")
    cli("audit", target, "--fix")
    assert Path("cfgs/base.yaml").read_text() == openpcdet()


def test_the_report_is_of_what_is_left():
    result = cli("audit", write(openpcdet(LR="3e-3")), "--fix")
    assert result.exit_code == 0
    assert "Fixed config.yaml: LR, MOMENTUM" in result.stderr
    assert "number-as-text" not in result.stdout


def test_diff_changes_nothing_and_applies_as_a_patch():
    before = openpcdet(LR="3e-3").rstrip()
    diff = cli("audit", write(before), "--diff").stdout_bytes
    assert Path("config.yaml").read_text() == before
    subprocess.run(["git", "apply", "-p0"], input=diff, check=True)
    assert Path("config.yaml").read_text() == openpcdet(LR="3.0e-3", **DEAD).rstrip()


def test_the_diff_of_a_file_with_a_byte_order_mark_applies():
    text = "\ufeffTRAIN:\n  lr: 0.1\n  lr_step: {}\n  end_epoch: 9\n"
    diff = cli("audit", write(text.format(4)), "--diff").stdout_bytes
    subprocess.run(["git", "apply", "-p0"], input=diff, check=True)
    assert Path("config.yaml").read_text(encoding="utf-8") == text.format("'4'")


def test_a_schedule_written_for_another_trainer_is_kept():
    text = (SAMPLES / "mmcv_step.py").read_text() + "param_scheduler = [dict(type='StepLR')]\n"
    assert "param_scheduler" in rules_by_key(write(text, "config.py"))
    assert fixed(text, name="config.py") == text
