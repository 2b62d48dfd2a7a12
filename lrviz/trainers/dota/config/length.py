"""The devices, the batch and the flips, and so the iterations of an epoch."""

from collections.abc import Sequence

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Length, LengthTerm, Origin, Reader, value_of
from lrviz.trainers.common.config.length import divides, one_epoch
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
    gpus, batch = launch.gpus, launch.batch_size if script.single_image else None
    if gpus and batch and gpus.value != batch.value:
        raise LrvizError(
            f"this trainer takes one image a device, so --batch-size {batch.value} "
            f"and --gpus {gpus.value} cannot both hold",
            "pass one of them",
        )
    if gpus or batch:
        return gpus or batch
    if keys.tree.partial and keys.root.find("gpus") is None:
        return Given(1, Origin.ASSUMED, "the default")
    ids = keys.read("gpus", "text such as '0,1'", as_devices)
    return Given(ids.count(",") + 1, Origin.KEY, "gpus") if ids else None


def read_loader(
    keys: Reader, launch: Launch, script: DotaScript, devices: Given[int] | None
) -> tuple[Loader | None, Length | None]:
    """With one epoch's length."""
    each, batch = _read_images_per_device(keys, script), None
    if devices and each:
        total = launch.batch_size or Given(each * devices.value, Origin.KEY)
        if divides(keys, key("BATCH_IMAGES"), total, devices.value):
            images = format_count(total.value // devices.value, "image")
            source = f"{images} × {format_count(devices.value, 'device')} ({devices.source})"
            batch = Given(total.value, total.origin, source)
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
    return Loader(devices.value, batch.value, copies, samples) if devices and batch else None, epoch


def _read_images_per_device(keys: Reader, script: DotaScript) -> int | None:
    name = key("ALTERNATE.RPN_BATCH_IMAGES" if script is ALTERNATE else "BATCH_IMAGES")
    default = 1 if keys.tree.partial else script.default_batch
    each = keys.integer(name, default, needed=not script.single_image)
    if script is ALTERNATE and each != keys.integer(key("ALTERNATE.RCNN_BATCH_IMAGES")):
        message = "the stages of alternate training have epochs of different lengths"
        remedy = "plot one stage's lr, lr_step and end_epoch as an excerpt"
        keys.report_unsupported(key("ALTERNATE"), message, remedy)
    if each is not None and each < 1:
        change, blocks = Proposal({name: 1}), not script.single_image
        keys.reject(name, f"BATCH_IMAGES is {each}", "write 1", proposal=change, blocks=blocks)
        each = None
    return 1 if script.single_image else each


def epochs_of(launch: Launch, stages: Sequence[SchedulerRun]) -> Given[int]:
    epochs, first = sum(stage.end - stage.begin for stage in stages), stages[0]
    source = launch.epochs.source if launch.epochs else "end_epoch"
    if len(stages) > 1:
        source = "the four stages together"
    elif first.begin:
        is_option = launch.checkpoint and launch.checkpoint.origin is Origin.OPTION
        source += f" {first.end} - {'--resume-epoch' if is_option else 'begin_epoch'} {first.begin}"
    return Given(epochs, Origin.KEY, source)
