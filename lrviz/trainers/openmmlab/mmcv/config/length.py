"""How long a run is: its runner, and the loader that MMDetection 2.x builds for it."""

import math
from dataclasses import replace
from typing import NamedTuple

from lrviz.config import Node
from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Length, Origin, OtherCode, Reader, value_of
from lrviz.trainers.common.config.length import has_epochs_left, one_epoch, read_batch, unless_empty
from lrviz.trainers.common.config.reader import as_text
from lrviz.trainers.common.rules.kinds import changed_code
from lrviz.trainers.openmmlab.config.datasets import (
    WideImages,
    has_one_group,
    innermost,
    read_dataset,
)
from lrviz.trainers.openmmlab.config.length import iteration_run, refuse_epochs
from lrviz.trainers.openmmlab.config.loading import may_be_inherited
from lrviz.trainers.openmmlab.config.other_code import report_custom_loader
from lrviz.trainers.openmmlab.config.resuming import RESUME, iterations_key
from lrviz.trainers.openmmlab.config.sections import (
    check_arguments,
    is_set,
    read_section,
    reject_with_fix,
    type_of,
)
from lrviz.trainers.openmmlab.mmcv.config.arguments import read_count
from lrviz.trainers.openmmlab.mmcv.config.scripts import MmcvScript, SharedProcess
from lrviz.trainers.openmmlab.mmcv.vocabulary import (
    BATCHES,
    EPOCHS,
    ITERS,
    RUNNER,
    TOTAL,
    TRAIN,
    batch_key,
)
from lrviz.words import find_intended_name, quote_value, short_key, shorten

_DEFAULT_BATCH = 2
_COUNTS_EPOCHS = {"EpochBasedRunner": True, "IterBasedRunner": False}
# A runner's methods that count the iterations, or set up the hooks.
_LOOP = {"run", "train", "call_hook", "register_lr_hook", "register_training_hooks"}
_OTHER_BATCHES = ("batch_size", "data.batch_size", "data.videos_per_gpu")
_SAMPLERS = ("data.shuffler_sampler", "data.sampler", "data.train_dataloader.class_aware_sampler")


class Runner(NamedTuple):
    by_epoch: bool = True
    key: str = EPOCHS
    extent: Given[int] | None = None  # in its own unit


def read_runner(keys: Reader, launch: Launch, script: MmcvScript) -> Runner:
    name = script.traits.training.runner_class
    own = script.traits.find_class(name) if name else None
    if own and (_LOOP & own.replaced_methods or own.sets_rate):
        keys.report(changed_code(f"{name}, in {own.file}"))
    if (key := iterations_key(keys.root)) and key != ITERS:
        refuse_epochs(launch, key)
        return Runner(False, key, _read_extent(keys, key))
    if not (script.reads_runner and keys.root.find(RUNNER)):
        key = TOTAL if keys.root.find(TOTAL) or not script.reads_runner else EPOCHS
        return Runner(True, key, launch.epochs or _read_extent(keys, key))
    by_epoch = _counts_epochs(keys, launch, script) if read_section(keys, RUNNER) else None
    if by_epoch is None:
        return Runner()
    key, other = (EPOCHS, ITERS) if by_epoch else (ITERS, EPOCHS)
    if not by_epoch:
        refuse_epochs(launch, ITERS)
    extent = launch.epochs or _read_extent(keys, key)
    if is_set(keys, key) and is_set(keys, other):
        message = "the runner has both max_epochs and max_iters"
        remedy = f"set {short_key(other)} to None, or add _delete_=True where the runner is changed"
        keys.reject(other, message, remedy, blocks=False, proposal=Proposal({other: None}))
    if keys.root.find(TOTAL) and not launch.epochs:
        total, own = keys.number(TOTAL, needed=False), keys.root.get(EPOCHS)
        if extent and total is not None and total != own:
            message = f"total_epochs is {total:g} and the runner's max_epochs is {quote_value(own)}"
            remedy = "set the length in runner, and delete total_epochs or make it the same"
            keys.reject(TOTAL, message, remedy, blocks=False)
    return Runner(by_epoch, key, extent)


def _read_extent(keys: Reader, key: str) -> Given[int] | None:
    extent = read_count(keys, key)
    return None if extent is None else Given(extent, Origin.KEY, short_key(key))


def _counts_epochs(keys: Reader, launch: Launch, script: MmcvScript) -> bool | None:
    key = f"{RUNNER}.type"
    is_written = bool(keys.root.find(key))
    name = keys.read(key, "'EpochBasedRunner' or 'IterBasedRunner'", as_text, needed=is_written)
    if name is None:
        return None if is_written else not is_set(keys, ITERS)
    own = script.traits.find_class(name)
    ancestors = " ".join(own.lineage) if own else name
    stock = next((each for each in _COUNTS_EPOCHS if each in ancestors), "")
    meant = stock or find_intended_name(name, _COUNTS_EPOCHS)
    if not stock and (own or not meant or len(name) > len(meant)):
        keys.report_unsupported(key, f"{shorten(name)} is not one of mmcv's own runners")
        return None
    if own:
        counting = {*_LOOP, "resume"} if launch.checkpoint else _LOOP
        # A method that hands over to the one that it overrides only adds to it.
        if counting & own.replaced_methods or own.sets_rate:
            keys.report(changed_code(f"{name}, in {own.file}"))
    elif not stock:
        reject_with_fix(keys, key, f"there is no runner {quote_value(name)}", meant)
    elif name != stock:
        keys.note(OtherCode(f"{shorten(name)} is not mmcv's own", [RUNNER]))
        remedy = "inside its checkout, lrviz reads its code"
        keys.report_uncertain(key, f"{shorten(name)} is taken to count as {stock} does", remedy)
    arguments = ("max_epochs", "max_iters", "batch_processor", *(own.arguments if own else ()))
    check_arguments(keys, RUNNER, arguments)
    return _COUNTS_EPOCHS[meant]


def with_saved_gpus(root: Node, launch: Launch) -> Launch:
    """The config that the trainer saves lists the devices that it ran on."""
    listed = root.find("gpu_ids")
    if launch.gpus or not (listed and listed.entries):
        return launch
    return replace(launch, gpus=Given(len(listed.entries), Origin.KEY, "gpu_ids"))


def read_total_batch(keys: Reader, launch: Launch) -> Given[int] | None:
    key = batch_key(keys.root)
    if keys.root.find(BATCHES[2]) and key != BATCHES[2]:
        message = f"data has {short_key(key)}, and its train_dataloader has samples_per_gpu too"
        keys.reject(BATCHES[2], message, "keep one of them", blocks=False)
    if not launch.batch_size and is_set(keys, "data") and not read_section(keys, "data"):
        return None
    other = next(filter(keys.root.find, _OTHER_BATCHES), "")
    if other and not (launch.batch_size or keys.root.find(key)):
        keys.report_unsupported(
            other, f"{other} is for a loader that is not mmcv's", "pass --batch-size N"
        )
        return None
    is_whole = keys.root.find(TRAIN) and not may_be_inherited(keys, key)
    default = _DEFAULT_BATCH if is_whole else None
    return read_batch(keys, launch, key, value_of(launch.gpus) or 1, default)


def read_length(
    keys: Reader, launch: Launch, runner: Runner, epoch: Length | None
) -> Length | None:
    if runner.extent is None:
        return None
    if not runner.by_epoch:
        return iteration_run(keys, launch, runner.key, runner.extent.value)
    key = RESUME if launch.checkpoint and keys.root.get(RESUME) else runner.key
    advice = f"raise {short_key(runner.key)} or, to start afresh from its weights, use load_from"
    is_left = has_epochs_left(keys, launch, key, runner.extent, advice)
    return epoch.times(runner.extent) if epoch and is_left else None


def read_epoch(
    keys: Reader, launch: Launch, batch: Given[int] | None, script: MmcvScript
) -> Length | None:
    dataset = read_dataset(keys, launch, TRAIN)
    in_log = dataset.samples_help("Epoch [1][50/L]")
    epoch = one_epoch(keys, launch, batch, in_log, factors=dataset.factors)
    if not (epoch and batch and launch.samples) or launch.epoch_length:
        return epoch
    samples, size = launch.samples.value * dataset.repeats, batch.value
    for key in _SAMPLERS:
        if is_set(keys, key) and type_of(keys.root.find(key)) != "DistributedGroupSampler":
            keys.report_uncertain(key, f"{short_key(key)} may give an epoch another length")
    is_grouped = script.groups_images and keys.root.get("data.train_dataloader.shuffle", True)
    report_custom_loader(keys, script.traits, TRAIN, is_grouped=is_grouped)
    if script.drops_last:
        gpus = value_of(launch.gpus) or 1
        iterations = -(-samples // gpus) * gpus // size
        return unless_empty(
            keys,
            batch_key(keys.root),
            _resized(epoch, iterations, "the last part of a batch is dropped"),
        )
    name = type_of(innermost(keys.root.find(TRAIN)))
    is_counted = launch.samples.origin is Origin.DISK
    if (
        not is_grouped
        or not name
        or has_one_group(name, script.traits.find_class(name), is_counted=is_counted)
    ):
        return epoch
    if is_counted and (wide_images := launch.record(WideImages)):
        wide = wide_images.count * dataset.repeats
        # One process on several GPUs pads only to the batch of one of them.
        process = launch.record(SharedProcess)
        shares = process.gpus if process else 1
        padded = sum(math.ceil(group * shares / size) for group in (wide, samples - wide))
        iterations = math.ceil(padded / shares)
        return _resized(epoch, iterations, "wide images and others are rounded up separately")
    # Two groups, each padded to whole batches, take at most one batch more than one group does.
    if size > 1 and samples % size != 1:
        message = (
            f"an epoch may have {epoch.per_epoch + 1:,} iterations, since the sampler pads "
            "the wide images and the others to whole batches separately"
        )
        padded = epoch.per_epoch * size // dataset.repeats + 1
        keys.report_uncertain(
            TRAIN, message, f"if the log shows that, pass --samples {padded}", minor=True
        )
    return epoch


def _resized(epoch: Length, iterations: int, reason: str) -> Length:
    return epoch if iterations == epoch.per_epoch else epoch.resized(iterations, reason)
