"""Logs as launchers, containers and archives hand them over."""

import gzip
from pathlib import Path

import pytest
from support import cli, said, write

from lrviz.errors import LrvizError
from lrviz.schedule import Constant, Curve, Phase
from lrviz.trainers.common.logs import LogFile, LoggedRates, Precision, list_files, read_head
from lrviz.trainers.openmmlab.logs.layer_decay import fit_multiplier

LINES = ["2024-01-01 09:00:00,000 - INFO - Config:", "points = {", "    0: 'nose'}", "", "lr = 1"]
PREFIXES = [
    "0: ",
    " 3: ",
    "[rank0]: ",
    "0: [default0]: ",
    "[1,0]<stdout>: ",
    "node01: ",
    "trainer-1  | ",
    "[pod/job-x7/main] 2024-01-01T09:00:00.123456789Z ",
    "2024-01-01T09:00:00.123456789+08:00 stderr F ",
    "Jan  1 09:00:00 host python[12]: ",
]


def lines_of(text, name="a.log"):
    return list(LogFile(Path(write(text, name))).read_lines())


@pytest.mark.parametrize("prefix", ["", *PREFIXES])
def test_a_prefix_is_taken_off_and_nothing_else(prefix):
    assert lines_of("".join(f"{prefix}{line}\n" for line in LINES)) == list(enumerate(LINES, 1))


def test_other_ranks_are_left_out():
    text = f"1: {LINES[0]}\n0: {LINES[0]}\n1: a warning\n0: lr = 1\nthe job script\n"
    assert lines_of(text) == [(2, LINES[0]), (4, "lr = 1"), (5, "the job script")]


def test_a_gzipped_log_is_read_and_a_damaged_one_is_refused():
    packed = gzip.compress(b"0: one\n0: two\n")
    assert lines_of(packed, "a.log.gz") == [(1, "one"), (2, "two")]
    assert read_head(Path("a.log.gz")) == "one\ntwo\n"
    assert list_files(Path(), "*.log") == [Path("a.log.gz")]
    write("one\ntwo\n", "a.log")
    assert list_files(Path(), "*.log") == [Path("a.log")]
    for damaged in (packed[:-12], packed[:10] + b"\xff" * 20, b"plain text"):
        with pytest.raises(LrvizError, match=r"b\.log\.gz is not a whole gzip file"):
            lines_of(damaged, "b.log.gz")


def multiplier(logged, layer_decay=None, floor=0.0):
    """For a base rate of 1e-4, of which a tenth of the way down to `floor` is left from 100 on."""

    def curve_of(lr_mult):
        rate = 1e-4 * lr_mult
        late = Constant(floor + (rate - floor) / 10)
        return Curve((Phase("base", 0, 100, Constant(rate)), Phase("decay", 100, 200, late)))

    rates = LoggedRates("a.log", list(logged), list(logged.values()), Precision(digits=4))
    return fit_multiplier(rates, curve_of, 1e-4, layer_decay)


def test_a_power_of_the_layer_decay_is_named():
    found = multiplier({50: 2.376e-6, 150: 2.376e-7}, 0.75)
    assert (found.value, "0.75^13" in found.statement) == (0.75**13, True)
    assert multiplier({150: 1.138e-6}, 0.75, floor=1e-6).value == 0.75**13


def test_a_multiplier_cannot_hide_a_missing_decay():
    undecayed = {50: 3e-6, 120: 3e-6, 150: 3e-6, 180: 3e-6}
    assert multiplier(undecayed).value == pytest.approx(0.03)
    del undecayed[50]
    assert multiplier(undecayed) is None
    assert multiplier({120: 2.376e-6, 150: 2.376e-6}, 0.75) is None


def test_one_value_or_zeros_fit_anything():
    assert multiplier({50: 3e-6}) is None
    assert multiplier({50: 0.0, 60: 0.0}) is None


def test_a_long_file_is_said_to_be_judged_by_its_start():
    result = cli("verify", write("Collecting numpy\n" * 20_000, "slurm-1.out"))
    assert (result.exit_code, "the first 256 KiB" in said(result.stderr)) == (2, True)
