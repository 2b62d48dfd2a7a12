"""The curve of a script's own loop: whether a stock formula gives it, and else its phases."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise, permutations
from typing import TYPE_CHECKING, Any

from lrviz.schedule import WARM_UP, Constant, Curve, Phase, Schedule
from lrviz.schedule.table import ValueTable
from lrviz.trainers.common.code.loop import Gap, LoopRates
from lrviz.words import short_key

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ROUNDING = 1e-12  # relative; the same formula in another order of arithmetic stays within it
_MOST_FLATS = 40  # a curve with more flat stretches is named as one slope
_FEW_STEPS = 10  # in a curve with so few values, even a short flat stretch is a phase
_GOLDEN_SECTION = 0.382  # a share of a phase that is unlikely to be a special point of a formula


def is_same_curve(rates: LoopRates, stock: Schedule, *, with_momentum: bool = True) -> bool:
    """Tell whether a loop gives a stock schedule, mostly without going through its iterations.

    The two must agree at some points of each phase. If the loop takes other branches at some of
    them, as for a further warm-up or floor, then all iterations are compared.
    """
    momentum = stock.momentum if with_momentum else None
    curves = (stock.lr, momentum) if momentum else (stock.lr,)
    cache_key = tuple(
        (phase.start, phase.stop, phase.shape) for curve in curves for phase in curve.phases
    )
    if cache_key not in rates.results:
        rates.results[cache_key] = _agrees_with_stock(rates, stock, momentum)
    return bool(rates.results[cache_key])


def _agrees_with_stock(rates: LoopRates, stock: Schedule, stock_momentum: Curve | None) -> bool:
    """Tell whether a script's loop gives a stock schedule's rates, and its momentum if given.

    It compares a few iterations of each phase, and all of them only if the loop takes different
    branches within one phase.
    """
    curves = (stock.lr, stock_momentum) if stock_momentum else (stock.lr,)
    edges = sorted({stock.stop, *(phase.start for curve in curves for phase in curve.phases)})
    first_epoch = stock.epochs.of(stock.start)
    branches_within_phase = False
    for start, stop in pairwise(edges):
        branches_taken = []
        for iteration in _pick_iterations(stock, start, stop):
            epoch = stock.epochs.of(iteration)
            batch = iteration - max(stock.start, stock.epochs.start_of(epoch))
            lr, momentum, branches = rates.at(epoch - first_epoch, batch)
            if not _is_close(lr, stock.lr.at(iteration)):
                return False
            if (
                stock_momentum
                and momentum is not None
                and not _is_close(momentum, stock_momentum.at(iteration))
            ):
                return False
            branches_taken.append(branches)
        if not all(branches == branches_taken[0] for branches in branches_taken):
            branches_within_phase = True
    if branches_within_phase:
        return _agrees_at_every_iteration(rates, stock, curves)
    return True


def _agrees_at_every_iteration(rates: LoopRates, stock: Schedule, curves: Sequence[Curve]) -> bool:
    """Tell whether a loop gives `curves`, the stock rate and maybe momentum, in the whole run."""
    import numpy as np

    epochs = range(stock.epochs.of(stock.start), stock.epochs.of(stock.stop - 1) + 1)
    epoch_stops = (stock.epochs.start_of(epoch + 1) for epoch in epochs)
    epoch_lengths = [stop - start for start, stop in pairwise([stock.start, *epoch_stops])]
    tables = rates.tabulate(epoch_lengths)
    if isinstance(tables, Gap):
        return False
    iterations = np.arange(stock.start, stock.stop)
    return all(
        table is None or np.allclose(table, curve.sample(iterations), rtol=_ROUNDING, atol=0)
        for table, curve in zip(tables, curves, strict=False)
    )


def _pick_iterations(stock: Schedule, start: int, stop: int) -> list[int]:
    """Pick where to probe a phase: its ends, a point inside, and both sides of an epoch's end."""
    inside = start + int((stop - start) * _GOLDEN_SECTION)
    next_epoch = stock.epochs.start_of(stock.epochs.of(inside) + 1)
    picked = {start, inside, next_epoch - 1, next_epoch, stop - 1}
    return [iteration for iteration in picked if start <= iteration < stop]


def _is_close(value: Any, expected: float) -> bool:
    """Tell whether a value is a number, and equals the expected one but for rounding."""
    return isinstance(value, int | float) and math.isclose(value, expected, rel_tol=_ROUNDING)


def name_phases(values: NDArray[Any], start: int, per_epoch: int) -> list[Phase]:
    """Cut a table of rates into the phases that people would name, such as warm-up and decay 1.

    `values` holds the rate of each iteration from `start` on. An epoch has `per_epoch` iterations.
    """
    table = ValueTable(start, array("d", values.tobytes()))
    phases = []
    decays = 0
    for first, stop, is_flat in _split_at_flats(values, per_epoch):
        if is_flat:
            has_fallen = first > 0 and values[first] < values[first - 1]
            if has_fallen:
                decays += 1
            name = f"decay {decays}" if has_fallen else "constant"
            phases.append(Phase(name, start + first, start + stop, Constant(float(values[first]))))
            continue
        # Split a slope at its peak. One that only rises, and does not fall after it, stays whole.
        peak = first + int(values[first:stop].argmax())
        if peak == stop - 1 and (stop == len(values) or values[stop] >= values[peak]):
            peak = stop
        for part in (range(first, peak), range(peak, stop)):
            if part:
                name = _name_slope(values[part.start : part.stop], is_first=start + part.start == 0)
                phases.append(Phase(name, start + part.start, start + part.stop, table))
    return phases


def explain_phases(
    phases: list[Phase], rates: LoopRates, per_epoch: int, skipped: int
) -> list[Phase]:
    """Give each phase the keys that set it, and the formulas of its first and last rates.

    A resumed run has `skipped` some batches of its first epoch.
    """
    start = phases[0].start

    def locate_epoch_and_batch(iteration: int) -> tuple[int, int]:
        epoch, batch = divmod(iteration - start + skipped, per_epoch)
        if epoch == 0:
            batch -= skipped
        return epoch, batch

    probes: list[int] = []
    for phase in phases:
        probes += (phase.start, (phase.start + phase.stop) // 2, phase.stop - 1)
    causes = iter(rates.find_causes([locate_epoch_and_batch(probe) for probe in probes]))
    explained = []
    for phase in phases:
        at_first, at_middle, at_last = islice(causes, 3)
        keys = ", ".join(map(short_key, {**at_first, **at_middle, **at_last}))
        first_formula = _find_formula(phase.at(phase.start), at_first)
        last_formula = _find_formula(phase.at(phase.stop - 1), at_last)
        explained.append(phase._replace(keys=keys, first=first_formula, last=last_formula))
    return explained


def _find_formula(rate: float, causes: Mapping[str, Any]) -> str:
    """Write a rate as one key, or as the product or quotient of two, as in "= LR / DIV_FACTOR".

    `causes` maps the keys that bear on the rate to their values. Returns "" if no formula fits.
    """
    numbers = {
        short_key(key): value
        for key, value in causes.items()
        if isinstance(value, int | float) and value not in (0, 1)
    }
    formulas = dict(numbers)
    for left, right in permutations(sorted(numbers, key=len), 2):
        formulas[f"{left} × {right}"] = numbers[left] * numbers[right]
        formulas[f"{left} / {right}"] = numbers[left] / numbers[right]
    return next((f"= {text}" for text, value in formulas.items() if _is_close(rate, value)), "")


def _split_at_flats(values: NDArray[Any], per_epoch: int) -> Iterator[tuple[int, int, bool]]:
    """Split a table of rates into flat stretches and those between, as (start, stop, is_flat).

    A stretch is flat if the value stays the same for more than an epoch of `per_epoch` iterations.
    """
    import numpy as np

    # The value is the same from each edge up to the next one.
    edges = np.concatenate(([0], np.flatnonzero(np.diff(values)) + 1, [len(values)]))
    lengths = np.diff(edges)
    is_flat = lengths > per_epoch
    if len(lengths) <= _FEW_STEPS:
        is_flat |= lengths > 1
    flat_indices = np.flatnonzero(is_flat).tolist()
    if len(flat_indices) > _MOST_FLATS:
        flat_indices = []
    position = 0
    for index in flat_indices:
        start = int(edges[index])
        stop = int(edges[index + 1])
        if position < start:
            yield position, start, False
        yield start, stop, True
        position = stop
    if position < len(values):
        yield position, len(values), False


def _name_slope(values: NDArray[Any], *, is_first: bool) -> str:
    """Name a stretch of rates by its direction. A rise that begins the run is the warm-up."""
    changes = values[1:] - values[:-1]
    noise = _ROUNDING * abs(values).max()
    rises = (changes > noise).any()
    falls = (changes < -noise).any()
    if rises and falls:
        return "cycles"
    if rises:
        return WARM_UP if is_first else "rise"
    return "annealing"


def make_momentum_curve(values: NDArray[Any], start: int) -> Curve:
    """Make a curve from a table that holds the momentum of each iteration from `start` on."""
    stop = start + len(values)
    if values.min() == values.max():
        return Curve.constant(float(values[0]), start, stop)
    return Curve((Phase("cycle", start, stop, ValueTable(start, array("d", values.tobytes()))),))
