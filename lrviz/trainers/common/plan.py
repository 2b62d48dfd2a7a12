"""What a trainer will do with a launch. The plot, the audit and `verify` all come from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from lrviz.config import Document, Node, edited
from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.source import Source
from lrviz.trainers.common.config.facts import Detail, Fact, Milestones, UnknownKey
from lrviz.trainers.common.config.length import (
    LengthTerm,
    arithmetic,
    check_length,
    check_milestones,
)
from lrviz.trainers.common.config.reader import Reader, Tree
from lrviz.trainers.common.config.resume import Resume
from lrviz.trainers.common.launch import Checkpoint, Launch
from lrviz.trainers.common.options import applied, changed
from lrviz.trainers.common.problem import Kind, Problem
from lrviz.trainers.common.rules import kinds
from lrviz.trainers.common.trainer import Reading, Trainer
from lrviz.trainers.common.watching import WatchedLaunch
from lrviz.words import find_intended_name, short_key

S = TypeVar("S")
F = TypeVar("F")


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Generic[S]):
    """A config under one launch: what was read, what is amiss, and the schedule."""

    trainer: Trainer[S]
    document: Document
    launch: Launch
    tree: Tree
    traits: object  # the trainer's own record of what the user's code does
    reading: Reading[S]
    used: Sequence[str]  # the keys that the trainer reads
    unread_options: Sequence[str]  # the run options that were given, and that it never looked at
    facts: Sequence[Fact]
    problems: Sequence[Problem]
    schedule: Schedule | None
    earlier: Plan[S] | None  # the launch that wrote the checkpoint, had nothing stopped it

    @property
    def root(self) -> Node:
        return self.tree.root

    @property
    def documents(self) -> list[Document]:
        return [self.tree.document, *self.tree.bases]

    @property
    def sources(self) -> list[Source]:
        return [source for doc in self.documents for source in (doc.source, *doc.bases)]

    @property
    def terms(self) -> Sequence[LengthTerm]:
        return self.reading.length.terms if self.reading.length else ()

    @property
    def arithmetic(self) -> str:
        return arithmetic(self.terms)

    @property
    def details(self) -> list[str]:
        return [detail.text for detail in self.facts_of(Detail)]

    @property
    def uncertainties(self) -> list[Problem]:
        return self.problems_of_kind(kinds.uncertain_schedule)

    @property
    def obstacle(self) -> Problem | None:
        """Why there is no schedule. A missing count comes last, as it would not be enough."""
        rank = {kinds.cannot_simulate.id: 0, kinds.trains_nothing.id: 2, kinds.needs_samples.id: 3}
        blocking = (problem for problem in self.problems if problem.blocks)
        return min(blocking, key=lambda problem: rank.get(problem.rule, 1), default=None)

    @property
    def resumed_at(self) -> int:
        return self.launch.checkpoint.epochs if self.launch.checkpoint else 0

    @property
    def is_resumed(self) -> bool:
        return _resumes(self.launch.checkpoint)

    @property
    def before(self) -> Mapping[str, Any]:
        """What the launch that wrote the checkpoint had instead, in the terms of `--before`."""
        first, checkpoint = self.earlier, self.launch.checkpoint
        if first is None or checkpoint is None:
            return {}
        if checkpoint.before:
            return checkpoint.before
        keys = (key for key in (*first.used, *self.used) if key not in self.trainer.fresh_start)
        values = ((key, first.root.get(key), self.root.get(key)) for key in keys)
        edited = {key: old for key, old, new in values if old != new and not isinstance(old, dict)}
        # What the earlier launch was given, this one may have from its file.
        old, new = first.launch.epoch_length, self.reading.length
        own = {"batch-size": new.batch, "epochs": new.epochs} if new else {}
        sizes = {k: v for k, v in first.launch.unlike(self.launch).items() if own.get(k) != v}
        is_unexplained = sizes.keys() <= {"epochs"} and (self.launch.epoch_length or not edited)
        if old and new and old.value != new.per_epoch and is_unexplained:
            sizes["iterations an epoch"] = old.value
        return {**sizes, **edited}

    def traits_as(self, kind: type[F]) -> F:
        """Give the traits under the type that this trainer's `read_traits` returns."""
        assert isinstance(self.traits, kind)
        return self.traits

    def facts_of(self, kind: type[F]) -> list[F]:
        return [fact for fact in self.facts if isinstance(fact, kind)]

    def fact(self, kind: type[F]) -> F | None:
        """The one fact of a kind that a run has at most one of."""
        return next(iter(self.facts_of(kind)), None)

    def problems_of_kind(self, kind: Kind[Any]) -> list[Problem]:
        return [problem for problem in self.problems if problem.rule == kind.id]

    def under(self, launch: Launch) -> Plan[S]:
        """The same config under another launch, from the same earlier one."""
        return make_plan(self.trainer, self.document, launch, self.earlier)

    def apply_proposal(self, proposal: Proposal) -> Plan[S]:
        return self.under(applied(self.launch, proposal))

    def broken_by(self, proposal: Proposal) -> set[str]:
        """The keys at which a remedy runs into an error that this plan does not have."""
        own = {(problem.rule, problem.key) for problem in self.problems}
        errors = (
            each for each in self.apply_proposal(proposal).problems if each.severity == "error"
        )
        return {error.key for error in errors if (error.rule, error.key) not in own}


def make_plan(
    trainer: Trainer[S], document: Document, launch: Launch, earlier: Plan[S] | None = None
) -> Plan[S]:
    """`earlier` is the launch that wrote the checkpoint, for a caller that has it at hand."""
    tree = trainer.load_tree(edited(document, launch.edits), launch)
    launch = replace(launch, checkpoint=launch.checkpoint or tree.checkpoint)
    resume: Resume[S] | None = None
    if launch.checkpoint and _resumes(launch.checkpoint):
        earlier = earlier or _earlier(trainer, document, launch, launch.checkpoint)
        resume = Resume(launch.checkpoint)
        if earlier:
            resume = Resume(launch.checkpoint, earlier.reading.settings, earlier.schedule)
    keys = Reader(tree)
    keys.report(*launch.problems)
    watched = WatchedLaunch.of(launch)
    traits = trainer.read_traits(tree, watched)
    reading = trainer.read(keys, watched, traits, resume)
    if not trainer.judges_keys:
        keys.note(*_find_typos(keys))
    built = None if keys.is_blocked else _built(trainer, reading, keys.facts, resume)
    if isinstance(built, Problem):
        keys.report(built._replace(blocks=True))
    return Plan(
        trainer=trainer,
        document=document,
        launch=launch,
        tree=tree,
        traits=traits,
        reading=reading,
        used=keys.used,
        unread_options=watched.unread_options(),
        facts=keys.facts,
        problems=keys.problems,
        schedule=built if isinstance(built, Schedule) else None,
        earlier=earlier if resume else None,
    )


def _find_typos(keys: Reader) -> Iterator[UnknownKey]:
    """Find each unread key that resembles one which the trainer has looked for in vain."""
    absent = [key for key in keys.used if not keys.root.find(key)]
    for key, _ in keys.root.walk():
        section, _, name = key.rpartition(".")
        siblings = {short_key(each): each for each in absent if each.rpartition(".")[0] == section}
        if key not in keys.used and (meant := find_intended_name(name, siblings)):
            yield UnknownKey(key, siblings[meant])


def _resumes(checkpoint: Checkpoint | None) -> bool:
    return bool(checkpoint and (checkpoint.epochs or checkpoint.iteration))


def _earlier(
    trainer: Trainer[S], document: Document, launch: Launch, checkpoint: Checkpoint
) -> Plan[S] | None:
    """The launch on record or, failing that, this one but for `--before`."""
    if checkpoint.earlier:
        return make_plan(trainer, *checkpoint.earlier)
    if checkpoint.iteration is not None and not checkpoint.before:
        return None  # the checkpoint says enough, and nothing has to be assumed
    # A key that is given for the first launch was not overridden by this launch's option.
    spared = (option for key, option in trainer.stand_ins.items() if key in checkpoint.before)
    fresh = replace(launch.without(*spared), checkpoint=None, problems=())
    return make_plan(
        trainer, document, changed(fresh, {**checkpoint.before, **trainer.fresh_start})
    )


def _built(
    trainer: Trainer[S], reading: Reading[S], facts: Sequence[Fact], resume: Resume[S] | None
) -> Schedule | Problem:
    if reading.settings is None or reading.length is None:
        return kinds.cannot_simulate("", "the config does not say enough about its schedule")
    check_length(reading.length.total)
    for fact in facts:
        if isinstance(fact, Milestones):
            check_milestones(fact.written)
    if reading.restarts:
        resume = None
    built = trainer.build(reading.settings, reading.length, resume)
    if isinstance(built, Schedule):
        if resume and resume.checkpoint.epochs > 0 and built.start == 0:
            # `build` has drawn a new run, which must not pass for the resumed one.
            return kinds.cannot_simulate("", f"lrviz does not follow a resume of {trainer.title}")
        check_length(built.stop)
        curves = filter(None, built.columns.values())
        ends = (p.at(t) for curve in curves for p in curve.phases for t in (p.start, p.stop - 1))
        if not all(abs(value) < 1e100 for value in ends):
            return kinds.cannot_simulate("", "the rate overflows", "check its factors")
    return built
