"""The event files: which launch each belongs to, and which iteration each rate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lrviz.schedule import Schedule
from lrviz.trainers.common.logs import FLOAT32, LogFile, LoggedRates
from lrviz.trainers.common.logs.events import Scalars, opened_at, scalars
from lrviz.trainers.openpcdet.logs.text import PcdetLog, Position

TAG = "meta_data/learning_rate"
_NO_STEP = -2
# In seconds. The writer opens its file right after the config is logged. The log has local time,
# and time zones are multiples of a quarter of an hour.
_DELAY, _ZONE, _FARTHEST_ZONE = 60, 900, 14 * 3600


class Board(NamedTuple):
    """An event file that holds rates."""

    file: LogFile
    time: float | None
    first_step: int

    @classmethod
    def of(cls, file: LogFile) -> Board | None:
        first = next(scalars(LogFile(file.path), TAG), None)
        return first and cls(file, opened_at(file.path), int(first.steps[0]))

    def last_step(self) -> int:
        return max(int(block.steps[-1]) for block in scalars(LogFile(self.file.path), TAG))

    def rates(self, schedule: Schedule | None) -> Iterator[LoggedRates]:
        """The rate of iteration t is written at step t, and echoed at step t + 1."""
        held = Scalars(np.array([_NO_STEP]), np.zeros(1))  # the last two, for their neighbours
        for block in scalars(self.file, TAG):
            records = _joined(held, block)
            yield from self._placed(records, schedule)
            held = Scalars(records.steps[-2:], records.values[-2:])
        # No record follows the last echo, so one at the same step is made up to mark it.
        steps, values = held
        is_echo = steps[-1] == steps[0] + 1 and values[-1] == values[0]
        closing = Scalars(np.array([steps[-1] if is_echo else _NO_STEP]), np.zeros(1))
        yield from self._placed(_joined(held, closing), schedule)

    def _placed(self, records: Scalars, schedule: Schedule | None) -> Iterator[LoggedRates]:
        """All but the first and the last. Of two records at one step, the first is the echo."""
        before, steps, after = records.steps[:-2], records.steps[1:-1], records.steps[2:]
        is_echo = steps == after
        iterations = steps - is_echo
        rates = LoggedRates(self.file.name, iterations, records.values[1:-1], FLOAT32)
        if schedule:
            # Forks write only one of the two, and files lose records: a lone one may be either.
            lone = np.flatnonzero(~is_echo & (steps != before))
            as_echo = rates._replace(iterations=steps - 1).part(lone).agree(schedule)
            is_late = as_echo & ~rates.part(lone).agree(schedule)
            iterations[lone[is_late | (steps[lone] == schedule.stop)]] -= 1
        yield rates.part(~is_echo)
        yield rates.part(is_echo)._replace(implied=True)


def _joined(first: Scalars, second: Scalars) -> Scalars:
    return Scalars(np.append(first.steps, second.steps), np.append(first.values, second.values))


def paired(launches: Sequence[PcdetLog], boards: Sequence[Board]) -> dict[Board, PcdetLog]:
    """By the clock, in the time zone that pairs the most; failing that, by their order."""
    began = [launch for launch in launches if launch.training]
    options = [
        (zone, delay, launch, board)
        for board in boards
        for launch in began
        if board.time and launch.opening.time and _may_be_of(board, launch)
        for zone, delay in [divmod(board.time - launch.opening.time + 1, _ZONE)]
        if delay < _DELAY and abs(zone) * _ZONE <= _FARTHEST_ZONE
    ]
    votes = Counter(zone for zone, _ in {(zone, board) for zone, _, _, board in options})
    pairs: dict[Board, PcdetLog] = {}
    for _, _, launch, board in sorted(
        options, key=lambda o: (-votes[o[0]], not _first(o[2]), o[1])
    ):
        if board not in pairs and [*pairs.values()].count(launch) < launch.opening.processes:
            pairs[board] = launch
    if pairs or len(began) != len(boards):
        return pairs
    return {b: launch for b, launch in zip(boards, began, strict=True) if _may_be_of(b, launch)}


def _first(launch: PcdetLog) -> Position | None:
    return launch.training.first if launch.training else None


def _may_be_of(board: Board, launch: PcdetLog) -> bool:
    first = _first(launch)
    return first is None or abs(board.first_step - first.iteration) <= first.batches
