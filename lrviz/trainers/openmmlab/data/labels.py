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
_DEFAULT_DIFFICULTY = 100  # MMRotate 0.x drops a box that is more difficult
# The words of a line of DOTA's labels: x and y of four corners, the class, the difficulty.
_COORDINATES = 8
_CLASS_WORD = 8
_DIFFICULTY_WORD = 9
_TAIL_BYTES = 4096  # of a JSON file, which are searched for its last bracket


class LabelRequest(NamedTuple):
    """What a dataset's section asks for, whichever generation's keys say it."""

    path: Path
    section: Mapping[str, Any]
    is_mmengine: bool
    classes: Collection[str] | None  # None for all
    drops_empty: bool = False  # it leaves out an image that has no label
    min_size: float = 0  # in pixels, of an image's shorter side
    resamples: bool = False  # by class, which takes each frame's labels


class LabelCounts(NamedTuple):
    """What an annotation file or folder holds."""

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


def count_coco(request: LabelRequest) -> LabelCounts:
    """Count the images of a COCO annotation file that pass the request's filters.

    Any annotation of a requested class keeps its image, even a crowd or one without area.
    """
    data = _read_coco(request.path)
    requested_ids = {
        category.id
        for category in data.categories
        if not request.classes or category.name in request.classes
    }
    labelled_images = {
        annotation.image_id
        for annotation in data.annotations
        if annotation.category_id in requested_ids
    }
    images = {image.id: image for image in data.images}
    sizes = [
        (image.width, image.height)
        for image in images.values()
        if image.id in labelled_images or not request.drops_empty
    ]
    used_ids = {annotation.category_id for annotation in data.annotations}
    return _count_large_enough(sizes, request)._replace(
        listed=len(images),
        categories=[category.name for category in data.categories],
        labelled={category.name for category in data.categories if category.id in used_ids},
    )


def _count_large_enough(sizes: Sequence[tuple[float, float]], request: LabelRequest) -> LabelCounts:
    """Count the (width, height) sizes that reach the request's min_size, and the wide ones."""
    are_wide = [width > height for width, height in sizes if min(width, height) >= request.min_size]
    return LabelCounts(samples=len(are_wide), listed=len(sizes), wide=sum(are_wide))


def _read_coco(path: Path) -> _Coco:
    """Decode the ids, sizes and names in a COCO annotation file.

    The outlines, which are most of the file, are skipped. Raise MalformedError if the file is cut
    off, and LrvizError if lrviz cannot read it for another reason.
    """
    cut_off = MalformedError(f"{path} is not a whole JSON file", "copy or convert it again")
    if not path.stat().st_size:
        raise cut_off
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            last_character = text[-_TAIL_BYTES:].rstrip()[-1:]
            if last_character not in b"}]":
                raise cut_off
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(text, type=_Coco)
            # Python's json, which the trainers use, takes these too, and converters write them.
            return msgspec.json.decode(re.sub(rb"\b(NaN|Infinity)\b", b"0", text), type=_Coco)
    except PermissionError:
        raise
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise LrvizError(f"{path} cannot be read as COCO annotations: {error}") from None


def count_dota(request: LabelRequest) -> LabelCounts:
    """Count the images in a folder of DOTA's labels that pass the request's filters.

    It has a text file for each image, with a box on each line. If the request has classes, each
    line is checked too.
    """
    with os.scandir(request.path) as entries:
        files = [file for file in entries if file.name.endswith(".txt") and file.name[0] != "."]
    if not files:
        message = f"{request.path} holds no .txt files of labels"
        # MMRotate 0.x then lists the images in the folder, as for a test set.
        if not request.is_mmengine and any(request.path.glob("*.png")):
            raise LrvizError(message)
        raise EmptyError(message, "correct ann_file, or split the images with MMRotate's tool")
    if request.classes:
        known = {name.encode(errors="replace") for name in request.classes}
        for file in sorted(files, key=lambda file: file.name):
            _check_lines(file, known, request)
    kept = sum(_has_boxes(file, request) for file in files) if request.drops_empty else len(files)
    return LabelCounts(samples=kept, listed=len(files))


def _check_lines(file: os.DirEntry[str], known: Collection[bytes], request: LabelRequest) -> None:
    """Raise MalformedError for a line of a DOTA file that is no label of a `known` class."""
    with open(file, "rb") as lines:
        for number, words in enumerate(map(bytes.split, lines), 1):
            is_label = _is_label(words)
            if is_label and words[_CLASS_WORD] in known:
                continue
            if not request.is_mmengine and _is_skipped(words, request):
                continue
            if not is_label:
                raise _describe_bad_line(file, number)
            name = words[_CLASS_WORD].decode(errors="replace")
            raise _describe_unknown_class(file, number, name, request)


def _describe_unknown_class(
    file: os.DirEntry[str], number: int, name: str, request: LabelRequest
) -> MalformedError:
    """Make the error for line `number` of a label file, whose class `name` the dataset lacks."""
    key = "metainfo=dict(classes=…)" if request.is_mmengine else "classes"
    remedy = f"add it to the dataset's {key} and raise num_classes, or delete such labels"
    if intended := find_intended_name(name, request.classes or ()):
        remedy = f"did you mean {quote_value(intended)}?"
    message = f"line {number} of {file.path} has the unknown class {quote_value(name)}"
    return MalformedError(message, remedy)


def _is_label(words: Sequence[bytes]) -> bool:
    """Tell whether a line has eight coordinates, a class and a difficulty."""
    try:
        list(map(float, words[:_COORDINATES]))
        int(words[_DIFFICULTY_WORD])
    except (ValueError, IndexError):
        return False
    return True


def _is_skipped(words: Sequence[bytes], request: LabelRequest) -> bool:
    """Tell whether MMRotate 0.x passes over a line, as it does if the numbers make no box."""
    try:
        numbers = list(map(float, words[:_COORDINATES]))
    except ValueError:
        return False
    if len(numbers) < _COORDINATES:
        return True
    return _measure_shorter_side(_parse_corners(words), request.section.get("version")) < _THINNEST


def _describe_bad_line(file: os.DirEntry[str], number: int) -> MalformedError:
    """Make the error for line `number` of a DOTA label file, which the loader cannot parse."""
    message = f"line {number} of {file.path} is not a box, class and difficulty"
    return MalformedError(message, "split the images with MMRotate's tool")


def _parse_corners(words: Sequence[bytes]) -> list[complex]:
    """Parse the first eight words of a label as four corners, each the complex number x + yj."""
    return [complex(float(words[at]), float(words[at + 1])) for at in (0, 2, 4, 6)]


def _has_boxes(file: os.DirEntry[str], request: LabelRequest) -> bool:
    """Tell whether MMRotate finds a box in a label file, and so keeps its image.

    Under MMEngine any text counts. Before that, a box that is too thin or too difficult does not.
    """
    if request.is_mmengine:
        return file.stat().st_size > 0
    max_difficulty = request.section.get("difficulty", _DEFAULT_DIFFICULTY)
    angle_version = request.section.get("version")
    with open(file, "rb") as lines:
        for number, words in enumerate(map(bytes.split, lines), 1):
            try:
                side = _measure_shorter_side(_parse_corners(words), angle_version)
                if side >= _THINNEST and int(words[_DIFFICULTY_WORD]) <= max_difficulty:
                    return True
            except (ValueError, IndexError):
                if words:  # an empty line is no fault
                    raise _describe_bad_line(file, number) from None
    return False


def _measure_shorter_side(corners: Sequence[complex], angle_version: object) -> float:
    """Return the shorter side of the smallest rectangle, at any angle, around four corners.

    MMRotate's angle version le135 takes the corners for a rectangle already.
    """
    if angle_version == "le135":
        return min(abs(corners[0] - corners[1]), abs(corners[1] - corners[2]))
    rectangles = []  # the two sides of each
    # The smallest rectangle has a side along the line through two of the corners.
    for start, end in combinations(set(corners), 2):
        # Turn the corners so that this line is the x axis.
        turned = [corner / (end - start) * abs(end - start) for corner in corners]
        along = [corner.real for corner in turned]
        across = [corner.imag for corner in turned]
        rectangles.append((max(along) - min(along), max(across) - min(across)))
    smallest = min(rectangles, key=math.prod, default=(0,))
    return round(min(smallest), 6)  # turning leaves rounding errors


def count_image_list(request: LabelRequest) -> LabelCounts:
    """Count MMDetection's own format, a list of images. Those without labels stay."""

    def list_sizes(infos: Any) -> list[tuple[float, float]]:
        return [(info["width"], info["height"]) for info in infos]

    return _count_large_enough(_read_infos(request.path, list_sizes), request)


def _read_infos(path: Path, summarise: Callable[[Any], T]) -> T:
    """Load a JSON or pickle file of samples, and return what `summarise` makes of its contents."""
    if path.suffix == ".json":
        try:
            return summarise(json.loads(path.read_bytes()))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise LrvizError(f"lrviz cannot read {path} as a list of samples") from None
    try:
        return read_pickle(path, summarise)
    except MalformedError:
        if path.suffix in (".pkl", ".pickle"):
            raise
        # Nothing says that the file was meant to be a pickle, so it may well be sound.
        raise LrvizError(f"lrviz does not know the format of {path}") from None


def count_frames(request: LabelRequest) -> LabelCounts:
    """Count the frames in a 3D dataset's infos, and for resampling those with each class.

    A frame without labels stays: the loader draws another in its place.
    """
    if request.section.get("load_type") == "mv_image_based":
        raise LrvizError("lrviz cannot count the camera images of each frame")

    def summarise(contents: Any) -> LabelCounts:
        infos = contents
        if request.is_mmengine:
            infos = contents["data_list"]
        elif isinstance(contents, dict):
            infos = sorted(contents["infos"], key=lambda info: info["timestamp"])
        kept = infos[:: request.section.get("load_interval", 1)]
        names: Iterable[str] = ()
        if request.resamples:
            names = (name for info in kept for name in set(_list_frame_classes(info, request)))
        return LabelCounts(samples=len(kept), listed=len(infos), frames_by_class=Counter(names))

    return _read_infos(request.path, summarise)


def _list_frame_classes(info: Mapping[str, Any], request: LabelRequest) -> Iterable[str]:
    """List the class of each object in a nuScenes frame that CBGS counts."""
    only_valid = request.section.get("use_valid_flag")
    if request.is_mmengine:
        counts_if = "bbox_3d_isvalid" if only_valid else "num_lidar_pts"
        labels = (box["bbox_label_3d"] for box in info["instances"] if box[counts_if])
        return (NUSCENES_CLASSES[label] for label in labels if label >= 0)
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
NUSCENES_CLASSES = _NUSCENES.split(", ")
COCO_CLASSES = _COCO.split(", ")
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
