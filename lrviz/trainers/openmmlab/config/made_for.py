"""The total batch that a config says its rate is for."""

import os
import re

from lrviz.config import Node
from lrviz.source import Source
from lrviz.trainers.common import Given, Launch, MadeFor, Origin, Reader, Tree, value_of
from lrviz.trainers.common.config.reader import as_number

BASE_BATCH = "auto_scale_lr.base_batch_size"
_LARGEST_BARE_FACTOR = 64  # a name with 512x512 gives an image's size, and not a batch


def note_made_for(
    keys: Reader,
    launch: Launch,
    batch_key: str,
    optimizer: str,
    accumulated: object,
    length_key: str,
) -> None:
    """Note the total batch that the config's rate is for, beside the run's own, if both are known.

    `batch_key` and `optimizer` are dotted keys. `accumulated` is the config's number of batches
    for each optimizer step. `length_key` is the key of max_iters, or '' if the run counts epochs.
    """
    per_gpu = keys.root.get(batch_key)
    gpus = value_of(launch.gpus) or 0
    batch = value_of(launch.batch_size) or 0
    if not batch and type(per_gpu) is int:
        batch = per_gpu * gpus
    recipe = find_recipe_batch(keys.tree, batch_key, f"{optimizer}.lr")
    if batch <= 0 or recipe is None or _is_ambiguous(keys.tree, batch_key, batch):
        return
    # A recipe's batch may count its accumulation or not, so take whichever fits better.
    accumulated_batch = batch * max(int(as_number(accumulated) or 1), 1)
    actual = min(batch, accumulated_batch, key=lambda total: abs(total - recipe.value))
    if keys.root.get("auto_scale_lr.enable"):
        power: float = 0  # the trainer scales the rate itself
    elif "SGD" in str(keys.root.get(f"{optimizer}.type")):
        power = 1
    else:
        power = 0.5
    is_from_key = recipe == _read_base_batch(keys.root)
    keys.note(
        MadeFor(
            batch=recipe.value,
            actual=actual,
            source=recipe.source,
            key=BASE_BATCH if is_from_key and power else "",
            power=power,
            length_key=length_key,
        )
    )


def _is_ambiguous(tree: Tree, batch_key: str, batch: int) -> bool:
    """Tell whether a config with a name such as 8xb2 gives conflicting evidence of its batch.

    Many shipped configs have a stale name or a stale base_batch_size. So nothing is claimed if the
    run's total `batch` is the name's GPUs × the file's own batch at `batch_key`, or if the file
    itself states another total than its name.
    """
    source = tree.document.source
    in_name = re.search(r"(\d{1,4})xb(\d{1,4})", os.path.basename(source.name))
    if not in_name:
        return False
    gpus, per_gpu_in_name = map(int, in_name.groups())
    per_gpu = tree.document.root.get(batch_key)
    if isinstance(per_gpu, int) and batch == gpus * per_gpu:
        return True
    base_batch = tree.root.find(BASE_BATCH)
    if base_batch is None or base_batch.span.source is not source:
        return False
    return bool(base_batch.value != gpus * per_gpu_in_name)


def find_recipe_batch(tree: Tree, batch_key: str, rate_key: str) -> Given[int] | None:
    """Find the total batch that the rate at `rate_key` was chosen for. None if nothing tells.

    It comes from `base_batch_size` or from a file name such as 8xb2, whichever is nearer to the
    config in its chain of bases. The stock schedules all have a base_batch_size, which many configs
    inherit and leave stale. `batch_key` holds the batch of one GPU.
    """
    root = tree.root
    base_batch = _read_base_batch(root)
    if root.get("auto_scale_lr.enable"):
        return base_batch
    for source in (tree.document.source, *tree.document.bases):
        if base_batch and _is_written_in(source, root.find(BASE_BATCH)):
            return base_batch
        if in_name := _read_batch_in_name(source.name, root.get(batch_key)):
            return in_name
        if _is_written_in(source, root.find(rate_key)):
            # The names of the bases further down are about another rate. So is an inherited
            # total that this file's own batch does not divide.
            remainder = (value_of(base_batch) or 0) % (as_number(root.get(batch_key)) or 1)
            if remainder and _is_written_in(source, root.find(batch_key)):
                return None
            return base_batch
    return base_batch


def _is_written_in(source: Source, node: Node | None) -> bool:
    """Tell whether a config's value is there, and comes from this file."""
    return node is not None and node.span.source is source


def _read_base_batch(root: Node) -> Given[int] | None:
    """Return the config's base_batch_size, or None unless it is a number above 0."""
    total = int(as_number(root.get(BASE_BATCH)) or 0)
    return Given(total, Origin.KEY, "base_batch_size") if total > 0 else None


def _read_batch_in_name(path: str, per_gpu: object) -> Given[int] | None:
    """Read the total batch from a config's file name: 8xb2 is 8 GPUs with 2 samples each.

    The older 8x2 and 2x8 count only if one of the numbers is the config's batch `per_gpu`.
    """
    pattern = r"(?<![a-z\d])([1-9]\d{0,3})x(b?)([1-9]\d{0,3})(?![a-z\d])"
    for match in re.finditer(pattern, os.path.basename(path)):
        left, batch_mark, right = match.groups()
        factors = (int(left), int(right))
        if batch_mark or (per_gpu in factors and max(factors) <= _LARGEST_BARE_FACTOR):
            return Given(int(left) * int(right), Origin.KEY, f"{match[0]} in the name")
    return None
