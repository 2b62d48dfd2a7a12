"""Whether a script trains at all, and how it picks each process's GPU."""

import ast
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lrviz.config import read_source
from lrviz.errors import LrvizError
from lrviz.workspace import syntax
from lrviz.workspace.checkout import checkout_at
from lrviz.workspace.flags import LIBRARIES

if TYPE_CHECKING:
    from lrviz.workspace.tracing.interpreter import Event, Interpreter, Model
    from lrviz.workspace.tracing.objects import Call
    from lrviz.workspace.tracing.tracer import Trace

_TRAINS = re.compile(r"(?i)(?<!pre)train|\bfit\b|backward|optimi[sz]er|scheduler")
_OTHER_STOCK_SCRIPTS = re.compile(r"(test|eval|demo)\w*\.py")
# The second of two processes on one machine, as torchrun starts it.
_SECOND_PROCESS = {"LOCAL_RANK": "1", "RANK": "1", "WORLD_SIZE": "2"}
_JOINING_FUNCTIONS = (
    "torch.distributed.init_process_group",
    "mmcv.runner.init_dist",
    "mmengine.dist.init_dist",
)


def may_train(script: str, words: Sequence[str]) -> bool:
    """Tell whether a script, started with these words, calls anything that could train."""
    if not os.path.isfile(script):
        # The stock script of that name is assumed.
        return not _OTHER_STOCK_SCRIPTS.fullmatch(os.path.basename(script))
    nodes = syntax.nodes_in(syntax.parse_statements(checkout_at(Path()), script))
    called = (ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call))
    if any(map(_TRAINS.search, called)):
        return True
    # It may leave the work to another module of the checkout.
    script_trace = _trace_script(script, words=words, variables=os.environ, models={})
    if script_trace is None or calls_training(script_trace):
        return True
    # An excerpt shows nothing either way, so it has to say what it is an excerpt of.
    return is_excerpt(script_trace) and "train" in f"{script} {read_source(script).text}".lower()


def calls_training(script_trace: "Trace") -> bool:
    """Tell whether a traced script calls a function whose name suggests training.

    A script that lrviz did not read to its end may do so too.
    """
    return bool(script_trace.stopped) or any(map(_TRAINS.search, script_trace.called))


def is_excerpt(script_trace: "Trace") -> bool:
    """Tell whether a script calls only Python's own library, so that its real work is not here."""
    # "?" stands for an owner that is not known.
    libraries = {name.partition(".")[0] for name in script_trace.called if "." in name}
    return libraries <= {*sys.stdlib_module_names, "?"}


def names_own_group(script: str, words: Sequence[str]) -> bool:
    """Tell whether a script itself gives torch.distributed the rank and the number of processes.

    Older scripts count the visible GPUs for that. On one GPU they need no launcher.
    """
    script_trace = _trace_script(
        script,
        words=words,
        variables={},
        models={"torch.distributed.init_process_group": _record_joining},
        is_enough=lambda event: event.kind in ("group", "loader"),
    )
    if script_trace is None or script_trace.find("error"):
        return False
    calls = [event.value for event in script_trace.find("group")]
    return any({"init_method", "rank", "world_size"} <= call.keywords.keys() for call in calls)


def joins_group(script: str, words: Sequence[str]) -> bool:
    """Tell whether the processes that torchrun starts join one group, with these words alone."""

    script_trace = _trace_script(
        script,
        words=words,
        variables=_SECOND_PROCESS,
        models=dict.fromkeys(_JOINING_FUNCTIONS, _record_joining),
        is_enough=lambda event: event.kind in ("group", "loader"),
    )
    return script_trace is not None and bool(script_trace.find("group"))


def puts_all_on_first_gpu(script: str, words: Sequence[str]) -> bool:
    """Tell whether the second process takes GPU 0 too, when no launcher adds --local_rank."""
    script_trace = _trace_script(
        script,
        words=words,
        variables=_SECOND_PROCESS,
        models={
            "torch.cuda.set_device": lambda interpreter, call: interpreter.record(
                "gpu", call.get(0, "device")
            ),
            "torch.cuda.device_count": lambda interpreter, call: 2,
            "torch.distributed.get_rank": lambda interpreter, call: 1,
        },
        is_enough=lambda event: event.kind == "loader",
    )
    device_events = script_trace.find("gpu") if script_trace else []
    if not device_events:
        return False
    last_event = device_events[-1]
    return last_event.value == 0 and not last_event.assumptions


def _record_joining(interpreter: "Interpreter", call: "Call") -> None:
    """Stand in for a function that joins a process group: record the call as a "group" event."""
    interpreter.record("group", call)


def _trace_script(
    script: str,
    *,
    words: Sequence[str],
    variables: Mapping[str, str],
    models: Mapping[str, "Model"],
    is_enough: Callable[["Event"], bool] = lambda event: False,
) -> "Trace | None":
    """Read the script at a path, with this command line and environment. None if it is invalid.

    `models` take the place of library functions, by their dotted names. The reading ends at the
    first event for which `is_enough` holds.
    """
    from lrviz.workspace.tracing.interpreter import World
    from lrviz.workspace.tracing.tracer import trace

    root = Path(script).resolve().parent.parent  # where the package beside tools/ lies
    world = World(
        words=words,
        variables=variables,
        search_path=[Path(), root],
        models=models,
        libraries=LIBRARIES,
        is_enough=is_enough,
    )
    try:
        return trace(read_source(script), world)
    except LrvizError:
        return None
