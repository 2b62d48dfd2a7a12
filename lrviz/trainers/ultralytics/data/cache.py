"""The trainer's record of its last scan, such as labels.cache, trusted as data/dataset.py does."""

import hashlib
import os
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.data.images import Dropped, Kept, Scan, Scanner, label_of
from lrviz.workspace.pickles import read_numpy_object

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


class _Cache(NamedTuple):
    version: str
    files_hash: str
    kept: Mapping[str, Kept]  # by image; one without a label file is EMPTY here
    classes: Set[float]


def load_or_scan(images: Sequence[str], scanner: Scanner) -> Scan:
    """Take the scan from the trainer's cache if the trainer would. Otherwise open every file."""
    cache = _read_trusted_cache(images, scanner)
    if cache is None:
        return scanner.scan(images)
    # The cache has its reasons only as free text, so the images that it leaves out are scanned.
    left_out = scanner.scan(image for image in images if image not in cache.kept)
    reasons = {
        image: fate
        for fate, group in left_out.images.items()
        if isinstance(fate, Dropped)
        for image in group
    }
    by_fate: dict[Kept | Dropped, list[str]] = {}
    for image in images:
        fate = cache.kept.get(image) or reasons.get(image, Dropped.CACHED)
        if fate is Kept.EMPTY and not os.path.isfile(label_of(image)):
            fate = Kept.UNLABELLED
        by_fate.setdefault(fate, []).append(image)
    return Scan(by_fate, cache.classes)


def _find_cache(images: Sequence[str]) -> Path:
    """Give the path of the cache, which is named after the folder of the first label."""
    folder = Path(label_of(images[0])).parent
    return folder.parent / f"{folder.stem}.cache"


def _read_trusted_cache(images: Sequence[str], scanner: Scanner) -> _Cache | None:
    versions = [version for since, version in _VERSIONS.items() if since <= scanner.release]
    if not (images and versions and os.path.isfile(_find_cache(images))):
        return None
    try:
        cache = read_numpy_object(_find_cache(images), _summarize)
    except LrvizError:
        return None
    if cache.version != versions[-1] or cache.files_hash != _hash_dataset(images, scanner):
        return None
    return cache


def _summarize(contents: Any) -> _Cache:
    kept = {}
    classes: set[float] = set()
    for label in contents["labels"]:
        own = label["cls"].distinct()
        classes.update(map(float, own))
        if not own:
            kept[label["im_file"]] = Kept.EMPTY
        elif label["segments"]:
            kept[label["im_file"]] = Kept.POLYGONS
        else:
            kept[label["im_file"]] = Kept.BOXES
    return _Cache(contents["version"], contents["hash"], kept, classes)


def _hash_dataset(images: Sequence[str], scanner: Scanner) -> str:
    paths = [*map(label_of, images), *images]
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
    size = 0
    for path in paths:
        with suppress(OSError, ValueError):
            size += os.path.getsize(path)
    return hashlib.sha256(os.fsencode(str(size) + "".join(paths))).hexdigest()
