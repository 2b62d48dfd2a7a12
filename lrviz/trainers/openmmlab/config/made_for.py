"""The total batch that a config says its rate is for."""

import os
import re

from lrviz.config import Node
from lrviz.trainers.common import Given, Launch, MadeFor, Origin, Reader, Tree, value_of
from lrviz.trainers.common.config.reader import as_number

BASE_BATCH = "auto_scale_lr.base_batch_size"


def note_made_for(
    keys: Reader,
    launch: Launch,
    batch_key: str,
    optimizer: str,
    accumulated: object,
    length_key: str,
) -> None:
    """Only where the run's batch is known. A recipe's batch may count its accumulation or not."""
    each, gpus = keys.root.get(batch_key), value_of(launch.gpus) or 0
    batch = value_of(launch.batch_size) or (each * gpus if type(each) is int else 0)
    recipe = made_for(keys.tree, batch_key, f"{optimizer}.lr")
    if batch <= 0 or recipe is None or _is_ambiguous(keys.tree, batch_key, batch):
        return
    steps = int(as_number(accumulated) or 1)
    actual = min(batch, batch * max(steps, 1), key=lambda each: abs(each - recipe.value))
    power = 1 if "SGD" in str(keys.root.get(f"{optimizer}.type")) else 0.5
    if keys.root.get("auto_scale_lr.enable"):
        power = 0
    key = BASE_BATCH if recipe == _stated(keys.root) and power else ""
    keys.note(MadeFor(recipe.value, actual, recipe.source, key, power, length_key))


def _is_ambiguous(tree: Tree, batch_key: str, batch: int) -> bool:
    """Many shipped configs have a stale name or total, so signs that disagree prove nothing.

    They do where the run has the GPUs in the name and the file's own batch, and where the file
    itself states another total than its name.
    """
    source, stated = tree.document.source, tree.root.find(BASE_BATCH)
    named = re.search(r"(\d{1,4})xb(\d{1,4})", os.path.basename(source.name))
    if not named:
        return False
    gpus, each = int(named[1]), tree.document.root.get(batch_key)
    if isinstance(each, int) and batch == gpus * each:
        return True
    return bool(stated and stated.span.source is source and stated.value != gpus * int(named[2]))


def made_for(tree: Tree, batch_key: str, rate_key: str) -> Given[int] | None:
    """From `base_batch_size`, or from a name such as 8xb2, whichever stands nearer to the config.

    The stock schedules all carry a base_batch_size, which many configs inherit and leave stale.
    """
    root, document = tree.root, tree.document
    stated, rate = root.find(BASE_BATCH), root.find(rate_key)
    by_key = _stated(root)
    if root.get("auto_scale_lr.enable"):
        return by_key
    for source in (document.source, *document.bases):
        if by_key and stated and stated.span.source is source:
            return by_key
        if by_name := _in_name(source.name, root.get(batch_key)):
            return by_name
        if rate and rate.span.source is source:
            # A name further down is that of another rate, as is a total that this batch rules out.
            each = root.find(batch_key)
            is_own = each and each.span.source is source
            rest = (value_of(by_key) or 0) % (as_number(root.get(batch_key)) or 1)
            return None if is_own and rest else by_key
    return by_key


def _stated(root: Node) -> Given[int] | None:
    total = int(as_number(root.get(BASE_BATCH)) or 0)
    return Given(total, Origin.KEY, "base_batch_size") if total > 0 else None


def _in_name(path: str, per_gpu: object) -> Given[int] | None:
    """8xb2 is 8 GPUs of 2 each. The older 8x2 and 2x8 count only beside such a batch."""
    pattern = r"(?<![a-z\d])([1-9]\d{0,3})x(b?)([1-9]\d{0,3})(?![a-z\d])"
    for match in re.finditer(pattern, os.path.basename(path)):
        sizes = (int(match[1]), int(match[3]))
        if match[2] or (per_gpu in sizes and max(sizes) <= 64):
            return Given(sizes[0] * sizes[1], Origin.KEY, f"{match[0]} in the name")
    return None
