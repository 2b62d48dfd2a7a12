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
    files_in,
    head,
    unpacked,
)
from lrviz.trainers.common.logs.events import scalars
from lrviz.trainers.openmmlab.logs.records import (
    ENTRY,
    RATE,
    LoggedSeries,
    Record,
    read_events,
    read_text,
)

_JSON = ".json"
_BOARD, _EVENTS, _RATE_TAG = "tf_logs", "*tfevents*", "learning_rate"
_STEP = re.compile(r"(Epoch \[\d+\]|Iter )\[\d+/\d+\]\s+lr: ")
_CONFIG = re.compile(r"^lr_config = ", re.MULTILINE)
_JSON_SIGN = re.compile(r'"config": ".*\\nlr_config = |^\{"mode": "train", "epoch": ', re.MULTILINE)


def find(path: Path) -> list[Path]:
    """The text logs of a work_dir or, if there are none, its event files."""
    if not path.is_dir() and not _is_ours(path):
        return []
    folder = path if path.is_dir() else path.parent
    # The launches before a named one show what its checkpoint holds.
    is_dated = path.is_dir() or re.match(r"\d{8}_\d{6}\.log", path.name)
    beside = files_in(folder, "*.log", "*.log.json") if not _is_events(path) else []
    own = [each for each in beside if is_dated or _launch_name(each) == _launch_name(path)]
    others = files_in(path, _EVENTS, f"{_BOARD}/{_EVENTS}") if path.is_dir() else [path]
    return list(filter(_is_ours, own)) or list(filter(_is_ours, others))


def _is_events(path: Path) -> bool:
    return path.match(_EVENTS)


def saved_config(path: Path) -> Source | None:
    """The script writes it into the work_dir. Beside pasted lines, it is the only one there."""
    folder = path.parent.parent if path.parent.name == _BOARD else path.parent
    configs = [each for each in files_in(folder, "*.py") if _CONFIG.search(head(each))]
    return read_source(configs[0]) if len(configs) == 1 else None


def _launch_name(path: Path) -> str:
    return unpacked(path).name.removesuffix(_JSON)


def is_json(path: Path) -> bool:
    return unpacked(path).suffix == _JSON


def _is_ours(path: Path) -> bool:
    if _is_events(path):
        return bool(saved_config(path) and next(scalars(LogFile(path), _RATE_TAG), None))
    text = head(path)
    if is_json(path):
        return text.startswith("{") and bool(_JSON_SIGN.search(text))
    return bool(_STEP.search(text) or (_CONFIG.search(text) and ENTRY.search(text)))


def read_records(files: Sequence[LogFile]) -> Iterator[Record]:
    """A .log has all that its .log.json has, and finer rates, so that is read only when alone."""
    for file in files:
        name = _launch_name(file.path)
        twins = [each.name for each in files if each != file and _launch_name(each.path) == name]
        if _is_events(file.path):
            yield Record(file.name, series=list(read_events(file, {_RATE_TAG: RATE})))
        elif not is_json(file.path):
            yield from (replace(record, also=twins) for record in read_text(file))
        elif not twins:
            yield _read_json(file)


def _read_json(file: LogFile) -> Record:
    series = LoggedSeries(file.name, RATE, Precision(decimals=5))
    record = Record(file.name, series=[series])
    for number, line in file.lines():
        # A line may have been cut short, or be another program's.
        with suppress(
            ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError
        ):
            row = json.loads(line)
            if isinstance(row.get("config"), str):
                record.config = Source(f"the config in {file.name}", row["config"])
                if "iter" in row:  # a resumed launch writes the checkpoint's header as its own
                    record.resumed = _count(row["epoch"]), _count(row["iter"])
            elif row["mode"] == "train":
                series.add(_count(row["epoch"]), _count(row["iter"]), float(row["lr"]), number)
            elif row["mode"] == "val":  # that follows the epoch's end
                record.reached["epoch"] = _count(row["epoch"])
    return record


def _count(value: float) -> int:
    if not 0 <= value < limits.ITERATIONS:
        raise ValueError(value)
    return int(value)
