"""`-o`: pictures and tables, by extension."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, BinaryIO

from lrviz.errors import LrvizError
from lrviz.render.files import replacing
from lrviz.render.look import Look
from lrviz.render.progress import progress
from lrviz.render.terminal import STDOUT
from lrviz.runs import Run, require_tabulable
from lrviz.words import join_words
from lrviz.workspace.records import is_run_result

if TYPE_CHECKING:
    from lrviz.verifier import Verification

# The options for saving each format of picture: quick to write, and the same bytes each time.
PICTURES: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 1}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}
FORMATS = (*PICTURES, "csv")


def name_default_picture(runs: Sequence[Run]) -> str:
    """Name the picture of these runs after their configs, as in "a_vs_b_lr.png"."""
    stems = (PurePath(os.path.abspath(run.path)).stem.strip("<>") for run in runs)
    first, *others = dict.fromkeys(stems)
    if len(others) > 1:
        return f"{first}_and_{len(others)}_more_lr.png"
    return "_vs_".join([first, *others]) + "_lr.png"


def is_picture(path: str) -> bool:
    """Tell whether an output is a picture or else a CSV. Raise an error if it can be neither."""
    return _find_format(path) in PICTURES


def export(
    runs: Sequence[Run],
    paths: Sequence[str],
    look: Look,
    other_files: Mapping[str, bytes] | None = None,
    verification: Verification | None = None,
) -> None:
    """Write all of the files or none, and then the CSV for standard output.

    `other_files` are written together with the pictures and tables. With a `verification`, the
    pictures show its logged rates over the simulation.
    """
    formats = {path: _find_format(path) for path in paths}
    if "csv" in formats.values():
        require_tabulable(sum(run.row_count for run in runs))
    formats.pop(STDOUT, None)
    inputs = [file for run in runs for file in run.input_files]
    if verification:
        inputs += map(str, verification.files)
    for name in filter(os.path.isfile, formats):
        _refuse_to_replace(name, inputs)
    contents = other_files or {}
    names = [*formats, *contents]
    with replacing(names) as opened:
        files = dict(zip(names, opened, strict=True))
        for name, content in contents.items():
            files[name].write(content)
        if tables := [files[name] for name in formats if formats[name] == "csv"]:
            _write_tables(runs, tables)
        if pictures := [name for name in formats if formats[name] in PICTURES]:
            from lrviz.render.figure import draw

            with progress("Drawing"):
                figure = draw([verification] if verification else runs, look)
                for name in pictures:
                    figure.savefig(files[name], format=formats[name], **PICTURES[formats[name]])
    if STDOUT in paths:
        _stream_table(runs, has_files=bool(names))


def _write_tables(runs: Sequence[Run], files: Sequence[BinaryIO]) -> None:
    """Write the runs' CSV to each file. The import waits until here, since it brings in numpy."""
    from lrviz.render.csv_rows import write_csv

    write_csv(runs, files)


def _stream_table(runs: Sequence[Run], *, has_files: bool) -> None:
    """Write the CSV to standard output, whose reader may stop early, as `head` does.

    That ends the command, unless `has_files` says that it has also written files.
    """
    try:
        _write_tables(runs, [sys.stdout.buffer])
    except BrokenPipeError:
        if not has_files:
            raise
        # The command goes on, to say which files it wrote. Python flushes the stream at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _refuse_to_replace(name: str, inputs: Sequence[str]) -> None:
    """Raise an error if an existing file is an input or a run's record, also through a link."""
    remedy = "choose another name for -o"
    target = Path(os.path.realpath(name))
    if any(os.path.exists(path) and target.samefile(path) for path in inputs):
        raise LrvizError(f"{name} is an input of this run", remedy)
    if is_run_result(target):
        raise LrvizError(f"{name} is the record of a training run", remedy)
    if target.suffix.lower() != Path(name).suffix.lower():
        raise LrvizError(f"{name} is a link to {target}, which is another kind of file", remedy)


def _find_format(path: str) -> str:
    """Return the format that an output's name asks for. Raise an error for a folder or none."""
    file_format = "csv" if path == STDOUT else PurePath(path).suffix[1:].lower()
    if os.path.isdir(path):
        raise LrvizError(f"cannot write {path}: it is a folder", "name a file in it")
    if file_format not in FORMATS:
        endings = join_words((f".{name}" for name in FORMATS), "or")
        raise LrvizError(f"cannot tell a format from the name '{path}'", f"end it in {endings}")
    return file_format
