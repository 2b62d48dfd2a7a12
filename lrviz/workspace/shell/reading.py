"""Reads one script from its first line."""

from collections.abc import Sequence
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.source import Span
from lrviz.workspace.command import Command, UnknownWord, Word
from lrviz.workspace.shell.parsing import ShellScript
from lrviz.workspace.shell.state import ADVICE, Leave, Log, Shell, StartedProgram
from lrviz.workspace.shell.statements import run_statement


class ShellOutcome(NamedTuple):
    started: list[StartedProgram]
    unknowns: tuple[UnknownWord, ...]  # the command's, and the script's after them
    failure: Span | None  # the line at which it is sure to exit with an error
    bash_only: Span | None  # syntax that its shell dies on


def read_script(
    script: ShellScript, name: str, arguments: Sequence[Word], command: Command, *, is_dash: bool
) -> ShellOutcome:
    """`name` is its $0. Raises LrvizError for a script that lrviz cannot read."""
    log = Log(tuple(arguments), command.unknowns, is_dash)
    shell = Shell(script, log, command.variables, command.folder)
    shell.run = run_statement
    shell.name = name
    shell.take_arguments(arguments)
    failure = None
    try:
        run_statement(shell, script.root)
    except Leave as leave:
        failure = leave.span if leave.status is False else None
    except RecursionError:
        raise LrvizError(f"a word in {name} is nested too many levels deep", ADVICE) from None
    return ShellOutcome(log.started, tuple(log.unknowns), failure, log.bash_only)
