"""The folder that a launch writes to."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lrviz.source import Span
from lrviz.trainers.common.problem import AT_START, Basis, Problem
from lrviz.trainers.common.rules.launch_kinds import refused_command, unexpected_start
from lrviz.workspace.command import Command
from lrviz.workspace.folders import find_write_obstacle


class Destination(NamedTuple):
    """A record of the launch: a folder that it must be able to write to."""

    path: Path
    span: Span  # that names it
    option: str  # the flag or key with which to name another
    checkpoints: str = ""  # the folder inside it that holds them
    is_searched: bool = False  # the trainer lists the checkpoints, to resume from the newest


def check_output(output: Destination, command: Command) -> Iterator[Problem]:
    """Report a folder that cannot be written, or whose checkpoints cannot be listed."""
    checkpoints = output.path / output.checkpoints
    for folder in (output.path, checkpoints):
        obstacle = find_write_obstacle(folder)
        if obstacle is None:
            continue
        path, cause = obstacle
        if os.path.abspath(path) in command.changed_files:
            return  # the script may remove the obstacle before this launch
        is_late = folder != output.path and os.path.isdir(folder)
        yield refused_command(
            output.span,
            f"the output cannot be written to {folder}: {path} {cause}",
            f"correct that, or name another folder with {output.option}",
            when="when it saves its first checkpoint" if is_late else AT_START,
            basis=Basis.VALUE,
            is_absent_here=True,
        )
        return
    if output.is_searched and os.path.isdir(checkpoints) and not os.access(checkpoints, os.R_OK):
        message = f"the checkpoints in {checkpoints} cannot be listed"
        effect = "the trainer starts from scratch and overwrites any that are there"
        remedy = f"make the folder readable, or name another with {output.option}"
        problem = unexpected_start(output.span, message, remedy, effect=effect)
        yield problem._replace(severity="error")
