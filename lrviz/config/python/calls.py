"""The functions and methods that move values about, so that each value keeps its position."""

from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config.python.operators import computed
from lrviz.config.python.values import (
    DELETE,
    OPENED,
    ConfigCodeError,
    Heap,
    InheritedDict,
    Opaque,
    View,
    check_attribute,
    check_size,
    keyed,
)
from lrviz.config.tree import Node, Tuple, UnknownValue
from lrviz.config.typos import too_deep
from lrviz.source import Span
from lrviz.words import quote_value

_SECTION_METHODS = ("deepcopy", "freeze", "merge", "to_dict", "unfreeze")  # beyond a dict's


class ConfigCall(NamedTuple):
    heap: Heap
    span: Span
    args: list[Node]
    named: dict[Any, Node]

    def node(self, value: Any) -> Node:
        return Node(value, self.span)

    def tuples(self, rows: Any) -> Node:
        return self.node([self.node(Tuple(row)) for row in rows])

    def entries(self) -> dict[Any, Node]:
        """The arguments as `dict` and `update` take them."""
        if not self.args:
            return self.named
        given = self.heap.known(self.args[0])
        if not isinstance(given, dict):
            pairs = [self.heap.items(pair) for pair in self.heap.items(self.args[0])]
            if any(len(pair) != 2 for pair in pairs):
                raise ConfigCodeError(
                    "this needs a dict, or pairs of key and value", "write key=value"
                )
            given = {self.heap.key(key): keyed(value, key.span) for key, value in pairs}
        return given | self.named


def call_function(dotted: str, call: ConfigCall) -> Node:
    heap = call.heap
    match dotted.removeprefix("builtins."), call.args, list(call.named):
        case "dict" | "collections.OrderedDict", [] | [_], _:
            return call.node(call.entries())
        case "list" | "tuple" as kind, [] | [_], []:
            items = heap.items(call.args[0]) if call.args else []
            return call.node(items if kind == "list" else Tuple(items))
        case "len", [value], []:
            return call.node(computed(len, heap.counted(value)))
        case "reversed", [value], []:
            return call.node(heap.items(value)[::-1])
        case "zip", values, []:
            return call.tuples(zip(*map(heap.items, values), strict=False))
        case "enumerate", [value, *start], [] | ["start"]:
            first = map(heap.plain, (*start, *call.named.values()))
            rows = computed(enumerate, heap.items(value), *first)
            return call.tuples((call.node(index), item) for index, item in rows)
        case "copy.deepcopy", [value], []:
            return heap.copy(value)
        case "copy.copy", [value], []:
            return call_method(value, "copy", call._replace(args=[]))
        case "print", _, _:
            return call.node(None)
        case "open", _, _:
            return call.node(OPENED)
        case "dict" | "list" | "tuple" | "len" as name, _, _:
            raise _misused(name)
    raise Opaque(f"it calls {dotted.removeprefix('builtins.')}()")


def _misused(name: str) -> ConfigCodeError:
    return ConfigCodeError(
        f"{name}() does not take these arguments", "check the brackets and the key= names"
    )


def call_method(owner: Node, name: str, call: ConfigCall) -> Node:
    value = call.heap.known(owner)
    if isinstance(value, dict) and (result := _dict_method(value, name, call)):
        return result
    if isinstance(value, list) and (result := _list_method(value, name, call)):
        return result
    if not (isinstance(value, InheritedDict) and (name in value or name in _SECTION_METHODS)):
        check_attribute(value, name)
    raise Opaque(f"it calls .{name}()")


def _dict_method(entries: dict[Any, Node], name: str, call: ConfigCall) -> Node | None:
    heap, nothing = call.heap, call.node(None)
    match name, call.args:
        case "update", [other] if isinstance(entries, InheritedDict) and not _may_be_dict(
            heap, other
        ):
            raise _misused(name)
        case "update", [] | [_]:
            _update(heap, entries, call.entries())
        case "merge", [other] if isinstance(heap.known(other), dict):
            if not isinstance(entries, InheritedDict):
                raise ConfigCodeError(
                    "only a dict that comes from a base has merge()", "use update()"
                )
            merged = _merged(heap, heap.copy(other), heap.copy(call.node(entries)))
            merged = heap.copy(merged, adopt=True)
            entries.clear()
            entries.update(merged.value)
        case "get", [key, *default]:
            return entries.get(heap.key(key), default[0] if default else nothing)
        case "pop", [key, *default]:
            if (
                heap.key(key) not in entries
                and not default
                and not isinstance(entries, InheritedDict)
            ):
                raise ConfigCodeError(f"there is no key {quote_value(key.value)} to pop")
            return entries.pop(key.value, default[0] if default else nothing)
        case "setdefault", [key, default]:
            if heap.key(key) not in entries:
                heap.store(entries, key.value, keyed(default, key.span))
            return entries[key.value]
        case "copy", []:
            copied = call.node(type(entries)())
            _update(heap, copied.value, entries)
            return copied
        case "keys" | "values" | "items", []:
            heap.counted(call.node(entries))
            keys, values = map(call.node, entries), entries.values()
            if name == "keys":
                return call.node(View(keys))
            items = call.tuples(zip(keys, values, strict=True)).value if name == "items" else values
            return call.node(list(items) if isinstance(entries, InheritedDict) else View(items))
        case "update" | "merge", args if len(args) != 1:
            raise _misused(name)
        case _:
            return None
    return nothing


def _update(heap: Heap, entries: dict[Any, Node], other: dict[Any, Node], depth: int = 0) -> None:
    for key, node in list(other.items()):
        heap.spend()
        if depth > limits.NESTING:
            raise too_deep(node.span)
        old = entries.get(key) if isinstance(entries, InheritedDict) else None
        if old and isinstance(heap.value(node), dict) and _may_be_dict(heap, old):
            if isinstance(heap.value(old), dict):
                _update(heap, old.value, node.value, depth + 1)
        else:
            heap.store(entries, key, node)


def _merged(heap: Heap, new: Node, old: Node | None) -> Node:
    if not isinstance(new.value, dict):
        return new
    deletes = new.value.pop(DELETE, None)
    if old is None or not _may_be_dict(heap, old):
        return new
    if deletes and deletes.value:
        kept = {}
    elif isinstance(old.value, dict):
        kept = {key: node for key, node in old.value.items() if key != DELETE}
    else:
        return old
    changed = {key: _merged(heap, node, kept.get(key)) for key, node in new.value.items()}
    return Node(kept | changed, new.span, new.key_span)


def _may_be_dict(heap: Heap, node: Node) -> bool:
    return isinstance(heap.value(node), dict | UnknownValue)


def _list_method(items: list[Node], name: str, call: ConfigCall) -> Node | None:
    heap = call.heap
    if type(items) is not list:
        return None
    match name, None if call.named else call.args:
        case "append", [item]:
            items.append(item)
        case "extend", [more]:
            items += heap.items(more)
        case "insert", [index, item]:
            computed(items.insert, heap.plain(index), item)
        case "pop", [] | [_]:
            popped: Node = computed(items.pop, *map(heap.plain, call.args))
            return popped
        case "remove" | "index", [item]:
            at = computed(heap.plain(call.node(items)).index, heap.plain(item))
            if name == "index":
                return call.node(at)
            del items[at]
        case "copy", []:
            return call.node(list(items))
        case "append" | "extend" | "insert", _:
            raise _misused(name)
        case _:
            return None
    check_size(len(items))
    return call.node(None)
