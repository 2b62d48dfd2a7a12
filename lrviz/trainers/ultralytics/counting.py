"""The length of the training set, as the trainer finds it from `data`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lrviz.config import Node, read_document
from lrviz.errors import LrvizError, MalformedError
from lrviz.source import Span
from lrviz.trainers.common import Basis, Given, Launch, Origin, Problem, Reader, Tree
from lrviz.trainers.common.launch_kinds import skipped_data, unusable_data
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.choice import Choice, choose
from lrviz.trainers.ultralytics.data_file import (
    datasets_dir,
    fault_in,
    place_in,
    training_sources,
    written_in,
)
from lrviz.trainers.ultralytics.dataset import (
    SHIPPED,
    classes_in,
    find_file,
    starting_folders,
    task_of,
)
from lrviz.trainers.ultralytics.images import Dropped, Kept, Scan, Scanner, images_in, label_of
from lrviz.trainers.ultralytics.size import kept_by, read_fraction
from lrviz.trainers.ultralytics.vocabulary import words
from lrviz.words import count, listed, quoted, shortened

# The other data files that come with the trainer, or how their names begin.
_ALSO_SHIPPED = words("""
    Argoverse GlobalWheat2020 HomeObjects-3K ImageNet Objects365 SKU-110K TT100K ade20k coco dota
    african-wildlife brain-tumor carparts-seg cityscapes construction-ppe crack-seg depth dog-pose
    hand-keypoints kitti lvis medical-pills nyu-depth open-images-v7 package-seg signature xView
    tiger-pose
""")


def count_data(tree: Tree, launch: Launch, environment: Mapping[str, str]) -> Launch:
    """The samples after `fraction`, the classes, and what is amiss with the data."""
    written, task, span = tree.root.get("data"), task_of(tree.root), tree.place("data")
    if not isinstance(written, str) or task in ("semantic", "depth"):
        raise LrvizError("lrviz cannot count the images of this launch's data")
    choice = choose(tree.document, launch)
    fraction = read_fraction(Reader(tree), choice.release)
    starts, store = starting_folders(tree.document, launch), datasets_dir(environment)
    train = next(
        filter(os.path.isdir, (each / written / "train" for each in (*starts, store))), None
    )
    if train and task in ("classify", ""):
        return _count_folders(train, fraction, choice, span)
    if not written.endswith((".yaml", ".yml")) or "://" in written:
        raise LrvizError(f"lrviz counts from a data YAML file, which {quoted(written)} is not")
    path = find_file(written, tree.document, launch)
    if path is None and (written in SHIPPED or written.startswith(tuple(_ALSO_SHIPPED))):
        return _downloaded(written, fraction)
    if path is None:
        remedy = "its path counts from the working directory"
        return Launch(
            problems=[unusable_data(span, f"there is no {written}", remedy, basis=Basis.VALUE)]
        )
    try:
        data = read_document(path).root
    except MalformedError as error:
        return Launch(problems=[unusable_data(error.span or span, error.message, error.help)])
    if fault := fault_in(data):
        return Launch(problems=[fault])
    sources = training_sources(
        data, starts if choice.release >= releases.PATH_FROM_HERE else (), store
    )
    if isinstance(sources, Problem):
        return (
            _downloaded(written, fraction) if data.get("download") else Launch(problems=[sources])
        )
    return _count_labelled(tree, data, images_in(sources, choice.release), fraction, choice)


def _downloaded(written: str, fraction: float) -> Launch:
    images = SHIPPED[written].images if written in SHIPPED else None
    if images is None:
        raise LrvizError(f"the images of {written} are not here; the trainer may download them")
    return Launch(samples=Given(kept_by(fraction, images), Origin.DISK, f"{written}, as published"))


def _count_labelled(
    tree: Tree, data: Node, images: Sequence[str], fraction: float, choice: Choice
) -> Launch:
    task, is_single = task_of(tree.root), tree.root.get("single_cls") is True
    scanner = Scanner(choice.release, classes_in(data) or 0, is_single)
    match data.get("kpt_shape"):
        case [int(points), int(numbers)] if points > 0 and numbers > 1:
            scanner = scanner._replace(keypoints=(points, numbers), is_pose=task in ("pose", ""))
    scan = scanner.scan(images[: kept_by(fraction, len(images))])
    source = shortened(listed(written_in(data, "train")))
    found = _counted(scan, len(images), fraction, source, place_in(data, "train"))
    problems = list(_label_problems(scan, scanner, data, task, choice)) if found.samples else []
    return found.over(Launch(problems=problems))


def _count_folders(train: Path, fraction: float, choice: Choice, span: Span) -> Launch:
    """A classifier's data has a folder for each class."""
    folders = [str(folder) for folder in train.iterdir() if folder.is_dir()]
    images = images_in(folders, choice.release)
    scanner = Scanner(choice.release, len(folders))
    scan = scanner.scan(images[: kept_by(fraction, len(images))], has_labels=False)
    classes = Given(len(folders), Origin.DISK, f"the folders in {train}") if folders else None
    return Launch(classes=classes).over(_counted(scan, len(images), fraction, str(train), span))


def _counted(scan: Scan, total: int, fraction: float, source: str, span: Span) -> Launch:
    kept = sum(len(images) for fate, images in scan.images.items() if isinstance(fate, Kept))
    dropped = {fate: images for fate, images in scan.images.items() if isinstance(fate, Dropped)}
    causes = "; ".join(
        f"{len(images):,} with {fate.value} ({os.path.basename(images[0])})"
        for fate, images in dropped.items()
    )
    if not kept:
        message = f"every image is corrupt: {causes}" if causes else f"{source} has no images"
        return Launch(problems=[unusable_data(span, message)])
    if fraction != 1:
        source = f"fraction {fraction:g} of the {total:,} in {source}"
    if not dropped:
        return Launch(samples=Given(kept, Origin.DISK, source))
    lost = sum(map(len, dropped.values()))
    message = f"the trainer leaves out {count(lost, 'image')} as corrupt: {causes}"
    problem = skipped_data(span, message, "mend or delete them; the first of each kind is named")
    return Launch(
        samples=Given(kept, Origin.DISK, f"{source}, less {lost:,} corrupt"), problems=[problem]
    )


def _label_problems(
    scan: Scan, scanner: Scanner, data: Node, task: str, choice: Choice
) -> Iterator[Problem]:
    span, names = place_in(data, "train"), data.find("names")
    if not scan.images.keys() & {Kept.EMPTY, Kept.BOXES, Kept.POLYGONS}:
        label = label_of(scan.images[Kept.UNLABELLED][0])
        message, remedy = "no image has a label file", f"the first is sought at {label}"
        if choice.release < releases.LABELS_REQUIRED:
            yield skipped_data(span, f"{message}, so nothing is learned", remedy)
        else:
            doubt = choice.if_since(releases.LABELS_REQUIRED)
            yield unusable_data(span, message, remedy, blocks=False, depends_on=doubt)
    elif task in ("obb", "segment") and Kept.BOXES in scan.images:
        message = (
            f"the task {task} needs polygons, but {label_of(scan.images[Kept.BOXES][0])} has boxes"
        )
        yield unusable_data(span, message, "give each object the x y of its corners", blocks=False)
    elif names and not scanner.is_single_class:
        known = enumerate(names.entries.items())
        unseen = [
            str(node.value)
            for at, (key, node) in known
            if (int(key) if key.isdecimal() else at) not in scan.classes
        ]
        if unseen:
            message = f"no training image is labelled with {shortened(listed(unseen, 'or'))}"
            yield skipped_data(names.place, message, "check that the labels count from 0")
