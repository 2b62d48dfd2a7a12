"""Whose run a file or a folder is, and which files it has."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers import TRAINERS, having, job_of, trainer_named
from lrviz.trainers.common import Trainer
from lrviz.trainers.common.logs import HEAD, LogReader, head
from lrviz.words import join_words

_MOST_FOLDERS = 5000


class FoundRun(NamedTuple):
    path: Path
    trainer: Trainer[Any]
    reader: LogReader
    files: list[Path]


def find_runs(path: Path, trainer: str | None) -> list[FoundRun]:
    """Find the run that a file belongs to, or the runs in a folder. Raises LrvizError for none."""
    if trainer:
        job_of(trainer, "logs")  # refuses a trainer whose logs lrviz does not read
    names = [trainer] if trainer else having("logs")
    if not path.is_dir():
        path.stat()
        if not path.is_file():
            raise LrvizError(f"{path} is not a regular file", "save the log, and name that file")
    if runs := list(_runs(path, names)):
        return runs
    titles = join_words((trainer_named(name).title for name in names), "or")
    if path.is_dir():
        message = f"{path} is a folder that holds no training log of {titles}"
        raise LrvizError(message, "name a run's output folder; a config is named by its file")
    if not path.stat().st_size:
        raise LrvizError(f"{path} is empty", "try again when the trainer has written to it")
    if len(head(path)) > HEAD:
        message = f"the first {HEAD >> 10} KiB of {path} show no training log of {titles}"
        raise LrvizError(message, "if one starts further down, cut off the lines before it")
    raise LrvizError(
        f"{path} is not a training log of {titles}",
        "name a run's output folder or a whole log; for a config, use plot or audit",
    )


def is_log(file: Path, trainer: str | None) -> bool:
    """Tell whether any trainer, or else the one named, has written a file."""
    names = [name for name in having("logs") if trainer in (None, name)]
    return _claimed(file, names) is not None


def _runs(top: Path, names: list[str]) -> Iterator[FoundRun]:
    if found := _claimed(top, names):
        yield found
        return
    for folder, subfolders, _ in islice(os.walk(top), _MOST_FOLDERS):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if folder != str(top) and (found := _claimed(Path(folder), names)):
            subfolders.clear()
            yield found


def _claimed(path: Path, names: list[str]) -> FoundRun | None:
    # To ask a trainer is to import it, so the likely ones come first.
    listing = " ".join(each.name for each in (path, *path.glob("*")))
    for name in sorted(names, key=lambda name: not re.search(TRAINERS[name].outputs, listing)):
        reader: LogReader = job_of(name, "logs").READER
        if files := reader.find(path):
            return FoundRun(path, trainer_named(name), reader, files)
    return None
