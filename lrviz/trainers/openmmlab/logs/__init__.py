"""From the record of a launch of either trainer to the rates that `verify` compares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lrviz.config import Document
from lrviz.config.python.loading import read_python
from lrviz.errors import LrvizError
from lrviz.schedule import Curve, Epochs, Schedule
from lrviz.source import Source
from lrviz.trainers.common import Checkpoint, Given, Launch, Options, Origin, Plan
from lrviz.trainers.common.logs import LoggedLaunch, LoggedRates
from lrviz.trainers.openmmlab.code.training import SavedConfig
from lrviz.trainers.openmmlab.config.optimizers import Groups
from lrviz.trainers.openmmlab.logs.layer_decay import fitted_multiplier
from lrviz.trainers.openmmlab.logs.records import BASE_RATE, LoggedSeries, Record

_NO_CONFIG = (
    "the config that it ran with is not in it; keep the whole .log, or the config beside it"
)
_LOGGED_GROUP = "logged"


def logged_config(config: Source | None) -> Document | str:
    """Or why there is none, and what to do."""
    try:
        return read_python(config) if config else _NO_CONFIG
    except LrvizError as error:
        return "; ".join(filter(None, (error.message, error.help)))


def with_length(record: Record, epochs: object) -> Record:
    """Where the lines count the run's iterations, the config's epochs give the length of one."""
    if record.total and not record.length and isinstance(epochs, int) and epochs > 0:
        return replace(record, length=record.total // epochs)
    return record


def launch_of(record: Record, options: Options) -> Launch:
    """The user's options give only what a log may lack."""
    logged = Launch(
        epoch_length=Given(record.length, Origin.LOG, "the log") if record.length else None,
        gpus=Given(record.gpus, Origin.LOG, "the log") if record.gpus else None,
        records=[SavedConfig()],
    )
    if record.resumed:
        epochs, iteration = record.resumed
        logged = replace(logged, checkpoint=Checkpoint(epochs, Origin.LOG, iteration))
    given = replace(options, epochs=None, batch_size=None, resume_epoch=None, before={})
    return logged.over(given.launch())


def writer_of(record: Record, earlier: Sequence[LoggedLaunch]) -> Plan[Any] | None:
    """The last launch that can have saved the checkpoint that this one goes on from."""
    epochs, iteration = record.resumed or (0, 0)
    for plan in (launch.plan for launch in reversed(earlier)):
        if plan and (schedule := plan.schedule):
            # mmcv logs a count that it has rescaled for other GPUs.
            saved = schedule.epochs.start_of(epochs) if schedule.by_epoch and epochs else iteration
            if schedule.start < saved <= schedule.stop:
                return plan
    return None


def epochs_of(record: Record, schedule: Schedule | None) -> Epochs | None:
    """Return how the lines count epochs, or None if each step counts over the whole run."""
    if schedule:
        return schedule.epochs if schedule.by_epoch else None
    if record.length:
        return Epochs(record.length)
    # The last logged step of an epoch stands in for its length.
    steps = [max(series.steps) for series in record.series if any(series.epochs)]
    return Epochs(max(1, *steps)) if steps else None


def rates_of(series: LoggedSeries, epochs: Epochs | None) -> LoggedRates:
    """Place logged rates at their iterations. Beside an epoch of 0, a step counts over the run."""
    iterations = np.asarray(series.steps, np.int64) - 1
    if epochs:
        numbers = np.asarray(series.epochs)
        iterations += np.where(numbers, (numbers - 1) * epochs.length - epochs.shift, 0)
    return LoggedRates(
        series.file, iterations, series.values, series.precision, series.lines, name=series.name
    )


def without_schedule(record: Record, plan: Plan[Any] | None, lacks: str) -> LoggedLaunch:
    """Make a launch whose rates cannot be compared. `lacks` says why, and what to do."""
    epochs = epochs_of(record, None)
    return LoggedLaunch(
        name=record.name,
        plan=plan,
        rates=[rates_of(series, epochs) for series in record.series],
        lacks=lacks,
        by_epoch=epochs is not None and not record.length,
        also=record.also,
        epochs=epochs,
        first_epoch=1,
    )


def in_logged_group(
    launch: LoggedLaunch,
    rates: Sequence[LoggedRates],
    groups: Groups,
    base: float,
    curve_of: Callable[[float], Curve],
) -> LoggedLaunch:
    """Adds the rates of the model's first parameter, whose group the log does not name.

    `curve_of` gives the curve of a group for which the config has that rate in place of `base`.
    """
    plan = launch.plan
    if not (plan and plan.schedule and rates):
        return replace(launch, rates=[*launch.rates, *rates])
    most = max(rates, key=lambda part: len(part.values))
    name, rate, statement = "", base, ""
    if groups.constructor:
        top = base if plan.is_resumed else plan.schedule.lr.bounds()[1]
        fit = fitted_multiplier(most, lambda m: curve_of(base * m), top, groups.layer_decay)
        if fit is None and launch.rates:  # those of the optimizer itself are enough
            return launch
        if fit is None:
            lacks = (
                f"it logs the rate of a group that {groups.constructor} sets, and too little of "
                "it to tell that factor from a decay; keep the log from the start of the run"
            )
            epochs = plan.schedule.epochs if plan.schedule.by_epoch else None
            return replace(launch, plan=None, rates=rates, lacks=lacks, epochs=epochs)
        name, rate, statement = _LOGGED_GROUP, base * fit.value, fit.statement
    elif not most.agree(plan.schedule).all():
        main, starts = plan.schedule, {"": base, **groups.rates}
        name = max(starts, key=lambda n: most.agree(replace(main, lr=curve_of(starts[n]))).sum())
        rate = starts[name]
        statement = f"the logged lr is that of the group {name}, from its values"
    launch = replace(launch, explanations=_explain_rates(launch, rate / base if base else 1))
    if rate == base:
        return replace(launch, rates=[*launch.rates, *rates])
    schedule = replace(plan.schedule, groups={**plan.schedule.groups, name: curve_of(rate)})
    return replace(
        launch,
        plan=replace(plan, schedule=schedule),
        rates=[*launch.rates, *(part._replace(group=name) for part in rates)],
        inferred=[*launch.inferred, statement],
    )


def _explain_rates(launch: LoggedLaunch, factor: float) -> list[str]:
    """Say what the logged rates are. The first group has `factor` times the optimizer's rate."""
    first_group = "lr is the rate of the first parameter group"
    if factor != 1:
        first_group += f", which has {factor:.4g} times the optimizer's rate"
    else:
        first_group += "; other groups are not logged"
    if not any(rates.name == BASE_RATE for rates in launch.rates):
        return [f"{first_group}."]
    return ["base_lr is the optimizer's own rate, before any group's lr_mult.", f"{first_group}."]
