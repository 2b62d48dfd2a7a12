"""What a trainer notes while it reads a config, in terms that the shared rules understand."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Term(NamedTuple):
    """One number in the arithmetic of a run's length: ÷ 5 per batch, from BATCH_SIZE."""

    operator: str
    value: float
    unit: str
    source: str = ""

    @property
    def noun(self) -> str:
        return self.unit.removesuffix("s") if self.value == 1 else self.unit


class Remark(NamedTuple):
    key: str
    message: str
    help: str = ""


class Ignored(NamedTuple):
    """A key that the trainer knows, and that has no effect on this run."""

    key: str
    reason: str  # completes "KEY has no effect …"
    because: str = ""  # the key that makes it so
    instead: str = ""  # what would do the job
    required: bool = False  # deleting it crashes the trainer all the same
    stock: bool = False  # it has the value that the trainer ships
    certain: bool = True  # no flag and no fork could bring it to life


class Stranger(NamedTuple):
    """A key that the trainer does not know."""

    key: str
    meant: str = ""  # the known key that it resembles
    proven: bool = False  # the checkout's code never names it
    stock: bool = False


class Milestones(NamedTuple):
    """The points of a step decay, and those of them that the run never gets to."""

    key: str
    written: Sequence[float]
    missed: Sequence[float]
    end: float
    end_key: str = ""
    template: str = "[{}]"  # how the trainer writes a list
    unit: str = "epoch"


class Warmup(NamedTuple):
    key: str  # sets its length
    iterations: float
    rate_key: str = ""
    rate: float = 0.0  # at its start
    replayed: str = ""  # its switch, if every launch goes through it anew


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name that `name` is probably a misspelling of, or ''."""
    from difflib import get_close_matches

    by_spelling = {_spelling(candidate): candidate for candidate in known}
    matches = get_close_matches(_spelling(name[:80]), by_spelling, n=1, cutoff=0.84)
    return by_spelling[matches[0]] if matches else ""


def _spelling(name: str) -> str:
    return name.lower().replace("-", "_")
