"""What `check` finds out: each launch of a command, and one verdict on them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lrviz.findings import Finding, tally
from lrviz.simulation import Simulation
from lrviz.source import Span
from lrviz.trainers.common import Plan, value_of
from lrviz.trainers.common.config.facts import Subset
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.words import count

GO, STOP, CANNOT_TELL = range(3)


class CheckedLaunch(NamedTuple):
    """One start of a trainer, and what is wrong with it."""

    findings: list[Finding]
    plan: Plan[Any] | None = None  # None if the command could not be read
    is_training: bool = True  # False for a program that does something else
    place: Span | None = None  # of its program, in the command or in a script

    @property
    def simulation(self) -> Simulation | None:
        if not (self.plan and self.plan.schedule):
            return None
        name = self.plan.document.source.name
        return Simulation(name, self.plan, self.plan.schedule, self.findings)

    @property
    def samples(self) -> int | None:
        if self.plan is None:
            return None
        subset = self.plan.fact(Subset)
        return subset.samples if subset else value_of(self.plan.launch.samples)

    @property
    def resumes_from(self) -> str | None:
        checkpoint = self.plan.launch.checkpoint if self.plan else None
        return checkpoint.path if checkpoint and checkpoint.path else None

    @property
    def crashes(self) -> bool:
        return any(finding.crash for finding in self.findings)

    def status(self, strict: bool = False) -> int:
        found = tally(self.findings)
        if self.crashes or (self.plan and found["error"]):
            return STOP
        if self.simulation is None:
            return CANNOT_TELL
        return STOP if strict and found["warning"] else GO

    def verdict(self, strict: bool = False) -> str:
        status = self.status(strict)
        if self.crashes:
            return "Stop: this launch crashes."
        if status == CANNOT_TELL or self.plan is None:
            errors = (finding for finding in self.findings if finding.severity == "error")
            cause = (self.plan and self.plan.obstacle) or next(errors, self.findings[0])
            return f"Cannot tell: {cause.message}."
        course = f"this {_describe_start(self.plan)}"
        if self.plan.schedule:
            trains = "probably trains" if any(d.on_curve for d in self.plan.doubts) else "trains"
            course += f", and {trains} {count(self.plan.schedule.iterations, 'iteration')}"
        elif self.plan.reported(trains_nothing):
            return f"Stop: {course}, and trains nothing."
        found = tally(self.findings)
        warnings = count(found["warning"], "warning")
        if found["error"]:
            return f"Stop, for {count(found['error'], 'error')}: {course}."
        if status == STOP:
            return f"Stop, for {warnings} under --strict: {course}."
        return f"Go, with {warnings}: {course}." if found["warning"] else f"Go: {course}."


def _describe_start(plan: Plan[Any]) -> str:
    checkpoint = plan.launch.checkpoint
    if not (checkpoint and plan.is_resumed):
        if checkpoint and checkpoint.path:
            return f"starts a new schedule from {checkpoint.path}"
        return "starts afresh"
    resumes = f"resumes {checkpoint.path}" if checkpoint.path else "resumes"
    if plan.reading.length and not plan.reading.length.by_epoch:
        return f"{resumes} at iteration {checkpoint.iteration or 0:,}"
    return f"{resumes} at epoch {checkpoint.epochs}"


@dataclass(frozen=True, repr=False)
class Check:
    """The findings, the status and the verdict cover every launch. The rest is the first one's."""

    launches: Sequence[CheckedLaunch]

    def __repr__(self) -> str:
        return f"<Check: {self.verdict()}>"

    @property
    def findings(self) -> list[Finding]:
        """A finding that several launches share comes once."""
        found: dict[object, Finding] = {}
        for launch in self.launches:
            for finding in launch.findings:
                found.setdefault((finding.rule, finding.message, str(finding.span)), finding)
        return list(found.values())

    @property
    def plan(self) -> Plan[Any] | None:
        return self.launches[0].plan

    @property
    def simulation(self) -> Simulation | None:
        return self.launches[0].simulation

    @property
    def samples(self) -> int | None:
        return self.launches[0].samples

    @property
    def resumes_from(self) -> str | None:
        return self.launches[0].resumes_from

    def status(self, strict: bool = False) -> int:
        return self._worst_launch(strict).status(strict)

    def verdict(self, strict: bool = False) -> str:
        worst = self._worst_launch(strict)
        verdict = worst.verdict(strict)
        if len(self.launches) == 1:
            return verdict
        number = next(at for at, each in enumerate(self.launches, 1) if each is worst)
        if worst.status(strict) != GO:
            return f"{verdict[:-1]} (launch {number} of {len(self.launches)})."
        warnings = tally(self.findings)["warning"]
        go = f"Go, with {count(warnings, 'warning')}" if warnings else "Go"
        plans = [launch.plan for launch in self.launches if launch.plan]
        total = sum(plan.schedule.iterations for plan in plans if plan.schedule)
        train = (
            "probably train" if any(d.on_curve for plan in plans for d in plan.doubts) else "train"
        )
        return f"{go}: {len(self.launches)} launches {train} {count(total, 'iteration')} in all."

    def _worst_launch(self, strict: bool) -> CheckedLaunch:
        """Pick the first launch that is a stop, else the first that cannot be told."""
        order = (STOP, CANNOT_TELL, GO)
        return min(self.launches, key=lambda launch: order.index(launch.status(strict)))
