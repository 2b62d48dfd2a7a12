"""`--autoscale-lr`. Most scripts scale the rate before they know how many processes there are."""

from lrviz.config import Node
from lrviz.findings import Proposal
from lrviz.trainers.common import Launch
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import misleading_command
from lrviz.trainers.openmmlab.code.autoscale import count_scaled_gpus
from lrviz.trainers.openmmlab.command import OPTIONS
from lrviz.trainers.openmmlab.config.resuming import Autoscale
from lrviz.trainers.openmmlab.mmcv.vocabulary import LR
from lrviz.words import count
from lrviz.workspace.command import Command, flag_name, flag_values, with_flag, without_flag
from lrviz.workspace.flags import Flags

_FLAG = "--autoscale-lr"
_RECIPE_GPUS = 8  # what the flag takes every config to be for


def read_autoscale(command: Command, flags: Flags, root: Node, gpus: int) -> Launch:
    """Find the factor that the script applies, and report it if it is not for this run's GPUs."""
    span = command.span(_FLAG)
    scaled_for = count_scaled_gpus(command, flags.values, gpus)
    if scaled_for is None:
        message = f"lrviz cannot tell for how many GPUs {command.program} scales lr"
        problem = uncertain_schedule("", message, f"leave out {_FLAG}, and set {LR} yourself")
        return Launch(
            records=[Autoscale(gpus / _RECIPE_GPUS)], problems=[problem._replace(span=span)]
        )
    autoscale = Autoscale(scaled_for / _RECIPE_GPUS)
    if scaled_for == gpus:
        return Launch(records=[autoscale])
    with_gpus = {**flags.values, "gpus": gpus, "gpu_ids": None}
    if "--gpus" in flags.names and count_scaled_gpus(command, with_gpus, gpus) == gpus:
        remedy, proposal = _propose_gpus(command, gpus)
    else:
        remedy, proposal = _propose_rate(command, flags, root, gpus)
    message = f"{_FLAG} scales lr for {count(scaled_for, 'GPU')}, and this run has {gpus}"
    problem = misleading_command(span, message, remedy, proposal=proposal, on_curve=True)
    return Launch(records=[autoscale], problems=[problem])


def _propose_gpus(command: Command, gpus: int) -> tuple[str, Proposal | None]:
    """Pass --gpus in place of any other flag for devices, since argparse takes only one."""
    tail = list[str](command.tail)
    remedy = f"add --gpus {gpus}"
    for other in ("--gpu-ids", "--gpu-id"):
        if other in map(flag_name, tail):
            tail = without_flag(tail, other)
            remedy = f"replace {other} with --gpus {gpus}"
    return remedy, Proposal(words=command.with_tail(with_flag(tail, "--gpus", str(gpus))))


def _propose_rate(
    command: Command, flags: Flags, root: Node, gpus: int
) -> tuple[str, Proposal | None]:
    """Set the scaled rate directly, for a script in which no flag changes the factor."""
    advice = f"--gpus does not change that in this script, so leave out {_FLAG} and"
    written = root.get(LR)
    if not isinstance(written, int | float):
        return f"{advice} multiply {LR} by {gpus}/{_RECIPE_GPUS}", None
    scaled = f"{written * gpus / _RECIPE_GPUS:.12g}"
    remedy = f"{advice} set {LR} to {scaled}"
    # A flag that a shell script adds cannot be taken out of the typed command.
    if OPTIONS not in flags.names or _FLAG not in command.tail:
        return remedy, None
    tail: list[str] = [word for word in command.tail if word != _FLAG]
    others = [word for word in flag_values(tail, OPTIONS) if not word.startswith(f"{LR}=")]
    tail = with_flag(tail, OPTIONS, *others, f"{LR}={scaled}")
    return remedy, Proposal(words=command.with_tail(tail))
