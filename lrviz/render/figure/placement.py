"""Finds a label the nearest place where it covers nothing and can be taken for nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

# In ems, as is everything here, from the panel's lower left corner.
_CLOSE = 1.0  # a label this near its target needs no leader
_AIR = 0.15  # around a label, so that two do not read as one
_BATCH = 400
_FREE, _CURVE, _TEXT = 0, 1, 2


class Target(NamedTuple):
    """A ringed point, or the vertical line of a step."""

    x: float
    bottom: float
    top: float
    radius: float = 0

    def gap(self, corners: Any, size: Any) -> Any:
        """The distance to each of some boxes."""
        before = corners - (self.x, self.top)
        after = (self.x, self.bottom) - corners - size
        return np.hypot(*np.maximum(np.maximum(before, after), 0).T) - self.radius


class Spot(NamedTuple):
    corner: Any  # the lower left one
    size: Any
    leader: Any = None  # its two ends, if it needs one


class Room(NamedTuple):
    """A grid of what covers each cell of a panel. Taking a place gives a new one."""

    cells: Any
    cell: float

    @classmethod
    def empty(cls, width: float, height: float) -> Room:
        cell = max(0.22, max(width, height) / 500)
        cells = np.zeros((int(width / cell), int(height / cell)), dtype=np.int8)
        cells[[0, 1, -1], :] = cells[:, [0, -1]] = _CURVE
        return cls(cells, cell)

    def with_lines(self, paths: Iterable[Any]) -> Room:
        cells = self.cells.copy()
        for path in paths:
            points = _densely(path, self.cell / 2)
            # Thick enough that nothing slips through between two cells of a diagonal.
            for shift in ((-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)):
                index = self._index(points + np.multiply(shift, self.cell))
                cells[index] = np.maximum(cells[index], _CURVE)
        return self._replace(cells=cells)

    def with_spot(self, spot: Spot) -> Room:
        cells = self.with_lines([] if spot.leader is None else [spot.leader]).cells
        box = np.array([spot.corner - _AIR, spot.corner + spot.size + _AIR])
        (left, right), (bottom, top) = self._index(box)
        cells[left : right + 1, bottom : top + 1] = _TEXT
        return self._replace(cells=cells)

    def beside(
        self,
        target: Target,
        size: Any,
        rivals: Sequence[Target] = (),
        reach: float = np.inf,
        *,
        may_cross: bool = False,
    ) -> Spot | None:
        """The best place within reach that does not stand by a rival, if there is one."""
        corners = self._free_corners(size)
        corners = corners[target.gap(corners, size) <= reach]
        gap = target.gap(corners, size)
        rival_gap = np.full(len(gap), np.inf)
        for rival in rivals:
            rival_gap = np.minimum(rival_gap, rival.gap(corners, size))
        is_plain = (gap <= _CLOSE) & (rival_gap > gap + 0.3)
        is_led = (gap > _CLOSE) & (may_cross | (rival_gap > _CLOSE * 1.3))

        quarter = (target.top - target.bottom) / 4
        middle = corners + size / 2
        anchors = np.clip(
            middle, (target.x, target.bottom + quarter), (target.x, target.top - quarter)
        )
        inset = np.where(is_led[:, None], np.minimum(size / 2, 0.4), 0)  # not at the very corner
        aims = np.clip(anchors, corners + inset, corners + size - inset)
        slant = abs(aims - anchors).min(axis=1)
        off_centre = np.hypot(*(middle - (target.x, (target.bottom + target.top) / 2)).T)
        cost = gap + 0.2 * off_centre + np.where(is_led, 1.5 + 0.3 * slant, 0)
        if not target.radius:  # a step's label reads best standing on the level that it names
            cost += np.where((corners < (target.x, target.bottom)).any(axis=1), 2, 0)

        order = np.flatnonzero(is_plain | is_led)
        order = order[np.argsort(cost[order])]
        order = np.concatenate([order[: _BATCH * 2], order[_BATCH * 2 :: 7][: _BATCH * 8]])
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            met = self._met(anchors[batch], aims[batch], target.radius + 2.6 * self.cell)
            if len(clear := batch[met <= (_CURVE if may_cross else _FREE)]):
                best = clear[0]
                leader = _leader(anchors[best], aims[best], target.radius, corners[best], size)
                return Spot(corners[best], size, leader if is_led[best] else None)
        return None

    def apart(self, size: Any, near: Target, air: float) -> Spot | None:
        """A place with air around it if possible, for what belongs to no one point."""
        for margin in (air, air / 3, 0):
            if len(corners := self._free_corners(size + 2 * margin) + margin):
                return Spot(corners[near.gap(corners, size).argmin()], size)
        return None

    def _met(self, starts: Any, ends: Any, skipped: float) -> Any:
        """The worst that lies on each line, from some way along it."""
        lengths = np.maximum(np.hypot(*(ends - starts).T), skipped)
        shares = np.linspace(skipped / lengths, 1, int(lengths.max() / self.cell) + 2, axis=1)
        points = starts[:, None] + shares[..., None] * (ends - starts)[:, None]
        return self.cells[self._index(points)].max(axis=1)

    def _free_corners(self, size: Any) -> Any:
        """The lower left corners of all empty boxes of this size, with a cell to spare around."""
        across, up = np.ceil(size / self.cell).astype(int) + 2
        sums = np.pad((self.cells > _FREE).cumsum(0, np.int32).cumsum(1, np.int32), (1, 0))
        covered = (
            sums[across:, up:] - sums[:-across, up:] - sums[across:, :-up] + sums[:-across, :-up]
        )
        return (np.argwhere(covered == 0) + 1) * self.cell

    def _index(self, points: Any) -> tuple[Any, Any]:
        cells = np.clip(points / self.cell, 0, np.array(self.cells.shape) - 1).astype(int)
        return cells[..., 0], cells[..., 1]


def _leader(anchor: Any, aim: Any, radius: float, corner: Any, size: Any) -> Any:
    """From the ring to just before the label."""
    along = np.linspace(anchor, aim, 200)
    outside = np.hypot(*(along - anchor).T) > radius + 0.1
    outside &= ((along < corner - 0.15) | (along > corner + size + 0.15)).any(axis=1)
    return along[outside][[0, -1]] if outside.any() else None


def _densely(path: Any, step: float) -> Any:
    """Points along a path, no further apart than a step."""
    path = path[np.isfinite(path).all(axis=1)]
    if not len(path):
        return path
    travelled = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
    steps = np.linspace(0, travelled[-1], min(int(travelled[-1] / step) + 2, 400_000))
    return np.column_stack([np.interp(steps, travelled, along) for along in path.T])
