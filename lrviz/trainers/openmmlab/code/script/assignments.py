"""What a script hands to the trainer in the place of a config's key, as a list of assignments."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.trainers.openmmlab.code.training import bears_on
from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.objects import MISSING, Dict, List, Section
from lrviz.workspace.tracing.sections import Key
from lrviz.workspace.tracing.terms import Error, Input, Place, Unknown
from lrviz.workspace.tracing.values import list_items, plain


class Assignment(NamedTuple):
    key: str
    value: Any  # a plain value, a term, or MISSING for a key that is taken out
    place: Place | None


def list_assignments(
    run: Interpreter, key: str, value: Any, place: Place | None, watched: tuple[str, ...]
) -> Iterator[Assignment]:
    """Yield what turns the config's value at `key` into this one. Usually that is nothing."""
    path = tuple(key.split("."))
    value = run.narrow(value)
    if isinstance(value, Dict | List) and value.lost:
        yield Assignment(key, value.lost, value.lost.place)
    elif len(path) > limits.NESTING:
        yield Assignment(key, run.unknown("a value that is nested this deeply"), place)
    elif isinstance(value, Section) and value.path is not None:
        if value.path != path:
            yield Assignment(key, Input(Key(value.path)), place)
        yield from list_edits(run, f"{key}.", value, watched)
    elif isinstance(value, Dict):
        yield Assignment(key, {}, place)
        for name in list(value.entries):
            line = value.set_at.get(name, place)
            yield from list_assignments(run, f"{key}.{name}", run.load(value, name), line, watched)
    elif isinstance(value, List) and value.path is None:
        yield from _list_items(run, key, value, place, watched)
    elif value is MISSING:
        yield Assignment(key, MISSING, place)
    # The rules for configs report a key that the script reads and the config lacks.
    elif not is_missing_key(value, key):
        value = plain(run, value)
        if not (isinstance(value, Input) and value.name == Key(path)):
            yield Assignment(key, value, place)


def list_edits(
    run: Interpreter, prefix: str, section: Section, watched: tuple[str, ...]
) -> Iterator[Assignment]:
    """Yield what the script has done to the watched keys of a part of the config."""
    for name in list(section.entries | section.fetched):
        key = f"{prefix}{name}"
        value = run.load(section, name)
        is_absent = value is MISSING and section.fetched.get(name, MISSING) is MISSING
        if bears_on(key, watched) and not is_absent:
            line = section.set_at.get(name, run.place)
            yield from list_assignments(run, key, value, line, watched)


def is_missing_key(value: Any, key: str = "") -> bool:
    """Tell whether a value comes from reading a key that the config lacks: this one, or any."""
    if not isinstance(value, Error):
        return False
    lacking = value.message.partition("the config has no key ")[2]
    return bool(lacking) and key in ("", lacking)


def _list_items(
    run: Interpreter, key: str, value: List, place: Place | None, watched: tuple[str, ...]
) -> Iterator[Assignment]:
    items = list_items(run, value)
    if isinstance(items, Unknown):
        yield Assignment(key, items, items.place)
        return
    yield Assignment(key, ListLength(len(items)), value.edited_at or place)
    for index, item in enumerate(items):
        yield from list_assignments(run, f"{key}.{index}", item, value.edited_at or place, watched)


class ListLength(NamedTuple):
    """Stands for a list of this many items. Those that are not assigned are the config's own."""

    items: int
