"""The tree that either trainer makes of a config, and what a base that was not found may hold."""

import re
from collections.abc import Iterator, Sequence

from lrviz.config import Document, Node, UnknownValue
from lrviz.config.python.variables import stale_variables
from lrviz.trainers.common import Launch, Reader, Tree
from lrviz.trainers.openmmlab.rules import consumed_variable
from lrviz.words import join_words, shorten

# By convention these bases hold no schedule, and only those of datasets hold a loader.
_DATASET_BASE = re.compile(r"_base_[/.]datasets[/.]")
_OTHER_BASE = re.compile(r"_base_[/.]models[/.]|default_runtime")
_LOADERS = ("data", "train_dataloader")


def load(document: Document, launch: Launch, sections: Sequence[str]) -> Tree:
    """`sections` are the dotted keys that the schedule comes from."""
    tree = Tree(document, document.root).with_edits(launch)
    root = tree.root
    path = document.source.path
    partial = ""
    if document.missing:
        partial = f"may be in {_lost_bases(document)}"
    elif document.faults and document.bases:
        partial = "may be lost to the error in loading"
    elif not root.find("model") or (path and "_base_" in path.absolute().parts[-3:]):
        partial = "this part of a config does not have"
    stale = [consumed_variable(root, each) for each in stale_variables(root, sections)]
    return tree._replace(partial=partial, problems=stale)


def may_be_inherited(keys: Reader, key: str) -> bool:
    """Whether an absent key may stand in a base that was not found."""
    document = keys.tree.document
    bases = [base.name for base in document.missing if not _OTHER_BASE.search(base.name)]
    if key.partition(".")[0] not in _LOADERS:
        bases = [name for name in bases if not _DATASET_BASE.search(name)]
    return bool(bases) and not keys.root.find(key) and document.may_inherit(key)


def decline_missing_base(keys: Reader, key: str) -> None:
    remedy = "copy the bases too, or use the merged config that the trainer saves in work_dir"
    keys.report_unsupported(key, f"{key} may be in {_lost_bases(keys.tree.document)}", remedy)


def report_missing_bases(keys: Reader, *further: str) -> None:
    """Call when all is read. `further` are keys whose absence counted too."""
    document = keys.tree.document
    if not document.missing or any(each.blocks and each.key for each in keys.problems):
        return
    if absent := [key for key in (*keys.used, *further) if may_be_inherited(keys, key)]:
        names = join_words(dict.fromkeys(key.partition(".")[0] for key in absent))
        keys.report_uncertain(absent[0], f"more of {names} may be in {_lost_bases(document)}")


def _lost_bases(document: Document) -> str:
    first, *others = document.missing
    if others:
        return "the bases that were not found"
    return f"the base that was not found, {shorten(first.name, 120)}"


def unread_names(keys: Reader) -> Iterator[tuple[str, Node]]:
    """The top-level entries, less those that a file reads: these are variables."""
    for name, node in keys.root.entries.items():
        if name not in keys.tree.document.names_read and not isinstance(node.value, UnknownValue):
            yield name, node
