"""What a trainer will do with a launch. The plot, the audit and `verify` all come from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from lrviz.config import Document, Node, apply_variable_overrides
from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.source import Source
from lrviz.trainers.common.config.dotted_keys import section_of
from lrviz.trainers.common.config.facts import Detail, Fact, Milestones, UnknownKey, UnusedKey
from lrviz.trainers.common.config.length import (
    LengthTerm,
    check_length,
    check_milestones,
    format_arithmetic,
)
from lrviz.trainers.common.config.reader import Reader, Tree
from lrviz.trainers.common.config.resume import Resume
from lrviz.trainers.common.launch import Checkpoint, Launch
from lrviz.trainers.common.options import apply_to_launch, change_launch
from lrviz.trainers.common.problem import Kind, Problem
from lrviz.trainers.common.rules import kinds
from lrviz.trainers.common.trainer import Reading, Trainer
from lrviz.trainers.common.watching import WatchedLaunch
from lrviz.words import find_intended_name, short_key

S = TypeVar("S")
F = TypeVar("F")

_OVERFLOWING_RATE = 1e100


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
        """The config's keys as the trainer holds them, with its bases and the edits applied."""
        return self.tree.root

    @property
    def documents(self) -> list[Document]:
        """The config itself, and the bases that the trainer merges into it."""
        return [self.tree.document, *self.tree.bases]

    @property
    def sources(self) -> list[Source]:
        """The text of every file that the config is made from, its bases included."""
        return [source for doc in self.documents for source in (doc.source, *doc.bases)]

    @property
    def terms(self) -> Sequence[LengthTerm]:
        """The numbers from which the run's length is worked out. Empty if it is not known."""
        return self.reading.length.terms if self.reading.length else ()

    @property
    def arithmetic(self) -> str:
        """The working of the run's length, as one line of text."""
        return format_arithmetic(self.terms)

    @property
    def details(self) -> list[str]:
        """The further lines that the trainer has noted for the summary."""
        return [detail.text for detail in self.facts_of(Detail)]

    @property
    def uncertainties(self) -> list[Problem]:
        """The reported reasons why the real curve may differ from the simulated one."""
        return self.problems_of_kind(kinds.uncertain_schedule)

    @property
    def obstacle(self) -> Problem | None:
        """The main problem that keeps lrviz from drawing a curve, or None if there is none."""
        # A missing sample count comes last, since giving it would not remove the other problems.
        ranks = {kinds.cannot_simulate.id: 0, kinds.trains_nothing.id: 2, kinds.needs_samples.id: 3}
        rank_of_others = 1
        blocking = (problem for problem in self.problems if problem.blocks)
        return min(
            blocking, key=lambda problem: ranks.get(problem.rule, rank_of_others), default=None
        )

    @property
    def resumed_at(self) -> int:
        """The number of epochs that the checkpoint has finished, or 0 without a checkpoint."""
        return self.launch.checkpoint.epochs if self.launch.checkpoint else 0

    @property
    def is_resumed(self) -> bool:
        return _has_progress(self.launch.checkpoint)

    @property
    def before(self) -> Mapping[str, Any]:
        """The settings in which the launch that wrote the checkpoint differed from this one.

        It maps run options and dotted keys to their earlier values, as `--before` does. It is
        empty if nothing differs, or if the earlier launch is not known.
        """
        checkpoint = self.launch.checkpoint
        if self.earlier is None or checkpoint is None:
            return {}
        if checkpoint.before:
            return checkpoint.before
        keys = _find_changed_keys(self.earlier, self)
        sizes = _find_changed_sizes(self.earlier, self, has_changed_keys=bool(keys))
        return {**sizes, **keys}

    @property
    def ignored_keys(self) -> set[str]:
        """The keys that have no effect on this run. The trainer may read some of them anyway."""
        return {unused.key for unused in self.facts_of(UnusedKey)}

    def traits_as(self, kind: type[F]) -> F:
        """Give the traits under the type that this trainer's `read_traits` returns."""
        assert isinstance(self.traits, kind)
        return self.traits

    def facts_of(self, kind: type[F]) -> list[F]:
        return [fact for fact in self.facts if isinstance(fact, kind)]

    def fact(self, kind: type[F]) -> F | None:
        """Return the first fact of this type, or None. It is for those that a run has once."""
        return next(iter(self.facts_of(kind)), None)

    def problems_of_kind(self, kind: Kind[Any]) -> list[Problem]:
        """List the problems met in reading the config that belong to one rule."""
        return [problem for problem in self.problems if problem.rule == kind.id]

    def under(self, launch: Launch) -> Plan[S]:
        """Plan the same config for another launch. The earlier launch, if any, stays the same."""
        return make_plan(self.trainer, self.document, launch, self.earlier)

    def apply_proposal(self, proposal: Proposal) -> Plan[S]:
        """Return the plan that results if the user follows a proposed remedy."""
        return self.under(apply_to_launch(self.launch, proposal))

    def find_new_error_keys(self, proposal: Proposal) -> set[str]:
        """Find the keys at which following a proposal would cause an error that is new."""
        existing = {(problem.rule, problem.key) for problem in self.problems}
        return {
            problem.key
            for problem in self.apply_proposal(proposal).problems
            if problem.severity == "error" and (problem.rule, problem.key) not in existing
        }


def make_plan(
    trainer: Trainer[S], document: Document, launch: Launch, earlier: Plan[S] | None = None
) -> Plan[S]:
    """Load and read a config as its trainer would for this launch, and build the schedule.

    `earlier` is the plan of the launch that wrote the checkpoint, for a caller that has it at
    hand. Otherwise it is made here.
    """
    tree = trainer.load_tree(apply_variable_overrides(document, launch.edits), launch)
    checkpoint = launch.checkpoint or tree.checkpoint
    launch = replace(launch, checkpoint=checkpoint)

    resume: Resume[S] | None = None
    if checkpoint and _has_progress(checkpoint):
        earlier = earlier or _plan_earlier_launch(trainer, document, launch, checkpoint)
        if earlier:
            resume = Resume(checkpoint, earlier.reading.settings, earlier.schedule)
        else:
            resume = Resume(checkpoint)

    keys = Reader(tree)
    keys.report(*launch.problems)
    watched_launch = WatchedLaunch.of(launch)
    traits = trainer.read_traits(tree, watched_launch)
    reading = trainer.read(keys, watched_launch, traits, resume)
    if not trainer.judges_keys:
        keys.note(*_find_typos(keys))

    schedule = None
    if not keys.is_blocked:
        built = _build_schedule(trainer, reading, keys.facts, resume)
        if isinstance(built, Problem):
            keys.report(built._replace(blocks=True))
        else:
            schedule = built
    return Plan(
        trainer=trainer,
        document=document,
        launch=launch,
        tree=tree,
        traits=traits,
        reading=reading,
        used=keys.used,
        unread_options=watched_launch.unread_options(),
        facts=keys.facts,
        problems=keys.problems,
        schedule=schedule,
        earlier=earlier if resume else None,
    )


def _find_typos(keys: Reader) -> Iterator[UnknownKey]:
    """Find each unread key that resembles an absent one, which the trainer has looked for."""
    absent_keys = [key for key in keys.used if not keys.root.find(key)]
    for key, _ in keys.root.walk():
        if key in keys.used:
            continue
        section, _, name = key.rpartition(".")
        absent_siblings = {
            short_key(absent): absent for absent in absent_keys if section_of(absent) == section
        }
        if intended := find_intended_name(name, absent_siblings):
            yield UnknownKey(key, absent_siblings[intended])


def _has_progress(checkpoint: Checkpoint | None) -> bool:
    """Tell whether there is a checkpoint, and it has finished at least one iteration."""
    return bool(checkpoint and (checkpoint.epochs or checkpoint.iteration))


def _plan_earlier_launch(
    trainer: Trainer[S], document: Document, launch: Launch, checkpoint: Checkpoint
) -> Plan[S] | None:
    """Plan the launch that wrote the checkpoint which `launch` resumes.

    Unless it is on record, it is assumed to be like `launch`, but for the values in --before.
    Returns None if the checkpoint holds its iteration count, so that nothing has to be assumed.
    """
    if checkpoint.earlier:
        earlier_document, earlier_launch = checkpoint.earlier
        return make_plan(trainer, earlier_document, earlier_launch)
    if checkpoint.iteration is not None and not checkpoint.before:
        return None
    # A key that is given for the first launch must not be overridden by this launch's option.
    dropped_options = [
        option for key, option in trainer.stand_ins.items() if key in checkpoint.before
    ]
    from_scratch = replace(launch.without(*dropped_options), checkpoint=None, problems=())
    assumed_launch = change_launch(from_scratch, {**checkpoint.before, **trainer.fresh_start})
    return make_plan(trainer, document, assumed_launch)


def _find_changed_keys(earlier: Plan[Any], current: Plan[Any]) -> dict[str, Any]:
    """Map each used key whose value differs between two launches to its earlier value.

    Whole sections are left out. So are the keys that only switch resuming on, and those that have
    no effect in either launch.
    """
    ignored_keys = earlier.ignored_keys & current.ignored_keys
    earlier_values = {}
    for key in (*earlier.used, *current.used):
        if key in current.trainer.fresh_start or key in ignored_keys:
            continue
        old_value = earlier.root.get(key)
        if old_value != current.root.get(key) and not isinstance(old_value, dict):
            earlier_values[key] = old_value
    return earlier_values


def _find_changed_sizes(
    earlier: Plan[Any], current: Plan[Any], *, has_changed_keys: bool
) -> dict[str, int]:
    """Map each size that differs between two launches, such as `gpus`, to its earlier value.

    The length of an epoch is listed too, if it has changed and no other size or key explains that.
    """
    length = current.reading.length
    # What the earlier launch had from an option, the current one may have from its file.
    current_sizes = {"batch-size": length.batch, "epochs": length.epochs} if length else {}
    sizes = {
        name: value
        for name, value in earlier.launch.find_differing_sizes(current.launch).items()
        if current_sizes.get(name) != value
    }
    old_epoch_length = earlier.launch.epoch_length
    if old_epoch_length and length and old_epoch_length.value != length.per_epoch:
        is_explained_by_size = any(name != "epochs" for name in sizes)
        is_explained_by_key = has_changed_keys and not current.launch.epoch_length
        if not (is_explained_by_size or is_explained_by_key):
            sizes["iterations an epoch"] = old_epoch_length.value
    return sizes


def _build_schedule(
    trainer: Trainer[S], reading: Reading[S], facts: Sequence[Fact], resume: Resume[S] | None
) -> Schedule | Problem:
    """Have the trainer build its schedule, or return the problem that prevents a usable one.

    Raises LrvizError if the run's length or its number of milestones is beyond lrviz's limits.
    """
    if reading.settings is None or reading.length is None:
        return kinds.cannot_simulate("", "the config does not say enough about its schedule")
    check_length(reading.length.total)
    for fact in facts:
        if isinstance(fact, Milestones):
            check_milestones(fact.written)
    if reading.restarts:
        resume = None
    built = trainer.build(reading.settings, reading.length, resume)
    if isinstance(built, Problem):
        return built
    if resume and resume.checkpoint.epochs > 0 and built.start == 0:
        # `build` has drawn a new run, which must not pass for the resumed one.
        return kinds.cannot_simulate("", f"lrviz does not follow a resume of {trainer.title}")
    check_length(built.stop)
    if _overflows(built):
        return kinds.cannot_simulate("", "the rate overflows", "check its factors")
    return built


def _overflows(schedule: Schedule) -> bool:
    """Tell whether any curve is huge or NaN at the first or last iteration of a phase."""
    for curve in filter(None, schedule.columns.values()):
        for phase in curve.phases:
            for iteration in (phase.start, phase.stop - 1):
                if not abs(phase.at(iteration)) < _OVERFLOWING_RATE:
                    return True
    return False
