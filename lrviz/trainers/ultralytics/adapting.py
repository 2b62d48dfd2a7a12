"""Ultralytics' keys by their role in `adapt`."""

import re
from typing import Any

from lrviz.config import language_of
from lrviz.trainers.common import Given, Origin, Plan
from lrviz.trainers.common.recipe import Recipe, Timing, device_ids, whole_number
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS

_CLOSE_MOSAIC = 10  # the default: so many last epochs go without mosaics


def recipe_of(plan: Plan[Any]) -> Recipe:
    def value(key: str) -> Any:
        return plan.root.get(key, DEFAULTS.get(key))

    ids = re.findall(r"-?\d+", str(value("device")))
    optimizer = str(value("optimizer")).lower()

    def devices(gpus: int) -> dict[str, Any]:
        numbers = list(map(int, device_ids(ids, gpus)))
        return {} if gpus == max(len(ids), 1) else {"device": numbers if gpus > 1 else numbers[0]}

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
        program="" if language_of(plan.document.source) == "python" else "yolo",
        afresh={"resume": False},
        fills_up_to=Given(whole_number(value("nbs")) or 1, Origin.KEY, "nbs"),
    )
