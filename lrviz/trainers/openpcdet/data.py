"""The length of the training set, as each class in pcdet/datasets arrives at it."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.errors import AbsentError, LrvizError, MalformedError
from lrviz.trainers.common import Basis, Given, Launch, Origin, Plan, Problem
from lrviz.trainers.common.data import (
    AFTER_TRAINING,
    Validates,
    balanced_length,
    check_validation,
    report_dropped_labels,
    require_list,
)
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import (
    absent_data,
    data_problem,
    skipped_data,
    stale_data,
    unusable_data,
)
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config.length import MergedEpochs
from lrviz.words import format_count, join_words, quote_value
from lrviz.workspace.command import Command
from lrviz.workspace.folders import folders_above
from lrviz.workspace.memory import remembered
from lrviz.workspace.pickles import PickledArray, read_pickle, read_pickles

_PATH, _CLASSES = "DATA_CONFIG.DATA_PATH", "CLASS_NAMES"
_SPLITS = "DATA_CONFIG.DATA_SPLIT"
_SPLIT, _INTERVAL = f"{_SPLITS}.train", "DATA_CONFIG.SAMPLED_INTERVAL.train"
_AUGMENTOR = "DATA_CONFIG.DATA_AUGMENTOR"
_REMAKE = "make the infos again with the dataset's create_*_infos"


class Frames(NamedTuple):
    """What one infos file holds."""

    total: int
    by_class: Counter[str]  # frames with each label
    ids: frozenset[str]


class DatasetLayout(NamedTuple):
    # For the mode train or test: the key that names the files, and the files.
    files: Callable[[Plan[Any], Path, str], tuple[str, list[Path]]]
    has_versions: bool = False  # its files lie in a folder named by VERSION
    lists_frames: bool = False  # its ImageSets have a line for each frame
    needs_annos: bool = False
    resamples: bool = False
    has_interval: bool = False


def _listed_infos(plan: Plan[Any], root: Path, mode: str) -> tuple[str, list[Path]]:
    name = f"DATA_CONFIG.INFO_PATH.{mode}"
    return name, [root / str(file) for file in _value(plan, name, list)]


def _infos_of_split(plan: Plan[Any], root: Path, mode: str) -> tuple[str, list[Path]]:
    return _listed_infos(plan, root, _value(plan, f"{_SPLITS}.{mode}", str))


def _sequences(plan: Plan[Any], root: Path, mode: str) -> tuple[str, list[Path]]:
    name = "DATA_CONFIG.PROCESSED_DATA_TAG"
    stems = (os.path.splitext(line)[0] for line in _needed_lines(plan, root, mode) if line)
    paths = (root / _value(plan, name, str) / stem / f"{stem}.pkl" for stem in stems)
    return name, [next(filter(os.path.exists, _spellings(path)), path) for path in paths]


def _spellings(path: Path) -> Iterator[Path]:
    for prefix in ("", "training_", "validation_", "testing_"):
        yield Path(str(path).replace("segment", f"{prefix}segment"))
    yield Path(str(path).replace("_with_camera_labels", ""))


DATASETS = {
    "KittiDataset": DatasetLayout(_listed_infos, lists_frames=True),
    "CustomDataset": DatasetLayout(_listed_infos, lists_frames=True),
    "Argo2Dataset": DatasetLayout(_listed_infos),
    "PandasetDataset": DatasetLayout(_listed_infos),
    "NuScenesDataset": DatasetLayout(_listed_infos, has_versions=True, resamples=True),
    "LyftDataset": DatasetLayout(_listed_infos, has_versions=True),
    "ONCEDataset": DatasetLayout(_infos_of_split, needs_annos=True),
    "WaymoDataset": DatasetLayout(_sequences, has_interval=True),
}


def count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Count the training set on the disk, and report its faults."""
    name = _value(plan, "DATA_CONFIG.DATASET", str)
    own = plan.traits_as(Traits).read_dataset_class(name, tuple(DATASETS))
    stock = own.stock or _find_nearest_class(plan, name)
    dataset = DATASETS[stock]
    if name not in DATASETS:  # its ImageSets may mean anything
        dataset = dataset._replace(lists_frames=False)
    found = _read_data(plan, command, stock, dataset)
    is_proven = bool(own.stock) and not own.own_sizing
    if not (is_proven or found.samples or name in DATASETS):
        raise LrvizError(f"lrviz cannot count the samples of a {name}")
    problems = []
    for problem in found.problems:
        is_about_labels = problem.span == plan.tree.place(_CLASSES)
        may_differ = not is_proven or (own.renames_labels and is_about_labels)
        problems.append(_weaken_for_fork(problem, name) if may_differ else problem)
    if not is_proven:
        problems.append(_doubt_count(name, stock, own.own_sizing))
    return replace(found, problems=problems)


def _find_nearest_class(plan: Plan[Any], name: str) -> str:
    """Choose the stock class whose keys the config has."""
    data = plan.root.find("DATA_CONFIG")
    assert data, "it holds DATASET"
    if isinstance(data.get("INFO_PATH.train"), list):
        in_version = _find_root(plan, None) / str(data.get("VERSION"))
        return "NuScenesDataset" if os.path.isdir(in_version) else "KittiDataset"
    if data.find("PROCESSED_DATA_TAG"):
        return "WaymoDataset"
    raise LrvizError(f"lrviz cannot count the samples of a {name}")


def _doubt_count(name: str, stock: str, place: str) -> Problem:
    message = f"lrviz has not found the class {name}, and counts its samples as {stock} does"
    if place:
        message = f"{place}: {name} may have another length than OpenPCDet's {stock}"
    return uncertain_schedule("", message, "pass --samples N, from the trainer's log")


def _find_root(plan: Plan[Any], command: Command | None) -> Path:
    root = Path(_value(plan, _PATH, str))
    if command is None and not root.is_dir():
        above = (f for f in folders_above(plan.document.source.path) if f.name == "tools")
        return Path(os.path.normpath(next(above, Path()) / root))
    return root


def _read_data(
    plan: Plan[Any], command: Command | None, stock: str, dataset: DatasetLayout
) -> Launch:
    root = _find_root(plan, command)
    if dataset.has_versions:
        root /= _value(plan, "DATA_CONFIG.VERSION", str)
    try:
        found = _count(plan, dataset, root)
        if command and found.samples:
            found = found.over(Launch(problems=list(_lost_databases(plan, root))))
        if found.samples and plan.launch.record(Validates):
            load = partial(_load_validation, plan, dataset, root)
            problems = check_validation(load, plan.tree.place(f"{_SPLITS}.test"), AFTER_TRAINING)
            found = found.over(Launch(problems=problems))
        merged = plan.launch.record(MergedEpochs)
        if stock == "CustomDataset" and merged and found.samples:
            lines = len(_needed_lines(plan, root, "train"))
            found = replace(found, samples=Given(lines, Origin.DISK, "ImageSets"))
    except MalformedError as error:
        problem = data_problem(error, plan.tree.place(_PATH))
        return Launch(problems=[problem._replace(remedy=problem.remedy or _REMAKE)])
    return found


def _load_validation(plan: Plan[Any], dataset: DatasetLayout, root: Path) -> None:
    """Raise MalformedError unless some frame is there. The evaluation divides by their number."""
    _value(plan, f"{_SPLITS}.test", str)
    named_by, named = dataset.files(plan, root, "test")
    span = plan.tree.place(named_by)
    present = [path for path in named if os.path.exists(path)]
    if named and not present:
        raise AbsentError(f"there is no {named[0]}", _REMAKE, span)
    if not any(map(_count_frames, present)):
        raise MalformedError("the infos hold no frame", _REMAKE, span)


@remembered
def _count_frames(path: Path) -> int:
    return read_pickle(path, len)


def _lost_databases(plan: Plan[Any], root: Path) -> Iterator[Problem]:
    """gt_sampling loads the infos of its objects as the dataset is built."""
    if not plan.traits_as(Traits).finds_databases_as_stock:
        return
    steps = plan.root.find(f"{_AUGMENTOR}.AUG_CONFIG_LIST")
    if "gt_sampling" in str(plan.root.get(f"{_AUGMENTOR}.DISABLE_AUG_LIST")) or not steps:
        return
    for step in (each for each in steps.entries.values() if each.get("NAME") == "gt_sampling"):
        named, backup = step.find("DB_INFO_PATH"), step.get("BACKUP_DB_INFO.DB_INFO_PATH")
        for file in named.entries.values() if named else ():
            if not any(os.path.exists(root / str(name)) for name in (file.value, backup)):
                message = f"gt_sampling needs {root / str(file.value)}, which is not there"
                remedy = "the dataset's create_*_infos makes it, with the gt_database folder"
                yield absent_data(file.place, message, remedy, basis=Basis.STOCK, blocks=False)


def _weaken_for_fork(problem: Problem, class_name: str) -> Problem:
    """Turn a fault by upstream's rules into a warning, since the fork's class may not have it."""
    condition = f"this checkout's {class_name} reads its data as OpenPCDet's does"
    if problem.crash:
        return problem.crashing_only_if(condition)
    if problem.severity == "error":
        return problem._replace(severity="warning", effect=f"{problem.effect} if {condition}")
    return problem


def _count(plan: Plan[Any], dataset: DatasetLayout, root: Path) -> Launch:
    named_by, named = dataset.files(plan, root, "train")
    span, paths = plan.tree.place(named_by), [path for path in named if os.path.exists(path)]
    missing = [path for path in named if not os.path.exists(path)]
    classes = [str(name) for name in plan.root.get(_CLASSES) or ()]
    resamples = dataset.resamples and bool(plan.root.get("DATA_CONFIG.BALANCED_RESAMPLING"))
    if resamples and not classes:
        raise LrvizError(f"lrviz cannot count the samples without {_CLASSES}")
    files = _read(tuple(paths), dataset)
    total = sum(file.total for file in files)
    if not total:
        cause = f"there is no {missing[0]}" if missing else "its infos hold no frame"
        remedy = _REMAKE if root.is_dir() else f"correct DATA_PATH: there is no folder {root}"
        message = f"the training set is empty: {cause}"
        report = absent_data if missing else unusable_data
        return Launch(problems=[report(span, message, remedy)])
    problems = [*_stale(plan, root, paths, files)] if dataset.lists_frames else []
    if missing:
        others = f" and {len(missing) - 1:,} more of {len(named):,}" if missing[1:] else ""
        message = f"the trainer skips without a word the missing {missing[0]}{others}"
        problems.append(skipped_data(span, message, _REMAKE))
    by_class = sum((file.by_class for file in files), Counter[str]())
    if (by_class or resamples) and (unmatched := [name for name in classes if not by_class[name]]):
        problems.append(_unmatched(plan, unmatched, by_class, resamples))
        if resamples:
            return Launch(problems=problems)
    if classes:
        is_own_data = plan.root.get("DATA_CONFIG.DATASET") == "CustomDataset"
        place = plan.tree.place(_CLASSES)
        labels = by_class.keys() - {"DontCare"}
        problems += report_dropped_labels(place, labels, classes, is_own_data=is_own_data)
    source = paths[0].name if len(paths) == 1 else format_count(len(paths), "infos file")
    if resamples:
        source = f"{format_count(total, 'frame')} in {source}, after BALANCED_RESAMPLING"
        total = balanced_length([by_class[name] for name in dict.fromkeys(classes)], len(classes))
    elif dataset.has_interval and (step := _value(plan, _INTERVAL, int)) > 1:
        source = f"{format_count(total, 'frame')} in {source} ÷ SAMPLED_INTERVAL {step}"
        total = -(-total // step)
    return Launch(samples=Given(total, Origin.DISK, source), problems=problems)


@remembered  # for a sweep, which asks once for each value
def _read(paths: Sequence[Path], dataset: DatasetLayout) -> list[Frames]:
    return list(read_pickles(paths, lambda infos: _frames(infos, dataset)))


def _frames(infos: Any, dataset: DatasetLayout) -> Frames:
    frames = [info for info in infos if not dataset.needs_annos or "annos" in info]
    by_class: Counter[str] = Counter()
    for info in frames:
        names = info.get("gt_names", info.get("annos", {}).get("name", ()))
        by_class.update(names.distinct() if isinstance(names, PickledArray) else set(names))
    ids = (info.get("point_cloud", {}).get("lidar_idx") for info in frames if dataset.lists_frames)
    return Frames(len(frames), by_class, frozenset(str(id) for id in ids if id is not None))


def _unmatched(plan: Plan[Any], names: list[str], found: Counter[str], resamples: bool) -> Problem:
    span = plan.tree.place(_CLASSES)
    message = f"no training frame has a label {join_words(map(quote_value, names), 'or')}"
    present = [quote_value(name) for name, _ in found.most_common(12)]
    remedy = f"the infos have {join_words(present) if present else 'no labels'}"
    if resamples:
        return unusable_data(span, f"{message}, and resampling divides by their number", remedy)
    if len(names) < len(plan.root.get(_CLASSES)):
        return skipped_data(span, message, remedy)
    return skipped_data(span, message, remedy)._replace(
        severity="error", effect="nothing is learnt"
    )


def _stale(
    plan: Plan[Any], root: Path, paths: list[Path], files: list[Frames]
) -> Iterator[Problem]:
    image_set, split = _image_set(plan, root, "train"), plan.root.get(_SPLIT)
    lines = image_set.read_text(errors="replace").split() if os.path.isfile(image_set) else []
    if not (lines and len(paths) == 1 and paths[0].stem.endswith(f"_infos_{split}")):
        return
    (file,), span = files, plan.tree.place("DATA_CONFIG.INFO_PATH.train")
    if len(lines) != file.total:
        differs = (
            f"lists {format_count(len(lines), 'frame')}, but {paths[0].name} has {file.total:,}"
        )
    elif file.ids and file.ids != set(lines):
        differs = f"lists other frames than {paths[0].name} has"
    else:
        return
    yield stale_data(span, f"ImageSets/{split}.txt {differs}, and only the infos count", _REMAKE)


def _image_set(plan: Plan[Any], root: Path, mode: str) -> Path:
    split = plan.root.get(f"{_SPLITS}.{mode}")
    return root / "ImageSets" / f"{split}.txt"


def _needed_lines(plan: Plan[Any], root: Path, mode: str) -> list[str]:
    path = _image_set(plan, root, mode)
    require_list(path, "correct DATA_SPLIT, or write that list")
    return [line.strip() for line in path.read_text(errors="replace").splitlines()]


def _value(plan: Plan[Any], name: str, kind: type) -> Any:
    if not isinstance(value := plan.root.get(name), kind):
        raise LrvizError(f"lrviz cannot count the samples without a usable {name}")
    return value
