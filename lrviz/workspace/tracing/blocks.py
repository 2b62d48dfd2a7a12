"""Reads statements in a row. After a `return` in one branch, the rest belongs to the other."""

import ast
from collections.abc import Callable, Sequence

from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.objects import EXIT, RUNNING
from lrviz.workspace.tracing.terms import Choice, Place, list_alternatives


def read_block(interpreter: Interpreter, body: Sequence[ast.stmt]) -> None:
    """Read statements in order. After a continue, break or return, only other branches go on."""
    frame = interpreter.frame
    module = frame.module
    for index, statement in enumerate(body):
        if not module.is_stand_in:
            interpreter.place = Place(module.program, statement)
        interpreter.spend()
        interpreter.statements[type(statement)](interpreter, statement)
        if frame.entries[EXIT] != RUNNING and interpreter.narrow(frame.entries[EXIT]) != RUNNING:
            if rest := body[index + 1 :]:
                continue_if_running(interpreter, lambda: read_block(interpreter, rest))
            return


def continue_if_running(interpreter: Interpreter, action: Callable[[], None]) -> None:
    """Call `action` in those branches that have not left by continue, break or return."""
    frame = interpreter.frame
    state = interpreter.narrow(frame.entries[EXIT])
    if type(state) is not Choice:
        if state == RUNNING:
            action()
        return

    def go_on() -> None:
        interpreter.store(frame, EXIT, RUNNING)
        action()

    running_branches = list_alternatives(state).count(RUNNING)
    if running_branches == 1:
        interpreter.for_each_choice(state, lambda side: action() if side == RUNNING else None)
    elif running_branches > 1:
        # Read the action once for all of them. As a condition, only RUNNING is false.
        place = interpreter.place
        interpreter.place = state.place
        interpreter.branch(state, lambda: None, go_on)
        interpreter.place = place
