"""Puts a value into the target of an assignment or a loop."""

import ast
from typing import Any

from lrviz.workspace.tracing.attributes import set_attribute
from lrviz.workspace.tracing.containers import set_item
from lrviz.workspace.tracing.interpreter import Interpreter, find_tables
from lrviz.workspace.tracing.modules import find_variable
from lrviz.workspace.tracing.objects import EXIT, MISSING, RESULT, RETURNED, RUNNING, Class
from lrviz.workspace.tracing.terms import Unknown, choose
from lrviz.workspace.tracing.values import list_items


def assign(interpreter: Interpreter, target: ast.expr, value: Any) -> None:
    """Assign a value to a name, attribute, item or tuple. Delete it if `value` is MISSING."""
    if isinstance(target, ast.Name):
        set_variable(interpreter, target.id, value)
    elif isinstance(target, ast.Attribute):
        set_attribute(interpreter, interpreter.evaluate(target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        set_item(
            interpreter,
            interpreter.evaluate(target.value),
            interpreter.evaluate(target.slice),
            value,
        )
    elif isinstance(target, ast.Tuple | ast.List):
        parts = _unpack(interpreter, target.elts, value)
        for part, item in zip(target.elts, parts, strict=True):
            assign(interpreter, part.value if isinstance(part, ast.Starred) else part, item)


def set_variable(interpreter: Interpreter, name: str, value: Any) -> None:
    """Set a variable in the current frame, or in its own if it is `global` or `nonlocal`."""
    interpreter.store(interpreter.frame.shared.get(name, interpreter.frame), name, value)


def _unpack(interpreter: Interpreter, targets: list[ast.expr], value: Any) -> list[Any]:
    """Split a value into one part for each target, as `a, *b = value` does.

    All parts are unknown if the items are, or do not fit. MISSING, as in `del a, b`, goes to each.
    """
    if value is MISSING:
        return [MISSING] * len(targets)
    items = list_items(interpreter, value)
    if isinstance(items, Unknown):
        return [items.derive() for _ in targets]
    parts = list(items)
    for position, target in enumerate(targets):
        later_targets = len(targets) - position - 1
        end = len(parts) - later_targets
        if isinstance(target, ast.Starred) and end >= position:
            parts[position:end] = [interpreter.new_list(parts[position:end])]
    if len(parts) == len(targets):
        return parts
    error = interpreter.fail("ValueError", f"{len(items)} values do not fit {len(targets)} names")
    return [error.derive() for _ in targets]


def skip_unsupported(interpreter: Interpreter, code: ast.AST) -> Unknown:
    """Skip a statement or an expression that is not supported, and give an unknown value for it.

    The objects that it names and the variables that it sets become unknown too.
    """
    unknown = interpreter.unknown("the kind of code on this line")
    interpreter.record("skipped", code)
    for node in ast.walk(code):
        interpreter.spend()
        if isinstance(node, ast.Name):
            tables = find_tables([find_variable(interpreter, node.id)])
            interpreter.lose(tuple(table for table in tables if type(table) is not Class), unknown)
            if not isinstance(node.ctx, ast.Load):
                set_variable(interpreter, node.id, unknown.derive())
        elif isinstance(defined_name := getattr(node, "name", None), str):
            set_variable(interpreter, defined_name, unknown.derive())
    if _may_leave_block(code):
        note_possible_return(interpreter, unknown)
    return unknown


def _may_leave_block(code: ast.AST) -> bool:
    """Tell whether code holds a return, a break or a continue, and is no `async def`."""
    if isinstance(code, ast.AsyncFunctionDef):
        return False
    return any(isinstance(node, ast.Return | ast.Break | ast.Continue) for node in ast.walk(code))


def note_possible_return(interpreter: Interpreter, result: Unknown) -> None:
    """Note that the current function may have returned by now, with the unknown `result`."""
    condition = Unknown(result.what, result.place)
    old = interpreter.load(interpreter.frame, RESULT)
    interpreter.store(interpreter.frame, RESULT, choose(condition, result, old, interpreter.place))
    interpreter.store(
        interpreter.frame, EXIT, choose(condition, RETURNED, RUNNING, interpreter.place)
    )
