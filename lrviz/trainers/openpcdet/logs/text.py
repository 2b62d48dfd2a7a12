"""The text log of tools/train.py, or a capture of its console, which may hold several launches.

The patterns look for the message anywhere in a line: forks change what comes before it, and on a
console progress bars do.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from lrviz.trainers.common.logs import (
    CUT_MARK,
    EXACT,
    NUMBER,
    LogFile,
    LoggedRates,
    NumberedLine,
    Precision,
    RateCollector,
)
from lrviz.trainers.openpcdet.logs.opening import Opening, read_opening, read_time

_COUNT = r"(\d{1,15})"
_LINE_SINCE_2023 = re.compile(
    rf"Train: +{_COUNT}/{_COUNT} \([^)]*\) \[ *{_COUNT}/{_COUNT} "
    rf".*?LR: ({NUMBER}) .*?Acc_iter {_COUNT}(?![\d{CUT_MARK}])"
)
_LINE_IN_2022 = re.compile(
    rf"epoch: {_COUNT}/{_COUNT}, acc_iter={_COUNT}, cur_iter={_COUNT}/{_COUNT},"
    rf".*\blr=({NUMBER})(?:[,\s]|$)"
)
# Without those lines tqdm shows the count on the inner bar, and then the rate on the outer one.
_BARS = re.compile(rf"(?:/{_COUNT} \[[^][]*)?\btotal_it={_COUNT}\]|\blr=({NUMBER})[,\]]")
_BAR_PRECISION = Precision(digits=3)
PROGRESS_LINE = re.compile(r"Acc_iter \d|acc_iter=\d+, cur_iter=|total_it=\d+\]")
_LONGEST_START = 10  # seconds, within which the processes of one launch open their log


class ProgressLine(NamedTuple):
    """Where in the run a progress line stands. Iteration, epoch and batch count from 0."""

    iteration: int
    epoch: int
    batch: int
    epoch_length: int
    total_epochs: int

    @property
    def is_aligned(self) -> bool:
        """Whether the batch is the one that the iteration count implies.

        Since OpenPCDet's commit 97a4e42 that holds after any resume.
        """
        return self.epoch_length > 0 and self.iteration % self.epoch_length == self.batch

    @property
    def fits_unbroken_run(self) -> bool:
        """Whether a run gets here that has had epochs of this length from its start."""
        return self.iteration == self.epoch * self.epoch_length + self.batch


class LoggedTraining(NamedTuple):
    """What a launch wrote once it had begun to train."""

    rates: RateCollector
    first_progress: ProgressLine | None  # None if it has only tqdm's bars, or nothing
    epoch_length: int | None
    is_finished: bool
    first_epoch: int  # the number that its progress lines give to the first epoch


@dataclass(frozen=True, eq=False)
class PcdetLog:
    """What one launch wrote."""

    file: str
    opening: Opening
    training: LoggedTraining | None = None
    other_files: tuple[str, ...] = ()  # that hold the same launch

    @property
    def first_progress(self) -> ProgressLine | None:
        return self.training.first_progress if self.training else None

    @property
    def printed_rates(self) -> Iterable[LoggedRates]:
        return self.training.rates if self.training else ()

    @property
    def is_finished(self) -> bool:
        return self.training is not None and self.training.is_finished


def read_logs(file: LogFile) -> Iterator[PcdetLog]:
    """Yield what each launch of train.py wrote into a file."""
    launch_number = itemgetter(0)
    has_begun_training = itemgetter(1)
    for _, lines_of_launch in groupby(_label_lines(file), key=launch_number):
        opening = Opening()
        training = None
        for is_training, labelled_lines in groupby(lines_of_launch, key=has_begun_training):
            lines = (line for _, _, line in labelled_lines)
            if is_training:
                training = _read_training(file.name, lines)
            else:
                opening = read_opening(file.name, lines)
        if training or "epochs" in opening.options:  # test.py's log opens like train.py's
            yield PcdetLog(file.name, opening, training)


def _label_lines(file: LogFile) -> Iterator[tuple[int, bool, NumberedLine]]:
    """Yield for each line the number of its launch, whether that has begun to train, and itself."""
    launch = 0
    start_time = 0.0
    is_training = False
    for number, text in file.read_lines(keep_unfinished=True):
        if "*Start logging" in text or " cfg_file  " in text:
            time = read_time(text) or 0
            # Several processes of one launch may each open the same log.
            if is_training or abs(time - start_time) > _LONGEST_START:
                launch += 1
                start_time = time
                is_training = False
        elif not is_training:
            is_training = "*Start training" in text or bool(PROGRESS_LINE.search(text))
        yield launch, is_training, (number, text)


def _read_training(file: str, lines: Iterable[NumberedLine]) -> LoggedTraining:
    """Read the rates and the progress from the lines that one launch wrote while it trained.

    The lines count finished iterations, so the rate on a line is that of its count less one.
    """
    rates = RateCollector(file)
    bars = _BarReader(rates)
    precisions: dict[int, Precision] = {}  # by a rate's width, as a launch has one format
    first = None
    first_epoch = 0
    is_finished = False
    for number, line in lines:
        if "Acc_iter" in line and (match := _LINE_SINCE_2023.search(line)):
            epoch, total_epochs, batch, epoch_length, rate, count = match.groups()
            first_epoch = 1
            epoch_index = int(epoch) - 1
            if len(rate) not in precisions:
                precisions[len(rate)] = Precision.from_text(rate)
            rates.add(int(count) - 1, float(rate), precisions[len(rate)], number)
        elif "acc_iter=" in line and (match := _LINE_IN_2022.search(line)):
            epoch, total_epochs, count, batch, epoch_length, rate = match.groups()
            epoch_index = int(epoch)
            rates.add(int(count) - 1, float(rate), EXACT, number)
        else:
            if "*End training" in line:
                is_finished = True
            elif first is None and "=" in line:
                bars.read_line(number, line)
            continue
        if first is None:
            first = ProgressLine(
                iteration=int(count) - 1,
                epoch=epoch_index,
                batch=int(batch),
                epoch_length=int(epoch_length),
                total_epochs=int(total_epochs),
            )
    return LoggedTraining(
        rates=rates,
        first_progress=first,
        epoch_length=(first.epoch_length if first else bars.epoch_length) or None,
        is_finished=is_finished,
        first_epoch=first_epoch,
    )


class _BarReader:
    """Reads tqdm's bars: the inner one shows the iteration, and then the outer one its rate."""

    def __init__(self, rates: RateCollector):
        self.rates = rates
        self.epoch_length = 0  # as the last inner bar showed it; 0 if it showed none
        self._count_awaiting_rate = 0  # the iterations that the inner bar counted; 0 for none

    def read_line(self, number: int, line: str) -> None:
        """Collect each rate in a line of bars, at the iteration that was shown last before it."""
        for epoch_length, count, rate in _BARS.findall(line):
            if count and int(count) - 1 != self.rates.last_iteration:
                self._count_awaiting_rate = int(count)
                self.epoch_length = int(epoch_length or 0)
            elif rate and self._count_awaiting_rate:
                self.rates.add(self._count_awaiting_rate - 1, float(rate), _BAR_PRECISION, number)
                self._count_awaiting_rate = 0
