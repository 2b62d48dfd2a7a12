"""What the script that a command starts does with its flags for resuming and validating."""

import ast
import os
from pathlib import Path
from typing import NamedTuple

from lrviz.trainers.openmmlab.code.runner_setup import list_names
from lrviz.workspace.checkout import checkout_at, find_checkout_around
from lrviz.workspace.command import Command
from lrviz.workspace.flags import find_declared_flags
from lrviz.workspace.syntax import get_last_name, index_definitions, nodes_in, parse_statements

_SCRIPT = "tools/train.py"
_VALIDATION_KEYS = ("val", "val_cfg", "val_dataloader", "workflow", "no_validate")


class ScriptFacts(NamedTuple):
    """Facts from the syntax tree of a script. Each is false if there is no script."""

    skips_absent_checkpoint: bool  # it starts from scratch if --resume-from names no file
    reads_auto_resume_key: bool  # MMDetection's overwrites the config's switch with the flag
    changes_validation: bool  # it decides on the validation data in a way of its own


def read_program(command: Command) -> ScriptFacts:
    """Read how the script that a command starts treats resuming and validation."""
    script = parse_statements(checkout_at(command.folder), command.program)
    branches = (node for node in nodes_in(script) if isinstance(node, ast.If))
    bodies = (script, *(definition.body for definition in index_definitions(script).values()))
    unconditional = (statement for body in bodies for statement in body)
    return ScriptFacts(
        skips_absent_checkpoint=any(map(_skips_absent_checkpoint, branches)),
        reads_auto_resume_key=bool(script) and not any(map(_sets_auto_resume, unconditional)),
        changes_validation=any(map(_changes_validation, script)),
    )


def _changes_validation(node: ast.AST) -> bool:
    """Tell whether code decides on validation otherwise than by the stock scripts' flags."""
    match node:
        case ast.If(test=ast.Attribute(attr="no_validate")):
            return False  # the stock way, which the command shows
        case ast.keyword("validate", value):
            return not {"validate", "no_validate"} & set(map(get_last_name, ast.walk(value)))
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            names = set(list_names(ast.walk(node)))
            # The stock scripts give the workflow's validation set the training pipeline.
            return not names.isdisjoint(_VALIDATION_KEYS) and "pipeline" not in names
    return any(map(_changes_validation, ast.iter_child_nodes(node)))


def _skips_absent_checkpoint(branch: ast.If) -> bool:
    """Tell whether an `if` tests that args.resume_from exists, and raises no error if not."""
    if any(isinstance(node, ast.Raise | ast.Assert) for node in ast.walk(branch)):
        return False
    for node in ast.walk(branch.test):
        match node:
            case ast.Call(function, [ast.Attribute(attr="resume_from") as path]):
                if (
                    get_last_name(function) in ("isfile", "exists")
                    and get_last_name(path.value) == "args"
                ):
                    return True
    return False


def _sets_auto_resume(statement: ast.stmt) -> bool:
    """Tell whether a statement is of the form `cfg.auto_resume = args.auto_resume`."""
    match statement:
        case ast.Assign([ast.Attribute(attr="auto_resume")], ast.Attribute(attr="auto_resume")):
            return True
    return False


def takes_flag(command: Command, config: Path | None, flag: str) -> bool | None:
    """Tell whether the command's script declares a flag. Return None if it shows no flags at all.

    If that script is not here, go by the tools/train.py of the checkout around `config`.
    """
    script = str(command.program)
    if not os.path.isfile(script):
        checkout = find_checkout_around(config, _has_script)
        if checkout:
            script = str(checkout.root / _SCRIPT)
    declarations = find_declared_flags(script, None).flags
    if not declarations:
        return None
    return any(flag in declaration.names for declaration in declarations)


def _has_script(folder: Path) -> bool:
    return (folder / _SCRIPT).is_file()
