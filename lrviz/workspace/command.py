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

# A mark stands in a word for a value that is not known. It is a private-use character, which no
# script has, and its offset from the first is an index into `Command.unknowns`.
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
        """Return the word itself. It never changes, and its source must keep its identity."""
        return self


def _locate_words(texts: Iterable[str]) -> tuple[Word, ...]:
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


def make_unknown_mark(index: int) -> str:
    """Return the character that stands in a text for the unknown value with this index."""
    return chr(_FIRST_MARK + index)


def has_unknown(text: str) -> bool:
    """Tell whether a text holds the mark of a value that only running a script would give."""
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
    """One start of a program, traced from what the user typed through scripts and launchers.

    For `bash dist.sh 4 --epochs 2`, `words` is that whole line, `program` is the train.py that
    dist.sh starts, and `tail` is `--epochs 2`.
    """

    # What the user typed, and where.
    words: tuple[Word, ...]
    tail: tuple[Word, ...]  # the last words: the program's arguments, which a remedy may change
    inherited: Mapping[str, str]  # the terminal's environment
    typed_in: Path  # the terminal's working folder

    # What is started in the end.
    program: Word  # a script's path, a module's name, or a program such as yolo
    arguments: tuple[Word, ...]  # all that the program is given, a launcher script's additions too
    variables: Mapping[str, str]  # the environment that the program gets
    folder: Path  # its working folder
    executable: Path | None = None  # the python, torchrun or yolo that would start, if it is there

    # What starts it.
    shell_scripts: tuple[Word, ...] = ()  # those that it goes through
    started_by: str = ""  # the program before it, which runs it; empty for a shell
    launcher: Launcher = Launcher.NONE
    processes: int | None = 1  # on all machines together; None where the command does not tell
    nodes: int = 1
    passes_local_rank: bool = False  # the launcher adds --local_rank, or --local-rank from torch 2
    is_remote: bool = False  # it runs on other machines than this one

    # What goes wrong before the program runs.
    faults: tuple[Fault, ...] = ()
    is_dead: bool = False  # it dies before it comes to any program

    # What the shell scripts around it do, or leave open.
    number: int = 0  # its place among the launches of the typed command
    condition: Span | None = None  # the line that decides whether it starts, if lrviz cannot
    changed_files: tuple[str, ...] = ()  # those that are written before it starts
    unknowns: tuple[UnknownWord, ...] = ()  # one for each mark that a word or a variable may hold
    filler: str = ""  # the text that has replaced those marks, if any has

    @classmethod
    def of(cls, texts: Sequence[str], variables: Mapping[str, str], folder: Path) -> Command:
        """Make a command from typed words. Its program is the first, even if that is a launcher."""
        words = _locate_words(texts)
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
        """Return the place of the first of these flags, keys or variables that the command has.

        Without one, it is the place of the script that was typed.
        """
        for name in names:
            if word := self.find(name):
                return word.span
        scripts = (word for word in self.words if word.endswith((".py", ".sh")))
        return next(scripts, self.words[0]).span

    @property
    def visible_gpus(self) -> int | None:
        """How many GPUs each process would see; None if that cannot be told from here."""
        listed = self.variables.get("CUDA_VISIBLE_DEVICES")
        if self.is_remote or has_unknown(listed or ""):
            return None
        if listed is None:
            devices = list(Path("/dev").glob("nvidia[0-9]*"))
            return len(devices) if devices else None
        # CUDA stops at the first entry that names no device.
        return len(list(takewhile(_DEVICE.fullmatch, listed.split(","))))

    def with_fault(self, fault: Fault) -> Command:
        """Copy the command with one more fault. The rest of it can still be read."""
        return replace(self, faults=(*self.faults, fault))

    def as_dead(self, fault: Fault | None = None) -> Command:
        """Copy the command as one that never reaches a program, with the fault if one is given."""
        command = self.with_fault(fault) if fault else self
        return replace(command, is_dead=True)

    def replace_word(self, old: Word, *new: str) -> tuple[str, ...]:
        """Return the typed words with `old` replaced by any number of `new` ones.

        Return () if `old` was not typed but comes from a script, where no command can change it.
        """
        if not any(word.span == old.span and word == old for word in self.words):
            return ()
        words: list[str] = []
        for word in self.words:
            words += new if word.span == old.span else [word]
        return tuple(words)

    def list_unknowns(self) -> list[UnknownWord]:
        """List the values that are not known: first those in its words, then in its variables."""
        if not self.unknowns:
            return []
        variables = (value for name, value in self.variables.items() if name not in _NOT_FILLED)
        text = "".join((self.program, *self.arguments, str(self.folder), *variables))
        marks = dict.fromkeys(_MARK.findall(text))
        return [self.unknowns[ord(mark) - _FIRST_MARK] for mark in marks]

    def find_unknown(self) -> UnknownWord | None:
        """Return the first value that the command needs and only running its script would give."""
        return next(iter(self.list_unknowns()), None)

    def with_unknowns_filled(self, filler: str, only: UnknownWord | None = None) -> Command:
        """Copy the command with `filler` in place of each unknown value, or of `only` that one."""
        marks = re.compile(make_unknown_mark(self.unknowns.index(only))) if only else _MARK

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
        """Return the typed words, with other arguments for the program."""
        return (*self.words[: len(self.words) - len(self.tail)], *tail)

    def with_renamed_flags(self, names: Mapping[str, str]) -> Command:
        """Copy the command with the program's flags renamed, from each key of `names` to its value.

        Each word still points to the place where it was typed.
        """

        def rename(word: Word) -> Word:
            name, equals, value = word.partition("=")
            return Word(names.get(name, name) + equals + value, word.span)

        tail = tuple(map(rename, self.tail))
        words = (*self.words[: len(self.words) - len(tail)], *tail)
        return replace(self, words=words, tail=tail, arguments=tuple(map(rename, self.arguments)))


def flag_name(word: str) -> str:
    """Return the part of a word before any "=", such as --epochs of --epochs=5."""
    return word.partition("=")[0]


def list_flag_values(words: Sequence[str], flag: str) -> list[str]:
    """List the values of every use of `flag`: what follows its "=", or the words up to a flag."""
    values: list[str] = []
    for use in _locate_flag(words, flag):
        flag_word, *following = words[use]
        _, equals, attached = flag_word.partition("=")
        values += [attached] if equals else following
    return values


def without_flag(words: Sequence[str], flag: str) -> list[str]:
    """Return the words without any use of `flag`, and without its values."""
    dropped = {index for use in _locate_flag(words, flag) for index in range(use.start, use.stop)}
    return [word for index, word in enumerate(words) if index not in dropped]


def with_flag(words: Sequence[str], flag: str, *values: str, before: str = "") -> list[str]:
    """Return the words with `flag` set to these values, in the place of its first use.

    A new flag goes last, or ahead of the flag `before`, which would swallow all that follows it.
    """
    others = without_flag(words, flag)
    uses = _locate_flag(words, flag) or _locate_flag(others, before)
    position = uses[0].start if uses else len(others)
    return [*others[:position], flag, *values, *others[position:]]


def _locate_flag(words: Sequence[str], flag: str) -> list[slice]:
    """Return a slice of the words for each use of `flag` with its values. "" has no uses."""
    uses = []
    for start, word in enumerate(words):
        if not flag or flag_name(word) != flag:
            continue
        stop = start + 1
        if "=" not in word:
            while stop < len(words) and not words[stop].startswith("--"):
                stop += 1
        uses.append(slice(start, stop))
    return uses
