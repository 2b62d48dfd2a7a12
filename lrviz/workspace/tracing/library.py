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
from lrviz.workspace.tracing.interpreter import Interpreter, Model, Raised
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
    as_series,
    length,
    list_items,
    plain,
    truth,
)

_PRIMITIVES = "lrviz.workspace.tracing.stand_ins.primitives"
_TYPES: dict[str, type] = {
    **{
        f"builtins.{each.__name__}": each
        for each in (int, float, bool, str, list, tuple, dict, set)
    },
    "pathlib.Path": PurePath,
    "easydict.EasyDict": dict,
}


def _range(run: Interpreter, call: Call) -> Any:
    bounds = call.arguments
    if call.unread or not 1 <= len(bounds) <= 3:
        return run.unknown("the arguments of range()")
    start = bounds[0] if len(bounds) > 1 else 0
    stop = bounds[1] if len(bounds) > 1 else bounds[0]
    step = call.get(2, "", 1)

    def item(index: Any) -> Any:
        distance = index if step == 1 else apply(run, operator.mul, step, index)
        return distance if start == 0 else apply(run, operator.add, start, distance)

    return Series(apply(run, count_range, start, stop, step), item)


def count_range(start: int, stop: int, step: int) -> int:
    return len(range(start, stop, step))


def _enumerate(run: Interpreter, call: Call) -> Series:
    inner = as_series(run, call.get(0, "iterable"))
    start = call.get(1, "start", 0)

    def item(index: Any) -> Any:
        return apply(run, operator.add, start, index), inner.item(index)

    return Series(inner.count, item, inner.source)


def _zip(run: Interpreter, call: Call) -> Any:
    if call.unread or not call.arguments:
        return run.unknown("the arguments of zip()", *call.arguments)
    parts = [as_series(run, each) for each in call.arguments]
    count = apply(run, min, tuple(each.count for each in parts))
    # The loop is short and known only if all parts are.
    source = next((each.source for each in parts if type(each.source) is not tuple), ())
    return Series(count, lambda index: tuple(each.item(index) for each in parts), source)


def _map(run: Interpreter, call: Call) -> Any:
    function = call.get(0, "")
    items = list_items(run, _zip(run, Call(call.arguments[1:], {}, call.place)))
    if isinstance(items, Unknown):
        return items
    return tuple(run.call(function, Call(each, {}, call.place)) for each in items)


def _reversed(run: Interpreter, call: Call) -> Any:
    items = list_items(run, call.get(0, ""))
    return items if isinstance(items, Unknown) else items[::-1]


def _by_order(function: Callable[..., Any]) -> Model:
    """Model sorted, min or max. A single item needs no key, whatever that would compute."""

    def model(run: Interpreter, call: Call) -> Any:
        if "key" in call.keywords and len(call.arguments) == 1:
            items = list_items(run, call.arguments[0])
            if not isinstance(items, Unknown) and len(items) < 2:
                call = call.after()
                del call.keywords["key"]
        return call_pure(run, function, call)

    return model


def _iterate(run: Interpreter, call: Call) -> Any:
    """An iterator has a state that lrviz does not follow. It may hand out the items of a list."""
    source = call.get(0, "")
    return run.unknown(
        "an iterator", list_items(run, source) if type(source) is not Instance else ()
    )


def _by_name(action: Callable[[Interpreter, Call, str], Any]) -> Model:
    def model(run: Interpreter, call: Call) -> Any:
        name = run.decide(call.get(1, ""))
        if isinstance(name, str):
            return action(run, call, name)
        unknown = run.unknown("which attribute this line means", call.get(0, ""))
        if action is _set_attribute:
            run.lose(unknown, unknown)
        return unknown

    return model


def _get_attribute(run: Interpreter, call: Call, name: str) -> Any:
    if len(call.arguments) < 3:
        return get_attribute(run, call.arguments[0], name)
    found = find_attribute(run, call.arguments[0], name)
    return map_choices(found, lambda each: call.arguments[2] if each is MISSING else each)


def _has_attribute(run: Interpreter, call: Call, name: str) -> Any:
    def is_there(value: Any) -> Any:
        is_guess = isinstance(value, Foreign) and value.name.endswith(f".{name}")
        if is_guess or getattr(call.arguments[0], "lost", None):
            return run.unknown(f"whether this object has the attribute {name}")
        return value is not MISSING

    return map_choices(find_attribute(run, call.arguments[0], name), is_there)


def _set_attribute(run: Interpreter, call: Call, name: str) -> None:
    set_attribute(run, call.arguments[0], name, call.get(2, ""))


def _is_instance(run: Interpreter, value: Any, kinds: Any) -> Any:
    if type(value) is Choice:
        return run.for_each_choice(value, lambda each: _is_instance(run, each, kinds))
    if type(kinds) is tuple:
        return apply(run, any, tuple(_is_instance(run, value, kind) for kind in kinds))
    built_in = _TYPES.get(kinds.name) if isinstance(kinds, Foreign) else None
    if isinstance(value, Unknown):
        return Unknown(value.what, value.place)
    if isinstance(value, Term):
        if built_in in (list, tuple, dict, set) and is_scalar(value):
            return False
        if built_in:
            return compute(isinstance, [value, built_in], run.place)
    elif type(kinds) is Class:
        return type(value) is Instance and kinds in value.of.lineage
    elif built_in:
        return issubclass(_type_of(value), built_in)
    return run.unknown("the type of this value")


def _type_of(value: Any) -> type:
    if type(value) is List:
        return set if value.is_set else list
    return dict if isinstance(value, Dict) else type(value)


def _super(run: Interpreter, call: Call) -> Any:
    function = run.frame.function
    if len(call.arguments) == 2 and type(call.arguments[0]) is Class:
        return Super(call.arguments[1], call.arguments[0])
    if function and function.owner and function.code.args.args:
        return Super(run.load(run.frame, function.code.args.args[0].arg), function.owner)
    return run.unknown("super()", *call.arguments)


def _copy(run: Interpreter, value: Any, *, is_deep: bool, depth: int = 0) -> Any:
    def inner(item: Any) -> Any:
        return _copy(run, item, is_deep=True, depth=depth + 1) if is_deep else item

    run.spend(1 + depth)
    if type(value) is Choice:
        return run.for_each_choice(value, lambda each: _copy(run, each, is_deep=is_deep))
    if type(value) is tuple:
        return tuple(map(inner, value))
    if type(value) is List and not value.is_set:
        return copy_list(run, inner(list_items(run, value)))
    if isinstance(value, Dict):
        copy = copy_dict(run, value)
        copy.entries.update({key: inner(item) for key, item in copy.entries.items()})
        return copy
    if type(value) is Namespace:
        return run.new(Namespace(_copy(run, value.attributes, is_deep=is_deep)))
    if type(value) is Instance:
        return run.new(Instance(value.of, _copy(run, value.attributes, is_deep=is_deep)))
    return run.unknown("a copy of this set") if type(value) is List else value


def _easy_dict(run: Interpreter, call: Call) -> Dict:
    """An empty one may become the config, when a trainer's function loads the file into it."""
    table = update_from_call(run, run.new(Section(None)), call)
    for key, value in table.entries.items():
        if type(value) is Dict:
            table.entries[key] = _easy_dict(run, Call([value], {}, call.place))
    return table


def _namespace(run: Interpreter, call: Call) -> Namespace:
    return run.new(Namespace(update_from_call(run, run.new_dict({}), call)))


def _as_dict(run: Interpreter, call: Call) -> Any:
    return _copy(run, view_attributes(run, call.get(0, "obj")), is_deep=True)


def _exit(run: Interpreter, call: Call) -> None:
    raise Raised("SystemExit", "", run.place)


def _add_search_path(run: Interpreter, call: Call) -> None:
    folder = make_absolute(run, call.arguments[-1]) if call.arguments else None
    if isinstance(folder, str):
        run.search_path.insert(0 if len(call.arguments) > 1 else len(run.search_path), Path(folder))


def _spawn(run: Interpreter, call: Call) -> None:
    """Follow the first of the processes that torch.multiprocessing starts."""
    given = list_items(run, call.get(1, "args", ()))
    inner = Call([0] if isinstance(given, Unknown) else [0, *given], {}, call.place)
    inner.unread = given if isinstance(given, Unknown) else None
    run.call(call.get(0, "fn"), inner)


def _record(run: Interpreter, call: Call) -> None:
    """Keep each keyword as it is now. An object stays itself, to be told from others."""
    values = {
        name: value if type(value) is Instance else plain(run, value)
        for name, value in call.keywords.items()
    }
    run.record(call.arguments[0], values)


def _size_of(run: Interpreter, call: Call) -> Any:
    """A dataset that lrviz did not enter gets a variable for its size."""
    dataset = call.arguments[0]
    if type(dataset) is Choice:
        return run.for_each_choice(dataset, lambda each: _size_of(run, Call([each], {}, None)))
    if not isinstance(dataset, Unknown):
        return length(run, dataset)
    return size_of(run, dataset)


def size_of(run: Interpreter, dataset: Unknown) -> Variable:
    if dataset not in run.sizes:
        run.sizes[dataset] = Variable(dataset)
    return run.sizes[dataset]


def _length(run: Interpreter, call: Call) -> Any:
    value = call.get(0, "")
    is_object = isinstance(value, Foreign) and (value.is_object or value in run.sizes)
    return size_of(run, value) if is_object else length(run, value)


def _holds_dicts(run: Interpreter, call: Call) -> bool:
    """Tell whether the parameters of an optimizer may be groups, with settings of their own."""
    items = list_items(run, call.arguments[0])
    return any(isinstance(table, Dict) for table in run.unknown("", items).within)


def _progress_bar(run: Interpreter, call: Call) -> Any:
    source = call.get(0, "iterable")
    return run.unknown("a progress bar") if source is None else as_series(run, source)


LIBRARY: dict[str, Model] = {
    "builtins.len": _length,
    "builtins.bool": lambda run, call: apply(run, bool, truth(run, call.get(0, "", False))),
    "builtins.list": lambda run, call: copy_list(run, call.get(0, "", ())),
    "builtins.set": lambda run, call: copy_list(run, call.get(0, "", ()), is_set=True),
    "builtins.tuple": lambda run, call: list_items(run, call.get(0, "", ())),
    "builtins.dict": lambda run, call: update_from_call(run, run.new_dict({}), call),
    "collections.OrderedDict": lambda run, call: update_from_call(run, run.new_dict({}), call),
    "builtins.range": _range,
    "builtins.enumerate": _enumerate,
    "builtins.zip": _zip,
    "builtins.map": _map,
    "builtins.reversed": _reversed,
    **{f"builtins.{each.__name__}": _by_order(each) for each in (sorted, min, max)},
    "builtins.iter": _iterate,
    "builtins.getattr": _by_name(_get_attribute),
    "builtins.hasattr": _by_name(_has_attribute),
    "builtins.setattr": _by_name(_set_attribute),
    "builtins.isinstance": lambda run, call: _is_instance(run, call.get(0, ""), call.get(1, "")),
    "builtins.vars": lambda run, call: view_attributes(run, call.get(0, "", run.frame)),
    "builtins.globals": lambda run, call: run.unknown("globals()", run.frame.module.frame),
    "builtins.exec": lambda run, call: run.lose(run.frame, run.unknown("exec()")),
    "builtins.super": _super,
    "builtins.print": lambda run, call: None,
    **dict.fromkeys(("builtins.exit", "builtins.quit", "sys.exit"), _exit),
    **dict.fromkeys(("sys.path.insert", "sys.path.append"), _add_search_path),
    "os.getenv": lambda run, call: load_entry(
        run, run.environment, call.get(0, "key"), call.get(1, "default")
    ),
    "functools.partial": lambda run, call: (
        call.unread or Bound(call.get(0, ""), *call.arguments[1:], keywords=call.keywords)
    ),
    "copy.copy": lambda run, call: _copy(run, call.get(0, "x"), is_deep=False),
    "copy.deepcopy": lambda run, call: _copy(run, call.get(0, "x"), is_deep=True),
    "dataclasses.asdict": _as_dict,
    **dict.fromkeys(("argparse.Namespace", "types.SimpleNamespace"), _namespace),
    "easydict.EasyDict": _easy_dict,
    **dict.fromkeys(("tqdm.tqdm", "tqdm.auto.tqdm"), _progress_bar),
    **dict.fromkeys(("tqdm.trange", "tqdm.auto.trange"), _range),
    "torch.multiprocessing.spawn": _spawn,
    f"{_PRIMITIVES}.record": _record,
    f"{_PRIMITIVES}.unknown": lambda run, call: run.unknown(call.arguments[0]),
    f"{_PRIMITIVES}.error": lambda run, call: Error(call.get(0, ""), call.get(1, ""), run.place),
    f"{_PRIMITIVES}.given": lambda run, call: Input(call.arguments[0]),
    f"{_PRIMITIVES}.size_of": _size_of,
    f"{_PRIMITIVES}.holds_dicts": _holds_dicts,
}
