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


class FutureCheckpoint(NamedTuple):
    """A checkpoint that does not exist yet, and the plan of the launch that will write it."""

    checkpoint: Checkpoint
    writer: Plan[Any]


class _EarlierOutput(NamedTuple):
    """An output folder of an earlier launch of the same script."""

    plan: Plan[Any]
    output: OutputFolder
    absolute_path: Path


def find_future_checkpoint(pattern: str | Path, given: Launch) -> FutureCheckpoint | None:
    """Find the newest checkpoint that will match a path or a pattern by the time of this launch.

    Only those count that an earlier launch of the same script will write. `given` is this launch.
    """
    wanted = Path(os.path.abspath(pattern))
    for plan, output, folder in _list_earlier_outputs(wanted, given):
        if not plan.schedule:
            continue
        wanted_name = str(wanted.relative_to(folder))
        for file in output.list_files(plan, plan.schedule):
            if fnmatchcase(file.name, wanted_name):
                checkpoint = Checkpoint(
                    epochs=file.epochs,
                    origin=Origin.COMMAND,
                    iteration=file.iteration,
                    path=os.path.relpath(folder / file.name),
                    earlier=(plan.document, plan.launch),
                )
                return FutureCheckpoint(checkpoint, plan)
    return None


def is_written_earlier(path: str | Path, given: Launch) -> bool:
    """Tell whether a launch before `given` saves this file. One of unknown length may save any."""
    wanted = Path(os.path.abspath(path))
    for plan, output, folder in _list_earlier_outputs(wanted, given):
        if plan.schedule is None or fnmatchcase(str(wanted.relative_to(folder)), output.unlisted):
            return True
    return bool(find_future_checkpoint(path, given))


def is_folder_taken(folder: Path, given: Launch) -> bool:
    """Tell whether a launch that the same script starts before `given` has this output folder."""
    wanted = Path(os.path.abspath(folder))
    return any(earlier.absolute_path == wanted for earlier in _list_earlier_outputs(wanted, given))


def _list_earlier_outputs(path: Path, given: Launch) -> Iterator[_EarlierOutput]:
    """Yield the output folders of earlier launches that hold an absolute path, the latest first."""
    for plan, working_folder in reversed(given.records_of(EarlierLaunch)):
        for output in plan.launch.records_of(OutputFolder):
            folder = Path(os.path.abspath(working_folder / output.path))
            if path.is_relative_to(folder):
                yield _EarlierOutput(plan, output, folder)


def find_overwriting(output: OutputFolder, command: Command, given: Launch) -> list[Problem]:
    """Report a launch that starts from scratch in the folder of an earlier one."""
    if not find_future_checkpoint(output.path / "*", given) or not is_folder_taken(
        output.path, given
    ):
        return []
    message = f"this launch overwrites the checkpoints that an earlier one saves in {output.path}"
    return [unexpected_start(_locate_launch(command), message, output.remedy)]


def explain_shared_folder(plan: Plan[Any], command: Command) -> Plan[Any]:
    """Return the plan with the cause named, if it trains nothing as it resumes an earlier launch.

    That happens in a sweep whose launches all have one output folder.
    """
    checkpoint = plan.launch.checkpoint
    output = plan.launch.record(OutputFolder)
    if not (checkpoint and output and checkpoint.origin is Origin.COMMAND):
        return plan
    if not is_folder_taken(output.path, plan.launch):
        return plan
    reported = plan.problems_of_kind(trains_nothing)
    # mmcv's runner repeats the last iteration of a finished run.
    repeats_last = plan.schedule is not None and plan.schedule.iterations == 1
    if not (reported or repeats_last) or any(problem.proposal for problem in reported):
        return plan
    cause = f"this launch resumes {checkpoint.path}, which is the end of an earlier launch's run"
    # The empty proposal keeps `check` from offering a start from that run's weights.
    span = _locate_launch(command)
    explained = trains_nothing("", cause, output.remedy, span=span, proposal=Proposal())
    others = [problem for problem in plan.problems if problem not in reported]
    return replace(plan, problems=[*others, explained], schedule=None)


def _locate_launch(command: Command) -> Span:
    """Point at the launch's own line in the script, and not at the command that starts them all."""
    return command.span(*command.arguments[:1])
