"""The paths that a script builds with `pathlib` and `os.path`."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from lrviz.config.python.operators import Pure
from lrviz.config.python.values import Opaque


class PathText(str):
    """A `Path`, held as its text."""

    def __truediv__(self, other: str) -> PathText:
        return _path(self, other)

    def __rtruediv__(self, other: str) -> PathText:
        return _path(other, self)

    def part(self, name: str) -> Any:
        if name == "parents":
            return list(map(PathText, PurePath(self).parents))
        if name == "parent":
            return PathText(PurePath(self).parent)
        if name in ("name", "stem", "suffix"):
            return getattr(PurePath(self), name)
        raise Opaque("lrviz does not evaluate this part of a path")


def _path(*parts: str) -> PathText:
    return PathText(PurePath(*parts))


def _rooted(resolve: Callable[[str], str], path: str) -> str:
    if not os.path.isabs(path):
        raise Opaque("it depends on the working directory")
    return resolve(path)


PATH_FUNCTIONS: dict[str, Pure] = {
    "os.fspath": str,
    "os.path.join": lambda *parts: str(os.path.join(*parts)),
    "os.path.dirname": os.path.dirname,
    "os.path.abspath": lambda path: _rooted(os.path.abspath, path),
    "os.path.realpath": lambda path: _rooted(os.path.realpath, path),
    "pathlib.Path": _path,
    "pathlib.Path.joinpath": _path,
    "pathlib.Path.as_posix": str,
    "pathlib.Path.absolute": lambda path: _path(_rooted(str, path)),
    "pathlib.Path.resolve": lambda path: _path(_rooted(os.path.realpath, path)),
}
