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
_OVERHANG = 0.01


class Kept(Enum):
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
    images: Mapping[Kept | Dropped, Sequence[str]]
    classes: Set[float]  # those that the kept images are labelled with
    cache_fault: str = ""  # why the trainer cannot load its cache


class Scanner(NamedTuple):
    release: Release
    classes: int
    is_single_class: bool = False
    keypoints: tuple[int, int] = (0, 0)  # how many, and the numbers of each
    is_pose: bool = False

    def scan(self, images: Iterable[str], *, has_labels: bool = True) -> Scan:
        by_fate: dict[Kept | Dropped, list[str]] = {}
        classes: set[float] = set()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's, about very large images
            for image in images:
                fate: Kept | Dropped = _image_fault(image) or Kept.UNLABELLED
                if has_labels and fate is Kept.UNLABELLED:
                    fate, own = self._label(label_of(image))
                    classes |= own
                by_fate.setdefault(fate, []).append(image)
        return Scan(by_fate, classes)

    def _label(self, path: str) -> tuple[Kept | Dropped, set[float]]:
        if not os.path.isfile(path):
            return Kept.UNLABELLED, set()
        encoding = "utf-8-sig" if self.release >= releases.LABELS_MAY_HAVE_BOM else "utf-8"
        try:
            with open(path, "rb") as file:
                lines = file.read().decode(encoding).strip().splitlines()
            rows = [array("f", map(float, line.split())) for line in lines if line]
        except (OSError, ValueError):
            return Dropped.ROWS, set()
        if self.release >= releases.LABELS_MAY_HAVE_SPACES:
            rows = list(filter(None, rows))
        fate = self._fate(rows) if rows else Kept.EMPTY
        return fate, {row[0] for row in rows} if isinstance(fate, Kept) else set()

    def _fate(self, rows: Sequence[array[float]]) -> Kept | Dropped:
        count, numbers = self.keypoints
        posed = 5 + count * numbers
        if count and not self.is_pose and self.release >= releases.BOXES_FROM_POSES:
            rows = [row[:5] if len(row) == posed else row for row in rows]
        if math.isnan(sum(map(sum, rows))):
            return Dropped.RANGE
        widths = set(map(len, rows))
        are_polygons = max(widths) > 6 and not self.is_pose
        if are_polygons:
            is_mixed = 5 in widths and self.release >= releases.MIXED_ROWS_REFUSED
            if is_mixed or any(width % 2 == 0 or width == 1 for width in widths):
                return Dropped.ROWS
            rows = list(map(_box_around, rows))
        elif widths != {posed if self.is_pose else 5}:
            return Dropped.ROWS
        if not all(map(self._is_in_range, rows)):
            return Dropped.RANGE
        if not all(map(self._is_class, {row[0] for row in rows})):
            return Dropped.CLASS
        return Kept.POLYGONS if are_polygons else Kept.BOXES

    def _is_in_range(self, row: array[float]) -> bool:
        margin = _OVERHANG if self.release >= releases.BOXES_MAY_OVERHANG else 0
        step = self.keypoints[1]
        points = row[5::step] + row[6::step] if self.is_pose else row[1:]
        if self.release >= releases.NEGATIVE_SIZE_REFUSED and min(row[3:5]) < 0:
            return False
        return -margin <= min(row) and max(points) <= 1 + margin

    def _is_class(self, index: float) -> bool:
        if self.release >= releases.WHOLE_CLASSES and not index.is_integer():
            return False
        if self.is_single_class and self.release >= releases.SINGLE_CLS_TAKES_ANY:
            return True
        if self.release < releases.CLASS_BELOW_COUNT:
            return index <= self.classes
        return index < self.classes


def _box_around(polygon: array[float]) -> array[float]:
    xs, ys = polygon[1::2], polygon[2::2]
    left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
    centre = (left + right) / 2, (top + bottom) / 2
    return array("f", (polygon[0], *centre, right - left, bottom - top))


def _image_fault(path: str) -> Dropped | None:
    if not os.path.isfile(path):
        return Dropped.MISSING
    if path.lower().endswith(_BY_PLUGIN):
        return None
    try:
        with open(path, "rb") as file:
            image = Image.open(file, formats=_FORMATS)
            if image.format == "JPEG":
                file.seek(-2, os.SEEK_END)
                if file.read() != _END_OF_JPEG:
                    image.load()  # the trainer saves it anew, if it can be decoded
            else:
                image.verify()
            return Dropped.SMALL if min(image.size) < _SMALLEST else None
    except Exception:  # as in the trainer: Pillow raises every kind
        return Dropped.IMAGE


def label_of(image: str) -> str:
    return _LABELS.join(image.rsplit(_IMAGES, 1)).rpartition(".")[0] + ".txt"


def images_in(sources: Iterable[str], release: Release) -> list[str]:
    """Each source is a folder or a text file with a path on each line."""
    suffixes = _SUFFIXES[max(since for since in _SUFFIXES if since <= release)].split()
    names = chain.from_iterable(map(_names_in, sources))
    return sorted(name for name in names if name.rpartition(".")[2].lower() in suffixes)


def _names_in(source: str) -> Iterator[str]:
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
        yield os.path.join(os.path.dirname(source), line[2:]) if line[:2] == "./" else line


def _list_folder(top: str) -> Iterator[str]:
    """List all that is not hidden, as the trainer's recursive glob does at twice the cost."""
    for folder, subfolders, files in os.walk(top, followlinks=True):
        subfolders[:] = [name for name in subfolders if name[0] != "."]
        prefix = os.path.join(folder, "")
        yield from [prefix + name for name in (*subfolders, *files) if name[0] != "."]
