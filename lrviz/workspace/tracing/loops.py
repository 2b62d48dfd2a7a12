"""Loops. A short one over known items is read round by round, and any other once for all rounds."""

import ast
from functools import partial
from typing import Any

from lrviz import limits
from lrviz.workspace.tracing.assignment import assign
from lrviz.workspace.tracing.blocks import continue_if_running, read_block
from lrviz.workspace.tracing.interpreter import Interpreter, Loop
from lrviz.workspace.tracing.objects import (
    BROKEN,
    CONTINUED,
    EXIT,
    RUNNING,
    Instance,
    Series,
)
from lrviz.workspace.tracing.summaries import Snapshot, summarise_loop
from lrviz.workspace.tracing.terms import (
    Term,
    Unknown,
    map_choices,
)
from lrviz.workspace.tracing.values import decide_truth, to_series

# `while True` often waits for something, and then reading more rounds would show nothing.
_ENDLESS_ROUNDS = limits.SCRIPT_UNROLLED // 20


def read_for(interpreter: Interpreter, code: ast.For) -> None:
    """Read a `for` loop: round by round if it is short, and otherwise once for all rounds."""
    series = to_series(interpreter, interpreter.evaluate(code.iter))

    def read_round(index: Any) -> None:
        assign(interpreter, code.target, series.item(index))
        read_block(interpreter, code.body)

    is_short = type(series.source) is tuple and series.count <= limits.SCRIPT_UNROLLED
    if not is_short:
        # Only its body shows whether it is a training loop, so it is summarised first.
        snapshot = Snapshot.take(interpreter)
        summarise_loop(
            interpreter, code, Loop(series.count, series.source, interpreter.place), read_round
        )
        has_step = snapshot.has_event_since(interpreter, "step")
        if not _should_unroll(interpreter, series, snapshot, has_step=has_step):
            is_over_data = isinstance(series.source, Instance) or has_step
            if is_over_data or not isinstance(series.count, Unknown):
                interpreter.record("loop", None)
            _finish_loop(interpreter, code)
            return
        snapshot.rewind(interpreter)
    for index in range(interpreter.decide(series.count)):
        continue_if_running(interpreter, partial(read_round, index))
        _clear_exit(interpreter, CONTINUED)
    _finish_loop(interpreter, code)


def _should_unroll(
    interpreter: Interpreter, series: Series, before_loop: Snapshot, *, has_step: bool
) -> bool:
    """Tell whether a loop that was just summarised is better read again, round by round.

    That holds for a short loop, unless it goes over the epochs or the batches of a training.
    `has_step` says that its body steps an optimizer.
    """
    if before_loop.has_event_since(interpreter, "loop"):
        return False  # a loop around the loop over the batches is the one over the epochs
    if has_step and isinstance(series.source, Instance):
        return False  # it goes through a data loader
    count = interpreter.decide(series.count)
    return isinstance(count, int) and count <= limits.SCRIPT_UNROLLED


def read_while(interpreter: Interpreter, code: ast.While) -> None:
    """Read a `while` loop: round by round if it ends soon, and otherwise once for all rounds."""
    snapshot = Snapshot.take(interpreter)
    place = interpreter.place

    def read_round(index: Any) -> None:
        interpreter.evaluate(code.test)
        read_block(interpreter, code.body)

    if not _try_unrolling(interpreter, code):
        snapshot.rewind(interpreter)
        interpreter.place = place
        count = interpreter.unknown("how often this loop goes round")
        summarise_loop(interpreter, code, Loop(count, None, place), read_round)
    _finish_loop(interpreter, code)


def _try_unrolling(interpreter: Interpreter, code: ast.While) -> bool:
    """Read a `while` loop round by round, and return whether that has reached its end.

    It stops short after too many rounds, or when it is not known whether the loop goes on.
    """
    place = interpreter.place
    is_endless = isinstance(code.test, ast.Constant)
    for _ in range(_ENDLESS_ROUNDS if is_endless else limits.SCRIPT_UNROLLED):
        state = interpreter.narrow(interpreter.frame.entries[EXIT])
        interpreter.place = place
        if isinstance(state, Term):
            return False
        if state != RUNNING:
            return True
        condition = decide_truth(interpreter, interpreter.evaluate(code.test))
        if isinstance(condition, Term):
            return False
        if not condition:
            return True
        read_block(interpreter, code.body)
        _clear_exit(interpreter, CONTINUED)
    return False


def _clear_exit(interpreter: Interpreter, kind: int) -> None:
    """Let the branches run on that have left a loop's body by `kind`: CONTINUED or BROKEN."""
    state = interpreter.narrow(interpreter.frame.entries[EXIT])
    if state != RUNNING:
        cleared = map_choices(state, lambda side: RUNNING if side == kind else side)
        interpreter.store(interpreter.frame, EXIT, cleared)


def _finish_loop(interpreter: Interpreter, code: ast.For | ast.While) -> None:
    """Go on after a loop's last round, and read its `else` block where no `break` has ended it."""
    if not code.orelse:
        _clear_exit(interpreter, BROKEN)
        return

    def read_else() -> None:
        continue_if_running(interpreter, lambda: read_block(interpreter, code.orelse))

    state = interpreter.narrow(interpreter.frame.entries[EXIT])
    was_broken = map_choices(state, lambda side: side == BROKEN)
    # Clear it first, since a `break` in the else block belongs to the loop around this one.
    _clear_exit(interpreter, BROKEN)
    interpreter.branch(decide_truth(interpreter, was_broken), lambda: None, read_else)
