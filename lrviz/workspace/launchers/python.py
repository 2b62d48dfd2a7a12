"""Python itself, torch's launchers, and the tools that pick an environment for them."""

import os
import re
import shlex
from dataclasses import replace

from lrviz.errors import LrvizError, NotTrainingError
from lrviz.words import find_intended_name, quote_value
from lrviz.workspace.command import Command, Fault, Launcher, Word, flag_name, has_unknown
from lrviz.workspace.environments import activate, activate_folder
from lrviz.workspace.installed import search_path
from lrviz.workspace.launchers.steps import (
    as_count,
    moved,
    not_followed,
    split_options,
    starting,
    with_executable,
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


def python(command: Command) -> Command:
    options, words = split_options(command.arguments, _PYTHON_SWITCHES, last=("-m", "-c"))
    if options.keys() & {"-c", "-", "-V", "--version"}:
        raise NotTrainingError("python -c is not followed", "put the code in a script")
    if options.keys() & {"-E", "-I"}:
        raise LrvizError("python -E and -I are not followed", "leave them out")
    if "-m" in options:
        words = [_find_module(command, options["-m"]), *words]
    elif not words and command.shell_scripts:
        raise NotTrainingError("python reads its code from its input")
    return starting(with_executable(command), words)


def _find_module(command: Command, name: Word) -> Word:
    script = f"{name.replace('.', '/')}.py"
    return Word(script, name.span) if os.path.isfile(command.folder / script) else name


def torchrun(command: Command) -> Command:
    typed, words = split_options(command.arguments, _TORCHRUN_SWITCHES)
    is_old = command.program == Launcher.TORCH_LAUNCH.value
    options = {}
    for name, value in typed.items():
        full, fault = _spell_out(command, name, is_old=is_old)
        options[full] = value
        command = command.failing(fault) if fault else command
    if words and options.keys() & {"-m", "--module"}:
        words = [_find_module(command, words[0]), *words[1:]]
    each = options.get("--nproc-per-node", command.variables.get("PET_NPROC_PER_NODE", "1"))
    nodes = as_count(options.get("--nnodes", command.variables.get("PET_NNODES", "1")))
    per_node = command.visible_gpus if each in ("gpu", "auto") else as_count(each)
    if not (per_node or each in ("gpu", "auto", "cpu") or has_unknown(each)):
        message = f"{quote_value(each)} stands where the number of GPUs is expected"
        span = each.span if isinstance(each, Word) else command.span("PET_NPROC_PER_NODE")
        return command.dying(Fault(span, message, "write that number there"))
    started = replace(
        command if command.executable else with_executable(command),
        launcher=Launcher.TORCH_LAUNCH if is_old else Launcher.TORCHRUN,
        processes=per_node * nodes if per_node and nodes else None,
        nodes=nodes or 1,
        passes_local_rank=is_old and "--use-env" not in options,
    )
    return starting(started, words)


def _spell_out(command: Command, typed: str, *, is_old: bool) -> tuple[str, Fault | None]:
    """argparse takes any unique beginning of a name."""
    word = next(each for each in command.arguments if each.replace("_", "-").startswith(typed))
    if typed == "--use-env" and not is_old:
        message = (
            f"{flag_name(word)} is an option of torch.distributed.launch, and torchrun refuses it"
        )
        return typed, Fault(word.span, message, "leave it out", command.corrected(word))
    if re.fullmatch(f"-[rt]|{_TORCHRUN_SWITCHES}", typed):
        return typed, None
    names = [f"--{name}" for name in _TORCHRUN_OPTIONS.split()]
    begun = [name for name in names if name.startswith(typed)]
    if len(begun) == 1:
        return begun[0], None
    if meant := find_intended_name(typed, names):
        # Every release takes the names with underscores.
        spelled = "--" + meant[2:].replace("-", "_")
        corrected = command.corrected(word, word.replace(flag_name(word), spelled, 1))
        message = f"torchrun has no option {flag_name(word)}"
        return meant, Fault(word.span, message, f"did you mean {spelled}?", corrected)
    remedy = "the script's own flags go after its name"
    raise LrvizError(f"lrviz knows no option {quote_value(typed)} of torchrun", remedy, word.span)


def conda(command: Command) -> Command:
    if "run" not in command.arguments[:1]:
        raise NotTrainingError(f"this {command.program} command starts no training")
    options, words = split_options(command.arguments[1:], _CONDA_SWITCHES)
    variables = dict(command.variables)
    if name := options.get("-n") or options.get("--name"):
        variables |= activate(variables, name, command.folder)
    elif prefix := options.get("-p") or options.get("--prefix"):
        variables |= activate_folder(variables, command.folder / prefix)
    # It hands the words to a shell.
    return starting(
        replace(moved(command, options.get("--cwd")), variables=variables), words, by=""
    )


def uv(command: Command) -> Command:
    if "run" not in command.arguments[:1]:
        raise NotTrainingError("this uv command starts no training")
    options, words = split_options(command.arguments[1:], _UV_SWITCHES)
    if "--env-file" in options:
        raise not_followed("uv run --env-file")
    command = moved(command, options.get("--directory"))
    project = command.folder / options.get("--project", "")
    projects = (
        each for each in (project, *project.parents) if os.path.isfile(each / "pyproject.toml")
    )
    # Further packages go into an environment of their own.
    is_plain = not any(
        name.startswith(("--with", "--isolated", "--python", "-p")) for name in options
    )
    environment = next(projects, project) / ".venv" if is_plain else None
    command = replace(
        command, variables={**command.variables, **activate_folder(command.variables, environment)}
    )
    if words and (words[0].endswith(".py") or options.keys() & {"-m", "--module"}):
        interpreter = ["python", "-m"] if options.keys() & {"-m", "--module"} else ["python"]
        words = [*(Word(text, words[0].span) for text in interpreter), *words]
    return starting(command, words)


def mim(command: Command) -> Command:
    """`mim train PACKAGE CONFIG` starts the train.py that the package has brought along."""
    if "train" not in command.arguments[:1]:
        raise NotTrainingError("this mim command starts no training")
    options, others = _split_mim_options(command.arguments[1:])
    if len(others) < 2:
        raise LrvizError("mim train takes a package and a config", span=command.program.span)
    package, config, *rest = others
    command = with_executable(command)
    scripts = (
        folder / name
        for folder in (*search_path(command), command.folder)
        for name in (f"{package}/.mim/tools/train.py", f"{package}/../tools/train.py")
    )
    found = next(filter(os.path.isfile, scripts), None)
    script = os.path.normpath(found) if found else f"{package}/.mim/tools/train.py"
    launcher, gpus = options.get("--launcher", "none").lower(), options.get("--gpus", "1")
    first = {
        "pytorch": [Launcher.TORCH_LAUNCH.value, f"--nproc_per_node={gpus}"],
        "slurm": [
            "srun",
            f"--ntasks={gpus}",
            *shlex.split(options.get("--srun-args", "")),
            "python",
        ],
    }.get(launcher, [])
    made = [Word(text, package.span) for text in (*first, script, f"--launcher={launcher}")]
    started = starting(command, [*made[:-1], config, made[-1], *rest])
    return replace(started, tail=tuple(rest) if not command.shell_scripts else command.tail)


def _split_mim_options(words: tuple[Word, ...]) -> tuple[dict[str, str], list[Word]]:
    """mim takes its own options wherever they stand, and hands on the rest."""
    options, others = {}, []
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        name = _MIM_OPTIONS.get(name, name)
        if name in _MIM_OPTIONS.values():
            options[name] = value if equals else next(remaining, "")
        elif word not in ("-y", "--yes"):
            others.append(word)
    return options, others
