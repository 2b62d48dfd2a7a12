"""What `check` finds out: each launch of a command, and one verdict on them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

from lrviz.checker.parts import VerdictPart, describe_origin, list_parts, part_of
from lrviz.findings import Finding, Severity, count_by_severity
from lrviz.simulation import Simulation
from lrviz.trainers.common import Plan, value_of
from lrviz.trainers.common.config.facts import Subset
from lrviz.words import format_count, join_words
from lrviz.workspace.command import Command

# The status of a launch, which is also the exit code of `lrviz check`.
GO = 0
STOP = 1
CANNOT_TELL = 2


class Correction(NamedTuple):
    """The typed command, with all that a command can fix."""

    words: tuple[str, ...]
    is_sufficient: bool  # lrviz has checked it, and found no error
    warning_count: int = 0  # that it still has


class CheckedLaunch(NamedTuple):
    """One start of a trainer, and what is wrong with it."""

    findings: list[Finding]
    plan: Plan[Any] | None = None  # None if the command could not be read
    is_training: bool = True  # False for a program that does something else
    command: Command | None = None
    correction: Correction | None = None

    @property
    def parts(self) -> dict[str, VerdictPart]:
        """The status and a description of the command, config, data, start and schedule."""
        program = self.command.program if self.command else ""
        return list_parts(program, self.plan, self.findings)

    @property
    def unchecked_parts(self) -> list[str]:
        return [name for name, part in self.parts.items() if part.status == "unchecked"]

    @property
    def is_uncertain(self) -> bool:
        """Whether the real curve may be visibly different from the simulated one."""
        uncertainties = self.plan.uncertainties if self.plan else ()
        return any(uncertainty.on_curve for uncertainty in uncertainties)

    @property
    def simulation(self) -> Simulation | None:
        """The launch as a run that can be drawn; None if it has no schedule."""
        if not (self.plan and self.plan.schedule):
            return None
        name = self.plan.document.source.name
        return Simulation(name, self.plan, self.plan.schedule, self.findings)

    @property
    def samples(self) -> int | None:
        """How many samples it trains on, which may be a subset of the data; None if unknown."""
        if self.plan is None:
            return None
        subset = self.plan.fact(Subset)
        return subset.samples if subset else value_of(self.plan.launch.samples)

    @property
    def resumes_from(self) -> str | None:
        """The path of the checkpoint that it loads, if there is one."""
        checkpoint = self.plan.launch.checkpoint if self.plan else None
        return checkpoint.path if checkpoint and checkpoint.path else None

    @property
    def crashes(self) -> bool:
        return any(finding.crash for finding in self.findings)

    def status(self, strict: bool = False) -> int:
        """Return GO, STOP or CANNOT_TELL. With `strict`, a warning is a stop too."""
        counts = count_by_severity(self.findings)
        if self.crashes or (self.plan and counts["error"]):
            return STOP
        if self.simulation is None:
            return CANNOT_TELL
        return STOP if strict and counts["warning"] else GO

    def verdict(self, strict: bool = False) -> str:
        """Return the sentence that begins with Go, Stop or Cannot tell. See `status`."""
        return _word_verdict([self], self.findings, strict)

    def find_reason(self, strict: bool) -> str:
        """Return the message that explains a stop, or why lrviz cannot tell."""
        if self.status(strict) == CANNOT_TELL and self.plan and self.plan.obstacle:
            return self.plan.obstacle.message
        gravest = min(self.findings, key=_rank_by_gravity)
        return gravest.headline or gravest.message


def _rank_by_gravity(finding: Finding) -> tuple[int, bool]:
    """Return a sort key that puts errors before warnings and notes, and crashes first of all."""
    return get_args(Severity).index(finding.severity), not finding.crash


def _pick_worst(launches: Sequence[CheckedLaunch], strict: bool) -> CheckedLaunch:
    """Pick the first launch that is a stop, else the first that cannot be told."""
    order = (STOP, CANNOT_TELL, GO)
    return min(launches, key=lambda launch: order.index(launch.status(strict)))


def _word_verdict(launches: Sequence[CheckedLaunch], findings: list[Finding], strict: bool) -> str:
    """Write the last line of a check: the worst launch's verdict, and what was not checked."""
    worst = _pick_worst(launches, strict)
    unchecked = [f"the {name}" for launch in launches for name in launch.unchecked_parts]
    if worst.status(strict) == GO:
        verdict = _word_go(launches, findings)
        unchecked.append("the model")  # lrviz never builds it
    else:
        verdict = _word_refusal(worst, strict)
        if len(launches) > 1:
            number = next(number for number, launch in enumerate(launches, 1) if launch is worst)
            verdict += f" (launch {number} of {len(launches)})"
    if unchecked:
        verdict += f". Not checked: {join_words(dict.fromkeys(unchecked))}"
    return f"{verdict}."


def _word_go(launches: Sequence[CheckedLaunch], findings: list[Finding]) -> str:
    """Write the verdict Go: what the launches will train, and any warning about their start."""
    warning_count = count_by_severity(findings)["warning"]
    lead = f"Go, with {format_count(warning_count, 'warning')}" if warning_count else "Go"
    verdict = f"{lead}: {_describe_training(launches)}"
    for finding in findings:
        # Such a warning is often about checkpoints that the launch overwrites.
        if finding.severity == "warning" and part_of(finding) == "start":
            return f"{verdict}. Take care: {finding.headline or finding.message}"
    return verdict


def _word_refusal(launch: CheckedLaunch, strict: bool) -> str:
    """Write the verdict Stop or Cannot tell for a launch, with its reason."""
    reason = launch.find_reason(strict)
    if launch.status(strict) == CANNOT_TELL:
        return f"Cannot tell: {reason}"
    if launch.status(strict=False) == GO:
        return f"Stop, under --strict: {reason}"
    error_count = count_by_severity(launch.findings)["error"]
    if error_count > 1:
        return f"Stop, for {error_count} errors. The first: {reason}"
    return f"Stop: {reason}"


def _describe_training(launches: Sequence[CheckedLaunch]) -> str:
    """Say how much the launches train, as in "this trains 2,000 iterations as a new run"."""
    plans = [launch.plan for launch in launches if launch.plan]
    iterations = sum(plan.schedule.iterations for plan in plans if plan.schedule)
    total = format_count(iterations, "iteration")
    probably = "probably " if any(launch.is_uncertain for launch in launches) else ""
    if len(plans) > 1:
        return f"{len(plans)} launches {probably}train {total} in all"
    return f"this {probably}trains {total} {describe_origin(plans[0])}"


@dataclass(frozen=True, repr=False)
class CheckResult:
    """What `check` found out about all the launches of a command.

    The findings, the status and the verdict cover every launch. The rest is the first one's.
    """

    launches: Sequence[CheckedLaunch]

    def __repr__(self) -> str:
        return f"<Check: {self.verdict()}>"

    @property
    def findings(self) -> list[Finding]:
        """The findings of all launches. One that several of them share comes once."""
        distinct: dict[object, Finding] = {}
        for launch in self.launches:
            for finding in launch.findings:
                identity = (finding.rule, finding.message, str(finding.span))
                distinct.setdefault(identity, finding)
        return list(distinct.values())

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
        """The corrected command of one launch: the first that is a Stop, if any has one."""
        corrected = [launch for launch in self.launches if launch.correction]
        if not corrected:
            return None
        correction = _pick_worst(corrected, strict=False).correction  # warnings are no Stop here
        if correction and len(self.launches) > 1:
            return correction._replace(is_sufficient=False)  # it was checked for one launch only
        return correction

    def status(self, strict: bool = False) -> int:
        """Return the worst launch's GO, STOP or CANNOT_TELL. With `strict`, a warning stops."""
        return _pick_worst(self.launches, strict).status(strict)

    def verdict(self, strict: bool = False) -> str:
        """Return the sentence that begins with Go, Stop or Cannot tell. See `status`."""
        return _word_verdict(self.launches, self.findings, strict)
