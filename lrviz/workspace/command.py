"""A launch command, with its launchers taken off."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from lrviz.config import read_source
from lrviz.source import Source, Span
from lrviz.workspace.checkout import without_comments

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
_DEVICE = re.compile(r" *(\d+|(GPU|MIG)-.*) *")


class Launcher(Enum):
    """What starts the training processes."""

    NONE = ""
    TORCHRUN = "torchrun"
    TORCH_LAUNCH = "torch.distributed.launch"
    SRUN = "srun"


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]  # as typed
    tail: tuple[str, ...]  # the last of them: the program's arguments, which a remedy may change
    program: str  # a script's path, a module's name, or a program such as yolo
    arguments: tuple[str, ...]  # all that the program is given, a launcher script's additions too
    environment: Mapping[str, str]
    executable: Path | None  # the python, torchrun or yolo that would start, if it is there
    shell_scripts: tuple[str, ...] = ()  # those that it goes through
    launcher: Launcher = Launcher.NONE
    processes: int | None = 1  # on all machines together; None where the command does not tell
    nodes: int = 1
    passes_local_rank: bool = False  # the launcher adds --local_rank, or --local-rank from torch 2
    is_remote: bool = False  # it runs on other machines than this one

    def __str__(self) -> str:
        return shell_line(self.words)

    @cached_property
    def source(self) -> Source:
        return Source("command", str(self))

    @cached_property
    def program_text(self) -> str:
        """Empty if the program is no file here."""
        return read_source(self.program).text if os.path.isfile(self.program) else ""

    @cached_property
    def program_code(self) -> str:
        return without_comments(self.program_text)

    def span(self, start: str = "") -> Span:
        """Where a finding points: the last word that is or begins `start`, else the program."""
        begun = [at for at, word in enumerate(self.words) if start and word.startswith(start)]
        found = [at for at in begun if flag_name(self.words[at]) == start] or begun
        scripts = [at for at, word in enumerate(self.words) if word.endswith((".py", ".sh"))]
        at = found[-1] if found else scripts[0] if scripts else 0
        end = len(shell_line(self.words[: at + 1]))
        return Span(self.source, end - len(shell_word(self.words[at])), end)

    @property
    def visible_gpus(self) -> int | None:
        """How many GPUs each process would see, where that can be told from here."""
        if self.is_remote:
            return None
        listed = self.environment.get("CUDA_VISIBLE_DEVICES")
        if listed is None:
            return len(list(Path("/dev").glob("nvidia[0-9]*"))) or None
        # CUDA stops at the first entry that names no device.
        return len(list(takewhile(_DEVICE.fullmatch, listed.split(","))))

    def retyped(self, tail: Sequence[str]) -> str:
        """The same command with other arguments, ready to paste."""
        return shell_line([*self.words[: len(self.words) - len(self.tail)], *tail])

    def respelled(self, names: Mapping[str, str]) -> Command:
        """With some of the program's flags under other names."""

        def renamed(words: Sequence[str]) -> tuple[str, ...]:
            parts = (word.partition("=") for word in words)
            return tuple(names.get(name, name) + equals + value for name, equals, value in parts)

        tail = renamed(self.tail)
        words = (*self.words[: len(self.words) - len(tail)], *tail)
        return replace(self, words=words, tail=tail, arguments=renamed(self.arguments))


def shell_line(words: Iterable[str]) -> str:
    """Join words into a line that a shell splits into the same words and variables."""
    return " ".join(map(shell_word, words))


def shell_word(word: str) -> str:
    """Quote a word for a shell, which takes NAME=value for a variable only if NAME is bare."""
    if name := ASSIGNMENT.match(word):
        value = word[name.end() :]
        return name[0] + (value and shlex.quote(value))
    return shlex.quote(word)


def flag_name(word: str) -> str:
    return word.partition("=")[0]


def flag_values(words: Sequence[str], flag: str) -> list[str]:
    """The words that follow each `flag`, up to the next flag."""
    values: list[str] = []
    for place in _places(words, flag):
        _, equals, joined = words[place.start].partition("=")
        values += [joined] if equals else words[place][1:]
    return values


def without_flag(words: Sequence[str], flag: str) -> list[str]:
    dropped = {at for place in _places(words, flag) for at in range(place.start, place.stop)}
    return [word for at, word in enumerate(words) if at not in dropped]


def with_flag(words: Sequence[str], flag: str, *values: str, before: str = "") -> list[str]:
    """`flag` where it stood, else last, or ahead of a flag `before` that swallows the rest."""
    others = without_flag(words, flag)
    found = _places(words, flag) or _places(others, before)
    at = found[0].start if found else len(others)
    return [*others[:at], flag, *values, *others[at:]]


def _places(words: Sequence[str], flag: str) -> list[slice]:
    def end(at: int) -> int:
        values = () if "=" in words[at] else words[at + 1 :]
        return at + 1 + len(list(takewhile(lambda word: not word.startswith("--"), values)))

    named = (at for at, word in enumerate(words) if flag and flag_name(word) == flag)
    return [slice(at, end(at)) for at in named]
