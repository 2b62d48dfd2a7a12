"""Writes on the rate's panel: text that keeps to its point, and breaks the grid behind it."""

import math
from collections.abc import Sequence
from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D, ScaledTranslation

from lrviz.render.figure.placement import LabelTarget, Room, Spot
from lrviz.render.figure.style import Style, StyledText

SHADE_ORDER = 1.7  # over the grid and over the patches that hide it
_UNNAMED, _UNLED, _UNLABELLED = 1, 3, 10  # what a key point's label may lose, by weight
Caption = Sequence[StyledText]  # the lines of a label


class Note(NamedTuple):
    label: Caption
    spot: Spot
    target: LabelTarget


class Pen:
    """Measures in ems from the panel's lower left corner."""

    def __init__(self, axes: Axes, style: Style):
        self.axes, self.style = axes, style
        self.pixels = style.em * axes.figure.dpi / 72
        self.size = np.array(axes.bbox.size) / self.pixels

    def ems(self, points: Any) -> Any:
        return self._from_pixels(self.axes.transData.transform(points))

    def room(self) -> Room:
        """The panel with all that is in it, or in its twin."""
        twins = (ax for ax in self.axes.figure.axes if ax.bbox.bounds == self.axes.bbox.bounds)
        lines = [line for ax in {self.axes, *twins} for line in ax.lines]
        lines = [line for line in lines if line.get_linestyle() != "None"]
        paths = (line.get_transform().transform(line.get_xydata()) for line in lines)
        room = Room.empty(*self.size).with_lines(map(self._from_pixels, paths))
        for text in filter(None, (*self.axes.texts, self.axes.get_legend())):
            low, high = self._from_pixels(text.get_window_extent().get_points())
            room = room.with_spots([Spot(low, high - low)])
        return room

    def measure(self, label: Caption) -> Any:
        return np.array([max(map(self.style.length, label)), sum(map(self.style.leading, label))])

    def write(self, note: Note, align: str = "") -> None:
        (left, bottom), (width, height) = note.spot.corner, note.spot.size
        align = align or ("right" if note.target.x > left + width * 0.8 else "left")
        x = left + width * {"left": 0, "center": 0.5, "right": 1}[align]
        near, y = self._following(note.target), bottom + height
        for words in note.label:
            y -= self.style.leading(words)
            baseline = y + self.style.leading(words) * 0.24
            text = self.style.text(words, x, baseline, ha=align, transform=near, in_layout=False)
            self.axes.add_artist(text).set_gid("note")
        self.clear(note.spot, note.target)

    def clear(self, spot: Spot, target: LabelTarget) -> None:
        """Hides the grid behind a spot, and draws its leader."""
        near: dict[str, Any] = {"transform": self._following(target), "in_layout": False}
        corner, (width, height) = spot.corner - (0.25, 0.1), spot.size + np.array([0.5, 0.2])
        patch = Rectangle(corner, width, height, color=self.style.ground, linewidth=0, **near)
        self.axes.add_artist(patch).set(zorder=SHADE_ORDER - 0.1, gid="note")
        if spot.leader is not None:
            leader = Line2D(*spot.leader.T, color=self.style.grey, linewidth=self.style.em * 0.06)
            self.axes.add_artist(leader).set(zorder=SHADE_ORDER + 0.2, gid="leader", **near)

    def _from_pixels(self, pixels: Any) -> Any:
        return (pixels - self.axes.bbox.p0) / self.pixels

    def _following(self, target: LabelTarget) -> Any:
        """From ems to the display, such that a later change of layout moves text with its point."""
        point = np.array([target.x, target.bottom])
        data = self.axes.transData.inverted().transform(point * self.pixels + self.axes.bbox.p0)
        inches = Affine2D().translate(*-point).scale(self.style.em / 72)
        shift: Any = ScaledTranslation
        return inches + self.axes.figure.dpi_scale_trans + shift(*data, self.axes.transData)


def ring_notes(
    pen: Pen, rooms: Sequence[Room], forms: Sequence[tuple[LabelTarget, list[Caption]]]
) -> list[Note]:
    """A label for each ring, in the first of the ever freer rooms that serves best.

    A ring's forms get ever shorter, and the last is a bare value.
    """
    tried: list[tuple[int, list[Note]]] = []
    rings, least = [ring for ring, _ in forms], 0
    # One label may shut in the next, which another order avoids, or else a way kept free.
    for keeps_ways, room, order in product((False, True), rooms, permutations(forms)):
        notes, loss = [], 0
        for done, (ring, labels) in enumerate(order, 1):
            waiting = [other for other, _ in order[done:]] if keeps_ways else []
            note, lost = _ring_note(pen, room.with_ways_up(waiting), ring, labels, rings)
            loss += lost
            if note:
                notes.append(note)
                room = room.with_spots([note.spot])
        if loss and not tried:  # no order does better than each ring would alone
            least = sum(_ring_note(pen, rooms[-1], *form, rings)[1] for form in forms)
        tried.append((loss, notes))
        if loss <= least:
            break
    return min(tried, key=lambda pair: pair[0])[1]


def _ring_note(
    pen: Pen, room: Room, ring: LabelTarget, labels: list[Caption], rings: list[LabelTarget]
) -> tuple[Note | None, int]:
    """The note, and how much it falls short of a named value by its ring."""
    rivals = [other for other in rings if math.dist(other[:2], ring[:2]) > 1]
    # A shorter label near its point beats a longer one far from it, unless an origin is lost.
    height, named = pen.size[1], labels[:-1]
    near = height * (0.7 if pen.style.detailed else 0.4)
    for reach, choice in ((near, named), (height * 0.7, labels), (np.inf, labels)):
        for label in choice:
            if spot := room.beside(ring, pen.measure(label), rivals, reach):
                return Note(label, spot, ring), 0 if label in named else _UNNAMED
    # The curve shuts the ring in. Its name says which point is meant, where a leader would cross.
    for label in named:
        if spot := room.apart(pen.measure(label), ring, 1.5, rivals):
            return Note(label, spot, ring), _UNLED
    return None, _UNLABELLED
