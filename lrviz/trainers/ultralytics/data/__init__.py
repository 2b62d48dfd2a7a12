"""The length of the training set, as the trainer finds it from `data`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrviz.errors import LrvizError, MalformedError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common import Given, Launch, Origin, Plan, Problem, Reader, Tree
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import (
    absent_data,
    data_problem,
    skipped_data,
    unusable_data,
)
from lrviz.trainers.ultralytics.code.stage import Disk, StartedByCommand, Unfollowed
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config import dataset, releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease, choose
from lrviz.trainers.ultralytics.config.classes import ClassList, read_classes
from lrviz.trainers.ultralytics.config.size import kept_by, read_fraction
from lrviz.trainers.ultralytics.data import validation
from lrviz.trainers.ultralytics.data.cache import load_or_scan, report_damaged_cache
from lrviz.trainers.ultralytics.data.images import Dropped, Kept, Scan, Scanner, images_in, label_of
from lrviz.trainers.ultralytics.vocabulary import IMAGES, SHIPPED, is_yaml, stem, task_of
from lrviz.words import format_count, join_words, quote_value, shorten
from lrviz.workspace.command import Command

_DELETE_CACHE = (
    "delete the .cache file beside the folder of labels, so that the trainer scans again"
)


def count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Count the training set on the disk, and report its faults."""
    if not plan.root.get("data") and any(problem.blocks for problem in plan.launch.problems):
        return Launch()  # it would have come from the checkpoint
    traits = plan.traits_as(Traits)
    environment = command.variables if command else os.environ
    found = count_data(plan.tree, plan.launch, traits, environment)
    if found.samples and (line := traits.disk.moves_files):
        message = "the script moves or copies files here, which may change the number of images"
        problem = uncertain_schedule("", message, "pass --samples N")._replace(span=line)
        return found.over(Launch(problems=[problem]))
    return found


def count_data(
    tree: Tree, launch: Launch, traits: Traits, environment: Mapping[str, str]
) -> Launch:
    """The samples before `fraction`, the classes, and what is amiss with the data."""
    written = tree.root.get("data")
    task = task_of(tree.root)
    span = tree.place("data")
    if isinstance(written, Unfollowed):
        raise LrvizError(written.explain("`data` comes"))
    if not isinstance(written, str) or task in ("semantic", "depth"):
        raise LrvizError("lrviz cannot count the images of this launch's data")
    choice = choose(tree.document, launch, traits)
    fraction = read_fraction(Reader(tree), choice.release)
    starts = dataset.starting_folders(tree.document, launch, Disk())
    store = dataset.read_folder_setting("datasets", environment)
    for train in (each / written / "train" for each in (*starts, store)):
        if task in ("classify", "") and os.path.isdir(train) and not traits.disk.writes_into(train):
            found = _count_folders(train, fraction, choice, span)
            if (
                found.samples
                and _is_validated(launch)
                and not traits.disk.is_changed
                and not traits.disk.writes_into(train.parent)
            ):
                split = _find_split(tree, choice)
                faults = validation.check_folders(train.parent, split, choice.release, span)
                found = found.over(Launch(problems=faults))
            return found
    meant = dataset.data_in(tree, launch, traits)
    is_lost = task not in ("classify", "") and not (os.path.isfile(meant) or "://" in meant)
    if not (is_yaml(meant) or is_lost) and _is_missing_path(meant, (*starts, store)):
        dataset.refuse_made_data(written, traits.disk)
        remedy = "check the path; it counts from the working directory"
        return Launch(problems=[absent_data(span, f"there is no {written}", remedy)])
    if "://" in meant or not (is_yaml(meant) or is_lost):
        raise LrvizError(f"lrviz counts from a data YAML file, which {quote_value(written)} is not")
    found = _count_file(meant, tree, launch, choice, store, fraction)
    since = releases.DATA_MAY_BE_FOLDER if os.path.isdir(written) else releases.DATA_MAY_LACK_SUFFIX
    if meant == written or choice.possible.first >= since:
        return found
    message, change = f"before {since}, data must name the file in full", Proposal({"data": meant})
    problem = unusable_data(
        span,
        message,
        f"write {meant}",
        blocks=False,
        depends_on=choice.if_before(since),
        proposal=change,
    )
    return replace(found, problems=[*found.problems, problem])


def _is_validated(launch: Launch) -> bool:
    """Only `check` looks at the validation images, since no curve depends on them."""
    return launch.record(StartedByCommand) is not None


def _find_split(tree: Tree, choice: ChosenRelease) -> str:
    """Name the split that the trainer validates on. Older releases always take val."""
    split = tree.root.get("split")
    return (
        split if split in ("train", "test") and choice.release >= releases.SPLIT_REQUIRED else "val"
    )


def _is_missing_path(written: str, folders: Sequence[Path]) -> bool:
    """Tell whether `data` is a path that leads nowhere. A bare name may be a download."""
    if "://" in written or not os.path.dirname(os.path.normpath(written)):
        return False
    return not any(os.path.exists(folder / written) for folder in folders)


def _count_file(
    written: str, tree: Tree, launch: Launch, choice: ChosenRelease, store: Path, fraction: float
) -> Launch:
    span = tree.place("data")
    disk = choice.traits.disk
    path = dataset.find_file(written, tree.document, launch, choice.traits)
    if path is None and stem(written) in SHIPPED:
        return _count_published(written)
    if path is None:
        dataset.refuse_made_data(written, disk)
        remedy = "name a YAML file; its path counts from the working directory"
        return Launch(problems=[absent_data(span, f"there is no file {written}", remedy)])
    if not (disk.writes_into(path) or path.stat().st_size):
        return Launch(problems=[unusable_data(span, f"{written} is empty")])
    try:
        file = dataset.read_data_file(path, disk)
    except MalformedError as error:
        return Launch(problems=[data_problem(error, span)])
    data = Tree(file, file.root)
    if fault := dataset.find_missing_split(data):
        return Launch(problems=[fault])
    is_single_class = tree.root.get("single_cls") is True
    classes = read_classes(data, choice, is_single_class=is_single_class)
    found = Launch(problems=[classes.problem] if classes.problem else [])
    if not classes.total:
        return found
    split = tree.root.get("split")
    if choice.release >= releases.SPLIT_REQUIRED and split == "test" and not data.root.get(split):
        message = f"{written} has no test"
        condition = choice.if_since(releases.SPLIT_REQUIRED)
        fault = unusable_data(tree.place("split"), message, "leave split out", depends_on=condition)
        return found.over(Launch(problems=[fault]))
    release = choice.release
    starts = []
    if release >= releases.PATH_FROM_HERE:
        starts = dataset.starting_folders(tree.document, launch, disk)
    if dataset.is_downloaded(data, starts, store):
        return found.over(_count_published(written))
    sources = dataset.training_sources(data, starts, store, disk)
    if isinstance(sources, Problem):
        return found.over(Launch(problems=[sources]))
    if any(map(disk.writes_into, sources)):
        raise LrvizError("the script prepares its training images, so lrviz cannot count them")
    images = images_in(sources, release)
    found = found.over(Launch(data_files=[*sources, *images]))
    scanner = _make_scanner(tree, data, classes, choice)
    scan = load_or_scan(images[: kept_by(fraction, len(images))], scanner)
    found = found.over(_count_labelled(tree, data, classes, scan, len(images), fraction, choice))
    found = found.over(Launch(problems=report_damaged_cache(scan, choice, data.place("train"))))
    key, sources = dataset.validation_sources(data, starts, store, _find_split(tree, choice))
    is_settled = not (disk.is_changed or disk.moves_files or any(map(disk.writes_into, sources)))
    if found.samples and _is_validated(launch) and is_settled:
        faults = validation.check_images(key, sources, scanner, choice, data.place(key))
        # Both sets can have the same cache, whose fault is then reported already.
        reported = {problem.message for problem in found.problems}
        found = found.over(Launch(problems=[f for f in faults if f.message not in reported]))
    return found


def _count_published(written: str) -> Launch:
    if images := IMAGES.get(stem(written)):
        return Launch(samples=Given(images, Origin.DISK, f"{written}, as published"))
    raise LrvizError(f"the images of {written} are not here; the trainer may download them")


def _make_scanner(tree: Tree, data: Tree, classes: ClassList, choice: ChosenRelease) -> Scanner:
    task = task_of(tree.root)
    is_single = tree.root.get("single_cls") is True
    scanner = Scanner(choice.release, classes.total, is_single)
    match data.root.get("kpt_shape"):
        case [int(points), int(numbers)] if points > 0 and numbers > 1:
            scanner = scanner._replace(keypoints=(points, numbers), is_pose=task in ("pose", ""))
    return scanner


def _count_labelled(
    tree: Tree,
    data: Tree,
    classes: ClassList,
    scan: Scan,
    total: int,
    fraction: float,
    choice: ChosenRelease,
) -> Launch:
    if scan.images.keys() == {Dropped.CLASS}:
        return Launch(problems=[_report_too_few_classes(scan, classes)])
    source = shorten(join_words(dataset.written_in(data, "train")))
    found = _count_kept(scan, total, fraction, source, data.place("train"))
    problems = list(_label_problems(scan, data, classes, tree, choice)) if found.samples else []
    return found.over(Launch(problems=problems))


def _report_too_few_classes(scan: Scan, classes: ClassList) -> Problem:
    """Point at the data file's classes, since no label file fits them."""
    label = label_of(scan.images[Dropped.CLASS][0])
    message = f"every label file has a class number other than 0 to {classes.total - 1}"
    if classes.total == 1:
        message = "every label file has a class number other than 0"
    remedy = f"add the missing classes here, or number the labels from 0; see {label}"
    return unusable_data(classes.span, message, remedy)


def _count_folders(train: Path, fraction: float, choice: ChosenRelease, span: Span) -> Launch:
    """A classifier's data has a folder for each class."""
    folders = [str(folder) for folder in train.iterdir() if folder.is_dir()]
    images = images_in(folders, choice.release)
    scanner = Scanner(choice.release, len(folders))
    scan = scanner.scan(images[: kept_by(fraction, len(images))], has_labels=False)
    classes = Given(len(folders), Origin.DISK, f"the folders in {train}") if folders else None
    found = Launch(classes=classes, data_files=images)
    return found.over(_count_kept(scan, len(images), fraction, str(train), span))


def _count_kept(scan: Scan, total: int, fraction: float, source: str, span: Span) -> Launch:
    dropped = {fate: images for fate, images in scan.images.items() if isinstance(fate, Dropped)}
    lost = sum(map(len, dropped.values()))
    kept = kept_by(fraction, total) - lost
    causes = "; ".join(
        f"{len(images):,} with {fate.value} ({os.path.basename(images[0])})"
        for fate, images in dropped.items()
    )
    if not kept and dropped.keys() == {Dropped.MISSING}:
        first = dropped[Dropped.MISSING][0]
        message = f"none of the images that {source} lists is there"
        return Launch(problems=[absent_data(span, message, f"the first is sought at {first}")])
    if not kept:
        message = f"every image is corrupt: {causes}" if causes else f"{source} has no images"
        if Dropped.CACHED in dropped:
            return Launch(problems=[unusable_data(span, message, _DELETE_CACHE)])
        return Launch(problems=[unusable_data(span, message)])
    if not lost:
        return Launch(samples=Given(total, Origin.DISK, source))
    # They are dropped after the cut, so this is the count of which `fraction` leaves the rest.
    whole = round(kept / min(fraction, 1))
    source += f", {'less' if fraction == 1 else 'allowing for'} {lost:,} corrupt"
    message = f"the trainer leaves out {format_count(lost, 'image')} as corrupt: {causes}"
    remedy = "fix or delete them; the first of each kind is named"
    problem = skipped_data(span, message, _DELETE_CACHE if Dropped.CACHED in dropped else remedy)
    return Launch(samples=Given(whole, Origin.DISK, source), problems=[problem])


def _label_problems(
    scan: Scan, data: Tree, classes: ClassList, tree: Tree, choice: ChosenRelease
) -> Iterator[Problem]:
    span = data.place("train")
    task = task_of(tree.root)
    highest = max(scan.classes, default=0)
    if not scan.images.keys() & {Kept.EMPTY, Kept.BOXES, Kept.POLYGONS}:
        label = label_of(scan.images[Kept.UNLABELLED][0])
        message = "no image has a label file"
        remedy = f"the first is sought at {label}"
        if choice.release < releases.LABELS_REQUIRED:
            yield skipped_data(span, f"{message}, so nothing is learned", remedy)
        else:
            condition = choice.if_since(releases.LABELS_REQUIRED)
            yield unusable_data(span, message, remedy, blocks=False, depends_on=condition)
    elif task in ("obb", "segment") and Kept.BOXES in scan.images:
        label = label_of(scan.images[Kept.BOXES][0])
        message = f"the task {task} needs polygons, but {label} has boxes"
        yield unusable_data(span, message, "give each object the x y of its corners", blocks=False)
    elif tree.root.get("single_cls") is True:
        return
    elif highest >= classes.total and not tree.root.get("classes"):
        # Only the releases before CLASS_BELOW_COUNT let such a label through their scan.
        # Those before CACHE_HASHES_SETTINGS also keep it in a cache from a time with more classes.
        message = f"a label has the class {highest:g}, and the last class is {classes.total - 1}"
        remedy = "add the missing class here, or number the labels from 0"
        yield unusable_data(classes.span, message, remedy, blocks=False, when="in the first epoch")
    else:
        unseen = [name for number, name in classes.names.items() if number not in scan.classes]
        if unseen:
            message = f"no training image is labelled with {shorten(join_words(unseen, 'or'))}"
            yield skipped_data(classes.span, message, "check that the labels count from 0")
