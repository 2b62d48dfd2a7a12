"""Python itself, torch's launchers, and the tools that pick an environment for them."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lrviz.errors import LrvizError, NotTrainingError
from lrviz.words import find_intended_name, quote_value
from lrviz.workspace.command import Command, Fault, Launcher, Word, flag_name, has_unknown
from lrviz.workspace.environments import activate, activate_folder
from lrviz.workspace.installed import list_search_path
from lrviz.workspace.launchers.steps import (
    change_folder,
    make_inner_command,
    make_not_followed_error,
    parse_count,
    resolve_executable,
    split_options,
)

_PYTHON_SWITCHES = r"-[bBdiOPqRsSuvx]+"
_TORCHRUN_SWITCHES = r"-m|--(module|standalone|no-python|run-path|use-env|virtual-local-rank)"
_TORCHRUN_OPTIONS = """nnodes nproc-per-node node-rank master-addr master-port local-addr role tee
rdzv-backend rdzv-endpoint rdzv-id rdzv-conf max-restarts monitor-interval start-method redirects
log-dir logdir logs-specs local-ranks-filter event-log-handler numa-binding signals-to-handle
shutdown-timeout duplicate-stdout-filters duplicate-stderr-filters"""
_CONDA_SWITCHES = r"-v+|--(no-capture-output|live-stream|verbose|dev|debug-wrapper-scripts)"
_UV_SWITCHES = (
    r"-[qvnsmU]+|--(no-[\w-]+|all-[\w-]+|only-dev|active|exact|frozen|locked|isolated|offline"
    r"|module|script|quiet|verbose|refresh|reinstall|upgrade|native-tls|managed-python)"
)
_MIM_OPTIONS = {
    "-l": "--launcher",
    "-G": "--gpus",
    "-g": "--gpus-per-node",
    "-c": "--cpus-per-task",
    "-p": "--partition",
    "--port": "--port",
    "--srun-args": "--srun-args",
}


def unwrap_python(command: Command) -> Command:
    """Return the command of the script or the module that `python` starts.

    Raises NotTrainingError if it starts neither, and LrvizError for `-E` and `-I`.
    """
    options, words = split_options(command.arguments, _PYTHON_SWITCHES, stop_after=("-m", "-c"))
    if options.keys() & {"-c", "-", "-V", "--version"}:
        raise NotTrainingError("python -c is not followed", "put the code in a script")
    if options.keys() & {"-E", "-I"}:
        raise LrvizError("python -E and -I are not followed", "leave them out")
    if "-m" in options:
        words = [_find_module(command, options["-m"]), *words]
    elif not words and command.shell_scripts:
        raise NotTrainingError("python reads its code from its input")
    return make_inner_command(resolve_executable(command), words)


def _find_module(command: Command, name: Word) -> Word:
    """Return the path of a module's file if it is in the working folder, and else its name."""
    script = f"{name.replace('.', '/')}.py"
    return Word(script, name.span) if os.path.isfile(command.folder / script) else name


def unwrap_torchrun(command: Command) -> Command:
    """Return the command that torchrun or torch.distributed.launch starts, with its processes."""
    typed_options, words = split_options(command.arguments, _TORCHRUN_SWITCHES)
    is_old_launcher = command.program == Launcher.TORCH_LAUNCH.value
    options = {}
    for typed_name, value in typed_options.items():
        name, fault = _resolve_torchrun_option(command, typed_name, is_old_launcher=is_old_launcher)
        options[name] = value
        if fault:
            command = command.with_fault(fault)
    if words and options.keys() & {"-m", "--module"}:
        words = [_find_module(command, words[0]), *words[1:]]

    # Each option takes its default from a variable.
    nproc = options.get("--nproc-per-node", command.variables.get("PET_NPROC_PER_NODE", "1"))
    nodes = parse_count(options.get("--nnodes", command.variables.get("PET_NNODES", "1")))
    per_node = command.visible_gpus if nproc in ("gpu", "auto") else parse_count(nproc)
    if not (per_node or nproc in ("gpu", "auto", "cpu") or has_unknown(nproc)):
        message = f"{quote_value(nproc)} is in the place of the number of GPUs"
        span = nproc.span if isinstance(nproc, Word) else command.span("PET_NPROC_PER_NODE")
        return command.as_dead(Fault(span, message, "write that number there"))

    if not command.executable:
        command = resolve_executable(command)
    command = replace(
        command,
        launcher=Launcher.TORCH_LAUNCH if is_old_launcher else Launcher.TORCHRUN,
        processes=per_node * nodes if per_node and nodes else None,
        nodes=nodes or 1,
        passes_local_rank=is_old_launcher and "--use-env" not in options,
    )
    return make_inner_command(command, words)


def _resolve_torchrun_option(
    command: Command, typed_name: str, *, is_old_launcher: bool
) -> tuple[str, Fault | None]:
    """Return the full name of an option of torchrun, and the fault if torchrun refuses it as typed.

    argparse takes any unique beginning of a name. A typo gives the intended name with a fault, and
    a name that resembles none raises LrvizError. The old launcher is torch.distributed.launch.
    """
    word = next(word for word in command.arguments if word.replace("_", "-").startswith(typed_name))
    if typed_name == "--use-env" and not is_old_launcher:
        message = (
            f"{flag_name(word)} is an option of torch.distributed.launch, and torchrun refuses it"
        )
        without_option = command.replace_word(word)
        return typed_name, Fault(word.span, message, "leave it out", words=without_option)
    if re.fullmatch(f"-[rt]|{_TORCHRUN_SWITCHES}", typed_name):
        return typed_name, None
    names = [f"--{name}" for name in _TORCHRUN_OPTIONS.split()]
    completions = [name for name in names if name.startswith(typed_name)]
    if len(completions) == 1:
        return completions[0], None
    if intended := find_intended_name(typed_name, names):
        # Every release takes the names with underscores.
        spelling = "--" + intended.removeprefix("--").replace("-", "_")
        corrected = command.replace_word(word, word.replace(flag_name(word), spelling, 1))
        message = f"torchrun has no option {flag_name(word)}"
        return intended, Fault(word.span, message, f"did you mean {spelling}?", words=corrected)
    message = f"lrviz knows no option {quote_value(typed_name)} of torchrun"
    raise LrvizError(message, "the script's own flags go after its name", word.span)


def unwrap_conda(command: Command) -> Command:
    """Return the command that `conda run` or `mamba run` starts, in the named environment."""
    if "run" not in command.arguments[:1]:
        raise NotTrainingError(f"this {command.program} command starts no training")
    options, words = split_options(command.arguments[1:], _CONDA_SWITCHES)
    name = options.get("-n") or options.get("--name")
    prefix = options.get("-p") or options.get("--prefix")
    variables = dict(command.variables)
    if name:
        variables |= activate(variables, name, command.folder)
    elif prefix:
        variables |= activate_folder(variables, command.folder / prefix)
    command = replace(change_folder(command, options.get("--cwd")), variables=variables)
    return make_inner_command(command, words, started_by="")  # it hands the words to a shell


def unwrap_uv(command: Command) -> Command:
    """Return the command that `uv run` starts, in the project's virtual environment."""
    if "run" not in command.arguments[:1]:
        raise NotTrainingError("this uv command starts no training")
    options, words = split_options(command.arguments[1:], _UV_SWITCHES)
    if "--env-file" in options:
        raise make_not_followed_error("uv run --env-file")
    command = change_folder(command, options.get("--directory"))
    activated = activate_folder(command.variables, _find_uv_environment(command, options))
    command = replace(command, variables={**command.variables, **activated})
    is_module = bool(options.keys() & {"-m", "--module"})
    if words and (is_module or words[0].endswith(".py")):
        interpreter = ["python", "-m"] if is_module else ["python"]
        words = [*(Word(text, words[0].span) for text in interpreter), *words]
    return make_inner_command(command, words)


def _find_uv_environment(command: Command, options: Mapping[str, Word]) -> Path | None:
    """Return the .venv of the project that `uv run` uses with these options.

    Returns None if they ask for further packages or another Python, for which uv makes a new one.
    """
    if any(name.startswith(("--with", "--isolated", "--python", "-p")) for name in options):
        return None
    start = command.folder / options.get("--project", "")
    for folder in (start, *start.parents):
        if os.path.isfile(folder / "pyproject.toml"):
            return folder / ".venv"
    return start / ".venv"


def unwrap_mim(command: Command) -> Command:
    """Return the command that `mim train PACKAGE CONFIG` starts: that package's own train.py."""
    if "train" not in command.arguments[:1]:
        raise NotTrainingError("this mim command starts no training")
    options, operands = _split_mim_options(command.arguments[1:])
    if len(operands) < 2:
        raise LrvizError("mim train takes a package and a config", span=command.program.span)
    package, config, *script_flags = operands
    command = resolve_executable(command)
    launcher = options.get("--launcher", "none").lower()
    gpus = options.get("--gpus", "1")
    if launcher == "pytorch":
        launcher_texts = [Launcher.TORCH_LAUNCH.value, f"--nproc_per_node={gpus}"]
    elif launcher == "slurm":
        srun_options = shlex.split(options.get("--srun-args", ""))
        launcher_texts = ["srun", f"--ntasks={gpus}", *srun_options, "python"]
    else:
        launcher_texts = []
    # The words that mim adds are reported at the package's name.
    words = [Word(text, package.span) for text in launcher_texts]
    words.append(Word(_find_mim_script(command, package), package.span))
    words += (config, Word(f"--launcher={launcher}", package.span), *script_flags)
    tail = command.tail if command.shell_scripts else tuple(script_flags)
    return replace(make_inner_command(command, words), tail=tail)


def _find_mim_script(command: Command, package: str) -> str:
    """Return the path of an installed or cloned package's train.py, or its usual one if absent."""
    usual_path = f"{package}/.mim/tools/train.py"
    for folder in (*list_search_path(command), command.folder):
        for path in (usual_path, f"{package}/../tools/train.py"):
            if os.path.isfile(folder / path):
                return os.path.normpath(folder / path)
    return usual_path


def _split_mim_options(words: tuple[Word, ...]) -> tuple[dict[str, str], list[Word]]:
    """Split mim's arguments into its own options, by their long names, and all other words.

    mim takes its own options wherever they stand, and hands on the rest.
    """
    options = {}
    other_words = []
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        name = _MIM_OPTIONS.get(name, name)
        if name in _MIM_OPTIONS.values():
            options[name] = value if equals else next(remaining, "")
        elif word not in ("-y", "--yes"):
            other_words.append(word)
    return options, other_words
