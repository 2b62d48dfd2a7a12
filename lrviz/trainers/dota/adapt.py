"""The DOTA family's keys by their role in `adapt`."""

from typing import Any

from lrviz.trainers.common import Given, Origin, Plan
from lrviz.trainers.common.adapt import Recipe, Timing, device_ids, whole_number
from lrviz.trainers.dota.config.scripts import ALTERNATE, script_of
from lrviz.trainers.dota.vocabulary import key


def recipe_of(plan: Plan[Any]) -> Recipe:
    script, listed = script_of(plan.tree, plan.launch), plan.root.get("gpus")
    ids = [] if listed is None else str(listed).split(",")
    batch_key = "" if script.single_image or script is ALTERNATE else key("BATCH_IMAGES")
    written = plan.root.get(batch_key or key("ALTERNATE.RPN_BATCH_IMAGES"))
    batch = whole_number(written) or (1 if plan.tree.partial else script.default_batch)
    rates = [key(f"{stage}lr") for stage in script.stages]
    timings = [Timing(key(f"{stage}lr_step"), fractional=True) for stage in script.stages]
    if key("warmup_lr") in plan.used:
        rates.append(key("warmup_lr"))
        timings.append(Timing(key("warmup_step"), by_epoch=False))
    return Recipe(
        batch_key,
        1 if script.single_image else batch,
        [] if script is ALTERNATE else [key("end_epoch")],
        rates,
        is_adaptive=False,
        timings=timings,
        is_fixed=not batch_key,
        gpus=Given(len(ids), Origin.KEY, "gpus") if ids else None,
        devices=lambda gpus: {"gpus": ",".join(device_ids(ids, gpus))} if ids else {},
        sums_gradients="the trainer sums gradients over devices" if script.sums_gradients else "",
    )
