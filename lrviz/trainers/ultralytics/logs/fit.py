"""What the logged rates imply of the things that a run's folder does not hold.

The warm-up rows give the epoch's length, and under `auto` any row gives the rate. Every length is
tried at once. This only proposes: the verdict comes from the schedule built on the proposal.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.auto import LONG_RATE, optimizer_for, short_rate
from lrviz.trainers.ultralytics.config.releases import Releases
from lrviz.trainers.ultralytics.curve import Pick, Settings
from lrviz.trainers.ultralytics.logs.results import Row, epoch_of, group_names

FloatArray = NDArray[np.float64]

_EVERY_LENGTH = 20_000  # six digits cannot tell longer epochs from their neighbours
LONGEST = 2_000_000
_MOST_CLASSES = 10_000  # with twice as many the rate would be 0
_ROWS = 400  # more than any usual warm-up has
_STRAY_ROWS = 3  # a guess is dropped once it is this far behind the best


class Known(NamedTuple):
    """What need not be inferred."""

    length: int | None = None
    is_long: bool | None = None
    classes: int | None = None


class Fit(NamedTuple):
    misses: int  # logged values that it does not explain
    settings: Settings  # under the newest of the releases
    releases: Releases
    lengths: Sequence[int]  # all that fit as well
    rate: float
    is_long: bool

    @property
    def tells_length(self) -> bool:
        return len(self.lengths) < _EVERY_LENGTH / 2

    @property
    def classes(self) -> int | None:
        """Where auto's rate tells them. Above 100, neighbouring counts have one rate."""
        is_short = self.settings.optimizer == "auto" and not self.is_long
        return _short_rates().get(self.rate) if is_short else None


def best_fit(settings: Settings, possible: Releases, known: Known, rows: Sequence[Row]) -> Fit:
    """The releases, length and rate that explain the most values."""
    stretches = possible.split()
    if rows[0].number == 0:
        stretches = [s for s in stretches if s.last < releases.ROWS_FROM_ONE] or stretches
    fitters = [_Fitter(settings, stretch, known) for stretch in stretches]
    fits = [fitter.best(rows) for fitter in fitters]
    if settings.optimizer != "auto" and len(rows) > 2 and all(fit.misses for fit in fits):
        freed = [fitter.with_any_rate(rows) for fitter in fitters]
        fits = fits if all(fit.misses for fit in freed) else freed
    fewest = min(fit.misses for fit in fits)
    fitting = [fit for fit in fits if fit.misses == fewest]
    span = Releases(fitting[-1].releases.first, fitting[0].releases.last)
    return fitting[0]._replace(releases=span)


def refit(fit: Fit, rows: Sequence[Row], length: int | None) -> Fit:
    """For rows of the same training, with epochs of another length."""
    return _Fitter(fit.settings, fit.releases, Known(length, fit.is_long, fit.classes)).best(rows)


@cache
def _short_rates() -> dict[float, int]:
    """Each rate that auto can give a short run, and the fewest classes that get it."""
    return {short_rate(classes): classes for classes in range(_MOST_CLASSES, 0, -1)}


class _Fitter:
    def __init__(self, settings: Settings, stretch: Releases, known: Known):
        self.settings = settings._replace(release=stretch.last, pick=None)
        self.stretch, self.known = stretch, known
        sparse = np.geomspace(_EVERY_LENGTH, LONGEST, 2000).astype(int).tolist()
        lengths = [known.length] if known.length else [*range(1, _EVERY_LENGTH), *sparse]
        self.lengths = np.array(lengths, float)
        self.warmups = np.array([self.settings.warmup(n) for n in lengths], float)

    def best(self, rows: Sequence[Row]) -> Fit:
        fits = (self._fit(rows[:_ROWS], rates, is_long) for rates, is_long in self._guesses(rows))
        return min(fits, key=lambda fit: fit.misses)

    def with_any_rate(self, rows: Sequence[Row]) -> Fit:
        """As though lr0 had been another number of up to three digits."""
        rates = [float(f"{rate:.3g}") for rate in self._implied(rows[-1])]
        return self._fit(rows[:_ROWS], np.array(rates), False)

    def _guesses(self, rows: Sequence[Row]) -> Iterator[tuple[FloatArray, bool]]:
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
        settings = self.settings
        if settings.optimizer == "auto":
            optimizer = optimizer_for(settings.release, is_long)
            settings = settings._replace(pick=Pick(optimizer, 1, is_long))
        return [settings.groups()[name] for name in group_names(settings)]

    def _progress(
        self, row: Row, lengths: FloatArray, warmups: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """At the row's last batch: the share of the warm-up that is done, and of the rate left."""
        settings = self.settings
        epoch, decay = epoch_of(row, settings.release), settings.decay(1)
        last = warmups + settings.last_warm(LONGEST) - settings.warmup(LONGEST)
        is_warm = (warmups > 0) & (epoch * lengths <= last)
        done = np.minimum((epoch + 1) * lengths - 1, last) / np.maximum(warmups, 1)
        due = max(0, epoch - settings.lag)
        return np.where(is_warm, done, 1), np.where(is_warm, decay.at(epoch), decay.at(due))

    def _implied(self, row: Row) -> FloatArray:
        """The base rate that the row would have come from, for each length."""
        done, left = self._progress(row, self.lengths, self.warmups)
        columns = zip(row.rates, self._columns(is_long=False), strict=False)
        value = next((cell.value / factor for cell, (first, factor) in columns if not first), 0)
        with np.errstate(all="ignore"):
            return np.nan_to_num(value / (done * left), posinf=0)

    def _fit(self, rows: Sequence[Row], rates: FloatArray, is_long: bool) -> Fit:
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
        return Fit(int(misses.min()), self.settings, self.stretch, fitting, float(rate), is_long)
