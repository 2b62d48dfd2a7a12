"""The values of a dataset's section, and the places on the disk that they name."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lrviz.config import Node
from lrviz.errors import AbsentError, LrvizError, MalformedError
from lrviz.words import shorten


class EmptyError(MalformedError):
    """A dataset that loads, and has no sample."""


class LabelError(MalformedError):
    """A label that loads, and that the loss cannot use."""


def read_setting(node: Node, key: str, kind: type, default: Any) -> Any:
    value = node.get(key)
    if value is not None and not isinstance(value, kind):
        raise LrvizError(f"lrviz cannot count with the value of the dataset's {key}")
    return default if value is None else value


def locate(node: Node, key: str, written: str, folders: Sequence[Path]) -> Path:
    """Find a path, which comes from the dataset's `key`, under the first folder that has it."""
    backends = {node.get(f"{args}.backend") for args in ("backend_args", "file_client_args")}
    if not written or "://" in written or not backends <= {None, "disk", "local"}:
        raise LrvizError(f"{key} does not name a file on this machine")
    paths = [folder / written for folder in folders]
    if found := next(filter(os.path.exists, paths), None):
        return found
    remedy = "a relative path counts from the folder that the command is run in"
    remedy = "correct the path" if paths[0].is_absolute() else remedy
    span = (node.find(key) or node).place
    raise AbsentError(f"{shorten(str(paths[0]), 200)} does not exist", remedy, span)
