"""Makes the functions and the classes that a script defines."""

import ast
from typing import Any

from lrviz.workspace.tracing.assignment import set_variable
from lrviz.workspace.tracing.blocks import read_block
from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.modules import substitute
from lrviz.workspace.tracing.objects import EXIT, Call, Class, Foreign, Frame, Function
from lrviz.workspace.tracing.terms import Unknown

_METHOD_DECORATORS = ("builtins.staticmethod", "builtins.classmethod", "builtins.property")
# The decorators of these packages pass a function's arguments on as they are.
_TRANSPARENT_DECORATORS = ("functools.", "torch.", "abc.", "loguru.")
_EMPTY_BASES = ("builtins.object", "abc.ABC")


def make_function(interpreter: Interpreter, code: ast.FunctionDef | ast.Lambda) -> Function:
    """Make the object for a `def` or a lambda, and evaluate the defaults of its parameters."""
    signature = code.args
    positional = [*signature.posonlyargs, *signature.args]
    first_optional = len(positional) - len(signature.defaults)
    pairs = [
        *zip(positional[first_optional:], signature.defaults, strict=True),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    defaults = {
        parameter.arg: interpreter.evaluate(default) for parameter, default in pairs if default
    }
    closure = interpreter.frame
    if closure.is_class and closure.outer:
        closure = closure.outer  # a method does not see the names in the body of its class
    return Function(code, closure, defaults)


def define_function(interpreter: Interpreter, code: ast.FunctionDef) -> None:
    """Read a `def`: make the function, apply its decorators, and bind its name."""
    if _replace_definition(interpreter, code):
        return
    value: Any = make_function(interpreter, code)
    for decorator in reversed(code.decorator_list):
        value = _decorate_function(interpreter, decorator, value)
    set_variable(interpreter, code.name, value)


def _replace_definition(interpreter: Interpreter, code: ast.FunctionDef | ast.ClassDef) -> bool:
    """Bind the trainer's own version of a top-level function or class, if it has one.

    Return whether it has, in which case the script's definition is not to be read.
    """
    frame = interpreter.frame
    if frame.outer or frame.module.is_stand_in or code.name not in interpreter.world.replacements:
        return False
    interpreter.replaced[code.name] = interpreter.place
    set_variable(
        interpreter,
        code.name,
        substitute(interpreter, code.name, interpreter.world.replacements[code.name]),
    )
    return True


def _decorate_function(interpreter: Interpreter, code: ast.expr, function: Any) -> Any:
    """Apply the decorator `code` to a function, and give the result.

    A library's decorator is not followed. It only marks the function, for example as a property.
    """
    if isinstance(code, ast.Attribute) and code.attr == "setter":
        getter = interpreter.evaluate(code.value)
        if type(getter) is Function:
            getter.setter = function
        return getter
    decorator = interpreter.evaluate(code)
    if not isinstance(decorator, Unknown) or type(function) is not Function:
        return interpreter.call(decorator, Call([function], {}, interpreter.place))
    name = decorator.name if isinstance(decorator, Foreign) else ""
    if name in _METHOD_DECORATORS:
        function.kind = name.removeprefix("builtins.")
    elif name == "functools.cached_property":
        function.kind = "property"
    elif not name.startswith(_TRANSPARENT_DECORATORS):
        function.is_wrapped = True
    return function


def define_class(interpreter: Interpreter, code: ast.ClassDef) -> None:
    """Read a `class` statement, and bind its name. Only the decorator `dataclass` has an effect."""
    if _replace_definition(interpreter, code):
        return
    bases = _evaluate_bases(interpreter, code)
    cls = interpreter.new(Class(code, interpreter.frame.module, bases))
    cls.entries.update(_read_class_body(interpreter, code))
    for member in cls.entries.values():
        if type(member) is Function and member.owner is None:
            member.owner = cls
            if member.setter:
                member.setter.owner = cls
    for ancestor in cls.lineage:
        if ancestor.fields is not None:
            cls.fields = ancestor.fields
            break
    for decorator in map(interpreter.evaluate, code.decorator_list):
        if isinstance(decorator, Foreign) and decorator.name.startswith("dataclasses.dataclass"):
            inherited = cls.fields or []
            cls.fields = list(dict.fromkeys(inherited + _list_annotated_names(code)))
    set_variable(interpreter, code.name, cls)


def _evaluate_bases(interpreter: Interpreter, code: ast.ClassDef) -> list[Class | Unknown]:
    """Evaluate the base classes of a class, without those that add nothing, such as `object`."""
    bases = []
    for base in map(interpreter.evaluate, code.bases):
        if isinstance(base, Foreign) and base.name in _EMPTY_BASES:
            continue
        bases.append(
            base if isinstance(base, Class | Unknown) else interpreter.unknown("this base")
        )
    return bases


def _list_annotated_names(code: ast.ClassDef) -> list[str]:
    """List the names with a type annotation in a class's body: the fields of a dataclass."""
    return [
        statement.target.id
        for statement in code.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    ]


def _read_class_body(interpreter: Interpreter, code: ast.ClassDef) -> dict[Any, Any]:
    """Read the body of a class in a frame of its own, and give what it defines, by name."""
    outer = interpreter.frame
    body = interpreter.new(Frame(outer.module, outer))
    body.is_class = True
    interpreter.frame = body
    try:
        read_block(interpreter, code.body)
    finally:
        interpreter.frame = outer
    return {name: value for name, value in body.entries.items() if name is not EXIT}
