"""Round ticks and their labels, for the figure and for the terminal's chart."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lrviz.words import number

_UNITS = ((1e12, "T"), (1e9, "G"), (1e6, "M"))


def round_ticks(low: float, high: float, apart: float) -> list[float]:
    """The multiples of 1, 2 or 5 times a power of ten that are at least `apart` apart."""
    power = math.floor(math.log10(apart))
    digit = next(d for d in (1, 2, 5, 10) if d * 10.0**power >= apart * 0.999)
    step = digit * 10.0**power
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return [float(f"{n * digit}e{power}") for n in multiples]


def log_ticks(low: float, high: float, apart: float) -> list[float]:
    """Rates for a log axis, whose measures are given in decades."""
    digits = (1, 3) if high - low < 3.5 and apart < 0.47 else (1,)
    powers = (p for p in range(math.floor(low), math.ceil(high) + 1) if p % math.ceil(apart) == 0)
    return [float(f"{d}e{p}") for p in powers for d in digits if low <= p + math.log10(d) <= high]


def count_labels(ticks: Sequence[float], *, short: bool = False) -> list[str]:
    """All in one unit: 0.8M and 1M, never 800,000 and 1M. Short labels have thousands as k."""
    largest = max(map(abs, ticks), default=0)
    size, unit = next((pair for pair in _UNITS if largest >= pair[0]), (1, ""))
    if short and 1e4 <= largest < 1e6:
        size, unit = 1e3, "k"
    return [f"{tick / size:.7g}{unit}" if unit and tick else number(tick) for tick in ticks]
