"""What is said on the panel of one run: its phases, its key points and its decays."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle, pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from lrviz.render.figure.axes import Ruling
from lrviz.render.figure.notes import SHADE_ORDER, Caption, Note, Pen, ring_notes
from lrviz.render.figure.page import dress
from lrviz.render.figure.placement import LabelTarget, Room, Spot
from lrviz.render.figure.sheet import Sheet
from lrviz.render.figure.style import RED, StyledText
from lrviz.render.outline import outline
from lrviz.schedule import OVERRUN, WARM_UP, KeyPoint, Schedule, Stage
from lrviz.words import format_count, format_number, format_rate, make_printable, shorten

_SHADES = ("#1f5fbf", "#8b97a8")
_SPECIAL_SHADES = {WARM_UP: "#f5a524", OVERRUN: RED}
_TOO_SHORT = 0.015  # a first stage below this share of the axis gets a close-up
_MOST_SHADED, _MOST_LABELLED, _ROOMY_DECAYS = 40, 12, 5
_CLOSE_UP = np.array([16.5, 8.5])  # ems


def annotate(sheet: Sheet, axes: Axes, schedule: Schedule, earlier: Schedule | None) -> None:
    """`earlier` is the first launch, whose steps are drawn too but not labelled."""
    labeller = _Labeller(sheet, axes, schedule)
    stages = schedule.lr.stages()
    shaded = stages if len(stages) <= _MOST_SHADED else stages[:1]
    shaded = shaded if sheet.is_own else []
    labeller.shade(shaded)
    titles = {stage: note for stage in shaded if (note := labeller.title(stage))}
    room, unlabelled = labeller.label_points([note.spot for note in titles.values()], earlier)
    titles = {stage: note for stage, note in titles.items() if room.is_free(note.spot)}
    room = labeller.write(room, [*titles.values()], "center")
    if not sheet.style.detailed:
        return
    drops = set(schedule.lr.drops())
    for stage in shaded:
        if stage not in titles and stage.start not in drops:  # a decay is told by its step
            room = labeller.name(room, stage)
    if unlabelled:
        labeller.list_drops(room, unlabelled)


class _Labeller:
    """Each step takes the room that is left, and gives back what it leaves."""

    def __init__(self, sheet: Sheet, axes: Axes, schedule: Schedule):
        self.sheet, self.axes, self.schedule, self.style = sheet, axes, schedule, sheet.style
        self.pen = Pen(axes, sheet.style)
        self.radius = 0.55 if self.style.detailed else 0.36

    def shade(self, stages: list[Stage]) -> None:
        for stage, shade in zip(stages, cycle(_SHADES)):
            start, stop = (self.sheet.time.of(self.schedule, t) for t in (stage.start, stage.stop))
            colour = _SPECIAL_SHADES.get(stage.name, shade)
            for axes in self.sheet.panels.values():
                band = Rectangle((start, 0), stop - start, 1, color=colour, alpha=0.08, linewidth=0)
                band.set(transform=axes.get_xaxis_transform(), zorder=SHADE_ORDER)
                axes.add_artist(band)

    def title(self, stage: Stage) -> Note | None:
        """A stage's name along the top, if it is wide enough."""
        label, height = [self._aside(stage.name)], self.pen.size[1]
        size, (left, right) = self.pen.measure(label), self._extent(stage)
        if size[0] + 0.3 >= right - left or height <= 9:
            return None
        top = height - (0.5 if self.style.detailed else 0.25)
        spot = Spot(np.array([(left + right - size[0]) / 2, top - size[1]]), size)
        return Note(label, spot, LabelTarget(left, top, top))

    def label_points(self, titles: list[Spot], earlier: Schedule | None) -> tuple[Room, list[int]]:
        """Labels the key points and the drops, and gives the drops back if one has no place."""
        names: dict[KeyPoint, list[str]] = {}
        for name, point in self.schedule.key_points().items():
            names.setdefault(point, []).append(name)
        rings = {point: self._target(point.iteration, radius=self.radius) for point in names}
        self.sheet.circle([self.sheet.at(self.schedule, p.iteration) for p in names], self.radius)
        around = np.exp(1j * np.linspace(0, 2 * np.pi, 20)).view(float).reshape(-1, 2) * self.radius
        room = self.pen.room().with_lines(around + ring[:2] for ring in rings.values())

        drops = self.schedule.lr.drops()
        if not self.style.detailed:  # a bare value would only repeat lr_end's
            drops = [t for t in drops if self.schedule.lr.at(t) != [*names][-1].lr]
        others = [self._target(t, t - 1, earlier) for t in earlier.lr.drops()] if earlier else []
        # Drops get the places near them, and each key point a way up past their labels.
        steps = self._step_notes(
            room.with_ways_up(rings.values()).with_spots(titles), drops, others
        )
        room = self.write(room, steps)
        forms = [
            (ring, self._key_point_labels(names[point], point))
            for point, ring in rings.items()
            if (np.clip(ring[:2], 0, self.pen.size) == ring[:2]).all()  # a caller may have zoomed
        ]
        # The stages' titles give way only to a key point that has no other place.
        notes = ring_notes(self.pen, [room.with_spots(titles), room], forms)
        return self.write(room, notes), [] if steps else drops

    def name(self, room: Room, stage: Stage) -> Room:
        left, right = self._extent(stage)
        is_first = stage.start == self.schedule.start
        is_short = is_first and right - left < _TOO_SHORT * self.pen.size[0]
        is_followed = 2 * stage.stop - stage.start <= self.schedule.stop
        if is_short and is_followed and (spot := self._close_up(room, stage)):
            return room.with_spots([spot])
        label, middle = [self._aside(stage.name)], self._target((stage.start + stage.stop - 1) // 2)
        spot = room.beside(middle, self.pen.measure(label), (), 6) if right - left > 0.5 else None
        return self.write(room, [Note(label, spot, middle)] if spot else [])

    def _key_point_labels(self, names: list[str], point: KeyPoint) -> list[Caption]:
        """Ever shorter."""
        style = self.style
        value = StyledText(format_rate(point.lr), style.accent, 0.85)
        if style.detailed:
            value = value._replace(size=0.95, weight="bold")
        claim = value._replace(text=" = ".join([*names, value.text]))
        stacked = [*(value._replace(text=name) for name in names), value]
        epoch = f", epoch {point.epoch:,}" if self.schedule.by_epoch else ""
        origin = StyledText(shorten(make_printable(point.origin), 64), style.ink, 0.85)
        place = StyledText(f"iteration {point.iteration:,}{epoch}", style.grey, 0.85)
        whole = [words for words in (claim, origin, place) if words.text]
        short: list[Caption] = [[claim], stacked, [value]]
        return [whole, *short] if style.detailed else short

    def _step_notes(self, room: Room, drops: list[int], others: list[LabelTarget]) -> list[Note]:
        """A label for every drop if all have a place, else none."""
        if not 0 < len(drops) <= _MOST_LABELLED:
            return []
        steps = [self._target(t, t - 1) for t in drops]
        if any(after.x - before.x < 1 for before, after in pairwise(steps)):
            return []
        notes = []
        reach = 7 if len(drops) <= _ROOMY_DECAYS else 2.5
        for t, step in zip(drops, steps, strict=True):
            rivals = [other for other in steps + others if other != step]
            # Half way up the step, a bare value would be read against the axis.
            by = (
                step if self.style.detailed else step._replace(top=min(step.top, step.bottom + 1.5))
            )
            for label in self._step_labels(t, is_roomy=len(drops) <= _ROOMY_DECAYS):
                if spot := room.beside(by, self.pen.measure(label), rivals, reach):
                    notes.append(Note(label, spot, step))
                    room = room.with_spots([spot])
                    break
        return notes if len(notes) == len(drops) else []

    def _step_labels(self, t: int, is_roomy: bool) -> list[Caption]:
        """Ever shorter."""
        ink, grey, value = self.style.ink, self.style.grey, format_rate(self.schedule.lr.at(t))
        if not self.style.detailed:
            return [[StyledText(value, ink, 0.85)]]
        whole = [
            StyledText(f"drops to {value}", ink),
            *(StyledText(at, grey, 0.85) for at in self._when(t)),
        ]
        brief = [StyledText(value, ink, 0.8), StyledText(self._when(t)[0], grey, 0.75)]
        return [whole, whole[:2], brief] if is_roomy else [brief]

    def _when(self, t: int) -> list[str]:
        epoch = f"epoch {format_number(round(self.schedule.epochs.position(t), 2))}"
        return [epoch, f"iteration {t:,}"] if self.schedule.by_epoch else [f"iteration {t:,}"]

    def list_drops(self, room: Room, drops: list[int]) -> None:
        def row(t: int) -> StyledText:
            text = f"to {format_rate(self.schedule.lr.at(t))} at {', '.join(self._when(t))}"
            return StyledText(text, self.style.grey, 0.85)

        title = StyledText(format_count(len(drops), "drop"), self.style.ink)
        near = self._target(drops[0], drops[0] - 1)
        for most in (8, 4):
            rows = [*map(row, drops[:most])]
            if len(drops) > most:
                rows[-2:] = StyledText("…", self.style.grey, 0.85), row(drops[-1])
            if spot := room.apart(self.pen.measure([title, *rows]), near, air=4):
                self.pen.write(Note([title, *rows], spot, near), "left")
                return

    def _close_up(self, room: Room, stage: Stage) -> Spot | None:
        """An inset of a first stage that is too short to be seen, and of what follows it."""
        length = stage.stop - stage.start
        t, values = outline(self.schedule.lr.within(stage.start, stage.stop + length))
        rise = self._target(stage.stop, stage.start)
        spot = room.apart(_CLOSE_UP, rise, air=1) if values.min() < values.max() else None
        if spot is None:
            return None
        self.pen.clear(spot, rise)
        low, high = min(0, values.min()), max(values.max(), 1e-280)
        # The first value and the highest, unless their labels would touch.
        ticks = [values[0], high] if high - values[0] > (high - low) * 0.3 else [low, high]
        margin = (
            max(self.style.length(StyledText(format_rate(tick), "", 0.8)) for tick in ticks) + 0.9
        )
        corner, size = spot.corner + np.array([margin, 1.8]), spot.size - (margin + 0.2, 3.2)
        inset = self.axes.inset_axes((*corner / self.pen.size, *size / self.pen.size))
        dress(inset, self.style, 0.8)
        self.sheet.add(
            inset, t, values, color=self.style.colour(0), linewidth=self.style.line * 0.8
        )
        inset.axvspan(stage.start, stage.stop, color=_SPECIAL_SHADES[WARM_UP], alpha=0.12, lw=0)
        end = f"iteration {stage.stop:,}"
        Ruling((t[0], t[-1]), lambda *_: [stage.stop], lambda _: [end]).rule(inset.xaxis)
        limits = low - (high - low) * 0.1, high + (high - low) * 0.15
        Ruling(limits, lambda *_: ticks).rule(inset.yaxis)
        caption = self._aside(f"{stage.name}: {format_count(length, 'iteration')}")._replace(
            size=0.8
        )
        above = {"ha": "right", "transform": inset.transAxes, "clip_on": False}
        inset.add_artist(self.style.text(caption, 1, 1 + 0.45 / size[1], **above))
        return spot

    def write(self, room: Room, notes: Sequence[Note], align: str = "") -> Room:
        for note in notes:
            self.pen.write(note, align)
        return room.with_spots([note.spot for note in notes])

    def _aside(self, text: str) -> StyledText:
        return StyledText(
            text, self.style.grey, 0.9 if self.style.detailed else 0.8, slant="italic"
        )

    def _target(
        self, t: int, since: int | None = None, launch: Schedule | None = None, radius: float = 0
    ) -> LabelTarget:
        """The point at `t`, or the vertical line there that spans the change since before."""
        at = partial(self.sheet.at, launch or self.schedule)
        (x, y), (_, before) = self.pen.ems([at(t), at(t if since is None else since)])
        return LabelTarget(x, min(y, before), max(y, before), radius)

    def _extent(self, stage: Stage) -> tuple[float, float]:
        ends = [(self.sheet.time.of(self.schedule, t), 1) for t in (stage.start, stage.stop)]
        left, right = self.pen.ems(ends)[:, 0]
        return left, right
