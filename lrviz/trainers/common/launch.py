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
    KEY = auto()
    OPTION = auto()
    COMMAND = auto()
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
    """What a resumed launch goes on from."""

    epochs: int  # finished ones
    origin: Origin  # COMMAND if an earlier launch of the same script will write it
    iteration: int | None = None  # the next one, which may lie inside an epoch
    path: str = ""
    before: Mapping[str, Any] = {}  # what the launch that wrote it had instead, as in --before
    earlier: tuple[Document, Launch] | None = None  # that launch itself, where it is on record
    saved: Mapping[str, Any] = {}  # values read from the file, by the trainer's own names


@dataclass(frozen=True)
class Launch:
    """A fact that is None is not known."""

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
        """This launch, with the other's facts for those that it lacks."""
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
        """Find the trainer's own record of this type. After `over`, the upper launch's counts."""
        return next((record for record in self.records if isinstance(record, kind)), None)

    def records_of(self, kind: type[R]) -> list[R]:
        return [record for record in self.records if isinstance(record, kind)]

    def without(self, *names: str) -> Launch:
        absent: dict[str, Any] = dict.fromkeys(names)
        return replace(self, **absent)

    def unlike(self, other: Launch) -> dict[str, int]:
        """The sizes known here that `other` does not share, by their names as options."""
        pairs = ((name, getattr(self, name), getattr(other, name)) for name in SIZES)
        return {
            name.replace("_", "-"): own.value
            for name, own, theirs in pairs
            if own and own.value != value_of(theirs)
        }


def require_version(launch: Launch, title: str, only: str) -> None:
    """For a trainer of which lrviz knows one version."""
    if launch.trainer_version and not launch.trainer_version.value.startswith(only):
        message = f"{title} has one version that lrviz knows, {only}"
        raise LrvizError(message, "leave --trainer-version out")


def value_of(given: Given[T] | None) -> T | None:
    return given.value if given else None
