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
    list_files,
    read_head,
    read_lone_config,
    strip_gzip_suffix,
)
from lrviz.trainers.common.logs.events import is_event_file
from lrviz.trainers.openpcdet.logs.event_files import EventFile, pair_with_launches
from lrviz.trainers.openpcdet.logs.launches import (
    AllRates,
    History,
    find_checkpoint_writer,
    make_launch,
)
from lrviz.trainers.openpcdet.logs.opening import Opening
from lrviz.trainers.openpcdet.logs.text import PROGRESS_LINE, PcdetLog, read_logs
from lrviz.trainers.openpcdet.vocabulary import SECTION
from lrviz.workspace.memory import remember

_TRAINER_LOG_NAMES = ("train_*.log", "log_train*.txt")
_ANY_LOG_NAMES = ("*.log", "*.txt", "*.out", "*.err")  # also of a capture of the console
_EVENT_FILE_NAMES = ("*tfevents*", "tensorboard/*tfevents*")
_OPENING = re.compile(r"\*Start logging\*|\bcfg\.OPTIMIZATION\.")  # of train.py or test.py
_TRAINING = re.compile(r"\sepochs +\d|\*Start training")


def find_files(path: Path) -> list[Path]:
    """List the text logs and event files of the run at a folder or a file. [] if there is none.

    A named file comes with the logs beside it, which tell what its checkpoint came from.
    """
    if path.is_dir():
        return _list_run_files(_get_run_folder(path))
    folder = _get_run_folder(path.parent)
    if is_event_file(path):
        has_logs = any(map(_is_training_log, list_files(folder, *_ANY_LOG_NAMES)))
        if not (has_logs or EventFile.read(LogFile(path))):
            return []
        files = _list_run_files(folder)
    elif _is_training_log(path):
        logs = filter(_is_training_log, list_files(folder, *_TRAINER_LOG_NAMES))
        files = [*logs, *list_files(folder, *_EVENT_FILE_NAMES)]
    elif _OPENING.search(read_head(path)):
        raise LrvizError(f"{path} is the log of an evaluation", "name the training's folder")
    else:
        return []
    return list(dict.fromkeys([*files, path]))


def _list_run_files(folder: Path) -> list[Path]:
    """List the training logs in an output folder, and then its event files."""
    logs = list(filter(_is_training_log, list_files(folder, *_ANY_LOG_NAMES)))
    event_files = list_files(folder, *_EVENT_FILE_NAMES)
    if not logs:  # so only OpenPCDet's tag for the rate can show that they are this trainer's
        event_files = [path for path in event_files if EventFile.read(LogFile(path))]
    return list(dict.fromkeys([*logs, *event_files]))


def _get_run_folder(folder: Path) -> Path:
    """Return the folder itself, or its parent if it is a run's tensorboard/."""
    if folder.resolve().name != "tensorboard":
        return folder
    # A path such as "." does not show its name, nor its parent.
    return folder.parent if folder.name == "tensorboard" else folder / ".."


def _is_training_log(path: Path) -> bool:
    """Tell whether a file starts like the log of train.py, and not like that of test.py."""
    if path.name.startswith("log_eval"):
        return False
    text = read_head(path)
    if PROGRESS_LINE.search(text):
        return True
    if not _OPENING.search(text):
        return False
    return bool(_TRAINING.search(text)) or " eval_tag " not in text


def read_launches(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    """Read a run's logs and event files as launches, oldest first. `options` fill their gaps."""
    binary_files = [file for file in files if is_event_file(file.path)]
    event_files = list(filter(None, map(EventFile.read, binary_files)))
    event_files.sort(key=lambda event_file: event_file.time or 0)
    logs = _read_text_logs([file for file in files if file not in binary_files])
    if event_files and not logs and _read_copied_config(event_files[0].file.name):
        # With the config at hand, each event file can stand for a launch.
        owners = {events: PcdetLog(events.file.name, Opening()) for events in event_files}
        logs = list(owners.values())
    else:
        owners = pair_with_launches(logs, event_files)
    history: dict[PcdetLog, LoggedLaunch] = {}
    for log in logs:
        its_event_files = [events for events, owner in owners.items() if owner is log]
        document = log.opening.document
        if document is None and (log.training or its_event_files):
            document = _read_copied_config(log.file)
        history[log] = make_launch(log, its_event_files, document, options.launch(), history)
    launches = list(history.values())
    if unpaired := [events for events in event_files if events not in owners]:
        # They go first, since they say nothing about where the run stands now.
        launches.insert(0, _make_launch_without_log(unpaired))
    if not launches:
        return [
            LoggedLaunch(
                files[0].name, plan=None, missing_rates_reason="the log ends before its config"
            )
        ]
    return launches


def _make_launch_without_log(event_files: Sequence[EventFile]) -> LoggedLaunch:
    """Make one launch of the event files that no text log belongs to. It cannot be simulated."""
    first_name, *other_names = (event_file.file.name for event_file in event_files)
    return LoggedLaunch(
        name=first_name,
        plan=None,
        rates=AllRates(printed=(), event_files=event_files, schedule=None),
        other_files=other_names,
        last_iteration=0,  # any number marks it as having trained
        missing_rates_reason="its config is in the text log of its launch, which is not here",
    )


@remember
def read_history(folder: Path) -> History:
    """Read the trainer's own logs in an output folder, as far as they can be read."""
    history: dict[PcdetLog, LoggedLaunch] = {}
    with suppress(LrvizError, OSError):
        files = [LogFile(path) for path in list_files(folder, *_TRAINER_LOG_NAMES)]
        for log in _read_text_logs(files):
            history[log] = make_launch(log, (), log.opening.document, Launch(), history)
    return history


def find_launch_that_saved(
    launches: History, epoch: int, iteration: int
) -> tuple[Plan[Any], Opening] | None:
    """Find the launch that wrote a checkpoint after so many epochs and iterations.

    Return its plan and the opening of its log, or None if no launch can have written it.
    """
    writer = find_checkpoint_writer(epoch, iteration, launches)
    if writer is None:
        return None
    return writer, next(log.opening for log, launch in launches.items() if launch.plan is writer)


def _read_text_logs(files: Sequence[LogFile]) -> list[PcdetLog]:
    """Read the launches in these files, in order of time.

    A capture of the console repeats launches that have a log of their own. The two are merged.
    """
    logs: list[PcdetLog] = []
    for file in sorted(files, key=_is_console_capture):  # the trainer's own logs first
        index_by_time = {log.opening.time: index for index, log in enumerate(logs)}
        for log in read_logs(file):
            if log.opening.time and log.opening.time in index_by_time:
                index = index_by_time[log.opening.time]
                logs[index] = _merge_copy(logs[index], log)
            else:
                logs.append(log)
    return sorted(logs, key=lambda log: log.opening.time or math.inf)


def _is_console_capture(file: LogFile) -> bool:
    """Tell whether a log has another name than the trainer gives to its own."""
    return not any(map(strip_gzip_suffix(file.path).match, _TRAINER_LOG_NAMES))


def _merge_copy(log: PcdetLog, copy: PcdetLog) -> PcdetLog:
    """Merge a second log of the same launch into `log`, taking its rates if `log` has none.

    Only a capture of the console has the rates that tqdm showed.
    """
    training = log.training
    has_rates = training is not None and training.rates.first_iteration is not None
    if copy.training and not has_rates:
        is_finished = copy.training.is_finished or (training is not None and training.is_finished)
        training = copy.training._replace(is_finished=is_finished)
    return replace(log, training=training, other_files=(*log.other_files, copy.file))


def _read_copied_config(log_file: str) -> Document | None:
    """Read the config that the trainer copied into the output folder of a log, if it is there.

    The copy lacks what --set and the options changed.
    """
    return read_lone_config(_get_run_folder(Path(log_file).parent), SECTION)


READER = LogReader(find_files, read_launches)
