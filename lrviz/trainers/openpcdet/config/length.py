"""How long a run is, and for how many iterations its schedule is sized."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from lrviz.trainers.common import Detail, Given, Launch, Length, Reader, value_of
from lrviz.trainers.common.config.length import has_epochs_left, one_epoch, read_batch, read_epochs
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.trainers.openpcdet.checkpoints import sweeps
from lrviz.trainers.openpcdet.config.samples import count_before_resampling, samples_help
from lrviz.trainers.openpcdet.config.sections import Sections
from lrviz.trainers.openpcdet.vocabulary import MERGED, NEW_SCHEDULE_ADVICE

if TYPE_CHECKING:
    from lrviz.trainers.openpcdet.code.training import PcdetTraining


@dataclass(frozen=True)
class MergedEpochs:
    """A record of a launch that has --merge_all_iters_to_one_epoch."""


class Sizes(NamedTuple):
    epochs: int | None  # known even where the length is not
    length: Length | None = None
    total: int | None = None  # the iterations that the schedule is sized for


def read_sizes(
    keys: Reader, launch: Launch, sections: Sections, training: PcdetTraining | None = None
) -> Sizes:
    key = sections.key("BATCH_SIZE_PER_GPU")
    batch = read_batch(keys, launch, key, value_of(launch.gpus) or 1)
    epochs = _read_epochs(keys, launch, sections.key("NUM_EPOCHS"), value_of(batch))
    if mistake := count_before_resampling(keys.root, launch.samples):
        keys.report(mistake)
    rounded_down = "rounded down: drop_last" if training and training.drops_last else ""
    epoch = one_epoch(
        keys, launch, batch, samples_help(keys.root), rounded_down=rounded_down, batch_key=key
    )
    if epoch is None or epochs is None:
        return Sizes(value_of(epochs))
    if not (launch.record(MergedEpochs) and launch.samples and batch):
        if training and launch.samples:
            return _size_as_script(epoch, epochs, launch.samples.value, training)
        length = epoch.times(epochs)
        return Sizes(epochs.value, length, length.total)
    # The loader holds all epochs at once, and the scheduler takes that for one epoch.
    # Pandaset's class alone ignores the flag, and the loop still divides its length.
    copies = 1 if keys.root.get("DATA_CONFIG.DATASET") == "PandasetDataset" else epochs.value
    batches = -(-launch.samples.value * copies // batch.value)
    each, total = batches // epochs.value, batches * epochs.value
    if not each:
        keys.report(trains_nothing("", f"with --{MERGED} an epoch has no batch", "leave it out"))
        return Sizes(epochs.value)
    keys.note(
        Detail(
            f"With --{MERGED} the schedule is sized for {total:,} iterations, "
            f"so the run gets through 1/{epochs.value} of it"
        )
    )
    return Sizes(epochs.value, epoch.resized(each, f"--{MERGED}").times(epochs), total)


def _size_as_script(
    epoch: Length, epochs: Given[int], samples: int, training: PcdetTraining
) -> Sizes:
    batches = training.count_batches(samples)
    if batches and batches != epoch.per_epoch:
        epoch = epoch.resized(batches, f"as {training.script} computes it")
    length = epoch.times(epochs)
    total = training.count_scheduled(samples)
    return Sizes(
        epochs.value, length, total if isinstance(total, int) and total > 0 else length.total
    )


def _read_epochs(keys: Reader, launch: Launch, key: str, batch: int | None) -> Given[int] | None:
    """Read the run's last epoch, and report a checkpoint that leaves nothing to train."""
    epochs = read_epochs(keys, replace(launch, checkpoint=None), key)
    if epochs is None:
        return None
    run = sweeps.find_earlier_run(launch)
    if run and (problem := sweeps.explain_no_epochs_left(run, key, epochs.value, batch)):
        keys.report(problem)
        return None
    return (
        epochs
        if has_epochs_left(keys, launch, key, epochs, f"to train on, {NEW_SCHEDULE_ADVICE}")
        else None
    )
