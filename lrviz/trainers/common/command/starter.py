"""What a trainer supplies to `lrviz check`: the STARTER of the `command` module in its folder."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common.command.saving import Saving
from lrviz.trainers.common.launch import Launch
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem
from lrviz.trainers.common.rules.launch_kinds import refused_command
from lrviz.workspace.command import Command, CommandFault, Fault, Word, with_flag
from lrviz.workspace.flags import Flags
from lrviz.workspace.folders import suggest_path
from lrviz.workspace.parser import Flag


class EarlierLaunch(NamedTuple):
    """A record of a launch: one that the same script starts before it."""

    plan: Plan[Any]
    folder: Path  # that its paths count from


@dataclass(frozen=True)
class Starter:
    """The functions and tables by which `lrviz check` reads one trainer's command line."""

    # The config that the command names, and what the command and its checkpoint say. The launch
    # that it is given holds the run options and the installed versions, which prevail.
    read: Callable[[Command, Flags, Launch], tuple[Document, Launch]]
    # The command's typed arguments with a remedy applied, if the command can express it.
    retype: Callable[[Command, Plan[Any], Proposal], Sequence[str] | None]
    flags: Sequence[Flag] = ()  # all of the stock script's; none where argparse is not used
    needs: Sequence[str] = ("torch",)  # the packages that it cannot start without
    packages: Sequence[str] = ()  # whose installed version is the trainer's
    # For a command that does not name a config which the trainer recognises.
    recognises: Callable[[Command], bool] = lambda command: False
    # Whether the plan holds what a fork's own flags do to the schedule.
    has_followed_script: Callable[[Plan[Any]], bool] = lambda plan: False
    # When the run saves checkpoints. None if that is not known, or if it always saves its end.
    read_saving: Callable[[Command, Flags, Plan[Any]], Saving | None] = lambda *launch: None


def read_config(command: Command, path: str | None, remedy: str) -> Document:
    """Read the config at the `path` that a command names.

    Raises LrvizError if it names none, with `remedy`, which says where the command takes it.
    """
    if not path:
        raise LrvizError("the command names no config", remedy, command.span())
    require_file(command, path)
    return read_document(path)


def require_file(command: Command, path: str) -> None:
    """Raise CommandFault for a file that the command names, and that is not there.

    Raises LrvizError for one that the surrounding script writes, since lrviz cannot read it yet.
    """
    if os.path.abspath(path) in command.changed_files:
        message = f"the script writes {path} before this launch, and lrviz does not follow that"
        raise LrvizError(
            message, "put `lrviz check --run` before the program on this line", command.span(path)
        )
    if os.path.lexists(path) or path == "-":
        return
    word = _find_word(command, path)
    span = word.span if word else command.span()
    if similar := suggest_path(path):
        remedy = f"did you mean {similar}?"
        words = _replace_path(command, path, similar)
    else:
        remedy = "correct the path, or start in another folder"
        words = ()
    raise CommandFault(Fault(span, f"there is no {path}", remedy, words))


def _replace_path(command: Command, path: str, new_path: str) -> tuple[str, ...]:
    """Return the words of the typed command with another path, or () if `path` was not typed."""
    word = _find_word(command, path)
    return command.replace_word(word, word.removesuffix(path) + new_path) if word else ()


def add_path_suggestion(
    problem: Problem, command: Command, path: str, similar: str | None
) -> Problem:
    """Make the problem of an absent `path` suggest a `similar` one, with the corrected command.

    Without a similar path, the problem is returned as it is.
    """
    if not similar:
        return problem
    words = _replace_path(command, path, similar)
    proposal = Proposal(words=words) if words else None
    return problem._replace(remedy=f"did you mean {similar}?", proposal=proposal)


def _find_word(command: Command, path: str) -> Word | None:
    """Find the first argument that gives this path, alone or as in `--flag=path`."""
    for word in command.arguments:
        _, _, flag_value = word.partition("=")
        if path in (word, flag_value):
            return word
    return None


def find_weights(plan: Plan[Any], proposal: Proposal) -> str:
    """Give the file from which a remedy starts a new schedule, or '' if it starts none."""
    if not proposal.starts_new_schedule:
        return ""
    checkpoint = plan.launch.checkpoint
    return proposal.weights or (checkpoint.path if checkpoint else "")


def find_unused_path(taken: Path) -> Path:
    """Return the first of `taken_2`, `taken_3` and so on that does not exist yet."""
    others = (Path(f"{taken}_{number}") for number in itertools.count(2))
    return next(path for path in others if not os.path.lexists(path))


def check_count_flags(command: Command, flags: Flags) -> Iterator[Problem]:
    """Yield the crashes that a negative --workers or a --ckpt_save_interval of 0 causes."""
    workers = flags.values.get("workers")
    if isinstance(workers, int) and workers < 0:
        yield refused_command(command.span("--workers"), "--workers is negative", "give 0 or more")
    if flags.values.get("ckpt_save_interval") == 0:
        span = command.span("--ckpt_save_interval")
        message = "--ckpt_save_interval is 0"
        yield refused_command(span, message, "give 1 or more", when="after the first epoch")


def propose_flag(command: Command, flag: str, value: object) -> Proposal:
    """Propose the command with `flag` set to `value`, before any --set, which takes the rest."""
    tail = with_flag(command.tail, flag, str(value), before="--set")
    return Proposal(words=command.with_tail(tail))
