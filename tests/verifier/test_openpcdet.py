import math
import re
import shutil
from pathlib import Path

import pytest
from support import openpcdet, write

CHANGES = ["resume-changes-schedule"]
RESTARTED = ["resume-restarted"]
RATE = r"(?<= LR: )\S+|(?<=\blr=)[-\d.e]+"


def scaled(factor):
    """Rewrites a rate in the format that it has."""

    def rewrite(found):
        value = float(found[0]) * factor
        return f"{value:.3e}" if re.fullmatch(r"\d\.\d{3}e.*", found[0]) else repr(value)

    return rewrite


@pytest.mark.parametrize(
    ("name", "events", "rules"),
    [
        ("2022-11-onecycle", 0, []),
        ("head-4-gpus", 0, []),
        ("head-cosineanneal", 0, []),
        ("head-merge-all-iters", 0, []),
        ("head-onecycle", 378, []),
        ("head-resumed", 0, []),
        ("head-resume-silently-restarts", 0, RESTARTED),
        ("head-resumed-larger-batch", 126 + 99, CHANGES),
        ("head-resumed-more-epochs", 0, CHANGES),
        ("v0.5.2-sgd-4-gpus", 378, []),
    ],
)
def test_a_recorded_run_matches_its_simulation(recorded, name, events, rules):
    run = recorded(f"openpcdet/{name}")
    lines = sum(len(re.findall(RATE, file.read_text())) for file in run.files("*train*"))
    answer = run.json()
    assert (answer["verdict"], answer["checked"]) == ("match", lines + events)
    assert (answer["rules"], answer["exit"]) == (rules, 0)


@pytest.mark.parametrize("name", ["2022-11-onecycle", "head-onecycle", "head-resumed"])
def test_any_one_line_off_by_a_percent_is_a_mismatch(recorded, name):
    run = recorded(f"openpcdet/{name}", "*train*")
    for file in run.files("*"):
        lines = file.read_text().split("\n")
        for index in [i for i, line in enumerate(lines) if re.search(RATE, line)]:
            edited = re.sub(RATE, scaled(1.01), lines[index])
            file.write_text("\n".join([*lines[:index], edited, *lines[index + 1 :]]))
            answer = run.json()
            count = re.search(r"(?i)acc_iter.(\d+)", edited)[1]
            first = answer["first_mismatch"]
            assert (answer["verdict"], answer["differing"], answer["exit"]) == ("mismatch", 1, 1)
            assert (first["iteration"], first["line"]) == (int(count) - 1, index + 1)
            assert first["logged"] / first["simulated"] == pytest.approx(1.01, abs=1e-3)
        file.write_text("\n".join(lines))


def test_the_last_printed_digit_counts(recorded):
    run = recorded("openpcdet/head-onecycle", "*.log")
    run.sub("LR: 3.000e-04", "LR: 3.001e-04")
    assert "logged 3.001e-4, simulated 3e-4" in run.text()


@pytest.mark.parametrize("name", ["v0.5.2-sgd-4-gpus", "head-onecycle"])
@pytest.mark.parametrize("record", [0, 1, 2, 301, 400, 754, 755])
def test_one_event_off_by_a_percent_is_a_mismatch(recorded, name, record):
    run = recorded(f"openpcdet/{name}")
    run.scale_events(0.99, slice(record, record + 1))
    answer = run.json()
    assert (answer["verdict"], answer["first_mismatch"]["iteration"]) == ("mismatch", record // 2)


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        (RATE, scaled(4), "every rate is 4 times the simulated one, as with a base rate of 1.2e-2"),
        (RATE, "3.000e-03", "the rate stays at 3e-3"),
        (r"(?<= LR: )\S+(?=.*Acc_iter 50 )", "9.999e-01", "one stray value"),
        (
            r"(?<= LR: )\S+(?=.*Acc_iter 3\d\d)",
            scaled(0.1),
            "from there on, every rate is 0.1 times",
        ),
        (r"epochs  +6", "epochs  10", "those of 6 epochs, not 10"),
    ],
)
def test_causes_are_named(recorded, pattern, replacement, cause):
    run = recorded("openpcdet/head-onecycle", "*.log")
    run.sub(pattern, replacement)
    assert cause in run.json()["first_mismatch"]["cause"]
    assert cause in run.text()


def test_another_dataset_size_is_named(recorded):
    run = recorded("openpcdet/head-onecycle")
    run.sub(r".*Train: .*\n", "")
    run.sub("dataset: 250", "dataset: 1000")
    assert "those of 63 iterations per epoch, not 250" in run.json()["first_mismatch"]["cause"]
    assert run.json("--samples", 250)["verdict"] == "match"


def test_no_cause_is_made_up(recorded):
    run = recorded("openpcdet/head-onecycle", "*.log")
    run.sub("PCT_START: 0.4", "PCT_START: 0.1")
    answer = run.json()
    assert (answer["verdict"], answer["first_mismatch"]["cause"]) == ("mismatch", None)


def test_a_rate_that_is_not_a_number_differs(recorded):
    run = recorded("openpcdet/head-onecycle", "*.log")
    run.sub(RATE, "nan")
    assert run.json("-o", "run.png")["first_mismatch"]["logged"] == "nan"


def test_an_old_log_without_its_events_is_no_data(recorded):
    run = recorded("openpcdet/v0.5.2-sgd-4-gpus", "*.txt")
    answer = run.json()
    assert (answer["verdict"], answer["checked"], answer["rules"]) == ("no-data", 0, [])
    assert "they are in the launch's event file" in run.text()


def test_a_log_cut_anywhere_is_never_a_mismatch(recorded):
    run = recorded("openpcdet/2022-11-onecycle")
    (file,) = run.files("*")
    text = file.read_text()
    for size in [*range(400, len(text), 97), *range(*re.search(r"lr=.*\n", text).span())]:
        file.write_text(text[:size])
        whole = len(re.findall(r"\blr=.*\n", text[:size]))
        answer = run.json()
        assert (answer["verdict"], answer["checked"]) == ("match" if whole else "no-data", whole)


def test_a_run_in_progress_says_where_it_stands_and_is_heading(recorded):
    run = recorded("openpcdet/head-onecycle", "*.log")
    run.sub(r"(?s)(Acc_iter 100 .*?LR: 2\.).*", r"\1")
    peak = int(0.4 * 378)
    assert "26% done, at iteration 99 (epoch 1.5, log: 2)." in run.text()
    assert f"rises to 3e-3 at iteration {peak} (epoch 2.3, log: 3) and ends at" in run.text()
    end = 3e-8 + (3e-3 - 3e-8) * (1 + math.cos(math.pi * (377 - peak) / (378 - peak))) / 2
    assert run.json()["in_progress"]["lr_end"] == pytest.approx(end)


def test_an_event_file_cut_anywhere_matches(recorded):
    run = recorded("openpcdet/v0.5.2-sgd-4-gpus")
    run.sub(r"(?s)(Start training.*?\n).*", r"\1")
    (file,) = run.files("*tfevents*")
    data = file.read_bytes()
    for size in range(30_000, 30_300, 23):
        file.write_bytes(data[:size])
        answer = run.json()
        done = (len(re.findall(rb"(?s)learning_rate\x15.{8}", data[:size])) + 1) // 2
        assert (answer["verdict"], answer["checked"]) == ("match", done)
        assert answer["in_progress"]["iteration"] == done - 1


def test_a_file_stands_for_its_launch_and_knows_the_one_before(recorded):
    run = recorded("openpcdet/head-resumed-larger-batch")
    for path in (run.files("*.log")[1], run.files("*tfevents*")[1]):
        answer = run.json(path=path)
        assert [launch["first_iteration"] for launch in answer["launches"]] == [126]
        assert "total batch size 4 continues the curve exactly" in answer["findings"][0]["help"]
    assert run.json(path=run.files("*.log")[0])["rules"] == []
    assert len(run.json(path="run/tensorboard")["launches"]) == 2


def test_a_resumed_log_alone_shows_the_overrun(recorded):
    run = recorded("openpcdet/head-resumed-larger-batch", "*57.log")
    (finding,) = run.json()["findings"]
    assert "stops 75 iterations past the end" in finding["message"]
    assert "jumps" not in finding["message"]
    assert "jumps from" in run.text("--resume-epoch", 2, "--before", "batch-size=4")


@pytest.mark.parametrize("hour", ["15:00", "12:45", "01:00"])
def test_event_files_find_their_logs_in_any_time_zone(recorded, hour):
    run = recorded("openpcdet/head-resumed-larger-batch")
    run.sub(" 07:00:", f" {hour}:")
    run.sub(r".*Train: .*\n", "")
    answer = run.json()
    assert (answer["verdict"], answer["rules"]) == ("match", CHANGES)
    assert [launch["checked"] for launch in answer["launches"]] == [126, 99]


def test_an_event_file_is_not_held_against_another_launch(recorded):
    run = recorded("openpcdet/head-resumed-larger-batch")
    run.files("*.log")[0].unlink()
    assert "1 of the launches could not be checked" in run.text()
    assert run.run(path=run.files("*tfevents*")[0]).exit_code == 2


def test_an_event_file_alone_needs_the_copied_config(recorded):
    run = recorded("openpcdet/head-onecycle", "*tfevents*")
    assert "its config is in the text log" in run.text()
    write(openpcdet(BATCH_SIZE_PER_GPU=4, NUM_EPOCHS=6, PCT_START=0.4), "run/model.yaml")
    assert "--samples" in run.run().stderr
    answer = run.json("--samples", 250, path=run.files("*tfevents*")[0])
    assert (answer["verdict"], answer["checked"]) == ("match", 378)


@pytest.mark.parametrize("name", ["head-onecycle", "v0.5.2-sgd-4-gpus"])
def test_the_epoch_length_is_inferred_where_the_dataset_logs_no_count(recorded, name):
    run = recorded(f"openpcdet/{name}")
    run.sub(r".*Total samples.*\n", "")
    answer = run.json()
    assert (answer["verdict"], answer["launches"][0]["iterations_per_epoch"]) == ("match", 63)
    assert "inferred: " in run.text()


def test_the_log_wins_over_an_option_and_says_so(recorded):
    run = recorded("openpcdet/head-onecycle")
    answer = run.json("--epochs", 9, "--gpus", 1)
    assert (answer["verdict"], answer["unused_options"]) == ("match", ["epochs"])


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("\n", "\r\n"),
        (r"(?m)^(\S+ \S+) +INFO  ", r"[\1  train.py 97  INFO]  "),
        (r"(?m)^\S+ \S+ +INFO  ", ""),
        (r"(?m)^(.+)$", "\x1b[32m\\1\x1b[0m"),
        (r"(?m)^(?=.*Train: )", "\rtrain:   0%|   | 0/63 [00:00<?, ?it/s]\x1b[A"),
        (r"(?<= LR: )\S+", lambda found: f"{float(found[0]):.5f}"),
    ],
)
def test_a_log_in_another_format_gets_the_same_verdict(recorded, pattern, replacement):
    run = recorded("openpcdet/head-resumed-larger-batch", "*.log")
    checked = run.json()["checked"]
    run.sub(pattern, replacement)
    answer = run.json()
    assert (answer["verdict"], answer["checked"], answer["rules"]) == ("match", checked, CHANGES)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_a_log_is_read_in_other_encodings(recorded, encoding):
    run = recorded("openpcdet/head-onecycle", "*.log")
    (file,) = run.files("*")
    file.write_bytes(file.read_text().replace("user", "用户").encode(encoding))
    assert run.json()["checked"] == 19


def test_a_capture_holds_several_launches_and_is_not_counted_twice(recorded):
    run = recorded("openpcdet/head-resumed-larger-batch", "*.log")
    whole = run.json()
    write("".join(file.read_text() for file in run.files("*.log")), "run/nohup.out")
    assert run.json()["checked"] == whole["checked"]
    for file in run.files("*.log"):
        file.unlink()
    answer = run.json()
    assert (answer["checked"], answer["rules"]) == (whole["checked"], CHANGES)


def test_rates_on_progress_bars_are_checked(recorded):
    """The capture is of real tqdm bars, updated as v0.5.2 does, for 30 iterations."""
    run = recorded("openpcdet/head-onecycle", "nothing")
    shutil.copy(Path(__file__).parent / "data/tqdm_console.txt", "run/nohup.out")
    assert run.json()["checked"] == 30
    run.sub(r"lr=0\.003,", "lr=0.00303,", "*.out")
    assert run.json()["first_mismatch"]["iteration"] == 12


def test_evaluations_and_false_starts_are_passed_over(recorded):
    run = recorded("openpcdet/head-resumed")
    first, second = (file.read_text() for file in run.files("*.log"))
    evaluation = re.sub(r"epochs  +\d+", "eval_tag  default", first.partition("Create data")[0])
    write(evaluation, "run/eval/epoch_6/val/log_eval_1.txt")
    write(evaluation, "run/test.out")
    too_big = re.sub(r"batch_size  +4", "batch_size  64", second.partition("Train: ")[0])
    write(too_big.replace("07:00:50", "07:00:49"), "run/train_20270102-070049.log")
    write("", "run/train_20270102-070047.log")
    answer = run.json()
    assert (answer["verdict"], answer["rules"], len(answer["launches"])) == ("match", [], 3)
    assert "log of an evaluation" in run.text(path="run/eval/epoch_6/val/log_eval_1.txt")


def test_pretrained_weights_are_no_failed_resume(recorded):
    run = recorded("openpcdet/head-resume-silently-restarts")
    assert (
        "epoch_2.pth"
        in run.files("*.log")[1].read_text().split("\n")[run.json()["findings"][0]["line"] - 1]
    )
    run.sub(r"(checkpoint_epoch_\d.pth to GPU\n)", "\\1==> Done (loaded 2/2)\n")
    assert run.json()["rules"] == []


def test_a_forks_optimizer_is_not_said_to_crash(recorded):
    run = recorded("openpcdet/head-onecycle")
    run.sub("adam_onecycle", "adam_cosin")
    result = run.run()
    assert result.exit_code == 2
    assert "adam_cosin" in result.stderr
    assert "crash" not in result.stderr
    assert run.json("--set", "OPTIMIZATION.OPTIMIZER=adam_onecycle")["verdict"] == "match"


def test_events_match_where_a_fork_writes_each_rate_once(recorded):
    run = recorded("openpcdet/v0.5.2-sgd-4-gpus")
    (file,) = run.files("*tfevents*")
    pieces = file.read_bytes().split(b"meta_data/learning_rate")
    for kept in (0, 1):
        tags = [b"meta_data/learning_rate", b"meta_data/anything_else"][:: 1 - 2 * kept]
        file.write_bytes(pieces[0] + b"".join(tags[i % 2] + p for i, p in enumerate(pieces[1:])))
        answer = run.json()
        assert answer["verdict"] == "match"
        assert answer["checked"] >= 377


def test_a_forks_sub_section_is_picked(recorded):
    run = recorded("openpcdet/head-onecycle", "*.log")
    run.sub(r"(.*cfg\.OPTIMIZATION\.)(.*\n)", r"\1PRETRAIN.\2\1FINETUNE.\2")
    assert "--section" in run.run().stderr
    assert run.json("--section", "PRETRAIN")["verdict"] == "match"


OPTIONS = r"(?s)\A.*?\n(?=[^\n]*cfg\.)"  # all lines above the config


@pytest.mark.parametrize("keep", ["*", "*.log"])
def test_merged_epochs_show_in_the_rates_of_a_log_without_options(recorded, keep):
    run = recorded("openpcdet/head-merge-all-iters", keep)
    run.sub(OPTIONS, "")
    answer = run.json()
    assert answer["verdict"] == "match"
    assert "--merge_all_iters_to_one_epoch, from the rates" in answer["launches"][0]["inferred"]
    run.sub(r"LR: 0\.003\b", "LR: 0.004")
    assert run.json()["verdict"] == "mismatch"


def test_a_log_without_options_is_not_taken_for_one_gpu(recorded):
    run = recorded("openpcdet/v0.5.2-sgd-4-gpus")
    run.sub(OPTIONS, "")
    answer = run.json()
    assert (answer["verdict"], answer["launches"][0]["iterations_per_epoch"]) == ("match", 63)


def test_logs_without_options_still_follow_on_from_each_other(recorded):
    run = recorded("openpcdet/head-resumed-more-epochs")
    run.sub(OPTIONS, "")
    assert run.json()["rules"] == ["resume-changes-schedule"]
