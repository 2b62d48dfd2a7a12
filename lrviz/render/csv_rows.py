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

_ROWS_PER_CHUNK = 8192


def write_csv(runs: Sequence[Run], files: Sequence[BinaryIO]) -> None:
    """Write the same table to each file. With several runs, a last column names the run."""
    names = dict.fromkeys(name for run in runs for name in run.schedule.columns)
    columns = sorted(names, key=lambda name: name == "weight_decay")  # after every run's groups
    is_comparison = len(runs) > 1
    header = ["iteration", "epoch", *columns]
    if is_comparison:
        header.append("run")
    row_count = sum(run.row_count for run in runs)
    is_on_terminal = any(file.isatty() for file in files)

    def write_to_all(data: bytes) -> None:
        for file in files:
            file.write(data)

    write_to_all(b",".join(map(_encode_text_cell, header)) + b"\n")
    with progress("Writing the CSV", row_count, enabled=not is_on_terminal) as advance:
        for run in runs:
            line_end = b"," + _encode_text_cell(run.name) + b"\n" if is_comparison else b"\n"
            for chunk in _encode_run(run, columns, line_end):
                write_to_all(chunk)
                advance(_ROWS_PER_CHUNK)
    for file in files:
        file.flush()


def _split_iterations(run: Run) -> Iterator[NDArray[np.int64]]:
    """Yield the iterations whose rate is known, in arrays that are small enough for one chunk."""
    for stretch in run.known_iterations:
        for start in range(0, len(stretch), _ROWS_PER_CHUNK):
            yield as_array(stretch[start : start + _ROWS_PER_CHUNK])


def _encode_run(run: Run, columns: Sequence[str], line_end: bytes) -> Iterator[bytes]:
    """Yield a run's CSV rows, a chunk at a time. A column that the run lacks stays empty."""
    schedule = run.schedule
    curves = [schedule.columns.get(name) for name in columns]
    for iterations in _split_iterations(run):
        values = [
            curve.sample(iterations) if curve else np.full(len(iterations), np.nan)
            for curve in curves
        ]
        rows = _encode_rows(np.column_stack([iterations, schedule.epochs.of(iterations), *values]))
        if not all(curves):
            rows = rows.replace(b"null", b"")
        if line_end != b"\n":
            rows = rows.replace(b"\n", line_end)
        yield rows


def _encode_rows(table: NDArray[np.float64]) -> bytes:
    """Encode a table as CSV lines, with its first two columns as integers, and NaN as "null".

    It is made by editing JSON, since orjson prints the shortest digits that read back, and does
    so far faster than repr().
    """
    as_json = orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY)  # [[0.0,0.0,0.1],[1.0,…]]
    chars = np.frombuffer(bytearray(as_json), np.uint8)
    commas = np.flatnonzero(chars == ord(","))
    cell_ends = np.append(commas, len(chars) - 1).reshape(table.shape)
    chars[cell_ends[:, -1]] = ord("\n")
    # The ".0" of the iteration and the epoch becomes brackets, and is deleted with them.
    integer_ends = cell_ends[:, :2]
    chars[integer_ends - 1] = ord("[")
    chars[integer_ends - 2] = ord("[")
    return chars.tobytes().translate(None, b"[]")


def _encode_text_cell(text: str) -> bytes:
    """Quote a text for a CSV cell where needed, so that no spreadsheet takes it for a formula."""
    text = make_printable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"
    if re.search('[,;"]', text):
        text = '"{}"'.format(text.replace('"', '""'))
    return text.encode()
