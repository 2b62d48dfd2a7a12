"""Whether a script like PointRCNN's or OpenPCDet's saves only when `ckpt_save_interval` says so."""

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lrviz.workspace.checkout import checkout_at
from lrviz.workspace.syntax import get_last_name, nodes_in, parse_statements

_INTERVAL = "ckpt_save_interval"
_SAVER = re.compile(r"^torch\.save$|save_?(checkpoint|ckpt|model|params|state|weights)\w*$")
_STOCK_LOOP = "train_utils/train_utils.py"


def saves_only_at_interval(script: Path) -> bool:
    """Tell whether a script saves checkpoints only every `ckpt_save_interval` epochs.

    Some forks also save their last epochs. Code that is not at hand is taken to be stock.
    """
    folder = checkout_at(script.absolute().parent)
    body = parse_statements(folder, script.name)
    if any(map(_replaces_interval, nodes_in(body))) or any(map(_saves_otherwise, body)):
        return False
    modules = [parse_statements(folder, name) for name in _list_imported_files(body)]
    nodes = nodes_in(statement for module in (body, *modules) for statement in module)
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    loops = [
        function for function in functions if any(map(_divides_by_interval, ast.walk(function)))
    ]
    if not loops:
        return not parse_statements(folder, _STOCK_LOOP)
    return not any(map(_saves_otherwise, loops))


def _list_imported_files(body: Sequence[ast.stmt]) -> Iterator[str]:
    """Yield the paths at which a script's imported modules with "train" in their name may lie.

    The paths count from the script's folder, and need not exist.
    """
    for node in nodes_in(body):
        modules = []
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        for module in modules:
            if "train" in module:
                path = module.replace(".", "/")
                yield f"{path}.py"
                yield f"../{path}.py"


def _replaces_interval(node: ast.AST) -> bool:
    """Tell whether a node assigns to `ckpt_save_interval`, or passes another value for it."""
    if isinstance(node, ast.keyword) and node.arg == _INTERVAL:
        return get_last_name(node.value) != _INTERVAL
    return isinstance(node, ast.Assign) and _INTERVAL in map(get_last_name, node.targets)


def _saves_otherwise(code: ast.AST) -> bool:
    """Tell whether code saves a checkpoint outside an `if epoch % ckpt_save_interval == 0`."""
    branches = (node for node in ast.walk(code) if isinstance(node, ast.If))
    periodic = (branch.body for branch in branches if _requires_interval(branch.test))
    guarded = {node for body in periodic for node in nodes_in(body)}
    calls = (node for node in ast.walk(code) if isinstance(node, ast.Call))
    return any(_SAVER.search(ast.unparse(call.func)) for call in calls if call not in guarded)


def _requires_interval(test: ast.expr) -> bool:
    """Tell whether a condition holds only if `… % ckpt_save_interval == 0`."""
    match test:
        case ast.BoolOp(ast.And(), conditions):
            return any(map(_requires_interval, conditions))
        case ast.Compare(left, [ast.Eq()], [ast.Constant(0)]):
            return _divides_by_interval(left)
    return False


def _divides_by_interval(node: ast.AST) -> bool:
    """Tell whether a node is `… % ckpt_save_interval`."""
    match node:
        case ast.BinOp(op=ast.Mod(), right=divisor):
            return get_last_name(divisor) == _INTERVAL
    return False
