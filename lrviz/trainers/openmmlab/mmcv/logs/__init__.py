"""A run's logs as launches, for `verify`."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Checkpoint, Given, Launch, Options, Origin, Plan, make_plan
from lrviz.trainers.common.launch import value_of
from lrviz.trainers.common.logs import LogFile, LoggedLaunch, LogReader
from lrviz.trainers.openmmlab import logs
from lrviz.trainers.openmmlab.config.resuming import find_iterations_key
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.trainers.openmmlab.logs.records import LaunchRecord, LoggedSeries
from lrviz.trainers.openmmlab.mmcv import TRAINER
from lrviz.trainers.openmmlab.mmcv.config.scripts import LoggedScaling
from lrviz.trainers.openmmlab.mmcv.curve.building import Settings, build_hook_curve
from lrviz.trainers.openmmlab.mmcv.logs.log_files import (
    find_files,
    is_json,
    read_records,
    read_saved_config,
)
from lrviz.trainers.openmmlab.mmcv.vocabulary import EPOCHS, TOTAL
from lrviz.words import format_count

_DEFAULT_LOG_INTERVAL = 50  # iterations
_MOST_LENGTHS = 200  # of an epoch, that are tried
# Stands for "no resume", whatever resume_from says. Only the log can show that there was one.
_NOT_RESUMED = Checkpoint(0, Origin.LOG)
_OUTDATED_CONFIG = "it holds the checkpoint's config in place of its own; keep the .log beside it"


def read_launches(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    """Read a run's logs as launches, oldest first. `options` give what the logs lack."""
    launches: list[LoggedLaunch] = []
    for record in read_records(files):
        launches.append(_make_launch(record, options, launches))
    return launches


def _make_launch(
    record: LaunchRecord, options: Options, earlier_launches: Sequence[LoggedLaunch]
) -> LoggedLaunch:
    """Simulate the launch of a record, and pair the simulation with the logged rates."""
    config = record.config or read_saved_config(Path(record.name))
    try:
        document = logs.parse_logged_config(config)
    except LrvizError as error:
        return logs.make_launch_without_config(record, error)
    record = _complete_from_config(record, document)
    writer = logs.find_checkpoint_writer(record, earlier_launches)
    plan = make_plan(TRAINER, document, _describe_launch(record, options), writer)
    series = next((series for series in record.series if series.values), None)
    if series is None:
        return _attach_rates(record, plan, inferred=[])
    # The .log.json of a resumed launch starts with the config that the checkpoint holds.
    has_checkpoints_config = is_json(Path(record.name)) and record.resume is not None
    counts_epochs = series.epochs[0] != 0 and not find_iterations_key(document.root)
    inferred = []
    if counts_epochs and not record.epoch_length and (has_checkpoints_config or not plan.schedule):
        plan = max(_try_epoch_lengths(plan, series), key=partial(_count_matches, series))
        if plan.schedule:
            length = format_count(plan.schedule.epochs.length, "iteration")
            inferred.append(f"{length} per epoch fits best; only the .log gives it")
    if has_checkpoints_config and plan.schedule:
        is_outdated = _count_matches(series, plan) < len(series.values)
        if is_outdated:
            return logs.make_unchecked_launch(record, None, _OUTDATED_CONFIG)
    return _attach_rates(record, plan, inferred)


def _describe_launch(record: LaunchRecord, options: Options) -> Launch:
    """Gather what the log and the options say of a launch, and whether it scaled its rate."""
    scaling = []
    # Only MMDetection's train script speaks of the scaling, and only in the .log.
    if record.config and not is_json(Path(record.name)):
        scaling.append(LoggedScaling(record.mentions_scaling))
    defaults = Launch(records=scaling, checkpoint=_NOT_RESUMED)
    return logs.describe_launch(record, options).over(defaults)


def _attach_rates(record: LaunchRecord, plan: Plan[Settings], inferred: list[str]) -> LoggedLaunch:
    """Make a launch of a plan and the record's rates.

    `inferred` tells the user of an epoch length that was fitted; it is empty for a known one.
    """
    settings = plan.reading.settings
    length = plan.reading.length
    schedule = plan.schedule
    if not (settings and length and schedule):
        return logs.make_unchecked_launch(record, plan, logs.NO_RATE)
    if length.by_epoch:
        is_finished = record.finished_counts.get("epoch") == length.epochs
    else:
        is_finished = record.finished_counts.get("iteration") == length.total
    launch = LoggedLaunch(
        name=record.name,
        plan=plan,
        other_files=record.other_files,
        is_finished=is_finished,
        by_epoch=bool(inferred),
        inferred=inferred,
        missing_rates_reason=logs.NO_RATE,
    )
    epochs = logs.find_epochs(record, schedule)
    rates = [logs.place_rates(series, epochs) for series in record.series if series.values]
    iterations = range(schedule.start, schedule.stop)
    make_curve = partial(build_hook_curve, length, schedule.epochs, iterations, settings.lr_hook)
    curves = logs.GroupCurves(settings.groups, base_rate=settings.lr, make_curve=make_curve)
    return logs.add_first_group_rates(launch, rates, curves)


def _complete_from_config(record: LaunchRecord, document: Document) -> LaunchRecord:
    """Copy a record, adding what its config says of the GPUs and of how the logger counts."""
    root = document.root
    all_series = record.series
    hooks = root.find("log_config.hooks")
    for hook in hooks.entries.values() if hooks else ():
        if type_of(hook) == "TextLoggerHook" and not hook.get("by_epoch", True):
            # Its steps count over the whole run, which an epoch of 0 stands for.
            all_series = [
                replace(series, epochs=array("q", [0]) * len(series.epochs))
                for series in all_series
            ]
    devices = root.find("gpu_ids")
    record = replace(record, gpus=len(devices.entries) if devices else None, series=all_series)
    return logs.add_epoch_length(record, root.get(EPOCHS) or root.get(TOTAL))


def _try_epoch_lengths(plan: Plan[Settings], series: LoggedSeries) -> Iterator[Plan[Settings]]:
    """Yield the plan under each epoch length that the logged steps allow.

    An epoch ends less than one logging interval after its last logged step.
    """
    shortest = max(1, *series.steps)
    interval = plan.root.get("log_config.interval")
    if not isinstance(interval, int):
        interval = _DEFAULT_LOG_INTERVAL
    length_count = min(max(interval, 1), _MOST_LENGTHS)
    checkpoint = plan.launch.checkpoint or _NOT_RESUMED
    saved_iterations = checkpoint.iteration or 0
    gpus = value_of(plan.launch.gpus) or 1

    def plan_with(length: int, first_iteration: int) -> Plan[Settings]:
        launch = replace(
            plan.launch,
            checkpoint=checkpoint._replace(iteration=first_iteration),
            epoch_length=Given(length, Origin.LOG, "the log"),
        )
        return plan.under(launch)

    if checkpoint.epochs and saved_iterations // checkpoint.epochs >= shortest:
        yield plan_with(saved_iterations // checkpoint.epochs, saved_iterations)
    for length in range(shortest, shortest + length_count):
        yield plan_with(length, saved_iterations)
        # mmcv rescales the count of a checkpoint from another number of GPUs.
        gpu_guess = round(gpus * saved_iterations / (checkpoint.epochs * length or 1))
        if checkpoint.epochs and gpu_guess not in (0, gpus):
            yield plan_with(length, int(saved_iterations * gpus / gpu_guess))


def _count_matches(series: LoggedSeries, plan: Plan[Settings]) -> int:
    """Count the logged rates that lie on the curve of the parameter group that fits them best."""
    schedule = plan.schedule
    if not schedule:
        return 0
    rates = logs.place_rates(series, schedule.epochs if schedule.by_epoch else None)
    return max(
        int(rates._replace(group=group).match_schedule(schedule).sum())
        for group in ("", *schedule.groups)
    )


READER = LogReader(find_files, read_launches)
