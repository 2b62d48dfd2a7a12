"""What follows for a recipe's keys from a new batch and a new length."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from lrviz.adapter.sizes import Size
from lrviz.config import Node
from lrviz.trainers.common.reader import as_number
from lrviz.trainers.common.recipe import Recipe, Timing
from lrviz.words import number

SCALES = {"linear": 1.0, "sqrt": 0.5, "none": 0.0}  # the power of the batch that the rate follows


class Change(NamedTuple):
    key: str
    new: Any
    reason: str
    old: Any = None  # None if the key is absent


class Scaling(NamedTuple):
    factor: float  # of the rate that is written
    trained: float  # and of the one that is trained with, once the trainer has scaled it
    reason: str
    is_made_up_for: bool = False  # the trainer keeps the batch of an update by itself


class Stretch(NamedTuple):
    """How the points of the old run map to those of the new one."""

    old: Size
    new: Size
    old_iterations: int
    new_iterations: int
    warmup: float  # the iterations of the old run's

    def iteration(self, at: float) -> float:
        share = at * self.new_iterations / self.old_iterations
        if at > self.warmup:
            return share
        same_samples = at * self.old.batch / self.new.batch
        return max(min(at, 2), min(round(same_samples), math.floor(share)))

    def point(self, at: float, timing: Timing) -> float:
        if not timing.by_epoch:
            return math.floor(self.iteration(at) + 0.5)
        old, new = self.old.epochs, self.new.epochs
        if not (old and new) or old == new or at <= 0:
            return at
        share = at * new / old
        last = new - 1 if at < old else math.inf  # what came before the end still does
        whole = math.floor(share + 0.5)
        if at % 1 or (timing.fractional and not 1 <= whole <= last):
            return float(f"{share:.4g}")
        return max(1, min(whole, last))


def scaling(recipe: Recipe, old: Size, new: Size, scale: str | None) -> Scaling:
    least = recipe.fills_up_to.value if recipe.fills_up_to and not scale else 1
    before, after = max(old.per_update, least), max(new.per_update, least)
    by_trainer = new.batch / old.batch if recipe.scales_rate else 1.0
    if old.per_update == new.per_update and by_trainer == 1:
        return Scaling(1, 1, "")
    if scale == "none":
        return Scaling(1, by_trainer, "--scale none")
    if not scale and before == after and recipe.fills_up_to:
        source = recipe.fills_up_to.source
        return Scaling(1, 1, f"the trainer accumulates gradients up to {source}, {least}", True)
    if not scale and recipe.sums_gradients and not recipe.is_adaptive:
        return Scaling(1, 1, recipe.sums_gradients)
    rule = scale or ("sqrt" if recipe.is_adaptive and not recipe.scales_rate else "linear")
    trained = (after / before) ** SCALES[rule]
    if math.isclose(trained, by_trainer):
        return Scaling(1, trained, f"{recipe.scales_rate} is on, so the trainer scales it")
    words = f"× {after}/{before}" if rule == "linear" else f"× √({after}/{before})"
    if scale:
        words += f", by --scale {scale}"
    elif before != after:
        words += ", for Adam" if rule == "sqrt" else ", with the batch"
    if recipe.scales_rate:
        words += f", less the × {new.batch}/{old.batch} of {recipe.scales_rate}"
    return Scaling(trained / by_trainer, trained, words)


def followers(root: Node, recipe: Recipe, stretch: Stretch, rates: Scaling) -> Iterator[Change]:
    """The rates and lengths, each with the value that it should have. It may be the old one."""
    yield from _rates(root, recipe, rates)
    yield from _timings(root, recipe, stretch)
    yield from _decays(root, recipe, stretch)


def launch_changes(recipe: Recipe, stretch: Stretch) -> Iterator[Change]:
    old, new = stretch.old, stretch.new
    for key in recipe.epoch_keys if new.epochs else ():
        yield Change(key, new.epochs, "the new length")
    if not new.source:
        return
    if recipe.batch_key and recipe.is_total:
        yield Change(recipe.batch_key, new.batch, "the new total batch")
    elif recipe.batch_key:
        yield Change(recipe.batch_key, new.batch // new.gpus, "the new batch per GPU")
    for key, value in recipe.devices(new.gpus).items():
        yield Change(key, value, "the new devices")
    if recipe.made_for_key and not recipe.scales_rate and old.batch != new.batch:
        yield Change(recipe.made_for_key, new.batch, "what the rate is now for")


def _rates(root: Node, recipe: Recipe, rates: Scaling) -> Iterator[Change]:
    """Rounded to four digits, but for those that the file computes from the first."""
    written, trained = rates.factor, rates.trained
    for index, key in enumerate(recipe.rates):
        old, node = value_at(root, recipe, key), root.find(key)
        factor, digits = (trained, 12 if node and node.made_from else 4) if index else (written, 4)
        if factor == 1:
            continue
        new = _mapped(old, lambda xs: [float(f"{x * factor:.{digits}g}") for x in xs])  # noqa: B023
        if isinstance(old, str):  # such as YAML's 3e-3
            new = as_number(new)
        yield Change(key, new, "moves with the rate" if index else rates.reason)
        if not index and isinstance(new, float) and (rate := as_number(old)):
            trained *= new / (rate * written)


def _timings(root: Node, recipe: Recipe, stretch: Stretch) -> Iterator[Change]:
    old, new = stretch.old, stretch.new
    keeps_samples = math.isclose(
        stretch.old_iterations * old.batch, stretch.new_iterations * new.batch, rel_tol=0.01
    )
    for timing in recipe.timings:
        value = value_at(root, recipe, timing.key)
        moved = _mapped(value, lambda xs: _moved(xs, timing, stretch))  # noqa: B023
        is_warmup = not timing.by_epoch and 0 < (as_number(value) or 0) <= stretch.warmup
        is_longer = stretch.new_iterations * new.batch > stretch.old_iterations * old.batch
        if not timing.by_epoch and (keeps_samples or (is_warmup and is_longer)):
            reason = f"the same samples: × {old.batch}/{new.batch}"
        else:
            reason = "the same share of the run"
        yield Change(timing.key, moved, reason)


def _decays(root: Node, recipe: Recipe, stretch: Stretch) -> Iterator[Change]:
    for decay in recipe.decays:
        old = stretch.old.epochs if decay.by_epoch else decay.until or stretch.old_iterations
        factor = as_number(root.get(decay.key))
        if old and factor and factor > 0:
            new = stretch.point(old, decay)
            each = float(f"{factor ** (old / new):.12g}")
            yield Change(decay.key, each, f"the same decay over {number(new)} steps")


def _moved(values: list[float], timing: Timing, stretch: Stretch) -> list[float]:
    """By way of the points where they end, so that rounding leaves no gap between two lengths."""
    start = stretch.point(timing.since, timing)
    ends = accumulate(values) if timing.in_a_row else values
    points = [stretch.point(timing.since + end, timing) - start for end in ends]
    if timing.in_a_row:
        points = [b - a for a, b in pairwise([0, *points])]
    return [round(point, 6) if point % 1 else int(point) for point in points]


def value_at(root: Node, recipe: Recipe, key: str) -> Any:
    return root.get(key, recipe.defaults.get(key))


def as_numbers(value: Any) -> list[float]:
    """Those of a number, a list or a text with commas; none if it holds anything else."""
    items = value if isinstance(value, list) else str(value).split(",")
    numbers = [found for item in items if (found := as_number(item)) is not None]
    return numbers if len(numbers) == len(items) else []


def _mapped(value: Any, convert: Callable[[list[float]], list[float]]) -> Any:
    """Its numbers converted, in the same form."""
    numbers = as_numbers(value)
    if not numbers or (new := convert(numbers)) == numbers:
        return value
    if isinstance(value, str):
        return ",".join(f"{each:.12g}" for each in new)
    return new if isinstance(value, list) else new[0]
