"""What `--samples` counts, given the wrappers around a dataset, and how to find the number."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from lrviz.config import Node
from lrviz.trainers.common import Launch, LengthTerm, Reader, value_of
from lrviz.trainers.openmmlab.code.classes import CheckoutClass
from lrviz.trainers.openmmlab.config.sections import read_section, type_of

REPEAT, CONCAT, MIX, CBGS = "RepeatDataset", "ConcatDataset", "MultiImageMixDataset", "CBGSDataset"
_RESAMPLERS = (CBGS, "ClassBalancedDataset")
# Point clouds have no shape, and the images of these datasets all have the same.
_ONE_SHAPE = re.compile(
    "3D|NuScenes|Kitti|Waymo|Lyft|ScanNet|S3DIS|SUNRGBD|DOTA|SARDataset|Cityscapes", re.IGNORECASE
)
# By annotation file. These sizes are offered, never assumed.
_STOCK = {
    "kitti_infos_train.pkl": ("KITTI", 3712),
    "nuscenes_infos_train.pkl": ("nuScenes", 28130),
}


@dataclass(frozen=True)
class WideImages:
    """A launch's record of how many of the counted images are wider than high."""

    count: int


class DatasetSection(NamedTuple):
    repeats: int = 1  # of the wrappers that apply on top of `--samples`
    counted: str = "the training samples before any RepeatDataset"
    stock: tuple[str, int] | None = None  # the title and size of data that is not resampled

    @property
    def factors(self) -> list[LengthTerm]:
        return [LengthTerm("×", self.repeats, "repeats", REPEAT)] if self.repeats != 1 else []

    def samples_help(self, log_line: str) -> str:
        """`log_line` shows where the trainer's log has L, the iterations of an epoch."""
        in_log = f"a log line such as '{log_line}' gives it: L × the total batch"
        if self.repeats != 1:
            in_log += f" ÷ {self.repeats} repeats"
        if self.stock:
            title, size = self.stock
            return f"for the stock {title} training split, pass --samples {size}; else {in_log}"
        return f"pass --samples N, {self.counted}; {in_log}"


def read_dataset(keys: Reader, launch: Launch, key: str) -> DatasetSection:
    """Goes in through the wrappers at `key` for as long as their effect on the length is known."""
    repeats, node = 1, keys.root.find(key)
    while node and type_of(node) in (REPEAT, MIX):
        times = keys.integer(f"{key}.times") if type_of(node) == REPEAT else 1
        if times is not None and times < 1:
            message = f"times is {times}, which leaves no data"
            keys.reject(f"{key}.times", message, "set it to 1 or more")
        repeats, key = repeats * max(1, times or 1), f"{key}.dataset"
        node = read_section(keys, key, required=not keys.tree.partial, needed=False)
    if node is None:
        return DatasetSection(repeats)
    name, stock = type_of(node), _stock(node)
    if name in _RESAMPLERS:
        if stock and value_of(launch.samples) == stock[1]:
            message = f"{stock[1]:,} is the size of {stock[0]} before {name} resamples it"
            keys.report_uncertain(key, message, "pass the resampled length as --samples")
        counted = f"the length after {name} has resampled the data, which depends on the labels"
        return DatasetSection(repeats, counted)
    if name == CONCAT or isinstance(node.value, list):
        return DatasetSection(repeats, "the summed length of the datasets, with their own repeats")
    if "dataset" in node.entries:
        return DatasetSection(repeats, f"the length of the {name or 'wrapped dataset'}")
    return DatasetSection(repeats, stock=stock)


def innermost(node: Node | None) -> Node | None:
    """The dataset inside its wrappers; of several, the first."""
    while node and (inner := node.find("dataset") or node.find("datasets") or node.find("0")):
        node = inner
    return node


def has_one_group(name: str, own: CheckoutClass | None, *, is_counted: bool) -> bool:
    """Whether a dataset's samples all fall into one group of MMDetection's sampler."""
    if own and own.ignores_image_shape:
        return True
    # Where the images were counted, their own sizes say more than the name does.
    return not is_counted and any(map(_ONE_SHAPE.search, own.lineage if own else [name]))


def _stock(dataset: Node) -> tuple[str, int] | None:
    while inner := dataset.find("dataset"):
        dataset = inner
    if dataset.get("indices") is not None or dataset.get("load_interval", 1) != 1:
        return None
    return _STOCK.get(PurePath(str(dataset.get("ann_file"))).name)
