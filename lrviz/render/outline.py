"""A curve as a line to draw, at a cost that does not grow with the run."""

import numpy as np
from numpy.typing import NDArray

from lrviz.schedule import Constant, Curve, Phase
from lrviz.schedule.curve import thinned

_POINTS = 1500
_FEW_ITERATIONS = 120  # up to here each iteration is wide enough to be seen as a step

Outline = tuple[NDArray[np.int64], NDArray[np.float64]]


def outline(curve: Curve) -> Outline:
    """(iterations, values). A value holds until the next iteration, so steps are vertical."""
    length = curve.stop - curve.start
    parts = [_outline(phase, length, len(curve.phases)) for phase in curve.phases]
    return np.concatenate([t for t, _ in parts]), np.concatenate([values for _, values in parts])


def _outline(phase: Phase, run_length: int, phase_count: int) -> Outline:
    start, stop, shape = phase.start, phase.stop, phase.shape
    if isinstance(shape, Constant):
        return np.array([start, stop]), np.full(2, float(shape.value))
    budget = max(_POINTS * (stop - start) // run_length, _POINTS // (4 * phase_count), 2)
    jumps = range(start + 1, stop) if run_length <= _FEW_ITERATIONS else shape.jumps(start, stop)
    ends = np.array([*thinned(jumps, _POINTS), stop], dtype=np.int64)
    even = np.linspace(start, stop - 1, min(budget, stop - start)).astype(np.int64)
    # A log axis shows how a curve nears 0, which happens in its first or last few iterations.
    near = (2 ** np.arange(0, np.log2(stop - start), 0.5)).astype(np.int64)
    bends = np.array(thinned(phase.bends(), _POINTS), dtype=np.int64)
    sampled = np.concatenate([even, start + near, stop - 1 - near, bends, ends[:-1], ends - 1])
    # Each end is drawn twice: first with the value before it.
    t = np.concatenate([ends, sampled])
    values = np.broadcast_to(shape.at(np.concatenate([ends - 1, sampled])), t.shape)
    order = np.argsort(t, kind="stable")
    return t[order], values[order].astype(np.float64)
