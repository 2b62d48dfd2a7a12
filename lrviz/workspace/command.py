"""A launch command, with its launchers taken off."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.quoting import shell_line, shell_word
from lrviz.source import Source, Span

# Private-use characters, which no script has.
_FIRST_MARK = 0xF0000
_MARK = re.compile("[\U000f0000-\U000ffffd]")
_NOT_FILLED = ("CUDA_VISIBLE_DEVICES", "PATH", "PYTHONPATH")
_DEVICE = re.compile(r" *(\d+|(GPU|MIG)-.*) *")


class Word(str):
    """One word of a command, and the place where it was typed: in the terminal, or in a script."""

    span: Span

    def __new__(cls, text: str, span: Span) -> Word:
        word = super().__new__(cls, text)
        word.span = span
        return word

    def __deepcopy__(self, memo: object) -> Word:
        return self


def typed_words(texts: Iterable[str]) -> tuple[Word, ...]:
    """Give each word its place in the line that a user would type for them."""
    texts = list(texts)
    line = Source("command", shell_line(texts))
    words = []
    start = 0
    for text in texts:
        end = start + len(shell_word(text))
        words.append(Word(text, Span(line, start, end)))
        start = end + 1
    return tuple(words)


class UnknownWord(NamedTuple):
    """A value in a shell script that only running it would give."""

    span: Span
    what: str  # completes "it comes from …"


def mark_of(index: int) -> str:
    """Give the character that stands in a text for one of a command's unknown values."""
    return chr(_FIRST_MARK + index)


def has_unknown(text: str) -> bool:
    return not text.isascii() and bool(_MARK.search(text))


class Fault(NamedTuple):
    """Why a command dies before its program has started."""

    span: Span
    message: str
    remedy: str = ""
    words: tuple[str, ...] = ()  # the typed command, corrected
    is_of_environment: bool = False  # another Python environment may not have it


class CommandFault(LrvizError):
    """A fault that leaves nothing more to read, such as a config that is not there."""

    def __init__(self, fault: Fault):
        super().__init__(fault.message, fault.remedy, fault.span)
        self.fault = fault


class Launcher(Enum):
    """What starts the training processes."""

    NONE = ""
    TORCHRUN = "torchrun"
    TORCH_LAUNCH = "torch.distributed.launch"
    SRUN = "srun"


@dataclass(frozen=True)
class Command:
    words: tuple[Word, ...]  # as typed in the terminal
    tail: tuple[Word, ...]  # the last of them: the program's arguments, which a remedy may change
    program: Word  # a script's path, a module's name, or a program such as yolo
    arguments: tuple[Word, ...]  # all that the program is given, a launcher script's additions too
    variables: Mapping[str, str]  # the environment that the program gets
    folder: Path  # the working folder
    inherited: Mapping[str, str]  # the environment that the typed words start in
    typed_in: Path  # and the folder
    executable: Path | None = None  # the python, torchrun or yolo that would start, if it is there
    shell_scripts: tuple[Word, ...] = ()  # those that it goes through
    launcher: Launcher = Launcher.NONE
    processes: int | None = 1  # on all machines together; None where the command does not tell
    nodes: int = 1
    passes_local_rank: bool = False  # the launcher adds --local_rank, or --local-rank from torch 2
    is_remote: bool = False  # it runs on other machines than this one
    started_by: str = ""  # the program before it, which runs it; empty for a shell
    faults: tuple[Fault, ...] = ()
    is_dead: bool = False  # it dies before it comes to any program
    # What the shell scripts around it leave open.
    unknowns: tuple[UnknownWord, ...] = ()  # one for each mark that a word or a variable may hold
    condition: Span | None = None  # the line that decides whether it starts, if lrviz cannot
    changed_files: tuple[str, ...] = ()  # those that are written before it starts
    filler: str = ""  # what stands in for them, once it is filled
    number: int = 0  # its place among the launches of the typed command

    @classmethod
    def of(cls, texts: Sequence[str], variables: Mapping[str, str], folder: Path) -> Command:
        """Make the command whose first word is its program. Its launchers are still on."""
        words = typed_words(texts)
        return cls(
            words=words,
            tail=words[1:],
            program=words[0],
            arguments=words[1:],
            variables=variables,
            folder=folder,
            inherited=variables,
            typed_in=folder,
        )

    @property
    def source(self) -> Source:
        """The line that was typed."""
        return self.words[0].span.source

    def find(self, name: str) -> Word | None:
        """Find the last word that is `name` or `name=VALUE`, since the last one counts."""
        for words in (self.arguments, self.words):
            for word in reversed(words):
                if name in (word, flag_name(word)):
                    return word
        return None

    def span(self, *names: str) -> Span:
        """Give the place of the first of these flags, keys or variables that the command has.

        Without one, it is the place of the script that was typed.
        """
        if word := next(filter(None, map(self.find, names)), None):
            return word.span
        scripts = (word for word in self.words if word.endswith((".py", ".sh")))
        return next(scripts, self.words[0]).span

    @property
    def visible_gpus(self) -> int | None:
        """How many GPUs each process would see, where that can be told from here."""
        listed = self.variables.get("CUDA_VISIBLE_DEVICES")
        if self.is_remote or has_unknown(listed or ""):
            return None
        if listed is None:
            return len(list(Path("/dev").glob("nvidia[0-9]*"))) or None
        # CUDA stops at the first entry that names no device.
        return len(list(takewhile(_DEVICE.fullmatch, listed.split(","))))

    def failing(self, fault: Fault) -> Command:
        """Note a fault. The rest is read as it was meant."""
        return replace(self, faults=(*self.faults, fault))

    def dying(self, fault: Fault | None = None) -> Command:
        """Note a fault after which there is nothing left to read."""
        return replace(self.failing(fault) if fault else self, is_dead=True)

    def corrected(self, old: Word, *new: str) -> tuple[str, ...]:
        """Give the typed words with one of them replaced. None is given for a word of a script."""
        if not any(word.span == old.span and word == old for word in self.words):
            return ()
        parts = (new if word.span == old.span else (word,) for word in self.words)
        return tuple(text for part in parts for text in part)

    def list_unknowns(self) -> list[UnknownWord]:
        """List the values that are not known: first those in its words, then in its variables."""
        variables = (value for name, value in self.variables.items() if name not in _NOT_FILLED)
        text = "".join((self.program, *self.arguments, str(self.folder), *variables))
        marks = dict.fromkeys(_MARK.findall(text)) if self.unknowns else ()
        return [self.unknowns[ord(mark) - _FIRST_MARK] for mark in marks]

    def find_unknown(self) -> UnknownWord | None:
        return next(iter(self.list_unknowns()), None)

    def filled(self, filler: str, only: UnknownWord | None = None) -> Command:
        """Put a text in the place of each value that is not known, or of only one."""
        marks = re.compile(mark_of(self.unknowns.index(only))) if only else _MARK

        def fill(word: Word) -> Word:
            return Word(marks.sub(filler, word), word.span)

        variables = {
            name: value if name in _NOT_FILLED else marks.sub(filler, value)
            for name, value in self.variables.items()
        }
        return replace(
            self,
            program=fill(self.program),
            arguments=tuple(map(fill, self.arguments)),
            variables=variables,
            filler=self.filler if only else filler,
        )

    def with_tail(self, tail: Sequence[str]) -> tuple[str, ...]:
        """Give the typed words, with other arguments for the program."""
        return (*self.words[: len(self.words) - len(self.tail)], *tail)

    def respelled(self, names: Mapping[str, str]) -> Command:
        """Give some of the program's flags other names. Each word keeps its place."""

        def rename(word: Word) -> Word:
            name, equals, value = word.partition("=")
            return Word(names.get(name, name) + equals + value, word.span)

        tail = tuple(map(rename, self.tail))
        words = (*self.words[: len(self.words) - len(tail)], *tail)
        return replace(self, words=words, tail=tail, arguments=tuple(map(rename, self.arguments)))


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
