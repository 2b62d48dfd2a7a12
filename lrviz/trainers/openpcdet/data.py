"""The length of the training set, as each class in pcdet/datasets arrives at it."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.errors import AbsentError, LrvizError, MalformedError
from lrviz.source import Span
from lrviz.trainers.common import Basis, Given, Launch, Origin, Plan, Problem
from lrviz.trainers.common.config.length import divide_up
from lrviz.trainers.common.data import (
    AFTER_TRAINING,
    Validates,
    check_validation,
    count_balanced_samples,
    report_dropped_labels,
    require_list,
)
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import (
    report_absent_data,
    report_data_error,
    skipped_data,
    stale_data,
    unusable_data,
)
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config.length import MergedEpochs
from lrviz.words import format_count, join_words, quote_value
from lrviz.workspace.command import Command
from lrviz.workspace.folders import list_folders_above
from lrviz.workspace.memory import remember
from lrviz.workspace.pickles import PickledArray, read_pickle, read_pickles

_PATH = "DATA_CONFIG.DATA_PATH"
_CLASSES = "CLASS_NAMES"
_SPLITS = "DATA_CONFIG.DATA_SPLIT"
_TRAIN_SPLIT = f"{_SPLITS}.train"
_INTERVAL = "DATA_CONFIG.SAMPLED_INTERVAL.train"
_AUGMENTOR = "DATA_CONFIG.DATA_AUGMENTOR"
_REMAKE = "create the infos again, with the command in OpenPCDet's GETTING_STARTED.md"
_MOST_LABELS_SHOWN = 12


class Frames(NamedTuple):
    """What one infos file holds."""

    total: int
    by_class: Counter[str]  # frames with each label
    ids: frozenset[str]


class InfoFiles(NamedTuple):
    """The infos files of one split, which are pickled lists of frames. Some may be absent."""

    key: str  # of the config, which names them
    paths: list[Path]


class DatasetLayout(NamedTuple):
    """Where one of upstream's dataset classes finds its frames, and which of them it keeps."""

    # It takes the plan, the dataset's folder, and the mode "train" or "test".
    list_infos: Callable[[Plan[Any], Path, str], InfoFiles]
    has_versions: bool = False  # its files lie in a folder named by VERSION
    lists_frames: bool = False  # its ImageSets have a line for each frame
    needs_annos: bool = False  # it drops the frames without annotations
    resamples: bool = False  # it follows BALANCED_RESAMPLING
    has_interval: bool = False  # it follows SAMPLED_INTERVAL


def _list_named_infos(plan: Plan[Any], root: Path, mode: str) -> InfoFiles:
    """List the files that INFO_PATH names for a mode, inside the dataset's folder `root`."""
    key = f"DATA_CONFIG.INFO_PATH.{mode}"
    return InfoFiles(key, [root / str(file) for file in _require_value(plan, key, list)])


def _list_infos_of_split(plan: Plan[Any], root: Path, mode: str) -> InfoFiles:
    """List the infos of a dataset such as ONCE, whose INFO_PATH goes by split and not by mode."""
    split = _require_value(plan, f"{_SPLITS}.{mode}", str)
    return _list_named_infos(plan, root, split)


def _list_sequence_infos(plan: Plan[Any], root: Path, mode: str) -> InfoFiles:
    """List Waymo's infos: one file for each sequence that the mode's ImageSets list names."""
    key = "DATA_CONFIG.PROCESSED_DATA_TAG"
    paths = []
    for line in _read_image_set(plan, root, mode):
        if line:
            sequence = os.path.splitext(line)[0]
            path = root / _require_value(plan, key, str) / sequence / f"{sequence}.pkl"
            paths.append(next(filter(os.path.exists, _list_sequence_spellings(path)), path))
    return InfoFiles(key, paths)


def _list_sequence_spellings(path: Path) -> Iterator[Path]:
    """Yield the paths that the trainer tries for a sequence, whose name varies between releases."""
    for prefix in ("", "training_", "validation_", "testing_"):
        yield Path(str(path).replace("segment", f"{prefix}segment"))
    yield Path(str(path).replace("_with_camera_labels", ""))


DATASETS = {
    "KittiDataset": DatasetLayout(_list_named_infos, lists_frames=True),
    "CustomDataset": DatasetLayout(_list_named_infos, lists_frames=True),
    "Argo2Dataset": DatasetLayout(_list_named_infos),
    "PandasetDataset": DatasetLayout(_list_named_infos),
    "NuScenesDataset": DatasetLayout(_list_named_infos, has_versions=True, resamples=True),
    "LyftDataset": DatasetLayout(_list_named_infos, has_versions=True),
    "ONCEDataset": DatasetLayout(_list_infos_of_split, needs_annos=True),
    "WaymoDataset": DatasetLayout(_list_sequence_infos, has_interval=True),
}


def count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Count the training set on the disk. Return a launch with its size and its problems.

    A fork's dataset class is counted as the most similar stock class, and marked as uncertain.
    """
    name = _require_value(plan, "DATA_CONFIG.DATASET", str)
    dataset_class = plan.traits_as(Traits).read_dataset_class(name, tuple(DATASETS))
    stock_name = dataset_class.stock or _find_nearest_class(plan, name)
    layout = DATASETS[stock_name]
    if name not in DATASETS:  # its ImageSets may mean anything
        layout = layout._replace(lists_frames=False)
    counted = _read_data(plan, command, stock_name, layout)
    is_proven = bool(dataset_class.stock) and not dataset_class.differs_at
    if not (is_proven or counted.samples or name in DATASETS):
        raise LrvizError(f"lrviz cannot count the samples of a {name}")
    problems = []
    for problem in counted.problems:
        is_about_labels = problem.span == plan.tree.place(_CLASSES)
        may_differ = not is_proven or (dataset_class.renames_labels and is_about_labels)
        problems.append(_weaken_for_fork(problem, name) if may_differ else problem)
    if not is_proven:
        problems.append(_explain_uncertain_count(name, stock_name, dataset_class.differs_at))
    return replace(counted, problems=problems)


def _find_nearest_class(plan: Plan[Any], class_name: str) -> str:
    """Name the stock dataset class whose keys the config has, to stand in for an unknown one."""
    data = plan.root.find("DATA_CONFIG")
    assert data, "it holds DATASET"
    if isinstance(data.get("INFO_PATH.train"), list):
        version_folder = _find_data_folder(plan, command=None) / str(data.get("VERSION"))
        return "NuScenesDataset" if os.path.isdir(version_folder) else "KittiDataset"
    if data.find("PROCESSED_DATA_TAG"):
        return "WaymoDataset"
    raise LrvizError(f"lrviz cannot count the samples of a {class_name}")


def _explain_uncertain_count(name: str, stock_name: str, differs_at: str) -> Problem:
    """Warn that the dataset class `name` was counted as a stock class, which may be wrong.

    `differs_at` is the file and line where the two differ, or "" if the class was not found.
    """
    if differs_at:
        message = f"{differs_at}: {name} may have another length than OpenPCDet's {stock_name}"
    else:
        message = (
            f"lrviz has not found the class {name}, and counts its samples as {stock_name} does"
        )
    return uncertain_schedule("", message, "pass --samples N, from the trainer's log")


def _find_data_folder(plan: Plan[Any], command: Command | None) -> Path:
    """Return the folder that DATA_PATH names.

    Without a command the trainer's working folder is not known. A path that leads nowhere from
    here is then taken to start in the tools/ folder above the config.
    """
    root = Path(_require_value(plan, _PATH, str))
    if command is not None or root.is_dir():
        return root
    above = list_folders_above(plan.document.source.path)
    tools = next((folder for folder in above if folder.name == "tools"), Path())
    return Path(os.path.normpath(tools / root))


def _read_data(
    plan: Plan[Any], command: Command | None, stock_name: str, layout: DatasetLayout
) -> Launch:
    """Count the training set as the stock class `stock_name` does, and check the other data."""
    root = _find_data_folder(plan, command)
    if layout.has_versions:
        root /= _require_value(plan, "DATA_CONFIG.VERSION", str)
    try:
        counted = _count_training_set(plan, layout, root)
        if not counted.samples:
            return counted
        if command:
            counted = counted.over(Launch(problems=list(_check_databases(plan, root))))
        if plan.launch.record(Validates):
            load = partial(_load_validation, plan, layout, root)
            problems = check_validation(load, plan.tree.place(f"{_SPLITS}.test"), AFTER_TRAINING)
            counted = counted.over(Launch(problems=problems))
        if plan.launch.record(MergedEpochs) and stock_name == "CustomDataset":
            # Under that flag, this class takes its length from ImageSets and not from the infos.
            line_count = len(_read_image_set(plan, root, "train"))
            counted = replace(counted, samples=Given(line_count, Origin.DISK, "ImageSets"))
    except MalformedError as error:
        problem = report_data_error(error, plan.tree.place(_PATH))
        return Launch(problems=[problem._replace(remedy=problem.remedy or _REMAKE)])
    return counted


def _load_validation(plan: Plan[Any], layout: DatasetLayout, root: Path) -> None:
    """Raise MalformedError unless the test split has a frame. The evaluation divides by that."""
    _require_value(plan, f"{_SPLITS}.test", str)
    infos = layout.list_infos(plan, root, "test")
    span = plan.tree.place(infos.key)
    present = [path for path in infos.paths if os.path.exists(path)]
    if infos.paths and not present:
        raise AbsentError(f"there is no {infos.paths[0]}", _REMAKE, span)
    if not any(map(_count_frames, present)):
        raise MalformedError("the infos hold no frame", _REMAKE, span)


@remember
def _count_frames(path: Path) -> int:
    """Count the frames in a pickled infos file."""
    return read_pickle(path, len)


def _check_databases(plan: Plan[Any], root: Path) -> Iterator[Problem]:
    """Report each missing file of gt_sampling, an augmentation that loads them at the start."""
    if not plan.traits_as(Traits).finds_databases_as_stock:
        return
    steps = plan.root.find(f"{_AUGMENTOR}.AUG_CONFIG_LIST")
    if "gt_sampling" in str(plan.root.get(f"{_AUGMENTOR}.DISABLE_AUG_LIST")) or not steps:
        return
    for step in steps.entries.values():
        files = step.find("DB_INFO_PATH")
        if step.get("NAME") != "gt_sampling" or not files:
            continue
        backup = step.get("BACKUP_DB_INFO.DB_INFO_PATH")
        for file in files.entries.values():
            if not any(os.path.exists(root / str(name)) for name in (file.value, backup)):
                message = f"gt_sampling needs {root / str(file.value)}, which is not there"
                remedy = (
                    "create the infos again, which also writes this file and the gt_database folder"
                )
                yield report_absent_data(
                    file.place, message, remedy, basis=Basis.STOCK, blocks=False
                )


def _weaken_for_fork(problem: Problem, class_name: str) -> Problem:
    """Turn a fault by upstream's rules into a warning, since the fork's class may not have it."""
    condition = f"this checkout's {class_name} reads its data as OpenPCDet's does"
    if problem.crash:
        return problem.crashing_only_if(condition)
    if problem.severity == "error":
        return problem._replace(severity="warning", effect=f"{problem.effect} if {condition}")
    return problem


def _count_training_set(plan: Plan[Any], layout: DatasetLayout, root: Path) -> Launch:
    """Read the training infos in the folder `root`. Return a launch with their size and problems.

    It has no `samples` if the trainer cannot build the dataset.
    """
    infos = layout.list_infos(plan, root, "train")
    span = plan.tree.place(infos.key)
    present = [path for path in infos.paths if os.path.exists(path)]
    missing = [path for path in infos.paths if not os.path.exists(path)]
    classes = [str(name) for name in plan.root.get(_CLASSES) or ()]
    resamples = layout.resamples and bool(plan.root.get("DATA_CONFIG.BALANCED_RESAMPLING"))
    if resamples and not classes:
        raise LrvizError(f"lrviz cannot count the samples without {_CLASSES}")
    files = _read_infos(tuple(present), layout)
    total = sum(file.total for file in files)
    if not total:
        return Launch(problems=[_explain_empty_set(span, root, missing)])

    problems: list[Problem] = []
    if layout.lists_frames:
        problems += _check_image_set(plan, root, present, files)
    if missing:
        problems.append(_explain_skipped_infos(span, missing, len(infos.paths)))
    by_class = sum((file.by_class for file in files), Counter[str]())
    unlabelled = [name for name in classes if not by_class[name]]
    if unlabelled and (by_class or resamples):
        problems.append(_explain_unlabelled_classes(plan, unlabelled, by_class, resamples))
        if resamples:
            return Launch(problems=problems)
    if classes:
        is_own_data = plan.root.get("DATA_CONFIG.DATASET") == "CustomDataset"
        place = plan.tree.place(_CLASSES)
        labels = by_class.keys() - {"DontCare"}
        problems += report_dropped_labels(place, labels, classes, is_own_data=is_own_data)

    source = present[0].name if len(present) == 1 else format_count(len(present), "infos file")
    interval = _require_value(plan, _INTERVAL, int) if layout.has_interval else 1
    if resamples:
        source = f"{format_count(total, 'frame')} in {source}, after BALANCED_RESAMPLING"
        total = count_balanced_samples(
            [by_class[name] for name in dict.fromkeys(classes)], len(classes)
        )
    elif interval > 1:
        source = f"{format_count(total, 'frame')} in {source} ÷ SAMPLED_INTERVAL {interval}"
        total = divide_up(total, interval)
    return Launch(samples=Given(total, Origin.DISK, source), problems=problems)


def _explain_empty_set(span: Span, root: Path, missing: list[Path]) -> Problem:
    """Report a training set without a frame. `missing` lists its infos that are not on the disk."""
    remedy = _REMAKE if root.is_dir() else f"correct DATA_PATH: there is no folder {root}"
    if missing:
        return report_absent_data(
            span, f"the training set is empty: there is no {missing[0]}", remedy
        )
    return unusable_data(span, "the training set is empty: its infos hold no frame", remedy)


def _explain_skipped_infos(span: Span, missing: list[Path], named_count: int) -> Problem:
    """Warn that the trainer skips the missing ones of the infos files that the config names."""
    message = f"the trainer silently skips the missing {missing[0]}"
    if len(missing) > 1:
        message += f" and {len(missing) - 1:,} more of {named_count:,}"
    return skipped_data(span, message, _REMAKE)


@remember  # for a sweep, which asks once for each value
def _read_infos(paths: Sequence[Path], layout: DatasetLayout) -> list[Frames]:
    """Read the pickled infos files, and return a summary of the frames in each."""
    return list(read_pickles(paths, lambda infos: _summarize_frames(infos, layout)))


def _summarize_frames(infos: Any, layout: DatasetLayout) -> Frames:
    """Count the frames and labels of one infos file, which holds a dict for each frame."""
    frames = [info for info in infos if not layout.needs_annos or "annos" in info]
    by_class: Counter[str] = Counter()
    for info in frames:
        names = info.get("gt_names", info.get("annos", {}).get("name", ()))
        by_class.update(names.distinct() if isinstance(names, PickledArray) else set(names))
    ids: frozenset[str] = frozenset()
    if layout.lists_frames:
        indexes = (info.get("point_cloud", {}).get("lidar_idx") for info in frames)
        ids = frozenset(str(index) for index in indexes if index is not None)
    return Frames(total=len(frames), by_class=by_class, ids=ids)


def _explain_unlabelled_classes(
    plan: Plan[Any], classes: list[str], frames_by_label: Counter[str], resamples: bool
) -> Problem:
    """Report the config's classes that no training frame has a label of."""
    span = plan.tree.place(_CLASSES)
    message = f"no training frame has a label {join_words(map(quote_value, classes), 'or')}"
    labels = [quote_value(name) for name, _ in frames_by_label.most_common(_MOST_LABELS_SHOWN)]
    remedy = f"the infos have {join_words(labels) if labels else 'no labels'}"
    if resamples:
        return unusable_data(span, f"{message}, and resampling divides by their number", remedy)
    problem = skipped_data(span, message, remedy)
    if len(classes) < len(plan.root.get(_CLASSES)):
        return problem
    return problem._replace(severity="error", effect="nothing is learned")


def _check_image_set(
    plan: Plan[Any], root: Path, paths: list[Path], files: list[Frames]
) -> Iterator[Problem]:
    """Warn if the ImageSets list of the training split has changed since its infos were made.

    `paths` are the infos files, and `files` what each of them holds.
    """
    image_set = _locate_image_set(plan, root, "train")
    split = plan.root.get(_TRAIN_SPLIT)
    lines = image_set.read_text(errors="replace").split() if os.path.isfile(image_set) else []
    is_made_from_list = len(paths) == 1 and paths[0].stem.endswith(f"_infos_{split}")
    if not (lines and is_made_from_list):
        return
    name = paths[0].name
    frames = files[0]
    if len(lines) != frames.total:
        difference = f"lists {format_count(len(lines), 'frame')}, but {name} has {frames.total:,}"
    elif frames.ids and frames.ids != set(lines):
        difference = f"lists other frames than {name} has"
    else:
        return
    span = plan.tree.place("DATA_CONFIG.INFO_PATH.train")
    yield stale_data(
        span, f"ImageSets/{split}.txt {difference}, and the trainer uses only the infos", _REMAKE
    )


def _locate_image_set(plan: Plan[Any], root: Path, mode: str) -> Path:
    """Return the path of the text file that lists the split of the mode "train" or "test"."""
    split = plan.root.get(f"{_SPLITS}.{mode}")
    return root / "ImageSets" / f"{split}.txt"


def _read_image_set(plan: Plan[Any], root: Path, mode: str) -> list[str]:
    """Return the lines of a mode's ImageSets list. Raise MalformedError if there are none."""
    path = _locate_image_set(plan, root, mode)
    require_list(path, "correct DATA_SPLIT, or write that list")
    return [line.strip() for line in path.read_text(errors="replace").splitlines()]


def _require_value(plan: Plan[Any], key: str, expected_type: type) -> Any:
    """Return the value of a config key. Raise LrvizError if it is absent or of another type."""
    value = plan.root.get(key)
    if not isinstance(value, expected_type):
        raise LrvizError(f"lrviz cannot count the samples without a usable {key}")
    return value
