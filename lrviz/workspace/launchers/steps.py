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


def make_nothing_to_start_error(launcher: str) -> LrvizError:
    remedy = "put lrviz check before the whole launch command"
    return LrvizError(f"{launcher} is given nothing to start", remedy)


def make_not_followed_error(construct: str) -> LrvizError:
    """Make the error for a part of a command that lrviz does not support, which it names."""
    return LrvizError(
        f"lrviz does not follow {construct}",
        "put `lrviz check --run` inside, before the line that starts the training",
    )


def make_inner_command(
    command: Command, words: Sequence[Word], *, started_by: str | None = None
) -> Command:
    """Make the command that a launcher's `command` goes on to start, which has these words.

    `started_by` is "" if a shell starts it. By default it is the launcher's name.
    Raises LrvizError if there are no words.
    """
    if not words:
        raise make_nothing_to_start_error(command.program or "the command")
    arguments = tuple(words[1:])
    tail = command.tail
    if not command.shell_scripts:  # the launcher's own words are no arguments of the program
        tail = tail[max(0, len(tail) - len(arguments)) :]
    if started_by is None:
        started_by = os.path.basename(command.program)
    # A new object, since it is by identity that the caller sees that a launcher was taken off.
    program = Word(words[0], words[0].span)
    return replace(command, program=program, arguments=arguments, tail=tail, started_by=started_by)


def find_program(command: Command, name: str) -> Path | None:
    """Find the file that a program's name stands for, in the command's folder or on its PATH.

    Returns None if there is none, or if the command's environment is not on this machine.
    """
    if "/" in name:
        path = command.folder / name
        return path if os.path.isfile(path) else None
    if is_elsewhere(command.variables):
        return None
    on_path = shutil.which(name, path=command.variables.get("PATH", os.defpath))
    return Path(on_path) if on_path else None


def resolve_executable(command: Command) -> Command:
    """Return the command with the file that would be executed. For a .py script that is python."""
    name = "python" if command.program.endswith(".py") else command.program
    return replace(command, executable=find_program(command, name))


def split_options(
    words: Sequence[Word], switches: str, stop_after: Collection[str] = ()
) -> tuple[dict[str, Word], Sequence[Word]]:
    """Split a launcher's arguments into its leading options, by name, and the words after them.

    Names are given with hyphens for underscores. `switches` is a regular expression for the
    options that take no value; all others take one. An option in `stop_after` is the last one.
    """
    options: dict[str, Word] = {}
    while words and words[0].startswith("-") and options.keys().isdisjoint(stop_after):
        word = words[0]
        words = words[1:]
        if word == "--":
            break
        name, equals, value = word.partition("=")
        name = name.replace("_", "-")
        takes_value = not re.fullmatch(switches, name)
        is_short_with_value = not name.startswith("--") and len(name) > 2  # such as -n4
        if takes_value and is_short_with_value:
            options[word[:2]] = Word(word[2:], word.span)
        elif takes_value and words and not equals:
            options[name] = words[0]
            words = words[1:]
        else:
            options[name] = Word(value, word.span)
    return options, words


def parse_count(text: str) -> int | None:
    """Read a positive number, or a range such as 2:2 that leaves no choice. Else return None."""
    match = re.fullmatch(r"([1-9][0-9]{0,5})([:-]\1)?", text)
    return int(match[1]) if match else None


def change_folder(command: Command, folder: str | None) -> Command:
    """Return the command with `folder`, if one is given, joined to its working folder.

    Raises LrvizError if that folder is not on this machine.
    """
    if not folder:
        return command
    path = Path(os.path.normpath(command.folder / folder))
    if not os.path.isdir(path):
        message = (
            f"{command.program} should start the launch in {folder}, which is not a folder here"
        )
        raise LrvizError(message, "correct the path, or create the folder")
    return replace(command, folder=path)
