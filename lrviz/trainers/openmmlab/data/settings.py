"""The values of a dataset's section, and the places on the disk that they name."""

import os
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any

from lrviz.config import Node
from lrviz.errors import AbsentError, LrvizError, MalformedError
from lrviz.words import shorten


class Generation(Enum):
    """The generations of the libraries, whose datasets differ in their keys and filters."""

    MMENGINE = auto()
    MMCV = auto()
    MMDET_1 = auto()
    DET3D = auto()


class EmptyError(MalformedError):
    """A dataset that loads, and has no sample."""


class LabelError(MalformedError):
    """A label that loads, and that the loss cannot use."""


def read_setting(node: Node, key: str, kind: type, default: Any) -> Any:
    """Return the value at `key` in a dataset's section, or `default` if it is absent or None.

    Raise LrvizError if the value is not of the type `kind`.
    """
    value = node.get(key)
    if value is not None and not isinstance(value, kind):
        raise LrvizError(f"lrviz cannot count the samples with this value of the dataset's {key}")
    return default if value is None else value


def locate_path(node: Node, key: str, written: str, folders: Sequence[Path]) -> Path:
    """Find the path `written`, from the dataset's `key`, under the first folder that has it.

    Raise AbsentError if none has it, and LrvizError if it is not a path on this machine.
    """
    backends = {node.get(f"{args}.backend") for args in ("backend_args", "file_client_args")}
    if not written or "://" in written or not backends <= {None, "disk", "local"}:
        raise LrvizError(f"{key} does not name a file on this machine")
    paths = [folder / written for folder in folders]
    for path in paths:
        if os.path.exists(path):
            return path
    if paths[0].is_absolute():
        remedy = "correct the path"
    else:
        remedy = "a relative path starts at the folder in which you run the command"
    span = (node.find(key) or node).place
    raise AbsentError(f"{shorten(str(paths[0]), 200)} does not exist", remedy, span)
