"""What MMEngine writes of a launch: TIMESTAMP/TIMESTAMP.log, and its rates again in vis_data/."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lrviz import limits
from lrviz.config.files import read_source
from lrviz.trainers.common.logs import EXACT, LogFile, list_files, read_head, strip_gzip_suffix
from lrviz.trainers.openmmlab.logs.records import (
    BASE_RATE,
    RATE,
    LaunchRecord,
    LoggedSeries,
    read_event_file,
    read_text_log,
)

_SCALARS = "scalars.json"
_EVENTS_PATTERN = "*tfevents*"
_SAVED_CONFIG = "config.py"
_VIS_DATA = "vis_data"
_TIMESTAMP = re.compile(r"\d{8}_\d{6}")
_LOG_LINE = re.compile(r" - mmengine - [A-Z]+ - Config:|(?:Epoch|Iter)\(train\) *\[.*lr: ")
_CONFIG_LINE = re.compile(r"^optim_wrapper *=", re.MULTILINE)


def find_files(path: Path) -> list[Path]:
    """List the files of the run at a work_dir, a launch's folder or a file. [] if there is none."""
    folder = _get_launch_folder(path if path.is_dir() else path.parent)
    launch_files = _list_launch_files(folder)
    if not path.is_dir():
        if _is_scalars(path) and path not in launch_files:  # TIMESTAMP.json copies scalars.json
            return [path if file.name == _SCALARS else file for file in launch_files] or [path]
        has_several_logs = sum(map(_is_named_like_log, launch_files)) > 1
        if path not in launch_files or has_several_logs:  # so it stands for itself alone
            return [path, *_find_config_beside(path)] if _is_text_log(path) else []
    has_trained = len(launch_files) > 1 or any(
        "(train)" in read_head(file) for file in launch_files
    )
    if has_trained and _TIMESTAMP.fullmatch(folder.name):
        return _list_work_dir(folder.parent)  # the other launches show what its checkpoint holds
    return launch_files or _list_work_dir(folder)


def _get_launch_folder(folder: Path) -> Path:
    """Return the folder itself, or its parent if it is a launch's vis_data/."""
    return folder.parent if folder.name == _VIS_DATA else folder


def _list_work_dir(work_dir: Path) -> list[Path]:
    """List the files of all launches in a work_dir, oldest first."""
    folders = sorted(folder for folder in work_dir.glob("*_*") if _TIMESTAMP.fullmatch(folder.name))
    return [file for folder in folders for file in _list_launch_files(folder)]


def _list_launch_files(folder: Path) -> list[Path]:
    """List a launch's text logs, one more file of its rates, and its config if no log has that.

    For the rates, scalars.json comes before an event file, since it has more digits.
    """
    logs = list(filter(_is_text_log, list_files(folder, "*.log")))
    rate_files = list(filter(_is_scalars, list_files(folder, _SCALARS, f"{_VIS_DATA}/{_SCALARS}")))
    if not rate_files:
        event_files = list_files(folder, _EVENTS_PATTERN, f"{_VIS_DATA}/{_EVENTS_PATTERN}")
        # Any trainer may have written an event file that has no log and no config beside it.
        rate_files = [path for path in event_files if logs or _find_config_beside(path)]
    files = [*logs, *rate_files[:1]]
    if not files or any(" - Config:" in read_head(log) for log in logs):
        return files
    return [*files, *_find_config_beside(rate_files[0] if rate_files else logs[0])]


def _find_config_beside(path: Path) -> list[Path]:
    """Find the only config beside a file, or else the trainer's config.py. List one, or none."""
    scripts = list_files(path.parent, "*.py")
    configs = [script for script in scripts if _CONFIG_LINE.search(read_head(script))]
    if len(configs) == 1:
        return configs
    return [config for config in configs if config.name == _SAVED_CONFIG]


def _is_named_like_log(path: Path) -> bool:
    """Tell whether a file's name is none of a config, a JSON file or an event file."""
    return strip_gzip_suffix(path).suffix not in (".json", ".py") and "tfevents" not in path.name


def _is_text_log(path: Path) -> bool:
    """Tell whether a file starts with MMEngine's config or its progress lines."""
    return _is_named_like_log(path) and bool(_LOG_LINE.search(read_head(path)))


def _is_scalars(path: Path) -> bool:
    """Tell whether a file has the content of MMEngine's scalars.json."""
    is_json = strip_gzip_suffix(path).suffix == ".json"
    return is_json and bool(re.match(r'\{.*"data_time".*"step": \d', read_head(path)))


def read_records(files: Sequence[LogFile]) -> Iterator[LaunchRecord]:
    """Yield a record of each launch in the files, folder by folder."""
    files_by_folder: dict[Path, list[LogFile]] = {}
    for file in files:
        files_by_folder.setdefault(_get_launch_folder(file.path.parent), []).append(file)
    for folder, launch_files in files_by_folder.items():
        yield from _read_folder(folder, launch_files)


def _read_folder(folder: Path, files: Sequence[LogFile]) -> Iterator[LaunchRecord]:
    """Yield the launches in one folder's text logs, completed from its other `files`."""
    records: list[LaunchRecord] = []
    configs = []
    rate_files = []
    for file in files:
        if _is_named_like_log(file.path):
            records += read_text_log(file)
        elif file.path.suffix == ".py":
            configs.append(file.path)
        else:
            rate_files.append(file)
    if rate_files and not records:
        records.append(LaunchRecord(rate_files[0].name))
    if len(records) == 1:  # among several launches, it cannot be told whose rates they are
        for file in rate_files:
            _add_rate_file(records[0], file)
    for record in records:
        record.other_files += [str(folder), str(folder / _VIS_DATA)]
        if configs and not record.config:
            record.config = read_source(configs[0])
        yield record


def _add_rate_file(record: LaunchRecord, file: LogFile) -> None:
    """Add the rates of an event file or a scalars.json to a record."""
    record.other_files.append(file.name)
    if "tfevents" in file.path.name:
        record.series += read_event_file(file, {BASE_RATE: BASE_RATE, RATE: RATE})
    else:
        _add_scalars(record, file)


def _add_scalars(record: LaunchRecord, file: LogFile) -> None:
    """Add the rates of a scalars.json to a record, with its progress and its epoch length."""
    series_by_name = {name: LoggedSeries(file.name, name, EXACT) for name in (BASE_RATE, RATE)}
    first_steps: dict[int, int] = {}  # by epoch
    last_step = 0
    for number, epoch, step, rates in _parse_scalars(file):
        if not rates:  # a validation, whose step is the epochs or else the iterations behind it
            unit = "iteration" if step >= last_step else "epoch"
            record.finished_counts[unit] = step
            continue
        # A notebook's later launches go on writing to the first one's file.
        if step <= last_step:
            record.inferred.append(f"{_SCALARS} goes on with another launch from line {number}")
            break
        last_step = step
        first_steps.setdefault(epoch, step)
        for name, value in rates.items():
            series_by_name[name].add(0, step, value, number)  # 0: the step counts over the run
    record.series += [series for series in series_by_name.values() if series.values]
    epoch_lengths = [
        first_steps[epoch + 1] - step
        for epoch, step in first_steps.items()
        if epoch + 1 in first_steps
    ]
    if epoch_lengths and epoch_lengths[-1] > 0 and not record.epoch_length:
        record.epoch_length = epoch_lengths[-1]
        record.inferred.append(f"{epoch_lengths[-1]:,} iterations per epoch, from the logged steps")


def _parse_scalars(file: LogFile) -> Iterator[tuple[int, int, int, dict[str, float]]]:
    """Yield the line number, epoch, step and rates by name of each line of a scalars.json.

    These are plain tuples, since a file can have a million lines.
    """
    for number, line in file.read_lines():
        try:
            row = json.loads(line)
            rates = {}
            for name in (BASE_RATE, RATE):
                value = row.get(name, row.get(f"train/{name}"))
                if value is not None:
                    rates[name] = float(value)
            epoch = int(row.get("epoch", 0))
            step = int(row["step"])
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            continue  # a line that was cut short, or another program's
        if 0 < step <= limits.ITERATIONS:
            yield number, epoch, step, rates
