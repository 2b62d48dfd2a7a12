"""`resume_from` and `--autoscale-lr`, as mmcv's runner and Det3D's copy of it take them."""

from __future__ import annotations

import re

from lrviz.trainers.common import Checkpoint, Launch, Origin, Reader, Tree

RESUME = "resume_from"
AUTOSCALE = "autoscale_lr"  # a key of Launch.flags: what the script multiplies the rate by
GPUS, BASE_RATE = "gpus", "initial_lr"  # keys of Checkpoint.saved


def with_named_checkpoint(tree: Tree) -> Tree:
    """A name such as epoch_12.pth says how far the run had got."""
    path = str(tree.root.get(RESUME))
    named = re.search(r"(?:^|[/\\])epoch_(\d{1,9})\.pth$", path)
    if not named or tree.root.get("runner.max_iters"):
        return tree
    return tree._replace(checkpoint=Checkpoint(int(named[1]), Origin.KEY, path=path))


def doubt_unnamed_epoch(keys: Reader, launch: Launch, key: str = RESUME) -> None:
    if keys.root.get(key) and not launch.checkpoint:
        message = "the run goes on from a checkpoint, and this is its curve from the start"
        keys.doubt(key, message, "put `lrviz check` before the command, and it reads the file")
