"""What a launch tells of its rate. No line has the current one: only changes are logged."""

from collections.abc import Iterator, Mapping

from lrviz.schedule import Schedule
from lrviz.trainers.common.logs import EXACT, LoggedRates, Precision, RateCollector
from lrviz.trainers.dota.curve import Settings
from lrviz.trainers.dota.logs.text import DotaLog, RateChange, SchedulerArguments


def find_rates(
    log: DotaLog, settings: Settings, schedule: Schedule, last_iteration: int
) -> Iterator[LoggedRates]:
    """Yield the rates that a launch has printed, and those that its log implies in between.

    `last_iteration` is the last that it is known to have done.
    """
    warmup_end = schedule.start + settings.warmup
    if log.scheduler and warmup_end < schedule.stop:
        yield from _find_planned_rates(log.scheduler, settings.factor, schedule, warmup_end)
    # Of several decays inside the warm-up, only the last one's rate is ever used.
    changes = {schedule.start + change.iteration: change for change in log.rate_changes}
    printed = RateCollector(log.file)
    for iteration, change in changes.items():
        printed.add(iteration, float(change.rate), Precision.from_text(change.rate), change.line)
    yield from printed
    if not log.has_every_decay(settings.stages[0].begin):
        return
    # The rate holds between changes. A decay that is early, late or missing shows at these.
    probes = {*(iteration - 1 for iteration in changes), *schedule.lr.drops(), last_iteration}
    iterations = sorted(
        probe for probe in probes - changes.keys() if warmup_end <= probe <= last_iteration
    )
    start_rate = settings.compute_start_rate()
    yield LoggedRates(
        file=log.file,
        iterations=iterations,
        values=[_find_held_rate(iteration, changes, start_rate) for iteration in iterations],
        precision=Precision.from_text(log.rate_changes[-1].rate) if log.rate_changes else EXACT,
        implied=True,
    )


def _find_held_rate(iteration: int, changes: Mapping[int, RateChange], start_rate: float) -> float:
    """Return the rate that the last change before an iteration set, or else `start_rate`."""
    earlier = [changed_at for changed_at in changes if changed_at < iteration]
    return float(changes[max(earlier)].rate) if earlier else start_rate


def _find_planned_rates(
    scheduler: SchedulerArguments, decay_factor: float, schedule: Schedule, warmup_end: int
) -> Iterator[LoggedRates]:
    """Yield the rates that follow from the scheduler's printed arguments.

    First comes the rate at the iteration `warmup_end`, which counts as printed. Then come the
    implied ones, on both sides of each decay that the scheduler or the simulated schedule has.
    """
    decays = [schedule.start + decay for decay in scheduler.decay_iterations]

    def compute_rates(iterations: list[int], *, implied: bool) -> LoggedRates:
        decay_counts = [sum(decay <= iteration for decay in decays) for iteration in iterations]
        return LoggedRates(
            file=scheduler.file,
            iterations=iterations,
            values=[scheduler.rate * decay_factor**count for count in decay_counts],
            lines=[scheduler.line] * len(iterations),
            implied=implied,
        )

    yield compute_rates([warmup_end], implied=False)
    sides = {side for decay in (*decays, *schedule.lr.drops()) for side in (decay - 1, decay)}
    inside_run = sorted(side for side in sides if warmup_end < side < schedule.stop)
    yield compute_rates(inside_run, implied=True)
