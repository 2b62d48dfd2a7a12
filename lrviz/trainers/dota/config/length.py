"""The devices, the batch and the flips, and so the iterations of an epoch."""

from collections.abc import Sequence

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Length, LengthTerm, Origin, Reader, value_of
from lrviz.trainers.common.config.length import check_batch_divides, one_epoch
from lrviz.trainers.dota.config.scripts import ALTERNATE, DotaScript
from lrviz.trainers.dota.config.values import as_devices
from lrviz.trainers.dota.curve import Loader, SchedulerRun
from lrviz.trainers.dota.vocabulary import key
from lrviz.words import format_count

_SAMPLES_HELP = (
    "pass --samples N, the training images before flipping; the trainer prints "
    "'filtered … roidb entries: a -> b', and N is b, halved if FLIP is on"
)


def read_devices(keys: Reader, launch: Launch, script: DotaScript) -> Given[int] | None:
    """Count the devices: by lrviz's options, or else by the key `gpus`. None if that is unusable.

    For a script that takes one image per device, --batch-size gives their number too.
    """
    gpus = launch.gpus
    batch = launch.batch_size if script.single_image else None
    if gpus and batch and gpus.value != batch.value:
        raise LrvizError(
            f"this trainer takes one image per device, so --batch-size {batch.value} "
            f"and --gpus {gpus.value} contradict each other",
            "pass one of them",
        )
    if gpus or batch:
        return gpus or batch
    if keys.tree.partial and keys.root.find("gpus") is None:
        return Given(1, Origin.ASSUMED, "the default")
    ids = keys.read("gpus", "text such as '0,1'", as_devices)
    return Given(len(ids.split(",")), Origin.KEY, "gpus") if ids else None


def read_loader(
    keys: Reader, launch: Launch, script: DotaScript, devices: Given[int] | None
) -> tuple[Loader | None, Length | None]:
    """Read the batch size and FLIP. Return the loader's sizes and the length of one epoch.

    Each is None if a number that it needs is unknown.
    """
    batch = _read_total_batch(keys, launch, script, devices)
    # An excerpt's FLIP may lie outside it; a whole config without one gets the default.
    copies = 2 if keys.switch(key("FLIP"), not keys.tree.partial) else 1
    source = "FLIP" if keys.root.find(key("FLIP")) else "FLIP, on by default"
    flips = [LengthTerm("×", copies, "flipped", source)] if copies > 1 else []
    samples = value_of(launch.samples)
    if batch and samples and samples * copies < batch.value:  # this loader dies of it
        message = f"a batch takes {batch.value} images and there are only {samples * copies}"
        keys.reject("gpus", message, "use fewer devices")
    epoch = one_epoch(
        keys, launch, batch, _SAMPLES_HELP, factors=flips, rounded_down="rounded down"
    )
    if devices is None or batch is None:
        return None, epoch
    return Loader(devices=devices.value, batch=batch.value, copies=copies, samples=samples), epoch


def _read_total_batch(
    keys: Reader, launch: Launch, script: DotaScript, devices: Given[int] | None
) -> Given[int] | None:
    """Return the batch size over all devices, or None if it is unknown or cannot be shared out."""
    per_device = _read_images_per_device(keys, script)
    if not (devices and per_device):
        return None
    total = launch.batch_size or Given(per_device * devices.value, Origin.KEY)
    if not check_batch_divides(keys, key("BATCH_IMAGES"), total, devices.value):
        return None
    images = format_count(total.value // devices.value, "image")
    source = f"{images} × {format_count(devices.value, 'device')} ({devices.source})"
    return Given(total.value, total.origin, source)


def _read_images_per_device(keys: Reader, script: DotaScript) -> int | None:
    """Read BATCH_IMAGES, or return None if it is unusable.

    For a script that takes one image per device, check the key but return 1 whatever it says.
    """
    name = key("ALTERNATE.RPN_BATCH_IMAGES" if script is ALTERNATE else "BATCH_IMAGES")
    default = 1 if keys.tree.partial else script.default_batch
    is_needed = not script.single_image
    images = keys.integer(name, default, needed=is_needed)
    if script is ALTERNATE and images != keys.integer(key("ALTERNATE.RCNN_BATCH_IMAGES")):
        message = "the stages of alternate training have epochs of different lengths"
        remedy = "plot one stage's lr, lr_step and end_epoch as an excerpt"
        keys.report_unsupported(key("ALTERNATE"), message, remedy)
    if images is not None and images < 1:
        message = f"BATCH_IMAGES is {images}"
        keys.reject(name, message, "write 1", proposal=Proposal({name: 1}), blocks=is_needed)
        images = None
    return 1 if script.single_image else images


def count_epochs(launch: Launch, stages: Sequence[SchedulerRun]) -> Given[int]:
    """Count the epochs that a launch trains, over all stages, and say where that comes from."""
    epochs = sum(stage.end - stage.begin for stage in stages)
    if len(stages) > 1:
        return Given(epochs, Origin.KEY, "the four stages together")
    stage = stages[0]
    source = launch.epochs.source if launch.epochs else "end_epoch"
    if stage.begin:
        begin_source = "--resume-epoch" if has_resume_option(launch) else "begin_epoch"
        source += f" {stage.end} - {begin_source} {stage.begin}"
    return Given(epochs, Origin.KEY, source)


def has_resume_option(launch: Launch) -> bool:
    """Tell whether the user has passed --resume-epoch, which replaces begin_epoch and RESUME."""
    return launch.checkpoint is not None and launch.checkpoint.origin is Origin.OPTION
