"""`--autoscale-lr`. Most scripts scale the rate before they know how many processes there are."""

import ast
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lrviz.config import Node
from lrviz.findings import Proposal
from lrviz.trainers.common import Launch
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import misleading_command
from lrviz.trainers.openmmlab.command import OPTIONS
from lrviz.trainers.openmmlab.config.resuming import Autoscale
from lrviz.trainers.openmmlab.mmcv.vocabulary import LR
from lrviz.words import count
from lrviz.workspace.checkout import checkout_at
from lrviz.workspace.command import Command, flag_name, flag_values, with_flag, without_flag
from lrviz.workspace.flags import Flags
from lrviz.workspace.syntax import branch_taken, nodes_in, statements

_FLAG = "--autoscale-lr"
_RECIPE_GPUS = 8  # what the flag takes every config to be for
_DEVICES = ("cfg.gpu_ids", "cfg.gpus")  # where a script keeps the GPUs that it scales by


def read_autoscale(command: Command, flags: Flags, root: Node, gpus: int) -> Launch:
    """Find the factor that the script applies, and report it if it is not for this run's GPUs."""
    setup, scaling = _find_scaling(command)
    span = command.span(_FLAG)
    if any(isinstance(node, ast.Name) and node.id == "world_size" for node in nodes_in(scaling)):
        scaled_for: int | None = gpus
    else:
        scaled_for = _count_devices(setup, flags.values, gpus)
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
    if "--gpus" in flags.names and _count_devices(setup, with_gpus, gpus) == gpus:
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


def _find_scaling(command: Command) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Return the statements ahead of the script's `if args.autoscale_lr`, and those inside it."""
    script = statements(checkout_at(Path()), command.program)
    inner = (getattr(node, "body", None) for node in nodes_in(script))
    for block in (script, *(body for body in inner if isinstance(body, list))):
        for at, statement in enumerate(block):
            if isinstance(statement, ast.If) and _argument(statement.test) == "autoscale_lr":
                return block[:at], statement.body
    return [], []


def _count_devices(setup: Sequence[ast.stmt], values: Mapping[str, Any], gpus: int) -> int | None:
    """Count the GPUs that the script has noted when it scales. None if lrviz cannot follow it."""
    if not any(map(_sets_devices, nodes_in(setup))):
        # Assume a stock script. Those that take --gpu-id keep one device, whatever is typed.
        if values["gpu_id"] is not None:
            return 1
        return len(values["gpu_ids"] or ()) or values["gpus"] or 1
    devices = None
    for statement in branch_taken(setup, lambda test: _decide(test, values)):
        if isinstance(statement, ast.Assign) and _sets_devices(statement):
            devices = _size(statement.value, values, gpus, devices)
        elif any(map(_sets_devices, ast.walk(statement))):
            devices = None
    return devices


def _sets_devices(node: ast.AST) -> bool:
    return isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in _DEVICES


def _size(node: ast.expr, values: Mapping[str, Any], gpus: int, noted: int | None) -> int | None:
    """Count the devices in an expression. `noted` is the count that the config has so far."""
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.List(items):
            return len(items)
        case ast.Name("world_size"):
            return gpus
        case ast.Call(ast.Name("range" | "list"), [inner]):
            return _size(inner, values, gpus, noted)
        case ast.Subscript(slice=ast.Slice() as part) if ast.unparse(part) in ("0:1", ":1"):
            return 1
        case ast.IfExp(test, body, orelse) if (truth := _decide(test, values)) is not None:
            return _size(body if truth else orelse, values, gpus, noted)
    if ast.unparse(node) in _DEVICES:
        return noted
    value = values.get(_argument(node))
    if isinstance(value, list):
        return len(value)
    return value if isinstance(value, int) else None


def _decide(test: ast.expr, values: Mapping[str, Any]) -> bool | None:
    """Evaluate a condition on the script's arguments. None if it depends on anything else."""
    match test:
        case ast.BoolOp(joiner, operands):
            truths = [_decide(operand, values) for operand in operands]
            if None in truths:
                return None
            return all(truths) if isinstance(joiner, ast.And) else any(truths)
        case ast.Compare(left, [operator], [ast.Constant(constant)]) if _argument(left) in values:
            is_equal = bool(values[_argument(left)] == constant)
            if isinstance(operator, ast.Is | ast.Eq):
                return is_equal
            return not is_equal if isinstance(operator, ast.IsNot | ast.NotEq) else None
    return bool(values[_argument(test)]) if _argument(test) in values else None


def _argument(node: ast.expr) -> str:
    """Return NAME for `args.NAME`, and '' for any other expression."""
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("args", "self.args"):
        return node.attr
    return ""
