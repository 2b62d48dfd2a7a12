"""Finds each label the nearest free place in a panel: clear of curves, frame and other labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from lrviz.render.figure.style import GREY

# In pixels, at the figure's 100 dpi.
_CELL = 4
_MARGIN = 5
_LINE_HEIGHT = 14.7
_CLOSE = 21  # a label this near its point needs no leader
_TRIED = 1500

Point = tuple[float, float]


class Placer:
    """Keeps a grid of the panel's cells that something covers."""

    def __init__(self, axes: Axes):
        self.axes = axes
        self.origin = np.array([axes.bbox.x0, axes.bbox.y0])
        shape = int(axes.bbox.width // _CELL), int(axes.bbox.height // _CELL)
        self.taken = np.zeros(shape, dtype=bool)
        self.written = np.zeros(shape, dtype=bool)  # leaders may cross a curve, but not text
        self.taken[[0, -1], :] = self.taken[:, [0, -1]] = True
        for line in axes.lines:
            path = line.get_transform().transform(line.get_xydata())
            self.taken[self._cells(_densely(path))] = True

    def pixels(self, point: Point) -> Any:
        return self.axes.transData.transform(point)

    def reserve(self, box: Bbox, *, is_text: bool = True) -> None:
        cells = self._slice(box)
        self.taken[cells] = True
        self.written[cells] |= is_text

    @contextmanager
    def keeping_clear(self, box: Bbox) -> Iterator[None]:
        """Keeps labels out of a box for a while, to leave room for a later one."""
        cells = self._slice(box)
        before = self.taken[cells].copy()
        self.taken[cells] = True
        yield
        self.taken[cells] = before

    def label(
        self, target: Sequence[Point], lines: Sequence[dict[str, Any]], reach: float = np.inf
    ) -> None:
        """Writes lines of text near a target, if there is room within `reach` pixels."""
        texts = [Text(0, 0, va="baseline", figure=self.axes.figure, **line) for line in lines]
        # Text is a little wider at some other resolutions.
        width = max(text.get_window_extent().width for text in texts) * 1.04
        box = self.place(target, width, _LINE_HEIGHT * len(texts), reach)
        if box is None:
            return
        leans_right = self.pixels(target[0])[0] > box.x0 + box.width * 0.8
        for row, text in enumerate(reversed(texts)):
            text.set_horizontalalignment("right" if leans_right else "left")
            corner = box.x1 if leans_right else box.x0, box.y0 + row * _LINE_HEIGHT + 3.5
            text.set_position(tuple(self.axes.transData.inverted().transform(corner)))
            self.axes.add_artist(text)

    def place(
        self, target: Sequence[Point], width: float, height: float, reach: float = np.inf
    ) -> Bbox | None:
        """Takes the free box nearest to a point or a vertical step; a far one gets a leader."""
        ends = self.axes.transData.transform(target)
        corners = self._free_corners(width + 2 * _MARGIN, height + 2 * _MARGIN) + _MARGIN
        size = np.array([width, height])
        anchor = np.clip(corners + size / 2, ends.min(axis=0), ends.max(axis=0))
        nearest = np.clip(anchor, corners, corners + size)
        distance = np.hypot(*(nearest - anchor).T)
        # Among equally near places, the one most nearly centred on the target reads best.
        cost = distance + 0.2 * np.hypot(*(corners + size / 2 - ends.mean(axis=0)).T)
        if len(target) > 1:  # after a step come more steps, and their labels
            cost += 8 * (corners[:, 0] > ends[0, 0])
        near = np.flatnonzero(distance <= reach)
        near = near[np.argsort(cost[near])[:_TRIED]]
        if not len(near):
            return None
        leaders = _leaders(anchor[near], nearest[near])
        cells = self._cells(leaders)
        is_far = distance[near] > _CLOSE
        crossings = self.written[cells].any(axis=1) * 1e4 + self.taken[cells].mean(axis=1) * 400
        choice = np.argmin(cost[near] + is_far * crossings)
        best = near[choice]
        if is_far[choice] and self.written[cells][choice].any():
            if reach < np.inf:
                return None
        elif is_far[choice]:
            leader = leaders[choice, [0, -1]]
            self.taken[self._cells(_densely(leader))] = True
            x, y = self.axes.transData.inverted().transform(leader).T
            self.axes.add_line(Line2D(x, y, color=GREY, linewidth=0.6, zorder=1.9, gid="leader"))
        box = Bbox([corners[best], corners[best] + size])
        self.reserve(box)
        return box

    def _free_corners(self, width: float, height: float) -> Any:
        """The lower left corners, in pixels, of all empty boxes of this size."""
        across, up = int(np.ceil(width / _CELL)), int(np.ceil(height / _CELL))
        sums = np.pad(self.taken.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
        covered = (
            sums[across:, up:] - sums[:-across, up:] - sums[across:, :-up] + sums[:-across, :-up]
        )
        return np.argwhere(covered == 0) * _CELL + self.origin

    def _slice(self, box: Bbox) -> tuple[slice, slice]:
        low, high = np.clip((box.get_points() - self.origin) // _CELL, 0, None).astype(int)
        return slice(low[0], high[0] + 1), slice(low[1], high[1] + 1)

    def _cells(self, pixels: Any) -> tuple[Any, Any]:
        last = np.array(self.taken.shape) - 1
        cells = np.clip((pixels - self.origin) / _CELL, 0, last).astype(int)
        return cells[..., 0], cells[..., 1]


def _leaders(anchor: Any, targets: Any) -> Any:
    """Points along the line to each target, from outside the ring around the anchor."""
    offsets = targets - anchor
    lengths = np.maximum(np.hypot(*offsets.T), 1)
    shares = np.linspace(9.5 / lengths, 1 - 2 / lengths, 24, axis=1)
    return anchor[:, None] + shares[..., None] * offsets[:, None]


def _densely(path: Any) -> Any:
    """A point for every pixel along a path."""
    path = path[np.isfinite(path).all(axis=1)]
    if not len(path):
        return path
    travelled = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
    steps = np.linspace(0, travelled[-1], min(int(travelled[-1]) + 2, 400_000))
    return np.column_stack([np.interp(steps, travelled, along) for along in path.T])
