"""PointRCNN's keys by their role in `adapt`. Its batch and its epochs are options."""

from typing import Any

from lrviz.trainers.common import Plan
from lrviz.trainers.common.adapt import (
    BatchKeys,
    EditingRules,
    LengthKeys,
    RateKeys,
    Recipe,
    Timing,
)
from lrviz.trainers.pointrcnn.config.loading import DEFAULTS, key


def read_recipe(plan: Plan[Any]) -> Recipe:
    """Group the keys of a PointRCNN config by their role."""

    def list_used_keys(*names: str) -> list[str]:
        """List the dotted keys for those of the names that the config's optimizer reads."""
        return [key(name) for name in names if key(name) in plan.used]

    # The momentum of batch norm decays by epoch too, under every optimizer.
    timing_keys = [*list_used_keys("DECAY_STEP_LIST", "WARMUP_EPOCH"), key("BN_DECAY_STEP_LIST")]
    return Recipe(
        batch=BatchKeys(is_total=True),
        rates=RateKeys(
            keys=list_used_keys("LR", "LR_CLIP", "WARMUP_MIN"),
            is_adaptive=plan.root.get(key("OPTIMIZER")) != "sgd",
        ),
        length=LengthKeys(timings=[Timing(timing_key) for timing_key in timing_keys]),
        editing=EditingRules(defaults={key(name): value for name, value in DEFAULTS.items()}),
    )
