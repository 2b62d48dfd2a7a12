"""Says how a log rounds its rates, since a rounded rate can look like a wrong one."""

import os
from collections.abc import Iterator

import numpy as np

from lrviz.trainers.common.logs import LoggedRates
from lrviz.verifier.tally import Tally
from lrviz.words import format_rate

_NOTICEABLE = 0.005  # a smaller share of the rate needs no example


def describe_rounding(tally: Tally) -> Iterator[str]:
    """Yield a sentence for each file that rounds, with its worst case if that is noticeable."""
    by_file: dict[str, list[LoggedRates]] = {}
    for rates in (*tally.sample(agreeing=True), *tally.sample(agreeing=False)):
        if not rates.implied and (rates.precision.digits or rates.precision.decimals):
            by_file.setdefault(rates.file, []).append(rates)
    for file, blocks in by_file.items():
        precision = blocks[0].precision
        amount = f"{precision.decimals} decimals" if precision.decimals else ""
        sentence = f"rounds each rate to {amount or f'{precision.digits} digits'}"
        share, simulated, logged = max(_find_worst_case(block, tally) for block in blocks)
        if share > _NOTICEABLE:
            sentence += f", so {format_rate(simulated)} shows as {format_rate(logged)}"
        kind = "The JSON log" if ".json" in os.path.basename(file) else "The log"
        yield f"{kind} {sentence}."


def _find_worst_case(rates: LoggedRates, tally: Tally) -> tuple[float, float, float]:
    """Return the largest share by which rounding moved a rate, with the rate before and after."""
    simulated = rates.simulated(tally.schedule)
    logged = np.asarray(rates.values, float)
    is_rounded = rates.agree_with(simulated) & (simulated != 0)
    shares = np.zeros(len(logged))
    shares[is_rounded] = np.abs(logged[is_rounded] / simulated[is_rounded] - 1)
    worst = int(shares.argmax())
    return float(shares[worst]), float(simulated[worst]), float(logged[worst])
