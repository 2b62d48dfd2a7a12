"""The batch, and how many of them an epoch has."""

from dataclasses import replace

from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Length, Origin, Reader
from lrviz.trainers.common.config.facts import Subset
from lrviz.trainers.common.config.length import divide_up, one_epoch, report_indivisible_batch
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.curve import Batch
from lrviz.trainers.ultralytics.vocabulary import (
    DEFAULTS,
    count_devices,
    is_empty,
    is_written_by_run,
)
from lrviz.words import format_number, quote_value

_FALLBACK_BATCH = 16  # that some releases take where AutoBatch cannot run
_SUGGESTED_BATCH = 8  # for each GPU


def name_source(keys: Reader, key: str) -> str:
    """Say where a key's value comes from: the key itself if it is written, or "the default"."""
    return key if keys.root.find(key) else "the default"


def _count_gpus(keys: Reader, launch: Launch) -> int:
    return launch.gpus.value if launch.gpus else count_devices(keys.root.get("device"))


def _find_memory_share(keys: Reader, chosen: ChosenRelease) -> float | None:
    """Return `batch` if it asks for AutoBatch, as -1 or as a share of the memory, or else None."""
    written = as_number(keys.root.get("batch"))
    if written is None:
        return None
    is_share = written < 1 and chosen.release >= releases.BATCH_MAY_BE_SHARE
    return written if written == -1 or is_share else None


def is_picked_by_memory(keys: Reader, launch: Launch, chosen: ChosenRelease) -> bool:
    """Tell whether the batch is known only once the trainer has measured its GPU."""
    if launch.batch_size or launch.epoch_length:
        return False
    return _find_memory_share(keys, chosen) is not None and _count_gpus(keys, launch) == 1


def read_batch(keys: Reader, launch: Launch, chosen: ChosenRelease) -> Batch | None:
    """Read the batch, from --batch-size or from the config. None if it is unknown or unusable."""
    gpus = _count_gpus(keys, launch)
    if launch.batch_size:
        batch = Batch(launch.batch_size.value, gpus, launch.batch_size.source)
    elif (share := _find_memory_share(keys, chosen)) is not None:
        keys.number("batch")  # marks the key as used, and checks its type
        return _read_auto_batch(keys, share, gpus, chosen)
    elif (total := keys.integer("batch", DEFAULTS["batch"])) is not None:
        batch = Batch(total, gpus, name_source(keys, "batch"))
    else:
        return None

    indivisible = report_indivisible_batch(
        "batch", launch.batch_size or Given(batch.total, Origin.KEY), gpus
    )
    if batch.total < gpus:
        keys.report(indivisible)
        return None
    # A run's args.yaml shows that its release let the batch through, if any possible one does.
    oldest = chosen.release if is_written_by_run(keys.tree.document) else chosen.possible.first
    if batch.total % gpus and oldest < releases.BATCH_MAY_BE_INDIVISIBLE:
        condition = chosen.condition_before(releases.BATCH_MAY_BE_INDIVISIBLE)
        keys.report(indivisible._replace(blocks=False).crashing_only_if(condition))
    return batch


def _read_auto_batch(
    keys: Reader, written: float, gpus: int, chosen: ChosenRelease
) -> Batch | None:
    """Return the batch that a `written` value below 1 gives, or None if it is not known.

    Such a value asks for AutoBatch. On several GPUs, the trainer falls back to 16 or crashes.
    """
    if gpus == 1:
        return None  # `read` reports it, once it has all else that can be said of the run
    if releases.is_during(chosen.release, releases.AUTOBATCH_FALLS_BACK):
        return Batch(_FALLBACK_BATCH, gpus, "AutoBatch's fallback")
    condition = ""
    if written == -1 and chosen.release >= releases.BATCH_MAY_BE_SHARE:
        condition = chosen.condition_since(releases.BATCH_MAY_BE_SHARE)
    message = f"batch is {format_number(written)}, which asks for one that fills the GPU's memory"
    suggested = _SUGGESTED_BATCH * gpus
    keys.reject(
        "batch",
        f"{message}, and AutoBatch cannot do that on {gpus} GPUs",
        f"use a multiple of {gpus}, such as {suggested}",
        proposal=Proposal({"batch": suggested}),
        depends_on=condition,
    )
    return None


def apply_fraction(fraction: float, images: int) -> int:
    """Return how many of the images `fraction` keeps. Above 1, it is itself a number of images."""
    wanted = int(fraction) if fraction > 1 else max(1, round(images * fraction))
    return min(images, wanted)


def read_images(keys: Reader, launch: Launch, release: Release) -> Given[int] | None:
    """Return the number of training images that `fraction` leaves, or None if it is unknown."""
    fraction = read_fraction(keys, release)
    samples = launch.samples
    if samples is None or fraction == 1:
        return samples
    kept = apply_fraction(fraction, samples.value)
    keys.note(Subset(kept))
    source = f"fraction {fraction:g} of {samples.value:,} ({samples.source})"
    return Given(kept, samples.origin, source)


def read_fraction(keys: Reader, release: Release) -> float:
    """Read `fraction`: the share of the images to train on or, if it is above 1, their number.

    A value that the release refuses is reported, and counts as 1.
    """
    written = keys.root.get("fraction", 1)
    if is_empty(written) and release < releases.EMPTY_REFUSED:
        return 1
    takes_counts = release >= releases.FRACTION_MAY_BE_COUNT
    key = "fraction"
    if takes_counts and isinstance(written, list) and len(written) in (2, 3):
        # One value for each split, of which train is the first.
        key = "fraction.0"
        written = written[0]
    value = keys.number(key, 1)
    if value is None:
        return 1
    is_count = takes_counts and value > 1 and isinstance(written, int)
    is_share = 0 < value <= 1 and not (takes_counts and written is True)
    if is_count or is_share:
        return value
    remedy = "give a share above 0 and up to 1"
    if takes_counts:
        remedy += ", or a count of images"
    keys.reject("fraction", f"fraction is {quote_value(written)}", remedy)
    return 1


def read_epoch(
    keys: Reader, launch: Launch, images: Given[int] | None, batch: Batch | None, hint: str
) -> Length | None:
    """Work out the length of one epoch, or return None if the images or the batch are unknown.

    `hint` is appended to the advice to pass --samples.
    """
    real_batch = None
    rounded_down = ""
    if batch and images:
        source = batch.source
        if batch.gpus > 1:
            source += f" {batch.total}, as {batch.total // batch.gpus} on each of {batch.gpus} GPUs"
        real_batch = Given(batch.real, Origin.KEY, source)
        if _is_compiled(keys) and images.value > batch.real:
            # Each GPU's share is padded before its last batch is dropped.
            images_per_gpu = divide_up(images.value, batch.gpus)
            images = replace(images, value=images_per_gpu * batch.gpus)
            rounded_down = "rounded down by compile"
    advice = _advise_on_samples(keys) + hint
    launch = replace(launch, samples=images)
    return one_epoch(keys, launch, real_batch, advice, rounded_down=rounded_down)


def _is_compiled(keys: Reader) -> bool:
    """Tell whether the config's `compile` is on, as True or as the name of a mode."""
    mode = keys.root.get("compile")
    return isinstance(mode, bool | str) and mode not in (False, "None")


def _advise_on_samples(keys: Reader) -> str:
    """Tell the user which number to pass as --samples."""
    advice = (
        "that is the N of the trainer's 'train: Scanning … N/N', "
        "minus the images that it calls corrupt"
    )
    if keys.root.get("fraction", 1) not in (1, None):
        advice = (
            "lrviz applies `fraction`, so count all of them; or give the count in the trainer's "
            "log, minus the images that it calls corrupt, with --set fraction=1.0"
        )
    return f"pass --samples N, the training images; {advice}"
