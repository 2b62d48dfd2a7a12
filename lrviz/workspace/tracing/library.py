"""The functions of Python and of common libraries that act on a script's objects."""

import operator
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

from lrviz.workspace.tracing.attributes import (
    call_pure,
    find_attribute,
    get_attribute,
    set_attribute,
    view_attributes,
)
from lrviz.workspace.tracing.containers import (
    copy_dict,
    copy_list,
    load_entry,
    update_from_call,
)
from lrviz.workspace.tracing.files import make_absolute
from lrviz.workspace.tracing.interpreter import Interpreter, Model, Raised, find_tables
from lrviz.workspace.tracing.objects import (
    MISSING,
    Bound,
    Call,
    Class,
    Dict,
    Foreign,
    Instance,
    List,
    Namespace,
    Section,
    Series,
    Super,
    replace_missing,
)
from lrviz.workspace.tracing.solving import compute
from lrviz.workspace.tracing.terms import (
    Choice,
    Error,
    Input,
    Term,
    Unknown,
    Variable,
    is_scalar,
    map_choices,
)
from lrviz.workspace.tracing.values import (
    apply,
    decide_truth,
    get_length,
    list_items,
    to_plain,
    to_series,
)

_PRIMITIVES = "lrviz.workspace.tracing.stand_ins.primitives"
_BUILTIN_TYPES = (int, float, bool, str, list, tuple, dict, set)
# By dotted name: the types that `isinstance` can test for, beside the script's own classes.
_TYPES: dict[str, type] = {
    **{f"builtins.{kind.__name__}": kind for kind in _BUILTIN_TYPES},
    "pathlib.Path": PurePath,
    "easydict.EasyDict": dict,
}


def _make_range(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `range(…)`. Give a series, whose bounds need not be known."""
    bounds = call.arguments
    if call.unread or not 1 <= len(bounds) <= 3:
        return interpreter.unknown("the arguments of range()")
    start = bounds[0] if len(bounds) > 1 else 0
    stop = bounds[1] if len(bounds) > 1 else bounds[0]
    step = call.get(2, "", 1)

    def get_item(index: Any) -> Any:
        distance = index if step == 1 else apply(interpreter, operator.mul, step, index)
        return distance if start == 0 else apply(interpreter, operator.add, start, distance)

    return Series(apply(interpreter, _count_range, start, stop, step), get_item)


def _count_range(start: int, stop: int, step: int) -> int:
    return len(range(start, stop, step))


def _enumerate(interpreter: Interpreter, call: Call) -> Series:
    """Stand in for `enumerate(iterable, start)`. Give a series of (number, item) pairs."""
    inner = to_series(interpreter, call.get(0, "iterable"))
    start = call.get(1, "start", 0)

    def get_item(index: Any) -> Any:
        return apply(interpreter, operator.add, start, index), inner.item(index)

    return Series(inner.count, get_item, inner.source)


def _zip(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `zip(…)`. Give a series of tuples, as long as the shortest argument."""
    if call.unread or not call.arguments:
        return interpreter.unknown("the arguments of zip()", *call.arguments)
    parts = [to_series(interpreter, argument) for argument in call.arguments]
    count = apply(interpreter, min, tuple(part.count for part in parts))
    # The loop is short and known only if all parts are.
    source = next((part.source for part in parts if type(part.source) is not tuple), ())
    return Series(count, lambda index: tuple(part.item(index) for part in parts), source)


def _map(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `map(function, *iterables)`. All results are computed at once, as a tuple."""
    function = call.get(0, "")
    iterables = call.arguments[1:]
    rows = list_items(interpreter, _zip(interpreter, Call(iterables, {}, call.place)))
    if isinstance(rows, Unknown):
        return rows
    return tuple(interpreter.call(function, Call(row, {}, call.place)) for row in rows)


def _reverse(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `reversed(sequence)`. Give a tuple, or an unknown value."""
    items = list_items(interpreter, call.get(0, ""))
    return items if isinstance(items, Unknown) else items[::-1]


def _make_ordering_model(function: Callable[..., Any]) -> Model:
    """Make the model of `sorted`, `min` or `max`.

    It drops the argument `key` if there is at most one item, since the key may not be computable.
    """

    def model(interpreter: Interpreter, call: Call) -> Any:
        if "key" in call.keywords and len(call.arguments) == 1:
            items = list_items(interpreter, call.arguments[0])
            if not isinstance(items, Unknown) and len(items) < 2:
                call = call.after()  # a copy
                del call.keywords["key"]
        return call_pure(interpreter, function, call)

    return model


def _make_iterator(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `iter(source)`. The result is unknown, since its state is not followed."""
    source = call.get(0, "")
    if type(source) is Instance:
        return interpreter.unknown("an iterator")
    # It may hand out the objects in a list.
    return interpreter.unknown("an iterator", list_items(interpreter, source))


def _make_attribute_model(
    action: Callable[[Interpreter, Call, str], Any], *, changes_owner: bool = False
) -> Model:
    """Make the model of a function such as `getattr(owner, name)`, which calls `action`.

    If the name is not known, the result is unknown. With `changes_owner`, so is the owner then.
    """

    def model(interpreter: Interpreter, call: Call) -> Any:
        name = interpreter.decide(call.get(1, ""))
        if isinstance(name, str):
            return action(interpreter, call, name)
        owner = call.get(0, "")
        unknown = interpreter.unknown("which attribute this line means", owner)
        if changes_owner:
            interpreter.lose(owner, unknown)
        return unknown

    return model


def _get_attribute(interpreter: Interpreter, call: Call, name: str) -> Any:
    """Stand in for `getattr(owner, name)`, which may have a default as its third argument."""
    owner = call.arguments[0]
    if len(call.arguments) < 3:
        return get_attribute(interpreter, owner, name)
    default = call.arguments[2]
    return replace_missing(find_attribute(interpreter, owner, name), default)


def _has_attribute(interpreter: Interpreter, call: Call, name: str) -> Any:
    """Stand in for `hasattr(owner, name)`. Give True, False, or a term if that is not known."""
    owner = call.arguments[0]

    def is_present(value: Any) -> Any:
        # Any attribute of a library's object is taken to exist when it is read.
        is_guess = isinstance(value, Foreign) and value.name.endswith(f".{name}")
        if is_guess or getattr(owner, "lost", None):
            return interpreter.unknown(f"whether this object has the attribute {name}")
        return value is not MISSING

    return map_choices(find_attribute(interpreter, owner, name), is_present)


def _set_attribute(interpreter: Interpreter, call: Call, name: str) -> None:
    """Stand in for `setattr(owner, name, value)`."""
    set_attribute(interpreter, call.arguments[0], name, call.get(2, ""))


def _is_instance(interpreter: Interpreter, value: Any, kinds: Any) -> Any:
    """Give `isinstance(value, kinds)`: True, False, or a term if that is not known."""
    if type(value) is Choice:
        return interpreter.for_each_choice(
            value, lambda side: _is_instance(interpreter, side, kinds)
        )
    if type(kinds) is tuple:
        return apply(
            interpreter, any, tuple(_is_instance(interpreter, value, kind) for kind in kinds)
        )
    python_type = _TYPES.get(kinds.name) if isinstance(kinds, Foreign) else None
    if isinstance(value, Unknown):
        return Unknown(value.what, value.place)
    if isinstance(value, Term):
        if python_type in (list, tuple, dict, set) and is_scalar(value):
            return False
        if python_type:
            return compute(isinstance, [value, python_type], interpreter.place)
    elif type(kinds) is Class:
        return type(value) is Instance and kinds in value.cls.lineage
    elif python_type:
        return issubclass(_get_python_type(value), python_type)
    return interpreter.unknown("the type of this value")


def _get_python_type(value: Any) -> type:
    """Give the type that a known value of the script would have in Python."""
    if type(value) is List:
        return set if value.is_set else list
    return dict if isinstance(value, Dict) else type(value)


def _make_super(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `super(cls, instance)`, and for `super()` inside a method."""
    if len(call.arguments) == 2 and type(call.arguments[0]) is Class:
        subclass, instance = call.arguments
        return Super(instance, subclass)
    method = interpreter.frame.function
    if method and method.owner and method.code.args.args:
        self_name = method.code.args.args[0].arg
        return Super(interpreter.load(interpreter.frame, self_name), method.owner)
    return interpreter.unknown("super()", *call.arguments)


def _copy(interpreter: Interpreter, value: Any, *, is_deep: bool, depth: int = 0) -> Any:
    """Copy a script's value, as `copy.copy` or `copy.deepcopy` does.

    `depth` counts the containers around it. Deeper copies cost more steps, so that one of an object
    which holds itself ends.
    """

    def copy_item(item: Any) -> Any:
        return _copy(interpreter, item, is_deep=True, depth=depth + 1) if is_deep else item

    interpreter.spend(1 + depth)
    if type(value) is Choice:
        return interpreter.for_each_choice(
            value, lambda side: _copy(interpreter, side, is_deep=is_deep)
        )
    if type(value) is tuple:
        return tuple(map(copy_item, value))
    if type(value) is List and not value.is_set:
        return copy_list(interpreter, copy_item(list_items(interpreter, value)))
    if isinstance(value, Dict):
        copy = copy_dict(interpreter, value)
        copy.entries.update({key: copy_item(item) for key, item in copy.entries.items()})
        return copy
    if type(value) is Namespace:
        return interpreter.new(Namespace(_copy(interpreter, value.attributes, is_deep=is_deep)))
    if type(value) is Instance:
        return interpreter.new(
            Instance(value.cls, _copy(interpreter, value.attributes, is_deep=is_deep))
        )
    return interpreter.unknown("a copy of this set") if type(value) is List else value


def _make_easy_dict(interpreter: Interpreter, call: Call) -> Dict:
    """Stand in for `EasyDict(…)`, whose keys are attributes too, also in nested dicts.

    An empty one may become the config, when a trainer's function loads the file into it.
    """
    table = update_from_call(interpreter, interpreter.new(Section(None)), call)
    for key, value in table.entries.items():
        if type(value) is Dict:
            table.entries[key] = _make_easy_dict(interpreter, Call([value], {}, call.place))
    return table


def _make_namespace(interpreter: Interpreter, call: Call) -> Namespace:
    """Stand in for `Namespace(…)` and `SimpleNamespace(…)`, whose keywords become attributes."""
    return interpreter.new(Namespace(update_from_call(interpreter, interpreter.new_dict({}), call)))


def _convert_to_dict(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `dataclasses.asdict(obj)`. Give a deep copy of the object's attributes."""
    return _copy(interpreter, view_attributes(interpreter, call.get(0, "obj")), is_deep=True)


def exit_script(interpreter: Interpreter, call: Call) -> None:
    """Stand in for a function that ends the script, such as `sys.exit`."""
    raise Raised("SystemExit", "", interpreter.place)


def _add_search_path(interpreter: Interpreter, call: Call) -> None:
    """Stand in for `sys.path.append(folder)`, and for `insert`, which always puts it first."""
    if not call.arguments:
        return
    folder = make_absolute(interpreter, call.arguments[-1])
    if not isinstance(folder, str):
        return
    is_insert = len(call.arguments) > 1
    if is_insert:
        interpreter.search_path.insert(0, Path(folder))
    else:
        interpreter.search_path.append(Path(folder))


def _spawn(interpreter: Interpreter, call: Call) -> None:
    """Stand in for `torch.multiprocessing.spawn(fn, args)`. Only the first process is followed."""
    rank = 0
    worker_call = Call([rank], {}, call.place)
    arguments = list_items(interpreter, call.get(1, "args", ()))
    if isinstance(arguments, Unknown):
        worker_call.unread = arguments
    else:
        worker_call.arguments += arguments
    interpreter.call(call.get(0, "fn"), worker_call)


def _record(interpreter: Interpreter, call: Call) -> None:
    """Add an event for a stand-in's call `record(kind, **values)`.

    Each value is kept as it is now. An instance stays itself, so that it can be told from others.
    """
    values = {
        name: value if type(value) is Instance else to_plain(interpreter, value)
        for name, value in call.keywords.items()
    }
    interpreter.record(call.arguments[0], values)


def _measure_dataset(interpreter: Interpreter, dataset: Any) -> Any:
    """Give the length of a dataset. It is a variable if lrviz has not entered its class."""
    if type(dataset) is Choice:
        return interpreter.for_each_choice(
            dataset, lambda side: _measure_dataset(interpreter, side)
        )
    if isinstance(dataset, Unknown):
        return _get_size_variable(interpreter, dataset)
    return get_length(interpreter, dataset)


def _get_size_variable(interpreter: Interpreter, dataset: Unknown) -> Variable:
    """Give the variable that stands for the length of a dataset, the same one each time."""
    if dataset not in interpreter.sizes:
        interpreter.sizes[dataset] = Variable(dataset)
    return interpreter.sizes[dataset]


def _measure_length(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `len(value)`. A library's object may be a dataset, and gets a variable."""
    value = call.get(0, "")  # the first argument, which has no keyword
    # A Foreign value comes from a library. It is an object if a class has made it.
    if isinstance(value, Foreign) and (value.is_object or value in interpreter.sizes):
        return _get_size_variable(interpreter, value)
    return get_length(interpreter, value)


def _holds_dicts(interpreter: Interpreter, call: Call) -> bool:
    """Tell whether any item of the call's first argument may be a dict.

    The parameters of an optimizer are then groups, with settings of their own.
    """
    items = list_items(interpreter, call.arguments[0])
    return any(isinstance(table, Dict) for table in find_tables((items,)))


def _make_progress_bar(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `tqdm(iterable)`, which goes through the same items as its argument."""
    source = call.get(0, "iterable")
    return (
        interpreter.unknown("a progress bar") if source is None else to_series(interpreter, source)
    )


def _make_partial(interpreter: Interpreter, call: Call) -> Bound | Unknown:
    """Stand in for `functools.partial(function, …)`. It is unknown if its arguments are."""
    if call.unread:
        return call.unread
    function = call.get(0, "")
    return Bound(function, *call.arguments[1:], keywords=call.keywords)


LIBRARY: dict[str, Model] = {
    "builtins.len": _measure_length,
    "builtins.bool": lambda interpreter, call: apply(
        interpreter, bool, decide_truth(interpreter, call.get(0, "", False))
    ),
    "builtins.list": lambda interpreter, call: copy_list(interpreter, call.get(0, "", ())),
    "builtins.set": lambda interpreter, call: copy_list(
        interpreter, call.get(0, "", ()), is_set=True
    ),
    "builtins.tuple": lambda interpreter, call: list_items(interpreter, call.get(0, "", ())),
    "builtins.dict": lambda interpreter, call: update_from_call(
        interpreter, interpreter.new_dict({}), call
    ),
    "collections.OrderedDict": lambda interpreter, call: update_from_call(
        interpreter, interpreter.new_dict({}), call
    ),
    "builtins.range": _make_range,
    "builtins.enumerate": _enumerate,
    "builtins.zip": _zip,
    "builtins.map": _map,
    "builtins.reversed": _reverse,
    **{f"builtins.{order.__name__}": _make_ordering_model(order) for order in (sorted, min, max)},
    "builtins.iter": _make_iterator,
    "builtins.getattr": _make_attribute_model(_get_attribute),
    "builtins.hasattr": _make_attribute_model(_has_attribute),
    "builtins.setattr": _make_attribute_model(_set_attribute, changes_owner=True),
    "builtins.isinstance": lambda interpreter, call: _is_instance(
        interpreter, call.get(0, ""), call.get(1, "")
    ),
    "builtins.vars": lambda interpreter, call: view_attributes(
        interpreter, call.get(0, "", interpreter.frame)
    ),
    "builtins.globals": lambda interpreter, call: interpreter.unknown(
        "globals()", interpreter.frame.module.frame
    ),
    "builtins.exec": lambda interpreter, call: interpreter.lose(
        interpreter.frame, interpreter.unknown("exec()")
    ),
    "builtins.super": _make_super,
    "builtins.print": lambda interpreter, call: None,
    **dict.fromkeys(("builtins.exit", "builtins.quit", "sys.exit"), exit_script),
    **dict.fromkeys(("sys.path.insert", "sys.path.append"), _add_search_path),
    "os.getenv": lambda interpreter, call: load_entry(
        interpreter, interpreter.environment, call.get(0, "key"), call.get(1, "default")
    ),
    "functools.partial": _make_partial,
    "copy.copy": lambda interpreter, call: _copy(interpreter, call.get(0, "x"), is_deep=False),
    "copy.deepcopy": lambda interpreter, call: _copy(interpreter, call.get(0, "x"), is_deep=True),
    "dataclasses.asdict": _convert_to_dict,
    **dict.fromkeys(("argparse.Namespace", "types.SimpleNamespace"), _make_namespace),
    "easydict.EasyDict": _make_easy_dict,
    **dict.fromkeys(("tqdm.tqdm", "tqdm.auto.tqdm"), _make_progress_bar),
    **dict.fromkeys(("tqdm.trange", "tqdm.auto.trange"), _make_range),
    "torch.multiprocessing.spawn": _spawn,
    f"{_PRIMITIVES}.record": _record,
    f"{_PRIMITIVES}.unknown": lambda interpreter, call: interpreter.unknown(call.arguments[0]),
    f"{_PRIMITIVES}.error": lambda interpreter, call: Error(
        call.get(0, ""), call.get(1, ""), interpreter.place
    ),
    f"{_PRIMITIVES}.given": lambda interpreter, call: Input(call.arguments[0]),
    f"{_PRIMITIVES}.size_of": lambda interpreter, call: _measure_dataset(
        interpreter, call.arguments[0]
    ),
    f"{_PRIMITIVES}.holds_dicts": _holds_dicts,
}
