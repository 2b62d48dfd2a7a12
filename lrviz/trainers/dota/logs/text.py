"""The log file and the standard output of the training scripts.

Both hold the config and the batch lines. Only the log has the decays and the ends of epochs; only
the output has the image counts and the scheduler's arguments.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from lrviz.config import Document
from lrviz.trainers.common.logs import CUT, LogFile, excerpt
from lrviz.trainers.dota.logs.dump import read_dump
from lrviz.trainers.dota.vocabulary import key

_N = r"(\d{1,12})"
_RATE = r"-?\d+\.?\d*(?:e[-+]?\d+)?"
LOGGED_CONFIG = re.compile(r"training (?:\w+ )?(?:config|cfg): ?(?=\{)")
PRINTED_CONFIG = re.compile(r"^\{u?'[A-Z_]+': ", re.MULTILINE)
_BATCH = re.compile(rf"Epoch\[{_N}\] Batch \[{_N}\]\s+Speed: (\S+)")
_EPOCH_END = re.compile(rf"Epoch\[{_N}\] (?:Time cost|Train-)")
_UPDATE = re.compile(rf"Update\[{_N}\]: Change learning rate to (-?\d\.\d+e[-+]\d\d+)")
_FILTERED = re.compile(rf"filtered \d+ roidb entries: \d+ -> {_N}\b")
_IMAGES = re.compile(rf"num_images'?,? {_N}\b")
# Python 2 prints a tuple, or the bare values where print is a statement.
_PLAN = re.compile(rf"\blr'?,? ({_RATE}),? '?lr_epoch_diff.*lr_iters'?,? \[([\d, L]*)\]")
_LONGEST_DUMP = 5000  # lines


class Update(NamedTuple):
    iteration: int  # counted from this process's start
    rate: str
    line: int


class Plan(NamedTuple):
    """What the scheduler was built with."""

    rate: float
    decays: list[int]
    line: int


class Transcript:
    """What one launch wrote."""

    def __init__(self, file: str, *, is_log: bool):
        self.file, self.is_log = file, is_log
        self.also: list[str] = []
        self.time = ""
        self.images: int | None = None  # after flipping and filtering
        self.listed = 0  # before them
        self.plan: Plan | None = None
        self.plan_file = file
        self.updates: list[Update] = []
        self.first_batch: tuple[str, ...] = ()  # with its speed, which tells launches apart
        self.last: tuple[int, int] | None = None  # epoch, batch
        self.highest = self.gap = 0  # of the batch numbers, and between two of them
        self.done: int | None = None  # the epochs finished, if this launch finished any
        self._dump: dict[int, str] = {}

    def take(self, number: int, line: str) -> None:
        if found := _BATCH.search(line):
            self.first_batch = self.first_batch or found.groups()
            self._take_batch(int(found[1]), int(found[2]))
        elif found := _UPDATE.search(line):
            self.updates.append(Update(int(found[1]) - 1, found[2], number))
        elif found := _EPOCH_END.search(line):
            self.done = int(found[1]) + 1
        elif found := _PLAN.search(line):
            decays = [int(digits[:15]) for digits in re.findall(r"\d+", found[2])]
            self.plan = Plan(float(found[1]), decays, number)
        elif self.plan or self.last or line.endswith(CUT):
            return
        elif found := _FILTERED.search(line):
            self.images = int(found[1])
        elif found := _IMAGES.search(line):
            self.listed += int(found[1])
        elif line.startswith(" ") and number - 1 in self._dump and len(self._dump) < _LONGEST_DUMP:
            self._dump[number] = line

    def _take_batch(self, epoch: int, batch: int) -> None:
        if self.last and epoch > self.last[0]:
            self.done = epoch
        before = self.last[1] if self.last and self.last[0] == epoch else 0
        self.highest, self.gap = max(self.highest, batch), max(self.gap, batch - before)
        self.last = epoch, batch

    def open(self, number: int, line: str, at: int) -> None:
        self.time = line[:23] if self.is_log else ""
        self._dump[number] = line[:at].replace("{", " ") + line[at:]

    def absorb(self, output: Transcript) -> None:
        """Takes what only the standard output of the same launch has."""
        self.images, self.listed = output.images, output.listed
        self.plan, self.plan_file = output.plan, output.file
        self.also.append(output.file)

    @cached_property
    def document(self) -> Document | None:
        document = read_dump(excerpt(self.file, self._dump)) if self._dump else None
        is_whole = document and document.root.find(key("lr")) and document.root.find("gpus")
        return document if is_whole else None


def transcripts(file: LogFile) -> Iterator[Transcript]:
    current = Transcript(file.name, is_log=False)
    launches = [current]
    for number, line in file.lines(cut=True):
        logged = LOGGED_CONFIG.search(line) if "{" in line else None
        opens = logged or PRINTED_CONFIG.match(line)
        # Two processes that share a file break into each other's lines.
        if opens or (current.plan and (_IMAGES.search(line) or _PLAN.search(line))):
            launches.append(current := Transcript(file.name, is_log=bool(logged)))
        if opens:
            current.open(number, line, logged.end() if logged else 0)
        else:
            current.take(number, line)
    # The test scripts print their config too.
    trained = [each for each in launches if each.is_log or each.plan or each.last or each.updates]
    yield from trained or launches[1:][-1:]
