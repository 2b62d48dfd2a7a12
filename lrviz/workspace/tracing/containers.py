"""Subscripts, and the methods of lists and dicts."""

import operator
from collections.abc import Callable
from typing import Any

from lrviz.workspace.tracing.arithmetic import contains
from lrviz.workspace.tracing.interpreter import (
    ITEMS_PER_STEP,
    Interpreter,
    Model,
    find_optimizers,
    find_tables,
)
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
    list_alternatives,
    map_choices,
)
from lrviz.workspace.tracing.values import (
    apply,
    find_method,
    list_items,
    list_keys,
    make_unknown_series,
    pick_item,
    to_plain,
)


def load_entry(interpreter: Interpreter, table: Dict, key: Any, default: Any = MISSING) -> Any:
    """Give the value at a key of a dict, or `default` in the branches that lack the key."""
    key = to_key(interpreter, key)
    if type(key) is Choice:
        return interpreter.for_each_choice(
            key, lambda side: load_entry(interpreter, table, side, default)
        )
    if isinstance(key, Term):
        return interpreter.unknown("a key that is not known", table, default)
    if type(table) is Section:
        fetch_key(interpreter, table, key)
    value = interpreter.load(table, key)
    return map_choices(
        value, lambda side: default if side is MISSING else resolve(interpreter, side)
    )


def store_entry(interpreter: Interpreter, table: Dict, key: Any, value: Any) -> None:
    """Set a key of a dict, or delete it if `value` is MISSING, and note the line.

    If the key is not known, the whole dict becomes unknown.
    """
    key = to_key(interpreter, key)
    if isinstance(key, Term):
        interpreter.lose((table, value), interpreter.unknown("which key this line sets"))
        return
    if type(table) is Section:
        fetch_key(interpreter, table, key)
    interpreter.store(table, key, value)
    table.places.pop(key, None)
    if interpreter.place:
        table.set_at[key] = interpreter.place


def to_key(interpreter: Interpreter, key: Any) -> Any:
    """Turn a script's value into the plain key of a dict, or a term if it is not known."""
    key = interpreter.decide(to_plain(interpreter, key))
    return key if _is_hashable(key) else interpreter.unknown("this key")


def _is_hashable(key: Any) -> bool:
    """Tell whether a plain value can be the key of a dict."""
    if type(key) is tuple:
        return all(map(_is_hashable, key))
    return not isinstance(key, list | dict | set | slice)


def require_present(interpreter: Interpreter, value: Any, kind: str, owner: Any, name: Any) -> Any:
    """Give the result of a look-up, and fail with the exception `kind` where it is MISSING.

    `value` is that result. It was sought in `owner`, under the key or attribute `name`.
    """
    if type(value) is Choice:
        return interpreter.for_each_choice(
            value, lambda side: require_present(interpreter, side, kind, owner, name)
        )
    if value is not MISSING:
        return value
    if type(owner) is Section and owner.path is not None:
        key = ".".join((*owner.path, str(to_key(interpreter, name))))
        return interpreter.fail(kind, f"the config has no key {key}", missing_key=key)
    return interpreter.fail(kind, f"there is no {to_key(interpreter, name)!r}")


def get_item(interpreter: Interpreter, owner: Any, key: Any) -> Any:
    """Give `owner[key]` for any value of the script. The script fails where the key is missing."""
    if type(owner) is Choice:
        return interpreter.for_each_choice(owner, lambda side: get_item(interpreter, side, key))
    if isinstance(owner, Dict):
        if isinstance(key, Term) and _is_registry(interpreter, owner):
            return Native(
                "registry",
                lambda interpreter, call: _call_registered(interpreter, owner, key, call),
            )
        value = load_entry(interpreter, owner, key)
        if owner.lost or isinstance(to_key(interpreter, key), Term):
            interpreter.possible_raises += 1
        return require_present(interpreter, value, "KeyError", owner, key)
    if type(owner) in (List, tuple, Series):
        return _get_from_sequence(interpreter, owner, key)
    if type(owner) is Instance and (method := find_method(interpreter, owner, "__getitem__")):
        return interpreter.call(method, Call([key], {}, interpreter.place))
    if isinstance(owner, Foreign):
        interpreter.foreign_calls += 1
        return Foreign(f"{owner.name}[]", owner.place, owner)
    if isinstance(owner, Unknown):
        interpreter.possible_raises += 1
    return apply(interpreter, operator.getitem, owner, key)


def _get_from_sequence(interpreter: Interpreter, sequence: Any, index: Any) -> Any:
    """Give `sequence[index]` for a list, a tuple or a range. A slice of a list is a new list."""
    items = list_items(interpreter, sequence)
    if isinstance(items, Unknown):
        interpreter.possible_raises += 1
        return items
    picked = pick_item(interpreter, items, index)
    is_slice = isinstance(interpreter.decide(index), slice)
    if is_slice and type(sequence) is List and type(picked) is tuple:
        return interpreter.new_list(picked)
    return picked


def _is_registry(interpreter: Interpreter, table: Dict) -> bool:
    """Tell whether a dict holds the checkout's classes by name, as those of the models do."""
    return any(
        type(value) is Import and locate(interpreter, value) for value in table.entries.values()
    )


def _call_registered(interpreter: Interpreter, table: Dict, key: Any, call: Call) -> Any:
    """Call the class that a dict of classes has at `key`, if the call gets an optimizer.

    Any other is a model or a dataset, which is not worth importing. Its result is unknown.
    """
    if find_optimizers((*call.arguments, *call.keywords.values())):
        return interpreter.call(get_item(interpreter, table, interpreter.decide(key)), call)
    return Foreign("Registered()", interpreter.place, table, call)


def set_item(interpreter: Interpreter, owner: Any, key: Any, value: Any) -> None:
    """Set `owner[key]` to a value, or delete it if `value` is MISSING."""
    if type(owner) is Choice:
        interpreter.for_each_choice(owner, lambda side: set_item(interpreter, side, key, value))
    elif isinstance(owner, Dict):
        store_entry(interpreter, owner, key, value)
    elif type(owner) is List:
        if value is MISSING:
            _edit_list(interpreter, owner, list.__delitem__, [key])
        elif isinstance(key, slice):
            interpreter.lose((owner, value), interpreter.unknown("an assignment to a slice"))
        else:
            _edit_list(interpreter, owner, list.__setitem__, [key], value)
    elif type(owner) is Instance and (method := find_method(interpreter, owner, "__setitem__")):
        interpreter.call(method, Call([key, value], {}, interpreter.place))
    else:
        write_unseen(interpreter, owner, key, value)


def write_unseen(interpreter: Interpreter, owner: Any, key: Any, value: Any) -> None:
    """Note that the script sets an item or attribute `key` of an object that is not followed.

    All that the object may be becomes unknown. The write is recorded, so a trainer can look for it.
    """
    if isinstance(owner, Foreign):
        interpreter.record("write", (owner, key, value))
    elif isinstance(owner, Unknown):  # such as an item of a library's list
        interpreter.record("blind write", (owner, key, value))
    if type(owner) is Operation:
        interpreter.edited[owner] = interpreter.unknown("how this line changes the list")
    if isinstance(owner, Unknown) and owner.within:
        interpreter.lose(owner, why=owner)
    else:
        interpreter.lose(owner, why=interpreter.unknown("what this line changes"))


def has_item(interpreter: Interpreter, container: Any, item: Any) -> Any:
    """Give `item in container`: True, False, or a term if that is not known."""
    if type(container) is Choice:
        return interpreter.for_each_choice(
            container, lambda side: has_item(interpreter, side, item)
        )
    if type(container) is Series and isinstance(container.source, Section):
        container = container.source  # its keys()
    if isinstance(container, Dict):
        key = to_key(interpreter, item)
        if container.lost:
            return Unknown(container.lost.what, container.lost.place)
        if isinstance(key, Term):
            return interpreter.unknown("whether the dict has this key")
        if type(container) is Section:
            fetch_key(interpreter, container, key)
        return map_choices(interpreter.load(container, key), lambda value: value is not MISSING)
    if type(container) is Instance and (
        method := find_method(interpreter, container, "__contains__")
    ):
        return interpreter.call(method, Call([item], {}, interpreter.place))
    return apply(interpreter, contains, item, container)


def _edit_list(
    interpreter: Interpreter,
    table: List,
    edit: Callable[..., Any],
    positions: list[Any],
    *values: Any,
) -> Any:
    """Call `edit(items, *positions, *values)` on a script's list, and give its result.

    `edit` is a method of Python's list that only moves items, so `values` need not be known. If the
    list's items or the positions are not known, the list becomes unknown.
    """
    items = list_items(interpreter, table)
    positions = [interpreter.decide(position) for position in positions]
    if isinstance(items, Unknown) or any(isinstance(position, Term) for position in positions):
        why = (
            items
            if isinstance(items, Unknown)
            else interpreter.unknown("where this line edits the list")
        )
        unknown = Unknown(why.what, why.place, find_tables((items, *values)))
        interpreter.store(table, ITEMS, unknown)
        return unknown.derive()
    edited = list(items)
    interpreter.spend(len(edited) // ITEMS_PER_STEP)
    try:
        result = edit(edited, *positions, *values)
    except (IndexError, TypeError) as error:
        return interpreter.fail(type(error).__name__, str(error))
    interpreter.store(table, ITEMS, tuple(edited))
    table.edited_at = interpreter.place
    return result


def extend(interpreter: Interpreter, table: List, iterable: Any) -> None:
    """Append the items of `iterable` to a script's list. If they are unknown, so is the list."""
    items = list_items(interpreter, iterable)
    if isinstance(items, Unknown):
        within = find_tables((items, list_items(interpreter, table)))
        interpreter.store(table, ITEMS, Unknown(items.what, items.place, within))
    else:
        _edit_list(interpreter, table, list.extend, [], items)


def _make_list_method(edit: Callable[..., Any], position_count: int = 0) -> Model:
    """Make the model of a list's method `edit`, whose first arguments are so many positions."""

    def method(interpreter: Interpreter, call: Call) -> Any:
        table, *arguments = call.arguments
        positions = arguments[:position_count]
        values = arguments[position_count:]
        return _edit_list(interpreter, table, edit, positions, *values)

    return method


def _forget_items(interpreter: Interpreter, call: Call) -> None:
    """Stand in for `list.sort` and `list.remove`: the items become unknown, if there are any.

    These methods need the values of the items, which may not be known.
    """
    table = call.arguments[0]
    if list_items(interpreter, table) != () or table.is_set:
        unknown = interpreter.unknown(
            "how this line changes the list", list_items(interpreter, table)
        )
        interpreter.store(table, ITEMS, unknown)


def copy_list(interpreter: Interpreter, iterable: Any, *, is_set: bool = False) -> List:
    """Make a new list, or a set without duplicates, from the items of a script's value."""
    copy = interpreter.new_list((), is_set=is_set)
    copy.entries[ITEMS] = list_items(interpreter, iterable)
    if is_set:
        distinct = to_plain(interpreter, copy)
        is_known = isinstance(distinct, set)
        copy.entries[ITEMS] = (
            tuple(distinct) if is_known else interpreter.unknown("this set", iterable)
        )
    return copy


LIST_METHODS: dict[str, Model] = {
    "append": _make_list_method(list.append),
    "insert": _make_list_method(list.insert, position_count=1),
    "pop": _make_list_method(list.pop, position_count=1),
    "clear": _make_list_method(list.clear),
    "reverse": _make_list_method(list.reverse),
    "extend": lambda interpreter, call: extend(interpreter, call.arguments[0], call.get(1, "")),
    "copy": lambda interpreter, call: copy_list(interpreter, call.arguments[0]),
    "sort": _forget_items,
    "remove": _forget_items,
}


def update(interpreter: Interpreter, table: Dict, other: Any) -> None:
    """Do `table.update(other)`, where `other` is a dict or a sequence of pairs."""
    if type(other) is Choice:
        interpreter.for_each_choice(other, lambda side: update(interpreter, table, side))
    elif isinstance(other, Dict) and not other.lost:
        list_keys(interpreter, other)  # fetches the keys of a section of the config
        for key in list(other.entries):
            _copy_entry(interpreter, table, key, load_entry(interpreter, other, key))
            if key in other.places:
                table.places[key] = other.places[key]
            elif key in other.set_at:
                table.set_at[key] = other.set_at[key]
    else:
        _update_from_pairs(interpreter, table, other)


def _update_from_pairs(interpreter: Interpreter, table: Dict, iterable: Any) -> None:
    """Store each (key, value) of an iterable in a dict. If a pair is unknown, so is the dict."""
    pairs = list_items(interpreter, iterable)
    if isinstance(pairs, Unknown):
        interpreter.lose(table, pairs.derive())
        return
    for pair in pairs:
        parts = list_items(interpreter, pair)
        if isinstance(parts, Unknown):
            interpreter.lose(table, parts)
        elif len(parts) == 2:
            key, value = parts
            store_entry(interpreter, table, key, value)


def _copy_entry(interpreter: Interpreter, table: Dict, key: Any, value: Any) -> None:
    """Set a key of a dict, in those branches in which `value` is not MISSING."""
    if type(value) is Choice and MISSING in list_alternatives(value):
        interpreter.for_each_choice(value, lambda side: _copy_entry(interpreter, table, key, side))
    elif value is not MISSING:
        store_entry(interpreter, table, key, value)


def update_from_call(interpreter: Interpreter, table: Dict, call: Call, first: int = 0) -> Dict:
    """Put the arguments of a call such as `dict(other, a=1)` into a dict, and give the dict.

    The positional arguments before the index `first` are skipped, as the `self` of `update` is.
    """
    for other in call.arguments[first:]:
        update(interpreter, table, other)
    for name, value in call.keywords.items():
        _copy_entry(interpreter, table, name, value)
        if written := call.find_written(name):
            table.places[name] = written
    if call.unread:
        interpreter.lose(table, call.unread)
    return table


def copy_dict(interpreter: Interpreter, table: Dict) -> Dict:
    """Make a shallow copy of a dict. That of a section still takes its keys from the config."""
    if type(table) is Section and table.path is not None:
        section = interpreter.new(Section(table.path))
        section.entries.update({key: interpreter.load(table, key) for key in table.entries})
        section.fetched.update(table.fetched)
        section.set_at.update(table.set_at)
        section.lost = table.lost
        return section
    copy = interpreter.new(Dict(table.has_attributes))
    update(interpreter, copy, table)
    return copy


def _make_view_method(make_item: Callable[[Any, Any], Any], *, are_keys: bool = False) -> Model:
    """Make the model of a dict's `keys`, `values` or `items`, which gives a tuple.

    `make_item` makes one item from a key and its value. `are_keys` is set for `keys`.
    """

    def method(interpreter: Interpreter, call: Call) -> Any:
        table = call.arguments[0]
        if type(table) is Section and table.path is not None:
            # Scripts print the whole config. Following that would tie the trace to this one file.
            cause = "a loop over the keys of the config"
            if are_keys:
                # `in` looks at the source.
                return make_unknown_series(interpreter.unknown(cause), source=table)
            return make_unknown_series(interpreter.unknown(cause, table))
        keys = list_keys(interpreter, table)
        if isinstance(keys, Unknown):
            return keys
        return tuple(make_item(key, load_entry(interpreter, table, key)) for key in keys)

    return method


def _pop_entry(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `table.pop(key, default)`: delete the key, and give its value."""
    table = call.arguments[0]
    key = call.get(1, "")
    default = call.get(2, "", MISSING)
    value = load_entry(interpreter, table, key, default)
    store_entry(interpreter, table, key, MISSING)
    return require_present(interpreter, value, "KeyError", table, key)


def _set_default(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `table.setdefault(key, default)`: set a missing key, and give its value."""
    table = call.arguments[0]
    key = call.get(1, "")
    default = call.get(2, "")
    has_key = has_item(interpreter, table, key)
    interpreter.branch(has_key, lambda: None, lambda: store_entry(interpreter, table, key, default))
    return load_entry(interpreter, table, key, None)


def _update_dict(interpreter: Interpreter, call: Call) -> None:
    """Stand in for `table.update(…)`. The call's first argument is the dict itself."""
    update_from_call(interpreter, call.arguments[0], call, first=1)


DICT_METHODS: dict[str, Model] = {
    "get": lambda interpreter, call: load_entry(
        interpreter, call.arguments[0], call.get(1, ""), call.get(2, "default")
    ),
    "keys": _make_view_method(lambda key, value: key, are_keys=True),
    "values": _make_view_method(lambda key, value: value),
    "items": _make_view_method(lambda key, value: (key, value)),
    "copy": lambda interpreter, call: copy_dict(interpreter, call.arguments[0]),
    "pop": _pop_entry,
    "setdefault": _set_default,
    "update": _update_dict,
}
