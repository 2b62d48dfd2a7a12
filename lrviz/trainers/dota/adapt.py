"""The DOTA family's keys by their role in `adapt`."""

from typing import Any

from lrviz.config import Node
from lrviz.trainers.common import Given, Origin, Plan
from lrviz.trainers.common.adapt import (
    BatchKeys,
    DeviceKeys,
    LengthKeys,
    RateKeys,
    Recipe,
    Timing,
    as_count,
    choose_device_ids,
)
from lrviz.trainers.dota.config.scripts import ALTERNATE, identify_script
from lrviz.trainers.dota.vocabulary import key


def read_recipe(plan: Plan[Any]) -> Recipe:
    """Group the keys of a DOTA config by their role."""
    script = identify_script(plan.tree, plan.launch)
    rate_keys = [key(f"{stage}lr") for stage in script.stages]
    timings = [Timing(key(f"{stage}lr_step"), allows_fractions=True) for stage in script.stages]
    if key("warmup_lr") in plan.used:
        rate_keys.append(key("warmup_lr"))
        timings.append(Timing(key("warmup_step"), by_epoch=False))
    reason = "the trainer sums gradients over devices" if script.sums_gradients else ""
    epoch_keys = [] if script is ALTERNATE else [key("end_epoch")]
    return Recipe(
        batch=_read_batch(plan),
        rates=RateKeys(keys=rate_keys, is_adaptive=False, reason_not_to_scale=reason),
        length=LengthKeys(epoch_keys=epoch_keys, timings=timings),
        devices=_read_devices(plan.root),
    )


def _read_batch(plan: Plan[Any]) -> BatchKeys:
    """Read the batch per GPU, and whether the training script lets it change."""
    script = identify_script(plan.tree, plan.launch)
    if script.single_image:
        return BatchKeys(size=1, is_fixed=True)
    # An excerpt may set its batch in the part that is missing, so the default need not hold.
    default = 1 if plan.tree.partial else script.default_batch
    if script is ALTERNATE:
        size = as_count(plan.root.get(key("ALTERNATE.RPN_BATCH_IMAGES")))
        return BatchKeys(size=size or default, is_fixed=True)
    size = as_count(plan.root.get(key("BATCH_IMAGES")))
    return BatchKeys(key=key("BATCH_IMAGES"), size=size or default)


def _read_devices(root: Node) -> DeviceKeys:
    """Read the key `gpus`, which lists device ids as in '0,1,2,3'."""
    listing = root.get("gpus")
    if listing is None:
        return DeviceKeys()
    ids = str(listing).split(",")
    return DeviceKeys(
        gpus=Given(len(ids), Origin.KEY, "gpus"),
        make_edits=lambda gpus: {"gpus": ",".join(choose_device_ids(ids, gpus))},
    )
