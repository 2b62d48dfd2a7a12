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
    asks: str = "value"  # what is asked of the key: its "value", its "kind", or the "names" in it

    def __str__(self) -> str:
        return ".".join(self.path)


def read_key(root: Node, key: Key) -> Any:
    """Give what `key` asks of the config `root`: a value, a kind, or the names inside a key.

    The result is an Unknown if the config cannot tell. A trainer's `read_input` calls this.
    """
    node: Node | None = root
    for name in key.path:
        node = node.entries.get(name) if node else None
    if key.asks == "kind":
        return _name_kind(node)
    if node is None:
        return Unknown(f"{key}, which the config does not have", None)
    if key.asks == "names":
        return tuple(node.entries)
    if any(isinstance(value, config.UnknownValue) for value in node.list_leaves()):
        return Unknown(f"the value of {key} in the config", None)
    return node.plain()


def _name_kind(node: Node | None) -> str:
    """Tell what a key of the config holds. `node` is None if the config lacks the key."""
    if node is None:
        return "missing"
    if isinstance(node.value, dict):
        return "section"
    if isinstance(node.value, list):
        return "list"
    return "value"


def fetch_key(interpreter: Interpreter, section: Section, name: Any) -> None:
    """Put a key of the config into its section, when the script first touches it."""
    if section.path is not None and isinstance(name, str) and name not in section.fetched:
        value = _make_value(interpreter, section, (*section.path, name))
        section.fetched[name] = value
        if value is not MISSING:
            section.entries[name] = value


def fetch_all_keys(interpreter: Interpreter, section: Section) -> None:
    """Put all keys that the config has there into a section, as a loop over it needs them."""
    if section.path is not None:
        for name in interpreter.decide(Input(Key(section.path, "names"))):
            fetch_key(interpreter, section, name)


def fetch_items(interpreter: Interpreter, table: List) -> None:
    """Put the items of a list of the config into it, when the script first looks at them."""
    if table.path is None:
        return
    positions = interpreter.decide(Input(Key(table.path, "names")))
    items = [_make_value(interpreter, table, (*table.path, position)) for position in positions]
    table.entries[ITEMS] = tuple(items)
    table.path = None


def _make_value(interpreter: Interpreter, parent: Table, path: tuple[str, ...]) -> Any:
    """Make what a script sees at a path of the config: an input, a section, a list or MISSING.

    `parent` is the section or the list that will hold it.
    """
    kind = interpreter.decide(Input(Key(path, "kind")))
    if isinstance(kind, Unknown):  # the caller leaves open whether the key is there at all
        return choose(kind, kind.derive(), MISSING, interpreter.place)
    if kind == "missing":
        return MISSING
    if kind == "value":
        return Input(Key(path))
    table = Section(path) if kind == "section" else List()
    table.path = path
    # It has been there all along, whichever branch or loop is the first to look.
    table.assumptions = parent.assumptions
    table.made_at_step = parent.made_at_step
    return table


def find_edits(interpreter: Interpreter, section: Section) -> Iterator[tuple[Key, Any]]:
    """Yield each key of the config that the script has set so far, with its new value."""
    for name in list(section.entries | section.fetched):
        value = interpreter.load(section, name)
        if value is not section.fetched.get(name, MISSING):
            yield Key((*(section.path or ()), str(name))), value
        elif isinstance(value, Section):
            yield from find_edits(interpreter, value)
