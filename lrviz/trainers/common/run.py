"""One launch of a trainer on one config. The plot and the audit both come from this reading."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import Document, Node, Quirk, with_overrides
from lrviz.errors import LrvizError
from lrviz.findings import Finding, Label, Rule, Severity
from lrviz.schedule import Curve, Schedule
from lrviz.source import Source, Span
from lrviz.trainers.common.facts import Ignored, Milestones, Remark, Stranger, Term, Warmup, nearest
from lrviz.trainers.common.keys import AT_START, Keys
from lrviz.trainers.common.options import SIZES, Options
from lrviz.words import count, number


class Trainer(NamedTuple):
    name: str
    title: str
    recognises: Callable[[Node], bool]
    run: type[Run]
    rules: Sequence[Rule]
    tolerates: Collection[Quirk] = ()


class History(NamedTuple):
    """What a log shows of a launch, beyond its config and options."""

    previous: Run | None = None  # the launch that wrote the checkpoint, if its log is there
    start: int | None = None  # the checkpoint's iteration count, which may lie inside an epoch
    lost: Span | None = None  # the line that names a checkpoint which then failed to load
    flags: Collection[str] = ()  # the trainer's own switches, for which lrviz has no option


class Run:
    """A trainer fills in `load`, `read` and `build`, and notes the facts below as it reads."""

    resume_keys: Collection[str] = ()  # those that any resume changes

    def __init__(
        self, trainer: Trainer, document: Document, options: Options, history: History | None = None
    ):
        self.trainer = trainer
        self.document = document
        self.options = options
        self.history = history  # None unless the launch is read from its log
        self.documents = [document]  # with the bases that the trainer loads

        self.version = ""  # and how it was chosen
        self.recipe = ""  # the kind of schedule, in the trainer's words
        self.terms: list[Term] = []
        self.details: list[str] = []  # further lines for the summary
        self.samples_help = "count the training samples and pass --samples N"
        self.needs_samples = True
        self.partial = ""  # why keys may be missing through no fault of the file

        self.rate_key, self.rate = "", math.nan
        self.highest_momentum = "", math.nan  # and its key, where the config states it
        self.idle: Remark | None = None  # why the run has no iterations
        self.warmup: Warmup | None = None
        self.milestones: list[Milestones] = []
        self.ignored: list[Ignored] = []
        self.strangers: list[Stranger] = []
        self.fork_keys: list[str] = []  # signs that the config is for code other than upstream's
        self.rejected: list[Remark] = []  # values that the trainer dies on at start
        self.obstacles: list[Remark] = []  # why lrviz cannot simulate a run that may well work
        self.doubts: list[Remark] = []  # why the curve may not be the real one

        self.resumed_at = options.resume_epoch
        self.planned: Curve | None = None  # the rate as sized, where a resume can leave that range

        self.root = self.load()
        self.keys = Keys(self.root)
        self.read()
        self.schedule = self._checked_schedule()

    def load(self) -> Node:
        """The tree that the trainer would hold."""
        return with_overrides(self.document.root, self.options.set)

    def read(self) -> None:
        raise NotImplementedError

    def build(self) -> Schedule | None:
        """Called only when nothing blocks it. None if it finds an obstacle of its own."""
        raise NotImplementedError

    def _checked_schedule(self) -> Schedule | None:
        lacks_samples = self.needs_samples and self.options.samples is None
        if lacks_samples or self.keys.blocking or self.obstacles or self.idle:
            return None
        for steps in self.milestones:
            check_milestones(steps.written)
        schedule = self.build()
        if schedule is None:
            return None
        check_length(schedule.stop)
        curves = filter(None, schedule.columns.values())
        ends = (p.at(t) for curve in curves for p in curve.phases for t in (p.start, p.stop - 1))
        if not all(abs(value) < 1e100 for value in ends):
            self.obstacles.append(Remark(self.rate_key, "the rate overflows", "check its factors"))
            return None
        return schedule

    @property
    def sources(self) -> list[Source]:
        return [source for doc in self.documents for source in (doc.source, *doc.bases)]

    @cached_property
    def first_launch(self) -> Run | None:
        """The launch that wrote the checkpoint, as though nothing had stopped it."""
        if self.history and self.history.previous:
            return self.history.previous
        if not self.resumed_at:
            return None
        first = type(self)(self.trainer, self.document, self.first_options())
        for key in first.options.set.keys() - self.options.set.keys() - set(self.resume_keys):
            self._refuse_stray(key, first)
        return first

    def _refuse_stray(self, key: str, first: Run) -> None:
        """A mistyped --before would pass for a resume that changes nothing."""
        if self.root.find(key) or key in first.keys.used or not first.schedule:
            return
        others = {name: value for name, value in first.options.set.items() if name != key}
        without = type(self)(self.trainer, self.document, replace(first.options, set=others))
        if without.schedule == first.schedule:
            known = {short(name): name for name in (*SIZES, *first.keys.used, *first.keys.options)}
            meant = known.get(nearest(short(key), known), "").replace("batch_size", "batch-size")
            remedy = f"did you mean {meant}?" if meant else "give a run option or a dotted key"
            raise LrvizError(f"--before {key} names nothing that the schedule depends on", remedy)

    @property
    def is_resumed(self) -> bool:
        return bool(self.resumed_at or (self.history and self.history.start))

    @cached_property
    def before(self) -> Mapping[str, Any]:
        """What the launch that wrote the checkpoint had instead, in the terms of `--before`."""
        first = self.history.previous if self.history else None
        if first is None:
            return self.options.before
        keys = (key for key in (*first.keys.used, *self.keys.used) if key not in self.resume_keys)
        values = ((key, first.root.get(key), self.root.get(key)) for key in keys)
        edited = {key: old for key, old, new in values if old != new and not isinstance(old, dict)}
        return {**first.options.unlike(self.options), **edited}

    def varied(self, **options: Any) -> Run:
        """The same launch with other run options."""
        return type(self)(self.trainer, self.document, self.options.changed(options), self.history)

    def first_options(self) -> Options:
        # A key given for the first launch was not overridden by this launch's option.
        spared = {
            self.keys.options.get(key, "")[2:].replace("-", "_") for key in self.options.before
        }
        unset: dict[str, Any] = dict.fromkeys(spared - {""})
        return replace(self.options, **unset).first_launch()

    def checkpoint(self) -> tuple[Run, Schedule]:
        """The first launch and its schedule, for a `build` that goes on from them."""
        first, finished = self.first_launch, self.resumed_at or 0
        if first is None or first.schedule is None:
            raise LrvizError("the first launch cannot be simulated", "check the --before values")
        epochs = first.schedule.epochs.of(first.schedule.stop)
        if finished > epochs:
            raise LrvizError(
                f"the first launch has {count(epochs, 'epoch')}, "
                f"so it saves no checkpoint after epoch {finished}",
                "lower --resume-epoch, or give its length with --before epochs=N",
            )
        return first, first.schedule

    @property
    def may_be_fork(self) -> bool:
        """Whether code that lrviz cannot follow may read a key that upstream ignores."""
        return bool(self.fork_keys or self.doubts)

    @property
    def arithmetic(self) -> str:
        words = (word for t in self.terms for word in (t.operator, number(t.value), t.noun))
        return " ".join(filter(None, words))

    def reject(self, key: str, message: str, help: str = "", *, blocks: bool = True) -> None:
        self.rejected.append(Remark(key, message, help))
        if blocks:
            self.keys.blocking.append(key)

    def typo_remedy(self, key: str) -> str:
        """What to do if an absent key stands in the file misspelled or misplaced, else ''."""
        typo = next((stranger.key for stranger in self.strangers if stranger.meant == key), "")
        if not typo or self.root.find(key):
            return ""
        verb = "move" if short(typo) == short(key) else "rename"
        return f"{verb} {typo} (line {self.place(typo).line}) to {key}"

    def place(self, key: str) -> Span:
        """Where a key stands or, if it is absent, the section that lacks it."""
        while key:
            if node := self.root.find(key):
                return node.place
            key = key.rpartition(".")[0]
        return Span(self.document.source, 0, 0)

    def label(self, key: str, text: str) -> Label | None:
        return Label(self.place(key), text) if key and self.root.find(key) else None

    def finding(
        self, severity: Severity, key: str, message: str, help: str = "", **more: Any
    ) -> Finding:
        return Finding(severity, key, more.pop("span", self.place(key)), message, help, **more)

    def crash(
        self, key: str, message: str, help: str = "", *, when: str = AT_START, **more: Any
    ) -> Finding:
        message = f"{message}, so the trainer crashes {when}"
        return self.finding("error", key, message, help, crash=True, **more)


def check_length(iterations: float) -> None:
    if iterations > limits.ITERATIONS:
        raise LrvizError(f"the run is longer than {limits.ITERATIONS:.0e} iterations")


def check_milestones(milestones: Sequence[float]) -> None:
    if len(milestones) > limits.MILESTONES:
        raise LrvizError(f"the config has more than {limits.MILESTONES:,} milestones")


def short(key: str) -> str:
    """A dotted key as messages name it: its last name, with any list index."""
    section, _, name = key.rpartition(".")
    return f"{short(section)}.{name}" if name.isdigit() and section else name
