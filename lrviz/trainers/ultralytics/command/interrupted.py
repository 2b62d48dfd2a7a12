"""The interrupted run that a launch repeats, and the checkpoints that it could resume."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lrviz.errors import MalformedError
from lrviz.findings import Proposal
from lrviz.trainers.common import Launch, Problem, Tree
from lrviz.trainers.common.command.foresight import is_folder_taken
from lrviz.trainers.common.command.progress import Checkpoints, Progress, report_interrupted_run
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS
from lrviz.words import format_count
from lrviz.workspace.pickles import read_checkpoint

_LAST = "last.pt"
# People change these to get the same run past a crash, and the trainer rewrites some of them.
_UNCOMPARED_KEYS = {"model", "resume", "batch", "device", "workers", "cache", "project", "name"}


def describe_checkpoints(tree: Tree) -> Checkpoints:
    """Tell the shared checks how this trainer's checkpoints are named, read and resumed."""
    return Checkpoints(
        patterns=(_LAST, "epoch*.pt"),
        read_progress=read_progress,
        resume=_propose_resume,
        span=tree.place("resume"),
    )


def find_interrupted_run(tree: Tree, output: Path | None, given: Launch) -> Iterator[Problem]:
    """Report a new run with the settings of an unfinished one. `output` is where it is saved."""
    model = tree.root.get("model")
    is_from_last = isinstance(model, str) and os.path.basename(model) == _LAST
    last = Path(model) if is_from_last else _find_newest_run(tree, output)
    if last is None or not os.path.isfile(last) or is_folder_taken(last.parent.parent, given):
        return
    try:
        contents = read_checkpoint(last).contents
    except MalformedError:
        return
    progress = read_progress(contents)
    saved = contents.get("train_args")
    if not (progress and isinstance(saved, dict)):
        return

    typed = tree.root.plain()
    settings = {key: value for key, value in typed.items() if key not in _UNCOMPARED_KEYS}
    if not is_from_last:
        settings = {"epochs": DEFAULTS["epochs"], "model": model, **settings}
    if all(_matches_saved(value, saved[key]) for key, value in settings.items() if key in saved):
        stopped = f"after {format_count(progress.epochs, 'epoch')}, with the same settings"
        remedy = "to resume from there, name it as the model and set resume=True"
        span = tree.place("model" if model else "data")
        relative_path = Path(os.path.relpath(last))
        yield report_interrupted_run(span, relative_path, stopped, remedy, _propose_resume(last))


def _find_newest_run(tree: Tree, output: Path | None) -> Path | None:
    """Return the last.pt of the newest earlier run that has this launch's `name`, if there is one.

    `output` holds the runs' folders. With `exist_ok`, it is the run's folder itself.
    """
    if output is None:
        return None
    if tree.root.get("exist_ok") is True:
        return output / "weights" / _LAST
    name = Path(tree.root.get("name") or "train").name
    numbered = re.compile(re.escape(name) + r"(-?\d+)?")  # train, train2 or train-2
    files = filter(os.path.isfile, output.glob(f"*/weights/{_LAST}"))
    runs = (path for path in files if numbered.fullmatch(path.parent.parent.name))
    return max(runs, key=os.path.getmtime, default=None)


def _matches_saved(typed: object, saved: object) -> bool:
    """Tell whether a typed argument agrees with the one that a checkpoint has saved.

    None agrees with any value. The trainer may have saved a file's name with its whole path.
    """
    if isinstance(typed, str) and isinstance(saved, str) and os.path.isabs(saved):
        return saved == os.path.abspath(typed) or saved.endswith(os.sep + os.path.normpath(typed))
    return typed is None or typed == saved


def read_progress(contents: Mapping[Any, Any]) -> Progress | None:
    """Return the finished epochs of a checkpoint, or None if it cannot be resumed."""
    epoch = contents.get("epoch")
    if type(epoch) is not int or epoch < 0 or contents.get("optimizer") is None:
        return None
    return Progress(epoch + 1)


def _propose_resume(path: Path) -> Proposal:
    return Proposal({"model": os.path.relpath(path), "resume": True})
