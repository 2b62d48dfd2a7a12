"""An output folder: a text log for each launch, and its event file in tensorboard/."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Options, Plan
from lrviz.trainers.common.logs import (
    LogFile,
    LoggedLaunch,
    LogReader,
    config_beside,
    files_in,
    head,
    unpacked,
)
from lrviz.trainers.common.logs.events import is_event_file
from lrviz.trainers.openpcdet.logs.board import Board, paired
from lrviz.trainers.openpcdet.logs.launches import AllRates, History, logged_launch, writer_of
from lrviz.trainers.openpcdet.logs.opening import Opening
from lrviz.trainers.openpcdet.logs.text import PROGRESS, PcdetLog, transcripts
from lrviz.trainers.openpcdet.vocabulary import SECTION
from lrviz.workspace.memory import remembered

_OWN_NAMES = ("train_*.log", "log_train*.txt")
_CAPTURES = ("*.log", "*.txt", "*.out", "*.err")
_EVENTS = ("*tfevents*", "tensorboard/*tfevents*")
_OPENING = re.compile(r"\*Start logging\*|\bcfg\.OPTIMIZATION\.")
_TRAINING = re.compile(r"\sepochs +\d|\*Start training")


def find(path: Path) -> list[Path]:
    """For a file, the trainer's own logs beside it too: they tell what its checkpoint came from."""
    is_folder = path.is_dir()
    is_events = not is_folder and is_event_file(path)
    if not (is_folder or is_events or _is_log(path)):
        if _OPENING.search(head(path)):
            raise LrvizError(f"{path} is the log of an evaluation", "name the training's folder")
        return []
    folder = _run_folder(path if is_folder else path.parent)
    names = _CAPTURES if is_folder or is_events else _OWN_NAMES
    logs = [log for log in files_in(folder, *names) if _is_log(log)]
    events = files_in(folder, *_EVENTS)
    if not logs and (is_folder or is_events):
        events = [each for each in events if Board.of(LogFile(each))]
        if not (events if is_folder else Board.of(LogFile(path))):
            return []
    return list(dict.fromkeys([*logs, *events, *([] if is_folder else [path])]))


def _run_folder(folder: Path) -> Path:
    if folder.resolve().name != "tensorboard":
        return folder
    return folder.parent if folder.name == "tensorboard" else folder / ".."


def _is_log(path: Path) -> bool:
    text = "" if path.name.startswith("log_eval") else head(path)
    if PROGRESS.search(text):
        return True
    return bool(_OPENING.search(text) and (_TRAINING.search(text) or " eval_tag " not in text))


def read(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    events = [file for file in files if is_event_file(file.path)]
    boards = sorted(filter(None, map(Board.of, events)), key=lambda board: board.time or 0)
    logs = _in_order([file for file in files if file not in events])
    if boards and not logs and _config_beside(boards[0].file.name):
        owners = {board: PcdetLog(board.file.name, Opening()) for board in boards}
        logs = list(owners.values())
    else:
        owners = paired(logs, boards)
    launches: dict[PcdetLog, LoggedLaunch] = {}
    for log in logs:
        own = [board for board, owner in owners.items() if owner is log]
        document = log.opening.document
        if document is None and (log.training or own):
            document = _config_beside(log.file)
        launches[log] = logged_launch(log, own, document, options.launch(), launches)
    if strays := [board.file.name for board in boards if board not in owners]:
        # They go first, since they say nothing about where the run stands now.
        lacks = "its config is in the text log of its launch, which is not here"
        rates = AllRates((), [board for board in boards if board not in owners], None)
        unknown = LoggedLaunch(strays[0], None, rates, reached=0, lacks=lacks, also=strays[1:])
        return [unknown, *launches.values()]
    lacks = "the log ends before its config"
    return [*launches.values()] or [LoggedLaunch(files[0].name, None, (), lacks=lacks)]


@remembered
def launches_in(folder: Path) -> History:
    """Read the trainer's own logs in an output folder, as far as they can be read."""
    launches: dict[PcdetLog, LoggedLaunch] = {}
    with suppress(LrvizError, OSError):
        for log in _in_order([LogFile(path) for path in files_in(folder, *_OWN_NAMES)]):
            launches[log] = logged_launch(log, (), log.opening.document, Launch(), launches)
    return launches


def launch_that_saved(
    launches: History, epoch: int, iteration: int
) -> tuple[Plan[Any], Opening] | None:
    """Find the launch that wrote a checkpoint, with the opening of its log."""
    writer = writer_of(epoch, iteration, launches)
    if writer is None:
        return None
    return writer, next(log.opening for log, launch in launches.items() if launch.plan is writer)


def _in_order(files: Sequence[LogFile]) -> list[PcdetLog]:
    """A capture of the console repeats launches that have a log of their own."""
    kept: list[PcdetLog] = []
    for file in sorted(files, key=lambda file: not any(map(unpacked(file.path).match, _OWN_NAMES))):
        places = {log.opening.time: at for at, log in enumerate(kept) if log.opening.time}
        for log in transcripts(file):
            if log.opening.time in places:
                at = places[log.opening.time]
                kept[at] = _with_copy(kept[at], log)
            else:
                kept.append(log)
    return sorted(kept, key=lambda log: log.opening.time or math.inf)


def _with_copy(log: PcdetLog, copy: PcdetLog) -> PcdetLog:
    """Only the console has the rates that tqdm showed."""
    training = log.training
    if copy.training and not (training and training.rates.first is not None):
        finished = copy.training.finished or bool(training and training.finished)
        training = copy.training._replace(finished=finished)
    return replace(log, training=training, also=(*log.also, copy.file))


def _config_beside(file: str) -> Document | None:
    """The trainer copies the config into the output folder, without --set and the options."""
    return config_beside(_run_folder(Path(file).parent), SECTION)


READER = LogReader(find, read)
