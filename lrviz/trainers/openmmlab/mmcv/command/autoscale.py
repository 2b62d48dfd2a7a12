"""`--autoscale-lr`. Most scripts scale the rate before they know how many processes there are."""

import math
from dataclasses import replace
from typing import Any

from lrviz.config import Node
from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Origin, value_of
from lrviz.trainers.common.rules.launch_kinds import misleading_command
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.command import OPTIONS
from lrviz.trainers.openmmlab.config.resuming import Autoscale
from lrviz.trainers.openmmlab.mmcv.config.scripts import list_script_keys
from lrviz.trainers.openmmlab.mmcv.vocabulary import LR
from lrviz.words import format_count
from lrviz.workspace.command import Command, flag_name, flag_values, with_flag, without_flag
from lrviz.workspace.flags import Flags

_FLAG = "--autoscale-lr"
_RECIPE_GPUS = 8  # what the flag takes every config to be for


def read_autoscale(
    command: Command, flags: Flags, root: Node, launch: Launch, traits: Traits
) -> Launch:
    """Report a factor that is not for this run's GPUs."""
    gpus = value_of(launch.gpus) or 1

    def find_factor(processes: int, **changed: Any) -> float | None:
        if not is_followed:
            return _count_stock_devices({**flags.values, **changed}) / _RECIPE_GPUS
        other = replace(launch, gpus=Given(processes, Origin.COMMAND))
        return _follow_factor(traits, root, other, changed)

    is_followed = traits.follow(root, launch, list_script_keys(root)).is_followed
    factor = find_factor(gpus)
    for_one = find_factor(1, gpus=1, gpu_ids=None)
    if factor is None or not for_one:
        # The reading names the line. The curve is drawn as the flag is meant.
        return Launch(records=[Autoscale(gpus / _RECIPE_GPUS if factor is None else None)])
    autoscale = Autoscale(None if is_followed else factor)
    scaled_for = round(factor / for_one)
    # The advice holds only for a script that divides by 8, as the stock ones do.
    if scaled_for == gpus or not math.isclose(factor, scaled_for / _RECIPE_GPUS):
        return Launch(records=[autoscale])
    with_gpus = find_factor(gpus, gpus=gpus, gpu_ids=None) if "--gpus" in flags.names else None
    if with_gpus and math.isclose(with_gpus, gpus / _RECIPE_GPUS):
        remedy, proposal = _propose_gpus(command, gpus)
    else:
        remedy, proposal = _propose_rate(command, flags, root, gpus)
    message = f"{_FLAG} scales lr for {format_count(scaled_for, 'GPU')}, and this run has {gpus}"
    span = command.span(_FLAG)
    problem = misleading_command(span, message, remedy, proposal=proposal, on_curve=True)
    return Launch(records=[autoscale], problems=[problem])


def _count_stock_devices(values: dict[str, Any]) -> int:
    """Scripts that take --gpu-id keep one device, whatever is typed."""
    if values["gpu_id"] is not None:
        return 1
    return len(values["gpu_ids"] or ()) or values["gpus"] or 1


def _follow_factor(
    traits: Traits, root: Node, launch: Launch, flags: dict[str, Any]
) -> float | None:
    """Divide the script's rate with the flag by its rate without. None if either is not known."""
    rates = []
    for is_on in (True, False):
        training = traits.follow(root, launch, list_script_keys(root), **flags, autoscale_lr=is_on)
        edit = training.find_edit(LR)
        rate = edit.value if edit else root.get(LR)
        if not (rate and isinstance(rate, int | float)) or LR in dict(training.uncertain_keys):
            return None
        rates.append(rate)
    return rates[0] / rates[1]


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
