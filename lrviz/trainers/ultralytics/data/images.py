"""The images, listed as data/base.py lists them and checked as data/utils.py does."""

from __future__ import annotations

import math
import os
import warnings
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from enum import Enum, auto
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from lrviz.errors import LrvizError
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.releases import Release

# The image files that the trainer lists, from each release on.
_SUFFIXES = {
    releases.OLDEST: "bmp dng jpeg jpg mpo png tif tiff webp pfm",
    Release(3, 10): "bmp dng jpeg jpg mpo png tif tiff webp pfm heic",
    Release(4, 7): "bmp dng jpeg jpg mpo png tif tiff webp heic avif jp2",
    Release(4, 15): "bmp dng jpeg jpg mpo png tif tiff webp heic avif jp2 heif",
}
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "JPEG2000")
_BY_PLUGIN = (".heic", ".heif", ".avif")  # which the trainer may have, and lrviz not
_IMAGES = f"{os.sep}images{os.sep}"
_LABELS = f"{os.sep}labels{os.sep}"
_END_OF_JPEG = b"\xff\xd9"
_SMALLEST = 10  # pixels
_OVERHANG = 0.01  # by which newer releases let a coordinate leave the range 0 to 1
_BOX_COLUMNS = 5  # class, x, y, width and height
_WIDTH_AND_HEIGHT = slice(3, 5)
_WIDEST_BOX_ROW = 6  # a label with a longer row holds polygons


class Kept(Enum):
    """The kind of label of an image that the trainer keeps."""

    UNLABELLED = auto()
    EMPTY = auto()
    BOXES = auto()
    POLYGONS = auto()


class Dropped(Enum):
    """Why the trainer leaves an image out. Each value completes "… with"."""

    MISSING = "a file that is missing"
    IMAGE = "a file that is damaged or no image"
    SMALL = f"a side under {_SMALLEST} pixels"
    ROWS = "a label that is not rows of a class and its coordinates"
    RANGE = "coordinates outside 0 to 1"
    CLASS = "a class that the data file does not list"
    CACHED = "a fault that only the trainer's cache records"


class Scan(NamedTuple):
    """What the trainer finds when it checks each image and its label."""

    images: Mapping[Kept | Dropped, Sequence[str]]  # their paths, by what becomes of them
    classes: Set[float]  # those that the kept images are labelled with
    cache_fault: str = ""  # why the trainer cannot load its cache


class Scanner(NamedTuple):
    """Checks images and their labels as one release does for one dataset."""

    release: Release
    classes: int
    is_single_class: bool = False
    keypoints: tuple[int, int] = (0, 0)  # how many, and the numbers of each
    is_pose: bool = False

    def scan(self, images: Iterable[str], *, has_labels: bool = True) -> Scan:
        """Sort the images by whether the trainer keeps them. A classifier's have no labels."""
        by_outcome: dict[Kept | Dropped, list[str]] = {}
        classes: set[float] = set()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's, about very large images
            for image in images:
                outcome: Kept | Dropped = _find_image_fault(image) or Kept.UNLABELLED
                if has_labels and outcome is Kept.UNLABELLED:
                    outcome, label_classes = self._read_label(find_label_path(image))
                    classes |= label_classes
                by_outcome.setdefault(outcome, []).append(image)
        return Scan(by_outcome, classes)

    def _read_label(self, path: str) -> tuple[Kept | Dropped, set[float]]:
        """Return what a label file makes of its image, and its class numbers if that is kept."""
        if not os.path.isfile(path):
            return Kept.UNLABELLED, set()
        encoding = "utf-8-sig" if self.release >= releases.LABELS_MAY_HAVE_BOM else "utf-8"
        try:
            with open(path, "rb") as file:
                lines = file.read().decode(encoding).strip().splitlines()
            # The trainer holds the numbers in single precision.
            rows = [array("f", map(float, line.split())) for line in lines if line]
        except (OSError, ValueError):
            return Dropped.ROWS, set()
        if self.release >= releases.LABELS_MAY_HAVE_SPACES:
            rows = list(filter(None, rows))
        if not rows:
            return Kept.EMPTY, set()
        outcome = self._judge_rows(rows)
        if isinstance(outcome, Dropped):
            return outcome, set()
        return outcome, {row[0] for row in rows}

    def _judge_rows(self, rows: Sequence[array[float]]) -> Kept | Dropped:
        """Tell whether a label's rows are sound boxes or polygons, or why the trainer drops them.

        A row is a class number, followed by a box, by a box and keypoints, or by a polygon.
        """
        points, numbers_per_point = self.keypoints
        pose_columns = _BOX_COLUMNS + points * numbers_per_point
        if points and not self.is_pose and self.release >= releases.BOXES_FROM_POSES:
            rows = [row[:_BOX_COLUMNS] if len(row) == pose_columns else row for row in rows]
        if math.isnan(sum(map(sum, rows))):
            return Dropped.RANGE
        lengths = set(map(len, rows))
        are_polygons = max(lengths) > _WIDEST_BOX_ROW and not self.is_pose
        if are_polygons:
            is_mixed = _BOX_COLUMNS in lengths and self.release >= releases.MIXED_ROWS_REFUSED
            # After the class, there must be at least one pair of x and y, and no half pair.
            if is_mixed or any(length % 2 == 0 or length == 1 for length in lengths):
                return Dropped.ROWS
            rows = list(map(_make_bounding_box, rows))
        elif lengths != {pose_columns if self.is_pose else _BOX_COLUMNS}:
            return Dropped.ROWS
        if not all(map(self._is_in_range, rows)):
            return Dropped.RANGE
        if not all(map(self._is_class, {row[0] for row in rows})):
            return Dropped.CLASS
        return Kept.POLYGONS if are_polygons else Kept.BOXES

    def _is_in_range(self, row: array[float]) -> bool:
        """Tell whether a row of class, x, y, width, height and any keypoints lies in the image."""
        margin = _OVERHANG if self.release >= releases.BOXES_MAY_OVERHANG else 0
        if self.is_pose:  # only the keypoints' x and y have an upper limit
            _, step = self.keypoints
            coordinates = row[_BOX_COLUMNS::step] + row[_BOX_COLUMNS + 1 :: step]
        else:
            coordinates = row[1:]
        if self.release >= releases.NEGATIVE_SIZE_REFUSED and min(row[_WIDTH_AND_HEIGHT]) < 0:
            return False
        return -margin <= min(row) and max(coordinates) <= 1 + margin

    def _is_class(self, index: float) -> bool:
        """Tell whether the release's scan accepts this class number in a label."""
        if self.release >= releases.WHOLE_CLASSES and not index.is_integer():
            return False
        if self.is_single_class and self.release >= releases.SINGLE_CLS_TAKES_ANY:
            return True
        if self.release < releases.CLASS_BELOW_COUNT:
            return index <= self.classes
        return index < self.classes


def _make_bounding_box(polygon: array[float]) -> array[float]:
    """Convert a row of class, x1, y1, x2, y2… to one of class, centre x and y, width and height."""
    xs = polygon[1::2]
    ys = polygon[2::2]
    left = min(xs)
    right = max(xs)
    top = min(ys)
    bottom = max(ys)
    centre_x = (left + right) / 2
    centre_y = (top + bottom) / 2
    return array("f", (polygon[0], centre_x, centre_y, right - left, bottom - top))


def _find_image_fault(path: str) -> Dropped | None:
    """Return why the trainer would drop an image file, or None if it is sound."""
    if not os.path.isfile(path):
        return Dropped.MISSING
    if path.lower().endswith(_BY_PLUGIN):
        return None
    try:
        with open(path, "rb") as file:
            image = Image.open(file, formats=_FORMATS)
            if image.format == "JPEG":
                file.seek(-len(_END_OF_JPEG), os.SEEK_END)
                if file.read() != _END_OF_JPEG:
                    image.load()  # the trainer saves it anew, if it can be decoded
            else:
                image.verify()
            return Dropped.SMALL if min(image.size) < _SMALLEST else None
    except Exception:  # as in the trainer: Pillow raises every kind
        return Dropped.IMAGE


def find_label_path(image: str) -> str:
    """Return where the trainer looks for an image's label: images/a.jpg has labels/a.txt."""
    in_labels = _LABELS.join(image.rsplit(_IMAGES, 1))
    without_suffix, _, _ = in_labels.rpartition(".")
    return without_suffix + ".txt"


def list_images(sources: Iterable[str], release: Release) -> list[str]:
    """List the image files that the release finds, sorted by path.

    Each source is a folder, or a text file with a path on each line.
    """
    last_change = max(since for since in _SUFFIXES if since <= release)
    suffixes = _SUFFIXES[last_change].split()
    paths = chain.from_iterable(map(_list_source, sources))
    return sorted(path for path in paths if path.rpartition(".")[2].lower() in suffixes)


def _list_source(source: str) -> Iterator[str]:
    """Yield every path below a folder, or on the lines of a text file.

    In such a file, a path that begins with ./ counts from the file's own folder.
    """
    if os.path.isdir(source):
        yield from _list_folder(source)
        return
    try:
        lines = Path(source).read_text("utf-8-sig", "surrogateescape").strip().splitlines()
    except PermissionError:
        raise
    except OSError as error:
        raise LrvizError(f"cannot read {source}: {error.strerror}") from None
    for line in lines:
        if line.startswith("./"):
            yield os.path.join(os.path.dirname(source), line.removeprefix("./"))
        else:
            yield line


def _list_folder(top: str) -> Iterator[str]:
    """Yield each path below a folder that is not hidden, as the trainer's slower glob does."""
    for folder, subfolders, files in os.walk(top, followlinks=True):
        subfolders[:] = [name for name in subfolders if name[0] != "."]
        prefix = os.path.join(folder, "")
        yield from [prefix + name for name in (*subfolders, *files) if name[0] != "."]
