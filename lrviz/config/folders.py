"""Finds a project's own files under a folder."""

import os
from collections import deque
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
    on_error: Callable[[OSError], None] = lambda error: None,
) -> Iterator[Path]:
    """In name order, passing over hidden folders and environments.

    Linked folders come last, so that a file goes by its own name if it has one. No folder is
    entered twice, and none that lies above `top`.
    """
    seen = set(map(str, Path(os.path.realpath(top)).parents))
    pending, linked = [top], deque[Path]()
    while pending or linked:
        folder = pending.pop() if pending else linked.popleft()
        real = os.path.realpath(folder)
        entries = {} if real in seen else _entries(folder, on_error)
        seen.add(real)
        if folder is not top and not _ENVIRONMENT_MARKS.isdisjoint(entries):
            continue
        skipped = {*_FOREIGN, *skip_top} if folder is top else _FOREIGN
        inner: list[Path] = []
        for name, entry in sorted(entries.items()):
            # An entry knows its kind, which spares a look at each of a dataset's files.
            is_link = entry.is_symlink()
            if os.path.isdir(entry) if is_link else entry.is_dir():
                if name not in skipped and name[0] != ".":
                    (linked if is_link else inner).append(folder / name)
            elif name.endswith(suffixes):
                if os.path.isfile(entry) if is_link else entry.is_file():
                    yield folder / name
                elif name[0] != "." and not os.path.exists(entry):
                    on_error(OSError(None, "it is a link to nothing", entry.path))
        pending += reversed(inner)


def _entries(folder: Path, on_error: Callable[[OSError], None]) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except OSError as error:
        on_error(error)
        return {}
