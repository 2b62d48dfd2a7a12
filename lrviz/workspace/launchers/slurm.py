"""Slurm's `sbatch` and `srun`. The options are those of their manual pages."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from lrviz import limits
from lrviz.config.files import read_start
from lrviz.errors import LrvizError
from lrviz.source import Source, Span
from lrviz.workspace.command import Command, Fault, Launcher, Word, make_unknown_mark
from lrviz.workspace.launchers.scripts import (
    follow_script_file,
    follow_script_text,
    read_script_file,
)
from lrviz.workspace.launchers.steps import (
    change_folder,
    make_inner_command,
    make_nothing_to_start_error,
    parse_count,
    split_options,
)
from lrviz.workspace.shell.unknowns import UnknownSingleWord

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
_LONG_NAMES = (*_ALIASES.values(), "--tasks-per-node", "--ntasks-per-gpu", "--ntasks-per-socket")
_SHORTEST_ABBREVIATION = len("--abc")
# Only the queue decides these.
_QUEUE_VARIABLES = ("SLURM_JOB_ID", "SLURM_JOBID", "SLURM_NODELIST", "SLURM_JOB_NODELIST")
_VARIABLE_BY_OPTION = {
    "--ntasks-per-node": "SLURM_NTASKS_PER_NODE",
    "--gpus-per-node": "SLURM_GPUS_PER_NODE",
}
# gpu, gpu:4 or gpu:a100:4, among the resources of --gres
_GPU_RESOURCE = r"\bgpu(?::[^:,]*[a-zA-Z][^:,]*)?(?::(?P<count>\d+))?(,|$)"
# 3, 0-7 or 0-7:2
_INDEX_RANGE = r"(?P<first>\d{1,9})(?:-(?P<last>\d{1,9})(?::(?P<step>[1-9]\d{0,8}))?)?"


def _expand_option_names(options: Mapping[str, Word]) -> dict[str, Word]:
    """Return Slurm's options under their full names, for short forms and abbreviations too.

    Slurm takes any beginning of a name that no other option shares.
    """
    expanded = {}
    for name, value in options.items():
        completions = {long_name for long_name in _LONG_NAMES if long_name.startswith(name)}
        if len(completions) == 1 and len(name) >= _SHORTEST_ABBREVIATION:
            name = completions.pop()
        expanded[_ALIASES.get(name, name)] = value
    return expanded


def _count_tasks(options: Mapping[str, str], job_variables: Mapping[str, str]) -> int | None:
    """Count the tasks that Slurm starts on all nodes, or return None if that cannot be told.

    What the options leave open comes from the SLURM_ variables of the surrounding job.
    """
    if "--ntasks" in options:
        return parse_count(options["--ntasks"])
    nodes = parse_count(options.get("--nodes") or job_variables.get("SLURM_JOB_NUM_NODES", "1"))
    if "--ntasks-per-gpu" in options:
        per_gpu = parse_count(options["--ntasks-per-gpu"])
        gpus = _count_gpus(options, nodes)
        return per_gpu * gpus if per_gpu and gpus else None
    if any(name.startswith("--nt") for name in options.keys() - {"--ntasks-per-node"}):
        return None  # such as --ntasks-per-socket
    if "SLURM_NTASKS" in job_variables:
        return parse_count(job_variables["SLURM_NTASKS"])
    default_per_node = job_variables.get("SLURM_NTASKS_PER_NODE", "1")
    per_node = parse_count(options.get("--ntasks-per-node") or default_per_node)
    return nodes * per_node if nodes and per_node else None


def _parse_typed_count(value: str) -> int | None:
    """Read the count in a value such as `4` or `a100:4`, or return None if it has none."""
    _, _, count = value.rpartition(":")
    return parse_count(count)


def _count_gpus(options: Mapping[str, str], nodes: int | None) -> int | None:
    """Count the GPUs that Slurm's options ask for on all nodes, or return None if not known."""
    if "--gpus" in options:
        return _parse_typed_count(options["--gpus"])
    per_node = _count_gpus_on_node(options)
    return per_node * nodes if per_node and nodes else None


def _count_gpus_on_node(options: Mapping[str, str]) -> int | None:
    """Count the GPUs of one node from --gres or --gpus-per-node. Returns None if neither tells."""
    if resource := re.search(_GPU_RESOURCE, options.get("--gres", "")):
        return parse_count(resource["count"] or "1")
    return _parse_typed_count(options.get("--gpus-per-node", ""))


def unwrap_srun(command: Command) -> Command:
    """Return the command that `srun` starts, with its number of processes and its variables."""
    typed_options, words = split_options(command.arguments, _SRUN_SWITCHES)
    options = _expand_option_names(typed_options)
    processes = _count_tasks(options, command.variables)
    variables = {**command.variables, "SLURM_STEP_ID": "0"}
    if processes:
        variables["SLURM_NTASKS"] = str(processes)
    in_step = replace(
        change_folder(command, options.get("--chdir")),
        launcher=Launcher.SRUN,
        processes=processes,
        is_remote=True,
        variables=variables,
    )
    return make_inner_command(in_step, words)


def unwrap_sbatch(command: Command) -> list[Command]:
    """List the commands that the job of `sbatch` starts, for each task of an array in turn."""
    typed_options, words = split_options(command.arguments, _SBATCH_SWITCHES)
    commands = []
    if "--wrap" in typed_options:
        for job in _list_jobs(command, _expand_option_names(typed_options)):
            commands += follow_script_text(job, typed_options["--wrap"], "sh")
        return commands
    if not words:
        raise make_nothing_to_start_error("sbatch")
    command = make_inner_command(command, words)
    source = read_script_file(command)
    if isinstance(source, Fault):
        return [command.as_dead(source)]
    if not read_start(command.folder / command.program).startswith(b"#!"):
        message = f"sbatch refuses {command.program}, because its first line does not begin with #!"
        remedy = "begin it with #!/bin/bash, and save it without a byte order mark"
        command = command.with_fault(Fault(Span(source, 0, 0), message, remedy))
    script_options, _ = split_options(list(_read_directives(source)), _SBATCH_SWITCHES)
    options = _expand_option_names(script_options) | _expand_option_names(typed_options)
    for job in _list_jobs(command, options):
        commands += follow_script_file(job, source)
    return commands


def _read_directives(source: Source) -> Iterator[Word]:
    """Yield the words of a script's #SBATCH lines. sbatch reads those above the first command."""
    for line in re.finditer(r"(?m)^.*$", source.text):
        text = line[0].strip()
        if text and not text.startswith("#"):
            return
        if line[0].startswith("#SBATCH"):
            span = Span(source, line.start(), line.end())
            try:
                texts = shlex.split(text.removeprefix("#SBATCH"), comments=True)
            except ValueError:
                raise LrvizError("this line has a quote that is not closed", span=span) from None
            yield from (Word(word, span) for word in texts)


def _list_jobs(command: Command, options: Mapping[str, Word]) -> list[Command]:
    """Return the command in the environment of its Slurm job, once for each task of an array."""
    variables = _build_job_variables(
        command, options, unknown_mark=make_unknown_mark(len(command.unknowns))
    )
    job = replace(
        change_folder(command, options.get("--chdir")),
        is_remote=True,
        variables=variables,
        unknowns=(*command.unknowns, UnknownSingleWord(command.program.span, "the queue")),
    )
    if "--array" not in options:
        return [job]
    return [
        replace(job, variables={**variables, "SLURM_ARRAY_TASK_ID": str(index)})
        for index in _list_array_indices(options["--array"])
    ]


def _build_job_variables(
    command: Command, options: Mapping[str, Word], unknown_mark: str
) -> dict[str, str]:
    """Build the environment that sbatch gives to the first task of a job with these options.

    `unknown_mark` stands for each value that only the queue decides.
    """
    variables = {
        name: value
        for name, value in command.variables.items()
        if not name.startswith("SLURM_") and name != "CUDA_VISIBLE_DEVICES"
    }
    variables |= dict.fromkeys(_QUEUE_VARIABLES, unknown_mark)

    nodes = parse_count(options.get("--nodes", "1"))
    gpus_on_node = _count_gpus_on_node(options)
    if not gpus_on_node and nodes == 1:
        gpus_on_node = _count_gpus(options, nodes)
    counts = {
        "SLURM_JOB_NUM_NODES": nodes,
        "SLURM_NNODES": nodes,
        "SLURM_GPUS_ON_NODE": gpus_on_node,
    }
    if any(name.startswith("--ntasks") for name in options):
        tasks = _count_tasks(options, job_variables={})
        counts |= {"SLURM_NTASKS": tasks, "SLURM_NPROCS": tasks}
    for option, variable in _VARIABLE_BY_OPTION.items():
        if option in options:
            counts[variable] = _parse_typed_count(options[option])
    variables |= {name: str(count) if count else unknown_mark for name, count in counts.items()}

    variables |= dict.fromkeys(("SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID"), "0")
    variables["SLURM_SUBMIT_DIR"] = str(command.folder)
    return variables


def _list_array_indices(array: Word) -> list[int]:
    """List the task indices in a value of --array, such as `0-7:2,9%4`.

    Raises LrvizError if it cannot be read, or has more tasks than lrviz checks.
    """
    ranges, _, _ = array.partition("%")  # what follows only limits how many run at once
    indices: list[int] = []
    for part in ranges.split(","):
        match = re.fullmatch(_INDEX_RANGE, part)
        if not match:
            raise LrvizError("lrviz cannot read the indices of this array", span=array.span)
        first = int(match["first"])
        last = int(match["last"] or first)
        step = int(match["step"] or 1)
        indices += range(first, last + 1, step)[: limits.LAUNCHES + 1]
    if len(indices) > limits.LAUNCHES:
        message = f"lrviz checks at most {limits.LAUNCHES} tasks of an array"
        raise LrvizError(message, "check a part of it: sbatch --array=0-9 FILE", array.span)
    return indices
