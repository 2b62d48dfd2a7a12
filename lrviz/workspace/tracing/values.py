"""What can be asked of any value: its plain form, its truth, its length and its items."""

import operator
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any

from lrviz import limits
from lrviz.workspace.tracing.arithmetic import SELECTING
from lrviz.workspace.tracing.interpreter import (
    CHARACTERS_PER_STEP,
    ITEMS_PER_STEP,
    Interpreter,
    find_tables,
)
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


def apply(interpreter: Interpreter, function: Callable[..., Any], *arguments: Any) -> Any:
    """Apply a pure function to a script's values. The result is a term if any of them is one.

    An exception of the function counts as one that the script raises on the current line.
    """
    plain_arguments = [to_plain(interpreter, argument) for argument in arguments]
    result = compute(function, plain_arguments, interpreter.place)
    if isinstance(result, Error):
        is_new_error = not any(isinstance(argument, Error) for argument in plain_arguments)
        if is_new_error:
            return interpreter.fail(result.kind, result.message)
    if isinstance(result, Unknown):
        interpreter.foreign_calls += 1
        if function not in SELECTING:
            result.within = ()  # it is a new value, and no part of an argument
    return from_plain(interpreter, result)


def to_plain(interpreter: Interpreter, value: Any, depth: int = 0) -> Any:
    """Turn a script's value into a plain Python value, or a term if a part of it is not known.

    `depth` counts the containers and choices around the value, to bound the recursion.
    """
    if isinstance(value, SCALARS):
        return value
    if depth > limits.NESTING:
        return interpreter.unknown("a value that is nested this deeply", value)
    if type(value) is Choice:
        return map_choices(
            interpreter.narrow(value), lambda side: to_plain(interpreter, side, depth + 1)
        )
    if type(value) is OpenWord:
        return interpreter.decide(value)
    if isinstance(value, Term):
        return interpreter.edited.get(value, value)
    interpreter.spend()
    if type(value) is List and value.path is not None and not value.lost:
        return Input(Key(value.path))  # a list of the config that the script has not touched
    if type(value) in (tuple, List, Series):
        return _sequence_to_plain(interpreter, value, depth)
    if type(value) is Dict:
        keys = list_keys(interpreter, value)
        if isinstance(keys, Unknown):
            return keys
        parts = [to_plain(interpreter, interpreter.load(value, key), depth + 1) for key in keys]
        return compute(_pack_dict, [keys, *parts], interpreter.place)
    return interpreter.unknown("what this line makes of an object", value)


def _sequence_to_plain(interpreter: Interpreter, sequence: Any, depth: int) -> Any:
    """Turn a script's list, set, tuple or range into a plain one, or a term if it is not known.

    `depth` counts the containers and choices around it.
    """
    is_set = type(sequence) is List and sequence.is_set
    # The order of a set is not known, and here it does not matter.
    items = list_items(interpreter, interpreter.load(sequence, ITEMS) if is_set else sequence)
    if isinstance(items, Unknown):
        return items
    characters = sum(len(item) for item in items if type(item) is str)
    interpreter.spend(len(items) // ITEMS_PER_STEP + characters // CHARACTERS_PER_STEP)
    parts = [to_plain(interpreter, item, depth + 1) for item in items]
    if is_set:
        return compute(_pack_set, parts, interpreter.place)
    return compute(pack_list if type(sequence) is List else pack, parts, interpreter.place)


def _pack_set(*items: Any) -> set[Any]:
    return set(items)


def _pack_dict(keys: tuple[Any, ...], *values: Any) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


def from_plain(interpreter: Interpreter, value: Any) -> Any:
    """Turn a plain Python value into a script's value. Lists, sets and dicts become new objects."""
    if isinstance(value, list | set):
        return interpreter.new_list(
            [from_plain(interpreter, item) for item in value], is_set=isinstance(value, set)
        )
    if type(value) is tuple:
        return tuple(from_plain(interpreter, item) for item in value)
    if isinstance(value, dict):
        return interpreter.new_dict(
            {key: from_plain(interpreter, item) for key, item in value.items()}
        )
    if isinstance(value, (*SCALARS, Term)):
        return value
    return interpreter.unknown(f"a value of the type {type(value).__name__}")


def decide_truth(interpreter: Interpreter, value: Any) -> Any:
    """Give `bool(value)` for a script's value: True, False, or a term if that is not known."""
    if type(value) is Choice:
        value = interpreter.narrow(value)
    if type(value) is Choice:
        interpreter.spend()
        condition = value.condition
        # `a or b` and `a and b` give the condition itself on one side, where its truth is known.
        if_true = True if value.if_true is condition else decide_truth(interpreter, value.if_true)
        if_false = (
            False if value.if_false is condition else decide_truth(interpreter, value.if_false)
        )
        if if_true is True and if_false is False:
            return condition
        return choose(condition, if_true, if_false, value.place)
    if isinstance(value, Term):
        return interpreter.decide(to_plain(interpreter, value), bool)
    is_sized = type(value) is Instance and find_method(interpreter, value, "__len__") is not None
    if is_sized or type(value) in (List, Dict, Section, Series):
        return decide_truth(interpreter, get_length(interpreter, value))
    return bool(value)


def negate(interpreter: Interpreter, condition: Any) -> Any:
    """Give `not condition`. A term stays inside the result, so a branch on either decides both."""
    if isinstance(condition, Term):
        return Operation(operator.not_, (condition,), interpreter.place)
    return not condition


def find_method(interpreter: Interpreter, instance: Instance, name: str) -> Bound | None:
    """Find a name in an instance's classes, and bind it to the instance. None if none has it."""
    for ancestor in instance.cls.lineage:
        if name in ancestor.entries:
            return Bound(ancestor.entries[name], instance)
    return None


def get_length(interpreter: Interpreter, value: Any) -> Any:
    """Give `len(value)` for a script's value: a number, or a term if that is not known."""
    if type(value) is Choice:
        return interpreter.for_each_choice(value, lambda side: get_length(interpreter, side))
    if type(value) is Series:
        return value.count
    if type(value) is Instance and (method := find_method(interpreter, value, "__len__")):
        return interpreter.call(method, Call((), {}, interpreter.place))
    if type(value) is List and (value.path is not None or value.is_set):
        return apply(interpreter, len, value)
    if type(value) in (tuple, List, Dict, Section):
        items = list_items(interpreter, value)
        return Unknown(items.what, items.place) if isinstance(items, Unknown) else len(items)
    return apply(interpreter, len, value)


def list_keys(interpreter: Interpreter, table: Dict) -> tuple[Any, ...] | Unknown:
    """List the keys of a script's dict. They are unknown if only some branches have one of them."""
    if table.lost:
        return Unknown(table.lost.what, table.lost.place, (table,))
    if type(table) is Section:
        fetch_all_keys(interpreter, table)
    interpreter.load(table, ITEMS)  # tells a loop that the set of keys was looked at
    interpreter.spend(len(table.entries) // ITEMS_PER_STEP)
    keys = []
    for key in list(table.entries):
        is_present = map_choices(interpreter.load(table, key), lambda value: value is not MISSING)
        if isinstance(is_present, Choice):
            return _blame_condition(is_present, (table,))
        if is_present:
            keys.append(key)
    return tuple(keys)


def list_items(interpreter: Interpreter, iterable: Any) -> tuple[Any, ...] | Unknown:
    """List the items that a loop over a script's value goes through, or give why that fails."""
    content = iterable
    if type(iterable) is List:
        fetch_items(interpreter, iterable)
        content = interpreter.load(iterable, ITEMS)
        if iterable.is_set and type(content) is tuple and len(content) > 1:
            return interpreter.unknown("the order of a set")
    if type(content) is tuple:
        return content
    if isinstance(content, Dict):
        return list_keys(interpreter, content)
    if type(content) is Choice:
        return _join_items(interpreter, content, iterable)
    if isinstance(content, Term) and content.is_decidable:
        # The inputs decide only its length. Each item stays a formula of them.
        count = apply(interpreter, len, content)
        content = Series(count, lambda index: apply(interpreter, operator.getitem, iterable, index))
    if type(content) is Series:
        count = interpreter.decide(content.count)
        if isinstance(count, int) and count <= limits.COMPUTED_ITEMS:
            interpreter.spend(count)
            return tuple(map(content.item, range(count)))
        return interpreter.unknown("the number of these items", content.source)
    if isinstance(content, str):
        interpreter.spend(len(content) // ITEMS_PER_STEP)
        return tuple(content)
    if isinstance(content, Unknown):
        return content.derive()
    return interpreter.unknown("the items of this object", iterable)


def limit_items(interpreter: Interpreter, items: Sequence[Any]) -> tuple[Any, ...] | Unknown:
    """Give the items as a tuple, or an unknown value if they are too many.

    The items of nested tuples count too, since a script can double their number with each line.
    """
    if len(items) < ITEMS_PER_STEP and tuple not in map(type, items):  # as in nearly every call
        return tuple(items)
    pending = [items]
    count = 0
    while pending and count <= limits.COMPUTED_ITEMS:
        inner = pending.pop()
        count += len(inner)
        pending += (item for item in inner if type(item) is tuple)
    interpreter.spend(count // ITEMS_PER_STEP)
    if count <= limits.COMPUTED_ITEMS:
        return tuple(items)
    distinct_items = {id(item): item for item in items}.values()
    return interpreter.unknown("a value of this size", *distinct_items)


def _join_items(interpreter: Interpreter, choice: Choice, owner: Any) -> tuple[Any, ...] | Unknown:
    """Turn a choice between two sequences into a tuple of choices, item by item.

    The result is unknown unless both have the same length. `owner` is the list whose content the
    choice is, or else the choice itself.
    """
    interpreter.spend()
    if_true = list_items(interpreter, choice.if_true)
    if_false = list_items(interpreter, choice.if_false)
    if (
        isinstance(if_true, Unknown)
        or isinstance(if_false, Unknown)
        or len(if_true) != len(if_false)
    ):
        return _blame_condition(choice, find_tables((owner, if_true, if_false)))
    pairs = zip(if_true, if_false, strict=True)
    return tuple(choose(choice.condition, first, second, choice.place) for first, second in pairs)


def _blame_condition(choice: Choice, within: tuple[Any, ...]) -> Unknown:
    """Make a value that is unknown because the condition of a choice is.

    `within` holds the objects that the value may be, or be a part of.
    """
    why = explain(choice) or Unknown("the condition on this line", choice.place)
    return Unknown(why.what, why.place, within)


def to_series(interpreter: Interpreter, value: Any) -> Series:
    """Describe a loop over a value by its number of rounds and its item in each round.

    Both may be unknown. The batches of a data loader always are.
    """
    if type(value) is Series:
        return value
    if (
        type(value) is Instance
        and value.cls.has_stand_in
        and find_method(interpreter, value, "__len__")
    ):
        return Series(
            get_length(interpreter, value),
            lambda _: interpreter.unknown("a batch of the data"),
            value,
        )
    if type(value) is Section:
        return make_unknown_series(interpreter.unknown("a loop over the keys of the config"), value)
    items = list_items(interpreter, value)
    if isinstance(items, Unknown):
        return make_unknown_series(items, value)
    return Series(len(items), lambda index: pick_item(interpreter, items, index), items)


def make_unknown_series(why: Unknown, source: Any = None) -> Series:
    """Make a series over `source` whose length and items are unknown, for the cause `why`."""
    return Series(Unknown(why.what, why.place), lambda _: why.derive(), source)


def pick_item(interpreter: Interpreter, items: tuple[Any, ...], index: Any) -> Any:
    """Give `items[index]` for an index or a slice. One that is not known may pick any item."""
    index = interpreter.decide(to_plain(interpreter, index))
    if type(index) is Choice:
        return interpreter.for_each_choice(index, lambda side: pick_item(interpreter, items, side))
    if isinstance(index, Term):
        picked = apply(interpreter, operator.getitem, items, index)
        return interpreter.unknown(picked.what, items) if isinstance(picked, Unknown) else picked
    try:
        return items[index]
    except (IndexError, TypeError, ValueError) as error:
        return interpreter.fail(type(error).__name__, str(error))
