"""What a run of either trainer notes, for the rules that they share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from lrviz.config import Node
from lrviz.config.python import StaleVariable, stale_variables
from lrviz.trainers.common import Remark, Run
from lrviz.trainers.openmmlab.sections import Surplus
from lrviz.words import listed, shortened


class OpenMMLabRun(Run):
    sections: Sequence[str] = ()  # the dotted keys that the schedule comes from

    def load(self) -> Node:
        self.surplus: list[Surplus] = []
        root, path = super().load(), self.document.source.path
        if self.document.missing:
            self.partial = f"may be in {self._lost_bases}"
        elif not root.find("model") or (path and "_base_" in path.absolute().parts[-3:]):
            self.partial = "this part of a config does not have"
        return root

    @cached_property
    def stale(self) -> list[StaleVariable]:
        return stale_variables(self.root, self.sections)

    @property
    def _lost_bases(self) -> str:
        first, *others = self.document.missing
        if others:
            return "the bases that were not found"
        return f"the base that was not found, {shortened(first.name, 120)}"

    def needs_missing_base(self, key: str) -> None:
        remedy = "copy the bases too, or use the merged config that the trainer saves in work_dir"
        self.obstacles.append(Remark(key, f"{key} may be in {self._lost_bases}", remedy))

    def doubt_missing_bases(self, *further: str) -> None:
        """Call when all is read. `further` are keys whose absence counted too."""
        absent = [
            key
            for key in (*self.keys.used, *further)
            if key and self.document.may_inherit(key) and not self.root.find(key)
        ]
        if absent and not (self.keys.blocking or self.obstacles):
            names = listed(dict.fromkeys(key.split(".")[0] for key in absent))
            self.doubts.append(Remark(absent[0], f"more of {names} may be in {self._lost_bases}"))
