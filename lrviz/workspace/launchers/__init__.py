"""Reads a launch command, by taking off each script and launcher until the program is left."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lrviz import limits
from lrviz.errors import LrvizError, NotTrainingError
from lrviz.workspace.command import Command, has_unknown
from lrviz.workspace.launchers.programs import check_program
from lrviz.workspace.launchers.scripts import YOLO_PROGRAMS
from lrviz.workspace.launchers.steps import make_nothing_to_start_error
from lrviz.workspace.launchers.table import find_unwrapper

# They take a script's name without starting it.
_VIEWERS = re.compile(r"cat|ls|git|chmod|grep|tar|zip|scp|head|tail|diff|printf|pkill|pgrep|find")


def read_commands(texts: Sequence[str], variables: Mapping[str, str]) -> list[Command]:
    """List the training launches that a typed command starts, each without its launchers.

    `texts` are the command's words, and `variables` its environment. Raises LrvizError if it starts
    none, or cannot be read.
    """
    return _read_launches(texts, variables, Path.cwd())


def read_edited(command: Command, texts: Sequence[str]) -> Command:
    """Read the launch that replaces `command`, once a remedy has changed its words to `texts`."""
    launches = _read_launches(texts, command.inherited, command.typed_in)
    edited = launches[min(command.number, len(launches) - 1)]
    return edited.with_unknowns_filled(command.filler) if command.filler else edited


def _read_launches(
    texts: Sequence[str], variables: Mapping[str, str], folder: Path
) -> list[Command]:
    """List and number the training launches of a command whose words are typed in `folder`.

    Raises LrvizError if there are none or too many.
    """
    if not texts:
        raise make_nothing_to_start_error("the command")
    if any("\0" in text or has_unknown(text) for text in texts):
        raise LrvizError("a command cannot hold a null character or a private-use character")
    typed = Command.of(texts, variables, folder)
    launches: list[Command] = []
    other_programs: list[Command] = []
    for count, command in enumerate(_strip_launchers(typed, depth=0)):
        if count >= limits.SHELL_PROGRAMS:
            raise LrvizError(f"the command starts more than {limits.SHELL_PROGRAMS:,} programs")
        if _may_train(command):
            launches.append(command)
        else:
            other_programs.append(command)
    if len(launches) > limits.LAUNCHES:
        message = f"the command has {len(launches):,} launches, and lrviz checks {limits.LAUNCHES}"
        raise LrvizError(message, "shorten its loops, or put `lrviz check --run` inside them")
    if not launches:
        # A script that fails to start may have been the one that trains.
        first_failing = next((command for command in other_programs if command.faults), None)
        if first_failing is None:
            raise NotTrainingError("this script starts no training", span=typed.span())
        launches = [first_failing]
    return [replace(command, number=number) for number, command in enumerate(launches)]


def _strip_launchers(command: Command, depth: int) -> Iterator[Command]:
    """Yield the programs that a command finally starts, through all its launchers and scripts.

    `depth` counts those that have been taken off already.
    """
    if depth > limits.NESTING:
        raise LrvizError(f"the command has more than {limits.NESTING} launchers and scripts")
    command = check_program(command)
    unwrap = find_unwrapper(command)
    try:
        started = unwrap(command)
    except NotTrainingError:
        if command.shell_scripts:
            return  # a script may start many other things beside its training
        raise
    except LrvizError:
        if not command.faults:
            raise
        started = command.as_dead()  # what it would have started does not matter
    inner_commands = started if isinstance(started, list) else [started]
    for inner in inner_commands:
        is_final_program = inner.program is command.program
        if is_final_program or inner.is_dead:
            yield inner
        else:
            yield from _strip_launchers(inner, depth + 1)


def _may_train(command: Command) -> bool:
    """Tell whether a program may be a training. One that is typed outside a script always may."""
    if not command.shell_scripts:
        return True
    if command.is_dead:
        return False
    name = os.path.basename(command.program)
    if name.endswith(".py") or name in YOLO_PROGRAMS:
        return True
    # An unknown launcher, such as accelerate, must not pass for a script without a launch.
    names_script = any(re.search(r"train\w*\.(py|sh)$", word) for word in command.arguments)
    return names_script and not _VIEWERS.fullmatch(name)
