"""A trainer that lowers its rate in a straight line. docs/architecture.md walks through it."""

from lrviz.trainers.toy.config import load, read, recognises
from lrviz.trainers.toy.curve import build

from lrviz.trainers.common import Trainer

TRAINER = Trainer(
    name="toy",
    title="Toy",
    recognises=recognises,
    load=load,
    read=read,
    build=build,
    stand_ins={"toy.batch": "batch_size", "toy.epochs": "epochs"},
)
