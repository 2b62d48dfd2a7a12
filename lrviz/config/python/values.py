"""What a config's names hold while it is evaluated, and the bounds on that work."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lrviz import limits
from lrviz.config.tree import Failure, Node, Tuple, UnknownValue, Use
from lrviz.config.typos import too_deep
from lrviz.errors import LrvizError
from lrviz.source import Span
from lrviz.words import shorten

BASE = "_base_"
DELETE = "_delete_"
BASE_PLACEHOLDER = re.compile(r"\{\{_base_\.([\w.]{1,200})\}\}")
_ITEMS_A_STEP = 30
_KINDS = {type(None): "None", str: "text", bool: "a switch", int: "a number", float: "a number"}


class InheritedDict(dict[Any, Node]):
    """A dict that came from a base: its keys are attributes too, and `update` merges deeply."""


class View(list[Node]):
    """A generator, or a dict's keys, values or items: it can be looped over, and little else."""


class KeyText(str):
    """A key that is no text, as the tree spells it. A file that inherits it sees `key` again."""

    def __init__(self, key: object):
        self.key = key


@dataclass(frozen=True)
class Imported(UnknownValue):
    """A module or a name in one. As a `type` it stands for its last name."""

    dotted: str


@dataclass(frozen=True)
class UncalledFunction(UnknownValue):
    """A `def` or `lambda`. It is never called, but what a call could change is given up."""

    code: ast.AST


class Unsure(UnknownValue):
    """Stands at a key that may not be there at all."""


OPENED = UnknownValue("it calls open()")


def imported(dotted: str) -> Imported:
    return Imported(f"{dotted} is imported, and lrviz imports nothing", dotted)


def function(code: ast.AST) -> UncalledFunction:
    return UncalledFunction("it is a function", code)


class Opaque(Exception):
    """Only running this code would tell what it does. The argument says why."""


class ConfigCodeError(Exception):
    """Running this code raises an error."""

    def __init__(self, message: str, help: str = "", failure: Failure = Failure.FATAL):
        self.message, self.help, self.failure = message, help, failure


def too_much_work(span: Span) -> LrvizError:
    message = f"reading the config takes more than the limit of {limits.PYTHON_STEPS:,} steps"
    return LrvizError(message, "shorten its loops and the values that it repeats", span)


def check_size(items: float) -> None:
    if items > limits.COMPUTED_ITEMS:
        raise Opaque(f"it takes more than the limit of {limits.COMPUTED_ITEMS:,} items to compute")


def check_bits(bits: float) -> None:
    if bits > limits.COMPUTED_BITS:
        raise Opaque(f"it takes a number beyond the limit of {limits.COMPUTED_BITS:,} bits")


def check_scalar(value: object) -> None:
    if isinstance(value, int):
        check_bits(value.bit_length())
    elif not (isinstance(value, float) or value is None):
        raise Opaque(f"it is a {type(value).__name__} value")


def check_attribute(value: object, name: str) -> None:
    if hasattr(() if isinstance(value, Tuple) else value, name):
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
    raise ConfigCodeError(f"this is {kind_of(value)}, which has no attribute {name}", remedy)


def kind_of(value: object) -> str:
    return "a dict" if isinstance(value, dict) else _KINDS.get(type(value), "a list")


class Heap:
    """Reads and copies values, counts the work, and knows which values are no longer certain."""

    def __init__(self, span: Span):
        self.statement = span
        self.steps = 0
        # By identity, since many names can hold one list. Holding it keeps its id from reuse.
        self.spoiled: dict[int, tuple[object, UnknownValue]] = {}

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > limits.PYTHON_STEPS:
            raise too_much_work(self.statement)

    def value(self, node: Node) -> Any:
        spoiled = self.spoiled.get(id(node.value))
        return spoiled[1] if spoiled else node.value

    def known(self, node: Node) -> Any:
        value = self.value(node)
        if isinstance(value, UnknownValue):
            raise Opaque(value.reason)
        if isinstance(value, str | list | dict):  # whoever asks may go through it, or copy it
            self.spend(len(value) // _ITEMS_A_STEP)
        return value

    def counted(self, node: Node) -> Any:
        """The value, where it matters which keys it has."""
        value = self.known(node)
        for child in value.values() if isinstance(value, dict) else ():
            if isinstance(child.value, Unsure):
                raise Opaque(child.value.reason)
        return value

    def plain(self, node: Node) -> Any:
        """The value as Python would hold it."""
        size = 0

        def convert(node: Node, depth: int) -> Any:
            nonlocal size
            value = self.known(node)
            size += 1 + len(value) if isinstance(value, str) else 1
            self.spend()
            check_size(size)
            if depth > limits.NESTING:
                raise too_deep(node.span)
            if isinstance(value, dict):
                return {key: convert(child, depth + 1) for key, child in value.items()}
            if isinstance(value, list):
                items = [convert(item, depth + 1) for item in value]
                return tuple(items) if isinstance(value, Tuple) else items
            return value

        return convert(node, 0)

    def located(self, value: Any, span: Span, made_from: Sequence[Use] = ()) -> Node:
        """The reverse of `plain`, for a computed value."""
        self.spend()
        if isinstance(value, dict):
            return Node({k: self.located(v, span, made_from) for k, v in value.items()}, span)
        if isinstance(value, list | tuple | range):
            check_size(len(value[: limits.COMPUTED_ITEMS + 1]))
            items = [self.located(item, span, made_from) for item in value]
            return Node(items if isinstance(value, list) else Tuple(items), span)
        if isinstance(value, str):
            check_size(len(value))
            self.spend(len(value) // _ITEMS_A_STEP)
        else:
            check_scalar(value)
        return Node(value, span, None, made_from)

    def items(self, node: Node) -> list[Node]:
        """What a loop over the value goes through."""
        value = self.counted(node)
        if not isinstance(value, list | dict | str):
            raise ConfigCodeError(f"this is {kind_of(value)}, where a list of values is due")
        self.spend(len(value))
        return list(value) if isinstance(value, list) else [Node(key, node.span) for key in value]

    def key(self, node: Node) -> Any:
        key = self.known(node)
        if type(key) is list or isinstance(key, dict):
            raise ConfigCodeError(f"{kind_of(key)} cannot be a key or an index")
        if isinstance(key, list):
            raise Opaque("it has a key that is not text or a number")
        return key

    def copy(self, node: Node, *, adopt: bool = False, depth: int = 0) -> Node:
        """A deep copy. `adopt` makes it as a Section stores a value: dicts become Sections."""
        value = self.value(node)
        self.spend()
        if depth > limits.NESTING:
            raise too_deep(node.span)
        if isinstance(value, list):
            value = type(value)(self.copy(item, adopt=adopt, depth=depth + 1) for item in value)
        elif isinstance(value, dict) and not (adopt and isinstance(value, InheritedDict)):
            value = (InheritedDict if adopt else type(value))(
                (_as_written(key), self.copy(child, adopt=adopt, depth=depth + 1))
                for key, child in value.items()
            )
        return Node(value, node.span, node.key_span, node.made_from)

    def store(self, entries: dict[Any, Node], key: Any, node: Node) -> None:
        entries[key] = self.copy(node, adopt=True) if isinstance(entries, InheritedDict) else node


def _as_written(key: object) -> object:
    return key.key if isinstance(key, KeyText) else key


def keyed(node: Node, key_span: Span | None) -> Node:
    return Node(node.value, node.span, key_span, node.made_from)


def is_key(node: Node) -> bool:
    """Whether a name is sure to become a key. The loader drops modules and functions."""
    return not isinstance(node.value, Imported | UncalledFunction | Unsure)


def is_placeholder(node: Node) -> bool:
    return isinstance(node.value, str) and BASE_PLACEHOLDER.fullmatch(node.value) is not None
