"""Reads one script from its first line."""

from collections.abc import Sequence
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.source import Span
from lrviz.workspace.command import Command, UnknownWord, Word
from lrviz.workspace.shell.parsing import ShellScript
from lrviz.workspace.shell.state import (
    RUN_INSIDE_ADVICE,
    ScriptRecord,
    Shell,
    ShellJump,
    StartedProgram,
)
from lrviz.workspace.shell.statements import run_statement


class ShellOutcome(NamedTuple):
    """What reading a script has found: the programs that it starts, and where it would die."""

    started: list[StartedProgram]
    unknowns: tuple[UnknownWord, ...]  # the command's, and the script's after them
    failure: Span | None  # the line at which it is sure to exit with an error
    bash_only: Span | None  # syntax that its shell dies on


def read_script(
    script: ShellScript, name: str, arguments: Sequence[Word], command: Command, *, is_dash: bool
) -> ShellOutcome:
    """Follow a script from its first line, without running it, and list what it would start.

    `name` is its $0. `command` gives its variables and its working folder. `is_dash` says that
    dash runs it, and not bash. Raises LrvizError for a script that lrviz cannot read.
    """
    record = ScriptRecord(tuple(arguments), command.unknowns, is_dash=is_dash)
    shell = Shell(script, record, command.variables, command.folder)
    shell.run = run_statement
    shell.name = name
    shell.set_arguments(arguments)
    failure = None
    try:
        run_statement(shell, script.root)
    except ShellJump as jump:
        if jump.status is False:
            failure = jump.span
    except RecursionError:
        message = f"a word in {name} is nested too many levels deep"
        raise LrvizError(message, RUN_INSIDE_ADVICE) from None
    return ShellOutcome(
        started=record.started,
        unknowns=tuple(record.unknowns),
        failure=failure,
        bash_only=record.bash_only,
    )
