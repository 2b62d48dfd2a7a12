"""What a config says of its schedule, as values, and the keys that it says it with."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lrviz.trainers.common import Plan
from lrviz.trainers.openmmlab.code.training import Family, ScriptKeys
from lrviz.trainers.openmmlab.config.optimizers import Groups, OptimizerSection
from lrviz.trainers.openmmlab.config.watched import MMENGINE_KEYS

LOOP = "train_cfg"
LOADER = "train_dataloader"
WRAPPER = "optim_wrapper"
SCHEDULERS = "param_scheduler"
SCALING = "auto_scale_lr"
EPOCHS = f"{LOOP}.max_epochs"
ITERATIONS = f"{LOOP}.max_iters"
BATCH = f"{LOADER}.batch_size"
OPTIMIZER = f"{WRAPPER}.optimizer"
RATE = f"{OPTIMIZER}.lr"
GROUPS_KEY = f"{WRAPPER}.paramwise_cfg"
CONSTRUCTOR = f"{WRAPPER}.constructor"
SCRIPT_KEYS = ScriptKeys(Family.MMENGINE, MMENGINE_KEYS, BATCH, EPOCHS)
YOLOV5 = "YOLOv5ParamSchedulerHook"
PPYOLOE = "PPYOLOEParamSchedulerHook"

# what a scheduler edits
LR = "lr"
MOMENTUM = "momentum"
WEIGHT_DECAY = "weight_decay"


class TrainLoop(NamedTuple):
    """The loop of `train_cfg`, and its length where that is known."""

    by_epoch: bool = True
    extent: int | None = None  # in epochs or in iterations
    per_epoch: int | None = None  # the loader's length

    @property
    def key(self) -> str:
        """The config's key that sets the loop's length."""
        return EPOCHS if self.by_epoch else ITERATIONS

    @property
    def epochs(self) -> int | None:
        """The number of epochs. An iteration loop is one long epoch."""
        return self.extent if self.by_epoch else 1

    @property
    def iterations(self) -> int | None:
        if not self.by_epoch:
            return self.extent
        return self.extent * self.per_epoch if self.extent and self.per_epoch else None


class SchedulerEntry(NamedTuple):
    """One scheduler. Its numbers count epochs if `by_epoch`, be it converted or not."""

    position: int  # in param_scheduler
    key: str
    title: str  # the class, such as "LinearLR"
    kind: str  # the class without its ending, such as "Linear"
    target: str  # LR, MOMENTUM or WEIGHT_DECAY
    by_epoch: bool
    converted: bool  # convert_to_iter_based
    begin: float
    end: float | None  # None if it is the run's, and that is not known
    horizon: float | None  # where the run ends; None if not known, or if it never advances
    arguments: Mapping[str, Any]

    @property
    def unit(self) -> str:
        return "epoch" if self.by_epoch else "iteration"

    @property
    def ticks_by_epoch(self) -> bool:
        """Whether it is stepped after each epoch, and not after each batch."""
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
        """Whether it lifts the rate from a lower one, from the run's start on."""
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
    """All that shapes the curves of one launch."""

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
        """The settings of the launch that began at iteration 0, whose optimizer lives on."""
        restored = self.restored
        return restored.first.origin if restored and restored.has_optimizer else self

    def of(self, target: str) -> list[SchedulerEntry]:
        """List the schedulers that edit one value: LR, MOMENTUM or WEIGHT_DECAY."""
        return [entry for entry in self.entries if entry.target == target]


class SavedValue(NamedTuple):
    """The rate, the momentum or the weight decay of a parameter group in a checkpoint."""

    target: str
    initial: float
    current: float


class Restored(NamedTuple):
    """A checkpoint: the settings that led to it, and how far they had got."""

    first: Settings
    epochs: int
    iteration: int
    has_optimizer: bool = True
    values: Sequence[SavedValue] = ()  # empty unless the file was read


def settings_of(plan: Plan[Settings]) -> Settings:
    """Give a plan's settings, or empty ones if the config could not be read that far."""
    return plan.reading.settings or Settings()
