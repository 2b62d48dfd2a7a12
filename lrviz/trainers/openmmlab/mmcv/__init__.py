"""mmcv 1.7's runners, which MMRotate 0.3.4 and MMDetection 2.x train with."""

from lrviz.config.python import MMCV_ONLY
from lrviz.trainers.common import Trainer
from lrviz.trainers.openmmlab import rules
from lrviz.trainers.openmmlab.mmcv import problems
from lrviz.trainers.openmmlab.mmcv.building import build
from lrviz.trainers.openmmlab.mmcv.reading import load, read
from lrviz.trainers.openmmlab.mmcv.vocabulary import BATCH, EPOCHS, RESUME, TOTAL, recognises

TRAINER = Trainer(
    "mmcv",
    "mmcv",
    recognises,
    load,
    read,
    build,
    rules=(*rules.RULES, *problems.RULES),
    stand_ins={BATCH: "batch_size", EPOCHS: "epochs", TOTAL: "epochs"},
    fresh_start={RESUME: None},
    tolerates=MMCV_ONLY,
)
