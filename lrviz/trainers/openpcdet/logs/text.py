"""The text log of tools/train.py, or a capture of its console, which may hold several launches.

The patterns look for the message anywhere in a line: forks change what comes before it, and on a
console progress bars do.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from lrviz.trainers.common.logs import (
    CUT,
    EXACT,
    NUMBER,
    Collector,
    LogFile,
    NumberedLine,
    Precision,
)
from lrviz.trainers.openpcdet.logs.opening import Opening, read_opening, time_of

_N = r"(\d{1,15})"
_SINCE_2023 = re.compile(
    rf"Train: +{_N}/{_N} \([^)]*\) \[ *{_N}/{_N} .*?LR: ({NUMBER}) .*?Acc_iter {_N}(?![\d{CUT}])"
)
_IN_2022 = re.compile(
    rf"epoch: {_N}/{_N}, acc_iter={_N}, cur_iter={_N}/{_N},.*\blr=({NUMBER})(?:[,\s]|$)"
)
# Without those lines tqdm shows the count on the inner bar, and then the rate on the outer one.
_BARS = re.compile(rf"(?:/{_N} \[[^][]*)?\btotal_it={_N}\]|\blr=({NUMBER})[,\]]")
_ON_A_BAR = Precision(digits=3)
PROGRESS = re.compile(r"Acc_iter \d|acc_iter=\d+, cur_iter=|total_it=\d+\]")
_TOGETHER = 10  # seconds, within which the processes of one launch open their log


class Position(NamedTuple):
    """Where a progress line stands. All count from 0."""

    iteration: int
    epoch: int
    batch: int
    batches: int
    epochs: int

    @property
    def is_aligned(self) -> bool:
        """Since 97a4e42 an epoch begins at the batch that the iteration count implies."""
        return self.batches > 0 and self.iteration % self.batches == self.batch

    @property
    def is_unbroken(self) -> bool:
        """Whether a run gets here that has had epochs of this length from its start."""
        return self.iteration == self.epoch * self.batches + self.batch


class LoggedTraining(NamedTuple):
    """What a launch wrote once it had begun to train."""

    rates: Collector
    first: Position | None = None
    epoch_length: int | None = None
    finished: bool = False
    first_epoch: int = 0  # the number that its progress lines give to the first epoch


@dataclass(frozen=True, eq=False)
class PcdetLog:
    """What one launch wrote."""

    file: str
    opening: Opening
    training: LoggedTraining | None = None
    also: tuple[str, ...] = ()  # other files that hold the same launch


def transcripts(file: LogFile) -> Iterator[PcdetLog]:
    for _, launch in groupby(_placed(file), lambda placed: placed[0]):
        opening, training = Opening(), None
        for has_begun, placed in groupby(launch, lambda placed: placed[1]):
            lines = (line for _, _, line in placed)
            if has_begun:
                training = _read_training(file.name, lines)
            else:
                opening = read_opening(file.name, lines)
        if training or "epochs" in opening.options:  # test.py's log opens like train.py's
            yield PcdetLog(file.name, opening, training)


def _placed(file: LogFile) -> Iterator[tuple[int, bool, NumberedLine]]:
    """Each line with the number of its launch, and whether that has begun to train."""
    launch, opened, has_begun = 0, 0.0, False
    for number, text in file.lines(cut=True):
        if "*Start logging" in text or " cfg_file  " in text:
            time = time_of(text) or 0
            if has_begun or abs(time - opened) > _TOGETHER:
                launch, opened, has_begun = launch + 1, time, False
        elif not has_begun:
            has_begun = "*Start training" in text or bool(PROGRESS.search(text))
        yield launch, has_begun, (number, text)


def _read_training(file: str, lines: Iterable[NumberedLine]) -> LoggedTraining:
    rates, first, length, finished = Collector(file), None, None, False
    precisions: dict[int, Precision] = {}  # by a rate's width, as a launch has one format
    first_epoch = 0
    counted = None  # on the inner bar, while its rate is still to come
    for number, line in lines:
        if "Acc_iter" in line and (found := _SINCE_2023.search(line)):
            epoch, epochs, batch, batches, rate, count = found.groups()
            first = first or _position(count, int(epoch) - 1, batch, batches, epochs)
            first_epoch = 1
            if len(rate) not in precisions:
                precisions[len(rate)] = Precision.shown_by(rate)
            rates.add(int(count) - 1, float(rate), precisions[len(rate)], number)
        elif "acc_iter=" in line and (found := _IN_2022.search(line)):
            epoch, epochs, count, batch, batches, rate = found.groups()
            first = first or _position(count, int(epoch), batch, batches, epochs)
            rates.add(int(count) - 1, float(rate), EXACT, number)
        elif "*End training" in line:
            finished = True
        elif "=" in line and not first:
            for batches, count, rate in _BARS.findall(line):
                if count and int(count) - 1 != rates.last:
                    counted, length = int(count), int(batches or 0)
                elif rate and counted:
                    rates.add(counted - 1, float(rate), _ON_A_BAR, number)
                    counted = None
    epoch_length = first.batches if first else length
    return LoggedTraining(rates, first, epoch_length or None, finished, first_epoch)


def _position(count: str, epoch: int, batch: str, batches: str, epochs: str) -> Position:
    return Position(int(count) - 1, epoch, int(batch), int(batches), int(epochs))
