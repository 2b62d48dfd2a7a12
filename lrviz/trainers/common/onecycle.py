"""fastai's one-cycle, which OpenPCDet, PointRCNN and Det3D all carry a copy of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lrviz.limits import ITERATIONS
from lrviz.schedule import Cosine, Goal, Phase
from lrviz.trainers.common.facts import Momentum, Warmup
from lrviz.trainers.common.kinds import cycle_never_falls
from lrviz.trainers.common.reader import Reader
from lrviz.words import short

# The formulas hold for any iteration: a resumed run can go past the end that they were sized for.
OPEN = 4 * ITERATIONS


class CycleKeys(NamedTuple):
    """Where a trainer keeps the cycle's numbers."""

    lr: str
    div_factor: str
    pct_start: str
    moms: str


class MomentumCycle(NamedTuple):
    keys: CycleKeys
    pct_start: float
    moms: Sequence[float]  # empty where an excerpt leaves them out

    def phases(self, total: int) -> list[Phase]:
        if not self.moms:
            return []
        (high, low), turn, name = self.moms, int(self.pct_start * total), short(self.keys.moms)
        return [
            Phase("down", 0, turn, Cosine(high, low, 0, turn), name),
            Phase("up", turn, OPEN, Cosine(low, high, turn, total - turn or 1), name),
        ]


class OneCycle(NamedTuple):
    lr: float
    div_factor: float
    momentum: MomentumCycle

    def phases(self, total: int, start: int = 0) -> list[Phase]:
        lr, divisor, share, _ = map(short, self.momentum.keys)
        low, peak = self.lr / self.div_factor, int(self.momentum.pct_start * total)
        rise = Cosine(low, self.lr, 0, peak)
        fall = Cosine(self.lr, low / 1e4, peak, total - peak or 1)
        first = f"{lr} / {divisor}" if start else "low_lr"  # a resumed run's low_lr is another
        end, top, bottom = max(peak, total), Goal(lr, rise.last), Goal(f"{first} / 1e4", fall.last)
        return [
            Phase("warm-up", 0, peak, rise, f"{share}, {divisor}", f"= {lr} / {divisor}", top),
            Phase("annealing", peak, end, fall, f"{lr}, {divisor}", f"= {lr}", bottom),
            Phase("overrun", end, OPEN, fall),
        ]


def read_one_cycle(
    keys: Reader,
    names: CycleKeys,
    lr: float | None,
    total: int | None,
    defaults: Mapping[str, Any] = {},
) -> OneCycle | None:
    momentum = read_momentum_cycle(keys, names, total, defaults)
    divisor = keys.number(names.div_factor, defaults.get(names.div_factor))
    share = keys.root.get(names.pct_start)
    # With a divisor of 1 the rise is flat, which is how people ask for a constant rate.
    if isinstance(share, int | float) and share >= 1 and divisor != 1:
        keys.report(cycle_never_falls(names.pct_start, share, moves_rate=True))
    if divisor == 0:
        message = f"{short(names.lr)} is divided by a {short(names.div_factor)} of 0"
        keys.reject(names.div_factor, message, "10 is usual")
    if lr is None or not divisor:
        return None
    keys.note(Warmup(names.pct_start, 0, names.div_factor, lr / divisor))
    return OneCycle(lr, divisor, momentum) if momentum else None


def read_momentum_cycle(
    keys: Reader, names: CycleKeys, total: int | None, defaults: Mapping[str, Any] = {}
) -> MomentumCycle | None:
    is_left_out = bool(keys.tree.partial) and not keys.root.find(names.moms)
    moms = keys.numbers(names.moms, 2, defaults.get(names.moms), needed=not is_left_out)
    if moms:
        keys.note(Momentum(names.moms, max(moms)))
    key, share = names.pct_start, keys.number(names.pct_start, defaults.get(names.pct_start))
    if share is None:
        return None
    if share <= 0:
        remedy = "for next to no warm-up, use a small share such as 0.01"
        keys.reject(key, f"{short(key)} is {share:g}", remedy, blocks=share < 0)
    elif total and share * total < 1:
        message = f"{short(key)} of {total:,} iterations is less than one iteration"
        keys.reject(key, message, "raise it, or train longer", blocks=False)
    return MomentumCycle(names, share, moms or ())
