"""What a config says of its schedule, as values, and the keys that it says it with."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lrviz.trainers.common import Plan
from lrviz.trainers.openmmlab.code.training import Family, ScriptKeys
from lrviz.trainers.openmmlab.config.optimizers import Groups, OptimizerSection
from lrviz.trainers.openmmlab.config.watched import MMENGINE_KEYS

LOOP, LOADER = "train_cfg", "train_dataloader"
WRAPPER, SCHEDULERS, SCALING = "optim_wrapper", "param_scheduler", "auto_scale_lr"
EPOCHS, ITERATIONS = f"{LOOP}.max_epochs", f"{LOOP}.max_iters"
BATCH, OPTIMIZER = f"{LOADER}.batch_size", f"{WRAPPER}.optimizer"
RATE = f"{OPTIMIZER}.lr"
GROUPS_KEY, CONSTRUCTOR = f"{WRAPPER}.paramwise_cfg", f"{WRAPPER}.constructor"
SCRIPT_KEYS = ScriptKeys(Family.MMENGINE, MMENGINE_KEYS, BATCH, EPOCHS)
YOLOV5, PPYOLOE = "YOLOv5ParamSchedulerHook", "PPYOLOEParamSchedulerHook"

LR, MOMENTUM, WEIGHT_DECAY = "lr", "momentum", "weight_decay"  # what a scheduler edits


class TrainLoop(NamedTuple):
    by_epoch: bool = True
    extent: int | None = None  # in epochs or in iterations
    per_epoch: int | None = None  # the loader's length

    @property
    def key(self) -> str:
        return EPOCHS if self.by_epoch else ITERATIONS

    @property
    def epochs(self) -> int | None:
        """An iteration loop is one long epoch."""
        return self.extent if self.by_epoch else 1

    @property
    def iterations(self) -> int | None:
        if not self.by_epoch:
            return self.extent
        return self.extent * self.per_epoch if self.extent and self.per_epoch else None


class SchedulerEntry(NamedTuple):
    """One scheduler. Its numbers count epochs if `by_epoch`, be it converted or not."""

    position: int
    key: str
    title: str
    kind: str
    target: str
    by_epoch: bool
    converted: bool
    begin: float
    end: float | None  # None if it is the run's, and that is not known
    horizon: float | None  # where the run ends; None if not known, or if it never advances
    arguments: Mapping[str, Any]

    @property
    def unit(self) -> str:
        return "epoch" if self.by_epoch else "iteration"

    @property
    def ticks_by_epoch(self) -> bool:
        return self.by_epoch and not self.converted

    @property
    def reach(self) -> float:
        """How far past `begin` it takes its last step, which may follow the run's last batch."""
        last = (self.end or math.inf) - (0 if self.converted else 1)
        return min(last, self.horizon or math.inf) - self.begin

    @property
    def ends_early(self) -> bool:
        """Whether a third or more of the run comes after its `end`."""
        return bool(self.end and self.horizon and self.end <= self.horizon * 2 / 3)

    @property
    def is_warmup(self) -> bool:
        if self.target != LR or self.begin > 0:
            return False
        if self.kind == "Linear":
            return bool(self.arguments["start_factor"] < self.arguments["end_factor"])
        return self.kind == "QuadraticWarmup" or self.arguments.get("factor", 1) < 1


class YoloHook(NamedTuple):
    """One of MMYOLO's hooks, which set the rate by a formula of their own."""

    key: str
    name: str  # YOLOV5 or PPYOLOE
    is_cosine: bool
    has_biases: bool  # the optimizer's third group is known to hold the biases
    epochs: float  # of the decay, which does not follow the loop's
    floor: float  # the share of the rate at which the decay ends
    warmup_epochs: float
    shortest_warmup: float  # in iterations
    start_factor: float = 0.0
    warmup_bias_lr: float = 0.0
    warmup_momentum: float = 0.0

    def warmup(self, length: int) -> int:
        """Count the warm-up's iterations, given those of an epoch."""
        return max(round(self.warmup_epochs * length), int(self.shortest_warmup))


class Settings(NamedTuple):
    loop: TrainLoop = TrainLoop()
    optimizer: OptimizerSection | None = None  # a part of a config may lack it
    groups: Groups = Groups()
    scale: float = 1.0  # of auto_scale_lr
    entries: Sequence[SchedulerEntry] = ()
    classes: Sequence[str] = ()  # of all schedulers, those that edit something else too
    is_stepped: bool = True  # whether any hook steps the schedulers
    weight_decay: float | None = None  # at the start
    moves_decay: bool = False  # only then is it drawn
    restored: Restored | None = None
    hook: YoloHook | None = None
    overridden: Sequence[SchedulerEntry] = ()  # the schedulers that have no effect beside the hook

    @property
    def origin(self) -> Settings:
        """Those of the launch that began at iteration 0, whose optimizer lives on."""
        restored = self.restored
        return restored.first.origin if restored and restored.has_optimizer else self

    def of(self, target: str) -> list[SchedulerEntry]:
        return [entry for entry in self.entries if entry.target == target]


class Restored(NamedTuple):
    """A checkpoint: the settings that led to it, and how far they had got."""

    first: Settings
    epochs: int
    iteration: int
    has_optimizer: bool = True
    values: Sequence[tuple[str, float, float]] = ()  # read from it: target, at the start, now


def settings_of(plan: Plan[Settings]) -> Settings:
    return plan.reading.settings or Settings()
