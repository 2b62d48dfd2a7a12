import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import DATA, ROOT, cli, openpcdet, said, write

import lrviz
from lrviz import verifier
from lrviz.trainers.common import Options

RUNS = DATA / "runs/openpcdet"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (bytes(range(256)) * 9, "is not a training log"),
        (openpcdet(), "for a config, use plot or audit"),
    ],
)
def test_a_file_that_is_no_log_is_refused(content, message):
    result = cli("verify", write(content, "some.log"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in said(result.stderr)


def test_a_path_that_holds_no_run_is_refused_with_the_reason():
    os.mkfifo("pipe.log")
    assert "cannot read absent: No such file" in cli("verify", "absent").stderr
    assert "not a regular file" in cli("verify", "pipe.log").stderr
    assert "holds no training log" in cli("verify", ".").stderr


def test_runs_are_found_below_the_named_folder():
    shutil.copytree(RUNS / "head-resumed", "output/a/default")
    assert cli("verify", "output").stdout.startswith("output/a/default · OpenPCDet · 2 launches")
    shutil.copytree(RUNS / "head-4-gpus", "output/b/default")
    assert "2 runs: 2 match." in cli("verify", "output").stdout


def test_the_text_fits_the_screen_and_keeps_a_logs_text_harmless(recorded):
    run = recorded("openpcdet/head-resumed-larger-batch")
    run.files("*.log")[1].rename("run/train_\x1b[2J.log")
    output = run.run().stdout
    assert "train_\\x1b[2J.log" in output
    assert max(map(len, output.splitlines())) <= 80


def test_the_figure_marks_launches_and_what_differs(recorded):
    run = recorded("openpcdet/head-resumed-larger-batch", "*.log")
    run.sub("LR: 9.438e-07", "LR: 5.000e-03")
    result = lrviz.verify("run")
    (axes,) = lrviz.figure(result).axes
    by_id = {
        name: [x for x in axes.lines if x.get_gid() == name] for name in ("launch", "differing")
    }
    assert (result.verdict, result.differing, len(by_id["launch"])) == ("mismatch", 1, 2)
    assert by_id["differing"][0].get_xydata().tolist() == [[pytest.approx(2 + 24 / 25), 0.005]]
    assert axes.get_ylim()[1] > 0.005
    assert run.run("-o", "run.svg", "--log").exit_code == 1
    assert "launch 2" in Path("run.svg").read_text()


def test_a_short_launch_is_labelled_with_its_number_and_the_next_keeps_its_label():
    result = lrviz.verify(RUNS / "head-resumed-larger-batch")  # resumed after 2 of 6 epochs
    (axes,) = lrviz.figure(result, style="paper", size=(2, 2.2)).axes
    assert [text.get_text() for text in axes.texts] == ["1", "launch 2"]


def test_what_two_launches_left_undone_is_dashed_once(recorded):
    run = recorded("openpcdet/head-resumed", "*.log")
    run.sub(r"(?s)[^\n]*Train: +5/6.*", "")  # the second launch stops after 4 epochs
    (axes,) = lrviz.figure(lrviz.verify("run"), style="paper").axes
    (dashed,) = (line for line in axes.lines if line.get_gid() == "rate" and line.is_dashed())
    assert dashed.get_xdata()[[0, -1]] == pytest.approx([4, 6], abs=0.02)


def test_an_output_never_replaces_an_input(recorded):
    run = recorded("openpcdet/head-onecycle")
    Path("run.png").symlink_to(run.files("*.log")[0])
    assert "is an input" in run.run("-o", "run.png").stderr
    assert "end it in .png, .svg, .pdf or .csv" in run.run("-o", "run.txt").stderr


def test_progress_covers_the_files():
    calls = []
    verifier.verify(RUNS / "head-onecycle", Options(), None, lambda *amounts: calls.append(amounts))
    (_, total), *reads = calls
    sizes = [path.stat().st_size for path in (RUNS / "head-onecycle").rglob("*.*")]
    assert sum(amount for (amount,) in reads) == total == sum(sizes)


def test_options_are_used_or_said_not_to_be():
    run = RUNS / "head-onecycle"
    assert "every rate is 0.5 times" in said(cli("verify", run, "--set", "LR=0.006").stdout)
    assert "did you mean" in cli("verify", run, "--set", "OPTIMIZATION.PCT_STRAT=0.1").stderr
    assert lrviz.verify(run, resume_epoch=2, before={"gpus": 2}).unused_options == [
        "resume-epoch",
        "before",
    ]


def test_only_a_bounded_sample_is_kept(recorded):
    run = recorded("openpcdet/head-onecycle")
    (file,) = run.files("*tfevents*")
    file.write_bytes(file.read_bytes() * 60)
    (outcome,) = lrviz.verify("run").outcomes
    assert outcome.checked > 378 * 60
    assert sum(len(part.values) for part in outcome.tally.sample(agreeing=True)) < 4200


def test_check_runs_fails_a_run_that_differs_from_its_expectation():
    shutil.copytree(RUNS / "head-resumed-more-epochs", "a")
    shutil.copytree("a", "b")
    expected = {"verdict": "match", "resume_findings": ["resume-changes-schedule"]}
    write(json.dumps({"a": expected, "b": expected | {"resume_findings": []}}), "expected.json")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    command = [sys.executable, ROOT / "scripts/check_runs.py", "."]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "1 passed, 1 failed")


@pytest.mark.parametrize(
    "name",
    [
        "openpcdet/head-resumed-larger-batch",
        "dota/resumed",
        "mmcv/resumed",
        "mmengine/resumed",
    ],
)
def test_the_files_may_be_prefixed_and_gzipped(recorded, name):
    run = recorded(name)
    plain = run.json()
    for file in run.files("*"):
        data = file.read_bytes()
        if file.suffix in (".log", ".txt"):
            data = b"".join(b" 0: %s 1: noise\n" % line for line in data.splitlines(True))
        if file.suffix not in (".yaml", ".py"):
            write(gzip.compress(data), f"{file}.gz")
            file.unlink()
    packed = run.json()
    assert plain["checked"]
    for field in ("verdict", "checked", "differing", "rules"):
        assert packed[field] == plain[field]


def test_options_that_would_do_nothing_are_refused():
    assert "does not apply" in cli("verify", RUNS / "head-onecycle", "--classes", 3).stderr
    assert "add -o" in cli("verify", RUNS / "head-onecycle", "--log").stderr
