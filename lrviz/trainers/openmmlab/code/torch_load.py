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
from lrviz.workspace.installed import list_search_path, parse_version_numbers
from lrviz.workspace.pickles import TorchFile, loads_weights_only
from lrviz.workspace.syntax import index_definitions, nodes_in, parse_statements

# The file of each library that loads checkpoints.
MMENGINE = "mmengine/runner/checkpoint.py"
MMCV = "mmcv/runner/checkpoint.py"
DET3D = "det3d/torchie/trainer/checkpoint.py"
# The function that opens a local file, from the newest releases to the oldest.
_LOCAL_LOADERS = ("load_from_local", "_load_checkpoint", "load_checkpoint")
_WEIGHTS_ONLY = "weights_only"


def open_as_library(
    loader: str, path: str, span: Span, command: Command, given: Launch
) -> tuple[TorchFile | None, list[Problem]]:
    """Open the checkpoint at `path` as a library does. `loader` is the file of its loading code.

    Return the contents, or None if there are none, with the problems that the trainer would meet.
    These point at `span`.
    """
    script = parse_statements(checkout_at(command.folder), command.program)
    asks_for_all = _script_loads_all(script) or _library_loads_all(loader, command, given)
    # TORCH_FORCE_WEIGHTS_ONLY_LOAD wins over the argument.
    is_plain = not asks_for_all or bool(loads_weights_only(None, command.variables))
    saved, problems = open_checkpoint(Path(path), span, command, given, plain_load=is_plain)
    if any(_spell_callee(call).endswith("safe_globals") for call in _list_calls(script)):
        condition = f"the safe globals of {command.program} lack one of the checkpoint's classes"
        problems = [_make_refusal_conditional(problem, condition) for problem in problems]
    return saved, problems


def _make_refusal_conditional(problem: Problem, condition: str) -> Problem:
    """If a problem is torch's refusal of a checkpoint, let its crash depend on `condition`.

    A condition that it has already is kept.
    """
    if problem.crash and problem.rule == refused_checkpoint.id:
        return problem.crashing_only_if(problem.crash.depends_on or condition)
    return problem


def _library_loads_all(loader: str, command: Command, given: Launch) -> bool:
    """Tell whether the library whose file is `loader` passes weights_only=False to torch.load.

    Go by its code where that is here, since users patch it, and else by its version.
    """
    version = given.trainer_version
    by_version = bool(loader == MMENGINE and version and _release_loads_all(version.value))
    if by_version and version and version.origin is Origin.OPTION:
        return True
    script_folder = (command.folder / command.program).parent
    package = loader.partition("/")[0]
    # A copy in the working folder counts last: Python finds it only if it was installed from there.
    copies = (command.folder, command.folder / package)
    for folder in (script_folder, *list_search_path(command), *copies):
        functions = index_definitions(parse_statements(checkout_at(folder), loader))
        for name in _LOCAL_LOADERS:
            if name in functions:
                calls = _list_calls([functions[name]])
                loads = [call for call in calls if _spell_callee(call) == "torch.load"]
                return bool(loads) and all(_turns_off_weights_only([call]) for call in loads)
    return by_version


def _release_loads_all(version: str) -> bool:
    """Tell whether a release of MMEngine passes weights_only=False, as from 0.11.0rc2 on."""
    is_earlier_candidate = re.match(r"v?0\.11\.0rc[01]\b", version)
    return parse_version_numbers(version) >= (0, 11) and not is_earlier_candidate


def _script_loads_all(script: Sequence[ast.stmt]) -> bool:
    """Tell whether a script turns weights_only off for the libraries that it calls, too.

    It can replace torch.load by a wrapper, or set torch's environment variable.
    """
    functions = [node for node in nodes_in(script) if isinstance(node, ast.FunctionDef)]
    for node in nodes_in(script):
        if isinstance(node, ast.Assign) and "torch.load" in map(ast.unparse, node.targets):
            names = {part.id for part in ast.walk(node.value) if isinstance(part, ast.Name)}
            wrappers = [function for function in functions if function.name in names]
            if _turns_off_weights_only([node.value, *wrappers]):
                return True
    variable = flag_name(LOAD_ALL)
    settings = ({variable: str(value)} for value in _list_constants_named(script, variable))
    return any(loads_weights_only(None, setting) is False for setting in settings)


def _turns_off_weights_only(code: Sequence[ast.AST]) -> bool:
    return any(value is False for value in _list_constants_named(code, _WEIGHTS_ONLY))


def _list_constants_named(code: Sequence[ast.AST], name: str) -> list[object]:
    """Find the constants in `f(name=…)`, `mapping[name] = …` and `mapping.setdefault(name, …)`."""
    values: list[ast.expr] = []
    for node in nodes_in(code):
        match node:
            case ast.keyword(arg=key, value=value) if key == name:
                values.append(value)
            case ast.Assign([ast.Subscript(slice=ast.Constant(item))], value) if item == name:
                values.append(value)
            case ast.Call(ast.Attribute(attr="setdefault"), [ast.Constant(item), value]):
                if item == name:
                    values.append(value)
    return [value.value for value in values if isinstance(value, ast.Constant)]


def _list_calls(code: Iterable[ast.AST]) -> list[ast.Call]:
    return [node for node in nodes_in(code) if isinstance(node, ast.Call)]


def _spell_callee(call: ast.Call) -> str:
    return ast.unparse(call.func)
