"""The tree that either trainer makes of a config, and what a base that was not found may hold."""

import re
from collections.abc import Iterator, Sequence

from lrviz.config import Document, Node, UnknownValue
from lrviz.config.python.variables import find_stale_variables
from lrviz.trainers.common import Launch, Reader, Tree
from lrviz.trainers.openmmlab.rules import consumed_variable
from lrviz.words import join_words, shorten

# By convention these bases hold no schedule, and only those of datasets hold a loader.
_DATASET_BASE = re.compile(r"_base_[/.]datasets[/.]")
_OTHER_BASE = re.compile(r"_base_[/.]models[/.]|default_runtime")
_LOADERS = ("data", "train_dataloader")


def load(document: Document, launch: Launch, sections: Sequence[str]) -> Tree:
    """Apply a launch's overrides to a config, and note whether the config may be incomplete.

    `sections` are the dotted keys that the schedule comes from. A variable that is set again after
    one of them has used it is reported.
    """
    tree = Tree(document, document.root).with_edits(launch)
    root = tree.root
    path = document.source.path
    # The file lies in _base_/, or in a folder directly inside that.
    is_base = path is not None and "_base_" in path.absolute().parts[-3:]
    partial = ""
    if document.missing:
        partial = f"may be in {_describe_missing_bases(document)}"
    elif document.faults and document.bases:
        partial = "may be missing because of the loading error"
    elif is_base or not root.find("model"):
        partial = "this part of a config does not have"
    problems = [
        consumed_variable(root, variable) for variable in find_stale_variables(root, sections)
    ]
    return tree._replace(partial=partial, problems=problems)


def may_be_inherited(keys: Reader, key: str) -> bool:
    """Tell whether a key is absent, but may stand in a base that was not found."""
    document = keys.tree.document
    bases = [base.name for base in document.missing if not _OTHER_BASE.search(base.name)]
    if key.partition(".")[0] not in _LOADERS:
        bases = [name for name in bases if not _DATASET_BASE.search(name)]
    return bool(bases) and not keys.root.find(key) and document.may_inherit(key)


def report_key_in_missing_base(keys: Reader, key: str) -> None:
    """Report that there is no curve, because a needed key may be in a base that was not found."""
    remedy = "copy the bases too, or use the merged config that the trainer saves in work_dir"
    keys.report_unsupported(
        key, f"{key} may be in {_describe_missing_bases(keys.tree.document)}", remedy
    )


def report_missing_bases(keys: Reader, *further: str) -> None:
    """Mark the curve as uncertain if a key that was looked for may be in a missing base.

    Call it when all keys are read. `further` are other keys whose absence has shaped the curve.
    """
    document = keys.tree.document
    if not document.missing or any(problem.blocks and problem.key for problem in keys.problems):
        return
    if absent := [key for key in (*keys.used, *further) if may_be_inherited(keys, key)]:
        names = join_words(dict.fromkeys(key.partition(".")[0] for key in absent))
        message = f"more of {names} may be in {_describe_missing_bases(document)}"
        keys.report_uncertain(absent[0], message)


def _describe_missing_bases(document: Document) -> str:
    first, *others = document.missing
    if others:
        return "the bases that were not found"
    return f"the base that was not found, {shorten(first.name, 120)}"


def list_unread_entries(keys: Reader) -> Iterator[tuple[str, Node]]:
    """Yield the name and node of each top-level entry that no config file uses as a variable.

    Entries whose value is not known are left out.
    """
    for name, node in keys.root.entries.items():
        if name not in keys.tree.document.names_read and not isinstance(node.value, UnknownValue):
            yield name, node
