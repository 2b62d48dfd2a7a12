"""Turns the arguments that the script reader saw at a `train()` into a config's keys."""

import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from lrviz.config import Node, locate_value
from lrviz.source import Span
from lrviz.trainers.ultralytics.code.stage import Unfollowed
from lrviz.trainers.ultralytics.code.world import TrainCall
from lrviz.trainers.ultralytics.vocabulary import (
    KNOWN_KEYS,
    SHIPPED_DATASETS,
    count_devices,
    is_published,
    strip_yaml_suffix,
)
from lrviz.workspace.tracing.interpreter import Event
from lrviz.workspace.tracing.objects import MISSING
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import Choice, Term, Unknown, explain, is_same, walk_terms

_PATH_KEYS = ("data", "model", "cfg", "resume", "pretrained")
_MOST_CONDITIONS = 6  # that are tried both ways for one value


def read_keywords(branches: Sequence[Event], call: Span) -> dict[str, Node]:
    """Return the keywords of one stage as a config's keys.

    `branches` are alternative calls of `train()`, of which the script makes one. `call` is the
    place of a keyword that has none of its own.
    """
    calls: list[TrainCall] = [event.value for event in branches]
    names = dict.fromkeys(name for train_call in calls for name in train_call.arguments)
    keywords = {}
    for name in names:
        value = _merge_branches(name, branches, call)
        if value is MISSING:
            continue
        first_call = next(train_call for train_call in calls if name in train_call.arguments)
        written = first_call.arguments[name].written
        node = locate_value(value, written.value if written else call)
        key_span = written.key if written and written.key != written.value else None
        keywords[name] = Node(node.value, node.span, key_span)
    return keywords


def _merge_branches(name: str, branches: Sequence[Event], call: Span) -> Any:
    """Return the value that a keyword has in all alternative calls, or else an Unfollowed.

    Return MISSING if it is never passed, or is an unknown key that is only sometimes passed.
    """
    values = [_find_value(event, name) for event in branches]
    outcomes = [outcome for value in values for outcome in _list_outcomes(value)]
    if all(outcome is MISSING for outcome in outcomes):
        return MISSING
    if name not in KNOWN_KEYS and any(outcome is MISSING for outcome in outcomes):
        return MISSING
    first = outcomes[0]
    if not isinstance(first, Term) and all(is_same(first, outcome) for outcome in outcomes):
        return _to_config_value(first)
    is_one_device = name == "device" and all(map(_is_one_device, outcomes))
    cause = _explain_values(values, branches)
    return Unfollowed(cause.what, cause.place.span if cause.place else call, is_one_device)


def _find_value(event: Event, name: str) -> Any:
    """Return an argument of a `train()` event, or MISSING. In a loop, that of the first round."""
    call: TrainCall = event.value
    if name not in call.arguments:
        return MISSING
    first_rounds: dict[Term, Any] = {loop.round: 0 for loop in event.loops}
    value = _substitute(call.arguments[name].value, first_rounds)
    return _move_path(value, call.folder) if name in _PATH_KEYS else value


def _substitute(value: Any, known: dict[Term, Any]) -> Any:
    """Evaluate a traced value as far as possible, given the values of some terms in it."""
    return Solver(lambda _: None, known).solve(value)


def _move_path(path: Any, folder: Any) -> Any:
    """Make a path count from lrviz's working folder, where the script has changed to `folder`.

    Both are traced values. If the folder is unknown, the result is an Unknown too. Anything that
    is no relative path, such as the name of published weights, is returned as it is.
    """
    if folder == os.getcwd() or not isinstance(path, str | PurePath) or os.path.isabs(path):
        return path
    name = os.fspath(path)
    _, suffix = os.path.splitext(name)
    has_folder = bool(os.path.dirname(name))
    if not suffix and not has_folder:
        is_folder = isinstance(folder, str) and name and os.path.isdir(os.path.join(folder, name))
        if not is_folder:
            return path  # a name that the trainer looks up
    is_looked_up = (
        "://" in name
        or is_published(name)
        or strip_yaml_suffix(name) in SHIPPED_DATASETS
        or (name.startswith(("yolo", "rtdetr")) and not has_folder)
    )
    if not isinstance(folder, str):
        return path if is_looked_up else explain(folder)
    moved = os.path.relpath(os.path.join(folder, name))
    return path if is_looked_up and not os.path.exists(moved) else moved


def _list_outcomes(value: Any, depth: int = 0) -> list[Any]:
    """List what a traced value can be, by trying both sides of each condition in it.

    `depth` counts the conditions that are settled already.
    """
    choice = next((term for term in walk_terms(value) if type(term) is Choice), None)
    if choice is None or depth == _MOST_CONDITIONS:
        return [value]
    outcomes = []
    for holds in (True, False):
        outcomes += _list_outcomes(_substitute(value, {choice.condition: holds}), depth + 1)
    return outcomes


def _is_one_device(device: Any) -> bool:
    """Tell whether a traced value of `device` is sure to mean one GPU, or the CPU."""
    if device is None or device is MISSING:
        return True
    return type(device) in (int, str, list) and count_devices(device) == 1


def _explain_values(values: Sequence[Any], branches: Sequence[Event]) -> Unknown:
    """Say why a keyword has no single value. `values` are those in the alternative calls.

    Either one of them is unknown, or the condition that chooses between the calls is.
    """
    for value in values:
        if cause := explain(value):
            return cause
    shared = set.intersection(*(set(event.assumptions) for event in branches))
    places = (assumed.place for assumed in branches[0].assumptions if assumed not in shared)
    return Unknown("the condition on this line", next(places, None))


def _to_config_value(value: Any) -> Any:
    """Convert a Python value to lists, dicts and scalars. Any other object becomes its text."""
    if isinstance(value, list | tuple | set):
        return [_to_config_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _to_config_value(item) for key, item in value.items()}
    return value if isinstance(value, int | float | str | None) else str(value)
