"""What a trainer supplies to `lrviz check`: the STARTER of the `command` module in its folder."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common.launch import Launch
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem
from lrviz.trainers.common.rules.launch_kinds import (
    refused_command,
)
from lrviz.workspace.command import Command, with_flag
from lrviz.workspace.flags import Flags
from lrviz.workspace.parser import Flag


@dataclass(frozen=True)
class Starter:
    # The config that the command names, and what the command and its checkpoint say. The launch
    # that it is given holds the run options and the installed versions, which prevail.
    read: Callable[[Command, Flags, Launch], tuple[Document, Launch]]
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


def passing(command: Command, flag: str, value: object) -> Proposal:
    tail = with_flag(command.tail, flag, str(value), before="--set")
    return Proposal(words=command.with_tail(tail))
