"""Reads a script from its first line, and gives what its trainer's models have recorded."""

from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config.python.program import parse_script
from lrviz.source import Source
from lrviz.workspace.tracing.arguments import ARGPARSE
from lrviz.workspace.tracing.blocks import run_block
from lrviz.workspace.tracing.calls import call_value
from lrviz.workspace.tracing.expressions import EXPRESSIONS
from lrviz.workspace.tracing.files import FILE_FUNCTIONS, note_changed_disk
from lrviz.workspace.tracing.interpreter import (
    Event,
    Interpreter,
    Raised,
    Stop,
    World,
    is_optimizer,
)
from lrviz.workspace.tracing.library import LIBRARY
from lrviz.workspace.tracing.modules import name_module
from lrviz.workspace.tracing.objects import Assumption, Call, Function, Module
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.statements import STATEMENTS
from lrviz.workspace.tracing.terms import Place, Term, Unknown, is_same

_LIBRARY = {**LIBRARY, **FILE_FUNCTIONS, **ARGPARSE}


class Trace(NamedTuple):
    events: Sequence[Event]
    decisions: Sequence[tuple[Term, Any]]  # what the inputs gave, wherever that picked a branch
    replaced: Mapping[str, Place | None]  # the checkout's definitions that were not entered
    called: Set[str]  # the names of the functions that it calls, entered or not
    lost_optimizers: Sequence[Unknown]  # why code out of sight may change each
    raised: Raised | None  # what ends the script before its last line, in every branch
    stopped: Unknown | None  # why lrviz did not read to the end

    def find(self, kind: str) -> list[Event]:
        return [event for event in self.events if event.kind == kind]

    def holds_for(self, read_input: Callable[[Hashable], Any]) -> bool:
        """Tell whether the script would take the same branches with other inputs."""
        solver = Solver(read_input)
        return all(is_same(solver.solve(asked), answer) for asked, answer in self.decisions)


def trace(source: Source, world: World) -> Trace:
    """Raises LrvizError only if the script itself is not valid Python."""
    folder = Path(source.name).parent
    module = Module("__main__", parse_script(source), folder, is_stand_in=False)
    name_module(module)
    run = Interpreter(world)
    run.expressions = EXPRESSIONS
    run.statements = STATEMENTS
    run.call = partial(call_value, run)
    run.library = _LIBRARY
    run.frame = module.frame
    run.search_path.insert(0, folder)
    run.script_name = source.name
    if world.words is None:
        run.command_line = run.unknown("the command line, which lrviz was not given")
    if not world.knows_disk:
        note_changed_disk(run)
    raised = stopped = None
    try:
        try:
            run_block(run, module.program.body)
        except Raised as error:
            raised = error
        if world.sought:
            _read_uncalled(run, module)
    except Stop as stop:
        stopped = stop.why
    except RecursionError:
        stopped = run.unknown("code that is nested this deeply")
    called = run.called | {getattr(code, "name", "") for code in run.entered}
    lost = [table.lost for table in run.losses if is_optimizer(table) and table.lost]
    return Trace(run.events, run.decisions, run.replaced, called, lost, raised, stopped)


def _read_uncalled(run: Interpreter, module: Module) -> None:
    """A library may call a function of the script, as `fire.Fire(main)` does."""
    functions = [each for each in module.frame.entries.values() if type(each) is Function]
    # One that calls the others is likely to come last.
    for function in reversed(functions):
        if any(event.kind == run.world.sought for event in run.events):
            return
        if function.code in run.entered or function.closure is not module.frame:
            continue
        run.frame = module.frame
        run.place = Place(module.program, function.code)
        call = Call((), {}, run.place)
        call.unread = run.unknown(f"the arguments of {function.name}()")
        is_called = Assumption(run.unknown(f"what calls {function.name}()"), True, run.place)
        run.suppose(is_called, partial(run.call, function, call))
