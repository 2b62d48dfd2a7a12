"""The original PointRCNN (tools/train_rcnn.py at 1d0dee9), and forks such as EPNet."""

from lrviz.trainers.common import Trainer
from lrviz.trainers.pointrcnn.code.traits import read_traits
from lrviz.trainers.pointrcnn.config.loading import load, recognises
from lrviz.trainers.pointrcnn.config.reading import NEW_SCHEDULE_ADVICE, read
from lrviz.trainers.pointrcnn.curve import build

TRAINER = Trainer(
    name="pointrcnn",
    title="PointRCNN",
    recognises=recognises,
    load=load,
    read=read,
    build=build,
    read_traits=read_traits,
    new_schedule_advice=NEW_SCHEDULE_ADVICE,
    iteration_entry="it",
    judges_keys=True,
)
