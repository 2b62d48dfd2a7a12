"""Where the data file is, and the class count, on which the rate of `optimizer: auto` depends."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from lrviz.config import Document, Node, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Given, Launch, Origin, Tree
from lrviz.trainers.ultralytics import package, releases
from lrviz.trainers.ultralytics.releases import Release
from lrviz.words import shortened
from lrviz.workspace.checkout import folders_above

_TASKS = {"cls": "classify", "seg": "segment", "sem": "semantic"}


class Shipped(NamedTuple):
    """A dataset whose file comes with the trainer."""

    classes: int
    images: int | None = None


SHIPPED = {
    **dict.fromkeys(("coco8.yaml", "coco8-seg.yaml"), Shipped(80, 4)),
    **dict.fromkeys(("coco128.yaml", "coco128-seg.yaml"), Shipped(80, 128)),
    "coco.yaml": Shipped(80, 118_287),
    "coco-pose.yaml": Shipped(1),
    "coco8-pose.yaml": Shipped(1, 4),
    "dota8.yaml": Shipped(15, 4),
    "DOTAv1.yaml": Shipped(15, 1411),
    "DOTAv1.5.yaml": Shipped(16, 1411),
    "VisDrone.yaml": Shipped(10, 6471),
    "VOC.yaml": Shipped(20, 16_551),
    "xView.yaml": Shipped(60),
}


def starting_folders(document: Document, launch: Launch) -> list[Path]:
    """Where training may start. Without a command, that can be any folder above the config."""
    above = [] if package.ROOT in launch.flags else folders_above(document.source.path)
    return [*above, Path()]


def find_file(written: object, document: Document, launch: Launch) -> Path | None:
    """As the trainer seeks a YAML file: from where it starts, and then in its own package."""
    if not isinstance(written, str):
        return None
    folders = starting_folders(document, launch)
    if checkout := package.checkout_for(document, launch):
        own = checkout.root / "ultralytics"
        folders += [own / "cfg/datasets", own / "cfg", own / "datasets", checkout.root]
    return next(filter(os.path.isfile, (folder / written for folder in folders)), None)


def task_of(root: Node) -> str:
    """The model decides it, and its name usually tells."""
    found = re.search(r"-(cls|seg|sem|depth|pose|obb)\b", os.path.basename(str(root.get("model"))))
    return _TASKS.get(found[1], found[1]) if found else str(root.get("task", ""))


def classes_of(tree: Tree, launch: Launch, release: Release) -> Given[int] | None:
    if release < releases.AUTO_READS_DATA:
        if task_of(tree.root) == "classify":
            return Given(10, Origin.KEY, "this release's default for a classifier")
    elif tree.root.get("single_cls") is True:
        return Given(1, Origin.KEY, "single_cls")
    written = tree.root.get("data")
    if launch.classes or not (isinstance(written, str) and written.endswith((".yaml", ".yml"))):
        return launch.classes
    count = SHIPPED[written].classes if written in SHIPPED else None
    if path := find_file(written, tree.document, launch):
        try:
            count = classes_in(read_document(path).root)
        except LrvizError:
            return None
    return Given(count, Origin.DISK, shortened(written)) if count else None


def classes_in(data: Node) -> int | None:
    names, count = data.find("names"), data.get("nc")
    if names and names.entries:
        return len(names.entries)
    return count if isinstance(count, int) and count > 0 else None
