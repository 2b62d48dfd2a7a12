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
from lrviz.trainers.common import Options, Plan, Trainer, findings_of
from lrviz.trainers.common.rules.continuity import describe_resume_point, iterations_done
from lrviz.trainers.common.rules.kinds import needs_samples, uncertain_schedule
from lrviz.words import join_words

_MOST_DOUBTS = 3  # the findings have them all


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
        first = self.plan.earlier
        return first.schedule if first else None

    @property
    def first_launch(self) -> Schedule | None:
        whole = self.unbroken
        return whole and whole.within(whole.start, iterations_done(self.plan, whole))

    @property
    def history(self) -> list[str]:
        if not (self.plan.is_resumed and self.schedule.start):
            return []
        line = f"Resumed after {describe_resume_point(self.plan)}"
        if before := self.plan.before:
            earlier = join_words(f"{name} {value}" for name, value in before.items())
            line += f" (before: {earlier})"
        return [f"{line}: iterations {self.schedule.start:,} to {self.schedule.stop - 1:,}"]

    def reservations(self, *, minor: bool = True) -> Iterator[str]:
        errors = [finding for finding in self.findings if finding.severity == "error"]
        if crash := next((error for error in errors if error.crash), None):
            yield f"This is the intended curve: {crash.message}."
        if ruin := next((error for error in errors if not error.crash), None):
            yield f"This run is ruined: {ruin.message}."
        for doubt in [d for d in self.plan.uncertainties if minor or d.on_curve][:_MOST_DOUBTS]:
            yield f"Not certain: {doubt.message}."

    def findings_to_print(self) -> list[Finding]:
        if len(self.plan.uncertainties) > _MOST_DOUBTS:
            return self.findings
        return [
            finding
            for finding in self.findings
            if finding.severity != "note" or finding.rule != uncertain_schedule.id
        ]


def simulate(document: Document, options: Options) -> Simulation:
    plan = plan_of(document, options)
    if plan.obstacle and plan.obstacle.rule == needs_samples.id:
        from lrviz.trainers.starting import counted

        with suppress(LrvizError):  # a config is often plotted far from its data
            found = counted(plan)
            plan = found if found.launch.samples else plan
    return simulation_of(plan)


def simulation_of(plan: Plan[Any]) -> Simulation:
    findings = findings_of(plan)
    if plan.schedule is None:
        raise _refusal(plan, findings)
    return Simulation(plan.document.source.name, plan, plan.schedule, RuleSelection().of(findings))


def _refusal(plan: Plan[Any], findings: list[Finding]) -> LrvizError:
    obstacle = plan.obstacle
    assert obstacle, "a plan lacks its schedule only where a problem blocks it"
    if obstacle.rule == needs_samples.id:
        message = "the length of the run depends on the number of training samples"
        return LrvizError(message, obstacle.remedy)
    cause = next(f for f in findings if (f.rule, f.key) == (obstacle.rule, obstacle.key))
    return LrvizError(f"no curve to draw: {cause.message}", cause.help, cause.span)
