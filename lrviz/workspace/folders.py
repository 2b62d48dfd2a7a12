"""The folders around a config."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lrviz.words import find_intended_name
from lrviz.workspace.memory import forget_files, remembered


def folders_above(config: Path | None) -> tuple[Path, ...]:
    """List the folders above a file, nearest first, and then those above a link's target."""
    if config is None:
        return ()
    own_folders = _up_from(os.path.dirname(config))
    if not os.path.islink(config):
        return own_folders
    target_folders = _up_from(os.path.dirname(os.path.realpath(config)))
    return tuple(dict.fromkeys((*own_folders, *target_folders)))


def find_folder_above(config: Path | None, matches: Callable[[Path], bool]) -> Path | None:
    """Find the nearest folder above a file that `matches`."""
    return _find_first(folders_above(config), matches)


@remembered
def _find_first(folders: tuple[Path, ...], matches: Callable[[Path], bool]) -> Path | None:
    return next(filter(matches, folders), None)


@remembered
def _up_from(folder: str) -> tuple[Path, ...]:
    spellings = (Path(os.path.abspath(folder)), Path(os.path.realpath(folder)))
    return tuple(dict.fromkeys(each for path in spellings for each in (path, *path.parents)))


def suggest_path(typed: str) -> str | None:
    """Find the file that a path which is not there was probably meant to name."""
    parts = Path(typed).parts
    # It may be written from another folder: one further up, or one further down.
    shorter = (Path(*parts[at:]) for at in range(1, len(parts)))
    longer = (Path(folder, typed) for folder in ("..", "../..", "tools"))
    moved = [] if Path(typed).is_absolute() else [*shorter, *longer]
    if found := next(filter(os.path.isfile, moved), None):
        return str(found)
    folder, name = os.path.split(typed)
    try:
        meant = find_intended_name(name, os.listdir(folder or "."))
    except (OSError, ValueError):
        return None
    return os.path.join(folder, meant) if meant else None


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Count relative paths from another folder, as a launch does after `cd`."""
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
    """Find what keeps a program from making a folder or writing in it. Nothing is written."""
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
