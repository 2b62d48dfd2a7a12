"""The training config, as a script sees it. Its values are inputs, so one trace serves many."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lrviz import config
from lrviz.config import Node
from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.objects import ITEMS, MISSING, List, Section, Table
from lrviz.workspace.tracing.terms import Input, Unknown, choose


class Key(NamedTuple):
    """The name of an input that the config supplies."""

    path: tuple[str, ...]
    asks: str = "value"  # or its "kind", or the "names" in it

    def __str__(self) -> str:
        return ".".join(self.path)


def read_key(root: Node, key: Key) -> Any:
    """Give the value of an input. A trainer's `read_input` calls this for each Key."""
    node: Node | None = root
    for name in key.path:
        node = node.entries.get(name) if node else None
    if key.asks == "kind":
        if node is None:
            return "missing"
        if isinstance(node.value, dict):
            return "section"
        return "list" if isinstance(node.value, list) else "value"
    if node is None:
        return Unknown(f"{key}, which the config does not have", None)
    if key.asks == "names":
        return tuple(node.entries)
    if any(isinstance(value, config.UnknownValue) for value in node.list_leaves()):
        return Unknown(f"the value of {key} in the config", None)
    return node.plain()


def fetch_key(run: Interpreter, section: Section, name: Any) -> None:
    """Put a key of the config into its section, when the script first touches it."""
    if section.path is not None and isinstance(name, str) and name not in section.fetched:
        value = _make_value(run, section, (*section.path, name))
        section.fetched[name] = value
        if value is not MISSING:
            section.entries[name] = value


def fetch_all_keys(run: Interpreter, section: Section) -> None:
    if section.path is not None:
        for name in run.decide(Input(Key(section.path, "names"))):
            fetch_key(run, section, name)


def fetch_items(run: Interpreter, items: List) -> None:
    if items.path is not None:
        names = run.decide(Input(Key(items.path, "names")))
        items.entries[ITEMS] = tuple(_make_value(run, items, (*items.path, n)) for n in names)
        items.path = None


def _make_value(run: Interpreter, parent: Table, path: tuple[str, ...]) -> Any:
    kind = run.decide(Input(Key(path, "kind")))
    if isinstance(kind, Unknown):  # the caller leaves open whether the key is there at all
        return choose(kind, kind.derived(), MISSING, run.place)
    if kind in ("missing", "value"):
        return MISSING if kind == "missing" else Input(Key(path))
    made = Section(path) if kind == "section" else List()
    made.path = path
    # It has been there all along, whichever branch or loop is the first to look.
    made.assumptions = parent.assumptions
    made.born = parent.born
    return made


def find_edits(run: Interpreter, section: Section) -> Iterator[tuple[Key, Any]]:
    """Yield each key of the config that the script has set so far, with its new value."""
    for name in list(section.entries | section.fetched):
        value = run.load(section, name)
        if value is not section.fetched.get(name, MISSING):
            yield Key((*(section.path or ()), str(name))), value
        elif isinstance(value, Section):
            yield from find_edits(run, value)
