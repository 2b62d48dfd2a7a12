"""The one writer: keys and their new values become an edited copy of a config.

Each value is changed as near to its origin as the file allows, so that a variable keeps feeding
its keys. The copy is read again after each attempt, and the next one takes what is still wrong.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lrviz.config import yaml_writer
from lrviz.config.formats import language_of, parse
from lrviz.config.splicing import spliced
from lrviz.config.tree import Document, Node
from lrviz.errors import LrvizError
from lrviz.source import Edit, Source
from lrviz.words import join_words

# One way to find edits. It gets the document, its keys, and the values that are still wrong.
Attempt = Callable[[Document, Node, Mapping[str, Any]], Iterable[Edit]]


def rewritten(
    document: Document,
    changes: Mapping[str, Any],
    tree_of: Callable[[Document], Node],
    attempts: Sequence[Attempt] = (),
) -> Document:
    """A copy in which each dotted key has its value. Nothing is written to disk.

    `tree_of` gives the keys as the trainer sees them, bases merged. A key that must keep its
    value while a variable changes belongs in `changes` too. `attempts` replace the format's own.
    """
    from lrviz.config.python import writer as python_writer

    writer = python_writer if language_of(document.source) == "python" else yaml_writer
    root, faults = tree_of(document), len(document.faults)
    wanted = dict(leaf for key, value in changes.items() for leaf in _leaves(root, key, value))
    for attempt in (*(attempts or writer.ATTEMPTS), writer.additions):
        if not (wrong := _wrong(root, wanted)):
            break
        if edits := list(attempt(document, root, wrong)):
            document = parse(spliced(document.source, edits))
            root = tree_of(document)
    failed = list(_wrong(root, wanted)) or [fault.key for fault in document.faults[faults:]]
    if failed:
        message = f"lrviz cannot write {join_words(failed)} into a copy of {document.source.name}"
        raise LrvizError(message, "edit a copy by hand")
    return document


def relocated(document: Document, path: str) -> Document:
    """The config as it must read at `path`. A YAML file's paths do not count from the file."""
    from lrviz.config.python.writer import rebased

    source = document.source
    moved = spliced(source, rebased(source, path) if language_of(source) == "python" else ())
    return parse(Source(path, moved.text, Path(path).absolute(), moved.encoding))


def _leaves(root: Node, key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A list of the same length is changed item by item, so that its layout stays."""
    old = root.get(key)
    if isinstance(value, list) and isinstance(old, list) and len(value) == len(old):
        for index, item in enumerate(value):
            yield from _leaves(root, f"{key}.{index}", item)
    else:
        yield key, value


def _wrong(root: Node, wanted: Mapping[str, Any]) -> dict[str, Any]:
    found = ((key, root.find(key), value) for key, value in wanted.items())
    return {key: value for key, node, value in found if not (node and same(node.plain(), value))}


def same(found: Any, wanted: Any) -> bool:
    """Equal, but for the last bits that a file's own arithmetic may leave."""
    if isinstance(found, float):
        return isinstance(wanted, float) and math.isclose(found, wanted, rel_tol=1e-12)
    return bool(found == wanted)
