"""MMEngine 0.10.7, which MMDetection 3, MMDetection3D 1.1 and later, and MMRotate 1 train with."""

from lrviz.config import Node
from lrviz.config.python import MMENGINE_ONLY
from lrviz.trainers.common import Trainer
from lrviz.trainers.openmmlab.mmengine import curve_rules, rules
from lrviz.trainers.openmmlab.mmengine.run import TRAINING, MMEngineRun
from lrviz.trainers.openmmlab.rules import RULES as COMMON_RULES


def recognises(root: Node) -> bool:
    """Any part of a config will do. The table asks mmcv first."""
    parts = (*TRAINING, "model", "default_hooks", "test_dataloader", "custom_hooks")
    # A training script has such names too, for objects that only running it would give.
    return any(node and isinstance(node.value, dict | list) for node in map(root.find, parts))


TRAINER = Trainer(
    "mmengine",
    "MMEngine",
    recognises,
    MMEngineRun,
    (*COMMON_RULES, *rules.RULES, *curve_rules.RULES),
    MMENGINE_ONLY,
)
