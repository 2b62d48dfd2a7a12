"""The run options, as the command line and the Python API take them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import index
from typing import Any

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common.launch import RUN_OPTIONS, SIZES, Checkpoint, Given, Launch, Origin
from lrviz.words import quote_value

_COUNTS = (*SIZES, "classes", "resume_epoch")
# The options that `--before` and `--sweep` take by name.
_NAMED = (*_COUNTS, "trainer_version", "section")


@dataclass(frozen=True)
class Options:
    """Counts are checked here, for the command line and the API alike."""

    samples: int | None = None
    gpus: int | None = None
    batch_size: int | None = None
    epochs: int | None = None
    classes: int | None = None
    set: Mapping[str, Any] = field(default_factory=dict)
    resume_epoch: int | None = None
    before: Mapping[str, Any] = field(default_factory=dict)
    trainer: str | None = None
    trainer_version: str | None = None
    section: str | None = None

    def __post_init__(self) -> None:
        for name in _COUNTS:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _count(name, value))
        if self.trainer_version is not None:
            object.__setattr__(self, "trainer_version", str(self.trainer_version))
        if self.before and self.resume_epoch is None:
            raise LrvizError(
                "--before describes the first launch of a resumed run",
                "add --resume-epoch with the number of epochs that it finished",
            )

    def changed(self, changes: Mapping[str, Any]) -> Options:
        """These options with others in their place: run options by name, else dotted keys."""
        named = {name.replace("-", "_"): v for name, v in changes.items() if is_option(name)}
        keys = {key: v for key, v in changes.items() if not is_option(key)}
        return replace(self, **named, set={**self.set, **keys})

    def launch(self) -> Launch:
        givens: dict[str, Any] = {
            name: Given(value, Origin.OPTION, f"--{name.replace('_', '-')}")
            for name in RUN_OPTIONS
            if (value := getattr(self, name))
        }
        checkpoint = None
        if self.resume_epoch is not None:
            checkpoint = Checkpoint(self.resume_epoch, Origin.OPTION, before=self.before)
        return Launch(
            **givens,
            section=self.section or "",
            edits=self.set,
            checkpoint=checkpoint,
        )


def is_option(name: str) -> bool:
    return name.replace("-", "_") in _NAMED


def applied(launch: Launch, proposal: Proposal) -> Launch:
    launch = (
        replace(launch, checkpoint=None, problems=()) if proposal.starts_new_schedule else launch
    )
    return _under(launch, Options(set=proposal.keys).changed(proposal.options))


def changed(launch: Launch, changes: Mapping[str, Any]) -> Launch:
    """A launch with run options and keys of other values."""
    return _under(launch, Options().changed(changes))


def _under(launch: Launch, options: Options) -> Launch:
    given = options.launch()
    overrides = {key: v for key, v in launch.overrides.items() if key not in given.edits}
    if given.samples or (launch.samples and (given.gpus or given.batch_size)):
        launch = launch.without("epoch_length")
    return given.over(replace(launch, overrides=overrides))


def _count(name: str, value: Any) -> int:
    least = 0 if name == "resume_epoch" else 1
    if hasattr(value, "__index__") and least <= value <= limits.ITERATIONS:
        return index(value)
    raise LrvizError(
        f"--{name.replace('_', '-')} takes a whole number "
        f"from {least} to {limits.ITERATIONS:.0e}, not {quote_value(value)}"
    )
