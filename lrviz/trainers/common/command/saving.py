"""When a run saves its checkpoints, and whether its end is among them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.source import Span
from lrviz.trainers.common.launch import Launch
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem
from lrviz.trainers.common.rules.launch_kinds import last_epochs_unsaved
from lrviz.words import format_count


class Saving(NamedTuple):
    """A record of the launch: the points at which the trainer saves a checkpoint."""

    interval: int  # below 1, no checkpoint is saved on the way
    name: str  # of the flag or the key that sets the interval
    span: Span
    set_interval: Callable[[int], Proposal]
    by_epoch: bool = True  # the unit of the interval; else iterations
    begin: int = 0  # the first point that is saved, from which the interval counts
    kept: int | None = None  # the older ones are deleted
    saves_last: bool = False  # whatever the interval is
    saves_best: bool = False
    last_switch: str = ""  # the key that turns `saves_last` on


def list_saved_points(saving: Saving | None, plan: Plan[Any], schedule: Schedule) -> Iterator[int]:
    """Yield the epochs or iterations whose checkpoints remain, the newest first.

    Where it is not known when the trainer saves, every epoch is taken to be saved.
    """
    first, last = _find_extent(plan, schedule, by_epoch=saving is None or saving.by_epoch)
    if saving is None:
        yield from range(last, first, -1)
        return
    periodic = range(0)
    if saving.interval > 0:
        newest = last - (last - saving.begin) % saving.interval
        periodic = range(newest, max(first, saving.begin - 1), -saving.interval)
    if saving.saves_last and last not in periodic:
        yield last
    yield from islice(periodic, saving.kept)


def _find_extent(plan: Plan[Any], schedule: Schedule, *, by_epoch: bool) -> tuple[int, int]:
    """Return how many epochs, or else iterations, are finished at the launch's start and end."""
    if not by_epoch:
        return schedule.start, schedule.stop
    last_epoch = plan.reading.length.epochs if plan.reading.length else 0
    return max(plan.resumed_at, 0), last_epoch


def check_saving(plan: Plan[Any], saving: Saving | None) -> Plan[Any]:
    """Return the plan with `saving` on record, and with a warning if the run's end is not saved.

    Later launches of the same script need the record, to foresee this one's checkpoints.
    """
    if saving is None:
        return plan
    launch = plan.launch.over(Launch(records=[saving]))
    return replace(plan, launch=launch, problems=[*plan.problems, *_find_unsaved_end(plan, saving)])


def _find_unsaved_end(plan: Plan[Any], saving: Saving) -> Iterator[Problem]:
    """Yield a warning if the run's last epochs or iterations come after its last checkpoint."""
    # Whoever keeps the best checkpoint gets the last one too, if it is worth having.
    if plan.schedule is None or saving.saves_best:
        return
    first, last = _find_extent(plan, plan.schedule, by_epoch=saving.by_epoch)
    newest = next(list_saved_points(saving, plan, plan.schedule), first)
    if newest >= last:
        return
    unit = "epoch" if saving.by_epoch else "iteration"
    cause = f"{saving.name} is {saving.interval:,} and the run ends after {unit} {last:,}"
    if newest == first:
        message = f"{cause}, so no {unit} of it is saved"
    elif newest == last - 1:
        message = f"{cause}, so the last {unit} is never saved"
    else:
        message = f"{cause}, so the last {format_count(last - newest, unit)} are never saved"
    if saving.last_switch:
        remedy = f"set {saving.last_switch} to True"
        proposal = Proposal({saving.last_switch: True})
    else:
        interval = _choose_interval(saving, last)
        remedy = f"set {saving.name} to {interval}, which divides {last:,}"
        proposal = saving.set_interval(interval)
    yield last_epochs_unsaved(saving.span, message, remedy, proposal)


def _choose_interval(saving: Saving, run_length: int) -> int:
    """Choose a divisor of the run's length that is near the interval of saving."""
    if saving.interval < 1:
        return run_length
    small = [number for number in range(1, math.isqrt(run_length) + 1) if run_length % number == 0]
    divisors = [*small, *(run_length // number for number in small)]
    if saving.by_epoch:
        return max(divisor for divisor in divisors if divisor <= saving.interval)
    # A much shorter interval in iterations would fill the disk.
    long_enough = (divisor for divisor in divisors if 2 * divisor >= saving.interval)
    return min(long_enough, default=run_length)
