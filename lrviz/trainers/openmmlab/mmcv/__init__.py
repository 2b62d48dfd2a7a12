"""mmcv 1.7's runners, which MMRotate 0.3.4 and MMDetection 2.x train with."""

from lrviz.config.python import MMCV_ONLY
from lrviz.trainers.common import Trainer
from lrviz.trainers.openmmlab.mmcv.rules import RULES
from lrviz.trainers.openmmlab.mmcv.run import MMCVRun
from lrviz.trainers.openmmlab.mmcv.vocabulary import recognises
from lrviz.trainers.openmmlab.rules import RULES as COMMON_RULES

TRAINER = Trainer("mmcv", "mmcv", recognises, MMCVRun, (*COMMON_RULES, *RULES), MMCV_ONLY)
