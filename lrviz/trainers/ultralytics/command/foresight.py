"""The weights that a run will leave behind, for the later launches of a script."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lrviz.config import Node
from lrviz.schedule import Schedule
from lrviz.trainers.common import Launch, Plan
from lrviz.trainers.common.command.foresight import OutputFolder, SavedFile, is_folder_taken
from lrviz.trainers.ultralytics.vocabulary import find_task


def list_outputs(arguments: Node, given: Launch) -> list[OutputFolder]:
    """List the folders that a run with these arguments may get. Releases name it differently."""
    project = arguments.get("project") or ""
    name = arguments.get("name") or "train"
    if not (isinstance(project, str | int) and isinstance(name, str | int | float)):
        return []
    runs = Path("runs", find_task(arguments) or "detect")
    parents = [Path(str(project)), runs / str(project)] if project else [runs]
    folders = [parent / str(name) for parent in parents]
    if not arguments.get("exist_ok"):
        folders = [
            _find_unused_folder(folder, separator, given)
            for folder in folders
            for separator in ("", "-")
        ]
    periodic_files = "weights/epoch*.pt" if arguments.get("save_period") else ""
    return [
        OutputFolder(folder, option="name", list_files=_list_saved_files, unlisted=periodic_files)
        for folder in dict.fromkeys(folders)
    ]


def _find_unused_folder(folder: Path, separator: str, given: Launch) -> Path:
    """Return the first of train, train2, train3… that is free, also after the earlier launches.

    `separator` stands between the folder's name and the number.
    """
    candidate = folder
    numbers = itertools.count(2)
    while os.path.exists(candidate) or is_folder_taken(candidate, given):
        candidate = Path(f"{folder}{separator}{next(numbers)}")
    return candidate


def _list_saved_files(plan: Plan[Any], schedule: Schedule) -> Iterator[SavedFile]:
    """Yield the two files of a finished run. They hold its weights, and nothing to resume."""
    epochs = schedule.epochs.of(schedule.stop)
    for name in ("last", "best"):
        yield SavedFile(f"weights/{name}.pt", epochs, schedule.stop)
