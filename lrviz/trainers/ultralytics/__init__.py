"""Ultralytics YOLO 8.0 to 8.4.190, as running those releases shows it."""

from lrviz.config import Quirk
from lrviz.trainers.common import Trainer
from lrviz.trainers.ultralytics import rules
from lrviz.trainers.ultralytics.code.traits import read_traits
from lrviz.trainers.ultralytics.config import auto
from lrviz.trainers.ultralytics.config.loading import load, recognises
from lrviz.trainers.ultralytics.config.reading import NEW_SCHEDULE_ADVICE, STAND_INS, read
from lrviz.trainers.ultralytics.curve import build
from lrviz.trainers.ultralytics.rules.stages import judge_later_stages
from lrviz.trainers.ultralytics.vocabulary import KNOWN_KEYS

TRAINER = Trainer(
    name="ultralytics",
    title="Ultralytics",
    recognises=recognises,
    load=load,
    read=read,
    build=build,
    rules=(auto.auto_near_cliff, *rules.RULES),
    read_traits=read_traits,
    stand_ins=STAND_INS,
    judge_later_stages=judge_later_stages,
    takes=("classes",),
    new_schedule_advice=NEW_SCHEDULE_ADVICE,
    knows=KNOWN_KEYS.__contains__,
    tolerates=(Quirk.UTF16, Quirk.NOT_UTF8, Quirk.CONTROL, Quirk.TAB, Quirk.QUESTION_MARK),
    judges_keys=True,
)
