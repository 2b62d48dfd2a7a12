"""Evaluates one file and lays it over its bases, as the trainers' loader does."""

import ast
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config.python.dialects import is_read_base
from lrviz.config.python.program import Program
from lrviz.config.python.scope import Overrides
from lrviz.config.python.statements import Interpreter
from lrviz.config.python.values import (
    BASE,
    BASE_PLACEHOLDER,
    DELETE,
    OPENED,
    ConfigCodeError,
    Imported,
    KeyText,
    Opaque,
    View,
    is_key,
    kind_of,
)
from lrviz.config.tree import Duplicate, Failure, LoadFault, MissingBase, Node, Quirk, UnknownValue
from lrviz.config.typos import too_deep
from lrviz.source import Span
from lrviz.words import shorten

_NUMBERS = (int, float, bool)
_QUOTED_PLACEHOLDER = r'"\{\{?(_base_\.[\w.]+)\}'


@dataclass(eq=False)
class Layer:
    """One file merged over its bases."""

    keys: dict[str, Node] = field(default_factory=dict)
    missing: list[MissingBase] = field(default_factory=list)
    settled: set[str] = field(default_factory=set)
    # Of this file alone:
    faults: list[LoadFault] = field(default_factory=list)
    quirks: dict[Quirk, Span] = field(default_factory=dict)
    duplicates: list[Duplicate] = field(default_factory=list)
    names_read: set[str] = field(default_factory=set)
    steps: int = 0
    is_lazy: bool = False


class Parent(NamedTuple):
    layer: Layer
    named_at: Span
    statement: ast.AST | None  # its import, under `read_base`


@lru_cache(maxsize=256)
def layer_of(
    program: Program, parents: tuple[Parent, ...], edits: Overrides, is_lazy: bool
) -> Layer:
    file = Interpreter(program, edits, is_lazy)
    merger = _Merger(file)
    file.missing = list(dict.fromkeys(lost for base, _, _ in parents for lost in base.missing))
    for base, span, statement in parents:
        file.heap.spend(len(base.keys))
        if statement:
            file.modules[statement] = (base.keys, not base.missing)
        else:
            merger.add_base(base, span)
    # The bases' names are there from the first line on, wherever `read_base` stands.
    file.run(sorted(program.body, key=is_read_base, reverse=True) if file.modules else program.body)
    keys = merger.imported_keys(parents) if file.modules else merger.merged_keys()
    return Layer(
        keys,
        file.missing,
        merger.settled,
        list(file.faults.values()),
        program.quirks | file.quirks,
        # A name that the file reads is a variable, and may be set as often as it likes.
        [duplicate for duplicate in file.duplicates if duplicate.key not in file.names_read],
        file.names_read,
        file.heap.steps,
        is_lazy,
    )


class _Merger:
    def __init__(self, file: Interpreter):
        self.file = file
        self.heap = file.heap
        self.settled: set[str] = set()
        self.fills = True  # the trainer fills placeholders in the file's own keys only

    def add_base(self, base: Layer, span: Span) -> None:
        for name, node in base.keys.items():
            earlier = self.file.inherited.get(name)
            if earlier and is_key(node) and is_key(earlier):
                crash = ConfigCodeError(
                    f"{shorten(name)} is set by two of the bases",
                    "keep it in one base, and override it in the file that lists them",
                )
                self.file.path = [name]
                self.file.fault(crash, span if earlier is node else node.place, earlier.place)
        self.file.inherited |= base.keys
        # Two bases cannot share a key, so a missing one has none of a whole one's.
        self.settled |= base.settled if base.missing else set(base.keys)

    def imported_keys(self, parents: tuple[Parent, ...]) -> dict[str, Node]:
        """Under `read_base` nothing is merged: imports and assignments replace whole keys."""
        keys = self._finished(self.file.names)
        self.settled = keys.keys() - self.file.replaceable
        for base, _, _ in parents:
            if base.missing:
                self.settled -= base.keys.keys() - base.settled
        return keys

    def merged_keys(self) -> dict[str, Node]:
        own, inherited = self._finished(self.file.names), self.file.inherited
        own.pop("_deprecation_", None)  # only makes the loader warn
        if edited := self.file.base_copy:
            whole = self.heap.value(edited)
            lost = dict.fromkeys(edited.value, Node(whole, edited.span))
            self.fills = False
            inherited = self._finished(lost if isinstance(whole, UnknownValue) else whole)
        return self._merged(own, inherited)

    def _finished(self, names: dict[Any, Node]) -> dict[str, Node]:
        self.file.path = []
        public = (name for name in list(names) if not str(name).startswith("__"))
        return {str(name): self._final(name, names[name]) for name in public}

    def _final(self, name: Any, node: Node) -> Node:
        """A copy that nothing can change any more, with the bases' values for placeholders."""
        if type(node.value) in _NUMBERS:  # final as they are
            self.heap.spend()
            return node
        path, value = self.file.path, self.heap.value(node)
        path.append(str(name))
        self.heap.spend(1 + len(path[-1]) // 20)
        if len(path) > limits.NESTING:
            raise too_deep(node.span)
        if isinstance(value, str) and "{_base_." in value:
            value = self._filled(value, node.span)
        if (value is OPENED or isinstance(value, View)) and not self.file.is_lazy:
            # Neither can be copied. MMEngine copies every file's keys, and mmcv only a child's.
            quirk = Quirk.OPEN_FILE if value is OPENED else Quirk.VIEW
            is_child = self.file.inherited or self.file.missing
            self.file.quirks.setdefault(quirk if is_child else Quirk.UNCOPYABLE, node.place)
        if isinstance(value, str):
            self.heap.spend(len(value) // 20)
        elif isinstance(value, dict):
            value = {
                key if isinstance(key, str) else KeyText(key): self._final(key, child)
                for key, child in value.items()
            }
        elif isinstance(value, list):
            value = type(value)(self._final(index, item) for index, item in enumerate(value))
        elif name == "type" and isinstance(value, Imported):
            value = value.dotted.rpartition(".")[2]
        path.pop()
        return Node(value, node.span, node.key_span, node.made_from)

    def _filled(self, text: str, span: Span) -> Any:
        if match := BASE_PLACEHOLDER.fullmatch(text):
            return self._placeholder(match[1], span)
        if match := re.search(_QUOTED_PLACEHOLDER, text):
            message = "a placeholder inside quotes is not filled in, and leaves junk in the text"
            remedy = f"write {match[1]} with no quotes or braces, and join texts with +"
            self.file.fault(ConfigCodeError(message, remedy, Failure.GARBLED), span)
        return text

    def _placeholder(self, dotted: str, span: Span) -> Any:
        if not self.fills:
            message = f"a placeholder that is put into {BASE} stays a text"
            remedy = f"leave out the braces: {BASE}.{dotted}"
            self.file.fault(ConfigCodeError(message, remedy, Failure.GARBLED), span)
            return f"{{{{{BASE}.{dotted}}}}}"
        try:
            return self.heap.value(self.file.base_value(dotted, span))
        except Opaque as opaque:
            return UnknownValue(str(opaque))
        except ConfigCodeError as crash:
            self.file.fault(crash, span)
            return UnknownValue(crash.message)

    def _merged(self, own: dict[str, Node], inherited: dict[str, Node]) -> dict[str, Node]:
        merged = inherited | own
        for name, node in own.items():
            if isinstance(node.value, dict):
                self.file.path.append(name)
                merged[name] = self._section(node, inherited.get(name))
                self.file.path.pop()
        return merged

    def _section(self, node: Node, old: Node | None) -> Node:
        if old is None and not self._is_open():
            return node  # with any `_delete_` in it, as the trainer leaves that too
        entries = dict(node.value)
        deletes, made_from = entries.pop(DELETE, None), node.made_from
        value: Any = entries
        if deletes and isinstance(deletes.value, UnknownValue):
            value = deletes.value
        elif deletes and deletes.value:
            self.settled.add(".".join(self.file.path))
        elif old is None:
            value = self._merged(entries, {})
        elif isinstance(old.value, dict):
            value, made_from = self._merged(entries, old.value), made_from or old.made_from
        elif isinstance(old.value, UnknownValue):
            value = UnknownValue(old.value.reason)
        else:
            crash = ConfigCodeError(
                f"{shorten(self.file.path[-1])} is a dict here and "
                f"{kind_of(old.value)} in the base, and those cannot be merged",
                f"add {DELETE}=True to the dict, to replace the base's value",
            )
            self.file.fault(crash, node.place, old.place)
        return Node(value, node.span, node.key_span, made_from)

    def _is_open(self) -> bool:
        """Whether a missing base may have the section that is being merged."""
        path = self.file.path
        if not self.file.missing:
            return False
        self.heap.spend(len(path) * sum(map(len, path)) // 1000)
        return self.settled.isdisjoint(".".join(path[: n + 1]) for n in range(len(path)))
