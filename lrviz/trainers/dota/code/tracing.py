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
from lrviz.workspace.tracing.terms import Place, Unknown, Variable, list_alternatives
from lrviz.workspace.tracing.tracer import Trace, trace
from lrviz.workspace.tracing.values import to_plain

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
    """Trace a Python 2 training script. `read_input` gives the values of the config's keys.

    The value of each event "fit" is a dict with a `Passed` for each argument that decides the
    schedule. That of an event "flip" is the argument of that name, as the images are loaded.
    """
    world = World(
        variables=os.environ,
        search_path=search_path,
        read_input=read_input,
        models={
            ".fit": _model_fit,
            "builtins.len": _model_len,
            "builtins.eval": _model_eval,
            **{_LOADING + name: _make_loading_model(_LOADING + name) for name in _LOADERS},
        },
        replacements={"update_config": _model_update_config},
        libraries=_NOT_ENTERED,
        readers=_NOT_ENTERED,
        is_python2=True,
    )
    return trace(source, world)


def _model_update_config(interpreter: Interpreter, call: Call) -> None:
    """Stand in for `update_config(file)` in a trace: each default becomes a key of the config."""
    lay_config_over(interpreter, "config.config", "config")


def _model_eval(interpreter: Interpreter, call: Call) -> Foreign:
    """Stand in for `eval` in a trace. The scripts call it to pick the network's class."""
    return Foreign("symbols.eval()", interpreter.place)


def _model_len(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `len` in a trace. The length of the loaded images becomes a Variable.

    That holds only while the script has not changed their list.
    """
    value = call.get(0, "")
    if isinstance(value, Foreign) and value.call and value.name.startswith(_LOADING):
        has_called_method = any(name.startswith(f"{value.name}.") for name in interpreter.called)
        if not has_called_method:
            return _find_write(interpreter, value) or Variable(value)
    return LIBRARY["builtins.len"](interpreter, call)


def _find_write(interpreter: Interpreter, owner: Foreign) -> Unknown | None:
    """Return an Unknown at the first line that has changed an item or an attribute of `owner`.

    Return None if the script has left that object as it was made.
    """
    for event in interpreter.events:
        if event.kind == "write" and event.value[0] is owner:
            return Unknown("what this line changes", event.place)
    return None


def _make_loading_model(name: str) -> Model:
    """Make a stand-in for the function `name`, which loads images. It records their `flip`."""

    def load(interpreter: Interpreter, call: Call) -> Foreign:
        """Record the call's `flip`, and return an opaque list of images."""
        if "flip" in call.keywords:
            interpreter.record("flip", to_plain(interpreter, call.keywords["flip"]))
        return call_unseen(interpreter, Foreign(name, interpreter.place), call)

    return load


def _model_fit(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for MXNet's `Module.fit` in a trace, and record what decides its schedule."""
    module, *arguments = call.arguments
    has_mxnet_keywords = bool({"num_epoch", "optimizer_params"} & call.keywords.keys())
    if not (has_mxnet_keywords or call.unread):  # it is another class's method of that name
        return call_unseen(interpreter, module, Call(arguments, call.keywords, call.place))

    def read_keyword(name: str, default: Any) -> Passed:
        """Return a keyword's value. If it is absent, an unknown `**kwargs` may still hold it."""
        return Passed(
            to_plain(interpreter, call.keywords.get(name, call.unread or default)),
            interpreter.place,
        )

    passed = {
        "optimizer": read_keyword("optimizer", "sgd"),
        "begin_epoch": read_keyword("begin_epoch", 0),
        "num_epoch": read_keyword("num_epoch", None),
        **_read_optimizer(interpreter, call.keywords.get("optimizer_params")),
        **_read_loader(interpreter, call.get(1, "train_data")),
    }
    interpreter.record("fit", passed)
    return None


def _read_optimizer(interpreter: Interpreter, optimizer_params: Any) -> dict[str, Passed]:
    """Read the rate, the momentum and the scheduler's arguments from a traced `optimizer_params`.

    Return them by name. What is not passed as upstream passes it is left out.
    """
    if not isinstance(optimizer_params, Dict):
        return {}
    passed = {}
    for name, mxnet_default in (("learning_rate", 0.01), ("momentum", 0)):
        value = to_plain(
            interpreter, load_entry(interpreter, optimizer_params, name, mxnet_default)
        )
        passed[name] = Passed(value, optimizer_params.set_at.get(name, interpreter.place))
    scheduler = load_entry(interpreter, optimizer_params, "lr_scheduler", None)
    if isinstance(scheduler, Foreign) and scheduler.call and scheduler.name.endswith(_SCHEDULER):
        for position, (name, default) in enumerate(SCHEDULER_ARGUMENTS.items()):
            value = _find_write(interpreter, scheduler) or scheduler.call.get(
                position, name, default
            )
            passed[name] = Passed(to_plain(interpreter, value), scheduler.call.place)
    return passed


def _read_loader(interpreter: Interpreter, train_data: Any) -> dict[str, Passed]:
    """Find the loaders that a traced `train_data` may be, inside its prefetching wrappers.

    A loader is a call with a batch_size. Return "batch_sizes" and "loader_arguments", each with
    an item for each loader, or {} if one cannot be found.
    """
    loaders = []
    pending = list_alternatives(train_data)
    while pending:
        call = getattr(pending.pop(), "call", None)  # which has made the object
        if call and "batch_size" in call.keywords:
            loaders.append(call)
        elif call and call.arguments:
            pending += list_alternatives(call.arguments[0])
        else:
            return {}
    batch_sizes = tuple(loader.keywords["batch_size"] for loader in loaders)
    arguments = [[*loader.arguments, *loader.keywords.values()] for loader in loaders]
    return {
        "batch_sizes": Passed(to_plain(interpreter, batch_sizes), loaders[0].place),
        "loader_arguments": Passed(arguments, loaders[0].place),
    }
