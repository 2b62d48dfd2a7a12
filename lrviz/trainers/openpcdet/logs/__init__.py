"""An output folder: a text log for each launch, and its event file in tensorboard/."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Options
from lrviz.trainers.common.events import is_event_file
from lrviz.trainers.common.logs import Launch, LogFile, Reader, files_in, head
from lrviz.trainers.openpcdet.logs.board import Board, paired
from lrviz.trainers.openpcdet.logs.launches import Sequel
from lrviz.trainers.openpcdet.logs.text import Transcript, transcripts
from lrviz.trainers.openpcdet.vocabulary import SECTION
from lrviz.words import count

_OWN_NAMES = ("train_*.log", "log_train*.txt")
_CAPTURES = ("*.log", "*.txt", "*.out", "*.err")
_EVENTS = ("*tfevents*", "tensorboard/*tfevents*")
_OPENING = re.compile(r"\*Start logging\*|\bcfg\.OPTIMIZATION\.")
_TRAINING = re.compile(r"\sepochs +\d|\*Start training| Acc_iter \d|, acc_iter=\d")
_PROGRESS = re.compile(r"Train: .* Acc_iter \d|, acc_iter=\d+, cur_iter=")


def find(path: Path) -> list[Path]:
    """For a file, the trainer's own logs beside it too: they tell what its checkpoint came from."""
    is_folder = path.is_dir()
    is_events = not is_folder and is_event_file(path)
    if not (is_folder or is_events or _is_log(path)):
        if _OPENING.search(text := head(path)) and " eval_tag " in text:
            raise LrvizError(f"{path} is the log of an evaluation", "name the training's folder")
        return []
    folder = path if is_folder else path.parent
    if folder.resolve().name == "tensorboard":
        folder = folder.parent if folder.name == "tensorboard" else folder / ".."
    names = _CAPTURES if is_folder or is_events else _OWN_NAMES
    logs = [log for log in files_in(folder, *names) if _is_log(log)]
    events = files_in(folder, *_EVENTS)
    if not logs and (is_folder or is_events):
        events = [each for each in events if Board.of(LogFile(each))]
        if not (events if is_folder else Board.of(LogFile(path))):
            return []
    return list(dict.fromkeys([*logs, *events, *([] if is_folder else [path])]))


def _is_log(path: Path) -> bool:
    text = "" if path.name.startswith("log_eval") else head(path)
    if _OPENING.search(text):
        return bool(_TRAINING.search(text)) or " eval_tag " not in text
    return bool(_PROGRESS.search(text))


def read(files: Sequence[LogFile], options: Options) -> list[Launch]:
    events = [file for file in files if is_event_file(file.path)]
    boards = [board for board in map(Board.of, events) if board]
    logged = _in_order([file for file in files if file not in events])
    pairs = paired(logged, boards)
    sequel = Sequel(options)
    for transcript in logged:
        document = transcript.document
        if transcript.first and not transcript.options:
            document = document or _config_beside(Path(transcript.file))
        sequel.add(transcript, pairs.get(transcript), document)
    strays = [board for board in boards if board not in pairs.values()]
    if strays and not logged and (document := _config_beside(strays[0].file.path)):
        for board in sorted(strays, key=lambda board: board.time or 0):
            sequel.add(Transcript(board.file.name), board, document)
    elif strays:
        # They go first, since they say nothing about where the run stands now.
        first, *rest = (board.file.name for board in strays)
        lacks = "its config is in the text log of its launch, which is not here"
        lacks += f" (nor those of {count(len(rest), 'more event file')})" * bool(rest)
        return [Launch(first, None, (), reached=0, lacks=lacks, also=rest), *sequel.launches]
    return sequel.launches or [
        Launch(files[0].name, None, (), lacks="the log ends before its config")
    ]


def _in_order(files: Sequence[LogFile]) -> list[Transcript]:
    """A capture of the console repeats launches that have a log of their own."""
    kept: list[Transcript] = []
    for file in sorted(files, key=lambda file: not any(map(file.path.match, _OWN_NAMES))):
        earlier = {each.time: each for each in kept if each.time}
        for transcript in transcripts(file):
            if transcript.time in earlier:
                earlier[transcript.time].copies.append(transcript)
            else:
                kept.append(transcript)
    return sorted(kept, key=lambda each: each.time or math.inf)


def _config_beside(log: Path) -> Document | None:
    """The trainer copies the config into the output folder, without --set and the options."""
    folders = [log.parent, *([log.parent / ".."] * (log.resolve().parent.name == "tensorboard"))]
    configs = [c for folder in folders for c in files_in(folder, "*.yaml") if SECTION in head(c)]
    return read_document(configs[0]) if len(configs) == 1 else None


READER = Reader(find, read)
