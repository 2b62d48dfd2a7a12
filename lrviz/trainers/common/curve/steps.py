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

    def following(self, rates: Phases) -> Formula:
        key, name = ("MOMENTUM", "momentum") if self.is_sgd else ("", "Adam β1")
        momenta = [Phase("constant", 0, OPEN, Constant(self.momentum), key)]
        return Formula(rates, lambda _: momenta, name, {"LR": self.lr, "MOMENTUM": self.momentum})


def read_optimizer(keys: Reader, run: Context, *, is_sgd: bool) -> Optimizer | None:
    """On a resume torch takes these settings from the checkpoint."""
    key = run.key("MOMENTUM")
    momentum = keys.number(key, run.defaults.get(key)) if is_sgd else _ADAM_BETA
    keys.note(Momentum(key, momentum or 0))
    for name in ("LR", "WEIGHT_DECAY", "MOMENTUM") if is_sgd else ("LR", "WEIGHT_DECAY"):
        if (as_number(keys.root.get(run.key(name))) or 0) < 0:
            keys.reject(
                run.key(name), f"{name} is negative", "remove the sign", blocks=name == "LR"
            )
    if run.lr is None or momentum is None:
        return None
    saved = run.saved.kept if run.saved else {}
    lr = restore_from_checkpoint(
        keys, run.key("LR"), run.lr, saved.get("LR"), run.new_schedule_advice
    )
    return Optimizer(
        lr,
        restore_from_checkpoint(
            keys, key, momentum, saved.get("MOMENTUM"), run.new_schedule_advice
        ),
        is_sgd,
    )


def read_step_decay(
    keys: Reader,
    run: Context,
    decay: float | None,
    due: Callable[[Timeline], Iterable[int]],
    *,
    is_sgd: bool,
) -> Formula | None:
    """`due` gives the iterations at which the rate decays."""
    optimizer, written = read_optimizer(keys, run, is_sgd=is_sgd), run.lr
    floor = keys.number(key := run.key("LR_CLIP"), run.defaults.get(key))
    if written == 0:
        keys.reject(run.key("LR"), "LR is 0, and LR_CLIP is divided by it", "set it above 0")
    if not (optimizer and written) or decay is None or floor is None:
        return None
    keys.note(Floor(key, floor, written, holds=True))
    share = floor / written  # of the file's rate, whatever a checkpoint puts back
    return optimizer.following(lambda timeline: _steps(optimizer.lr, due(timeline), decay, share))


def _steps(lr: float, milestones: Iterable[int], decay: float, floor: float) -> list[Phase]:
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
