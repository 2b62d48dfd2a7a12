"""What can be asked of any value: its plain form, its truth, its length and its items."""

import operator
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any

from lrviz import limits
from lrviz.workspace.tracing.arithmetic import SELECTING
from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.objects import (
    ITEMS,
    MISSING,
    Bound,
    Call,
    Dict,
    Instance,
    List,
    Section,
    Series,
)
from lrviz.workspace.tracing.sections import Key, fetch_all_keys, fetch_items
from lrviz.workspace.tracing.solving import compute
from lrviz.workspace.tracing.terms import (
    Choice,
    Error,
    Input,
    OpenWord,
    Operation,
    Term,
    Unknown,
    choose,
    explain,
    map_choices,
    pack,
    pack_list,
)

SCALARS = (int, float, str, bytes, type(None), PurePath, slice)


def apply(run: Interpreter, function: Callable[..., Any], *arguments: Any) -> Any:
    """Apply a pure function to a script's values."""
    known = [plain(run, each) for each in arguments]
    result = compute(function, known, run.place)
    if isinstance(result, Error) and not any(isinstance(each, Error) for each in known):
        return run.fail(result.kind, result.message)
    if isinstance(result, Unknown):
        run.foreign_calls += 1
        if function not in SELECTING:
            result.within = ()
    return lift(run, result)


def plain(run: Interpreter, value: Any, depth: int = 0) -> Any:
    """Give a value as Python would hold it, or a term if some part of it is not known."""
    if isinstance(value, SCALARS):
        return value
    if depth > limits.NESTING:
        return run.unknown("a value that is nested this deeply", value)
    if type(value) is Choice:
        return map_choices(run.narrow(value), lambda each: plain(run, each, depth + 1))
    if isinstance(value, Term):
        return run.decide(value) if type(value) is OpenWord else run.edited.get(value, value)
    run.spend()
    if type(value) is List and value.path is not None and not value.lost:
        return Input(Key(value.path))
    if type(value) in (tuple, List, Series):
        # The order of a set is not known, and here it does not matter.
        is_set = type(value) is List and value.is_set
        items = list_items(run, run.load(value, ITEMS) if is_set else value)
        if isinstance(items, Unknown):
            return items
        letters = sum(len(item) for item in items if type(item) is str)
        run.spend(len(items) // 10 + letters // 100)
        parts = [plain(run, item, depth + 1) for item in items]
        if is_set:
            return compute(_pack_set, parts, run.place)
        return compute(pack_list if type(value) is List else pack, parts, run.place)
    if type(value) is Dict:
        keys = list_keys(run, value)
        if isinstance(keys, Unknown):
            return keys
        parts = [plain(run, run.load(value, key), depth + 1) for key in keys]
        return compute(_pack_dict, [keys, *parts], run.place)
    return run.unknown("what this line makes of an object", value)


def _pack_set(*items: Any) -> set[Any]:
    return set(items)


def _pack_dict(keys: tuple[Any, ...], *values: Any) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


def lift(run: Interpreter, value: Any) -> Any:
    """Turn a plain Python value into a script's value."""
    if isinstance(value, list | set):
        return run.new_list([lift(run, item) for item in value], is_set=isinstance(value, set))
    if type(value) is tuple:
        return tuple(lift(run, item) for item in value)
    if isinstance(value, dict):
        return run.new_dict({key: lift(run, item) for key, item in value.items()})
    if isinstance(value, (*SCALARS, Term)):
        return value
    return run.unknown(f"a value of the type {type(value).__name__}")


def truth(run: Interpreter, value: Any) -> Any:
    """Give True, False, or a term that is true when the value is."""
    if type(value) is Choice:
        value = run.narrow(value)
    if type(value) is Choice:
        run.spend()
        condition = value.condition
        if_true = True if value.if_true is condition else truth(run, value.if_true)
        if_false = False if value.if_false is condition else truth(run, value.if_false)
        if if_true is True and if_false is False:
            return condition
        return choose(condition, if_true, if_false, value.place)
    if isinstance(value, Term):
        return run.decide(plain(run, value), bool)
    is_sized = type(value) is Instance and find_method(run, value, "__len__")
    if is_sized or type(value) in (List, Dict, Section, Series):
        return truth(run, length(run, value))
    return bool(value)


def negate(run: Interpreter, condition: Any) -> Any:
    """Keep the condition itself inside the result, so that a branch can tell that they belong."""
    if isinstance(condition, Term):
        return Operation(operator.not_, (condition,), run.place)
    return not condition


def find_method(run: Interpreter, instance: Instance, name: str) -> Bound | None:
    for each in instance.of.lineage:
        if name in each.entries:
            return Bound(each.entries[name], instance)
    return None


def length(run: Interpreter, value: Any) -> Any:
    if type(value) is Choice:
        return run.for_each_choice(value, lambda each: length(run, each))
    if type(value) is Series:
        return value.count
    if type(value) is Instance and (method := find_method(run, value, "__len__")):
        return run.call(method, Call((), {}, run.place))
    if type(value) is List and (value.path is not None or value.is_set):
        return apply(run, len, value)
    if type(value) in (tuple, List, Dict, Section):
        items = list_items(run, value)
        return Unknown(items.what, items.place) if isinstance(items, Unknown) else len(items)
    return apply(run, len, value)


def list_keys(run: Interpreter, table: Dict) -> tuple[Any, ...] | Unknown:
    if table.lost:
        return Unknown(table.lost.what, table.lost.place, (table,))
    if type(table) is Section:
        fetch_all_keys(run, table)
    run.load(table, ITEMS)  # tells a loop that the set of keys was looked at
    run.spend(len(table.entries) // 10)
    keys = []
    for key in list(table.entries):
        is_set = map_choices(run.load(table, key), lambda value: value is not MISSING)
        if isinstance(is_set, Choice):
            return _unknown_by(is_set, (table,))
        if is_set:
            keys.append(key)
    return tuple(keys)


def list_items(run: Interpreter, value: Any) -> tuple[Any, ...] | Unknown:
    """Give all that a loop over the value goes through."""
    whole = value
    if type(value) is List:
        fetch_items(run, value)
        value = run.load(value, ITEMS)
        if whole.is_set and type(value) is tuple and len(value) > 1:
            return run.unknown("the order of a set")
    if type(value) is tuple:
        return value
    if isinstance(value, Dict):
        return list_keys(run, value)
    if type(value) is Choice:
        return _join_items(run, value, whole)
    if isinstance(value, Term) and value.is_decidable:
        value = Series(apply(run, len, value), lambda at: apply(run, operator.getitem, whole, at))
    if type(value) is Series:
        count = run.decide(value.count)
        if isinstance(count, int) and count <= limits.COMPUTED_ITEMS:
            run.spend(count)
            return tuple(map(value.item, range(count)))
        return run.unknown("the number of these items", value.source)
    if isinstance(value, str):
        run.spend(len(value) // 10)
        return tuple(value)
    if isinstance(value, Unknown):
        return value.derived()
    return run.unknown("the items of this object", whole)


def limit_items(run: Interpreter, items: Sequence[Any]) -> tuple[Any, ...] | Unknown:
    """Give the items of a new list or tuple, unless they are too many with those in its tuples."""
    if len(items) < 10 and tuple not in map(type, items):  # as in nearly every call
        return tuple(items)
    pending = [items]
    count = 0
    while pending and count <= limits.COMPUTED_ITEMS:
        inner = pending.pop()
        count += len(inner)
        pending += (item for item in inner if type(item) is tuple)
    run.spend(count // 10)
    if count <= limits.COMPUTED_ITEMS:
        return tuple(items)
    return run.unknown("a value of this size", *{id(item): item for item in items}.values())


def _join_items(run: Interpreter, value: Choice, whole: Any) -> tuple[Any, ...] | Unknown:
    """Join the items of two lists, one by one. That takes lists of the same length."""
    run.spend()
    first = list_items(run, value.if_true)
    second = list_items(run, value.if_false)
    if isinstance(first, Unknown) or isinstance(second, Unknown) or len(first) != len(second):
        within = run.unknown("", whole, first, second).within
        return _unknown_by(value, within)
    pairs = zip(first, second, strict=True)
    return tuple(choose(value.condition, one, other, value.place) for one, other in pairs)


def _unknown_by(choice: Choice, within: tuple[Any, ...]) -> Unknown:
    why = explain(choice) or Unknown("the condition on this line", choice.place)
    return Unknown(why.what, why.place, within)


def as_series(run: Interpreter, value: Any) -> Series:
    """Give a loop's items by their number, for a value whose items may not be known."""
    if type(value) is Series:
        return value
    if type(value) is Instance and value.of.has_stand_in and find_method(run, value, "__len__"):
        return Series(length(run, value), lambda _: run.unknown("a batch of the data"), value)
    if type(value) is Section:
        return unknown_series(run.unknown("a loop over the keys of the config"), value)
    items = list_items(run, value)
    if isinstance(items, Unknown):
        return unknown_series(items, value)
    return Series(len(items), lambda at: pick(run, items, at), items)


def unknown_series(why: Unknown, source: Any = None) -> Series:
    return Series(Unknown(why.what, why.place), lambda _: why.derived(), source)


def pick(run: Interpreter, items: tuple[Any, ...], index: Any) -> Any:
    """Give an item or a slice. An index that is not known may pick any of the items."""
    index = run.decide(plain(run, index))
    if type(index) is Choice:
        return run.for_each_choice(index, lambda each: pick(run, items, each))
    if isinstance(index, Term):
        picked = apply(run, operator.getitem, items, index)
        return run.unknown(picked.what, items) if isinstance(picked, Unknown) else picked
    try:
        return items[index]
    except (IndexError, TypeError, ValueError) as error:
        return run.fail(type(error).__name__, str(error))
