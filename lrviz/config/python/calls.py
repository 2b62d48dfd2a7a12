"""The functions and methods that move values about, so that each value keeps its position."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config.python.operators import call_checked
from lrviz.config.python.values import (
    DELETE,
    OPEN_FILE,
    CannotEvaluate,
    ConfigCodeError,
    Heap,
    InheritedDict,
    View,
    check_attribute,
    check_size,
    with_key_span,
)
from lrviz.config.tree import Node, Tuple, UnknownValue
from lrviz.config.typos import make_nesting_error
from lrviz.source import Span
from lrviz.words import quote_value

_INHERITED_DICT_METHODS = ("deepcopy", "freeze", "merge", "to_dict", "unfreeze")  # beyond a dict's


class ConfigCall(NamedTuple):
    """A call in a config, with its arguments evaluated."""

    heap: Heap
    span: Span
    args: list[Node]
    named: dict[Any, Node]  # the keyword arguments

    def make_node(self, value: Any) -> Node:
        """Make a node that stands at the place of the call."""
        return Node(value, self.span)

    def make_tuples(self, rows: Iterable[Iterable[Node]]) -> Node:
        """Make a list with a tuple for each row, all at the place of the call."""
        return self.make_node([self.make_node(Tuple(row)) for row in rows])

    def collect_entries(self) -> dict[Any, Node]:
        """Read the arguments as `dict` and `update` do: a dict or pairs, and then keywords."""
        if not self.args:
            return self.named
        entries = self.heap.require_known(self.args[0])
        if not isinstance(entries, dict):
            pairs = [self.heap.list_items(pair) for pair in self.heap.list_items(self.args[0])]
            if any(len(pair) != 2 for pair in pairs):
                raise ConfigCodeError(
                    "this needs a dict, or pairs of key and value", "write key=value"
                )
            entries = {self.heap.to_key(key): with_key_span(node, key.span) for key, node in pairs}
        return entries | self.named


def call_function(dotted: str, call: ConfigCall) -> Node:
    """Compute a call of a function that builds or copies containers, such as "builtins.zip".

    Raise CannotEvaluate for a function that is not listed here.
    """
    heap = call.heap
    match dotted.removeprefix("builtins."), call.args, list(call.named):
        case "dict" | "collections.OrderedDict", [] | [_], _:
            return call.make_node(call.collect_entries())
        case "list" | "tuple" as kind, [] | [_], []:
            items = heap.list_items(call.args[0]) if call.args else []
            return call.make_node(items if kind == "list" else Tuple(items))
        case "len", [value], []:
            return call.make_node(call_checked(len, heap.require_known_keys(value)))
        case "reversed", [value], []:
            return call.make_node(heap.list_items(value)[::-1])
        case "zip", values, []:
            return call.make_tuples(zip(*map(heap.list_items, values), strict=False))
        case "enumerate", [value, *start], [] | ["start"]:
            start_argument = map(heap.to_plain, (*start, *call.named.values()))
            rows = call_checked(enumerate, heap.list_items(value), *start_argument)
            return call.make_tuples((call.make_node(index), item) for index, item in rows)
        case "copy.deepcopy", [value], []:
            return heap.copy(value)
        case "copy.copy", [value], []:
            return call_method(value, "copy", call._replace(args=[]))
        case "print", _, _:
            return call.make_node(None)
        case "open", _, _:
            return call.make_node(OPEN_FILE)
        case "dict" | "list" | "tuple" | "len" as name, _, _:
            raise _make_arguments_error(name)
    raise CannotEvaluate(f"it calls {dotted.removeprefix('builtins.')}()")


def _make_arguments_error(name: str) -> ConfigCodeError:
    return ConfigCodeError(
        f"{name}() does not take these arguments", "check the brackets and the key= names"
    )


def call_method(owner: Node, name: str, call: ConfigCall) -> Node:
    """Compute `owner.name(…)` for a dict or a list, which the method may change in place.

    Raise ConfigCodeError if there is no such method, and CannotEvaluate if it is not supported.
    """
    value = call.heap.require_known(owner)
    result = None
    if isinstance(value, dict):
        result = _call_dict_method(value, name, call)
    elif type(value) is list:
        result = _call_list_method(value, name, call)
    if result is not None:
        return result
    # A dict from a base file is a ConfigDict, whose keys are attributes too.
    is_config_dict = isinstance(value, InheritedDict)
    if not (is_config_dict and (name in value or name in _INHERITED_DICT_METHODS)):
        check_attribute(value, name)
    raise CannotEvaluate(f"it calls .{name}()")


def _call_dict_method(entries: dict[Any, Node], name: str, call: ConfigCall) -> Node | None:
    """Compute `entries.name(…)`. Return None if the method or its arguments are not supported."""
    heap = call.heap
    is_inherited = isinstance(entries, InheritedDict)
    none = call.make_node(None)
    match name, call.args:
        case "update", [other] if is_inherited and not _may_be_dict(heap, other):
            raise _make_arguments_error(name)
        case "update", [] | [_]:
            _update(heap, entries, call.collect_entries())
            return none
        case "merge", [other] if isinstance(heap.require_known(other), dict):
            _merge_in_place(entries, other, call)
            return none
        case "get", [key, *default]:
            return entries.get(heap.to_key(key), default[0] if default else none)
        case "pop", [key, *default]:
            is_absent = heap.to_key(key) not in entries
            if is_absent and not default and not is_inherited:
                raise ConfigCodeError(f"there is no key {quote_value(key.value)} to pop")
            return entries.pop(key.value, default[0] if default else none)
        case "setdefault", [key, default]:
            if heap.to_key(key) not in entries:
                heap.store(entries, key.value, with_key_span(default, key.span))
            return entries[key.value]
        case "copy", []:
            copied = call.make_node(type(entries)())
            _update(heap, copied.value, entries)
            return copied
        case "keys" | "values" | "items", []:
            return _make_view(entries, name, call)
        case "update" | "merge", args if len(args) != 1:
            raise _make_arguments_error(name)
    return None


def _make_view(entries: dict[Any, Node], method: str, call: ConfigCall) -> Node:
    """Compute a dict's `keys()`, `values()` or `items()`, whichever `method` names."""
    call.heap.require_known_keys(call.make_node(entries))
    keys = map(call.make_node, entries)
    if method == "keys":
        return call.make_node(View(keys))
    if method == "items":
        items = call.make_tuples(zip(keys, entries.values(), strict=True)).value
    else:
        items = list(entries.values())
    # A base's dict returns plain lists from these two.
    return call.make_node(items if isinstance(entries, InheritedDict) else View(items))


def _merge_in_place(entries: dict[Any, Node], other: Node, call: ConfigCall) -> None:
    """Execute `entries.merge(other)`, a method that only a base's dict has."""
    if not isinstance(entries, InheritedDict):
        raise ConfigCodeError("only a dict that comes from a base has merge()", "use update()")
    heap = call.heap
    merged = _merge(heap, heap.copy(other), heap.copy(call.make_node(entries)))
    merged = heap.copy(merged, as_inherited=True)
    entries.clear()
    entries.update(merged.value)


def _update(heap: Heap, entries: dict[Any, Node], other: dict[Any, Node], depth: int = 0) -> None:
    """Execute `entries.update(other)`. A base's dict updates its inner dicts too.

    Where an inner dict would be merged into an unknown value, that value stays unknown.
    """
    for key, node in list(other.items()):
        heap.spend()
        if depth > limits.NESTING:
            raise make_nesting_error(node.span)
        old = entries.get(key) if isinstance(entries, InheritedDict) else None
        if old and isinstance(heap.current_value(node), dict) and _may_be_dict(heap, old):
            if isinstance(heap.current_value(old), dict):
                _update(heap, old.value, node.value, depth + 1)
        else:
            heap.store(entries, key, node)


def _merge(heap: Heap, new: Node, old: Node | None) -> Node:
    """Lay `new` over `old`, merging dicts key by key unless the new one has `_delete_=True`.

    `old` is None where the key had no value. `new` loses its `_delete_` keys, so pass a copy.
    """
    if not isinstance(new.value, dict):
        return new
    delete_flag = new.value.pop(DELETE, None)
    if old is None or not _may_be_dict(heap, old):
        return new
    if delete_flag and delete_flag.value:
        kept = {}
    elif isinstance(old.value, dict):
        kept = {key: node for key, node in old.value.items() if key != DELETE}
    else:
        return old  # it is unknown, and so is the result
    changed = {key: _merge(heap, node, kept.get(key)) for key, node in new.value.items()}
    return Node(kept | changed, new.span, new.key_span)


def _may_be_dict(heap: Heap, node: Node) -> bool:
    """Tell whether the value is a dict, or is unknown."""
    return isinstance(heap.current_value(node), dict | UnknownValue)


def _call_list_method(items: list[Node], name: str, call: ConfigCall) -> Node | None:
    """Compute `items.name(…)`. Return None if the method or its arguments are not supported."""
    heap = call.heap
    args = None if call.named else call.args  # none of these methods takes a keyword
    match name, args:
        case "append", [item]:
            items.append(item)
        case "extend", [iterable]:
            items += heap.list_items(iterable)
        case "insert", [index, item]:
            call_checked(items.insert, heap.to_plain(index), item)
        case "pop", [] | [_]:
            popped: Node = call_checked(items.pop, *map(heap.to_plain, call.args))
            return popped
        case "remove" | "index", [item]:
            position = call_checked(heap.to_plain(call.make_node(items)).index, heap.to_plain(item))
            if name == "index":
                return call.make_node(position)
            del items[position]
        case "copy", []:
            return call.make_node(list(items))
        case "append" | "extend" | "insert", _:
            raise _make_arguments_error(name)
        case _:
            return None
    check_size(len(items))
    return call.make_node(None)
