"""The inputs of `lrviz check` at full size, and its peers. Runs in the peers' environment.

usage: python launch_peers.py NAME ARGUMENT...
"""

import importlib.util
import io
import json
import math
import os
import pickle
import random
import sys
from pathlib import Path

NUSCENES = {
    "car": 0.97, "truck": 0.7, "construction_vehicle": 0.23, "bus": 0.3, "trailer": 0.25,
    "barrier": 0.3, "motorcycle": 0.22, "bicycle": 0.2, "pedestrian": 0.8, "traffic_cone": 0.4,
}  # fmt: skip
WAYMO = {"Vehicle": 0.5, "Pedestrian": 0.23, "Sign": 0.26, "Cyclist": 0.01}
DOTA = ("small-vehicle", "large-vehicle", "ship", "plane", "storage-tank", "harbor", "bridge")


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


def write_sequences(folder):
    """Write Waymo's 798 training sequences of 198 frames, laid out as OpenPCDet writes them."""
    import numpy as np

    chance = np.random.default_rng(0)

    def make_labels(objects):
        columns = {"dimensions": 3, "location": 3, "speed_global": 2, "accel_global": 2}
        integers = ("difficulty", "tracking_difficulty", "num_points_in_gt")
        return {
            "name": chance.choice(list(WAYMO), objects, p=list(WAYMO.values())),
            "obj_ids": np.full(objects, "x" * 22),
            "heading_angles": np.zeros(objects),
            "gt_boxes_lidar": np.zeros((objects, 9)),
            **{key: np.zeros((objects, width)) for key, width in columns.items()},
            **{key: np.zeros(objects, int) for key in integers},
        }

    def make_frame(sequence, at):
        return {
            "point_cloud": {"num_features": 5, "lidar_sequence": sequence, "sample_idx": at},
            "frame_id": f"{sequence}_{at:03}",
            "metadata": {"context_name": sequence[8:], "timestamp_micros": 10**15 + at},
            "image": {f"image_shape_{camera}": (1280, 1920) for camera in range(5)},
            "pose": np.eye(4, dtype=np.float32),
            "annos": make_labels(chance.integers(0, 116)),
            "num_points_of_each_lidar": [150_000, 4000, 4000, 4000, 4000],
        }

    sequences = [f"segment-{at:020}_with_camera_labels" for at in range(798)]
    for sequence in sequences:
        path = Path(folder, "infos", sequence, f"{sequence}.pkl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps([make_frame(sequence, at) for at in range(198)]))
    Path(folder, "ImageSets").mkdir(exist_ok=True)
    Path(folder, "ImageSets/train.txt").write_text("".join(f"{s}.tfrecord\n" for s in sequences))


def load_sequences(folder):
    """Keep every frame, as WaymoDataset does."""
    frames = []
    for path in sorted(Path(folder).glob("infos/*/*.pkl")):
        with open(path, "rb") as file:
            frames.extend(pickle.load(file))
    print(len(frames), flush=True)
    os._exit(0)  # freeing the frames is no part of loading them


def write_tiles(folder):
    """Write the labels of 21,000 tiles. As in DOTA, many are empty and a few are crowded."""
    chance = random.Random(0)

    def make_line():
        centre = complex(chance.uniform(50, 974), chance.uniform(50, 974))
        angle = chance.uniform(0, math.pi)
        turn = complex(math.cos(angle), math.sin(angle))
        corners = (centre + turn * corner for corner in (-20 - 8j, 20 - 8j, 20 + 8j, -20 + 8j))
        numbers = " ".join(f"{corner.real:.1f} {corner.imag:.1f}" for corner in corners)
        return f"{numbers} {chance.choice(DOTA)} {chance.randrange(3)}\n"

    Path(folder).mkdir(exist_ok=True)
    for at in range(21_000):
        boxes = 0 if chance.random() < 0.4 else math.ceil(chance.lognormvariate(2, 1.4))
        lines = "".join(make_line() for _ in range(boxes))
        Path(folder, f"P{at:05}__1024__0___824.txt").write_text(lines)


def load_tiles(folder):
    """Build MMRotate's own DOTADataset.

    Its packages are entered without their __init__.py, which needs MMDetection and compiled ops.
    """
    package = importlib.util.find_spec("mmrotate")
    sys.modules["mmrotate"] = importlib.util.module_from_spec(package)
    datasets = importlib.util.find_spec("mmrotate.datasets")
    sys.modules["mmrotate.datasets"] = importlib.util.module_from_spec(datasets)
    from mmrotate.datasets.dota import DOTADataset

    print(len(DOTADataset(ann_file=folder, filter_cfg={"filter_empty_gt": True})))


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


def write_images(folder, images):
    from PIL import Image

    picture = io.BytesIO()
    Image.new("RGB", (64, 64)).save(picture, "JPEG")
    for part in ("images", "labels"):
        Path(folder, part).mkdir(parents=True, exist_ok=True)
    for at in range(int(images)):
        Path(folder, f"images/{at}.jpg").write_bytes(picture.getvalue())
        Path(folder, f"labels/{at}.txt").write_text(
            f"0 0.5 0.5 0.2 0.{at + 1}\n1 0.4 0.4 0.1 0.1\n"
        )


def load_images(*folders):
    """Build the trainer's dataset for each folder. It writes labels.cache, or reads it."""
    # Without the progress bar, whose drawing is no part of the scan.
    os.environ.update(YOLO_OFFLINE="true", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=os.getcwd())
    from ultralytics.data.dataset import YOLODataset

    data = {"names": {0: "a", 1: "b"}, "channels": 3}
    for folder in folders:
        # The trainer resolves links, and the cache holds only for the resolved paths.
        YOLODataset(os.path.realpath(f"{folder}/images"), data=data, augment=False)


def scan_images(folder):
    cache = Path(folder, "labels.cache")
    cache.unlink(missing_ok=True)
    load_images(folder)
    cache.unlink()


def write_cached_images(folder, images):
    write_images(folder, images)
    load_images(folder)


def write_checkpoint(path, megabytes):
    import torch

    weights = {f"layer{at}": torch.zeros(int(megabytes) * 2500) for at in range(100)}
    state = {"epoch": 2, "it": 500, "model_state": weights, "optimizer_state": None}
    torch.save(state, path, _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
