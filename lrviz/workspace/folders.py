"""The folders around a config."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lrviz.words import find_intended_name
from lrviz.workspace.memory import forget_files, remember


def list_folders_above(config: Path | None) -> tuple[Path, ...]:
    """List the folders above a file, nearest first, and then those above a link's target."""
    if config is None:
        return ()
    own_folders = _list_folder_and_parents(os.path.dirname(config))
    if not os.path.islink(config):
        return own_folders
    target_folders = _list_folder_and_parents(os.path.dirname(os.path.realpath(config)))
    return tuple(dict.fromkeys((*own_folders, *target_folders)))


def find_folder_above(config: Path | None, matches: Callable[[Path], bool]) -> Path | None:
    """Find the nearest folder above a file that `matches`."""
    return _find_first(list_folders_above(config), matches)


@remember
def _find_first(folders: tuple[Path, ...], matches: Callable[[Path], bool]) -> Path | None:
    """Return the first folder that `matches`. It is cached, as many configs share a folder."""
    return next(filter(matches, folders), None)


@remember
def _list_folder_and_parents(folder: str) -> tuple[Path, ...]:
    """List a folder and all above it, nearest first: as it is spelled, then with links resolved."""
    spelled = Path(os.path.abspath(folder))
    resolved = Path(os.path.realpath(folder))
    return tuple(dict.fromkeys((spelled, *spelled.parents, resolved, *resolved.parents)))


def suggest_path(typed: str) -> str | None:
    """Find the file that a path which is not there was probably meant to name."""
    path = Path(typed)
    if not path.is_absolute():
        # It may be written from another folder: one further up, or one further down.
        shorter = [Path(*path.parts[start:]) for start in range(1, len(path.parts))]
        longer = [Path(folder, typed) for folder in ("..", "../..", "tools")]
        for candidate in shorter + longer:
            if os.path.isfile(candidate):
                return str(candidate)
    folder, name = os.path.split(typed)
    try:
        intended = find_intended_name(name, os.listdir(folder or "."))
    except (OSError, ValueError):
        return None
    return os.path.join(folder, intended) if intended else None


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Change the working folder for the block, as a launch does with `cd`."""
    here = Path.cwd()
    if folder == here:
        yield
        return
    # What is remembered goes by relative names.
    forget_files()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(here)
        forget_files()


def find_write_obstacle(folder: Path) -> tuple[Path, str] | None:
    """Find what keeps a program from making a folder or writing in it, without trying it.

    Return the path at fault and words that complete "PATH …", or None if nothing is in the way.
    """
    nearest_present = next(filter(os.path.lexists, (folder, *folder.parents)), None)
    if nearest_present is None:
        return None
    if not os.path.exists(nearest_present):
        return nearest_present, "is a link to nothing"
    if not os.path.isdir(nearest_present):
        return nearest_present, "is a file"
    if not os.access(nearest_present, os.W_OK | os.X_OK):
        return nearest_present, "does not let you write"
    return None
