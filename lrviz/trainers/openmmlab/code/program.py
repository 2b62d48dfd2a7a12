"""What the script that a command starts does with its flags for resuming."""

import ast
import os
from pathlib import Path
from typing import NamedTuple

from lrviz.trainers.openmmlab.code.runner_setup import name_of
from lrviz.workspace.checkout import checkout_around, checkout_at
from lrviz.workspace.command import Command
from lrviz.workspace.flags import find_declared
from lrviz.workspace.syntax import definitions, nodes_in, statements

_SCRIPT = "tools/train.py"


class Program(NamedTuple):
    """Facts from the syntax tree of a script for mmcv. Each is false if there is no script."""

    skips_absent_checkpoint: bool  # it starts from scratch if --resume-from names no file
    reads_auto_resume_key: bool  # MMDetection's overwrites the config's switch with the flag


def read_program(command: Command) -> Program:
    script = statements(checkout_at(command.folder), command.program)
    branches = (node for node in nodes_in(script) if isinstance(node, ast.If))
    bodies = (script, *(each.body for each in definitions(script).values()))
    unconditional = (statement for body in bodies for statement in body)
    return Program(
        skips_absent_checkpoint=any(map(_skips_absent_checkpoint, branches)),
        reads_auto_resume_key=bool(script) and not any(map(_sets_auto_resume, unconditional)),
    )


def _skips_absent_checkpoint(branch: ast.If) -> bool:
    if any(isinstance(node, ast.Raise | ast.Assert) for node in ast.walk(branch)):
        return False
    for node in ast.walk(branch.test):
        match node:
            case ast.Call(function, [ast.Attribute(attr="resume_from") as path]):
                if name_of(function) in ("isfile", "exists") and name_of(path.value) == "args":
                    return True
    return False


def _sets_auto_resume(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([ast.Attribute(attr="auto_resume")], ast.Attribute(attr="auto_resume")):
            return True
    return False


def takes_flag(command: Command, config: Path | None, flag: str) -> bool | None:
    """Look for a flag in the command's script, else in the config's. None if neither shows it."""
    script = str(command.program)
    if not os.path.isfile(script) and (checkout := checkout_around(config, _has_script)):
        script = str(checkout.root / _SCRIPT)
    declared = find_declared(script, None).flags
    return any(flag in each.names for each in declared) if declared else None


def _has_script(folder: Path) -> bool:
    return (folder / _SCRIPT).is_file()
