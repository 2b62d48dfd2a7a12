"""The classes that a dataset is given, and how they fit the categories in its labels."""

import os
from collections.abc import Collection
from typing import Any, NamedTuple

from lrviz.config import Node, UnknownValue, read_source
from lrviz.errors import AbsentError, LrvizError, MalformedError
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.words import join_words, quote_value, shorten


class ClassMismatch(NamedTuple):
    """How a dataset's classes and the categories in its file miss each other."""

    message: str
    remedy: str


def read_class_names(dataset: Node, traits: Traits, *, is_mmengine: bool) -> Collection[str]:
    """Return the classes that a dataset's section names, else those that its class has.

    The result is empty if neither names any. Raise LrvizError if they cannot be known.
    """
    keys = ("classes", "class_names", "metainfo.classes")
    written = next(filter(None, map(dataset.get, keys)), None)
    if not written:
        written = _read_class_constant(type_of(dataset), traits)
    if isinstance(written, str):
        return _read_class_file(written, is_mmengine=is_mmengine)
    names = written or ()
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise LrvizError("the dataset's classes cannot be known without running code")
    return names


def _read_class_constant(dataset_type: str, traits: Traits) -> Any:
    """Return CLASSES or METAINFO's classes of the checkout's dataset class: people edit them.

    Return None if it has neither, and an UnknownValue if they are not written out.
    """
    dataset_class = traits.find_class(dataset_type)
    if not (dataset_class and dataset_class.constants.keys() & {"CLASSES", "METAINFO"}):
        return None
    metainfo = dataset_class.constants.get("METAINFO") or {}
    return dataset_class.constants.get("CLASSES") or metainfo.get("classes") or UnknownValue("")


def _read_class_file(text: str, *, is_mmengine: bool) -> list[str]:
    """Return the classes for a `classes` value that is text: the lines of the file that it names.

    If there is no such file, MMEngine takes the text for one class, and older trainers crash.
    """
    if os.path.isfile(text):
        return read_source(text).text.splitlines()
    if is_mmengine:
        return [text]
    if text.endswith(".txt"):
        raise AbsentError(f"{shorten(text, 200)} does not exist", "correct the path")
    remedy = f"for one class, write ({quote_value(text)},) with the comma"
    raise MalformedError("classes is text, so the trainer reads it as a file's name", remedy)


def find_mismatch(
    categories: Collection[str],
    classes: Collection[str] | None,
    *,
    is_named: bool,
    is_mmengine: bool,
) -> ClassMismatch | None:
    """Compare a dataset's `classes` with the `categories` in its file. Return None if they fit.

    If the user has named the classes, each must be a category. Otherwise they are COCO's, and
    each category must be among them.
    """
    if not (classes and categories):
        return None
    shown = shorten(repr(tuple(categories)), 120)
    if is_named:
        unmatched = [name for name in classes if name not in categories]
        claim = "no category is called"
        remedy = f"its categories are {shown}"
    else:
        unmatched = [name for name in categories if name not in classes]
        claim = "COCO's 80 classes, the default, leave out"
        remedy = f"set metainfo=dict(classes={shown})" if is_mmengine else f"set classes={shown}"
    if not unmatched:
        return None
    return ClassMismatch(f"{claim} {shorten(join_words(map(quote_value, unmatched)))}", remedy)
