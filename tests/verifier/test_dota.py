import re

import pytest
from support import cli, dota, said, write

REPLAYS = ["resume-replays-warmup"]


@pytest.mark.parametrize(
    ("name", "keep", "checked", "rules"),
    [
        ("fresh", "*", 3, []),
        ("fresh", "*.log", 2, []),
        ("fresh", "*.txt", 1, []),
        ("resumed", "*", 2, REPLAYS),
        ("resumed", "*.log", 1, REPLAYS),
        ("resumed", "*.txt", 1, REPLAYS),
    ],
)
def test_a_recorded_run_matches_its_simulation(recorded, name, keep, checked, rules):
    answer = recorded(f"dota/{name}", keep).json()
    (launch,) = answer["launches"]
    assert (answer["verdict"], answer["checked"], answer["rules"]) == ("match", checked, rules)
    assert (launch["iterations_per_epoch"], launch["last_iteration"]) == (54, 323)
    assert bool(launch["inferred"]) == (keep == "*.log")


@pytest.mark.parametrize(
    ("keep", "pattern", "replacement", "iteration"),
    [
        ("*.log", "to 5.00000e-05", "to 5.05000e-05", 162),
        ("*.log", "to 5.00000e-06", "to 4.95000e-06", 243),
        ("*", r"Update\[163\]", "Update[164]", 162),
        ("*", r"Update\[163\]", "Update[162]", 161),
        ("*.log", r"Update\[244\]", "Update[250]", 243),
        ("*.log", r".*Update\[244\].*\n", "", 243),
        ("*", r".*Update\[.*\n", "", 162),
        ("*.txt", r"\('lr', 0.0005", "('lr', 0.000505", 29),
        ("*.txt", r"\[162, 243\]", "[162, 245]", 243),
    ],
)
def test_a_wrong_moved_or_missing_decay_is_a_mismatch(
    recorded, keep, pattern, replacement, iteration
):
    run = recorded("dota/fresh", keep)
    run.sub(pattern, replacement, keep)
    answer = run.json()
    assert (answer["verdict"], answer["first_mismatch"]["iteration"]) == ("mismatch", iteration)


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        ("to 5.00000e", "to 1.25000e", "every rate is 0.25 times"),
        (r".*Update\[244\].*\n", "", "a decay comes later than simulated, or never"),
        (r"Update\[244\]", "Update[230]", "a decay comes early"),
    ],
)
def test_causes_are_named(recorded, pattern, replacement, cause):
    run = recorded("dota/fresh", "*.log")
    run.sub(pattern, replacement, "*.log")
    assert cause in run.json("--samples", 27)["first_mismatch"]["cause"]


def test_another_sample_count_is_named(recorded):
    run = recorded("dota/fresh", "*.log")
    assert "54 iterations per epoch, not 60" in run.json("--samples", 30)["first_mismatch"]["cause"]


def test_a_log_cut_anywhere_is_no_data_until_its_first_decay(recorded):
    run = recorded("dota/fresh", "*.log")
    (file,) = run.files("*")
    text = file.read_text()
    ends = [found.end() for found in re.finditer(r"rate to \S+", text)]
    for size in [
        *range(text.index("'model_prefix'"), len(text), 131),
        *range(ends[0] - 12, ends[0] + 2),
    ]:
        file.write_text(text[:size])
        checked = sum(end <= size for end in ends)
        answer = run.json()
        assert (answer["verdict"], answer["checked"]) == (
            "match" if checked else "no-data",
            checked,
        )


def test_no_iteration_is_quoted_from_a_guessed_length(recorded):
    run = recorded("dota/fresh", "*.log")
    run.sub(r"(?s)(Epoch\[1\] Time cost).*", r"\1\n", "*.log")
    text = run.text()
    assert "51 to 60 iterations per epoch" in text
    assert "drops to 5e-5 at epoch 3" in text
    assert run.json()["in_progress"]["iteration"] is None


def test_python_2_prints_the_plan_without_a_tuple(recorded):
    run = recorded("dota/fresh", "*.txt")
    run.sub(r"\('lr', .*", "lr 0.0005 lr_epoch_diff [3.0, 4.5] lr_iters [162, 243]", "*.txt")
    run.sub(r"filtered .*\n", "", "*.txt")
    answer = run.json()
    assert (answer["verdict"], answer["launches"][0]["iterations_per_epoch"]) == ("match", 54)


def test_outputs_joined_in_mid_line_are_separate_launches(recorded):
    run = recorded("dota/fresh", "*.txt")
    (file,) = run.files("*")
    text = file.read_text()
    file.write_text(text[:900] + text[: text.index("Epoch[2]") + 40] + text + text[:3000])
    answer = run.json()
    assert [launch["finished"] for launch in answer["launches"]] == [False, True]
    assert answer["verdict"] == "match"


def test_rates_without_their_config_are_said_to_be_unchecked(recorded):
    run = recorded("dota/fresh", "*.txt")
    (file,) = run.files("*")
    text = file.read_text()
    file.write_text(text + text[text.index("num_images") :])
    assert "1 of the launches could not be checked" in run.text()


def test_a_resume_with_another_rate_is_a_jump(recorded):
    run = recorded("dota/resumed", "*.log")
    (file,) = run.files("*")
    first = file.read_text().replace("'RESUME': True", "'RESUME': False").replace("07:01", "06:00")
    first = first.replace("'begin_epoch': 3", "'begin_epoch': 0").partition("\n\n")[0]
    batches = "".join(f"\nEpoch[2] Batch [{b}]\tSpeed: 1 " for b in range(10, 51, 10))
    write(f"{first}{batches}\nEpoch[2] Time cost=1\n", "run/first.log")
    assert run.json()["rules"] == REPLAYS
    run.sub("'lr': 0.0005", "'lr': 0.005", "first.log")
    assert "jumps from 5e-4 to 5e-5" in run.text()
    assert "settings (TRAIN.lr 0.005)" in run.text()


def test_a_log_without_any_rate_is_no_data_and_says_what_was_due(recorded):
    (log,) = recorded("dota/fresh").files("*.log")
    text = "".join(line for line in log.read_text().splitlines(True) if "Update[" not in line)
    output = said(cli("verify", write(text, "alone/filtered.log")).stdout)
    assert "no-data" in output
    assert "a change of rate was expected in epoch" in output


def test_lines_pasted_after_the_first_decay_are_checked_against_the_config_beside_them(recorded):
    (log,) = recorded("dota/fresh").files("*.log")
    text = log.read_text()
    paste = write(text[text.index("Epoch[4] Batch") :], "alone/paste.txt")
    assert cli("verify", paste).exit_code == 2
    keys = {"lr_step": "'3,4.5'", "end_epoch": 6, "warmup_step": 30, "FLIP": "true"}
    write(dota(**keys), "alone/config.yaml")
    assert "match: 1 logged rate checked" in cli("verify", paste).stdout
    write(dota(**keys, lr=0.001), "alone/config.yaml")
    assert "mismatch: " in cli("verify", paste).stdout


def test_a_decay_in_epochs_that_were_cut_out_is_not_missed(recorded):
    run = recorded("dota/fresh", "*.log")
    run.sub(r"(?s)Epoch\[1\] Batch.*?(?=Epoch\[4\] Batch)", "...\n", "*.log")
    answer = run.json()
    assert (answer["verdict"], answer["checked"]) == ("match", 1)
    assert answer["launches"][0]["iterations_per_epoch"] == 54


def test_an_update_line_alone_under_its_config_misses_no_decay(recorded):
    run = recorded("dota/fresh", "*.log")
    run.sub(r".*(Epoch\[|Update\[163|Saved ).*\n", "", "*.log")
    answer = run.json()
    assert (answer["verdict"], answer["checked"]) == ("match", 1)


@pytest.mark.parametrize("lead", ["\n", "10.0.0.1: ", "(Trainer pid=12, ip=10.0.0.1) "])
def test_a_config_dump_is_read_despite_a_prefix_on_each_line(recorded, lead):
    run = recorded("dota/fresh", "*.log")
    run.sub(r"(?m)^(?=.)", lead, "*.log")
    assert run.json()["checked"] == 2


@pytest.mark.parametrize(("first", "second"), [("0.000050", "0.000005"), ("5e-05", "5e-06")])
def test_decays_in_another_notation_still_match(recorded, first, second):
    run = recorded("dota/fresh", "*.log")
    run.sub("to 5.00000e-05", f"to {first}", "*.log")
    run.sub("to 5.00000e-06", f"to {second}", "*.log")
    answer = run.json()
    assert (answer["verdict"], answer["checked"]) == ("match", 2)


def test_a_lone_decay_that_no_count_explains_is_no_mismatch():
    write(dota(), "alone/config.yaml")
    paste = write("Update[25001]: Change learning rate to 5.00000e-05\n", "alone/paste.txt")
    assert "pass --samples" in said(cli("verify", paste).stderr)
    assert "1,000 samples" in cli("verify", paste, "--resume-epoch", 20).stdout
    assert cli("verify", paste, "--samples", 1000).exit_code == 1
