"""Finds the training on the disk that a launch would lose, and do again."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.errors import MalformedError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common.command.foresight import OutputFolder, is_folder_taken
from lrviz.trainers.common.command.starter import find_unused_path, propose_flag
from lrviz.trainers.common.launch import Origin
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem
from lrviz.trainers.common.rules.launch_kinds import unexpected_start
from lrviz.words import format_count
from lrviz.workspace.command import Command
from lrviz.workspace.pickles import read_checkpoint

_MOST_TRIES = 3  # of the files of one pattern: a kill damages only the newest


class Progress(NamedTuple):
    """How far a run had come when it saved a checkpoint."""

    epochs: int
    iteration: int = 0


class Checkpoints(NamedTuple):
    """A record of the launch: how to find this trainer's checkpoints, and how to resume one."""

    patterns: Sequence[str]  # of their names
    read_progress: Callable[[Mapping[Any, Any]], Progress | None]  # None if it cannot be resumed
    resume: Callable[[Path], Proposal]
    span: Span
    folder: Path | None = None  # that this launch saves them in; None for that of the resumed one


class FromScratch(NamedTuple):
    """A record of a launch that is not told to resume."""

    resume_flag: str
    marker: Path | None = None  # a file that shows an earlier run, whatever its checkpoints' names


class SavedProgress(NamedTuple):
    """A checkpoint file on the disk, and how far its run had come."""

    progress: Progress
    path: Path


def check_lost_progress(plan: Plan[Any], command: Command) -> Plan[Any]:
    """Return the plan, with problems for checkpoints that it would pass over or overwrite."""
    checkpoints = plan.launch.record(Checkpoints)
    if checkpoints is None:
        return plan
    later = _find_later_checkpoint(plan, checkpoints)
    overwritten = _find_overwritten_run(plan, checkpoints, command)
    return replace(plan, problems=[*plan.problems, *later, *overwritten])


def report_interrupted_run(
    span: Span, path: Path, progress: str, remedy: str, proposal: Proposal
) -> Problem:
    """Warn that a launch starts from scratch although `path` is a checkpoint of an unfinished run.

    `progress` completes "a run that stopped …", up to the end of the sentence.
    """
    message = f"this starts a new run, but {path} is from a run that stopped {progress}"
    return unexpected_start(span, message, remedy, proposal=proposal)


def _find_later_checkpoint(plan: Plan[Any], checkpoints: Checkpoints) -> Iterator[Problem]:
    """Yield a problem if the folder of the resumed checkpoint holds one that has come further."""
    resumed = plan.launch.checkpoint
    if not (resumed and resumed.origin is Origin.DISK and os.path.isfile(resumed.path)):
        return
    path = Path(resumed.path)
    furthest = _find_furthest(path.parent, checkpoints, above=path)
    if furthest is None:
        return
    resumed_progress = _read_progress(path, checkpoints)
    if resumed_progress is None or furthest.progress <= resumed_progress:
        return
    message = (
        f"the trainer resumes {path.name}, but {furthest.path.name} beside it is "
        f"{_describe_lead(furthest.progress, resumed_progress, plan)} further"
    )
    # Whoever goes back and saves into another folder is branching off, and loses nothing.
    is_branch = os.path.realpath(checkpoints.folder or path.parent) != os.path.realpath(path.parent)
    if not _is_finished(furthest.progress, plan):
        remedy = "resume from that one, unless you want to go back"
        proposal = checkpoints.resume(furthest.path)
        problem = unexpected_start(checkpoints.span, message, remedy, proposal=proposal)
        yield problem._replace(severity="note", proposal=None) if is_branch else problem
    elif not is_branch:
        remedy = "that run is finished; to keep its checkpoints, use another output folder"
        yield unexpected_start(checkpoints.span, message, remedy)


def _find_overwritten_run(
    plan: Plan[Any], checkpoints: Checkpoints, command: Command
) -> Iterator[Problem]:
    """Yield a warning if the launch starts from scratch in a folder that already holds a run."""
    start = plan.launch.record(FromScratch)
    output = plan.launch.record(OutputFolder)
    folder = checkpoints.folder
    if not (start and output and folder) or is_folder_taken(output.path, plan.launch):
        return
    has_marker = start.marker is not None and os.path.exists(start.marker)
    if not (has_marker or any(_list_files(folder, pattern) for pattern in checkpoints.patterns)):
        return
    furthest = _find_furthest(folder, checkpoints)
    overwrites = f"overwrites the checkpoints in {output.path}"
    if furthest and not _is_finished(furthest.progress, plan):
        progress = f"after {_describe_lead(furthest.progress, Progress(epochs=0), plan)}"
        remedy = f"to resume from there, add {start.resume_flag}; or name another {output.option}"
        proposal = checkpoints.resume(furthest.path)
        problem = report_interrupted_run(command.span(), furthest.path, progress, remedy, proposal)
        yield problem._replace(message=f"{problem.message}; the new run {overwrites}")
    else:
        message = f"this starts from scratch, and {overwrites}"
        remedy = f"to keep them, name another {output.option}"
        proposal = propose_flag(command, output.option, find_unused_path(output.path))
        yield unexpected_start(command.span(), message, remedy, proposal=proposal)


def _find_furthest(
    folder: Path, checkpoints: Checkpoints, above: Path | None = None
) -> SavedProgress | None:
    """Find the readable checkpoint in a folder whose run had come furthest, if there is one.

    To open few files, it tries only the highest numbers of each pattern, and stops at the file
    `above`.
    """
    candidates = []
    for pattern in checkpoints.patterns:
        for path in _list_files(folder, pattern)[:_MOST_TRIES]:
            if above and path.samefile(above):
                break
            if progress := _read_progress(path, checkpoints):
                candidates.append(SavedProgress(progress, path))
                break
    return max(candidates, key=lambda candidate: candidate.progress, default=None)


def _list_files(folder: Path, pattern: str) -> list[Path]:
    """List the files that match, the highest number first."""

    def numbers(path: Path) -> list[int]:
        return [int(digits) for digits in re.findall(r"[0-9]+", path.name)]

    try:
        return sorted(filter(os.path.isfile, folder.glob(pattern)), key=numbers, reverse=True)
    except (OSError, ValueError):
        return []


def _read_progress(path: Path, checkpoints: Checkpoints) -> Progress | None:
    """Read how far a checkpoint's run had come. Returns None if the file cannot be resumed."""
    try:
        return checkpoints.read_progress(read_checkpoint(path).contents)
    except MalformedError:
        return None


def _describe_lead(later: Progress, earlier: Progress, plan: Plan[Any]) -> str:
    """Word how far `later` is ahead of `earlier`: in epochs where possible, else in iterations."""
    counts_epochs = plan.schedule is None or plan.schedule.by_epoch
    if counts_epochs and later.epochs > earlier.epochs:
        return format_count(later.epochs - earlier.epochs, "epoch")
    return format_count(later.iteration - earlier.iteration, "iteration")


def _is_finished(progress: Progress, plan: Plan[Any]) -> bool:
    """Tell whether a checkpoint has reached the end of the plan's run, if that end is known."""
    length = plan.reading.length
    if length is None:
        return False
    if length.by_epoch:
        return progress.epochs >= length.epochs
    return progress.iteration + 1 >= length.total  # mmcv saves the index of the last iteration
