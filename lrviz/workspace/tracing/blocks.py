"""Reads statements in a row. After a `return` in one branch, the rest belongs to the other."""

import ast
from collections.abc import Callable, Sequence

from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.objects import EXIT
from lrviz.workspace.tracing.terms import Choice, Place, alternatives

# What a frame holds at EXIT.
RUNNING, CONTINUED, BROKEN, RETURNED = range(4)


def run_block(run: Interpreter, body: Sequence[ast.stmt]) -> None:
    frame = run.frame
    module = frame.module
    for index, statement in enumerate(body):
        if not module.is_stand_in:
            run.place = Place(module.program, statement)
        run.spend()
        run.statements[type(statement)](run, statement)
        if frame.entries[EXIT] != RUNNING and run.narrow(frame.entries[EXIT]) != RUNNING:
            if rest := body[index + 1 :]:
                if_running(run, lambda: run_block(run, rest))
            return


def if_running(run: Interpreter, action: Callable[[], None]) -> None:
    """Go on in those branches that have not left by continue, break or return."""
    frame = run.frame
    state = run.narrow(frame.entries[EXIT])

    def go_on() -> None:
        run.store(frame, EXIT, RUNNING)
        action()

    if type(state) is not Choice:
        if state == RUNNING:
            action()
    elif (ways := alternatives(state).count(RUNNING)) == 1:
        run.for_each_choice(state, lambda each: action() if each == RUNNING else None)
    elif ways:
        place = run.place
        run.place = state.place
        run.branch(state, lambda: None, go_on)
        run.place = place
