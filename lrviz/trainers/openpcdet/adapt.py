"""OpenPCDet's keys by their role in `adapt`."""

from typing import Any

from lrviz.trainers.common import Milestones, Plan
from lrviz.trainers.common.adapt import Recipe, Timing, whole_number
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config.sections import find_sections
from lrviz.trainers.openpcdet.curve.modes import MODES
from lrviz.trainers.openpcdet.vocabulary import ONE_CYCLE

_LAST_EPOCHS = "HOOK.DisableAugmentationHook.NUM_LAST_EPOCHS"


def recipe_of(plan: Plan[Any]) -> Recipe:
    key = find_sections(plan.root, plan.launch, plan.traits_as(Traits)).key
    mode = MODES.get(str(plan.root.get(key("OPTIMIZER"))).strip().lower(), MODES[ONE_CYCLE])
    timings = [Timing(_LAST_EPOCHS), Timing(key("WARMUP_ITER"), by_epoch=False)]
    rates = [key("LR")]
    if mode.is_stepped:  # the step decay, which the one-cycle only seems to have
        timings.append(Timing(key("DECAY_STEP_LIST"), fractional=True))
        rates.append(key("LR_CLIP"))
    elif plan.facts_of(Milestones):  # a fork's own step decay
        timings.append(Timing(key("DECAY_STEP_LIST")))
    return Recipe(
        key("BATCH_SIZE_PER_GPU"),
        whole_number(plan.root.get(key("BATCH_SIZE_PER_GPU"))),
        [key("NUM_EPOCHS")],
        rates,
        is_adaptive=mode.is_adaptive,
        timings=[timing for timing in timings if timing.by_epoch or timing.key in plan.used],
    )
