"""Which files an audit is about."""

import os
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from lrviz import limits
from lrviz.config import Document, parse, read_source
from lrviz.config.folders import files_under
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.trainers import looks_like_config

AuditTarget = str | os.PathLike[str] | Document

_SUFFIXES = (".yaml", ".yml", ".py")
_FRAGMENTS = "_base_"  # OpenMMLab's folder for the parts that configs are built from


class Candidate(NamedTuple):
    """A file that may be a training config."""

    name: str
    folder: Path | None = None  # the one that it was found in; None if the user named the file
    given: Document | LrvizError | None = None  # what reading it gives, if that is known already

    @property
    def is_fragment(self) -> bool:
        return self.name.endswith(".py") and _FRAGMENTS in os.path.abspath(self.name).split(os.sep)

    @property
    def awaits_users(self) -> bool:
        """Whether it is a fragment that lies beside the configs that could use it."""
        if self.folder is None or not self.is_fragment:
            return False
        return _FRAGMENTS not in self.folder.absolute().parts


def candidates(targets: Iterable[AuditTarget]) -> dict[str, Candidate]:
    """Each file once, by its real path."""
    found: dict[str, Candidate] = {}
    real_folder = cache(os.path.realpath)
    for target in targets:
        if isinstance(target, Document):
            source = target.source
            found[source.real_path or source.name] = Candidate(source.name, given=target)
        elif os.path.isdir(target):
            for candidate in _in_folder(Path(target)):
                folder, name = os.path.split(candidate.name)
                real = os.path.join(real_folder(folder), name)
                found.setdefault(
                    os.path.realpath(real) if os.path.islink(real) else real, candidate
                )
        else:
            found[os.path.realpath(target)] = Candidate(os.fspath(target))
    return found


def _in_folder(folder: Path) -> list[Candidate]:
    errors: list[OSError] = []
    paths = files_under(folder, _SUFFIXES, on_error=errors.append)
    found = [Candidate(str(path), folder) for path in paths]
    for error in errors:
        name = os.path.normpath(error.filename)
        found.append(Candidate(name, folder, LrvizError(f"cannot read {name}: {error.strerror}")))
    return found


def document_of(candidate: Candidate) -> Document | None:
    """None for a file in a folder that shows no sign of being a training config."""
    if isinstance(candidate.given, LrvizError):
        raise candidate.given
    if candidate.given:
        return candidate.given
    try:
        source = read_source(candidate.name)
    except LrvizError:
        if candidate.folder and _is_other_data(candidate.name):
            return None
        raise
    return parse(source) if not candidate.folder or looks_like_config(source) else None


def _is_other_data(name: str) -> bool:
    """Whether a file that is too large, or not text, is sure to be no config."""
    try:
        with open(name, encoding="utf-8", errors="replace") as file:
            parts = iter(partial(file.read, limits.CONFIG_BYTES), "")
            return not any(looks_like_config(Source(name, part)) for part in parts)
    except OSError:
        return False
