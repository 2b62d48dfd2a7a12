"""A shape for values that no formula gives."""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lrviz.schedule.shapes import Shape


@dataclass(frozen=True)
class ValueTable(Shape):
    """One value for each iteration from `origin`."""

    origin: int
    values: array[float]
    _extremes: dict[tuple[int, int], list[int]] = field(
        default_factory=dict, repr=False, compare=False
    )

    def at(self, t: Any) -> Any:
        if isinstance(t, int):
            return self.values[t - self.origin]
        import numpy as np

        return np.frombuffer(self.values)[t - self.origin]

    def turns(self, start: int, stop: int) -> Sequence[int]:
        """List where the values from `start` to `stop - 1` are first lowest and first highest.

        There may be more turns, but key points need only these.
        """
        if (start, stop) not in self._extremes:
            part = self.values[start - self.origin : stop - self.origin]
            extremes = (value for value in (min(part), max(part)) if not math.isnan(value))
            self._extremes[start, stop] = [start + part.index(value) for value in extremes]
        return self._extremes[start, stop]
