"""What follows for a recipe's keys from a new batch and a new length."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from lrviz.adapter.sizes import Size
from lrviz.adapter.stretch import Stretch
from lrviz.config import Node
from lrviz.trainers.common.adapt import Recipe, RepeatedDecay
from lrviz.trainers.common.config.reader import as_number

SCALES = {"linear": 1.0, "sqrt": 0.5, "none": 0.0}  # the power of the batch that the rate follows
_FEWEST_REPEATS = 10  # so many decays at even steps count as one exponential decay
_RATE_DIGITS = 4  # significant ones, of a rate that a person would have typed
_EXACT_DIGITS = 12  # enough to lose nothing but the noise of floating-point arithmetic


class Change(NamedTuple):
    """A new value for one key, with the reason that the user is given."""

    key: str
    new: Any
    reason: str
    old: Any = None  # None if the key is absent


class Scaling(NamedTuple):
    """By how much the learning rate changes with the batch, and why."""

    factor: float = 1  # of the rate that is written
    effective_factor: float = 1  # of the rate that trains, once the trainer has scaled it
    reason: str = ""
    trainer_keeps_batch: bool = False  # it accumulates gradients up to the same batch by itself


def choose_scaling(recipe: Recipe, old: Size, new: Size, scale: str | None) -> Scaling:
    """Decide how the rate follows the batch from the old launch to the new one.

    `scale` is the user's --scale, a key of SCALES. With None, the optimizer decides the rule.
    """
    trainer_factor = _find_trainer_factor(recipe, old, new)
    if old.per_update == new.per_update and trainer_factor == 1:
        return Scaling()
    if scale == "none":
        return Scaling(effective_factor=trainer_factor, reason="--scale none")
    old_batch = old.per_update
    new_batch = new.per_update
    target = recipe.accumulation.target_batch
    if target and not scale:
        old_batch = max(old_batch, target.value)
        new_batch = max(new_batch, target.value)
        if old_batch == new_batch:
            reason = f"the trainer accumulates gradients up to {target.source}, {target.value}"
            return Scaling(reason=reason, trainer_keeps_batch=True)
    rates = recipe.rates
    if not scale and rates.reason_not_to_scale and not rates.is_adaptive:
        return Scaling(reason=rates.reason_not_to_scale)
    default_rule = "sqrt" if rates.is_adaptive and not rates.auto_scale_key else "linear"
    rule = scale or default_rule
    effective_factor = (new_batch / old_batch) ** SCALES[rule]
    if math.isclose(effective_factor, trainer_factor):
        reason = f"{rates.auto_scale_key} is on, so the trainer scales it"
        return Scaling(effective_factor=effective_factor, reason=reason)
    reason = _describe_rule(rule, old_batch, new_batch, is_chosen_by_user=bool(scale))
    if trainer_factor != 1:
        reason += f", without the × {trainer_factor:.4g} that {rates.auto_scale_key} applies"
    return Scaling(
        factor=effective_factor / trainer_factor, effective_factor=effective_factor, reason=reason
    )


def _describe_rule(rule: str, old_batch: int, new_batch: int, *, is_chosen_by_user: bool) -> str:
    """Word how the rule "linear" or "sqrt" scales the rate, as in "× √(4/32), for Adam"."""
    ratio = f"{new_batch}/{old_batch}"
    formula = f"× {ratio}" if rule == "linear" else f"× √({ratio})"
    if is_chosen_by_user:
        return f"{formula}, by --scale {rule}"
    if old_batch == new_batch:
        return formula
    return f"{formula}, for Adam" if rule == "sqrt" else f"{formula}, with the batch"


def _find_trainer_factor(recipe: Recipe, old: Size, new: Size) -> float:
    """Return the factor by which the trainer's own scaling moves the rate in the new launch."""
    if not recipe.rates.auto_scale_key:
        return 1
    # The new config will name the new batch as its base, which ends the scaling that it had.
    if recipe.batch.made_for_key and recipe.batch.made_for:
        return recipe.batch.made_for.value / old.batch
    return new.batch / old.batch


def find_schedule_changes(
    root: Node, recipe: Recipe, stretch: Stretch, scaling: Scaling
) -> Iterator[Change]:
    """Yield the value that each rate, length and decay of the config `root` should have.

    A value may be the same as the old one.
    """
    yield from _scale_rates(root, recipe, scaling)
    for timing in recipe.length.timings:
        old_value = recipe.get_value(root, timing.key)
        numbers = as_numbers(old_value)
        new_value = _format_like(old_value, stretch.move_values(numbers, timing))
        yield Change(timing.key, new_value, stretch.explain_move(numbers, timing))
    for decay in recipe.length.decays:
        new_factor = _stretch_decay(root, decay, stretch)
        if new_factor is not None:
            yield Change(decay.key, new_factor, "the same decay over the new run")


def _stretch_decay(root: Node, decay: RepeatedDecay, stretch: Stretch) -> float | None:
    """Return the factor that lowers the rate as far in the new run as the config's did.

    Return None if the factor should stay: it is unusable, or it applies only a few times.
    """
    old_span = decay.last_iteration or stretch.old_iterations
    if decay.by_epoch:
        old_span = stretch.old.epochs or 0
    factor = as_number(root.get(decay.key)) or 0
    if not (old_span and factor > 0 and old_span >= _FEWEST_REPEATS * decay.interval):
        return None

    def move(point: float) -> float:
        return stretch.move_epoch(point) if decay.by_epoch else stretch.move_iteration(point)

    old_repeats = old_span
    new_repeats = move(old_span)
    if decay.interval:
        old_repeats /= decay.interval
        new_repeats /= move(decay.interval)
    if decay.is_slope:
        return _round_to_digits(factor * old_repeats / new_repeats, _EXACT_DIGITS)
    return _round_to_digits(factor ** (old_repeats / new_repeats), _EXACT_DIGITS)


def find_size_changes(root: Node, recipe: Recipe, old: Size, new: Size) -> Iterator[Change]:
    """Yield the values that write the new epochs, batch and GPUs into the config `root`."""
    if new.epochs:
        for key in recipe.length.epoch_keys:
            yield Change(key, new.epochs, "the new length")
    if not new.source:  # the hardware is not known, and stays as it is
        return
    batch = recipe.batch
    if batch.key and batch.is_total:
        yield Change(batch.key, new.batch, "the new total batch")
    elif batch.key:
        yield Change(batch.key, new.batch // new.gpus, "the new batch per GPU")
    for key, value in recipe.devices.make_edits(new.gpus).items():
        yield Change(key, value, "the new devices")
    if batch.made_for_key and (old.batch != new.batch or root.find(batch.made_for_key)):
        yield Change(batch.made_for_key, new.batch, "the batch that the new config is for")


def _scale_rates(root: Node, recipe: Recipe, scaling: Scaling) -> Iterator[Change]:
    """Yield the scaled rate of the optimizer, and then the config's other rates, such as a floor.

    Each is rounded to four digits, unless the file computes it from a variable.
    """
    if not recipe.rates.keys:
        return
    optimizer_key, *other_keys = recipe.rates.keys
    # The trainer's own scaling passes over the other rates, so they take the whole factor.
    other_factor = scaling.effective_factor
    if scaling.factor != 1:
        old_value = recipe.get_value(root, optimizer_key)
        new_value = _multiply(old_value, scaling.factor, _RATE_DIGITS)
        yield Change(optimizer_key, new_value, scaling.reason)
        old_rate = as_number(old_value)
        if old_rate and isinstance(new_value, float):  # the others follow its rounding too
            other_factor *= new_value / (old_rate * scaling.factor)
    if other_factor == 1:
        return
    for key in other_keys:
        node = root.find(key)
        digits = _EXACT_DIGITS if node and node.made_from else _RATE_DIGITS
        new_value = _multiply(recipe.get_value(root, key), other_factor, digits)
        yield Change(key, new_value, "moves with the rate")


def _multiply(value: Any, factor: float, digits: int) -> Any:
    """Multiply a key's rate, or list of rates, and round to so many significant digits."""
    products = [_round_to_digits(number * factor, digits) for number in as_numbers(value)]
    new_value = _format_like(value, products)
    # YAML reads 3e-3 as text.
    return as_number(new_value) if isinstance(value, str) else new_value


def _round_to_digits(number: float, significant_digits: int) -> float:
    return float(f"{number:.{significant_digits}g}")


def as_numbers(value: Any) -> list[float]:
    """Convert a number, a list or a text with commas to numbers. Return [] for anything else."""
    items = value if isinstance(value, list) else str(value).split(",")
    numbers = []
    for item in items:
        number = as_number(item)
        if number is None:
            return []
        numbers.append(number)
    return numbers


def _format_like(old_value: Any, numbers: list[float]) -> Any:
    """Give new numbers the form of a key's old value: a number, a list or a text with commas."""
    if numbers == as_numbers(old_value):
        return old_value
    if isinstance(old_value, str):
        return ",".join(f"{number:.{_EXACT_DIGITS}g}" for number in numbers)
    return numbers if isinstance(old_value, list) else numbers[0]
