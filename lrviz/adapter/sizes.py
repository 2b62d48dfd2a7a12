"""The two launches: the one that a recipe was made for, and the new one."""

from dataclasses import replace
from typing import Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers import job_of
from lrviz.trainers.common import Options, Plan, value_of
from lrviz.trainers.common.adapt import Recipe, whole_number
from lrviz.trainers.common.config.length import fitting_batch
from lrviz.words import short_key


class Size(NamedTuple):
    gpus: int
    batch: int  # over all GPUs, in one iteration
    epochs: int | None  # None for a loop that counts only iterations
    accumulation: int  # the iterations that make one update
    source: str = ""  # of the batch; empty if it is only assumed, as it does not change
    knows_gpus: bool = True  # else nothing gives their number, and `gpus` is 1

    @property
    def per_update(self) -> int:
        return self.batch * self.accumulation

    def given_to(self, options: Options) -> Options:
        return replace(options, gpus=self.gpus, batch_size=self.batch, epochs=self.epochs)


def recipe_of(plan: Plan[Any]) -> Recipe:
    recipe: Recipe = job_of(plan.trainer.name, "adapt").recipe_of(plan)
    return recipe


def sizes(old: Plan[Any], new: Plan[Any], before: Options, after: Options) -> tuple[Size, Size]:
    """From the config as read with the keys of each launch, and each launch's run options."""
    was, now = recipe_of(old), recipe_of(new)
    is_edited = (was.batch, was.gpus) != (now.batch, now.gpus)
    is_moved = bool(is_edited or after.gpus or after.batch_size or before.gpus or before.batch_size)
    if not (was.batch_key or was.batch or (before.batch_size and before.epochs)):
        raise LrvizError(
            f"{old.trainer.title} takes its batch and its epochs from the command",
            "give the recipe's with --before batch-size=N --before epochs=N",
        )
    first = _size(old, was, before, is_first=True)
    if is_moved and not first.source:
        name, batch = old.document.source.name, first.batch
        raise LrvizError(
            f"{name} does not say how many GPUs it was made for",
            f"pass --before gpus=N, for a total batch of N × {batch}; "
            "look for N in the recipe's README, paper or training log",
        )
    if not now.batch:  # only the command line has it
        after = replace(after, batch_size=after.batch_size or first.batch)
    if not now.epoch_keys:
        after = replace(after, epochs=after.epochs or first.epochs)
    second = _size(new, now, after, is_first=False)
    if after.epochs and now.iterations_key:
        raise LrvizError(
            "this run counts iterations, so --epochs means nothing to it",
            f"pass --set {now.iterations_key}=N",
        )
    if not is_moved:
        return first, first._replace(epochs=second.epochs, accumulation=second.accumulation)
    if now.batch_key and second.batch % second.gpus:
        raise LrvizError(
            f"a total batch of {second.batch} does not divide among {second.gpus} GPUs",
            f"pass --batch-size {fitting_batch(second.batch, second.gpus)}",
        )
    return first, second._replace(source=second.source or "the default")


def _size(plan: Plan[Any], recipe: Recipe, options: Options, *, is_first: bool) -> Size:
    def flag(name: str) -> str:
        return f"--before {name}" if is_first else f"--{name}"

    made_for = recipe.made_for if is_first else None
    each, gpus = recipe.batch, options.gpus or value_of(recipe.gpus)
    if options.batch_size:
        batch, source = options.batch_size, flag("batch-size")
        gpus = options.gpus or (batch if recipe.is_fixed else gpus)
    elif each is None:
        message = f"{plan.document.source.name} does not say what its batch is"
        raise LrvizError(message, f"pass {flag('batch-size')}{'=' if is_first else ' '}N")
    elif recipe.is_total:
        batch, source = each, short_key(recipe.batch_key)
    elif gpus:
        listed = recipe.gpus.source if recipe.gpus else ""
        batch, source = each * gpus, flag("gpus") if options.gpus else listed
    else:
        batch, source = (made_for.value, made_for.source) if made_for else (each, "")
    if gpus is None and each and is_first and not recipe.is_total and batch % each == 0:
        gpus = batch // each
    lengths = (_whole(plan, recipe, key) for key in recipe.epoch_keys)
    epochs = options.epochs or next(filter(None, lengths), None)
    accumulation = _whole(plan, recipe, recipe.accumulation_key) or 1
    return Size(gpus or 1, batch, epochs, accumulation, source, knows_gpus=gpus is not None)


def _whole(plan: Plan[Any], recipe: Recipe, key: str) -> int | None:
    return whole_number(plan.root.get(key, recipe.defaults.get(key)))
