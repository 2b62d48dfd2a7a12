"""fastai's one-cycle, which OpenPCDet, PointRCNN and Det3D all carry a copy of."""

from lrviz.schedule import OVERRUN, WARM_UP, Cosine, Goal, Phase
from lrviz.trainers.common.config.facts import Momentum, Warmup
from lrviz.trainers.common.config.reader import Reader
from lrviz.trainers.common.curve.formula import OPEN, Context, Formula, Phases, Timeline
from lrviz.trainers.common.rules.kinds import cycle_never_falls
from lrviz.words import short_key


def read_one_cycle(keys: Reader, run: Context) -> Formula | None:
    """Read the keys of a one-cycle schedule, and return its formula, or None if one is unusable.

    The rate rises on a cosine from LR / DIV_FACTOR to LR in the first PCT_START of the run. It
    then falls on a cosine to a ten-thousandth of where it began.
    """
    rise_share, momenta = read_momentum_cycle(keys, run)
    lr = run.lr
    divisor_key = run.key("DIV_FACTOR")
    share_key = run.key("PCT_START")
    divisor = keys.number(divisor_key, run.defaults.get(divisor_key))
    lr_name = short_key(run.key("LR"))
    divisor_name = short_key(divisor_key)
    note_rise(keys, share_key, divisor_key, lr / divisor if lr and divisor else 0)
    if divisor == 0:
        keys.reject(divisor_key, f"{lr_name} is divided by a {divisor_name} of 0", "10 is usual")
    if lr is None or not divisor or rise_share is None:
        return None
    low_lr = lr / divisor
    low_lr_formula = f"{lr_name} / {divisor_name}"
    rise_keys = f"{short_key(share_key)}, {divisor_name}"
    fall_keys = f"{lr_name}, {divisor_name}"

    def make_rate_phases(timeline: Timeline) -> list[Phase]:
        peak = int(rise_share * timeline.total)
        end = max(peak, timeline.total)
        rise = Cosine(low_lr, lr, 0, peak)
        fall = Cosine(lr, low_lr / 1e4, peak, timeline.total - peak or 1)
        # A resumed run does not start at low_lr, so its goal spells that rate out.
        low_lr_name = low_lr_formula if timeline.start else "low_lr"
        top = Goal(lr_name, rise.last)
        bottom = Goal(f"{low_lr_name} / 1e4", fall.last)
        return [
            Phase(WARM_UP, 0, peak, rise, keys=rise_keys, first=f"= {low_lr_formula}", last=top),
            Phase("annealing", peak, end, fall, keys=fall_keys, first=f"= {lr_name}", last=bottom),
            Phase(OVERRUN, end, OPEN, fall),
        ]

    return Formula(make_rate_phases, momenta)


def note_rise(keys: Reader, share_key: str, divisor_key: str, low: float) -> None:
    """Note the rise of a one-cycle from the rate `low`, and report one that takes the whole run.

    `share_key` holds the share of the run that the rise takes, and `divisor_key` what the peak rate
    is divided by at the start. It serves torch's one-cycle too.
    """
    share = keys.root.get(share_key)
    # With a divisor of 1 the rise is flat, which is how people ask for a constant rate.
    if isinstance(share, int | float) and share >= 1 and keys.root.get(divisor_key) != 1:
        keys.report(cycle_never_falls(share_key, share, moves_rate=True))
    keys.note(Warmup(share_key, iterations=0, rate_key=divisor_key, rate=low))


def read_momentum_cycle(keys: Reader, run: Context) -> tuple[float | None, Phases]:
    """Read the momentum of a one-cycle, which falls from MOMS[0] to MOMS[1] and then rises again.

    Returns the share of the run at which it turns, or None if that is unusable, and the function
    that gives its phases.
    """
    key = run.key("MOMS")
    is_left_out = bool(keys.tree.partial) and not keys.root.find(key)
    extremes = keys.numbers(key, length=2, default=run.defaults.get(key), needed=not is_left_out)
    if extremes:
        keys.note(Momentum(key, max(extremes)))
    share = _read_rise_share(keys, run)

    def make_momentum_phases(timeline: Timeline) -> list[Phase]:
        if not extremes or share is None:
            return []
        high, low = extremes
        turn = int(share * timeline.total)
        down = Cosine(high, low, 0, turn)
        up = Cosine(low, high, turn, timeline.total - turn or 1)
        return [
            Phase("down", 0, turn, down, keys=short_key(key)),
            Phase("up", turn, OPEN, up, keys=short_key(key)),
        ]

    return share, make_momentum_phases


def _read_rise_share(keys: Reader, run: Context) -> float | None:
    """Read PCT_START, the share of the run in which the rate rises, and report one too small."""
    key = run.key("PCT_START")
    share = keys.number(key, run.defaults.get(key))
    if share is not None and share <= 0:
        remedy = "for almost no warm-up, use a small share such as 0.01"
        keys.reject(key, f"{short_key(key)} is {share:g}", remedy, blocks=share < 0)
    elif share and run.total and share * run.total < 1:
        message = f"{short_key(key)} of {run.total:,} iterations is less than one iteration"
        keys.reject(key, message, "raise it, or train longer", blocks=False)
    return share
