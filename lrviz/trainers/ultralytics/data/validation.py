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
from lrviz.trainers.ultralytics.data.images import Dropped, Kept, Scanner, images_in, label_of
from lrviz.words import format_count, join_words, shorten

_FOLDERS = ("val", "validation", "valid", "test")  # a classifier takes the first that is there


def check_images(
    key: str, sources: Sequence[str], scanner: Scanner, choice: ChosenRelease, span: Span
) -> list[Problem]:
    """Check the folders and lists that a key of the data file names."""
    problems = []

    def load() -> None:
        if lost := next((each for each in sources if not os.path.exists(each)), None):
            raise AbsentError(f"there is no {lost}", f"correct {key}")
        where = shorten(join_words(sources), 200)
        scan = load_or_scan(images_in(sources, scanner.release), scanner)
        if not scan.images:
            raise MalformedError(f"{where} has no images", f"put some there, or correct {key}")
        if not any(isinstance(fate, Kept) for fate in scan.images):
            fate, images = next(iter(scan.images.items()))
            kind = AbsentError if scan.images.keys() == {Dropped.MISSING} else MalformedError
            raise kind(f"every image is left out, such as {images[0]} with {fate.value}")
        problems.extend(report_damaged_cache(scan, choice, span))
        if strays := scan.images.get(Dropped.CLASS):
            amount = format_count(len(strays), "validation image")
            message = f"the trainer leaves out {amount} with {Dropped.CLASS.value}"
            remedy = f"add the class, or correct labels such as {label_of(strays[0])}"
            problems.append(skipped_data(span, message, remedy))

    return check_validation(load, span) or problems


def check_folders(root: Path, split: str, release: Release, span: Span) -> list[Problem]:
    """Check a classifier's data, which has a folder for each split."""

    def load() -> None:
        folder = next(filter(os.path.exists, (root / name for name in (split, *_FOLDERS))), None)
        remedy = "give it a folder of images for each class"
        if folder is None:
            raise AbsentError(f"there is no {root / 'val'}", f"make it, and {remedy}")
        if not images_in([str(each) for each in folder.iterdir() if each.is_dir()], release):
            raise MalformedError(f"{folder} has no images in folders", remedy)

    return check_validation(load, span)
