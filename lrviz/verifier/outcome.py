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
    """How one launch fared."""

    launch: LoggedLaunch
    tally: Tally | None = None  # None where there is no schedule
    cause: str = ""
    obstacle: LrvizError | None = None  # why the rates that it has cannot be compared

    @property
    def schedule(self) -> Schedule | None:
        return self.tally.schedule if self.tally else None

    @property
    def checked(self) -> int:
        return self.tally.checked if self.tally else 0

    @property
    def divergence(self) -> Divergence | None:
        return self.tally.first if self.tally else None

    @property
    def reached(self) -> int | None:
        """The last iteration that it is known to have done."""
        if self.tally is None:
            return None
        if self.launch.reached is not None:
            return self.launch.reached
        return self.tally.schedule.stop - 1 if self.launch.finished else self.tally.reached

    @property
    def finished(self) -> bool:
        return self.launch.finished or bool(
            self.schedule and self.reached == self.schedule.stop - 1
        )

    @property
    def resumed_at(self) -> int:
        return self.launch.plan.resumed_at if self.launch.plan else 0

    @property
    def percent_done(self) -> int:
        if self.schedule is None or self.reached is None:
            return 0
        epochs = self.schedule.epochs
        return int(100 * epochs.position(self.reached + 1) / epochs.position(self.schedule.stop))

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
    def trained(self) -> bool:
        return self.reached is not None or self.obstacle is not None


@dataclass(frozen=True, repr=False)
class Verification:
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
        return sum(outcome.checked for outcome in self.outcomes)

    @property
    def differing(self) -> int:
        return sum(outcome.tally.differing for outcome in self.outcomes if outcome.tally)

    @property
    def first_mismatch(self) -> LaunchOutcome | None:
        return next((outcome for outcome in self.outcomes if outcome.divergence), None)

    @property
    def unfinished(self) -> LaunchOutcome | None:
        """The last launch that trained, if it has not got to its end."""
        last = next((o for o in reversed(self.outcomes) if o.reached is not None), None)
        if not (last and last.schedule) or last.finished:
            return None
        return last if last.schedule.start <= (last.reached or 0) < last.schedule.stop else None

    @property
    def verdict(self) -> Verdict:
        return "mismatch" if self.first_mismatch else "match" if self.checked else "no-data"

    @property
    def status(self) -> int:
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
