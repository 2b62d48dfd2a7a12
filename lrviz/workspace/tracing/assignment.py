"""Puts a value into the target of an assignment or a loop."""

import ast
from typing import Any

from lrviz.workspace.tracing.attributes import set_attribute
from lrviz.workspace.tracing.blocks import RETURNED, RUNNING
from lrviz.workspace.tracing.containers import set_item
from lrviz.workspace.tracing.interpreter import Interpreter, tables_in
from lrviz.workspace.tracing.modules import find_variable
from lrviz.workspace.tracing.objects import EXIT, MISSING, RESULT, Class
from lrviz.workspace.tracing.terms import Unknown, choose
from lrviz.workspace.tracing.values import list_items


def assign(run: Interpreter, target: ast.expr, value: Any) -> None:
    """Assign a value, or delete the target if `value` is MISSING."""
    if isinstance(target, ast.Name):
        set_variable(run, target.id, value)
    elif isinstance(target, ast.Attribute):
        set_attribute(run, run.evaluate(target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        set_item(run, run.evaluate(target.value), run.evaluate(target.slice), value)
    elif isinstance(target, ast.Tuple | ast.List):
        parts = _unpack(run, target.elts, value)
        for part, item in zip(target.elts, parts, strict=True):
            assign(run, part.value if isinstance(part, ast.Starred) else part, item)


def set_variable(run: Interpreter, name: str, value: Any) -> None:
    run.store(run.frame.shared.get(name, run.frame), name, value)


def _unpack(run: Interpreter, targets: list[ast.expr], value: Any) -> list[Any]:
    if value is MISSING:
        return [MISSING] * len(targets)
    items = list_items(run, value)
    if not isinstance(items, Unknown):
        parts = list(items)
        for at, target in enumerate(targets):
            end = len(parts) - (len(targets) - at - 1)
            if isinstance(target, ast.Starred) and end >= at:
                parts[at:end] = [run.new_list(parts[at:end])]
        if len(parts) == len(targets):
            return parts
        items = run.fail("ValueError", f"{len(items)} values do not fit {len(targets)} names")
    return [items.derived() for _ in targets]


def give_up(run: Interpreter, code: ast.AST) -> Unknown:
    """Pass over code that lrviz does not read. All that it names becomes unknown."""
    unknown = run.unknown("the kind of code on this line")
    run.record("skipped", code)
    for node in ast.walk(code):
        run.spend()
        if isinstance(node, ast.Name):
            tables = tables_in([find_variable(run, node.id)])
            run.lose(tuple(each for each in tables if type(each) is not Class), unknown)
            if not isinstance(node.ctx, ast.Load):
                set_variable(run, node.id, unknown.derived())
        elif isinstance(name := getattr(node, "name", None), str):
            set_variable(run, name, unknown.derived())
    is_definition = isinstance(code, ast.AsyncFunctionDef)
    if not is_definition and any(
        isinstance(node, ast.Return | ast.Break | ast.Continue) for node in ast.walk(code)
    ):
        may_return(run, unknown)
    return unknown


def may_return(run: Interpreter, result: Unknown) -> None:
    """Note that the function may have returned by now, with a value that is not known."""
    condition = Unknown(result.what, result.place)
    old = run.load(run.frame, RESULT)
    run.store(run.frame, RESULT, choose(condition, result, old, run.place))
    run.store(run.frame, EXIT, choose(condition, RETURNED, RUNNING, run.place))
