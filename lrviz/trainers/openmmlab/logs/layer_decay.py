"""The multiplier that a custom optimizer constructor gave the parameter group whose rate is logged.

Only the constructor's code knows it, so it is fitted. It must not absorb a fault: it is taken from
the earliest rates alone, and the later ones are held to it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lrviz.schedule import Curve
from lrviz.trainers.common.logs import LoggedRates

_MOST_LAYERS = 64
_UNDECAYED = 0.9  # of the base rate; a warm-up that overlaps a decay never quite reaches it


class Multiplier(NamedTuple):
    value: float
    statement: str  # for the launch's `inferred`


def fitted_multiplier(
    rates: LoggedRates, curve_of: Callable[[float], Curve], base_rate: float, layer_decay: object
) -> Multiplier | None:
    """None where any multiplier could be mistaken for a decay, so the rates cannot be compared.

    `curve_of` gives the rate of a group that has this `lr_mult`. `layer_decay` is the config's
    factor from one layer to the next, if it has one.
    """
    main = curve_of(1)
    rates = rates.part(np.argsort(rates.iterations, kind="stable"))
    iterations, logged = np.asarray(rates.iterations), np.asarray(rates.values)
    # An absolute floor such as eta_min is not multiplied, so a rate is floor + multiplier × slope.
    at_one = main.sample(iterations)
    slope = curve_of(2).sample(iterations) - at_one
    usable = np.isfinite(logged) & (slope > 0)
    if not usable.any():
        return None
    above_floor, margin = (logged - at_one + slope)[usable], rates.precision.margin(logged[usable])
    lows = np.maximum.accumulate((above_floor - margin) / slope[usable])
    highs = np.minimum.accumulate((above_floor + margin) / slope[usable])
    agreeing = int(np.sum(lows <= highs))
    low, high = float(lows[agreeing - 1]), float(highs[agreeing - 1])
    if low <= 0:  # rounded to nothing
        return None
    if low <= 1 <= high:
        return Multiplier(1, "")
    lead = "the constructor sets the logged group's rate:"
    if isinstance(layer_decay, float) and 0 < layer_decay < 1:
        powers = [n for n in range(1, _MOST_LAYERS) if low <= layer_decay**n <= high]
        if len(powers) == 1:
            statement = f"{lead} {layer_decay:g}^{powers[0]} times the base rate fits"
            return Multiplier(layer_decay ** powers[0], statement)
    first = int(iterations[usable][0])
    is_before_decay = main.within(first, main.stop).bounds()[1] >= _UNDECAYED * base_rate
    if not is_before_decay or len(logged) < 2:
        return None
    value = (low + high) / 2
    return Multiplier(value, f"{lead} {value:.4g} times the base rate fits its first values")
