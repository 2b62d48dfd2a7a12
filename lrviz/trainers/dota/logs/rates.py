"""What a launch tells of its rate. No line has the current one: only changes are logged."""

from collections.abc import Iterator

from lrviz.schedule import Schedule
from lrviz.trainers.common.logs import EXACT, Collector, LoggedRates, Precision
from lrviz.trainers.dota.curve import Settings
from lrviz.trainers.dota.logs.text import DotaLog, SchedulerArguments


def logged_rates(
    log: DotaLog, settings: Settings, schedule: Schedule, reached: int
) -> Iterator[LoggedRates]:
    warm = schedule.start + settings.warmup
    if log.arguments and warm < schedule.stop:
        yield from _planned(log.arguments, settings.factor, schedule, warm)
    # Of several decays inside the warm-up, only the last one's rate is ever used.
    changes = {schedule.start + update.iteration: update for update in log.updates}
    printed = Collector(log.file)
    for t, update in changes.items():
        printed.add(t, float(update.rate), Precision.shown_by(update.rate), update.line)
    yield from printed
    if log.has_every_decay(settings.stages[0].begin):
        # The rate holds from one change to the next, and after the last.
        base = settings.rate_at_start()
        probes = {*(t - 1 for t in changes), *schedule.lr.drops(), reached}
        held = sorted(t for t in probes - changes.keys() if warm <= t <= reached)
        latest = (max((at for at in changes if at < t), default=None) for t in held)
        values = [base if at is None else float(changes[at].rate) for at in latest]
        shown = Precision.shown_by(log.updates[-1].rate) if log.updates else EXACT
        yield LoggedRates(log.file, held, values, shown, implied=True)


def _planned(
    given: SchedulerArguments, factor: float, schedule: Schedule, warm: int
) -> Iterator[LoggedRates]:
    """The scheduler's starting rate, and the rate on both sides of each decay that it was given."""
    decays = [schedule.start + decay for decay in given.decays]
    sides = {t for at in (*decays, *schedule.lr.drops()) for t in (at - 1, at)}
    for ts, implied in (
        ([warm], False),
        (sorted(t for t in sides if warm < t < schedule.stop), True),
    ):
        values = [given.rate * factor ** sum(at <= t for at in decays) for t in ts]
        yield LoggedRates(given.file, ts, values, EXACT, [given.line] * len(ts), implied=implied)
