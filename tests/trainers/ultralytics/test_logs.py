"""The folders were written by the real trainer; each test says what was done to them."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from support import DATA, cli, said

RUNS = DATA / "runs/ultralytics"
AUTO = "recorded-obb-auto"
OLD = "recorded-8.0-sgd"
MUSGD = "recorded-8.4-musgd"
RESUMED = "recorded-8.0-resumed"
REBATCHED = "recorded-8.3-resumed-with-larger-batch"


def verify(*args):
    return json.loads(cli("verify", *args, "--format", "json").stdout)


def edited(run, change=list, **replacements):
    """A copy whose table, as a list of lines, went through `change`, with keys replaced."""
    folder = Path(shutil.copytree(RUNS / run, "run", dirs_exist_ok=True))
    table = folder / "results.csv"
    args = folder / "args.yaml"
    table.write_text("".join(change(table.read_text().splitlines(keepends=True))))
    lines = (line.partition(": ") for line in args.read_text().splitlines())
    args.write_text("".join(f"{k}: {replacements.get(k, value)}\n" for k, _, value in lines))
    return folder


def scaled(line, factor):
    *rest, a, b, c = line.split(",")
    return ",".join([*rest, *(f"{float(rate) * factor:.6g}" for rate in (a, b, c))]) + "\n"


@pytest.mark.parametrize(
    ("run", "lengths", "checked"),
    [
        # The weights' rates in a launch's first row go to infer its length.
        (AUTO, [6], 6 * 3 - 3),
        (OLD, [19], 12 * 3 - 2),
        (MUSGD, [4], 12 * 8 - 6),
        (RESUMED, [19, 19], 10 * 3 - 2),
        (REBATCHED, [19, 10], 8 * 3 - 4),
    ],
)
def test_recorded_runs_match(run, lengths, checked):
    result = verify(RUNS / run)
    assert (result["verdict"], result["checked"]) == ("match", checked)
    assert [launch["iterations_per_epoch"] for launch in result["launches"]] == lengths
    assert result["launches"][-1]["finished"]
    resume_rules = [f["rule"] for f in result["findings"] if f["rule"].startswith("resume-")]
    assert resume_rules == ["resume-changes-schedule"] * (run == REBATCHED)


@pytest.mark.parametrize("name", ["", "args.yaml", "results.csv"])
def test_verify_names_the_images_and_classes_that_it_inferred(name):
    text = said(cli("verify", RUNS / AUTO / name).stdout)
    assert "21 to 24 images at batch 4" in text  # there were 22
    assert "the rate for 3 classes" in text


def test_the_rates_tell_releases_apart():
    # With 2.5 epochs of 4, the warm-up ends inside an epoch, where 8.4.182 stops one short.
    assert "release 8.4.183 to 8.4.190" in verify(RUNS / MUSGD)["launches"][0]["inferred"][0]
    result = verify(RUNS / MUSGD, "--trainer-version", "8.4.182")
    assert result["verdict"] == "mismatch"
    assert "without --trainer-version, all rates fit" in result["first_mismatch"]["cause"]


def test_given_numbers_are_not_inferred():
    assert verify(RUNS / AUTO, "--samples", 22, "--classes", 3)["checked"] == 18
    assert verify(RUNS / AUTO, "--samples", 25)["verdict"] == "mismatch"
    assert verify(RUNS / AUTO, "--classes", 4)["verdict"] == "mismatch"


@pytest.mark.parametrize("run", [AUTO, OLD, REBATCHED])
@pytest.mark.parametrize("index", [1, 2, 4, 6])
def test_one_percent_is_a_mismatch(run, index):
    folder = edited(run, lambda t: [*t[:index], scaled(t[index], 1.01), *t[index + 1 :]])
    result = verify(folder)
    assert (result["verdict"], result["first_mismatch"]["line"]) == ("mismatch", index + 1)


def test_another_lr0_is_named():
    result = verify(edited(OLD, lr0=0.005))
    assert result["first_mismatch"]["cause"] == "the rates are those of lr0: 0.002"


@pytest.mark.parametrize("kept", [0, 1])
def test_too_little_is_no_data(kept):
    assert verify(edited(AUTO, lambda table: table[:kept]))["verdict"] == "no-data"


def rebatched(table):
    """By hand: the second epoch at batch 8, which has 3 iterations and a warm-up of 9."""
    rate = f"{0.001429 * (1 - 0.99 / 6) * 5 / 9:.6g}"
    return [*table[:2], ",".join(["2", "0.1", *table[2].split(",")[2:-3], rate, rate, rate]) + "\n"]


@pytest.mark.parametrize(
    ("change", "keys"), [(lambda t: t[:2], {}), (rebatched, {"batch": 8, "resume": "last.pt"})]
)
def test_rows_that_all_go_to_the_inference_are_refused(change, keys):
    folder = edited(AUTO, change, **keys)
    result = cli("verify", folder)
    assert (result.exit_code, "pass --samples N" in said(result.stderr)) == (2, True)
    assert verify(folder, "--samples", 22, "--classes", 3)["verdict"] == "match"


def test_rows_that_cannot_be_read_are_refused():
    folder = edited(AUTO, lambda table: [table[0], *(f"#{line}" for line in table[1:])])
    assert cli("verify", folder).exit_code == 2


def test_a_run_in_its_first_epoch_is_no_data():
    (edited(AUTO) / "results.csv").unlink()
    assert verify("run")["verdict"] == "no-data"


def test_a_table_alone_is_refused():
    (edited(AUTO) / "args.yaml").unlink()
    result = cli("verify", "run")
    assert (result.exit_code, "no args.yaml" in said(result.stderr)) == (2, True)


def test_a_half_written_row_is_a_run_in_progress():
    result = verify(edited(AUTO, lambda table: [*table[:5], table[5][:40]]))
    assert (result["verdict"], result["checked"]) == ("match", 9)
    assert result["in_progress"]["epoch"] == 3


def test_repeated_epochs_are_a_resume():
    result = verify(edited(AUTO, lambda table: table[:6] + table[4:], resume="last.pt"))
    assert result["verdict"] == "match"
    assert [launch["resumed_at_epoch"] for launch in result["launches"]] == [None, 3]


def test_a_table_that_begins_after_a_resume_matches():
    result = verify(edited(AUTO, lambda table: table[:1] + table[4:], resume="last.pt"))
    (launch,) = result["launches"]
    assert (result["verdict"], launch["resumed_at_epoch"]) == ("match", 3)
    assert launch["iterations_per_epoch"] is None


def test_an_earlier_run_in_the_folder_is_not_held_to_these_settings():
    result = verify(edited(OLD, lambda t: [t[0], *(scaled(x, 1.7) for x in t[1:4]), *t[1:]]))
    assert result["verdict"] == "match"
    assert "overwritten" in result["launches"][0]["not_checked"]


@pytest.mark.parametrize(("patience", "finished"), [(3, True), (4, False)])
def test_a_run_that_stopped_early_counts_as_finished(patience, finished):
    def best_at_two(table):
        return [*table[:2], table[2].replace(",0,0,0,0,", ",0,0,0.5,0.3,"), *table[3:6]]

    result = verify(edited(AUTO, best_at_two, patience=patience))
    assert (result["verdict"], result["in_progress"] is None) == ("match", finished)


def test_a_run_whose_batch_was_picked_by_memory_matches():
    assert verify(edited(AUTO, batch=-1))["verdict"] == "match"


def test_a_table_saved_by_a_spreadsheet_is_read():
    def resaved(table):
        text = "".join(table).replace("0.00048586", "4.86E-04")
        return [text.replace(",", ";").replace(".", ",")]

    result = verify(edited(AUTO, resaved))
    assert (result["verdict"], result["checked"]) == ("match", 15)


def with_rates(form):
    def change(table):
        cells = (line.strip().split(",") for line in table[1:])
        rows = (",".join([*row[:-3], *(form(float(x)) for x in row[-3:])]) for row in cells)
        return [table[0], *(f"{row}\n" for row in rows)]

    return change


@pytest.mark.parametrize("run", [AUTO, OLD])
def test_rates_rounded_to_some_decimals_match(run):
    result = verify(edited(run, with_rates("{:.6f}".format)))
    assert result["verdict"] == "match"
    assert "rounded to 6 decimals" in result["launches"][0]["inferred"][-1]


def test_rounding_hides_no_wrong_row():
    def spoiled(table):
        return with_rates("{:.6f}".format)([*table[:8], scaled(table[8], 1.01), *table[9:]])

    assert verify(edited(OLD, spoiled))["verdict"] == "mismatch"


def test_rates_rounded_to_nothing_are_no_match():
    assert cli("verify", edited(AUTO, with_rates("{:.3f}".format))).exit_code != 0


def test_a_rate_of_nan_is_a_mismatch():
    result = verify(edited(OLD, lambda t: [*t[:8], scaled(t[8], float("nan")), *t[9:]]))
    assert (result["verdict"], result["first_mismatch"]["line"]) == ("mismatch", 9)


def test_a_halved_batch_is_inferred():
    """The run had 22 images at batch 4."""
    result = verify(edited(AUTO, batch=16), "--samples", 22)
    assert result["verdict"] == "match"
    assert "the batch was 4, not 16" in result["launches"][0]["inferred"][-1]
    assert verify(edited(AUTO, batch=12), "--samples", 22)["verdict"] == "mismatch"
    assert verify(edited(OLD, batch=4), "--samples", 38)["verdict"] == "mismatch"  # too early


@pytest.mark.parametrize("options", [(), ("--samples", 38)])
def test_an_early_resume_with_another_batch_shows_only_in_its_model(options):
    """By hand: 19 iterations per epoch, and then 10, which goes back into the warm-up of 100."""

    def row(epoch, length):
        done = ((epoch + 1) * length - 1) / 100
        rate = 0.01 * (1 - 0.099 * epoch) * done
        return f"{epoch + 1},{rate + 0.1 * (1 - done):.5g},{rate:.5g},{rate:.5g}\n"

    table = ["epoch,lr/pg0,lr/pg1,lr/pg2\n", *(row(e, 19 if e < 4 else 10) for e in range(5))]
    result = verify(edited(RESUMED, lambda _: table, batch=4), *options)
    assert result["verdict"] == "match"
    assert [launch["iterations_per_epoch"] for launch in result["launches"]] == [19, 10]
    fresh = edited(RESUMED, lambda _: table, batch=4, model="yolov8n.pt")
    assert verify(fresh, *options)["verdict"] == "mismatch"


def test_a_gzipped_table_is_read():
    table = edited(AUTO) / "results.csv"
    table.with_suffix(".csv.gz").write_bytes(gzip.compress(table.read_bytes()))
    table.unlink()
    assert verify("run")["checked"] == verify("run/results.csv.gz")["checked"] == 15


def test_patience_counts_from_a_resume():
    def scored(table):
        best = {1: ",0,0,0.9,0.9,", 3: ",0,0,0.5,0.3,"}
        rows = [line.replace(",0,0,0,0,", best.get(n, ",0,0,0,0,")) for n, line in enumerate(table)]
        return [*rows[:4], *rows[3:6]]

    assert verify(edited(AUTO, scored, patience=2, resume="last.pt"))["in_progress"] is None


def test_no_class_count_explains_rates_of_zero():
    assert verify(edited(AUTO, with_rates(lambda rate: "0")))["verdict"] == "mismatch"


def test_a_group_that_the_stock_trainer_lacks_is_named_as_not_compared():
    def widened(table):
        return [table[0].replace("\n", ",lr/pg3\n"), *(x.replace("\n", ",1\n") for x in table[1:])]

    assert "lr/pg3 and later" in verify(edited(AUTO, widened))["launches"][0]["inferred"][-1]


def test_an_empty_column_after_the_rates_is_ignored():
    result = verify(edited(AUTO, lambda t: [t[0].replace("\n", ",note\n"), *t[1:]]))
    assert (result["verdict"], result["checked"]) == ("match", 15)
