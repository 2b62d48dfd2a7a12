"""The curves of mmcv 1.7's lr_updater.py and momentum_updater.py, which share their formulas.

A policy gives phases over its own count, of epochs or of iterations.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from lrviz.schedule import OVERRUN, Constant, Goal, Linear, Phase, Shape, Stairs
from lrviz.trainers.openmmlab.mmcv.curve.shapes import (
    Geometric,
    HalfCosine,
    Inverse,
    Polynomial,
    power,
)

_MOST_NAMED_DECAYS = 12


@dataclass(frozen=True)
class UpdaterHook:
    """`lr_config` or `momentum_config`."""

    quantity: str  # "lr" or "momentum"
    policy: str
    by_epoch: bool
    arguments: Mapping[str, Any]
    warmup: str = ""
    warmup_iters: int = 0
    warmup_ratio: float = 1.0
    warmup_by_epoch: bool = False

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def key_of(self, name: str) -> str:
        return f"{self.quantity}_config.{name.format(self.quantity)}"

    def warmup_length(self, epoch_length: int) -> int:
        return self.warmup_iters * (epoch_length if self.warmup_by_epoch else 1)

    @property
    def unit(self) -> str:
        return "epoch" if self.by_epoch else "iteration"


class Count(NamedTuple):
    planned: int  # what the hook is sized for
    reached: int  # a resumed run can stop elsewhere


def _fixed(hook: UpdaterHook, base: float, count: Count) -> Iterator[Phase]:
    yield Phase("constant", 0, count.reached, Constant(base), "lr", "= lr")


def _step(hook: UpdaterHook, base: float, count: Count) -> Iterator[Phase]:
    name, gamma, step = hook.quantity, hook["gamma"], hook["step"]
    floor = -math.inf if hook.arguments.get("min_{}") is None else hook["min_{}"]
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
            origin = f"= {name} × gamma^{decays}" if decays > 1 else f"= {name} × gamma"
            yield Phase(f"decay {decays}", start, stop, Constant(value), "step, gamma", origin)
        else:
            yield Phase("base rate", start, stop, Constant(value), name, f"= {name}")


def _exp(hook: UpdaterHook, base: float, count: Count) -> Iterator[Phase]:
    yield Phase("decay", 0, count.reached, Geometric(base, hook["gamma"]), "gamma", "= lr")


def _inv(hook: UpdaterHook, base: float, count: Count) -> Iterator[Phase]:
    shape = Inverse(base, hook["gamma"], hook["power"])
    yield Phase("decay", 0, count.reached, shape, "gamma, power", "= lr")


def _poly(hook: UpdaterHook, base: float, count: Count) -> Iterator[Phase]:
    shape = Polynomial(base, hook["min_{}"], hook["power"], count.planned)
    floor = Goal("min_lr", shape.floor)
    yield Phase("decay", 0, count.planned, shape, "power, min_lr", "= lr", floor)
    yield Phase(OVERRUN, count.planned, count.reached, shape)


def _target(hook: UpdaterHook, base: float) -> tuple[Goal, str]:
    """Where an annealing heads, and the key that says so."""
    name = hook.quantity
    if "target_lr" in hook.arguments:
        return Goal("target_lr", hook["target_lr"]), "target_lr"
    if hook["min_{}_ratio"] is None:
        return Goal(f"min_{name}", hook["min_{}"]), f"min_{name}"
    return Goal(f"{name} × min_{name}_ratio", base * hook["min_{}_ratio"]), f"min_{name}_ratio"


def _anneal(how: str, first: float, last: float, origin: float, length: float) -> Shape:
    shape: Callable[..., Shape] = Linear if how == "linear" else HalfCosine
    return shape(first, last, origin, length or 1)


def _annealing(hook: UpdaterHook, base: float, count: Count) -> Iterator[Phase]:
    goal, key = _target(hook, base)
    flat = round(count.planned * hook.arguments.get("start_percent", 0))
    how = "linear" if hook.policy == "LinearAnnealing" else "cos"
    shape = _anneal(how, base, goal.value, flat, count.planned - flat)
    yield Phase("flat", 0, flat, Constant(base), "lr, start_percent", "= lr")
    yield Phase("annealing", flat, count.planned, shape, key, f"= {hook.quantity}", goal)
    yield Phase(OVERRUN, count.planned, count.reached, shape)


def _restarts(hook: UpdaterHook, base: float, count: Count) -> Iterator[Phase]:
    goal, _ = _target(hook, base)
    target = goal.value
    spans = pairwise([0, *accumulate(hook["periods"])])
    for n, ((start, stop), weight) in enumerate(zip(spans, hook["restart_weights"], strict=True)):
        shape = _anneal("cos", target + weight * (base - target), target, start, stop - start)
        first = "= lr" if weight == 1 else ""
        yield Phase(f"period {n + 1}", start, stop, shape, "periods", first, goal)


def _cyclic(hook: UpdaterHook, base: float, count: Count) -> Iterator[Phase]:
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
        first = f"= {name} × target_ratio[0]" if top == peak else ""
        last = Goal(f"{name} × target_ratio[1]", base * end) if bottom == end else ""
        yield Phase(names[0], start, turn, up, "target_ratio, step_ratio_up", f"= {name}")
        yield Phase(names[1], turn, stop, down, "target_ratio", first, last)


def _one_cycle(hook: UpdaterHook, base: float, count: Count) -> Iterator[Phase]:
    is_rate, total = hook.quantity == "lr", hook.arguments.get("total_steps") or count.planned
    if is_rate:
        low, high, end = base, base * hook["div_factor"], base * (1 / hook["final_div_factor"])
    else:
        low, high, end = hook["max_momentum"], hook["base_momentum"], hook["max_momentum"]
    share = hook["pct_start"]
    knots = [("rise", share * total - 1, high), ("fall", total - 1, end)]
    if hook["three_phase"]:
        knots[1:] = [("fall", 2 * share * total - 2, low), ("last fall", total - 1, end)]
    origin, value, start = 0.0, low, 0
    for name, knot, goal in knots:
        shape = _anneal(hook["anneal_strategy"], value, goal, origin, knot - origin)
        stop = max(start, math.floor(knot) + 1)
        rises = is_rate and name == "rise"
        ends = ("= max_lr / div_factor", Goal("max_lr", high)) if rises else ()
        yield Phase(name, start, stop, shape, "pct_start", *ends)
        origin, value, start = knot, goal, stop
    yield Phase(OVERRUN, start, count.reached, shape)


def _one_cycle_end(hook: UpdaterHook, planned: int) -> float:
    total = hook["total_steps"] or planned
    second_knot = math.floor(2 * hook["pct_start"] * total) - 1 if hook["three_phase"] else 0
    return int(max(total, second_knot))


def _poly_end(hook: UpdaterHook, planned: int) -> float:
    return planned + 1 if hook["power"] % 1 else math.inf  # a root of a negative number


class Policy(NamedTuple):
    phases: Callable[[UpdaterHook, float, Count], Iterator[Phase]]
    arguments: Mapping[str, Any]  # with their defaults. `...` is required; {} is lr or momentum
    # The first count for which the hook raises an error instead of giving a value.
    end: Callable[[UpdaterHook, int], float] = lambda hook, planned: math.inf
    counts_epochs: bool = True  # False if it refuses to


_FLOORS = {"min_{}": None, "min_{}_ratio": None}
_CYCLES = {"cyclic_times": 1, "step_ratio_up": 0.4, "anneal_strategy": "cos", "gamma": 1.0}
_CYCLE = {"pct_start": 0.3, "anneal_strategy": "cos", "three_phase": False}
_PEAK = {"max_lr": ..., "total_steps": None, "div_factor": 25.0, "final_div_factor": 1e4}
_MOMENTA = {"base_momentum": 0.85, "max_momentum": 0.95}
_PERIODS = {"periods": ..., "restart_weights": [1.0], **_FLOORS}
POLICIES = {
    "lr": {
        "Fixed": Policy(_fixed, {}),
        "Step": Policy(_step, {"step": ..., "gamma": 0.1, "min_{}": None}),
        "Exp": Policy(_exp, {"gamma": ...}),
        "Poly": Policy(_poly, {"power": 1.0, "min_{}": 0.0}, _poly_end),
        "Inv": Policy(_inv, {"gamma": ..., "power": 1.0}),
        "CosineAnnealing": Policy(_annealing, _FLOORS),
        "FlatCosineAnnealing": Policy(_annealing, {"start_percent": 0.75, **_FLOORS}),
        "LinearAnnealing": Policy(_annealing, _FLOORS),
        "CosineRestart": Policy(_restarts, _PERIODS, lambda hook, _: sum(hook["periods"])),
        "Cyclic": Policy(_cyclic, {"target_ratio": [10.0, 1e-4], **_CYCLES}, counts_epochs=False),
        "OneCycle": Policy(_one_cycle, _PEAK | _CYCLE, _one_cycle_end, counts_epochs=False),
    },
    "momentum": {
        "Step": Policy(_step, {"step": ..., "gamma": 0.5, "min_{}": None}),
        "CosineAnnealing": Policy(_annealing, _FLOORS),
        "LinearAnnealing": Policy(_annealing, _FLOORS),
        "Cyclic": Policy(
            _cyclic, {"target_ratio": [0.85 / 0.95, 1.0], **_CYCLES}, counts_epochs=False
        ),
        "OneCycle": Policy(_one_cycle, _MOMENTA | _CYCLE, counts_epochs=False),
    },
}
# Those of mmcv up to 0.4.3, which schedules no momentum.
EARLY_POLICIES = {
    **{name: POLICIES["lr"][name] for name in ("Fixed", "Exp", "Poly", "Inv")},
    "Step": Policy(_step, {"step": ..., "gamma": 0.1}),
    "Cosine": Policy(_annealing, {"target_lr": 0.0}),
}


def policy_of(hook: UpdaterHook) -> Policy:
    return POLICIES[hook.quantity].get(hook.policy) or EARLY_POLICIES[hook.policy]
