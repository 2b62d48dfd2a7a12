"""What `check` finds out: each launch of a command, and one verdict on them all."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

from lrviz.checker.parts import Part, describe_origin, list_parts, part_of
from lrviz.findings import Finding, Severity, tally
from lrviz.simulation import Simulation
from lrviz.trainers.common import Plan, value_of
from lrviz.trainers.common.config.facts import Subset
from lrviz.words import count, listed
from lrviz.workspace.command import Command

GO, STOP, CANNOT_TELL = range(3)


class Correction(NamedTuple):
    """The typed command, with all that a command can fix."""

    words: tuple[str, ...]
    is_enough: bool  # lrviz has checked it, and found no error
    warnings: int = 0  # that it still has


class CheckedLaunch(NamedTuple):
    """One start of a trainer, and what is wrong with it."""

    findings: list[Finding]
    plan: Plan[Any] | None = None  # None if the command could not be read
    is_training: bool = True  # False for a program that does something else
    command: Command | None = None
    correction: Correction | None = None

    @property
    def parts(self) -> dict[str, Part]:
        program = self.command.program if self.command else ""
        return list_parts(program, self.plan, self.findings)

    @property
    def is_uncertain(self) -> bool:
        return bool(self.plan and any(doubt.on_curve for doubt in self.plan.doubts))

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
        return _word_verdict([self], self.findings, strict)

    def explain(self, strict: bool) -> str:
        """Give the reason for a stop, or why lrviz cannot tell."""
        if self.status(strict) == CANNOT_TELL and self.plan and self.plan.obstacle:
            return self.plan.obstacle.message
        order = get_args(Severity)
        cause = min(self.findings, key=lambda each: (order.index(each.severity), not each.crash))
        return cause.message


def _pick_worst(launches: Sequence[CheckedLaunch], strict: bool) -> CheckedLaunch:
    """Pick the first launch that is a stop, else the first that cannot be told."""
    order = (STOP, CANNOT_TELL, GO)
    return min(launches, key=lambda launch: order.index(launch.status(strict)))


def _word_verdict(launches: Sequence[CheckedLaunch], findings: list[Finding], strict: bool) -> str:
    worst = _pick_worst(launches, strict)
    status = worst.status(strict)
    found = tally(findings)
    if status == GO:
        lead = f"Go, with {count(found['warning'], 'warning')}" if found["warning"] else "Go"
        reason = _describe_training(launches)
        # Such a warning is often about checkpoints that the launch overwrites.
        risks = (
            each for each in findings if each.severity == "warning" and part_of(each) == "start"
        )
        if risk := next(risks, None):
            reason += f". Take care: {_first_sentence(risk.message)}"
    else:
        lead = "Stop" if status == STOP else "Cannot tell"
        if status != worst.status():
            lead += ", under --strict"
        elif (errors := tally(worst.findings)["error"]) > 1 and status == STOP:
            lead += f", for {errors} errors. The first"
        reason = worst.explain(strict)
        if status == STOP:
            reason = _first_sentence(reason)  # the finding has the details
        if len(launches) > 1:
            number = next(at for at, each in enumerate(launches, 1) if each is worst)
            reason += f" (launch {number} of {len(launches)})"
    unchecked = [
        f"the {name}"
        for launch in launches
        for name, part in launch.parts.items()
        if part.status == "unchecked"
    ]
    if status == GO:
        unchecked.append("the model")  # lrviz never builds it
    rest = f" Not checked: {listed(dict.fromkeys(unchecked))}." if unchecked else ""
    return f"{lead}: {reason}.{rest}"


def _first_sentence(message: str) -> str:
    return re.split(r"\. (?=[A-Z])", message)[0]


def _describe_training(launches: Sequence[CheckedLaunch]) -> str:
    plans = [launch.plan for launch in launches if launch.plan]
    total = count(sum(plan.schedule.iterations for plan in plans if plan.schedule), "iteration")
    probably = "probably " if any(launch.is_uncertain for launch in launches) else ""
    if len(plans) > 1:
        return f"{len(plans)} launches {probably}train {total} in all"
    return f"this {probably}trains {total} {describe_origin(plans[0])}"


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

    @property
    def parts(self) -> dict[str, Part]:
        return self.launches[0].parts

    @property
    def correction(self) -> Correction | None:
        """Give the corrected command of the worst launch that has one."""
        corrected = [launch for launch in self.launches if launch.correction]
        correction = _pick_worst(corrected, strict=False).correction if corrected else None
        if correction and len(self.launches) > 1:
            return correction._replace(is_enough=False)  # it was checked for one launch only
        return correction

    def status(self, strict: bool = False) -> int:
        return _pick_worst(self.launches, strict).status(strict)

    def verdict(self, strict: bool = False) -> str:
        return _word_verdict(self.launches, self.findings, strict)
