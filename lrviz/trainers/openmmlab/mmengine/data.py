"""The size of MMEngine's training set, from the disk."""

from typing import Any

from lrviz.trainers.common import Launch, Plan
from lrviz.trainers.openmmlab.data import Generation, count_dataset
from lrviz.trainers.openmmlab.mmengine.config.length import DATASET
from lrviz.workspace.command import Command


def count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Count the samples of train_dataloader's dataset, from its annotation files."""
    return count_dataset(plan, command, DATASET, Generation.MMENGINE)
