"""mmcv's runners, which MMDetection 1.x and 2.x and the libraries built on them train with."""

from lrviz.config.python import MMCV_ONLY
from lrviz.trainers.common import Trainer
from lrviz.trainers.openmmlab import rules
from lrviz.trainers.openmmlab.mmcv import problems
from lrviz.trainers.openmmlab.mmcv.building import build
from lrviz.trainers.openmmlab.mmcv.reading import load, read
from lrviz.trainers.openmmlab.mmcv.vocabulary import BATCH, EPOCHS, TOTAL, recognises
from lrviz.trainers.openmmlab.resuming import AFRESH, RESUME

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
    afresh=AFRESH,
    knows=lambda key: key.startswith(("auto_scale_lr.", "optimizer_config.")),
    tolerates=MMCV_ONLY,
)
