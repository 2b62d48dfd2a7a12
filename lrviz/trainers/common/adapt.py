"""A config's keys by their role, which is all that `adapt` knows of a trainer.

Each trainer's `adapt` module has `read_recipe(plan) -> Recipe`. Keys are dotted, and one may
hold a number, a list of numbers, or numbers in a text with commas between them. An empty key
means that the trainer has none for that role.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lrviz.config import Document, Node
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.launch import Given


class Timing(NamedTuple):
    """A key that holds a length, or points in the run."""

    key: str
    by_epoch: bool = True  # else it counts iterations
    origin: float = 0  # the point from which it counts
    allows_fractions: bool = False  # the trainer takes parts of an epoch
    is_consecutive: bool = False  # each item counts from the end of the one before


class RepeatedDecay(NamedTuple):
    """A key that holds a factor which lowers the rate again and again, such as `gamma`."""

    key: str
    by_epoch: bool  # else it counts iterations
    interval: float = 0  # between two decays; 0 for a decay in every epoch or iteration
    last_iteration: float | None = None  # where it ends, if that is before the run does
    is_slope: bool = False  # the factor is multiplied by the time, not raised to it


class BatchKeys(NamedTuple):
    """What a config says of its batch."""

    key: str = ""  # empty where only the command line gives the batch, or it is fixed
    size: int | None = None  # as the key has it
    is_total: bool = False  # the size is that of all GPUs together, not of one
    is_fixed: bool = False  # the trainer takes no other batch per GPU
    made_for: Given[int] | None = None  # the total batch, where the file says so in another way
    made_for_key: str = ""  # where to record the new total batch


class RateKeys(NamedTuple):
    """The keys that hold learning rates, and how those depend on the batch."""

    keys: Sequence[str]  # the optimizer's first, then others that are no multiple of it
    is_adaptive: bool  # one of the Adams, or another optimizer that normalises gradients
    reason_not_to_scale: str = ""  # why a larger batch needs no larger rate, as the user is told
    auto_scale_key: str = ""  # the switch by which the trainer scales the rate with the batch


class LengthKeys(NamedTuple):
    """The keys that hold the run's length, and those that must change with it."""

    epoch_keys: Sequence[str] = ()  # the run's length in epochs
    iterations_key: str = ""  # the run's length, in a loop that counts only iterations
    timings: Sequence[Timing] = ()
    decays: Sequence[RepeatedDecay] = ()


class DeviceKeys(NamedTuple):
    """What a config says of its GPUs."""

    gpus: Given[int] | None = None  # their number, where the file lists them
    # Takes a number of GPUs, and gives the keys that list so many, with their new values.
    make_edits: Callable[[int], Mapping[str, Any]] = lambda gpus: {}


class AccumulationKeys(NamedTuple):
    """How a config accumulates the gradients of several batches into one update."""

    key: str = ""  # the number of batches in one update
    required_edits: Mapping[str, Any] = {}  # other keys to set, or `key` has no effect
    target_batch: Given[int] | None = None  # the trainer accumulates up to it by itself


class EditingRules(NamedTuple):
    """What it takes to write an adapted config, or the overrides that stand for it."""

    defaults: Mapping[str, Any] = {}  # of keys that may be absent
    fresh_start: Mapping[str, Any] = {}  # edits that stop a resume, beyond `Trainer.fresh_start`
    program: str = ""  # where the spelling of an override depends on what is started
    # Writes new values into a copy, where the file is a script and not a plain config.
    rewrite: Callable[[Document, Mapping[str, Any]], Document] | None = None


class Recipe(NamedTuple):
    """The keys of one config, grouped by the role that they play."""

    batch: BatchKeys
    rates: RateKeys
    length: LengthKeys
    devices: DeviceKeys = DeviceKeys()
    accumulation: AccumulationKeys = AccumulationKeys()
    editing: EditingRules = EditingRules()

    def get_value(self, root: Node, key: str) -> Any:
        """Return a key's value in the config `root`, or else the trainer's default, or None."""
        return root.get(key, self.editing.defaults.get(key))


def as_count(value: Any) -> int | None:
    """Convert a key's value to a whole number. Return None unless it is a number of at least 1."""
    number = as_number(value)
    return int(number) if number and number >= 1 else None


def choose_device_ids(listed_ids: Sequence[str], gpus: int) -> list[str]:
    """Choose `gpus` ids: the first that the config lists or, if those are too few, 0, 1, 2…"""
    if len(listed_ids) >= gpus:
        return list(listed_ids[:gpus])
    return [str(index) for index in range(gpus)]
