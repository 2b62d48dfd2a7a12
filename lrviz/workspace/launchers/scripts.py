"""Shell scripts: which shell runs one, whether that works, and the commands that it starts."""

import os
import re
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

from lrviz.config import read_source
from lrviz.config.files import read_start
from lrviz.errors import LrvizError
from lrviz.source import Source, Span
from lrviz.workspace.command import Command, Fault, Word, has_unknown
from lrviz.workspace.folders import suggest_path, working_in
from lrviz.workspace.launchers.steps import find_program, not_followed, split_options, starting

_LAUNCH = "python -m torch.distributed.launch"
# For a script that is not here, by its name and a pattern of its arguments: the line that it runs.
_STOCK = {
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
        return bool(_SHEBANG.match(read_start(path)[:200].decode(errors="replace")))
    except OSError:
        return False


def shell(command: Command) -> list[Command]:
    """`bash script`, or `bash -c text`."""
    options, words = split_options(
        command.arguments, r"-[abefhilmnuvx]+|--login|--norc", last=("-c",)
    )
    if text := options.get("-c") or next(
        (words[0] for name in options if "c" in name[1:] and words), None
    ):
        return run_text(command, text, command.program)
    if not words:
        raise not_followed(f"what {command.program} reads from its input")
    return start_script(starting(command, words), typed_shell=command.program)


def start_script(command: Command, typed_shell: Word | None = None) -> list[Command]:
    source = read_script_file(command)
    if isinstance(source, Source):
        return run_script(command, source, typed_shell)
    arguments = " ".join(command.arguments)
    for (name, pattern), line in _STOCK.items():
        if name == os.path.basename(command.program) and re.match(pattern, arguments):
            return _run(
                command, Source(command.program, line), None, stands_for=command.program.span
            )
    return [command.dying(source)]


def read_script_file(command: Command) -> Source | Fault:
    name = command.program
    if has_unknown(f"{name}{command.folder}") and (unknown := command.find_unknown()):
        message = f"the script that this starts comes from {unknown.what}"
        raise LrvizError(f"{message}, which lrviz cannot follow", span=unknown.span)
    path = os.path.normpath(command.folder / name)
    if path in command.changed_files:
        raise not_followed(f"{name}, which an earlier line writes")
    if os.path.isfile(path):
        source = read_source(name if command.folder == command.typed_in else os.path.relpath(path))
        if b"\0" in read_start(Path(path)).partition(b"\n")[0]:
            message = f"the shell takes {name} for a binary file, as it does any in UTF-16"
            return Fault(name.span, message, "save it as UTF-8")
        return source
    with working_in(command.folder):
        meant = suggest_path(name)
    remedy = f"did you mean {meant}?" if meant else "correct the path, or start in its folder"
    return Fault(
        name.span, f"there is no {name}", remedy, command.corrected(name, meant) if meant else ()
    )


def run_text(command: Command, text: Word, shell_name: str) -> list[Command]:
    inner = replace(command, arguments=(), tail=())
    return _run(inner, Source(command.program, text), shell_name, stands_for=text.span)


def run_script(command: Command, source: Source, typed_shell: Word | None = None) -> list[Command]:
    named = _SHEBANG.match(source.text)
    return _run(command, source, typed_shell or (named[1] if named else None))


def _run(
    command: Command, source: Source, shell_name: str | None, stands_for: Span | None = None
) -> list[Command]:
    from lrviz.workspace.shell.parsing import ShellScript
    from lrviz.workspace.shell.reading import read_script

    script = ShellScript(source, stands_for)
    if span := script.find_carriage_return():
        message = f"{source.name} has Windows line ends (CRLF), which the shell takes for text"
        command = command.failing(
            Fault(span, message, f"convert it: sed -i 's/\\r$//' {source.name}")
        )
    try:
        outcome = read_script(
            script,
            command.program,
            command.arguments,
            command,
            is_dash=_is_dash(command, shell_name),
        )
    except LrvizError:
        if command.faults:
            return [command.dying()]
        raise
    # A remedy may edit the flags, which a script usually hands on, but not its own arguments.
    from_first_flag = tuple(dropwhile(lambda word: not word.startswith("-"), command.tail))
    inside = replace(
        command,
        tail=command.tail if command.shell_scripts else from_first_flag,
        shell_scripts=(*command.shell_scripts, command.program),
        unknowns=outcome.unknowns,
        executable=None,
    )
    commands = []
    for each in outcome.started:
        started = replace(
            inside,
            variables=each.variables,
            folder=each.folder,
            condition=command.condition or each.condition,
            changed_files=(*command.changed_files, *each.changed_files),
        )
        if each.bash_only:
            started = started.failing(_needs_bash(command, each.bash_only, shell_name))
        if (last := each.words[-1]).isspace() and last.span.text.startswith("\\"):
            message = "a space follows this backslash, and becomes the program's last argument"
            started = started.failing(Fault(last.span, message, "delete the space"))
        commands.append(starting(started, each.words, by=""))
    if outcome.bash_only:
        commands.append(inside.dying(_needs_bash(command, outcome.bash_only, shell_name)))
    elif outcome.failure:
        message = f"{source.name} exits on this line, before it starts any training"
        commands.append(inside.dying(Fault(outcome.failure, message, "check its arguments")))
    return commands


def _is_dash(command: Command, shell_name: str | None) -> bool:
    """On Debian and Ubuntu, sh is dash."""
    system = replace(command, variables={"PATH": os.defpath})
    found = shell_name and (find_program(command, shell_name) or find_program(system, shell_name))
    return bool(found) and os.path.basename(os.path.realpath(str(found))) == "dash"


def _needs_bash(command: Command, span: Span, shell_name: str | None) -> Fault:
    message = f"only bash understands this, and {os.path.basename(shell_name or '')} is dash here"
    if isinstance(shell_name, Word):
        return Fault(
            span, message, "start the script with bash", command.corrected(shell_name, "bash")
        )
    return Fault(span, message, "make its first line #!/bin/bash")
