"""The names that one file can see: its own, and through `_base_` those that it inherits."""

import ast
import builtins
from collections.abc import Callable, Sequence
from typing import Any

from lrviz.config.python.dialects import is_third_party
from lrviz.config.python.operators import CONSTANTS, NUMPY_PI
from lrviz.config.python.program import FROM_ENVIRONMENT, Program
from lrviz.config.python.values import (
    BASE,
    BASE_PLACEHOLDER,
    ConfigCodeError,
    Heap,
    Imported,
    InheritedDict,
    Opaque,
    UncalledFunction,
    check_attribute,
    imported,
    is_placeholder,
)
from lrviz.config.tree import Failure, LoadFault, MissingBase, Node, Quirk, Tuple, UnknownValue, Use
from lrviz.source import Span
from lrviz.words import quote_value, shorten

# Dotted keys that start at a variable, and the values that they have whatever the file assigns.
Overrides = tuple[tuple[str, Node], ...]

_MEANT = {"true": "True", "false": "False", "none": "None", "null": "None"}


class Scope:
    def __init__(self, program: Program, edits: Overrides, is_lazy: bool):
        self.program = program
        self.edits = edits
        self.is_lazy = is_lazy  # to MMEngine
        self.heap = Heap(Span(program.source, 0, 0))
        self.names: dict[str, Node] = {}
        self.locals: dict[str, Node] = {}  # of the comprehensions being evaluated
        self.names_read: set[str] = set()
        self.inherited: dict[str, Node] = {}  # the keys of the files in `_base_`
        self.base_copy: Node | None = None  # of those, once the file has used `_base_`
        self.missing: list[MissingBase] = []
        self.gaps = ""  # why there may be names that lrviz has not seen
        self.faults: dict[Span, LoadFault] = {}
        self.path: list[str] = []  # the key whose value is being evaluated
        self.uses: list[Use] = []  # of variables, by the statement being evaluated
        self.depth = 0  # of the expression being evaluated
        self.quirks: dict[Quirk, Span] = {}

    @property
    def base(self) -> Node:
        if self.base_copy is None:
            # The loader drops a base's functions.
            kept = {
                k: n for k, n in self.inherited.items() if not isinstance(n.value, UncalledFunction)
            }
            whole = Node(kept, Span(self.program.source, 0, 0))
            self.base_copy = self.heap.copy(whole, adopt=True)
        return self.base_copy

    @property
    def unread(self) -> str:
        return f"it may depend on {shorten(self.missing[0].name)}, which is not read"

    def fault(self, crash: ConfigCodeError, span: Span, inherited: Span | None = None) -> None:
        if span not in self.faults:
            self.heap.spend(len(self.path))
            key = ".".join(shorten(name) for name in self.path)
            fault = LoadFault(crash.failure, key, span, crash.message, crash.help, inherited)
            self.faults[span] = fault

    def variable(self, name: str, span: Span) -> Node:
        if name in self.locals:
            return self.locals[name]
        if name == BASE:
            self.quirks.setdefault(Quirk.LIVE_BASE, span)
            return self.base
        if name not in self.names:
            return self.undefined(name, span)
        for key, value in self.edits:
            if key.partition(".")[0] == name:
                self._edit(key, value)
        node = self.names[name]
        self.names_read.add(name)
        if not isinstance(node.value, UnknownValue):
            self.uses.append(Use(name, node, span))
        return node

    def _edit(self, key: str, new: Node) -> None:
        """In place, since other names may hold the same dict or list."""
        section, _, name = key.rpartition(".")
        names = Node(self.names, new.span)
        owner = names.find(section) if section else names
        if owner is None:
            return
        old, new = owner.entries.get(name), self.heap.copy(new)
        if old and isinstance(old.value, Tuple) and isinstance(new.value, list):
            new.value = Tuple(new.value)  # an option cannot tell them apart
        if isinstance(owner.value, dict):
            self.heap.store(owner.value, name, new)
        elif old:
            owner.value[int(name)] = new

    def uses_since(self, first: int) -> Sequence[Use]:
        self.heap.spend((len(self.uses) - first) // 10)
        return tuple({use.variable: use for use in self.uses[first:]}.values())

    def undefined(self, name: str, span: Span) -> Node:
        """What a name stands for that the file has not set."""
        if name == FROM_ENVIRONMENT:
            return Node(UnknownValue("it comes from the trainer's environment"), span)
        if name == "__file__" and not self.is_lazy:
            self.quirks.setdefault(Quirk.FILE_NAME, span)
        shown = shorten(name)
        if hasattr(builtins, name) or name.startswith("__"):
            return Node(imported(f"builtins.{shown}"), span)
        if self.gaps:
            return Node(UnknownValue(self.gaps), span)
        if name in self.inherited:
            crash = ConfigCodeError(
                f"{shown} is set in a base, whose names this file cannot see",
                f"set {shown} in this file too, or take the base's with {BASE}.{shown}",
            )
            self.fault(crash, span, self.inherited[name].place)
            return self.base_value(name, span)
        if literal := _MEANT.get(shown.lower()):
            self.fault(ConfigCodeError(f"{name} is not a Python value", f"write {literal}"), span)
            return Node(ast.literal_eval(literal), span)
        remedy = "set it above this line or, if it is text, quote it"
        raise ConfigCodeError(f"{shown} is not defined", remedy, Failure.UNDEFINED)

    def attribute(self, owner: Node, name: str, span: Span) -> Node:
        if isinstance(owner.value, Imported):
            return self.import_of(f"{owner.value.dotted}.{name}", span)
        return self.entry(self.section(owner, name), name, span)

    def import_of(self, dotted: str, span: Span) -> Node:
        return Node(CONSTANTS.get(dotted) or imported(dotted[-200:]), span)

    def need_values(self, span: Span, *operands: Node) -> None:
        """In a lazy config, what comes from a third party is only a name."""
        for value in (node.value for node in operands) if self.is_lazy else ():
            if value is NUMPY_PI or (isinstance(value, Imported) and is_third_party(value.dotted)):
                self.quirks.setdefault(Quirk.LAZY_CALL, span)

    def section(self, owner: Node, name: str) -> InheritedDict:
        """The value before `.name`."""
        value = self.heap.known(self.filled(owner))
        if isinstance(value, InheritedDict):
            return value
        check_attribute(value, name)
        raise Opaque(f"it uses .{shorten(name)}")

    def entry(self, entries: dict[Any, Node], key: Any, span: Span) -> Node:
        if self.base_copy and entries is self.base_copy.value:
            self.names_read.add(key)
        if key in entries:
            return entries[key]
        if not isinstance(entries, InheritedDict):
            raise ConfigCodeError(f"there is no key {quote_value(key)} here")
        if self.missing:
            return Node(UnknownValue(self.unread), span)
        if hasattr(dict, str(key)):
            raise Opaque(f"it uses .{key}")
        raise ConfigCodeError(
            f"the bases have no key {quote_value(key)} here", "check its spelling"
        )

    def base_value(self, dotted: str, span: Span) -> Node:
        node = self.base
        for name in dotted.split("."):
            entries = self.heap.known(node)
            node = self.entry(entries if isinstance(entries, dict) else InheritedDict(), name, span)
        return node

    def filled(self, node: Node) -> Node:
        """The value that a `{{_base_.x}}` is meant to be, where its text makes the code crash."""
        if not is_placeholder(node):
            return node
        return self.base_value(self._misused(node, Failure.FATAL), node.span)

    def computed_from(self, operands: list[Node], compute: Callable[..., Node]) -> Node:
        """Placeholders among the operands either crash the computation or garble its result."""
        if not any(map(is_placeholder, operands)):
            return compute(*operands)
        try:
            result = compute(*operands)
        except ConfigCodeError:
            return compute(*map(self.filled, operands))
        if result.value is None or is_placeholder(result):
            return result
        self._misused(next(filter(is_placeholder, operands)), Failure.GARBLED)
        if isinstance(result.value, str):
            return result
        raise Opaque("it is computed from the text of a placeholder")

    def _misused(self, placeholder: Node, failure: Failure) -> str:
        dotted = BASE_PLACEHOLDER.sub(r"\1", placeholder.value)
        message = (
            f"this computes with {placeholder.value}, "
            "which is only a placeholder text until the file has run"
        )
        remedy = f"leave out the braces: {BASE}.{dotted}"
        self.fault(ConfigCodeError(message, remedy, failure), placeholder.span)
        return dotted
