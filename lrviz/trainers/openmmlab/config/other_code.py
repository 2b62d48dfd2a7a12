"""Doubts that a config's hooks, or its checkout's loaders, cast on the schedule."""

import re

from lrviz.trainers.common import Reader
from lrviz.trainers.openmmlab.code.classes import CheckoutClass
from lrviz.trainers.openmmlab.code.dataset_code import SAMPLERS
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.datasets import REPEAT
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.words import join_words, shorten

_SETS_RATE = re.compile("Lr|LR|LearningRate|Scheduler")


def report_custom_hook(
    keys: Reader, key: str, name: str, own: CheckoutClass | None, more: str = ""
) -> None:
    """A hook is judged by its code where the checkout has that, and else by its name."""
    judged_name = own.base if own else name
    if own and own.sets_rate:
        keys.report_uncertain(
            key, f"{shorten(name)} changes the rate or the momentum, in {own.file}{more}"
        )
    elif _SETS_RATE.search(judged_name):
        keys.report_uncertain(key, f"{shorten(name)} may change the rate{more}")


def report_custom_loader(keys: Reader, traits: Traits, key: str, *, is_grouped: bool) -> None:
    """Edits to the classes that make an epoch of the dataset at `key`."""
    dataset, classes = keys.root.find(key), [*SAMPLERS] if is_grouped else []
    if dataset and REPEAT in (type_of(dataset), *(type_of(node) for _, node in dataset.walk())):
        classes.append(REPEAT)
    if changed := traits.changed_loading(*classes):
        message = (
            f"this checkout has changed {join_words(changed)}, so an epoch's length may differ"
        )
        keys.report_uncertain(
            key, message, "compare the iterations of an epoch with the trainer's log"
        )
