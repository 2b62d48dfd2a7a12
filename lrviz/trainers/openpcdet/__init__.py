"""OpenPCDet, from v0.3.0 to 8cacccec (April 2024)."""

from lrviz.trainers.common import Trainer
from lrviz.trainers.openpcdet import rules
from lrviz.trainers.openpcdet.code.traits import read_traits
from lrviz.trainers.openpcdet.config import bases
from lrviz.trainers.openpcdet.config.loading import load, recognises
from lrviz.trainers.openpcdet.config.reading import read
from lrviz.trainers.openpcdet.curve.building import build
from lrviz.trainers.openpcdet.vocabulary import NEW_SCHEDULE_ADVICE, key

TRAINER = Trainer(
    name="openpcdet",
    title="OpenPCDet",
    recognises=recognises,
    load=load,
    read=read,
    build=build,
    rules=(*bases.KINDS, *rules.KINDS),
    read_traits=read_traits,
    new_schedule_advice=NEW_SCHEDULE_ADVICE,
    iteration_entry="it",
    takes=("section",),
    stand_ins={key("BATCH_SIZE_PER_GPU"): "batch_size", key("NUM_EPOCHS"): "epochs"},
    judges_keys=True,
)
