"""What the logged rates imply of the things that a run's folder does not hold.

The warm-up rows give the epoch's length, and under `auto` any row gives the rate. Every length is
tried at once. This only proposes: the verdict comes from the schedule built on the proposal.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.recipe import LONG_RATE, Settings, auto_optimizer, short_rate
from lrviz.trainers.ultralytics.releases import Release
from lrviz.trainers.ultralytics.results import Row, epoch_of, group_names

Array = NDArray[np.float64]

_EVERY_LENGTH = 20_000  # six digits cannot tell longer epochs from their neighbours
_LONGEST = 2_000_000
_MOST_CLASSES = 20_000
_ROWS = 400  # more than any usual warm-up has
_STRAY_ROWS = 3  # a guess is dropped once it is this far behind the best


class Known(NamedTuple):
    """What need not be inferred."""

    length: int | None = None
    is_long: bool | None = None
    classes: int | None = None


class Fit(NamedTuple):
    misses: int  # logged values that it does not explain
    lengths: Sequence[int]  # all that fit as well
    rate: float
    is_long: bool

    @property
    def length(self) -> int:
        return self.lengths[len(self.lengths) // 2]

    @property
    def classes(self) -> int | None:
        """Under auto. Above 100, neighbouring counts have one rate."""
        return None if self.is_long else _short_rates()[self.rate]


@cache
def _short_rates() -> dict[float, int]:
    """Each rate that auto can give a short run, and the fewest classes that get it."""
    return {short_rate(classes): classes for classes in range(_MOST_CLASSES - 4, 0, -1)}


class Fitter:
    def __init__(self, settings: Settings, release: Release, known: Known):
        self.settings, self.release, self.known = settings, release, known
        sparse = np.geomspace(_EVERY_LENGTH, _LONGEST, 2000).astype(int).tolist()
        lengths = [known.length] if known.length else [*range(1, _EVERY_LENGTH), *sparse]
        self.lengths = np.array(lengths, float)
        self.warmups = np.array([settings.warmup(release, n) for n in lengths], float)

    def best(self, rows: Sequence[Row]) -> Fit:
        fits = (self._fit(rows[:_ROWS], rates, is_long) for rates, is_long in self._guesses(rows))
        return min(fits, key=lambda fit: fit.misses)

    def with_any_rate(self, rows: Sequence[Row]) -> Fit:
        """As though lr0 had been another number of up to three digits."""
        rates = [float(f"{rate:.3g}") for rate in self._implied(rows[-1])]
        return self._fit(rows[:_ROWS], np.array(rates), False)

    def _guesses(self, rows: Sequence[Row]) -> Iterator[tuple[Array, bool]]:
        """A rate for each length, and whether auto would have taken the run for a long one."""
        known, ones = self.known, np.ones(len(self.lengths))
        if self.settings.optimizer != "auto":
            yield ones * self.settings.lr0, False
            return
        if known.is_long is not True and known.classes:
            yield ones * short_rate(known.classes), False
        elif known.is_long is not True:
            allowed = np.array(sorted(_short_rates()))
            borders = (allowed[1:] + allowed[:-1]) / 2
            # Any one row may be the faulty one.
            for index in sorted({0, len(rows) // 2, len(rows) - 1}):
                yield allowed[borders.searchsorted(self._implied(rows[index]))], False
        if known.is_long is not False:
            yield ones * LONG_RATE, True

    def _columns(self, is_long: bool) -> list[tuple[float, int]]:
        optimizer = self.settings.optimizer
        optimizer = auto_optimizer(self.release, is_long) if optimizer == "auto" else optimizer
        groups = self.settings.groups(self.release, optimizer)
        return [groups.get(name) or groups["head"] for name in group_names(self.release, optimizer)]

    def _progress(self, row: Row, lengths: Array, warmups: Array) -> tuple[Array, Array]:
        """At the row's last batch: the share of the warm-up that is done, and of the rate left."""
        epoch, decay = epoch_of(row, self.release), self.settings.decay(1)
        last = warmups - releases.during(self.release, releases.WARMUP_STOPS_SHORT)
        is_warm = (warmups > 0) & (epoch * lengths <= last)
        done = np.minimum((epoch + 1) * lengths - 1, last) / np.maximum(warmups, 1)
        due = max(0, epoch - (self.release < releases.DECAY_ON_TIME))
        return np.where(is_warm, done, 1), np.where(is_warm, decay.at(epoch), decay.at(due))

    def _implied(self, row: Row) -> Array:
        """The base rate that the row would have come from, for each length."""
        done, left = self._progress(row, self.lengths, self.warmups)
        columns = zip(row.rates, self._columns(is_long=False), strict=False)
        value = next((cell.value / factor for cell, (first, factor) in columns if not first), 0)
        with np.errstate(all="ignore"):
            return np.nan_to_num(value / (done * left), posinf=0)

    def _fit(self, rows: Sequence[Row], rates: Array, is_long: bool) -> Fit:
        lengths, warmups, columns = self.lengths, self.warmups, self._columns(is_long)
        misses = np.zeros(len(lengths), int)
        for row in rows:
            done, left = self._progress(row, lengths, warmups)
            for cell, (first, factor) in zip(row.rates, columns, strict=False):
                margin = cell.precision.margin(np.array([cell.value]))
                simulated = first + (rates * factor * left - first) * done
                misses += ~(np.abs(simulated - cell.value) <= margin)
            misses += max(0, len(row.rates) - len(columns))
            kept = misses <= misses.min() + _STRAY_ROWS * len(columns)
            lengths, warmups, rates, misses = (a[kept] for a in (lengths, warmups, rates, misses))
        best = misses == misses.min()
        rate = rates[best][best.sum() // 2]
        fitting = lengths[best & (rates == rate)].astype(int).tolist()
        return Fit(int(misses.min()), fitting, float(rate), is_long)
