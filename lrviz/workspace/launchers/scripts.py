"""Shell scripts: which shell runs one, whether that works, and the commands that it starts."""

import os
import re
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING

from lrviz.config import read_source
from lrviz.config.files import read_start
from lrviz.errors import LrvizError
from lrviz.source import Source, Span
from lrviz.workspace.command import Command, Fault, Word, has_unknown
from lrviz.workspace.folders import suggest_path, working_in
from lrviz.workspace.launchers.steps import (
    find_program,
    make_inner_command,
    make_not_followed_error,
    split_options,
)

if TYPE_CHECKING:
    from lrviz.workspace.shell.reading import ShellOutcome

_LAUNCH = "python -m torch.distributed.launch"
# For a script that is not here, by its name and a pattern of its arguments: the line that it runs.
_STOCK_SCRIPTS = {
    ("dist_train.sh", r"\d+( -|$)"): _LAUNCH + " --nproc_per_node=$1"
    " train.py --launcher pytorch ${@:2}",
    ("dist_train.sh", ""): _LAUNCH + " --nnodes=${NNODES:-1} --nproc_per_node=$2"
    " $(dirname $0)/train.py $1 --launcher pytorch ${@:3}",
    ("torch_train.sh", ""): "torchrun --nproc_per_node=$1 train.py --launcher pytorch ${@:2}",
    ("slurm_train.sh", r"\S+ \S+ \d+( |$)"): "srun --ntasks=$3 $SRUN_ARGS"
    " python train.py --launcher slurm ${@:4}",
    ("slurm_train.sh", ""): "srun --ntasks=${GPUS:-8} $SRUN_ARGS"
    " python tools/train.py $3 --work-dir=$4 --launcher=slurm ${@:5}",
    ("slurm_train_v2.sh", ""): "srun " + _LAUNCH + " --nproc_per_node=${GPUS_PER_NODE:-8}"
    " train.py --launcher pytorch ${@:4}",
}  # fmt: skip
_SHEBANG = re.compile(r"#!\s*(?:\S*/env\s+(?:-S\s+)?)?(\S*\b(?:ba|da|z)?sh)\b")
_SHEBANG_BYTES = 200
SHELLS = "(ba|da|z)?sh"
YOLO_PROGRAMS = ("yolo", "ultralytics")


def is_shell_script(command: Command) -> bool:
    """Tell whether the program is a shell script of the user's, by its suffix or its first line."""
    if command.program.endswith((".sh", ".bash", ".slurm", ".sbatch")):
        return True
    path = command.folder / command.program
    if path.name in YOLO_PROGRAMS:
        return False  # an installer may begin it with #!/bin/sh, to find its Python
    if "/" not in command.program or command.program.startswith("/") or not os.path.isfile(path):
        return False
    try:
        return bool(_SHEBANG.match(read_start(path)[:_SHEBANG_BYTES].decode(errors="replace")))
    except OSError:
        return False


def unwrap_shell(command: Command) -> list[Command]:
    """List the commands that `bash SCRIPT` or `bash -c TEXT` starts, or the same with `sh`."""
    switches = r"-[abefhilmnuvx]+|--login|--norc"
    options, words = split_options(command.arguments, switches, stop_after=("-c",))
    text = options.get("-c")
    if not text and words and any("c" in name[1:] for name in options):
        text = words[0]  # the c stands among other letters
    if text:
        return follow_script_text(command, text, command.program)
    if not words:
        raise make_not_followed_error(f"what {command.program} reads from its input")
    return unwrap_script(make_inner_command(command, words), typed_shell=command.program)


def unwrap_script(command: Command, typed_shell: Word | None = None) -> list[Command]:
    """List the commands that a shell script starts. `typed_shell` is the shell before its name.

    An absent script that has the name of a trainer's stock script is assumed to be that one.
    """
    source_or_fault = read_script_file(command)
    if isinstance(source_or_fault, Source):
        return follow_script_file(command, source_or_fault, typed_shell)
    arguments = " ".join(command.arguments)
    for (name, pattern), line in _STOCK_SCRIPTS.items():
        if name == os.path.basename(command.program) and re.match(pattern, arguments):
            assumed = Source(command.program, line)
            return _follow_script(
                command, assumed, shell_name=None, stands_for=command.program.span
            )
    return [command.as_dead(source_or_fault)]


def read_script_file(command: Command) -> Source | Fault:
    """Read the script that is a command's program, or return the fault that the shell dies of.

    Raises LrvizError if its path is not known, or if an earlier line of a script writes it.
    """
    name = command.program
    unknown = command.find_unknown() if has_unknown(f"{name}{command.folder}") else None
    if unknown:
        message = f"the script that this starts comes from {unknown.what}"
        raise LrvizError(f"{message}, which lrviz cannot follow", span=unknown.span)
    path = os.path.normpath(command.folder / name)
    if path in command.changed_files:
        raise make_not_followed_error(f"{name}, which an earlier line writes")
    if not os.path.isfile(path):
        return _report_absent_script(command)
    source = read_source(name if command.folder == command.typed_in else os.path.relpath(path))
    first_line, _, _ = read_start(Path(path)).partition(b"\n")
    if b"\0" in first_line:
        message = f"the shell reads {name} as a binary file, as it does any file in UTF-16"
        return Fault(name.span, message, "save it as UTF-8")
    return source


def _report_absent_script(command: Command) -> Fault:
    """Word the fault of a script that is not there, and suggest a similar path if one exists."""
    name = command.program
    message = f"there is no {name}"
    with working_in(command.folder):
        similar = suggest_path(name)
    if similar:
        remedy = f"did you mean {similar}?"
        return Fault(name.span, message, remedy, words=command.replace_word(name, similar))
    return Fault(name.span, message, "correct the path, or start in its folder")


def follow_script_text(command: Command, text: Word, shell_name: str) -> list[Command]:
    """List the commands that a shell starts for code in one word, as after `bash -c`."""
    without_arguments = replace(command, arguments=(), tail=())
    source = Source(command.program, text)
    return _follow_script(without_arguments, source, shell_name, stands_for=text.span)


def follow_script_file(
    command: Command, source: Source, typed_shell: Word | None = None
) -> list[Command]:
    """List the commands that a script starts, under `typed_shell` or the shell of its shebang."""
    shell_name: str | None = typed_shell
    shebang = _SHEBANG.match(source.text)
    if not shell_name and shebang:
        shell_name = shebang[1]
    return _follow_script(command, source, shell_name)


def _follow_script(
    command: Command, source: Source, shell_name: str | None, stands_for: Span | None = None
) -> list[Command]:
    """List the commands that a script starts, when `command` runs it with the named shell.

    If the script would die, the list ends with a dead command that holds the fault. `stands_for`
    is the place in the command at which to report a script that is not a file here.
    """
    from lrviz.workspace.shell.parsing import ShellScript
    from lrviz.workspace.shell.reading import read_script

    script = ShellScript(source, stands_for)
    if span := script.find_carriage_return():
        message = (
            f"{source.name} has Windows line ends (CRLF), "
            "which the shell reads as part of each command"
        )
        remedy = f"convert it: sed -i 's/\\r$//' {source.name}"
        command = command.with_fault(Fault(span, message, remedy))
    is_dash = _is_dash(command, shell_name)
    try:
        outcome = read_script(script, command.program, command.arguments, command, is_dash=is_dash)
    except LrvizError:
        if command.faults:
            return [command.as_dead()]
        raise
    return _list_script_commands(command, outcome, source.name, shell_name)


def _list_script_commands(
    command: Command, outcome: "ShellOutcome", script_name: str, shell_name: str | None
) -> list[Command]:
    """Make a command of each program that a script starts, and a dead one if the script dies.

    `command` is the one that runs the script, and `outcome` is what reading it has found.
    """
    tail = command.tail
    if not command.shell_scripts:
        # A remedy may edit the flags, which a script usually hands on, but not its own arguments.
        tail = tuple(dropwhile(lambda word: not word.startswith("-"), tail))
    inside_script = replace(
        command,
        tail=tail,
        shell_scripts=(*command.shell_scripts, command.program),
        unknowns=outcome.unknowns,
        executable=None,
    )
    commands = []
    for program in outcome.started:
        at_line = replace(
            inside_script,
            variables=program.variables,
            folder=program.folder,
            condition=command.condition or program.condition,
            changed_files=(*command.changed_files, *program.changed_files),
        )
        if program.bash_only:
            at_line = at_line.with_fault(
                _report_bash_syntax(command, program.bash_only, shell_name)
            )
        last_word = program.words[-1]
        if last_word.isspace() and last_word.span.text.startswith("\\"):
            message = "a space follows this backslash, and becomes the program's last argument"
            at_line = at_line.with_fault(Fault(last_word.span, message, "delete the space"))
        commands.append(make_inner_command(at_line, program.words, started_by=""))
    if outcome.bash_only:
        fault = _report_bash_syntax(command, outcome.bash_only, shell_name)
        commands.append(inside_script.as_dead(fault))
    elif outcome.failure:
        message = f"{script_name} exits on this line, before it starts any training"
        commands.append(
            inside_script.as_dead(Fault(outcome.failure, message, "check its arguments"))
        )
    return commands


def _is_dash(command: Command, shell_name: str | None) -> bool:
    """Tell whether the named shell is dash on this machine, as `sh` is on Debian and Ubuntu."""
    if not shell_name:
        return False
    with_system_path = replace(command, variables={"PATH": os.defpath})
    path = find_program(command, shell_name) or find_program(with_system_path, shell_name)
    return path is not None and os.path.basename(os.path.realpath(path)) == "dash"


def _report_bash_syntax(command: Command, span: Span, shell_name: str | None) -> Fault:
    """Word the fault of syntax at `span` that only bash has, in a script that dash runs."""
    message = f"only bash understands this, and {os.path.basename(shell_name or '')} is dash here"
    if isinstance(shell_name, Word):  # it was typed, and does not come from the first line
        corrected = command.replace_word(shell_name, "bash")
        return Fault(span, message, "start the script with bash", words=corrected)
    return Fault(span, message, "make its first line #!/bin/bash")
