"""The two launches: the one that a recipe was made for, and the new one."""

from dataclasses import replace
from typing import Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers import import_job
from lrviz.trainers.common import Options, Plan
from lrviz.trainers.common.adapt import Recipe, as_count
from lrviz.trainers.common.config.length import round_batch_to_gpus
from lrviz.words import short_key


class Size(NamedTuple):
    """The hardware and the length of one launch."""

    gpus: int
    batch: int  # over all GPUs, in one iteration
    epochs: int | None  # None for a loop that counts only iterations
    accumulation: int  # the iterations that make one update
    source: str = ""  # of the batch; empty if it is only assumed, as it does not change
    knows_gpus: bool = True  # else nothing gives their number, and `gpus` is 1

    @property
    def per_update(self) -> int:
        """The number of samples in one step of the optimizer."""
        return self.batch * self.accumulation

    def apply_to(self, options: Options) -> Options:
        """Copy the run options, with the GPUs, the batch and the epochs of this size."""
        return replace(options, gpus=self.gpus, batch_size=self.batch, epochs=self.epochs)


def read_recipe(plan: Plan[Any]) -> Recipe:
    """Have the plan's trainer group the config's keys by their role."""
    recipe: Recipe = import_job(plan.trainer.name, "adapt").read_recipe(plan)
    return recipe


def find_sizes(
    old_plan: Plan[Any], new_plan: Plan[Any], old_options: Options, new_options: Options
) -> tuple[Size, Size]:
    """Work out the size that a recipe was made for (old), and that of the new launch.

    Each plan is the config as read with the keys of its launch, and without its sizes. Those
    are in the options. Raises LrvizError if a size is not known, or cannot be run.
    """
    old_recipe = read_recipe(old_plan)
    new_recipe = read_recipe(new_plan)
    changes_hardware = (
        old_recipe.batch.size != new_recipe.batch.size
        or old_recipe.devices.gpus != new_recipe.devices.gpus
        or any(options.gpus or options.batch_size for options in (old_options, new_options))
    )
    old = _find_old_size(old_plan, old_recipe, old_options)
    if changes_hardware and not old.source:
        raise LrvizError(
            f"{old_plan.document.source.name} does not say how many GPUs it was made for",
            f"pass --before gpus=N, for a total batch of N × {old.batch}; "
            "look for N in the recipe's README, paper or training log",
        )
    new = _find_new_size(new_plan, new_recipe, new_options, old)
    if not changes_hardware:
        return old, old._replace(epochs=new.epochs, accumulation=new.accumulation)
    if new_recipe.batch.key and new.batch % new.gpus:
        raise LrvizError(
            f"a total batch of {new.batch} does not divide among {new.gpus} GPUs",
            f"pass --batch-size {round_batch_to_gpus(new.batch, new.gpus)}",
        )
    return old, new._replace(source=new.source or "the default")


def _find_old_size(plan: Plan[Any], recipe: Recipe, options: Options) -> Size:
    """Work out the size that a recipe was made for. `options` hold what --before gives."""
    has_batch_in_config = recipe.batch.key or recipe.batch.size
    if not has_batch_in_config and not (options.batch_size and options.epochs):
        raise LrvizError(
            f"{plan.trainer.title} takes its batch and its epochs from the command",
            "give the recipe's with --before batch-size=N --before epochs=N",
        )
    return _read_size(plan, recipe, options, is_old_launch=True)


def _find_new_size(plan: Plan[Any], recipe: Recipe, options: Options, old: Size) -> Size:
    """Work out the size of the new launch. What no key and no option gives stays as in `old`."""
    if not recipe.batch.size:
        options = replace(options, batch_size=options.batch_size or old.batch)
    if not recipe.length.epoch_keys:
        options = replace(options, epochs=options.epochs or old.epochs)
    size = _read_size(plan, recipe, options, is_old_launch=False)
    if options.epochs and recipe.length.iterations_key:
        raise LrvizError(
            "this run counts iterations, so --epochs does not apply",
            f"pass --set {recipe.length.iterations_key}=N",
        )
    return size


def _read_size(plan: Plan[Any], recipe: Recipe, options: Options, *, is_old_launch: bool) -> Size:
    """Read the size of a launch from its options, and from the config for what they lack.

    The old launch is the one that the recipe was made for, which --before describes.
    """
    batch, source = _find_total_batch(plan, recipe, options, is_old_launch=is_old_launch)
    gpus = _count_gpus(recipe, options, batch, is_old_launch=is_old_launch)
    written_epochs = (
        as_count(recipe.get_value(plan.root, key)) for key in recipe.length.epoch_keys
    )
    return Size(
        gpus=gpus or 1,
        batch=batch,
        epochs=options.epochs or next(filter(None, written_epochs), None),
        accumulation=as_count(recipe.get_value(plan.root, recipe.accumulation.key)) or 1,
        source=source,
        knows_gpus=gpus is not None,
    )


def _find_total_batch(
    plan: Plan[Any], recipe: Recipe, options: Options, *, is_old_launch: bool
) -> tuple[int, str]:
    """Return the batch over all GPUs, and the option or key that it comes from.

    That source is "" if nothing gives the number of GPUs, so that one is assumed. The old launch
    is the one that the recipe was made for, which --before describes.
    """
    flag_prefix = "--before " if is_old_launch else "--"
    written_size = recipe.batch.size
    if options.batch_size:
        return options.batch_size, f"{flag_prefix}batch-size"
    if written_size is None:
        remedy = "pass --before batch-size=N" if is_old_launch else "pass --batch-size N"
        raise LrvizError(f"{plan.document.source.name} does not say its batch size", remedy)
    if recipe.batch.is_total:
        return written_size, short_key(recipe.batch.key)
    if options.gpus:
        return written_size * options.gpus, f"{flag_prefix}gpus"
    if listed_gpus := recipe.devices.gpus:
        return written_size * listed_gpus.value, listed_gpus.source
    if is_old_launch and recipe.batch.made_for:
        return recipe.batch.made_for.value, recipe.batch.made_for.source
    return written_size, ""


def _count_gpus(
    recipe: Recipe, options: Options, total_batch: int, *, is_old_launch: bool
) -> int | None:
    """Return the number of GPUs of a launch, or None if nothing gives it.

    For the old launch, which the recipe was made for, it may follow from the batch per GPU.
    """
    if options.gpus:
        return options.gpus
    if options.batch_size and recipe.batch.is_fixed:
        return total_batch  # one image on each GPU
    if recipe.devices.gpus:
        return recipe.devices.gpus.value
    batch_per_gpu = None if recipe.batch.is_total else recipe.batch.size
    if is_old_launch and batch_per_gpu and total_batch % batch_per_gpu == 0:
        return total_batch // batch_per_gpu
    return None
