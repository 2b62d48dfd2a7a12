"""Every launcher, by its name. Each takes itself off a command, and gives what it starts."""

import os
import re
from collections.abc import Callable
from dataclasses import replace

from lrviz.quoting import ASSIGNMENT
from lrviz.workspace.command import Command
from lrviz.workspace.launchers import python, scripts, slurm
from lrviz.workspace.launchers.steps import (
    moved,
    not_followed,
    split_options,
    starting,
    with_executable,
)

Launcher = Callable[[Command], Command | list[Command]]
_UNSET = {"-u", "--unset"}
_FOLDER = {"-C", "--chdir"}


def _assignment(command: Command) -> Command:
    name, _, value = command.program.partition("=")
    variables = {**command.variables, name: value}
    by = command.started_by if command.started_by == "env" else ""
    return starting(replace(command, variables=variables), command.arguments, by=by)


def _env(command: Command) -> Command:
    switches = r"-|-i|--ignore-environment"
    options, words = split_options(command.arguments, switches, last=_UNSET | _FOLDER)
    if options.keys() - _UNSET - _FOLDER:
        raise not_followed("env with these options")
    if options:  # more of them may follow
        words = [command.program, *words]
    if options.keys() & _FOLDER:
        return starting(moved(command, *options.values()), words)
    kept = {
        name: value for name, value in command.variables.items() if name not in options.values()
    }
    return starting(replace(command, variables=kept), words)


def _wrapper(command: Command) -> Command:
    words = split_options(command.arguments, r"-[fpvw]|-\d+")[1]
    # At the prompt, `time` is a keyword, and the shell itself starts what follows it.
    return starting(command, words, by="" if command.program == "time" else None)


def _wrapper_with_operand(command: Command) -> Command:
    """`timeout` takes a duration before the program, and `taskset` its processors."""
    switches = r"-[vac]|--(foreground|preserve-status|verbose|cpu-list)"
    return starting(command, split_options(command.arguments, switches)[1][1:])


def _container(command: Command) -> Command:
    raise not_followed(f"what {command.program} runs")


def _end(command: Command) -> Command:
    return command if command.executable else with_executable(command)


_LAUNCHERS: tuple[tuple[str, Launcher], ...] = (
    ("env", _env),
    ("nohup|nice|setsid|stdbuf|time", _wrapper),
    ("timeout|taskset", _wrapper_with_operand),
    (r"python[\d.]*(\.exe)?", python.python),
    (r"torchrun|torch\.distributed\.(launch|run)", python.torchrun),
    ("conda|mamba|micromamba", python.conda),
    ("uv", python.uv),
    ("mim", python.mim),
    ("srun", slurm.srun),
    ("sbatch", slurm.sbatch),
    (scripts.SHELLS, scripts.shell),
    ("qsub|bsub|docker|singularity|apptainer|ssh", _container),
)


def find_step(command: Command) -> Launcher:
    """Give the step for a command's program. That of the last program gives the program itself."""
    if ASSIGNMENT.match(command.program):
        return _assignment
    name = os.path.basename(command.program)
    for pattern, step in _LAUNCHERS:
        if re.fullmatch(pattern, name):
            return step
    return scripts.start_script if scripts.is_shell_script(command) else _end
