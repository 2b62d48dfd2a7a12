"""How long a run is: its runner, and the loader that MMDetection 2.x builds for it."""

import math
from dataclasses import replace
from typing import NamedTuple

from lrviz.config import Node
from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Length, Origin, OtherCode, Reader, value_of
from lrviz.trainers.common.config.length import (
    divide_up,
    has_epochs_left,
    one_epoch,
    read_batch,
    require_iterations,
)
from lrviz.trainers.common.config.reader import as_text
from lrviz.trainers.common.rules.kinds import report_changed_code
from lrviz.trainers.openmmlab.code.classes import CheckoutClass
from lrviz.trainers.openmmlab.config.datasets import (
    WideImages,
    find_innermost_dataset,
    has_one_group,
    read_dataset,
)
from lrviz.trainers.openmmlab.config.length import make_iteration_length, refuse_epochs
from lrviz.trainers.openmmlab.config.loading import may_be_inherited
from lrviz.trainers.openmmlab.config.other_code import report_custom_loader
from lrviz.trainers.openmmlab.config.resuming import RESUME, find_iterations_key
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
    EPOCHS,
    ITERS,
    LOADER_BATCH,
    RUNNER,
    TOTAL,
    TRAIN,
    find_batch_key,
)
from lrviz.words import find_intended_name, quote_value, short_key, shorten

_DEFAULT_BATCH = 2
_COUNTS_EPOCHS = {"EpochBasedRunner": True, "IterBasedRunner": False}
# A runner's methods that count the iterations, or set up the hooks.
_LOOP_METHODS = {"run", "train", "call_hook", "register_lr_hook", "register_training_hooks"}
_OTHER_BATCH_KEYS = ("batch_size", "data.batch_size", "data.videos_per_gpu")
_SAMPLER_KEYS = (
    "data.shuffler_sampler",
    "data.sampler",
    "data.train_dataloader.class_aware_sampler",
)


class RunnerSection(NamedTuple):
    """What the config says of the run's length."""

    by_epoch: bool = True
    key: str = EPOCHS  # that holds the length
    length: Given[int] | None = None  # in epochs or iterations; None if it is not known


def read_runner(keys: Reader, launch: Launch, script: MmcvScript) -> RunnerSection:
    """Read whether the run counts epochs or iterations, and how many.

    Older configs have total_iters or total_epochs in place of a `runner` section.
    """
    if name := script.traits.training.runner_class:
        _report_changed_loop(keys, name, script.traits.find_class(name), _LOOP_METHODS)
    key = find_iterations_key(keys.root)
    if key and key != ITERS:  # total_iters
        refuse_epochs(launch, key)
        return RunnerSection(by_epoch=False, key=key, length=_read_run_length(keys, key))
    if script.reads_runner and keys.root.find(RUNNER):
        return _read_runner_section(keys, launch, script)
    key = TOTAL if keys.root.find(TOTAL) or not script.reads_runner else EPOCHS
    return RunnerSection(
        by_epoch=True, key=key, length=launch.epochs or _read_run_length(keys, key)
    )


def _read_runner_section(keys: Reader, launch: Launch, script: MmcvScript) -> RunnerSection:
    """Read the config's `runner`, and report another key whose length conflicts with it."""
    by_epoch = _read_runner_type(keys, launch, script) if read_section(keys, RUNNER) else None
    if by_epoch is None:
        return RunnerSection()
    key = EPOCHS if by_epoch else ITERS
    other = ITERS if by_epoch else EPOCHS
    if not by_epoch:
        refuse_epochs(launch, ITERS)
    length = launch.epochs or _read_run_length(keys, key)
    if is_set(keys, key) and is_set(keys, other):
        message = "the runner has both max_epochs and max_iters"
        remedy = f"set {short_key(other)} to None, or add _delete_=True where the runner is changed"
        keys.reject(other, message, remedy, blocks=False, proposal=Proposal({other: None}))
    if keys.root.find(TOTAL) and not launch.epochs:
        total = keys.number(TOTAL, needed=False)
        max_epochs = keys.root.get(EPOCHS)
        if length and total is not None and total != max_epochs:
            shown = quote_value(max_epochs)
            message = f"total_epochs is {total:g} and the runner's max_epochs is {shown}"
            remedy = "set the length in runner, and delete total_epochs or make it the same"
            keys.reject(TOTAL, message, remedy, blocks=False)
    return RunnerSection(by_epoch=by_epoch, key=key, length=length)


def _report_changed_loop(
    keys: Reader, name: str, runner_class: CheckoutClass | None, methods: set[str]
) -> None:
    """Report the checkout's runner `name` if it sets the rate, or replaces one of the `methods`.

    A method that calls the one that it overrides only adds to it, and is harmless.
    """
    if runner_class and (methods & runner_class.replaced_methods or runner_class.sets_rate):
        keys.report(report_changed_code(f"{name}, in {runner_class.file}"))


def _read_run_length(keys: Reader, key: str) -> Given[int] | None:
    """Read the number of epochs or iterations at `key`, with its origin. None if it is no count."""
    count = read_count(keys, key)
    return None if count is None else Given(count, Origin.KEY, short_key(key))


def _read_runner_type(keys: Reader, launch: Launch, script: MmcvScript) -> bool | None:
    """Read and check `runner.type`. Return whether it counts epochs, or None if unknown."""
    key = f"{RUNNER}.type"
    is_written = bool(keys.root.find(key))
    name = keys.read(key, "'EpochBasedRunner' or 'IterBasedRunner'", as_text, needed=is_written)
    if name is None:
        return None if is_written else not is_set(keys, ITERS)
    custom_class = script.traits.find_class(name)
    # The stock runner whose name is part of this one's, or of an ancestor's.
    names = " ".join(custom_class.lineage) if custom_class else name
    stock = next((runner for runner in _COUNTS_EPOCHS if runner in names), "")
    intended = stock or find_intended_name(name, _COUNTS_EPOCHS)
    is_typo = not custom_class and intended and len(name) <= len(intended)
    if not (stock or is_typo):
        keys.report_unsupported(key, f"{shorten(name)} is not one of mmcv's own runners")
        return None
    if custom_class:
        methods = {*_LOOP_METHODS, "resume"} if launch.checkpoint else _LOOP_METHODS
        _report_changed_loop(keys, name, custom_class, methods)
    elif not stock:
        reject_with_fix(keys, key, f"there is no runner {quote_value(name)}", intended)
    elif name != stock:
        keys.note(OtherCode(f"{shorten(name)} is not mmcv's own", [RUNNER]))
        remedy = "inside its checkout, lrviz reads its code"
        keys.report_uncertain(
            key, f"lrviz assumes that {shorten(name)} counts as {stock} does", remedy
        )
    custom_arguments = custom_class.arguments if custom_class else ()
    check_arguments(keys, RUNNER, ("max_epochs", "max_iters", "batch_processor", *custom_arguments))
    return _COUNTS_EPOCHS[intended]


def with_saved_gpus(root: Node, launch: Launch) -> Launch:
    """Take the number of GPUs from the config's gpu_ids, unless the launch has one already.

    The config that the trainer saves lists the devices that it ran on.
    """
    gpu_ids = root.find("gpu_ids")
    if launch.gpus or not (gpu_ids and gpu_ids.entries):
        return launch
    return replace(launch, gpus=Given(len(gpu_ids.entries), Origin.KEY, "gpu_ids"))


def read_total_batch(keys: Reader, launch: Launch) -> Given[int] | None:
    """Read the batch of all GPUs together. Return None, and report why, if it is not known."""
    key = find_batch_key(keys.root)
    if keys.root.find(LOADER_BATCH) and key != LOADER_BATCH:
        message = f"data has {short_key(key)}, and its train_dataloader has samples_per_gpu too"
        keys.reject(LOADER_BATCH, message, "keep one of them", blocks=False)
    if not launch.batch_size and is_set(keys, "data") and not read_section(keys, "data"):
        return None
    other_key = next(filter(keys.root.find, _OTHER_BATCH_KEYS), "")
    if other_key and not (launch.batch_size or keys.root.find(key)):
        message = f"{other_key} is for a loader that is not mmcv's"
        keys.report_unsupported(other_key, message, "pass --batch-size N")
        return None
    # In an excerpt, an absent key does not mean the default.
    is_complete = keys.root.find(TRAIN) and not may_be_inherited(keys, key)
    default = _DEFAULT_BATCH if is_complete else None
    return read_batch(keys, launch, key, value_of(launch.gpus) or 1, default)


def read_length(
    keys: Reader, launch: Launch, runner: RunnerSection, epoch: Length | None
) -> Length | None:
    """Return the length of the whole run, given that of one `epoch` if it counts epochs.

    Return None if it is not known, or if nothing is left to train.
    """
    if runner.length is None:
        return None
    if not runner.by_epoch:
        return make_iteration_length(keys, launch, runner.key, runner.length.value)
    key = RESUME if launch.checkpoint and keys.root.get(RESUME) else runner.key
    advice = f"raise {short_key(runner.key)} or, to start a new run from its weights, use load_from"
    is_left = has_epochs_left(keys, launch, key, runner.length, advice)
    return epoch.times(runner.length) if epoch and is_left else None


def read_epoch(
    keys: Reader, launch: Launch, batch: Given[int] | None, script: MmcvScript
) -> Length | None:
    """Work out the iterations of one epoch at a total `batch`, as the script's loader makes them.

    Return None if the number of samples or the batch is not known.
    """
    dataset = read_dataset(keys, launch, TRAIN)
    samples_help = dataset.explain_samples("Epoch [1][50/L]")
    epoch = one_epoch(keys, launch, batch, samples_help, factors=dataset.factors)
    if not (epoch and batch and launch.samples) or launch.epoch_length:
        return epoch
    samples = launch.samples.value * dataset.repeats
    for key in _SAMPLER_KEYS:
        if is_set(keys, key) and type_of(keys.root.find(key)) != "DistributedGroupSampler":
            keys.report_uncertain(key, f"{short_key(key)} may give an epoch another length")
    is_grouped = script.groups_images and keys.root.get("data.train_dataloader.shuffle", True)
    report_custom_loader(keys, script.traits, TRAIN, is_grouped=is_grouped)
    if script.drops_last:
        gpus = value_of(launch.gpus) or 1
        per_gpu = divide_up(samples, gpus)  # the sampler rounds up
        iterations = per_gpu * gpus // batch.value
        epoch = _resize(epoch, iterations, "the last part of a batch is dropped")
        return require_iterations(keys, find_batch_key(keys.root), epoch)
    is_counted = launch.samples.origin is Origin.DISK
    if not (is_grouped and _may_have_two_groups(keys.root, script, is_counted=is_counted)):
        return epoch
    if is_counted and (wide_images := launch.record(WideImages)):
        wide = wide_images.count * dataset.repeats
        iterations = _count_padded_batches(launch, (wide, samples - wide), batch.value)
        return _resize(epoch, iterations, "wide images and others are rounded up separately")
    # Two groups, each padded to whole batches, take at most one batch more than one group does.
    if batch.value > 1 and samples % batch.value != 1:
        _report_possible_padding(keys, epoch.per_epoch, batch.value, dataset.repeats)
    return epoch


def _may_have_two_groups(root: Node, script: MmcvScript, *, is_counted: bool) -> bool:
    """Tell whether the training set may have both wide images and others.

    `is_counted` says that lrviz has read the data on the disk.
    """
    name = type_of(find_innermost_dataset(root.find(TRAIN)))
    if not name:
        return False
    return not has_one_group(name, script.traits.find_class(name), is_counted=is_counted)


def _count_padded_batches(launch: Launch, group_sizes: tuple[int, ...], batch: int) -> int:
    """Count an epoch's iterations at a total `batch`, with each group padded to whole batches."""
    # One process on several GPUs pads only to the batch of one of them.
    process = launch.record(SharedProcess)
    gpus = process.gpus if process else 1
    batches_of_one_gpu = sum(math.ceil(size * gpus / batch) for size in group_sizes)
    return math.ceil(batches_of_one_gpu / gpus)


def _report_possible_padding(keys: Reader, iterations: int, batch: int, repeats: int) -> None:
    """Report that an epoch may have one more than its `iterations`, and the --samples for that."""
    message = (
        f"an epoch may have {iterations + 1:,} iterations, since the sampler pads "
        "the wide images and the others to whole batches separately"
    )
    samples = iterations * batch // repeats + 1
    remedy = f"if the log shows that, pass --samples {samples}"
    keys.report_uncertain(TRAIN, message, remedy, minor=True)


def _resize(epoch: Length, iterations: int, reason: str) -> Length:
    """Give an epoch this many iterations. If that changes it, `reason` is shown to the user."""
    return epoch if iterations == epoch.per_epoch else epoch.with_iterations(iterations, reason)
