"""The files `ckpt/checkpoint_epoch_N.pth`, which PointRCNN and OpenPCDet write alike."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from lrviz.schedule import Schedule
from lrviz.trainers.common.checkpoints import WEIGHTS
from lrviz.trainers.common.code.saving import saves_only_at_interval
from lrviz.trainers.common.command.foresight import SavedFile
from lrviz.trainers.common.command.progress import Checkpoints, Progress
from lrviz.trainers.common.command.saving import Saving, list_saved_points
from lrviz.trainers.common.command.starter import propose_flag
from lrviz.trainers.common.plan import Plan
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags

_INTERVAL = "--ckpt_save_interval"


def read_saving(command: Command, flags: Flags, plan: Plan[Any]) -> Saving | None:
    """Read from the script's flags how often it saves a checkpoint, and how many it keeps.

    Returns None if the interval is not usable, or if the script may save at other times too.
    """
    interval = flags.values["ckpt_save_interval"]
    kept = flags.values.get("max_ckpt_save_num")
    if _INTERVAL not in flags.names or type(interval) is not int or interval == 0:
        return None
    if not saves_only_at_interval(Path(command.program)):
        return None
    return Saving(
        interval=abs(interval),  # the sign does not change which remainders are 0
        name=_INTERVAL,
        span=command.span(_INTERVAL, "--epochs"),
        set_interval=partial(propose_flag, command, _INTERVAL),
        kept=max(kept, 1) if type(kept) is int else None,
    )


def list_saved_files(plan: Plan[Any], schedule: Schedule) -> Iterator[SavedFile]:
    """Yield the checkpoint files that the run will leave behind, the newest first."""
    for epochs in list_saved_points(plan.launch.record(Saving), plan, schedule):
        name = f"ckpt/checkpoint_epoch_{epochs}.pth"
        yield SavedFile(name, epochs, schedule.epochs.start_of(epochs))


def describe_checkpoints(command: Command, folder: Path | None) -> Checkpoints:
    """Make the record of how to find and resume the checkpoints that a launch saves in `folder`."""
    return Checkpoints(
        patterns=("*checkpoint_epoch_*.pth", "latest_model.pth"),
        read_progress=_read_progress,
        resume=partial(propose_flag, command, "--ckpt"),
        span=command.span("--ckpt"),
        folder=folder,
    )


def _read_progress(contents: Mapping[Any, Any]) -> Progress | None:
    """Read the counts in a checkpoint's contents. Returns None if it lacks them or the weights."""
    epochs = contents.get("epoch")
    iteration = contents.get("it")
    if WEIGHTS in contents and type(epochs) is int and type(iteration) is int:
        return Progress(epochs, iteration)
    return None
