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
from lrviz.config.python.statements import BaseModule, ConfigEvaluator
from lrviz.config.python.values import (
    BASE,
    BASE_PLACEHOLDER,
    DELETE,
    OPEN_FILE,
    CannotEvaluate,
    ConfigCodeError,
    Imported,
    KeyText,
    View,
    describe_kind,
    is_key,
)
from lrviz.config.tree import Duplicate, Failure, LoadFault, MissingBase, Node, Quirk, UnknownValue
from lrviz.config.typos import make_nesting_error
from lrviz.source import Span
from lrviz.words import shorten

_NUMBERS = (int, float, bool)
_QUOTED_PLACEHOLDER = r'"\{\{?(_base_\.[\w.]+)\}'
_CHARACTERS_PER_STEP = 20  # of a key or a text that is copied
_PATH_CHARACTERS_PER_STEP = 1000  # of dotted keys that are joined


@dataclass(eq=False)
class Layer:
    """One file merged over its bases."""

    keys: dict[str, Node] = field(default_factory=dict)
    missing: list[MissingBase] = field(default_factory=list)
    settled: set[str] = field(default_factory=set)  # dotted keys that no missing base can add to
    # Of this file alone:
    faults: list[LoadFault] = field(default_factory=list)
    quirks: dict[Quirk, Span] = field(default_factory=dict)
    duplicates: list[Duplicate] = field(default_factory=list)
    names_read: set[str] = field(default_factory=set)
    steps: int = 0
    is_lazy: bool = False


class Parent(NamedTuple):
    """A base, and the place at which its child names it."""

    layer: Layer
    named_at: Span
    statement: ast.AST | None  # its import, under `read_base`


@lru_cache(maxsize=256)
def evaluate_layer(
    program: Program, parents: tuple[Parent, ...], edits: Overrides, is_lazy: bool
) -> Layer:
    """Evaluate one config file, and merge its keys over those of its direct bases, `parents`.

    `edits` override the file's variables. `is_lazy` says that it is in MMEngine's lazy dialect.
    """
    file = ConfigEvaluator(program, edits, is_lazy)
    merger = _Merger(file)
    missing_bases = (missing for parent in parents for missing in parent.layer.missing)
    file.missing = list(dict.fromkeys(missing_bases))
    for base, named_at, statement in parents:
        file.heap.spend(len(base.keys))
        if statement:
            file.modules[statement] = BaseModule(base.keys, is_complete=not base.missing)
        else:
            merger.add_base(base, named_at)
    if file.modules:
        # The bases' names are there from the first line on, wherever `read_base` stands.
        file.run(sorted(program.body, key=is_read_base, reverse=True))
        keys = merger.finish_with_imports(parents)
    else:
        file.run(program.body)
        keys = merger.finish_with_base_list()
    # A name that the file reads is a variable, and may be set as often as it likes.
    duplicates = [
        duplicate for duplicate in file.duplicates if duplicate.key not in file.names_read
    ]
    return Layer(
        keys=keys,
        missing=file.missing,
        settled=merger.settled,
        faults=list(file.faults.values()),
        quirks=program.quirks | file.quirks,
        duplicates=duplicates,
        names_read=file.names_read,
        steps=file.heap.steps,
        is_lazy=is_lazy,
    )


class _Merger:
    """Turns the variables that a file has set into the config's keys, merged over its bases'."""

    def __init__(self, file: ConfigEvaluator):
        self.file = file
        self.heap = file.heap
        self.settled: set[str] = set()
        self.fills_placeholders = True  # the trainer fills placeholders in the file's own keys only

    def add_base(self, base: Layer, span: Span) -> None:
        """Inherit the keys of the base that is named at `span`. A key in two bases is a fault."""
        for name, node in base.keys.items():
            earlier = self.file.inherited.get(name)
            if earlier and is_key(node) and is_key(earlier):
                error = ConfigCodeError(
                    f"{shorten(name)} is set by two of the bases",
                    "keep it in one base, and override it in the file that lists them",
                )
                self.file.path = [name]
                self.file.record_fault(
                    error, span if earlier is node else node.place, earlier.place
                )
        self.file.inherited |= base.keys
        # Two bases cannot share a key, so a missing one has none of a whole one's.
        self.settled |= base.settled if base.missing else set(base.keys)

    def finish_with_imports(self, parents: tuple[Parent, ...]) -> dict[str, Node]:
        """Return the keys of a file that uses `read_base`, and note which of them are settled.

        Nothing is merged there: imports and assignments replace whole keys.
        """
        keys = self._freeze_keys(self.file.names)
        self.settled = keys.keys() - self.file.replaceable
        for base, _, _ in parents:
            if base.missing:
                self.settled -= base.keys.keys() - base.settled
        return keys

    def finish_with_base_list(self) -> dict[str, Node]:
        """Return the file's keys merged over those of the bases in `_base_`, if it has any."""
        own_keys = self._freeze_keys(self.file.names)
        own_keys.pop("_deprecation_", None)  # only makes the loader warn
        inherited = self.file.inherited
        if base_copy := self.file.base_copy:  # the file may have changed it through `_base_.x`
            entries = self.heap.current_value(base_copy)
            if isinstance(entries, UnknownValue):
                entries = dict.fromkeys(base_copy.value, Node(entries, base_copy.span))
            self.fills_placeholders = False
            inherited = self._freeze_keys(entries)
        return self._merge_entries(own_keys, inherited)

    def _freeze_keys(self, names: dict[Any, Node]) -> dict[str, Node]:
        """Make final copies of the top-level names, without those that start with "__"."""
        self.file.path = []
        public = (name for name in list(names) if not str(name).startswith("__"))
        return {str(name): self._freeze(name, names[name]) for name in public}

    def _freeze(self, name: Any, node: Node) -> Node:
        """Copy the value of the key or index `name`, so that nothing can change it any more.

        Placeholders get the bases' values, and every dict key becomes a string.
        """
        if type(node.value) in _NUMBERS:  # final as they are
            self.heap.spend()
            return node
        value = self.heap.current_value(node)
        path = self.file.path
        path.append(str(name))
        self.heap.spend(1 + len(path[-1]) // _CHARACTERS_PER_STEP)
        if len(path) > limits.NESTING:
            raise make_nesting_error(node.span)
        if isinstance(value, str) and "{_base_." in value:
            value = self._fill_text(value, node.span)
        if (value is OPEN_FILE or isinstance(value, View)) and not self.file.is_lazy:
            self._note_uncopyable(value, node.place)
        if isinstance(value, str):
            self.heap.spend(len(value) // _CHARACTERS_PER_STEP)
        elif isinstance(value, dict):
            value = {
                key if isinstance(key, str) else KeyText(key): self._freeze(key, child)
                for key, child in value.items()
            }
        elif isinstance(value, list):
            value = type(value)(self._freeze(index, item) for index, item in enumerate(value))
        elif name == "type" and isinstance(value, Imported):
            value = value.dotted.rpartition(".")[2]
        path.pop()
        return Node(value, node.span, node.key_span, node.made_from)

    def _note_uncopyable(self, value: object, span: Span) -> None:
        """Note the quirk of a key that holds an open file or a view, which no loader can copy.

        MMEngine copies the keys of every file, and mmcv only those of a file with bases.
        """
        has_bases = self.file.inherited or self.file.missing
        if not has_bases:
            quirk = Quirk.UNCOPYABLE
        elif value is OPEN_FILE:
            quirk = Quirk.OPEN_FILE
        else:
            quirk = Quirk.VIEW
        self.file.quirks.setdefault(quirk, span)

    def _fill_text(self, text: str, span: Span) -> Any:
        """Return the base's value if the whole text is a `{{_base_.x}}`, and else the text.

        A placeholder that is only a part of the text is recorded as a fault.
        """
        if match := BASE_PLACEHOLDER.fullmatch(text):
            return self._fill_placeholder(match[1], span)
        if match := re.search(_QUOTED_PLACEHOLDER, text):
            message = (
                "a placeholder inside quotes is not filled in, "
                "and leaves its internal name in the text"
            )
            remedy = f"write {match[1]} with no quotes or braces, and join texts with +"
            self.file.record_fault(ConfigCodeError(message, remedy, Failure.GARBLED), span)
        return text

    def _fill_placeholder(self, dotted: str, span: Span) -> Any:
        """Return what the trainer puts in for `{{_base_.<dotted>}}`, or an UnknownValue."""
        if not self.fills_placeholders:
            message = f"a placeholder that is put into {BASE} stays a text"
            remedy = f"leave out the braces: {BASE}.{dotted}"
            self.file.record_fault(ConfigCodeError(message, remedy, Failure.GARBLED), span)
            return f"{{{{{BASE}.{dotted}}}}}"
        try:
            return self.heap.current_value(self.file.read_base_value(dotted, span))
        except CannotEvaluate as error:
            return UnknownValue(str(error))
        except ConfigCodeError as error:
            self.file.record_fault(error, span)
            return UnknownValue(error.message)

    def _merge_entries(self, own: dict[str, Node], inherited: dict[str, Node]) -> dict[str, Node]:
        """Lay a file's own entries over the inherited ones, and merge those that are dicts."""
        merged = inherited | own
        for name, node in own.items():
            if isinstance(node.value, dict):
                self.file.path.append(name)
                merged[name] = self._merge_section(node, inherited.get(name))
                self.file.path.pop()
        return merged

    def _merge_section(self, node: Node, old: Node | None) -> Node:
        """Merge one of the file's dicts over the base's value `old`, which is None if absent.

        A true `_delete_` in the dict replaces the base's value instead.
        """
        if old is None and not self._may_be_in_missing_base():
            return node  # with any `_delete_` in it, as the trainer leaves that too
        entries = dict(node.value)
        delete_flag = entries.pop(DELETE, None)
        made_from = node.made_from
        value: Any = entries
        if delete_flag and isinstance(delete_flag.value, UnknownValue):
            value = delete_flag.value
        elif delete_flag and delete_flag.value:
            self.settled.add(".".join(self.file.path))
        elif old is None:
            value = self._merge_entries(entries, {})
        elif isinstance(old.value, dict):
            value = self._merge_entries(entries, old.value)
            made_from = made_from or old.made_from
        elif isinstance(old.value, UnknownValue):
            value = UnknownValue(old.value.reason)
        else:
            error = ConfigCodeError(
                f"{shorten(self.file.path[-1])} is a dict here and "
                f"{describe_kind(old.value)} in the base, and those cannot be merged",
                f"add {DELETE}=True to the dict, to replace the base's value",
            )
            self.file.record_fault(error, node.place, old.place)
        return Node(value, node.span, node.key_span, made_from)

    def _may_be_in_missing_base(self) -> bool:
        """Tell whether a base that was not read may have the section that is being merged."""
        if not self.file.missing:
            return False
        path = self.file.path
        self.heap.spend(len(path) * sum(map(len, path)) // _PATH_CHARACTERS_PER_STEP)
        enclosing_keys = (".".join(path[:length]) for length in range(1, len(path) + 1))
        return self.settled.isdisjoint(enclosing_keys)
