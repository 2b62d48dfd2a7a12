"""What a trainer notes while it reads a config, in terms that the shared rules understand."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from lrviz.findings import Proposal
from lrviz.trainers.common.config.dotted_keys import is_within


class Rate(NamedTuple):
    """The key that sets the run's rate."""

    key: str
    value: float


class Momentum(NamedTuple):
    """The highest momentum that a key asks for."""

    key: str
    value: float


class Clipping(NamedTuple):
    """The norm to which the gradients are cut."""

    key: str
    value: float
    switch: str = ""  # the section that turns it off by being None


class DecayFactor(NamedTuple):
    """What the rate is multiplied by at a milestone that the run reaches."""

    key: str
    value: float
    floor: str = ""  # the key below which the rate cannot fall


class Floor(NamedTuple):
    """What a decay ends at."""

    key: str
    value: float
    rate: float  # that the decay starts from, in the value's unit: 1 if that is a ratio
    holds: bool = False  # the rate is never below it; else the rate heads for it
    group: str = ""  # whose rate that is, if not the optimizer's


class Milestones(NamedTuple):
    """The points of a step decay, and those of them that the run never gets to."""

    key: str
    written: Sequence[float]
    missed: Sequence[float]
    end: float
    end_key: str = ""
    form: type = list  # of the key: a list, text with commas between them, or the one int
    unit: str = "epoch"
    origin: int = 0  # the point of the run from which they count


class Warmup(NamedTuple):
    """The run's warm-up: its length, and the rate at which it starts."""

    key: str  # sets its length
    iterations: float
    rate_key: str = ""
    rate: float = 0.0  # at its start
    replay_switch: str = ""  # the key that switches it on, if a resumed launch repeats it


class MadeFor(NamedTuple):
    """The total batch that a config says it is for. Noted only where the run's own is known."""

    batch: int
    actual: int
    source: str  # "base_batch_size", "8xb2 in its name"
    key: str = ""  # that holds it
    power: float = 1  # of the batch that the rate goes with; 0 where the trainer makes up for it
    length_key: str = ""  # of a run that counts iterations


class UnusedKey(NamedTuple):
    """A key that the trainer knows, and that has no effect on this run."""

    key: str
    reason: str  # completes "KEY has no effect …"
    because: str = ""  # the key that makes it so
    instead: str = ""  # what would do the job
    required: bool = False  # deleting it crashes the trainer all the same
    stock: bool = False  # it has the value that the trainer ships
    certain: bool = True  # no flag could give it an effect
    prunable: bool = True  # False if it is the only record of what its author wanted
    proposal: Proposal | None = None  # the edit that gives it an effect


class UnknownKey(NamedTuple):
    """A key that the trainer does not know."""

    key: str
    intended_key: str = ""  # the known key that it resembles
    proven: bool = False  # the checkout's code never names it
    stock: bool = False


class OtherCode(NamedTuple):
    """Evidence that the config is for code other than the stock trainer's."""

    evidence: str  # completes "this may be for other code, since …"
    keys: Collection[str] = ()  # the keys or sections that it bears on; none for the whole file

    def bears_on(self, key: str) -> bool:
        """Tell whether the evidence bears on this key in particular, or on a section above it."""
        return any(is_within(key, section) for section in self.keys)


class Subset(NamedTuple):
    """The dataset's length, where a key keeps only some of the launch's samples."""

    samples: int


class HighEnd(NamedTuple):
    """A resume leaves the rate high at the end of the run, and `check` has reported that."""

    rate: float  # at the last iteration
    peak: float
    rate_without_resume: float  # at the last iteration


class Detail(NamedTuple):
    """A further line for the summary."""

    text: str
    explains_length: bool = False  # without it, the number of iterations would look wrong


Fact = (
    Rate
    | Momentum
    | Clipping
    | DecayFactor
    | Floor
    | Milestones
    | Warmup
    | MadeFor
    | UnusedKey
    | UnknownKey
    | OtherCode
    | Subset
    | HighEnd
    | Detail
)
