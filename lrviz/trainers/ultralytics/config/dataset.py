"""The data file: where it is, its classes, and its images as `check_det_dataset` finds them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Given, Launch, Origin, Problem, Tree
from lrviz.trainers.common.rules.launch_kinds import absent_data, unusable_data
from lrviz.trainers.ultralytics.code.stage import Disk, StartedByCommand
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.classes import read_classes
from lrviz.trainers.ultralytics.vocabulary import CLASSES, SHIPPED, is_yaml, stem, task_of
from lrviz.words import shorten
from lrviz.workspace.folders import folders_above


def starting_folders(document: Document, launch: Launch, disk: Disk) -> list[Path]:
    """Where training may start. Without a command, that can be any folder above the config."""
    above = [] if launch.record(StartedByCommand) else folders_above(document.source.path)
    return [*above, disk.folder]


def find_file(written: object, document: Document, launch: Launch, traits: Traits) -> Path | None:
    """As the trainer seeks a YAML file: from where it starts, and then in its own package."""
    if not isinstance(written, str):
        return None
    if os.path.abspath(written) in traits.disk.made:
        return Path(written)
    folders = starting_folders(document, launch, Disk())  # the path allows for a chdir already
    if traits.root:
        own = traits.root / "ultralytics"
        folders += [own / "cfg/datasets", own / "cfg", own / "datasets", traits.root]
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


def data_in(tree: Tree, launch: Launch, traits: Traits) -> Any:
    """The value of `data`, or the YAML file that a folder or a name without suffix stands for."""
    written = tree.root.get("data")
    if not isinstance(written, str) or is_yaml(written) or task_of(tree.root) == "classify":
        return written
    if os.path.isdir(written):
        patterns = ("*.yaml", "**/*.yaml", "*.yml", "**/*.yml")
        files = next(filter(None, (list(Path(written).glob(each)) for each in patterns)), [])
        meant = [file for file in files if len(files) == 1 or file.stem == Path(written).stem]
        return str(meant[0]) if len(meant) == 1 else written
    names = (f"{written}.yaml", f"{written}.yml")
    found = (name for name in names if find_file(name, tree.document, launch, traits))
    return next(found, names[0] if written in SHIPPED else written)


class ClassCount(NamedTuple):
    """The count on which the rate of `optimizer: auto` depends."""

    given: Given[int] | None
    problem: Problem | None = None  # of the data file's keys that it comes from


def find_class_count(tree: Tree, launch: Launch, choice: ChosenRelease) -> ClassCount:
    """Take the class count from the task, from `single_cls`, from the launch or from the data."""
    release = choice.release
    if release < releases.AUTO_READS_DATA and task_of(tree.root) == "classify":
        return ClassCount(Given(10, Origin.KEY, "this release's default for a classifier"))
    if release >= releases.SINGLE_CLS_REPLACES_NAMES and tree.root.get("single_cls") is True:
        return ClassCount(Given(1, Origin.KEY, "single_cls"))
    written = data_in(tree, launch, choice.traits)
    if launch.classes or not is_yaml(written):
        return ClassCount(launch.classes)

    total = CLASSES.get(stem(written), 0)
    problem = None
    if path := find_file(written, tree.document, launch, choice.traits):
        try:
            file = read_data_file(path, choice.traits.disk)
        except LrvizError:
            return ClassCount(None)
        classes = read_classes(Tree(file, file.root), choice)
        total = classes.total
        problem = classes.problem
    given = Given(total, Origin.DISK, shorten(written)) if total else None
    return ClassCount(given, problem)


def read_folder_setting(kind: str, environment: Mapping[str, str]) -> Path:
    """Read the trainer's own setting for its datasets, runs or weights.

    It first points into the folder where the trainer first ran.
    """
    home = Path(environment.get("HOME", "~"))
    named = environment.get("YOLO_CONFIG_DIR") or environment.get("XDG_CONFIG_HOME")
    own = Path(named) if named else home / ".config"
    for folder in (own / "Ultralytics", own, home / "Library/Application Support/Ultralytics"):
        for name in ("settings.json", "settings.yaml"):
            with suppress(LrvizError):
                if isinstance(found := read_document(folder / name).root.get(f"{kind}_dir"), str):
                    return Path(found)
    return Path(kind)


def find_missing_split(data: Tree) -> Problem | None:
    """Report a data file that names no training images or no validation images."""
    for key in ("train", _val_key(data)):
        if not data.root.get(key):
            return unusable_data(data.place(key), f"the data file has no {key}", "add it")
    return None


def training_sources(
    data: Tree, starts: Sequence[Path], store: Path, disk: Disk
) -> list[str] | Problem:
    """A relative `path` is sought from each of the `starts`, and then in the `store`."""
    sources = _list_sources(data, starts, store)
    for key, paths in sources.items():
        if lost := next((each for each in paths if not os.path.exists(each)), None):
            refuse_made_data(lost, disk)
            where = f"the working directory or {store}" if starts else f"{store} in this release"
            remedy = f"{key} counts from `path`, and a relative `path` from {where}"
            return absent_data(data.place(key), f"there is no {lost}", remedy)
    return sources["train"]


def validation_sources(
    data: Tree, starts: Sequence[Path], store: Path, split: str
) -> tuple[str, list[str]]:
    """Give the key of the images that the trainer validates on, and their folders and lists."""
    key = _val_key(data) if split == "val" else split
    base = _find_base(data, starts, store)
    return key, [_resolved(base, each) for each in written_in(data, key)]


def is_downloaded(data: Tree, starts: Sequence[Path], store: Path) -> bool:
    """Tell whether the trainer runs the file's `download`. Only missing val images cause that."""
    if not data.root.get("download"):
        return False
    sources = _list_sources(data, starts, store)
    return not all(map(os.path.exists, sources[_val_key(data)]))


def _list_sources(data: Tree, starts: Sequence[Path], store: Path) -> dict[str, list[str]]:
    """List the folders and text files of the training and validation images, by their key."""
    base = _find_base(data, starts, store)
    keys = "train", _val_key(data)
    return {key: [_resolved(base, each) for each in written_in(data, key)] for key in keys}


def _find_base(data: Tree, starts: Sequence[Path], store: Path) -> Path:
    path = str(data.root.get("path") or os.path.dirname(data.document.source.name))
    return next(filter(os.path.exists, (start / path for start in starts)), store / path)


def _val_key(data: Tree) -> str:
    """Give the key of the validation images. The trainer takes `validation` if `val` is absent."""
    if data.root.find("validation") and not data.root.find("val"):
        return "validation"
    return "val"


def _resolved(base: Path, written: str) -> str:
    """Roboflow's exports begin with a `../`, which the trainer drops if it leads nowhere."""
    is_there = os.path.exists(base / written)
    return os.path.realpath(base / (written if is_there else written.removeprefix("../")))


def written_in(data: Tree, key: str) -> list[str]:
    written = data.root.get(key)
    return list(map(str, written if isinstance(written, list) else [written]))
