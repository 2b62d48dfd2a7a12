"""The MXNet family: Faster_RCNN_for_DOTA, Deformable-ConvNets, RoITransformer_DOTA and kin."""

from lrviz.config import Quirk
from lrviz.trainers.common import Trainer
from lrviz.trainers.dota.rules import RULES
from lrviz.trainers.dota.run import DotaRun
from lrviz.trainers.dota.vocabulary import recognises

# Python 2 hands PyYAML bytes, which it decodes by their mark, and loads with the full loader.
_TOLERATED = (Quirk.UTF16, Quirk.PYTHON_TAG)

TRAINER = Trainer("dota", "DOTA", recognises, DotaRun, RULES, _TOLERATED)
