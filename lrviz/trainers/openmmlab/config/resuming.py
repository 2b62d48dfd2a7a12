"""`resume_from` and `--autoscale-lr`, as mmcv's runner and Det3D's copy of it take them."""

import re
from dataclasses import dataclass

from lrviz.config import Node
from lrviz.trainers.common import Checkpoint, Launch, Origin, Reader, Tree

RESUME = "resume_from"
NEW_SCHEDULE_ADVICE = "do not resume, but set load_from to the checkpoint, with a new --work-dir"
# Keys of Checkpoint.saved.
GPUS = "gpus"
BASE_RATE = "initial_lr"


@dataclass(frozen=True)
class Autoscale:
    """A launch's record of --autoscale-lr."""

    # What the stock script multiplies the rate by. None if lrviz has followed the user's script.
    factor: float | None


def find_iterations_key(root: Node) -> str:
    """Return the key that gives the run's length in iterations, or '' if it counts epochs.

    Early MMSegmentation has `total_iters`, and no `runner`.
    """
    key = "runner.max_iters" if root.find("runner") or root.find("total_epochs") else "total_iters"
    return "" if root.get(key) is None else key


def with_named_checkpoint(tree: Tree) -> Tree:
    """Add a checkpoint to the tree if resume_from has a name such as epoch_12.pth.

    The name says how far the run had got, so the file need not be here.
    """
    path = str(tree.root.get(RESUME))
    epoch_in_name = re.search(r"(?:^|[/\\])epoch_(\d{1,9})\.pth$", path)
    if not epoch_in_name or find_iterations_key(tree.root):
        return tree
    return tree._replace(checkpoint=Checkpoint(int(epoch_in_name[1]), Origin.KEY, path=path))


def report_unnamed_epoch(keys: Reader, launch: Launch, key: str = RESUME) -> None:
    """Mark the curve as uncertain if `key` resumes a checkpoint whose epoch is not known."""
    if keys.root.get(key) and not launch.checkpoint:
        message = "the run resumes from a checkpoint, but this curve starts from the beginning"
        keys.report_uncertain(
            key, message, "put `lrviz check` before the command, and it reads the file"
        )
