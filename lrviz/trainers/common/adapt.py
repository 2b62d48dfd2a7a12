"""A config's keys by their role, which is all that `adapt` knows of a trainer.

Each trainer's `adapt` module has `recipe_of(plan) -> Recipe`. Keys are dotted, and one may
hold a number, a list of numbers, or numbers in a text with commas between them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lrviz.config import Document
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.launch import Given


class Timing(NamedTuple):
    """A key that holds a length, or points in the run."""

    key: str
    by_epoch: bool = True  # else it counts iterations
    since: float = 0  # the point from which it counts
    fractional: bool = False  # the trainer takes parts of an epoch
    in_a_row: bool = False  # each item counts from the end of the one before
    until: float | None = None  # the iteration at which a decay ends, if before the run does
    every: float = 0  # the distance between decays, if a key gives it
    is_slope: bool = False  # a decay's factor is multiplied by the time, not raised to it


@dataclass(frozen=True)
class Recipe:
    batch_key: str  # empty where only the command line gives it, or it is fixed
    batch: int | None  # as the key has it
    epoch_keys: Sequence[str]  # those that are the run's length in epochs
    rates: Sequence[str]  # the optimizer's first, then others that are no multiple of it
    is_adaptive: bool  # one of the Adams, or another optimizer that normalises gradients
    timings: Sequence[Timing] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)  # of keys that may be absent
    iterations_key: str = ""  # the run's length, in a loop that counts only iterations
    decays: Sequence[Timing] = ()  # factors that apply anew in every epoch or iteration
    is_total: bool = False  # the batch is that of all GPUs together
    is_fixed: bool = False  # the trainer takes no other batch per GPU
    gpus: Given[int] | None = None  # where the file lists its devices
    devices: Callable[[int], Mapping[str, Any]] = lambda gpus: {}  # the keys that list so many
    made_for: Given[int] | None = None  # the total batch, where the file says so in another way
    made_for_key: str = ""  # is to record the new total batch
    sums_gradients: str = ""  # how a larger batch takes a larger step without a larger rate
    scales_rate: str = ""  # the switch by which the trainer scales the rate with the batch
    fills_up_to: Given[int] | None = None  # the batch to which the trainer accumulates by itself
    program: str = ""  # where the spelling of an override depends on what is started
    accumulation_key: str = ""  # the batches that make one update
    accumulation_needs: Mapping[str, Any] = field(default_factory=dict)
    afresh: Mapping[str, Any] = field(default_factory=dict)  # beyond the trainer's `fresh_start`
    # Writes new values into a copy, where the file is a script and not a plain config.
    rewrite: Callable[[Document, Mapping[str, Any]], Document] | None = None


def whole_number(value: Any) -> int | None:
    """A count that a key holds, if it is one."""
    number = as_number(value)
    return int(number) if number and number >= 1 else None


def device_ids(listed: Sequence[str], gpus: int) -> list[str]:
    """The first of those that the file lists or, if it lists too few, those from 0 on."""
    return list(listed[:gpus]) if len(listed) >= gpus else [str(index) for index in range(gpus)]
