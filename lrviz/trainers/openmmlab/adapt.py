"""What the recipes of both OpenMMLab trainers share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from lrviz.config import Node
from lrviz.trainers.common import Given, Origin, Plan, UnusedKey
from lrviz.trainers.common.adapt import Recipe, Timing, whole_number
from lrviz.trainers.openmmlab.config.made_for import BASE_BATCH, made_for
from lrviz.trainers.openmmlab.config.script_edits import refuse_edited

_SCALING = "auto_scale_lr"
_GPUS = ("num_gpus", "num_gpu", "n_gpus", "gpus")
_BY_GRADIENT = ("sgd", "lars", "larc")
# Of the hooks that switch the pipeline, the loss or the averaging of weights within a run.
_HOOK_EPOCHS = ("switch_epoch", "num_last_epochs", "disable_after_epoch", "begin_epoch")


def is_adaptive(root: Node, optimizer: str) -> bool:
    kind = str(root.get(f"{optimizer}.type", "")).lower()
    return not any(name in kind for name in _BY_GRADIENT)


def with_made_for(recipe: Recipe, plan: Plan[Any]) -> Recipe:
    """Adds what the config says of its total batch."""
    refuse_edited(plan)
    tree = plan.tree
    total = made_for(tree, recipe.batch_key, recipe.rates[0])
    # A config that computes its length often has the GPUs as a variable.
    variables = (name for name in _GPUS if name in tree.document.names_read)
    counts = {name: n for name in variables if (n := whole_number(tree.root.get(name)))}
    is_ignored = any(fact.key == _SCALING for fact in plan.facts_of(UnusedKey))
    is_scaled = tree.root.get(f"{_SCALING}.enable") and not is_ignored
    # The trainer scales no length, so one in iterations needs its batch on record.
    is_recorded = total and (recipe.iterations_key or not is_scaled)
    return replace(
        recipe,
        gpus=next((Given(n, Origin.KEY, name) for name, n in counts.items()), None),
        devices=lambda gpus: dict.fromkeys(counts, gpus),
        made_for=total,
        made_for_key=BASE_BATCH if is_recorded else "",  # it also overrules the name of a base
        scales_rate=_SCALING if is_scaled else "",
    )


def side_timings(root: Node, evaluation: str, *, by_epoch: bool) -> Iterator[Timing]:
    """Points of the run that are not the schedule's, and must move with it."""
    for hook in items_of(root, "custom_hooks"):
        yield from (Timing(f"{hook}.{name}") for name in _HOOK_EPOCHS)
    for pair in items_of(root, f"{evaluation}.dynamic_intervals"):
        yield Timing(f"{pair}.0", by_epoch)
        if not by_epoch:
            yield Timing(f"{pair}.1", by_epoch)


def intervals(root: Node, epoch_keys: Sequence[str], *keys: str) -> Iterator[Timing]:
    """Of validation and checkpoints. One in epochs stays, unless it means 'at the end'."""
    for key in keys:
        if not epoch_keys or root.get(key) == root.get(epoch_keys[0]) != 1:
            yield Timing(key, by_epoch=bool(epoch_keys))


def items_of(root: Node, key: str) -> list[str]:
    """The keys of a list's items, or of a dict that stands in the place of a list."""
    node = root.find(key)
    if node and isinstance(node.value, dict):
        return [key]
    return [f"{key}.{index}" for index in node.entries] if node else []
