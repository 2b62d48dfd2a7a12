"""Whether the trainer asks torch.load for a whole checkpoint, as it must from torch 2.6 on."""

import ast
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lrviz.source import Span
from lrviz.trainers.common import Launch, Origin, Problem
from lrviz.trainers.common.checkpoints import open_checkpoint
from lrviz.trainers.common.rules.launch_kinds import LOAD_ALL, refused_checkpoint
from lrviz.workspace.checkout import checkout_at
from lrviz.workspace.command import Command, flag_name
from lrviz.workspace.installed import release, search_path
from lrviz.workspace.pickles import TorchFile, loads_weights_only
from lrviz.workspace.syntax import definitions, nodes_in, statements

# The file of each library that loads checkpoints.
MMENGINE = "mmengine/runner/checkpoint.py"
MMCV = "mmcv/runner/checkpoint.py"
DET3D = "det3d/torchie/trainer/checkpoint.py"
# The function that opens a local file, from the newest releases to the oldest.
_LOCAL_LOADERS = ("load_from_local", "_load_checkpoint", "load_checkpoint")
_WEIGHTS_ONLY = "weights_only"


def open_with(
    loader: str, path: str, span: Span, command: Command, given: Launch
) -> tuple[TorchFile | None, list[Problem]]:
    """Open a checkpoint as the library does whose loading code is in the file `loader`."""
    script = statements(checkout_at(command.folder), command.program)
    asks_for_all = _script_loads_all(script) or _library_loads_all(loader, command, given)
    # TORCH_FORCE_WEIGHTS_ONLY_LOAD wins over the argument.
    is_plain = not asks_for_all or bool(loads_weights_only(None, command.variables))
    saved, problems = open_checkpoint(Path(path), span, command, given, plain_load=is_plain)
    if any(_callee(call).endswith("safe_globals") for call in _calls(script)):
        condition = f"the safe globals of {command.program} lack one of the checkpoint's classes"
        problems = [
            each.crashing_only_if(each.crash.depends_on or condition)
            if each.crash and each.rule == refused_checkpoint.id
            else each
            for each in problems
        ]
    return saved, problems


def _library_loads_all(loader: str, command: Command, given: Launch) -> bool:
    """Go by the library's code where that is here, since users patch it, else by its version."""
    version = given.trainer_version
    by_version = bool(loader == MMENGINE and version and _release_loads_all(version.value))
    if by_version and version and version.origin is Origin.OPTION:
        return True
    # A copy in the working folder counts last: Python finds it only if it was installed from there.
    copies = (command.folder, command.folder / loader.partition("/")[0])
    for folder in ((command.folder / command.program).parent, *search_path(command), *copies):
        functions = definitions(statements(checkout_at(folder), loader))
        if name := next((name for name in _LOCAL_LOADERS if name in functions), None):
            loads = [call for call in _calls([functions[name]]) if _callee(call) == "torch.load"]
            return bool(loads) and all(_turns_off_weights_only([call]) for call in loads)
    return by_version


def _release_loads_all(version: str) -> bool:
    """MMEngine passes weights_only=False from 0.11.0rc2 on."""
    is_earlier_candidate = re.match(r"v?0\.11\.0rc[01]\b", version)
    return release(version) >= (0, 11) and not is_earlier_candidate


def _script_loads_all(script: Sequence[ast.stmt]) -> bool:
    """Whether the script replaces torch.load, or sets torch's variable, for the library too."""
    functions = [node for node in nodes_in(script) if isinstance(node, ast.FunctionDef)]
    for node in nodes_in(script):
        if isinstance(node, ast.Assign) and "torch.load" in map(ast.unparse, node.targets):
            names = {each.id for each in ast.walk(node.value) if isinstance(each, ast.Name)}
            wrappers = [function for function in functions if function.name in names]
            if _turns_off_weights_only([node.value, *wrappers]):
                return True
    variable = flag_name(LOAD_ALL)
    settings = ({variable: str(value)} for value in _values_given(script, variable))
    return any(loads_weights_only(None, setting) is False for setting in settings)


def _turns_off_weights_only(code: Sequence[ast.AST]) -> bool:
    return any(value is False for value in _values_given(code, _WEIGHTS_ONLY))


def _values_given(code: Sequence[ast.AST], name: str) -> list[object]:
    """Find the constants in `f(name=…)`, `mapping[name] = …` and `mapping.setdefault(name, …)`."""
    values: list[ast.expr] = []
    for node in nodes_in(code):
        match node:
            case ast.keyword(arg=key, value=value) if key == name:
                values.append(value)
            case ast.Assign([ast.Subscript(slice=ast.Constant(item))], value) if item == name:
                values.append(value)
            case ast.Call(ast.Attribute(attr="setdefault"), [ast.Constant(item), value]):
                values += [value] if item == name else []
    return [value.value for value in values if isinstance(value, ast.Constant)]


def _calls(code: Iterable[ast.AST]) -> list[ast.Call]:
    return [node for node in nodes_in(code) if isinstance(node, ast.Call)]


def _callee(call: ast.Call) -> str:
    return ast.unparse(call.func)
