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
_MOST_FLATS = 40


def is_same_curve(rates: LoopRates, stock: Schedule, *, with_momentum: bool = True) -> bool:
    """Tell whether a loop gives a stock schedule, mostly without going through its iterations.

    The two must agree at some points of each phase. If the loop takes other branches at some of
    them, as for a further warm-up or floor, then all iterations are compared.
    """
    momentum = stock.momentum if with_momentum else None
    curves = (stock.lr, momentum) if momentum else (stock.lr,)
    shapes = tuple(
        (phase.start, phase.stop, phase.shape) for each in curves for phase in each.phases
    )
    if shapes not in rates.results:
        rates.results[shapes] = _compare(rates, stock, momentum)
    return bool(rates.results[shapes])


def _compare(rates: LoopRates, stock: Schedule, momentum: Curve | None) -> bool:
    curves = (stock.lr, momentum) if momentum else (stock.lr,)
    edges = sorted({stock.stop, *(phase.start for curve in curves for phase in curve.phases)})
    first_epoch = stock.epochs.of(stock.start)
    is_smooth = True
    for start, stop in pairwise(edges):
        all_turns = []
        for t in _pick_iterations(stock, start, stop):
            epoch = stock.epochs.of(t)
            batch = t - max(stock.start, stock.epochs.start_of(epoch))
            lr, own_momentum, turns = rates.at(epoch - first_epoch, batch)
            if not _is_close(lr, stock.lr.at(t)):
                return False
            if (
                momentum
                and own_momentum is not None
                and not _is_close(own_momentum, momentum.at(t))
            ):
                return False
            all_turns.append(turns)
        is_smooth &= all(turns == all_turns[0] for turns in all_turns)
    return is_smooth or _compare_all(rates, stock, curves)


def _compare_all(rates: LoopRates, stock: Schedule, curves: Sequence[Curve]) -> bool:
    import numpy as np

    epochs = range(stock.epochs.of(stock.start), stock.epochs.of(stock.stop - 1) + 1)
    stops = (stock.epochs.start_of(epoch + 1) for epoch in epochs)
    tables = rates.tabulate([stop - start for start, stop in pairwise([stock.start, *stops])])
    if isinstance(tables, Gap):
        return False
    iterations = np.arange(stock.start, stock.stop)
    return all(
        table is None or np.allclose(table, curve.sample(iterations), rtol=_ROUNDING, atol=0)
        for table, curve in zip(tables, curves, strict=False)
    )


def _pick_iterations(stock: Schedule, start: int, stop: int) -> list[int]:
    inside = start + int((stop - start) * 0.382)
    new_epoch = stock.epochs.start_of(stock.epochs.of(inside) + 1)
    picked = {start, inside, new_epoch - 1, new_epoch, stop - 1}
    return [t for t in picked if start <= t < stop]


def _is_close(own: Any, stock: float) -> bool:
    return isinstance(own, int | float) and math.isclose(own, stock, rel_tol=_ROUNDING)


def name_phases(values: NDArray[Any], start: int, per_epoch: int) -> list[Phase]:
    """Cut a table of rates into the parts that people would name, from the iteration `start`."""
    table = ValueTable(start, array("d", values.tobytes()))
    phases = []
    decays = 0
    for first, stop, is_flat in _split_at_flats(values, per_epoch):
        if is_flat:
            has_fallen = first > 0 and values[first] < values[first - 1]
            decays += has_fallen
            name = f"decay {decays}" if has_fallen else "constant"
            phases.append(Phase(name, start + first, start + stop, Constant(float(values[first]))))
            continue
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

    def locate(t: int) -> tuple[int, int]:
        epoch, batch = divmod(t - start + skipped, per_epoch)
        return epoch, batch if epoch else batch - skipped

    samples = [(each.start, (each.start + each.stop) // 2, each.stop - 1) for each in phases]
    causes = iter(rates.find_causes([locate(t) for sample in samples for t in sample]))
    explained = []
    for phase in phases:
        first, middle, last = islice(causes, 3)
        keys = ", ".join(map(short_key, {**first, **middle, **last}))
        first_origin = _find_origin(phase.at(phase.start), first)
        last_origin = _find_origin(phase.at(phase.stop - 1), last)
        explained.append(phase._replace(keys=keys, first=first_origin, last=last_origin))
    return explained


def _find_origin(rate: float, causes: Mapping[str, Any]) -> str:
    """Write a rate as one key, or as the product or quotient of two, if it is that."""
    numbers = {
        short_key(key): value
        for key, value in causes.items()
        if isinstance(value, int | float) and value not in (0, 1)
    }
    formulas = dict(numbers)
    for one, other in permutations(sorted(numbers, key=len), 2):
        formulas[f"{one} × {other}"] = numbers[one] * numbers[other]
        formulas[f"{one} / {other}"] = numbers[one] / numbers[other]
    return next((f"= {text}" for text, value in formulas.items() if _is_close(rate, value)), "")


def _split_at_flats(values: NDArray[Any], per_epoch: int) -> Iterator[tuple[int, int, bool]]:
    """Yield each stretch in which the value stays for more than an epoch, and those between."""
    import numpy as np

    edges = np.concatenate(([0], np.flatnonzero(np.diff(values)) + 1, [len(values)]))
    is_flat = np.diff(edges) > per_epoch
    if len(is_flat) <= _MOST_FLATS // 4:  # a few steps, however short
        is_flat |= np.diff(edges) > 1
    flats = np.flatnonzero(is_flat).tolist()
    done = 0
    for at in flats if len(flats) <= _MOST_FLATS else ():
        if done < edges[at]:
            yield done, int(edges[at]), False
        done = int(edges[at + 1])
        yield int(edges[at]), done, True
    if done < len(values):
        yield done, len(values), False


def _name_slope(values: NDArray[Any], *, is_first: bool) -> str:
    changes = values[1:] - values[:-1]
    noise = _ROUNDING * abs(values).max()
    rises, falls = (changes > noise).any(), (changes < -noise).any()
    if rises and falls:
        return "cycles"
    if rises:
        return WARM_UP if is_first else "rise"
    return "annealing"


def momentum_curve(values: NDArray[Any], start: int) -> Curve:
    stop = start + len(values)
    if values.min() == values.max():
        return Curve.constant(float(values[0]), start, stop)
    return Curve((Phase("cycle", start, stop, ValueTable(start, array("d", values.tobytes()))),))
