"""The validation images, which the trainer loads before it trains, even with val=False."""

import os
from collections.abc import Sequence
from pathlib import Path

from lrviz.errors import AbsentError, MalformedError
from lrviz.source import Span
from lrviz.trainers.common import Problem
from lrviz.trainers.common.data import check_validation
from lrviz.trainers.common.rules.launch_kinds import skipped_data
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.data.cache import load_or_scan, report_damaged_cache
from lrviz.trainers.ultralytics.data.images import (
    Dropped,
    Kept,
    Scan,
    Scanner,
    find_label_path,
    list_images,
)
from lrviz.words import format_count, join_words, shorten

_LONGEST_PLACES = 200  # characters, for the paths in a message
_FOLDERS = ("val", "validation", "valid", "test")  # a classifier takes the first that is there


def check_images(
    key: str, sources: Sequence[str], scanner: Scanner, chosen: ChosenRelease, span: Span
) -> list[Problem]:
    """Report the faults of the validation images in `sources`, which a data file's `key` names."""
    problems = []

    def load() -> None:
        scan = _scan_or_raise(key, sources, scanner)
        problems.extend(report_damaged_cache(scan, chosen, span))
        if misclassified := scan.images.get(Dropped.CLASS):
            amount = format_count(len(misclassified), "validation image")
            message = f"the trainer leaves out {amount} with {Dropped.CLASS.value}"
            remedy = f"add the class, or correct labels such as {find_label_path(misclassified[0])}"
            problems.append(skipped_data(span, message, remedy))

    fatal_problems = check_validation(load, span)
    return fatal_problems or problems


def _scan_or_raise(key: str, sources: Sequence[str], scanner: Scanner) -> Scan:
    """Scan the folders and list files of a data file's key. Raise an error if no image is kept."""
    for source in sources:
        if not os.path.exists(source):
            raise AbsentError(f"there is no {source}", f"correct {key}")
    scan = load_or_scan(list_images(sources, scanner.release), scanner)
    if not scan.images:
        places = shorten(join_words(sources), _LONGEST_PLACES)
        raise MalformedError(f"{places} has no images", f"put some there, or correct {key}")
    if not any(isinstance(outcome, Kept) for outcome in scan.images):
        fault, images = next(iter(scan.images.items()))
        error = AbsentError if scan.images.keys() == {Dropped.MISSING} else MalformedError
        raise error(f"every image is left out, such as {images[0]} with {fault.value}")
    return scan


def check_folders(root: Path, split: str, release: Release, span: Span) -> list[Problem]:
    """Report a classifier's data that has no validation images. `root` has a folder per split."""

    def load() -> None:
        folder = next(filter(os.path.exists, (root / name for name in (split, *_FOLDERS))), None)
        remedy = "give it a folder of images for each class"
        if folder is None:
            raise AbsentError(f"there is no {root / 'val'}", f"make it, and {remedy}")
        class_folders = [str(path) for path in folder.iterdir() if path.is_dir()]
        if not list_images(class_folders, release):
            raise MalformedError(f"{folder} has no images in folders", remedy)

    return check_validation(load, span)
