"""Det3D's keys by their role in `adapt`. Its one-cycle is written in shares of the run."""

from typing import Any

from lrviz.trainers.common import Plan
from lrviz.trainers.common.adapt import Recipe, whole_number
from lrviz.trainers.openmmlab.config.made_for import made_for
from lrviz.trainers.openmmlab.config.script_edits import refuse_edited
from lrviz.trainers.openmmlab.det3d.config import BATCH, EPOCHS, LR


def recipe_of(plan: Plan[Any]) -> Recipe:
    refuse_edited(plan)
    return Recipe(
        BATCH,
        whole_number(plan.root.get(BATCH)),
        [EPOCHS],
        [LR],
        is_adaptive=True,
        made_for=made_for(plan.tree, BATCH, LR),
    )
