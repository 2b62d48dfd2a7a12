"""Ultralytics' keys by their role in `adapt`."""

import re
from functools import partial
from typing import Any

from lrviz.config import UnknownValue, detect_language
from lrviz.trainers.common import Given, Origin, Plan
from lrviz.trainers.common.adapt import (
    AccumulationKeys,
    BatchKeys,
    DeviceKeys,
    EditingRules,
    LengthKeys,
    RateKeys,
    Recipe,
    Timing,
    as_count,
    choose_device_ids,
)
from lrviz.trainers.ultralytics.code.script_editing import rewrite_script
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS

_CLOSE_MOSAIC = 10  # the default: so many last epochs go without mosaics


def read_recipe(plan: Plan[Any]) -> Recipe:
    """Group the arguments of an Ultralytics config or training script by their role."""

    def get_argument(key: str) -> Any:
        return plan.root.get(key, DEFAULTS.get(key))

    is_script = detect_language(plan.document.source) == "python"
    nominal_batch = as_count(get_argument("nbs")) or 1
    return Recipe(
        batch=BatchKeys(key="batch", size=as_count(get_argument("batch")), is_total=True),
        rates=_describe_rates(str(get_argument("optimizer")).lower()),
        length=LengthKeys(
            epoch_keys=["epochs"],
            timings=[Timing("warmup_epochs", allows_fractions=True), Timing("close_mosaic")],
        ),
        devices=_read_devices(get_argument("device"), is_script=is_script),
        accumulation=AccumulationKeys(target_batch=Given(nominal_batch, Origin.KEY, "nbs")),
        editing=EditingRules(
            defaults={**DEFAULTS, "close_mosaic": _CLOSE_MOSAIC},
            fresh_start={"resume": False},
            program="" if is_script else "yolo",
            rewrite=partial(rewrite_script, plan.launch) if is_script else None,
        ),
    )


def _describe_rates(optimizer: str) -> RateKeys:
    """Name the keys that hold a rate under this optimizer, whose name is in lower case."""
    if optimizer == "auto":
        return RateKeys(keys=[], is_adaptive=False, reason_not_to_scale="optimizer=auto chooses it")
    return RateKeys(
        keys=["lr0", "warmup_bias_lr"],
        is_adaptive="sgd" not in optimizer,
        reason_not_to_scale="the trainer sums the loss over the batch",
    )


def _read_devices(device: Any, *, is_script: bool) -> DeviceKeys:
    """Read the value of the argument `device`, such as 0, [0, 1] or '0,1'."""
    ids = [] if isinstance(device, UnknownValue) else re.findall(r"-?\d+", str(device))

    def make_edits(gpus: int) -> dict[str, Any]:
        """Give `device` a value that lists so many GPUs, unless it does already."""
        if gpus == max(len(ids), 1):
            return {}
        new_ids = choose_device_ids(ids, gpus)
        if is_script and isinstance(device, str):  # the script may handle it as text
            return {"device": ",".join(new_ids)}
        numbers = list(map(int, new_ids))
        return {"device": numbers if gpus > 1 else numbers[0]}

    count = Given(len(ids), Origin.KEY, "device") if ids else None
    return DeviceKeys(gpus=count, make_edits=make_edits)
