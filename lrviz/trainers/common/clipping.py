"""GRAD_NORM_CLIP, which OpenPCDet and PointRCNN hand to torch on every iteration."""

from __future__ import annotations

import math

from lrviz.findings import Proposal
from lrviz.trainers.common.problem import Kind, Problem, error
from lrviz.trainers.common.reader import Reader


def read_clipping(keys: Reader, key: str, default: float | None = None) -> None:
    if keys.root.get(key) != math.inf:
        limit = keys.number(key, default, needed=False, accepts_text=True)
        if limit is not None and limit <= 0:
            keys.report(gradients_clipped_away(key, limit))


@Kind
def gradients_clipped_away(key: str, limit: float) -> Problem:
    """`GRAD_NORM_CLIP: 0` does not switch clipping off: it scales every gradient to nothing.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, GRAD_NORM_CLIP: 0}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, GRAD_NORM_CLIP: .inf}
    """
    effect = "scales every gradient to 0" if limit == 0 else "reverses every gradient"
    message = f"a GRAD_NORM_CLIP of {limit:g} {effect}"
    return error(key, message, "for no clipping, write .inf", proposal=Proposal({key: math.inf}))
