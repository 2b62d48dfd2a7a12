"""A work_dir's TIMESTAMP.log and TIMESTAMP.log.json files as launches, for `verify`."""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lrviz import limits
from lrviz.config import Document
from lrviz.config.python import read_python
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.trainers.common import History, Options
from lrviz.trainers.common.logs import (
    Launch,
    LogFile,
    Precision,
    Rates,
    Reader,
    excerpt,
    files_in,
    head,
)
from lrviz.trainers.openmmlab.mmcv import TRAINER
from lrviz.trainers.openmmlab.mmcv.length import LOADED, read_batch
from lrviz.trainers.openmmlab.mmcv.run import MMCVRun
from lrviz.trainers.openmmlab.mmcv.surroundings import MMDET, MMROTATE
from lrviz.words import count

_JSON = ".json"
_ENTRY = re.compile(r"\d\d:\d\d:\d\d,\d{3} - \w+ - [A-Z]{4,8} - ")
_COUNT = r"(\d{1,15})"
_STEP = re.compile(
    rf"(?:Epoch \[{_COUNT}\]|Iter )\[{_COUNT}/{_COUNT}\]\s+lr: (-?\d\.\d+e[-+]\d+|nan|inf)"
)
_RESUMED = re.compile(rf" - resumed (?:from epoch:|epoch) {_COUNT}, iter {_COUNT}")
_SAVED = re.compile(rf" - Saving checkpoint at {_COUNT} (?:epoch|iteration)s")
_JSON_START = re.compile(r'\{"(env_info|config)": |\{"mode": "train", "epoch": ')
_LOG_INTERVAL = 50


def find(path: Path) -> list[Path]:
    if not path.is_dir() and not _is_ours(path):
        return []
    # The launches before a named one show what its checkpoint holds.
    beside = files_in(path if path.is_dir() else path.parent, "*.log", "*.log.json")
    is_dated = path.is_dir() or re.match(r"\d{8}_\d{6}\.log", path.name)
    name = path.name.removesuffix(_JSON)
    own = (each for each in beside if is_dated or each.name.removesuffix(_JSON) == name)
    return [each for each in own if _is_ours(each)] or [path] * path.is_file()


def _is_ours(path: Path) -> bool:
    text = head(path)
    if path.suffix == _JSON:
        return bool(_JSON_START.match(text))
    is_training = _STEP.search(text) or re.search(r"^lr_config = ", text, re.MULTILINE)
    return bool(is_training and _ENTRY.search(text))


@dataclass
class _Record:
    """One launch, as one file tells it. A step counts from 1, within its epoch if it has one."""

    name: str
    precision: Precision
    config: Source | None = None
    length: int | None = None  # of an epoch
    resumed: tuple[int, int] | None = None  # the epochs and iterations that it goes on from
    saved: int = 0  # its last checkpoint, in the runner's unit
    script: str | None = None
    points: array[int] = field(default_factory=lambda: array("q"))  # epoch, step, line of each
    values: array[float] = field(default_factory=lambda: array("d"))

    def add(self, epoch: int, step: int, value: float, line: int) -> None:
        self.points.extend((epoch, step, line))
        self.values.append(value)


def _read_text(file: LogFile) -> Iterator[_Record]:
    """Captured output can hold several launches."""
    record, dump, room = _Record(file.name, Precision(digits=4)), dict[int, str](), 0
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
                record = _Record(file.name, record.precision)
            dump, room, record.script = {}, limits.PYTHON_CHARACTERS, MMROTATE
        elif " - Automatic scaling of" in line or " - Training with " in line:
            record.script = MMDET  # only its train script speaks of the scaling
        elif resumed := _RESUMED.search(line):
            record.resumed = int(resumed[1]), int(resumed[2])
        elif saved := _SAVED.search(line):
            record.saved = int(saved[1])
    yield record


def _read_json(file: LogFile) -> _Record:
    record = _Record(file.name, Precision(decimals=5))
    for number, line in file.lines():
        try:
            row = json.loads(line)
            if isinstance(row.get("config"), str):
                record.config = Source(f"the config in {file.name}", row["config"])
            elif row["mode"] == "train":
                epoch, step, value = int(row["epoch"]), int(row["iter"]), float(row["lr"])
                if 0 < min(epoch, step) <= max(epoch, step) <= limits.ITERATIONS:
                    record.add(epoch, step, value, number)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            continue  # a line that was cut short, or another program's
    return record


def read(files: Sequence[LogFile], options: Options) -> list[Launch]:
    """The .log has all that its .log.json has, and finer rates, so that is read only alone."""
    names = {file.name for file in files}
    launches: list[Launch] = []
    for file in files:
        if file.path.suffix != _JSON:
            twin = [name for name in names if name == file.name + _JSON]
            for record in _read_text(file):
                launches.append(replace(_launch(record, options, launches), also=twin))
        elif file.name.removesuffix(_JSON) not in names:
            launches.append(_launch(_read_json(file), options, launches))
    return launches


def _launch(record: _Record, given: Options, earlier: list[Launch]) -> Launch:
    if record.config is None:
        lacks = "the config that it ran with is not in it; keep the log from its first line"
        return Launch(record.name, None, [_rates(record, None)], lacks=lacks)
    try:
        document = read_python(record.config)
    except LrvizError as error:
        return Launch(record.name, None, [_rates(record, None)], lacks=error.message)
    options = replace(given, epochs=None, batch_size=None, resume_epoch=None, before={})
    options = replace(options, trainer_version=given.trainer_version or record.script)
    options = replace(options, gpus=None) if document.root.find("gpu_ids") else options
    launch = Launch(record.name, None, [], lacks="it has logged no rate yet")
    run = _run(record, document, options, record.length, earlier)
    if run.runner.by_epoch and run.length is None and record.values:
        run = _fitted(record, run, earlier)
        launch.by_epoch = True
        launch.inferred.append(
            f"the file does not give the length of an epoch; {count(run.length or 0, 'iteration')} "
            "fits it best (keep the .log beside it, or pass --samples)"
        )
    rates = _likeliest(record, run)
    if rates.group:
        launch.inferred.append(f"the logged lr is that of the group {rates.group}, from its values")
    is_custom = "Default" not in str(document.root.get("optimizer.constructor", "Default"))
    if is_custom and run.schedule and not rates.agree(run.schedule).all():
        lacks = "it logs only the rate of a parameter group that its constructor sets"
        return replace(launch, run=run, lacks=lacks)
    return replace(launch, run=run, rates=[rates], finished=record.saved == run.runner.extent)


def _run(
    record: _Record, document: Document, options: Options, length: int | None, earlier: list[Launch]
) -> MMCVRun:
    history = History()
    if resumed := record.resumed or _resumed_unseen(record, document):
        finished, start = resumed
        history = History(_writer(earlier, finished, start), start)
        options = replace(options, resume_epoch=finished)
    run = MMCVRun(TRAINER, document, options, history)
    if length and (batch := read_batch(run)):
        options = replace(options, samples=min(length * int(batch.value), limits.ITERATIONS))
        return MMCVRun(TRAINER, document, options, history._replace(flags=[LOADED]))
    return run


def _resumed_unseen(record: _Record, document: Document) -> tuple[int, int | None] | None:
    """A .log.json does not tell of a resume, but it then starts at a later epoch."""
    is_resumed = document.root.get("resume_from") or document.root.get("auto_resume")
    first = record.points[0] if record.points else 0
    return (first - 1, None) if is_resumed and first > 1 else None


def _writer(earlier: list[Launch], finished: int, start: int | None) -> MMCVRun | None:
    """The last launch that can have saved the checkpoint."""
    for run in (launch.run for launch in reversed(earlier)):
        if isinstance(run, MMCVRun) and (schedule := run.schedule):
            saved_at = schedule.epochs.start_of(finished) if schedule.by_epoch else start or 0
            if schedule.start < saved_at <= schedule.stop:
                return run
    return None


def _fitted(record: _Record, run: MMCVRun, earlier: list[Launch]) -> MMCVRun:
    """An epoch ends less than one logging interval after its last logged step."""
    least, interval = max(record.points[1::3]), run.root.get("log_config.interval")
    spread = min(interval, 4 * _LOG_INTERVAL) if isinstance(interval, int) else _LOG_INTERVAL
    lengths = range(least, least + max(spread, 1))
    runs = (_run(record, run.document, run.options, length, earlier) for length in lengths)
    return max(runs, key=lambda each: _score(_likeliest(record, each), each))


def _rates(record: _Record, run: MMCVRun | None) -> Rates:
    epochs, steps, lines = np.asarray(record.points).reshape(-1, 3).T
    iterations = steps - 1
    # A logger that counts iterations gives the run's own count, whatever the epoch.
    if run and run.schedule and run.schedule.by_epoch and _logs_by_epoch(run):
        length, shift = run.schedule.epochs
        iterations = iterations + np.where(epochs, (epochs - 1) * length - shift, 0)
    return Rates(record.name, iterations, record.values, record.precision, lines)


def _logs_by_epoch(run: MMCVRun) -> bool:
    hooks = run.root.find("log_config.hooks")
    texts = (
        (h for h in hooks.entries.values() if h.get("type") == "TextLoggerHook") if hooks else ()
    )
    return all(hook.get("by_epoch", True) for hook in texts)


def _likeliest(record: _Record, run: MMCVRun) -> Rates:
    """The log has the rate of the model's first parameter, and does not name its group."""
    rates, groups = _rates(record, run), run.schedule.groups if run.schedule else ()
    return max((rates._replace(group=g) for g in ("", *groups)), key=lambda r: _score(r, run))


def _score(rates: Rates, run: MMCVRun) -> int:
    return int(rates.agree(run.schedule).sum()) if run.schedule else 0


READER = Reader(find, read)
