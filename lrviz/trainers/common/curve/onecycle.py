"""fastai's one-cycle, which OpenPCDet, PointRCNN and Det3D all carry a copy of."""

from lrviz.schedule import OVERRUN, WARM_UP, Cosine, Goal, Phase
from lrviz.trainers.common.config.facts import Momentum, Warmup
from lrviz.trainers.common.config.reader import Reader
from lrviz.trainers.common.curve.formula import OPEN, Context, Formula, Phases, Timeline
from lrviz.trainers.common.rules.kinds import cycle_never_falls
from lrviz.words import short_key


def read_one_cycle(keys: Reader, run: Context) -> Formula | None:
    share, momenta = read_momentum_cycle(keys, run)
    lr, key, share_key = run.lr, run.key("DIV_FACTOR"), run.key("PCT_START")
    divisor = keys.number(key, run.defaults.get(key))
    lr_name, divisor_name, share_name = map(short_key, (run.key("LR"), key, share_key))
    note_rise(keys, share_key, key, lr / divisor if lr and divisor else 0)
    if divisor == 0:
        keys.reject(key, f"{lr_name} is divided by a {divisor_name} of 0", "10 is usual")
    if lr is None or not divisor or share is None:
        return None
    low, origin = lr / divisor, f"{lr_name} / {divisor_name}"

    def rates(timeline: Timeline) -> list[Phase]:
        peak, total = int(share * timeline.total), timeline.total
        rise, fall = Cosine(low, lr, 0, peak), Cosine(lr, low / 1e4, peak, total - peak or 1)
        first = origin if timeline.start else "low_lr"  # a resumed run's low_lr is another
        top, bottom = Goal(lr_name, rise.last), Goal(f"{first} / 1e4", fall.last)
        end = max(peak, total)
        return [
            Phase(WARM_UP, 0, peak, rise, f"{share_name}, {divisor_name}", f"= {origin}", top),
            Phase(
                "annealing", peak, end, fall, f"{lr_name}, {divisor_name}", f"= {lr_name}", bottom
            ),
            Phase(OVERRUN, end, OPEN, fall),
        ]

    return Formula(rates, momenta)


def note_rise(keys: Reader, share_key: str, divisor_key: str, low: float) -> None:
    """The first part of any one-cycle, torch's too, which begins at the rate `low`."""
    share = keys.root.get(share_key)
    # With a divisor of 1 the rise is flat, which is how people ask for a constant rate.
    if isinstance(share, int | float) and share >= 1 and keys.root.get(divisor_key) != 1:
        keys.report(cycle_never_falls(share_key, share, moves_rate=True))
    keys.note(Warmup(share_key, 0, divisor_key, low))


def read_momentum_cycle(keys: Reader, run: Context) -> tuple[float | None, Phases]:
    """With the share of the run at which it turns, or None if that is unusable."""
    key = run.key("MOMS")
    is_left_out = bool(keys.tree.partial) and not keys.root.find(key)
    moms = keys.numbers(key, 2, run.defaults.get(key), needed=not is_left_out)
    if moms:
        keys.note(Momentum(key, max(moms)))
    share = _read_share(keys, run)

    def momenta(timeline: Timeline) -> list[Phase]:
        if not moms or share is None:
            return []
        (high, low), turn, total = moms, int(share * timeline.total), timeline.total
        return [
            Phase("down", 0, turn, Cosine(high, low, 0, turn), short_key(key)),
            Phase("up", turn, OPEN, Cosine(low, high, turn, total - turn or 1), short_key(key)),
        ]

    return share, momenta


def _read_share(keys: Reader, run: Context) -> float | None:
    share = keys.number(key := run.key("PCT_START"), run.defaults.get(key))
    if share is not None and share <= 0:
        remedy = "for next to no warm-up, use a small share such as 0.01"
        keys.reject(key, f"{short_key(key)} is {share:g}", remedy, blocks=share < 0)
    elif share and run.total and share * run.total < 1:
        message = f"{short_key(key)} of {run.total:,} iterations is less than one iteration"
        keys.reject(key, message, "raise it, or train longer", blocks=False)
    return share
