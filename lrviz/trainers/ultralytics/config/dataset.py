"""The data file: where it is, its classes, and its images as `check_det_dataset` finds them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Given, Launch, Origin, Problem, Tree
from lrviz.trainers.common.rules.launch_kinds import report_absent_data, unusable_data
from lrviz.trainers.ultralytics.code.stage import Disk, StartedByCommand
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.classes import read_classes
from lrviz.trainers.ultralytics.vocabulary import (
    CLASS_COUNTS,
    SHIPPED_DATASETS,
    find_task,
    is_yaml,
    strip_yaml_suffix,
)
from lrviz.words import shorten
from lrviz.workspace.folders import list_folders_above


def list_starting_folders(document: Document, launch: Launch, disk: Disk) -> list[Path]:
    """List the folders in which training may start. Without a command, any above the config."""
    if launch.record(StartedByCommand):
        return [disk.folder]
    return [*list_folders_above(document.source.path), disk.folder]


def find_file(written: object, document: Document, launch: Launch, traits: Traits) -> Path | None:
    """Find the YAML file that a key's value names, or return None.

    Like the trainer, look in the working folder first, and then in the package.
    """
    if not isinstance(written, str):
        return None
    if os.path.abspath(written) in traits.disk.made:
        return Path(written)
    folders = list_starting_folders(document, launch, Disk())  # the path allows for a chdir already
    if traits.root:
        package = traits.root / "ultralytics"
        folders += [package / "cfg/datasets", package / "cfg", package / "datasets", traits.root]
    return next(filter(os.path.isfile, (folder / written for folder in folders)), None)


def read_data_file(path: Path, disk: Disk) -> Document:
    """Read a data file as the trainer will find it, which may be as the script writes it."""
    if not disk.writes_into(path):
        return read_document(path)
    if document := disk.find_document(path):
        return document
    raise LrvizError("the script writes its data file, and lrviz cannot follow all that it holds")


def refuse_made_data(path: str, disk: Disk) -> None:
    """Raise LrvizError for missing data that may be there once the script has prepared it."""
    if disk.may_make(path):
        raise LrvizError(f"there is no {path} yet, and the script may make it before it trains")


def resolve_data(tree: Tree, launch: Launch, traits: Traits) -> Any:
    """Return the value of `data`, with a folder or a bare name replaced by its YAML file."""
    written = tree.root.get("data")
    if not isinstance(written, str) or is_yaml(written) or find_task(tree.root) == "classify":
        return written
    if os.path.isdir(written):
        return _find_yaml_in_folder(Path(written)) or written
    for name in (f"{written}.yaml", f"{written}.yml"):
        if find_file(name, tree.document, launch, traits):
            return name
    return f"{written}.yaml" if written in SHIPPED_DATASETS else written


def _find_yaml_in_folder(folder: Path) -> str:
    """Return a folder's only YAML file, or the only one that is named like it, or else ""."""
    files: list[Path] = []
    for pattern in ("*.yaml", "**/*.yaml", "*.yml", "**/*.yml"):
        files = list(folder.glob(pattern))
        if files:
            break
    if len(files) > 1:
        files = [file for file in files if file.stem == folder.stem]
    return str(files[0]) if len(files) == 1 else ""


class ClassCount(NamedTuple):
    """The count on which the rate of `optimizer: auto` depends."""

    given: Given[int] | None
    problem: Problem | None = None  # of the data file's keys that it comes from


def find_class_count(tree: Tree, launch: Launch, chosen: ChosenRelease) -> ClassCount:
    """Take the class count from the task, from `single_cls`, from the launch or from the data."""
    release = chosen.release
    if release < releases.AUTO_READS_DATA and find_task(tree.root) == "classify":
        return ClassCount(Given(10, Origin.KEY, "this release's default for a classifier"))
    if release >= releases.SINGLE_CLS_REPLACES_NAMES and tree.root.get("single_cls") is True:
        return ClassCount(Given(1, Origin.KEY, "single_cls"))
    written = resolve_data(tree, launch, chosen.traits)
    if launch.classes or not is_yaml(written):
        return ClassCount(launch.classes)

    total = CLASS_COUNTS.get(strip_yaml_suffix(written), 0)
    problem = None
    if path := find_file(written, tree.document, launch, chosen.traits):
        try:
            file = read_data_file(path, chosen.traits.disk)
        except LrvizError:
            return ClassCount(None)
        classes = read_classes(Tree(file, file.root), chosen)
        total = classes.total
        problem = classes.problem
    given = Given(total, Origin.DISK, shorten(written)) if total else None
    return ClassCount(given, problem)


def read_folder_setting(kind: str, environment: Mapping[str, str]) -> Path:
    """Return the folder that the trainer's settings file names for "datasets", "runs" or "weights".

    Without such a file, it is the folder of that name where the trainer starts.
    """
    home = Path(environment.get("HOME", "~"))
    variable = environment.get("YOLO_CONFIG_DIR") or environment.get("XDG_CONFIG_HOME")
    config_dir = Path(variable) if variable else home / ".config"
    macos_dir = home / "Library/Application Support/Ultralytics"
    for folder in (config_dir / "Ultralytics", config_dir, macos_dir):
        for name in ("settings.json", "settings.yaml"):
            with suppress(LrvizError):
                setting = read_document(folder / name).root.get(f"{kind}_dir")
                if isinstance(setting, str):
                    return Path(setting)
    return Path(kind)


class DataRoots(NamedTuple):
    """Where the trainer looks for the relative `path` of a data file, in this order."""

    working_folders: Sequence[Path]  # empty for the releases that do not look there
    datasets_dir: Path  # from the trainer's settings


def find_missing_split(data: Tree) -> Problem | None:
    """Report a data file that names no training images or no validation images."""
    for key in ("train", _find_val_key(data)):
        if not data.root.get(key):
            return unusable_data(data.place(key), f"the data file has no {key}", "add it")
    return None


def find_training_sources(data: Tree, roots: DataRoots, disk: Disk) -> list[str] | Problem:
    """Return the folders and list files of a data file's training images.

    Return a problem instead if one of them, or one for validation, is missing.
    """
    sources = _list_sources(data, roots)
    for key, paths in sources.items():
        missing = next((path for path in paths if not os.path.exists(path)), None)
        if not missing:
            continue
        refuse_made_data(missing, disk)
        if roots.working_folders:
            searched = f"the working directory or {roots.datasets_dir}"
        else:
            searched = f"{roots.datasets_dir} in this release"
        remedy = f"{key} is relative to `path`, and a relative `path` starts at {searched}"
        return report_absent_data(data.place(key), f"there is no {missing}", remedy)
    return sources["train"]


def find_validation_sources(data: Tree, roots: DataRoots, split: str) -> tuple[str, list[str]]:
    """Return the data file's key for the split to validate on, and its folders and list files."""
    key = _find_val_key(data) if split == "val" else split
    return key, _resolve_sources(data, key, roots)


def is_downloaded(data: Tree, roots: DataRoots) -> bool:
    """Tell whether the trainer runs the file's `download`. Only missing val images cause that."""
    if not data.root.get("download"):
        return False
    sources = _list_sources(data, roots)
    return not all(map(os.path.exists, sources[_find_val_key(data)]))


def _list_sources(data: Tree, roots: DataRoots) -> dict[str, list[str]]:
    """List the folders and list files of the training and validation images, by their key."""
    return {key: _resolve_sources(data, key, roots) for key in ("train", _find_val_key(data))}


def _resolve_sources(data: Tree, key: str, roots: DataRoots) -> list[str]:
    """Return the absolute paths of the folders and list files that a data file's key names."""
    path = str(data.root.get("path") or os.path.dirname(data.document.source.name))
    candidates = (folder / path for folder in roots.working_folders)
    base = next(filter(os.path.exists, candidates), roots.datasets_dir / path)
    return [_resolve_source(base, written) for written in list_written_paths(data, key)]


def _find_val_key(data: Tree) -> str:
    """Give the key of the validation images. The trainer takes `validation` if `val` is absent."""
    if data.root.find("validation") and not data.root.find("val"):
        return "validation"
    return "val"


def _resolve_source(base: Path, written: str) -> str:
    """Return the real path of a folder or list file that counts from `base`.

    Roboflow's exports begin with a `../`, which the trainer drops if it leads nowhere.
    """
    if not os.path.exists(base / written):
        written = written.removeprefix("../")
    return os.path.realpath(base / written)


def list_written_paths(data: Tree, key: str) -> list[str]:
    """List the paths under a data file's key, which holds either one path or a list of them."""
    written = data.root.get(key)
    return list(map(str, written if isinstance(written, list) else [written]))
