"""Doubts that a config's hooks, or its checkout's script, cast on the schedule."""

import re
from collections.abc import Collection

from lrviz.trainers.common import OtherCode, Reader
from lrviz.trainers.common.rules.kinds import changed_code
from lrviz.trainers.openmmlab.code.classes import Class
from lrviz.trainers.openmmlab.code.dataset_code import SAMPLERS
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.datasets import REPEAT
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.words import listed, shortened


def doubt_hook(keys: Reader, key: str, name: str, own: Class | None) -> None:
    """A hook is judged by its code where the checkout has that, and else by its name."""
    if own and own.sets_rate:
        keys.doubt(key, f"{shortened(name)} changes the rate or the momentum, in {own.file}")
    elif not own and re.search("Lr|LR|LearningRate|Scheduler", name):
        keys.doubt(key, f"{shortened(name)} may change the rate")


def doubt_loader(keys: Reader, traits: Traits, key: str, *, is_grouped: bool) -> None:
    """Edits to the classes that make an epoch of the dataset at `key`."""
    dataset, classes = keys.root.find(key), [*SAMPLERS] if is_grouped else []
    if dataset and REPEAT in (type_of(dataset), *(type_of(node) for _, node in dataset.walk())):
        classes.append(REPEAT)
    if changed := traits.changed_loading(*classes):
        message = f"this checkout has changed {listed(changed)}, so an epoch's length may differ"
        keys.doubt(key, message, "compare the iterations of an epoch with the trainer's log")


def doubt_edits(keys: Reader, traits: Traits, schedule_keys: Collection[str]) -> None:
    if edits := traits.edits_of(schedule_keys):
        key, file = edits[0]
        keys.note(OtherCode("this checkout's script sets it", [edit.key for edit in edits]))
        keys.report(changed_code(f"{file} sets {key}"))
