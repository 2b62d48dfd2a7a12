"""The class count, on which the rate of `optimizer: auto` depends."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lrviz.config import read_document
from lrviz.errors import LrvizError
from lrviz.trainers.common.checkout import folders_above
from lrviz.trainers.ultralytics import releases
from lrviz.words import shortened

if TYPE_CHECKING:
    from lrviz.trainers.ultralytics.run import UltralyticsRun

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


class Classes(NamedTuple):
    number: int
    source: str


def classes_of(run: UltralyticsRun) -> Classes | None:
    if run.release < releases.AUTO_READS_DATA:
        if run.root.get("task") == "classify":
            return Classes(10, "which this release takes for any classifier")
    elif run.root.get("single_cls") is True:
        return Classes(1, "by single_cls")
    if run.options.classes:
        return Classes(run.options.classes, "from --classes")
    written = run.root.get("data")
    if not (isinstance(written, str) and written.endswith((".yaml", ".yml"))):
        return None
    # The path counts from where training starts: a run's folder lies below that.
    folders = (*folders_above(run.document.source.path), Path())
    path = next(filter(os.path.isfile, (folder / written for folder in folders)), None)
    count = _count_in(path) if path else _SHIPPED.get(written)
    return Classes(count, f"from {shortened(written)}") if count else None


def _count_in(path: Path) -> int | None:
    try:
        root = read_document(path).root
    except LrvizError:
        return None
    if names := root.find("names"):
        return len(names.entries)
    count = root.get("nc")
    return count if isinstance(count, int) and count > 0 else None
