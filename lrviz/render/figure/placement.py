"""Finds a label the nearest place where it covers nothing and can be taken for nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

# In ems, as is everything here, from the panel's lower left corner.
_CLOSE = 1.0  # a label this near its target needs no leader
_ASIDE = 1.3  # and this far from a point, it is not taken for that point's
_AIR = 0.15  # around a label, so that two do not read as one
_BATCH = 400
_OFFSET = 0.1  # between a ring and its leader


class LabelTarget(NamedTuple):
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
    """A grid of the covered cells of a panel. Taking a place gives a new one."""

    cells: Any
    cell: float
    points: Any  # along all of its lines, for where the grid is too coarse

    @classmethod
    def empty(cls, width: float, height: float) -> Room:
        cell = max(0.22, max(width, height) / 500)
        cells = np.zeros((int(width / cell), int(height / cell)), dtype=bool)
        cells[[0, 1, -1], :] = cells[:, [0, -1]] = True
        return cls(cells, cell, np.empty((0, 2)))

    def with_lines(self, paths: Iterable[Any]) -> Room:
        points = np.concatenate([self.points, *(_densely(path, self.cell / 2) for path in paths)])
        cells, added = self.cells.copy(), points[len(self.points) :]
        # Thick enough that nothing slips through between two cells of a diagonal.
        for shift in ((-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)):
            cells[self._index(added + np.multiply(shift, self.cell))] = True
        return Room(cells, self.cell, points)

    def with_spots(self, spots: Sequence[Spot]) -> Room:
        room = self.with_lines(spot.leader for spot in spots if spot.leader is not None)
        for spot in spots:
            room._under(spot, _AIR)[:] = True
        return room

    def with_ways_up(self, rings: Iterable[LabelTarget]) -> Room:
        """Keeps a way to the top for the leader of each ring."""
        top = self.cells.shape[1] * self.cell
        return self.with_lines(np.array([ring[:2], (ring.x, top)]) for ring in rings)

    def is_free(self, spot: Spot) -> bool:
        return not self._under(spot, -self.cell).any()

    def beside(
        self, target: LabelTarget, size: Any, rivals: Sequence[LabelTarget], reach: float
    ) -> Spot | None:
        """The best place within reach that stands by no rival, and whose leader crosses nothing."""
        corners = self._free_corners(size)
        corners = corners[target.gap(corners, size) <= reach]
        gap, rival_gap = target.gap(corners, size), _least_gap(rivals, corners, size)
        is_plain = (gap <= _CLOSE) & (rival_gap > gap + 0.3)
        is_led = (gap > _CLOSE) & (rival_gap > _ASIDE)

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
            if len(clear := batch[self._clear_ways(target, anchors[batch], aims[batch])]):
                best = clear[0]
                leader = _leader(anchors[best], aims[best], target.radius, corners[best], size)
                return Spot(corners[best], size, leader if is_led[best] else None)
        return None

    def apart(
        self, size: Any, near: LabelTarget, air: float, rivals: Sequence[LabelTarget] = ()
    ) -> Spot | None:
        """A place with air around it if possible, for what has no leader."""
        for margin in (air, air / 3, 0):
            corners = self._free_corners(size + 2 * margin) + margin
            if len(corners := corners[_least_gap(rivals, corners, size) > _ASIDE]):
                return Spot(corners[near.gap(corners, size).argmin()], size)
        return None

    def _clear_ways(self, target: LabelTarget, starts: Any, ends: Any) -> Any:
        """The indices of the lines from the target on which nothing lies."""
        lengths = np.hypot(*(ends - starts).T)
        directions = (ends - starts) / lengths[:, None]
        # The target's own curve covers the cells around it, so there the lines' points decide.
        x, y = (self.points[target.gap(self.points, 0) < 4 * self.cell] - starts[:, None]).T
        cos, sin = directions.T
        ahead, aside = x * cos + y * sin, abs(x * sin - y * cos)
        is_met = (ahead > target.radius + _OFFSET) & (ahead < lengths) & (aside < self.cell * 0.6)

        clear, distance = np.flatnonzero(~is_met.any(axis=0)), target.radius + 2.6 * self.cell
        while len(clear) and distance < lengths[clear].max():
            at = starts[clear] + directions[clear] * np.minimum(distance, lengths[clear, None])
            clear, distance = clear[~self.cells[self._index(at)]], distance + self.cell
        return clear

    def _free_corners(self, size: Any) -> Any:
        """The lower left corners of all empty boxes of this size, with a cell to spare around."""
        across, up = np.ceil(size / self.cell).astype(int) + 2
        sums = np.pad(self.cells.cumsum(0, np.int32).cumsum(1, np.int32), (1, 0))
        covered = (
            sums[across:, up:] - sums[:-across, up:] - sums[across:, :-up] + sums[:-across, :-up]
        )
        return (np.argwhere(covered == 0) + 1) * self.cell

    def _under(self, spot: Spot, air: float) -> Any:
        box = np.array([spot.corner - air, spot.corner + spot.size + air])
        (left, right), (bottom, top) = self._index(box)
        return self.cells[left : right + 1, bottom : top + 1]

    def _index(self, points: Any) -> tuple[Any, Any]:
        cells = np.clip(points / self.cell, 0, np.array(self.cells.shape) - 1).astype(int)
        return cells[..., 0], cells[..., 1]


def _least_gap(targets: Sequence[LabelTarget], corners: Any, size: Any) -> Any:
    gaps = [target.gap(corners, size) for target in targets]
    return np.min([np.full(len(corners), np.inf), *gaps], axis=0)


def _leader(anchor: Any, aim: Any, radius: float, corner: Any, size: Any) -> Any:
    """From the ring to just before the label."""
    along = np.linspace(anchor, aim, 200)
    outside = np.hypot(*(along - anchor).T) > radius + _OFFSET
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
