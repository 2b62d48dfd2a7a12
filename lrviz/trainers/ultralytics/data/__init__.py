"""The length of the training set, as the trainer finds it from `data`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.errors import LrvizError, MalformedError
from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Origin, Plan, Problem, Reader, Tree
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import (
    report_absent_data,
    report_data_error,
    unusable_data,
)
from lrviz.trainers.ultralytics.code.stage import Disk, StartedByCommand, Unfollowed
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config import dataset, releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease, choose_release
from lrviz.trainers.ultralytics.config.classes import ClassList, read_classes
from lrviz.trainers.ultralytics.config.size import apply_fraction, read_fraction
from lrviz.trainers.ultralytics.data import findings, validation
from lrviz.trainers.ultralytics.data.cache import load_or_scan, report_damaged_cache
from lrviz.trainers.ultralytics.data.images import Dropped, Scanner, list_images
from lrviz.trainers.ultralytics.vocabulary import (
    IMAGE_COUNTS,
    SHIPPED_DATASETS,
    find_task,
    is_yaml,
    strip_yaml_suffix,
)
from lrviz.words import join_words, quote_value, shorten
from lrviz.workspace.command import Command


class _Counting(NamedTuple):
    """What every step of counting the training images needs to know of the launch."""

    config: Tree  # the trainer's arguments
    launch: Launch
    chosen: ChosenRelease
    fraction: float
    datasets_dir: Path  # from the trainer's settings

    @property
    def disk(self) -> Disk:
        """What a script does to the files before it trains."""
        return self.chosen.traits.disk

    @property
    def is_single_class(self) -> bool:
        return self.config.root.get("single_cls") is True

    @property
    def checks_validation(self) -> bool:
        """Only `check` looks at the validation images, since no curve depends on them."""
        return self.launch.record(StartedByCommand) is not None

    @property
    def validation_split(self) -> str:
        """The split that the trainer validates on. Older releases always take val."""
        split = self.config.root.get("split")
        if split in ("train", "test") and self.chosen.release >= releases.SPLIT_REQUIRED:
            return str(split)
        return "val"


def count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Count the training set on the disk, and report its faults."""
    if not plan.root.get("data") and any(problem.blocks for problem in plan.launch.problems):
        return Launch()  # it would have come from the checkpoint
    traits = plan.traits_as(Traits)
    environment = command.variables if command else os.environ
    counted = count_data(plan.tree, plan.launch, traits, environment)
    if counted.samples and (line := traits.disk.moves_files):
        message = "the script moves or copies files here, which may change the number of images"
        problem = uncertain_schedule("", message, "pass --samples N")._replace(span=line)
        return counted.over(Launch(problems=[problem]))
    return counted


def count_data(
    tree: Tree, launch: Launch, traits: Traits, environment: Mapping[str, str]
) -> Launch:
    """Count the training images that `data` names, before `fraction`, and report their faults.

    Raise LrvizError if lrviz cannot count them, although the trainer may find them.
    """
    written = tree.root.get("data")
    task = find_task(tree.root)
    if isinstance(written, Unfollowed):
        raise LrvizError(written.explain("`data` comes"))
    if not isinstance(written, str) or task in ("semantic", "depth"):
        raise LrvizError("lrviz cannot count the images of this launch's data")
    chosen = choose_release(tree.document, launch, traits)
    counting = _Counting(
        config=tree,
        launch=launch,
        chosen=chosen,
        fraction=read_fraction(Reader(tree), chosen.release),
        datasets_dir=dataset.read_folder_setting("datasets", environment),
    )
    folders = [*dataset.list_starting_folders(tree.document, launch, Disk()), counting.datasets_dir]
    may_classify = task in ("classify", "")
    if may_classify:
        for folder in folders:
            train = folder / written / "train"
            if os.path.isdir(train) and not traits.disk.writes_into(train):
                return _count_class_folders(train, counting)

    resolved = dataset.resolve_data(tree, launch, traits)
    is_url = "://" in resolved
    # The other tasks need a file, so a name that leads to none counts as a missing YAML file.
    is_missing_file = not (may_classify or is_url or os.path.isfile(resolved))
    if not is_url and (is_yaml(resolved) or is_missing_file):
        counted = _count_data_file(resolved, counting)
        return counted.over(Launch(problems=_check_short_name(written, resolved, counting)))
    if _is_missing_path(resolved, folders):
        dataset.refuse_made_data(written, traits.disk)
        remedy = "check the path; it is relative to the working directory"
        return Launch(
            problems=[report_absent_data(tree.place("data"), f"there is no {written}", remedy)]
        )
    raise LrvizError(f"lrviz counts from a data YAML file, which {quote_value(written)} is not")


def _check_short_name(written: str, resolved: str, counting: _Counting) -> list[Problem]:
    """Report a `data` that names a folder or lacks its suffix, which older releases refuse.

    `resolved` is the YAML file that the `written` value stands for.
    """
    since = releases.DATA_MAY_BE_FOLDER if os.path.isdir(written) else releases.DATA_MAY_LACK_SUFFIX
    if resolved == written or counting.chosen.possible.first >= since:
        return []
    problem = unusable_data(
        counting.config.place("data"),
        f"before {since}, data must name the file in full",
        f"write {resolved}",
        blocks=False,
        depends_on=counting.chosen.condition_before(since),
        proposal=Proposal({"data": resolved}),
    )
    return [problem]


def _count_class_folders(train: Path, counting: _Counting) -> Launch:
    """Count a classifier's images and classes. `train` has a folder for each class."""
    release = counting.chosen.release
    span = counting.config.place("data")
    folders = [str(folder) for folder in train.iterdir() if folder.is_dir()]
    images = list_images(folders, release)
    used_images = images[: apply_fraction(counting.fraction, len(images))]
    scan = Scanner(release, len(folders)).scan(used_images, has_labels=False)
    classes = Given(len(folders), Origin.DISK, f"the folders in {train}") if folders else None
    counted = findings.count_kept(scan, len(images), counting.fraction, str(train), span)
    counted = counted.over(Launch(classes=classes, data_files=images))

    may_change = counting.disk.is_changed or counting.disk.writes_into(train.parent)
    if counted.samples and counting.checks_validation and not may_change:
        problems = validation.check_folders(train.parent, counting.validation_split, release, span)
        return counted.over(Launch(problems=problems))
    return counted


def _count_data_file(name: str, counting: _Counting) -> Launch:
    """Find and read the data YAML file of this name, and count the images that it lists."""
    config = counting.config
    span = config.place("data")
    path = dataset.find_file(name, config.document, counting.launch, counting.chosen.traits)
    if path is None and strip_yaml_suffix(name) in SHIPPED_DATASETS:
        return _count_published(name)
    if path is None:
        dataset.refuse_made_data(name, counting.disk)
        remedy = "name a YAML file; its path is relative to the working directory"
        return Launch(problems=[report_absent_data(span, f"there is no file {name}", remedy)])
    if not counting.disk.writes_into(path) and path.stat().st_size == 0:
        return Launch(problems=[unusable_data(span, f"{name} is empty")])
    try:
        file = dataset.read_data_file(path, counting.disk)
    except MalformedError as error:
        return Launch(problems=[report_data_error(error, span)])

    data = Tree(file, file.root)
    if missing_split := dataset.find_missing_split(data):
        return Launch(problems=[missing_split])
    classes = read_classes(data, counting.chosen, is_single_class=counting.is_single_class)
    of_classes = Launch(problems=[classes.problem] if classes.problem else [])
    if not classes.total:
        return of_classes
    if counting.validation_split == "test" and not data.root.get("test"):
        condition = counting.chosen.condition_since(releases.SPLIT_REQUIRED)
        problem = unusable_data(
            config.place("split"), f"{name} has no test", "leave split out", depends_on=condition
        )
        return of_classes.over(Launch(problems=[problem]))
    return of_classes.over(_count_listed_images(name, data, classes, counting))


def _count_listed_images(name: str, data: Tree, classes: ClassList, counting: _Counting) -> Launch:
    """Count the training images of a sound data file, and check those for validation.

    `name` is the file's name, and `data` its contents.
    """
    working_folders = []
    if counting.chosen.release >= releases.PATH_FROM_HERE:
        document = counting.config.document
        working_folders = dataset.list_starting_folders(document, counting.launch, counting.disk)
    roots = dataset.DataRoots(working_folders, counting.datasets_dir)
    if dataset.is_downloaded(data, roots):
        return _count_published(name)
    sources = dataset.find_training_sources(data, roots, counting.disk)
    if isinstance(sources, Problem):
        return Launch(problems=[sources])
    if any(map(counting.disk.writes_into, sources)):
        raise LrvizError("the script prepares its training images, so lrviz cannot count them")

    counted = _scan_training_images(sources, data, classes, counting)
    if not (counted.samples and counting.checks_validation):
        return counted
    problems = _check_validation_images(data, roots, classes, counting)
    # Both sets can have the same cache, whose fault is then reported already.
    return counted.over(Launch(problems=_drop_repeats(problems, counted.problems)))


def _drop_repeats(problems: Sequence[Problem], reported: Sequence[Problem]) -> list[Problem]:
    """Leave out the problems that say the same as one that is reported already."""
    messages = {problem.message for problem in reported}
    return [problem for problem in problems if problem.message not in messages]


def _scan_training_images(
    sources: Sequence[str], data: Tree, classes: ClassList, counting: _Counting
) -> Launch:
    """Count the images in the folders and list files `sources`, and report their faults."""
    span = data.place("train")
    images = list_images(sources, counting.chosen.release)
    used_images = images[: apply_fraction(counting.fraction, len(images))]
    scan = load_or_scan(used_images, _make_scanner(data, classes, counting))
    if scan.images.keys() == {Dropped.CLASS}:
        counted = Launch(problems=[findings.report_too_few_classes(scan, classes)])
    else:
        source = shorten(join_words(dataset.list_written_paths(data, "train")))
        counted = findings.count_kept(scan, len(images), counting.fraction, source, span)

    problems: list[Problem] = []
    if counted.samples:
        problems += findings.check_labels(scan, classes, counting.config, counting.chosen, span)
    problems += report_damaged_cache(scan, counting.chosen, span)
    return counted.over(Launch(problems=problems, data_files=[*sources, *images]))


def _check_validation_images(
    data: Tree, roots: dataset.DataRoots, classes: ClassList, counting: _Counting
) -> list[Problem]:
    """Report the faults of a data file's validation images, unless a script may change them."""
    key, sources = dataset.find_validation_sources(data, roots, counting.validation_split)
    disk = counting.disk
    if disk.is_changed or disk.moves_files or any(map(disk.writes_into, sources)):
        return []
    scanner = _make_scanner(data, classes, counting)
    return validation.check_images(key, sources, scanner, counting.chosen, data.place(key))


def _count_published(name: str) -> Launch:
    """Return the known size of a dataset that the trainer downloads, or raise LrvizError."""
    if images := IMAGE_COUNTS.get(strip_yaml_suffix(name)):
        return Launch(samples=Given(images, Origin.DISK, f"{name}, as published"))
    raise LrvizError(f"the images of {name} are not here; the trainer may download them")


def _make_scanner(data: Tree, classes: ClassList, counting: _Counting) -> Scanner:
    """Set up the check of images and labels for a data file's classes and keypoints."""
    scanner = Scanner(counting.chosen.release, classes.total, counting.is_single_class)
    match data.root.get("kpt_shape"):
        case [int(points), int(numbers_per_point)] if points > 0 and numbers_per_point > 1:
            is_pose = find_task(counting.config.root) in ("pose", "")
            return scanner._replace(keypoints=(points, numbers_per_point), is_pose=is_pose)
    return scanner


def _is_missing_path(written: str, folders: Sequence[Path]) -> bool:
    """Tell whether `written` is a path that none of the folders has.

    A bare name does not count, since the trainer may download it.
    """
    if "://" in written or not os.path.dirname(os.path.normpath(written)):
        return False
    return not any(os.path.exists(folder / written) for folder in folders)
