"""What a trainer supplies to `lrviz check`: the STARTER of the `command` module in its folder."""

import itertools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrviz import limits
from lrviz.config import Document, read_document
from lrviz.errors import LrvizError, MalformedError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common.launch import Checkpoint, Launch, Origin, value_of
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Basis, Problem
from lrviz.trainers.common.rules.continuity import LAST_RATE
from lrviz.trainers.common.rules.launch_kinds import (
    LOAD_ALL,
    refused_checkpoint,
    refused_command,
    unusable_checkpoint,
)
from lrviz.workspace.command import Command, flag_name, with_flag
from lrviz.workspace.flags import Flag, Flags
from lrviz.workspace.pickles import Saved, loads_weights_only, read_checkpoint

WEIGHTS = "model_state"


@dataclass(frozen=True)
class Starter:
    # The config that the command names, and what the command and its checkpoint say. The launch
    # that it is given holds the run options and the installed versions, which prevail.
    read: Callable[[Command, Flags, Launch], tuple[Document, Launch]]
    # What the data says: its size and its problems. It looks at the data even if the launch has a
    # sample count, which then prevails. The command is None under `plot`.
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
    refuses = loads_weights_only(torch, command.variables)
    if plain_load and saved.beyond_weights and refuses is not False:
        refusal = refused_checkpoint(span, path, torch, is_certain=bool(refuses))
        return saved, [refusal._replace(proposal=loading_all(command))]
    return saved, []


def open_model_state(
    path: Path, flag: str, command: Command, launch: Launch, *, plain_load: bool = True
) -> tuple[Saved | None, list[Problem]]:
    """One of PointRCNN's or OpenPCDet's. Of their flags only --ckpt bears on the curve."""
    span = command.span(flag)
    saved, problems = open_checkpoint(path, span, command, launch, plain_load=plain_load)
    if saved and WEIGHTS not in saved.contents:
        message, blocks = f"{path} holds no {WEIGHTS}", flag == "--ckpt"
        return None, [unusable_checkpoint(span, message, basis=Basis.STOCK, blocks=blocks)]
    return saved, problems


def unused_path(taken: Path) -> Path:
    """A folder beside one that holds a run."""
    others = (Path(f"{taken}_{number}") for number in itertools.count(2))
    return next(path for path in others if not os.path.lexists(path))


def unusable_counts(command: Command, flags: Flags) -> Iterator[Problem]:
    workers = flags.values.get("workers")
    if isinstance(workers, int) and workers < 0:
        yield refused_command(command.span("--workers"), "--workers is negative", "give 0 or more")
    if flags.values.get("ckpt_save_interval") == 0:
        span, message = command.span("--ckpt_save_interval"), "--ckpt_save_interval is 0"
        yield refused_command(span, message, "give 1 or more", when="after the first epoch")


def loading_all(command: Command) -> Proposal:
    others = (word for word in command.words if flag_name(word) != flag_name(LOAD_ALL))
    return Proposal(words=(LOAD_ALL, *others))


def passing(command: Command, flag: str, value: object) -> Proposal:
    tail = with_flag(command.tail, flag, str(value), before="--set")
    return Proposal(words=command.with_tail(tail))


def balanced_length(frames_by_class: Collection[int], names: int = 0) -> int:
    """The length after class-balanced resampling, in the trainers' order of arithmetic.

    `names` is the length of the list of classes, where that may name one twice.
    """
    total, share = sum(frames_by_class), 1.0 / (names or len(frames_by_class))
    return sum(int(frames * (share / (frames / total))) for frames in frames_by_class)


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
