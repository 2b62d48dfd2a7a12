"""Holds one launch's rates against its schedule, in memory that does not grow with them."""

from typing import NamedTuple

import numpy as np

from lrviz.schedule import Schedule
from lrviz.trainers.common.logs import LoggedRates

_SAMPLE_SIZE = 1000  # a sample has up to twice as many rates


class Divergence(NamedTuple):
    """A logged rate that differs from the simulated one."""

    iteration: int
    logged: float
    simulated: float | None  # None outside the simulated run
    file: str
    line: int | None
    group: str
    implied: bool  # the log does not print this value here

    def precedes(self, other: "Divergence") -> bool:
        """Tell whether this one comes first. At one iteration, a printed rate beats an implied."""
        return (self.iteration, self.implied) < (other.iteration, other.implied)


class _SampleKey(NamedTuple):
    """Rates are sampled apart by these, so that sparse ones are not thinned with dense ones."""

    agrees: bool
    is_implied: bool
    file: str
    group: str


class ThinnedRates:
    """An evenly spaced sample of a stream of rates, whose size stays bounded."""

    def __init__(self) -> None:
        self.blocks: list[LoggedRates] = []
        self._stride = 1
        self._rates_seen = 0

    def add(self, rates: LoggedRates) -> None:
        """Keep every n-th of these rates. Where the sample grows too large, halve it first."""
        self._rates_seen += len(rates.values)
        while self._rates_seen > 2 * _SAMPLE_SIZE * self._stride:
            self._stride *= 2
            self.blocks = [_keep_every(2, block) for block in self.blocks]
        if len(rates.values):
            self.blocks.append(_keep_every(self._stride, rates))


def _keep_every(stride: int, rates: LoggedRates) -> LoggedRates:
    """Keep the first rate, and then every `stride`-th."""
    return rates.select(np.arange(0, len(rates.values), stride))


class Tally:
    """Counts the rates of one launch that agree with its schedule, and keeps a sample of them."""

    def __init__(self, schedule: Schedule):
        self.schedule = schedule
        self.checked = 0  # only rates that the log prints count
        self.differing = 0
        self.first_divergence: Divergence | None = None
        self.last_differing_iteration = -1
        self.last_iteration: int | None = None  # that has a rate
        self._samples: dict[_SampleKey, ThinnedRates] = {}

    def add(self, rates: LoggedRates) -> None:
        """Compare a block of logged rates with the schedule, and count them in."""
        if not len(rates.values):
            return
        simulated = rates.simulate(self.schedule)
        agrees = rates.match_values(simulated)
        differing = rates.select(~agrees)
        self._add_to_sample(rates.select(agrees), agrees=True)
        self._add_to_sample(differing, agrees=False)
        if not rates.implied:
            self.checked += len(rates.values)
            self.differing += len(differing.values)
        self.last_iteration = max(self.last_iteration or 0, int(np.max(rates.iterations)))
        if len(differing.values):
            latest = int(np.max(differing.iterations))
            self.last_differing_iteration = max(self.last_differing_iteration, latest)
            earliest = _find_earliest(differing, simulated[~agrees])
            if self.first_divergence is None or earliest.precedes(self.first_divergence):
                self.first_divergence = earliest

    def _add_to_sample(self, rates: LoggedRates, *, agrees: bool) -> None:
        """Add rates to the sample of their kind. They all agree with the schedule, or none does."""
        key = _SampleKey(agrees, is_implied=rates.implied, file=rates.file, group=rates.group)
        self._samples.setdefault(key, ThinnedRates()).add(rates)

    def sample(self, *, agreeing: bool) -> list[LoggedRates]:
        """Return a sample of the rates that agree with the schedule, or of those that differ."""
        blocks = []
        for key, thinned in self._samples.items():
            if key.agrees == agreeing:
                blocks += thinned.blocks
        return blocks


def _find_earliest(differing: LoggedRates, simulated: np.ndarray) -> Divergence:
    """Describe the earliest of some differing rates. `simulated` has the schedule's for each."""
    index = int(np.argmin(differing.iterations))
    return Divergence(
        iteration=int(differing.iterations[index]),
        logged=float(differing.values[index]),
        simulated=None if np.isnan(simulated[index]) else float(simulated[index]),
        file=differing.file,
        line=int(differing.lines[index]) if len(differing.lines) else None,
        group=differing.group,
        implied=differing.implied,
    )
