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


@dataclass(frozen=True)
class StartsHere:
    """A launch's record that it comes from a command, so the trainer sees the files as they are."""


def config_fails_to_load(plan: Plan[Any]) -> Iterator[Problem]:
    """The loader raises an error as it runs the config, or leaves junk in a key.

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
    """A base in `_base_` or `read_base()` is not found. Paths count from the file that names it.

    It is an error under `lrviz check`, and where the folder that should hold it is there. For a
    config that has been copied away from its bases, or a base in a package, it is only a note.

    Example:
        _base_ = ['../_base_/schedules/schedule_1x.py']
        train_cfg = dict(max_epochs=24)
    """
    document, unchecked = plan.tree.document, []
    starts_here = plan.launch.record(StartsHere) is not None
    for name, span, reason in document.missing:
        message = f"the base {shorten(name, 120)} {reason}"
        is_local = name.endswith(".py") and "::" not in name
        others = _files_in_its_place(document, name, span.source) if is_local else []
        if others or (is_local and starts_here):
            meant = find_intended_name(os.path.basename(name), others)
            remedy = f"did you mean {meant}?" if meant else "the path counts from this file"
            yield crash("", message, remedy, span=span, basis=Basis.PROVEN)
        else:
            unchecked.append((f"{message}, and was not checked", span))
    for message, span in unchecked[:1]:
        more = f"; the same goes for {len(unchecked) - 1} more" if unchecked[1:] else ""
        yield note("", message + more, span=span)


def _files_in_its_place(document: Document, name: str, child: Source) -> list[str]:
    """The configs in the folder of a missing base, if they show that it should be there too."""
    if child.path is None:
        return []
    path = child.path.parent / name
    if os.path.lexists(path) or not os.path.isdir(path.parent):
        return []
    is_at_home = document.bases or os.path.isdir(child.path.absolute().parent / "../_base_")
    if path.parent.samefile(child.path.parent) and not is_at_home:
        return []
    return [other.name for other in path.parent.glob("*.py")]


@Kind
def consumed_variable(root: Node, stale: StaleVariable) -> Problem:
    """A variable such as `lr` or `max_epochs` is set anew, after its old value has been used.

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
    name, (first, *others) = shorten(stale.name), stale.keys
    message = f"the new {name} does not reach {first}"
    if type(value := root.get(first)) in (int, float) and abs(value) < 1e300:
        message += f", which is still {value:.7g}"
    if others:
        message += (
            f", nor {others[0] if len(others) == 1 else format_count(len(others), 'more key')}"
        )
    named = shorten(join_words(dict.fromkeys(map(_restated, stale.keys))), 160)
    remedy = f"set {named} here, or change {name} where it is used"
    related = Label(stale.used, "this has already used the old value")
    return warning(stale.name, message, remedy, related=related, on_curve=True)


def _restated(key: str) -> str:
    """What a child must write to change a key: lists are replaced whole."""
    section = re.sub(r"\.\d+(\..*)?$", "", key)
    return key if section == key else f"the whole {section}"


RULES = (config_fails_to_load, base_not_found, consumed_variable, unknown_argument)
