"""The flat warm-up and step decay of lib/utils/lr_scheduler.py, as train_end2end.py sets it up."""

from __future__ import annotations

from typing import NamedTuple

from lrviz.schedule import Constant, Curve, Phase


class Recipe(NamedTuple):
    """One process's training. Its iterations count from 0, whatever epoch it begins at."""

    prefix: str  # of its keys: the stages of alternate training each have their own
    lr: float
    milestones: list[float]
    factor: float
    begin: int
    end: int

    @property
    def ahead(self) -> list[float]:
        return [epoch for epoch in self.milestones if epoch > self.begin]

    def decay_iterations(self, images: int, devices: int) -> list[int]:
        # Not whole epochs: the script forgets the dropped batch and BATCH_IMAGES here.
        return [int((epoch - self.begin) * images / devices) for epoch in self.ahead]

    def curve(
        self, first: int, length: int, decays: list[int], warmup: int, warmup_lr: float
    ) -> Curve:
        """The rate of `length` iterations, numbered from `first`."""
        warm = Constant(warmup_lr)
        phases = [Phase("warm-up", first, first + warmup, warm, "warmup_step", "= warmup_lr")]
        taken = len(self.milestones) - len(decays)
        value = self.lr * self.factor**taken
        for start, stop in zip([0, *decays], [*decays, length], strict=True):
            name, keys, origin = self._described(taken)
            span = first + max(start, warmup), first + stop
            phases.append(Phase(name, *span, Constant(value), keys, origin))
            value, taken = value * self.factor, taken + 1
        return Curve.of(phases, first, first + length)

    def _described(self, decays: int) -> tuple[str, str, str]:
        stage, lr = self.prefix.replace("_", " "), f"{self.prefix}lr"
        if not decays:
            return stage.strip() or "base rate", lr, f"= {lr}"
        power = f"^{decays}" if decays > 1 else ""
        return f"{stage}decay {decays}", f"{lr}_step", f"= {lr} × {self.factor:g}{power}"
