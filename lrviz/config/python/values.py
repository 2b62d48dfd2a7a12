"""What a config's names hold while it is evaluated, and the bounds on that work."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lrviz import limits
from lrviz.config.tree import Failure, Node, Tuple, UnknownValue, Use
from lrviz.config.typos import make_nesting_error
from lrviz.errors import LrvizError
from lrviz.source import Span
from lrviz.words import shorten

BASE = "_base_"
DELETE = "_delete_"
BASE_PLACEHOLDER = re.compile(r"\{\{_base_\.([\w.]{1,200})\}\}")
_ITEMS_PER_STEP = 30  # going through this many items or characters counts as one step of work
_KIND_NAMES = {
    type(None): "None",
    str: "text",
    bool: "a switch",
    int: "a number",
    float: "a number",
}


class InheritedDict(dict[Any, Node]):
    """A dict that came from a base: its keys are attributes too, and `update` merges deeply."""


class View(list[Node]):
    """A generator, or a dict's keys, values or items: it can be looped over, and little else."""


class KeyText(str):
    """The text of a dict key that is not a string, such as "1" for 1.

    The finished tree has only string keys. A file that inherits the dict sees `key` again.
    """

    def __init__(self, key: object):
        self.key = key


@dataclass(frozen=True)
class Imported(UnknownValue):
    """A module, or a name in one. As the value of a `type` key it stands for its last name."""

    dotted: str


@dataclass(frozen=True)
class UncalledFunction(UnknownValue):
    """A `def` or `lambda`. It is never called, but what a call could change becomes unknown."""

    code: ast.AST


class MaybeAbsent(UnknownValue):
    """The value of a key that may not exist at all."""


OPEN_FILE = UnknownValue("it calls open()")


def make_import(dotted: str) -> Imported:
    """Make the value of an imported module or name, such as "os.path"."""
    return Imported(f"{dotted} is imported, and lrviz imports nothing", dotted)


def make_function(code: ast.AST) -> UncalledFunction:
    """Make the value of a `def` statement or a `lambda` expression."""
    return UncalledFunction("it is a function", code)


class CannotEvaluate(Exception):
    """Only running this code would tell what it does. The argument says why."""


class ConfigCodeError(Exception):
    """Running this code raises an error."""

    def __init__(self, message: str, help: str = "", failure: Failure = Failure.FATAL):
        self.message = message
        self.help = help
        self.failure = failure


def make_step_limit_error(span: Span) -> LrvizError:
    message = f"reading the config takes more than the limit of {limits.PYTHON_STEPS:,} steps"
    return LrvizError(message, "shorten its loops and the values that it repeats", span)


def check_size(items: float) -> None:
    """Raise CannotEvaluate if a list or text of this length is too large to compute."""
    if items > limits.COMPUTED_ITEMS:
        raise CannotEvaluate(
            f"it takes more than the limit of {limits.COMPUTED_ITEMS:,} items to compute"
        )


def check_bits(bits: float) -> None:
    """Raise CannotEvaluate if an integer of this many bits is too large to compute."""
    if bits > limits.COMPUTED_BITS:
        raise CannotEvaluate(f"it takes a number beyond the limit of {limits.COMPUTED_BITS:,} bits")


def check_scalar(value: object) -> None:
    """Raise CannotEvaluate unless the value is None, a float or an integer of bounded size."""
    if isinstance(value, int):
        check_bits(value.bit_length())
    elif not (isinstance(value, float) or value is None):
        raise CannotEvaluate(f"it is a {type(value).__name__} value")


def check_attribute(value: object, name: str) -> None:
    """Raise ConfigCodeError, with a remedy, if the config's `value.name` is an AttributeError."""
    python_value = () if isinstance(value, Tuple) else value  # our Tuple is a list underneath
    if hasattr(python_value, name):
        return
    name = shorten(name)
    if isinstance(value, InheritedDict):
        raise ConfigCodeError(f"the bases have no key '{name}' here", "check its spelling")
    if isinstance(value, dict):
        raise ConfigCodeError(
            f"a dict made in this file has no attribute {name}", f"write ['{name}']"
        )
    if isinstance(value, Tuple) and hasattr(list, name):
        raise ConfigCodeError(
            f"this is a tuple, which has no attribute {name}", "write it as a list"
        )
    remedy = f"name an item first, as in [0].{name}" if isinstance(value, list) else ""
    raise ConfigCodeError(f"this is {describe_kind(value)}, which has no attribute {name}", remedy)


def describe_kind(value: object) -> str:
    """Name a value's type for a message, such as "a dict" or "a number"."""
    return "a dict" if isinstance(value, dict) else _KIND_NAMES.get(type(value), "a list")


class Heap:
    """Reads and copies values, counts the work, and knows which values are no longer certain."""

    def __init__(self, span: Span):
        self.statement = span  # the one being evaluated
        self.steps = 0
        # Lists and dicts that unevaluated code may have changed, with what stands for each now.
        # By identity, since many names can hold one list. Holding it keeps its id from reuse.
        self.tainted: dict[int, tuple[object, UnknownValue]] = {}

    def spend(self, steps: int = 1) -> None:
        """Count steps of work, and raise LrvizError once the config has taken too many."""
        self.steps += steps
        if self.steps > limits.PYTHON_STEPS:
            raise make_step_limit_error(self.statement)

    def current_value(self, node: Node) -> Any:
        """Return the node's value, or an UnknownValue if unevaluated code may have changed it."""
        tainted = self.tainted.get(id(node.value))
        if tainted is None:
            return node.value
        _, unknown = tainted
        return unknown

    def require_known(self, node: Node) -> Any:
        """Return the node's value, or raise CannotEvaluate. Its children may still be unknown."""
        value = self.current_value(node)
        if isinstance(value, UnknownValue):
            raise CannotEvaluate(value.reason)
        if isinstance(value, str | list | dict):  # the caller may go through it, or copy it
            self.spend(len(value) // _ITEMS_PER_STEP)
        return value

    def require_known_keys(self, node: Node) -> Any:
        """Return the node's value. Raise CannotEvaluate if it or its set of keys is unknown."""
        value = self.require_known(node)
        if isinstance(value, dict):
            for child in value.values():
                if isinstance(child.value, MaybeAbsent):
                    raise CannotEvaluate(child.value.reason)
        return value

    def to_plain(self, node: Node) -> Any:
        """Convert a node to plain Python data. Raise CannotEvaluate if any part is unknown."""
        size = 0

        def convert(node: Node, depth: int) -> Any:
            nonlocal size
            value = self.require_known(node)
            size += 1
            if isinstance(value, str):
                size += len(value)
            self.spend()
            check_size(size)
            if depth > limits.NESTING:
                raise make_nesting_error(node.span)
            if isinstance(value, dict):
                return {key: convert(child, depth + 1) for key, child in value.items()}
            if isinstance(value, list):
                items = [convert(item, depth + 1) for item in value]
                return tuple(items) if isinstance(value, Tuple) else items
            return value

        return convert(node, 0)

    def to_node(self, value: Any, span: Span, made_from: Sequence[Use] = ()) -> Node:
        """Convert computed Python data to nodes that all stand at `span`, within the size limits.

        `made_from` lists the reads of variables that went into it. Each scalar records them.
        """
        self.spend()
        if isinstance(value, dict):
            entries = {key: self.to_node(child, span, made_from) for key, child in value.items()}
            return Node(entries, span)
        if isinstance(value, list | tuple | range):
            check_size(len(value[: limits.COMPUTED_ITEMS + 1]))  # len() of a huge range overflows
            items = [self.to_node(item, span, made_from) for item in value]
            return Node(items if isinstance(value, list) else Tuple(items), span)
        if isinstance(value, str):
            check_size(len(value))
            self.spend(len(value) // _ITEMS_PER_STEP)
        else:
            check_scalar(value)
        return Node(value, span, made_from=made_from)

    def list_items(self, node: Node) -> list[Node]:
        """List what a loop over the value yields: its items, its keys or its characters."""
        value = self.require_known_keys(node)
        if not isinstance(value, list | dict | str):
            raise ConfigCodeError(f"this is {describe_kind(value)}, but a list of values is needed")
        self.spend(len(value))
        if isinstance(value, list):
            return list(value)
        return [Node(item, node.span) for item in value]

    def to_key(self, node: Node) -> Any:
        """Return the node's value for use as a dict key or a list index. Only a scalar will do."""
        key = self.require_known(node)
        if type(key) is list or isinstance(key, dict):
            raise ConfigCodeError(f"{describe_kind(key)} cannot be a key or an index")
        if isinstance(key, list):  # a tuple or a view, which Python may accept
            raise CannotEvaluate("it has a key that is not text or a number")
        return key

    def copy(self, node: Node, *, as_inherited: bool = False, depth: int = 0) -> Node:
        """Make a deep copy of a node.

        With `as_inherited`, copy it as a base's dict stores a value: plain dicts become
        InheritedDicts, and those that already are stay shared.
        """
        value = self.current_value(node)
        self.spend()
        if depth > limits.NESTING:
            raise make_nesting_error(node.span)
        if isinstance(value, list):
            items = [self.copy(item, as_inherited=as_inherited, depth=depth + 1) for item in value]
            value = type(value)(items)
        elif isinstance(value, dict) and not (as_inherited and isinstance(value, InheritedDict)):
            entries = InheritedDict() if as_inherited else type(value)()
            for key, child in value.items():
                copied = self.copy(child, as_inherited=as_inherited, depth=depth + 1)
                entries[_restore_key(key)] = copied
            value = entries
        return Node(value, node.span, node.key_span, node.made_from)

    def store(self, entries: dict[Any, Node], key: Any, node: Node) -> None:
        """Set `entries[key]`. A dict from a base stores a copy, as the trainer's does."""
        if isinstance(entries, InheritedDict):
            node = self.copy(node, as_inherited=True)
        entries[key] = node


def _restore_key(key: object) -> object:
    """Return a dict key as the config wrote it, before the finished tree made it a string."""
    return key.key if isinstance(key, KeyText) else key


def with_key_span(node: Node, key_span: Span | None) -> Node:
    """Copy a node, with the place of the name or key that it is now stored under."""
    return Node(node.value, node.span, key_span, node.made_from)


def is_key(node: Node) -> bool:
    """Tell whether a top-level name with this value is sure to become a key of the config.

    The trainer's loader drops modules and functions.
    """
    return not isinstance(node.value, Imported | UncalledFunction | MaybeAbsent)


def is_placeholder(node: Node) -> bool:
    """Tell whether the value is the text `{{_base_.x}}`, which the loader fills in afterwards."""
    return isinstance(node.value, str) and BASE_PLACEHOLDER.fullmatch(node.value) is not None
