"""What tools/train.py does with a config."""

from __future__ import annotations

import math
from typing import Any

from lrviz.config import Node, as_section, with_overrides
from lrviz.schedule import Curve, Epochs, Schedule
from lrviz.trainers.common import Milestones, Remark, Run, Term, Warmup
from lrviz.trainers.common.checkout import find_checkout
from lrviz.trainers.common.keys import Flaw, as_is, as_text
from lrviz.trainers.openpcdet import forks, loading, unused, versions
from lrviz.trainers.openpcdet.datasets import samples_help
from lrviz.trainers.openpcdet.recipes import (
    CosineStairs,
    OneCycle,
    Size,
    StepDecay,
    momentum_cycle,
)
from lrviz.trainers.openpcdet.vocabulary import BASE, ONE_CYCLE, OPTIMIZERS, SECTION, STEPPED, key
from lrviz.words import count

MERGED = "merge_all_iters_to_one_epoch"


class OpenPCDetRun(Run):
    def load(self) -> Node:
        own, overrides = self.document.root, self.options.set
        bare = loading.is_bare(own)
        if bare:
            own, overrides = as_section(SECTION, own, overrides), {}
        own = with_overrides(own, {k: v for k, v in overrides.items() if k.endswith(BASE)})
        self.merger = loading.Merger(self.document.source.path)
        root = with_overrides(self.merger.merge(None, own), overrides)
        self.documents += [base.document for base in self.merger.bases if base.document]
        lost = {base.key: base.written for base in self.merger.bases if not base.document}
        if written := lost.get(key(BASE)) or lost.get(BASE):
            self.partial = f"may be in the base that was not found, {written}"
        elif {"MODEL", "DATA_CONFIG"}.isdisjoint(map(str.upper, root.entries)):
            self.partial = "this excerpt does not have"
        return root

    def read(self) -> None:
        self.checkout = find_checkout(self.document.source.path, versions.is_checkout)
        self._choose_version()
        self.samples_help = samples_help(self.root.find("DATA_CONFIG"))
        self.optimizer = ""  # as meant, if it is one of upstream's
        self.read_by_fork: list[str] = []  # dead upstream, but this checkout names them again
        self.epoch_count: int | None = None
        self.size: Size | None = None
        self.pct_start = math.nan
        self.moms: list[float] | None = None
        self.momentum = 0.9
        self.formula: OneCycle | CosineStairs | StepDecay | None = None

        section = self.keys.read(SECTION, "a section of keys", _as_section)
        unused.find_strangers(self)
        if forks.is_out_of_reach(self) or section is None:
            return
        self._read_length()
        self._read_optimizer()
        if self.optimizer:
            self._read_recipe()
            unused.find_ignored(self)
        forks.find_doubts(self)

    def _choose_version(self) -> None:
        if self.options.trainer_version:
            self.revision = versions.version_named(self.options.trainer_version)
            self.version = self.revision.label
        elif self.checkout and (found := versions.version_of(self.checkout)):
            self.revision = found
            self.version = f"this checkout, {versions.describe(found)}"
        else:
            self.revision = versions.NEWEST
            self.version = f"{self.revision.label}, the newest known"

    def _read_length(self) -> None:
        self.keys.options = {
            key("BATCH_SIZE_PER_GPU"): "--batch-size",
            key("NUM_EPOCHS"): "--epochs",
        }
        options, gpus = self.options, self.options.gpus or 1
        batch = options.batch_size or self._read_batch(gpus)
        if batch and batch % gpus:
            message = f"--batch-size {batch} is the total, and does not divide among {gpus} GPUs"
            self.reject(key("BATCH_SIZE_PER_GPU"), message, f"use a multiple of {gpus}")
        epochs = self.epoch_count = options.epochs or self.keys.integer(key("NUM_EPOCHS"))
        done = self.resumed_at or 0
        if epochs is not None and epochs <= done:
            finished = f"the checkpoint has finished {count(done, 'epoch')} of {epochs}"
            cause = finished if done else f"NUM_EPOCHS is {epochs}"
            self.idle = Remark(key("NUM_EPOCHS"), cause, "raise NUM_EPOCHS or --epochs")
        if not (batch and epochs and epochs > 0 and options.samples):
            return
        length = -(-options.samples // batch)
        self.size = Size(Epochs(length), epochs, length * epochs)
        per_gpu = f"BATCH_SIZE_PER_GPU {batch // gpus} × {gpus} GPU" + "s" * (gpus > 1)
        self.terms = [
            Term("", options.samples, "samples", "--samples"),
            Term("÷", batch, "per batch", "--batch-size" if options.batch_size else per_gpu),
            Term("=", length, "iterations", "rounded up" if options.samples % batch else ""),
            Term("×", epochs, "epochs", "--epochs" if options.epochs else "NUM_EPOCHS"),
            Term("=", self.size.total, ""),
        ]
        if self.history and MERGED in self.history.flags:
            self._merge_epochs(-(-options.samples * epochs // batch), epochs)

    def _merge_epochs(self, batches: int, epochs: int) -> None:
        """The loader holds all epochs at once, and the scheduler takes that for one epoch."""
        self.size = Size(Epochs(max(1, batches // epochs)), epochs, batches * epochs)
        self.terms[2] = Term("=", self.size.epochs.length, "iterations", f"--{MERGED}")
        self.terms[-1] = Term("=", self.size.epochs.start_of(epochs), "")
        self.details.append(
            f"With --{MERGED} the schedule is sized for {self.size.total:,} iterations, "
            f"so the run gets through 1/{epochs} of it"
        )

    def _read_batch(self, gpus: int) -> int | None:
        per_gpu = self.keys.integer(key("BATCH_SIZE_PER_GPU"))
        if per_gpu is not None and per_gpu < 1:
            message = f"BATCH_SIZE_PER_GPU is {per_gpu}"
            self.reject(key("BATCH_SIZE_PER_GPU"), message, "set it to 1 or more")
            return None
        return per_gpu and per_gpu * gpus

    def _read_optimizer(self) -> None:
        names = self.root.value[SECTION].entries.keys()
        if self.partial and "OPTIMIZER" not in names and {"DIV_FACTOR", "PCT_START"} <= names:
            self.keys.read(key("OPTIMIZER"), "a name", as_text, needed=False)
            message = f"there is no OPTIMIZER here; this is the curve of {ONE_CYCLE}"
            self.doubts.append(Remark(key("OPTIMIZER"), message))
            self.optimizer = ONE_CYCLE
        elif written := self.keys.read(key("OPTIMIZER"), "an optimizer's name", as_text):
            spelled = written.strip().lower()
            if spelled in OPTIMIZERS and not forks.has_optimizer(self, written):
                self.optimizer = spelled
            else:
                forks.foreign_optimizer(self, written)
        elif written == "":
            self.reject(key("OPTIMIZER"), "OPTIMIZER is empty", f"write {ONE_CYCLE}")
        self.recipe = self.optimizer

    def _read_recipe(self) -> None:
        keys = self.keys
        self.rate_key, self.rate = key("LR"), keys.number(key("LR"))
        self.weight_decay = keys.number(key("WEIGHT_DECAY"), needed=False)
        if self.root.get(key("GRAD_NORM_CLIP")) != math.inf:
            keys.number(key("GRAD_NORM_CLIP"), needed=False, accepts_text=True)
        if self.revision.has_amp and keys.switch(key("USE_AMP"), False):
            keys.read(key("LOSS_SCALE_FP16"), "a number", as_is, 2.0**16)
        if self.optimizer in STEPPED:
            self._read_step_decay()
        else:
            self._read_cycle()

    def _read_cycle(self) -> None:
        keys = self.keys
        keys.read(key("DECAY_STEP_LIST"), "a list, even if empty", _as_iterable, needed=False)
        is_left_out = bool(self.partial) and not self.root.find(key("MOMS"))
        self.moms = keys.numbers(key("MOMS"), 2, needed=not is_left_out)
        self.highest_momentum = key("MOMS"), max(self.moms or [0])
        self._read_betas()
        share = self.pct_start = keys.number(key("PCT_START"))
        if share <= 0:
            remedy = "for next to no warm-up, use a small share such as 0.01"
            self.reject(key("PCT_START"), f"PCT_START is {share:g}", remedy, blocks=share < 0)
        elif self.size and share * self.size.total < 1:
            message = f"PCT_START of {self.size.total:,} iterations is less than one iteration"
            self.reject(key("PCT_START"), message, "raise it, or train longer", blocks=False)
        if self.optimizer == ONE_CYCLE:
            divisor = keys.number(key("DIV_FACTOR"))
            if divisor == 0:
                self.reject(key("DIV_FACTOR"), "LR is divided by a DIV_FACTOR of 0", "10 is usual")
            else:
                self.warmup = Warmup(key("PCT_START"), 0, key("DIV_FACTOR"), self.rate / divisor)
            self.formula = OneCycle(self.rate, divisor, share)
        else:
            length = keys.number(key("WARMUP_ITER"))
            # The warm-up of a resumed run began in its first launch.
            self.warmup = None if self.resumed_at else Warmup(key("WARMUP_ITER"), length)
            self.formula = CosineStairs(self.rate, length)

    def _read_betas(self) -> None:
        if self.revision.has_betas and self.root.find(key("BETAS")):
            betas = self.keys.numbers(key("BETAS"), 2, needed=False) or ()
            if not all(0 <= beta < 1 for beta in betas):
                remedy = "Adam takes values from 0 to just below 1"
                self.reject(key("BETAS"), "BETAS is out of range", remedy, blocks=False)

    def _read_step_decay(self) -> None:
        keys, epochs = self.keys, self.epoch_count
        if self.optimizer == "sgd":
            self.momentum = keys.number(key("MOMENTUM"))
            self.highest_momentum = key("MOMENTUM"), self.momentum
        for name, value in (("WEIGHT_DECAY", self.weight_decay), ("MOMENTUM", self.momentum)):
            if value < 0:
                self.reject(key(name), f"{name} is negative", "set it to 0 or more", blocks=False)
        if self.rate <= 0:
            self.reject(key("LR"), f"LR is {self.rate:g}", "set it above 0")
        keys.switch(key("LR_WARMUP"))
        steps = keys.numbers(key("DECAY_STEP_LIST")) or []
        size = self.size
        missed = [s for s in steps if (_is_past(s, size) if size else epochs and s >= epochs)]
        self.milestones = [
            Milestones(key("DECAY_STEP_LIST"), steps, missed, epochs or 0, key("NUM_EPOCHS"))
        ]
        decay = 1.0
        if len(missed) < len(steps):
            when = f"at the first milestone, in epoch {max(0, min(steps)):g}"
            decay = keys.number(key("LR_DECAY"), when=when)
        floor = keys.number(key("LR_CLIP")) / (self.rate or 1)
        self.formula = StepDecay(self.rate, steps, decay, floor)

    def build(self) -> Schedule | None:
        size, formula = self.size, self.formula
        if size is None or formula is None:
            return None
        start, momentum, unbroken = 0, self.momentum, size
        if self.is_resumed:
            done, length = self.resumed_at or 0, size.epochs.length
            logged = self.history.start if self.history else None
            start = logged or self.checkpoint()[1].epochs.start_of(done)
            skipped = start % length if self.revision.resumes_mid_epoch else 0
            size = size._replace(epochs=Epochs(length, done * length - start + skipped))
            if isinstance(formula, StepDecay):
                formula, momentum = self._restored(formula)
        self.formula = formula
        planned_stop = unbroken.epochs.start_of(size.epoch_count)
        self.planned = Curve.of(formula.phases(unbroken), 0, planned_stop)
        stop = size.epochs.start_of(size.epoch_count)
        lr = Curve.of(formula.phases(size), start, stop)
        beta = None
        if self.optimizer in STEPPED:
            source = "MOMENTUM" if self.optimizer == "sgd" else ""
            beta = Curve.constant(momentum, start, stop, source)
        elif self.moms:
            beta = Curve.of(momentum_cycle(self.moms, self.pct_start, size), start, stop)
        return Schedule(lr, beta, size.epochs, "momentum" if self.optimizer == "sgd" else "Adam β1")

    def _restored(self, formula: StepDecay) -> tuple[StepDecay, float]:
        """torch takes the optimizer's own settings, its rate and momentum, from the checkpoint."""
        first = self.first_launch
        if isinstance(first, OpenPCDetRun) and first.formula and first.schedule:
            saved = first.schedule.momentum
            return formula._replace(lr=first.formula.lr), saved.at(0) if saved else self.momentum
        return formula, self.momentum


def _is_past(milestone: float, size: Size) -> bool:
    per_epoch = size.total // size.epoch_count
    return milestone * per_epoch > size.epochs.start_of(size.epoch_count) - 1


def _as_section(value: Any) -> tuple[Any, Flaw | None]:
    return (value, None) if isinstance(value, dict) else (None, Flaw.TYPE)


def _as_iterable(value: Any) -> tuple[Any, Flaw | None]:
    """The trainer multiplies each item by a count, which text survives too."""
    iterable = isinstance(value, list | str | dict)
    works = iterable and all(isinstance(item, int | float | str | list) for item in value)
    return (value, None) if works else (None, Flaw.TYPE)
