"""What a launch of either trainer leaves in its text log and its event file."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lrviz import limits
from lrviz.source import Source
from lrviz.trainers.common.logs import (
    FLOAT32,
    NUMBER,
    LogFile,
    NumberedLine,
    Precision,
    events,
    make_excerpt,
)

RATE = "lr"  # of the first parameter group
BASE_RATE = "base_lr"  # the optimizer's own

LOGGER_LINE = re.compile(r" - \w+ - [A-Z]{4,8} - ")  # the logger's name and the level
_COUNT = r" *(\d{1,15})"
# Its groups: the epoch if there is one, the step, and the steps of that epoch or of the run.
_STEP = re.compile(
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
        """Append a rate and its line number. With an epoch of 0, `step` counts over the run."""
        self.epochs.append(epoch)
        self.steps.append(step)
        self.values.append(value)
        self.lines.append(line)


class LoggedResume(NamedTuple):
    """What was finished in the checkpoint that a launch resumed."""

    epochs: int
    iterations: int


@dataclass
class LaunchRecord:
    """One launch, as its files tell it. It is filled in while they are read."""

    name: str  # of its main file
    config: Source | None = None
    gpus: int | None = None
    resume: LoggedResume | None = None
    finished_counts: dict[str, int] = field(default_factory=dict)  # by "epoch" and "iteration"
    epoch_length: int | None = None
    total_iterations: int | None = None  # where the lines count over the whole run
    series: list[LoggedSeries] = field(default_factory=list)
    is_evaluation: bool = False  # it ran the test loop
    mentions_scaling: bool = False  # as only MMDetection 2's train script does
    inferred: list[str] = field(default_factory=list)  # as the user is told
    other_files: list[str] = field(default_factory=list)


def read_text_log(file: LogFile) -> Iterator[LaunchRecord]:
    """Yield a record of each launch in a text log. Each begins with a dump of its config."""
    record = LaunchRecord(file.name)
    series: dict[tuple[str, Precision], LoggedSeries] = {}
    gpus = None  # logged before the config of its launch
    lines = file.read_lines()
    for number, line in lines:
        if line.rstrip().endswith(" - Config:"):
            if record.config or series:
                yield record
            config, line_after_config = _read_config_dump(file.name, lines)
            number, line = line_after_config
            record = LaunchRecord(file.name, config=config, gpus=gpus)
            series = {}
        position = _STEP.search(line) if "lr: " in line else None
        if position:  # inline, since nearly all lines are of this kind
            epoch, step, steps = position.groups()
            if epoch:
                record.epoch_length = int(steps)
            else:
                record.total_iterations = int(steps)
            for name, rate in _RATES.findall(line, position.end()):
                key = (name, Precision.from_text(rate))
                if key not in series:
                    series[key] = LoggedSeries(file.name, *key)
                    record.series.append(series[key])
                series[key].add(int(epoch or 0), int(step), float(rate), number)
        elif match := _GPUS.match(line):
            gpus = int(match[1])
        else:
            _note_message(record, line)
    yield record


def _note_message(record: LaunchRecord, line: str) -> None:
    """Add to the record what a line says of a resume, a checkpoint, a test or the scaling."""
    if match := _RESUMED.search(line):
        record.resume = LoggedResume(epochs=int(match[1]), iterations=int(match[2]))
    elif match := _SAVED.search(line):
        count, unit = match.groups()
        record.finished_counts[unit] = int(count)
    elif "(test) " in line:
        record.is_evaluation = True
    elif " - Automatic scaling of" in line or " - Training with " in line:
        record.mentions_scaling = True


def _read_config_dump(
    file: str, lines: Iterator[NumberedLine]
) -> tuple[Source | None, NumberedLine]:
    """Take the lines of a dumped config off the iterator, and return it with the line after it.

    The config is None if the log is cut off within it. At the end of the log, that line is empty.
    """
    config_lines: dict[int, str] = {}
    characters_left = limits.PYTHON_CHARACTERS
    for number, line in lines:
        previous = config_lines.get(number - 1)
        follows_blank_line = previous is not None and not previous.strip()
        is_other_output = follows_blank_line and not _PYTHON.match(line)
        if characters_left < 0 or is_other_output or LOGGER_LINE.search(line):
            return make_excerpt(file, config_lines), (number, line)
        config_lines[number] = line
        characters_left -= len(line)
    ends_in_blank_line = config_lines and not config_lines[max(config_lines)].strip()
    config = make_excerpt(file, config_lines) if ends_in_blank_line else None
    return config, (0, "")


def read_event_file(file: LogFile, names_by_tag: Mapping[str, str]) -> Iterator[LoggedSeries]:
    """Yield the rates under each of these TensorBoard tags, named RATE or BASE_RATE as given."""
    for tag, name in names_by_tag.items():
        series = LoggedSeries(file.name, name, FLOAT32)
        for steps, values in events.read_scalars(file, tag):
            series.steps.frombytes(steps.tobytes())
            series.values.frombytes(values.tobytes())
        if series.values:
            series.epochs = array("q", [0]) * len(series.values)  # steps count over the run
            yield series
