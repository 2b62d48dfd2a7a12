"""The contract of a trainer: it loads a config, reads it into values, and builds the schedule."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from lrviz.config import Document, Node, Quirk
from lrviz.findings import Finding, Rule
from lrviz.schedule import Schedule
from lrviz.trainers.common.config.length import Length
from lrviz.trainers.common.config.reader import Reader, Tree
from lrviz.trainers.common.config.resume import Resume
from lrviz.trainers.common.launch import Launch
from lrviz.trainers.common.problem import Problem

S = TypeVar("S")


@dataclass(frozen=True, eq=False, repr=False)
class Reading(Generic[S]):
    """What a trainer makes of a config and a launch."""

    version: str  # of the trainer, and how it was chosen
    mode: str = ""  # the kind of schedule, in the trainer's words
    settings: S | None = None  # all that `build` needs, as a checkpoint leaves it
    length: Length | None = None
    restarts: bool = False  # the trainer passes over the checkpoint's progress, and starts at 0
    first_epoch: int = 0  # the number that its log gives to the first epoch


@dataclass(frozen=True, eq=False, repr=False)
class Trainer(Generic[S]):
    """The functions and tables by which lrviz simulates one trainer. S is its settings' type."""

    name: str
    title: str
    recognises: Callable[[Node], bool]
    load: Callable[[Document, Launch], Tree]
    # Where it gives no settings or no length, it has reported a problem that blocks.
    read: Callable[[Reader, Launch, Any, Resume[S] | None], Reading[S]]
    # Pure, and called only if nothing blocks. Gives the problem if it runs into one of its own.
    build: Callable[[S, Length, Resume[S] | None], Schedule | Problem]
    rules: Sequence[Rule] = ()
    # What the user's code does where it may differ from upstream's. `read` gets that record.
    read_traits: Callable[[Tree, Launch], Any] = lambda tree, launch: None
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # a key's run option: "epochs"
    fresh_start: Mapping[str, Any] = field(default_factory=dict)  # undoes the keys that resume
    # How to train on from a checkpoint's weights with a new schedule; completes "…: ".
    new_schedule_advice: str = "load only the checkpoint's weights"
    iteration_entry: str = ""  # of a checkpoint, if that count alone says where the curve resumes
    knows: Callable[[str], bool] = lambda key: False  # for keys that `read` has no need of
    judges_keys: bool = False  # `read` notes each UnknownKey itself; else make_plan looks for typos
    takes: Collection[str] = ()  # of the options that most trainers have no use for
    tolerates: Collection[Quirk] = ()
    # For a script that trains several times. It gets the first stage's plan and findings.
    judge_later_stages: Callable[[Any, list[Finding]], Iterable[Finding]] = lambda plan, first: ()

    def load_tree(self, document: Document, launch: Launch) -> Tree:
        """Load a config, with --set and the trainer's own overrides in force."""
        return self.load(document, launch).with_edits(launch)
