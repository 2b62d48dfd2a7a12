"""The length of the training set, as the trainer finds it from `data`."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from lrviz.config import read_document
from lrviz.errors import LrvizError, MalformedError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common import Given, Launch, Origin, Problem, Reader, Tree
from lrviz.trainers.common.launch_kinds import skipped_data, unusable_data
from lrviz.trainers.ultralytics import dataset, releases
from lrviz.trainers.ultralytics.choice import Choice, choose
from lrviz.trainers.ultralytics.images import Dropped, Kept, Scan, Scanner, images_in, label_of
from lrviz.trainers.ultralytics.size import kept_by, read_fraction
from lrviz.trainers.ultralytics.vocabulary import is_yaml, task_of
from lrviz.words import count, listed, quoted, shortened


def count_data(tree: Tree, launch: Launch, environment: Mapping[str, str]) -> Launch:
    """The samples before `fraction`, the classes, and what is amiss with the data."""
    written, task, span = tree.root.get("data"), task_of(tree.root), tree.place("data")
    if not isinstance(written, str) or task in ("semantic", "depth"):
        raise LrvizError("lrviz cannot count the images of this launch's data")
    choice = choose(tree.document, launch)
    fraction = read_fraction(Reader(tree), choice.release)
    starts = dataset.starting_folders(tree.document, launch)
    store = dataset.datasets_dir(environment)
    for train in (each / written / "train" for each in (*starts, store)):
        if task in ("classify", "") and os.path.isdir(train):
            return _count_folders(train, fraction, choice, span)
    meant = dataset.data_in(tree, launch)
    is_lost = task not in ("classify", "") and not (os.path.isfile(meant) or "://" in meant)
    if "://" in meant or not (is_yaml(meant) or is_lost):
        raise LrvizError(f"lrviz counts from a data YAML file, which {quoted(written)} is not")
    found = _count_file(meant, tree, launch, store, fraction)
    since = releases.DATA_MAY_BE_FOLDER if os.path.isdir(written) else releases.DATA_MAY_LACK_SUFFIX
    if meant == written or choice.possible.first >= since:
        return found
    message, change = f"before {since}, data must name the file in full", Proposal({"data": meant})
    more = {"blocks": False, "depends_on": choice.if_before(since), "proposal": change}
    problem = unusable_data(span, message, f"write {meant}", **more)
    return replace(found, problems=[*found.problems, problem])


def _count_file(written: str, tree: Tree, launch: Launch, store: Path, fraction: float) -> Launch:
    span, choice = tree.place("data"), choose(tree.document, launch)
    path = dataset.find_file(written, tree.document, launch)
    if path is None and dataset.stem(written) in dataset.SHIPPED:
        return _downloaded(written)
    if path is None:
        remedy = "name a YAML file; its path counts from the working directory"
        return Launch(problems=[unusable_data(span, f"there is no file {written}", remedy)])
    if not path.stat().st_size:
        return Launch(problems=[unusable_data(span, f"{written} is empty")])
    try:
        file = read_document(path)
    except MalformedError as error:
        return Launch(problems=[unusable_data(error.span or span, error.message, error.help)])
    data = Tree(file, file.root)
    if fault := dataset.fault_in(data):
        return Launch(problems=[fault])
    split = tree.root.get("split")
    if choice.release >= releases.SPLIT_REQUIRED and split == "test" and not data.root.get(split):
        message, doubt = f"{written} has no test", choice.if_since(releases.SPLIT_REQUIRED)
        fault = unusable_data(tree.place("split"), message, "leave split out", depends_on=doubt)
        return Launch(problems=[fault])
    starts, release = dataset.starting_folders(tree.document, launch), choice.release
    sources = dataset.training_sources(
        data, starts if release >= releases.PATH_FROM_HERE else [], store
    )
    if isinstance(sources, Problem):
        return _downloaded(written) if data.root.get("download") else Launch(problems=[sources])
    return _count_labelled(tree, data, images_in(sources, release), fraction, choice)


def _downloaded(written: str) -> Launch:
    if images := dataset.IMAGES.get(dataset.stem(written)):
        return Launch(samples=Given(images, Origin.DISK, f"{written}, as published"))
    raise LrvizError(f"the images of {written} are not here; the trainer may download them")


def _count_labelled(
    tree: Tree, data: Tree, images: list[str], fraction: float, choice: Choice
) -> Launch:
    task, is_single = task_of(tree.root), tree.root.get("single_cls") is True
    scanner = Scanner(choice.release, dataset.classes_in(data.root), is_single)
    match data.root.get("kpt_shape"):
        case [int(points), int(numbers)] if points > 0 and numbers > 1:
            scanner = scanner._replace(keypoints=(points, numbers), is_pose=task in ("pose", ""))
    scan = scanner.scan(images[: kept_by(fraction, len(images))])
    source = shortened(listed(dataset.written_in(data, "train")))
    found = _counted(scan, len(images), fraction, source, data.place("train"))
    problems = list(_label_problems(scan, data, tree, choice)) if found.samples else []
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
    dropped = {fate: images for fate, images in scan.images.items() if isinstance(fate, Dropped)}
    lost = sum(map(len, dropped.values()))
    kept = kept_by(fraction, total) - lost
    causes = "; ".join(
        f"{len(images):,} with {fate.value} ({os.path.basename(images[0])})"
        for fate, images in dropped.items()
    )
    if not kept:
        message = f"every image is corrupt: {causes}" if causes else f"{source} has no images"
        return Launch(problems=[unusable_data(span, message)])
    if not lost:
        return Launch(samples=Given(total, Origin.DISK, source))
    # They are dropped after the cut, so this is the count of which `fraction` leaves the rest.
    whole = round(kept / min(fraction, 1))
    source += f", {'less' if fraction == 1 else 'allowing for'} {lost:,} corrupt"
    message = f"the trainer leaves out {count(lost, 'image')} as corrupt: {causes}"
    problem = skipped_data(span, message, "mend or delete them; the first of each kind is named")
    return Launch(samples=Given(whole, Origin.DISK, source), problems=[problem])


def _label_problems(scan: Scan, data: Tree, tree: Tree, choice: Choice) -> Iterator[Problem]:
    span, names, task = data.place("train"), data.root.find("names"), task_of(tree.root)
    if not scan.images.keys() & {Kept.EMPTY, Kept.BOXES, Kept.POLYGONS}:
        label = label_of(scan.images[Kept.UNLABELLED][0])
        message, remedy = "no image has a label file", f"the first is sought at {label}"
        if choice.release < releases.LABELS_REQUIRED:
            yield skipped_data(span, f"{message}, so nothing is learned", remedy)
        else:
            doubt = choice.if_since(releases.LABELS_REQUIRED)
            yield unusable_data(span, message, remedy, blocks=False, depends_on=doubt)
    elif task in ("obb", "segment") and Kept.BOXES in scan.images:
        label = label_of(scan.images[Kept.BOXES][0])
        message = f"the task {task} needs polygons, but {label} has boxes"
        yield unusable_data(span, message, "give each object the x y of its corners", blocks=False)
    elif names and tree.root.get("single_cls") is not True:
        unseen = [
            str(node.value)
            for at, (key, node) in enumerate(names.entries.items())
            if (int(key) if key.isdecimal() else at) not in scan.classes
        ]
        if unseen:
            message = f"no training image is labelled with {shortened(listed(unseen, 'or'))}"
            yield skipped_data(names.place, message, "check that the labels count from 0")
