"""Rules on how a config of either trainer loads."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lrviz.config import Document, Node
from lrviz.config.python.variables import StaleVariable
from lrviz.config.tree import Failure
from lrviz.findings import Label
from lrviz.source import Source
from lrviz.trainers.common import Basis, Kind, Plan, Problem, crash, note, warning
from lrviz.trainers.openmmlab.config.sections import unknown_argument
from lrviz.words import find_intended_name, format_count, join_words, shorten

_LARGEST_SHOWN = 1e300  # a much larger int cannot be formatted as a float


@dataclass(frozen=True)
class StartsHere:
    """A launch's record that it comes from a command, so the trainer sees the files as they are."""


def config_fails_to_load(plan: Plan[Any]) -> Iterator[Problem]:
    """The trainer's loader crashes on the config, or leaves an unfilled placeholder in a key.

    Two bases may not share a top-level key, and a dict may not be merged over a list. A base's
    variable is `_base_.x` or `{{_base_.x}}` in a child, never a bare name; the form in braces is
    only a placeholder while the file runs, so it cannot be computed with. In an excerpt, a name
    that is not defined is only a note.

    Example:
        model = dict(type='RetinaNet')
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=base_lr))

    Instead:
        base_lr = 0.01
        model = dict(type='RetinaNet')
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=base_lr))
    """
    document = plan.tree.document
    for failure, key, span, message, remedy, inherited in document.faults:
        related = Label(inherited, "in the base") if inherited else None
        if failure is Failure.UNDEFINED and plan.tree.partial and not document.bases:
            yield note(key, message, remedy, span=span)
        elif failure is Failure.GARBLED and key not in plan.used:
            yield warning(key, message, remedy, span=span, related=related)
        else:
            yield crash(key, message, remedy, span=span, related=related, basis=Basis.PROVEN)


def base_not_found(plan: Plan[Any]) -> Iterator[Problem]:
    """A base file is not found. Its path is relative to the config that names it.

    It is an error under `lrviz check`, and where the folder that should hold it is there. For a
    config that has been copied away from its bases, or a base in a package, it is only a note.

    Example:
        _base_ = ['../_base_/schedules/schedule_1x.py']
        train_cfg = dict(max_epochs=24)
    """
    document = plan.tree.document
    starts_here = plan.launch.record(StartsHere) is not None
    unchecked = []
    for name, span, reason in document.missing:
        message = f"the base {shorten(name, 120)} {reason}"
        is_local = name.endswith(".py") and "::" not in name
        neighbours = _list_neighbours(document, name, span.source) if is_local else []
        if neighbours or (is_local and starts_here):
            intended = find_intended_name(os.path.basename(name), neighbours)
            remedy = (
                f"did you mean {intended}?" if intended else "the path is relative to this file"
            )
            yield crash("", message, remedy, span=span, basis=Basis.PROVEN)
        else:
            unchecked.append((f"{message}, and was not checked", span))
    if unchecked:  # one note stands for all
        message, span = unchecked[0]
        if len(unchecked) > 1:
            message += f"; the same goes for {len(unchecked) - 1} more"
        yield note("", message, span=span)


def _list_neighbours(document: Document, name: str, child: Source) -> list[str]:
    """List the configs in the folder where the file `child` expects its missing base `name`.

    Return none if they do not show that the base should be there too, as when the child has been
    copied away from its bases.
    """
    if child.path is None:
        return []
    path = child.path.parent / name
    if os.path.lexists(path) or not os.path.isdir(path.parent):
        return []
    is_among_bases = document.bases or os.path.isdir(child.path.absolute().parent / "../_base_")
    if path.parent.samefile(child.path.parent) and not is_among_bases:
        return []
    return [other.name for other in path.parent.glob("*.py")]


@Kind
def consumed_variable(root: Node, stale: StaleVariable) -> Problem:
    """A variable such as `lr` or `max_epochs` is changed after its old value has been used.

    Each base is run to its end before the child is merged over it, and `--cfg-options` come last
    of all. So the new value reaches none of the keys that the base made from the old one.

    Example:
        lr = 0.001
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=lr))
        lr = 0.01

    Instead:
        lr = 0.01
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=lr))
    """
    name = shorten(stale.name)
    first_key, *other_keys = stale.keys
    message = f"the new {name} does not reach {first_key}"
    value = root.get(first_key)
    if type(value) in (int, float) and abs(value) < _LARGEST_SHOWN:
        message += f", which is still {value:.7g}"
    if len(other_keys) == 1:
        message += f", nor {other_keys[0]}"
    elif other_keys:
        message += f", nor {format_count(len(other_keys), 'more key')}"
    to_restate = shorten(join_words(dict.fromkeys(map(_name_key_to_restate, stale.keys))), 160)
    remedy = f"set {to_restate} here, or change {name} where it is used"
    related = Label(stale.used, "this has already used the old value")
    return warning(stale.name, message, remedy, related=related, on_curve=True)


def _name_key_to_restate(key: str) -> str:
    """Name what a child config must write to change a key. A list is replaced as a whole."""
    section = re.sub(r"\.\d+(\..*)?$", "", key)
    return key if section == key else f"the whole {section}"


RULES = (config_fails_to_load, base_not_found, consumed_variable, unknown_argument)
