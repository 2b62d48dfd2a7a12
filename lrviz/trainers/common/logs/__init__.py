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
from lrviz.trainers.common.logs.line_prefixes import strip_prefixes
from lrviz.trainers.common.options import Options
from lrviz.trainers.common.plan import Plan

_BLOCK_SIZE = 1 << 20  # bytes
HEAD_SIZE = 1 << 18  # the characters by which a file is recognised
_RATES_PER_BLOCK = 1 << 15
CUT_MARK = "…"  # ends a line that the trainer is still writing
GZIP = ".gz"
NUMBER = r"-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)"  # a pattern for any way to print a rate
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # in a capture of the console

NumberedLine = tuple[int, str]  # with its number, from 1


class LogFile:
    """A file, gzipped or not, that is read a block at a time.

    `advance` is called with the number of stored bytes in each block, for a progress bar.
    """

    def __init__(self, path: Path, advance: Callable[[int], None] = lambda size: None):
        self.path = path
        self.name = str(path)
        self.advance = advance

    def read_blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Yield the file's content in blocks of `size` bytes, or by default of a mebibyte."""
        return self._read(lambda file: iter(lambda: file.read(size or _BLOCK_SIZE), b""))

    def read_lines(self, *, keep_unfinished: bool = False) -> Iterator[NumberedLine]:
        """Yield each line with its number, without its line end and any launcher's prefix.

        A last line without a line end is left out. With `keep_unfinished`, it ends in CUT_MARK.
        """
        texts = self._read(_decode_blocks)
        return strip_prefixes(_split_lines(text, keep_unfinished) for text in texts)

    def _read(self, split_file: Callable[[Any], Iterator[AnyStr]]) -> Iterator[AnyStr]:
        """Open the file, and yield the pieces that `split_file` reads from it, with progress."""
        try:
            with open(self.path, "rb") as stored:
                reported_bytes = 0
                file = gzip.GzipFile(fileobj=stored) if self.path.suffix == GZIP else stored
                for piece in split_file(file):
                    self.advance(stored.tell() - reported_bytes)
                    reported_bytes = stored.tell()
                    yield piece
        except (gzip.BadGzipFile, EOFError, zlib.error):
            message = f"{self.name} is not a whole gzip file"
            raise LrvizError(message, "copy it again, or unpack what is left with zcat") from None


def _decode_blocks(file: io.BufferedReader) -> Iterator[str]:
    """Yield a file's text in blocks of whole lines, without the terminal's colour codes."""
    encoding = json.detect_encoding(file.peek(4))  # UTF-8, -16 or -32, by the first four bytes
    text = io.TextIOWrapper(file, encoding, errors="replace")
    while block := text.read(HEAD_SIZE) + text.readline(_BLOCK_SIZE):
        yield _COLOUR.sub("", block)


def _split_lines(text: str, keep_unfinished: bool) -> list[str]:
    """Split a text into lines. One without a line end is dropped, or kept with CUT_MARK."""
    *lines, unfinished = text.split("\n")
    if unfinished and keep_unfinished:
        lines.append(unfinished + CUT_MARK)
    return lines


def read_head(path: Path) -> str:
    """Read the first lines of a file, without launchers' prefixes, to recognise it by."""
    lines = []
    size = 0
    for _, line in LogFile(path).read_lines(keep_unfinished=True):
        lines.append(line)
        size += len(line) + 1
        if size > HEAD_SIZE:
            break
    return "".join(f"{line}\n" for line in lines).removesuffix(f"{CUT_MARK}\n")


def strip_gzip_suffix(path: Path) -> Path:
    """Return the path without ".gz": the name that the trainer gave the file."""
    return path.with_suffix("") if path.suffix == GZIP else path


def list_files(folder: Path, *patterns: str) -> list[Path]:
    """List the regular files that the glob patterns name, gzipped or not, in name order.

    A gzipped file is left out if its unpacked copy lies beside it.
    """
    files: set[Path] = set()
    for pattern in patterns:
        for suffix in ("", GZIP):
            files.update(filter(os.path.isfile, folder.glob(pattern + suffix)))
    duplicates = {path for path in files if path.suffix == GZIP and path.with_suffix("") in files}
    return sorted(files - duplicates)


def read_lone_config(folder: Path, marker: str) -> Document | None:
    """Read the YAML file in a folder that contains `marker`. Return None unless there is just one.

    It stands in for a config that the log lacks.
    """
    configs = [path for path in list_files(folder, "*.yaml", "*.yml") if marker in read_head(path)]
    return read_document(configs[0]) if len(configs) == 1 else None


def make_excerpt(name: str, lines: Mapping[int, str]) -> Source:
    """Make a source of some lines of the log `name`, given by number in ascending order.

    Blank lines fill the gaps, so that a finding points at the right line of the log.
    """
    pieces = []
    previous_number = 1
    for number, text in lines.items():
        pieces.append("\n" * (number - previous_number) + text)
        previous_number = number
    return Source(name, "".join(pieces))


class Precision(NamedTuple):
    """How a rate was rounded when it was logged. With no arguments: not at all."""

    digits: int | None = None  # significant ones: 4 for %.3e, 6 for %.6g
    decimals: int | None = None  # 5 for round(lr, 5)
    relative: float = 1e-9  # the order of arithmetic, or a narrower float

    @classmethod
    def from_text(cls, text: str) -> Precision:
        """Read the precision off a number that was printed in a format such as %.3e or %.6f."""
        mantissa, is_scientific, _ = text.lower().partition("e")
        _, _, fraction = mantissa.partition(".")
        return cls(digits=len(fraction) + 1) if is_scientific else cls(decimals=len(fraction))

    def compute_margins(self, logged: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return for each logged value how far the true value may lie from it."""
        size = np.abs(logged)
        margins = size * self.relative
        if self.digits is not None:
            with np.errstate(divide="ignore"):
                # The small term keeps an exact power of ten from falling into the decade below.
                exponent = np.floor(np.log10(size) + 1e-12)
                margins += 0.5 * 10 ** (exponent + 1 - self.digits)
        if self.decimals is not None:
            margins += 0.5 * 10.0**-self.decimals
        return margins


EXACT = Precision()
FLOAT32 = Precision(relative=2.0**-23)

Numbers = Sequence[Any] | NDArray[Any]


class LoggedRates(NamedTuple):
    """A block of logged rates of one parameter group from one file, in any order."""

    file: str
    iterations: Numbers  # as the schedule counts them: the CSV's rows
    values: Numbers
    precision: Precision = EXACT
    lines: Numbers = ()  # where each stands, in a text file
    group: str = ""  # a key of Schedule.groups; empty for Schedule.lr
    implied: bool = False  # not printed, but follows from the log: compared, and not counted
    name: str = ""  # what the log calls it, where a line has several rates: "base_lr"

    def select(self, index: Any) -> LoggedRates:
        """Keep the rates that a numpy index picks: a mask, or an array of positions."""
        return self._replace(
            iterations=np.asarray(self.iterations, np.int64)[index],
            values=np.asarray(self.values, float)[index],
            lines=np.asarray(self.lines)[index] if len(self.lines) else (),
        )

    def simulate(self, schedule: Schedule) -> NDArray[np.float64]:
        """Return the schedule's rate for this group at each iteration, or NaN outside the run."""
        curve = schedule.groups[self.group] if self.group else schedule.lr
        iterations = np.asarray(self.iterations, np.int64)
        order = np.argsort(iterations, kind="stable")  # a curve is sampled in ascending order
        values = np.empty(len(order))
        values[order] = curve.sample(iterations[order])
        return values

    def match_schedule(self, schedule: Schedule) -> NDArray[np.bool_]:
        """Tell for each logged rate whether it is the schedule's, but for the log's rounding."""
        return self.match_values(self.simulate(schedule))

    def match_values(self, expected: NDArray[np.float64] | float) -> NDArray[np.bool_]:
        """Tell for each logged rate whether it is the expected one, but for the log's rounding."""
        logged = np.asarray(self.values, np.float64)
        with np.errstate(invalid="ignore"):
            is_close = np.abs(expected - logged) <= self.precision.compute_margins(logged)
        return np.isfinite(logged) & is_close


class RateCollector:
    """Gathers a text file's rates one at a time, at 24 bytes each, and yields them in blocks."""

    def __init__(self, file: str):
        self.file = file
        self.first_iteration: int | None = None  # in the file's order
        self.last_iteration: int | None = None
        # The iterations, values and line numbers of the rates that have one precision.
        self._columns: dict[Precision, tuple[array[int], array[float], array[int]]] = {}

    def add(self, iteration: int, value: float, precision: Precision, line: int) -> None:
        """Keep the rate of one iteration, with the number of the line that it stands on."""
        if precision not in self._columns:
            self._columns[precision] = (array("q"), array("d"), array("q"))
        iterations, values, lines = self._columns[precision]
        iterations.append(iteration)
        values.append(value)
        lines.append(line)
        if self.first_iteration is None:
            self.first_iteration = iteration
        self.last_iteration = iteration

    def __iter__(self) -> Iterator[LoggedRates]:
        """Yield the rates in blocks of a bounded size, each of one precision."""
        for precision, (iterations, values, lines) in self._columns.items():
            for start in range(0, len(values), _RATES_PER_BLOCK):
                block = slice(start, start + _RATES_PER_BLOCK)
                yield LoggedRates(
                    file=self.file,
                    iterations=iterations[block],
                    values=values[block],
                    precision=precision,
                    lines=lines[block],
                )


class PossibleCause(NamedTuple):
    """A cause to name if its schedule fits a launch that the simulated one does not."""

    description: str  # completes "Likely cause: …"
    schedule: Schedule | None  # None where the reader has itself found that it fits


@dataclass(frozen=True)
class LoggedLaunch:
    """One process of the trainer.

    `plan` is made from the logged config and options, with the user's options for what they lack.
    If it has no schedule, nothing is compared and the user is told why.
    """

    name: str  # the file that tells most about it
    plan: Plan[Any] | None  # None if its config is not in the log
    rates: Iterable[LoggedRates] = ()  # each pass may read a long file again, a block at a time
    other_files: Sequence[
        str
    ] = ()  # its other files. Naming one of a launch's files picks that launch

    # How far it got.
    is_finished: bool = False  # the log shows it to have reached its end
    last_iteration: int | None = None  # that it did, where the rates do not tell

    # How it counts.
    by_epoch: bool = False  # the epochs' length is a stand-in, so no iteration may be quoted
    epochs: Epochs | None = None  # how the iterations count, where there is no schedule to tell
    first_epoch: int | None = None  # the log's number for epoch 0, if it is not the trainer's usual

    # What the user is told.
    inferred: list[str] = field(default_factory=list)  # "65 iterations per epoch, from the rates"
    # Why there may be no rates, and what to do: "this format logs none; …"
    missing_rates_reason: str = ""
    explanations: Sequence[str] = ()  # of the logged numbers: "lr/pg2 is the rate of the biases."
    # Called only at a mismatch. A ratio, a shift and another length are tried for every trainer.
    find_causes: Callable[[], Iterable[PossibleCause]] = lambda: ()


class LogReader(NamedTuple):
    """The two functions by which `verify` gets at one trainer's logs."""

    # The files of the one run that a file belongs to or a folder holds; [] if it is not this
    # trainer's. `verify` itself tries the folders below one that nobody claims.
    find_files: Callable[[Path], list[Path]]
    # Those files as launches, oldest first. May raise LrvizError.
    read_launches: Callable[[Sequence[LogFile], Options], list[LoggedLaunch]]
