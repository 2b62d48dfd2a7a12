"""What `check` finds out: each launch of a command, and one verdict on them all."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

from lrviz.checker.parts import VerdictPart, describe_origin, list_parts, part_of
from lrviz.findings import Finding, Severity, tally
from lrviz.simulation import Simulation
from lrviz.trainers.common import Plan, value_of
from lrviz.trainers.common.config.facts import Subset
from lrviz.words import format_count, join_words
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
    def parts(self) -> dict[str, VerdictPart]:
        program = self.command.program if self.command else ""
        return list_parts(program, self.plan, self.findings)

    @property
    def unchecked_parts(self) -> list[str]:
        return [name for name, part in self.parts.items() if part.status == "unchecked"]

    @property
    def is_uncertain(self) -> bool:
        return bool(self.plan and any(doubt.on_curve for doubt in self.plan.uncertainties))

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
        order = get_args(Severity)  # the gravest first
        cause = min(self.findings, key=lambda each: (order.index(each.severity), not each.crash))
        return cause.message


def _pick_worst(launches: Sequence[CheckedLaunch], strict: bool) -> CheckedLaunch:
    """Pick the first launch that is a stop, else the first that cannot be told."""
    order = (STOP, CANNOT_TELL, GO)
    return min(launches, key=lambda launch: order.index(launch.status(strict)))


def _word_verdict(launches: Sequence[CheckedLaunch], findings: list[Finding], strict: bool) -> str:
    worst = _pick_worst(launches, strict)
    unchecked = [f"the {name}" for launch in launches for name in launch.unchecked_parts]
    if worst.status(strict) == GO:
        verdict = _word_go(launches, findings)
        unchecked.append("the model")  # lrviz never builds it
    else:
        verdict = _word_refusal(worst, strict)
        if len(launches) > 1:
            number = next(at for at, each in enumerate(launches, 1) if each is worst)
            verdict += f" (launch {number} of {len(launches)})"
    if unchecked:
        verdict += f". Not checked: {join_words(dict.fromkeys(unchecked))}"
    return f"{verdict}."


def _word_go(launches: Sequence[CheckedLaunch], findings: list[Finding]) -> str:
    warning_count = tally(findings)["warning"]
    lead = f"Go, with {format_count(warning_count, 'warning')}" if warning_count else "Go"
    verdict = f"{lead}: {_describe_training(launches)}"
    for finding in findings:
        # Such a warning is often about checkpoints that the launch overwrites.
        if finding.severity == "warning" and part_of(finding) == "start":
            return f"{verdict}. Take care: {_first_sentence(finding.message)}"
    return verdict


def _word_refusal(launch: CheckedLaunch, strict: bool) -> str:
    """Word a Stop or a Cannot tell, with its reason."""
    reason = launch.explain(strict)
    if launch.status(strict) == CANNOT_TELL:
        return f"Cannot tell: {reason}"
    reason = _first_sentence(reason)  # the finding has the details
    if launch.status(strict=False) == GO:
        return f"Stop, under --strict: {reason}"
    error_count = tally(launch.findings)["error"]
    if error_count > 1:
        return f"Stop, for {error_count} errors. The first: {reason}"
    return f"Stop: {reason}"


def _first_sentence(message: str) -> str:
    return re.split(r"\. (?=[A-Z])", message)[0]


def _describe_training(launches: Sequence[CheckedLaunch]) -> str:
    plans = [launch.plan for launch in launches if launch.plan]
    total = format_count(
        sum(plan.schedule.iterations for plan in plans if plan.schedule), "iteration"
    )
    probably = "probably " if any(launch.is_uncertain for launch in launches) else ""
    if len(plans) > 1:
        return f"{len(plans)} launches {probably}train {total} in all"
    return f"this {probably}trains {total} {describe_origin(plans[0])}"


@dataclass(frozen=True, repr=False)
class CheckResult:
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
    def parts(self) -> dict[str, VerdictPart]:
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
