"""The checkpoints that a run will leave behind, for the later launches of a script."""

from collections.abc import Iterator
from typing import Any

from lrviz.schedule import Schedule
from lrviz.trainers.common import Plan
from lrviz.trainers.common.command.foresight import SavedFile


def list_saved_files(plan: Plan[Any], schedule: Schedule) -> Iterator[SavedFile]:
    last = plan.reading.length.epochs if plan.reading.length else 0
    for epochs in range(last, 0, -1):
        name = f"ckpt/checkpoint_epoch_{epochs}.pth"
        yield SavedFile(name, epochs, schedule.epochs.start_of(epochs))
