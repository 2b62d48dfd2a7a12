"""The CSV: one row per iteration, made a chunk at a time so that memory stays flat."""

import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import orjson
from numpy.typing import NDArray

from lrviz.render.progress import progress
from lrviz.schedule import Schedule
from lrviz.simulation import Simulation
from lrviz.words import printable

_CHUNK = 8192


def write_csv(simulations: Sequence[Simulation], files: Sequence[BinaryIO]) -> None:
    names = dict.fromkeys(name for s in simulations for name in s.schedule.columns)
    columns = sorted(names, key=lambda name: name == "weight_decay")  # after every run's groups
    is_comparison = len(simulations) > 1
    header = ["iteration", "epoch", *columns, *(["run"] if is_comparison else [])]
    rows = sum(simulation.iterations for simulation in simulations)
    wanted = not any(file.isatty() for file in files)

    def write(data: bytes) -> None:
        for file in files:
            file.write(data)

    write(b",".join(map(_cell, header)) + b"\n")
    with progress("Writing the CSV", rows, wanted=wanted) as advance:
        for simulation in simulations:
            ending = b"," + _cell(simulation.name) + b"\n" if is_comparison else b"\n"
            for chunk in _chunks(simulation.schedule, columns, ending):
                write(chunk)
                advance(_CHUNK)
    for file in files:
        file.flush()


def _chunks(schedule: Schedule, columns: Sequence[str], ending: bytes) -> Iterator[bytes]:
    curves = [schedule.columns.get(name) for name in columns]
    for start in range(schedule.start, schedule.stop, _CHUNK):
        t = np.arange(start, min(start + _CHUNK, schedule.stop), dtype=np.int64)
        values = (curve.sample(t) if curve else np.full(len(t), np.nan) for curve in curves)
        block = np.column_stack([t, schedule.epochs.of(t), *values])
        lines = _lines(block)
        lines = lines if all(curves) else lines.replace(b"null", b"")
        yield lines if ending == b"\n" else lines.replace(b"\n", ending)


def _lines(block: NDArray[np.float64]) -> bytes:
    """CSV from JSON: orjson prints the shortest digits that read back, far faster than repr()."""
    text = np.frombuffer(
        bytearray(orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)), np.uint8
    )
    cell_ends = np.append(np.flatnonzero(text == ord(",")), len(text) - 1).reshape(block.shape)
    text[cell_ends[:, -1]] = ord("\n")
    # The iteration and the epoch lose their ".0" together with the brackets.
    text[cell_ends[:, :2] - 1] = text[cell_ends[:, :2] - 2] = ord("[")
    return text.tobytes().translate(None, b"[]")


def _cell(text: str) -> bytes:
    """Text that no spreadsheet takes for a formula."""
    text = printable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"
    if re.search('[,;"]', text):
        text = '"{}"'.format(text.replace('"', '""'))
    return text.encode()
