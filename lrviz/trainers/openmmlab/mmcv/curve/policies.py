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
    safe_power,
)

_MOST_NAMED_DECAYS = 12
# The arguments min_lr and min_lr_ratio, or min_momentum and min_momentum_ratio.
FLOOR = "min_{}"
FLOOR_RATIO = "min_{}_ratio"


@dataclass(frozen=True)
class UpdaterHook:
    """The hook that `lr_config` or `momentum_config` makes. `hook[name]` is a policy's argument."""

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

    def config_key(self, name: str) -> str:
        """Return the config's dotted key for an argument. {} in its name is lr or momentum."""
        return f"{self.quantity}_config.{name.format(self.quantity)}"

    def warmup_length(self, epoch_length: int) -> int:
        """Return the warm-up's length in iterations, given the iterations of an epoch."""
        return self.warmup_iters * (epoch_length if self.warmup_by_epoch else 1)

    @property
    def unit(self) -> str:
        return "epoch" if self.by_epoch else "iteration"


class HookLength(NamedTuple):
    """The length of a run in a hook's own unit, epochs or iterations."""

    planned: int  # what the hook is sized for
    reached: int  # where the run stops; a resumed run can stop elsewhere


def _fixed_phases(hook: UpdaterHook, base: float, length: HookLength) -> Iterator[Phase]:
    """Yield the one phase of the Fixed policy, which keeps the starting value `base`."""
    yield Phase("constant", 0, length.reached, Constant(base), keys="lr", first="= lr")


def _step_phases(hook: UpdaterHook, base: float, length: HookLength) -> Iterator[Phase]:
    """Yield the phases of the Step policy: `base` is multiplied by gamma at each step.

    `step` is a list of points or an interval. The value never falls below the hook's floor.
    """
    name = hook.quantity
    gamma = hook["gamma"]
    step = hook["step"]
    floor = -math.inf if hook.arguments.get(FLOOR) is None else hook[FLOOR]
    if not isinstance(step, list):
        if length.reached > step * _MOST_NAMED_DECAYS:
            stairs = Stairs(Geometric(base, gamma, floor), step)
            yield Phase("decays", 0, length.reached, stairs, keys="step, gamma", first=f"= {name}")
            return
        step = list(range(step, length.reached, step))
    # The hook looks for the first step that lies ahead, so one out of order waits for its turn.
    edges = [0, *accumulate(step, max), max([length.reached, *step])]
    for decays, (start, stop) in enumerate(pairwise(edges)):
        value = base * safe_power(gamma, decays)
        if value < floor:
            key = f"min_{name}"
            yield Phase("floor", start, stop, Constant(floor), keys=key, first=f"= {key}")
        elif decays:
            first = f"= {name} × gamma^{decays}" if decays > 1 else f"= {name} × gamma"
            shape = Constant(value)
            yield Phase(f"decay {decays}", start, stop, shape, keys="step, gamma", first=first)
        else:
            yield Phase("base rate", start, stop, Constant(value), keys=name, first=f"= {name}")


def _exp_phases(hook: UpdaterHook, base: float, length: HookLength) -> Iterator[Phase]:
    """Yield the one phase of the Exp policy: base × gamma^t."""
    shape = Geometric(base, hook["gamma"])
    yield Phase("decay", 0, length.reached, shape, keys="gamma", first="= lr")


def _inv_phases(hook: UpdaterHook, base: float, length: HookLength) -> Iterator[Phase]:
    """Yield the one phase of the Inv policy: base × (1 + gamma × t)^-power."""
    shape = Inverse(base, hook["gamma"], hook["power"])
    yield Phase("decay", 0, length.reached, shape, keys="gamma, power", first="= lr")


def _poly_phases(hook: UpdaterHook, base: float, length: HookLength) -> Iterator[Phase]:
    """Yield the phases of the Poly policy: a decay from `base` to min_lr, and what runs past it."""
    shape = Polynomial(base, floor=hook[FLOOR], exponent=hook["power"], length=length.planned)
    floor = Goal("min_lr", shape.floor)
    yield Phase("decay", 0, length.planned, shape, keys="power, min_lr", first="= lr", last=floor)
    yield Phase(OVERRUN, length.planned, length.reached, shape)


def _find_annealing_goal(hook: UpdaterHook, base: float) -> tuple[Goal, str]:
    """Return the value that an annealing from `base` heads for, and the key that sets it."""
    name = hook.quantity
    if "target_lr" in hook.arguments:  # mmcv 0.x
        return Goal("target_lr", hook["target_lr"]), "target_lr"
    if hook[FLOOR_RATIO] is None:
        return Goal(f"min_{name}", hook[FLOOR]), f"min_{name}"
    return Goal(f"{name} × min_{name}_ratio", base * hook[FLOOR_RATIO]), f"min_{name}_ratio"


def _anneal(strategy: str, first: float, last: float, origin: float, length: float) -> Shape:
    """Make a "linear" or "cos" shape, from `first` at `origin` to `last` at `origin + length`."""
    shape: Callable[..., Shape] = Linear if strategy == "linear" else HalfCosine
    return shape(first, last, origin, length or 1)


def _annealing_phases(hook: UpdaterHook, base: float, length: HookLength) -> Iterator[Phase]:
    """Yield the phases of a cosine or linear annealing from `base` to the hook's floor.

    FlatCosineAnnealing first holds `base` for start_percent of the run.
    """
    goal, key = _find_annealing_goal(hook, base)
    flat = round(length.planned * hook.arguments.get("start_percent", 0))
    strategy = "linear" if hook.policy == "LinearAnnealing" else "cos"
    shape = _anneal(strategy, base, goal.value, flat, length.planned - flat)
    first = f"= {hook.quantity}"
    yield Phase("flat", 0, flat, Constant(base), keys="lr, start_percent", first="= lr")
    yield Phase("annealing", flat, length.planned, shape, keys=key, first=first, last=goal)
    yield Phase(OVERRUN, length.planned, length.reached, shape)


def _restart_phases(hook: UpdaterHook, base: float, length: HookLength) -> Iterator[Phase]:
    """Yield a phase for each period of CosineRestart: a cosine down to the hook's floor.

    Each starts at its restart weight of the way from the floor up to `base`.
    """
    goal, _ = _find_annealing_goal(hook, base)
    floor = goal.value
    start = 0
    periods = zip(hook["periods"], hook["restart_weights"], strict=True)
    for number, (period, weight) in enumerate(periods, 1):
        stop = start + period
        shape = _anneal("cos", floor + weight * (base - floor), floor, start, period)
        first = "= lr" if weight == 1 else ""
        yield Phase(f"period {number}", start, stop, shape, keys="periods", first=first, last=goal)
        start = stop


def _cyclic_phases(hook: UpdaterHook, base: float, length: HookLength) -> Iterator[Phase]:
    """Yield a rise and a fall for each cycle of the Cyclic policy.

    A cycle goes from `base` to base × target_ratio[0], and then to base × target_ratio[1]. Gamma
    moves each later cycle's peak towards `base`.
    """
    name = hook.quantity
    strategy = hook["anneal_strategy"]
    peak_ratio, end_ratio = hook["target_ratio"]
    period = length.planned // hook["cyclic_times"]
    rise_length = int(hook["step_ratio_up"] * period)
    for cycle, start in enumerate(range(0, length.reached, period)):
        scale = safe_power(hook["gamma"], cycle)
        if rise_length:
            top = 1 - scale + peak_ratio * scale
            bottom = end_ratio
        else:
            # The hook then takes the fall for the rise, and shrinks its end instead of the peak.
            top = peak_ratio
            bottom = 1 - scale + end_ratio * scale
        turn = start + rise_length
        is_only_cycle = hook["cyclic_times"] == 1 and cycle == 0
        yield Phase(
            name="rise" if is_only_cycle else "cycles",
            start=start,
            stop=turn,
            shape=_anneal(strategy, base, base * top, start, rise_length),
            keys="target_ratio, step_ratio_up",
            first=f"= {name}",
        )
        yield Phase(
            name="fall" if is_only_cycle else "cycles",
            start=turn,
            stop=start + period,
            shape=_anneal(strategy, base * top, base * bottom, turn, period - rise_length),
            keys="target_ratio",
            first=f"= {name} × target_ratio[0]" if top == peak_ratio else "",
            last=Goal(f"{name} × target_ratio[1]", base * end_ratio) if bottom == end_ratio else "",
        )


class _CycleLeg(NamedTuple):
    """One phase of the OneCycle policy, by the point at which it ends."""

    name: str
    last_step: float  # may lie between two iterations
    last_value: float


def _one_cycle_phases(hook: UpdaterHook, base: float, length: HookLength) -> Iterator[Phase]:
    """Yield the phases of the OneCycle policy: a rise, one or two falls, and what runs past them.

    The rate starts at `base`, which is max_lr / div_factor. The momentum moves the opposite way
    between the hook's own two values.
    """
    is_rate = hook.quantity == "lr"
    total = hook.arguments.get("total_steps") or length.planned
    if is_rate:
        initial = base
        turning = base * hook["div_factor"]
        final = base * (1 / hook["final_div_factor"])
    else:
        initial = hook["max_momentum"]
        turning = hook["base_momentum"]
        final = hook["max_momentum"]
    share = hook["pct_start"]
    legs = [_CycleLeg("rise", share * total - 1, turning)]
    if hook["three_phase"]:
        legs.append(_CycleLeg("fall", 2 * share * total - 2, initial))
        legs.append(_CycleLeg("last fall", total - 1, final))
    else:
        legs.append(_CycleLeg("fall", total - 1, final))
    origin = 0.0
    value = initial
    start = 0
    for leg in legs:
        steps = leg.last_step - origin
        shape = _anneal(hook["anneal_strategy"], value, leg.last_value, origin, steps)
        stop = max(start, math.floor(leg.last_step) + 1)
        phase = Phase(leg.name, start, stop, shape, keys="pct_start")
        if is_rate and leg.name == "rise":
            phase = phase._replace(first="= max_lr / div_factor", last=Goal("max_lr", turning))
        yield phase
        origin = leg.last_step
        value = leg.last_value
        start = stop
    yield Phase(OVERRUN, start, length.reached, shape)


def _find_one_cycle_end(hook: UpdaterHook, planned: int) -> float:
    """Return the first iteration for which OneCycle has no rate, in a run of `planned` ones.

    With three phases and a pct_start above a half, the second phase ends after the total.
    """
    total = hook["total_steps"] or planned
    second_phase_end = math.floor(2 * hook["pct_start"] * total) - 1 if hook["three_phase"] else 0
    return int(max(total, second_phase_end))


def _find_poly_end(hook: UpdaterHook, planned: int) -> float:
    """Return the first step for which Poly has no rate, or infinity if it always has one.

    After the `planned` steps, a fractional power is a root of a negative number.
    """
    return planned + 1 if hook["power"] % 1 else math.inf


class Policy(NamedTuple):
    """One value of `policy`: its curve, and the arguments that its hook takes."""

    phases: Callable[[UpdaterHook, float, HookLength], Iterator[Phase]]
    arguments: Mapping[str, Any]  # with their defaults. `...` is required; {} is lr or momentum
    # The first count for which the hook raises an error instead of giving a value.
    end: Callable[[UpdaterHook, int], float] = lambda hook, planned: math.inf
    counts_epochs: bool = True  # False if it refuses to


_FLOOR_ARGUMENTS = {FLOOR: None, FLOOR_RATIO: None}
_CYCLIC_ARGUMENTS = {
    "cyclic_times": 1,
    "step_ratio_up": 0.4,
    "anneal_strategy": "cos",
    "gamma": 1.0,
}
_ONE_CYCLE_ARGUMENTS = {"pct_start": 0.3, "anneal_strategy": "cos", "three_phase": False}
_ONE_CYCLE_RATES = {"max_lr": ..., "total_steps": None, "div_factor": 25.0, "final_div_factor": 1e4}
_ONE_CYCLE_MOMENTA = {"base_momentum": 0.85, "max_momentum": 0.95}
_RESTART_ARGUMENTS = {"periods": ..., "restart_weights": [1.0], **_FLOOR_ARGUMENTS}
POLICIES = {
    "lr": {
        "Fixed": Policy(_fixed_phases, {}),
        "Step": Policy(_step_phases, {"step": ..., "gamma": 0.1, FLOOR: None}),
        "Exp": Policy(_exp_phases, {"gamma": ...}),
        "Poly": Policy(_poly_phases, {"power": 1.0, FLOOR: 0.0}, _find_poly_end),
        "Inv": Policy(_inv_phases, {"gamma": ..., "power": 1.0}),
        "CosineAnnealing": Policy(_annealing_phases, _FLOOR_ARGUMENTS),
        "FlatCosineAnnealing": Policy(
            _annealing_phases, {"start_percent": 0.75, **_FLOOR_ARGUMENTS}
        ),
        "LinearAnnealing": Policy(_annealing_phases, _FLOOR_ARGUMENTS),
        "CosineRestart": Policy(
            _restart_phases, _RESTART_ARGUMENTS, lambda hook, _: sum(hook["periods"])
        ),
        "Cyclic": Policy(
            _cyclic_phases, {"target_ratio": [10.0, 1e-4], **_CYCLIC_ARGUMENTS}, counts_epochs=False
        ),
        "OneCycle": Policy(
            _one_cycle_phases,
            _ONE_CYCLE_RATES | _ONE_CYCLE_ARGUMENTS,
            _find_one_cycle_end,
            counts_epochs=False,
        ),
    },
    "momentum": {
        "Step": Policy(_step_phases, {"step": ..., "gamma": 0.5, FLOOR: None}),
        "CosineAnnealing": Policy(_annealing_phases, _FLOOR_ARGUMENTS),
        "LinearAnnealing": Policy(_annealing_phases, _FLOOR_ARGUMENTS),
        "Cyclic": Policy(
            _cyclic_phases,
            {"target_ratio": [0.85 / 0.95, 1.0], **_CYCLIC_ARGUMENTS},
            counts_epochs=False,
        ),
        "OneCycle": Policy(
            _one_cycle_phases, _ONE_CYCLE_MOMENTA | _ONE_CYCLE_ARGUMENTS, counts_epochs=False
        ),
    },
}
# Those of mmcv up to 0.4.3, which schedules no momentum.
EARLY_POLICIES = {
    **{name: POLICIES["lr"][name] for name in ("Fixed", "Exp", "Poly", "Inv")},
    "Step": Policy(_step_phases, {"step": ..., "gamma": 0.1}),
    "Cosine": Policy(_annealing_phases, {"target_lr": 0.0}),
}


def get_policy(hook: UpdaterHook) -> Policy:
    """Look a hook's policy up among those of mmcv 1.x, and else among those of mmcv 0.x."""
    return POLICIES[hook.quantity].get(hook.policy) or EARLY_POLICIES[hook.policy]
