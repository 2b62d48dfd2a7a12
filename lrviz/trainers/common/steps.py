"""The step decay with a floor that OpenPCDet has from PointRCNN, under the same key names."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise

from lrviz.schedule import Constant, Phase
from lrviz.trainers.common.facts import Floor, Momentum
from lrviz.trainers.common.formula import OPEN, Context, Formula, Timeline, constant
from lrviz.trainers.common.reader import Reader, as_number
from lrviz.trainers.common.resume import restored

_ADAM_BETA = 0.9


def read_step_decay(
    keys: Reader,
    run: Context,
    decay: float | None,
    due: Callable[[Timeline], Iterable[int]],
    *,
    is_sgd: bool,
) -> Formula | None:
    """torch's Adam or SGD under LambdaLR. `due` gives the iterations at which the rate decays."""
    written, floor = run.lr, keys.number(key := run.key("LR_CLIP"), run.defaults.get(key))
    momentum = _read_momentum(keys, run) if is_sgd else _ADAM_BETA
    for name in ("WEIGHT_DECAY", "MOMENTUM") if is_sgd else ("WEIGHT_DECAY",):
        if (as_number(keys.root.get(run.key(name))) or 0) < 0:
            keys.reject(run.key(name), f"{name} is negative", "set it to 0 or more", blocks=False)
    if written is not None and written <= 0:
        keys.reject(run.key("LR"), f"LR is {written:g}", "set it above 0")
    if written and floor:
        keys.note(Floor(key, floor, written, holds=True))
    if not written or momentum is None or decay is None or floor is None:
        return None
    # torch takes the optimizer's settings from the checkpoint, but the floor stays a share of LR.
    saved = run.saved.kept if run.saved else {}
    kept = {
        name: restored(keys, run.key(name), value, saved.get(name), run.afresh)
        for name, value in (("LR", written), ("MOMENTUM", momentum))
    }
    return Formula(
        lambda timeline: _steps(kept["LR"], due(timeline), decay, floor / written),
        constant(kept["MOMENTUM"], "MOMENTUM" if is_sgd else ""),
        "momentum" if is_sgd else "Adam β1",
        kept,
    )


def _read_momentum(keys: Reader, run: Context) -> float | None:
    momentum = keys.number(key := run.key("MOMENTUM"), run.defaults.get(key))
    if momentum is not None:
        keys.note(Momentum(key, momentum))
    return momentum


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
