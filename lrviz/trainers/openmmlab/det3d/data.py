"""The size of Det3D's training set, from the disk."""

from typing import Any

from lrviz.trainers.common import Launch, Plan
from lrviz.trainers.openmmlab.data import Generation, count_dataset
from lrviz.trainers.openmmlab.det3d.config import TRAIN
from lrviz.workspace.command import Command


def count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Count the samples of `data.train` on the disk, and return them as a launch."""
    return count_dataset(plan, command, TRAIN, Generation.DET3D)
