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
from lrviz.workspace.launchers.steps import nothing_to_start
from lrviz.workspace.launchers.table import find_step

# They take a script's name without starting it.
_VIEWERS = re.compile(r"cat|ls|git|chmod|grep|tar|zip|scp|head|tail|diff|printf|pkill|pgrep|find")


def read_commands(texts: Sequence[str], variables: Mapping[str, str]) -> list[Command]:
    """List the launches that a typed command starts, or raise LrvizError."""
    return _read_all(texts, variables, Path.cwd())


def read_edited(command: Command, texts: Sequence[str]) -> Command:
    """Read the launch that takes the place of `command` once a remedy has edited its words."""
    launches = _read_all(texts, command.inherited, command.typed_in)
    edited = launches[min(command.number, len(launches) - 1)]
    return edited.filled(command.filler) if command.filler else edited


def _read_all(texts: Sequence[str], variables: Mapping[str, str], folder: Path) -> list[Command]:
    if not texts:
        raise nothing_to_start("the command")
    if any("\0" in text or has_unknown(text) for text in texts):
        raise LrvizError("a command cannot hold a null character or a private-use character")
    typed = Command.of(texts, variables, folder)
    launches: list[Command] = []
    others: list[Command] = []
    for count, command in enumerate(_unwrap(typed, 0)):
        if count >= limits.SHELL_PROGRAMS:
            raise LrvizError(f"the command starts more than {limits.SHELL_PROGRAMS:,} programs")
        (launches if _may_train(command) else others).append(command)
    if len(launches) > limits.LAUNCHES:
        message = f"the command has {len(launches):,} launches, and lrviz checks {limits.LAUNCHES}"
        raise LrvizError(message, "shorten its loops, or put `lrviz check --run` inside them")
    # A script that does not start may have been the one that trains.
    launches = launches or [command for command in others if command.faults][:1]
    if not launches:
        raise NotTrainingError("this script starts no training", span=typed.span())
    return [replace(command, number=number) for number, command in enumerate(launches)]


def _unwrap(command: Command, depth: int) -> Iterator[Command]:
    if depth > limits.NESTING:
        raise LrvizError(f"the command has more than {limits.NESTING} launchers and scripts")
    command = check_program(command)
    try:
        started = find_step(command)(command)
    except NotTrainingError:
        if command.shell_scripts:
            return
        raise
    except LrvizError:
        if not command.faults:
            raise
        started = command.dying()  # what it would have started does not matter
    for each in started if isinstance(started, list) else [started]:
        if each.program is command.program or each.is_dead:
            yield each
        else:
            yield from _unwrap(each, depth + 1)


def _may_train(command: Command) -> bool:
    name = os.path.basename(command.program)
    if command.is_dead and command.shell_scripts:
        return False
    if not command.shell_scripts or name.endswith(".py") or name in YOLO_PROGRAMS:
        return True
    # An unknown launcher, such as accelerate, must not pass for a script without a launch.
    names_script = any(re.search(r"train\w*\.(py|sh)$", word) for word in command.arguments)
    return names_script and not _VIEWERS.fullmatch(name)
