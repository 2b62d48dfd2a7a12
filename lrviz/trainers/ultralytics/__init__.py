"""Ultralytics YOLO 8.0 to 8.4.190, as running those releases shows it."""

from lrviz.config import Quirk
from lrviz.trainers.common import Trainer
from lrviz.trainers.ultralytics.rules import RULES
from lrviz.trainers.ultralytics.run import UltralyticsRun
from lrviz.trainers.ultralytics.vocabulary import recognises

TRAINER = Trainer(
    "ultralytics",
    "Ultralytics",
    recognises,
    UltralyticsRun,
    RULES,
    tolerates=(Quirk.UTF16, Quirk.NOT_UTF8, Quirk.CONTROL, Quirk.TAB, Quirk.QUESTION_MARK),
)
