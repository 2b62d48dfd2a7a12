"""What the script that a command starts does with its flags for resuming and validating."""

import ast
import os
from pathlib import Path
from typing import NamedTuple

from lrviz.trainers.openmmlab.code.runner_setup import list_names, name_of
from lrviz.workspace.checkout import checkout_around, checkout_at
from lrviz.workspace.command import Command
from lrviz.workspace.flags import find_declared
from lrviz.workspace.syntax import definitions, nodes_in, statements

_SCRIPT = "tools/train.py"
_VALIDATION_KEYS = ("val", "val_cfg", "val_dataloader", "workflow", "no_validate")


class ScriptFacts(NamedTuple):
    """Facts from the syntax tree of a script. Each is false if there is no script."""

    skips_absent_checkpoint: bool  # it starts from scratch if --resume-from names no file
    reads_auto_resume_key: bool  # MMDetection's overwrites the config's switch with the flag
    changes_validation: bool  # it decides on the validation data in a way of its own


def read_program(command: Command) -> ScriptFacts:
    script = statements(checkout_at(command.folder), command.program)
    branches = (node for node in nodes_in(script) if isinstance(node, ast.If))
    bodies = (script, *(each.body for each in definitions(script).values()))
    unconditional = (statement for body in bodies for statement in body)
    return ScriptFacts(
        skips_absent_checkpoint=any(map(_skips_absent_checkpoint, branches)),
        reads_auto_resume_key=bool(script) and not any(map(_sets_auto_resume, unconditional)),
        changes_validation=any(map(_changes_validation, script)),
    )


def _changes_validation(node: ast.AST) -> bool:
    match node:
        case ast.If(test=ast.Attribute(attr="no_validate")):
            return False  # the stock way, which the command shows
        case ast.keyword("validate", value):
            return not {"validate", "no_validate"} & set(map(name_of, ast.walk(value)))
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            names = set(list_names(ast.walk(node)))
            # The stock scripts give the workflow's validation set the training pipeline.
            return not names.isdisjoint(_VALIDATION_KEYS) and "pipeline" not in names
    return any(map(_changes_validation, ast.iter_child_nodes(node)))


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
