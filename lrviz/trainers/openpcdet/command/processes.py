"""How many processes share the data, and what `--batch_size` is divided by."""

from dataclasses import replace
from typing import NamedTuple

from lrviz.trainers.common import Given, Launch, Origin, Problem
from lrviz.trainers.common.command.processes import process_count, rank_not_passed, without_gpu
from lrviz.trainers.common.command.starter import passing
from lrviz.trainers.common.config.length import fitting_batch, unshared_batch
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import misleading_command
from lrviz.words import format_count
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags

_BATCH = "--batch_size"


class BatchShares(NamedTuple):
    """A record of the launch: what the trainer divides --batch_size by."""

    number: int


def read(command: Command, flags: Flags, given: Launch) -> Launch:
    launcher, batch = flags.values["launcher"], flags.values["batch_size"]
    gpus, problems = process_count(command, launcher, given)
    shares = gpus.value
    problems += without_gpu(command, given)
    if launcher == "pytorch" and gpus.origin is not Origin.OPTION:
        each = max(1, gpus.value // command.nodes)
        shares = command.visible_gpus or each
        if not problems:
            problems += _unlike_visible(command, each, gpus.value, batch)
    if launcher == "pytorch":
        problems += rank_not_passed(command)
    found = Launch(gpus=gpus, records=[BatchShares(shares)], problems=problems)
    if batch is None:
        return found
    if batch < shares or batch % shares:
        typed = Given(batch, Origin.COMMAND, _BATCH)
        mended = passing(command, _BATCH, fitting_batch(batch, shares))
        refusal = unshared_batch("", typed, shares)._replace(
            span=command.span(_BATCH), proposal=mended
        )
        return replace(found, problems=[*problems, refusal])
    source = "--batch_size"
    if shares != gpus.value:
        source += f" {batch} ÷ {format_count(shares, 'visible GPU')} × {gpus.value} processes"
    return replace(found, batch_size=Given(batch // shares * gpus.value, Origin.COMMAND, source))


def _unlike_visible(
    command: Command, each: int, processes: int, batch: int | None
) -> list[Problem]:
    """init_dist_pytorch counts the GPUs that it sees on one machine, not the processes."""
    visible, span = command.visible_gpus, command.span(_BATCH)
    shares = visible or each
    if batch is None or batch % shares:
        return []
    if shares != processes:
        message = (
            f"--batch_size {batch} is divided by the {format_count(shares, 'GPU')} visible on a machine, "
            f"not by the {processes} processes, so the total batch is {batch // shares * processes}"
        )
        if batch % processes:
            return [misleading_command(span, message)]
        meant = batch // processes * shares
        remedy = f"for a total of {batch}, write {meant}"
        return [misleading_command(span, message, remedy, proposal=passing(command, _BATCH, meant))]
    if visible is None:
        message = f"--batch_size is divided by the visible GPUs, which lrviz takes to be {each}"
        return [uncertain_schedule("", message, "set CUDA_VISIBLE_DEVICES", minor=True)]
    return []
