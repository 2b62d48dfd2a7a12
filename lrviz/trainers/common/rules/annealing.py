"""Where a resumed run's rate ends, and the new schedules that would bring it down."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common.config.facts import HighEnd, Rate
from lrviz.trainers.common.options import change_launch
from lrviz.trainers.common.plan import Plan, make_plan
from lrviz.words import format_count, format_proposal, round_proposal, short_key

_HIGH_SHARE = 0.2  # of the peak rate
_FAR_FACTOR = 5  # between two rates of which one is far lower
_ANNEALED_SHARE = 0.001  # below it, the last rates of two runs are as good as equal
_PROBES = 16  # the steps in which two curves are compared
# A share of the peak rate. Two epoch lengths sample one curve at slightly different points.
_TOLERANCE = 0.05
_BARELY_ANNEALED_SHARE = 0.9  # of the peak rate; above it a new schedule may keep the full rate


class Remedy(NamedTuple):
    """What the user should do: in words and, if lrviz can apply it, as a proposal."""

    text: str
    proposal: Proposal | None = None


def simulate_from_scratch(plan: Plan[Any]) -> Schedule | None:
    """Return the schedule that this launch would have without its checkpoint, if it has one."""
    launch = replace(plan.launch, checkpoint=None, problems=())
    try:
        launch = change_launch(launch, plan.trainer.fresh_start)
        return make_plan(plan.trainer, plan.document, launch).schedule
    except LrvizError:
        return None


def find_high_end(plan: Plan[Any]) -> HighEnd | None:
    """Return the final and peak rates of a run that ends high only because it was resumed.

    Returns None if the run is not resumed, ends low, or would end high without the resume too.
    """
    resumed = plan.schedule
    if not (resumed and plan.is_resumed and resumed.start):
        return None
    from_scratch = simulate_from_scratch(plan)
    unbroken = plan.earlier.schedule if plan.earlier else None
    reference = unbroken or from_scratch
    if reference is None:
        return None
    peak = max(_peak_rate(resumed), _peak_rate(reference))
    end = _last_rate(resumed)
    if peak <= 0 or end <= _HIGH_SHARE * peak:
        return None
    # A run that ends high without the checkpoint too is what the user has asked for.
    others = [other for other in (from_scratch, unbroken) if other]
    if all(_FAR_FACTOR * _last_share(other) <= end / peak for other in others):
        return HighEnd(end, peak, _last_rate(others[0]))
    if unbroken and _climbs_after(resumed, unbroken):
        return HighEnd(end, peak, _last_rate(unbroken))
    return None


def _climbs_after(resumed: Schedule, unbroken: Schedule) -> bool:
    """Tell whether a run that was made longer reaches its old end, and then climbs again."""
    if resumed.stop <= unbroken.stop:
        return False
    at_old_end = resumed.lr.at(max(unbroken.stop - 1, resumed.start))
    return _FAR_FACTOR * max(at_old_end, _last_rate(unbroken)) <= _last_rate(resumed)


def follows_curve(resumed: Schedule, target: Schedule, after_share: float) -> bool:
    """Tell whether a resumed run has about the rates of `target`, epoch by epoch, and ends as low.

    The first `after_share` of the resumed run is not compared. The epochs may differ in length.
    """
    first = resumed.start + int(after_share * resumed.iterations)
    margin = _TOLERANCE * _peak_rate(target)
    for probe in range(_PROBES + 1):
        iteration = first + (resumed.stop - 1 - first) * probe // _PROBES
        scaled = (iteration + resumed.epochs.shift) * target.epochs.length // resumed.epochs.length
        target_iteration = min(max(scaled - target.epochs.shift, target.start), target.stop - 1)
        if abs(resumed.lr.at(iteration) - target.lr.at(target_iteration)) > margin:
            return False
    return _ends_as_low(resumed, target, _peak_rate(target))


def propose_new_schedule(plan: Plan[Any]) -> Remedy:
    """Propose a new schedule that starts from the checkpoint's weights.

    It lasts only for the epochs that are left, if the rate still comes down in that time.
    Otherwise it has the config's full length.
    """
    advice = plan.trainer.new_schedule_advice
    full_length = Remedy(advice, Proposal(starts_new_schedule=True))
    resumed = plan.schedule
    from_scratch = simulate_from_scratch(plan)
    if not (resumed and from_scratch and resumed.by_epoch):
        return full_length
    epochs_left = resumed.epochs.of(resumed.stop) - plan.resumed_at
    text = f"{advice}, and train for {format_count(epochs_left, 'epoch')}"
    edits = _propose_lower_peak(plan, from_scratch)
    for key, value in edits.items():
        text += f" with {short_key(key)} at {format_proposal(value)}"
    proposal = Proposal(edits, {"epochs": epochs_left}, starts_new_schedule=True)
    try:
        shorter = plan.apply_proposal(proposal).schedule
        is_valid = not plan.find_new_error_keys(proposal)
    except LrvizError:
        return full_length
    if shorter and is_valid and _ends_as_low(shorter, from_scratch, _peak_rate(shorter)):
        return Remedy(text, proposal)
    return full_length


def _propose_lower_peak(plan: Plan[Any], from_scratch: Schedule) -> dict[str, float]:
    """Return the edit that lowers the rate's key to where `from_scratch` is at the checkpoint.

    It keeps a new schedule from taking half-annealed weights back to the full rate. The result is
    empty if the rate has hardly fallen yet, or if the key does not hold the peak rate.
    """
    rate = plan.fact(Rate)
    reached = min(from_scratch.epochs.start_of(plan.resumed_at), from_scratch.stop - 1)
    if rate is None or reached <= from_scratch.lr.peak():
        return {}
    peak_rate = _peak_rate(from_scratch)
    if peak_rate <= 0 or not math.isclose(rate.value, peak_rate, rel_tol=_TOLERANCE):
        return {}
    share = from_scratch.lr.at(reached) / peak_rate
    if not 0 < share < _BARELY_ANNEALED_SHARE:
        return {}
    return {rate.key: round_proposal(rate.value * share)}


def _ends_as_low(schedule: Schedule, target: Schedule, peak: float) -> bool:
    """Tell whether a schedule's last rate, as a share of `peak`, is at most twice `target`'s."""
    return _last_rate(schedule) <= peak * max(2 * _last_share(target), _ANNEALED_SHARE)


def _last_rate(schedule: Schedule) -> float:
    return schedule.lr.at(schedule.stop - 1)


def _peak_rate(schedule: Schedule) -> float:
    _, highest = schedule.lr.bounds()
    return highest


def _last_share(schedule: Schedule) -> float:
    """Return the last rate as a share of the peak rate, or 1 if the rate is never positive."""
    peak = _peak_rate(schedule)
    return _last_rate(schedule) / peak if peak > 0 else 1.0
