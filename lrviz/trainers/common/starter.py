"""What a trainer supplies to `lrviz check`: the STARTER of the `command` module in its folder."""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrviz import limits
from lrviz.config import Document, read_document
from lrviz.errors import LrvizError, MalformedError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common.continuity import LAST_RATE
from lrviz.trainers.common.launch import Checkpoint, Given, Launch, Origin, value_of
from lrviz.trainers.common.launch_kinds import (
    LOAD_ALL,
    misleading_command,
    refused_checkpoint,
    refused_command,
    unusable_checkpoint,
)
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem
from lrviz.workspace.command import Command, Launcher, flag_name, with_flag
from lrviz.workspace.flags import Flag, Flags
from lrviz.workspace.pickles import Saved, loads_weights_only, read_checkpoint


@dataclass(frozen=True)
class Starter:
    # The config that the command names, and what the command and its checkpoint say. The launch
    # that it is given holds the run options and the installed versions, which prevail.
    read: Callable[[Command, Flags, Launch], tuple[Document, Launch]]
    # What the data says, for a plan that lacks it. The command is None under `plot`.
    # Raises LrvizError for a dataset that lrviz cannot count.
    count: Callable[[Plan[Any], Command | None], Launch]
    # The command's typed arguments with a remedy applied, if the command can express it.
    retype: Callable[[Command, Plan[Any], Proposal], Sequence[str] | None]
    flags: Sequence[Flag] = ()  # all of the stock script's; none where argparse is not used
    packages: Sequence[str] = ()  # whose installed version is the trainer's
    # For a command that does not name a config which the trainer recognises.
    recognises: Callable[[Command], bool] = lambda command: False


def read_config(command: Command, path: str | None, remedy: str) -> Document:
    """`remedy` says where the command takes its config."""
    if not path:
        raise LrvizError("the command names no config", remedy, command.span())
    return read_document(path)


def open_checkpoint(
    path: Path, span: Span, command: Command, launch: Launch, *, plain_load: bool = True
) -> tuple[Saved | None, list[Problem]]:
    """A checkpoint that the trainer must load. `plain_load` leaves weights_only to torch."""
    try:
        saved = read_checkpoint(path)
    except MalformedError as error:
        return None, [unusable_checkpoint(span, error.message)]
    torch = value_of(launch.torch)
    refuses = loads_weights_only(torch, command.environment)
    if plain_load and saved.beyond_weights and refuses is not False:
        refusal = refused_checkpoint(span, path, torch, is_certain=bool(refuses))
        return saved, [refusal._replace(proposal=loading_all(command))]
    return saved, []


def loading_all(command: Command) -> Proposal:
    others = (word for word in command.words if flag_name(word) != flag_name(LOAD_ALL))
    return Proposal(command=shlex.join([LOAD_ALL, *others]))


def passing(command: Command, flag: str, value: object) -> Proposal:
    tail = with_flag(command.tail, flag, str(value), before="--set")
    return Proposal(command=command.retyped(tail))


def balanced_length(frames_by_class: Collection[int], names: int = 0) -> int:
    """The length after class-balanced resampling, in the trainers' order of arithmetic.

    `names` is the length of the list of classes, where that may name one twice.
    """
    total, share = sum(frames_by_class), 1.0 / (names or len(frames_by_class))
    return sum(int(frames * (share / (frames / total))) for frames in frames_by_class)


def process_count(
    command: Command, launcher: str, given: Launch
) -> tuple[Given[int], list[Problem]]:
    """How many processes share the data, for a script's `--launcher` none, pytorch or slurm."""
    if given.gpus:
        return given.gpus, []
    alone = Given(1, Origin.COMMAND, "one process")
    meant = {Launcher.NONE: "none", Launcher.SRUN: "slurm"}.get(command.launcher, "pytorch")
    mended, remedy = passing(command, "--launcher", meant), f"use --launcher {meant}"
    if launcher == "none":
        if command.processes == 1:
            return alone, []
        message = "without --launcher, each process trains alone on the whole set"
        return alone, [misleading_command(command.span(), message, remedy, proposal=mended)]
    if launcher not in ("pytorch", "slurm"):
        raise LrvizError(f"lrviz does not follow --launcher {launcher}", "pass --gpus N")
    # lrviz may itself stand inside the launcher, which has then set these.
    inherited = command.environment.get("SLURM_NTASKS" if launcher == "slurm" else "WORLD_SIZE", "")
    processes = command.processes
    if launcher != meant and inherited.isdecimal():
        processes = int(inherited[:9])
    elif launcher != meant:
        starter = "srun" if launcher == "slurm" else "torchrun"
        message = f"--launcher {launcher} needs processes that {starter} has started"
        span = command.span("--launcher")
        return alone, [refused_command(span, message, remedy, proposal=mended)]
    if not processes:
        raise LrvizError("the command does not tell how many processes it starts", "pass --gpus N")
    return Given(processes, Origin.COMMAND, command.launcher.value), []


def saved_progress(path: Path, saved: Saved) -> Checkpoint | None:
    """Of a checkpoint laid out as PointRCNN's and OpenPCDet's are, unless it has only weights."""
    epoch, iteration = saved.contents.get("epoch"), saved.contents.get("it")
    if not all(type(n) is int and 0 <= n <= limits.ITERATIONS for n in (epoch, iteration)):
        return None
    try:
        group = dict(saved.contents["optimizer_state"]["param_groups"][0])
    except (LookupError, TypeError, ValueError):
        group = {}
    group[LAST_RATE] = group.get("lr")
    numbers = {name: value for name, value in group.items() if isinstance(value, float)}
    return Checkpoint(saved.contents["epoch"], Origin.DISK, iteration, str(path), saved=numbers)
