"""What a scan of the training images means: how many are trained on, and what is amiss."""

import os
from collections.abc import Iterator, Mapping, Sequence

from lrviz.source import Span
from lrviz.trainers.common import Given, Launch, Origin, Problem, Tree
from lrviz.trainers.common.rules.launch_kinds import report_absent_data, skipped_data, unusable_data
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.classes import ClassList
from lrviz.trainers.ultralytics.config.size import apply_fraction
from lrviz.trainers.ultralytics.data.images import Dropped, Kept, Scan, find_label_path
from lrviz.trainers.ultralytics.vocabulary import find_task
from lrviz.words import format_count, join_words, shorten

_DELETE_CACHE = (
    "delete the .cache file beside the folder of labels, so that the trainer scans again"
)


def count_kept(scan: Scan, total: int, fraction: float, source: str, span: Span) -> Launch:
    """Return the sample count without the images that the trainer drops, and report those.

    `total` counts all images at `source`, and the scan covers those that `fraction` leaves. The
    result is the count before `fraction`, which the reading applies later.
    """
    dropped = {fault: group for fault, group in scan.images.items() if isinstance(fault, Dropped)}
    dropped_count = sum(map(len, dropped.values()))
    kept_count = apply_fraction(fraction, total) - dropped_count
    if not kept_count:
        return Launch(problems=[_report_no_images(dropped, source, span)])
    if not dropped_count:
        return Launch(samples=Given(total, Origin.DISK, source))

    # The trainer drops them after it applies `fraction`, so scale the rest back up.
    samples = round(kept_count / min(fraction, 1))
    source += f", {'less' if fraction == 1 else 'allowing for'} {dropped_count:,} corrupt"
    amount = format_count(dropped_count, "image")
    message = f"the trainer leaves out {amount} as corrupt: {_describe_faults(dropped)}"
    remedy = "fix or delete them; the first of each kind is named"
    if Dropped.CACHED in dropped:
        remedy = _DELETE_CACHE
    problem = skipped_data(span, message, remedy)
    return Launch(samples=Given(samples, Origin.DISK, source), problems=[problem])


def _describe_faults(dropped: Mapping[Dropped, Sequence[str]]) -> str:
    """Say how many images have each fault, and name the first image of each."""
    return "; ".join(
        f"{len(images):,} with {fault.value} ({os.path.basename(images[0])})"
        for fault, images in dropped.items()
    )


def _report_no_images(dropped: Mapping[Dropped, Sequence[str]], source: str, span: Span) -> Problem:
    """Report that no training image is left: `source` has none, or all are `dropped`."""
    if not dropped:
        return unusable_data(span, f"{source} has no images")
    if dropped.keys() == {Dropped.MISSING}:
        message = f"none of the images that {source} lists is there"
        return report_absent_data(
            span, message, f"the first one should be at {dropped[Dropped.MISSING][0]}"
        )
    message = f"every image is corrupt: {_describe_faults(dropped)}"
    if Dropped.CACHED in dropped:
        return unusable_data(span, message, _DELETE_CACHE)
    return unusable_data(span, message)


def report_too_few_classes(scan: Scan, classes: ClassList) -> Problem:
    """Report a scan that drops every image for its class, at the data file's list of classes."""
    label = find_label_path(scan.images[Dropped.CLASS][0])
    message = f"every label file has a class number other than 0 to {classes.total - 1}"
    if classes.total == 1:
        message = "every label file has a class number other than 0"
    remedy = f"add the missing classes here, or number the labels from 0; see {label}"
    return unusable_data(classes.span, message, remedy)


def check_labels(
    scan: Scan, classes: ClassList, config: Tree, chosen: ChosenRelease, span: Span
) -> Iterator[Problem]:
    """Report labels that are absent, or that do not suit the task or the data file's classes.

    `config` holds the trainer's arguments, and `span` is the data file's key `train`.
    """
    task = find_task(config.root)
    if not scan.images.keys() & {Kept.EMPTY, Kept.BOXES, Kept.POLYGONS}:
        label = find_label_path(scan.images[Kept.UNLABELLED][0])
        message = "no image has a label file"
        remedy = f"the first one should be at {label}"
        if chosen.release < releases.LABELS_REQUIRED:
            yield skipped_data(span, f"{message}, so nothing is learned", remedy)
        else:
            condition = chosen.condition_since(releases.LABELS_REQUIRED)
            yield unusable_data(span, message, remedy, blocks=False, depends_on=condition)
    elif task in ("obb", "segment") and Kept.BOXES in scan.images:
        label = find_label_path(scan.images[Kept.BOXES][0])
        message = f"the task {task} needs polygons, but {label} has boxes"
        yield unusable_data(span, message, "give each object the x y of its corners", blocks=False)
    elif config.root.get("single_cls") is not True:
        yield from _check_class_numbers(scan, classes, config)


def _check_class_numbers(scan: Scan, classes: ClassList, config: Tree) -> Iterator[Problem]:
    """Report a label beyond the last class, or else the classes that no label has."""
    highest = max(scan.classes, default=0)
    if highest >= classes.total and not config.root.get("classes"):
        # Only the releases before CLASS_BELOW_COUNT let such a label through their scan.
        # Those before CACHE_HASHES_SETTINGS also keep it in a cache from a time with more classes.
        message = f"a label has the class {highest:g}, and the last class is {classes.total - 1}"
        remedy = "add the missing class here, or number the labels from 0"
        yield unusable_data(classes.span, message, remedy, blocks=False, when="in the first epoch")
        return
    unseen = [name for number, name in classes.names.items() if number not in scan.classes]
    if unseen:
        message = f"no training image is labelled with {shorten(join_words(unseen, 'or'))}"
        yield skipped_data(classes.span, message, "check that the labels count from 0")
