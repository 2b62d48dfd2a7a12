"""The weights that a run will leave behind, for the later launches of a script."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lrviz.config import Node
from lrviz.schedule import Schedule
from lrviz.trainers.common import Launch, Plan
from lrviz.trainers.common.command.foresight import OutputFolder, SavedFile, is_taken
from lrviz.trainers.ultralytics.vocabulary import task_of


def list_outputs(arguments: Node, given: Launch) -> list[OutputFolder]:
    """List the folders that a run may get. The releases differ in how they name it."""
    project, name = arguments.get("project") or "", arguments.get("name") or "train"
    if not (isinstance(project, str | int) and isinstance(name, str | int | float)):
        return []
    runs = Path("runs", task_of(arguments) or "detect")
    parents = [Path(str(project)), runs / str(project)] if project else [runs]
    folders = [parent / str(name) for parent in parents]
    if not arguments.get("exist_ok"):
        folders = [_find_unused(each, mark, given) for each in folders for mark in ("", "-")]
    periodic = "weights/epoch*.pt" if arguments.get("save_period") else ""
    return [
        OutputFolder(each, "name", _list_saved_files, periodic) for each in dict.fromkeys(folders)
    ]


def _find_unused(folder: Path, separator: str, given: Launch) -> Path:
    numbered = (Path(f"{folder}{separator}{number}") for number in itertools.count(2))
    folders = itertools.chain([folder], numbered)
    return next(each for each in folders if not (os.path.exists(each) or is_taken(each, given)))


def _list_saved_files(plan: Plan[Any], schedule: Schedule) -> Iterator[SavedFile]:
    """Yield the two files of a finished run. They hold its weights, and nothing to resume."""
    epochs = schedule.epochs.of(schedule.stop)
    for name in ("last", "best"):
        yield SavedFile(f"weights/{name}.pt", epochs, schedule.stop)
