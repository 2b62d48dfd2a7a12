"""The one writer: keys and their new values become an edited copy of a config.

Each value is changed as near to its origin as the file allows, so that a variable keeps feeding
its keys. The copy is read again after each attempt, and the next one takes what is still wrong.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lrviz.config import yaml_writer
from lrviz.config.formats import detect_language, parse
from lrviz.config.splicing import splice_edits
from lrviz.config.tree import Document, Node
from lrviz.errors import LrvizError
from lrviz.source import Edit, Source
from lrviz.words import join_words

# One way to find edits. It gets the document, its keys, and the values that are still wrong.
Attempt = Callable[[Document, Node, Mapping[str, Any]], Iterable[Edit]]


def rewrite_config(
    document: Document,
    changes: Mapping[str, Any],
    tree_of: Callable[[Document], Node],
    attempts: Sequence[Attempt] = (),
) -> Document:
    """Return a copy of the config in which each dotted key of `changes` has its value.

    Nothing is written to disk. Raise LrvizError if the text cannot be edited to that effect.
    `tree_of` gives the keys as the trainer sees them, bases merged. A key that must keep its
    value while a variable changes belongs in `changes` too. `attempts` replace the format's own.
    """
    from lrviz.config.python import writer as python_writer

    writer = python_writer if detect_language(document.source) == "python" else yaml_writer
    root = tree_of(document)
    old_fault_count = len(document.faults)
    wanted: dict[str, Any] = {}
    for key, value in changes.items():
        wanted.update(_split_change(root, key, value))
    for attempt in (*(attempts or writer.ATTEMPTS), writer.add_missing_keys):
        wrong = _find_wrong_values(root, wanted)
        if not wrong:
            break
        if edits := list(attempt(document, root, wrong)):
            document = parse(splice_edits(document.source, edits))
            root = tree_of(document)
    failed_keys = list(_find_wrong_values(root, wanted))
    if not failed_keys:
        failed_keys = [fault.key for fault in document.faults[old_fault_count:]]
    if failed_keys:
        message = (
            f"lrviz cannot write {join_words(failed_keys)} into a copy of {document.source.name}"
        )
        raise LrvizError(message, "edit a copy by hand")
    return document


def relocate_config(document: Document, path: str) -> Document:
    """Return the config as it must read at `path`, with the paths of its bases adjusted.

    A YAML file's text stays, since its paths do not count from the file.
    """
    from lrviz.config.python.writer import rebase_paths

    source = document.source
    edits = rebase_paths(source, path) if detect_language(source) == "python" else ()
    moved = splice_edits(source, edits)
    return parse(Source(path, moved.text, Path(path).absolute(), moved.encoding))


def _split_change(root: Node, key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a dotted key with its new value, or each item's if a list keeps its length.

    Changing a list item by item keeps its layout.
    """
    old = root.get(key)
    if isinstance(value, list) and isinstance(old, list) and len(value) == len(old):
        for index, item in enumerate(value):
            yield from _split_change(root, f"{key}.{index}", item)
    else:
        yield key, value


def _find_wrong_values(root: Node, wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Return the dotted keys and values of `wanted` that the tree does not have yet."""
    wrong = {}
    for key, value in wanted.items():
        node = root.find(key)
        if node is None or not are_equal_values(node.plain(), value):
            wrong[key] = value
    return wrong


def are_equal_values(actual: Any, wanted: Any) -> bool:
    """Tell whether two values are equal, but for a rounding error in a float."""
    if isinstance(actual, float):
        return isinstance(wanted, float) and math.isclose(actual, wanted, rel_tol=1e-12)
    return bool(actual == wanted)
