"""What MMEngine writes of a launch: TIMESTAMP/TIMESTAMP.log, and its rates again in vis_data/."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lrviz import limits
from lrviz.config.files import read_source
from lrviz.trainers.common.logs import EXACT, LogFile, files_in, head, unpacked
from lrviz.trainers.openmmlab.logs.records import (
    BASE_RATE,
    RATE,
    LoggedSeries,
    Record,
    read_events,
    read_text,
)

_SCALARS, _EVENTS, _CONFIG, _VIS_DATA = "scalars.json", "*tfevents*", "config.py", "vis_data"
_TIMESTAMP = re.compile(r"\d{8}_\d{6}")
_LOG_SIGN = re.compile(r" - mmengine - [A-Z]+ - Config:|(?:Epoch|Iter)\(train\) *\[.*lr: ")
_CONFIG_SIGN = re.compile(r"^optim_wrapper *=", re.MULTILINE)


def find(path: Path) -> list[Path]:
    folder = _launch_folder(path if path.is_dir() else path.parent)
    own = _launch_files(folder)
    if not path.is_dir():
        if _is_scalars(path) and path not in own:  # TIMESTAMP.json, a copy of scalars.json
            return [path if file.name == _SCALARS else file for file in own] or [path]
        if path not in own or sum(map(_is_log, own)) > 1:
            return [path, *_config_beside(path)] if _is_text_log(path) else []
    has_trained = len(own) > 1 or any("(train)" in head(file) for file in own)
    if has_trained and _TIMESTAMP.fullmatch(folder.name):
        return _work_files(folder.parent)  # the other launches show what its checkpoint holds
    return own or _work_files(folder)


def _launch_folder(folder: Path) -> Path:
    return folder.parent if folder.name == _VIS_DATA else folder


def _work_files(work_dir: Path) -> list[Path]:
    launches = sorted(each for each in work_dir.glob("*_*") if _TIMESTAMP.fullmatch(each.name))
    return [file for launch in launches for file in _launch_files(launch)]


def _launch_files(folder: Path) -> list[Path]:
    """Its log, the finest other record of its rates, and its config if no log holds that."""
    logs = [path for path in files_in(folder, "*.log") if _is_text_log(path)]
    data = [p for p in files_in(folder, _SCALARS, f"{_VIS_DATA}/{_SCALARS}") if _is_scalars(p)][:1]
    if not data:
        events = files_in(folder, _EVENTS, f"{_VIS_DATA}/{_EVENTS}")
        data = [path for path in events if logs or _config_beside(path)][:1]
    found = [*logs, *data]
    if not found or any(" - Config:" in head(log) for log in logs):
        return found
    return [*found, *_config_beside((data or logs)[0])]


def _config_beside(path: Path) -> list[Path]:
    """The one that the trainer saves, or else the folder's only config."""
    configs = [each for each in files_in(path.parent, "*.py") if _CONFIG_SIGN.search(head(each))]
    return configs if len(configs) == 1 else [each for each in configs if each.name == _CONFIG]


def _is_log(path: Path) -> bool:
    return unpacked(path).suffix not in (".json", ".py") and "tfevents" not in path.name


def _is_text_log(path: Path) -> bool:
    return _is_log(path) and bool(_LOG_SIGN.search(head(path)))


def _is_scalars(path: Path) -> bool:
    is_json = unpacked(path).suffix == ".json"
    return is_json and bool(re.match(r'\{.*"data_time".*"step": \d', head(path)))


def read_records(files: Sequence[LogFile]) -> Iterator[Record]:
    folders: dict[Path, list[LogFile]] = {}
    for file in files:
        folders.setdefault(_launch_folder(file.path.parent), []).append(file)
    for folder, own in folders.items():
        records = [record for file in own if _is_log(file.path) for record in read_text(file)]
        configs = [file.path for file in own if file.path.suffix == ".py"]
        for file in own:
            # Beside several launches, it cannot be told whose they are.
            if not (_is_log(file.path) or file.path in configs) and len(records) < 2:
                records = records or [Record(file.name)]
                records[0].also.append(file.name)
                if "tfevents" in file.path.name:
                    records[0].series += read_events(file, {BASE_RATE: BASE_RATE, RATE: RATE})
                else:
                    _read_scalars(file, records[0])
        for record in records:
            record.also += [str(folder), str(folder / _VIS_DATA)]
            if configs and not record.config:
                record.config = read_source(configs[0])
            yield record


def _read_scalars(file: LogFile, record: Record) -> None:
    """Adds to the record; the length of an epoch too, if it lacks one and the steps show it."""
    series = {name: LoggedSeries(file.name, name, EXACT) for name in (BASE_RATE, RATE)}
    firsts: dict[int, int] = {}  # each epoch's first logged step
    last = 0
    for number, epoch, step, rates in _rows(file):
        if not rates:  # a validation, whose step is the epochs or else the iterations behind it
            record.reached["iteration" if step >= last else "epoch"] = step
            continue
        # A notebook's later launches go on writing to the first one's file.
        if step <= last:
            record.notes.append(f"{_SCALARS} goes on with another launch from line {number}")
            break
        last = step
        firsts.setdefault(epoch, step)
        for name, value in rates.items():
            series[name].add(0, step, value, number)
    record.series += [each for each in series.values() if each.values]
    gaps = [firsts[epoch + 1] - step for epoch, step in firsts.items() if epoch + 1 in firsts]
    if gaps and gaps[-1] > 0 and not record.length:
        record.length = gaps[-1]
        record.notes.append(f"{gaps[-1]:,} iterations an epoch, from the logged steps")


def _rows(file: LogFile) -> Iterator[tuple[int, int, int, dict[str, float]]]:
    """The line number, epoch, step and rates of each line."""
    for number, line in file.lines():
        try:
            values = json.loads(line)
            logged = ((n, values.get(n, values.get(f"train/{n}"))) for n in (BASE_RATE, RATE))
            rates = {name: float(value) for name, value in logged if value is not None}
            epoch, step = int(values.get("epoch", 0)), int(values["step"])
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            continue  # a line that was cut short, or another program's
        if 0 < step <= limits.ITERATIONS:
            yield number, epoch, step, rates
