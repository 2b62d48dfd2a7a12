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
from lrviz.workspace.command import Command, flag_name, list_flag_values, with_flag, without_flag
from lrviz.workspace.flags import Flags

_FLAG = "--autoscale-lr"
_RECIPE_GPUS = 8  # what the flag takes every config to be for


def read_autoscale(
    command: Command, flags: Flags, root: Node, launch: Launch, traits: Traits
) -> Launch:
    """Work out the factor of --autoscale-lr, and report it if it is not for this run's GPUs.

    Return a launch with the Autoscale record, and with that problem.
    """
    gpus = value_of(launch.gpus) or 1
    is_followed = traits.follow(root, launch, list_script_keys(root)).is_followed

    def find_factor(processes: int, named_gpus: int | None = None) -> float | None:
        """Return the factor for this many processes, and with `--gpus named_gpus` if given."""
        changed_flags = {} if named_gpus is None else {"gpus": named_gpus, "gpu_ids": None}
        if not is_followed:
            return _count_stock_devices({**flags.values, **changed_flags}) / _RECIPE_GPUS
        changed_launch = replace(launch, gpus=Given(processes, Origin.COMMAND))
        return _follow_factor(traits, root, changed_launch, changed_flags)

    factor = find_factor(gpus)
    factor_of_one_gpu = find_factor(1, named_gpus=1)
    if factor is None:
        # The reading names the line. The curve is drawn as the flag is meant.
        return Launch(records=[Autoscale(gpus / _RECIPE_GPUS)])
    if not factor_of_one_gpu:
        return Launch(records=[Autoscale(None)])
    autoscale = Autoscale(None if is_followed else factor)
    scaled_for = round(factor / factor_of_one_gpu)
    # The advice holds only for a script that divides by 8, as the stock ones do.
    if scaled_for == gpus or not math.isclose(factor, scaled_for / _RECIPE_GPUS):
        return Launch(records=[autoscale])
    factor_with_flag = find_factor(gpus, named_gpus=gpus) if "--gpus" in flags.names else None
    if factor_with_flag and math.isclose(factor_with_flag, gpus / _RECIPE_GPUS):
        remedy, proposal = _propose_gpus(command, gpus)
    else:
        remedy, proposal = _propose_rate(command, flags, root, gpus)
    message = f"{_FLAG} scales lr for {format_count(scaled_for, 'GPU')}, and this run has {gpus}"
    span = command.span(_FLAG)
    problem = misleading_command(span, message, remedy, proposal=proposal, on_curve=True)
    return Launch(records=[autoscale], problems=[problem])


def _count_stock_devices(values: dict[str, Any]) -> int:
    """Count the devices that a stock script scales the rate for, given its flags' values.

    Scripts that take --gpu-id keep one device, whatever else is typed.
    """
    if values["gpu_id"] is not None:
        return 1
    return len(values["gpu_ids"] or ()) or values["gpus"] or 1


def _follow_factor(
    traits: Traits, root: Node, launch: Launch, flags: dict[str, Any]
) -> float | None:
    """Divide the user's script's rate with --autoscale-lr by its rate without.

    `flags` replace the values of other flags, by dest. Return None if either rate is not known.
    """
    rates = []
    for is_on in (True, False):
        training = traits.follow(root, launch, list_script_keys(root), **flags, autoscale_lr=is_on)
        edit = training.find_edit(LR)
        rate = edit.value if edit else root.get(LR)
        if not (rate and isinstance(rate, int | float)) or LR in dict(training.uncertain_keys):
            return None
        rates.append(rate)
    scaled, unscaled = rates
    return scaled / unscaled


def _propose_gpus(command: Command, gpus: int) -> tuple[str, Proposal | None]:
    """Propose to pass `--gpus N`, and return the remedy with the corrected command.

    It replaces any other flag for devices, since argparse takes only one of them.
    """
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
    """Propose to set the scaled rate directly, for a script in which no flag changes the factor.

    Return the remedy with the corrected command, or with None if no command can do it.
    """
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
    others = [word for word in list_flag_values(tail, OPTIONS) if not word.startswith(f"{LR}=")]
    tail = with_flag(tail, OPTIONS, *others, f"{LR}={scaled}")
    return remedy, Proposal(words=command.with_tail(tail))
