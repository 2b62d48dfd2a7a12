"""All that is known of a launch beside its config. Options, commands and logs fill it in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeVar

from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.trainers.common.problem import Problem

T = TypeVar("T", covariant=True)
R = TypeVar("R")

SIZES = ("samples", "gpus", "batch_size", "epochs")
# Stands in for samples and classes that are not given, when two curves are compared. Any would do.
PROBE_COUNT = 10_007
RUN_OPTIONS = (*SIZES, "classes", "trainer_version")
GIVENS = (*RUN_OPTIONS, "epoch_length", "torch")


class Origin(Enum):
    """Where lrviz has a value from."""

    KEY = auto()  # of the config
    OPTION = auto()  # one of lrviz's own
    COMMAND = auto()  # the trainer's command line
    DISK = auto()
    LOG = auto()
    ASSUMED = auto()


@dataclass(frozen=True)
class Given(Generic[T]):
    """A value, and where it comes from."""

    value: T
    origin: Origin
    source: str = ""  # as the summary shows it: "--samples", "kitti_infos_train.pkl"


class Checkpoint(NamedTuple):
    """The saved progress that a resumed launch continues from."""

    epochs: int  # finished ones
    origin: Origin  # COMMAND if an earlier launch of the same script will write it
    iteration: int | None = None  # the next one, which may lie inside an epoch
    path: str = ""
    before: Mapping[str, Any] = {}  # what the launch that wrote it had instead, as in --before
    earlier: tuple[Document, Launch] | None = None  # that launch itself, where it is on record
    saved: Mapping[str, Any] = {}  # values read from the file, by the trainer's own names


@dataclass(frozen=True)
class Launch:
    """All that is known of a launch beside its config. A field that is None is not known."""

    samples: Given[int] | None = None
    epoch_length: Given[int] | None = None  # in iterations; it makes `samples` needless
    gpus: Given[int] | None = None
    batch_size: Given[int] | None = None  # over all GPUs
    epochs: Given[int] | None = None
    classes: Given[int] | None = None
    trainer_version: Given[str] | None = None
    torch: Given[str] | None = None
    section: str = ""  # of several optimizers, the one that is asked about
    edits: Mapping[str, Any] = field(default_factory=dict)  # as though the file had been edited
    overrides: Mapping[str, Any] = field(default_factory=dict)  # the trainer's own, after loading
    records: Sequence[object] = ()  # facts that only one trainer has, each of a type of its own
    checkpoint: Checkpoint | None = None
    problems: Sequence[Problem] = ()  # of its command, its data and its checkpoint
    data_files: Sequence[str] = ()  # those that lrviz read, which no output may replace

    def over(self, other: Launch) -> Launch:
        """Merge two launches. Where both have a value, this one's wins; lists are joined."""
        givens = {name: getattr(self, name) or getattr(other, name) for name in GIVENS}
        return replace(
            self,
            **givens,
            section=self.section or other.section,
            edits={**other.edits, **self.edits},
            overrides={**other.overrides, **self.overrides},
            records=(*self.records, *other.records),
            checkpoint=self.checkpoint or other.checkpoint,
            problems=(*self.problems, *other.problems),
            data_files=(*self.data_files, *other.data_files),
        )

    def record(self, kind: type[R]) -> R | None:
        """Find the first trainer-specific record of this type, or None if there is none."""
        return next((record for record in self.records if isinstance(record, kind)), None)

    def records_of(self, kind: type[R]) -> list[R]:
        return [record for record in self.records if isinstance(record, kind)]

    def without(self, *names: str) -> Launch:
        """Copy the launch, with the named fields set to None, which means unknown."""
        absent: dict[str, Any] = dict.fromkeys(names)
        return replace(self, **absent)

    def find_differing_sizes(self, other: Launch) -> dict[str, int]:
        """Return this launch's known sizes that differ in `other`, as in {"batch-size": 8}."""
        differences = {}
        for name in SIZES:
            size = getattr(self, name)
            other_size = getattr(other, name)
            if size and size.value != value_of(other_size):
                differences[name.replace("_", "-")] = size.value
        return differences


def require_version(launch: Launch, title: str, only: str) -> None:
    """Raise LrvizError if the launch asks for another version than the `only` one lrviz knows.

    `title` is the trainer's name, for the message.
    """
    if launch.trainer_version and not launch.trainer_version.value.startswith(only):
        message = f"{title} has one version that lrviz knows, {only}"
        raise LrvizError(message, "leave --trainer-version out")


def value_of(given: Given[T] | None) -> T | None:
    return given.value if given else None
