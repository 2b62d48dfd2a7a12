"""What every launcher needs: to split off its options, and to hand on to what it starts."""

import os
import re
import shutil
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from lrviz.errors import LrvizError
from lrviz.workspace.command import Command, Word
from lrviz.workspace.environments import is_elsewhere


def nothing_to_start(launcher: str) -> LrvizError:
    remedy = "put lrviz check before the whole launch command"
    return LrvizError(f"{launcher} is given nothing to start", remedy)


def not_followed(what: str) -> LrvizError:
    return LrvizError(
        f"lrviz does not follow {what}",
        "put `lrviz check --run` inside, before the line that starts the training",
    )


def starting(command: Command, words: Sequence[Word], *, by: str | None = None) -> Command:
    """Give what `command` goes on to start. `by` is empty if a shell starts it."""
    if not words:
        raise nothing_to_start(command.program or "the command")
    arguments = tuple(words[1:])
    tail = command.tail
    if not command.shell_scripts:
        tail = tail[max(0, len(tail) - len(arguments)) :]
    started_by = os.path.basename(command.program) if by is None else by
    program = Word(words[0], words[0].span)
    return replace(command, program=program, arguments=arguments, tail=tail, started_by=started_by)


def find_program(command: Command, name: str) -> Path | None:
    if "/" in name:
        path = command.folder / name
        return path if os.path.isfile(path) else None
    if is_elsewhere(command.variables):
        return None
    found = shutil.which(name, path=command.variables.get("PATH", os.defpath))
    return Path(found) if found else None


def with_executable(command: Command) -> Command:
    """Note the file that its program names. A script starts under `env python`."""
    name = "python" if command.program.endswith(".py") else command.program
    return replace(command, executable=find_program(command, name))


def split_options(
    words: Sequence[Word], switches: str, last: Collection[str] = ()
) -> tuple[dict[str, Word], Sequence[Word]]:
    """Give the leading options, by their names with hyphens, and the words that follow them.

    `switches` matches the options that take no value. All others take one.
    """
    options: dict[str, Word] = {}
    while words and words[0].startswith("-") and options.keys().isdisjoint(last):
        word, words = words[0], words[1:]
        if word == "--":
            break
        name, joined, value = word.partition("=")
        name = name.replace("_", "-")
        if re.fullmatch(switches, name):
            pass
        elif not name.startswith("--") and len(name) > 2:
            name, value = word[:2], word[2:]
        elif words and not joined:
            value, words = words[0], words[1:]
        options[name] = value if isinstance(value, Word) else Word(value, word.span)
    return options, words


def as_count(text: str) -> int | None:
    """Read a number, or a range such as 2:2 that leaves no choice."""
    found = re.fullmatch(r"([1-9][0-9]{0,5})([:-]\1)?", text)
    return int(found[1]) if found else None


def moved(command: Command, folder: str | None) -> Command:
    if not folder:
        return command
    return replace(command, folder=Path(os.path.normpath(command.folder / folder)))
