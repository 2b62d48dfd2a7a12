"""Files as people really save them: the clean file's curve, or a message that names the cause."""

from pathlib import Path

import pytest
from support import cli, dota, findings, openpcdet, rows, said, write

from lrviz import limits

CLEAN = openpcdet()
COMMENTED = "# 初始学习率\n" + CLEAN


def crashes(config):
    return [finding["message"] for finding in findings(config) if finding["crash"]]


@pytest.mark.parametrize(
    ("content", "chokes_on"),
    [
        (COMMENTED.encode("utf-8-sig"), ""),
        (COMMENTED.encode("utf-16"), "UTF-16"),
        (COMMENTED.encode("utf-16-le"), "UTF-16"),
        (COMMENTED.encode("gbk"), "not UTF-8"),
        (("# café\n" + CLEAN).encode("cp1252"), "not UTF-8"),
        (CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\r"), ""),
        (f"%YAML 1.1\n---\n{CLEAN}...\n", ""),
        (f"---\n{CLEAN}---\n", "closing '---'"),
        ("# a\tb\n" + CLEAN, ""),
        (openpcdet(LR="0.003\t# peak"), "a tab"),
        ("# \x1b[0m\n" + CLEAN, "control character"),
        (
            "A: &lr 0.003\nB: &b {DIV_FACTOR: 10, LR: 1}\n"
            + openpcdet(LR="*lr", DIV_FACTOR=None, **{"<<": "*b"}),
            "",
        ),
        (openpcdet(MOMS="!!python/tuple [0.95, 0.85]"), "!!python tag"),
        (openpcdet(MOMS="\n  - 0.95\n  - 0.85"), ""),
        ("DATE: 2024-12-01\n" + CLEAN, ""),
        ("DATE: 2024-13-01\n" + CLEAN, "impossible date"),
        (openpcdet(LR="3.0e-3"), ""),
        (openpcdet(LR="!!float 3e-3"), ""),
        (openpcdet(LR="3e-3"), "read as text"),
        (openpcdet(LR="'0.003'"), "read as text"),
        (openpcdet(LR="0.003\xa0"), "read as text"),
        (openpcdet(OPTIMIZER="Adam_OneCycle"), "no optimizer"),
    ],
)
def test_an_oddly_saved_file_gives_the_clean_curve_and_names_any_crash(content, chokes_on):
    assert rows(write(content), "--samples", 10) == rows(
        write(CLEAN, "clean.yaml"), "--samples", 10
    )
    assert [chokes_on in message for message in crashes("config.yaml")] == [True] * bool(chokes_on)


def test_python_2_trainers_take_utf_16_and_tuples():
    assert crashes(write(dota(top="SCALES: !!python/tuple [1, 2]\n").encode("utf-16"))) == []


def test_a_config_is_read_from_an_odd_path_a_link_or_standard_input():
    expected = rows(write(CLEAN), "--samples", 10)
    Path("link.yaml").symlink_to(write(CLEAN, "我的 配置/模型 1.yml"))
    assert (
        rows("我的 配置/模型 1.yml", "--samples", 10)
        == rows("link.yaml", "--samples", 10)
        == expected
    )
    piped = cli("plot", "-", "--samples", 10, stdin=CLEAN.encode("utf-16"))
    assert "Wrote stdin_lr.png" in piped.stdout


def test_a_tag_is_never_constructed():
    text = openpcdet(LR="!!python/object/apply:os.mkdir [made]")
    assert cli("plot", write(text), "--samples", 10).exit_code == 2
    assert not Path("made").exists()


def test_positions_count_characters():
    text = "# 学习率 🚀\r\nOPTIMIZATION: {名: 1, OPTIMIZER: adam_onecycle, LR: 3e-3}\r\n"
    (found,) = (f for f in findings(write(text)) if f["crash"])
    assert (found["line"], found["column"]) == (2, 48)


@pytest.mark.parametrize(
    ("content", "cause", "line"),
    [
        (CLEAN.replace("  LR:", "\tLR:"), "a tab", 9),
        (CLEAN.replace("  ", "\xa0\xa0"), "non-breaking", 2),
        (CLEAN.replace("  LR:", "\xa0\xa0LR:"), "non-breaking", 9),
        (CLEAN.replace("LR: ", "LR:\xa0"), "non-breaking", 9),
        (CLEAN.replace("  LR:", "\u3000LR:"), "special space", 9),
        (CLEAN.replace("LR: ", "LR："), "full-width colon", 9),
        (CLEAN.replace("GPU: ", "GPU："), "full-width colon", 6),
        (CLEAN.replace("OPTIMIZATION:", "OPTIMIZATION："), "full-width colon", 5),
        (CLEAN.replace("LR: ", "LR:"), "no space after its colon", 9),
        (CLEAN.replace("LR: ", "LR = "), "'=' where YAML needs ':'", 9),
        (openpcdet(MOMS="[0.95，0.85]"), "full-width comma", 12),
        (dota(lr_step="'45，52'"), "full-width comma", 5),
        (dota(lr_step="‘45,52’"), "curly quote", 5),
        (CLEAN.replace("  LR:", "   LR:"), "indentation", 9),
        (CLEAN.replace("  LR:", " LR:"), "indentation", 9),
        (openpcdet(LR="0,003"), "decimal comma", 9),
        (openpcdet(MOMS="[0,95, 0,85]"), "decimal comma", 12),
        (openpcdet(LR="0.003,"), "stray comma", 9),
        (openpcdet(NUM_EPOCHS="0#1"), "'#' with no space before it", 7),
        (openpcdet(LR=""), "LR is empty", 9),
        (openpcdet(MOMS="[0.95, 0.85"), "bracket is not closed", 12),
        (openpcdet(LR="{{lr}}"), "placeholder", 9),
        (openpcdet(LR="*peak"), "there is no anchor", 9),
        (CLEAN.replace("  LR:", "  lr:"), "rename OPTIMIZATION.lr", 5),
        (CLEAN.lower(), "rename optimization", 1),
        (dota().replace("TRAIN", "train"), "TRAIN", 3),
        (
            dota(lr=None, LR=0.1, lr_step=None, LR_STEP="'1'", end_epoch=None, END_EPOCH=3),
            "END_EPOCH",
            3,
        ),
        (openpcdet(LR="1\n<<<<<<< HEAD\n  A: 1\n=======\n  A: 2\n>>>>>>> b"), "merge-conflict", 10),
        (f"```yaml\n{CLEAN}```\n", "code fence", 1),
        (f"{CLEAN}---\n{CLEAN}", "second YAML document", 21),
        ("just some words", "not a config", 1),
        ("", "is empty", None),
        ("# only a comment\n", "is empty", None),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary file", None),
        (CLEAN.encode("utf-16")[:-1], "binary file", None),
        ("name: x\n", "any known trainer", None),
    ],
)
def test_a_message_names_the_cause(content, cause, line):
    result = cli("plot", write(content), "--samples", 10)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in said(result.stderr)
    assert line is None or f"config.yaml:{line}:" in result.stderr
    assert cli("audit", "config.yaml").exit_code in (1, 2)


def test_plot_says_that_a_path_is_a_folder_or_is_missing():
    assert "is a folder" in cli("plot", ".", "--samples", 1).stderr
    assert "No such file" in cli("plot", "gone.yaml", "--samples", 1).stderr


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500))
BASES = "".join(f"S{n}: {{_BASE_CONFIG_: config.yaml}}\n" for n in range(101))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(CLEAN + BOMB, "limit of 200,000 values", id="alias bomb"),
        pytest.param(CLEAN + CHAIN, "limit of 64 levels", id="nesting by aliases"),
        pytest.param(CLEAN + "a: &a [*a]", "contains itself", id="self-reference"),
        pytest.param("a: " + "[" * 200_000, "limit of 64 levels", id="brackets"),
        pytest.param("#" * (limits.CONFIG_BYTES + 1), "2 MiB", id="size"),
        pytest.param(CLEAN + BASES, "limit of 100 base files", id="bases"),
        pytest.param(dota(lr_step="1," * 10_001 + "2"), "10,000 milestones", id="milestones"),
    ],
)
def test_a_file_beyond_a_limit_is_refused_with_that_limit(content, cause):
    for command in ("plot", "audit"):
        result = cli(command, write(content), "--samples", 10)
        assert result.exit_code == 2
        assert cause in said(result.stderr)


@pytest.mark.parametrize(
    "value", [".nan", ".inf", "-.inf", "0", "-1", "1" + "0" * 5000, "1.0e+308"], ids=lambda v: v[:9]
)
@pytest.mark.parametrize(
    "key", ["LR", "DIV_FACTOR", "PCT_START", "NUM_EPOCHS", "BATCH_SIZE_PER_GPU"]
)
def test_impossible_numbers_are_errors(key, value):
    config = write(openpcdet(**{key: value}))
    assert any(f["severity"] == "error" for f in findings(config, "--samples", 10))
    result = cli("plot", config, "--samples", 10, "--format", "json")
    assert result.exit_code in (0, 2)
    assert "NaN" not in result.stdout
