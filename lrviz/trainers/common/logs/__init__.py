"""How a trainer hands its logs to `verify`: as launches, each a Plan and the rates that it logged.

Each trainer's `logs` module holds `READER`, a LogReader. Only `verify` imports it.
"""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, AnyStr, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.schedule import Epochs, Schedule
from lrviz.source import Source
from lrviz.trainers.common.logs.line_prefixes import unprefixed
from lrviz.trainers.common.options import Options
from lrviz.trainers.common.plan import Plan

_BLOCK = 1 << 20
HEAD = 1 << 18  # the characters by which a file is recognised
_BATCH = 1 << 15
CUT = "…"
GZIP = ".gz"
NUMBER = r"-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)"  # a pattern for any way to print a rate
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # in a capture of the console

NumberedLine = tuple[int, str]  # with its number, from 1


class LogFile:
    """A file that is read a block at a time. `advance` hears how many of its bytes each took."""

    def __init__(self, path: Path, advance: Callable[[int], None] = lambda size: None):
        self.path = path
        self.name = str(path)
        self.advance = advance

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        return self._read(lambda file: iter(lambda: file.read(size or _BLOCK), b""))

    def lines(self, *, cut: bool = False) -> Iterator[NumberedLine]:
        """Without their prefixes and ends. One still being written is left out, or ends in CUT."""
        return unprefixed(_split(text, cut) for text in self._read(_stretches))

    def _read(self, pieces: Callable[[Any], Iterator[AnyStr]]) -> Iterator[AnyStr]:
        try:
            with open(self.path, "rb") as stored:
                done = 0
                file = gzip.GzipFile(fileobj=stored) if self.path.suffix == GZIP else stored
                for piece in pieces(file):
                    self.advance(stored.tell() - done)
                    done = stored.tell()
                    yield piece
        except (gzip.BadGzipFile, EOFError, zlib.error):
            message = f"{self.name} is not a whole gzip file"
            raise LrvizError(message, "copy it again, or unpack what is left with zcat") from None


def _stretches(file: io.BufferedReader) -> Iterator[str]:
    text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="replace")
    while stretch := text.read(HEAD) + text.readline(_BLOCK):
        yield _COLOUR.sub("", stretch)


def _split(text: str, cut: bool) -> list[str]:
    *lines, rest = text.split("\n")
    return [*lines, rest + CUT] if rest and cut else lines


def head(path: Path) -> str:
    """The start of a file as `LogFile.lines` gives it, to recognise it by."""
    lines, size = [], 0
    for _, line in LogFile(path).lines(cut=True):
        lines.append(line)
        if (size := size + len(line) + 1) > HEAD:
            break
    return "".join(f"{line}\n" for line in lines).removesuffix(f"{CUT}\n")


def unpacked(path: Path) -> Path:
    """The name that the trainer gave a file, to tell its kind by."""
    return path.with_suffix("") if path.suffix == GZIP else path


def files_in(folder: Path, *patterns: str) -> list[Path]:
    """The regular files that the glob patterns name, gzipped or not, in name order."""
    named = (path for each in patterns for end in ("", GZIP) for path in folder.glob(each + end))
    found = set(filter(os.path.isfile, named))
    return sorted(path for path in found if path.suffix != GZIP or unpacked(path) not in found)


def config_beside(folder: Path, sign: str) -> Document | None:
    """For a log without its config: the folder's one YAML file that has the sign in it."""
    configs = [path for path in files_in(folder, "*.yaml", "*.yml") if sign in head(path)]
    return read_document(configs[0]) if len(configs) == 1 else None


def excerpt(name: str, lines: Mapping[int, str]) -> Source:
    """Some lines of a log, in order and under their own numbers, for findings to point at."""
    gaps = (number - before for before, number in zip((1, *lines), lines, strict=False))
    return Source(
        name, "".join("\n" * gap + text for gap, text in zip(gaps, lines.values(), strict=True))
    )


class Precision(NamedTuple):
    """How a rate was rounded when it was logged. With no arguments: not at all."""

    digits: int | None = None  # significant ones: 4 for %.3e, 6 for %.6g
    decimals: int | None = None  # 5 for round(lr, 5)
    relative: float = 1e-9  # the order of arithmetic, or a narrower float

    @classmethod
    def shown_by(cls, text: str) -> Precision:
        """That of a number in a fixed format, such as %.3e or %.6f."""
        mantissa, is_scientific, _ = text.lower().partition("e")
        places = len(mantissa.partition(".")[2])
        return cls(digits=places + 1) if is_scientific else cls(decimals=places)

    def margin(self, logged: NDArray[np.float64]) -> NDArray[np.float64]:
        size = np.abs(logged)
        margin = size * self.relative
        if self.digits is not None:
            with np.errstate(divide="ignore"):
                margin += 0.5 * 10 ** (np.floor(np.log10(size) + 1e-12) + 1 - self.digits)
        if self.decimals is not None:
            margin += 0.5 * 10.0**-self.decimals
        return margin


EXACT = Precision()
FLOAT32 = Precision(relative=2.0**-23)

Numbers = Sequence[Any] | NDArray[Any]


class LoggedRates(NamedTuple):
    """Logged rates of one parameter group from one file, in any order."""

    file: str
    iterations: Numbers  # as the schedule counts them: the CSV's rows
    values: Numbers
    precision: Precision = EXACT
    lines: Numbers = ()  # where each stands, in a text file
    group: str = ""  # a key of Schedule.groups; empty for Schedule.lr
    implied: bool = False  # not printed, but follows from the log: compared, and not counted
    name: str = ""  # what the log calls it, where a line has several rates: "base_lr"

    def part(self, index: Any) -> LoggedRates:
        """Those that a numpy index picks."""
        lines = np.asarray(self.lines)[index] if len(self.lines) else ()
        iterations, values = np.asarray(self.iterations, np.int64), np.asarray(self.values, float)
        return self._replace(iterations=iterations[index], values=values[index], lines=lines)

    def simulated(self, schedule: Schedule) -> NDArray[np.float64]:
        """What the schedule has at these iterations: NaN outside the run."""
        curve = schedule.groups[self.group] if self.group else schedule.lr
        iterations = np.asarray(self.iterations, np.int64)
        order = np.argsort(iterations, kind="stable")
        values = np.empty(len(order))
        values[order] = curve.sample(iterations[order])
        return values

    def agree(self, schedule: Schedule) -> NDArray[np.bool_]:
        """For each value, whether the schedule's would have been logged as it."""
        return self.agree_with(self.simulated(schedule))

    def agree_with(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        logged = np.asarray(self.values, np.float64)
        with np.errstate(invalid="ignore"):
            return np.isfinite(logged) & (np.abs(values - logged) <= self.precision.margin(logged))


class Collector:
    """Gathers a text file's rates one at a time, at 24 bytes each."""

    def __init__(self, file: str):
        self.file = file
        self.first: int | None = None  # iterations, in the file's order
        self.last: int | None = None
        self._columns: dict[Precision, tuple[array[int], array[float], array[int]]] = {}

    def add(self, iteration: int, value: float, precision: Precision, line: int) -> None:
        if precision not in self._columns:
            self._columns[precision] = array("q"), array("d"), array("q")
        iterations, values, lines = self._columns[precision]
        iterations.append(iteration)
        values.append(value)
        lines.append(line)
        self.first, self.last = iteration if self.first is None else self.first, iteration

    def __iter__(self) -> Iterator[LoggedRates]:
        for precision, (iterations, values, lines) in self._columns.items():
            for start in range(0, len(values), _BATCH):
                part = slice(start, start + _BATCH)
                yield LoggedRates(self.file, iterations[part], values[part], precision, lines[part])


class Suspect(NamedTuple):
    """A cause to name if its schedule fits a launch that the simulated one does not."""

    cause: str  # completes "Likely cause: …"
    schedule: Schedule | None  # None where the reader has itself found that it fits


@dataclass(frozen=True)
class LoggedLaunch:
    """One process of the trainer.

    `plan` is made from the logged config and options, with the user's options for what they lack.
    If it has no schedule, nothing is compared and the user is told why.
    """

    name: str  # the file that tells most about it
    plan: Plan[Any] | None  # None if its config is not in the log
    rates: Iterable[LoggedRates]  # each pass may read a long file again, a block at a time
    finished: bool = False  # the log shows it to have reached its end
    reached: int | None = None  # the last iteration that it did, where the rates do not tell
    inferred: list[str] = field(default_factory=list)  # "65 iterations an epoch, from the rates"
    lacks: str = ""  # why there may be no rates, and what to do: "this format logs none; …"
    by_epoch: bool = False  # the epochs' length is a stand-in, so no iteration may be quoted
    suspects: Callable[[], Iterable[Suspect]] = tuple  # beyond a ratio, a shift and another length
    also: Sequence[str] = ()  # its other files. Naming one of a launch's files picks that launch
    explanations: Sequence[str] = ()  # of the logged numbers: "lr/pg2 is the rate of the biases."
    epochs: Epochs | None = None  # how the iterations count, where there is no schedule to tell
    first_epoch: int | None = None  # the log's number for epoch 0, if it is not the trainer's usual


class LogReader(NamedTuple):
    # The files of the one run that a file belongs to or a folder holds; [] if it is not this
    # trainer's. `verify` itself tries the folders below one that nobody claims.
    find: Callable[[Path], list[Path]]
    # Those files as launches, oldest first. May raise LrvizError.
    read: Callable[[Sequence[LogFile], Options], list[LoggedLaunch]]
