"""The checkpoints that a run will leave behind, for the later launches of a script."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lrviz.schedule import Schedule
from lrviz.trainers.common import Plan
from lrviz.trainers.common.command.foresight import OutputFolder, SavedFile
from lrviz.trainers.common.command.saving import Saving, list_saved_points

LATEST = "latest.pth"
NUMBERED = ("epoch_*.pth", "iter_*.pth")
_BEST = "best_*.pth"  # named after a metric, and the epoch in which it was best


def describe_mmengine_output(folder: Path) -> OutputFolder:
    """Describe the checkpoints that MMEngine will write into a folder."""
    return OutputFolder(folder, "--work-dir", _list_numbered_files, _BEST)


def describe_mmcv_output(folder: Path, option: str) -> OutputFolder:
    """Describe the checkpoints that mmcv will write into a folder, which `option` sets."""
    return OutputFolder(folder, option, _list_mmcv_files, _BEST)


def _list_mmcv_files(plan: Plan[Any], schedule: Schedule) -> Iterator[SavedFile]:
    """Yield the checkpoints that mmcv's runner keeps: latest.pth, then from the newest on."""
    for age, file in enumerate(_list_numbered_files(plan, schedule)):
        if not schedule.by_epoch:
            # This runner saves the index of the last iteration, and not the count.
            file = file._replace(iteration=file.iteration - 1)
        elif file.name.startswith("iter_"):
            # This runner names a checkpoint after its epoch, even one from inside the epoch.
            file = SavedFile(f"epoch_{file.epochs + 1}.pth", file.epochs + 1, file.iteration - 1)
        if age == 0:
            yield file._replace(name=LATEST)
        yield file


def _list_numbered_files(plan: Plan[Any], schedule: Schedule) -> Iterator[SavedFile]:
    """Yield the epoch_N.pth or iter_N.pth files that CheckpointHook keeps, the newest first."""
    saving = plan.launch.record(Saving)
    if saving is None and not schedule.by_epoch:
        # The interval is not known, so any iteration may be saved.
        numbers: Iterable[int] = range(schedule.stop, schedule.start, -1)
    else:
        numbers = list_saved_points(saving, plan, schedule)
    by_epoch = saving.by_epoch if saving else schedule.by_epoch
    for number in numbers:
        if by_epoch:
            yield SavedFile(f"epoch_{number}.pth", number, schedule.epochs.start_of(number))
        else:
            epochs = schedule.epochs.of(number - 1) if schedule.by_epoch else 0
            yield SavedFile(f"iter_{number}.pth", epochs, number)
