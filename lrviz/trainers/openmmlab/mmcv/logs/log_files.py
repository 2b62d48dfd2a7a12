"""What mmcv writes into a work_dir: TIMESTAMP.log, TIMESTAMP.log.json and tf_logs/."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lrviz import limits
from lrviz.config import read_source
from lrviz.source import Source
from lrviz.trainers.common.logs import (
    LogFile,
    Precision,
    list_files,
    read_head,
    strip_gzip_suffix,
)
from lrviz.trainers.common.logs.events import read_scalars
from lrviz.trainers.openmmlab.logs.records import (
    LOGGER_LINE,
    RATE,
    LaunchRecord,
    LoggedResume,
    LoggedSeries,
    read_event_file,
    read_text_log,
)

_JSON = ".json"
_JSON_PRECISION = Precision(decimals=5)
_EVENTS_FOLDER = "tf_logs"
_EVENTS_PATTERN = "*tfevents*"
_RATE_TAG = "learning_rate"
_DATED_NAME = re.compile(r"\d{8}_\d{6}\.log")
_PROGRESS_LINE = re.compile(r"(Epoch \[\d+\]|Iter )\[\d+/\d+\]\s+lr: ")
_CONFIG_LINE = re.compile(r"^lr_config = ", re.MULTILINE)
_JSON_LINE = re.compile(r'"config": ".*\\nlr_config = |^\{"mode": "train", "epoch": ', re.MULTILINE)


def find_files(path: Path) -> list[Path]:
    """List the text logs of the run at a work_dir or a file or, if it has none, its event files.

    Return [] if the path is not of an mmcv run.
    """
    if path.is_dir():
        text_logs = list_files(path, "*.log", "*.log.json")
        if mmcv_logs := list(filter(_is_mmcv_file, text_logs)):
            return mmcv_logs
        event_files = list_files(path, _EVENTS_PATTERN, f"{_EVENTS_FOLDER}/{_EVENTS_PATTERN}")
        return list(filter(_is_mmcv_file, event_files))
    if not _is_mmcv_file(path):
        return []
    if _is_event_file(path):
        return [path]
    text_logs = list_files(path.parent, "*.log", "*.log.json")
    # A log with the trainer's dated name may resume an earlier launch, whose log is then needed
    # too. A renamed log is read only with its own .log.json.
    if not _DATED_NAME.match(path.name):
        text_logs = [log for log in text_logs if _name_launch(log) == _name_launch(path)]
    return list(filter(_is_mmcv_file, text_logs)) or [path]


def _is_event_file(path: Path) -> bool:
    return path.match(_EVENTS_PATTERN)


def read_saved_config(log: Path) -> Source | None:
    """Read the config in the work_dir of a log or event file. None unless there is just one."""
    work_dir = log.parent.parent if log.parent.name == _EVENTS_FOLDER else log.parent
    scripts = list_files(work_dir, "*.py")
    configs = [script for script in scripts if _CONFIG_LINE.search(read_head(script))]
    return read_source(configs[0]) if len(configs) == 1 else None


def _name_launch(path: Path) -> str:
    """Return the name that X.log, X.log.json and their gzipped copies share: "X.log"."""
    return strip_gzip_suffix(path).name.removesuffix(_JSON)


def is_json(path: Path) -> bool:
    return strip_gzip_suffix(path).suffix == _JSON


def _is_mmcv_file(path: Path) -> bool:
    """Tell whether a file is mmcv's text log, its JSON log, or its event file beside a config."""
    if _is_event_file(path):
        return bool(read_saved_config(path) and next(read_scalars(LogFile(path), _RATE_TAG), None))
    text = read_head(path)
    if is_json(path):
        return text.startswith("{") and bool(_JSON_LINE.search(text))
    if _PROGRESS_LINE.search(text):
        return True
    return bool(_CONFIG_LINE.search(text) and LOGGER_LINE.search(text))


def read_records(files: Sequence[LogFile]) -> Iterator[LaunchRecord]:
    """Yield a record of each launch in the files.

    A .log has all that its .log.json has, and finer rates, so the JSON is read only when alone.
    """
    for file in files:
        launch_name = _name_launch(file.path)
        other_files = [
            other.name
            for other in files
            if other != file and _name_launch(other.path) == launch_name
        ]
        if _is_event_file(file.path):
            yield LaunchRecord(file.name, series=list(read_event_file(file, {_RATE_TAG: RATE})))
        elif not is_json(file.path):
            for record in read_text_log(file):
                yield replace(record, other_files=other_files)
        elif not other_files:
            yield _read_json_log(file)


def _read_json_log(file: LogFile) -> LaunchRecord:
    """Read a .log.json, which has a header with the config and then one object on each line."""
    series = LoggedSeries(file.name, RATE, _JSON_PRECISION)
    record = LaunchRecord(file.name, series=[series])
    for number, line in file.read_lines():
        # A line may have been cut short, or be another program's.
        with suppress(
            ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError
        ):
            row = json.loads(line)
            if isinstance(row.get("config"), str):
                record.config = Source(f"the config in {file.name}", row["config"])
                if "iter" in row:  # a resumed launch writes the checkpoint's header as its own
                    record.resume = LoggedResume(
                        epochs=_check_count(row["epoch"]), iterations=_check_count(row["iter"])
                    )
            elif row["mode"] == "train":
                epoch = _check_count(row["epoch"])
                series.add(epoch, _check_count(row["iter"]), float(row["lr"]), number)
            elif row["mode"] == "val":  # that follows the epoch's end
                record.finished_counts["epoch"] = _check_count(row["epoch"])
    return record


def _check_count(value: float) -> int:
    """Return a logged epoch or iteration as an integer. Raises ValueError if it is out of range."""
    if not 0 <= value < limits.ITERATIONS:
        raise ValueError(value)
    return int(value)
