"""Finds the configs that build on a file, since they may need the keys that are dead in it."""

import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from lrviz import limits
from lrviz.config import parse, read_source
from lrviz.config.files import read_start
from lrviz.config.folders import BULK, walk_files
from lrviz.errors import LrvizError
from lrviz.trainers import plan_of
from lrviz.trainers.common import Options

_SUFFIXES = (".py", ".yaml", ".yml")
_PROJECT_MARKS = (".git", "setup.py", "pyproject.toml")
_CONFIG_FOLDERS = ("cfgs", "configs")
# How each trainer's files name another: OpenMMLab's, OpenPCDet's and Ultralytics'.
_NAMES_A_BASE = re.compile(rb"_base_|read_base|_BASE_CONFIG_|\.train\(")
_PLAIN_PATH = rb"""('[^'{$]*'|"[^"{$]*")"""
_PLAIN_BASES = rb"(%b[ \t]*(#|\r?$)|\[(\s|,|#.*|%b)*\][ \t]*(#|\r?$))" % (_PLAIN_PATH, _PLAIN_PATH)
_COMPUTES_ITS_BASES = re.compile(rb"(?m)^[ \t]*_base_ *=(?!\s*%b)" % _PLAIN_BASES)


def why_keys_may_be_needed(config: Path) -> str:
    """Say which config builds on this one, or why lrviz cannot tell. Empty if none does."""
    real_path = os.path.realpath(config)
    for folder in _choose_search_folders(config):
        errors: list[OSError] = []
        all_files = walk_files(folder, _SUFFIXES, skip_top=BULK, on_error=errors.append)
        files = list(islice(all_files, limits.FILES_SEARCHED + 1))
        if len(files) > limits.FILES_SEARCHED:
            return f"{folder} has too many files to search for configs that inherit from it"
        closed = next((error for error in errors if error.errno), None)  # a broken link has none
        if closed:
            return f"a config in {closed.filename} may inherit from it, and lrviz cannot look there"
        for file in _pick_possible_dependents(files, real_path):
            if reason := _explain_dependency(file, real_path):
                return reason
    return ""


def _choose_search_folders(config: Path) -> list[Path]:
    """List the project that holds the config, and the working folder if that is another one."""
    folders = []
    for path in (Path(os.path.abspath(config)), Path(os.path.realpath(config))):
        folders.append(_find_project(path))
    if _is_project(Path.cwd()):
        folders.append(Path.cwd())
    distinct = list(dict.fromkeys(folders))
    return [folder for folder in distinct if not any(other in folder.parents for other in distinct)]


def _find_project(config: Path) -> Path:
    """Return the nearest repository or package above a config, else the widest likely folder."""
    if project := next(filter(_is_project, config.parents), None):
        return project
    likely = [config.parent]
    for folder in config.parents:
        if folder.name in _CONFIG_FOLDERS:
            likely.append(folder.parent)
        if folder == Path.cwd():
            likely.append(folder)
    return min(likely, key=lambda folder: len(folder.parts))


def _is_project(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in _PROJECT_MARKS)


def _pick_possible_dependents(files: Sequence[Path], real_path: str) -> list[Path]:
    """Pick the files that may build on the config at `real_path`, and so are worth parsing.

    They name the config, compute the name of a base, or cannot be read.
    """
    aliases = [file for file in files if file.is_symlink() and os.path.realpath(file) == real_path]
    stems = [os.fsencode(path.stem) for path in (Path(real_path), *aliases)]
    names_it = re.compile(rb"(?<![\w-])(%b)(?![\w-])" % b"|".join(map(re.escape, stems)))
    possible = []
    for file in files:
        try:
            text = read_start(file)
        except OSError:
            possible.append(file)
            continue
        if _NAMES_A_BASE.search(text) and (
            names_it.search(text) or _COMPUTES_ITS_BASES.search(text)
        ):
            possible.append(file)
    return [file for file in possible if os.path.realpath(file) != real_path]


def _explain_dependency(file: Path, real_path: str) -> str:
    """Say that `file` builds, or may build, on the config at `real_path`. Empty if it does not."""
    name = os.path.relpath(file)
    cannot_tell = f"{name} may inherit from it, and lrviz cannot read all of that file's bases"
    try:
        document = parse(read_source(name))
    except LrvizError:
        return cannot_tell
    try:
        sources = plan_of(document, Options()).sources
    except LrvizError:  # it is no config on its own, and may still be the base of one
        sources = list(document.bases)
    if any(source.real_path == real_path for source in sources):
        return f"{name} inherits from it, and may need its keys"
    # A base that was not found may be this file, if it has its name or a name that is computed.
    for base in document.missing:
        if Path(base.name).name == Path(real_path).name or not base.name.endswith(".py"):
            return cannot_tell
    return ""
