"""Which files an audit is about."""

import os
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from lrviz import limits
from lrviz.config import Document, parse, read_source
from lrviz.config.folders import walk_files
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.trainers import looks_like_config

AuditTarget = str | os.PathLike[str] | Document

_SUFFIXES = (".yaml", ".yml", ".py")
_FRAGMENTS_FOLDER = "_base_"  # OpenMMLab's folder for the parts that configs are built from


class Candidate(NamedTuple):
    """A file that may be a training config."""

    name: str
    folder: Path | None = None  # the one that it was found in; None if the user named the file
    preloaded: Document | LrvizError | None = None  # what reading it gives, if known already

    @property
    def is_fragment(self) -> bool:
        """Whether it is a Python file under a `_base_` folder, and so only part of a config."""
        if not self.name.endswith(".py"):
            return False
        return _FRAGMENTS_FOLDER in os.path.abspath(self.name).split(os.sep)

    @property
    def is_audited_through_users(self) -> bool:
        """Whether it is a fragment found in a wider folder, beside the configs that may use it."""
        if self.folder is None or not self.is_fragment:
            return False
        return _FRAGMENTS_FOLDER not in self.folder.absolute().parts


def find_candidates(targets: Iterable[AuditTarget]) -> dict[str, Candidate]:
    """Map the real path of each file that the targets name or hold to its candidate."""
    by_real_path: dict[str, Candidate] = {}
    resolve_folder = cache(os.path.realpath)  # once for all of a folder's files
    for target in targets:
        if isinstance(target, Document):
            source = target.source
            by_real_path[source.real_path or source.name] = Candidate(source.name, preloaded=target)
        elif os.path.isdir(target):
            for candidate in _list_folder_candidates(Path(target)):
                folder, name = os.path.split(candidate.name)
                real_path = os.path.join(resolve_folder(folder), name)
                if os.path.islink(real_path):
                    real_path = os.path.realpath(real_path)
                by_real_path.setdefault(real_path, candidate)
        else:
            by_real_path[os.path.realpath(target)] = Candidate(os.fspath(target))
    return by_real_path


def _list_folder_candidates(folder: Path) -> list[Candidate]:
    """List the YAML and Python files under a folder, and each path there that cannot be read."""
    errors: list[OSError] = []
    paths = walk_files(folder, _SUFFIXES, on_error=errors.append)
    candidates = [Candidate(str(path), folder) for path in paths]
    for error in errors:
        name = os.path.normpath(error.filename)
        candidates.append(
            Candidate(name, folder, LrvizError(f"cannot read {name}: {error.strerror}"))
        )
    return candidates


def read_candidate(candidate: Candidate) -> Document | None:
    """Parse a candidate's file. Return None if it was found in a folder and is no config."""
    if isinstance(candidate.preloaded, LrvizError):
        raise candidate.preloaded
    if candidate.preloaded:
        return candidate.preloaded
    try:
        source = read_source(candidate.name)
    except LrvizError:
        if candidate.folder and _is_other_data(candidate.name):
            return None
        raise
    if candidate.folder and not looks_like_config(source):
        return None
    return parse(source)


def _is_other_data(name: str) -> bool:
    """Tell whether a file that is too large, or not text, is sure to be no config."""
    try:
        with open(name, encoding="utf-8", errors="replace") as file:
            parts = iter(partial(file.read, limits.CONFIG_BYTES), "")
            return not any(looks_like_config(Source(name, part)) for part in parts)
    except OSError:
        return False
