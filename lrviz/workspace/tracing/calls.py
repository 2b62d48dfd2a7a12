"""Calls. A function of the checkout is entered. Of a library's, lrviz knows what it may change."""

import ast
import sys
from functools import lru_cache
from typing import Any

from lrviz import limits
from lrviz.workspace.tracing.arithmetic import FUNCTIONS
from lrviz.workspace.tracing.attributes import call_pure
from lrviz.workspace.tracing.blocks import read_block
from lrviz.workspace.tracing.containers import store_entry, update_from_call
from lrviz.workspace.tracing.files import note_changed_disk
from lrviz.workspace.tracing.interpreter import Interpreter, OpenCall, find_optimizers, find_tables
from lrviz.workspace.tracing.modules import drop_missing, is_inside
from lrviz.workspace.tracing.objects import (
    MISSING,
    NAMELESS,
    RESULT,
    Bound,
    Call,
    Class,
    Dict,
    Foreign,
    Frame,
    Function,
    Instance,
    List,
    Native,
    Table,
    replace_missing,
)
from lrviz.workspace.tracing.terms import Choice, Unknown
from lrviz.workspace.tracing.values import find_method

# Libraries whose functions leave a script's dicts and objects as they are.
_WELL_KNOWN = {
    *("torch", "torchvision", "numpy", "pandas", "sklearn", "matplotlib", "cv2", "PIL", "yaml"),
    *("tqdm", "rich", "loguru", "tabulate", "wandb", "mlflow", "comet_ml", "tensorboardX"),
}
_CHANGES_ARGUMENTS = ("random.shuffle", "heapq.", "operator.", "builtins.exec", "builtins.delattr")
# Methods that only read their object and their arguments.
_READING = {
    *("get", "items", "keys", "values", "copy", "index", "count", "item", "state_dict"),
    *("format", "join", "split", "strip", "lower", "upper", "startswith", "endswith"),
    *("info", "debug", "warning", "error", "exception", "log", "print", "write"),
}
_CHANGES_DISK = ("os.system", "os.rename", "os.symlink", "subprocess.", "shutil.", "gdown.")
_DOWNLOADS = ("download", "extract", "urlretrieve")


def call_value(interpreter: Interpreter, callee: Any, call: Call) -> Any:
    """Call any value of the script, such as a function or a class, and give the result."""
    kind = type(callee)
    if kind is Function:
        return _enter_function(interpreter, callee, call)
    if kind is Native:
        return callee.function(interpreter, call)
    if kind is Bound:
        call = call.after(*callee.arguments)
        call.keywords = {**callee.keywords, **call.keywords}
        return call_value(interpreter, callee.function, call)
    if kind is Choice:
        return interpreter.for_each_choice(callee, lambda side: call_value(interpreter, side, call))
    if kind is Class:
        return _construct(interpreter, callee, call)
    if kind is Instance and (method := find_method(interpreter, callee, "__call__")):
        return call_value(interpreter, method, call)
    if kind is not Foreign:
        unknown = (
            callee if isinstance(callee, Unknown) else interpreter.unknown("this call", callee)
        )
        callee = Foreign(NAMELESS, unknown.place, unknown)
    return _call_library(interpreter, callee, call)


def _call_library(interpreter: Interpreter, callee: Foreign, call: Call) -> Any:
    """Call a library's function: by its model if there is one, or else without following it."""
    name = callee.name
    if model := interpreter.world.models.get(name) or interpreter.library.get(name):
        return model(interpreter, call)
    if name in FUNCTIONS:
        return call_pure(interpreter, FUNCTIONS[name], call)
    method_name = name.rpartition(".")[2]
    if method_model := interpreter.world.models.get(f".{method_name}"):
        return method_model(interpreter, call.after(callee))
    return call_unseen(interpreter, callee, call)


def call_unseen(interpreter: Interpreter, callee: Foreign, call: Call) -> Foreign:
    """Give the result of a call that is not followed, and make unknown what it may change."""
    name = callee.name
    result = Foreign(f"{name}()", interpreter.place, callee, call)
    last_name = name.rpartition(".")[2]
    interpreter.foreign_calls += 1
    interpreter.called.add(name)
    if last_name in _READING or is_inside(name, interpreter.world.readers):
        return result
    if name.startswith(_CHANGES_DISK) or any(word in last_name for word in _DOWNLOADS):
        note_changed_disk(interpreter)
    interpreter.lose(callee, result)  # a method may change its object
    passed_objects = find_tables((*call.arguments, *call.keywords.values()))
    if passed_objects:
        _lose_changed_arguments(interpreter, callee, passed_objects, result)
    return result


def _lose_changed_arguments(
    interpreter: Interpreter, callee: Foreign, passed_objects: tuple[Table, ...], result: Foreign
) -> None:
    """Make unknown those objects that a call which is not followed may change, going by its name.

    `result` is the result of the call. It serves as the cause, and learns which objects it may be.
    """
    name = callee.name
    library = name.partition(".")[0]
    is_standard = library in sys.stdlib_module_names
    is_known = is_standard or library in _WELL_KNOWN or library in interpreter.world.libraries
    # A model or a dataset keeps its settings, and does not edit them.
    is_trusted = is_known or _is_method_or_class(callee)
    if name.startswith(_CHANGES_ARGUMENTS) or not is_trusted:
        interpreter.lose(passed_objects, result)
    elif is_standard:
        # It may hand back the items, as itertools.chain does.
        containers = (table for table in passed_objects if isinstance(table, List | Dict))
        result.within = find_tables(item for table in containers for item in table.entries.values())
    elif library not in _WELL_KNOWN or "optim" in name:
        interpreter.lose(tuple(find_optimizers(passed_objects)), result)


def _is_method_or_class(callee: Foreign) -> bool:
    """Tell whether a library's callable looks like an object's method or like a class."""
    name = callee.name
    if "()" in name or name.startswith(f"{NAMELESS}."):
        return True
    last_name = name.rpartition(".")[2]
    return last_name[:1].isupper() or type(callee.owner) is Class


def _construct(interpreter: Interpreter, cls: Class, call: Call) -> Any:
    """Call a class: make an instance, and initialise it. With a library's base, it is unknown."""
    if cls.foreign_base:
        # Such as a model or a dataset. Most of what it does is its library's.
        return call_unseen(interpreter, Foreign(cls.code.name, interpreter.place, cls), call)
    instance = interpreter.new(Instance(cls, interpreter.new_dict({})))
    initialise = find_method(interpreter, instance, "__init__")
    if cls.fields is not None and "__init__" not in cls.entries:
        _fill_fields(interpreter, instance, cls.fields, call)
        initialise = find_method(interpreter, instance, "__post_init__")
        call = Call((), {}, call.place)
    if initialise:
        call_value(interpreter, initialise, call)
    return instance


def _fill_fields(
    interpreter: Interpreter, instance: Instance, fields: list[str], call: Call
) -> None:
    """Set the fields of a new instance from a call, as the `__init__` of a dataclass does."""
    for position, name in enumerate(fields):
        default = _make_field_default(interpreter, instance, name)
        value = replace_missing(call.get(position, name, default), default)
        store_entry(interpreter, instance.attributes, name, value)
        if written := call.find_written(name):
            instance.attributes.places[name] = written


def _make_field_default(interpreter: Interpreter, instance: Instance, name: str) -> Any:
    """Give the default of a field of a dataclass's instance. It is unknown if there is none."""
    member = find_method(interpreter, instance, name)
    if member is None:
        return interpreter.unknown(f"the field {name}")
    declared = member.function  # any value that the class's body sets, not only a function
    if isinstance(declared, Foreign) and declared.name == "dataclasses.field()" and declared.call:
        options = declared.call.keywords
        if factory := options.get("default_factory"):
            return call_value(interpreter, factory, Call((), {}, interpreter.place))
        return options.get("default", declared)
    return declared


def _enter_function(interpreter: Interpreter, function: Function, call: Call) -> Any:
    """Read the body of a script's function in a new frame, and give what it returns.

    The result is unknown for a generator, for calls that are nested too deeply, and for a
    recursion whose end cannot be decided.
    """
    code = function.code
    uncertainty = len(interpreter.assumptions) + len(interpreter.loops)
    recurses = any(
        outer.code is code and outer.uncertainty < uncertainty for outer in interpreter.calls
    )
    if recurses and not function.closure.module.is_stand_in:
        # The first call shows all that the function does to values which are not known.
        return interpreter.unknown(f"how often {function.name}() calls itself", *call.arguments)
    if len(interpreter.calls) >= limits.SCRIPT_DEPTH or _is_generator(code):
        unknown = interpreter.unknown(f"{function.name}()")
        interpreter.lose((*call.arguments, *call.keywords.values()), unknown)
        return unknown
    frame = interpreter.new(Frame(function.closure.module, function.closure, function))
    frame.entries[RESULT] = None
    if refusal := _bind_arguments(interpreter, function, call, frame):
        error = interpreter.fail("TypeError", f"{function.name}() {refusal}")
        interpreter.lose(tuple(find_optimizers(call.arguments)), error)
        return error
    caller_frame = interpreter.frame
    caller_place = interpreter.place
    interpreter.frame = frame
    interpreter.calls.append(OpenCall(code, uncertainty))
    interpreter.entered.add(code)
    try:
        if isinstance(code, ast.Lambda):
            return interpreter.evaluate(code.body)
        read_block(interpreter, code.body)
        return interpreter.narrow(frame.entries[RESULT])
    finally:
        interpreter.calls.pop()
        interpreter.frame = caller_frame
        interpreter.place = caller_place


@lru_cache(maxsize=1024)
def _is_generator(code: ast.FunctionDef | ast.Lambda) -> bool:
    """Tell whether a statement of the function yields. Nested definitions do not count."""
    pending: list[ast.AST] = list(code.body) if isinstance(code.body, list) else []
    while pending:
        node = pending.pop()
        value = getattr(node, "value", None)
        if isinstance(value, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            for block in ("body", "orelse", "handlers", "finalbody"):
                pending += getattr(node, block, ())
    return False


def _bind_arguments(interpreter: Interpreter, function: Function, call: Call, frame: Frame) -> str:
    """Set each parameter of a function in its new frame, from the call or from its default.

    Return why Python would refuse the call, or "" if it would not.
    """
    signature = function.code.args
    positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    unread = call.unread  # why there may be more arguments, which would replace the defaults
    if function.is_wrapped and not (call.arguments or call.keywords):
        unread = interpreter.unknown(f"the arguments that a decorator gives {function.name}()")
    values = dict(zip(positional, call.arguments, strict=False))
    surplus = tuple(call.arguments[len(positional) :])
    if surplus and not signature.vararg:
        return f"takes {len(positional)} arguments, and gets {len(call.arguments)}"
    keywords = dict(call.keywords)
    unbound = positional[len(values) :] + [parameter.arg for parameter in signature.kwonlyargs]
    for name in unbound:
        default = unread.derive() if unread else function.defaults.get(name, MISSING)
        # A keyword from a ** dict may be there in only some branches.
        value = replace_missing(keywords.pop(name, MISSING), default)
        values[name] = drop_missing(value)
        if values[name] is MISSING:
            return f"needs the argument {name}"
    if signature.vararg:
        values[signature.vararg.arg] = unread.derive() if unread else surplus
    if signature.kwarg:
        rest = call.after()  # a copy, which knows where each keyword was written
        rest.arguments = []
        rest.keywords = keywords
        rest.unread = unread
        values[signature.kwarg.arg] = update_from_call(interpreter, interpreter.new_dict({}), rest)
    elif keywords:
        return f"does not take the argument {next(iter(keywords))}"
    frame.entries.update(values)
    return ""
