"""The samples in an annotation file or folder, after the filters of the class that loads it."""

import json
import math
import mmap
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, compress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from lrviz.errors import LrvizError, MalformedError
from lrviz.trainers.openmmlab.data.settings import EmptyError
from lrviz.words import find_intended_name, quote_value
from lrviz.workspace.pickles import read_pickle

T = TypeVar("T")

_THINNEST = 2  # pixels; MMRotate 0.x drops a box with a shorter side


class LabelRequest(NamedTuple):
    """What a dataset's section asks for, whichever generation's keys say it."""

    path: Path
    section: Mapping[str, Any]
    is_mmengine: bool
    classes: Collection[str] | None  # None for all
    drops_empty: bool
    min_size: float
    resamples: bool  # by class, which takes each frame's labels


class LabelCounts(NamedTuple):
    samples: int
    listed: int  # before the filters
    wide: int = 0  # images that are wider than high
    categories: Sequence[str] = ()  # all that the file names
    labelled: Collection[str] = ()  # those of them that an annotation has
    frames_by_class: Mapping[str, int] = {}


class _Image(msgspec.Struct, gc=False):
    id: int | float | str
    width: float
    height: float


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | float | str
    category_id: int | float | str


class _Category(msgspec.Struct):
    id: int | float | str
    name: str


class _Coco(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


def coco(wanted: LabelRequest) -> LabelCounts:
    """Any annotation of a wanted class keeps its image, even a crowd or one without area."""
    data = _read_coco(wanted.path)
    kept = {c.id for c in data.categories if not wanted.classes or c.name in wanted.classes}
    labelled = {each.image_id for each in data.annotations if each.category_id in kept}
    listed = {image.id: image for image in data.images}
    sizes = [
        (i.width, i.height) for i in listed.values() if i.id in labelled or not wanted.drops_empty
    ]
    names = [category.name for category in data.categories]
    used = {each.category_id for each in data.annotations}
    return _large_enough(sizes, wanted)._replace(
        listed=len(listed),
        categories=names,
        labelled={category.name for category in data.categories if category.id in used},
    )


def _large_enough(sizes: Sequence[tuple[float, float]], wanted: LabelRequest) -> LabelCounts:
    kept = [width > height for width, height in sizes if min(width, height) >= wanted.min_size]
    return LabelCounts(len(kept), len(sizes), sum(kept))


def _read_coco(path: Path) -> _Coco:
    """Only the fields above are decoded. The outlines, which are most of the file, are skipped."""
    cut_off = MalformedError(f"{path} is not a whole JSON file", "copy or convert it again")
    if not path.stat().st_size:
        raise cut_off
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            if text[-4096:].rstrip()[-1:] not in b"}]":
                raise cut_off
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(text, type=_Coco)
            # Python's json, which the trainers use, takes these too, and converters write them.
            return msgspec.json.decode(re.sub(rb"\b(NaN|Infinity)\b", b"0", text), type=_Coco)
    except PermissionError:
        raise
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise LrvizError(f"{path} cannot be read as COCO annotations: {error}") from None


def dota(wanted: LabelRequest) -> LabelCounts:
    """A text file for each image, with a box on each line."""
    with os.scandir(wanted.path) as entries:
        files = [each for each in entries if each.name.endswith(".txt") and each.name[0] != "."]
    if not files:
        message = f"{wanted.path} holds no .txt files of labels"
        # MMRotate 0.x then lists the images in the folder, as for a test set.
        if not wanted.is_mmengine and any(wanted.path.glob("*.png")):
            raise LrvizError(message)
        raise EmptyError(message, "correct ann_file, or split the images with MMRotate's tool")
    if wanted.classes:
        known = {name.encode(errors="replace") for name in wanted.classes}
        for file in sorted(files, key=lambda file: file.name):
            _check_lines(file, known, wanted)
    kept = sum(_has_boxes(file, wanted) for file in files) if wanted.drops_empty else len(files)
    return LabelCounts(kept, len(files))


def _check_lines(labels: os.DirEntry[str], known: Collection[bytes], wanted: LabelRequest) -> None:
    """Raise MalformedError for a line that the loader cannot parse, or whose class it lacks."""
    with open(labels, "rb") as lines:
        for number, words in enumerate(map(bytes.split, lines), 1):
            is_label = _is_label(words)
            if is_label and words[8] in known:
                continue
            if not wanted.is_mmengine and _is_skipped(words, wanted):
                continue
            if not is_label:
                raise _describe_bad_line(labels, number)
            name = words[8].decode(errors="replace")
            key = "metainfo=dict(classes=…)" if wanted.is_mmengine else "classes"
            remedy = f"add it to the dataset's {key} and raise num_classes, or delete such labels"
            if meant := find_intended_name(name, wanted.classes or ()):
                remedy = f"did you mean {quote_value(meant)}?"
            message = f"line {number} of {labels.path} has the unknown class {quote_value(name)}"
            raise MalformedError(message, remedy)


def _is_label(words: Sequence[bytes]) -> bool:
    """Tell whether a line has eight coordinates, a class and a difficulty."""
    try:
        list(map(float, words[:8]))
        int(words[9])
    except (ValueError, IndexError):
        return False
    return True


def _is_skipped(words: Sequence[bytes], wanted: LabelRequest) -> bool:
    """Tell whether MMRotate 0.x passes over a line, as it does if the numbers make no box."""
    try:
        numbers = list(map(float, words[:8]))
    except ValueError:
        return False
    if len(numbers) < 8:
        return True
    return _shorter_side(_corners(words), wanted.section.get("version")) < _THINNEST


def _describe_bad_line(labels: os.DirEntry[str], number: int) -> MalformedError:
    message = f"line {number} of {labels.path} is not a box, class and difficulty"
    return MalformedError(message, "split the images with MMRotate's tool")


def _corners(words: Sequence[bytes]) -> list[complex]:
    return [complex(float(words[at]), float(words[at + 1])) for at in (0, 2, 4, 6)]


def _has_boxes(labels: os.DirEntry[str], wanted: LabelRequest) -> bool:
    if wanted.is_mmengine:
        return labels.stat().st_size > 0
    hardest, version = wanted.section.get("difficulty", 100), wanted.section.get("version")
    with open(labels, "rb") as lines:
        for number, words in enumerate(map(bytes.split, lines), 1):
            try:
                if (
                    _shorter_side(_corners(words), version) >= _THINNEST
                    and int(words[9]) <= hardest
                ):
                    return True
            except (ValueError, IndexError):
                if words:
                    raise _describe_bad_line(labels, number) from None
    return False


def _shorter_side(corners: Sequence[complex], version: object) -> float:
    """Of the smallest rectangle around the corners; le135 takes them for a rectangle already."""
    if version == "le135":
        return min(abs(corners[0] - corners[1]), abs(corners[1] - corners[2]))
    sides = []
    for one, other in combinations(set(corners), 2):
        turned = [corner / (other - one) * abs(other - one) for corner in corners]
        along, across = [each.real for each in turned], [each.imag for each in turned]
        sides.append((max(along) - min(along), max(across) - min(across)))
    return round(min(min(sides, key=math.prod, default=(0,))), 6)


def images(wanted: LabelRequest) -> LabelCounts:
    """Count MMDetection's own format, a list of images. Those without labels stay."""
    sizes = _read_infos(wanted.path, lambda infos: [(i["width"], i["height"]) for i in infos])
    return _large_enough(sizes, wanted)


def _read_infos(path: Path, digest: Callable[[Any], T]) -> T:
    """Return `digest` of a file that the trainer reads as JSON, YAML or a pickle, by its suffix."""
    if path.suffix == ".json":
        try:
            return digest(json.loads(path.read_bytes()))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise LrvizError(f"lrviz cannot read {path} as a list of samples") from None
    try:
        return read_pickle(path, digest)
    except MalformedError:
        if path.suffix in (".pkl", ".pickle"):
            raise
        # Nothing says that the file was meant to be a pickle, so it may well be sound.
        raise LrvizError(f"lrviz does not know the format of {path}") from None


def frames(wanted: LabelRequest) -> LabelCounts:
    """3D infos. A frame without labels stays: the loader draws another in its place."""
    if wanted.section.get("load_type") == "mv_image_based":
        raise LrvizError("lrviz cannot count the camera images of each frame")

    def digest(contents: Any) -> LabelCounts:
        infos = contents
        if wanted.is_mmengine:
            infos = contents["data_list"]
        elif isinstance(contents, dict):
            infos = sorted(contents["infos"], key=lambda info: info["timestamp"])
        kept = infos[:: wanted.section.get("load_interval", 1)]
        names = (name for info in kept if wanted.resamples for name in set(_classes(info, wanted)))
        return LabelCounts(len(kept), len(infos), frames_by_class=Counter(names))

    return _read_infos(wanted.path, digest)


def _classes(info: Mapping[str, Any], wanted: LabelRequest) -> Iterable[str]:
    """Those of a nuScenes frame, as CBGS sees them."""
    only_valid = wanted.section.get("use_valid_flag")
    if wanted.is_mmengine:
        sign = "bbox_3d_isvalid" if only_valid else "num_lidar_pts"
        labels = (each["bbox_label_3d"] for each in info["instances"] if each[sign])
        return (NUSCENES[label] for label in labels if label >= 0)
    names = info["gt_names"].flat()
    return compress(names, info["valid_flag"].flat()) if only_valid else iter(names)


# What a dataset takes where neither its section nor the checkout names classes.
_NUSCENES = (
    "car, truck, trailer, bus, construction_vehicle, bicycle, motorcycle, pedestrian, "
    "traffic_cone, barrier"
)
_COCO = (
    "person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, "
    "fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, "
    "bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, "
    "sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, "
    "bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, "
    "broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, "
    "dining table, toilet, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, "
    "toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush"
)
NUSCENES, COCO = _NUSCENES.split(", "), _COCO.split(", ")
_DOTA = (
    "plane baseball-diamond bridge ground-track-field small-vehicle large-vehicle ship "
    "tennis-court basketball-court storage-tank soccer-ball-field roundabout harbor swimming-pool "
    "helicopter"
)
DOTA_CLASSES = {
    "DOTADataset": _DOTA.split(),
    "DOTAv15Dataset": [*_DOTA.split(), "container-crane"],
    "DOTAv2Dataset": [*_DOTA.split(), "container-crane", "airport", "helipad"],
    "SARDataset": ["ship"],
}
