"""What the recipes of both OpenMMLab trainers share."""

from collections.abc import Iterator, Sequence
from typing import Any

from lrviz.config import Node
from lrviz.trainers.common import Given, Origin, Plan, UnusedKey
from lrviz.trainers.common.adapt import DeviceKeys, Recipe, Timing, as_count
from lrviz.trainers.openmmlab.config.made_for import BASE_BATCH, find_recipe_batch
from lrviz.trainers.openmmlab.config.script_edits import refuse_edited

_AUTO_SCALE_KEY = "auto_scale_lr"
_GPU_VARIABLES = ("num_gpus", "num_gpu", "n_gpus", "gpus")
_NON_ADAPTIVE_OPTIMIZERS = ("sgd", "lars", "larc")
# Of the hooks that switch the pipeline, the loss or the averaging of weights within a run.
_HOOK_EPOCH_KEYS = ("switch_epoch", "num_last_epochs", "disable_after_epoch", "begin_epoch")


def is_adaptive(root: Node, optimizer_key: str) -> bool:
    """Tell whether the optimizer at this key normalises its gradients, as Adam does."""
    type_name = str(root.get(f"{optimizer_key}.type", "")).lower()
    return not any(name in type_name for name in _NON_ADAPTIVE_OPTIMIZERS)


def add_intended_hardware(recipe: Recipe, plan: Plan[Any]) -> Recipe:
    """Copy a recipe, adding the total batch and GPUs that it was made for, and auto_scale_lr.

    Raises LrvizError if the training script edits the config.
    """
    refuse_edited(plan)
    total_batch = find_recipe_batch(plan.tree, recipe.batch.key, recipe.rates.keys[0])
    is_ignored = any(fact.key == _AUTO_SCALE_KEY for fact in plan.facts_of(UnusedKey))
    is_auto_scaled = bool(plan.root.get(f"{_AUTO_SCALE_KEY}.enable")) and not is_ignored
    made_for_key = ""
    # The trainer scales no length, so one in iterations needs its batch on record.
    if total_batch and (recipe.length.iterations_key or not is_auto_scaled):
        made_for_key = BASE_BATCH  # it also overrules the name of a base
    return recipe._replace(
        batch=recipe.batch._replace(made_for=total_batch, made_for_key=made_for_key),
        rates=recipe.rates._replace(auto_scale_key=_AUTO_SCALE_KEY if is_auto_scaled else ""),
        devices=_read_gpu_variables(plan),
    )


def _read_gpu_variables(plan: Plan[Any]) -> DeviceKeys:
    """Read variables such as `num_gpus`, from which a config may compute its length."""
    counts: list[Given[int]] = []
    for name in _GPU_VARIABLES:
        count = as_count(plan.root.get(name))
        if count and name in plan.tree.document.names_read:
            counts.append(Given(count, Origin.KEY, name))
    if not counts:
        return DeviceKeys()
    names = [count.source for count in counts]
    return DeviceKeys(gpus=counts[0], make_edits=lambda gpus: dict.fromkeys(names, gpus))


def find_side_timings(root: Node, evaluation_key: str, *, by_epoch: bool) -> Iterator[Timing]:
    """Yield the points at which custom hooks and validation change, which move with the schedule.

    `evaluation_key` is the section that has `dynamic_intervals`. `by_epoch` is the run's unit.
    """
    for hook_key in list_item_keys(root, "custom_hooks"):
        for name in _HOOK_EPOCH_KEYS:
            yield Timing(f"{hook_key}.{name}")
    # Each item is a pair: from which point on, and at which interval.
    for pair_key in list_item_keys(root, f"{evaluation_key}.dynamic_intervals"):
        yield Timing(f"{pair_key}.0", by_epoch=by_epoch)
        if not by_epoch:
            yield Timing(f"{pair_key}.1", by_epoch=False)


def find_interval_timings(
    root: Node, epoch_keys: Sequence[str], interval_keys: Sequence[str]
) -> Iterator[Timing]:
    """Yield the intervals of validation and checkpoints that must move with the run's length.

    One in iterations always does. One in epochs stays, unless it equals the run's length and so
    means 'at the end'. `epoch_keys` hold that length; a run that counts iterations has none.
    """
    for key in interval_keys:
        interval = root.get(key)
        if not epoch_keys:
            yield Timing(key, by_epoch=False)
        elif interval == root.get(epoch_keys[0]) and interval != 1:
            yield Timing(key, by_epoch=True)


def list_item_keys(root: Node, key: str) -> list[str]:
    """List the dotted keys of a list's items. A dict in the place of the list is its one item."""
    node = root.find(key)
    if not node:
        return []
    if isinstance(node.value, dict):
        return [key]
    return [f"{key}.{index}" for index in node.entries]
