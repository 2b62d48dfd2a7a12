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
from lrviz.trainers.ultralytics.config.auto import (
    LONG_RUN_RATE,
    compute_short_run_rate,
    pick_optimizer,
)
from lrviz.trainers.ultralytics.config.releases import Releases
from lrviz.trainers.ultralytics.curve import Pick, Settings
from lrviz.trainers.ultralytics.logs.results import Row, list_column_groups

FloatArray = NDArray[np.float64]

# Every epoch length below this is tried. Six digits cannot tell longer ones from their neighbours.
_DENSE_LENGTHS = 20_000
_SPARSE_LENGTHS = 2000  # so many more are tried, spread out up to the longest
LONGEST_EPOCH = 2_000_000
_MOST_CLASSES = 10_000  # with twice as many the rate would be 0
_MOST_ROWS = 400  # more than any usual warm-up has
_STRAY_ROWS = 3  # a guess is dropped once it is this far behind the best


class KnownValues(NamedTuple):
    """What need not be inferred from the rates. A field that is None must be."""

    epoch_length: int | None = None
    is_long: bool | None = None  # optimizer=auto takes the run for a long one
    classes: int | None = None


class Fit(NamedTuple):
    """The releases, epoch lengths and base rate that explain the rows of a table best."""

    mismatches: int  # logged values that it does not explain
    settings: Settings  # under the newest of the releases
    releases: Releases
    lengths: Sequence[int]  # all that fit as well, in ascending order
    rate: float
    is_long: bool  # optimizer=auto took the run for a long one

    @property
    def narrows_length(self) -> bool:
        """Whether the rates rule out enough epoch lengths to say something about the true one."""
        return len(self.lengths) < _DENSE_LENGTHS / 2

    @property
    def classes(self) -> int | None:
        """The number of classes that optimizer=auto derived the rate from, or None if it did not.

        Above 100, neighbouring counts have one rate, and this is the lowest of them.
        """
        if self.settings.optimizer != "auto" or self.is_long:
            return None
        return _map_rates_to_classes().get(self.rate)


def find_best_fit(
    settings: Settings, possible: Releases, known: KnownValues, rows: Sequence[Row]
) -> Fit:
    """Find which of the `possible` releases, epoch lengths and rates explain the most values."""
    spans = possible.split()  # newest first; all releases in one span give the same rates
    if rows[0].logged_epoch == 0:
        spans = [span for span in spans if span.last < releases.ROWS_FROM_ONE] or spans
    fitters = [_Fitter(settings, span, known) for span in spans]
    fits = [fitter.find_best(rows) for fitter in fitters]
    # On one or two rows, some other lr0 would always fit.
    if settings.optimizer != "auto" and len(rows) > 2 and all(fit.mismatches for fit in fits):
        other_rate_fits = [fitter.fit_any_rate(rows) for fitter in fitters]
        if any(fit.mismatches == 0 for fit in other_rate_fits):
            fits = other_rate_fits
    fewest = min(fit.mismatches for fit in fits)
    best_fits = [fit for fit in fits if fit.mismatches == fewest]
    newest = best_fits[0]
    oldest = best_fits[-1]
    return newest._replace(releases=Releases(oldest.releases.first, newest.releases.last))


def refit(fit: Fit, rows: Sequence[Row], epoch_length: int | None) -> Fit:
    """Fit other rows of the same training, with epochs of this length, or with None of any."""
    known = KnownValues(epoch_length=epoch_length, is_long=fit.is_long, classes=fit.classes)
    return _Fitter(fit.settings, fit.releases, known).find_best(rows)


@cache
def _map_rates_to_classes() -> dict[float, int]:
    """Map each rate that optimizer=auto can give a short run to the fewest classes that get it."""
    return {compute_short_run_rate(classes): classes for classes in range(_MOST_CLASSES, 0, -1)}


class _RateGuess(NamedTuple):
    rates: FloatArray  # a base rate for each epoch length that is tried
    is_long: bool  # optimizer=auto took the run for a long one


class _Fitter:
    """Fits the rows of a table under one span of releases, for all epoch lengths at once."""

    def __init__(self, settings: Settings, span: Releases, known: KnownValues):
        self.settings = settings._replace(release=span.last, pick=None)
        self.span = span
        self.known = known
        if known.epoch_length:
            lengths = [known.epoch_length]
        else:
            sparse = np.geomspace(_DENSE_LENGTHS, LONGEST_EPOCH, _SPARSE_LENGTHS)
            lengths = [*range(1, _DENSE_LENGTHS), *sparse.astype(int).tolist()]
        self.lengths = np.array(lengths, float)
        self.warmups = np.array(
            [self.settings.count_warmup_iterations(length) for length in lengths], float
        )

    def find_best(self, rows: Sequence[Row]) -> Fit:
        """Fit the rows under each base rate that the settings allow, and keep the best fit."""
        fits = (self._fit_lengths(rows[:_MOST_ROWS], guess) for guess in self._guess_rates(rows))
        return min(fits, key=lambda fit: fit.mismatches)

    def fit_any_rate(self, rows: Sequence[Row]) -> Fit:
        """Fit the rows as though lr0 had been what the last row implies, to three digits."""
        rates = [float(f"{rate:.3g}") for rate in self._infer_base_rates(rows[-1])]
        return self._fit_lengths(rows[:_MOST_ROWS], _RateGuess(np.array(rates), is_long=False))

    def _guess_rates(self, rows: Sequence[Row]) -> Iterator[_RateGuess]:
        """Yield the base rates to try: lr0, or what optimizer=auto may have chosen."""
        known = self.known
        ones = np.ones(len(self.lengths))
        if self.settings.optimizer != "auto":
            yield _RateGuess(ones * self.settings.lr0, is_long=False)
            return
        may_be_short = known.is_long is not True
        may_be_long = known.is_long is not False
        if may_be_short and known.classes:
            yield _RateGuess(ones * compute_short_run_rate(known.classes), is_long=False)
        elif may_be_short:
            allowed_rates = np.array(sorted(_map_rates_to_classes()))
            midpoints = (allowed_rates[1:] + allowed_rates[:-1]) / 2
            # Any one row may be the faulty one, so the first, middle and last are each tried.
            for index in sorted({0, len(rows) // 2, len(rows) - 1}):
                nearest = midpoints.searchsorted(self._infer_base_rates(rows[index]))
                yield _RateGuess(allowed_rates[nearest], is_long=False)
        if may_be_long:
            yield _RateGuess(ones * LONG_RUN_RATE, is_long=True)

    def _describe_columns(self, *, is_long: bool) -> list[tuple[float, int]]:
        """List for each column the rate that its warm-up starts at, and its multiple of the rate.

        Under optimizer=auto, the columns depend on whether it took the run for a long one.
        """
        settings = self.settings
        if settings.optimizer == "auto":
            optimizer = pick_optimizer(settings.release, is_long)
            settings = settings._replace(pick=Pick(optimizer, rate=1, is_long=is_long))
        return [settings.groups()[group] for group in list_column_groups(settings)]

    def _measure_progress(
        self, row: Row, lengths: FloatArray, warmups: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the share of the warm-up that is done at a row's last batch, and the decay there.

        Both have a value for each epoch length, whose warm-up in iterations is in `warmups`. The
        decay is the share of the base rate that is left.
        """
        settings = self.settings
        epoch = row.get_epoch(settings.release)
        decay = settings.make_decay(1)
        # Some releases end the warm-up one iteration early, whatever the epoch's length.
        last_warm = (
            warmups
            + settings.find_last_warmup_iteration(LONGEST_EPOCH)
            - settings.count_warmup_iterations(LONGEST_EPOCH)
        )
        is_warming_up = (warmups > 0) & (epoch * lengths <= last_warm)
        last_batch = (epoch + 1) * lengths - 1
        warmup_share = np.minimum(last_batch, last_warm) / np.maximum(warmups, 1)
        lagging_epoch = max(0, epoch - settings.lag)
        return (
            np.where(is_warming_up, warmup_share, 1),
            np.where(is_warming_up, decay.at(epoch), decay.at(lagging_epoch)),
        )

    def _infer_base_rates(self, row: Row) -> FloatArray:
        """Return for each epoch length the base rate that would give this row."""
        warmup_share, decay = self._measure_progress(row, self.lengths, self.warmups)
        logged = 0.0
        columns = self._describe_columns(is_long=False)
        for cell, (start_rate, multiple) in zip(row.rates, columns, strict=False):
            if start_rate == 0:  # only then is the column in proportion to the base rate
                logged = cell.value / multiple
                break
        with np.errstate(all="ignore"):
            return np.nan_to_num(logged / (warmup_share * decay), posinf=0)

    def _fit_lengths(self, rows: Sequence[Row], guess: _RateGuess) -> Fit:
        """Simulate the rows for every epoch length, and keep the lengths that explain the most."""
        columns = self._describe_columns(is_long=guess.is_long)
        # These four arrays have one item for each length that is still in the running.
        lengths = self.lengths
        warmups = self.warmups
        rates = guess.rates
        mismatches = np.zeros(len(lengths), int)
        for row in rows:
            warmup_share, decay = self._measure_progress(row, lengths, warmups)
            for cell, (start_rate, multiple) in zip(row.rates, columns, strict=False):
                margin = cell.precision.compute_margins(np.array([cell.value]))
                simulated = start_rate + (rates * multiple * decay - start_rate) * warmup_share
                mismatches += ~(np.abs(simulated - cell.value) <= margin)  # NaN counts too
            mismatches += max(0, len(row.rates) - len(columns))
            is_kept = mismatches <= mismatches.min() + _STRAY_ROWS * len(columns)
            lengths = lengths[is_kept]
            warmups = warmups[is_kept]
            rates = rates[is_kept]
            mismatches = mismatches[is_kept]
        is_best = mismatches == mismatches.min()
        middle_rate = rates[is_best][is_best.sum() // 2]
        return Fit(
            mismatches=int(mismatches.min()),
            settings=self.settings,
            releases=self.span,
            lengths=lengths[is_best & (rates == middle_rate)].astype(int).tolist(),
            rate=float(middle_rate),
            is_long=guess.is_long,
        )
