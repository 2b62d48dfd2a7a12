"""Evaluates one file and lays it over its bases, as the trainers' loader does."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from lrviz import limits
from lrviz.config.python.program import Program, too_deep
from lrviz.config.python.statements import Interpreter
from lrviz.config.python.values import (
    BASE_PLACEHOLDER,
    DELETE,
    Crash,
    Function,
    Imported,
    Opaque,
)
from lrviz.config.tree import Duplicate, LoadFault, MissingBase, Node, Quirk, Unknown
from lrviz.source import Span

_KINDS = {type(None): "None", str: "text", bool: "a switch", int: "a number", float: "a number"}


@dataclass(eq=False)
class Layer:
    """One file merged over its bases. The faults and the work are those of this file alone."""

    keys: dict[str, Node] = field(default_factory=dict)
    missing: list[MissingBase] = field(default_factory=list)  # at any depth
    settled: set[str] = field(default_factory=set)
    faults: list[LoadFault] = field(default_factory=list)
    quirks: dict[Quirk, Span] = field(default_factory=dict)
    duplicates: list[Duplicate] = field(default_factory=list)
    names_read: set[str] = field(default_factory=set)
    steps: int = 0


# A base with the place that names it and, under `read_base`, its import statement.
Parent = tuple[Layer, Span, ast.AST | None]


@lru_cache(maxsize=256)
def layer_of(program: Program, parents: tuple[Parent, ...]) -> Layer:
    return _Merger(program).layer(parents)


class _Merger(Interpreter):
    def layer(self, parents: tuple[Parent, ...]) -> Layer:
        self.settled: set[str] = set()
        self.missing = list(dict.fromkeys(m for base, _, _ in parents for m in base.missing))
        self.modules = {code: (base.keys, not base.missing) for base, _, code in parents if code}
        for base, span, code in parents:
            self.heap.spend(len(base.keys))
            if code is None:
                self._add_base(base, span)
        self.run(self.program.body)

        self.path = []
        own = {n: self._final(n, v) for n, v in self.names.items() if not n.startswith("__")}
        if self.modules:
            self._settle_imports(own, parents)
            keys = own
        else:
            keys = self._merged(own, self._edited_inheritance())
        return Layer(
            keys,
            self.missing,
            self.settled,
            list(self.faults.values()),
            self.program.quirks | self.quirks,
            self.duplicates,
            self.names_read,
            self.heap.steps,
        )

    def _add_base(self, base: Layer, span: Span) -> None:
        for name, node in base.keys.items():
            earlier = self.inherited.get(name)
            if earlier and not isinstance(node.value, Imported | Function):
                crash = Crash(
                    f"{name} is set by two of the bases",
                    "keep it in one base, and override it in this file",
                )
                self.path = [name]
                self.fault(crash, span if earlier is node else node.place, earlier.place)
        self.inherited |= base.keys
        # Two bases cannot share a key, so a missing one has none of a whole one's.
        self.settled |= base.settled if base.missing else set(base.keys)

    def _settle_imports(self, own: dict[str, Node], parents: tuple[Parent, ...]) -> None:
        """Imports replace whole keys, so only those of a base that lacks its own base are open."""
        self.settled = set(own)
        for base, _, _ in parents:
            self.settled -= base.keys.keys() - base.settled if base.missing else set()

    def _edited_inheritance(self) -> dict[str, Node]:
        if self.edited_base is None:
            return self.inherited
        edited = self.edited_base.value
        if isinstance(unknown := self.heap.value(self.edited_base), Unknown):
            edited = {name: Node(unknown, self.edited_base.span) for name in edited}
        return {str(name): self._final(name, node) for name, node in edited.items()}

    def _final(self, name: Any, node: Node) -> Node:
        """A copy that nothing can change any more, with the bases' values for placeholders."""
        self.heap.spend()
        self.path.append(str(name))
        if len(self.path) > limits.NESTING:
            raise too_deep(node.span)
        value, made_from = self.heap.value(node), node.made_from
        if isinstance(value, str) and (match := BASE_PLACEHOLDER.fullmatch(value)):
            value = self._placeholder(match[1], node.span)
        if isinstance(value, dict):
            value = {str(key): self._final(key, child) for key, child in value.items()}
        elif isinstance(value, list):
            value = type(value)(self._final(index, item) for index, item in enumerate(value))
        elif name == "type" and isinstance(value, Imported):
            value = value.dotted.rpartition(".")[2]
        self.path.pop()
        return Node(value, node.span, node.key_span, made_from)

    def _placeholder(self, dotted: str, span: Span) -> Any:
        try:
            return self.heap.value(self.base_value(dotted, span))
        except Opaque as opaque:
            return Unknown(str(opaque))
        except Crash as crash:
            self.fault(crash, span)
            return Unknown(crash.message)

    def _merged(self, own: dict[str, Node], inherited: dict[str, Node]) -> dict[str, Node]:
        merged = dict(inherited)
        for name, node in own.items():
            self.path.append(name)
            is_section = isinstance(node.value, dict)
            merged[name] = self._section(node, inherited.get(name)) if is_section else node
            self.path.pop()
        return merged

    def _section(self, node: Node, old: Node | None) -> Node:
        prefixes = (".".join(self.path[: n + 1]) for n in range(len(self.path)))
        is_open = bool(self.missing) and self.settled.isdisjoint(prefixes)
        if old is None and not is_open:
            return node  # with any `_delete_` in it, as the trainer leaves that too
        entries = dict(node.value)
        deletes = entries.pop(DELETE, None)
        value: Any = entries
        if deletes and isinstance(deletes.value, Unknown):
            value = deletes.value
        elif deletes and deletes.value:
            self.settled.add(".".join(self.path))
        elif old is None or isinstance(old.value, dict):
            value = self._merged(entries, old.value if old else {})
        elif isinstance(old.value, Unknown):
            value = Unknown(old.value.reason)
        else:
            crash = Crash(
                f"{self.path[-1]} is a dict here and "
                f"{_KINDS.get(type(old.value), 'a list')} in the base, and those cannot be merged",
                f"add {DELETE}=True to the dict, to replace the base's value",
            )
            self.fault(crash, node.place, old.place)
        return Node(
            value, node.span, node.key_span, node.made_from or (old.made_from if old else ())
        )
