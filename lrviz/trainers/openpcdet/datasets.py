"""How to find `--samples`. The sizes of stock datasets are offered, never assumed."""

from __future__ import annotations

from pathlib import PurePath

from lrviz.config import Node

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


def samples_help(data: Node | None) -> str:
    if data and (stock := _stock_size(data)):
        title, size = stock
        return f"for the stock {title} training split, pass --samples {size}; {_IN_THE_LOG}"
    return f"pass --samples N; {_IN_THE_LOG}"


def _stock_size(data: Node) -> tuple[str, int] | None:
    base = PurePath(str(data.get("_BASE_CONFIG_", ""))).stem.removesuffix("_multiframe")
    name = str(data.get("DATASET", base)).lower().removesuffix("dataset").removesuffix("_")
    if name not in _STOCK:
        return None
    title, info, size = _STOCK[name]
    other_files = info and data.get("INFO_PATH.train", [info]) != [info]
    if other_files or not str(data.get("VERSION", "trainval")).endswith("trainval"):
        return None
    if name == "nuscenes" and data.get("BALANCED_RESAMPLING", True):
        return "nuScenes (ten classes, resampled)", _NUSCENES_RESAMPLED
    if name == "waymo":
        interval = data.get("SAMPLED_INTERVAL.train", 5)
        if type(interval) is not int or data.get("DATA_SPLIT.train", "train") != "train":
            return None
        return f"Waymo (SAMPLED_INTERVAL {interval})", -(-size // max(1, interval))
    return title, size
