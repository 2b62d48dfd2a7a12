"""Reads a script from its first line, and gives what its trainer's models have recorded."""

from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config.python.program import parse_script
from lrviz.source import Source
from lrviz.workspace.tracing.arguments import ARGPARSE
from lrviz.workspace.tracing.blocks import read_block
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
from lrviz.workspace.tracing.modules import set_module_names
from lrviz.workspace.tracing.objects import Assumption, Call, Function, Module
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.statements import STATEMENTS
from lrviz.workspace.tracing.terms import Place, Term, Unknown, is_same

_LIBRARY = {**LIBRARY, **FILE_FUNCTIONS, **ARGPARSE}


class Trace(NamedTuple):
    """What the reading of one script has shown."""

    events: Sequence[Event]
    decisions: Sequence[tuple[Term, Any]]  # what the inputs gave, wherever that picked a branch
    replaced: Mapping[str, Place | None]  # the checkout's definitions that were not entered
    called: Set[str]  # the names of the functions that it calls, entered or not
    lost_optimizers: Sequence[Unknown]  # why code out of sight may change each
    raised: Raised | None  # what ends the script before its last line, in every branch
    stopped: Unknown | None  # why lrviz did not read to the end

    def find(self, kind: str) -> list[Event]:
        """List the recorded events of one kind, such as "step", in the order of their recording."""
        return [event for event in self.events if event.kind == kind]

    def holds_for(self, read_input: Callable[[Hashable], Any]) -> bool:
        """Tell whether the script takes the same branches with the inputs of `read_input`."""
        solver = Solver(read_input)
        return all(is_same(solver.solve(term), answer) for term, answer in self.decisions)


def trace(source: Source, world: World) -> Trace:
    """Read a script without running it, and give what was recorded on the way.

    Raises LrvizError only if the script itself is not valid Python.
    """
    folder = Path(source.name).parent
    module = Module("__main__", parse_script(source), folder, is_stand_in=False)
    set_module_names(module)
    interpreter = _make_interpreter(world, module, source.name)
    raised = None
    stopped = None
    try:
        try:
            read_block(interpreter, module.program.body)
        except Raised as error:
            raised = error
        if world.sought:
            _read_uncalled_functions(interpreter, module)
    except Stop as stop:
        stopped = stop.why
    except RecursionError:
        stopped = interpreter.unknown("code that is nested this deeply")
    entered_names = {getattr(code, "name", "") for code in interpreter.entered}
    return Trace(
        events=interpreter.events,
        decisions=interpreter.decisions,
        replaced=interpreter.replaced,
        called=interpreter.called | entered_names,
        lost_optimizers=[
            table.lost for table in interpreter.losses if is_optimizer(table) and table.lost
        ],
        raised=raised,
        stopped=stopped,
    )


def _make_interpreter(world: World, main_module: Module, script_name: str) -> Interpreter:
    """Make an interpreter that stands before the first line of a script."""
    interpreter = Interpreter(world)
    interpreter.expressions = EXPRESSIONS
    interpreter.statements = STATEMENTS
    interpreter.call = partial(call_value, interpreter)
    interpreter.library = _LIBRARY
    interpreter.frame = main_module.frame
    interpreter.search_path.insert(0, Path(script_name).parent)
    interpreter.script_name = script_name
    if world.words is None:
        interpreter.command_line = interpreter.unknown(
            "the command line, which lrviz was not given"
        )
    if not world.knows_disk:
        # The script may run on another machine, so a file that is missing here proves nothing.
        note_changed_disk(interpreter)
    return interpreter


def _read_uncalled_functions(interpreter: Interpreter, module: Module) -> None:
    """Read the functions that nothing has called, until the event that is sought turns up.

    A library may call a function of the script, as `fire.Fire(main)` does.
    """
    functions = [value for value in module.frame.entries.values() if type(value) is Function]
    # One that calls the others is likely to come last.
    for function in reversed(functions):
        if any(event.kind == interpreter.world.sought for event in interpreter.events):
            return
        if function.code in interpreter.entered or function.closure is not module.frame:
            continue
        interpreter.frame = module.frame
        interpreter.place = Place(module.program, function.code)
        call = Call((), {}, interpreter.place)
        call.unread = interpreter.unknown(f"the arguments of {function.name}()")
        is_called = Assumption(
            interpreter.unknown(f"what calls {function.name}()"), True, interpreter.place
        )
        interpreter.suppose(is_called, partial(interpreter.call, function, call))
