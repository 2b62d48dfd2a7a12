"""The checkpoints that the earlier launches of a script will have written."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.source import Span
from lrviz.trainers.common.command.starter import EarlierLaunch
from lrviz.trainers.common.launch import Checkpoint, Launch, Origin
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.trainers.common.rules.launch_kinds import unexpected_start
from lrviz.workspace.command import Command


class SavedFile(NamedTuple):
    """A checkpoint that a run leaves behind."""

    name: str  # its path inside the output folder
    epochs: int  # finished ones
    iteration: int


class OutputFolder(NamedTuple):
    """A record of the launch: the folder that gets its checkpoints."""

    path: Path
    option: str  # that selects the folder, as the user types it
    list_files: Callable[[Plan[Any], Schedule], Iterable[SavedFile]]  # the newest first
    unlisted: str = ""  # the pattern of further files, whose names lrviz does not foresee

    @property
    def remedy(self) -> str:
        return f"give each launch its own {self.option}"


class Foreseen(NamedTuple):
    checkpoint: Checkpoint
    writer: Plan[Any]


def foresee(pattern: str | Path, given: Launch) -> Foreseen | None:
    """Find the newest checkpoint that will match a path or a pattern by the time of this launch."""
    wanted = Path(os.path.abspath(pattern))
    for plan, folder, output in _list_writers(wanted, given):
        wanted_name = str(wanted.relative_to(folder))
        for file in output.list_files(plan, plan.schedule) if plan.schedule else ():
            if fnmatchcase(file.name, wanted_name):
                checkpoint = Checkpoint(
                    file.epochs,
                    Origin.COMMAND,
                    iteration=file.iteration,
                    path=os.path.relpath(folder / file.name),
                    earlier=(plan.document, plan.launch),
                )
                return Foreseen(checkpoint, plan)
    return None


def is_written_earlier(path: str | Path, given: Launch) -> bool:
    """Tell whether an earlier launch saves this file. One of unknown length may save any."""
    wanted = Path(os.path.abspath(path))
    for plan, folder, output in _list_writers(wanted, given):
        if plan.schedule is None or fnmatchcase(str(wanted.relative_to(folder)), output.unlisted):
            return True
    return bool(foresee(path, given))


def is_taken(folder: Path, given: Launch) -> bool:
    """Tell whether an earlier launch has this output folder."""
    wanted = Path(os.path.abspath(folder))
    return any(taken == wanted for _, taken, _ in _list_writers(wanted, given))


def _list_writers(path: Path, given: Launch) -> Iterator[tuple[Plan[Any], Path, OutputFolder]]:
    """Yield the earlier launches whose output folder holds an absolute path, the last one first."""
    for plan, working_folder in reversed(given.records_of(EarlierLaunch)):
        for output in plan.launch.records_of(OutputFolder):
            folder = Path(os.path.abspath(working_folder / output.path))
            if path.is_relative_to(folder):
                yield plan, folder, output


def find_overwriting(output: OutputFolder, command: Command, given: Launch) -> list[Problem]:
    """Report a launch that starts from scratch in the folder of an earlier one."""
    if not foresee(output.path / "*", given) or not is_taken(output.path, given):
        return []
    message = f"this launch overwrites the checkpoints that an earlier one saves in {output.path}"
    return [unexpected_start(_locate(command), message, output.remedy)]


def explain_shared_folder(plan: Plan[Any], command: Command) -> Plan[Any]:
    """Name the cause if a launch trains nothing, as it resumes the run before it in a sweep."""
    checkpoint, output = plan.launch.checkpoint, plan.launch.record(OutputFolder)
    if not (checkpoint and output and checkpoint.origin is Origin.COMMAND):
        return plan
    if not is_taken(output.path, plan.launch):
        return plan
    reported = plan.problems_of_kind(trains_nothing)
    # mmcv's runner repeats the last iteration of a finished run.
    repeats_last = plan.schedule is not None and plan.schedule.iterations == 1
    if not (reported or repeats_last) or any(problem.proposal for problem in reported):
        return plan
    cause = f"this launch resumes {checkpoint.path}, where an earlier launch has finished its run"
    # The empty proposal keeps `check` from offering a start from that run's weights.
    problem = trains_nothing("", cause, output.remedy, span=_locate(command), proposal=Proposal())
    others = [each for each in plan.problems if each not in reported]
    return replace(plan, problems=[*others, problem], schedule=None)


def _locate(command: Command) -> Span:
    """Point at the launch's own line in the script, and not at the command that starts them all."""
    return command.span(*command.arguments[:1])
