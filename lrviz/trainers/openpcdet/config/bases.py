"""`_BASE_CONFIG_`. The merge follows pcdet/config.py."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lrviz import limits
from lrviz.config import Document, Node, read_document
from lrviz.errors import LrvizError
from lrviz.findings import Label, Proposal
from lrviz.trainers.common import Basis, Kind, Problem, crash, note, warning
from lrviz.trainers.openpcdet.code.versions import is_checkout
from lrviz.trainers.openpcdet.vocabulary import BASE
from lrviz.words import quote_value, short_key
from lrviz.workspace.memory import remembered


class Folders(NamedTuple):
    """Where a base's path may count from."""

    cfgs: Path | None
    workdirs: tuple[Path, ...]  # those that the trainer may run in: never cfgs/ or one inside it
    inside: tuple[Path, ...]

    @classmethod
    def of(cls, above: tuple[Path, ...]) -> Folders:
        cfgs = next((folder for folder in above if folder.name == "cfgs"), None)
        inside = above[: above.index(cfgs) + 1] if cfgs else ()
        tools = (
            folder / "tools" for folder in above if is_checkout(folder)
        )  # for copies in output/
        workdirs = tuple(each for each in (*above, *tools, Path.cwd()) if each not in inside)
        return cls(cfgs, workdirs, inside)

    def find(self, written: str) -> tuple[Path | None, str]:
        """The folder that a path counts from, and the name to show for the file."""
        for folder in (*self.workdirs, *self.inside):
            if os.path.isfile(folder / written):
                real, here = Path(os.path.realpath(folder / written)), Path.cwd()
                return folder, str(real.relative_to(here) if real.is_relative_to(here) else real)
        return None, ""


sort_folders = remembered(Folders.of)
_find_file = remembered(Folders.find)


class Base(NamedTuple):
    key: str
    directive: Node
    written: str  # empty if the directive holds no path
    workdir: Path | None  # the folder that it was found from
    document: Document | None


def find_bases(own: Node, folders: Folders) -> dict[str, Base]:
    bases: dict[str, Base] = {}
    for key, directive in _directives(own, ""):
        if len(bases) >= limits.BASE_FILES:
            message = f"the config names more than the limit of {limits.BASE_FILES} base files"
            raise LrvizError(message, span=directive.place)
        written = directive.value if isinstance(directive.value, str) else ""
        workdir, name = _find_file(folders, written)
        document = read_document(name) if workdir else None
        bases[key] = Base(key, directive, written, workdir, document)
        size = sum(len(base.document.source.text) for base in bases.values() if base.document)
        if size > limits.CONFIG_BYTES:
            message = f"the base files pass the limit of {limits.CONFIG_BYTES >> 20} MiB together"
            raise LrvizError(message, span=directive.place)
    return bases


def _directives(section: Node, prefix: str) -> Iterator[tuple[str, Node]]:
    if BASE in section.value:
        yield prefix + BASE, section.value[BASE]
    for name, node in section.value.items():
        if isinstance(node.value, dict):
            yield from _directives(node, f"{prefix}{name}.")


def merged(
    below: Node | None, own: Node, bases: dict[str, Base], prefix: str = ""
) -> tuple[Node, list[Problem]]:
    if below is None and not any(key.startswith(prefix) for key in bases):
        return own, []
    entries = dict(below.value) if below and isinstance(below.value, dict) else {}
    clashes = []
    if below and own.value and not isinstance(below.value, dict):
        clashes.append(section_over_value(prefix.removesuffix("."), below))
    if (base := bases.get(prefix + BASE)) and base.document:
        entries.update(base.document.root.value)
    for name, node in own.value.items():
        if isinstance(node.value, dict):
            node, inner = merged(entries.get(name), node, bases, f"{prefix}{name}.")
            clashes += inner
        entries[name] = node
    return Node(entries, own.span, own.key_span), clashes


def problems_with(base: Base, folders: Folders, root: Node, in_checkout: bool) -> Iterator[Problem]:
    if base.workdir not in folders.workdirs:
        yield base_not_found(base, folders.cfgs, in_checkout)
    if not (base.document and BASE in base.document.source.text):
        return
    for where, node in _directives(base.document.root, base.key.removesuffix(BASE)):
        if where == base.key or root.find(where) is node:
            yield base_of_base(where, node, base)


@Kind
def base_not_found(base: Base, cfgs: Path | None, in_checkout: bool) -> Problem:
    """`_BASE_CONFIG_` names a file that the trainer will not find.

    The path counts from the folder that training starts in, normally `tools/`, and not from the
    config. lrviz looks from every folder above the config, and from its checkout's `tools/`.
    Where the config has plainly been copied away from its bases, this is only a note.

    Example:
        _BASE_CONFIG_: cfgs/base/nowhere.yaml
        OPTIMIZATION: {OPTIMIZER: adam_onecycle}
    """
    if not base.written:
        return crash(base.key, f"{BASE} must be the path of one file", "write one path")
    if base.workdir and cfgs:
        right = os.path.relpath(base.workdir / base.written, cfgs.parent)
        message = "this path counts from the config's folder, but the trainer's from its own"
        change = Proposal({base.key: right})
        return crash(base.key, message, f"write {right}", proposal=change, basis=Basis.VALUE)
    folder = os.path.dirname(base.written)
    if in_checkout or (cfgs and folder and os.path.isdir(cfgs.parent / folder)):
        remedy = "the path counts from the folder that training starts in, normally tools/"
        return crash(base.key, f"there is no {base.written}", remedy, basis=Basis.VALUE)
    return note(base.key, f"{base.written} is not here, and was not checked")


@Kind
def base_of_base(key: str, directive: Node, base: Base) -> Problem:
    """A base file has a `_BASE_CONFIG_` of its own. The trainer does not follow it, at any depth.

    Whatever that second file sets is silently absent from the run.
    """
    return warning(
        key,
        f"{quote_value(directive.value)} is never loaded: a base's own base is not followed",
        "copy its keys into this file, or name it in the config that you train with",
        span=directive.place,
        related=Label(base.directive.place, "loaded as a base here"),
    )


@Kind
def section_over_value(key: str, inherited: Node) -> Problem:
    """A section stands where the base has a list or a single value, and cannot be merged."""
    message = f"{short_key(key)} is a section here, and not in the base"
    related = Label(inherited.place, "in the base")
    return crash(key, message, "write it in the base's form", related=related, basis=Basis.VALUE)


KINDS = (base_not_found, base_of_base, section_over_value)
