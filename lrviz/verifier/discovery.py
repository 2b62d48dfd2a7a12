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
from lrviz.words import listed

_MOST_FOLDERS = 5000
_MOST_NAMED = 5


class Found(NamedTuple):
    path: Path
    trainer: Trainer[Any]
    reader: LogReader
    files: list[Path]


def find_run(path: Path, trainer: str | None) -> Found:
    """A folder may lie above the run's own, so long as only one run is below it."""
    if trainer:
        job_of(trainer, "logs")  # refuses a trainer whose logs lrviz does not read
    names = [trainer] if trainer else having("logs")
    if not path.is_dir():
        path.stat()
        if not path.is_file():
            raise LrvizError(f"{path} is not a regular file", "save the log, and name that file")
    runs = list(islice(_runs(path, names), _MOST_NAMED + 1))
    if len(runs) == 1:
        return runs[0]
    if runs:
        shown = [str(run.path) if at < _MOST_NAMED else "…" for at, run in enumerate(runs)]
        raise LrvizError(f"{path} holds several runs", f"name one: {listed(shown, 'or')}")
    titles = listed((trainer_named(name).title for name in names), "or")
    if path.is_dir():
        raise LrvizError(f"{path} holds no training log of {titles}", "name a run's output folder")
    if not path.stat().st_size:
        raise LrvizError(f"{path} is empty", "try again when the trainer has written to it")
    if len(head(path)) > HEAD:
        message = f"the first {HEAD >> 10} KiB of {path} show no training log of {titles}"
        raise LrvizError(message, "if one starts further down, cut off the lines before it")
    raise LrvizError(
        f"{path} is not a training log of {titles}",
        "name a run's output folder or a whole log; for a config, use plot or audit",
    )


def _runs(top: Path, names: list[str]) -> Iterator[Found]:
    if found := _claimed(top, names):
        yield found
        return
    for folder, subfolders, _ in islice(os.walk(top), _MOST_FOLDERS):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if folder != str(top) and (found := _claimed(Path(folder), names)):
            subfolders.clear()
            yield found


def _claimed(path: Path, names: list[str]) -> Found | None:
    # To ask a trainer is to import it, so the likely ones come first.
    listing = " ".join(each.name for each in (path, *path.glob("*")))
    for name in sorted(names, key=lambda name: not re.search(TRAINERS[name].outputs, listing)):
        reader: LogReader = job_of(name, "logs").READER
        if files := reader.find(path):
            return Found(path, trainer_named(name), reader, files)
    return None
