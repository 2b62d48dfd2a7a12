"""What `yolo train` does with a `cfg=` file or a run's args.yaml."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from lrviz import limits
from lrviz.config import Node
from lrviz.schedule import Epochs, Schedule
from lrviz.trainers.common import Options, Remark, Run, Term, Warmup
from lrviz.trainers.common.keys import as_number, as_text
from lrviz.trainers.ultralytics import auto, choice, names, releases, unused, values
from lrviz.trainers.ultralytics.dataset import Classes, classes_of
from lrviz.trainers.ultralytics.recipe import (
    CLIFF,
    LONG_RATE,
    Recipe,
    Settings,
    auto_optimizer,
    short_rate,
)
from lrviz.trainers.ultralytics.vocabulary import (
    ADAMS,
    DEFAULTS,
    OPTIMIZERS,
    is_complete,
    refuse_other_files,
)
from lrviz.words import count, number

_SAMPLES_HELP = (
    "pass --samples N, the training images; the trainer prints 'train: Scanning … N/N' as it starts"
)


class UltralyticsRun(Run):
    def load(self) -> Node:
        refuse_other_files(self.document.source.name, self.document.root.entries.keys())
        self.choice = choice.choose(self.document, self.options.trainer_version)
        self.release = self.choice.possible.last
        self.version = self.choice.label
        return super().load()

    @property
    def is_record(self) -> bool:
        """Whether the trainer wrote the file, into a run's folder."""
        names, is_args = self.root.entries, self.document.source.name.endswith("args.yaml")
        return "save_dir" in names or (is_args and is_complete(names))

    @property
    def may_be_fork(self) -> bool:
        # A record of a run and the trainer's own defaults have to keep every key too.
        is_defaults = self.document.source.real_path.endswith(choice.DEFAULT_FILES)
        return bool(self.fork_keys) or self.is_record or is_defaults

    def first_options(self) -> Options:
        before = {"batch-size" if k == "batch" else k: v for k, v in self.options.before.items()}
        return replace(self.options, before=before).first_launch()

    def read(self) -> None:
        self.samples_help = _SAMPLES_HELP
        self.batch = self.images = self.length = 0  # while unknown
        self.is_long: bool | None = None  # the side of auto's cliff
        self.classes: Classes | None = None
        self.formula: Recipe | None = None
        self.refused: list[Remark] = []  # keys that the release does not have
        self.foreign: list[str] = []  # the same, where other code seems to read the file

        names.find_refused_keys(self)
        self.written = self.settings = self._read_settings()
        self.read_size()
        values.check_the_rest(self)
        first = self.first_launch if self.before else None
        self.earlier = first if isinstance(first, UltralyticsRun) else None
        if self.earlier and self.earlier.settings:
            self.settings = self.earlier.settings
            if self.release < releases.RESUME_TAKES_BATCH:
                self.batch = self.earlier.batch
        if self.settings:
            self._read_length(self.settings)
            self._read_optimizer(self.settings)
            self._read_unknowns()
        unused.find_ignored(self)

    def _read_settings(self) -> Settings | None:
        self.optimizer = self._read_optimizer_name()
        unread = ("lr0", "momentum", "warmup_bias_lr") if self.optimizer == "auto" else ()
        found: dict[str, Any] = {"optimizer": self.optimizer or None, "epochs": self._read_epochs()}
        for key in Settings._fields:
            if key not in found:
                found[key] = values.read(self, key, needed=key not in unread)
        return None if None in found.values() else Settings(**found)

    def _read_optimizer_name(self) -> str:
        default = DEFAULTS["optimizer"] if self.release >= releases.AUTO else "SGD"
        written = self.keys.read("optimizer", "an optimizer's name", as_text, default)
        if written is None:
            return ""
        name = next((name for name in OPTIMIZERS if name.lower() == written.lower()), "")
        names.check_optimizer(self, written, name)
        return name

    def _read_epochs(self) -> int | None:
        if self.options.epochs:
            return self.options.epochs
        written = self.root.get("epochs", 1)
        is_none = written == 0 or (written is None and self.release < releases.EMPTY_REFUSED)
        if is_none and releases.during(self.release, releases.NO_EPOCHS_MEANS_DEFAULT):
            return int(DEFAULTS["epochs"])
        epochs: int | None = values.read(self, "epochs")
        return epochs

    def read_size(self) -> None:
        self.fraction = values.read_fraction(self)
        self.gpus = self.options.gpus or _devices(self.root.get("device"))
        share = as_number(self.root.get("batch"))
        is_whole = isinstance(self.root.get("batch"), int)
        may_be_share = is_whole or self.release >= releases.BATCH_MAY_BE_SHARE
        if self.options.batch_size:
            self.batch = self.options.batch_size
        elif share is not None and share < 1 and may_be_share:
            self.keys.number("batch")
            message = f"batch is {number(share)}, so the trainer picks one to fill the GPU's memory"
            remedy = "pass --batch-size with the one that it prints after 'AutoBatch'"
            self.obstacles.append(Remark("batch", message, remedy))
        else:
            self.batch = max(0, self.keys.integer("batch", DEFAULTS["batch"]) or 0)
        if 0 < self.batch < self.gpus:
            message = (
                f"a batch of {self.batch} is the total, which leaves none for {self.gpus} GPUs"
            )
            self.reject("batch", message, f"use a multiple of {self.gpus}")
            self.batch = 0

    def _source(self, key: str, option: str) -> str:
        if getattr(self.options, option.replace("-", "_")):
            return f"--{option}"
        return key if self.root.find(key) else "the default"

    def _read_length(self, settings: Settings) -> None:
        samples, gpus, epochs = self.options.samples, self.gpus, settings.epochs
        if (self.resumed_at or 0) >= epochs:
            message = f"the checkpoint's run of {count(epochs, 'epoch')} is finished"
            self.reject("epochs", message, "to train on, start anew with its weights as the model")
        if not (samples and self.batch):
            return
        share = self.fraction
        self.images = min(samples, int(share)) if share > 1 else max(1, round(samples * share))
        shard, each = -(-self.images // gpus), self.batch // gpus
        drops_last = self.root.get("compile") not in (None, False, "None")
        self.length = max(1, shard // each) if drops_last else -(-shard // each)

        batch_source = self._source("batch", "batch-size")
        if gpus > 1:
            batch_source += f" {self.batch}, as {each} on each of {gpus} GPUs"
        images_source = "--samples" if share == 1 else f"fraction {share:g} of {samples:,}"
        rounding = "rounded down by compile" if drops_last else "rounded up"
        restored = self.written and self.written.epochs != epochs
        epochs_source = "the checkpoint" if restored else self._source("epochs", "epochs")
        self.terms = [
            Term("", self.images, "samples", images_source),
            Term("÷", each * gpus, "per batch", batch_source),
            Term("=", self.length, "iterations", rounding if self.images % (each * gpus) else ""),
            Term("×", epochs, "epochs", epochs_source),
            Term("=", self.length * epochs, ""),
        ]

    def _read_optimizer(self, settings: Settings) -> None:
        self.optimizer, self.rate_key = settings.optimizer, "lr0"
        if settings.optimizer == "auto":
            self.resolve_auto(settings)
        else:
            self.rate = settings.lr0
            self._check_momentum(settings.momentum)
        picked = self.optimizer != settings.optimizer
        decay = "cosine" if settings.cos_lr else "linear"
        self.recipe = f"{self.optimizer}{' by auto' * picked}, {decay} decay"
        if not self.length:
            return
        warmup = settings.warmup(self.release, self.length)
        self.warmup = Warmup("warmup_epochs", warmup) if warmup and not self.resumed_at else None
        if min(warmup // self.length, settings.epochs) > limits.MILESTONES:
            message = f"the warm-up is longer than the limit of {limits.MILESTONES:,} epochs"
            self.obstacles.append(Remark("warmup_epochs", message, "it counts epochs, not steps"))
        self.formula = Recipe(
            self.release, settings, self.optimizer, self.rate, Epochs(self.length)
        )

    def resolve_auto(self, settings: Settings) -> None:
        self.rate_key, self.classes = "optimizer", classes_of(self)
        if not self.classes:
            self.samples_help += "; for optimizer: auto, add --classes N"
        if not self.images:
            return
        self.is_long = settings.steps(self.images, self.batch) > CLIFF
        if self.earlier and self.earlier.is_long not in (None, self.is_long):
            self.is_long = self.earlier.is_long
            self._check_switch()
        self.optimizer = auto_optimizer(self.release, bool(self.is_long))
        if self.is_long:
            self.rate = LONG_RATE
        elif self.classes:
            self.rate = short_rate(self.classes.number)
        else:
            message = f"auto picks {self.optimizer} here, at a rate that the class count decides"
            remedy = "pass --classes N, or put the data file where `data` points"
            self.obstacles.append(Remark("data", message, remedy))
        self.details += auto.explanation(self, settings)

    def _check_switch(self) -> None:
        switches = auto_optimizer(self.release, True) != auto_optimizer(self.release, False)
        if switches and self.release < releases.RESUME_KEEPS_CHOICE:
            message = (
                f"the new size takes the run across auto's {CLIFF:,} steps, "
                "to an optimizer that the checkpoint does not fit"
            )
            self.reject("optimizer", message, "resume with the first launch's batch", blocks=False)

    def _check_momentum(self, momentum: float) -> None:
        is_checked = self.release < releases.ANY_MOMENTUM
        if momentum == 0 and self.optimizer == "SGD" and is_checked:
            message = "momentum is 0, and this release's SGD needs some"
            self.reject("momentum", message, "use a small value such as 0.01", blocks=False)
        # Unchecked, it makes three of the Adams divide by zero, and the other two give NaN.
        elif momentum == 1 and self.optimizer in (ADAMS if is_checked else ADAMS[:3]):
            message = f"momentum is β1 of {self.optimizer}, and must be below 1"
            self.reject("momentum", message, "0.9 is usual", blocks=False)

    def _read_unknowns(self) -> None:
        """What is decided only while the run trains, or by a file that lrviz does not read."""
        if hours := as_number(self.root.get("time")):
            message = f"time is set, so the epochs are refitted to {hours:g} h as the run goes"
            remedy = "for an estimate, pass --epochs with the number that you expect"
            (self.doubts if self.options.epochs else self.obstacles).append(
                Remark("time", message, remedy)
            )
        resume = self.root.get("resume")
        if resume and not (values.is_empty(resume) or self.is_record or self.resumed_at):
            message = "resume is set, so the checkpoint's settings replace those of this file"
            remedy = "pass --resume-epoch, and --before for what the first launch had instead"
            self.doubts.append(Remark("resume", message, remedy))
        possible = self.choice.possible
        if self.formula and possible.first < possible.last:
            others = choice.disagreement(self.formula, possible, bool(self.is_long))
            if others:
                remedy = "pass --trainer-version with what `yolo version` prints"
                self.doubts.append(Remark("", f"releases {others}", remedy))

    def build(self) -> Schedule | None:
        if self.formula is None or not self.resumed_at:
            return self.formula and self.formula.schedule()
        _, saved = self.checkpoint()
        start = saved.epochs.start_of(self.resumed_at)
        epochs = Epochs(self.length, self.resumed_at * self.length - start)
        return self.formula._replace(epochs=epochs).schedule(start, saved)


def _devices(device: Any) -> int:
    """`0,1`, `[0, 1]` and `cuda:0,1` are two; `cpu` and an empty value are one."""
    return max(1, len(re.findall(r"\d+", str(device)))) if isinstance(device, str | list) else 1
