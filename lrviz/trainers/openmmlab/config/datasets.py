"""What `--samples` counts, given the wrappers around a dataset, and how to find the number."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from lrviz.config import Node
from lrviz.trainers.common import Launch, LengthTerm, Reader, value_of
from lrviz.trainers.openmmlab.code.classes import CheckoutClass
from lrviz.trainers.openmmlab.config.sections import read_section, type_of

REPEAT = "RepeatDataset"
CONCAT = "ConcatDataset"
MIX = "MultiImageMixDataset"
CBGS = "CBGSDataset"
_RESAMPLERS = (CBGS, "ClassBalancedDataset")
# Point clouds have no shape, and the images of these datasets all have the same.
_ONE_SHAPE = re.compile(
    "3D|NuScenes|Kitti|Waymo|Lyft|ScanNet|S3DIS|SUNRGBD|DOTA|SARDataset|Cityscapes", re.IGNORECASE
)


class StockSplit(NamedTuple):
    """The training split of a public dataset."""

    title: str
    size: int


# By annotation file. These sizes are offered, never assumed.
_STOCK_SPLITS = {
    "kitti_infos_train.pkl": StockSplit("KITTI", 3712),
    "nuscenes_infos_train.pkl": StockSplit("nuScenes", 28130),
}


@dataclass(frozen=True)
class WideImages:
    """A launch's record of how many of the counted images are wider than high."""

    count: int


class DatasetSection(NamedTuple):
    """What the config's training dataset means for the option `--samples`."""

    repeats: int = 1  # of the wrappers that apply on top of `--samples`
    counted: str = "the training samples before any RepeatDataset"  # what `--samples` counts
    stock: StockSplit | None = None  # that it loads whole, and does not resample

    @property
    def factors(self) -> list[LengthTerm]:
        """The repeats as a term in the explanation of an epoch's length, if there are any."""
        return [LengthTerm("×", self.repeats, "repeats", REPEAT)] if self.repeats != 1 else []

    def explain_samples(self, log_line: str) -> str:
        """Tell the user what to pass as --samples, and how to find that number.

        `log_line` is an example from the trainer's log, with L for the iterations of an epoch.
        """
        in_log = f"in a log line such as '{log_line}', multiply L by the total batch"
        if self.repeats != 1:
            in_log += f" ÷ {self.repeats} repeats"
        if self.stock:
            title, size = self.stock
            return (
                f"for the standard {title} training split, pass --samples {size}; "
                f"otherwise {in_log}"
            )
        return f"pass --samples N, {self.counted}; {in_log}"


def read_dataset(keys: Reader, launch: Launch, key: str) -> DatasetSection:
    """Read the dataset at `key`: how often its wrappers repeat it, and what --samples counts.

    It goes in through the wrappers for as long as their effect on the length is known.
    """
    repeats = 1
    node = keys.root.find(key)
    while node and type_of(node) in (REPEAT, MIX):
        if type_of(node) == REPEAT:
            repeats *= _read_repeats(keys, f"{key}.times")
        key = f"{key}.dataset"
        node = read_section(keys, key, required=not keys.tree.partial, needed=False)
    if node is None:
        return DatasetSection(repeats)
    name = type_of(node)
    stock = _find_stock_split(node)
    if name in _RESAMPLERS:
        if stock and value_of(launch.samples) == stock.size:
            message = f"{stock.size:,} is the size of {stock.title} before {name} resamples it"
            keys.report_uncertain(key, message, "pass the resampled length as --samples")
        counted = f"the length after {name} has resampled the data, which depends on the labels"
        return DatasetSection(repeats, counted)
    if name == CONCAT or isinstance(node.value, list):
        return DatasetSection(repeats, "the summed length of the datasets, with their own repeats")
    if "dataset" in node.entries:
        return DatasetSection(repeats, f"the length of the {name or 'wrapped dataset'}")
    return DatasetSection(repeats, stock=stock)


def _read_repeats(keys: Reader, key: str) -> int:
    """Read RepeatDataset's `times` at `key`. Report a faulty value, and take it for 1."""
    times = keys.integer(key)
    if times is None:
        return 1
    if times < 1:
        keys.reject(key, f"times is {times}, which leaves no data", "set it to 1 or more")
        return 1
    return times


def find_innermost_dataset(node: Node | None) -> Node | None:
    """Return the dataset inside all its wrappers. Of several datasets, take the first."""
    while node:
        inner = node.find("dataset") or node.find("datasets") or node.find("0")
        if not inner:
            break
        node = inner
    return node


def has_one_group(name: str, custom_class: CheckoutClass | None, *, is_counted: bool) -> bool:
    """Tell whether MMDetection's sampler puts all samples of the dataset class `name` in one group.

    It has a group for wide images and one for the others. `custom_class` is the checkout's class
    of that name, if it has one. `is_counted` says that lrviz has read the data on the disk.
    """
    if custom_class and custom_class.ignores_image_shape:
        return True
    if is_counted:  # the images' own sizes say more than the name does
        return False
    lineage = custom_class.lineage if custom_class else [name]
    return any(map(_ONE_SHAPE.search, lineage))


def _find_stock_split(dataset: Node) -> StockSplit | None:
    """Recognise a public split by its annotation file. None for other data, or a subset of it."""
    while inner := dataset.find("dataset"):
        dataset = inner
    if dataset.get("indices") is not None or dataset.get("load_interval", 1) != 1:
        return None
    return _STOCK_SPLITS.get(PurePath(str(dataset.get("ann_file"))).name)
