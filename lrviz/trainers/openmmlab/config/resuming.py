"""`resume_from` and `--autoscale-lr`, as mmcv's runner and Det3D's copy of it take them."""

import re
from dataclasses import dataclass

from lrviz.config import Node
from lrviz.trainers.common import Checkpoint, Launch, Origin, Reader, Tree

RESUME = "resume_from"
NEW_SCHEDULE_ADVICE = "set load_from to the checkpoint in place of resuming, with a new --work-dir"
GPUS, BASE_RATE = "gpus", "initial_lr"  # keys of Checkpoint.saved


@dataclass(frozen=True)
class Autoscale:
    """A launch's record of --autoscale-lr."""

    # What the stock script multiplies the rate by. None if lrviz has followed the user's script.
    factor: float | None


def iterations_key(root: Node) -> str:
    """The key of the length, or '' if the run counts epochs. MMSegmentation has an older one."""
    key = "runner.max_iters" if root.find("runner") or root.find("total_epochs") else "total_iters"
    return "" if root.get(key) is None else key


def with_named_checkpoint(tree: Tree) -> Tree:
    """A name such as epoch_12.pth says how far the run had got."""
    path = str(tree.root.get(RESUME))
    named = re.search(r"(?:^|[/\\])epoch_(\d{1,9})\.pth$", path)
    if not named or iterations_key(tree.root):
        return tree
    return tree._replace(checkpoint=Checkpoint(int(named[1]), Origin.KEY, path=path))


def report_unnamed_epoch(keys: Reader, launch: Launch, key: str = RESUME) -> None:
    if keys.root.get(key) and not launch.checkpoint:
        message = "the run goes on from a checkpoint, and this is its curve from the start"
        keys.report_uncertain(
            key, message, "put `lrviz check` before the command, and it reads the file"
        )
