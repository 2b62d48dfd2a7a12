"""Reads a launch command: each launcher is taken off in turn, until the program is left."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.quoting import ASSIGNMENT
from lrviz.words import nearest, quoted
from lrviz.workspace.command import Command, Launcher, Word
from lrviz.workspace.scripts import launch_line, not_followed

_UNSET = {"-u", "--unset"}

# The options that take no value. All others take one.
_PYTHON_SWITCHES = r"-[bBdiOPqRsSuvx]+"
_TORCHRUN_SWITCHES = r"-m|--(module|standalone|no-python|run-path|use-env|virtual-local-rank)"
_TORCHRUN_OPTIONS = """nnodes nproc-per-node node-rank master-addr master-port local-addr role tee
rdzv-backend rdzv-endpoint rdzv-id rdzv-conf max-restarts monitor-interval start-method redirects
log-dir logdir logs-specs local-ranks-filter event-log-handler numa-binding signals-to-handle
shutdown-timeout duplicate-stdout-filters duplicate-stderr-filters"""
_SRUN_SWITCHES = (
    r"-[EHIKklOQsuvXZ]+|--(contiguous|disable-status|exact|exclusive|hold|immediate|label|nice"
    r"|kill-on-bad-exit|multi-prog|no-allocate|no-kill|overcommit|overlap|oversubscribe|pty|quiet"
    r"|preserve-env|propagate|quit-on-interrupt|spread-job|unbuffered|use-min-nodes|verbose|x11)"
)


def read_commands(texts: Sequence[str], variables: Mapping[str, str]) -> list[Command]:
    """List the launches that a typed command starts, or raise LrvizError."""
    return [_read_command(texts, variables, Path.cwd())]


def read_edited(command: Command, texts: Sequence[str]) -> Command:
    """Read the launch that takes the place of `command` once a remedy has edited its words."""
    return _read_command(texts, command.inherited, command.folder)


def _read_command(texts: Sequence[str], variables: Mapping[str, str], folder: Path) -> Command:
    if not texts:
        raise _nothing_to_start("the command")
    if any("\0" in text for text in texts):
        raise LrvizError("a command cannot hold a null character")
    command = Command.of(texts, variables, folder)
    for _ in range(limits.NESTING):
        step = next((step for name, step in _STEPS if re.fullmatch(name, _name(command))), None)
        if step is None:
            return command if command.executable else _found(command)
        command = step(command)
    raise LrvizError(f"the command has more than {limits.NESTING} launchers")


def _name(command: Command) -> str:
    return "=" if ASSIGNMENT.match(command.program) else os.path.basename(command.program)


def _nothing_to_start(launcher: str) -> LrvizError:
    remedy = "put lrviz check before the whole launch command"
    return LrvizError(f"{launcher} is given nothing to start", remedy)


def _starting(command: Command, words: Sequence[Word]) -> Command:
    """What `command` goes on to start."""
    if not words:
        raise _nothing_to_start(command.program or "the command")
    arguments = tuple(words[1:])
    tail = command.tail[max(0, len(command.tail) - len(arguments)) :]
    return replace(command, program=words[0], arguments=arguments, tail=tail)


def _found(command: Command) -> Command:
    """With the executable that its program names. A script starts under `env python`."""
    name = "python" if command.program.endswith(".py") else command.program
    found = shutil.which(name, path=command.variables.get("PATH", os.defpath))
    return replace(command, executable=Path(found) if found else None)


def _options(
    words: Sequence[Word], switches: str, last: Collection[str] = ()
) -> tuple[dict[str, Word], Sequence[Word]]:
    """The leading options, by their names with hyphens, and the words that follow them."""
    options: dict[str, Word] = {}
    while words and words[0].startswith("-") and options.keys().isdisjoint(last):
        word, words = words[0], words[1:]
        if word == "--":
            break
        name, joined, value = word.partition("=")
        name = name.replace("_", "-")
        if re.fullmatch(switches, name):
            pass
        elif not name.startswith("--") and len(name) > 2:
            name, value = word[:2], word[2:]
        elif words and not joined:
            value, words = words[0], words[1:]
        options[name] = value if isinstance(value, Word) else Word(value, word.span)
    return options, words


def _count(text: str) -> int | None:
    """A number, or a range such as 2:2 that leaves no choice."""
    found = re.fullmatch(r"([1-9][0-9]{0,5})([:-]\1)?", text)
    return int(found[1]) if found else None


def _assignment(command: Command) -> Command:
    name, _, value = command.program.partition("=")
    variables = {**command.variables, name: value}
    return _starting(replace(command, variables=variables), command.arguments)


def _env(command: Command) -> Command:
    options, words = _options(command.arguments, r"-|-i|--ignore-environment", last=_UNSET)
    if options.keys() - _UNSET:
        raise not_followed("env with these options")
    kept = {k: value for k, value in command.variables.items() if k not in options.values()}
    if options:  # more of them may follow
        words = [command.program, *words]
    return _starting(replace(command, variables=kept), words)


def _wrapper(command: Command) -> Command:
    return _starting(command, _options(command.arguments, r"-[fpvw]|-\d+")[1])


def _timeout(command: Command) -> Command:
    _, words = _options(command.arguments, r"-v|--(foreground|preserve-status|verbose)")
    return _starting(command, words[1:])  # after the duration


def _python(command: Command) -> Command:
    options, words = _options(command.arguments, _PYTHON_SWITCHES, last=("-m", "-c"))
    if options.keys() & {"-c", "-E", "-I"}:
        raise LrvizError("python -c, -E and -I are not followed", "put the code in a script")
    if "-m" in options:
        words = [_module(options["-m"]), *words]
    return _starting(_found(command), words)


def _module(name: Word) -> Word:
    script = f"{name.replace('.', '/')}.py"
    return Word(script, name.span) if os.path.isfile(script) else name


def _torchrun(command: Command) -> Command:
    typed, words = _options(command.arguments, _TORCHRUN_SWITCHES)
    options = {_torchrun_option(name): value for name, value in typed.items()}
    is_old = command.program == Launcher.TORCH_LAUNCH.value
    if words and options.keys() & {"-m", "--module"}:
        words = [_module(words[0]), *words[1:]]
    each = options.get("--nproc-per-node", command.variables.get("PET_NPROC_PER_NODE", "1"))
    nodes = _count(options.get("--nnodes", command.variables.get("PET_NNODES", "1")))
    per_node = command.visible_gpus if each in ("gpu", "auto") else _count(each)
    if not (per_node or each in ("gpu", "auto", "cpu")):
        message = f"{quoted(each)} stands where the number of GPUs is expected"
        span = each.span if isinstance(each, Word) else command.span("PET_NPROC_PER_NODE")
        raise LrvizError(message, "write that number there", span)
    started = replace(
        command if command.executable else _found(command),
        launcher=Launcher.TORCH_LAUNCH if is_old else Launcher.TORCHRUN,
        processes=per_node * nodes if per_node and nodes else None,
        nodes=nodes or 1,
        passes_local_rank=is_old and "--use-env" not in options,
    )
    return _starting(started, words)


def _torchrun_option(typed: str) -> str:
    """argparse takes any unique beginning of a name."""
    if re.fullmatch(f"-[rt]|{_TORCHRUN_SWITCHES}", typed):
        return typed
    names = [f"--{name}" for name in _TORCHRUN_OPTIONS.split()]
    begun = [name for name in names if name.startswith(typed)]
    if len(begun) == 1:
        return begun[0]
    meant = nearest(typed, names)
    remedy = f"did you mean {meant}?" if meant else "the script's own flags go after its name"
    raise LrvizError(f"lrviz knows no option {quoted(typed)} of torchrun", remedy)


def _srun(command: Command) -> Command:
    options, words = _options(command.arguments, _SRUN_SWITCHES)
    job = command.variables

    def option(*names: str) -> str:
        return next((options[name] for name in names if name in options), "")

    nodes = _count(option("-N", "--nodes") or job.get("SLURM_JOB_NUM_NODES", "1"))
    per_node = _count(option("--ntasks-per-node") or job.get("SLURM_NTASKS_PER_NODE", "1"))
    tasks = option("-n", "--ntasks") or job.get("SLURM_NTASKS")
    processes = _count(tasks) if tasks else nodes * per_node if nodes and per_node else None
    others = options.keys() - {"--ntasks", "--ntasks-per-node"}
    if not option("-n", "--ntasks") and any(name.startswith("--nt") for name in others):
        processes = None  # such as --ntasks-per-gpu
    started = replace(command, launcher=Launcher.SRUN, processes=processes, is_remote=True)
    return _starting(started, words)


def _shell(command: Command) -> Command:
    options, words = _options(command.arguments, r"-[eluvx]+")
    if "-c" in options or not (words and words[0].endswith(".sh")):
        raise not_followed(f"what {command.program} runs")
    return _starting(command, words)


def _script(command: Command) -> Command:
    words, variables = launch_line(command.program, command.arguments, command.variables)
    flags = [at for at, word in enumerate(command.tail) if word.startswith("-")]
    tail = command.tail[flags[0] :] if flags else ()
    scripts = (*command.shell_scripts, command.program)
    return _starting(replace(command, variables=variables, tail=tail, shell_scripts=scripts), words)


def _batch(command: Command) -> Command:
    raise not_followed(f"what {command.program} runs")


_STEPS: tuple[tuple[str, Callable[[Command], Command]], ...] = (
    ("=", _assignment),
    ("env", _env),
    ("nohup|nice|setsid|stdbuf|time", _wrapper),
    ("timeout", _timeout),
    (r"python[\d.]*(\.exe)?", _python),
    (r"torchrun|torch\.distributed\.(launch|run)", _torchrun),
    ("srun", _srun),
    ("(ba|da|z)?sh", _shell),
    (r".*\.(sh|bash|slurm|sbatch)", _script),
    ("sbatch|qsub|bsub|docker|singularity|apptainer|conda|uv", _batch),
)
