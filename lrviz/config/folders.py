"""Finds a project's own files under a folder."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path

# Datasets and outputs can hold millions of files, and none that reads or includes a config.
BULK = ("data", "output", "build")
_FOREIGN = {"__pycache__", "node_modules", "site-packages", "venv"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


def files_under(
    top: Path, suffixes: tuple[str, ...], skip_top: Collection[str] = ()
) -> Iterator[Path]:
    """In name order, passing over hidden folders, environments and links to folders."""
    for folder, subfolders, names in os.walk(top):
        is_top = folder == str(top)
        if not is_top and not _ENVIRONMENT_MARKS.isdisjoint((*subfolders, *names)):
            subfolders.clear()
            continue
        skipped = {*_FOREIGN, *skip_top} if is_top else _FOREIGN
        subfolders[:] = sorted(s for s in subfolders if s not in skipped and s[0] != ".")
        paths = (Path(folder, name) for name in sorted(names) if name.endswith(suffixes))
        yield from filter(os.path.isfile, paths)
