"""What follows for a recipe's keys from a new batch and a new length."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from lrviz.adapter.sizes import Size
from lrviz.adapter.stretch import Stretch
from lrviz.config import Node
from lrviz.trainers.common.adapt import Recipe
from lrviz.trainers.common.config.reader import as_number

SCALES = {"linear": 1.0, "sqrt": 0.5, "none": 0.0}  # the power of the batch that the rate follows
_MANY = 10  # decays at even steps, which then count as one exponential decay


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


def scaling(recipe: Recipe, old: Size, new: Size, scale: str | None) -> Scaling:
    least = recipe.fills_up_to.value if recipe.fills_up_to and not scale else 1
    before, after = max(old.per_update, least), max(new.per_update, least)
    by_trainer = _by_trainer(recipe, old, new)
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
    if by_trainer != 1:
        words += f", less the × {by_trainer:.4g} of {recipe.scales_rate}"
    return Scaling(trained / by_trainer, trained, words)


def _by_trainer(recipe: Recipe, old: Size, new: Size) -> float:
    """How the trainer's own scaling of the rate differs between the two launches."""
    if not recipe.scales_rate:
        return 1
    if recipe.made_for_key and recipe.made_for:  # it will hold the new batch
        return recipe.made_for.value / old.batch
    return new.batch / old.batch


def followers(root: Node, recipe: Recipe, stretch: Stretch, rates: Scaling) -> Iterator[Change]:
    """The rates and lengths, each with the value that it should have. It may be the old one."""
    yield from _rates(root, recipe, rates)
    for timing in recipe.timings:
        value = value_at(root, recipe, timing.key)
        moved = _in_form_of(value, stretch.moved(as_numbers(value), timing))
        yield Change(timing.key, moved, stretch.reason(as_numbers(value), timing))
    for decay in recipe.decays:
        old = stretch.old.epochs if decay.by_epoch else decay.until or stretch.old_iterations
        factor = as_number(root.get(decay.key))
        if old and factor and factor > 0 and old >= _MANY * decay.every:
            new = stretch.point(old, decay)
            if decay.every:
                old, new = old / decay.every, new / stretch.point(decay.every, decay)
            exact = factor * old / new if decay.is_slope else factor ** (old / new)
            each = float(f"{exact:.12g}")
            yield Change(decay.key, each, "the same decay over the new run")


def launch_changes(root: Node, recipe: Recipe, old: Size, new: Size) -> Iterator[Change]:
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
    if recipe.made_for_key and (old.batch != new.batch or root.find(recipe.made_for_key)):
        yield Change(recipe.made_for_key, new.batch, "what the config is now for")


def _rates(root: Node, recipe: Recipe, rates: Scaling) -> Iterator[Change]:
    """Rounded to four digits, but for those that the file computes from the first."""
    written, trained = rates.factor, rates.trained
    for index, key in enumerate(recipe.rates):
        old, node = value_at(root, recipe, key), root.find(key)
        factor, digits = (trained, 12 if node and node.made_from else 4) if index else (written, 4)
        if factor == 1:
            continue
        new = _in_form_of(old, [float(f"{x * factor:.{digits}g}") for x in as_numbers(old)])
        if isinstance(old, str):  # such as YAML's 3e-3
            new = as_number(new)
        yield Change(key, new, "moves with the rate" if index else rates.reason)
        if not index and isinstance(new, float) and (rate := as_number(old)):
            trained *= new / (rate * written)


def value_at(root: Node, recipe: Recipe, key: str) -> Any:
    return root.get(key, recipe.defaults.get(key))


def as_numbers(value: Any) -> list[float]:
    """Those of a number, a list or a text with commas; none if it holds anything else."""
    items = value if isinstance(value, list) else str(value).split(",")
    numbers = [found for item in items if (found := as_number(item)) is not None]
    return numbers if len(numbers) == len(items) else []


def _in_form_of(value: Any, numbers: list[float]) -> Any:
    """The reverse of `as_numbers`."""
    if numbers == as_numbers(value):
        return value
    if isinstance(value, str):
        return ",".join(f"{each:.12g}" for each in numbers)
    return numbers if isinstance(value, list) else numbers[0]
