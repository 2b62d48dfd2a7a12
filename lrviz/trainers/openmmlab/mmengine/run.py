"""What Runner.train does with a config."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from lrviz.config import Node, with_overrides
from lrviz.errors import LrvizError
from lrviz.schedule import Schedule
from lrviz.trainers.common import Milestones, Remark, Term, Warmup
from lrviz.trainers.common.keys import as_number
from lrviz.trainers.common.run import check_milestones
from lrviz.trainers.openmmlab.mmengine import building, surroundings
from lrviz.trainers.openmmlab.mmengine.entries import (
    LR,
    MOMENTUM,
    SECTION,
    Entry,
    entry_keys,
    read_entry,
)
from lrviz.trainers.openmmlab.mmengine.length import (
    BATCH,
    BATCHES,
    EPOCHS,
    ITERATIONS,
    LOADER,
    LOOP,
    SAMPLER,
    Loader,
    Loop,
    read_loop,
)
from lrviz.trainers.openmmlab.mmengine.stepping import (
    Walk,
)
from lrviz.trainers.openmmlab.optimizers import (
    Optimizer,
    check_decay_factors,
    read_groups,
    read_optimizer,
)
from lrviz.trainers.openmmlab.run import OpenMMLabRun
from lrviz.trainers.openmmlab.sections import (
    is_set,
    read_section,
    read_switch,
    surplus_keys,
    type_of,
)
from lrviz.words import number

WRAPPER, SCALING = "optim_wrapper", "auto_scale_lr"
OPTIMIZER = f"{WRAPPER}.optimizer"
TRAINING = (LOOP, LOADER, WRAPPER, SECTION)

_VERSION = "0.10.7"
_WRAPPER_ARGUMENTS = (
    "optimizer",
    "accumulative_counts",
    "clip_grad",
    "constructor",
    "paramwise_cfg",
)


class MMEngineRun(OpenMMLabRun):
    sections = (EPOCHS, ITERATIONS, BATCH, WRAPPER, SECTION)

    def load(self) -> Node:
        root = super().load()
        if not self.options.epochs:
            return root
        if root.get(f"{LOOP}.max_iters") and not root.get(EPOCHS):
            raise LrvizError(
                "--epochs does not apply: this run counts iterations",
                f"pass --set {LOOP}.max_iters=N",
            )
        return with_overrides(root, {EPOCHS: self.options.epochs})

    @cached_property
    def before(self) -> Mapping[str, Any]:
        # A log's epoch length comes in through that key, which the user never wrote.
        names = {BATCHES: "iterations an epoch"} if self.history else {}
        return {names.get(key, key): value for key, value in super().before.items()}

    def read(self) -> None:
        named = (self.options.trainer_version or _VERSION).lstrip("v")
        self.version = _VERSION if named == _VERSION else f"{named}, taken to act as {_VERSION}"
        self.keys.options = {BATCH: "--batch-size", EPOCHS: "--epochs"}
        self.loop, self.optimizer = Loop(), Optimizer()
        self.length: int | None = None  # of an epoch
        self.entries: list[Entry] = []
        self.scale = 1.0  # of auto_scale_lr
        self.is_stepped = True  # whether any hook steps the schedulers
        self.is_endless = False
        self.breakdown: building.Crash | None = None
        self.walks: dict[str, Walk] = {}  # by CSV column: the schedulers that are in force
        self.groups: dict[str, float] = {}

        if self.document.may_inherit(SECTION) and not self.root.find(SECTION):
            self.needs_missing_base(SECTION)
        if not any(is_set(self, key) for key in TRAINING):
            self.needs_samples = False
            remedy = "it takes train_cfg, train_dataloader and optim_wrapper"
            bare = Remark(LOOP, "the config has no training part", remedy)
            self.obstacles = self.obstacles or [bare]
            return
        self.loop, loader = read_loop(self), Loader(self)
        self._read_optimizer()
        self._read_scaling(loader)
        self._read_entries()
        surroundings.read(self)
        self.needs_samples = self.loop.by_epoch or any(e.converted for e in self.entries)
        self.is_endless = self.loop.by_epoch and loader.sampler == "InfiniteSampler"
        if self.is_endless:
            self.keys.blocking.append(SAMPLER)
        if self.needs_samples:
            self.length = loader.length()
        self._note_length()
        for entry in self.entries:
            self._note_entry(entry)
        self.doubt_missing_bases(f"{LOADER}.dataset.type" if self.needs_samples else "")

    def _read_optimizer(self) -> None:
        wrapper = self.root.find(WRAPPER)
        names = wrapper.entries if wrapper else {}
        lacks_optimizer = "optimizer" not in names and not self.document.missing
        self.has_several_optimizers = "constructor" in names and lacks_optimizer
        if self.has_several_optimizers:
            message = "the constructor builds several optimizers, and lrviz follows only one"
            self.obstacles.append(Remark(f"{WRAPPER}.constructor", message))
            return
        for key in (WRAPPER, OPTIMIZER):
            if (self.root.find(key) or not self.partial) and not read_section(self, key):
                return
        self.optimizer = read_optimizer(self, OPTIMIZER)
        if "constructor" not in names:  # which may take out keys of its own
            self.surplus += self.optimizer.surplus
        extra = {"": (), "OptimWrapper": (), "AmpOptimWrapper": ("loss_scale", "dtype", "use_fsdp")}
        if wrapper and type_of(wrapper) in extra and "constructor" not in names:
            accepted = (*_WRAPPER_ARGUMENTS, *extra[type_of(wrapper)])
            self.surplus += surplus_keys(WRAPPER, wrapper, accepted)
        paramwise, constructor = f"{WRAPPER}.paramwise_cfg", f"{WRAPPER}.constructor"
        self.groups = read_groups(self, paramwise, constructor, takes_lr=True)
        if "constructor" not in names:
            check_decay_factors(self, paramwise, OPTIMIZER)
        key = f"{WRAPPER}.accumulative_counts"
        counts = as_number(self.root.get(key, 1))
        if counts is not None and counts <= 0:
            self.reject(key, f"accumulative_counts is {counts:g}", "1 turns it off", blocks=False)
        elif counts != 1:
            self.details.append(
                "Schedulers advance on every batch, whatever accumulative_counts is."
            )

    def _read_scaling(self, loader: Loader) -> None:
        if not read_section(self, SCALING, required=False):
            return
        if not read_switch(self, f"{SCALING}.enable", False):
            return
        per_gpu = loader.per_gpu(required=True)
        self.scale = self.read_scale(per_gpu and per_gpu * loader.gpus)

    def _read_entries(self) -> None:
        keys = [] if self.has_several_optimizers else entry_keys(self)
        self.positions = [type_of(self.root.find(key)) for key in keys]
        read = (read_entry(self, position, key) for position, key in enumerate(keys))
        self.entries = [entry for entry in read if entry]
        kinds = dict.fromkeys(entry.title for entry in self.entries if entry.target == LR)
        self.recipe = " + ".join(kinds) or "constant rate"
        cycles = [entry for entry in self.entries if entry.kind == "OneCycle"]
        if any(cycle.arguments != cycles[0].arguments for cycle in cycles):
            message = f"two {cycles[0].title} overwrite each other's settings in the optimizer"
            self.obstacles.append(Remark(cycles[1].key, message))
        elif cycles and cycles[0].begin <= 0:
            self.rate_key, self.rate = f"{cycles[0].key}.eta_max", cycles[0].arguments["eta_max"]

    def _note_length(self) -> None:
        extent = self.loop.extent
        if extent and not self.loop.by_epoch:
            if self.length:
                self.details.append(f"An epoch, for convert_to_iter_based: {self.arithmetic}")
            self.terms = [Term("", extent, "iterations", "max_iters")]
            if self.resumed_at and not self.history:
                raise LrvizError(
                    "--resume-epoch does not apply: this run counts iterations",
                    "a resumed run goes on along its first launch's curve, so plot that config",
                )
        elif extent and self.length:
            source = "--epochs" if self.options.epochs else "max_epochs"
            self.terms += [Term("×", extent, "epochs", source), Term("=", extent * self.length, "")]

    @property
    def ends(self) -> dict[str, int]:
        """A scheduler's default `end` in each unit, where that is known."""
        extent = self.loop.extent
        if not self.loop.by_epoch:
            return {"epoch": 1, **({"iteration": extent} if extent else {})}
        total = {"iteration": extent * self.length} if extent and self.length else {}
        return {"epoch": extent, **total} if extent else {}

    def end_of(self, entry: Entry) -> float | None:
        return self.ends.get(entry.unit) if entry.end is None else entry.end

    def horizon(self, entry: Entry) -> float | None:
        """Where the run ends, in the entry's unit. None if unknown, or if it never advances."""
        if self.loop.by_epoch or not entry.by_epoch:
            return self.ends.get(entry.unit)
        if entry.converted and self.loop.extent and self.length:
            return self.loop.extent / self.length
        return None

    def _note_entry(self, entry: Entry) -> None:
        end, horizon, key = self.end_of(entry), self.horizon(entry), entry.key
        if entry.target == MOMENTUM and self.optimizer.lacks_momentum:
            message = f"{self.optimizer.name} has no momentum for {entry.title} to set"
            self.reject(f"{key}.type", message, "delete this scheduler", blocks=False)
        if end is None:
            return
        if end <= entry.begin:
            message = f"begin, {number(entry.begin)}, is not before the default end, {number(end)}"
            self.reject(f"{key}.end", message, f"both count {entry.unit}s: check by_epoch")
        elif self.length and len(set(entry.span(end, self.length))) == 1:
            self.reject(f"{key}.end", "begin and end fall on one iteration", "move them apart")
        if entry.kind == "MultiStep" and horizon:
            steps = entry.arguments["milestones"]
            check_milestones(steps)
            missed = [step for step in steps if step >= horizon]
            if missed and not entry.begin:
                whole = [step if step % 1 else int(step) for step in steps]
                facts = (whole, missed, horizon, self.loop.key)
                self.milestones.append(Milestones(f"{key}.milestones", *facts, unit=entry.unit))
        if entry.is_warmup and not (entry.by_epoch or self.warmup or self.is_resumed):
            # A ramp that is sized to the whole run is no oversight.
            self.warmup = Warmup(f"{key}.end", end) if entry.end is not None else None

    def build(self) -> Schedule | None:
        return building.build(self) if "iteration" in self.ends else None
