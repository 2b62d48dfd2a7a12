"""The class count, on which the rate of `optimizer: auto` depends."""

from __future__ import annotations

import os
from pathlib import Path

from lrviz.config import read_document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Given, Launch, Origin, Tree
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.releases import Release
from lrviz.words import shortened
from lrviz.workspace.checkout import folders_above

# Data files that come with the trainer.
_SHIPPED = {
    **dict.fromkeys(("DOTAv1.yaml", "dota8.yaml"), 15),
    **dict.fromkeys(("coco.yaml", "coco8.yaml", "coco128.yaml"), 80),
    **dict.fromkeys(("coco8-seg.yaml", "coco128-seg.yaml"), 80),
    **dict.fromkeys(("coco-pose.yaml", "coco8-pose.yaml"), 1),
    "DOTAv1.5.yaml": 16,
    "VisDrone.yaml": 10,
    "VOC.yaml": 20,
    "xView.yaml": 60,
}


def classes_of(tree: Tree, launch: Launch, release: Release) -> Given[int] | None:
    if release < releases.AUTO_READS_DATA:
        if tree.root.get("task") == "classify":
            return Given(10, Origin.KEY, "this release's default for a classifier")
    elif tree.root.get("single_cls") is True:
        return Given(1, Origin.KEY, "single_cls")
    written = tree.root.get("data")
    if launch.classes or not (isinstance(written, str) and written.endswith((".yaml", ".yml"))):
        return launch.classes
    # The path counts from where training starts: a run's folder lies below that.
    folders = (*folders_above(tree.document.source.path), Path())
    path = next(filter(os.path.isfile, (folder / written for folder in folders)), None)
    count = _count_in(path) if path else _SHIPPED.get(written)
    return Given(count, Origin.DISK, shortened(written)) if count else None


def _count_in(path: Path) -> int | None:
    try:
        root = read_document(path).root
    except LrvizError:
        return None
    if names := root.find("names"):
        return len(names.entries)
    count = root.get("nc")
    return count if isinstance(count, int) and count > 0 else None
