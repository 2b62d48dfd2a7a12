"""The checkpoints that a run will leave behind, for the later launches of a script."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from lrviz import limits
from lrviz.schedule import Schedule
from lrviz.trainers.common import Plan
from lrviz.trainers.common.command.foresight import OutputFolder, SavedFile

LATEST = "latest.pth"
_BEST = "best_*.pth"  # named after a metric, and the epoch in which it was best


def describe_mmengine_output(folder: Path) -> OutputFolder:
    return OutputFolder(folder, "--work-dir", _list_mmengine_files, _BEST)


def describe_mmcv_output(folder: Path, option: str) -> OutputFolder:
    return OutputFolder(folder, option, _list_mmcv_files, _BEST)


def _list_mmengine_files(plan: Plan[Any], schedule: Schedule) -> Iterator[SavedFile]:
    hook = "default_hooks.checkpoint"
    by_epoch = schedule.by_epoch and plan.root.get(f"{hook}.by_epoch") is not False
    return _list_numbered_files(plan, schedule, hook, by_epoch=by_epoch)


def _list_mmcv_files(plan: Plan[Any], schedule: Schedule) -> Iterator[SavedFile]:
    files = _list_numbered_files(plan, schedule, "checkpoint_config", by_epoch=schedule.by_epoch)
    for age, file in enumerate(files):
        if not schedule.by_epoch:
            # This runner saves the index of the last iteration, and not the count.
            file = file._replace(iteration=file.iteration - 1)
        if age == 0:
            yield file._replace(name=LATEST)
        yield file


def _list_numbered_files(
    plan: Plan[Any], schedule: Schedule, hook: str, *, by_epoch: bool
) -> Iterator[SavedFile]:
    """Yield what CheckpointHook keeps, the newest first. `hook` is its section of the config."""
    length = plan.reading.length
    if length is None:
        return
    first, last = (plan.resumed_at, length.epochs) if by_epoch else (schedule.start, schedule.stop)
    interval = _read_count(plan, f"{hook}.interval") or 1
    periodic = range(last - last % interval, first, -interval)
    kept = islice(periodic, _read_count(plan, f"{hook}.max_keep_ckpts"))
    saves_last = last % interval and plan.root.get(f"{hook}.save_last") is not False
    for number in chain([last] if saves_last else [], kept):
        if by_epoch:
            yield SavedFile(f"epoch_{number}.pth", number, schedule.epochs.start_of(number))
        else:
            epochs = schedule.epochs.of(number - 1) if schedule.by_epoch else 0
            yield SavedFile(f"iter_{number}.pth", epochs, number)


def _read_count(plan: Plan[Any], key: str) -> int | None:
    value = plan.root.get(key)
    return value if type(value) is int and 0 < value <= limits.ITERATIONS else None
