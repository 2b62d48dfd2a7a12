"""Finds a project's own files under a folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

# Datasets and outputs can hold millions of files, and none that reads or includes a config.
BULK = ("data", "output", "build")
_FOREIGN = {"__pycache__", "node_modules", "site-packages", "venv"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


def files_under(
    top: Path,
    suffixes: tuple[str, ...],
    skip_top: Collection[str] = (),
    on_error: Callable[[OSError], None] | None = None,
) -> Iterator[Path]:
    """In name order, passing over hidden folders and environments.

    Linked folders come last, so that a file goes by its own name if it has one. No folder is
    entered twice, and none that lies above `top`.
    """
    seen = set(map(str, Path(os.path.realpath(top)).parents))
    trees = [str(top)]
    for tree in trees:  # which grows as links are met
        for folder, subfolders, names in os.walk(tree, onerror=on_error):
            is_top, real = folder == str(top), os.path.realpath(folder)
            is_environment = not (is_top or _ENVIRONMENT_MARKS.isdisjoint((*subfolders, *names)))
            if is_environment or real in seen:
                subfolders.clear()
                continue
            seen.add(real)
            skipped = {*_FOREIGN, *skip_top} if is_top else _FOREIGN
            subfolders[:] = sorted(s for s in subfolders if s not in skipped and s[0] != ".")
            trees += filter(os.path.islink, (os.path.join(folder, s) for s in subfolders))
            for name in sorted(name for name in names if name.endswith(suffixes)):
                path = Path(folder, name)
                if os.path.isfile(path):
                    yield path
                elif on_error and name[0] != "." and not os.path.exists(path):
                    on_error(OSError(None, "it is a link to nothing", str(path)))
