"""Det3D, as CenterPoint 3cf7d87 has it: MMDetection 1.x's loop around fastai's one-cycle."""

from lrviz.config import Quirk
from lrviz.config.python.dialects import MMCV_ONLY
from lrviz.trainers.common import Trainer
from lrviz.trainers.openmmlab import rules
from lrviz.trainers.openmmlab.code.traits import read_traits
from lrviz.trainers.openmmlab.det3d.config import BATCH, EPOCHS, load, read, recognises
from lrviz.trainers.openmmlab.det3d.curve import build

TRAINER = Trainer(
    name="det3d",
    title="Det3D",
    recognises=recognises,
    load=load,
    read=read,
    build=build,
    rules=rules.RULES,
    read_traits=read_traits,
    stand_ins={BATCH: "batch_size", EPOCHS: "epochs"},
    fresh_start={"resume_from": None},
    new_schedule_advice=(
        "do not resume, but set load_from to the checkpoint, with a new --work_dir"
    ),
    tolerates=(*MMCV_ONLY, Quirk.RESERVED_KEY),
    judges_keys=True,
)
