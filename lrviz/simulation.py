"""A config's schedule together with what the audit says of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from lrviz import limits
from lrviz.auditor import Selection
from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.findings import Finding
from lrviz.schedule import Curve, KeyPoint, Schedule
from lrviz.trainers import read_run
from lrviz.trainers.common import Options, Run, check
from lrviz.words import listed

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


_MOST_DOUBTS = 3  # the findings have them all


@dataclass(frozen=True, repr=False)
class Simulation:
    """The arrays have one item per iteration, and are computed when first asked for."""

    name: str
    run: Run
    schedule: Schedule
    findings: list[Finding]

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
    def groups(self) -> dict[str, NDArray[np.float64]]:
        """The rates of further parameter groups."""
        return {name: curve.sample(self.iteration) for name, curve in self.schedule.groups.items()}

    @property
    def unbroken(self) -> Schedule | None:
        """For a resumed run: the first launch, had nothing stopped it."""
        first = self.run.first_launch
        return first.schedule if first else None

    @property
    def first_launch(self) -> Schedule | None:
        """For a resumed run: what was trained before the checkpoint."""
        whole, finished = self.unbroken, self.run.resumed_at or 0
        return whole and whole.within(whole.start, whole.epochs.start_of(finished))

    @property
    def resumption(self) -> str:
        """For a resumed run: a line that says which part is simulated."""
        schedule, before = self.schedule, self.run.before
        earlier = listed(f"{name} {value}" for name, value in before.items()) if before else ""
        return (
            f"Resumed after epoch {self.run.resumed_at}"
            + f" (before: {earlier})" * bool(earlier)
            + f": iterations {schedule.start:,} to {schedule.stop - 1:,}"
        )

    def reservations(self) -> Iterator[str]:
        """What must be said wherever the curve is shown."""
        errors = [finding for finding in self.findings if finding.severity == "error"]
        if crash := next((error for error in errors if error.crash), None):
            yield f"This is the intended curve: {crash.message}."
        if ruin := next((error for error in errors if not error.crash), None):
            yield f"This run is ruined: {ruin.message}."
        for doubt in self.run.doubts[:_MOST_DOUBTS]:
            yield f"Not certain: {doubt.message}."


def require_tabulable(rows: int) -> None:
    if rows > limits.CSV_ROWS:
        raise LrvizError(
            f"{rows:,} iterations are more than the limit of {limits.CSV_ROWS:,} rows for a table",
            "check --samples; a picture or --format json has no such limit",
        )


def simulate(document: Document, options: Options) -> Simulation:
    return simulation_of(read_run(document, options))


def simulation_of(run: Run) -> Simulation:
    findings = check(run)
    if run.schedule is None:
        raise _refusal(run, findings)
    return Simulation(run.document.source.name, run, run.schedule, Selection().of(findings))


def _refusal(run: Run, findings: list[Finding]) -> LrvizError:
    blamed = [*(remark.key for remark in run.obstacles), *run.keys.blocking]
    blamed += [run.idle.key] if run.idle else []
    for key in blamed:
        causes = [finding for finding in findings if finding.key == key]
        if causes:
            cause = next((finding for finding in causes if finding.severity == "error"), causes[0])
            return LrvizError(f"no curve to draw: {cause.message}", cause.help, cause.span)
    return LrvizError(
        "the length of the run depends on the number of training samples", run.samples_help
    )
