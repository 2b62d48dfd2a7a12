"""Where a resumed run's rate ends, and the new schedules that would bring it down."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common.config.facts import HighEnd, Rate
from lrviz.trainers.common.options import changed
from lrviz.trainers.common.plan import Plan, make_plan
from lrviz.words import format_count, format_proposal, round_proposal, short_key

_HIGH_SHARE = 0.2  # of the peak rate
_FAR = 5  # the factor between two rates of which one is far lower
_ANNEALED_SHARE = 0.001  # below it, the last rates of two runs are as good as equal
_PROBES = 16  # the steps in which two curves are compared
_ALIKE = 0.05  # of the peak rate: two epoch lengths sample one curve at slightly different points


class Remedy(NamedTuple):
    text: str
    proposal: Proposal | None = None


def simulate_from_scratch(plan: Plan[Any]) -> Schedule | None:
    """Give the schedule that this launch would have without its checkpoint."""
    launch = replace(plan.launch, checkpoint=None, problems=())
    try:
        launch = changed(launch, plan.trainer.fresh_start)
        return make_plan(plan.trainer, plan.document, launch).schedule
    except LrvizError:
        return None


def find_high_end(plan: Plan[Any]) -> HighEnd | None:
    """Find out whether it is the resume that leaves the rate high at the end of the run."""
    resumed = plan.schedule
    if not (resumed and plan.is_resumed and resumed.start):
        return None
    from_scratch = simulate_from_scratch(plan)
    unbroken = plan.earlier.schedule if plan.earlier else None
    first = unbroken or from_scratch
    if first is None:
        return None
    peak = max(_peak_rate(resumed), _peak_rate(first))
    end = _last_rate(resumed)
    if peak <= 0 or end <= _HIGH_SHARE * peak:
        return None
    # A run that ends high without the checkpoint too is what the user has asked for.
    others = [other for other in (from_scratch, unbroken) if other]
    if all(_FAR * _last_share(other) <= end / peak for other in others):
        return HighEnd(end, peak, _last_rate(others[0]))
    if unbroken and _climbs_after(resumed, unbroken):
        return HighEnd(end, peak, _last_rate(unbroken))
    return None


def _climbs_after(resumed: Schedule, unbroken: Schedule) -> bool:
    """Tell whether a run that was made longer reaches its old end, and then climbs again."""
    if resumed.stop <= unbroken.stop:
        return False
    at_old_end = resumed.lr.at(max(unbroken.stop - 1, resumed.start))
    return _FAR * max(at_old_end, _last_rate(unbroken)) <= _last_rate(resumed)


def follows_from(resumed: Schedule, meant: Schedule, share: float) -> bool:
    """Tell whether a resumed run has another's rates, epoch by epoch, after a share of it."""
    first = resumed.start + int(share * resumed.iterations)
    margin = _ALIKE * _peak_rate(meant)
    for step in range(_PROBES + 1):
        t = first + (resumed.stop - 1 - first) * step // _PROBES
        scaled = (t + resumed.epochs.shift) * meant.epochs.length // resumed.epochs.length
        same_point = max(scaled - meant.epochs.shift, meant.start)
        if abs(resumed.lr.at(t) - meant.lr.at(min(same_point, meant.stop - 1))) > margin:
            return False
    return _ends_as_low(resumed, meant, _peak_rate(meant))


def propose_new_schedule(plan: Plan[Any]) -> Remedy:
    """Start from the checkpoint's weights, and train what is left if that still anneals."""
    whole = Remedy(plan.trainer.new_schedule_advice, Proposal(starts_new_schedule=True))
    resumed, meant = plan.schedule, simulate_from_scratch(plan)
    if not (resumed and meant and resumed.by_epoch):
        return whole
    left = resumed.epochs.of(resumed.stop) - plan.resumed_at
    text = f"{plan.trainer.new_schedule_advice}, and train for {format_count(left, 'epoch')}"
    keys = _lower_peak(plan, meant)
    for key, value in keys.items():
        text += f" with {short_key(key)} at {format_proposal(value)}"
    proposal = Proposal(keys, {"epochs": left}, starts_new_schedule=True)
    try:
        shorter = plan.apply_proposal(proposal).schedule
        is_sound = not plan.broken_by(proposal)
    except LrvizError:
        return whole
    if shorter and is_sound and _ends_as_low(shorter, meant, _peak_rate(shorter)):
        return Remedy(text, proposal)
    return whole


def _lower_peak(plan: Plan[Any], meant: Schedule) -> dict[str, float]:
    """Keep a new schedule from taking weights that are half annealed back to the full rate."""
    base = plan.fact(Rate)
    reached = min(meant.epochs.start_of(plan.resumed_at), meant.stop - 1)
    if base is None or reached <= meant.lr.peak() or _peak_rate(meant) <= 0:
        return {}
    share = meant.lr.at(reached) / _peak_rate(meant)
    if not 0 < share < 0.9 or not math.isclose(base.value, _peak_rate(meant), rel_tol=_ALIKE):
        return {}
    return {base.key: round_proposal(base.value * share)}


def _ends_as_low(schedule: Schedule, meant: Schedule, peak: float) -> bool:
    return _last_rate(schedule) <= peak * max(2 * _last_share(meant), _ANNEALED_SHARE)


def _last_rate(schedule: Schedule) -> float:
    return schedule.lr.at(schedule.stop - 1)


def _peak_rate(schedule: Schedule) -> float:
    return schedule.lr.bounds()[1]


def _last_share(schedule: Schedule) -> float:
    peak = _peak_rate(schedule)
    return _last_rate(schedule) / peak if peak > 0 else 1.0
