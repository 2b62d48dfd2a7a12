"""Finds a label the nearest place where it covers nothing and can be taken for nothing else.

All lengths are in ems from the panel's lower left corner. A point or a size is a numpy array
(x, y), and several of them are the rows of one array. A leader is the thin line from a label to
what it names.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

_MAX_GAP_WITHOUT_LEADER = 1.0
_MIN_GAP_TO_RIVAL = 1.3  # a label this far from another point is not taken for that point's
_LABEL_PADDING = 0.15  # so that two labels do not read as one
_GAP_BEFORE_LEADER = 0.1  # between a ring and its leader
_CANDIDATES_PER_BATCH = 400
_MAX_POINTS_PER_PATH = 400_000


class LabelTarget(NamedTuple):
    """What a label names: a point with a ring around it, or the vertical line of a step."""

    x: float
    bottom: float
    top: float  # equals `bottom` for a point
    radius: float = 0  # of the ring; 0 for a step

    @property
    def point(self) -> tuple[float, float]:
        """The centre of a ring, or the lower end of a step."""
        return self.x, self.bottom

    def measure_gaps(self, corners: Any, size: Any) -> Any:
        """Return the distance to each of the boxes of one size with these lower left corners."""
        # In x and in y: how far each box starts beyond the target, or ends before it.
        beyond = corners - (self.x, self.top)
        before = (self.x, self.bottom) - corners - size
        gap_x, gap_y = np.maximum(np.maximum(beyond, before), 0).T
        return np.hypot(gap_x, gap_y) - self.radius


class LabelBox(NamedTuple):
    """The place of a label on a panel."""

    corner: Any  # the lower left one
    size: Any
    leader: Any = None  # its two ends, if it needs one


class FreeSpace(NamedTuple):
    """Which parts of a panel are still free for labels. Covering a part gives a new copy."""

    is_covered: Any  # a grid of booleans, indexed by [column, row]
    cell_size: float
    line_points: Any  # along all lines on the panel, for where the grid is too coarse

    @classmethod
    def of_empty_panel(cls, width: float, height: float) -> FreeSpace:
        """Make the grid for a panel of this size in ems, with only its frame covered."""
        cell_size = max(0.22, max(width, height) / 500)  # at most 500 cells to a side
        is_covered = np.zeros((int(width / cell_size), int(height / cell_size)), dtype=bool)
        is_covered[[0, 1, -1], :] = True
        is_covered[:, [0, -1]] = True
        return cls(is_covered, cell_size, line_points=np.empty((0, 2)))

    def with_lines(self, paths: Iterable[Any]) -> FreeSpace:
        """Copy the space, with the cells under these lines covered. Each is an array of points."""
        dense_paths = [_resample_path(path, self.cell_size / 2) for path in paths]
        line_points = np.concatenate([self.line_points, *dense_paths])
        new_points = line_points[len(self.line_points) :]
        is_covered = self.is_covered.copy()
        # Cover the cells around each point too, or a diagonal line would have gaps.
        for shift in ((-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)):
            is_covered[self._locate_cells(new_points + np.multiply(shift, self.cell_size))] = True
        return FreeSpace(is_covered, self.cell_size, line_points)

    def with_boxes(self, boxes: Sequence[LabelBox]) -> FreeSpace:
        """Copy the space, with the cells under these labels and their leaders covered."""
        space = self.with_lines(box.leader for box in boxes if box.leader is not None)
        for box in boxes:
            space._view_cells_under(box, _LABEL_PADDING)[:] = True
        return space

    def with_leaders_reserved(self, rings: Iterable[LabelTarget]) -> FreeSpace:
        """Copy the space, with a line from each ring up to the top kept for the ring's leader."""
        _, row_count = self.is_covered.shape
        top = row_count * self.cell_size
        return self.with_lines(np.array([ring.point, (ring.x, top)]) for ring in rings)

    def is_free(self, box: LabelBox) -> bool:
        """Tell whether nothing covers the box, apart from the cells along its edge."""
        return not self._view_cells_under(box, padding=-self.cell_size).any()

    def place_beside(
        self, target: LabelTarget, size: Any, rivals: Sequence[LabelTarget], max_gap: float
    ) -> LabelBox | None:
        """Find the best place for a label of this size within `max_gap` ems of its target.

        The label keeps away from `rivals`, the other things that it could be taken to name, and
        its leader crosses nothing. Return None if there is no such place.
        """
        corners = self._find_free_corners(size)
        corners = corners[target.measure_gaps(corners, size) <= max_gap]
        gaps = target.measure_gaps(corners, size)
        rival_gaps = _measure_nearest_gaps(rivals, corners, size)
        is_adjacent = (gaps <= _MAX_GAP_WITHOUT_LEADER) & (rival_gaps > gaps + 0.3)
        has_leader = (gaps > _MAX_GAP_WITHOUT_LEADER) & (rival_gaps > _MIN_GAP_TO_RIVAL)

        starts, ends = _aim_leaders(target, corners, size, has_leader)
        slants = abs(ends - starts).min(axis=1)  # 0 for a horizontal or vertical leader
        leader_costs = np.where(has_leader, 1.5 + 0.3 * slants, 0)
        costs = _rate_places(target, corners, size, gaps, leader_costs)

        candidates = _rank_candidates(np.flatnonzero(is_adjacent | has_leader), costs)
        for first in range(0, len(candidates), _CANDIDATES_PER_BATCH):
            batch = candidates[first : first + _CANDIDATES_PER_BATCH]
            reachable = batch[self._find_clear_leaders(target, starts[batch], ends[batch])]
            if not len(reachable):
                continue
            best = reachable[0]
            box = LabelBox(corners[best], size)
            if has_leader[best]:
                return box._replace(leader=_trim_leader(starts[best], ends[best], target, box))
            return box
        return None

    def place_without_leader(
        self, target: LabelTarget, size: Any, margin: float, rivals: Sequence[LabelTarget] = ()
    ) -> LabelBox | None:
        """Find the free box of this size that is nearest to the target, or None if there is none.

        It has `margin` ems free around it if possible, and is never close to one of `rivals`.
        """
        for tried_margin in (margin, margin / 3, 0):
            corners = self._find_free_corners(size + 2 * tried_margin) + tried_margin
            corners = corners[_measure_nearest_gaps(rivals, corners, size) > _MIN_GAP_TO_RIVAL]
            if len(corners):
                nearest = target.measure_gaps(corners, size).argmin()
                return LabelBox(corners[nearest], size)
        return None

    def _find_clear_leaders(self, target: LabelTarget, starts: Any, ends: Any) -> Any:
        """Return the indices of the leaders that cross nothing. Each starts at the target."""
        lengths = np.hypot(*(ends - starts).T)
        directions = (ends - starts) / lengths[:, None]

        # The target's own curve covers the cells around it, so there the lines' points decide.
        is_nearby = target.measure_gaps(self.line_points, 0) < 4 * self.cell_size
        x, y = (self.line_points[is_nearby] - starts[:, None]).T
        cos, sin = directions.T
        along_leader = x * cos + y * sin
        across_leader = abs(x * sin - y * cos)
        is_hit = along_leader > target.radius + _GAP_BEFORE_LEADER
        is_hit &= along_leader < lengths
        is_hit &= across_leader < self.cell_size * 0.6
        clear = np.flatnonzero(~is_hit.any(axis=0))

        # Further out, walk along all leaders a cell at a time, and drop each that meets something.
        distance = target.radius + 2.6 * self.cell_size
        while len(clear) and distance < lengths[clear].max():
            tips = starts[clear] + directions[clear] * np.minimum(distance, lengths[clear, None])
            clear = clear[~self.is_covered[self._locate_cells(tips)]]
            distance += self.cell_size
        return clear

    def _find_free_corners(self, size: Any) -> Any:
        """Return the lower left corners of all free boxes of this size, with a cell to spare."""
        columns, rows = np.ceil(size / self.cell_size).astype(int) + 2
        # A summed-area table gives the number of covered cells in every box at once.
        sums = np.pad(self.is_covered.cumsum(0, np.int32).cumsum(1, np.int32), (1, 0))
        covered_counts = (
            sums[columns:, rows:]
            - sums[:-columns, rows:]
            - sums[columns:, :-rows]
            + sums[:-columns, :-rows]
        )
        return (np.argwhere(covered_counts == 0) + 1) * self.cell_size

    def _view_cells_under(self, box: LabelBox, padding: float) -> Any:
        """Return a writable view of the grid's cells under a box that is grown by `padding`."""
        corners = np.array([box.corner - padding, box.corner + box.size + padding])
        (left, right), (bottom, top) = self._locate_cells(corners)
        return self.is_covered[left : right + 1, bottom : top + 1]

    def _locate_cells(self, points: Any) -> tuple[Any, Any]:
        """Return the columns and the rows of the cells that are nearest to these points."""
        last_cell = np.array(self.is_covered.shape) - 1
        cells = np.clip(points / self.cell_size, 0, last_cell).astype(int)
        return cells[..., 0], cells[..., 1]


def _aim_leaders(target: LabelTarget, corners: Any, size: Any, has_leader: Any) -> tuple[Any, Any]:
    """Return the starts and the ends of the lines from the target to each box.

    The boxes have one size and these lower left corners. A line starts in the middle half of a
    step. Where it will be drawn, as `has_leader` says, it does not end at the box's very corner.
    """
    quarter = (target.top - target.bottom) / 4
    centres = corners + size / 2
    starts = np.clip(centres, (target.x, target.bottom + quarter), (target.x, target.top - quarter))
    inset = np.where(has_leader[:, None], np.minimum(size / 2, 0.4), 0)
    ends = np.clip(starts, corners + inset, corners + size - inset)
    return starts, ends


def _rate_places(target: LabelTarget, corners: Any, size: Any, gaps: Any, leader_costs: Any) -> Any:
    """Return a cost for each box of this size at these lower left corners. The lowest is best.

    It adds up the box's gap to the target, how far it is off centre, and the cost of its leader.
    """
    target_centre = (target.x, (target.bottom + target.top) / 2)
    off_centre = np.hypot(*(corners + size / 2 - target_centre).T)
    costs = gaps + 0.2 * off_centre + leader_costs
    if not target.radius:  # a step's label reads best standing on the level that it names
        is_left_or_below = (corners < target.point).any(axis=1)
        costs += np.where(is_left_or_below, 2, 0)
    return costs


def _rank_candidates(indices: Any, costs: Any) -> Any:
    """Sort indices by their cost. Beyond the best, keep only a sample, to bound the search."""
    ranked = indices[np.argsort(costs[indices])]
    best_count = _CANDIDATES_PER_BATCH * 2
    every_seventh = ranked[best_count::7]
    return np.concatenate([ranked[:best_count], every_seventh[: _CANDIDATES_PER_BATCH * 8]])


def _measure_nearest_gaps(targets: Sequence[LabelTarget], corners: Any, size: Any) -> Any:
    """Return each box's distance to the nearest of the targets, which is infinite for none."""
    gaps = [target.measure_gaps(corners, size) for target in targets]
    return np.min([np.full(len(corners), np.inf), *gaps], axis=0)


def _trim_leader(start: Any, end: Any, target: LabelTarget, box: LabelBox) -> Any:
    """Return the two ends of the part of a line between the target's ring and the label's box.

    Return None if nothing is left between them.
    """
    points = np.linspace(start, end, 200)
    is_outside_ring = np.hypot(*(points - start).T) > target.radius + _GAP_BEFORE_LEADER
    is_before_box = points < box.corner - _LABEL_PADDING
    is_beyond_box = points > box.corner + box.size + _LABEL_PADDING
    visible = points[is_outside_ring & (is_before_box | is_beyond_box).any(axis=1)]
    return visible[[0, -1]] if len(visible) else None


def _resample_path(path: Any, max_step: float) -> Any:
    """Return evenly spaced points along a path of (x, y) rows, skipping those that are NaN."""
    path = path[np.isfinite(path).all(axis=1)]
    if not len(path):
        return path
    segment_lengths = np.hypot(*np.diff(path, axis=0).T)
    travelled = np.concatenate([[0], segment_lengths.cumsum()])
    count = min(int(travelled[-1] / max_step) + 2, _MAX_POINTS_PER_PATH)
    distances = np.linspace(0, travelled[-1], count)
    return np.column_stack([np.interp(distances, travelled, values) for values in path.T])
