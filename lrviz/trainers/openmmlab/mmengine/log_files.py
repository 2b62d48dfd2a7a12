"""What MMEngine writes of a launch: TIMESTAMP/TIMESTAMP.log and TIMESTAMP/vis_data/scalars.json."""

from __future__ import annotations

import json
import os
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lrviz import limits
from lrviz.trainers.common.logs import EXACT, LogFile, Precision, files_in, head

SCALARS, CONFIG, VIS_DATA = "scalars.json", "config.py", "vis_data"
RATE, BASE_RATE = "lr", "base_lr"  # the first parameter group's, and the optimizer's own

_TIMESTAMP = re.compile(r"\d{8}_\d{6}")
_ENTRY = re.compile(r" - mmengine - \S*[A-Z]{4}")
_COUNT = r" *(\d{1,15})"
_STEP = re.compile(rf"(?:Epoch\(train\) *\[{_COUNT}\]|Iter\(train\) *)\[{_COUNT}/{_COUNT}\]")
_RATES = re.compile(r" (base_lr|lr): (-?\d\.?\d*e[-+]\d+)")
_RESUMED = re.compile(rf"resumed epoch:{_COUNT}, iter:{_COUNT}")
_SAVED = re.compile(rf"Saving checkpoint at{_COUNT} (epoch|iteration)s")
_GPUS = re.compile(r" +GPU number: ([1-9]\d{0,5})$")


def find(path: Path) -> list[Path]:
    folder = launch_folder(path if path.is_dir() else path.parent)
    own = _launch_files(folder)
    if not path.is_dir():
        if _is_scalars(path) and path not in own:  # TIMESTAMP.json, a copy of scalars.json
            return [path if file.name == SCALARS else file for file in own] or [path]
        if path not in own or sum(map(is_log, own)) > 1:
            return [path] * _is_text_log(path)
    has_trained = len(own) > 1 or any("(train)" in head(file) for file in own)
    if has_trained and _TIMESTAMP.fullmatch(folder.name):
        return _work_files(folder.parent)  # the other launches show what its checkpoint holds
    return own or _work_files(folder)


def launch_folder(folder: Path) -> Path:
    return folder.parent if folder.name == VIS_DATA else folder


def _work_files(work_dir: Path) -> list[Path]:
    launches = sorted(each for each in work_dir.glob("*_*") if _TIMESTAMP.fullmatch(each.name))
    return [file for launch in launches for file in _launch_files(launch)]


def _launch_files(folder: Path) -> list[Path]:
    logs = [path for path in files_in(folder, "*.log") if _is_text_log(path)]
    scalars = [p for p in files_in(folder, SCALARS, f"{VIS_DATA}/{SCALARS}") if _is_scalars(p)][:1]
    configs = [path.with_name(CONFIG) for path in scalars if not logs]
    return [*logs, *scalars, *filter(os.path.isfile, configs)]


def is_log(path: Path) -> bool:
    return path.suffix not in (".json", ".py")


def _is_text_log(path: Path) -> bool:
    text = head(path) if is_log(path) else ""
    return bool(_ENTRY.search(text) and ("Config:" in text or "(train)" in text))


def _is_scalars(path: Path) -> bool:
    return path.suffix == ".json" and bool(re.match(r'\{.*"data_time".*"step": \d', head(path)))


@dataclass
class Series:
    """One rate of one file. A step counts from 1: within its epoch, or else within the run."""

    file: str
    precision: Precision
    epochs: array[int] = field(default_factory=lambda: array("q"))  # from 1; 0 where none is given
    steps: array[int] = field(default_factory=lambda: array("q"))
    values: array[float] = field(default_factory=lambda: array("d"))
    lines: array[int] = field(default_factory=lambda: array("q"))

    def add(self, epoch: int, step: int, value: float, line: int) -> None:
        self.epochs.append(epoch)
        self.steps.append(step)
        self.values.append(value)
        self.lines.append(line)


@dataclass
class Record:
    """One launch, as its files tell it."""

    name: str
    config: dict[int, str] = field(default_factory=dict)  # by line number
    gpus: int | None = None
    resumed: tuple[int, int] | None = None  # the checkpoint's epochs and iterations
    saved: dict[str, int] = field(default_factory=dict)  # its last checkpoint, by unit
    length: int | None = None  # of an epoch
    total: int | None = None  # where the lines count the run's iterations
    series: list[tuple[str, Series]] = field(default_factory=list)  # by RATE or BASE_RATE
    notes: list[str] = field(default_factory=list)
    also: list[str] = field(default_factory=list)


def read_log(file: LogFile) -> Iterator[Record]:
    """Captured output can hold several launches."""
    record, series = Record(file.name), dict[str, Series]()
    dumped = -1  # characters of the config so far; negative outside it
    for number, line in file.lines():
        if dumped >= 0 and line.strip() and not _ENTRY.search(line):
            dumped += len(line)
            if dumped <= limits.PYTHON_CHARACTERS:
                record.config[number] = line
            continue
        dumped = -1
        if "(train)" in line and (step := _STEP.search(line)):
            if step[1]:
                record.length = int(step[3])
            else:
                record.total = int(step[3])
            for name, value in _RATES.findall(line, step.end()):
                if name not in series:
                    series[name] = Series(file.name, Precision.shown_by(value))
                    record.series.append((name, series[name]))
                series[name].add(int(step[1] or 0), int(step[2]), float(value), number)
        elif line.startswith("System environment:") and (record.config or series):
            yield record
            record, series = Record(file.name), {}
        elif line.endswith(" - Config:") and not record.config:
            dumped = 0
        elif gpus := _GPUS.match(line):
            record.gpus = int(gpus[1])
        elif resumed := _RESUMED.search(line):
            record.resumed = int(resumed[1]), int(resumed[2])
        elif saved := _SAVED.search(line):
            record.saved[saved[2]] = int(saved[1])
    yield record


def _scalars(file: LogFile) -> Iterator[tuple[int, int, int, dict[str, float]]]:
    """The line number, epoch, step and rates of each line that has any."""
    for number, line in file.lines():
        try:
            values = json.loads(line)
            logged = ((n, values.get(n, values.get(f"train/{n}"))) for n in (BASE_RATE, RATE))
            rates = {name: float(value) for name, value in logged if value is not None}
            epoch, step = int(values.get("epoch", 0)), int(values["step"])
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            continue  # a line that was cut short, or another program's
        if rates and 0 < step <= limits.ITERATIONS:
            yield number, epoch, step, rates


def read_scalars(file: LogFile, record: Record) -> None:
    """Adds to the record; the length of an epoch too, if it lacks one and the steps show it."""
    series = {name: Series(file.name, EXACT) for name in (BASE_RATE, RATE)}
    firsts: dict[int, int] = {}  # each epoch's first logged step
    last = 0
    for number, epoch, step, rates in _scalars(file):
        # A notebook's later launches go on writing to the first one's file.
        if step <= last:
            record.notes.append(f"{SCALARS} goes on with another launch's rates from line {number}")
            break
        last = step
        firsts.setdefault(epoch, step)
        for name, value in rates.items():
            series[name].add(0, step, value, number)
    record.series += [(name, each) for name, each in series.items() if each.values]
    gaps = [firsts[epoch + 1] - step for epoch, step in firsts.items() if epoch + 1 in firsts]
    if gaps and gaps[-1] > 0:
        record.length = record.length or gaps[-1]
