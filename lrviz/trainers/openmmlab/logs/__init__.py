"""From the record of a launch of either trainer to the rates that `verify` compares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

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
from lrviz.trainers.openmmlab.logs.layer_decay import fit_multiplier
from lrviz.trainers.openmmlab.logs.records import BASE_RATE, LaunchRecord, LoggedSeries

_NO_CONFIG = (
    "the config that it ran with is not in it; keep the whole .log, or the config beside it"
)
NO_RATE = "it has logged no rate yet"
_LOGGED_GROUP = "logged"


class GroupCurves(NamedTuple):
    """What it takes to simulate any parameter group of a launch."""

    groups: Groups
    base_rate: float  # the optimizer's, as the config has it
    make_curve: Callable[[float], Curve]  # of a group that has this rate in place of `base_rate`


class _IdentifiedGroup(NamedTuple):
    """The parameter group whose rate a log shows."""

    name: str
    rate: float  # in place of the optimizer's
    statement: str  # how it was found, for the launch's `inferred`


def parse_logged_config(config: Source | None) -> Document:
    """Evaluate the config that a launch has logged. Raises LrvizError if there is none."""
    if not config:
        raise LrvizError(_NO_CONFIG)
    return read_python(config)


def add_epoch_length(record: LaunchRecord, epochs: object) -> LaunchRecord:
    """Copy a record whose lines count over the whole run, adding the length of one epoch.

    `epochs` is the config's number of epochs, whatever that key holds.
    """
    total = record.total_iterations
    if total and not record.epoch_length and isinstance(epochs, int) and epochs > 0:
        return replace(record, epoch_length=total // epochs)
    return record


def describe_launch(record: LaunchRecord, options: Options) -> Launch:
    """Gather the logged epoch length, GPUs and resume. The options give only what a log lacks."""
    length = record.epoch_length
    logged = Launch(
        epoch_length=Given(length, Origin.LOG, "the log") if length else None,
        gpus=Given(record.gpus, Origin.LOG, "the log") if record.gpus else None,
        records=[SavedConfig()],
    )
    if resume := record.resume:
        checkpoint = Checkpoint(resume.epochs, Origin.LOG, iteration=resume.iterations)
        logged = replace(logged, checkpoint=checkpoint)
    given = replace(options, epochs=None, batch_size=None, resume_epoch=None, before={})
    return logged.over(given.launch())


def find_checkpoint_writer(
    record: LaunchRecord, earlier_launches: Sequence[LoggedLaunch]
) -> Plan[Any] | None:
    """Find the last launch that can have saved the checkpoint which `record` resumes, if any."""
    epochs, iterations = record.resume or (0, 0)
    for launch in reversed(earlier_launches):
        schedule = launch.plan.schedule if launch.plan else None
        if not schedule:
            continue
        # The epochs come first, since mmcv logs iterations that it has rescaled for other GPUs.
        saved_at = schedule.epochs.start_of(epochs) if schedule.by_epoch and epochs else iterations
        if schedule.start < saved_at <= schedule.stop:
            return launch.plan
    return None


def find_epochs(record: LaunchRecord, schedule: Schedule | None) -> Epochs | None:
    """Return how the lines count epochs, or None if each step counts over the whole run."""
    if schedule:
        return schedule.epochs if schedule.by_epoch else None
    if record.epoch_length:
        return Epochs(record.epoch_length)
    # The last logged step of an epoch stands in for its length.
    steps = [max(series.steps) for series in record.series if any(series.epochs)]
    return Epochs(max(1, *steps)) if steps else None


def place_rates(series: LoggedSeries, epochs: Epochs | None) -> LoggedRates:
    """Convert the logged epoch and step of each rate, which count from 1, to its iteration.

    A step counts over the whole run if `epochs` is None, or its logged epoch is 0.
    """
    iterations = np.asarray(series.steps, np.int64) - 1
    if epochs:
        logged_epochs = np.asarray(series.epochs)
        epoch_starts = (logged_epochs - 1) * epochs.length - epochs.shift
        iterations += np.where(logged_epochs, epoch_starts, 0)
    return LoggedRates(
        file=series.file,
        iterations=iterations,
        values=series.values,
        precision=series.precision,
        lines=series.lines,
        name=series.name,
    )


def make_unchecked_launch(
    record: LaunchRecord, plan: Plan[Any] | None, reason: str
) -> LoggedLaunch:
    """Make a launch whose rates cannot be compared. `reason` says why, and what to do."""
    epochs = find_epochs(record, None)
    return LoggedLaunch(
        name=record.name,
        plan=plan,
        rates=[place_rates(series, epochs) for series in record.series],
        other_files=record.other_files,
        by_epoch=epochs is not None and not record.epoch_length,
        epochs=epochs,
        first_epoch=1,
        missing_rates_reason=reason,
    )


def make_launch_without_config(record: LaunchRecord, error: LrvizError) -> LoggedLaunch:
    """Make a launch whose rates cannot be compared, since reading its config gave this error."""
    reason = f"{error.message}; {error.help}" if error.help else error.message
    return make_unchecked_launch(record, None, reason)


def add_first_group_rates(
    launch: LoggedLaunch, rates: Sequence[LoggedRates], curves: GroupCurves
) -> LoggedLaunch:
    """Copy a launch, adding the rates that were logged as `lr` and the curve to compare them with.

    They are those of the model's first parameter. The log does not name its group, so that is
    inferred from the values.
    """
    plan = launch.plan
    if not (plan and plan.schedule and rates):
        return replace(launch, rates=[*launch.rates, *rates])
    longest = max(rates, key=lambda block: len(block.values))
    group = _identify_group(longest, plan.schedule, curves, is_resumed=plan.is_resumed)
    if group is None and launch.rates:  # those of the optimizer itself are enough
        return launch
    if group is None:
        reason = (
            f"it logs the rate of a group that {curves.groups.constructor} sets, and too little of "
            "it to tell that factor from a decay; keep the log from the start of the run"
        )
        epochs = plan.schedule.epochs if plan.schedule.by_epoch else None
        return replace(launch, plan=None, rates=rates, missing_rates_reason=reason, epochs=epochs)
    factor = group.rate / curves.base_rate if curves.base_rate else 1
    launch = replace(launch, explanations=_explain_rates(launch, factor))
    if group.rate == curves.base_rate:
        return replace(launch, rates=[*launch.rates, *rates])
    group_curves = {**plan.schedule.groups, group.name: curves.make_curve(group.rate)}
    return replace(
        launch,
        plan=replace(plan, schedule=replace(plan.schedule, groups=group_curves)),
        rates=[*launch.rates, *(block._replace(group=group.name) for block in rates)],
        inferred=[*launch.inferred, group.statement],
    )


def _identify_group(
    rates: LoggedRates, schedule: Schedule, curves: GroupCurves, *, is_resumed: bool
) -> _IdentifiedGroup | None:
    """Find the parameter group that these rates belong to. Return None if that cannot be told."""
    if curves.groups.constructor:
        return _fit_constructed_group(rates, schedule, curves, is_resumed=is_resumed)
    if rates.match_schedule(schedule).all():
        return _IdentifiedGroup(name="", rate=curves.base_rate, statement="")
    rates_by_group = {"": curves.base_rate, **curves.groups.rates}

    def count_matches(name: str) -> int:
        curve = curves.make_curve(rates_by_group[name])
        return int(rates.match_schedule(replace(schedule, lr=curve)).sum())

    name = max(rates_by_group, key=count_matches)
    statement = f"the logged lr is that of the group {name}, from its values"
    return _IdentifiedGroup(name=name, rate=rates_by_group[name], statement=statement)


def _fit_constructed_group(
    rates: LoggedRates, schedule: Schedule, curves: GroupCurves, *, is_resumed: bool
) -> _IdentifiedGroup | None:
    """Fit the rate that a custom optimizer constructor gave the logged group. None if none fits."""
    _, peak = schedule.lr.bounds()
    if is_resumed:  # its curve may begin after the peak
        peak = curves.base_rate
    multiplier = fit_multiplier(
        rates,
        curve_of=lambda lr_mult: curves.make_curve(curves.base_rate * lr_mult),
        base_rate=peak,
        layer_decay=curves.groups.layer_decay,
    )
    if multiplier is None:
        return None
    rate = curves.base_rate * multiplier.value
    return _IdentifiedGroup(name=_LOGGED_GROUP, rate=rate, statement=multiplier.statement)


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
