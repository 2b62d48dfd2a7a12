"""Turns the arguments that the script reader saw at a `train()` into a config's keys."""

import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from lrviz.config import Node, located
from lrviz.source import Span
from lrviz.trainers.ultralytics.code.stage import Unfollowed
from lrviz.trainers.ultralytics.code.world import TrainCall
from lrviz.trainers.ultralytics.vocabulary import KNOWN, SHIPPED, devices_in, is_published, stem
from lrviz.workspace.tracing.interpreter import Event
from lrviz.workspace.tracing.objects import MISSING
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import Choice, Term, Unknown, explain, is_same, terms_in

_PATH_KEYS = ("data", "model", "cfg", "resume", "pretrained")
_MOST_CONDITIONS = 6  # that are tried both ways for one value


def read_keywords(branches: Sequence[Event], call: Span) -> dict[str, Node]:
    """Give the keywords of a stage. `branches` are its calls, of which the script makes one."""
    trainings: list[TrainCall] = [each.value for each in branches]
    names = dict.fromkeys(name for each in trainings for name in each.arguments)
    keywords = {}
    for name in names:
        values = [_find_value(each, name) for each in branches]
        outcomes = [outcome for value in values for outcome in _list_outcomes(value)]
        is_sometimes_absent = any(each is MISSING for each in outcomes)
        if is_sometimes_absent and (name not in KNOWN or all(each is MISSING for each in outcomes)):
            continue
        if not isinstance(outcomes[0], Term) and all(is_same(outcomes[0], o) for o in outcomes):
            value = _to_config_value(outcomes[0])
        else:
            is_one_device = name == "device" and all(map(_is_one_device, outcomes))
            why = _explain_values(values, branches)
            value = Unfollowed(why.what, why.place.span if why.place else call, is_one_device)
        written = next(each.arguments[name] for each in trainings if name in each.arguments).written
        node = located(value, written.value if written else call)
        has_key = written and written.key != written.value
        keywords[name] = Node(node.value, node.span, written.key if written and has_key else None)
    return keywords


def _find_value(event: Event, name: str) -> Any:
    """Give an argument in the first round of the loops around the call."""
    training: TrainCall = event.value
    if name not in training.arguments:
        return MISSING
    first_rounds: dict[Term, Any] = {loop.round: 0 for loop in event.loops}
    value = Solver(lambda _: None, first_rounds).solve(training.arguments[name].value)
    return _move_path(value, training.folder) if name in _PATH_KEYS else value


def _move_path(path: Any, folder: Any) -> Any:
    """Make a path count from lrviz's working folder, where the script has changed its own."""
    if folder == os.getcwd() or not isinstance(path, str | PurePath) or os.path.isabs(path):
        return path
    name = os.fspath(path)
    if not os.path.splitext(name)[1] and not os.path.dirname(name):
        is_folder = isinstance(folder, str) and name and os.path.isdir(os.path.join(folder, name))
        if not is_folder:
            return path  # a name that the trainer looks up
    is_looked_up = "://" in name or is_published(name) or stem(name) in SHIPPED
    is_looked_up |= name.startswith(("yolo", "rtdetr")) and not os.path.dirname(name)
    if not isinstance(folder, str):
        return path if is_looked_up else explain(folder)
    moved = os.path.relpath(os.path.join(folder, name))
    return path if is_looked_up and not os.path.exists(moved) else moved


def _list_outcomes(value: Any, depth: int = 0) -> list[Any]:
    """List what a value can be, by trying both sides of each condition in it."""
    choice = next((each for each in terms_in(value) if type(each) is Choice), None)
    if choice is None or depth == _MOST_CONDITIONS:
        return [value]
    sides = (Solver(lambda _: None, {choice.condition: holds}) for holds in (True, False))
    return [each for side in sides for each in _list_outcomes(side.solve(value), depth + 1)]


def _is_one_device(value: Any) -> bool:
    is_named = type(value) in (int, str, list) and devices_in(value) == 1
    return is_named or value is None or value is MISSING


def _explain_values(values: Sequence[Any], branches: Sequence[Event]) -> Unknown:
    if why := next(filter(None, map(explain, values)), None):
        return why
    common = set.intersection(*(set(each.assumptions) for each in branches))
    parting = (each.place for each in branches[0].assumptions if each not in common)
    return Unknown("the condition on this line", next(parting, None))


def _to_config_value(value: Any) -> Any:
    if isinstance(value, list | tuple | set):
        return [_to_config_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _to_config_value(item) for key, item in value.items()}
    return value if isinstance(value, int | float | str | None) else str(value)
