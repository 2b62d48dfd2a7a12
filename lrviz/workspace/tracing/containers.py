"""Subscripts, and the methods of lists and dicts."""

import operator
from collections.abc import Callable
from typing import Any

from lrviz.workspace.tracing.arithmetic import contains
from lrviz.workspace.tracing.interpreter import Interpreter, Model, find_optimizers, tables_in
from lrviz.workspace.tracing.modules import locate, resolve
from lrviz.workspace.tracing.objects import (
    ITEMS,
    MISSING,
    Call,
    Dict,
    Foreign,
    Import,
    Instance,
    List,
    Native,
    Section,
    Series,
)
from lrviz.workspace.tracing.sections import fetch_key
from lrviz.workspace.tracing.terms import (
    Choice,
    Operation,
    Term,
    Unknown,
    alternatives,
    map_choices,
)
from lrviz.workspace.tracing.values import (
    apply,
    find_method,
    list_items,
    list_keys,
    pick,
    plain,
    unknown_series,
)


def load_entry(run: Interpreter, table: Dict, key: Any, default: Any = MISSING) -> Any:
    """Give the value at a key of a dict, or `default` in the branches that lack the key."""
    key = as_key(run, key)
    if type(key) is Choice:
        return run.for_each_choice(key, lambda each: load_entry(run, table, each, default))
    if isinstance(key, Term):
        return run.unknown("a key that is not known", table, default)
    if type(table) is Section:
        fetch_key(run, table, key)
    value = run.load(table, key)
    return map_choices(value, lambda each: default if each is MISSING else resolve(run, each))


def store_entry(run: Interpreter, table: Dict, key: Any, value: Any) -> None:
    key = as_key(run, key)
    if isinstance(key, Term):
        run.lose((table, value), run.unknown("which key this line sets"))
        return
    if type(table) is Section:
        fetch_key(run, table, key)
    run.store(table, key, value)
    table.places.pop(key, None)
    if run.place:
        table.set_at[key] = run.place


def as_key(run: Interpreter, key: Any) -> Any:
    key = run.decide(plain(run, key))
    return key if _is_hashable(key) else run.unknown("this key")


def _is_hashable(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_hashable, key))
    return not isinstance(key, list | dict | set | slice)


def require(run: Interpreter, value: Any, kind: str, owner: Any, name: Any) -> Any:
    """Fail in the branches in which a key or an attribute is missing."""
    if type(value) is Choice:
        return run.for_each_choice(value, lambda each: require(run, each, kind, owner, name))
    if value is not MISSING:
        return value
    if type(owner) is Section and owner.path is not None:
        key = ".".join((*owner.path, str(as_key(run, name))))
        return run.fail(kind, f"the config has no key {key}", missing_key=key)
    return run.fail(kind, f"there is no {as_key(run, name)!r}")


def get_item(run: Interpreter, owner: Any, key: Any) -> Any:
    if type(owner) is Choice:
        return run.for_each_choice(owner, lambda each: get_item(run, each, key))
    if isinstance(owner, Dict):
        if isinstance(key, Term) and _is_registry(run, owner):
            return Native("registry", lambda run, call: _call_registered(run, owner, key, call))
        value = load_entry(run, owner, key)
        run.possible_raises += bool(owner.lost) or isinstance(as_key(run, key), Term)
        return require(run, value, "KeyError", owner, key)
    if type(owner) in (List, tuple, Series):
        items = list_items(run, owner)
        if isinstance(items, Unknown):
            run.possible_raises += 1
            return items
        picked = pick(run, items, key)
        is_slice = isinstance(run.decide(key), slice) and type(owner) is List
        return run.new_list(picked) if is_slice and type(picked) is tuple else picked
    if type(owner) is Instance and (method := find_method(run, owner, "__getitem__")):
        return run.call(method, Call([key], {}, run.place))
    if isinstance(owner, Foreign):
        run.foreign_calls += 1
        return Foreign(f"{owner.name}[]", owner.place, owner)
    run.possible_raises += isinstance(owner, Unknown)
    return apply(run, operator.getitem, owner, key)


def _is_registry(run: Interpreter, table: Dict) -> bool:
    """Tell whether a dict holds the checkout's classes by name, as those of the models do."""
    return any(type(each) is Import and locate(run, each) for each in table.entries.values())


def _call_registered(run: Interpreter, table: Dict, key: Any, call: Call) -> Any:
    """A model or a dataset is not worth importing. What is handed the optimizer is."""
    if find_optimizers((*call.arguments, *call.keywords.values())):
        return run.call(get_item(run, table, run.decide(key)), call)
    return Foreign("Registered()", run.place, table, call)


def set_item(run: Interpreter, owner: Any, key: Any, value: Any) -> None:
    """Set an item, or delete it if `value` is MISSING."""
    if type(owner) is Choice:
        run.for_each_choice(owner, lambda each: set_item(run, each, key, value))
    elif isinstance(owner, Dict):
        store_entry(run, owner, key, value)
    elif type(owner) is List:
        if value is MISSING:
            _edit_list(run, owner, list.__delitem__, [key])
        elif isinstance(key, slice):
            run.lose((owner, value), run.unknown("an assignment to a slice"))
        else:
            _edit_list(run, owner, list.__setitem__, [key], value)
    elif type(owner) is Instance and (method := find_method(run, owner, "__setitem__")):
        run.call(method, Call([key, value], {}, run.place))
    else:
        write_unseen(run, owner, key, value)


def write_unseen(run: Interpreter, owner: Any, key: Any, value: Any) -> None:
    """Write into an object that is not known. A trainer may look for such writes by their name."""
    if isinstance(owner, Foreign):
        run.record("write", (owner, key, value))
    elif isinstance(owner, Unknown):  # such as an item of a library's list
        run.record("blind write", (owner, key, value))
    if type(owner) is Operation:
        run.edited[owner] = run.unknown("how this line changes the list")
    is_explained = isinstance(owner, Unknown) and owner.within
    run.lose(owner, owner if is_explained else run.unknown("what this line changes"))


def has_item(run: Interpreter, container: Any, item: Any) -> Any:
    if type(container) is Choice:
        return run.for_each_choice(container, lambda each: has_item(run, each, item))
    if type(container) is Series and isinstance(container.source, Section):
        container = container.source  # its keys()
    if isinstance(container, Dict):
        key = as_key(run, item)
        if container.lost:
            return Unknown(container.lost.what, container.lost.place)
        if isinstance(key, Term):
            return run.unknown("whether the dict has this key")
        if type(container) is Section:
            fetch_key(run, container, key)
        return map_choices(run.load(container, key), lambda value: value is not MISSING)
    if type(container) is Instance and (method := find_method(run, container, "__contains__")):
        return run.call(method, Call([item], {}, run.place))
    return apply(run, contains, item, container)


def _edit_list(
    run: Interpreter, table: List, edit: Callable[..., Any], positions: list[Any], *values: Any
) -> Any:
    """Edit a list by one of Python's own methods, which only moves its items."""
    items = list_items(run, table)
    positions = [run.decide(each) for each in positions]
    if isinstance(items, Unknown) or any(isinstance(each, Term) for each in positions):
        why = items if isinstance(items, Unknown) else run.unknown("where this line edits the list")
        unknown = Unknown(why.what, why.place, tables_in((items, *values)))
        run.store(table, ITEMS, unknown)
        return unknown.derived()
    edited = list(items)
    run.spend(len(edited) // 10)
    try:
        result = edit(edited, *positions, *values)
    except (IndexError, TypeError) as error:
        return run.fail(type(error).__name__, str(error))
    run.store(table, ITEMS, tuple(edited))
    table.edited_at = run.place
    return result


def extend(run: Interpreter, table: List, more: Any) -> None:
    items = list_items(run, more)
    if isinstance(items, Unknown):
        within = tables_in((items, list_items(run, table)))
        run.store(table, ITEMS, Unknown(items.what, items.place, within))
    else:
        _edit_list(run, table, list.extend, [], items)


def _by_position(edit: Callable[..., Any], positions: int) -> Model:
    def method(run: Interpreter, call: Call) -> Any:
        table, *rest = call.arguments
        return _edit_list(run, table, edit, rest[:positions], *rest[positions:])

    return method


def _reorder(run: Interpreter, call: Call) -> None:
    """Stands for every method that needs the items' values. It does nothing to an empty list."""
    table = call.arguments[0]
    if list_items(run, table) != () or table.is_set:
        unknown = run.unknown("how this line changes the list", list_items(run, table))
        run.store(table, ITEMS, unknown)


def copy_list(run: Interpreter, items: Any, *, is_set: bool = False) -> List:
    copy = run.new_list((), is_set=is_set)
    copy.entries[ITEMS] = list_items(run, items)
    if is_set:
        distinct = plain(run, copy)
        is_known = isinstance(distinct, set)
        copy.entries[ITEMS] = tuple(distinct) if is_known else run.unknown("this set", items)
    return copy


LIST_METHODS: dict[str, Model] = {
    "append": _by_position(list.append, 0),
    "insert": _by_position(list.insert, 1),
    "pop": _by_position(list.pop, 1),
    "clear": _by_position(list.clear, 0),
    "reverse": _by_position(list.reverse, 0),
    "extend": lambda run, call: extend(run, call.arguments[0], call.get(1, "")),
    "copy": lambda run, call: copy_list(run, call.arguments[0]),
    "sort": _reorder,
    "remove": _reorder,
}


def update(run: Interpreter, table: Dict, other: Any) -> None:
    """Copy into a dict the entries of another, or a list of pairs."""
    if type(other) is Choice:
        run.for_each_choice(other, lambda each: update(run, table, each))
    elif isinstance(other, Dict) and not other.lost:
        list_keys(run, other)
        for key in list(other.entries):
            _copy_entry(run, table, key, load_entry(run, other, key))
            if key in other.places:
                table.places[key] = other.places[key]
            elif key in other.set_at:
                table.set_at[key] = other.set_at[key]
    else:
        pairs = list_items(run, other)
        for pair in [pairs] if isinstance(pairs, Unknown) else pairs:
            parts = list_items(run, pair)
            if isinstance(parts, Unknown):
                run.lose(table, parts)
            elif len(parts) == 2:
                store_entry(run, table, *parts)


def _copy_entry(run: Interpreter, table: Dict, key: Any, value: Any) -> None:
    if type(value) is Choice and MISSING in alternatives(value):
        run.for_each_choice(value, lambda each: _copy_entry(run, table, key, each))
    elif value is not MISSING:
        store_entry(run, table, key, value)


def update_from_call(run: Interpreter, table: Dict, call: Call, first: int = 0) -> Dict:
    """Take the arguments of `dict(…)` or `update(…)`, from the position `first`."""
    for other in call.arguments[first:]:
        update(run, table, other)
    for name, value in call.keywords.items():
        _copy_entry(run, table, name, value)
        if written := call.find_written(name):
            table.places[name] = written
    if call.unread:
        run.lose(table, call.unread)
    return table


def copy_dict(run: Interpreter, table: Dict) -> Dict:
    if type(table) is Section and table.path is not None:
        section = run.new(Section(table.path))
        section.entries.update({key: run.load(table, key) for key in table.entries})
        section.fetched.update(table.fetched)
        section.set_at.update(table.set_at)
        section.lost = table.lost
        return section
    copy = run.new(Dict(table.has_attributes))
    update(run, copy, table)
    return copy


def _view(make_item: Callable[[Any, Any], Any], *, are_keys: bool = False) -> Model:
    def method(run: Interpreter, call: Call) -> Any:
        table = call.arguments[0]
        if type(table) is Section and table.path is not None:
            # Scripts print the whole config. Following that would tie the trace to this one file.
            why = run.unknown("a loop over the keys of the config", None if are_keys else table)
            return unknown_series(why, table if are_keys else None)
        keys = list_keys(run, table)
        if isinstance(keys, Unknown):
            return keys
        return tuple(make_item(key, load_entry(run, table, key)) for key in keys)

    return method


def _pop(run: Interpreter, call: Call) -> Any:
    table, key = call.arguments[0], call.get(1, "")
    value = load_entry(run, table, key, call.get(2, "", MISSING))
    store_entry(run, table, key, MISSING)
    return require(run, value, "KeyError", table, key)


def _set_default(run: Interpreter, call: Call) -> Any:
    table, key = call.arguments[0], call.get(1, "")
    is_set = has_item(run, table, key)
    run.branch(is_set, lambda: None, lambda: store_entry(run, table, key, call.get(2, "")))
    return load_entry(run, table, key, None)


def _update(run: Interpreter, call: Call) -> None:
    update_from_call(run, call.arguments[0], call, first=1)


DICT_METHODS: dict[str, Model] = {
    "get": lambda run, call: load_entry(
        run, call.arguments[0], call.get(1, ""), call.get(2, "default")
    ),
    "keys": _view(lambda key, value: key, are_keys=True),
    "values": _view(lambda key, value: value),
    "items": _view(lambda key, value: (key, value)),
    "copy": lambda run, call: copy_dict(run, call.arguments[0]),
    "pop": _pop,
    "setdefault": _set_default,
    "update": _update,
}
