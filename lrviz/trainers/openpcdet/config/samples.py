"""How to find `--samples`. The sizes of stock datasets are offered, never assumed."""

from pathlib import PurePath
from typing import NamedTuple

from lrviz.config import Node
from lrviz.trainers.common import Given, Origin, Problem
from lrviz.trainers.common.rules.kinds import cannot_simulate
from lrviz.words import join_words

_IN_THE_LOG = (
    "the trainer logs the number before training, on the last 'Total samples' "
    "or 'Total sampled samples' line"
)
# By the start of the dataset's class name and of its config's name: title, info file, size.
_STOCK = {
    "kitti": ("KITTI", "kitti_infos_train.pkl", 3712),
    "nuscenes": ("nuScenes", "nuscenes_infos_10sweeps_train.pkl", 28130),
    "waymo": ("Waymo", "", 158081),
    "once": ("ONCE", "once_infos_train.pkl", 4961),
    "lyft": ("Lyft", "lyft_infos_train.pkl", 18900),
    "argo2": ("Argoverse 2", "argo2_infos_train.pkl", 110071),
    "pandaset": ("Pandaset", "pandaset_infos_train.pkl", 4880),
}
_NUSCENES_RESAMPLED = 123580


class _Stock(NamedTuple):
    title: str
    frames: int
    samples: int  # the dataset's length
    resampled_by: str = ""


def other_datasets(root: Node) -> list[str]:
    """A fork's further dataset sections, such as DATA_CONFIG_TAR."""
    return [name for name in root.entries if name.startswith("DATA_CONFIG_")]


def samples_help(root: Node) -> str:
    if others := other_datasets(root):
        return (
            f"pass --samples N, the size of DATA_CONFIG or of {join_words(others, 'or')}: "
            "whichever the fork's script goes through once an epoch"
        )
    if stock := _stock(root.find("DATA_CONFIG")):
        split = f"the stock {stock.title} training split"
        return f"for {split}, pass --samples {stock.samples}; {_IN_THE_LOG}"
    return f"pass --samples N; {_IN_THE_LOG}"


def count_before_resampling(root: Node, samples: Given[int] | None) -> Problem | None:
    """The number of a stock split's frames is easily taken for the dataset's length."""
    if samples is None or samples.origin is not Origin.OPTION or other_datasets(root):
        return None
    stock = _stock(root.find("DATA_CONFIG"))
    if stock is None or samples.value != stock.frames or stock.samples == stock.frames:
        return None
    message = (
        f"{stock.frames:,} is the number of frames before {stock.resampled_by}, "
        f"after which the stock {stock.title} split has {stock.samples:,} samples"
    )
    key = f"DATA_CONFIG.{stock.resampled_by}"
    return cannot_simulate(key, message, f"pass --samples {stock.samples}; {_IN_THE_LOG}")


def _stock(data: Node | None) -> _Stock | None:
    if data is None:
        return None
    base = PurePath(str(data.get("_BASE_CONFIG_", ""))).stem.removesuffix("_multiframe")
    name = str(data.get("DATASET", base)).lower().removesuffix("dataset").removesuffix("_")
    if name not in _STOCK:
        return None
    title, info, frames = _STOCK[name]
    other_files = info and data.get("INFO_PATH.train", [info]) != [info]
    if other_files or not str(data.get("VERSION", "trainval")).endswith("trainval"):
        return None
    # The stock base switches it on, and a section without INFO_PATH is still to inherit that.
    if name == "nuscenes" and data.get("BALANCED_RESAMPLING", not data.find("INFO_PATH")):
        title = "nuScenes (ten classes, resampled)"
        return _Stock(title, frames, _NUSCENES_RESAMPLED, "BALANCED_RESAMPLING")
    if name == "waymo":
        interval = data.get("SAMPLED_INTERVAL.train", 5)
        if type(interval) is not int or data.get("DATA_SPLIT.train", "train") != "train":
            return None
        samples = -(-frames // max(1, interval))
        return _Stock(f"Waymo (SAMPLED_INTERVAL {interval})", frames, samples, "SAMPLED_INTERVAL")
    return _Stock(title, frames, frames)
