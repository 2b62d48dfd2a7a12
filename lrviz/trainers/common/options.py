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
    """The run options that the user gave. Counts are checked here, for the CLI and API alike."""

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
                object.__setattr__(self, name, _require_count(name, value))
        if self.trainer_version is not None:
            object.__setattr__(self, "trainer_version", str(self.trainer_version))
        if self.before and self.resume_epoch is None:
            raise LrvizError(
                "--before describes the first launch of a resumed run",
                "add --resume-epoch with the number of epochs that it finished",
            )

    def with_changes(self, changes: Mapping[str, Any]) -> Options:
        """Copy the options with new values. A name that is no run option is a key for `set`."""
        options = {}
        edits = dict(self.set)
        for name, value in changes.items():
            if is_option(name):
                options[name.replace("-", "_")] = value
            else:
                edits[name] = value
        return replace(self, **options, set=edits)

    def launch(self) -> Launch:
        """Make the launch that these options describe."""
        givens: dict[str, Any] = {}
        for name in RUN_OPTIONS:
            if value := getattr(self, name):
                givens[name] = Given(value, Origin.OPTION, f"--{name.replace('_', '-')}")
        checkpoint = None
        if self.resume_epoch is not None:
            checkpoint = Checkpoint(self.resume_epoch, Origin.OPTION, before=self.before)
        return Launch(**givens, section=self.section or "", edits=self.set, checkpoint=checkpoint)


def is_option(name: str) -> bool:
    """Tell whether a name in --before or --sweep is a run option, and not a key of the config."""
    return name.replace("-", "_") in _NAMED


def apply_to_launch(launch: Launch, proposal: Proposal) -> Launch:
    """Return the launch as it would be if the user followed a proposed remedy."""
    if proposal.starts_new_schedule:
        launch = replace(launch, checkpoint=None, problems=())
    return _apply_options(launch, Options(set=proposal.keys).with_changes(proposal.options))


def change_launch(launch: Launch, changes: Mapping[str, Any]) -> Launch:
    """Copy a launch with new values for some run options and dotted keys."""
    return _apply_options(launch, Options().with_changes(changes))


def _apply_options(launch: Launch, options: Options) -> Launch:
    """Copy a launch with these options in force, and drop what they make out of date."""
    given = options.launch()
    overrides = {key: value for key, value in launch.overrides.items() if key not in given.edits}
    # An epoch's length is worked out again if one of its terms changes and the samples are known.
    if given.samples or (launch.samples and (given.gpus or given.batch_size)):
        launch = launch.without("epoch_length")
    return given.over(replace(launch, overrides=overrides))


def _require_count(option: str, value: Any) -> int:
    """Return an option's value as an int. Raises LrvizError if it is no whole number in range."""
    least = 0 if option == "resume_epoch" else 1
    if hasattr(value, "__index__") and least <= value <= limits.ITERATIONS:
        return index(value)
    raise LrvizError(
        f"--{option.replace('_', '-')} takes a whole number "
        f"from {least} to {limits.ITERATIONS:.0e}, not {quote_value(value)}"
    )
