"""The event files: which launch each belongs to, and which iteration each rate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lrviz.schedule import Schedule
from lrviz.trainers.common.logs import FLOAT32, LogFile, LoggedRates
from lrviz.trainers.common.logs.events import Scalars, read_opening_time, read_scalars
from lrviz.trainers.openpcdet.logs.text import PcdetLog

_RATE_TAG = "meta_data/learning_rate"
_NO_STEP = -2  # marks padding: no real step equals it, or follows it
# The writer opens its file right after the config is logged. The log has local time, and time
# zones are multiples of a quarter of an hour. All three are in seconds.
_LONGEST_DELAY = 60
_ZONE_STEP = 15 * 60
_FARTHEST_ZONE = 14 * 3600


class EventFile(NamedTuple):
    """A TensorBoard event file that holds OpenPCDet's rates.

    The trainer writes the rate of iteration t at step t, and again at step t + 1. The second
    record is called its echo.
    """

    file: LogFile
    time: float | None  # when the writer opened it, in seconds since 1970
    first_step: int

    @classmethod
    def read(cls, file: LogFile) -> EventFile | None:
        """Read the start of an event file. Return None if it holds no rate of this trainer."""
        # A new LogFile, so that the progress bar does not count these bytes twice.
        first_block = next(read_scalars(LogFile(file.path), _RATE_TAG), None)
        if first_block is None:
            return None
        return cls(file, time=read_opening_time(file.path), first_step=int(first_block.steps[0]))

    def read_last_step(self) -> int:
        """Read the whole file, and return the last step that has a rate."""
        blocks = read_scalars(LogFile(self.file.path), _RATE_TAG)
        return max(int(block.steps[-1]) for block in blocks)

    def read_rates(self, schedule: Schedule | None) -> Iterator[LoggedRates]:
        """Yield the file's rates in blocks, each at the iteration that it belongs to.

        The trainer repeats each rate at the next step. Such an echo counts as implied. The
        schedule, if there is one, decides whether a record that stands alone is an echo.
        """
        # A record is placed by its two neighbours, so the last two are carried to the next block.
        carried = _make_padding(_NO_STEP)
        for block in read_scalars(self.file, _RATE_TAG):
            records = _concatenate(carried, block)
            yield from self._place_records(records, schedule)
            carried = Scalars(records.steps[-2:], records.values[-2:])
        # No record follows the last echo, so one at the same step is made up to mark it.
        steps, values = carried
        ends_in_echo = steps[-1] == steps[0] + 1 and values[-1] == values[0]
        closing = _make_padding(steps[-1] if ends_in_echo else _NO_STEP)
        yield from self._place_records(_concatenate(carried, closing), schedule)

    def _place_records(self, records: Scalars, schedule: Schedule | None) -> Iterator[LoggedRates]:
        """Yield the rates of all records but the first and the last, which only give context.

        Of two records at one step, the first is the echo of the iteration before. Echoes are
        yielded apart, as implied rates. A lone record goes where it matches the schedule.
        """
        previous_steps = records.steps[:-2]
        steps = records.steps[1:-1]
        next_steps = records.steps[2:]
        is_echo = steps == next_steps
        iterations = steps - is_echo
        rates = LoggedRates(self.file.name, iterations, records.values[1:-1], precision=FLOAT32)
        if schedule:
            # Forks write only one of the two, and files lose records: a lone one may be either.
            lone = np.flatnonzero(~is_echo & (steps != previous_steps))
            fits_as_echo = (
                rates._replace(iterations=steps - 1).select(lone).match_schedule(schedule)
            )
            fits_only_as_echo = fits_as_echo & ~rates.select(lone).match_schedule(schedule)
            is_past_end = steps[lone] == schedule.stop
            iterations[lone[fits_only_as_echo | is_past_end]] -= 1  # `rates` holds this array
        yield rates.select(~is_echo)
        yield rates.select(is_echo)._replace(implied=True)


def _make_padding(step: int) -> Scalars:
    """Make one record at this step, which only serves as the neighbour of a real one."""
    return Scalars(np.array([step]), np.zeros(1))


def _concatenate(first: Scalars, second: Scalars) -> Scalars:
    return Scalars(np.append(first.steps, second.steps), np.append(first.values, second.values))


class _Pairing(NamedTuple):
    """An event file that was opened just after a launch logged its config, in some time zone."""

    event_file: EventFile
    log: PcdetLog
    zone: float  # in quarters of an hour
    delay: float  # seconds


def pair_with_launches(
    logs: Sequence[PcdetLog], event_files: Sequence[EventFile]
) -> dict[EventFile, PcdetLog]:
    """Find the text log of the launch that wrote each event file. Some files may get none.

    They are paired by the clock, in the time zone that pairs the most. If the clock pairs none,
    and there are as many of each, they are paired by their order.
    """
    trainings = [log for log in logs if log.training]
    pairings = list(_find_pairings(trainings, event_files))
    files_in_zones = {(pairing.zone, pairing.event_file) for pairing in pairings}
    votes = Counter(zone for zone, _ in files_in_zones)

    def rank(pairing: _Pairing) -> tuple[int, bool, float]:
        return -votes[pairing.zone], pairing.log.first_progress is None, pairing.delay

    owners: dict[EventFile, PcdetLog] = {}
    for pairing in sorted(pairings, key=rank):
        # Each process of a launch can write one event file.
        has_room = [*owners.values()].count(pairing.log) < pairing.log.opening.processes
        if pairing.event_file not in owners and has_room:
            owners[pairing.event_file] = pairing.log
    if owners or len(trainings) != len(event_files):
        return owners
    in_order = zip(event_files, trainings, strict=True)
    return {event_file: log for event_file, log in in_order if _start_together(event_file, log)}


def _find_pairings(
    logs: Sequence[PcdetLog], event_files: Sequence[EventFile]
) -> Iterator[_Pairing]:
    """Yield each event file and log whose clocks and first iterations let them be of one launch."""
    for event_file in event_files:
        for log in logs:
            if not (event_file.time and log.opening.time and _start_together(event_file, log)):
                continue
            # The extra second allows for an event file that seems to be a little older.
            zone, delay = divmod(event_file.time - log.opening.time + 1, _ZONE_STEP)
            if delay < _LONGEST_DELAY and abs(zone) * _ZONE_STEP <= _FARTHEST_ZONE:
                yield _Pairing(event_file=event_file, log=log, zone=zone, delay=delay)


def _start_together(event_file: EventFile, log: PcdetLog) -> bool:
    """Tell whether both start within an epoch of each other. True for a log without progress."""
    first = log.first_progress
    return first is None or abs(event_file.first_step - first.iteration) <= first.epoch_length
