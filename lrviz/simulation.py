"""A config's schedule together with what the audit says of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lrviz.auditor import RuleSelection
from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.findings import Finding
from lrviz.runs import Run
from lrviz.schedule import Schedule
from lrviz.trainers import plan_of
from lrviz.trainers.common import Options, Plan, Trainer, list_findings
from lrviz.trainers.common.rules.continuity import count_iterations_done, describe_resume_point
from lrviz.trainers.common.rules.kinds import needs_samples, uncertain_schedule
from lrviz.words import join_words

_MOST_UNCERTAINTIES = 3  # that are printed with the curve; the findings have them all


@dataclass(frozen=True, repr=False)
class Simulation(Run):
    """The run that a config would give."""

    plan: Plan[Any]

    def __repr__(self) -> str:
        return f"<Simulation of {self.name}: {self.iterations:,} iterations>"

    @property
    def path(self) -> str:
        return self.plan.document.source.name

    @property
    def trainer(self) -> Trainer[Any]:
        return self.plan.trainer

    @property
    def input_files(self) -> list[str]:
        configs = [source.real_path for source in self.plan.sources]
        return [*configs, *self.plan.launch.data_files]

    @property
    def unbroken(self) -> Schedule | None:
        """For a resume: the schedule of the first launch, had nothing stopped it."""
        earlier_launch = self.plan.earlier
        return earlier_launch.schedule if earlier_launch else None

    @property
    def first_launch(self) -> Schedule | None:
        """For a resume: the part of the first launch's schedule that came before the checkpoint."""
        unbroken = self.unbroken
        if unbroken is None:
            return None
        return unbroken.within(unbroken.start, count_iterations_done(self.plan, unbroken))

    @property
    def history(self) -> list[str]:
        """A sentence on where the run resumes, and none for a run from the start."""
        if not (self.plan.is_resumed and self.schedule.start):
            return []
        line = f"Resumed after {describe_resume_point(self.plan)}"
        if before := self.plan.before:
            earlier = join_words(f"{name} {value}" for name, value in before.items())
            line += f" (before: {earlier})"
        return [f"{line}: iterations {self.schedule.start:,} to {self.schedule.stop - 1:,}"]

    def reservations(self, *, minor: bool = True) -> Iterator[str]:
        """Yield the caveats of the curve: a crash, another error, and what is uncertain.

        Without `minor`, only those uncertainties count that would show in a figure.
        """
        errors = [finding for finding in self.findings if finding.severity == "error"]
        crashes = [error for error in errors if error.crash]
        other_errors = [error for error in errors if not error.crash]
        if crashes:
            yield f"Fix this first: {crashes[0].message}. The curve shows the run after that fix."
        if other_errors:
            yield f"This run will not train properly: {other_errors[0].message}."
        uncertainties = [
            problem for problem in self.plan.uncertainties if minor or problem.on_curve
        ]
        for uncertainty in uncertainties[:_MOST_UNCERTAINTIES]:
            yield f"Not certain: {uncertainty.message}."

    def findings_to_print(self) -> list[Finding]:
        """Return the findings, without the notes on uncertainty if the caveats show them all."""
        if len(self.plan.uncertainties) > _MOST_UNCERTAINTIES:
            return self.findings
        return [
            finding
            for finding in self.findings
            if finding.severity != "note" or finding.rule != uncertain_schedule.id
        ]


def simulate(document: Document, options: Options) -> Simulation:
    """Simulate a config. If the options lack the sample count, try to count the data on disk."""
    plan = plan_of(document, options)
    if plan.obstacle and plan.obstacle.rule == needs_samples.id:
        from lrviz.trainers.starting import plan_with_counted_samples

        with suppress(LrvizError):  # a config is often plotted far from its data
            with_samples = plan_with_counted_samples(plan)
            if with_samples.launch.samples:
                plan = with_samples
    return make_simulation(plan)


def make_simulation(plan: Plan[Any]) -> Simulation:
    """Pair a plan's schedule with its findings. Raise LrvizError if it has no schedule."""
    findings = list_findings(plan)
    if plan.schedule is None:
        raise _explain_missing_curve(plan, findings)
    return Simulation(
        name=plan.document.source.name,
        plan=plan,
        schedule=plan.schedule,
        findings=RuleSelection().of(findings),
    )


def _explain_missing_curve(plan: Plan[Any], findings: list[Finding]) -> LrvizError:
    """Make the error for a plan without a schedule, from the finding that blocks it."""
    obstacle = plan.obstacle
    assert obstacle, "a plan lacks its schedule only where a problem blocks it"
    if obstacle.rule == needs_samples.id:
        message = "the length of the run depends on the number of training samples"
        return LrvizError(message, obstacle.remedy)
    cause = next(
        finding
        for finding in findings
        if (finding.rule, finding.key) == (obstacle.rule, obstacle.key)
    )
    return LrvizError(f"no curve to draw: {cause.message}", cause.help, cause.span)
