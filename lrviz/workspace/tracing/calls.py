"""Calls. A function of the checkout is entered. Of a library's, lrviz knows what it may change."""

import ast
import sys
from functools import lru_cache
from typing import Any

from lrviz import limits
from lrviz.workspace.tracing.arithmetic import FUNCTIONS
from lrviz.workspace.tracing.attributes import call_pure
from lrviz.workspace.tracing.blocks import run_block
from lrviz.workspace.tracing.containers import store_entry, update_from_call
from lrviz.workspace.tracing.files import note_changed_disk
from lrviz.workspace.tracing.interpreter import Interpreter, find_optimizers, tables_in
from lrviz.workspace.tracing.modules import is_inside, without_missing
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
)
from lrviz.workspace.tracing.terms import Choice, Unknown, map_choices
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


def call_value(run: Interpreter, callee: Any, call: Call) -> Any:
    kind = type(callee)
    if kind is Function:
        return _enter(run, callee, call)
    if kind is Native:
        return callee.function(run, call)
    if kind is Bound:
        call = call.after(*callee.arguments)
        call.keywords = {**callee.keywords, **call.keywords}
        return call_value(run, callee.function, call)
    if kind is Choice:
        return run.for_each_choice(callee, lambda each: call_value(run, each, call))
    if kind is Class:
        return _construct(run, callee, call)
    if kind is Instance and (method := find_method(run, callee, "__call__")):
        return call_value(run, method, call)
    if kind is not Foreign:
        unknown = callee if isinstance(callee, Unknown) else run.unknown("this call", callee)
        callee = Foreign(NAMELESS, unknown.place, unknown)
    return _call_library(run, callee, call)


def _call_library(run: Interpreter, callee: Foreign, call: Call) -> Any:
    name = callee.name
    if model := run.world.models.get(name) or run.library.get(name):
        return model(run, call)
    if name in FUNCTIONS:
        return call_pure(run, FUNCTIONS[name], call)
    if model := run.world.models.get("." + name.rpartition(".")[2]):
        return model(run, call.after(callee))
    return call_unseen(run, callee, call)


def call_unseen(run: Interpreter, callee: Foreign, call: Call) -> Foreign:
    """Give the result of a call that is not followed, and give up what it may change."""
    name = callee.name
    result = Foreign(f"{name}()", run.place, callee, call)
    library, last = name.partition(".")[0], name.rpartition(".")[2]
    run.foreign_calls += 1
    run.called.add(name)
    if last in _READING or is_inside(name, run.world.readers):
        return result
    if name.startswith(_CHANGES_DISK) or any(word in last for word in _DOWNLOADS):
        note_changed_disk(run)
    run.lose(callee, result)
    given = tables_in((*call.arguments, *call.keywords.values()))
    if not given:
        return result
    is_standard = library in sys.stdlib_module_names
    is_known = is_standard or library in _WELL_KNOWN or library in run.world.libraries
    # A model or a dataset keeps its settings, and does not edit them.
    is_method = "()" in name or name.startswith(f"{NAMELESS}.")
    is_object_call = is_method or last[:1].isupper() or type(callee.owner) is Class
    if name.startswith(_CHANGES_ARGUMENTS) or not (is_known or is_object_call):
        run.lose(given, result)
    elif is_standard:
        # It may hand back the items, as itertools.chain does.
        containers = (each for each in given if isinstance(each, List | Dict))
        result.within = tables_in(item for each in containers for item in each.entries.values())
    elif library not in _WELL_KNOWN or "optim" in name:
        run.lose(tuple(find_optimizers(given)), result)
    return result


def _construct(run: Interpreter, kind: Class, call: Call) -> Any:
    if kind.foreign_base:
        # Such as a model or a dataset. Most of what it does is its library's.
        return call_unseen(run, Foreign(kind.code.name, run.place, kind), call)
    instance = run.new(Instance(kind, run.new_dict({})))
    initialise = find_method(run, instance, "__init__")
    if kind.fields is not None and "__init__" not in kind.entries:
        _fill_fields(run, instance, kind.fields, call)
        initialise = find_method(run, instance, "__post_init__")
        call = Call((), {}, call.place)
    if initialise:
        call_value(run, initialise, call)
    return instance


def _fill_fields(run: Interpreter, instance: Instance, fields: list[str], call: Call) -> None:
    """Do what the `__init__` of a dataclass does."""
    for position, name in enumerate(fields):
        declared = find_method(run, instance, name)
        default = declared.function if declared else run.unknown(f"the field {name}")
        if isinstance(default, Foreign) and default.name == "dataclasses.field()" and default.call:
            factory = default.call.keywords.get("default_factory")
            default = default.call.keywords.get("default", default)
            if factory:
                default = call_value(run, factory, Call((), {}, run.place))
        value = _or_default(call.get(position, name, default), default)
        store_entry(run, instance.attributes, name, value)
        if written := call.find_written(name):
            instance.attributes.places[name] = written


def _or_default(value: Any, default: Any) -> Any:
    """A keyword from a ** dict may be there in only some branches."""
    return map_choices(value, lambda each: default if each is MISSING else each)


def _enter(run: Interpreter, function: Function, call: Call) -> Any:
    code = function.code
    open_questions = len(run.assumptions) + len(run.loops)
    recurses = any(each is code and questions < open_questions for each, questions in run.calls)
    if recurses and not function.closure.module.is_stand_in:
        # The first call shows all that the function does to values which are not known.
        return run.unknown(f"how often {function.name}() calls itself", *call.arguments)
    if len(run.calls) >= limits.SCRIPT_DEPTH or _is_generator(code):
        unknown = run.unknown(f"{function.name}()")
        run.lose((*call.arguments, *call.keywords.values()), unknown)
        return unknown
    frame = run.new(Frame(function.closure.module, function.closure, function))
    frame.entries[RESULT] = None
    if refusal := _bind_arguments(run, function, call, frame):
        error = run.fail("TypeError", f"{function.name}() {refusal}")
        run.lose(tuple(find_optimizers(call.arguments)), error)
        return error
    caller, place = run.frame, run.place
    run.frame = frame
    run.calls.append((code, open_questions))
    run.entered.add(code)
    try:
        if isinstance(code, ast.Lambda):
            return run.evaluate(code.body)
        run_block(run, code.body)
        return run.narrow(frame.entries[RESULT])
    finally:
        run.calls.pop()
        run.frame, run.place = caller, place


@lru_cache(maxsize=1024)
def _is_generator(code: ast.FunctionDef | ast.Lambda) -> bool:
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


def _bind_arguments(run: Interpreter, function: Function, call: Call, frame: Frame) -> str:
    """Give each parameter its value. Return the reason if Python would refuse the call."""
    takes = function.code.args
    ordered = [each.arg for each in (*takes.posonlyargs, *takes.args)]
    unread = call.unread
    if function.is_wrapped and not (call.arguments or call.keywords):
        unread = run.unknown(f"the arguments that a decorator gives {function.name}()")
    values = dict(zip(ordered, call.arguments, strict=False))
    extra = tuple(call.arguments[len(ordered) :])
    if extra and not takes.vararg:
        return f"takes {len(ordered)} arguments, and gets {len(call.arguments)}"
    keywords = dict(call.keywords)
    for name in (*ordered[len(values) :], *(each.arg for each in takes.kwonlyargs)):
        default = unread.derived() if unread else function.defaults.get(name, MISSING)
        values[name] = without_missing(_or_default(keywords.pop(name, MISSING), default))
        if values[name] is MISSING:
            return f"needs the argument {name}"
    if takes.vararg:
        values[takes.vararg.arg] = unread.derived() if unread else extra
    if takes.kwarg:
        rest = call.after()
        rest.arguments, rest.keywords, rest.unread = [], keywords, unread
        values[takes.kwarg.arg] = update_from_call(run, run.new_dict({}), rest)
    elif keywords:
        return f"does not take the argument {next(iter(keywords))}"
    frame.entries.update(values)
    return ""
