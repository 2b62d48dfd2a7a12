"""The curves of mmcv 1.7's lr_updater.py and momentum_updater.py, which share their formulas.

A policy gives phases over its own count, of epochs or of iterations.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from lrviz.schedule import Constant, Curve, Epochs, Linear, Phase, Shape, Stairs
from lrviz.trainers.openmmlab.mmcv.hooks import Hook
from lrviz.trainers.openmmlab.mmcv.shapes import (
    Geometric,
    HalfCosine,
    Inverse,
    Polynomial,
    Warmed,
    power,
)

_MOST_NAMED_DECAYS = 12


class Size(NamedTuple):
    epochs: Epochs
    max_epochs: int
    max_iters: int  # what the hooks are sized for; a resumed run can stop elsewhere
    start: int
    stop: int


class _Count(NamedTuple):
    planned: int
    reached: int


def curve_of(hook: Hook, base: float, size: Size) -> Curve:
    if hook.by_epoch:
        count = _Count(size.max_epochs, size.max_epochs)
        phases = [_over_epochs(p, size.epochs) for p in _POLICIES[hook.policy](hook, base, count)]
    else:
        phases = list(_POLICIES[hook.policy](hook, base, _Count(size.max_iters, size.stop)))
    regular = Curve.of(phases, size.start, size.stop)
    length = hook.warmup_length(size.epochs.length)
    warm = [_warmed(hook, phase, length) for phase in regular.within(0, length).phases]
    return Curve((*warm, *regular.within(length, size.stop).phases))


def last_count(hook: Hook, planned: int) -> float:
    """The first epoch or iteration for which the hook raises an error instead of a value."""
    if hook.policy == "CosineRestart":
        return int(sum(hook["periods"]))
    if hook.policy == "OneCycle" and hook.quantity == "lr":
        total = hook["total_steps"] or planned
        second_knot = math.floor(2 * hook["pct_start"] * total) - 1 if hook["three_phase"] else 0
        return int(max(total, second_knot))
    if hook.policy == "Poly" and hook["power"] % 1:
        return planned + 1  # a root of a negative number
    return math.inf


def _over_epochs(phase: Phase, epochs: Epochs) -> Phase:
    shape = phase.shape if isinstance(phase.shape, Constant) else Stairs(phase.shape, *epochs)
    start, stop = epochs.start_of(phase.start), epochs.start_of(phase.stop)
    return phase._replace(start=start, stop=stop, shape=shape)


def _warmed(hook: Hook, phase: Phase, length: int) -> Phase:
    divides = hook.quantity != "lr"
    shape: Shape = Warmed(phase.shape, hook.warmup, hook.warmup_ratio, length, divides)
    if hook.warmup == "constant" and isinstance(phase.shape, Constant):
        shape = Constant(shape.at(phase.start))
    first = f"{phase.first} {'÷' if divides else '×'} warmup_ratio"
    first = first if phase.start == 0 and phase.first else ""
    return Phase("warm-up", phase.start, phase.stop, shape, "warmup_iters, warmup_ratio", first)


def _fixed(hook: Hook, base: float, count: _Count) -> Iterator[Phase]:
    yield Phase("constant", 0, count.reached, Constant(base), "lr", "= lr")


def _step(hook: Hook, base: float, count: _Count) -> Iterator[Phase]:
    name, gamma, step = hook.quantity, hook["gamma"], hook["step"]
    floor = -math.inf if hook["min_{}"] is None else hook["min_{}"]
    if not isinstance(step, list):
        if count.reached > step * _MOST_NAMED_DECAYS:
            stairs = Stairs(Geometric(base, gamma, floor), step)
            yield Phase("decays", 0, count.reached, stairs, "step, gamma", f"= {name}")
            return
        step = list(range(step, count.reached, step))
    # The hook looks for the first step that lies ahead, so one out of order waits for its turn.
    edges = [0, *accumulate(step, max), max([count.reached, *step])]
    for decays, (start, stop) in enumerate(pairwise(edges)):
        value = base * power(gamma, decays)
        if value < floor:
            yield Phase("floor", start, stop, Constant(floor), f"min_{name}", f"= min_{name}")
        elif decays:
            origin = f"= {name} × gamma" + f"^{decays}" * (decays > 1)
            yield Phase(f"decay {decays}", start, stop, Constant(value), "step, gamma", origin)
        else:
            yield Phase("base rate", start, stop, Constant(value), name, f"= {name}")


def _exp(hook: Hook, base: float, count: _Count) -> Iterator[Phase]:
    yield Phase("decay", 0, count.reached, Geometric(base, hook["gamma"]), "gamma", "= lr")


def _inv(hook: Hook, base: float, count: _Count) -> Iterator[Phase]:
    shape = Inverse(base, hook["gamma"], hook["power"])
    yield Phase("decay", 0, count.reached, shape, "gamma, power", "= lr")


def _poly(hook: Hook, base: float, count: _Count) -> Iterator[Phase]:
    shape = Polynomial(base, hook["min_{}"], hook["power"], count.planned)
    yield Phase("decay", 0, count.planned, shape, "power, min_lr", "= lr", "→ min_lr")
    yield Phase("overrun", count.planned, count.reached, shape)


def _target(hook: Hook, base: float) -> tuple[float, str, str]:
    """Where an annealing heads, the key that says so, and that in words."""
    name = hook.quantity
    if hook["min_{}_ratio"] is None:
        return hook["min_{}"], f"min_{name}", f"→ min_{name}"
    return base * hook["min_{}_ratio"], f"min_{name}_ratio", f"→ {name} × min_{name}_ratio"


def _anneal(how: str, first: float, last: float, origin: float, length: float) -> Shape:
    shape: Callable[..., Shape] = Linear if how == "linear" else HalfCosine
    return shape(first, last, origin, length or 1)


def _annealing(hook: Hook, base: float, count: _Count) -> Iterator[Phase]:
    target, key, heading = _target(hook, base)
    flat = round(count.planned * hook.arguments.get("start_percent", 0))
    how = "linear" if hook.policy == "LinearAnnealing" else "cos"
    shape = _anneal(how, base, target, flat, count.planned - flat)
    yield Phase("flat", 0, flat, Constant(base), "lr, start_percent", "= lr")
    yield Phase("annealing", flat, count.planned, shape, key, f"= {hook.quantity}", heading)
    yield Phase("overrun", count.planned, count.reached, shape)


def _restarts(hook: Hook, base: float, count: _Count) -> Iterator[Phase]:
    target, _, heading = _target(hook, base)
    spans = pairwise([0, *accumulate(hook["periods"])])
    for n, ((start, stop), weight) in enumerate(zip(spans, hook["restart_weights"], strict=True)):
        shape = _anneal("cos", target + weight * (base - target), target, start, stop - start)
        first = "= lr" if weight == 1 else ""
        yield Phase(f"period {n + 1}", start, stop, shape, "periods", first, heading)


def _cyclic(hook: Hook, base: float, count: _Count) -> Iterator[Phase]:
    name, how, (peak, end) = hook.quantity, hook["anneal_strategy"], hook["target_ratio"]
    period = count.planned // hook["cyclic_times"]
    rise = int(hook["step_ratio_up"] * period)
    for cycle, start in enumerate(range(0, count.reached, period)):
        scale = power(hook["gamma"], cycle)
        # Without a rise the hook takes the fall for one, and shrinks its end instead of the peak.
        top, bottom = 1 - scale + peak * scale, end
        if not rise:
            top, bottom = peak, 1 - scale + end * scale
        up = _anneal(how, base, base * top, start, rise)
        down = _anneal(how, base * top, base * bottom, start + rise, period - rise)
        names = ("rise", "fall") if hook["cyclic_times"] == 1 and not cycle else ("cycles",) * 2
        turn, stop = start + rise, start + period
        first = f"= {name} × target_ratio[0]" * (top == peak)
        last = f"→ {name} × target_ratio[1]" * (bottom == end)
        yield Phase(names[0], start, turn, up, "target_ratio, step_ratio_up", f"= {name}")
        yield Phase(names[1], turn, stop, down, "target_ratio", first, last)


def _one_cycle(hook: Hook, base: float, count: _Count) -> Iterator[Phase]:
    if hook.quantity == "lr":
        total, first = hook["total_steps"] or count.planned, "= max_lr / div_factor"
        low, high, end = base, base * hook["div_factor"], base * (1 / hook["final_div_factor"])
    else:
        total, first = count.planned, ""
        low, high, end = hook["max_momentum"], hook["base_momentum"], hook["max_momentum"]
    share = hook["pct_start"]
    knots = [("rise", share * total - 1, high), ("fall", total - 1, end)]
    if hook["three_phase"]:
        knots[1:] = [("fall", 2 * share * total - 2, low), ("last fall", total - 1, end)]
    origin, value, start = 0.0, low, 0
    for name, knot, goal in knots:
        shape = _anneal(hook["anneal_strategy"], value, goal, origin, knot - origin)
        stop = max(start, math.floor(knot) + 1)
        last = "→ max_lr" if first and name == "rise" else ""
        yield Phase(name, start, stop, shape, "pct_start", first * (name == "rise"), last)
        origin, value, start = knot, goal, stop
    yield Phase("overrun", start, count.reached, shape)


_POLICIES: dict[str, Callable[[Hook, float, _Count], Iterator[Phase]]] = {
    "Fixed": _fixed,
    "Step": _step,
    "Exp": _exp,
    "Inv": _inv,
    "Poly": _poly,
    "CosineAnnealing": _annealing,
    "FlatCosineAnnealing": _annealing,
    "LinearAnnealing": _annealing,
    "CosineRestart": _restarts,
    "Cyclic": _cyclic,
    "OneCycle": _one_cycle,
}
