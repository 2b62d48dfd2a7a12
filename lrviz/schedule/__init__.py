"""Schedules as frozen data: named phases over integer iterations. Knows no trainer."""

from lrviz.schedule.curve import OVERRUN, WARM_UP, Curve, Goal, Phase, Stage
from lrviz.schedule.shapes import Constant, Cosine, Linear, Sawtooth, Shape, Stairs, cos
from lrviz.schedule.timeline import Epochs, KeyPoint, Schedule

__all__ = [
    "OVERRUN",
    "WARM_UP",
    "Constant",
    "Cosine",
    "Curve",
    "Epochs",
    "Goal",
    "KeyPoint",
    "Linear",
    "Phase",
    "Sawtooth",
    "Schedule",
    "Shape",
    "Stage",
    "Stairs",
    "cos",
]
