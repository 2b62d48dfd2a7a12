"""PointRCNN's keys by their role in `adapt`. Its batch and its epochs are options."""

from typing import Any

from lrviz.trainers.common import Plan
from lrviz.trainers.common.adapt import Recipe, Timing
from lrviz.trainers.pointrcnn.config.loading import DEFAULTS, key


def recipe_of(plan: Plan[Any]) -> Recipe:
    def in_use(*names: str) -> list[str]:
        return [key(name) for name in names if key(name) in plan.used]

    # The momentum of batch norm decays by epoch too, under every optimizer.
    lengths = [*in_use("DECAY_STEP_LIST", "WARMUP_EPOCH"), key("BN_DECAY_STEP_LIST")]
    return Recipe(
        "",
        None,
        [],
        in_use("LR", "LR_CLIP", "WARMUP_MIN"),
        is_adaptive=plan.root.get(key("OPTIMIZER")) != "sgd",
        timings=[Timing(name) for name in lengths],
        defaults={key(name): value for name, value in DEFAULTS.items()},
        is_total=True,
    )
