"""The MXNet family: Faster_RCNN_for_DOTA, Deformable-ConvNets, RoITransformer_DOTA and kin."""

from lrviz.config import Quirk
from lrviz.trainers.common import Trainer
from lrviz.trainers.dota import rules
from lrviz.trainers.dota.code.traits import read_traits
from lrviz.trainers.dota.config import milestones
from lrviz.trainers.dota.config.loading import load, recognises
from lrviz.trainers.dota.config.reading import read
from lrviz.trainers.dota.curve import build
from lrviz.trainers.dota.vocabulary import key

TRAINER = Trainer(
    name="dota",
    title="DOTA",
    recognises=recognises,
    load=load,
    read=read,
    build=build,
    rules=(*rules.RULES, *milestones.KINDS),
    read_traits=read_traits,
    stand_ins={key("end_epoch"): "epochs"},
    fresh_start={key("begin_epoch"): 0, key("RESUME"): False},
    new_schedule_advice="copy the checkpoint's files to number 0000 under a new model_prefix, "
    "and resume with that prefix and begin_epoch: 0",
    # Python 2 hands PyYAML bytes, which it decodes by their mark, and loads with the full loader.
    tolerates=(Quirk.UTF16, Quirk.PYTHON_TAG),
    judges_keys=True,
)
