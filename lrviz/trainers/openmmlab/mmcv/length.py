"""How long a run is: its runner, and the loader that MMDetection 2.x builds for it."""

from __future__ import annotations

from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers.common import Remark, Term, nearest
from lrviz.trainers.common.keys import as_text
from lrviz.trainers.common.run import check_length, short
from lrviz.trainers.openmmlab.datasets import Dataset, read_dataset
from lrviz.trainers.openmmlab.mmcv.hooks import read_count
from lrviz.trainers.openmmlab.mmcv.vocabulary import (
    DATA,
    EPOCH_RUNNER,
    ITER_RUNNER,
    RUNNER,
    UNGROUPED_DATASETS,
    dataset_of,
)
from lrviz.trainers.openmmlab.run import OpenMMLabRun
from lrviz.trainers.openmmlab.sections import is_set, read_section, surplus_keys
from lrviz.words import count, quoted, shortened

EPOCHS, ITERS, TOTAL = f"{RUNNER}.max_epochs", f"{RUNNER}.max_iters", "total_epochs"
# In the order in which they win.
BATCHES = ("data.imgs_per_gpu", "data.samples_per_gpu", "data.train_dataloader.samples_per_gpu")
# A History's flag: `samples` is the loader's own length, with repeats and padding.
LOADED = "loaded"
_DEFAULT_BATCH = 2


class Runner(NamedTuple):
    by_epoch: bool = True
    key: str = EPOCHS
    extent: int | None = None  # in its own unit


def read_runner(run: OpenMMLabRun) -> Runner:
    epochs, has_runner = run.options.epochs, bool(run.root.find(RUNNER))
    if not has_runner:
        key = TOTAL if run.root.find(TOTAL) else EPOCHS
        return Runner(True, key, epochs or read_count(run, key))
    if not (section := read_section(run, RUNNER)):
        return Runner()
    by_epoch = _counts_epochs(run)
    if by_epoch is None:
        return Runner()
    key, other = (EPOCHS, ITERS) if by_epoch else (ITERS, EPOCHS)
    run.surplus += surplus_keys(RUNNER, section, ("max_epochs", "max_iters", "batch_processor"))
    if epochs and not by_epoch:
        remedy = f"pass --set {ITERS}=N"
        raise LrvizError("--epochs does not apply: this run counts iterations", remedy)
    extent = epochs or read_count(run, key)
    if is_set(run, key) and is_set(run, other):
        message = "the runner has both max_epochs and max_iters"
        remedy = f"set {short(other)} to None, or add _delete_=True where the runner is changed"
        run.reject(other, message, remedy, blocks=False)
    if run.root.find(TOTAL) and not epochs:
        total, own = run.keys.number(TOTAL, needed=False), run.root.get(EPOCHS)
        if extent is not None and total == total != own:
            message = f"total_epochs is {total:g} and the runner's max_epochs is {quoted(own)}"
            remedy = "set the length in runner, and delete total_epochs or make it the same"
            run.reject(TOTAL, message, remedy, blocks=False)
    return Runner(by_epoch, key, extent)


def _counts_epochs(run: OpenMMLabRun) -> bool | None:
    key = f"{RUNNER}.type"
    name = run.keys.read(key, f"'{EPOCH_RUNNER}' or '{ITER_RUNNER}'", as_text, needed=False)
    if name in (EPOCH_RUNNER, ITER_RUNNER):
        return bool(name == EPOCH_RUNNER)
    if not run.root.find(key):
        return not is_set(run, ITERS)
    if name is None:
        run.keys.blocking.append(key)
    elif (meant := nearest(name, (EPOCH_RUNNER, ITER_RUNNER))) and len(name) <= len(meant):
        run.reject(key, f"there is no runner {quoted(name)}", f"write '{meant}'", blocks=False)
        return meant == EPOCH_RUNNER
    else:
        run.obstacles.append(Remark(key, f"{shortened(name)} is not one of mmcv's own runners"))
    return None


def gpus_of(run: OpenMMLabRun) -> int:
    """The config that the trainer saves lists the devices that it ran on."""
    listed = run.root.find("gpu_ids")
    return run.options.gpus or (listed and len(listed.entries)) or 1


def read_batch(run: OpenMMLabRun) -> Term | None:
    """The batch over all GPUs."""
    gpus = gpus_of(run)
    key = next((key for key in BATCHES if run.root.find(key)), BATCHES[1])
    if run.root.find(BATCHES[2]) and key != BATCHES[2]:
        message = f"data has {short(key)}, and its train_dataloader has samples_per_gpu too"
        run.reject(BATCHES[2], message, "keep one of them", blocks=False)
    if given := run.options.batch_per_gpu(gpus):
        return Term("÷", given * gpus, "per batch", "--batch-size")
    if is_set(run, DATA) and not read_section(run, DATA):
        return None
    is_whole = run.root.find(f"{DATA}.train") and not run.document.may_inherit(key)
    per_gpu = run.keys.integer(key, _DEFAULT_BATCH if is_whole else None)
    if per_gpu is None:
        return None
    if per_gpu < 1:
        run.reject(key, f"{short(key)} is {per_gpu}", "set it to 1 or more")
        return None
    return Term("÷", per_gpu * gpus, "per batch", f"{short(key)} {per_gpu} × {count(gpus, 'GPU')}")


def read_epoch_length(run: OpenMMLabRun, batch: Term | None) -> int | None:
    """Sets the first terms of the run's arithmetic too."""
    is_loaded = run.history is not None and LOADED in run.history.flags
    dataset = Dataset() if is_loaded else read_dataset(run, f"{DATA}.train")
    run.samples_help = dataset.samples_help("Epoch [1][50/L]")
    if not (batch and run.options.samples):
        return None
    samples, size = run.options.samples * dataset.repeats, int(batch.value)
    check_length(samples // size)
    length = -(-samples // size)
    if is_loaded:
        run.terms = [Term("", length, "iterations", "an epoch, as logged")]
        return length
    padding = "rounded up" if samples % size else ""
    run.terms = [
        *dataset.terms(run.options.samples),
        batch,
        Term("=", length, "iterations", padding),
    ]
    # Two groups, each padded to whole batches, take at most one batch more than one group does.
    name = dataset_of(run.root)
    if name and name not in UNGROUPED_DATASETS and size > 1 and samples % size != 1:
        message = (
            f"an epoch may have {length + 1:,} iterations, since the sampler pads "
            "the wide images and the others to whole batches separately"
        )
        remedy = f"if the log shows that, pass --samples {length * size // dataset.repeats + 1}"
        run.doubts.append(Remark(f"{DATA}.train", message, remedy))
    return length
