"""What a script hands to the trainer in the place of a config's key, as a list of assignments."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.trainers.openmmlab.code.training import is_related_key
from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.objects import MISSING, Dict, List, Section
from lrviz.workspace.tracing.sections import Key
from lrviz.workspace.tracing.terms import Error, Input, Place, Unknown
from lrviz.workspace.tracing.values import list_items, to_plain


class Assignment(NamedTuple):
    """One change that a script makes to a dotted key of the config."""

    key: str
    value: Any  # a plain value, a term, a ListLength, or MISSING for a key that is taken out
    place: Place | None


def list_assignments(
    interpreter: Interpreter, key: str, value: Any, place: Place | None, watched: tuple[str, ...]
) -> Iterator[Assignment]:
    """Yield the assignments that turn the config's value at `key` into the script's `value`.

    Usually the script passes on the config's own value, and there are none. `place` is the line
    that sets the value. In sections of the config, only the `watched` keys are looked at.
    """
    path = tuple(key.split("."))
    value = interpreter.narrow(value)
    if isinstance(value, Dict | List) and value.lost:
        # Code that lrviz cannot see has had the chance to change it.
        yield Assignment(key, value.lost, value.lost.place)
    elif len(path) > limits.NESTING:
        yield Assignment(key, interpreter.unknown("a value that is nested this deeply"), place)
    elif isinstance(value, Section) and value.path is not None:
        # A section of the config, which may come from another key.
        if value.path != path:
            yield Assignment(key, Input(Key(value.path)), place)
        yield from list_edits(interpreter, f"{key}.", value, watched)
    elif isinstance(value, Dict):
        # A dict that the script has made replaces the whole section.
        yield Assignment(key, {}, place)
        for name in list(value.entries):
            set_at = value.set_at.get(name, place)
            entry = interpreter.load(value, name)
            yield from list_assignments(interpreter, f"{key}.{name}", entry, set_at, watched)
    elif isinstance(value, List) and value.path is None:
        yield from _list_item_assignments(interpreter, key, value, place, watched)
    elif value is MISSING:
        yield Assignment(key, MISSING, place)
    # The rules for configs report a key that the script reads and the config lacks.
    elif not is_missing_key(value, key):
        value = to_plain(interpreter, value)
        is_unchanged = isinstance(value, Input) and value.name == Key(path)
        if not is_unchanged:
            yield Assignment(key, value, place)


def list_edits(
    interpreter: Interpreter, prefix: str, section: Section, watched: tuple[str, ...]
) -> Iterator[Assignment]:
    """Yield the script's assignments to the watched keys in one section of the config.

    `prefix` is the section's dotted key with a dot at its end, or '' for the whole config.
    """
    for name in list(section.entries | section.fetched):
        key = f"{prefix}{name}"
        value = interpreter.load(section, name)
        is_absent = value is MISSING and section.fetched.get(name, MISSING) is MISSING
        if is_related_key(key, watched) and not is_absent:
            set_at = section.set_at.get(name, interpreter.place)
            yield from list_assignments(interpreter, key, value, set_at, watched)


def is_missing_key(value: Any, key: str = "") -> bool:
    """Tell whether a value comes from reading a key that the config lacks: this one, or any."""
    if not isinstance(value, Error):
        return False
    return bool(value.missing_key) and key in ("", value.missing_key)


def _list_item_assignments(
    interpreter: Interpreter, key: str, value: List, place: Place | None, watched: tuple[str, ...]
) -> Iterator[Assignment]:
    """Yield the assignments that put a list at `key`: its length, then each item."""
    items = list_items(interpreter, value)
    if isinstance(items, Unknown):
        yield Assignment(key, items, items.place)
        return
    yield Assignment(key, ListLength(len(items)), value.edited_at or place)
    for index, item in enumerate(items):
        yield from list_assignments(
            interpreter, f"{key}.{index}", item, value.edited_at or place, watched
        )


class ListLength(NamedTuple):
    """Stands for a list of this many items. Those that are not assigned are the config's own."""

    items: int
