"""How to find `--samples`. The sizes of stock datasets are offered, never assumed."""

from pathlib import PurePath
from typing import NamedTuple

from lrviz.config import Node
from lrviz.trainers.common import Given, Origin, Problem
from lrviz.trainers.common.config.length import divide_up
from lrviz.trainers.common.rules.kinds import cannot_simulate
from lrviz.words import join_words

_IN_THE_LOG = (
    "the trainer logs the number before training, on the last 'Total samples' "
    "or 'Total sampled samples' line"
)

_NUSCENES_RESAMPLED = 123580
_WAYMO_INTERVAL = 5  # SAMPLED_INTERVAL in the stock base config


class _PublicDataset(NamedTuple):
    """The standard training split of a dataset that OpenPCDet supports."""

    title: str
    infos_file: str  # empty where each sequence has its own
    frames: int


# By the start of the dataset's class name, and of its config's name.
_PUBLIC_DATASETS = {
    "kitti": _PublicDataset("KITTI", "kitti_infos_train.pkl", 3712),
    "nuscenes": _PublicDataset("nuScenes", "nuscenes_infos_10sweeps_train.pkl", 28130),
    "waymo": _PublicDataset("Waymo", "", 158081),
    "once": _PublicDataset("ONCE", "once_infos_train.pkl", 4961),
    "lyft": _PublicDataset("Lyft", "lyft_infos_train.pkl", 18900),
    "argo2": _PublicDataset("Argoverse 2", "argo2_infos_train.pkl", 110071),
    "pandaset": _PublicDataset("Pandaset", "pandaset_infos_train.pkl", 4880),
}


class _PublicSplit(NamedTuple):
    """The size of a standard training split under one config."""

    title: str
    frames: int
    samples: int  # the dataset's length
    resampled_by: str = ""  # the key that makes the two differ


def list_other_datasets(root: Node) -> list[str]:
    """List the further dataset sections that a fork's config has, such as DATA_CONFIG_TAR."""
    return [name for name in root.entries if name.startswith("DATA_CONFIG_")]


def explain_samples_option(root: Node) -> str:
    """Word the advice on which number to pass as --samples for a config."""
    if others := list_other_datasets(root):
        return (
            f"pass --samples N, the size of DATA_CONFIG or of {join_words(others, 'or')}: "
            "whichever the fork's script goes through once per epoch"
        )
    if stock := _find_stock_split(root.find("DATA_CONFIG")):
        split = f"the standard {stock.title} training split"
        return f"for {split}, pass --samples {stock.samples}; {_IN_THE_LOG}"
    return f"pass --samples N; {_IN_THE_LOG}"


def check_samples_option(root: Node, samples: Given[int] | None) -> Problem | None:
    """Report a --samples that is a stock split's number of frames, where the config resamples them.

    That number is easily taken for the dataset's length.
    """
    if samples is None or samples.origin is not Origin.OPTION or list_other_datasets(root):
        return None
    stock = _find_stock_split(root.find("DATA_CONFIG"))
    if stock is None or samples.value != stock.frames or stock.samples == stock.frames:
        return None
    message = (
        f"{stock.frames:,} is the number of frames before {stock.resampled_by}, "
        f"after which the standard {stock.title} split has {stock.samples:,} samples"
    )
    key = f"DATA_CONFIG.{stock.resampled_by}"
    return cannot_simulate(key, message, f"pass --samples {stock.samples}; {_IN_THE_LOG}")


def _find_stock_split(data: Node | None) -> _PublicSplit | None:
    """Size the standard split that a DATA_CONFIG section names. None if it names other data."""
    if data is None:
        return None
    base = PurePath(str(data.get("_BASE_CONFIG_", ""))).stem.removesuffix("_multiframe")
    name = str(data.get("DATASET", base)).lower().removesuffix("dataset").removesuffix("_")
    if name not in _PUBLIC_DATASETS:
        return None
    title, infos_file, frames = _PUBLIC_DATASETS[name]
    if infos_file and data.get("INFO_PATH.train", [infos_file]) != [infos_file]:
        return None
    if not str(data.get("VERSION", "trainval")).endswith("trainval"):
        return None
    # The stock base switches it on, and a section without INFO_PATH is still to inherit that.
    if name == "nuscenes" and data.get("BALANCED_RESAMPLING", not data.find("INFO_PATH")):
        return _PublicSplit(
            title="nuScenes (ten classes, resampled)",
            frames=frames,
            samples=_NUSCENES_RESAMPLED,
            resampled_by="BALANCED_RESAMPLING",
        )
    if name == "waymo":
        interval = data.get("SAMPLED_INTERVAL.train", _WAYMO_INTERVAL)
        if type(interval) is not int or data.get("DATA_SPLIT.train", "train") != "train":
            return None
        return _PublicSplit(
            title=f"Waymo (SAMPLED_INTERVAL {interval})",
            frames=frames,
            samples=divide_up(frames, max(1, interval)),
            resampled_by="SAMPLED_INTERVAL",
        )
    return _PublicSplit(title=title, frames=frames, samples=frames)
