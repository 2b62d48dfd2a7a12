"""The size of mmcv's training set, from the disk."""

from typing import Any

from lrviz.trainers.common import Launch, Plan
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.data import Generation, count_dataset
from lrviz.trainers.openmmlab.mmcv.config.scripts import identify_script
from lrviz.trainers.openmmlab.mmcv.vocabulary import TRAIN
from lrviz.workspace.command import Command


def count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Count the samples of `data.train` on the disk, and return them as a launch."""
    script = identify_script(plan.traits_as(Traits), plan.root, plan.launch)
    generation = Generation.MMDET_1 if script.is_mmcv_0 else Generation.MMCV
    return count_dataset(plan, command, TRAIN, generation)
