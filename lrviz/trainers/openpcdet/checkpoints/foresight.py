"""The checkpoints that the earlier launches of a script will have written."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.trainers.common import Checkpoint, Launch, Origin, Plan
from lrviz.trainers.common.command.starter import EarlierLaunch


class OutputFolder(NamedTuple):
    """A record of the launch: the folder that --extra_tag names."""

    path: Path


class Foreseen(NamedTuple):
    checkpoint: Checkpoint
    writer: Plan[Any]


def foresee(pattern: Path, given: Launch) -> Foreseen | None:
    """Find the newest checkpoint that will match a path or a pattern by the time of this launch."""
    wanted = os.path.abspath(pattern)
    named = re.search(r"checkpoint_epoch_(\d{1,9})\.pth$", wanted)
    for plan, folder in reversed(given.records_of(EarlierLaunch)):
        output = plan.launch.record(OutputFolder)
        if not (output and plan.schedule and plan.reading.length):
            continue
        last = plan.reading.length.epochs
        epochs = min(int(named[1]), last) if named else last
        path = os.path.normpath(folder / output.path / f"ckpt/checkpoint_epoch_{epochs}.pth")
        if fnmatchcase(path, wanted):
            checkpoint = Checkpoint(
                epochs,
                Origin.DISK,
                iteration=plan.schedule.epochs.start_of(epochs),
                path=os.path.relpath(path),
                earlier=(plan.document, plan.launch),
            )
            return Foreseen(checkpoint, plan)
    return None
