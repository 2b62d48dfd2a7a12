"""The trainer's record of its last scan, such as labels.cache, trusted as data/dataset.py does."""

import hashlib
import os
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.errors import LrvizError, MalformedError
from lrviz.source import Span
from lrviz.trainers.common import Problem
from lrviz.trainers.common.rules.launch_kinds import unusable_data
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.data.images import Dropped, Kept, Scan, Scanner, find_label_path
from lrviz.workspace.memory import remember
from lrviz.workspace.pickles import concatenate, read_numpy_object

# DATASET_CACHE_VERSION, from each release on. The caches of older releases are not read.
_VERSIONS = {
    Release(0, 200): "1.0.3",
    Release(4, 105): "1.0.4",
    Release(4, 164): "1.0.5",
    Release(4, 165): "1.0.7",
    Release(4, 166): "1.0.8",
    Release(4, 168): "1.0.9",
    Release(4, 174): "1.0.10",
    Release(4, 182): "1.0.11",
    Release(4, 183): "1.0.12",
}
# How a zip archive and a plain pickle begin. numpy loads both, and the trainer then scans again.
_OTHER_FORMATS = (b"PK", b"\x80")


class _Cache(NamedTuple):
    """What lrviz needs from the trainer's labels.cache."""

    version: str
    files_hash: str
    kept: Mapping[Kept, Sequence[str]]  # an image without a label file is EMPTY here
    classes: Set[float]


def load_or_scan(images: Sequence[str], scanner: Scanner) -> Scan:
    """Take the scan from the trainer's cache if the trainer would. Otherwise open every file."""
    return _load_or_scan(tuple(images), scanner)


def report_damaged_cache(scan: Scan, chosen: ChosenRelease, span: Span) -> list[Problem]:
    """Report a cache that does not load, unless the release is known to replace it."""
    if not scan.cache_fault or chosen.possible.first >= releases.CACHE_MAY_BE_DAMAGED:
        return []
    remedy = "delete that file, so that the trainer scans again"
    condition = chosen.condition_before(releases.CACHE_MAY_BE_DAMAGED)
    return [unusable_data(span, scan.cache_fault, remedy, blocks=False, depends_on=condition)]


@remember  # for a sweep, which asks once for each launch
def _load_or_scan(images: tuple[str, ...], scanner: Scanner) -> Scan:
    """Take the scan from an up-to-date cache, or else open every image and label."""
    try:
        cache = _read_trusted_cache(images, scanner)
    except MalformedError as error:
        return scanner.scan(images)._replace(cache_fault=error.message)
    if cache is None:
        return scanner.scan(images)
    return _rebuild_scan(cache, images, scanner)


def _rebuild_scan(cache: _Cache, images: Sequence[str], scanner: Scanner) -> Scan:
    """Make the scan of these images from their cache, and add what the cache does not record."""
    by_outcome: dict[Kept | Dropped, list[str]] = {
        kind: list(group) for kind, group in cache.kept.items() if group
    }
    for image in by_outcome.pop(Kept.EMPTY, ()):
        kind = Kept.EMPTY if os.path.isfile(find_label_path(image)) else Kept.UNLABELLED
        by_outcome.setdefault(kind, []).append(image)
    # The cache has its reasons only as free text, so the images that it leaves out are scanned.
    kept = set().union(*cache.kept.values())
    left_out = scanner.scan(image for image in images if image not in kept)
    for outcome, group in left_out.images.items():
        reason = outcome if isinstance(outcome, Dropped) else Dropped.CACHED
        by_outcome.setdefault(reason, []).extend(group)
    return Scan(by_outcome, cache.classes)


def _find_cache(images: Sequence[str]) -> Path:
    """Give the path of the cache, which is named after the folder of the first label."""
    folder = Path(find_label_path(images[0])).parent
    return folder.parent / f"{folder.stem}.cache"


def _read_trusted_cache(images: Sequence[str], scanner: Scanner) -> _Cache | None:
    """Read the images' cache, or return None if there is none that the trainer would use.

    Raise MalformedError if the trainer cannot load it.
    """
    versions = [version for since, version in _VERSIONS.items() if since <= scanner.release]
    if not (images and versions):
        return None
    path = _find_cache(images)
    if not os.path.exists(path) or _has_other_format(path):
        return None
    try:
        cache = read_numpy_object(path, partial(_summarize, path))
    except MalformedError:
        raise
    except LrvizError:  # it has another layout, as YOLOv5's has, or is too large for lrviz
        return None
    if cache.version != versions[-1] or cache.files_hash != _hash_dataset(images, scanner):
        return None
    return cache


def _has_other_format(path: Path) -> bool:
    """Tell whether a file begins like a zip archive or a plain pickle, and not like a cache."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(2).startswith(_OTHER_FORMATS)


def _summarize(path: Path, contents: Any) -> _Cache:
    """Reduce the unpickled contents of a cache to its hash, its images by kind, and its classes."""
    if not (isinstance(contents, dict) and "version" in contents):
        raise MalformedError(f"{path} is not a cache of labels")
    empty = []
    polygons = []
    boxes = []
    for label in contents["labels"]:
        if label["segments"]:
            polygons.append(label["im_file"])
        elif label["cls"].shape[0]:
            boxes.append(label["im_file"])
        else:
            empty.append(label["im_file"])
    kept = {Kept.EMPTY: empty, Kept.POLYGONS: polygons, Kept.BOXES: boxes}
    classes = set(concatenate([label["cls"] for label in contents["labels"]]))
    return _Cache(
        version=contents["version"],
        files_hash=contents["hash"],
        kept=kept,
        classes=set(map(float, classes)),
    )


def _hash_dataset(images: Sequence[str], scanner: Scanner) -> str:
    """Compute the hash by which the release decides whether its cache is up to date."""
    paths = [*map(find_label_path, images), *images]
    if scanner.release >= releases.CACHE_HASHES_SETTINGS:
        paths.append(_describe_settings(scanner))
    if scanner.release >= releases.CACHE_HASHES_TIMES:
        return _hash_each_file(paths)
    return _hash_total_size(paths)


def _describe_settings(scanner: Scanner) -> str:
    """Give the text that the trainer hashes as if it were one more path."""
    classes = 1 if scanner.is_single_class else scanner.classes
    keypoints = list(scanner.keypoints) if any(scanner.keypoints) else None
    return str((scanner.is_pose, classes, keypoints, scanner.is_single_class))


def _hash_each_file(paths: Sequence[str]) -> str:
    """Hash each path with its file's size and time of change, as newer releases do."""
    digest = hashlib.sha256()
    for path in paths:
        try:
            status = os.stat(path)
            stamp = f"{status.st_size}:{status.st_mtime_ns}"
        except (OSError, ValueError):
            stamp = ""
        digest.update(os.fsencode(f"{path}\0{stamp}\0"))
    return digest.hexdigest()


def _hash_total_size(paths: Sequence[str]) -> str:
    """Hash the paths and the sum of their files' sizes, as older releases do."""
    size = 0
    for path in paths:
        with suppress(OSError, ValueError):
            size += os.path.getsize(path)
    return hashlib.sha256(os.fsencode(str(size) + "".join(paths))).hexdigest()
