"""The log file and the standard output of the training scripts.

Both hold the config and the batch lines. Only the log has the decays and the ends of epochs; only
the output has the image counts and the scheduler's arguments.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lrviz.config import Document
from lrviz.trainers.common.logs import (
    CUT_MARK,
    NUMBER,
    LogFile,
    NumberedLine,
    make_excerpt,
    read_head,
)
from lrviz.trainers.dota.logs.dump import read_dump

_COUNT = r"(\d{1,12})"
_LOGGED_CONFIG = re.compile(r"training (?:\w+ )?(?:config|cfg): ?(?=\{)")
_PRINTED_CONFIG = re.compile(r"^(?=\{u?'[A-Z_]+': )", re.MULTILINE)
# Upstream's form is whole after its exponent; any other may have been cut off.
_RATE_CHANGE = re.compile(
    rf"Update\[{_COUNT}\]: Change learning rate to (-?\d\.\d+e[-+]\d\d+|{NUMBER}(?=\s|$))"
)
_BATCH = re.compile(rf"Epoch\[{_COUNT}\] Batch \[{_COUNT}\]\s+Speed: (\S+)")
_EPOCH_END = re.compile(rf"Epoch\[{_COUNT}\] (?:Time cost|Train-)")
_FILTERED = re.compile(rf"filtered \d+ roidb entries: \d+ -> {_COUNT}\b(?!{CUT_MARK})")
_IMAGES = re.compile(rf"num_images'?,? {_COUNT}\b(?!{CUT_MARK})")
# Python 2 prints a tuple, or the bare values where print is a statement.
_SCHEDULER = re.compile(rf"\blr'?,? ({NUMBER}),? '?lr_epoch_diff.*lr_iters'?,? \[([\d, L]*)\]")
_LONGEST_DUMP = 5000  # lines
_MOST_DIGITS = 15  # of an iteration, which must fit into 64 bits
_TIMESTAMP_WIDTH = len("2020-01-01 00:00:00,000")


class RateChange(NamedTuple):
    """A line "Update[N]: Change learning rate to …"."""

    iteration: int  # counted from this process's start
    rate: str  # as it is printed
    line: int


class SchedulerArguments(NamedTuple):
    """What the scheduler was built with, and where that is printed."""

    rate: float
    decay_iterations: list[int]  # counted from this process's start
    file: str
    line: int


class BatchLine(NamedTuple):
    """A line "Epoch[N] Batch [N] Speed: …"."""

    epoch: int
    batch: int
    speed: str  # which tells launches apart


class BatchHistory(NamedTuple):
    """What all the batch lines of a launch show together."""

    first: BatchLine
    last_epoch: int
    last_batch: int
    highest_batch: int
    interval: int  # the most batches between two lines
    skips_epochs: bool = False  # an epoch has no line

    @classmethod
    def start_with(cls, line: BatchLine) -> BatchHistory:
        """Make the history of a launch that has printed only this line."""
        return cls(
            first=line,
            last_epoch=line.epoch,
            last_batch=line.batch,
            highest_batch=line.batch,
            interval=line.batch,
        )

    def extend(self, epoch: int, batch: int) -> BatchHistory:
        """Copy the history, with one more line taken into account."""
        gap = batch - self.last_batch if epoch == self.last_epoch else batch
        return BatchHistory(
            first=self.first,
            last_epoch=epoch,
            last_batch=batch,
            highest_batch=max(self.highest_batch, batch),
            interval=max(self.interval, gap),
            skips_epochs=self.skips_epochs or epoch > self.last_epoch + 1,
        )


@dataclass(eq=False)
class DotaLog:
    """What one launch wrote. It is filled in line by line."""

    file: str
    time: str | None = None  # None for the standard output
    document: Document | None = None
    listed_images: int = 0
    filtered_images: int | None = None  # after flipping and filtering
    scheduler: SchedulerArguments | None = None
    rate_changes: list[RateChange] = field(default_factory=list)
    batches: BatchHistory | None = None
    finished_epochs: int = 0  # 0 if this launch finished none
    other_files: tuple[str, ...] = ()

    def has_every_decay(self, first_epoch: int) -> bool:
        """Tell whether the log would show each decay from `first_epoch` on.

        The standard output shows none, and pasted lines leave epochs out.
        """
        if self.time is None or not self.batches:
            return False
        return not self.batches.skips_epochs and self.batches.first.epoch <= first_epoch


def is_log(path: Path) -> bool:
    """Tell whether a file starts with the config or the progress lines of a DOTA training."""
    text = read_head(path)
    has_config = _LOGGED_CONFIG.search(text) or _PRINTED_CONFIG.search(text)
    if has_config and "'lr_step': " in text:
        return True
    return bool(_BATCH.search(text) or _RATE_CHANGE.search(text))


def read_logs(file: LogFile) -> list[DotaLog]:
    """Read what each training in a file wrote. If none shows, take the file's last launch."""
    logs = []
    for _, lines_of_launch in groupby(_number_launches(file), key=lambda pair: pair[0]):
        logs.append(_read_log(file.name, (line for _, line in lines_of_launch)))
    # The test scripts print their config too.
    trainings = [
        log
        for log in logs
        if log.time is not None or log.scheduler or log.batches or log.rate_changes
    ]
    return trainings or logs[-1:]


def _number_launches(file: LogFile) -> Iterator[tuple[int, NumberedLine]]:
    """Yield each line of a file, after the number of the launch that it belongs to."""
    launch = 0
    is_set_up = False  # the launch has printed its scheduler, the last step before training
    for number, text in file.read_lines(keep_unfinished=True):
        shows_scheduler = "lr_iters" in text
        # Two processes that share a file break into each other's lines, which can hide a config.
        sets_up_again = is_set_up and (shows_scheduler or "num_images" in text)
        if sets_up_again or _find_config_start(text):
            launch += 1
            is_set_up = False
        if shows_scheduler:
            is_set_up = True
        yield launch, (number, text)


def _find_config_start(line: str) -> re.Match[str] | None:
    """Match a line that begins a logged or printed config. The match ends before its brace."""
    if "{" not in line:
        return None
    return _LOGGED_CONFIG.search(line) or _PRINTED_CONFIG.match(line)


def _read_log(file: str, lines: Iterable[NumberedLine]) -> DotaLog:
    """Read the lines of one launch, which stand in the file of this name."""
    log = DotaLog(file)
    config_lines: dict[int, str] = {}
    is_in_config = False
    for number, line in lines:
        if line[:1] not in " '":  # pprint starts no later line in another way
            is_in_config = False
        if start := _find_config_start(line):
            log.time = line[:_TIMESTAMP_WIDTH] if start.re is _LOGGED_CONFIG else None
            # The config's own brace must be the first in its text.
            config_lines[number] = line[: start.end()].replace("{", " ") + line[start.end() :]
            is_in_config = True
        elif _note_progress(log, number, line) or log.scheduler or log.batches:
            continue  # the config and the image counts come before the training
        elif match := _FILTERED.search(line):
            log.filtered_images = int(match[1])
        elif match := _IMAGES.search(line):
            log.listed_images += int(match[1])
        elif is_in_config and len(config_lines) < _LONGEST_DUMP and not line.endswith(CUT_MARK):
            config_lines[number] = line
    if config_lines:
        document = read_dump(make_excerpt(file, config_lines))
        if document.root.find("TRAIN.lr") and document.root.find("gpus"):  # else it is cut off
            log.document = document
    return log


def _note_progress(log: DotaLog, number: int, line: str) -> bool:
    """Add to the log what a line says of a batch, a decay, an epoch's end or the scheduler.

    `number` is the line's number. Return False if the line is about none of these.
    """
    if match := _BATCH.search(line):
        epoch = int(match[1])
        batch = int(match[2])
        if log.batches is None:
            log.batches = BatchHistory.start_with(BatchLine(epoch, batch, speed=match[3]))
            return True
        if epoch > log.batches.last_epoch:
            log.finished_epochs = epoch
        log.batches = log.batches.extend(epoch, batch)
    elif match := _RATE_CHANGE.search(line):
        log.rate_changes.append(RateChange(iteration=int(match[1]) - 1, rate=match[2], line=number))
    elif match := _EPOCH_END.search(line):
        log.finished_epochs = int(match[1]) + 1
    elif match := _SCHEDULER.search(line):
        decays = [int(digits[:_MOST_DIGITS]) for digits in re.findall(r"\d+", match[2])]
        log.scheduler = SchedulerArguments(
            rate=float(match[1]), decay_iterations=decays, file=log.file, line=number
        )
    return match is not None
