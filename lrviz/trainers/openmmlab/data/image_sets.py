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
    """Find the list or folder that a classifier's dataset reads, as CustomDataset and ImageNet do.

    A relative path counts from one of `folders`. `classes` is how many the dataset has, if that is
    set. With `checks_labels`, each line of a list must have a class number below `outputs`, which
    is the head's num_classes.
    """
    root = read_setting(node, "data_root", str, "")
    split = read_setting(node, "split", str, "")
    has_labels = bool(read_setting(node, "with_label", int, True)) and split != "test"
    count_list = partial(_count_lines, needs_labels=has_labels and checks_labels, outputs=outputs)
    if ann_file := read_setting(node, "ann_file", str, ""):
        return ImageSource("ann_file", os.path.join(root, os.path.expanduser(ann_file)), count_list)
    split_list = os.path.join(root, "meta", f"{split}.txt")
    if split and any(os.path.exists(folder / split_list) for folder in folders):
        return ImageSource("split", split_list, count_list)
    key = "data_prefix.img_path" if isinstance(node.get("data_prefix"), dict) else "data_prefix"
    prefix = os.path.expanduser(read_setting(node, key, str, ""))
    path = os.path.join(root, prefix or split)
    extensions = _read_extensions(node)
    if has_labels:
        count_folder = partial(_count_class_folders, extensions=extensions, classes=classes)
    else:
        count_folder = partial(_count_images, suffixes=extensions, ignores_case=True)
    return ImageSource(key if prefix else "data_root", path, count_folder)


def _read_extensions(node: Node) -> tuple[str, ...]:
    """Return the endings, in lower case, of the files that a classifier's dataset takes."""
    endings = node.get("extensions", _EXTENSIONS)
    if not isinstance(endings, list | tuple) or not all(isinstance(end, str) for end in endings):
        raise LrvizError(
            "lrviz cannot count the samples with this value of the dataset's extensions"
        )
    return tuple(ending.lower() for ending in endings)


def find_segmentation_sources(node: Node, suffix: str, *, is_mmengine: bool) -> list[ImageSource]:
    """Find the lists that MMSegmentation's dataset reads, or else its folders of `suffix` images.

    It follows BaseSegDataset or, before MMEngine, CustomDataset, which takes several of each.
    """
    root = read_setting(node, "data_root", str, "")
    list_key = "ann_file" if is_mmengine else "split"
    folder_key = "data_prefix.img_path" if is_mmengine else "img_dir"
    lists = _list_paths(node, list_key, root)
    folders = _list_paths(node, folder_key, root)
    _, first_list = lists[0]
    # BaseSegDataset passes over an ann_file that is a folder.
    if node.get(list_key) and not (is_mmengine and os.path.isdir(first_list)):
        count_list = partial(_count_lines, needs_labels=False)
        return [ImageSource(key, path, count_list) for key, path in lists]
    count_folder = partial(_count_images, suffixes=(suffix,), ignores_case=False)
    return [ImageSource(key, path, count_folder) for key, path in folders]


def _list_paths(node: Node, key: str, root: str) -> list[tuple[str, str]]:
    """List (key, path under `root`) for the dataset's value at `key`, or for each item of it."""
    written = node.find(key)
    item_keys = [f"{key}.{index}" for index in written.entries] if written else []
    return [
        (path_key, os.path.join(root, read_setting(node, path_key, str, "")))
        for path_key in item_keys or [key]
    ]


def _count_lines(path: Path, *, needs_labels: bool, outputs: object = None) -> int:
    """Count a text file with an image on each line. The trainers count empty lines too.

    With `needs_labels`, raise MalformedError for a line that does not end in a class number, or
    whose number is not below `outputs`, the head's num_classes.
    """
    # With one output the task is binary, and the labels are 0 and 1.
    classes = outputs if isinstance(outputs, int) and outputs > 1 else None
    number = 0
    try:
        with path.open(encoding="utf-8") as lines:
            for number, line in enumerate(lines, 1):
                if not needs_labels:
                    continue
                if not _has_label(line):
                    raise MalformedError(
                        f"line {number} of {path} is not an image and a class number",
                        "write each line like `cat/1.jpg 0`, and delete empty lines",
                    )
                if classes and int(line.split()[-1]) >= classes:
                    raise LabelError(
                        f"line {number} of {path} has the class {line.split()[-1]}, "
                        f"and num_classes is {classes}",
                        f"number the classes from 0 to {classes - 1}, or raise num_classes",
                    )
    except UnicodeError:
        raise LrvizError(f"lrviz cannot read {path} as a list of images") from None
    if not number:
        raise EmptyError(f"{path} is empty", "write one image on each line")
    return number


def _has_label(line: str) -> bool:
    """Tell whether a line of a classifier's list ends in a space and a whole number."""
    try:
        _, label = line.strip().rsplit(" ", 1)
        int(label)
    except ValueError:
        return False
    return True


def _count_class_folders(path: Path, extensions: tuple[str, ...], classes: int | None) -> int:
    """Count the images in a folder that has a sub-folder for each class, hidden ones included.

    Raise MalformedError if `classes` is given, and the number of sub-folders is another.
    """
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
    return _require_images(images, path, extensions, "extensions")


def _count_images(path: Path, suffixes: tuple[str, ...], *, ignores_case: bool) -> int:
    """Count the files under a folder that end in one of the suffixes. Raise if there is none."""
    images = _count_files(path, suffixes, ignores_case=ignores_case)
    return _require_images(images, path, suffixes, "extensions" if ignores_case else "img_suffix")


def _require_images(images: int, path: Path, suffixes: Sequence[str], key: str) -> int:
    """Return the number of `images` found under `path`. Raise EmptyError if it is 0.

    `suffixes` are the endings that were looked for, and `key` is the dataset's key that sets them.
    """
    if not images:
        endings = shorten(join_words(map(quote_value, suffixes), "or"), 100)
        message = f"{path} gives no samples: no image's name ends in {endings}"
        raise EmptyError(message, f"correct the path, or the dataset's {key}")
    return images


def _count_files(top: Path, suffixes: tuple[str, ...], *, ignores_case: bool) -> int:
    """Count the files under the folder `top` whose names end in one of the suffixes.

    It lists them as MMEngine does: through links and hidden folders, without hidden files.
    """
    count = 0
    # Each folder, with the targets of the links that led to it.
    pending: list[tuple[str, tuple[str, ...]]] = [(str(top), ())]
    while pending:
        folder, links = pending.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name.lower() if ignores_case else entry.name
                if name.endswith(suffixes) and name[0] != "." and entry.is_file():
                    count += 1
                elif entry.is_dir():
                    pending.append((entry.path, _add_link(entry, links)))
    return count


def _add_link(folder: os.DirEntry[str], links: tuple[str, ...]) -> tuple[str, ...]:
    """Return `links`, the targets of the links followed so far, with this folder's if it is one.

    Raise LrvizError if it is among them already, since the search would go in a circle.
    """
    if not folder.is_symlink():
        return links
    target = os.path.realpath(folder.path)
    if target in links:
        raise LrvizError(f"the link {shorten(folder.path, 200)} leads in a circle")
    return (*links, target)
