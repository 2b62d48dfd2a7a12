"""Rules that hold for both of OpenMMLab's trainers."""

from __future__ import annotations

from collections.abc import Iterator

from lrviz.findings import Finding
from lrviz.trainers.common import nearest
from lrviz.trainers.common.run import short
from lrviz.trainers.openmmlab.run import OpenMMLabRun
from lrviz.words import shortened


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
        kind = f"{section}.type"
        remedy, related = "delete it", None
        if name == "_delete_":
            remedy = "delete it: nothing is inherited here, so it is passed on as an argument"
        elif run.place(kind).source is not run.place(key).source and run.root.find(kind):
            remedy = f"add _delete_=True to {short(section)} where its type is changed"
            related = run.label(kind, "this keeps the inherited keys")
            if run.place(key).source is run.document.source or not run.place(key).source.path:
                remedy, related = "delete it", run.label(kind, "the class")
        if meant := nearest(name, accepted):
            remedy = f"did you mean {meant}?"
        message = f"{shortened(callee)} takes no argument {shortened(name)}"
        yield run.crash(key, message, remedy, related=related)


RULES = (unknown_argument,)
