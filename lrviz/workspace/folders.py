"""The folders around a config."""

import os
from collections.abc import Callable
from pathlib import Path

from lrviz.workspace.memory import remembered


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
