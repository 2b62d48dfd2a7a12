"""One function for each kind of statement."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from lrviz.workspace.tracing.assignment import assign, give_up, set_variable
from lrviz.workspace.tracing.blocks import (
    BROKEN,
    CONTINUED,
    RETURNED,
    RUNNING,
    if_running,
    run_block,
)
from lrviz.workspace.tracing.containers import extend, update
from lrviz.workspace.tracing.definitions import define_class, define_function
from lrviz.workspace.tracing.expressions import combine
from lrviz.workspace.tracing.interpreter import CallFailure, Interpreter, Raised
from lrviz.workspace.tracing.loops import run_for, run_while
from lrviz.workspace.tracing.modules import import_from, import_names
from lrviz.workspace.tracing.objects import EXIT, MISSING, RESULT, Call, Dict, Instance, List
from lrviz.workspace.tracing.terms import Choice, Place
from lrviz.workspace.tracing.values import find_method, truth


def _assign(run: Interpreter, code: ast.Assign) -> None:
    value = run.evaluate(code.value)
    for target in code.targets:
        assign(run, target, value)


def _assign_annotated(run: Interpreter, code: ast.AnnAssign) -> None:
    if code.value:
        assign(run, code.target, run.evaluate(code.value))


def _augment(run: Interpreter, code: ast.AugAssign) -> None:
    old = run.evaluate(code.target)
    change = run.evaluate(code.value)

    def augment(value: Any) -> Any:
        if type(value) is List and isinstance(code.op, ast.Add):
            extend(run, value, change)
        elif isinstance(value, Dict) and isinstance(code.op, ast.BitOr):
            update(run, value, change)
        else:
            new = combine(run, code.op, value, change)
            run.lose(value, run.unknown("how this line changes an object"))
            return new
        return value

    is_object = type(old) is Choice and run.unknown("", old).within
    assign(run, code.target, run.for_each_choice(old, augment) if is_object else augment(old))


def _delete(run: Interpreter, code: ast.Delete) -> None:
    for target in code.targets:
        assign(run, target, MISSING)


def _if(run: Interpreter, code: ast.If) -> None:
    condition = truth(run, run.evaluate(code.test))
    run.branch(condition, lambda: run_block(run, code.body), lambda: run_block(run, code.orelse))


def _return(run: Interpreter, code: ast.Return) -> None:
    run.store(run.frame, RESULT, run.evaluate(code.value) if code.value else None)
    run.store(run.frame, EXIT, RETURNED)


def _raise(run: Interpreter, code: ast.Raise) -> None:
    raised = code.exc.func if isinstance(code.exc, ast.Call) else code.exc
    if isinstance(code.exc, ast.Call) and _name_of(raised) == "SystemExit":
        for argument in code.exc.args:  # as in `raise SystemExit(main())`
            run.evaluate(argument)
    raise Raised(_name_of(raised) or "Exception", "", run.place)


def _name_of(code: ast.expr | None) -> str:
    return getattr(code, "id", "") or getattr(code, "attr", "")


def _assert(run: Interpreter, code: ast.Assert) -> None:
    def fail() -> None:
        raise Raised("AssertionError", "", run.place)

    decisions = len(run.decisions)
    condition = truth(run, run.evaluate(code.test))
    is_about_flags = len(run.decisions) == decisions and not isinstance(code.test, ast.Constant)
    # Without the command, a flag that the script insists on is taken to be given.
    if run.world.words is not None or run.open_tries or not is_about_flags:
        run.branch(condition, lambda: None, fail)


def _with(run: Interpreter, code: ast.With) -> None:
    managers = []
    for item in code.items:
        value = run.evaluate(item.context_expr)
        if type(value) is Instance and (enter := find_method(run, value, "__enter__")):
            managers.append(value)
            value = run.call(enter, Call((), {}, run.place))
        if item.optional_vars:
            assign(run, item.optional_vars, value)
    run_block(run, code.body)
    for manager in reversed(managers):
        run.call(find_method(run, manager, "__exit__"), Call([None] * 3, {}, run.place))


def _try(run: Interpreter, code: ast.Try) -> None:
    try:
        _try_and_handle(run, code)
    except Raised:
        _run_anyway(run, code.finalbody)
        raise
    _run_anyway(run, code.finalbody)


def _try_and_handle(run: Interpreter, code: ast.Try) -> None:
    """A library's call is taken to succeed, but what a handler would set becomes unknown."""
    place, first_write = run.place, len(run.journal)
    foreign_calls, possible_raises = run.foreign_calls, run.possible_raises
    run.open_tries += bool(code.handlers)
    try:
        run_block(run, code.body)
        error = None
    except Raised as raised:
        error = raised
    finally:
        run.open_tries -= bool(code.handlers)
    if not code.handlers and error:
        raise error
    may_raise = run.possible_raises > possible_raises and bool(code.handlers)
    has_called = run.foreign_calls > foreign_calls
    run.place = place
    if may_raise:
        # The block may have been left at any point, so each of its writes may be missing.
        for table, key, old in run.journal[first_write:]:
            if key is not EXIT:
                _if_failed(run, place, partial(run.store, table, key, old), lambda: None)
    others = [each for each in code.handlers if may_raise or (has_called and not _gives_up(each))]
    if error:
        handler = next((each for each in code.handlers if _catches(each, error.kind)), None)
        others = [each for each in others if may_raise and each is not handler]
        outcome = partial(_handle_error, run, handler, error)
    else:
        outcome = partial(if_running, run, partial(run_block, run, code.orelse))
    for other in others:
        outcome = partial(_if_failed, run, place, partial(_handle, run, other), outcome)
    outcome()


def _if_failed(
    run: Interpreter, place: Place | None, action: Callable[[], None], otherwise: Callable[[], None]
) -> None:
    run.place = place
    run.branch(CallFailure("whether this block raises", place), action, otherwise)


def _handle_error(run: Interpreter, handler: ast.ExceptHandler | None, error: Raised) -> None:
    if handler is None:
        raise error
    run.record("caught", error)
    _handle(run, handler)


def _catches(handler: ast.ExceptHandler, kind: str) -> bool:
    if handler.type is None:
        return True
    names = map(_name_of, getattr(handler.type, "elts", [handler.type]))
    raised = getattr(builtins, kind, Exception)
    ancestors = {kind, *(each.__name__ for each in getattr(raised, "__mro__", ()))}
    if "OSError" in ancestors:
        ancestors.add("IOError")
    return not ancestors.isdisjoint(names)


def _gives_up(handler: ast.ExceptHandler) -> bool:
    """Tell whether a handler only abandons the work, so that it is no part of a normal run."""
    last = handler.body[-1]
    if isinstance(last, ast.Return):
        return last.value is None
    return isinstance(last, ast.Raise | ast.Continue | ast.Break)


def _handle(run: Interpreter, handler: ast.ExceptHandler) -> None:
    if handler.name:
        set_variable(run, handler.name, run.unknown("the exception"))
    run.store(run.frame, EXIT, RUNNING)
    run_block(run, handler.body)


def _run_anyway(run: Interpreter, body: list[ast.stmt]) -> None:
    """Read a `finally` block, which runs even after a return."""
    if body:
        state = run.narrow(run.frame.entries[EXIT])
        run.store(run.frame, EXIT, RUNNING)
        run_block(run, body)
        if_running(run, lambda: run.store(run.frame, EXIT, state))


def _share(run: Interpreter, code: ast.Global | ast.Nonlocal) -> None:
    for name in code.names:
        owner = run.frame.module.frame if isinstance(code, ast.Global) else run.frame.outer
        while owner and owner.outer and name not in owner.entries:
            owner = owner.outer
        if owner:
            run.frame.shared[name] = owner


STATEMENTS: dict[type, Callable[[Interpreter, Any], Any]] = defaultdict(
    lambda: give_up,
    {
        ast.Expr: lambda run, code: run.evaluate(code.value),
        ast.Assign: _assign,
        ast.AnnAssign: _assign_annotated,
        ast.AugAssign: _augment,
        ast.Delete: _delete,
        ast.If: _if,
        ast.For: run_for,
        ast.While: run_while,
        ast.Try: _try,
        ast.With: _with,
        ast.Return: _return,
        ast.Break: lambda run, code: run.store(run.frame, EXIT, BROKEN),
        ast.Continue: lambda run, code: run.store(run.frame, EXIT, CONTINUED),
        ast.Raise: _raise,
        ast.Assert: _assert,
        ast.Pass: lambda run, code: None,
        ast.FunctionDef: define_function,
        ast.ClassDef: define_class,
        ast.Import: import_names,
        ast.ImportFrom: import_from,
        ast.Global: _share,
        ast.Nonlocal: _share,
    },
)
