"""What lrviz draws: a run, which is simulated from a config or read from its logs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.findings import Finding
from lrviz.schedule import Curve, KeyPoint, Schedule
from lrviz.trainers.common import Plan, Trainer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Iterations = range | NDArray[np.int64]


@dataclass(frozen=True, repr=False)
class Run(ABC):
    """A schedule with its findings.

    The arrays have an item for each row of the CSV, and are computed when first asked for.
    """

    name: str
    plan: Plan[Any] | None  # of its last launch; None if the logs lack its config
    schedule: Schedule
    findings: list[Finding]
    swept: tuple[str, ...] = ()  # in a sweep, each key with its value here, as "gpus=4"

    @property
    @abstractmethod
    def path(self) -> str:
        """The config or the run, as the user named it."""

    @property
    @abstractmethod
    def trainer(self) -> Trainer[Any]: ...

    @property
    @abstractmethod
    def input_files(self) -> list[str]:
        """The files that were read, which no output may replace."""

    @property
    @abstractmethod
    def history(self) -> list[str]:
        """Sentences that say how the run was resumed, and how far it has got."""

    @abstractmethod
    def reservations(self, *, minor: bool = True) -> Iterator[str]:
        """Yield the caveats to print with the curve. `minor` adds those too small for a figure."""

    @property
    def arithmetic(self) -> str:
        """How the run's length comes about; empty if no single product gives it."""
        return self.plan.arithmetic if self.plan else ""

    @property
    def mode(self) -> str:
        """The kind of schedule, in the trainer's words; empty if lrviz does not know it."""
        return self.plan.reading.mode if self.plan and self.plan.schedule else ""

    @property
    def first_epoch(self) -> int:
        """The number that the trainer's log gives to the epoch that lrviz calls 0."""
        return self.plan.reading.first_epoch if self.plan else 0

    @property
    def logged(self) -> bool:
        """Whether any of the rates are taken from a log, and not simulated."""
        return False

    @property
    def known_iterations(self) -> Sequence[Iterations]:
        """The iterations that have a rate, in ascending stretches."""
        return [range(self.schedule.start, self.schedule.stop)]

    @property
    def launches(self) -> Sequence[Schedule]:
        """The schedule, cut where a resume began a new launch."""
        return [self.schedule]

    @property
    def unbroken(self) -> Schedule | None:
        """For a simulated resume: the first launch, had nothing stopped it."""
        return None

    @property
    def first_launch(self) -> Schedule | None:
        """For a simulated resume: what was trained before the checkpoint."""
        return None

    def findings_to_print(self) -> list[Finding]:
        """Return the findings, but for those that would repeat a reservation."""
        return self.findings

    @property
    def iterations(self) -> int:
        return self.schedule.iterations

    @property
    def row_count(self) -> int:
        """The number of iterations that have a rate, and so of rows in the CSV."""
        return sum(map(len, self.known_iterations))

    @cached_property
    def key_points(self) -> dict[str, KeyPoint]:
        return self.schedule.key_points()

    @cached_property
    def iteration(self) -> NDArray[np.int64]:
        """The iteration of each row."""
        import numpy as np

        require_tabulable(self.row_count)
        return np.concatenate([as_array(stretch) for stretch in self.known_iterations])

    @cached_property
    def epoch(self) -> NDArray[np.int64]:
        """The number of finished epochs at each row."""
        epochs: NDArray[np.int64] = self.schedule.epochs.of(self.iteration)
        return epochs

    @cached_property
    def lr(self) -> NDArray[np.float64]:
        return self.schedule.lr.sample(self.iteration)

    @cached_property
    def momentum(self) -> NDArray[np.float64]:
        """The momentum at each row; NaN where the optimizer has none."""
        return (self.schedule.momentum or Curve(())).sample(self.iteration)

    @cached_property
    def weight_decay(self) -> NDArray[np.float64]:
        """The weight decay at each row; NaN where no scheduler moves it."""
        return (self.schedule.weight_decay or Curve(())).sample(self.iteration)

    @cached_property
    def groups(self) -> dict[str, NDArray[np.float64]]:
        """The rates of further parameter groups."""
        return {name: curve.sample(self.iteration) for name, curve in self.schedule.groups.items()}


def as_array(iterations: Iterations) -> NDArray[np.int64]:
    import numpy as np

    if isinstance(iterations, range):
        return np.arange(iterations.start, iterations.stop, dtype=np.int64)
    return iterations


def require_tabulable(rows: int) -> None:
    """Raise LrvizError if a table of this many rows is beyond the limit."""
    if rows > limits.CSV_ROWS:
        raise LrvizError(
            f"{rows:,} iterations are more than the limit of {limits.CSV_ROWS:,} rows for a table",
            "check --samples; a picture or --format json has no such limit",
        )
