"""MMEngine 0.10.7, which MMDetection 3, MMDetection3D 1.1 and later, and MMRotate 1 train with."""

from lrviz.config import Node
from lrviz.config.python.dialects import MMENGINE_ONLY
from lrviz.trainers.common import Trainer
from lrviz.trainers.openmmlab.code.traits import read_traits
from lrviz.trainers.openmmlab.config.resuming import NEW_SCHEDULE_ADVICE
from lrviz.trainers.openmmlab.mmengine.config.length import epoch_never_ends
from lrviz.trainers.openmmlab.mmengine.config.reading import TRAINING, load, read
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    BATCH,
    EPOCHS,
    LOOP,
    SCALING,
    WRAPPER,
)
from lrviz.trainers.openmmlab.mmengine.curve.building import build, scheduler_breaks_down
from lrviz.trainers.openmmlab.mmengine.rules import curve_rules, rate_rules, setup_rules
from lrviz.trainers.openmmlab.rules import RULES as LOADING_RULES

_LOOP_KEYS = {"type", "by_epoch", "max_epochs", "max_iters", "val_interval"}


def recognises(root: Node) -> bool:
    """Tell whether a config has any section of MMEngine's. mmcv has been asked before."""
    loop = root.find(LOOP)
    if loop and loop.entries and _LOOP_KEYS.isdisjoint(loop.entries):
        return False  # in early MMDetection, train_cfg belongs to the model
    names = (*TRAINING, "model", "default_hooks", "test_dataloader", "custom_hooks")
    # A training script has such names too, for objects that only running it would give.
    return any(node and isinstance(node.value, dict | list) for node in map(root.find, names))


TRAINER = Trainer(
    name="mmengine",
    title="MMEngine",
    recognises=recognises,
    load=load,
    read=read,
    build=build,
    rules=(
        *LOADING_RULES,
        scheduler_breaks_down,
        epoch_never_ends,
        *setup_rules.RULES,
        *curve_rules.RULES,
        *rate_rules.RULES,
    ),
    read_traits=read_traits,
    stand_ins={BATCH: "batch_size", EPOCHS: "epochs"},
    new_schedule_advice=NEW_SCHEDULE_ADVICE,
    knows=lambda key: key.startswith((f"{SCALING}.", f"{WRAPPER}.accumulative_counts")),
    tolerates=MMENGINE_ONLY,
    judges_keys=True,
)
