"""The batch, and how many of them an epoch has."""

from __future__ import annotations

import re
from dataclasses import replace

from lrviz.trainers.common import Given, Launch, Length, Origin, Reader
from lrviz.trainers.common.length import one_epoch
from lrviz.trainers.common.reader import as_number
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.curves import Batch
from lrviz.trainers.ultralytics.releases import Release
from lrviz.trainers.ultralytics.values import is_empty
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS
from lrviz.words import number, quoted

_SAMPLES_HELP = (
    "pass --samples N, the training images; the trainer prints 'train: Scanning … N/N' as it starts"
)


def source_of(keys: Reader, key: str) -> str:
    return key if keys.root.find(key) else "the default"


def read_batch(keys: Reader, launch: Launch, release: Release) -> Batch | None:
    gpus = launch.gpus.value if launch.gpus else _devices(keys.root.get("device"))
    written = keys.root.get("batch")
    share = as_number(written)
    may_be_share = isinstance(written, int) or release >= releases.BATCH_MAY_BE_SHARE
    if launch.batch_size:
        batch = Batch(launch.batch_size.value, gpus, launch.batch_size.source)
    elif share is not None and share < 1 and may_be_share:
        keys.number("batch")
        message = f"batch is {number(share)}, so the trainer picks one to fill the GPU's memory"
        keys.decline(
            "batch", message, "pass --batch-size with the one that it prints after 'AutoBatch'"
        )
        return None
    elif total := keys.integer("batch", DEFAULTS["batch"]):
        batch = Batch(total, gpus, source_of(keys, "batch"))
    else:
        return None
    if batch.total < gpus:
        message = f"a batch of {batch.total} is the total, which leaves none for {gpus} GPUs"
        keys.reject("batch", message, f"use a multiple of {gpus}")
        return None
    return batch


def _devices(device: object) -> int:
    """`0,1`, `[0, 1]` and `cuda:0,1` are two; `cpu` and an empty value are one."""
    return max(1, len(re.findall(r"\d+", str(device)))) if isinstance(device, str | list) else 1


def read_images(keys: Reader, launch: Launch, release: Release) -> Given[int] | None:
    """The samples that `fraction` leaves."""
    share, samples = read_fraction(keys, release), launch.samples
    if samples is None or share == 1:
        return samples
    kept = min(samples.value, int(share)) if share > 1 else max(1, round(samples.value * share))
    return Given(kept, samples.origin, f"fraction {share:g} of {samples.value:,}")


def read_fraction(keys: Reader, release: Release) -> float:
    """The share of the images that are trained on or, if it is above 1, their number."""
    written = keys.root.get("fraction", 1)
    takes_counts = release >= releases.FRACTION_MAY_BE_COUNT
    if is_empty(written) and release < releases.EMPTY_REFUSED:
        return 1
    is_per_split = takes_counts and isinstance(written, list) and len(written) in (2, 3)
    value = keys.number("fraction.0" if is_per_split else "fraction", 1)
    first = written[0] if is_per_split else written
    if value is None or 0 < value <= 1 or (value > 1 and takes_counts and isinstance(first, int)):
        return value or 1
    counts = ", or a count of images" if takes_counts else ""
    keys.reject(
        "fraction", f"fraction is {quoted(first)}", f"give a share above 0 and up to 1{counts}"
    )
    return 1


def read_epoch(
    keys: Reader, launch: Launch, images: Given[int] | None, batch: Batch | None, hint: str
) -> Length | None:
    """`hint` adds to the help on --samples."""
    real, rounded_down = None, ""
    if batch and images:
        total, gpus, source = batch
        each = f" {total}, as {total // gpus} on each of {gpus} GPUs" if gpus > 1 else ""
        real = Given(batch.real, Origin.KEY, source + each)
        if keys.root.get("compile") not in (None, False, "None") and images.value > batch.real:
            # Each GPU's share is padded before its last batch is dropped.
            padded = -(-images.value // gpus) * gpus
            images, rounded_down = replace(images, value=padded), "rounded down by compile"
    launch = replace(launch, samples=images)
    return one_epoch(keys, launch, real, _SAMPLES_HELP + hint, rounded_down=rounded_down)
