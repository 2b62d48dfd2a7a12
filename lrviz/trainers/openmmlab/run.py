"""What a run of either trainer notes, for the rules that they share."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

from lrviz.config import Node, Unknown
from lrviz.config.python import StaleVariable, stale_variables
from lrviz.trainers.common import Ignored, Remark, Run
from lrviz.trainers.openmmlab.sections import Surplus
from lrviz.words import listed, number, rate, shortened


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

    def read_scale(self, batch: float | None) -> float:
        """What an enabled auto_scale_lr multiplies the rate by, for this total batch."""
        key = "auto_scale_lr.base_batch_size"
        meant_for = self.keys.number(key)
        if meant_for == 0:
            self.reject(key, "the rate is divided by a base_batch_size of 0", "set it above 0")
        if not (batch and meant_for) or math.isnan(meant_for + self.rate):
            return 1.0
        scale = batch / meant_for
        self.details.append(
            f"auto_scale_lr: lr = {rate(self.rate)} × batch {number(batch)} "
            f"÷ {number(meant_for)} = {rate(self.rate * scale)}"
        )
        return scale

    def unread_names(self) -> Iterator[tuple[str, Node]]:
        """The top-level entries, less those that a file reads: these are variables."""
        for name, node in self.root.entries.items():
            if name not in self.document.names_read and not isinstance(node.value, Unknown):
                yield name, node

    def ignore_others(self, key: str, reason: str, instead: str) -> None:
        """A setting for another trainer. --fix keeps it, as the only record of what was meant."""
        self.ignored.append(Ignored(key, reason, instead=instead))
        self.fork_keys.append(key)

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
