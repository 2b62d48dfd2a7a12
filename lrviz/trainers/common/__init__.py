"""What all trainers are built from. `trainer.py` has the contract."""

from lrviz.trainers.common.config.facts import (
    DecayFactor,
    Detail,
    Floor,
    MadeFor,
    Milestones,
    Momentum,
    OtherCode,
    Rate,
    UnknownKey,
    UnusedKey,
    Warmup,
)
from lrviz.trainers.common.config.length import Length, LengthTerm
from lrviz.trainers.common.config.reader import Reader, Tree
from lrviz.trainers.common.config.resume import Resume
from lrviz.trainers.common.launch import Checkpoint, Given, Launch, Origin, value_of
from lrviz.trainers.common.options import Options
from lrviz.trainers.common.plan import Plan, make_plan
from lrviz.trainers.common.problem import Basis, Kind, Problem, crash, error, note, warning
from lrviz.trainers.common.rules.diagnosis import SHARED_RULES, list_findings
from lrviz.trainers.common.trainer import Reading, Trainer

__all__ = [
    "SHARED_RULES",
    "Basis",
    "Checkpoint",
    "DecayFactor",
    "Detail",
    "Floor",
    "Given",
    "Kind",
    "Launch",
    "Length",
    "LengthTerm",
    "MadeFor",
    "Milestones",
    "Momentum",
    "Options",
    "Origin",
    "OtherCode",
    "Plan",
    "Problem",
    "Rate",
    "Reader",
    "Reading",
    "Resume",
    "Trainer",
    "Tree",
    "UnknownKey",
    "UnusedKey",
    "Warmup",
    "crash",
    "error",
    "list_findings",
    "make_plan",
    "note",
    "value_of",
    "warning",
]
