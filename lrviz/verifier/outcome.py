"""What `verify` finds: of each launch, and of the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lrviz.errors import LrvizError
from lrviz.findings import Finding
from lrviz.schedule import Schedule
from lrviz.trainers.common import Trainer
from lrviz.trainers.common.logs import LoggedLaunch
from lrviz.verifier.config_changes import ConfigComparison
from lrviz.verifier.tally import Divergence, Tally

Verdict = Literal["match", "mismatch", "no-data"]


@dataclass(frozen=True)
class LaunchOutcome:
    """How the rates of one launch compare with its simulation."""

    launch: LoggedLaunch
    tally: Tally | None = None  # None where there is no schedule
    cause: str = ""  # the likely one, if the rates differ
    obstacle: LrvizError | None = None  # why the rates that it has cannot be compared

    @property
    def schedule(self) -> Schedule | None:
        return self.tally.schedule if self.tally else None

    @property
    def checked(self) -> int:
        """The number of logged rates that were compared."""
        return self.tally.checked if self.tally else 0

    @property
    def divergence(self) -> Divergence | None:
        """The earliest rate that differs from the simulation, if any does."""
        return self.tally.first_divergence if self.tally else None

    @property
    def last_iteration(self) -> int | None:
        """The last iteration that it is known to have done. None without a schedule or training."""
        if self.tally is None:
            return None
        if self.launch.last_iteration is not None:
            return self.launch.last_iteration
        if self.launch.is_finished:
            return self.tally.schedule.stop - 1
        return self.tally.last_iteration

    @property
    def is_finished(self) -> bool:
        """Whether the log says that the launch ended, or shows its last iteration."""
        if self.launch.is_finished:
            return True
        return self.schedule is not None and self.last_iteration == self.schedule.stop - 1

    @property
    def resumed_at(self) -> int:
        """The epochs that were finished when this launch began; 0 unless it resumed."""
        return self.launch.plan.resumed_at if self.launch.plan else 0

    @property
    def percent_done(self) -> int:
        """How much of the whole run is done, earlier launches included; 0 if not known."""
        if self.schedule is None or self.last_iteration is None:
            return 0
        epochs = self.schedule.epochs
        return int(
            100 * epochs.position(self.last_iteration + 1) / epochs.position(self.schedule.stop)
        )

    @property
    def first_epoch(self) -> int:
        """The number that its log gives to the epoch that lrviz calls 0."""
        if self.launch.first_epoch is not None:
            return self.launch.first_epoch
        return self.launch.plan.reading.first_epoch if self.launch.plan else 0

    @property
    def config_file(self) -> str | None:
        """The file that the launch's config was read from: its log, or a file beside that."""
        plan = self.launch.plan
        if plan is None:
            return None
        source = plan.document.source
        return source.name if source.path else self.launch.name

    @property
    def has_trained(self) -> bool:
        """Whether the launch has trained at all, even if its rates cannot be compared."""
        return self.last_iteration is not None or self.obstacle is not None


@dataclass(frozen=True, repr=False)
class Verification:
    """The result of `verify` for one run, which may have had several launches."""

    name: str
    trainer: Trainer[Any]
    files: Sequence[Path]
    outcomes: Sequence[LaunchOutcome]  # oldest first
    findings: list[Finding]
    unused_options: Sequence[str]  # those that the log settles otherwise
    compared_config: ConfigComparison | None = None  # for --config

    def __repr__(self) -> str:
        return f"<Verification of {self.name}: {self.verdict}, {self.checked:,} checked>"

    @property
    def checked(self) -> int:
        """The number of logged rates that were compared, in all launches."""
        return sum(outcome.checked for outcome in self.outcomes)

    @property
    def differing(self) -> int:
        """The number of logged rates that differ from the simulation, in all launches."""
        return sum(outcome.tally.differing for outcome in self.outcomes if outcome.tally)

    @property
    def first_mismatch(self) -> LaunchOutcome | None:
        """The oldest launch that has a differing rate."""
        return next((outcome for outcome in self.outcomes if outcome.divergence), None)

    @property
    def unfinished_launch(self) -> LaunchOutcome | None:
        """The last launch that trained, if it has not got to its end."""
        for outcome in reversed(self.outcomes):
            if outcome.last_iteration is None:
                continue
            if outcome.schedule is None or outcome.is_finished:
                return None
            is_within_run = outcome.schedule.start <= outcome.last_iteration < outcome.schedule.stop
            return outcome if is_within_run else None
        return None

    @property
    def verdict(self) -> Verdict:
        if self.first_mismatch:
            return "mismatch"
        return "match" if self.checked else "no-data"

    @property
    def status(self) -> int:
        """The exit code: 1 for a mismatch, an error or a --config that differs, and else 0."""
        has_error = any(finding.severity == "error" for finding in self.findings)
        is_edited = bool(self.compared_config and self.compared_config.changed_keys)
        return int(has_error or is_edited or self.verdict == "mismatch")


@dataclass(frozen=True)
class UnverifiedRun:
    """One of several runs, which could not be read or simulated."""

    name: str
    error: LrvizError
    verdict = "not-checked"
    status = 2
