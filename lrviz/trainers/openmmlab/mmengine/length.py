"""How long a run is: `train_cfg` and `train_dataloader`, as Runner builds them."""

from __future__ import annotations

from typing import NamedTuple

from lrviz import limits
from lrviz.config import Node
from lrviz.trainers.common import Remark, Term, nearest
from lrviz.trainers.common.keys import as_text
from lrviz.trainers.openmmlab.datasets import read_dataset
from lrviz.trainers.openmmlab.run import OpenMMLabRun
from lrviz.trainers.openmmlab.sections import (
    is_set,
    read_section,
    read_switch,
    surplus_keys,
    type_of,
)
from lrviz.words import count, number, quoted

LOOP, LOADER = "train_cfg", "train_dataloader"
EPOCHS, ITERATIONS = f"{LOOP}.max_epochs", f"{LOOP}.max_iters"
BATCH, SAMPLER = f"{LOADER}.batch_size", f"{LOADER}.sampler"
BATCHES = f"{LOADER}.num_batch_per_epoch"

_LOOPS = {"EpochBasedTrainLoop": True, "IterBasedTrainLoop": False}
_LOOP_ARGUMENTS = ("by_epoch", "val_begin", "val_interval", "dynamic_intervals")
_LOADER_ARGUMENTS = """
    dataset batch_size shuffle sampler batch_sampler num_workers collate_fn pin_memory drop_last
    timeout worker_init_fn multiprocessing_context generator prefetch_factor persistent_workers
    pin_memory_device in_order num_batch_per_epoch disable_subprocess_warning
"""


class Loop(NamedTuple):
    by_epoch: bool = True
    extent: int | None = None  # in epochs or in iterations

    @property
    def key(self) -> str:
        return EPOCHS if self.by_epoch else ITERATIONS


def read_loop(run: OpenMMLabRun) -> Loop:
    if run.partial and not run.root.find(LOOP):
        return Loop(True, run.keys.integer(EPOCHS))
    section = read_section(run, LOOP)
    by_epoch = _counts_epochs(run, section) if section else None
    if by_epoch is None:
        return Loop()
    key = Loop(by_epoch).key
    name = key.partition(".")[2]
    if section and type_of(section) in ("", *_LOOPS):
        callee = next(loop for loop, counts_epochs in _LOOPS.items() if counts_epochs == by_epoch)
        surplus = surplus_keys(LOOP, section, (name, *_LOOP_ARGUMENTS))
        run.surplus += (each._replace(callee=callee) for each in surplus)
    extent = run.keys.number(key)
    if extent != extent:
        return Loop(by_epoch)
    if extent % 1:
        run.reject(key, f"{name} is {number(extent)}, not a whole number", "round it")
        return Loop(by_epoch)
    done = run.resumed_at or 0 if by_epoch else 0
    if extent <= done:
        cause = f"the checkpoint has finished {done} epochs of" if done else f"{name} is"
        run.idle = Remark(key, f"{cause} {number(extent)}", f"raise {name}")
        return Loop(by_epoch)
    return Loop(by_epoch, int(extent))


def _counts_epochs(run: OpenMMLabRun, section: Node) -> bool | None:
    names, looks_so = section.entries, "max_iters" not in section.entries
    if "type" not in names:
        if "by_epoch" in names:
            return read_switch(run, f"{LOOP}.by_epoch", True)
        if looks_so and not run.partial:  # Runner takes an absent by_epoch for False
            remedy = "add by_epoch=True"
            run.reject(LOOP, "train_cfg has neither type nor by_epoch", remedy, blocks=False)
        return looks_so
    if "by_epoch" in names:
        remedy = "keep one; if the other is inherited, add _delete_=True to train_cfg"
        run.reject(f"{LOOP}.by_epoch", "train_cfg has both type and by_epoch", remedy, blocks=False)
    if run.keys.read(f"{LOOP}.type", "a loop's name", as_text) is None:
        return None
    name = type_of(section)
    if name in _LOOPS:
        return _LOOPS[name]
    meant = nearest(name, _LOOPS) or name.replace("Runner", "TrainLoop")
    is_slip = meant in _LOOPS and len(name) <= len(meant) + 1
    if is_slip and not is_set(run, "custom_imports"):
        run.reject(f"{LOOP}.type", f"there is no loop {quoted(name)}", f"did you mean {meant}?")
    else:
        message = f"{quoted(name)} is not one of MMEngine's loops, and is taken to step as they do"
        run.doubts.append(Remark(f"{LOOP}.type", message))
    return looks_so


class Loader:
    """Reads what the run depends on, when it is asked for."""

    def __init__(self, run: OpenMMLabRun):
        self.run, self.gpus = run, run.options.gpus or 1
        self.section = read_section(run, LOADER, required=not run.partial, needed=False)
        self.dataset = read_dataset(run, f"{LOADER}.dataset")
        self.sampler = type_of(run.root.find(SAMPLER))
        self.batch_sampler = run.root.find(f"{LOADER}.batch_sampler")
        if not is_set(run, f"{LOADER}.batch_sampler"):
            self.batch_sampler = None
        if self.section:
            self._check(self.section)

    def _check(self, section: Node) -> None:
        run = self.run
        run.surplus += surplus_keys(LOADER, section, _LOADER_ARGUMENTS.split())
        for key in (f"{LOADER}.dataset", *[SAMPLER] * bool(self.batch_sampler)):
            if not (run.partial or run.root.find(key)):
                read_section(run, key, needed=False)
        if section.get("drop_last") is True and self.batch_sampler:
            message, remedy = (
                "drop_last is set beside a batch_sampler",
                "move it into batch_sampler",
            )
            run.reject(f"{LOADER}.drop_last", message, remedy, blocks=False)
        if section.get("shuffle") is True and is_set(run, SAMPLER):
            message, remedy = "shuffle is set beside a sampler", "move it into sampler"
            run.reject(f"{LOADER}.shuffle", message, remedy, blocks=False)

    def per_gpu(self, key: str = BATCH, *, required: bool = False) -> int | None:
        run = self.run
        if given := run.options.batch_per_gpu(self.gpus):
            return given
        if self.section is None and (run.root.find(LOADER) or not run.partial):
            # A config that was only half converted from mmcv 1.x still shows what it means.
            meant = None if run.root.find(LOADER) else run.root.get("data.samples_per_gpu")
            if type(meant) is int and 0 < meant <= limits.ITERATIONS:
                return meant
            run.keys.blocking.append(LOADER)
            return None
        has_default = not (required or run.partial or self.batch_sampler)
        size = run.keys.integer(key, 1 if has_default else None)
        if size is not None and size < 1:
            run.reject(key, f"batch_size is {size}", "set it to 1 or more")
            return None
        return size

    def length(self) -> int | None:
        """The iterations of an epoch. Notes their arithmetic."""
        run, samples = self.run, self.run.options.samples
        # With an InfiniteSampler, or none, every GPU has the whole dataset's length.
        lacks_sampler = self.section and not (is_set(run, SAMPLER) or run.partial)
        is_shared = not lacks_sampler and self.sampler != "InfiniteSampler"
        if is_set(run, BATCHES):
            run.needs_samples = False
            run.keys.used.append(BATCH)
            length = (run.keys.integer(BATCHES) or 0) * (
                1 if is_shared or run.history else self.gpus
            )
            source = "the log" if run.history else "num_batch_per_epoch"
            run.terms = [Term("", length, "iterations", source)]
        else:
            run.samples_help = self.dataset.samples_help("Epoch(train) [1][50/L]")
            own = f"{LOADER}.batch_sampler.batch_size"
            per_gpu, drops = self.per_gpu(own if is_set(run, own) else BATCH), self._drops_last()
            self._doubt_samplers()
            if not (per_gpu and samples):
                return None
            length = self._divide(samples, per_gpu, self.gpus if is_shared else 1, drops)
        if length < 1 and not run.keys.blocking:
            key = BATCHES if is_set(run, BATCHES) else BATCH
            run.idle = Remark(key, "an epoch has no whole batch", "check it against --samples")
        return max(0, length) or None

    def _divide(self, samples: int, per_gpu: int, gpus: int, drops: bool) -> int:
        total = samples * self.dataset.repeats
        share = -(-total // gpus)
        length = share // per_gpu if drops else -(-share // per_gpu)
        source = f"batch_size {per_gpu} × {count(gpus, 'GPU')}"
        if self.run.options.batch_size and gpus == self.gpus:
            source = "--batch-size"
        rounding = "rounded down: drop_last" if length * per_gpu * gpus < total else "rounded up"
        self.run.terms = [
            *self.dataset.terms(samples),
            Term("÷", per_gpu * gpus, "per batch", source),
            Term("=", length, "iterations", rounding if total % (per_gpu * gpus) else ""),
        ]
        return length

    def _drops_last(self) -> bool:
        keys = [f"{LOADER}.drop_last", f"{LOADER}.batch_sampler.drop_last"]
        return any(read_switch(self.run, key, False) for key in keys)

    def _doubt_samplers(self) -> None:
        known = ("DefaultSampler", "InfiniteSampler", "AspectRatioBatchSampler", "BatchSampler")
        for key in (SAMPLER, f"{LOADER}.batch_sampler"):
            if is_set(self.run, key) and (name := type_of(self.run.root.find(key))) not in known:
                message = f"{name or 'the sampler'} is taken to yield each sample once an epoch"
                remedy = "if it does not, pass the number that it yields as --samples"
                self.run.doubts.append(Remark(key, message, remedy))
