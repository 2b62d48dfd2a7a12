"""OpenPCDet's keys by their role in `adapt`."""

from typing import Any

from lrviz.trainers.common import Milestones, Plan
from lrviz.trainers.common.adapt import BatchKeys, LengthKeys, RateKeys, Recipe, Timing, as_count
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config.sections import find_sections
from lrviz.trainers.openpcdet.curve.modes import MODES
from lrviz.trainers.openpcdet.vocabulary import ONE_CYCLE

_LAST_EPOCHS = "HOOK.DisableAugmentationHook.NUM_LAST_EPOCHS"


def read_recipe(plan: Plan[Any]) -> Recipe:
    """Group the keys of an OpenPCDet config by their role."""
    key = find_sections(plan.root, plan.launch, plan.traits_as(Traits)).key
    optimizer = str(plan.root.get(key("OPTIMIZER"))).strip().lower()
    mode = MODES.get(optimizer, MODES[ONE_CYCLE])
    timings = [Timing(_LAST_EPOCHS)]
    if key("WARMUP_ITER") in plan.used:
        timings.append(Timing(key("WARMUP_ITER"), by_epoch=False))
    rate_keys = [key("LR")]
    if mode.is_stepped:  # the step decay, which the one-cycle only seems to have
        timings.append(Timing(key("DECAY_STEP_LIST"), allows_fractions=True))
        rate_keys.append(key("LR_CLIP"))
    elif plan.facts_of(Milestones):  # a fork's own step decay
        timings.append(Timing(key("DECAY_STEP_LIST")))
    batch_key = key("BATCH_SIZE_PER_GPU")
    return Recipe(
        batch=BatchKeys(key=batch_key, size=as_count(plan.root.get(batch_key))),
        rates=RateKeys(keys=rate_keys, is_adaptive=mode.is_adaptive),
        length=LengthKeys(epoch_keys=[key("NUM_EPOCHS")], timings=timings),
    )
