"""What MMEngine writes of a launch: TIMESTAMP/TIMESTAMP.log and TIMESTAMP/vis_data/scalars.json."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from lrviz import limits
from lrviz.trainers.common.logs import EXACT, LogFile, files_in, head
from lrviz.trainers.openmmlab.records import BASE_RATE, RATE, Record, Series

SCALARS, CONFIG, VIS_DATA = "scalars.json", "config.py", "vis_data"

_TIMESTAMP = re.compile(r"\d{8}_\d{6}")
_ENTRY = re.compile(r" - mmengine - \S*[A-Z]{4}")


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
    series = {name: Series(file.name, name, EXACT) for name in (BASE_RATE, RATE)}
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
    record.series += [each for each in series.values() if each.values]
    gaps = [firsts[epoch + 1] - step for epoch, step in firsts.items() if epoch + 1 in firsts]
    if gaps and gaps[-1] > 0:
        record.length = record.length or gaps[-1]
