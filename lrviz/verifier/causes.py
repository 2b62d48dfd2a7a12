"""Why a launch's rates differ. A cause is named only if it accounts for all that were sampled."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from lrviz.errors import LrvizError
from lrviz.schedule import Schedule
from lrviz.trainers.common import Given, Origin, Plan, Rate, value_of
from lrviz.trainers.common.logs import LoggedLaunch, LoggedRates
from lrviz.verifier.tally import Divergence, Tally
from lrviz.words import format_count, format_rate

_FEWEST = 3  # values, below which a fitted number would explain anything
_SHIFTS = (1, -1, 2, -2)
_USUAL_BATCHES = (8, 16, 32, 64, 128, 256)  # the total batches that recipes are written for
_WIDEST = 64  # times longer or shorter than the simulated run


def likely_cause(launch: LoggedLaunch, plan: Plan[Any], tally: Tally) -> str:
    return next(_causes(launch, plan, tally), "")


def _causes(launch: LoggedLaunch, plan: Plan[Any], tally: Tally) -> Iterator[str]:
    assert tally.first
    schedule, since = tally.schedule, tally.first.iteration
    right, wrong = tally.sample(agreeing=True), tally.sample(agreeing=False)
    rates = [*right, *wrong]
    yield from (cause for cause, other in launch.suspects() if not other or _fits(rates, other))
    if since == tally.last_differing and since < (tally.reached or 0) and tally.checked > _FEWEST:
        yield "one stray value, since those after it agree again"
    if _spread(wrong) >= _FEWEST:
        if not launch.by_epoch:
            yield from _shift(rates, schedule)
        if not schedule.lr.drops():
            yield from _standstill(rates)
        yield from _length(rates, plan, schedule)
    if since > schedule.start:
        yield from _moved_decay(wrong, schedule, tally.first)
    if _spread([part for part in wrong if not part.implied]) > 1:
        yield from _ratio([part for part in rates if not part.implied], schedule, since, plan)
    if tally.first.simulated is None and since >= schedule.stop:
        yield "the run is longer than its config and options say"
    yield from (doubt.message for doubt in plan.uncertainties)


def _spread(rates: Sequence[LoggedRates]) -> int:
    return len({int(t) for part in rates for t in part.iterations})


def _fits(rates: Sequence[LoggedRates], schedule: Schedule | None) -> bool:
    if schedule is None or any(part.group and part.group not in schedule.groups for part in rates):
        return False
    # How far a log implies a rate can depend on the length that is in doubt.
    parts = (_between(part, 0, schedule.stop) if part.implied else part for part in rates)
    return all(part.agree(schedule).all() for part in parts)


def _shift(rates: Sequence[LoggedRates], schedule: Schedule) -> Iterator[str]:
    for shift in _SHIFTS:
        moved = [part._replace(iterations=np.asarray(part.iterations) + shift) for part in rates]
        # The first or last few have no counterpart.
        if _fits([_between(part, schedule.start, schedule.stop) for part in moved], schedule):
            way = "ahead of" if shift > 0 else "behind"
            yield f"the logged rates are {format_count(abs(shift), 'iteration')} {way} the schedule"


def _standstill(rates: Sequence[LoggedRates]) -> Iterator[str]:
    value = rates[0].values[0]
    if all(part.agree_with(np.full(len(part.values), value)).all() for part in rates):
        yield f"the rate stays at {format_rate(value)}, as though no scheduler were stepped"


def _ratio(
    rates: Sequence[LoggedRates], schedule: Schedule, since: int, plan: Plan[Any]
) -> Iterator[str]:
    """Each value allows a range of ratios, by its rounding. They must have one in common."""
    low, high = -math.inf, math.inf
    for part in (_between(part, since, math.inf) for part in rates):
        logged, simulated = np.asarray(part.values), part.simulated(schedule)
        margin, counts = part.precision.margin(logged), (simulated != 0) | (logged != 0)
        slack = part.precision.margin(simulated)  # if it was rounded before it was scaled
        with np.errstate(all="ignore"):
            lows = (logged - margin) / (simulated + slack)
            highs = (logged + margin) / np.maximum(simulated - slack, 0)
        low, high = np.max(lows[counts], initial=low), np.min(highs[counts], initial=high)
    if not 0 < low <= high < math.inf:
        return
    middle = (low + high) / 2
    ratio = next((r for n in range(17) if low <= (r := float(f"{middle:.{n}e}")) <= high), middle)
    if any(len(_between(part, 0, since).values) and part.values[0] for part in rates):
        yield f"a constant ratio: from there on, every rate is {ratio:.6g} times the simulated one"
    else:
        written = plan.fact(Rate)
        base = f", as with a base rate of {format_rate(written.value * ratio)}" if written else ""
        reason = _explain_ratio(ratio, plan)
        yield f"a constant ratio: every rate is {ratio:.6g} times the simulated one{base}. {reason}"


def _explain_ratio(ratio: float, plan: Plan[Any]) -> str:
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


def _moved_decay(
    wrong: Sequence[LoggedRates], schedule: Schedule, first: Divergence
) -> Iterator[str]:
    """Every differing value is one that the schedule has on another of its steps."""
    drops = schedule.lr.drops()
    if not drops or first.simulated is None or any(part.group for part in wrong):
        return
    steps = [schedule.lr.at(t) for t in (drops[0] - 1, *drops)]
    fitting = ([p.agree_with(np.full(len(p.values), step)) for step in steps] for p in wrong)
    if all(np.any(each, axis=0).all() for each in fitting):
        when = "later than simulated, or never" if first.logged > first.simulated else "early"
        yield f"a decay comes {when}, as with other milestones or another dataset"


def _between(rates: LoggedRates, start: float, stop: float) -> LoggedRates:
    iterations = np.asarray(rates.iterations)
    return rates.part((start <= iterations) & (iterations < stop))


def _length(rates: Sequence[LoggedRates], plan: Plan[Any], schedule: Schedule) -> Iterator[str]:
    epochs, length = schedule.epochs.of(schedule.stop), schedule.epochs.length
    if schedule.by_epoch and (found := _fitted(rates, plan, "epochs", epochs)):
        yield (
            f"another run length: the rates are those of "
            f"{format_count(found.epochs.of(found.stop), 'epoch')}, not {epochs:,}"
        )
    name = "epoch_length" if plan.launch.epoch_length else "samples"
    size = plan.launch.epoch_length or plan.launch.samples
    if size and (found := _fitted(rates, plan, name, size.value)):
        yield (
            f"another run length: the rates are those of {format_count(found.epochs.length, 'iteration')} "
            f"an epoch, not {length:,}, as with another batch size, GPU count or dataset"
        )


def _fitted(
    rates: Sequence[LoggedRates], plan: Plan[Any], size: str, around: int
) -> Schedule | None:
    """The schedule under the value of a size that explains the rates, if one does."""

    @cache
    def schedule_for(value: int) -> Schedule | None:
        try:
            other: dict[str, Any] = {size: Given(value, Origin.ASSUMED)}
            return plan.under(replace(plan.launch, **other)).schedule
        except LrvizError:
            return None

    @cache
    def distance(value: int) -> float:
        schedule = schedule_for(value)
        if schedule is None or any(p.group and p.group not in schedule.groups for p in rates):
            return math.inf
        logged = np.concatenate([part.values for part in rates])
        simulated = np.concatenate([part.simulated(schedule) for part in rates])
        with np.errstate(all="ignore"):
            gaps = np.abs(simulated - logged) / (np.abs(simulated) + np.abs(logged) + 1e-300)
        return float(np.nan_to_num(gaps, nan=1).mean())

    best = schedule_for(_lowest(distance, max(1, around // _WIDEST), max(1, around) * _WIDEST))
    return best if _fits(rates, best) else None


def _lowest(distance: Callable[[int], float], low: int, high: int) -> int:
    """Searches ever finer grids around the best point."""
    points = 49
    while True:
        grid = sorted({round(value) for value in np.geomspace(low, high, points)})
        at = min(range(len(grid)), key=lambda index: distance(grid[index]))
        around = grid[max(0, at - 1)], grid[min(len(grid) - 1, at + 1)]
        if around == (low, high) or high - low < len(grid):
            return int(grid[at])
        (low, high), points = around, 9
