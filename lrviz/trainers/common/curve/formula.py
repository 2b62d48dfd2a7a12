"""A schedule that is a formula of the iteration count, as in OpenPCDet and its forerunners."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lrviz.limits import ITERATIONS
from lrviz.schedule import Curve, Epochs, Phase, Schedule
from lrviz.trainers.common.config.facts import Clipping
from lrviz.trainers.common.config.length import Length
from lrviz.trainers.common.config.reader import Reader

# A formula holds for any iteration: a resumed run can go past the end that it was sized for.
OPEN = 4 * ITERATIONS


class Timeline(NamedTuple):
    """The epochs and iterations of a run, which a formula needs in order to give its phases."""

    epochs: Epochs
    epoch_count: int
    total: int  # the iterations that the schedule is sized for
    start: int = 0  # of this launch


# Gapless, from iteration 0 to OPEN.
Phases = Callable[[Timeline], list[Phase]]


class Formula(NamedTuple):
    """The rate and the momentum of a run, each as a function from its timeline to phases."""

    rates: Phases
    momenta: Phases  # it gives none where the config does not tell
    momentum_name: str = "Adam β1"
    kept: Mapping[str, float] = {}  # by key name: what a checkpoint of the run puts back

    def schedule(self, timeline: Timeline) -> Schedule:
        """Evaluate the formula for one launch, from its first iteration to its last epoch's end."""
        start = timeline.start
        stop = timeline.epochs.start_of(timeline.epoch_count)
        lr = Curve.of(self.rates(timeline), start, stop)
        momentum_phases = self.momenta(timeline)
        momentum = Curve.of(momentum_phases, start, stop) if momentum_phases else None
        return Schedule(lr, momentum, timeline.epochs, self.momentum_name)


def read_clipping(keys: Reader, key: str, default: float | None = None) -> None:
    """Read the limit on the gradients' norm at `key`, and note it for the rules unless infinite."""
    if keys.root.get(key) != math.inf:
        limit = keys.number(key, default, needed=False, accepts_text=True)
        if limit is not None:
            keys.note(Clipping(key, limit))


class Context(NamedTuple):
    """What is known of a run by the time that its optimizer's own keys are read."""

    key: Callable[[str], str]  # from a name such as LR to its dotted key
    lr: float | None
    length: Length | None
    total: int | None  # the iterations that the schedule is sized for
    epochs: int | None = None  # known even where the length is not
    defaults: Mapping[str, Any] = {}  # by dotted key
    resumed_after: int | None = None  # the epochs that the checkpoint has behind it
    saved: Formula | None = None  # of the launch that wrote the checkpoint
    new_schedule_advice: str = ""  # how to start without it
