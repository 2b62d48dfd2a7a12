"""Ultralytics' keys by their role in `adapt`."""

import re
from functools import partial
from typing import Any

from lrviz.config import UnknownValue, language_of
from lrviz.trainers.common import Given, Origin, Plan
from lrviz.trainers.common.adapt import Recipe, Timing, device_ids, whole_number
from lrviz.trainers.ultralytics.code.script_editing import rewrite_script
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS

_CLOSE_MOSAIC = 10  # the default: so many last epochs go without mosaics


def recipe_of(plan: Plan[Any]) -> Recipe:
    def value(key: str) -> Any:
        return plan.root.get(key, DEFAULTS.get(key))

    device = value("device")
    ids = [] if isinstance(device, UnknownValue) else re.findall(r"-?\d+", str(device))
    is_script = language_of(plan.document.source) == "python"
    optimizer = str(value("optimizer")).lower()

    def devices(gpus: int) -> dict[str, Any]:
        if gpus == max(len(ids), 1):
            return {}
        if is_script and isinstance(device, str):  # the script may handle it as text
            return {"device": ",".join(device_ids(ids, gpus))}
        numbers = list(map(int, device_ids(ids, gpus)))
        return {"device": numbers if gpus > 1 else numbers[0]}

    return Recipe(
        "batch",
        whole_number(value("batch")),
        ["epochs"],
        [] if optimizer == "auto" else ["lr0", "warmup_bias_lr"],
        is_adaptive="sgd" not in optimizer and optimizer != "auto",
        timings=[Timing("warmup_epochs", fractional=True), Timing("close_mosaic")],
        defaults={**DEFAULTS, "close_mosaic": _CLOSE_MOSAIC},
        is_total=True,
        gpus=Given(len(ids), Origin.KEY, "device") if ids else None,
        devices=devices,
        sums_gradients=(
            "optimizer=auto chooses it"
            if optimizer == "auto"
            else "the trainer sums the loss over the batch"
        ),
        program="" if is_script else "yolo",
        afresh={"resume": False},
        fills_up_to=Given(whole_number(value("nbs")) or 1, Origin.KEY, "nbs"),
        rewrite=partial(rewrite_script, plan.launch) if is_script else None,
    )
