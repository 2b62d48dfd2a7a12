"""Whose run a file or a folder is, and which files it has."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers import TRAINERS, import_job, list_trainers_with_job, trainer_named
from lrviz.trainers.common import Trainer
from lrviz.trainers.common.logs import HEAD_SIZE, LogReader, read_head
from lrviz.words import join_words

_MOST_FOLDERS = 5000


class FoundRun(NamedTuple):
    """The files of one run, not yet read."""

    path: Path  # the file or folder by which it was found
    trainer: Trainer[Any]
    reader: LogReader
    files: list[Path]


def find_runs(path: Path, trainer: str | None) -> list[FoundRun]:
    """Find the run that a file belongs to, or the runs in a folder. Raises LrvizError for none."""
    if trainer:
        import_job(trainer, "logs")  # refuses a trainer whose logs lrviz does not read
    trainer_names = [trainer] if trainer else list_trainers_with_job("logs")
    if not path.is_dir():
        path.stat()  # raises OSError, with the reason, for a missing file
        if not path.is_file():
            raise LrvizError(f"{path} is not a regular file", "save the log, and name that file")
    runs = list(_walk_runs(path, trainer_names))
    if not runs:
        raise _explain_no_run(path, trainer_names)
    return runs


def _explain_no_run(path: Path, trainer_names: list[str]) -> LrvizError:
    """Make the error for a file or folder that holds no log of any of these trainers."""
    titles = join_words((trainer_named(name).title for name in trainer_names), "or")
    if path.is_dir():
        message = f"{path} is a folder that holds no training log of {titles}"
        return LrvizError(message, "name a run's output folder; a config is named by its file")
    if not path.stat().st_size:
        return LrvizError(f"{path} is empty", "try again when the trainer has written to it")
    if len(read_head(path)) > HEAD_SIZE:
        message = f"the first {HEAD_SIZE // 1024} KiB of {path} show no training log of {titles}"
        return LrvizError(message, "if one starts further down, cut off the lines before it")
    return LrvizError(
        f"{path} is not a training log of {titles}",
        "name a run's output folder or a whole log; for a config, use plot or audit",
    )


def is_log(file: Path, trainer: str | None) -> bool:
    """Tell whether any trainer, or else the one named, has written a file."""
    trainer_names = [name for name in list_trainers_with_job("logs") if trainer in (None, name)]
    return _recognise_run(file, trainer_names) is not None


def _walk_runs(top: Path, trainer_names: list[str]) -> Iterator[FoundRun]:
    """Yield the run at `top` or, if there is none, each run in the visible folders below it."""
    if run := _recognise_run(top, trainer_names):
        yield run
        return
    for folder, subfolders, _ in islice(os.walk(top), _MOST_FOLDERS):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if folder == str(top):
            continue
        if run := _recognise_run(Path(folder), trainer_names):
            subfolders.clear()  # they belong to this run
            yield run


def _recognise_run(path: Path, trainer_names: list[str]) -> FoundRun | None:
    """Ask each trainer for the files of a run at this path. Return None if none has any."""
    file_names = " ".join(entry.name for entry in (path, *path.glob("*")))

    def is_unlikely(trainer_name: str) -> bool:
        return not re.search(TRAINERS[trainer_name].outputs, file_names)

    # To ask a trainer is to import it, so the likely ones come first.
    for name in sorted(trainer_names, key=is_unlikely):
        reader: LogReader = import_job(name, "logs").READER
        if files := reader.find_files(path):
            return FoundRun(path=path, trainer=trainer_named(name), reader=reader, files=files)
    return None
