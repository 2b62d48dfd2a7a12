"""OpenPCDet, from v0.3.0 to 8cacccec (April 2024)."""

from lrviz.trainers.common import Trainer
from lrviz.trainers.openpcdet.loading import recognises
from lrviz.trainers.openpcdet.rules import RULES
from lrviz.trainers.openpcdet.run import OpenPCDetRun

TRAINER = Trainer("openpcdet", "OpenPCDet", recognises, OpenPCDetRun, RULES)
