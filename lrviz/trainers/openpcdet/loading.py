"""`_BASE_CONFIG_` and excerpts. The merge follows pcdet/config.py."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lrviz import limits
from lrviz.config import Document, Node, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.common.checkout import folders_above
from lrviz.trainers.openpcdet.vocabulary import BASE, OPTIMIZERS, SECTION

_TELLING = {"OPTIMIZER", "PCT_START", "DIV_FACTOR", "DECAY_STEP_LIST", "BATCH_SIZE_PER_GPU", "MOMS"}


def recognises(root: Node) -> bool:
    names = root.entries.keys()
    is_whole = SECTION in names or "DATA_CONFIG" in names or BASE in names
    return is_whole or bool(section_in_wrong_case(root)) or is_bare(root) or is_dataset(root)


def section_in_wrong_case(root: Node) -> str:
    for name, node in root.entries.items():
        if (
            name.upper() == SECTION != name
            and len(_TELLING & set(map(str.upper, node.entries))) > 1
        ):
            return name
    return ""


def is_bare(root: Node) -> bool:
    """Whether the file holds the section's keys without the section."""
    if not root.entries.keys().isdisjoint((SECTION, "MODEL", "DATA_CONFIG")):
        return False
    return len(_TELLING & root.entries.keys()) > 1 or root.get("OPTIMIZER") in OPTIMIZERS


def is_dataset(root: Node) -> bool:
    return {"DATA_PATH", "DATA_PROCESSOR"} <= root.entries.keys()


class Base(NamedTuple):
    key: str
    written: str
    document: Document | None  # None where no such file was found
    workdir: Path | None  # the folder that it was found from
    reachable: bool  # whether the trainer would find it


class Merger:
    def __init__(self, config: Path | None):
        above = folders_above(config)
        # The trainer runs in the folder that holds cfgs/, never inside cfgs/.
        self.cfgs = next((folder for folder in above if folder.name == "cfgs"), None)
        self.inside = above[: above.index(self.cfgs) + 1] if self.cfgs else []
        self.workdirs = [folder for folder in (*above, Path.cwd()) if folder not in self.inside]
        self.bases: list[Base] = []
        self.clashes: dict[str, Node] = {}  # a base's values, where the config has sections

    def merge(self, below: Node | None, own: Node, prefix: str = "") -> Node:
        entries = dict(below.value) if below and isinstance(below.value, dict) else {}
        if below and own.value and not isinstance(below.value, dict):
            self.clashes[prefix.removesuffix(".")] = below
        if BASE in own.value and (base := self._load(prefix + BASE, own.value[BASE])):
            entries.update(base.root.value)
        for name, node in own.value.items():
            is_section = isinstance(node.value, dict)
            merged = self.merge(entries.get(name), node, f"{prefix}{name}.") if is_section else node
            entries[name] = merged
        return Node(entries, own.span, own.key_span)

    def _load(self, key: str, directive: Node) -> Document | None:
        if len(self.bases) >= limits.BASE_FILES:
            message = f"the config names more than the limit of {limits.BASE_FILES} base files"
            raise LrvizError(message, span=directive.place)
        written = directive.value if isinstance(directive.value, str) else ""
        workdir = next(self._workdirs_with(written), None)
        document = read_document(_shown(workdir / written)) if workdir else None
        reachable = workdir in self.workdirs
        self.bases.append(Base(key, written, document, workdir, reachable))
        if sum(len(b.document.source.text) for b in self.bases if b.document) > limits.CONFIG_BYTES:
            message = f"the base files pass the limit of {limits.CONFIG_BYTES >> 20} MiB together"
            raise LrvizError(message, span=directive.place)
        return document

    def _workdirs_with(self, written: str) -> Iterator[Path]:
        return (d for d in (*self.workdirs, *self.inside) if os.path.isfile(d / written))


def _shown(path: Path) -> str:
    """The path relative to the working directory, if it lies below that."""
    real, here = Path(os.path.realpath(path)), Path.cwd()
    return str(real.relative_to(here) if real.is_relative_to(here) else real)
