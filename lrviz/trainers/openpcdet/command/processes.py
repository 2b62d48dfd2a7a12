"""How many processes share the data, and what `--batch_size` is divided by."""

from dataclasses import replace
from typing import NamedTuple

from lrviz.trainers.common import Given, Launch, Origin, Problem
from lrviz.trainers.common.command.processes import (
    check_has_gpu,
    check_rank_is_passed,
    count_processes,
)
from lrviz.trainers.common.command.starter import propose_flag
from lrviz.trainers.common.config.length import report_indivisible_batch, round_batch_to_gpus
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
    """Return a launch with a command's number of GPUs, its total batch size and their problems."""
    launcher = flags.values["launcher"]
    batch = flags.values["batch_size"]
    gpus, problems = count_processes(command, launcher, given)
    shares = gpus.value
    problems += check_has_gpu(command, given)
    if launcher == "pytorch" and gpus.origin is not Origin.OPTION:
        per_machine = max(1, gpus.value // command.nodes)
        shares = command.visible_gpus or per_machine
        if not problems and batch is not None:
            problems += _check_batch_divisor(command, batch, shares, gpus.value)
    if launcher == "pytorch":
        problems += check_rank_is_passed(command)
    launch = Launch(gpus=gpus, records=[BatchShares(shares)], problems=problems)
    if batch is None:
        return launch
    if batch < shares or batch % shares:
        return replace(launch, problems=[*problems, _refuse_batch(command, batch, shares)])
    source = _BATCH
    if shares != gpus.value:
        source += f" {batch} ÷ {format_count(shares, 'visible GPU')} × {gpus.value} processes"
    return replace(launch, batch_size=Given(batch // shares * gpus.value, Origin.COMMAND, source))


def _refuse_batch(command: Command, batch: int, gpus: int) -> Problem:
    """Report a --batch_size that the GPUs cannot share evenly, and propose one that they can."""
    typed = Given(batch, Origin.COMMAND, _BATCH)
    proposal = propose_flag(command, _BATCH, round_batch_to_gpus(batch, gpus))
    return report_indivisible_batch("", typed, gpus)._replace(
        span=command.span(_BATCH), proposal=proposal
    )


def _check_batch_divisor(
    command: Command, batch: int, shares: int, processes: int
) -> list[Problem]:
    """Warn if --batch_size is not the total batch, or may not be.

    init_dist_pytorch divides it by `shares`, the GPUs that it sees on one machine, and not by the
    number of processes.
    """
    if batch % shares:
        return []  # the trainer crashes, which has a finding of its own
    if shares != processes:
        span = command.span(_BATCH)
        per_process = batch // shares
        message = (
            f"--batch_size {batch} is divided by the {format_count(shares, 'GPU')} "
            f"visible on a machine, not by the {processes} processes, "
            f"so the total batch is {per_process * processes}"
        )
        if batch % processes:
            return [misleading_command(span, message)]
        corrected = batch // processes * shares
        remedy = f"for a total of {batch}, write {corrected}"
        proposal = propose_flag(command, _BATCH, corrected)
        return [misleading_command(span, message, remedy, proposal=proposal)]
    if command.visible_gpus is None:
        message = f"--batch_size is divided by the visible GPUs, which lrviz takes to be {shares}"
        return [uncertain_schedule("", message, "set CUDA_VISIBLE_DEVICES", minor=True)]
    return []
