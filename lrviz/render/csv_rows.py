"""The CSV: a row for each known rate, made a chunk at a time so that memory stays flat."""

import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import orjson
from numpy.typing import NDArray

from lrviz.render.progress import progress
from lrviz.runs import Run, as_array
from lrviz.words import make_printable

_CHUNK = 8192


def write_csv(runs: Sequence[Run], files: Sequence[BinaryIO]) -> None:
    names = dict.fromkeys(name for run in runs for name in run.schedule.columns)
    columns = sorted(names, key=lambda name: name == "weight_decay")  # after every run's groups
    is_comparison = len(runs) > 1
    header = ["iteration", "epoch", *columns, *(["run"] if is_comparison else [])]
    rows = sum(run.row_count for run in runs)
    wanted = not any(file.isatty() for file in files)

    def write(data: bytes) -> None:
        for file in files:
            file.write(data)

    write(b",".join(map(_cell, header)) + b"\n")
    with progress("Writing the CSV", rows, wanted=wanted) as advance:
        for run in runs:
            ending = b"," + _cell(run.name) + b"\n" if is_comparison else b"\n"
            for chunk in _chunks(run, columns, ending):
                write(chunk)
                advance(_CHUNK)
    for file in files:
        file.flush()


def _cut_iterations(run: Run) -> Iterator[NDArray[np.int64]]:
    for stretch in run.known_iterations:
        for start in range(0, len(stretch), _CHUNK):
            yield as_array(stretch[start : start + _CHUNK])


def _chunks(run: Run, columns: Sequence[str], ending: bytes) -> Iterator[bytes]:
    schedule = run.schedule
    curves = [schedule.columns.get(name) for name in columns]
    for t in _cut_iterations(run):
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
    text = make_printable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"
    if re.search('[,;"]', text):
        text = '"{}"'.format(text.replace('"', '""'))
    return text.encode()
