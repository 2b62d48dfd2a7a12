"""What a launch of either trainer leaves in its text log and its event file."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from lrviz import limits
from lrviz.source import Source
from lrviz.trainers.common.logs import FLOAT32, NUMBER, LogFile, Precision, events, excerpt

RATE, BASE_RATE = "lr", "base_lr"  # the first parameter group's, and the optimizer's own

ENTRY = re.compile(r" - \w+ - [A-Z]{4,8} - ")
_COUNT = r" *(\d{1,15})"
STEP = re.compile(
    rf"(?:Epoch(?:\(train\))? *\[{_COUNT}\]|Iter(?:\(train\))? *)\[{_COUNT}/{_COUNT}\]"
)
_RATES = re.compile(rf"\s(base_lr|lr): ({NUMBER})(?![^\s,])")
_RESUMED = re.compile(rf" - resumed (?:from )?epoch:?{_COUNT}, iter:?{_COUNT}")
_SAVED = re.compile(rf" - Saving checkpoint at{_COUNT} (epoch|iteration)s")
_PYTHON = re.compile(r"$|[\s#)\]}]|\w+ *=|import |from ")  # after a blank line in a config
_GPUS = re.compile(r" +GPU number: ([1-9]\d{0,5})$")


@dataclass
class LoggedSeries:
    """One rate of one file. A step counts from 1: within its epoch, or else within the run."""

    file: str
    name: str
    precision: Precision
    epochs: array[int] = field(default_factory=lambda: array("q"))  # from 1; 0 where none is given
    steps: array[int] = field(default_factory=lambda: array("q"))
    values: array[float] = field(default_factory=lambda: array("d"))
    lines: array[int] = field(default_factory=lambda: array("q"))  # none in an event file

    def add(self, epoch: int, step: int, value: float, line: int) -> None:
        self.epochs.append(epoch)
        self.steps.append(step)
        self.values.append(value)
        self.lines.append(line)


@dataclass
class Record:
    """One launch, as its files tell it."""

    name: str
    config: Source | None = None
    gpus: int | None = None
    resumed: tuple[int, int] | None = None  # the checkpoint's epochs and iterations
    reached: dict[str, int] = field(default_factory=dict)  # finished, by "epoch" and "iteration"
    length: int | None = None  # of an epoch
    total: int | None = None  # where the lines count the run's iterations
    series: list[LoggedSeries] = field(default_factory=list)
    evaluates: bool = False  # it ran the test loop
    mentions_scaling: bool = False  # as only MMDetection 2's train script does
    notes: list[str] = field(default_factory=list)
    also: list[str] = field(default_factory=list)  # its other files


def read_text(file: LogFile) -> Iterator[Record]:
    """Captured output can hold several launches. Each begins with a dump of its config."""
    record, series = Record(file.name), dict[tuple[str, Precision], LoggedSeries]()
    lines, gpus = file.lines(), None
    for number, line in lines:
        if line.rstrip().endswith(" - Config:"):
            if record.config or series:
                yield record
            config, (number, line) = _dump(file.name, lines)
            record, series = Record(file.name, config, gpus), {}
        if "lr: " in line and (step := STEP.search(line)):
            if step[1]:
                record.length = int(step[3])
            else:
                record.total = int(step[3])
            for name, value in _RATES.findall(line, step.end()):
                key = name, Precision.shown_by(value)
                if key not in series:
                    series[key] = LoggedSeries(file.name, *key)
                    record.series.append(series[key])
                series[key].add(int(step[1] or 0), int(step[2]), float(value), number)
        elif found := _GPUS.match(line):
            gpus = int(found[1])
        elif found := _RESUMED.search(line):
            record.resumed = int(found[1]), int(found[2])
        elif found := _SAVED.search(line):
            record.reached[found[2]] = int(found[1])
        elif "(test) " in line:
            record.evaluates = True
        elif " - Automatic scaling of" in line or " - Training with " in line:
            record.mentions_scaling = True
    yield record


def _dump(name: str, lines: Iterator[tuple[int, str]]) -> tuple[Source | None, tuple[int, str]]:
    """The config that comes next, and the line that ends it. None if the log is cut off in it."""
    dump, room = dict[int, str](), limits.PYTHON_CHARACTERS
    for number, line in lines:
        is_other = not dump.get(number - 1, "x").strip() and not _PYTHON.match(line)
        if room < 0 or is_other or ENTRY.search(line):
            return excerpt(name, dump), (number, line)
        dump[number], room = line, room - len(line)
    is_whole = dump and not dump[max(dump)].strip()
    return excerpt(name, dump) if is_whole else None, (0, "")


def read_events(file: LogFile, names: Mapping[str, str]) -> Iterator[LoggedSeries]:
    """`names` has RATE or BASE_RATE for each of the file's tags."""
    for tag, name in names.items():
        series = LoggedSeries(file.name, name, FLOAT32)
        for steps, values in events.scalars(file, tag):
            series.steps.frombytes(steps.tobytes())
            series.values.frombytes(values.tobytes())
        if series.values:
            series.epochs = array("q", [0]) * len(series.values)
            yield series
