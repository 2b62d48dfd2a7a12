"""Whether a script trains at all, and how it picks each process's GPU."""

import ast
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrviz.config import read_source
from lrviz.errors import LrvizError
from lrviz.workspace import syntax
from lrviz.workspace.checkout import checkout_at
from lrviz.workspace.flags import LIBRARIES

if TYPE_CHECKING:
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
    """Tell whether a script calls anything that could train."""
    if not os.path.isfile(script):
        # The stock script of that name is assumed.
        return not _OTHER_STOCK_SCRIPTS.fullmatch(os.path.basename(script))
    nodes = syntax.nodes_in(syntax.statements(checkout_at(Path()), script))
    called = (ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call))
    if any(map(_TRAINS.search, called)):
        return True
    # It may leave the work to another module of the checkout.
    found = _trace(script, words=words, variables=os.environ, libraries=LIBRARIES)
    if found is None or calls_training(found):
        return True
    # An excerpt shows nothing either way, so it has to say what it is an excerpt of.
    return is_excerpt(found) and "train" in f"{script} {read_source(script).text}".lower()


def calls_training(found: "Trace") -> bool:
    return bool(found.stopped) or any(map(_TRAINS.search, found.called))


def is_excerpt(found: "Trace") -> bool:
    """Tell whether a script calls only Python's own library, so that its real work is not here."""
    libraries = {name.partition(".")[0] for name in found.called if "." in name}
    return libraries <= {*sys.stdlib_module_names, "?"}


def names_own_group(script: str, words: Sequence[str]) -> bool:
    """Tell whether a script itself gives torch.distributed the rank and the number of processes.

    Older scripts count the visible GPUs for that. On one GPU they need no launcher.
    """
    found = _trace(
        script,
        words=words,
        variables={},
        models={
            "torch.distributed.init_process_group": lambda run, call: run.record("group", call)
        },
        libraries=LIBRARIES,
        is_enough=lambda event: event.kind in ("group", "loader"),
    )
    if found is None or found.find("error"):
        return False
    calls = [event.value for event in found.find("group")]
    return any({"init_method", "rank", "world_size"} <= call.keywords.keys() for call in calls)


def joins_group(script: str, words: Sequence[str]) -> bool:
    """Tell whether the processes that torchrun starts join one group, with these words alone."""

    def join(run: Any, call: Any) -> None:
        run.record("group", call)

    found = _trace(
        script,
        words=words,
        variables=_SECOND_PROCESS,
        models=dict.fromkeys(_JOINING_FUNCTIONS, join),
        libraries=LIBRARIES,
        is_enough=lambda event: event.kind in ("group", "loader"),
    )
    return bool(found and found.find("group"))


def puts_all_on_first_gpu(script: str, words: Sequence[str]) -> bool:
    """Tell whether the second process takes GPU 0 too, when no launcher adds --local_rank."""
    found = _trace(
        script,
        words=words,
        variables=_SECOND_PROCESS,
        models={
            "torch.cuda.set_device": lambda run, call: run.record("gpu", call.get(0, "device")),
            "torch.cuda.device_count": lambda run, call: 2,
            "torch.distributed.get_rank": lambda run, call: 1,
        },
        libraries=LIBRARIES,
        is_enough=lambda event: event.kind == "loader",
    )
    choices = found.find("gpu") if found else []
    return bool(choices) and choices[-1].value == 0 and not choices[-1].assumptions


def _trace(script: str, **world: Any) -> "Trace | None":
    from lrviz.workspace.tracing.interpreter import World
    from lrviz.workspace.tracing.tracer import trace

    above = Path(script).resolve().parent.parent  # where the package beside tools/ lies
    try:
        return trace(read_source(script), World(search_path=[Path(), above], **world))
    except LrvizError:
        return None
