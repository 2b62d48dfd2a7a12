"""For how many GPUs a script's `--autoscale-lr` scales the rate."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from lrviz.workspace.checkout import checkout_at
from lrviz.workspace.command import Command
from lrviz.workspace.syntax import branch_taken, nodes_in, statements

_DEVICES = ("cfg.gpu_ids", "cfg.gpus")  # where a script keeps the GPUs that it scales by


def count_scaled_gpus(command: Command, values: Mapping[str, Any], gpus: int) -> int | None:
    """Count the GPUs that the script scales for. None if lrviz cannot follow it.

    `values` are the script's arguments, and `gpus` is the number that the run really has.
    """
    setup, scaling = _find_scaling(command)
    if any(isinstance(node, ast.Name) and node.id == "world_size" for node in nodes_in(scaling)):
        return gpus
    return _count_devices(setup, values, gpus)


def _find_scaling(command: Command) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Return the statements ahead of the script's `if args.autoscale_lr`, and those inside it."""
    script = statements(checkout_at(command.folder), command.program)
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
