"""The text log of tools/train.py, or a capture of its console, which may hold several launches.

The patterns look for the message anywhere in a line: forks change what comes before it, and on a
console progress bars do.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from lrviz.config import Document, Node, located, parse_value
from lrviz.errors import LrvizError
from lrviz.source import Source, Span
from lrviz.trainers.common.logs import CUT, EXACT, Collector, LogFile, Precision, excerpt
from lrviz.trainers.openpcdet.vocabulary import BASE, SECTION

_N = r"(\d{1,15})"
_RATE = r"(-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf))"
_SINCE_2023 = re.compile(
    rf"Train: +{_N}/{_N} \([^)]*\) \[ *{_N}/{_N} .*?LR: {_RATE} .*?Acc_iter {_N}(?![\d{CUT}])"
)
_IN_2022 = re.compile(
    rf"epoch: {_N}/{_N}, acc_iter={_N}, cur_iter={_N}/{_N},.*\blr={_RATE}(?:[,\s]|$)"
)
# Without those lines tqdm shows the count on the inner bar, and then the rate on the outer one.
_BARS = re.compile(rf"\btotal_it={_N}\]|\blr={_RATE}[,\]]")
_ON_A_BAR = Precision(digits=3)
_OPTION = re.compile(r"(?:^|\s)([a-z_]+) +(\S+)\s*$")
_TOTAL_BATCH = re.compile(rf"total_batch_size: {_N}\b")
_SAMPLES = re.compile(rf"Total (?:sampled )?samples\b[^:]*: {_N}\b")
_KEY = re.compile(rf"\bcfg\.({SECTION}\.[\w.]+|TAG): (.*?)\s*$")
_LOADING = re.compile(r"==> Loading parameters from checkpoint (.*) to [CG]PU")
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:[,.]\d{3})?")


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


class Checkpoint(NamedTuple):
    path: str
    line: int  # of the first that was tried
    loaded: bool = False


class Transcript:
    """What one launch wrote."""

    def __init__(self, file: str):
        self.file = file
        self.options: dict[str, str] = {}
        self.tag = ""  # the config's name
        self.time: float | None = None  # of its config, as though the clock showed UTC
        self.samples: int | None = None
        self.checkpoint: Checkpoint | None = None
        self.began = self.finished = False
        self.first: Position | None = None
        self.rates = Collector(file)
        self.copies: list[Transcript] = []  # the same launch in other files
        self._keys: dict[int, re.Match[str]] = {}  # by line
        self._quoted: dict[int, str] = {}  # the lines that a finding may point at
        self._count: int | None = None

    @property
    def is_training(self) -> bool:
        """test.py's log opens like train.py's."""
        return self.began or "epochs" in self.options

    def number(self, option: str) -> int | None:
        text = self.options.get(option, "")
        return int(text) if re.fullmatch(_N, text) and int(text) else None

    def take(self, number: int, line: str) -> None:
        if "Acc_iter" in line and (found := _SINCE_2023.search(line)):
            epoch, epochs, batch, batches, rate, count = found.groups()
            self.first = self.first or _position(count, int(epoch) - 1, batch, batches, epochs)
            self._note(int(count), rate, Precision.shown_by(rate), number)
        elif "acc_iter=" in line and (found := _IN_2022.search(line)):
            epoch, epochs, count, batch, batches, rate = found.groups()
            self.first = self.first or _position(count, int(epoch), batch, batches, epochs)
            self._note(int(count), rate, EXACT, number)
        elif "*End training" in line:
            self.finished = True
        elif self.began:
            self._take_bars(number, line)
        elif "*Start training" in line:
            self.began = True
        elif not line.endswith(CUT):
            self._take_preamble(number, line)

    def _note(self, count: int, rate: str, precision: Precision, number: int) -> None:
        self.began = True
        self.rates.add(count - 1, float(rate), precision, number)

    def _take_bars(self, number: int, line: str) -> None:
        for count, rate in _BARS.findall(line) if "=" in line and not self.first else ():
            if count:
                self._count = None if int(count) - 1 == self.rates.last else int(count)
            elif self._count:
                self._note(self._count, rate, _ON_A_BAR, number)
                self._count = None

    def _take_preamble(self, number: int, line: str) -> None:
        if found := _KEY.search(line):
            self.time = _time_of(line) or self.time
            if found[1] == "TAG":
                self.tag = found[2]
            else:
                self._keys[number], self._quoted[number] = found, line
        elif found := _SAMPLES.search(line):
            self.samples = int(found[1]) or None
        elif found := _LOADING.search(line):
            # When one fails the trainer tries the next older.
            newest = self.checkpoint.line if self.checkpoint else number
            self.checkpoint, self._quoted[number] = Checkpoint(found[1], newest), line
        elif "==> Done" in line and self.checkpoint:
            # Pretrained weights are announced alike, and end with "Done (loaded 275/275)".
            self.checkpoint = None if "(loaded" in line else self.checkpoint._replace(loaded=True)
        elif found := _TOTAL_BATCH.search(line):
            self.options["total_batch_size"] = found[1]
        elif not self._keys and (found := _OPTION.search(line)):
            self.options[found[1]] = found[2]

    @cached_property
    def source(self) -> Source:
        return excerpt(self.file, self._quoted)

    @cached_property
    def document(self) -> Document | None:
        """The logged section. It is merged already, so a base that it names is not followed."""
        section: dict[str, Node] = {}
        for number, found in self._keys.items():
            at, name = self.source.line(number).start, found[1].split(".")[1]
            value = Span(self.source, at + found.start(2), at + found.end(2))
            is_plain = found[1].count(".") == 1
            node = located(_value(found[2]) if is_plain else {}, value)
            section[name] = Node(
                node.value, value, Span(self.source, at + found.start(), value.start)
            )
        section.pop(BASE, None)
        if not section:
            return None
        place = next(iter(section.values())).place
        root = {SECTION: Node(section, place), "MODEL": Node({}, place)}
        return Document(self.source, Node(root, place))


def transcripts(file: LogFile) -> Iterator[Transcript]:
    current = Transcript(file.name)
    for number, line in file.lines(cut=True):
        if "*Start logging" in line or (current.is_training and " cfg_file  " in line):
            if current.is_training:
                yield current
            current = Transcript(file.name)
        current.take(number, line)
    if current.is_training:
        yield current


def _position(count: str, epoch: int, batch: str, batches: str, epochs: str) -> Position:
    return Position(int(count) - 1, epoch, int(batch), int(batches), int(epochs))


def _value(text: str) -> Any:
    """Values are logged by str(), so text has no quotes."""
    try:
        return parse_value(text)
    except LrvizError:
        return text


def _time_of(line: str) -> float | None:
    found = _TIME.search(line)
    try:
        return (
            datetime.fromisoformat(f"{found[0].replace(',', '.')}+00:00").timestamp()
            if found
            else None
        )
    except ValueError:
        return None
