"""Makes the functions and the classes that a script defines."""

import ast
from typing import Any

from lrviz.workspace.tracing.assignment import set_variable
from lrviz.workspace.tracing.blocks import run_block
from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.modules import substitute
from lrviz.workspace.tracing.objects import EXIT, Call, Class, Foreign, Frame, Function
from lrviz.workspace.tracing.terms import Unknown

_KINDS = ("builtins.staticmethod", "builtins.classmethod", "builtins.property")
_EMPTY_BASES = ("builtins.object", "abc.ABC")


def make_function(run: Interpreter, code: ast.FunctionDef | ast.Lambda) -> Function:
    takes = code.args
    ordered = [*takes.posonlyargs, *takes.args]
    with_default = [
        *zip(ordered[len(ordered) - len(takes.defaults) :], takes.defaults, strict=True),
        *zip(takes.kwonlyargs, takes.kw_defaults, strict=True),
    ]
    defaults = {each.arg: run.evaluate(default) for each, default in with_default if default}
    frame = run.frame
    # A method does not see the names in the body of its class.
    return Function(code, frame.outer if frame.is_class and frame.outer else frame, defaults)


def define_function(run: Interpreter, code: ast.FunctionDef) -> None:
    if _is_replaced(run, code):
        return
    value: Any = make_function(run, code)
    for decorator in reversed(code.decorator_list):
        value = _decorate_function(run, decorator, value)
    set_variable(run, code.name, value)


def _is_replaced(run: Interpreter, code: ast.FunctionDef | ast.ClassDef) -> bool:
    frame = run.frame
    if frame.outer or frame.module.is_stand_in or code.name not in run.world.replacements:
        return False
    run.replaced[code.name] = run.place
    set_variable(run, code.name, substitute(run, code.name, run.world.replacements[code.name]))
    return True


def _decorate_function(run: Interpreter, code: ast.expr, function: Any) -> Any:
    if isinstance(code, ast.Attribute) and code.attr == "setter":
        getter = run.evaluate(code.value)
        if type(getter) is Function:
            getter.setter = function
        return getter
    decorator = run.evaluate(code)
    if not (isinstance(decorator, Unknown) and type(function) is Function):
        return run.call(decorator, Call([function], {}, run.place))
    name = decorator.name if isinstance(decorator, Foreign) else ""
    if name in _KINDS:
        function.kind = name.removeprefix("builtins.")
    elif name == "functools.cached_property":
        function.kind = "property"
    elif not name.startswith(("functools.", "torch.", "abc.", "loguru.")):
        function.is_wrapped = True
    return function


def define_class(run: Interpreter, code: ast.ClassDef) -> None:
    if _is_replaced(run, code):
        return
    bases = []
    for base in map(run.evaluate, code.bases):
        if not (isinstance(base, Foreign) and base.name in _EMPTY_BASES):
            bases.append(base if isinstance(base, Class | Unknown) else run.unknown("this base"))
    made = run.new(Class(code, run.frame.module, bases))
    made.entries.update(_read_body(run, code))
    for member in made.entries.values():
        if type(member) is Function and member.owner is None:
            member.owner = made
            if member.setter:
                member.setter.owner = made
    made.fields = next((each.fields for each in made.lineage if each.fields is not None), None)
    for decorator in map(run.evaluate, code.decorator_list):
        if isinstance(decorator, Foreign) and decorator.name.startswith("dataclasses.dataclass"):
            annotated = (each.target for each in code.body if isinstance(each, ast.AnnAssign))
            own = [each.id for each in annotated if isinstance(each, ast.Name)]
            made.fields = list(dict.fromkeys([*(made.fields or ()), *own]))
    set_variable(run, code.name, made)


def _read_body(run: Interpreter, code: ast.ClassDef) -> dict[Any, Any]:
    outer = run.frame
    body = run.frame = run.new(Frame(outer.module, outer))
    body.is_class = True
    try:
        run_block(run, code.body)
    finally:
        run.frame = outer
    return {name: value for name, value in body.entries.items() if name is not EXIT}
