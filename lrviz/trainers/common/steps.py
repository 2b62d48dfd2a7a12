"""The step decay with a floor that OpenPCDet has from PointRCNN, under the same key names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from lrviz.schedule import Constant, Phase
from lrviz.trainers.common.onecycle import OPEN


def clipped_steps(lr: float, milestones: Iterable[int], decay: float, floor: float) -> list[Phase]:
    """`milestones` are iterations, and `floor` is a share of `lr`."""
    starts = Counter(max(0, iteration) for iteration in milestones)
    edges = sorted({0, OPEN, *(start for start in starts if start < OPEN)})
    phases, factor, decays = [], 1.0, 0
    for start, stop in pairwise(edges):
        for _ in range(starts[start]):
            factor, decays = factor * decay, decays + 1
        name, keys, origin = "base rate", "LR", "= LR"
        if floor > factor:
            name, keys, origin = "floor", "LR_CLIP", "= LR_CLIP"
        elif decays:
            name, keys = f"decay {decays}", "DECAY_STEP_LIST, LR_DECAY"
            origin = "= LR × LR_DECAY" + (f"^{decays}" if decays > 1 else "")
        value = Constant(lr * max(factor, floor))
        phases.append(Phase(name, start, stop, value, keys, origin))
    return phases
