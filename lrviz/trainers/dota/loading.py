"""Which YAML files are the family's, and how config.py lays one over its defaults."""

from __future__ import annotations

from lrviz.config import Document, Node, as_section
from lrviz.trainers.common import Checkpoint, Launch, Origin, Tree
from lrviz.trainers.common.reader import as_launched, as_number
from lrviz.trainers.dota.vocabulary import SECTION, TOP_LEVEL, TRAIN_KEYS, key
from lrviz.words import nearest

_WHOLE = ("symbol", "MXNET_VERSION", "network", "dataset")  # one of which any whole config has
_OWN = ("END2END", "BATCH_IMAGES", "model_prefix")  # no other program has them beside a schedule


def recognises(root: Node) -> bool:
    train = next((node for name, node in root.entries.items() if name.upper() == SECTION), None)
    if train and (root.find("MXNET_VERSION") or root.find("symbol")):
        return True
    section = train or root
    if not _holds_schedule(section):
        return False
    if not section.entries.keys().isdisjoint(_OWN):
        return True
    # Pose estimators and others took these names over, and list their milestones.
    names = {*root.entries, *section.entries}
    foreign = [name for name in names if not nearest(name, (*TOP_LEVEL, *TRAIN_KEYS))]
    allowed = len(names) // 2 if isinstance(section.get("lr_step", ""), str) else 0
    return len(foreign) <= allowed


def _holds_schedule(node: Node) -> bool:
    names = node.entries.keys()
    return "lr_step" in names or len(names & {"warmup_lr", "warmup_step", "end_epoch"}) > 1


def load(document: Document, launch: Launch) -> Tree:
    root = document.root
    if root.entries.keys().isdisjoint((SECTION, "symbol")) and _holds_schedule(root):
        root = as_section(SECTION, root, launch.edits, TOP_LEVEL)
    else:
        root = as_launched(root, launch)
    partial = "this excerpt does not have" if root.entries.keys().isdisjoint(_WHOLE) else ""
    begin = int(as_number(root.get(key("begin_epoch"))) or 0)
    checkpoint = Checkpoint(begin, Origin.KEY) if begin > 0 and root.get(key("RESUME")) else None
    return Tree(document, root, partial=partial, checkpoint=checkpoint)
