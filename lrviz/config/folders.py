"""Finds a project's own files under a folder."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

# Datasets and outputs can hold millions of files, and none that reads or includes a config.
BULK = ("data", "output", "build")
_FOREIGN = {"__pycache__", "node_modules", "site-packages", "venv"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


def walk_files(
    top: Path,
    suffixes: tuple[str, ...],
    skip_top: Collection[str] = (),
    on_error: Callable[[OSError], None] = lambda error: None,
) -> Iterator[Path]:
    """Yield the files under `top` that have one of the suffixes, in the order of their names.

    Hidden folders, environments and the folders `skip_top` directly in `top` are passed over.
    Linked folders come last, so that a file goes by its own name if it has one. No folder is
    entered twice, and none that lies above `top`. `on_error` hears of what cannot be read.
    """
    visited = set(map(str, Path(os.path.realpath(top)).parents))
    pending = [top]
    linked_folders: deque[Path] = deque()
    while pending or linked_folders:
        folder = pending.pop() if pending else linked_folders.popleft()
        real_path = os.path.realpath(folder)
        if real_path in visited:
            continue
        visited.add(real_path)
        entries = _list_folder(folder, on_error)
        if folder is not top and not _ENVIRONMENT_MARKS.isdisjoint(entries):
            continue
        skipped = {*_FOREIGN, *skip_top} if folder is top else _FOREIGN
        subfolders: list[Path] = []
        for name, entry in sorted(entries.items()):
            # An entry knows its kind, which spares a look at each of a dataset's files.
            is_link = entry.is_symlink()
            is_folder = os.path.isdir(entry) if is_link else entry.is_dir()
            if not is_folder:
                if name.endswith(suffixes) and _check_is_file(entry, on_error):
                    yield folder / name
            elif name in skipped or name.startswith("."):
                continue
            elif is_link:
                linked_folders.append(folder / name)
            else:
                subfolders.append(folder / name)
        pending += reversed(subfolders)


def _check_is_file(entry: os.DirEntry[str], on_error: Callable[[OSError], None]) -> bool:
    """Tell whether an entry is a regular file or a link to one, and report a broken link."""
    is_file = os.path.isfile(entry) if entry.is_symlink() else entry.is_file()
    if not is_file and not entry.name.startswith(".") and not os.path.exists(entry):
        on_error(OSError(None, "it is a link to nothing", entry.path))
    return is_file


def _list_folder(folder: Path, on_error: Callable[[OSError], None]) -> dict[str, os.DirEntry[str]]:
    """Return a folder's entries by name. If it cannot be read, tell `on_error` and return none."""
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except OSError as error:
        on_error(error)
        return {}
