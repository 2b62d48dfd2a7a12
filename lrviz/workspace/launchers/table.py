"""Every launcher, by its name. Each takes itself off a command, and gives what it starts."""

import os
import re
from collections.abc import Callable
from dataclasses import replace

from lrviz.quoting import ASSIGNMENT
from lrviz.workspace.command import Command
from lrviz.workspace.launchers import python, scripts, slurm
from lrviz.workspace.launchers.steps import (
    change_folder,
    make_inner_command,
    make_not_followed_error,
    resolve_executable,
    split_options,
)

# Takes a command's first program off, and gives the command or commands that it starts.
Unwrapper = Callable[[Command], Command | list[Command]]

_ENV_UNSET_OPTIONS = {"-u", "--unset"}
_ENV_FOLDER_OPTIONS = {"-C", "--chdir"}


def _unwrap_assignment(command: Command) -> Command:
    """Take a leading `NAME=value` off a command, and put it into the environment of the rest."""
    name, _, value = command.program.partition("=")
    with_variable = replace(command, variables={**command.variables, name: value})
    started_by = "env" if command.started_by == "env" else ""
    return make_inner_command(with_variable, command.arguments, started_by=started_by)


def _unwrap_env(command: Command) -> Command:
    """Take `env` off a command or, if it has options, apply and take off the first of them.

    Raises LrvizError for any option but `--unset` and `--chdir`.
    """
    supported = _ENV_UNSET_OPTIONS | _ENV_FOLDER_OPTIONS
    switches = r"-|-i|--ignore-environment"
    options, words = split_options(command.arguments, switches, stop_after=supported)
    if options.keys() - supported:
        raise make_not_followed_error("env with these options")
    if not options:
        return make_inner_command(command, words)
    option, value = options.popitem()
    if option in _ENV_FOLDER_OPTIONS:
        command = change_folder(command, value)
    else:
        variables = {name: text for name, text in command.variables.items() if name != value}
        command = replace(command, variables=variables)
    return make_inner_command(command, [command.program, *words])  # more options may follow


def _unwrap_wrapper(command: Command) -> Command:
    """Take off a program such as `nohup` or `nice`, which starts the words after its options."""
    _, words = split_options(command.arguments, r"-[fpvw]|-\d+")
    if command.program == "time":
        # At the prompt, `time` is a keyword, and the shell itself starts what follows it.
        return make_inner_command(command, words, started_by="")
    return make_inner_command(command, words)


def _unwrap_wrapper_with_operand(command: Command) -> Command:
    """Take off `timeout` with its duration, or `taskset` with its list of processors."""
    switches = r"-[vac]|--(foreground|preserve-status|verbose|cpu-list)"
    _, words = split_options(command.arguments, switches)
    return make_inner_command(command, words[1:])


def _refuse_remote_launcher(command: Command) -> Command:
    """Raise LrvizError for a program that runs its command in a container or on another machine."""
    raise make_not_followed_error(f"what {command.program} runs")


def _keep_final_program(command: Command) -> Command:
    """Return a command whose program is no launcher, with the file that is executed filled in."""
    return command if command.executable else resolve_executable(command)


_LAUNCHERS: tuple[tuple[str, Unwrapper], ...] = (
    ("env", _unwrap_env),
    ("nohup|nice|setsid|stdbuf|time", _unwrap_wrapper),
    ("timeout|taskset", _unwrap_wrapper_with_operand),
    (r"python[\d.]*(\.exe)?", python.unwrap_python),
    (r"torchrun|torch\.distributed\.(launch|run)", python.unwrap_torchrun),
    ("conda|mamba|micromamba", python.unwrap_conda),
    ("uv", python.unwrap_uv),
    ("mim", python.unwrap_mim),
    ("srun", slurm.unwrap_srun),
    ("sbatch", slurm.unwrap_sbatch),
    (scripts.SHELLS, scripts.unwrap_shell),
    ("qsub|bsub|docker|singularity|apptainer|ssh", _refuse_remote_launcher),
)


def find_unwrapper(command: Command) -> Unwrapper:
    """Find the function that takes a command's first program off, and gives what that starts.

    For a program that is neither a launcher nor a shell script, the function keeps the program.
    """
    if ASSIGNMENT.match(command.program):
        return _unwrap_assignment
    name = os.path.basename(command.program)
    for pattern, unwrap in _LAUNCHERS:
        if re.fullmatch(pattern, name):
            return unwrap
    return scripts.unwrap_script if scripts.is_shell_script(command) else _keep_final_program
