"""A config's schedule together with what the audit says of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lrviz import limits
from lrviz.auditor import Selection
from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.findings import Finding
from lrviz.schedule import Curve, KeyPoint, Schedule
from lrviz.trainers import plan_of
from lrviz.trainers.common import Options, Plan, findings_of
from lrviz.trainers.common.rules.continuity import describe_resume_point, iterations_done
from lrviz.trainers.common.rules.kinds import needs_samples
from lrviz.words import listed

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


_MOST_DOUBTS = 3  # the findings have them all


@dataclass(frozen=True, repr=False)
class Simulation:
    """The arrays have one item per iteration, and are computed when first asked for."""

    name: str
    plan: Plan[Any]
    schedule: Schedule
    findings: list[Finding]
    swept: tuple[str, ...] = ()  # in a sweep, each key with its value here, as "gpus=4"

    def __repr__(self) -> str:
        return f"<Simulation of {self.name}: {self.iterations:,} iterations>"

    @property
    def iterations(self) -> int:
        return self.schedule.iterations

    @cached_property
    def key_points(self) -> dict[str, KeyPoint]:
        return self.schedule.key_points()

    @cached_property
    def iteration(self) -> NDArray[np.int64]:
        import numpy as np

        require_tabulable(self.iterations)
        return np.arange(self.schedule.start, self.schedule.stop, dtype=np.int64)

    @cached_property
    def epoch(self) -> NDArray[np.int64]:
        epochs: NDArray[np.int64] = self.schedule.epochs.of(self.iteration)
        return epochs

    @cached_property
    def lr(self) -> NDArray[np.float64]:
        return self.schedule.lr.sample(self.iteration)

    @cached_property
    def momentum(self) -> NDArray[np.float64]:
        """NaN where the optimizer has none."""
        return (self.schedule.momentum or Curve(())).sample(self.iteration)

    @cached_property
    def weight_decay(self) -> NDArray[np.float64]:
        """NaN where no scheduler moves it."""
        return (self.schedule.weight_decay or Curve(())).sample(self.iteration)

    @cached_property
    def groups(self) -> dict[str, NDArray[np.float64]]:
        """The rates of further parameter groups."""
        return {name: curve.sample(self.iteration) for name, curve in self.schedule.groups.items()}

    @property
    def unbroken(self) -> Schedule | None:
        """For a resumed run: the first launch, had nothing stopped it."""
        first = self.plan.earlier
        return first.schedule if first else None

    @property
    def first_launch(self) -> Schedule | None:
        """For a resumed run: what was trained before the checkpoint."""
        whole = self.unbroken
        return whole and whole.within(whole.start, iterations_done(self.plan, whole))

    @property
    def resumption(self) -> str:
        """For a resumed run: a line that says which part is simulated."""
        line = f"Resumed after {describe_resume_point(self.plan)}"
        if before := self.plan.before:
            earlier = listed(f"{name} {value}" for name, value in before.items())
            line += f" (before: {earlier})"
        return f"{line}: iterations {self.schedule.start:,} to {self.schedule.stop - 1:,}"

    def reservations(self, *, minor: bool = True) -> Iterator[str]:
        """What must be said with the curve. A minor doubt is too small to see in a figure."""
        errors = [finding for finding in self.findings if finding.severity == "error"]
        if crash := next((error for error in errors if error.crash), None):
            yield f"This is the intended curve: {crash.message}."
        if ruin := next((error for error in errors if not error.crash), None):
            yield f"This run is ruined: {ruin.message}."
        for doubt in [d for d in self.plan.doubts if minor or d.on_curve][:_MOST_DOUBTS]:
            yield f"Not certain: {doubt.message}."

    def unsaid(self) -> list[Finding]:
        """The findings, but for the notes that would repeat a reservation."""
        said = {doubt.message for doubt in self.plan.doubts[:_MOST_DOUBTS]}
        return [f for f in self.findings if f.severity != "note" or f.message not in said]


def require_tabulable(rows: int) -> None:
    if rows > limits.CSV_ROWS:
        raise LrvizError(
            f"{rows:,} iterations are more than the limit of {limits.CSV_ROWS:,} rows for a table",
            "check --samples; a picture or --format json has no such limit",
        )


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
    return Simulation(plan.document.source.name, plan, plan.schedule, Selection().of(findings))


def _refusal(plan: Plan[Any], findings: list[Finding]) -> LrvizError:
    obstacle = plan.obstacle
    assert obstacle, "a plan lacks its schedule only where a problem blocks it"
    if obstacle.rule == needs_samples.id:
        message = "the length of the run depends on the number of training samples"
        return LrvizError(message, obstacle.remedy)
    cause = next(f for f in findings if (f.rule, f.key) == (obstacle.rule, obstacle.key))
    return LrvizError(f"no curve to draw: {cause.message}", cause.help, cause.span)
