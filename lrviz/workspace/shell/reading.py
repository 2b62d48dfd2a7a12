"""Reads one script from its first line."""

from collections.abc import Sequence
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.source import Span
from lrviz.workspace.command import Command, Unknown, Word
from lrviz.workspace.shell.parsing import Script
from lrviz.workspace.shell.state import ADVICE, Leave, Log, Shell, Started
from lrviz.workspace.shell.statements import run_statement


class Outcome(NamedTuple):
    started: list[Started]
    unknowns: tuple[Unknown, ...]  # the command's, and the script's after them
    failure: Span | None  # the line at which it is sure to exit with an error
    bash_only: Span | None  # syntax that its shell dies on


def read_script(
    script: Script, name: str, arguments: Sequence[Word], command: Command, *, is_dash: bool
) -> Outcome:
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
    return Outcome(log.started, tuple(log.unknowns), failure, log.bash_only)
