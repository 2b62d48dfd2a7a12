"""Slurm's `sbatch` and `srun`. The options are those of their manual pages."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from lrviz import limits
from lrviz.config.files import read_start
from lrviz.errors import LrvizError
from lrviz.source import Source, Span
from lrviz.workspace.command import Command, Fault, Launcher, UnknownWord, Word, mark_of
from lrviz.workspace.launchers.scripts import read_script_file, run_script, run_text
from lrviz.workspace.launchers.steps import (
    as_count,
    moved,
    nothing_to_start,
    split_options,
    starting,
)

_SWITCHES = (
    r"--(contiguous|disable-status|exact|exclusive|hold|immediate|label|nice|kill-on-bad-exit"
    r"|multi-prog|no-allocate|no-kill|overcommit|overlap|oversubscribe|pty|quiet|preserve-env"
    r"|propagate|quit-on-interrupt|spread-job|unbuffered|use-min-nodes|verbose|x11|parsable"
    r"|requeue|no-requeue|get-user-env|ignore-pbs|reboot|test-only)"
)
_SRUN_SWITCHES = rf"-[EHIKklOQsuvXZ]+|{_SWITCHES}"
_SBATCH_SWITCHES = rf"-[HkOQsvW]+|--wait|{_SWITCHES}"
_ALIASES = {
    "-n": "--ntasks",
    "-N": "--nodes",
    "-G": "--gpus",
    "-D": "--chdir",
    "-a": "--array",
    "--tasks-per-node": "--ntasks-per-node",
}
_NAMES = (*_ALIASES.values(), "--tasks-per-node", "--ntasks-per-gpu", "--ntasks-per-socket")
# Only the queue decides these.
_OF_THE_JOB = ("SLURM_JOB_ID", "SLURM_JOBID", "SLURM_NODELIST", "SLURM_JOB_NODELIST")


def _spell_out(options: Mapping[str, Word]) -> dict[str, Word]:
    """Slurm also takes any beginning of a name that no other option shares."""
    spelled = {}
    for name, value in options.items():
        begun = {full for full in _NAMES if full.startswith(name) and len(name) > 4}
        full = begun.pop() if len(begun) == 1 else name
        spelled[_ALIASES.get(full, full)] = value
    return spelled


def _count_tasks(options: Mapping[str, str], job: Mapping[str, str]) -> int | None:
    if "--ntasks" in options:
        return as_count(options["--ntasks"])
    nodes = as_count(options.get("--nodes") or job.get("SLURM_JOB_NUM_NODES", "1"))
    if "--ntasks-per-gpu" in options:
        each, gpus = as_count(options["--ntasks-per-gpu"]), _count_gpus(options, nodes)
        return each * gpus if each and gpus else None
    if any(name.startswith("--nt") for name in options.keys() - {"--ntasks-per-node"}):
        return None  # such as --ntasks-per-socket
    if "SLURM_NTASKS" in job:
        return as_count(job["SLURM_NTASKS"])
    each = as_count(options.get("--ntasks-per-node") or job.get("SLURM_NTASKS_PER_NODE", "1"))
    return nodes * each if nodes and each else None


def _count_gpus(options: Mapping[str, str], nodes: int | None) -> int | None:
    """Count the GPUs on all nodes together."""
    if "--gpus" in options:
        return as_count(options["--gpus"].rpartition(":")[2])
    each = _count_gpus_on_node(options)
    return each * nodes if each and nodes else None


def _count_gpus_on_node(options: Mapping[str, str]) -> int | None:
    if found := re.search(
        r"\bgpu(?::[^:,]*[a-zA-Z][^:,]*)?(?::(\d+))?(,|$)", options.get("--gres", "")
    ):
        return as_count(found[1] or "1")
    return as_count(options.get("--gpus-per-node", "").rpartition(":")[2])


def srun(command: Command) -> Command:
    typed, words = split_options(command.arguments, _SRUN_SWITCHES)
    options = _spell_out(typed)
    processes = _count_tasks(options, command.variables)
    step = {"SLURM_STEP_ID": "0", **({"SLURM_NTASKS": str(processes)} if processes else {})}
    started = replace(
        moved(command, options.get("--chdir")),
        launcher=Launcher.SRUN,
        processes=processes,
        is_remote=True,
        variables={**command.variables, **step},
    )
    return starting(started, words)


def sbatch(command: Command) -> list[Command]:
    typed, words = split_options(command.arguments, _SBATCH_SWITCHES)
    if "--wrap" in typed:
        return [
            each
            for job in _list_jobs(command, _spell_out(typed))
            for each in run_text(job, typed["--wrap"], "sh")
        ]
    if not words:
        raise nothing_to_start("sbatch")
    command = starting(command, words)
    source = read_script_file(command)
    if isinstance(source, Fault):
        return [command.dying(source)]
    if not read_start(command.folder / command.program).startswith(b"#!"):
        message = f"sbatch refuses {command.program}, as its first line does not begin with #!"
        command = command.failing(
            Fault(
                Span(source, 0, 0),
                message,
                "begin it with #!/bin/bash, and save it without a byte order mark",
            )
        )
    options = _spell_out(split_options(list(_read_directives(source)), _SBATCH_SWITCHES)[0])
    jobs = _list_jobs(command, options | _spell_out(typed))
    return [each for job in jobs for each in run_script(job, source)]


def _read_directives(source: Source) -> Iterator[Word]:
    """sbatch reads #SBATCH lines only above the first command."""
    for line in re.finditer(r"(?m)^.*$", source.text):
        text = line[0].strip()
        if text and not text.startswith("#"):
            return
        if line[0].startswith("#SBATCH"):
            span = Span(source, *line.span())
            try:
                yield from (Word(word, span) for word in shlex.split(text[7:], comments=True))
            except ValueError:
                raise LrvizError("this line has a quote that is not closed", span=span) from None


def _list_jobs(command: Command, options: Mapping[str, Word]) -> list[Command]:
    """Give the command in the environment of its job, once for each task of an array."""
    mark = mark_of(len(command.unknowns))
    unknown = UnknownWord(command.program.span, "the queue")
    kept = {
        name: value for name, value in command.variables.items() if not name.startswith("SLURM_")
    }
    kept.pop("CUDA_VISIBLE_DEVICES", None)
    nodes = as_count(options.get("--nodes", "1"))
    tasks = _count_tasks(options, {})
    counts = {
        "SLURM_JOB_NUM_NODES": nodes,
        "SLURM_NNODES": nodes,
        "SLURM_GPUS_ON_NODE": _count_gpus_on_node(options)
        or (_count_gpus(options, 1) if nodes == 1 else None),
    }
    if any(name.startswith("--ntasks") for name in options):
        counts |= {"SLURM_NTASKS": tasks, "SLURM_NPROCS": tasks}
    for name in ("--ntasks-per-node", "--gpus-per-node"):
        if name in options:
            counts[f"SLURM_{name[2:].replace('-', '_').upper()}"] = as_count(
                options[name].rpartition(":")[2]
            )
    variables = {
        **kept,
        **dict.fromkeys(_OF_THE_JOB, mark),
        **{name: str(count) if count else mark for name, count in counts.items()},
        **dict.fromkeys(("SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID"), "0"),
        "SLURM_SUBMIT_DIR": str(command.folder),
    }
    job = replace(
        moved(command, options.get("--chdir")),
        is_remote=True,
        unknowns=(*command.unknowns, unknown),
    )
    if "--array" not in options:
        return [replace(job, variables=variables)]
    indices = _list_indices(options["--array"])
    return [replace(job, variables={**variables, "SLURM_ARRAY_TASK_ID": str(at)}) for at in indices]


def _list_indices(array: Word) -> list[int]:
    indices: list[int] = []
    for part in array.partition("%")[0].split(","):
        found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", part)
        if not found:
            raise LrvizError("lrviz cannot read the indices of this array", span=array.span)
        span = range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))
        indices += span[: limits.LAUNCHES + 1]
    if len(indices) > limits.LAUNCHES:
        message = f"lrviz checks at most {limits.LAUNCHES} tasks of an array"
        raise LrvizError(message, "check a part of it: sbatch --array=0-9 FILE", array.span)
    return indices
