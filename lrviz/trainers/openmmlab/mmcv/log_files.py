"""What mmcv writes of a launch into its work_dir: TIMESTAMP.log and TIMESTAMP.log.json."""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lrviz import limits
from lrviz.source import Source
from lrviz.trainers.common.logs import LogFile, Precision, excerpt, files_in, head
from lrviz.trainers.openmmlab.mmcv.surroundings import MMDET, MMROTATE

JSON = ".json"
_ENTRY = re.compile(r"\d\d:\d\d:\d\d,\d{3} - \w+ - [A-Z]{4,8} - ")
_COUNT = r"(\d{1,15})"
_STEP = re.compile(
    rf"(?:Epoch \[{_COUNT}\]|Iter )\[{_COUNT}/{_COUNT}\]\s+lr: (-?\d\.\d+e[-+]\d+|nan|inf)"
)
_RESUMED = re.compile(rf" - resumed (?:from epoch:|epoch) {_COUNT}, iter {_COUNT}")
_SAVED = re.compile(rf" - Saving checkpoint at {_COUNT} (?:epoch|iteration)s")
_JSON_SIGN = re.compile(r'"config": ".*\\nlr_config = |^\{"mode": "train", "epoch": ', re.MULTILINE)


def find(path: Path) -> list[Path]:
    if not path.is_dir() and not _is_ours(path):
        return []
    # The launches before a named one show what its checkpoint holds.
    beside = files_in(path if path.is_dir() else path.parent, "*.log", "*.log.json")
    is_dated = path.is_dir() or re.match(r"\d{8}_\d{6}\.log", path.name)
    name = path.name.removesuffix(JSON)
    own = (each for each in beside if is_dated or each.name.removesuffix(JSON) == name)
    return [each for each in own if _is_ours(each)] or [path] * path.is_file()


def _is_ours(path: Path) -> bool:
    text = head(path)
    if path.suffix == JSON:
        return text.startswith("{") and bool(_JSON_SIGN.search(text))
    is_training = _STEP.search(text) or re.search(r"^lr_config = ", text, re.MULTILINE)
    return bool(is_training and _ENTRY.search(text))


@dataclass
class Record:
    """One launch, as one file tells it. A step counts from 1, within its epoch if it has one."""

    name: str
    precision: Precision
    config: Source | None = None
    length: int | None = None  # of an epoch
    resumed: tuple[int, int] | None = None  # the epochs and iterations that it goes on from
    done: int = 0  # as far as it is known to have got, in the runner's unit
    script: str | None = None
    points: array[int] = field(default_factory=lambda: array("q"))  # epoch, step, line of each
    values: array[float] = field(default_factory=lambda: array("d"))

    def add(self, epoch: int, step: int, value: float, line: int) -> None:
        self.points.extend((epoch, step, line))
        self.values.append(value)


def read_text(file: LogFile) -> Iterator[Record]:
    """Captured output can hold several launches."""
    record, dump, room = Record(file.name, Precision(digits=4)), dict[int, str](), 0
    for number, line in file.lines():
        if room > 0 and line.strip() and not _ENTRY.search(line):
            dump[number], room = line, room - len(line)
            continue
        if dump and record.config is None:
            record.config = excerpt(file.name, dump)
        room = 0
        if "lr: " in line and (step := _STEP.search(line)):
            record.add(int(step[1] or 0), int(step[2]), float(step[4]), number)
            record.length = int(step[3]) if step[1] else None
        elif line.rstrip().endswith(" - Config:"):
            if record.config:
                yield record
                record = Record(file.name, record.precision)
            dump, room, record.script = {}, limits.PYTHON_CHARACTERS, MMROTATE
        elif " - Automatic scaling of" in line or " - Training with " in line:
            record.script = MMDET  # only its train script speaks of the scaling
        elif resumed := _RESUMED.search(line):
            record.resumed = int(resumed[1]), int(resumed[2])
        elif saved := _SAVED.search(line):
            record.done = int(saved[1])
    yield record


def read_json(file: LogFile) -> Record:
    record = Record(file.name, Precision(decimals=5))
    for number, line in file.lines():
        try:
            row = json.loads(line)
            if isinstance(row.get("config"), str):
                record.config = Source(f"the config in {file.name}", row["config"])
                if "iter" in row:  # a resumed launch writes the checkpoint's header as its own
                    record.resumed = _count(row["epoch"]), _count(row["iter"])
            elif row["mode"] == "train":
                record.add(_count(row["epoch"]), _count(row["iter"]), float(row["lr"]), number)
            elif row["mode"] == "val":  # that follows the epoch's end
                record.done = _count(row["epoch"])
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            continue  # a line that was cut short, or another program's
    return record


def _count(value: float) -> int:
    if not 0 <= value < limits.ITERATIONS:
        raise ValueError(value)
    return int(value)
