"""The optimizers and the step decay that OpenPCDet has from PointRCNN, under the same key names."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

from lrviz.schedule import Constant, Phase
from lrviz.trainers.common.config.facts import Floor, Momentum
from lrviz.trainers.common.config.reader import Reader, as_number
from lrviz.trainers.common.config.resume import restore_from_checkpoint
from lrviz.trainers.common.curve.formula import OPEN, Context, Formula, Phases, Timeline

_ADAM_BETA = 0.9


class Optimizer(NamedTuple):
    """torch's own Adam or SGD, with the values that it runs with."""

    lr: float
    momentum: float
    is_sgd: bool

    def make_formula(self, rates: Phases) -> Formula:
        """Make the formula of a run with these rates, and this optimizer's constant momentum."""
        momentum_key = "MOMENTUM" if self.is_sgd else ""
        momentum_phases = [Phase("constant", 0, OPEN, Constant(self.momentum), momentum_key)]
        return Formula(
            rates=rates,
            momenta=lambda timeline: momentum_phases,
            momentum_name="momentum" if self.is_sgd else "Adam β1",
            kept={"LR": self.lr, "MOMENTUM": self.momentum},
        )


def read_optimizer(keys: Reader, run: Context, *, is_sgd: bool) -> Optimizer | None:
    """Read the rate and momentum of torch's SGD, or else Adam. Returns None if one is unusable.

    On a resume, torch takes both from the checkpoint, and so does this.
    """
    momentum_key = run.key("MOMENTUM")
    momentum = keys.number(momentum_key, run.defaults.get(momentum_key)) if is_sgd else _ADAM_BETA
    keys.note(Momentum(momentum_key, momentum or 0))
    checked_names = ("LR", "WEIGHT_DECAY", "MOMENTUM") if is_sgd else ("LR", "WEIGHT_DECAY")
    for name in checked_names:
        key = run.key(name)
        value = as_number(keys.root.get(key))
        if value is not None and value < 0:
            keys.reject(key, f"{name} is negative", "remove the minus sign", blocks=name == "LR")
    if run.lr is None or momentum is None:
        return None
    saved = run.saved.kept if run.saved else {}
    advice = run.new_schedule_advice
    lr = restore_from_checkpoint(keys, run.key("LR"), run.lr, saved.get("LR"), advice)
    momentum = restore_from_checkpoint(keys, momentum_key, momentum, saved.get("MOMENTUM"), advice)
    return Optimizer(lr=lr, momentum=momentum, is_sgd=is_sgd)


def read_step_decay(
    keys: Reader,
    run: Context,
    decay: float | None,
    list_milestones: Callable[[Timeline], Iterable[int]],
    *,
    is_sgd: bool,
) -> Formula | None:
    """Read a step schedule with the floor LR_CLIP. Returns None if a value is unusable.

    The rate is multiplied by `decay` at each iteration that `list_milestones` gives.
    """
    optimizer = read_optimizer(keys, run, is_sgd=is_sgd)
    floor_key = run.key("LR_CLIP")
    floor = keys.number(floor_key, run.defaults.get(floor_key))
    if run.lr == 0:
        keys.reject(run.key("LR"), "LR is 0, and LR_CLIP is divided by it", "set it above 0")
    if not (optimizer and run.lr) or decay is None or floor is None:
        return None
    keys.note(Floor(floor_key, value=floor, rate=run.lr, holds=True))
    floor_share = floor / run.lr  # of the file's rate, whatever a checkpoint puts back

    def make_rate_phases(timeline: Timeline) -> list[Phase]:
        return _make_step_phases(optimizer.lr, list_milestones(timeline), decay, floor_share)

    return optimizer.make_formula(make_rate_phases)


def _make_step_phases(
    lr: float, milestones: Iterable[int], decay: float, floor_share: float
) -> list[Phase]:
    """Make the flat phases of a rate that is multiplied by `decay` at each milestone iteration.

    The rate starts at `lr`, and never falls below `lr * floor_share`.
    """
    decays_at = Counter(max(0, iteration) for iteration in milestones)
    edges = sorted({0, OPEN, *(iteration for iteration in decays_at if iteration < OPEN)})
    phases = []
    factor = 1.0
    decays = 0
    for start, stop in pairwise(edges):
        for _ in range(decays_at[start]):
            factor *= decay  # one at a time as in the trainer, since a power rounds differently
            decays += 1
        shape = Constant(lr * max(factor, floor_share))
        if floor_share > factor:
            phase = Phase("floor", start, stop, shape, keys="LR_CLIP", first="= LR_CLIP")
        elif decays:
            keys = "DECAY_STEP_LIST, LR_DECAY"
            power = f"^{decays}" if decays > 1 else ""
            formula = f"= LR × LR_DECAY{power}"
            phase = Phase(f"decay {decays}", start, stop, shape, keys=keys, first=formula)
        else:
            phase = Phase("base rate", start, stop, shape, keys="LR", first="= LR")
        phases.append(phase)
    return phases
