"""Follows one of the family's scripts to each `mod.fit(...)`."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.source import Source
from lrviz.trainers.common.code.defaults import lay_config_over
from lrviz.trainers.dota.vocabulary import SCHEDULER_ARGUMENTS
from lrviz.workspace.tracing.calls import call_unseen
from lrviz.workspace.tracing.containers import load_entry
from lrviz.workspace.tracing.interpreter import Interpreter, Model, World
from lrviz.workspace.tracing.library import LIBRARY
from lrviz.workspace.tracing.objects import Call, Dict, Foreign
from lrviz.workspace.tracing.terms import Place, Unknown, Variable, alternatives
from lrviz.workspace.tracing.tracer import Trace, trace
from lrviz.workspace.tracing.values import plain

# They build the network and the data. Of the config they only read.
_NOT_ENTERED = (
    *("mxnet", "symbols", "core", "dataset", "bbox", "rpn", "nms", "operator_py"),
    *("function.test_rpn", "function.test_rcnn"),
    *(f"utils.{name}" for name in ("load_data", "load_model", "save_model", "combine_model")),
    *(f"utils.{name}" for name in ("create_logger", "PrefetchingIter", "lr_scheduler")),
)
_LOADING = "utils.load_data."
_LOADERS = ("load_gt_roidb", "load_proposal_roidb", "load_gt_segdb", "load_gt_sdsdb")
_SCHEDULER = "WarmupMultiFactorScheduler()"


class Passed(NamedTuple):
    """An argument, as a formula of the config's keys and the number of images."""

    value: Any
    place: Place | None


def trace_script(
    source: Source, search_path: list[Path], read_input: Callable[[Hashable], Any]
) -> Trace:
    """Each event "fit" has a Passed for each name that decides the schedule."""
    world = World(
        variables=os.environ,
        search_path=search_path,
        read_input=read_input,
        models={
            ".fit": _fit,
            "builtins.len": _length,
            "builtins.eval": _evaluate,
            **{_LOADING + name: _load_images(_LOADING + name) for name in _LOADERS},
        },
        replacements={"update_config": _update_config},
        libraries=_NOT_ENTERED,
        readers=_NOT_ENTERED,
        is_python2=True,
    )
    return trace(source, world)


def _update_config(run: Interpreter, call: Call) -> None:
    lay_config_over(run, "config.config", "config")


def _evaluate(run: Interpreter, call: Call) -> Foreign:
    """The scripts call eval to pick the network's class by the config's symbol."""
    return Foreign("symbols.eval()", run.place)


def _length(run: Interpreter, call: Call) -> Any:
    """Give a variable for the number of images in what utils.load_data has returned."""
    value = call.get(0, "")
    if isinstance(value, Foreign) and value.call and value.name.startswith(_LOADING):
        is_called = any(name.startswith(f"{value.name}.") for name in run.called)
        if not is_called:
            return _find_write(run, value) or Variable(value)
    return LIBRARY["builtins.len"](run, call)


def _find_write(run: Interpreter, owner: Foreign) -> Unknown | None:
    """Find a line that has set or deleted an item or an attribute of an object."""
    writes = (each for each in run.events if each.kind == "write" and each.value[0] is owner)
    return next((Unknown("what this line changes", each.place) for each in writes), None)


def _load_images(name: str) -> Model:
    def load(run: Interpreter, call: Call) -> Foreign:
        if "flip" in call.keywords:
            run.record("flip", plain(run, call.keywords["flip"]))
        return call_unseen(run, Foreign(name, run.place), call)

    return load


def _fit(run: Interpreter, call: Call) -> Any:
    module, *arguments = call.arguments
    if not {"num_epoch", "optimizer_params"} & call.keywords.keys() and not call.unread:
        return call_unseen(run, module, Call(arguments, call.keywords, call.place))

    def given(name: str, default: Any) -> Passed:
        return Passed(plain(run, call.keywords.get(name, call.unread or default)), run.place)

    passed = {
        "optimizer": given("optimizer", "sgd"),
        "begin_epoch": given("begin_epoch", 0),
        "num_epoch": given("num_epoch", None),
        **_read_optimizer(run, call.keywords.get("optimizer_params")),
        **_read_loader(run, call.get(1, "train_data")),
    }
    run.record("fit", passed)
    return None


def _read_optimizer(run: Interpreter, settings: Any) -> dict[str, Passed]:
    """Leaves out what is not passed as upstream passes it."""
    if not isinstance(settings, Dict):
        return {}
    passed = {}
    for name, otherwise in (("learning_rate", 0.01), ("momentum", 0)):
        value = plain(run, load_entry(run, settings, name, otherwise))
        passed[name] = Passed(value, settings.set_at.get(name, run.place))
    scheduler = load_entry(run, settings, "lr_scheduler", None)
    if not (isinstance(scheduler, Foreign) and scheduler.call):
        return passed
    made = scheduler.call
    if scheduler.name.endswith(_SCHEDULER):
        for position, (name, default) in enumerate(SCHEDULER_ARGUMENTS.items()):
            value = _find_write(run, scheduler) or made.get(position, name, default)
            passed[name] = Passed(plain(run, value), made.place)
    return passed


def _read_loader(run: Interpreter, data: Any) -> dict[str, Passed]:
    """Find the loaders inside the prefetching wrappers: the calls that are given a batch_size."""
    loaders = []
    pending = alternatives(data)
    while pending:
        made = getattr(pending.pop(), "call", None)
        if made and "batch_size" in made.keywords:
            loaders.append(made)
        elif made and made.arguments:
            pending += alternatives(made.arguments[0])
        else:
            return {}
    batches = tuple(each.keywords["batch_size"] for each in loaders)
    given = [[*each.arguments, *each.keywords.values()] for each in loaders]
    return {
        "batch_sizes": Passed(plain(run, batches), loaders[0].place),
        "loaded": Passed(given, loaders[0].place),
    }
