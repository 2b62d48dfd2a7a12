"""Says how a log rounds its rates, since a rounded rate can look like a wrong one."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lrviz.trainers.common.logs import LoggedRates
from lrviz.verifier.tally import Tally
from lrviz.words import format_rate

_NOTICEABLE = 0.005  # a smaller share of the rate needs no example


class _RoundedRate(NamedTuple):
    relative_error: float  # comes first, so that the worst case is the greatest
    simulated: float
    logged: float


def describe_rounding(tally: Tally) -> Iterator[str]:
    """Yield a sentence for each file that rounds, with its worst case if that is noticeable."""
    by_file: dict[str, list[LoggedRates]] = {}
    for rates in (*tally.sample(agreeing=True), *tally.sample(agreeing=False)):
        if not rates.implied and (rates.precision.digits or rates.precision.decimals):
            by_file.setdefault(rates.file, []).append(rates)
    for file, blocks in by_file.items():
        precision = blocks[0].precision
        if precision.decimals:
            sentence = f"rounds each rate to {precision.decimals} decimals"
        else:
            sentence = f"rounds each rate to {precision.digits} digits"
        worst = max(_find_worst_case(block, tally) for block in blocks)
        if worst.relative_error > _NOTICEABLE:
            sentence += f", so {format_rate(worst.simulated)} shows as {format_rate(worst.logged)}"
        subject = "The JSON log" if ".json" in os.path.basename(file) else "The log"
        yield f"{subject} {sentence}."


def _find_worst_case(rates: LoggedRates, tally: Tally) -> _RoundedRate:
    """Find the rate that rounding has moved furthest from the tally's schedule, for its size."""
    simulated = rates.simulate(tally.schedule)
    logged = np.asarray(rates.values, float)
    is_rounded = rates.match_values(simulated) & (simulated != 0)
    errors = np.zeros(len(logged))
    errors[is_rounded] = np.abs(logged[is_rounded] / simulated[is_rounded] - 1)
    worst = int(errors.argmax())
    return _RoundedRate(
        relative_error=float(errors[worst]),
        simulated=float(simulated[worst]),
        logged=float(logged[worst]),
    )
