"""How long a run is, and for how many iterations its schedule is sized."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from lrviz.trainers.common import Detail, Given, Launch, Length, Reader, value_of
from lrviz.trainers.common.config.length import (
    divide_up,
    has_epochs_left,
    one_epoch,
    read_batch,
    read_epochs,
)
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.trainers.openpcdet.checkpoints import sweeps
from lrviz.trainers.openpcdet.config.samples import check_samples_option, explain_samples_option
from lrviz.trainers.openpcdet.config.sections import Sections
from lrviz.trainers.openpcdet.vocabulary import MERGED, NEW_SCHEDULE_ADVICE

if TYPE_CHECKING:
    from lrviz.trainers.openpcdet.code.training import PcdetTraining


@dataclass(frozen=True)
class MergedEpochs:
    """A record of a launch that has --merge_all_iters_to_one_epoch."""


class Sizes(NamedTuple):
    """The length of a run, as far as it is known."""

    epochs: int | None  # known even where the length is not
    length: Length | None = None
    total: int | None = None  # the iterations that the schedule is sized for


def read_sizes(
    keys: Reader, launch: Launch, sections: Sections, training: PcdetTraining | None = None
) -> Sizes:
    """Read the batch size and the epochs, and work out the length of the run and its schedule.

    `training` is what the user's script does. Without it, upstream's loop is assumed.
    """
    batch_key = sections.key("BATCH_SIZE_PER_GPU")
    batch = read_batch(keys, launch, batch_key, value_of(launch.gpus) or 1)
    epochs = _read_epochs(keys, launch, sections.key("NUM_EPOCHS"), value_of(batch))
    if problem := check_samples_option(keys.root, launch.samples):
        keys.report(problem)
    rounded_down = "rounded down: drop_last" if training and training.drops_last else ""
    advice = explain_samples_option(keys.root)
    epoch = one_epoch(keys, launch, batch, advice, rounded_down=rounded_down, batch_key=batch_key)
    if epoch is None or epochs is None:
        return Sizes(value_of(epochs))
    if launch.record(MergedEpochs) and launch.samples and batch:
        return _size_merged_epochs(keys, epoch, epochs, launch.samples.value, batch.value)
    if training and launch.samples:
        return _size_as_script(epoch, epochs, launch.samples.value, training)
    length = epoch.times(epochs)
    return Sizes(epochs.value, length, length.total)


def _size_merged_epochs(
    keys: Reader, epoch: Length, epochs: Given[int], samples: int, batch_size: int
) -> Sizes:
    """Size a run under --merge_all_iters_to_one_epoch. `epoch` is one epoch without the flag.

    The loader then holds all epochs at once, and the scheduler takes that for one epoch.
    """
    # Pandaset's class alone ignores the flag, and the loop still divides its length.
    copies = 1 if keys.root.get("DATA_CONFIG.DATASET") == "PandasetDataset" else epochs.value
    loader_length = divide_up(samples * copies, batch_size)
    per_epoch = loader_length // epochs.value
    total = loader_length * epochs.value
    if not per_epoch:
        keys.report(trains_nothing("", f"with --{MERGED} per epoch has no batch", "leave it out"))
        return Sizes(epochs.value)
    keys.note(
        Detail(
            f"With --{MERGED} the schedule is sized for {total:,} iterations, "
            f"so the run gets through 1/{epochs.value} of it"
        )
    )
    return Sizes(epochs.value, epoch.with_iterations(per_epoch, f"--{MERGED}").times(epochs), total)


def _size_as_script(
    epoch: Length, epochs: Given[int], samples: int, training: PcdetTraining
) -> Sizes:
    """Size a run as the user's script does. `epoch` is one epoch as upstream would count it."""
    batches = training.count_batches(samples)
    if batches and batches != epoch.per_epoch:
        epoch = epoch.with_iterations(batches, f"as {training.script} computes it")
    length = epoch.times(epochs)
    scheduled = training.count_scheduled(samples)
    if isinstance(scheduled, int) and scheduled > 0:
        return Sizes(epochs.value, length, scheduled)
    return Sizes(epochs.value, length, length.total)


def _read_epochs(keys: Reader, launch: Launch, key: str, batch: int | None) -> Given[int] | None:
    """Read the run's number of epochs. Return None, and report why, if nothing is left to train.

    `batch` is the total batch size, which tells a new run from the one that saved a checkpoint.
    """
    epochs = read_epochs(keys, replace(launch, checkpoint=None), key)
    if epochs is None:
        return None
    earlier_run = sweeps.find_earlier_run(launch)
    if earlier_run:
        problem = sweeps.explain_no_epochs_left(earlier_run, key, epochs.value, batch)
        if problem:
            keys.report(problem)
            return None
    if not has_epochs_left(
        keys, launch, key, epochs, f"to train for longer, {NEW_SCHEDULE_ADVICE}"
    ):
        return None
    return epochs
