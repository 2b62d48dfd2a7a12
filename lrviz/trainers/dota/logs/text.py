"""The log file and the standard output of the training scripts.

Both hold the config and the batch lines. Only the log has the decays and the ends of epochs; only
the output has the image counts and the scheduler's arguments.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lrviz.config import Document
from lrviz.trainers.common.logs import CUT, NUMBER, LogFile, NumberedLine, excerpt, head
from lrviz.trainers.dota.logs.dump import read_dump

_N = r"(\d{1,12})"
_LOGGED_CONFIG = re.compile(r"training (?:\w+ )?(?:config|cfg): ?(?=\{)")
_PRINTED_CONFIG = re.compile(r"^(?=\{u?'[A-Z_]+': )", re.MULTILINE)
# Upstream's form is whole after its exponent; any other may have been cut off.
_UPDATE = re.compile(
    rf"Update\[{_N}\]: Change learning rate to (-?\d\.\d+e[-+]\d\d+|{NUMBER}(?=\s|$))"
)
_BATCH = re.compile(rf"Epoch\[{_N}\] Batch \[{_N}\]\s+Speed: (\S+)")
_EPOCH_END = re.compile(rf"Epoch\[{_N}\] (?:Time cost|Train-)")
_FILTERED = re.compile(rf"filtered \d+ roidb entries: \d+ -> {_N}\b(?!{CUT})")
_IMAGES = re.compile(rf"num_images'?,? {_N}\b(?!{CUT})")
# Python 2 prints a tuple, or the bare values where print is a statement.
_PLAN = re.compile(rf"\blr'?,? ({NUMBER}),? '?lr_epoch_diff.*lr_iters'?,? \[([\d, L]*)\]")
_LONGEST_DUMP = 5000  # lines


class Update(NamedTuple):
    iteration: int  # counted from this process's start
    rate: str
    line: int


class SchedulerArguments(NamedTuple):
    """What the scheduler was built with."""

    rate: float
    decays: list[int]
    file: str
    line: int


class Batches(NamedTuple):
    """What the batch lines show."""

    first: tuple[int, int, str]  # epoch, batch and speed, which tells launches apart
    epoch: int  # of the last one
    batch: int
    highest: int
    gap: int  # between two of them
    skips: bool = False  # an epoch has no line

    def then(self, epoch: int, batch: int) -> Batches:
        gap = batch - self.batch if epoch == self.epoch else batch
        skips = self.skips or epoch > self.epoch + 1
        return Batches(
            self.first, epoch, batch, max(self.highest, batch), max(self.gap, gap), skips
        )


@dataclass(frozen=True, eq=False)
class DotaLog:
    """What one launch wrote."""

    file: str
    time: str | None  # None for the standard output
    document: Document | None
    images: int | None  # after flipping and filtering
    listed: int  # before them
    arguments: SchedulerArguments | None
    updates: list[Update]
    batches: Batches | None
    done: int  # the epochs finished; 0 if this launch finished none
    also: tuple[str, ...] = ()

    def has_every_decay(self, begin: int) -> bool:
        """The standard output has none, and pasted lines leave epochs out."""
        is_cut = not self.batches or self.batches.skips or self.batches.first[0] > begin
        return self.time is not None and not is_cut


def is_log(path: Path) -> bool:
    text = head(path)
    has_config = _LOGGED_CONFIG.search(text) or _PRINTED_CONFIG.search(text)
    return bool(
        (has_config and "'lr_step': " in text) or _BATCH.search(text) or _UPDATE.search(text)
    )


def transcripts(file: LogFile) -> list[DotaLog]:
    launches = groupby(_placed(file), lambda placed: placed[0])
    found = [_transcript(file.name, (line for _, line in placed)) for _, placed in launches]
    # The test scripts print their config too.
    trained = [t for t in found if t.time is not None or t.arguments or t.batches or t.updates]
    return trained or found[-1:]


def _placed(file: LogFile) -> Iterator[tuple[int, NumberedLine]]:
    """Each line with the number of its launch."""
    launch, is_set_up = 0, False
    for number, text in file.lines(cut=True):
        ends_set_up = "lr_iters" in text
        # Two processes that share a file break into each other's lines.
        if _config_in(text) or (is_set_up and (ends_set_up or "num_images" in text)):
            launch, is_set_up = launch + 1, False
        is_set_up = is_set_up or ends_set_up
        yield launch, (number, text)


def _config_in(line: str) -> re.Match[str] | None:
    return (_LOGGED_CONFIG.search(line) or _PRINTED_CONFIG.match(line)) if "{" in line else None


def _transcript(file: str, lines: Iterable[NumberedLine]) -> DotaLog:
    dump: dict[int, str] = {}
    time = images = arguments = batches = None
    listed, done, updates, in_dump = 0, 0, [], False
    for number, line in lines:
        in_dump = in_dump and line[:1] in " '"
        if found := _config_in(line):
            time = line[:23] if found.re is _LOGGED_CONFIG else None
            dump[number] = line[: found.end()].replace("{", " ") + line[found.end() :]
            in_dump = True
        elif found := _BATCH.search(line):
            epoch, batch = int(found[1]), int(found[2])
            if batches and epoch > batches.epoch:
                done = epoch
            first = Batches((epoch, batch, found[3]), epoch, batch, batch, batch)
            batches = batches.then(epoch, batch) if batches else first
        elif found := _UPDATE.search(line):
            updates.append(Update(int(found[1]) - 1, found[2], number))
        elif found := _EPOCH_END.search(line):
            done = int(found[1]) + 1
        elif found := _PLAN.search(line):
            decays = [int(digits[:15]) for digits in re.findall(r"\d+", found[2])]
            arguments = SchedulerArguments(float(found[1]), decays, file, number)
        elif arguments or batches:
            continue
        elif found := _FILTERED.search(line):
            images = int(found[1])
        elif found := _IMAGES.search(line):
            listed += int(found[1])
        elif in_dump and len(dump) < _LONGEST_DUMP and not line.endswith(CUT):
            dump[number] = line
    document = read_dump(excerpt(file, dump)) if dump else None
    if document and not (document.root.find("TRAIN.lr") and document.root.find("gpus")):
        document = None
    return DotaLog(file, time, document, images, listed, arguments, updates, batches, done)
