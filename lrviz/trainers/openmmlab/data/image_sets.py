"""The images of a classifier or of MMSegmentation: those in a folder, or the lines of a list."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lrviz.config import Node
from lrviz.errors import LrvizError, MalformedError
from lrviz.trainers.openmmlab.data.settings import EmptyError, LabelError, read_setting
from lrviz.words import format_count, join_words, quote_value, shorten

_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif")


class ImageSource(NamedTuple):
    """A folder or a list from which a dataset takes its images."""

    key: str  # of the dataset's section
    path: str
    count_images: Callable[[Path], int]


def find_classifier_source(
    node: Node,
    folders: Sequence[Path],
    classes: int | None,
    *,
    checks_labels: bool,
    outputs: object,
) -> ImageSource:
    """Follow CustomDataset and ImageNet.

    `classes` is how many the dataset has, if that is set. `outputs` is the head's num_classes.
    """
    root, split = read_setting(node, "data_root", str, ""), read_setting(node, "split", str, "")
    has_labels = bool(read_setting(node, "with_label", int, True)) and split != "test"
    count_list = partial(_count_lines, needs_labels=has_labels and checks_labels, outputs=outputs)
    if written := read_setting(node, "ann_file", str, ""):
        return ImageSource("ann_file", os.path.join(root, os.path.expanduser(written)), count_list)
    usual = os.path.join(root, "meta", f"{split}.txt")
    if split and any(os.path.exists(folder / usual) for folder in folders):
        return ImageSource("split", usual, count_list)
    key = "data_prefix.img_path" if isinstance(node.get("data_prefix"), dict) else "data_prefix"
    prefix = os.path.expanduser(read_setting(node, key, str, ""))
    path = os.path.join(root, prefix or split)
    extensions = _read_extensions(node)
    count_folder = partial(_count_classes, extensions=extensions, classes=classes)
    if not has_labels:
        count_folder = partial(_count_images, suffixes=extensions, ignores_case=True)
    return ImageSource(key if prefix else "data_root", path, count_folder)


def _read_extensions(node: Node) -> tuple[str, ...]:
    written = node.get("extensions", _EXTENSIONS)
    if not isinstance(written, list | tuple) or not all(isinstance(e, str) for e in written):
        raise LrvizError("lrviz cannot count with the value of the dataset's extensions")
    return tuple(each.lower() for each in written)


def find_segmentation_sources(node: Node, suffix: str, *, is_mmengine: bool) -> list[ImageSource]:
    """Follow BaseSegDataset or, before MMEngine, CustomDataset. That takes several of each key."""
    root = read_setting(node, "data_root", str, "")
    list_key = "ann_file" if is_mmengine else "split"
    folder_key = "data_prefix.img_path" if is_mmengine else "img_dir"
    lists, images = _paths(node, list_key, root), _paths(node, folder_key, root)
    # BaseSegDataset passes over an ann_file that is a folder.
    if node.get(list_key) and not (is_mmengine and os.path.isdir(lists[0][1])):
        return [
            ImageSource(key, path, partial(_count_lines, needs_labels=False)) for key, path in lists
        ]
    count_folder = partial(_count_images, suffixes=(suffix,), ignores_case=False)
    return [ImageSource(key, path, count_folder) for key, path in images]


def _paths(node: Node, key: str, root: str) -> list[tuple[str, str]]:
    """List the key and the path of one value, or of each of several."""
    written = node.find(key)
    keys = [f"{key}.{index}" for index in written.entries] if written else []
    return [(each, os.path.join(root, read_setting(node, each, str, ""))) for each in keys or [key]]


def _count_lines(path: Path, *, needs_labels: bool, outputs: object = None) -> int:
    """Count a text file with an image on each line. The trainers count empty lines too."""
    number = 0
    try:
        with path.open(encoding="utf-8") as lines:
            for number, line in enumerate(lines, 1):
                if needs_labels and not _has_label(line):
                    raise MalformedError(
                        f"line {number} of {path} is not an image and a class number",
                        "write each line like `cat/1.jpg 0`, and delete empty lines",
                    )
                if (
                    needs_labels
                    and isinstance(outputs, int)
                    and int(line.split()[-1]) >= outputs > 1
                ):
                    raise LabelError(
                        f"line {number} of {path} has the class {line.split()[-1]}, "
                        f"and num_classes is {outputs}",
                        f"number the classes from 0 to {outputs - 1}, or raise num_classes",
                    )
    except UnicodeError:
        raise LrvizError(f"lrviz cannot read {path} as a list of images") from None
    if not number:
        raise EmptyError(f"{path} is empty", "write one image on each line")
    return number


def _has_label(line: str) -> bool:
    try:
        _, label = line.strip().rsplit(" ", 1)
        int(label)
    except ValueError:
        return False
    return True


def _count_classes(path: Path, extensions: tuple[str, ...], classes: int | None) -> int:
    """Count the images in a folder that has a sub-folder for each class, hidden ones included."""
    with os.scandir(path) as entries:
        names = sorted(entry.name for entry in entries if entry.is_dir())
    if not names:
        remedy = "put the images of each class into a sub-folder, or list them in ann_file"
        raise MalformedError(f"{path} has no sub-folders, so it gives no samples", remedy)
    if classes not in (None, len(names)):
        expected = "1 class" if classes == 1 else f"{classes:,} classes"
        message = (
            f"{path} has {format_count(len(names), 'sub-folder')}, but the dataset has {expected}"
        )
        remedy = "set classes to the names of the sub-folders"
        if hidden := [quote_value(name) for name in names if name.startswith(".")]:
            remedy = (
                f"a hidden folder counts as a class too: move {shorten(join_words(hidden))} away"
            )
        raise MalformedError(message, remedy)
    images = sum(_count_files(path / name, extensions, ignores_case=True) for name in names)
    return _unless_none(images, path, extensions, "extensions")


def _count_images(path: Path, suffixes: tuple[str, ...], *, ignores_case: bool) -> int:
    images = _count_files(path, suffixes, ignores_case=ignores_case)
    return _unless_none(images, path, suffixes, "extensions" if ignores_case else "img_suffix")


def _unless_none(images: int, path: Path, suffixes: Sequence[str], key: str) -> int:
    if not images:
        endings = shorten(join_words(map(quote_value, suffixes), "or"), 100)
        message = f"{path} gives no samples: no image's name ends in {endings}"
        raise EmptyError(message, f"correct the path, or the dataset's {key}")
    return images


def _count_files(top: Path, suffixes: tuple[str, ...], *, ignores_case: bool) -> int:
    """Count as MMEngine lists files: through links and hidden folders, without hidden files."""
    found = 0
    pending: list[tuple[str, tuple[str, ...]]] = [(str(top), ())]
    while pending:
        folder, links = pending.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name.lower() if ignores_case else entry.name
                if name.endswith(suffixes) and name[0] != "." and entry.is_file():
                    found += 1
                elif entry.is_dir():
                    pending.append((entry.path, _followed(entry, links)))
    return found


def _followed(folder: os.DirEntry[str], links: tuple[str, ...]) -> tuple[str, ...]:
    """Add a link to those that led here, so that a circle of them ends the search."""
    if not folder.is_symlink():
        return links
    target = os.path.realpath(folder.path)
    if target in links:
        raise LrvizError(f"the link {shorten(folder.path, 200)} leads in a circle")
    return (*links, target)
