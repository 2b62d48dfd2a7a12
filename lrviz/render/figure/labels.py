"""What is said on the panel of one run: its stages, its key points and the drops of its rate."""

from collections.abc import Sequence
from itertools import cycle, pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from lrviz.render.figure.axes import AxisLayout
from lrviz.render.figure.page import style_axes
from lrviz.render.figure.panels import Panels
from lrviz.render.figure.placement import FreeSpace, LabelBox, LabelTarget
from lrviz.render.figure.style import RED, StyledText
from lrviz.render.figure.writing import (
    SHADE_ZORDER,
    Caption,
    LabelWriter,
    PlacedLabel,
    RingToLabel,
    place_ring_labels,
)
from lrviz.render.outline import sample_outline
from lrviz.schedule import OVERRUN, WARM_UP, KeyPoint, Schedule, Stage
from lrviz.words import format_count, format_number, format_rate, make_printable, shorten

_SHADES = ("#1f5fbf", "#8b97a8")
_SPECIAL_SHADES = {WARM_UP: "#f5a524", OVERRUN: RED}
_MAX_SHADED_STAGES = 40
_MAX_LABELLED_DROPS = 12
_MAX_FULLY_LABELLED_DROPS = 5
_MIN_HEIGHT_FOR_TITLES_EMS = 9
_CLOSE_UP_BELOW_SHARE = 0.015  # a first stage below this share of the axis gets a close-up
_CLOSE_UP_SIZE_EMS = np.array([16.5, 8.5])
_CLOSE_UP_FONT_EMS = 0.8


def annotate(panels: Panels, axes: Axes, schedule: Schedule, first_launch: Schedule | None) -> None:
    """Shade and name a schedule's stages, and label its key points and drops, on the rate's axes.

    `first_launch` is what a resumed run trained before. It is drawn too, but gets no labels.
    """
    stages = schedule.lr.stages() if panels.is_own_figure else []
    if len(stages) > _MAX_SHADED_STAGES:
        stages = stages[:1]
    _shade_stages(panels, schedule, stages)
    key_iterations = [point.iteration for point in dict.fromkeys(schedule.key_points().values())]
    ring_radius = 0.55 if panels.style.is_detailed else 0.36
    panels.circle_rates(schedule, key_iterations, ring_radius)
    # Only now is the panel mapped, since a caller's legend moves aside for the bands and rings.
    labeller = _Labeller(panels, axes, schedule, ring_radius)

    # The stages' titles are written last, since they give way to a key point with no other place.
    titles = {stage: title for stage in stages if (title := labeller.place_stage_title(stage))}
    title_boxes = [title.box for title in titles.values()]
    unlabelled_drops = labeller.label_key_points_and_drops(title_boxes, first_launch)
    titles = {stage: title for stage, title in titles.items() if labeller.space.is_free(title.box)}
    labeller.write(list(titles.values()), align="center")
    if not panels.style.is_detailed:
        return

    drops = set(schedule.lr.drops())
    for stage in stages:
        if stage not in titles and stage.start not in drops:  # a drop's label explains its stage
            labeller.label_narrow_stage(stage)
    if unlabelled_drops:
        labeller.write_list_of_drops(unlabelled_drops)


def _shade_stages(panels: Panels, schedule: Schedule, stages: list[Stage]) -> None:
    """Draw a pale band behind each stage on every panel, in alternating colours."""
    for stage, usual_shade in zip(stages, cycle(_SHADES)):
        left = panels.time.locate(schedule, stage.start)
        right = panels.time.locate(schedule, stage.stop)
        colour = _SPECIAL_SHADES.get(stage.name, usual_shade)
        for axes in panels.by_column.values():
            band = Rectangle((left, 0), right - left, 1, color=colour, alpha=0.08, linewidth=0)
            band.set(transform=axes.get_xaxis_transform(), zorder=SHADE_ZORDER)
            axes.add_artist(band)


class _Labeller:
    """Labels one schedule. `space` tracks what is still free on the panel as labels are added."""

    def __init__(self, panels: Panels, axes: Axes, schedule: Schedule, ring_radius: float):
        self.panels = panels
        self.axes = axes
        self.schedule = schedule
        self.ring_radius = ring_radius
        self.style = panels.style
        self.colours = panels.style.colours
        self.writer = LabelWriter(axes, panels.style)
        self.space = self.writer.find_free_space()

    def write(self, labels: Sequence[PlacedLabel], align: str = "") -> None:
        """Draw the labels, and mark their places as taken. By default each faces its target."""
        for label in labels:
            self.writer.write(label, align)
        self.space = self.space.with_boxes([label.box for label in labels])

    def place_stage_title(self, stage: Stage) -> PlacedLabel | None:
        """Place a stage's name at the top of its band. Return None if it does not fit there."""
        caption = [self._style_stage_name(stage.name)]
        size = self.writer.measure(caption)
        width, height = size
        left, right = self._locate_stage(stage)
        if width + 0.3 >= right - left or self.writer.panel_height <= _MIN_HEIGHT_FOR_TITLES_EMS:
            return None
        top = self.writer.panel_height - (0.5 if self.style.is_detailed else 0.25)
        box = LabelBox(np.array([(left + right - width) / 2, top - height]), size)
        return PlacedLabel(caption, box, LabelTarget(left, top, top))

    def label_key_points_and_drops(
        self, title_boxes: list[LabelBox], first_launch: Schedule | None
    ) -> list[int]:
        """Label the key points, and either all drops of the rate or none.

        The labels avoid `title_boxes` where they can, and keep away from the drops of
        `first_launch`. Return the iterations of the drops if they got no labels.
        """
        names_by_point: dict[KeyPoint, list[str]] = {}
        for name, point in self.schedule.key_points().items():
            names_by_point.setdefault(point, []).append(name)
        rings = self._cover_rings(list(names_by_point))

        drops = self.schedule.lr.drops()
        if not self.style.is_detailed:  # a bare value would only repeat lr_end's
            last_rate = list(names_by_point)[-1].lr
            drops = [drop for drop in drops if self.schedule.lr.at(drop) != last_rate]
        earlier_steps = []
        if first_launch:
            earlier_drops = first_launch.lr.drops()
            earlier_steps = [self._locate_drop(first_launch, drop) for drop in earlier_drops]
        # Drops get the places near them, and each key point a way up past their labels.
        space_for_drops = self.space.with_leaders_reserved(rings.values()).with_boxes(title_boxes)
        drop_labels = self._place_drop_labels(space_for_drops, drops, earlier_steps)
        self.write(drop_labels)

        visible_rings = [
            RingToLabel(ring, self._list_key_point_captions(names_by_point[point], point))
            for point, ring in rings.items()
            if self._is_in_view(ring)
        ]
        spaces = [self.space.with_boxes(title_boxes), self.space]
        self.write(place_ring_labels(self.writer, spaces, visible_rings))
        return [] if drop_labels else drops

    def label_narrow_stage(self, stage: Stage) -> None:
        """Name a stage that has no title: beside its curve, or in a close-up if it is tiny."""
        left, right = self._locate_stage(stage)
        is_first = stage.start == self.schedule.start
        is_tiny = right - left < _CLOSE_UP_BELOW_SHARE * self.writer.panel_width
        # The close-up also shows an equally long stretch after the stage.
        is_followed = stage.stop + (stage.stop - stage.start) <= self.schedule.stop
        if is_first and is_tiny and is_followed and self._add_close_up(stage):
            return
        if right - left > 0.5:
            caption = [self._style_stage_name(stage.name)]
            middle = self._locate_point((stage.start + stage.stop - 1) // 2)
            size = self.writer.measure(caption)
            if box := self.space.place_beside(middle, size, rivals=(), max_gap=6):
                self.write([PlacedLabel(caption, box, middle)])

    def write_list_of_drops(self, drops: list[int]) -> None:
        """List the drops at these iterations in one box near the first, if there is room."""

        def make_row(drop: int) -> StyledText:
            rate = format_rate(self.schedule.lr.at(drop))
            text = f"to {rate} at {', '.join(self._describe_time(drop))}"
            return StyledText(text, self.colours.muted, 0.85)

        title = StyledText(format_count(len(drops), "drop"), self.colours.text)
        first_step = self._locate_drop(self.schedule, drops[0])
        for max_rows in (8, 4):
            rows = [make_row(drop) for drop in drops[:max_rows]]
            if len(drops) > max_rows:
                rows[-2:] = [StyledText("…", self.colours.muted, 0.85), make_row(drops[-1])]
            caption = [title, *rows]
            size = self.writer.measure(caption)
            if box := self.space.place_without_leader(first_step, size, margin=4):
                self.write([PlacedLabel(caption, box, first_step)], align="left")
                return

    def _cover_rings(self, points: list[KeyPoint]) -> dict[KeyPoint, LabelTarget]:
        """Mark the rings around the key points as taken, and return where each one is."""
        radius = self.ring_radius
        rings = {point: self._locate_point(point.iteration, radius) for point in points}
        on_unit_circle = np.exp(1j * np.linspace(0, 2 * np.pi, 20))
        circle = np.column_stack([on_unit_circle.real, on_unit_circle.imag]) * radius
        self.space = self.space.with_lines(circle + ring.point for ring in rings.values())
        return rings

    def _is_in_view(self, ring: LabelTarget) -> bool:
        """Tell whether a ring's centre is on the panel. A caller may have zoomed the axes."""
        x, y = ring.point
        return bool(0 <= x <= self.writer.panel_width and 0 <= y <= self.writer.panel_height)

    def _list_key_point_captions(self, names: list[str], point: KeyPoint) -> list[Caption]:
        """List what the label of a key point with these names may say, the fullest first."""
        value = StyledText(format_rate(point.lr), self.colours.accent, 0.85)
        if self.style.is_detailed:
            value = value._replace(size=0.95, weight="bold")
        equation = value._replace(text=" = ".join([*names, value.text]))
        stacked = [*(value._replace(text=name) for name in names), value]
        short_captions: list[Caption] = [[equation], stacked, [value]]
        if not self.style.is_detailed:
            return short_captions
        origin = StyledText(shorten(make_printable(point.origin), 64), self.colours.text, 0.85)
        epoch = f", epoch {point.epoch:,}" if self.schedule.by_epoch else ""
        time = StyledText(f"iteration {point.iteration:,}{epoch}", self.colours.muted, 0.85)
        full_caption = [line for line in (equation, origin, time) if line.text]
        return [full_caption, *short_captions]

    def _place_drop_labels(
        self, space: FreeSpace, drops: list[int], other_steps: list[LabelTarget]
    ) -> list[PlacedLabel]:
        """Place a label at each of the iterations where the rate drops, or return [] if one fails.

        No label stands where it could be taken for another drop's, or for one of `other_steps`.
        """
        if not 0 < len(drops) <= _MAX_LABELLED_DROPS:
            return []
        steps = [self._locate_drop(self.schedule, drop) for drop in drops]
        if any(after.x - before.x < 1 for before, after in pairwise(steps)):
            return []
        is_crowded = len(drops) > _MAX_FULLY_LABELLED_DROPS
        max_gap = 2.5 if is_crowded else 7
        labels = []
        for drop, step in zip(drops, steps, strict=True):
            rivals = [other for other in steps + other_steps if other != step]
            target = step
            if not self.style.is_detailed:
                # Half way up the step, a bare value would be read against the axis.
                target = step._replace(top=min(step.top, step.bottom + 1.5))
            for caption in self._list_drop_captions(drop, is_crowded=is_crowded):
                if box := space.place_beside(target, self.writer.measure(caption), rivals, max_gap):
                    labels.append(PlacedLabel(caption, box, step))
                    space = space.with_boxes([box])
                    break
        return labels if len(labels) == len(drops) else []

    def _list_drop_captions(self, iteration: int, *, is_crowded: bool) -> list[Caption]:
        """List what the label of the drop at this iteration may say, the fullest first."""
        rate = format_rate(self.schedule.lr.at(iteration))
        if not self.style.is_detailed:
            return [[StyledText(rate, self.colours.text, 0.85)]]
        times = self._describe_time(iteration)
        brief = [
            StyledText(rate, self.colours.text, 0.8),
            StyledText(times[0], self.colours.muted, 0.75),
        ]
        if is_crowded:
            return [brief]
        headline = StyledText(f"drops to {rate}", self.colours.text)
        time_lines = [StyledText(time, self.colours.muted, 0.85) for time in times]
        return [[headline, *time_lines], [headline, time_lines[0]], brief]

    def _describe_time(self, iteration: int) -> list[str]:
        """Return ["epoch 2.5", "iteration 500"], or only the latter if the run has no epochs."""
        if not self.schedule.by_epoch:
            return [f"iteration {iteration:,}"]
        epoch = round(self.schedule.epochs.position(iteration), 2)
        return [f"epoch {format_number(epoch)}", f"iteration {iteration:,}"]

    def _add_close_up(self, stage: Stage) -> bool:
        """Add an inset that enlarges a stage, and an equally long stretch after it.

        Return False, and add nothing, if the rate is constant there or the panel has no room.
        """
        length = stage.stop - stage.start
        curve = self.schedule.lr.within(stage.start, stage.stop + length)
        iterations, rates = sample_outline(curve)
        if not rates.min() < rates.max():
            return False
        rise = self._locate_change(self.schedule, stage.start, stage.stop)
        box = self.space.place_without_leader(rise, _CLOSE_UP_SIZE_EMS, margin=1)
        if box is None:
            return False
        self.writer.draw_background_and_leader(box, rise)
        self.space = self.space.with_boxes([box])

        rate_axis = _lay_out_close_up_axis(first=rates[0], lowest=rates.min(), highest=rates.max())
        title = f"{stage.name}: {format_count(length, 'iteration')}"
        inset = self._make_inset(box, title, rate_axis.list_tick_labels())
        line = {"color": self.style.pick_colour(0), "linewidth": self.style.line_width * 0.8}
        self.panels.add_line(inset, iterations, rates, line)
        inset.axvspan(stage.start, stage.stop, color=_SPECIAL_SHADES[WARM_UP], alpha=0.12, lw=0)
        time_axis = AxisLayout(
            limits=(iterations[0], iterations[-1]),
            choose_ticks=lambda *_: [stage.stop],
            format_ticks=lambda _: [f"iteration {stage.stop:,}"],
        )
        time_axis.apply_to(inset.xaxis)
        rate_axis.apply_to(inset.yaxis)
        return True

    def _make_inset(self, box: LabelBox, title: str, tick_labels: list[str]) -> Axes:
        """Add empty axes inside a box, with a title above and these y labels fitting beside."""
        label_widths = [
            self.style.measure_width(StyledText(label, size=_CLOSE_UP_FONT_EMS))
            for label in tick_labels
        ]
        left_margin = max(label_widths) + 0.9
        # The x label takes 1.8 ems below, and 3.2 ems together with the title.
        corner = box.corner + np.array([left_margin, 1.8])
        size = box.size - (left_margin + 0.2, 3.2)
        panel_size = self.writer.panel_size
        inset = self.axes.inset_axes((*corner / panel_size, *size / panel_size))
        style_axes(inset, self.style, tick_label_ems=_CLOSE_UP_FONT_EMS)

        _, height = size
        styled_title = self._style_stage_name(title)._replace(size=_CLOSE_UP_FONT_EMS)
        text = self.style.make_text(styled_title, 1, 1 + 0.45 / height, align="right")
        text.set(transform=inset.transAxes, clip_on=False)
        inset.add_artist(text)
        return inset

    def _style_stage_name(self, name: str) -> StyledText:
        size = 0.9 if self.style.is_detailed else 0.8
        return StyledText(name, self.colours.muted, size, slant="italic")

    def _locate_point(self, iteration: int, ring_radius: float = 0) -> LabelTarget:
        """Return where the curve is at an iteration, in ems, as a target for a label."""
        return self._locate_change(self.schedule, iteration, iteration)._replace(radius=ring_radius)

    def _locate_drop(self, schedule: Schedule, iteration: int) -> LabelTarget:
        """Return the vertical line, in ems, that a schedule's curve drops by at an iteration."""
        return self._locate_change(schedule, iteration - 1, iteration)

    def _locate_change(self, schedule: Schedule, earlier: int, iteration: int) -> LabelTarget:
        """Return the vertical line at `iteration`, in ems, from the `earlier` rate to its own."""
        points = [self.panels.locate_rate(schedule, t) for t in (iteration, earlier)]
        (x, y), (_, earlier_y) = self.writer.data_to_ems(points)
        return LabelTarget(x, bottom=min(y, earlier_y), top=max(y, earlier_y))

    def _locate_stage(self, stage: Stage) -> tuple[float, float]:
        """Return where a stage starts and stops, in ems from the panel's left edge."""
        start = self.panels.time.locate(self.schedule, stage.start)
        stop = self.panels.time.locate(self.schedule, stage.stop)
        any_rate = 1
        (left, _), (right, _) = self.writer.data_to_ems([(start, any_rate), (stop, any_rate)])
        return left, right


def _lay_out_close_up_axis(first: float, lowest: float, highest: float) -> AxisLayout:
    """Lay out a linear axis that holds 0 and these rates, with ticks at the first and highest."""
    low = min(0, lowest)
    high = max(highest, 1e-280)  # matplotlib cannot draw a shorter axis
    would_labels_touch = not high - first > (high - low) * 0.3
    ticks = [low, high] if would_labels_touch else [first, high]
    limits = (low - (high - low) * 0.1, high + (high - low) * 0.15)
    return AxisLayout(limits, choose_ticks=lambda *_: ticks)
