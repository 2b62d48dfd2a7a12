"""The located tree that every config format is read into."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from lrviz.source import Source, Span

_MOST_INDEX_DIGITS = 9  # int() is slow on a huge number, or refuses it


@dataclass(frozen=True)
class UnknownValue:
    """A value that only running the file would give."""

    reason: str


class Tuple(list["Node"]):
    """Items written as a Python tuple, which some trainers tell from a list."""


class Use(NamedTuple):
    """One reading of a config's variable."""

    variable: str
    held: Node  # the variable's value at that time
    span: Span


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """A value and where it stands. Trees share nodes, so a finished one is never edited."""

    value: Any  # dict[str, Node], list[Node], a scalar or an UnknownValue
    span: Span  # of the value
    key_span: Span | None = None
    made_from: Sequence[Use] = ()  # the variables that went into the value

    def __repr__(self) -> str:
        return f"Node({self.plain()!r})"

    @property
    def entries(self) -> Mapping[str, Node]:
        """The children by name; list items go by their index."""
        if isinstance(self.value, list):
            return {str(index): item for index, item in enumerate(self.value)}
        return self.value if isinstance(self.value, dict) else {}

    @property
    def place(self) -> Span:
        """Where a message should point: at `key: value` if that is one line, else at the key."""
        key = self.key_span
        value = self.span
        if key is None:
            return value
        value_follows_key = key.source is value.source and key.end <= value.start
        if value_follows_key and key.source.text.find("\n", key.end, value.end) < 0:
            return Span(key.source, key.start, value.end)
        return key

    def find(self, key: str) -> Node | None:
        """Return the node at a dotted key such as "a.b.0", or None if there is none."""
        node = self
        for name in key.split("."):
            value = node.value
            if isinstance(value, dict):
                if name not in value:
                    return None
                node = value[name]
            elif isinstance(value, list) and _is_index(name, len(value)):
                node = value[int(name)]
            else:
                return None
        return node

    def get(self, key: str, default: Any = None) -> Any:
        """Return the plain value at a dotted key, or `default` if there is none."""
        node = self.find(key)
        return default if node is None else node.plain()

    def plain(self) -> Any:
        """Return the value as ordinary dicts, lists and scalars, without their places."""
        if isinstance(self.value, dict):
            return {name: child.plain() for name, child in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def list_leaves(self) -> list[Any]:
        """List the values at or below this node that are neither a section nor a list."""
        leaves = []
        pending = [self]
        while pending:
            value = pending.pop().value
            if isinstance(value, dict):
                pending += value.values()
            elif isinstance(value, list):
                pending += value
            else:
                leaves.append(value)
        return leaves

    def walk(self, prefix: str = "") -> Iterator[tuple[str, Node]]:
        """Yield every node below this one, parents first, with `prefix` plus its dotted key."""
        for name, child in self.entries.items():
            yield prefix + name, child
            if isinstance(child.value, dict | list):
                yield from child.walk(f"{prefix}{name}.")


def _is_index(name: str, length: int) -> bool:
    """Tell whether a name is an index into a list of this length, in plain digits."""
    if not name.isdecimal() or len(name) > _MOST_INDEX_DIGITS:
        return False
    return int(name) < length and name == str(int(name))


def locate_value(value: Any, span: Span) -> Node:
    """Make a tree of plain values that all stand at one place, such as an option or a log line."""
    if isinstance(value, Mapping):
        value = {str(name): locate_value(child, span) for name, child in value.items()}
    elif isinstance(value, list | tuple):
        value = [locate_value(item, span) for item in value]
    return Node(value, span, span)


class Quirk(Enum):
    """Something in a file that lrviz reads past and a trainer may not: (what it is, remedy)."""

    UTF16 = ("UTF-16 or UTF-32 text", "save the file as UTF-8")
    NOT_UTF8 = ("bytes that are not UTF-8, such as GBK text", "save the file as UTF-8")
    CONTROL = ("a control character", "delete it")
    TAB = ("a tab", "replace it with spaces")
    QUESTION_MARK = ("a '?' in an unquoted value between brackets", "quote the value")
    PYTHON_TAG = ("a !!python tag", "delete the tag")
    OTHER_TAG = ("an unknown YAML tag", "delete the tag")
    BAD_SCALAR = ("a value that YAML cannot convert, such as an impossible date", "quote it")
    EMPTY_DOCUMENT = ("a closing '---', which starts a second document", "delete the line")
    BOM = ("a byte order mark", "save the file as UTF-8 without a BOM")
    LIVE_BASE = ("_base_.x outside double braces", "write {{_base_.x}}, or repeat the value")
    READ_BASE = ("a read_base() block", "list the bases in _base_")
    PACKAGE_BASE = ("a base written as package::path", "give the path of the file")
    ENVIRONMENT = ("a {{'$NAME:default'}} placeholder", "write the value, or use os.getenv")
    BARE_ENVIRONMENT = ("a {{$NAME:default}} without quotes", "write {{'$NAME:default'}}")
    COMPUTED_BASE = ("a variable in _base_, which is read first", "write each path in full")
    TUPLE_OF_BASES = ("a tuple or a set as its _base_", "write a list: _base_ = [...]")
    JOINED_BASES = ("two bases with no comma between them", "add the ','")
    BASE_SUFFIX = ("a base whose name does not end in .py", "give the whole name of the file")
    BASE_PACKAGE = (
        "a base in a package that MMEngine does not list",
        "write mmdet::folder/file.py",
    )
    MIXED_BASES = ("both _base_ and read_base(), with its bases", "use only one of the two")
    READ_BASE_BODY = ("a wrong use of read_base()", "use one block of 'from .base import *' lines")
    RELATIVE_IMPORT = ("a relative import beside _base_", "list that file in _base_")
    LAZY_RELATIVE_IMPORT = ("a relative import", "list that file in _base_")
    ENV_VARIABLES = ("a key named env_variables, which MMEngine keeps for itself", "rename it")
    FILE_NAME = ("__file__, which is not set in a config", "write '{{fileDirname}}' for its folder")
    VIEW = ("a generator or a dict's keys(), values() or items() as a value", "put it in list(…)")
    UNCOPYABLE = ("a file, a generator or a dict's keys() as a value", "use list(…), or del it")
    RESERVED_KEY = ("a key that the config object keeps for itself", "rename it")
    WITH = ("a 'with' statement other than read_base()", "write it without 'with'")
    OPEN_FILE = ("a name that is left holding a file", "add 'del NAME' once the file is read")
    IMPORT_ABOVE_BASE = ("a third-party import above _base_", "move the import below _base_")
    LAZY_BASE = ("a third-party import in a base", "put _base_ = [] above the import")
    LAZY_CALL = ("a computation with a lazy import, which is only a name", "write the value out")
    LAZY_IMPORT = ("a * or a second module in a lazy import", "import each name on its own line")
    LAZY_PLACEHOLDER = ("a {{…}} placeholder beside lazy imports", "write the value out")


class Duplicate(NamedTuple):
    """A key that one file sets twice."""

    key: str
    earlier: Node
    later: Node


class Alias(NamedTuple):
    """A YAML `*name`, and the place of the `&name` that it repeats."""

    span: Span
    anchor: Span


class Failure(Enum):
    """How the loading of a config goes wrong."""

    FATAL = auto()
    UNDEFINED = auto()  # fatal too, unless the file is an excerpt and the name stands outside it
    GARBLED = auto()  # the file loads, and the key holds a placeholder's text for its value


class LoadFault(NamedTuple):
    """Something that goes wrong when the trainer runs a config. lrviz reads on."""

    failure: Failure
    key: str
    span: Span
    message: str
    help: str = ""
    inherited: Span | None = None  # the value in a base that it clashes with


class MissingBase(NamedTuple):
    """A base that lrviz could not read, and that may therefore hold any key."""

    name: str
    span: Span
    reason: str  # completes "the base NAME …"


class Document(NamedTuple):
    """A config as read, before any trainer has looked at it."""

    source: Source
    root: Node
    quirks: Sequence[tuple[Quirk, Span]] = ()
    duplicates: Sequence[Duplicate] = ()
    bases: Sequence[Source] = ()  # files that the format itself merged into `root`
    faults: Sequence[LoadFault] = ()
    missing: Sequence[MissingBase] = ()
    settled: Collection[str] = ()  # sections to which no missing base can add
    names_read: Collection[str] = ()  # top-level keys that some file uses as a variable
    aliases: Sequence[Alias] = ()

    def alias_into(self, node: Node) -> Span | None:
        """Find an alias that stands outside an entry, and whose anchor stands inside it."""
        if node.key_span is None or node.key_span.source is not self.source:
            return None
        entry = range(node.key_span.start, node.span.end)
        for alias in self.aliases:
            if alias.anchor.start in entry and alias.span.start not in entry:
                return alias.span
        return None

    def may_inherit(self, key: str) -> bool:
        """Tell whether a missing base could supply a dotted key or, for a section, more in it."""
        node = self.root
        path = ""
        for name in key.split("."):
            path += name
            child = node.entries.get(name)
            if path in self.settled or (child and not isinstance(child.value, dict)):
                return False
            node = child or Node(None, node.span)
            path += "."
        return bool(self.missing)
