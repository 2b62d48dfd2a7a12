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
from lrviz.workspace.memory import remember


class Folders(NamedTuple):
    """The folders from which the path of a base config may count."""

    cfgs: Path | None  # the folder cfgs/ above the config
    workdirs: tuple[Path, ...]  # those that the trainer may run in: never cfgs/ or one inside it
    inside_cfgs: tuple[Path, ...]  # from the config's own folder up to cfgs/


class Base(NamedTuple):
    """One `_BASE_CONFIG_` entry of a config, and the file that it names."""

    key: str  # dotted, ending in _BASE_CONFIG_
    directive: Node
    written: str  # the path; empty if the directive holds none
    workdir: Path | None  # the folder that it was found from
    document: Document | None  # None if it was not found


@remember
def sort_folders(above: tuple[Path, ...]) -> Folders:
    """Sort the folders above a config, nearest first, by whether the trainer may run in them."""
    cfgs = next((folder for folder in above if folder.name == "cfgs"), None)
    inside_cfgs = above[: above.index(cfgs) + 1] if cfgs else ()
    # The trainer copies the config into output/, which does not lie under tools/.
    tools = [folder / "tools" for folder in above if is_checkout(folder)]
    candidates = (*above, *tools, Path.cwd())
    workdirs = tuple(folder for folder in candidates if folder not in inside_cfgs)
    return Folders(cfgs=cfgs, workdirs=workdirs, inside_cfgs=inside_cfgs)


@remember
def _find_file(folders: Folders, written: str) -> tuple[Path | None, str]:
    """Find the first folder from which a written path leads to a file.

    Return that folder and the file's name as it is shown to the user, or (None, "").
    """
    for folder in (*folders.workdirs, *folders.inside_cfgs):
        if os.path.isfile(folder / written):
            real = Path(os.path.realpath(folder / written))
            here = Path.cwd()
            return folder, str(real.relative_to(here) if real.is_relative_to(here) else real)
    return None, ""


def find_bases(root: Node, folders: Folders) -> dict[str, Base]:
    """Find and read the file of each `_BASE_CONFIG_` in a config. Return them by dotted key."""
    bases: dict[str, Base] = {}
    for key, directive in _list_directives(root, ""):
        if len(bases) >= limits.BASE_FILES:
            message = f"the config names more than the limit of {limits.BASE_FILES} base files"
            raise LrvizError(message, span=directive.place)
        written = directive.value if isinstance(directive.value, str) else ""
        workdir, name = _find_file(folders, written)
        document = read_document(name) if workdir else None
        bases[key] = Base(
            key=key, directive=directive, written=written, workdir=workdir, document=document
        )
        size = sum(len(base.document.source.text) for base in bases.values() if base.document)
        if size > limits.CONFIG_BYTES:
            message = f"the base files pass the limit of {limits.CONFIG_BYTES >> 20} MiB together"
            raise LrvizError(message, span=directive.place)
    return bases


def _list_directives(section: Node, prefix: str) -> Iterator[tuple[str, Node]]:
    """Yield the dotted key, after `prefix`, and the node of each `_BASE_CONFIG_` in a section."""
    if BASE in section.value:
        yield prefix + BASE, section.value[BASE]
    for name, node in section.value.items():
        if isinstance(node.value, dict):
            yield from _list_directives(node, f"{prefix}{name}.")


def merge_with_bases(
    section: Node, bases: dict[str, Base], inherited: Node | None = None, prefix: str = ""
) -> tuple[Node, list[Problem]]:
    """Lay a section of a config over its bases. Return the result, and what cannot be merged.

    `inherited` is what the base of an outer section has in this section's place. `prefix` is the
    section's dotted key with a final dot, or "" for the whole config.
    """
    if inherited is None and not any(key.startswith(prefix) for key in bases):
        return section, []
    entries = {}
    problems = []
    if inherited and isinstance(inherited.value, dict):
        entries.update(inherited.value)
    elif inherited and section.value:
        problems.append(section_over_value(prefix.removesuffix("."), inherited))
    base = bases.get(prefix + BASE)
    if base and base.document:
        entries.update(base.document.root.value)
    for name, node in section.value.items():
        if isinstance(node.value, dict):
            node, inner_problems = merge_with_bases(
                node, bases, entries.get(name), f"{prefix}{name}."
            )
            problems += inner_problems
        entries[name] = node
    return Node(entries, section.span, section.key_span), problems


def check_base(base: Base, folders: Folders, root: Node, in_checkout: bool) -> Iterator[Problem]:
    """Report a base that the trainer will not find, and bases of its own, which are not loaded.

    `root` is the merged config. `in_checkout` tells whether it lies in an OpenPCDet checkout.
    """
    if base.workdir not in folders.workdirs:
        yield base_not_found(base, folders.cfgs, in_checkout)
    if not (base.document and BASE in base.document.source.text):
        return
    for key, directive in _list_directives(base.document.root, base.key.removesuffix(BASE)):
        if key == base.key or root.find(key) is directive:  # else the config names its own there
            yield base_of_base(key, directive, base)


@Kind
def base_not_found(base: Base, cfgs: Path | None, in_checkout: bool) -> Problem:
    """`_BASE_CONFIG_` names a file that the trainer will not find.

    The path is relative to the folder that training starts in, normally `tools/`, and not to the
    config. lrviz tries every folder above the config, and the checkout's `tools/`. If the config
    has clearly been copied away from its bases, this is only a note.

    Example:
        _BASE_CONFIG_: cfgs/base/nowhere.yaml
        OPTIMIZATION: {OPTIMIZER: adam_onecycle}
    """
    if not base.written:
        return crash(base.key, f"{BASE} must be the path of one file", "write one path")
    if base.workdir and cfgs:
        correct_path = os.path.relpath(base.workdir / base.written, cfgs.parent)
        message = (
            "this path is relative to the config's folder, "
            "but the trainer looks in the folder that it is started in"
        )
        change = Proposal({base.key: correct_path})
        return crash(base.key, message, f"write {correct_path}", proposal=change, basis=Basis.VALUE)
    folder = os.path.dirname(base.written)
    if in_checkout or (cfgs and folder and os.path.isdir(cfgs.parent / folder)):
        remedy = "the path is relative to the folder that training starts in, normally tools/"
        return crash(base.key, f"there is no {base.written}", remedy, basis=Basis.VALUE)
    return note(base.key, f"{base.written} is not here, and was not checked")


@Kind
def base_of_base(key: str, directive: Node, base: Base) -> Problem:
    """A base file has a `_BASE_CONFIG_` of its own. The trainer does not follow it, at any depth.

    The run silently lacks all the keys of that second file.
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
    """A key is a section here, but a list or a single value in the base. The merge crashes."""
    message = f"{short_key(key)} is a section here, and not in the base"
    related = Label(inherited.place, "in the base")
    return crash(
        key, message, "write it in the same form as in the base", related=related, basis=Basis.VALUE
    )


KINDS = (base_not_found, base_of_base, section_over_value)
