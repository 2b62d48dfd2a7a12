"""The inputs of `lrviz check` at full size, and its peers. Runs in the peers' environment.

usage: python launch_peers.py NAME ARGUMENT...
"""

import io
import json
import os
import pickle
import random
import sys
from pathlib import Path

NUSCENES = {
    "car": 0.97, "truck": 0.7, "construction_vehicle": 0.23, "bus": 0.3, "trailer": 0.25,
    "barrier": 0.3, "motorcycle": 0.22, "bicycle": 0.2, "pedestrian": 0.8, "traffic_cone": 0.4,
}  # fmt: skip


def write_infos(path, frames):
    """Frames with nine sweeps and six cameras each, laid out as OpenPCDet writes them."""
    import numpy as np

    chance = random.Random(0)

    def matrices(*names):
        return {name: np.eye(4) for name in names}

    def frame(at):
        names = [name for name, share in NUSCENES.items() if chance.random() < share] * 8
        sweep = ("transform_matrix", "global_from_car", "car_from_current", "ref_from_car")
        camera = ("sensor2lidar_rotation", "sensor2lidar_translation", "camera_intrinsics")
        return {
            "lidar_path": f"samples/LIDAR_TOP/{at:060}.pcd.bin",
            "token": f"{at:032x}",
            "sweeps": [
                {"lidar_path": f"sweeps/{at:060}{n}.bin", "time_lag": n / 20, **matrices(*sweep)}
                for n in range(9)
            ],
            "cams": {n: {"data_path": f"{at:060}{n}.jpg", **matrices(*camera)} for n in range(6)},
            **matrices("ref_from_car", "car_from_global"),
            "gt_boxes": np.zeros((len(names), 9)),
            "gt_names": np.array(names),
            "num_lidar_pts": np.ones(len(names), int),
        }

    Path(path).write_bytes(pickle.dumps([frame(at) for at in range(int(frames))]))


def load_infos(path):
    with open(path, "rb") as file:
        pickle.load(file)


def write_coco(path):
    """118,287 images and 860,000 outlines, as in COCO's train2017."""
    chance = random.Random(0)
    outline = json.dumps([[round(chance.uniform(0, 640), 2) for _ in range(52)]])
    images = [
        {"id": at, "file_name": f"{at:012}.jpg", "width": 640, "height": 480}
        for at in range(118_287)
    ]
    annotations = ", ".join(
        f'{{"segmentation": {outline}, "area": 702.1, "iscrowd": 0, "id": {at}, '
        f'"image_id": {chance.randrange(118_287)}, "bbox": [473.07, 395.93, 38.65, 28.67], '
        f'"category_id": {at % 2}}}'
        for at in range(860_000)
    )
    classes = [{"id": 0, "name": "person"}, {"id": 1, "name": "car"}]
    Path(path).write_text(
        f'{{"images": {json.dumps(images)}, "annotations": [{annotations}], '
        f'"categories": {json.dumps(classes)}}}'
    )


def load_coco(path):
    from pycocotools.coco import COCO

    COCO(path)


def write_images(folder):
    from PIL import Image

    picture = io.BytesIO()
    Image.new("RGB", (64, 64)).save(picture, "JPEG")
    for part in ("images", "labels"):
        Path(folder, part).mkdir(parents=True, exist_ok=True)
    for at in range(100_000):
        Path(folder, f"images/{at}.jpg").write_bytes(picture.getvalue())
        Path(folder, f"labels/{at}.txt").write_text(
            f"0 0.5 0.5 0.2 0.{at + 1}\n1 0.4 0.4 0.1 0.1\n"
        )


def scan_images(folder):
    # Without the progress bar, whose drawing is no part of the scan.
    os.environ.update(YOLO_OFFLINE="true", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=os.getcwd())
    from ultralytics.data.dataset import YOLODataset

    cache = Path(folder, "labels.cache")
    cache.unlink(missing_ok=True)
    YOLODataset(f"{folder}/images", data={"names": {0: "a", 1: "b"}, "channels": 3}, augment=False)
    cache.unlink()


def write_checkpoint(path, megabytes):
    import torch

    weights = {f"layer{at}": torch.zeros(int(megabytes) * 2500) for at in range(100)}
    state = {"epoch": 2, "it": 500, "model_state": weights, "optimizer_state": None}
    torch.save(state, path, _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
