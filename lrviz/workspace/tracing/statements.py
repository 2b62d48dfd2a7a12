"""One function for each kind of statement."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from lrviz.workspace.syntax import get_last_name
from lrviz.workspace.tracing.assignment import assign, set_variable, skip_unsupported
from lrviz.workspace.tracing.blocks import continue_if_running, read_block
from lrviz.workspace.tracing.containers import extend, update
from lrviz.workspace.tracing.definitions import define_class, define_function
from lrviz.workspace.tracing.expressions import apply_operator
from lrviz.workspace.tracing.interpreter import CallFailure, Interpreter, Raised, find_tables
from lrviz.workspace.tracing.loops import read_for, read_while
from lrviz.workspace.tracing.modules import import_from, import_names
from lrviz.workspace.tracing.objects import (
    BROKEN,
    CONTINUED,
    EXIT,
    MISSING,
    RESULT,
    RETURNED,
    RUNNING,
    Call,
    Dict,
    Instance,
    List,
)
from lrviz.workspace.tracing.terms import Choice, Place
from lrviz.workspace.tracing.values import decide_truth, find_method


def _read_assign(interpreter: Interpreter, code: ast.Assign) -> None:
    """Read `target = value`, which may have several targets."""
    value = interpreter.evaluate(code.value)
    for target in code.targets:
        assign(interpreter, target, value)


def _read_annotated_assign(interpreter: Interpreter, code: ast.AnnAssign) -> None:
    """Read `target: type = value`. An annotation without a value does nothing."""
    if code.value:
        assign(interpreter, code.target, interpreter.evaluate(code.value))


def _read_augmented_assign(interpreter: Interpreter, code: ast.AugAssign) -> None:
    """Read a statement such as `target += operand`. A list or a dict is changed in place."""
    old = interpreter.evaluate(code.target)
    operand = interpreter.evaluate(code.value)

    def augment(value: Any) -> Any:
        if type(value) is List and isinstance(code.op, ast.Add):
            extend(interpreter, value, operand)
            return value
        if isinstance(value, Dict) and isinstance(code.op, ast.BitOr):
            update(interpreter, value, operand)
            return value
        combined = apply_operator(interpreter, code.op, value, operand)
        # Any other object may have a method such as __iadd__, which changes it in place.
        interpreter.lose(value, interpreter.unknown("how this line changes an object"))
        return combined

    if type(old) is Choice and find_tables((old,)):
        new = interpreter.for_each_choice(old, augment)
    else:
        new = augment(old)
    assign(interpreter, code.target, new)


def _read_delete(interpreter: Interpreter, code: ast.Delete) -> None:
    """Read a `del` statement."""
    for target in code.targets:
        assign(interpreter, target, MISSING)


def _read_if(interpreter: Interpreter, code: ast.If) -> None:
    """Read the side of an `if` that its condition picks, or both if that is not known."""
    condition = decide_truth(interpreter, interpreter.evaluate(code.test))
    interpreter.branch(
        condition,
        lambda: read_block(interpreter, code.body),
        lambda: read_block(interpreter, code.orelse),
    )


def _read_return(interpreter: Interpreter, code: ast.Return) -> None:
    """Read a `return`: keep its value in the frame, and mark the frame as left."""
    interpreter.store(
        interpreter.frame, RESULT, interpreter.evaluate(code.value) if code.value else None
    )
    interpreter.store(interpreter.frame, EXIT, RETURNED)


def _read_raise(interpreter: Interpreter, code: ast.Raise) -> None:
    """Read a `raise`, and raise Raised with the name of the exception's class."""
    exception_class = code.exc.func if isinstance(code.exc, ast.Call) else code.exc
    if isinstance(code.exc, ast.Call) and get_last_name(exception_class) == "SystemExit":
        for argument in code.exc.args:  # as in `raise SystemExit(main())`
            interpreter.evaluate(argument)
    raise Raised(get_last_name(exception_class) or "Exception", "", interpreter.place)


def _read_assert(interpreter: Interpreter, code: ast.Assert) -> None:
    """Read an `assert`, which raises in the branches in which its condition is false."""

    def fail() -> None:
        raise Raised("AssertionError", "", interpreter.place)

    decisions_before = len(interpreter.decisions)
    condition = decide_truth(interpreter, interpreter.evaluate(code.test))
    uses_inputs = len(interpreter.decisions) != decisions_before
    is_about_flags = not uses_inputs and not isinstance(code.test, ast.Constant)
    if is_about_flags and interpreter.world.words is None and not interpreter.open_tries:
        return  # without the command, a flag that the script insists on is taken to be given
    interpreter.branch(condition, lambda: None, fail)


def _read_with(interpreter: Interpreter, code: ast.With) -> None:
    """Read a `with` block. Only the script's own context managers are entered and left."""
    managers = []
    for item in code.items:
        value = interpreter.evaluate(item.context_expr)
        if type(value) is Instance and (enter := find_method(interpreter, value, "__enter__")):
            managers.append(value)
            value = interpreter.call(enter, Call((), {}, interpreter.place))
        if item.optional_vars:
            assign(interpreter, item.optional_vars, value)
    read_block(interpreter, code.body)
    for manager in reversed(managers):
        no_exception = (None, None, None)  # its class, its value and its traceback
        interpreter.call(
            find_method(interpreter, manager, "__exit__"), Call(no_exception, {}, interpreter.place)
        )


def _read_try(interpreter: Interpreter, code: ast.Try) -> None:
    """Read a `try` statement. Its `finally` block is read whether or not the rest raises."""
    try:
        _read_body_and_handlers(interpreter, code)
    except Raised:
        _read_finally(interpreter, code.finalbody)
        raise
    _read_finally(interpreter, code.finalbody)


def _read_body_and_handlers(interpreter: Interpreter, code: ast.Try) -> None:
    """Read the body of a `try`, and then its `else` block or the handler of its exception.

    A library's call in the body is taken to succeed. But each handler that may run is read too, in
    a branch of its own, so what it sets becomes unknown.
    """
    place = interpreter.place
    if not code.handlers:
        read_block(interpreter, code.body)
        interpreter.place = place
        continue_if_running(interpreter, partial(read_block, interpreter, code.orelse))
        return
    first_write = len(interpreter.journal)
    foreign_calls_before = interpreter.foreign_calls
    possible_raises_before = interpreter.possible_raises
    error = None
    interpreter.open_tries += 1
    try:
        read_block(interpreter, code.body)
    except Raised as raised:
        error = raised
    finally:
        interpreter.open_tries -= 1
    may_raise = interpreter.possible_raises > possible_raises_before
    has_called = interpreter.foreign_calls > foreign_calls_before
    interpreter.place = place
    if may_raise:
        _make_writes_uncertain(interpreter, first_write, place)
    _read_outcomes(interpreter, code, error, may_raise=may_raise, has_called=has_called)


def _make_writes_uncertain(interpreter: Interpreter, first_write: int, place: Place | None) -> None:
    """Give each write from the journal's index `first_write` on a branch in which it is undone.

    The `try` block at `place` may have been left at any point, so any of its writes may be missing.
    """
    for table, key, old in interpreter.journal[first_write:]:
        if key is not EXIT:
            _branch_on_failure(
                interpreter, place, partial(interpreter.store, table, key, old), lambda: None
            )


def _read_outcomes(
    interpreter: Interpreter,
    code: ast.Try,
    error: Raised | None,
    *,
    may_raise: bool,
    has_called: bool,
) -> None:
    """Read each block that may follow the body of a `try`: its handlers and its `else` block.

    `error` is what the body is sure to raise, if anything. `may_raise` says that it raises in a
    branch that cannot be decided, and `has_called` that it has called a library.
    """
    place = interpreter.place
    catcher = None
    if error:
        catcher = _find_handler(code, error.kind)
        outcome = partial(_handle_error, interpreter, catcher, error)
    else:
        outcome = partial(
            continue_if_running, interpreter, partial(read_block, interpreter, code.orelse)
        )
    for handler in code.handlers:
        may_follow_call = has_called and not error and not _only_abandons(handler)
        if handler is not catcher and (may_raise or may_follow_call):
            read_handler = partial(_read_handler, interpreter, handler)
            outcome = partial(_branch_on_failure, interpreter, place, read_handler, outcome)
    outcome()


def _find_handler(code: ast.Try, kind: str) -> ast.ExceptHandler | None:
    """Find the first `except` clause that catches an exception whose class has the name `kind`."""
    return next((handler for handler in code.handlers if _catches(handler, kind)), None)


def _branch_on_failure(
    interpreter: Interpreter,
    place: Place | None,
    if_failed: Callable[[], None],
    otherwise: Callable[[], None],
) -> None:
    """Read `if_failed` where the `try` block at `place` has raised, and `otherwise` elsewhere."""
    interpreter.place = place
    interpreter.branch(CallFailure("whether this block raises", place), if_failed, otherwise)


def _handle_error(
    interpreter: Interpreter, handler: ast.ExceptHandler | None, error: Raised
) -> None:
    """Read the handler that catches an error. If `handler` is None, raise the error again."""
    if handler is None:
        raise error
    interpreter.record("caught", error)
    _read_handler(interpreter, handler)


def _catches(handler: ast.ExceptHandler, kind: str) -> bool:
    """Tell whether an `except` clause catches an exception whose class has the name `kind`."""
    if handler.type is None:
        return True
    caught_classes = getattr(handler.type, "elts", [handler.type])
    # A class that is not built in is taken to extend Exception.
    raised_class = getattr(builtins, kind, Exception)
    ancestors = {kind, *(base.__name__ for base in getattr(raised_class, "__mro__", ()))}
    if "OSError" in ancestors:
        ancestors.add("IOError")
    return not ancestors.isdisjoint(map(get_last_name, caught_classes))


def _only_abandons(handler: ast.ExceptHandler) -> bool:
    """Tell whether a handler only abandons the work, so that it is no part of a normal run."""
    last = handler.body[-1]
    if isinstance(last, ast.Return):
        return last.value is None
    return isinstance(last, ast.Raise | ast.Continue | ast.Break)


def _read_handler(interpreter: Interpreter, handler: ast.ExceptHandler) -> None:
    """Read the body of an `except` clause. The exception that it names is an unknown value."""
    if handler.name:
        set_variable(interpreter, handler.name, interpreter.unknown("the exception"))
    interpreter.store(interpreter.frame, EXIT, RUNNING)
    read_block(interpreter, handler.body)


def _read_finally(interpreter: Interpreter, body: list[ast.stmt]) -> None:
    """Read a `finally` block, which runs even after a continue, a break or a return."""
    if not body:
        return
    exit_before = interpreter.narrow(interpreter.frame.entries[EXIT])
    interpreter.store(interpreter.frame, EXIT, RUNNING)
    read_block(interpreter, body)
    continue_if_running(
        interpreter, lambda: interpreter.store(interpreter.frame, EXIT, exit_before)
    )


def _read_global_or_nonlocal(interpreter: Interpreter, code: ast.Global | ast.Nonlocal) -> None:
    """Read `global` or `nonlocal`: note for each name the outer frame that holds it."""
    for name in code.names:
        owner = (
            interpreter.frame.module.frame
            if isinstance(code, ast.Global)
            else interpreter.frame.outer
        )
        while owner and owner.outer and name not in owner.entries:
            owner = owner.outer
        if owner:
            interpreter.frame.shared[name] = owner


STATEMENTS: dict[type, Callable[[Interpreter, Any], Any]] = defaultdict(
    lambda: skip_unsupported,
    {
        ast.Expr: lambda interpreter, code: interpreter.evaluate(code.value),
        ast.Assign: _read_assign,
        ast.AnnAssign: _read_annotated_assign,
        ast.AugAssign: _read_augmented_assign,
        ast.Delete: _read_delete,
        ast.If: _read_if,
        ast.For: read_for,
        ast.While: read_while,
        ast.Try: _read_try,
        ast.With: _read_with,
        ast.Return: _read_return,
        ast.Break: lambda interpreter, code: interpreter.store(interpreter.frame, EXIT, BROKEN),
        ast.Continue: lambda interpreter, code: interpreter.store(
            interpreter.frame, EXIT, CONTINUED
        ),
        ast.Raise: _read_raise,
        ast.Assert: _read_assert,
        ast.Pass: lambda interpreter, code: None,
        ast.FunctionDef: define_function,
        ast.ClassDef: define_class,
        ast.Import: import_names,
        ast.ImportFrom: import_from,
        ast.Global: _read_global_or_nonlocal,
        ast.Nonlocal: _read_global_or_nonlocal,
    },
)
