"""The multiplier that a custom optimizer constructor gave the parameter group whose rate is logged.

Only the constructor's code knows it, so it is fitted. It must not absorb a fault: it is taken from
the earliest rates alone, and the later ones are held to it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrviz.schedule import Curve
from lrviz.trainers.common.logs import LoggedRates

_MOST_LAYERS = 64
_UNDECAYED = 0.9  # of the base rate; a warm-up that overlaps a decay never quite reaches it


class Multiplier(NamedTuple):
    """The factor between a parameter group's rate and the optimizer's."""

    value: float
    statement: str  # for the launch's `inferred`


def fit_multiplier(
    rates: LoggedRates, curve_of: Callable[[float], Curve], base_rate: float, layer_decay: object
) -> Multiplier | None:
    """Find the multiplier of the base rate that explains the earliest logged rates.

    `curve_of` gives the rate of a group that has this `lr_mult`. `layer_decay` is the config's
    factor from one layer to the next, if it has one. Return None where a multiplier could be
    mistaken for a decay, so that the rates cannot be compared.
    """
    base_curve = curve_of(1)
    rates = rates.select(np.argsort(rates.iterations, kind="stable"))
    iterations = np.asarray(rates.iterations)
    logged = np.asarray(rates.values)
    # An absolute floor such as eta_min is not multiplied, so a rate is floor + multiplier × slope.
    base_rates = base_curve.sample(iterations)
    slopes = curve_of(2).sample(iterations) - base_rates
    is_usable = np.isfinite(logged) & (slopes > 0)
    if not is_usable.any():
        return None
    above_floor = (logged - base_rates + slopes)[is_usable]
    margins = rates.precision.compute_margins(logged[is_usable])
    low, high = _intersect_leading_ranges(
        lows=(above_floor - margins) / slopes[is_usable],
        highs=(above_floor + margins) / slopes[is_usable],
    )
    if low <= 0:  # rounded to nothing
        return None
    if low <= 1 <= high:
        return Multiplier(1, "")
    prefix = "the constructor sets the logged group's rate:"
    if isinstance(layer_decay, float) and 0 < layer_decay < 1:
        powers = [power for power in range(1, _MOST_LAYERS) if low <= layer_decay**power <= high]
        if len(powers) == 1:
            statement = f"{prefix} {layer_decay:g}^{powers[0]} times the base rate fits"
            return Multiplier(layer_decay ** powers[0], statement)
    first_iteration = int(iterations[is_usable][0])
    _, highest_ahead = base_curve.within(first_iteration, base_curve.stop).bounds()
    is_before_decay = highest_ahead >= _UNDECAYED * base_rate
    if not is_before_decay or len(logged) < 2:
        return None
    middle = (low + high) / 2
    return Multiplier(middle, f"{prefix} {middle:.4g} times the base rate fits its first values")


def _intersect_leading_ranges(
    lows: NDArray[np.float64], highs: NDArray[np.float64]
) -> tuple[float, float]:
    """Intersect ranges from the first on, as long as something is left. Return its two ends."""
    common_lows = np.maximum.accumulate(lows)
    common_highs = np.minimum.accumulate(highs)
    last = int(np.sum(common_lows <= common_highs)) - 1
    return float(common_lows[last]), float(common_highs[last])
