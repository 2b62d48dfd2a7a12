"""How a trainer hands its logs to `verify`: as launches, each a Run and the rates that it logged.

`Trainer.logs` names a module that holds `READER`, a Reader. Only `verify` imports it.
"""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrviz.schedule import Schedule
from lrviz.trainers.common.options import Options
from lrviz.trainers.common.run import Run

_BLOCK = 1 << 20
_HEAD = 1 << 18


class LogFile:
    """A file that is read a block at a time. `advance` hears of each block's size."""

    def __init__(self, path: Path, advance: Callable[[int], None] = lambda size: None):
        self.path = path
        self.name = str(path)
        self.advance = advance

    def blocks(self) -> Iterator[bytes]:
        with open(self.path, "rb") as file:
            while block := file.read(_BLOCK):
                self.advance(len(block))
                yield block

    def texts(self) -> Iterator[str]:
        """Stretches of whole lines. A last line that is still being written is left out."""
        with _open_text(self.path) as file:
            while text := file.read(_BLOCK) + file.readline(_BLOCK):
                self.advance(len(text))
                yield text[: text.rfind("\n") + 1]

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each whole line without its end, and its number from 1."""
        return enumerate((line for text in self.texts() for line in text.split("\n")[:-1]), 1)


def _open_text(path: Path) -> io.TextIOWrapper:
    return open(path, encoding="utf-8-sig", errors="replace")


def head(path: Path) -> str:
    """The start of a file, to recognise it by."""
    with _open_text(path) as file:
        return file.read(_HEAD)


def files_in(folder: Path, *patterns: str) -> list[Path]:
    """The regular files that the glob patterns name, in name order."""
    return sorted({path for each in patterns for path in folder.glob(each) if os.path.isfile(path)})


class Precision(NamedTuple):
    """How a rate was rounded when it was logged. With no arguments: not at all."""

    digits: int | None = None  # significant ones: 4 for %.3e, 6 for %.6g
    decimals: int | None = None  # 5 for round(lr, 5)
    relative: float = 1e-9  # the order of arithmetic, or a narrower float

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


class Rates(NamedTuple):
    """Logged rates of one parameter group from one file, in any order."""

    file: str
    iterations: Numbers  # as the schedule counts them: the CSV's rows
    values: Numbers
    precision: Precision = EXACT
    lines: Numbers = ()  # where each stands, in a text file
    group: str = ""  # a key of Schedule.groups; empty for Schedule.lr
    implied: bool = False  # not printed, but follows from the log: compared, and not counted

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


class Suspect(NamedTuple):
    """A cause to name if its schedule fits a launch that the simulated one does not."""

    cause: str  # completes "Likely cause: …"
    schedule: Schedule


@dataclass
class Launch:
    """One process of the trainer.

    `run` is built from the logged config and options, with the user's options for what they lack,
    and with a History. If it has no schedule, nothing is compared and the user is told why.
    """

    name: str  # the file that tells most about it
    run: Run
    rates: Iterable[Rates]  # gone through once, so a long file can be streamed
    finished: bool = False  # the log shows it to have reached its end
    reached: int | None = None  # the last iteration seen, if lines without a rate show a later one
    inferred: list[str] = field(default_factory=list)  # "65 iterations an epoch, from the rates"
    lacks: str = ""  # why there may be no rates, and what to do: "this format logs none; …"
    by_epoch: bool = False  # the epochs' length is a stand-in, so no iteration may be quoted
    suspects: Callable[[], Iterable[Suspect]] = tuple  # beyond a ratio, a shift and another length


class Reader(NamedTuple):
    # The files of the one run that a file belongs to or a folder holds; [] if it is not this
    # trainer's. `verify` itself tries the folders below one that nobody claims.
    find: Callable[[Path], list[Path]]
    # Those files as launches, oldest first. May raise LrvizError.
    read: Callable[[Sequence[LogFile], Options], list[Launch]]
