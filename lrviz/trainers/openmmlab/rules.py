"""Rules that hold for both of OpenMMLab's trainers."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from lrviz.config.tree import Failure
from lrviz.findings import Finding, Label
from lrviz.source import Source
from lrviz.trainers.common import nearest
from lrviz.trainers.common.keys import as_number
from lrviz.trainers.common.run import short
from lrviz.trainers.openmmlab.run import OpenMMLabRun
from lrviz.words import count, listed, shortened


def unknown_argument(run: OpenMMLabRun) -> Iterator[Finding]:
    """A section has a key that its class does not take.

    Often the key is inherited: a child that changes `type` keeps the base's other keys, such as
    SGD's `momentum` under AdamW, unless it has `_delete_=True`. That mark works only where the
    base has a dict to drop; inside one that is replaced already, it stays as an ordinary key.

    Example:
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.0001, momentum=0.9))

    Instead:
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.0001))
    """
    for key, callee, accepted in run.surplus:
        section, _, name = key.rpartition(".")
        kind = f"{section}.policy" if run.root.find(f"{section}.policy") else f"{section}.type"
        own, chosen = run.place(key).source, run.place(kind).source
        remedy, related = "delete it", None
        if name == "_delete_":
            remedy = "delete it: nothing is inherited here, so it is passed on as an argument"
        elif run.root.find(kind) and own is not chosen:
            related = run.label(kind, "the class is chosen here")
            if own in run.document.bases or not chosen.path:
                remedy = (
                    f"it is inherited: add _delete_=True to {short(section)} "
                    f"where its {short(kind)} is changed"
                )
        if meant := nearest(name, accepted):
            remedy = f"did you mean {meant}?"
        message = f"{shortened(callee)} takes no argument {shortened(name)}"
        yield run.crash(key, message, remedy, related=related)


def config_fails_to_load(run: OpenMMLabRun) -> Iterator[Finding]:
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
    for failure, key, span, message, remedy, inherited in run.document.faults:
        more: dict[str, Any] = {
            "span": span,
            "related": inherited and Label(inherited, "in the base"),
        }
        if failure is Failure.UNDEFINED and run.partial and not run.document.bases:
            yield run.finding("note", key, message, remedy, **more)
        elif failure is Failure.GARBLED and key not in run.keys.used:
            yield run.finding("warning", key, message, remedy, **more)
        else:
            yield run.crash(key, message, remedy, **more)


def base_not_found(run: OpenMMLabRun) -> Iterator[Finding]:
    """A file in `_base_` cannot be found. Its path counts from the file that names it.

    It is an error where the folder that should hold it is there. For a config that has been copied
    away from its bases, or a base in an installed package, it is only a note.

    Example:
        _base_ = ['../_base_/schedules/schedule_1x.py']
        train_cfg = dict(max_epochs=24)
    """
    unchecked = []
    for name, span, reason in run.document.missing:
        message = f"the base {shortened(name, 120)} {reason}"
        if others := _files_in_its_place(run, name, span.source):
            meant = nearest(os.path.basename(name), others)
            remedy = f"did you mean {meant}?" if meant else "the path counts from this file"
            yield run.crash("", message, remedy, span=span)
        else:
            unchecked.append((f"{message}, and was not checked", span))
    for message, span in unchecked[:1]:
        more = f"; the same goes for {len(unchecked) - 1} more" if unchecked[1:] else ""
        yield run.finding("note", "", message + more, span=span)


def _files_in_its_place(run: OpenMMLabRun, name: str, child: Source) -> list[str]:
    """The configs in the folder of a missing base, if they show that it should be there too."""
    if not (child.path and name.endswith(".py")) or "::" in name:
        return []
    path = child.path.parent / name
    if os.path.lexists(path) or not os.path.isdir(path.parent):
        return []
    is_at_home = run.document.bases or os.path.isdir(child.path.absolute().parent / "../_base_")
    if path.parent.samefile(child.path.parent) and not is_at_home:
        return []
    return [other.name for other in path.parent.glob("*.py")]


def consumed_variable(run: OpenMMLabRun) -> Iterator[Finding]:
    """A variable such as `lr` or `max_epochs` is set anew, after a base has used its old value.

    Each base is run to its end before the child is merged over it, and `--cfg-options` come last
    of all. So the new value reaches none of the keys that the base made from the old one.

    Example: --set lr=0.01
        lr = 0.001
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=lr))

    Instead: --set optim_wrapper.optimizer.lr=0.01
        lr = 0.001
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=lr))
    """
    for stale in run.stale:
        first, *others = stale.keys
        value = run.root.get(first)
        is_number = as_number(value) == value is not None
        message = f"the new {shortened(stale.name)} does not reach {first}"
        message += f", which is still {value:.7g}" if is_number else ""
        if others:
            message += f", nor {others[0] if len(others) == 1 else count(len(others), 'more key')}"
        named = listed(dict.fromkeys(_restated(key) for key in stale.keys))
        remedy = (
            f"set {shortened(named, 160)} here, or change {shortened(stale.name)} where it is used"
        )
        related = Label(stale.used, "this has already used the old value")
        yield run.finding("warning", stale.name, message, remedy, related=related)


def _restated(key: str) -> str:
    """What a child must write to change a key: lists are replaced whole."""
    section = re.sub(r"\.\d+(\..*)?$", "", key)
    return key if section == key else f"the whole {section}"


RULES = (config_fails_to_load, base_not_found, consumed_variable, unknown_argument)
