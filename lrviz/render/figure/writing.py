"""Writes labels on the rate's panel. A label keeps to its point, and hides the grid behind it."""

import math
from collections.abc import Sequence
from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D, ScaledTranslation

from lrviz.render.figure.placement import FreeSpace, LabelBox, LabelTarget
from lrviz.render.figure.style import POINTS_PER_INCH, Style, StyledText

SHADE_ZORDER = 1.7  # over the grid and over the patches that hide it

# The penalties for what a key point's label may have to go without.
_PENALTY_NO_NAME = 1
_PENALTY_NO_LEADER = 3
_PENALTY_NO_LABEL = 10

Caption = Sequence[StyledText]  # the lines of a label


class PlacedLabel(NamedTuple):
    """A label's lines, where they stand, and what they name."""

    caption: Caption
    box: LabelBox
    target: LabelTarget


class RingToLabel(NamedTuple):
    """The ring around a key point, and what its label may say."""

    target: LabelTarget
    captions: list[Caption]  # from the fullest to the shortest, which is the value without a name


class _RatedLabels(NamedTuple):
    labels: list[PlacedLabel]
    penalty: int  # 0 if each ring has a label with its name, next to it or on a leader


class LabelWriter:
    """Measures and writes labels on one panel, in ems from its lower left corner."""

    def __init__(self, axes: Axes, style: Style):
        self.axes = axes
        self.style = style
        self.pixels_per_em = style.em * axes.figure.dpi / POINTS_PER_INCH
        self.panel_size = np.array(axes.bbox.size) / self.pixels_per_em
        self.panel_width, self.panel_height = self.panel_size

    def data_to_ems(self, points: Any) -> Any:
        """Convert (x, y) points from data coordinates to ems from the panel's lower left corner."""
        return self._pixels_to_ems(self.axes.transData.transform(points))

    def find_free_space(self) -> FreeSpace:
        """Map the panel, with its texts, its legend and its own and its twins' lines covered."""
        twins = [ax for ax in self.axes.figure.axes if ax.bbox.bounds == self.axes.bbox.bounds]
        paths = []
        for axes in {self.axes, *twins}:
            for line in axes.lines:
                if line.get_linestyle() != "None":
                    pixels = line.get_transform().transform(line.get_xydata())
                    paths.append(self._pixels_to_ems(pixels))
        space = FreeSpace.of_empty_panel(self.panel_width, self.panel_height).with_lines(paths)
        for artist in filter(None, (*self.axes.texts, self.axes.get_legend())):
            lower_left, upper_right = self._pixels_to_ems(artist.get_window_extent().get_points())
            space = space.with_boxes([LabelBox(lower_left, upper_right - lower_left)])
        return space

    def measure(self, caption: Caption) -> Any:
        """Return the width and the height of a label's lines, in ems, as an array."""
        width = max(map(self.style.measure_width, caption))
        height = sum(map(self.style.measure_line_height, caption))
        return np.array([width, height])

    def write(self, label: PlacedLabel, align: str = "") -> None:
        """Draw a label, with its background and its leader.

        `align` is "left", "center" or "right". By default the lines align towards the target.
        """
        left, bottom = label.box.corner
        width, height = label.box.size
        if not align:
            align = "right" if label.target.x > left + width * 0.8 else "left"
        x = left + width * {"left": 0, "center": 0.5, "right": 1}[align]
        y = bottom + height
        transform = self._make_transform(label.target)
        for line in label.caption:
            line_height = self.style.measure_line_height(line)
            y -= line_height
            baseline = y + line_height * 0.24  # leaves room for descenders
            text = self.style.make_text(line, x, baseline, align)
            text.set(transform=transform, in_layout=False, gid="note")
            self.axes.add_artist(text)
        self.draw_background_and_leader(label.box, label.target)

    def draw_background_and_leader(self, box: LabelBox, target: LabelTarget) -> None:
        """Hide the grid behind a box, and draw the box's line to its target if it has one."""
        transform = self._make_transform(target)
        padding = np.array([0.25, 0.1])
        width, height = box.size + 2 * padding
        colours = self.style.colours
        patch = Rectangle(box.corner - padding, width, height, color=colours.panel, linewidth=0)
        patch.set(transform=transform, in_layout=False, zorder=SHADE_ZORDER - 0.1, gid="note")
        self.axes.add_artist(patch)
        if box.leader is not None:
            x, y = box.leader.T
            line = Line2D(x, y, color=colours.muted, linewidth=self.style.em * 0.06)
            line.set(transform=transform, in_layout=False, zorder=SHADE_ZORDER + 0.2, gid="leader")
            self.axes.add_artist(line)

    def _pixels_to_ems(self, pixels: Any) -> Any:
        """Convert points from the display's pixels to ems from the panel's lower left corner."""
        return (pixels - self.axes.bbox.p0) / self.pixels_per_em

    def _make_transform(self, target: LabelTarget) -> Any:
        """Make a transform from ems to the display that is anchored at the target.

        If the layout changes later, what is drawn with it moves with the target's data point.
        """
        anchor_ems = np.array(target.point)
        anchor_pixels = anchor_ems * self.pixels_per_em + self.axes.bbox.p0
        data_x, data_y = self.axes.transData.inverted().transform(anchor_pixels)
        to_inches = Affine2D().translate(*-anchor_ems).scale(self.style.em / POINTS_PER_INCH)
        to_anchor = ScaledTranslation(data_x, data_y, self.axes.transData)  # type: ignore[arg-type]
        return to_inches + self.axes.figure.dpi_scale_trans + to_anchor


def place_ring_labels(
    writer: LabelWriter, spaces: Sequence[FreeSpace], rings: Sequence[RingToLabel]
) -> list[PlacedLabel]:
    """Find the best arrangement of a label for each ring. A ring with no place gets none.

    `spaces` are maps of the panel, from the preferred one to the freest. One label may shut in
    the next ring, so every order is tried, and then every order with room kept for the leaders.
    """
    targets = [ring.target for ring in rings]
    attempts: list[_RatedLabels] = []
    lowest_possible = 0
    for reserves_leaders, space, order in product((False, True), spaces, permutations(rings)):
        attempt = _place_in_order(writer, space, order, targets, reserves_leaders=reserves_leaders)
        if attempt.penalty and not attempts:
            # No order does better than each ring would alone.
            alone = [_place_ring_label(writer, spaces[-1], ring, targets) for ring in rings]
            lowest_possible = sum(placed.penalty for placed in alone)
        attempts.append(attempt)
        if attempt.penalty <= lowest_possible:
            break
    return min(attempts, key=lambda attempt: attempt.penalty).labels


def _place_in_order(
    writer: LabelWriter,
    space: FreeSpace,
    rings: Sequence[RingToLabel],
    all_targets: Sequence[LabelTarget],
    *,
    reserves_leaders: bool,
) -> _RatedLabels:
    """Place each ring's label in the space that the earlier ones leave, and add up the penalties.

    With `reserves_leaders`, a label also keeps off the line above each ring that is still to come.
    """
    labels: list[PlacedLabel] = []
    penalty = 0
    for index, ring in enumerate(rings):
        waiting = [later.target for later in rings[index + 1 :]] if reserves_leaders else []
        placed = _place_ring_label(writer, space.with_leaders_reserved(waiting), ring, all_targets)
        penalty += placed.penalty
        for label in placed.labels:
            labels.append(label)
            space = space.with_boxes([label.box])
    return _RatedLabels(labels, penalty)


def _place_ring_label(
    writer: LabelWriter, space: FreeSpace, ring: RingToLabel, all_targets: Sequence[LabelTarget]
) -> _RatedLabels:
    """Return one ring's label, or no label, with a penalty for what it had to go without."""
    target = ring.target
    rivals = [other for other in all_targets if math.dist(other.point, target.point) > 1]
    named_captions = ring.captions[:-1]
    far = writer.panel_height * 0.7
    # A shorter label near its point beats a longer one far from it, unless an origin is lost.
    near = far if writer.style.is_detailed else writer.panel_height * 0.4
    searches = ((near, named_captions), (far, ring.captions), (np.inf, ring.captions))
    for max_gap, captions in searches:
        for caption in captions:
            if box := space.place_beside(target, writer.measure(caption), rivals, max_gap):
                penalty = 0 if caption in named_captions else _PENALTY_NO_NAME
                return _RatedLabels([PlacedLabel(caption, box, target)], penalty)
    # The curve shuts the ring in. Its name says which point is meant, where a leader would cross.
    for caption in named_captions:
        size = writer.measure(caption)
        if box := space.place_without_leader(target, size, margin=1.5, rivals=rivals):
            return _RatedLabels([PlacedLabel(caption, box, target)], _PENALTY_NO_LEADER)
    return _RatedLabels([], _PENALTY_NO_LABEL)
