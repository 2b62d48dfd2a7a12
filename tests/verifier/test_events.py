"""The files in data/ are by tensorboardX 2.6.5 and torch 2.13, with look-alike tags between."""

from pathlib import Path

import pytest

from lrviz.trainers.common import logs
from lrviz.trainers.common.logs.events import read_opening_time, read_scalars

HERE = Path(__file__).parent / "data"
WRITERS = ["tensorboardX", "tensorboardX-described", "torch", "torch-tensor", "torch-double"]
STEPS = [0, 1, 42, 127, 128, 16384, 2**31 + 5, 2**40]
VALUES = [index / 1000 for index in range(8)]


def read(path):
    blocks = list(read_scalars(logs.LogFile(path), "meta_data/learning_rate"))
    steps = [step for block in blocks for step in block.steps.tolist()]
    values = [value for block in blocks for value in block.values]
    return steps, values


@pytest.mark.parametrize("block", [1 << 20, 61, 1])
@pytest.mark.parametrize("writer", WRITERS)
def test_the_scalars_of_every_writer_are_read_at_any_block_size(writer, block, monkeypatch):
    monkeypatch.setattr(logs, "_BLOCK_SIZE", block)
    path = HERE / f"{writer}.tfevents"
    assert read(path) == (STEPS, pytest.approx(VALUES, rel=1e-7, abs=0))
    assert 1.7e9 < read_opening_time(path) < 1.9e9


@pytest.mark.parametrize("writer", ["tensorboardX", "torch-double"])
def test_a_file_cut_anywhere_gives_the_whole_records(writer):
    data = (HERE / f"{writer}.tfevents").read_bytes()
    path = Path("cut")
    counts = set()
    for size in range(0, len(data), 3):
        path.write_bytes(data[:size])
        steps, values = read(path)
        assert (steps, values) == (STEPS[: len(steps)], pytest.approx(VALUES[: len(steps)]))
        counts.add(len(steps))
    assert counts == set(range(9))


def test_reading_goes_on_after_a_damaged_stretch():
    data = (HERE / "torch.tfevents").read_bytes()
    Path("damaged").write_bytes(data[:400] + bytes(100) + data[500:])
    assert read(Path("damaged"))[0][-5:] == STEPS[-5:]
