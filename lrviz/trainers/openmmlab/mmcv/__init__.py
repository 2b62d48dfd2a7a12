"""mmcv's runners, which MMDetection 1.x and 2.x and the libraries built on them train with."""

from lrviz.config.python.dialects import MMCV_ONLY
from lrviz.trainers.common import Trainer
from lrviz.trainers.openmmlab.code.traits import read_traits
from lrviz.trainers.openmmlab.config.resuming import NEW_SCHEDULE_ADVICE, RESUME
from lrviz.trainers.openmmlab.mmcv.config.reading import load, read
from lrviz.trainers.openmmlab.mmcv.curve.building import build
from lrviz.trainers.openmmlab.mmcv.rules import problems
from lrviz.trainers.openmmlab.mmcv.vocabulary import BATCH, EPOCHS, TOTAL, recognises
from lrviz.trainers.openmmlab.rules import RULES as LOADING_RULES

TRAINER = Trainer(
    name="mmcv",
    title="mmcv",
    recognises=recognises,
    load=load,
    read=read,
    build=build,
    rules=(*LOADING_RULES, *problems.RULES),
    read_traits=read_traits,
    stand_ins={BATCH: "batch_size", EPOCHS: "epochs", TOTAL: "epochs"},
    fresh_start={RESUME: None},
    new_schedule_advice=NEW_SCHEDULE_ADVICE,
    iteration_entry="meta.iter",
    knows=lambda key: key.startswith(("auto_scale_lr.", "optimizer_config.")),
    tolerates=MMCV_ONLY,
    judges_keys=True,
)
