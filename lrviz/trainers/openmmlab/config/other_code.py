"""Reports a config's hooks, and its checkout's loaders, that make the schedule uncertain."""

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
    keys: Reader, key: str, name: str, hook_class: CheckoutClass | None, suffix: str = ""
) -> None:
    """Mark the curve as uncertain if the hook `name`, at `key`, may change the rate.

    It is judged by `hook_class`, its code in the checkout, and else by its name. `suffix` ends the
    message.
    """
    library_name = hook_class.base if hook_class else name
    if hook_class and hook_class.sets_rate:
        message = f"{shorten(name)} changes the rate or the momentum, in {hook_class.file}{suffix}"
        keys.report_uncertain(key, message)
    elif _SETS_RATE.search(library_name):
        keys.report_uncertain(key, f"{shorten(name)} may change the rate{suffix}")


def report_custom_loader(keys: Reader, traits: Traits, key: str, *, is_grouped: bool) -> None:
    """Mark the curve as uncertain if the checkout has edited a class that sizes an epoch.

    These are RepeatDataset if the dataset at `key` has one, and the group samplers if `is_grouped`.
    """
    classes = list(SAMPLERS) if is_grouped else []
    if dataset := keys.root.find(key):
        sections = (dataset, *(node for _, node in dataset.walk()))
        if REPEAT in map(type_of, sections):
            classes.append(REPEAT)
    if changed := traits.list_changed_loading(*classes):
        message = (
            f"this checkout has changed {join_words(changed)}, so an epoch's length may differ"
        )
        remedy = "compare the iterations of an epoch with the trainer's log"
        keys.report_uncertain(key, message, remedy)
