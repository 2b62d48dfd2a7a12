"""Finds each label the nearest free place in a panel: clear of curves, frame and other labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from lrviz.render.figure.sheet import FAINT

# In pixels.
_CELL = 6
_MARGIN = 7
_LINE_HEIGHT = 23
_CLOSE = 26  # a label this near its point needs no leader
_TRIED = 400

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
            self.taken[self._cells_along(line.get_transform().transform(line.get_xydata()))] = True

    def pixels(self, point: Point) -> Any:
        return self.axes.transData.transform(point)

    def reserve(self, box: Bbox, *, is_text: bool = True) -> None:
        low, high = np.clip((box.get_points() - self.origin) // _CELL, 0, None).astype(int)
        cells = np.s_[low[0] : high[0] + 1, low[1] : high[1] + 1]
        self.taken[cells] = True
        self.written[cells] |= is_text

    def label(self, point: Point, lines: Sequence[dict[str, Any]], reach: float = np.inf) -> bool:
        """Writes lines of text near a point, if there is room within `reach` pixels."""
        texts = [Text(0, 0, va="baseline", figure=self.axes.figure, **line) for line in lines]
        width = max(text.get_window_extent().width for text in texts)
        box = self.place(point, width, _LINE_HEIGHT * len(texts), reach)
        if box is None:
            return False
        for row, text in enumerate(reversed(texts)):
            corner = box.x0, box.y0 + row * _LINE_HEIGHT + 5
            text.set_position(tuple(self.axes.transData.inverted().transform(corner)))
            self.axes.add_artist(text)
        return True

    def place(
        self, point: Point, width: float, height: float, reach: float = np.inf
    ) -> Bbox | None:
        """Takes the nearest free box of this size, and joins it to the point if it is far."""
        anchor = self.pixels(point)
        corners = self._free_corners(width + 2 * _MARGIN, height + 2 * _MARGIN) + _MARGIN
        size = np.array([width, height])
        nearest = np.clip(anchor, corners, corners + size)
        distance = np.hypot(*(nearest - anchor).T)
        # Among equally near places, the one most nearly centred on the point reads best.
        cost = distance + 0.08 * np.hypot(*(corners + size / 2 - anchor).T)
        order = np.argsort(cost)
        order = order[distance[order] <= reach][: _TRIED * 8 : 8]
        leaders = (self._leader(anchor, nearest[index]) for index in order)
        clear = (not self.written[self._cells_along(leader)].any() for leader in leaders)
        best = next(
            (index for index, is_clear in zip(order, clear, strict=False) if is_clear), None
        )
        if best is None:
            if reach < np.inf or not len(order):
                return None
            best = order[0]
        elif distance[best] > _CLOSE:
            leader = self._leader(anchor, nearest[best])
            self.taken[self._cells_along(leader)] = True
            x, y = self.axes.transData.inverted().transform(leader).T
            self.axes.add_line(Line2D(x, y, color=FAINT, linewidth=0.9, zorder=1.9, gid="leader"))
        box = Bbox([corners[best], corners[best] + size])
        self.reserve(box)
        return box

    def _leader(self, anchor: Any, target: Any) -> Any:
        direction = (target - anchor) / max(1.0, float(np.hypot(*(target - anchor))))
        return np.array([anchor + direction * 12, target - direction * 4])

    def _free_corners(self, width: float, height: float) -> Any:
        """The lower left corners, in pixels, of all empty boxes of this size."""
        across, up = int(np.ceil(width / _CELL)), int(np.ceil(height / _CELL))
        sums = np.pad(self.taken.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
        covered = (
            sums[across:, up:] - sums[:-across, up:] - sums[across:, :-up] + sums[:-across, :-up]
        )
        return np.argwhere(covered == 0) * _CELL + self.origin

    def _cells_along(self, path: Any) -> tuple[Any, Any]:
        path = path[np.isfinite(path).all(axis=1)]
        if not len(path):
            return np.empty(0, int), np.empty(0, int)
        travelled = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
        steps = np.linspace(0, travelled[-1], min(int(travelled[-1] / 2) + 2, 400_000))
        x, y = (
            np.clip((np.interp(steps, travelled, along) - start) // _CELL, 0, cells - 1).astype(int)
            for along, start, cells in zip(path.T, self.origin, self.taken.shape, strict=True)
        )
        return x, y
