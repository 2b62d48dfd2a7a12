"""What a run of either trainer notes, for the rules that they share."""

from __future__ import annotations

from lrviz.config import Node
from lrviz.trainers.common import Run
from lrviz.trainers.openmmlab.sections import Surplus


class OpenMMLabRun(Run):
    def load(self) -> Node:
        self.surplus: list[Surplus] = []
        return super().load()
