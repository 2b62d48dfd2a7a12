"""Det3D's keys by their role in `adapt`. Its one-cycle is written in shares of the run."""

from typing import Any

from lrviz.trainers.common import Plan
from lrviz.trainers.common.adapt import BatchKeys, LengthKeys, RateKeys, Recipe, as_count
from lrviz.trainers.openmmlab.config.made_for import find_recipe_batch
from lrviz.trainers.openmmlab.config.script_edits import refuse_edited
from lrviz.trainers.openmmlab.det3d.config import BATCH, EPOCHS, LR


def read_recipe(plan: Plan[Any]) -> Recipe:
    """Group the keys of a Det3D config by their role. Refuse one that the script edits."""
    refuse_edited(plan)
    return Recipe(
        batch=BatchKeys(
            key=BATCH,
            size=as_count(plan.root.get(BATCH)),
            made_for=find_recipe_batch(plan.tree, BATCH, LR),
        ),
        rates=RateKeys(keys=[LR], is_adaptive=True),
        length=LengthKeys(epoch_keys=[EPOCHS]),
    )
