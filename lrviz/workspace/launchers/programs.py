"""Whether a program would start at all."""

import os
import re

from lrviz.quoting import ASSIGNMENT
from lrviz.words import quote_value
from lrviz.workspace.command import Command, Fault, has_unknown
from lrviz.workspace.environments import is_elsewhere
from lrviz.workspace.launchers.steps import find_program

# These take a script or a module as their argument, and do not execute it.
_INTERPRETERS = re.compile(r"python.*|torch.*|(ba|da|z)?sh|sbatch|mim|uv")
_PYTHON_PROGRAMS = re.compile(r"python[\d.]*|torchrun|yolo|mim")
_INTERPRETER_BY_SUFFIX = {".py": "python", ".sh": "bash"}


def check_program(command: Command) -> Command:
    """Return the command, with a fault if the shell or launcher cannot execute its program."""
    if _INTERPRETERS.fullmatch(command.started_by):
        return command
    fault = _find_fault(command)
    return command.with_fault(fault) if fault else command


def _find_fault(command: Command) -> Fault | None:
    """Find why a command's program cannot be executed. Returns None if it can, or if unknown."""
    program = command.program
    if ASSIGNMENT.match(program):
        # Only a shell and `env` take NAME=value for an assignment.
        return None if command.started_by in ("", "env") else _report_misplaced_variable(command)
    if has_unknown(f"{program}{command.folder}"):
        return None
    path = command.folder / program
    is_alone = not (command.arguments or command.shell_scripts or program.startswith("./"))
    if path.suffix in (".yaml", ".yml") or (path.suffix == ".py" and is_alone):
        return None  # a config, which was meant for lrviz audit
    interpreter = _INTERPRETER_BY_SUFFIX.get(path.suffix, "bash")
    with_interpreter = command.replace_word(program, interpreter, program)
    is_changed = os.path.normpath(path) in command.changed_files
    if "/" in program and os.path.isfile(path) and not (os.access(path, os.X_OK) or is_changed):
        message = f"{program} does not have the permission to be executed"
        remedy = f"start it with {interpreter}, or run chmod +x on it"
        return Fault(program.span, message, remedy, with_interpreter)
    if find_program(command, program) or is_elsewhere(command.variables):
        return None
    if path.suffix in _INTERPRETER_BY_SUFFIX and os.path.isfile(path):
        message = f"the shell does not look for {program} in the current folder"
        return Fault(program.span, message, f"start it with {interpreter}", with_interpreter)
    if _PYTHON_PROGRAMS.fullmatch(path.name) and not command.is_remote:
        remedy = (
            "activate the environment that has it, "
            "or pass --torch V if the job runs in another environment"
        )
        return Fault(program.span, f"there is no {program} here", remedy, is_of_environment=True)
    return None


def _report_misplaced_variable(command: Command) -> Fault:
    """Word the fault of a `NAME=value` that stands after a launcher, as in `nohup A=1 python`."""
    assignment = command.program
    other_words = command.replace_word(assignment)  # empty if it stands in a script
    return Fault(
        span=assignment.span,
        message=f"{command.started_by} reads {quote_value(assignment)} as the name of the program "
        "to "
        "start",
        remedy=f"put the variable before {command.started_by}",
        words=(assignment, *other_words) if other_words else (),
    )
