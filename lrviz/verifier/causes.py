"""Why a launch's rates differ. A cause is named only if it accounts for all that were sampled."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lrviz.errors import LrvizError
from lrviz.schedule import Schedule
from lrviz.trainers.common import Given, Origin, Plan, Rate, value_of
from lrviz.trainers.common.logs import LoggedLaunch, LoggedRates
from lrviz.verifier.tally import Divergence, Tally
from lrviz.words import format_count, format_rate

_FEWEST_VALUES = 3  # below which a fitted number would explain anything
_SHIFTS = (1, -1, 2, -2)  # iterations
_USUAL_BATCHES = (8, 16, 32, 64, 128, 256)  # the total batches that recipes are written for
_SEARCH_FACTOR = 64  # the real run may be so many times longer or shorter than the simulated one
_FIRST_GRID_POINTS = 49
_LATER_GRID_POINTS = 9
_FLOAT_DIGITS = 17  # significant ones, which tell any two floats apart


class _RatioBounds(NamedTuple):
    lowest: float
    highest: float


def find_likely_cause(launch: LoggedLaunch, plan: Plan[Any], tally: Tally) -> str:
    """Say why a launch's rates differ from its schedule, or return "" if no cause fits."""
    return next(_find_causes(launch, plan, tally), "")


def _find_causes(launch: LoggedLaunch, plan: Plan[Any], tally: Tally) -> Iterator[str]:
    """Yield each cause that accounts for the differing rates in a tally, the likeliest first."""
    first = tally.first_divergence
    assert first
    schedule = tally.schedule
    differing = tally.sample(agreeing=False)
    rates = [*tally.sample(agreeing=True), *differing]
    for cause in launch.find_causes():
        if not cause.schedule or _all_match(rates, cause.schedule):
            yield cause.description
    is_only_one = first.iteration == tally.last_differing_iteration
    has_later_rates = first.iteration < (tally.last_iteration or 0)
    if is_only_one and has_later_rates and tally.checked > _FEWEST_VALUES:
        yield "one stray value, because the later ones agree again"
    if _count_iterations(differing) >= _FEWEST_VALUES:
        if not launch.by_epoch:
            yield from _explain_by_shift(rates, schedule)
        if not schedule.lr.drops():
            yield from _explain_by_constant_rate(rates)
        yield from _explain_by_length(rates, plan, schedule)
    if first.iteration > schedule.start:
        yield from _explain_by_moved_decay(differing, schedule, first)
    if _count_iterations(_drop_implied(differing)) > 1:
        yield from _explain_by_ratio(_drop_implied(rates), schedule, first.iteration, plan)
    if first.simulated is None and first.iteration >= schedule.stop:
        yield "the run is longer than its config and options say"
    yield from (uncertainty.message for uncertainty in plan.uncertainties)


def _count_iterations(rates: Sequence[LoggedRates]) -> int:
    """Count the distinct iterations that have a rate."""
    return len({int(iteration) for block in rates for iteration in block.iterations})


def _drop_implied(rates: Sequence[LoggedRates]) -> list[LoggedRates]:
    """Keep the rates that the log prints, without those that only follow from it."""
    return [block for block in rates if not block.implied]


def _select_between(block: LoggedRates, start: float, stop: float) -> LoggedRates:
    """Keep the rates from iteration `start` up to, but not including, `stop`."""
    iterations = np.asarray(block.iterations)
    return block.select((start <= iterations) & (iterations < stop))


def _has_all_groups(schedule: Schedule, rates: Sequence[LoggedRates]) -> bool:
    """Tell whether a schedule has a curve for each parameter group that was logged."""
    return all(block.group in schedule.groups for block in rates if block.group)


def _all_match(rates: Sequence[LoggedRates], schedule: Schedule) -> bool:
    """Tell whether a schedule gives every one of the logged rates."""
    if not _has_all_groups(schedule, rates):
        return False
    for block in rates:
        # How far a log implies a rate can depend on the run's length, which is being questioned.
        compared = _select_between(block, 0, schedule.stop) if block.implied else block
        if not compared.match_schedule(schedule).all():
            return False
    return True


def _explain_by_shift(rates: Sequence[LoggedRates], schedule: Schedule) -> Iterator[str]:
    """Yield a cause if the logged rates are the schedule's, one or two iterations early or late."""
    for shift in _SHIFTS:
        shifted = [
            block._replace(iterations=np.asarray(block.iterations) + shift) for block in rates
        ]
        # The first or last few have no counterpart.
        inside = [_select_between(block, schedule.start, schedule.stop) for block in shifted]
        if _all_match(inside, schedule):
            distance = format_count(abs(shift), "iteration")
            direction = "ahead of" if shift > 0 else "behind"
            yield f"the logged rates are {distance} {direction} the schedule"


def _explain_by_constant_rate(rates: Sequence[LoggedRates]) -> Iterator[str]:
    """Yield a cause if all the logged rates are the same."""
    first_rate = rates[0].values[0]
    if all(block.match_values(first_rate).all() for block in rates):
        yield f"the rate stays at {format_rate(first_rate)}, as if no scheduler is stepped"


def _explain_by_ratio(
    rates: Sequence[LoggedRates], schedule: Schedule, first_differing: int, plan: Plan[Any]
) -> Iterator[str]:
    """Yield a cause if, from that iteration on, every rate is one multiple of the schedule's."""
    later_rates = [_select_between(block, first_differing, math.inf) for block in rates]
    lowest, highest = _bound_ratio(later_rates, schedule)
    if not 0 < lowest <= highest < math.inf:
        return
    ratio = _find_roundest_number(lowest, highest)
    for block in rates:
        has_earlier_rates = len(_select_between(block, 0, first_differing).values) > 0
        if has_earlier_rates and block.values[0] != 0:  # a rate of 0 fits every ratio
            yield (
                "a constant ratio: from there on, "
                f"every rate is {ratio:.6g} times the simulated one"
            )
            return
    written = plan.fact(Rate)
    base = f", as with a base rate of {format_rate(written.value * ratio)}" if written else ""
    origin = _guess_origin_of_ratio(ratio, plan)
    yield f"a constant ratio: every rate is {ratio:.6g} times the simulated one{base}. {origin}"


def _bound_ratio(rates: Sequence[LoggedRates], schedule: Schedule) -> _RatioBounds:
    """Find the ratios of logged to simulated rate that the rounding of every rate allows.

    If no ratio fits them all, the lowest lies above the highest.
    """
    lowest = -math.inf
    highest = math.inf
    for block in rates:
        logged = np.asarray(block.values)
        simulated = block.simulate(schedule)
        logged_margins = block.precision.compute_margins(logged)
        # The rate may also have been rounded before it was scaled.
        simulated_margins = block.precision.compute_margins(simulated)
        with np.errstate(all="ignore"):
            lows = (logged - logged_margins) / (simulated + simulated_margins)
            highs = (logged + logged_margins) / np.maximum(simulated - simulated_margins, 0)
        has_ratio = (simulated != 0) | (logged != 0)
        lowest = np.max(lows[has_ratio], initial=lowest)
        highest = np.min(highs[has_ratio], initial=highest)
    return _RatioBounds(lowest, highest)


def _find_roundest_number(lowest: float, highest: float) -> float:
    """Round the middle of a range to as few significant digits as keep it inside the range."""
    middle = (lowest + highest) / 2
    for decimals in range(_FLOAT_DIGITS):
        rounded = float(f"{middle:.{decimals}e}")
        if lowest <= rounded <= highest:
            return rounded
    return middle


def _guess_origin_of_ratio(ratio: float, plan: Plan[Any]) -> str:
    """Name what usually multiplies every rate by this number."""
    gpus = value_of(plan.launch.gpus) or 1
    if gpus > 1 and math.isclose(ratio, gpus):
        return f"The run has {gpus} GPUs, so the script may multiply the rate by their number"
    batch = plan.reading.length.batch if plan.reading.length else None
    for usual in _USUAL_BATCHES:
        if batch and math.isclose(ratio, batch / usual):
            return f"That is {batch} ÷ {usual}, so the script may scale the rate with the batch"
    if math.log10(ratio).is_integer():
        return "The log may show a parameter group with a multiplier of its own, such as a backbone"
    return "The rate may have been overridden at the launch, or changed by the script"


def _explain_by_moved_decay(
    differing: Sequence[LoggedRates], schedule: Schedule, first: Divergence
) -> Iterator[str]:
    """Yield a cause if each differing rate is one that the step decay has at another time."""
    drops = schedule.lr.drops()
    if not drops or first.simulated is None or any(block.group for block in differing):
        return
    levels = [schedule.lr.at(iteration) for iteration in (drops[0] - 1, *drops)]
    for block in differing:
        is_on_a_level = np.any([block.match_values(level) for level in levels], axis=0)
        if not is_on_a_level.all():
            return
    when = "later than simulated, or never" if first.logged > first.simulated else "early"
    yield f"a decay comes {when}, as with other milestones or another dataset"


def _explain_by_length(
    rates: Sequence[LoggedRates], plan: Plan[Any], schedule: Schedule
) -> Iterator[str]:
    """Yield a cause if the rates fit another number of epochs, or another epoch length."""
    epochs = schedule.epochs.of(schedule.stop)
    fitted = _fit_size(rates, plan, "epochs", epochs) if schedule.by_epoch else None
    if fitted:
        fitted_epochs = format_count(fitted.epochs.of(fitted.stop), "epoch")
        yield f"another run length: the rates are those of {fitted_epochs}, not {epochs:,}"
    size_field = "epoch_length" if plan.launch.epoch_length else "samples"
    size = plan.launch.epoch_length or plan.launch.samples
    fitted = _fit_size(rates, plan, size_field, size.value) if size else None
    if fitted:
        fitted_length = format_count(fitted.epochs.length, "iteration")
        yield (
            f"another run length: the rates are those of {fitted_length} per epoch, "
            f"not {schedule.epochs.length:,}, as with another batch size, GPU count or dataset"
        )


def _fit_size(
    rates: Sequence[LoggedRates], plan: Plan[Any], size_field: str, current_value: int
) -> Schedule | None:
    """Search for a value of one field of the launch, such as "epochs", that explains all rates.

    Return the schedule under that value, or None if there is none.
    """

    @cache
    def simulate_with(value: int) -> Schedule | None:
        try:
            size: dict[str, Any] = {size_field: Given(value, Origin.ASSUMED)}
            return plan.under(replace(plan.launch, **size)).schedule
        except LrvizError:
            return None

    @cache
    def measure_error_with(value: int) -> float:
        return _measure_error(rates, simulate_with(value))

    lowest = max(1, current_value // _SEARCH_FACTOR)
    highest = max(1, current_value) * _SEARCH_FACTOR
    best = simulate_with(_minimise(measure_error_with, lowest, highest))
    return best if best is not None and _all_match(rates, best) else None


def _measure_error(rates: Sequence[LoggedRates], schedule: Schedule | None) -> float:
    """Return the mean relative gap between the logged rates and a schedule's, from 0 to 1.

    It is infinite if the two cannot be compared.
    """
    if schedule is None or not _has_all_groups(schedule, rates):
        return math.inf
    logged = np.concatenate([block.values for block in rates])
    simulated = np.concatenate([block.simulate(schedule) for block in rates])
    with np.errstate(all="ignore"):
        # The tiny term gives two zeros a gap of 0.
        gaps = np.abs(simulated - logged) / (np.abs(simulated) + np.abs(logged) + 1e-300)
    return float(np.nan_to_num(gaps, nan=1).mean())


def _minimise(cost: Callable[[int], float], low: int, high: int) -> int:
    """Find the integer from `low` to `high` with the least cost, on ever finer geometric grids."""
    points = _FIRST_GRID_POINTS
    while True:
        grid = sorted({round(value) for value in np.geomspace(low, high, points)})
        best = min(range(len(grid)), key=lambda index: cost(grid[index]))
        below = grid[max(0, best - 1)]
        above = grid[min(len(grid) - 1, best + 1)]
        has_tried_all = high - low < len(grid)
        if has_tried_all or (below == low and above == high):
            return int(grid[best])
        low = below
        high = above
        points = _LATER_GRID_POINTS
