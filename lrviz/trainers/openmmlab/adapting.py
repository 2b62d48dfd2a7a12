"""What the recipes of both OpenMMLab trainers share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lrviz.config import Node
from lrviz.trainers.common import Given, Origin, Tree
from lrviz.trainers.common.recipe import Timing, whole_number
from lrviz.trainers.openmmlab.made_for import BASE_BATCH, made_for

_GPUS = ("num_gpus", "num_gpu", "n_gpus", "gpus")
_BY_GRADIENT = ("sgd", "lars", "larc")
# Of the hooks that switch the pipeline or the loss late in a run.
_HOOK_EPOCHS = ("switch_epoch", "num_last_epochs", "disable_after_epoch")


def is_adaptive(root: Node, optimizer: str) -> bool:
    kind = str(root.get(f"{optimizer}.type", "")).lower()
    return not any(name in kind for name in _BY_GRADIENT)


def scaling_keys(tree: Tree, batch_key: str, rate_key: str) -> dict[str, Any]:
    total = made_for(tree, batch_key, rate_key)
    # A config that computes its length often has the GPUs as a variable.
    variables = (name for name in _GPUS if name in tree.document.names_read)
    counts = {name: n for name in variables if (n := whole_number(tree.root.get(name)))}
    return {
        "gpus": next((Given(n, Origin.KEY, name) for name, n in counts.items()), None),
        "devices": lambda gpus: dict.fromkeys(counts, gpus),
        "made_for": total,
        "made_for_key": BASE_BATCH if total else "",  # it also overrules the name of a base
        "scales_rate": "auto_scale_lr" if tree.root.get("auto_scale_lr.enable") else "",
    }


def side_timings(root: Node, evaluation: str, *, by_epoch: bool) -> Iterator[Timing]:
    """Points of the run that are not the schedule's, and must move with it."""
    for index in (root.find("custom_hooks") or Node(None, root.span)).entries:
        yield from (Timing(f"custom_hooks.{index}.{name}") for name in _HOOK_EPOCHS)
    intervals = f"{evaluation}.dynamic_intervals"
    for index in (root.find(intervals) or Node(None, root.span)).entries:
        yield Timing(f"{intervals}.{index}.0", by_epoch)
        if not by_epoch:
            yield Timing(f"{intervals}.{index}.1", by_epoch)
