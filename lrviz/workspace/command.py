"""A launch command, with its launchers taken off."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from lrviz.source import Source, Span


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
        return shlex.join(self.words)

    @cached_property
    def source(self) -> Source:
        return Source("command", str(self))

    def span(self, start: str = "") -> Span:
        """Where a finding points: the last word that begins with `start`, else the program."""
        found = [at for at, word in enumerate(self.words) if start and word.startswith(start)]
        scripts = [at for at, word in enumerate(self.words) if word.endswith((".py", ".sh"))]
        at = found[-1] if found else scripts[0] if scripts else 0
        end = len(shlex.join(self.words[: at + 1]))
        return Span(self.source, end - len(shlex.quote(self.words[at])), end)

    @property
    def visible_gpus(self) -> int | None:
        """How many GPUs each process would see, where that can be told from here."""
        return None if self.is_remote else visible_gpus(self.environment)

    def retyped(self, tail: Sequence[str]) -> str:
        """The same command with other arguments, ready to paste."""
        return shlex.join([*self.words[: len(self.words) - len(self.tail)], *tail])


def visible_gpus(environment: Mapping[str, str]) -> int | None:
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return len(list(Path("/dev").glob("nvidia[0-9]*"))) or None
    # CUDA stops at the first entry that names no device.
    names = (name.strip() for name in listed.split(","))
    return len(list(takewhile(lambda name: name.isdecimal() or name[:4] in _UUIDS, names)))


_UUIDS = ("GPU-", "MIG-")


def flag_values(words: Sequence[str], flag: str) -> list[str]:
    """The words that follow the last `flag`, up to the next flag."""
    found = _places(words, flag)
    if not found:
        return []
    _, equals, value = words[found[-1].start].partition("=")
    return [value] if equals else list(words[found[-1]][1:])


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

    named = (at for at, word in enumerate(words) if flag and word.partition("=")[0] == flag)
    return [slice(at, end(at)) for at in named]
