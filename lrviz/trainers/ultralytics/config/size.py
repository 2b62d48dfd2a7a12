"""The batch, and how many of them an epoch has."""

from dataclasses import replace

from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Length, Origin, Reader
from lrviz.trainers.common.config.facts import Subset
from lrviz.trainers.common.config.length import one_epoch, unshared_batch
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.curve import Batch
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS, devices_in, is_empty, is_record
from lrviz.words import format_number, quote_value

_FALLBACK_BATCH = 16


def source_of(keys: Reader, key: str) -> str:
    return key if keys.root.find(key) else "the default"


def _count_gpus(keys: Reader, launch: Launch) -> int:
    return launch.gpus.value if launch.gpus else devices_in(keys.root.get("device"))


def _find_memory_share(keys: Reader, choice: ChosenRelease) -> float | None:
    """Give `batch` if it asks for AutoBatch: as -1, or as a share of the GPU's memory."""
    written = as_number(keys.root.get("batch"))
    may_be_share = written == -1 or choice.release >= releases.BATCH_MAY_BE_SHARE
    return written if written is not None and written < 1 and may_be_share else None


def is_picked_by_memory(keys: Reader, launch: Launch, choice: ChosenRelease) -> bool:
    """Tell whether the batch is known only once the trainer has measured its GPU."""
    if launch.batch_size or launch.epoch_length:
        return False
    return _find_memory_share(keys, choice) is not None and _count_gpus(keys, launch) == 1


def read_batch(keys: Reader, launch: Launch, choice: ChosenRelease) -> Batch | None:
    gpus = _count_gpus(keys, launch)
    if launch.batch_size:
        batch = Batch(launch.batch_size.value, gpus, launch.batch_size.source)
    elif (share := _find_memory_share(keys, choice)) is not None:
        keys.number("batch")
        return _by_memory(keys, share, gpus, choice)
    elif (total := keys.integer("batch", DEFAULTS["batch"])) is not None:
        batch = Batch(total, gpus, source_of(keys, "batch"))
    else:
        return None
    unshared = unshared_batch("batch", launch.batch_size or Given(batch.total, Origin.KEY), gpus)
    if batch.total < gpus:
        keys.report(unshared)
        return None
    limit = releases.BATCH_MAY_BE_INDIVISIBLE
    # A run's record shows that its release let the batch through, if any possible one does.
    oldest = choice.release if is_record(keys.tree.document) else choice.possible.first
    if batch.total % gpus and oldest < limit:
        keys.report(unshared._replace(blocks=False).crashing_only_if(choice.if_before(limit)))
    return batch


def _by_memory(keys: Reader, written: float, gpus: int, choice: ChosenRelease) -> Batch | None:
    message = f"batch is {format_number(written)}, which asks for one that fills the GPU's memory"
    if gpus == 1:
        return None  # the reading reports it, once it has all else that can be said of the run
    if releases.during(choice.release, releases.AUTOBATCH_FALLS_BACK):
        return Batch(_FALLBACK_BATCH, gpus, "AutoBatch's fallback")
    is_recent = written == -1 and choice.release >= releases.BATCH_MAY_BE_SHARE
    keys.reject(
        "batch",
        f"{message}, and AutoBatch cannot do that on {gpus} GPUs",
        f"use a multiple of {gpus}, such as {8 * gpus}",
        proposal=Proposal({"batch": 8 * gpus}),
        depends_on=choice.if_since(releases.BATCH_MAY_BE_SHARE) if is_recent else "",
    )
    return None


def kept_by(fraction: float, images: int) -> int:
    return min(images, int(fraction) if fraction > 1 else max(1, round(images * fraction)))


def read_images(keys: Reader, launch: Launch, release: Release) -> Given[int] | None:
    """The samples that `fraction` leaves."""
    fraction, samples = read_fraction(keys, release), launch.samples
    if samples is None or fraction == 1:
        return samples
    keys.note(Subset(kept := kept_by(fraction, samples.value)))
    source = f"fraction {fraction:g} of {samples.value:,} ({samples.source})"
    return Given(kept, samples.origin, source)


def read_fraction(keys: Reader, release: Release) -> float:
    """The share of the images that are trained on or, if it is above 1, their number."""
    written = keys.root.get("fraction", 1)
    takes_counts = release >= releases.FRACTION_MAY_BE_COUNT
    if is_empty(written) and release < releases.EMPTY_REFUSED:
        return 1
    is_per_split = takes_counts and isinstance(written, list) and len(written) in (2, 3)
    value = keys.number("fraction.0" if is_per_split else "fraction", 1)
    first = written[0] if is_per_split else written
    if value is None:
        return 1
    is_count = value > 1 and takes_counts and isinstance(first, int)
    if is_count or (0 < value <= 1 and not (takes_counts and first is True)):
        return value
    remedy = "give a share above 0 and up to 1" + (", or a count of images" if takes_counts else "")
    keys.reject("fraction", f"fraction is {quote_value(first)}", remedy)
    return 1


def read_epoch(
    keys: Reader, launch: Launch, images: Given[int] | None, batch: Batch | None, hint: str
) -> Length | None:
    """`hint` adds to the help on --samples."""
    real, rounded_down, mode = None, "", keys.root.get("compile")
    compiles = isinstance(mode, bool | str) and mode not in (False, "None")
    if batch and images:
        total, gpus, source = batch
        each = f" {total}, as {total // gpus} on each of {gpus} GPUs" if gpus > 1 else ""
        real = Given(batch.real, Origin.KEY, source + each)
        if compiles and images.value > batch.real:
            # Each GPU's share is padded before its last batch is dropped.
            padded = -(-images.value // gpus) * gpus
            images, rounded_down = replace(images, value=padded), "rounded down by compile"
    advice = "that is the N of the trainer's 'train: Scanning … N/N', less those it calls corrupt"
    if keys.root.get("fraction", 1) not in (1, None):
        advice = (
            "lrviz applies `fraction`, so count all of them; or give the count in the trainer's "
            "log, less those it calls corrupt, with --set fraction=1.0"
        )
    advice = f"pass --samples N, the training images; {advice}{hint}"
    return one_epoch(keys, replace(launch, samples=images), real, advice, rounded_down=rounded_down)
