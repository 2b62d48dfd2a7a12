"""A curve as a line to draw, at a cost that does not grow with the run."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrviz.schedule import Constant, Curve, Phase
from lrviz.schedule.curve import thin_out

_POINTS_PER_CURVE = 1500
_FEW_ITERATIONS = 120  # up to here each iteration is wide enough to be seen as a step


class Outline(NamedTuple):
    """The points of a line. At a step, one iteration comes twice, so that the step is vertical."""

    iterations: NDArray[np.int64]
    values: NDArray[np.float64]


def sample_outline(curve: Curve) -> Outline:
    """Pick enough points of a curve, in order, that a line through them looks like the curve."""
    run_length = curve.stop - curve.start
    parts = [_sample_phase(phase, run_length, len(curve.phases)) for phase in curve.phases]
    return Outline(
        iterations=np.concatenate([part.iterations for part in parts]),
        values=np.concatenate([part.values for part in parts]),
    )


def _sample_phase(phase: Phase, run_length: int, phase_count: int) -> Outline:
    """Pick the points of one of the `phase_count` phases in a run of `run_length` iterations."""
    start = phase.start
    stop = phase.stop
    length = stop - start
    if isinstance(phase.shape, Constant):
        return Outline(np.array([start, stop]), np.full(2, float(phase.shape.value)))

    # The points are shared out by length, but even a short phase gets some.
    point_count = max(
        _POINTS_PER_CURVE * length // run_length, _POINTS_PER_CURVE // (4 * phase_count), 2
    )
    evenly_spaced = np.linspace(start, stop - 1, min(point_count, length)).astype(np.int64)
    # A log axis shows how a curve nears 0, which happens in its first or last few iterations.
    offsets = (2 ** np.arange(0, np.log2(length), 0.5)).astype(np.int64)
    near_start = start + offsets
    near_stop = stop - 1 - offsets
    bends = np.array(thin_out(phase.bends(), _POINTS_PER_CURVE), dtype=np.int64)
    is_stepwise = run_length <= _FEW_ITERATIONS
    jumps = range(start + 1, stop) if is_stepwise else phase.shape.jumps(start, stop)
    level_ends = np.array([*thin_out(jumps, _POINTS_PER_CURVE), stop], dtype=np.int64)
    sampled = np.concatenate(
        [evenly_spaced, near_start, near_stop, bends, level_ends[:-1], level_ends - 1]
    )

    # A value holds until the next iteration, so each end is first drawn with the value before it.
    drawn_at = np.concatenate([level_ends, sampled])
    evaluated_at = np.concatenate([level_ends - 1, sampled])
    values = np.broadcast_to(phase.shape.at(evaluated_at), drawn_at.shape)
    order = np.argsort(drawn_at, kind="stable")
    return Outline(drawn_at[order], values[order].astype(np.float64))
